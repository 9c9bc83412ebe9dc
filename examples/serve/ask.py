"""Starts `plait serve FOLDER`, and asks it a question with OpenAI's client. `make example-serve` runs this.

Usage: python ask.py FOLDER QUESTION
"""

import subprocess
import sys
from pathlib import Path

import openai


def main(folder: str, question: str) -> None:
    command = [sys.executable, "-m", "plait", "serve", folder, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            for line in server.stderr or ():
                print(line, end="", file=sys.stderr)
                if "listening on" in line:
                    break
            else:
                raise SystemExit("the server did not start")
            client = openai.OpenAI(base_url=f"{line.split()[-1]}/v1", api_key="unused")
            for chunk in client.chat.completions.create(
                model=Path(folder).name,
                messages=[{"role": "user", "content": question}],
                max_tokens=100,
                stream=True,
            ):
                print(chunk.choices[0].delta.content or "", end="", flush=True)
            print()
        finally:
            server.terminate()


if __name__ == "__main__":
    main(*sys.argv[1:])
