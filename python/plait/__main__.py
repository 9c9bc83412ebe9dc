"""The `plait` command of an installed package, which is also `python -m plait`."""

import importlib
import os
import signal
import sys
from typing import NoReturn

from plait._command import hub
from plait._command.words import UsageError, Words, become_native
from plait._errors import Error

# Each of these modules has a `main` that takes the command's arguments, and returns its exit status.
_OWN_COMMANDS = {"chat": "plait.text._terminal", "serve": "plait.serve._command"}
_MODEL_COMMANDS = ("run", "bench", "inspect", "check")


def _run(arguments: list[str]) -> int:
    """Does what needs Python's libraries. For the rest, the native program replaces this process."""
    if arguments[:1] == ["help"] and arguments[1:2] and arguments[1] in _OWN_COMMANDS:
        arguments = [arguments[1], "--help"]
    command = arguments[0] if arguments else ""
    if command in _OWN_COMMANDS:
        return int(importlib.import_module(_OWN_COMMANDS[command]).main(arguments[1:]))
    words = Words(command, arguments[1:])
    if command not in _MODEL_COMMANDS or words.has("--help", "-h"):
        become_native(arguments)
    if command == "run" and words.has("--text", "--pair"):
        importlib.import_module("plait._command.text").run(words)
        return 0
    hub.download_models(words)
    if command == "bench" and words.has("--against"):
        importlib.import_module("plait._command.against").run(words)
        return 0
    become_native(words.arguments())


def main() -> NoReturn:
    try:
        sys.exit(_run(sys.argv[1:]))
    except UsageError as error:
        print(f"plait: {error}", file=sys.stderr)
        sys.exit(2)
    except BrokenPipeError:
        os._exit(128 + signal.SIGPIPE)
    except (Error, ModuleNotFoundError, OSError) as error:
        sys.exit(f"plait: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


if __name__ == "__main__":
    main()
