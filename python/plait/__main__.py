"""The `plait` command of an installed package, which is also `python -m plait`."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def _chat(arguments: list[str]) -> NoReturn:
    try:
        from plait.text import _terminal
    except ModuleNotFoundError as error:
        sys.exit(f"plait: {error}")
    sys.exit(_terminal.main(arguments))


def main() -> NoReturn:
    """Runs `chat`, which needs Python's libraries. For the rest, the native program replaces this process."""
    if sys.argv[1:2] == ["chat"]:
        _chat(sys.argv[2:])
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(Path(__file__).parent / "bin" / "plait", ["plait", *sys.argv[1:]])


if __name__ == "__main__":
    main()
