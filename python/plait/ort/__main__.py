"""Runs a Python program, and the Python processes that it starts, with plait in place of onnxruntime.

usage: python -m plait.ort script.py [argument ...]
       python -m plait.ort -m module [argument ...]
"""

import os
import sys

from plait.ort._install import REDIRECT


def main(arguments: list[str]) -> int:
    if arguments[:1] in (["-h"], ["--help"]):
        print(__doc__, end="")
        return 0
    if not arguments:
        print(__doc__, end="", file=sys.stderr)
        return 2
    if sys.flags.ignore_environment:
        print("plait.ort redirects through PYTHONPATH, which -E and -I ignore", file=sys.stderr)
        return 2
    # The interpreter's own options come before "-m plait.ort", which may also be spelled as one word or
    # joined to another option, as in "-um".
    options = sys.orig_argv[1 : -len(arguments)]
    if options[-1] == "plait.ort":
        options.pop()
    last = options.pop().partition("m")[0]
    options += [last] if last != "-" else []
    # A new interpreter makes the program a true __main__, which multiprocessing and pickle rely on.
    path = os.pathsep.join(filter(None, [REDIRECT, os.environ.get("PYTHONPATH")]))
    os.execve(sys.executable, [sys.executable, *options, *arguments], {**os.environ, "PYTHONPATH": path})


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
