"""Times `plait serve` under 8 clients: embeddings against the library, and chat against llama.cpp's server.

Usage: python -m bench.serve LLAMA_SERVER [embeddings] [chat]
"""

import argparse
import http.client
import json
import random
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

import plait.text
from bench.machine import usable_cores
from bench.networks import add_folder_option
from bench.options import positive
from bench.serve.processes import Server, minilm_folder, plait_serve, started
from bench.text.models import GGUF, INT4, SMALL, obtain

CLIENTS = 8
TEXTS_PER_TURN, CHATS_PER_TURN, ANSWER_TOKENS = 1024, 24, 128
WORDS = """river market winter engine letter garden window bridge doctor signal forest island summer teacher
    castle kitchen mountain village library station harbour painter journey thunder orchard machine desert
    sailor lantern valley baker storm""".split()

Body = dict[str, Any]


@dataclass
class Figures:
    rates: list[float] = field(default_factory=list)  # One for each turn.
    seconds: list[float] = field(default_factory=list)  # One for each request.

    def __str__(self) -> str:
        rate = f"{statistics.median(self.rates):8.0f}"
        if not self.seconds:
            return rate
        p50, p99 = np.percentile(self.seconds, [50, 99]) * 1000
        return f"{rate}   p50 {p50:7.1f} ms   p99 {p99:7.1f} ms"


def post_all(
    server: Server, path: str, bodies: Sequence[Body], count: Callable[[bytes], int], into: Figures
) -> None:
    """Each client has a connection, and sends its next request when it has the last answer."""
    pending = iter([json.dumps(body).encode() for body in bodies])

    def client(number: int) -> list[bytes]:
        connection, answers = http.client.HTTPConnection("127.0.0.1", server.port), []
        for body in pending:
            start = time.perf_counter()
            connection.request("POST", path, body, {"Content-Type": "application/json"})
            response = connection.getresponse()
            answers.append(response.read())
            if response.status != 200:
                raise RuntimeError(f"{path} gave {response.status}: {answers[-1]!r}")
            into.seconds.append(time.perf_counter() - start)
        connection.close()
        return answers

    with ThreadPoolExecutor(CLIENTS) as pool:
        start = time.perf_counter()
        answers = [answer for each in pool.map(client, range(CLIENTS)) for answer in each]
        elapsed = time.perf_counter() - start
    into.rates.append(sum(map(count, answers)) / elapsed)


def in_turns(sides: dict[str, Callable[[int, Figures], None]], rounds: int) -> dict[str, Figures]:
    """Each side gets the round's number, which seeds its requests. Round 0 only warms up."""
    figures = {name: Figures() for name in sides}
    for number in range(rounds + 1):
        for name in reversed(sides) if number % 2 else sides:
            time.sleep(0.3)
            sides[name](number, figures[name] if number else Figures())
    return figures


def show(title: str, figures: dict[str, Figures], peer: str) -> None:
    print(title)
    for name, own in figures.items():
        ratio = statistics.median(
            ours / theirs for ours, theirs in zip(own.rates, figures[peer].rates, strict=True)
        )
        print(f"  {name:30}{ratio:5.2f}x{own}", flush=True)


def sentences(seed: int) -> list[str]:
    choose = random.Random(seed)
    return [" ".join(choose.choices(WORDS, k=choose.randint(6, 60))) + "." for _ in range(TEXTS_PER_TURN)]


def time_embeddings(models: Path, rounds: int) -> None:
    folder = minilm_folder(models)
    model = plait.text.load(folder)

    def library(seed: int, into: Figures) -> None:
        texts, start = sentences(seed), time.perf_counter()
        model.embed(texts)
        into.rates.append(len(texts) / (time.perf_counter() - start))

    def served(size: int) -> Callable[[int, Figures], None]:
        def turn(seed: int, into: Figures) -> None:
            texts = sentences(seed)
            # The openai package asks for base64 too.
            common = {"model": folder.name, "encoding_format": "base64"}
            bodies = [common | {"input": texts[at : at + size]} for at in range(0, len(texts), size)]
            post_all(server, "/v1/embeddings", bodies, lambda answer: len(json.loads(answer)["data"]), into)

        return turn

    with plait_serve(folder) as server:
        sides = {
            "library, all in one call": library,
            "server, 16 in a request": served(16),
            "server, 1 in a request": served(1),
        }
        show("MiniLM, texts a second", in_turns(sides, rounds), "library, all in one call")


def generated_tokens(events: bytes) -> int:
    last = json.loads(events.split(b"data: ")[-2])
    return int(last["usage"]["completion_tokens"])


def time_chat(models: Path, llama_server: Path, rounds: int) -> None:
    folder, threads = obtain(models, SMALL, INT4), usable_cores()

    def served(server: Server) -> Callable[[int, Figures], None]:
        def turn(seed: int, into: Figures) -> None:
            choose = random.Random(seed)
            common = {"model": folder.name, "temperature": 0, "max_tokens": ANSWER_TOKENS, "stream": True}
            common |= {"stream_options": {"include_usage": True}}
            questions = (
                f"Tell a long story about {', '.join(choose.sample(WORDS, 8))}."
                for _ in range(CHATS_PER_TURN)
            )
            bodies = [common | {"messages": [{"role": "user", "content": each}]} for each in questions]
            post_all(server, "/v1/chat/completions", bodies, generated_tokens, into)

        return turn

    theirs = [
        llama_server,
        "--model",
        obtain(models, SMALL, GGUF),
        "--host",
        "127.0.0.1",
        "--port",
        0,
        "--offline",
    ]
    theirs += ["--threads", threads, "--parallel", CLIENTS, "--ctx-size", 512 * CLIENTS]
    with plait_serve(folder) as ours, started(theirs) as peer:
        sides = {"llama.cpp's server": served(peer), "plait serve": served(ours)}
        show(f"{SMALL} at 4 bits, generated tokens a second", in_turns(sides, rounds), "llama.cpp's server")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("llama_server", type=Path)
    parser.add_argument("parts", nargs="*", help="embeddings or chat; default: both")
    parser.add_argument("--rounds", type=positive, default=5, metavar="N", help="default: 5")
    add_folder_option(parser)
    options = parser.parse_args()
    if unknown := set(options.parts) - {"embeddings", "chat"}:
        parser.error(f"there is no part {unknown.pop()}")
    if "embeddings" in options.parts or not options.parts:
        time_embeddings(options.models, options.rounds)
    if "chat" in options.parts or not options.parts:
        time_chat(options.models, options.llama_server, options.rounds)


if __name__ == "__main__":
    main()
