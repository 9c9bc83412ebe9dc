"""Runs a Python program, and the Python processes that it starts, with plait in place of onnxruntime.

usage: python -m plait.ort script.py [argument ...]
       python -m plait.ort -m module [argument ...]
       python -m plait.ort command [argument ...]    a command on the PATH
       python -m plait.ort enable                    for every program of this environment, until:
       python -m plait.ort disable
"""

import os
import shutil
import signal
import sys

from plait.ort import _switch
from plait.ort._install import REDIRECT


def _flip(is_on: bool) -> int:
    try:
        if is_on:
            print(f"`import onnxruntime` now gives plait.ort, through {_switch.enable()}")
        else:
            removed = ", ".join(map(str, _switch.disable()))
            print(f"removed {removed}" if removed else "plait.ort was not enabled in this environment")
    except OSError as error:
        print(f"plait.ort cannot change this environment: {error}", file=sys.stderr)
        return 1
    return 0


def main(arguments: list[str]) -> int:
    if arguments[:1] in (["-h"], ["--help"]):
        print(__doc__, end="")
        return 0
    if not arguments:
        print(__doc__, end="", file=sys.stderr)
        return 2
    if arguments in (["enable"], ["disable"]):
        return _flip(arguments == ["enable"])
    if sys.flags.ignore_environment:
        print("plait.ort redirects through PYTHONPATH, which -E and -I ignore", file=sys.stderr)
        return 2
    path = os.pathsep.join(filter(None, [REDIRECT, os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, "PYTHONPATH": path}
    first = arguments[0]
    is_python = first.startswith("-") or os.path.isfile(first) or os.path.isfile(f"{first}/__main__.py")
    if not is_python and (command := shutil.which(first)):
        # Python ignores these, and the command would inherit that.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        os.execve(command, arguments, environment)
    if not is_python and not os.path.exists(first):
        print(f"plait.ort: '{first}' is neither a file nor a command on the PATH", file=sys.stderr)
        return 127
    # The interpreter's own options come before "-m plait.ort", which may also be spelled as one word or
    # joined to another option, as in "-um".
    options = sys.orig_argv[1 : -len(arguments)]
    if options[-1] == "plait.ort":
        options.pop()
    last = options.pop().partition("m")[0]
    options += [last] if last != "-" else []
    # A new interpreter makes the program a true __main__, which multiprocessing and pickle rely on.
    os.execve(sys.executable, [sys.executable, *options, *arguments], environment)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
