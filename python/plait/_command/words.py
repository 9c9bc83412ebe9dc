"""A command line, read just far enough to take out what the native program cannot do."""

import argparse
import difflib
import os
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

NATIVE = Path(__file__).parent.parent / "bin" / "plait"
# Every other flag takes one value.
_SWITCHES = ("--strict", "--json", "--bgr", "--profile", "--why", "--dot", "--help", "-h")


class UsageError(Exception):
    """The command line itself is wrong: exit status 2."""


class Parser(argparse.ArgumentParser):
    """For the commands that are wholly in Python."""

    def __init__(self, command: str, description: str, examples: str) -> None:
        form = argparse.RawDescriptionHelpFormatter
        super().__init__(f"plait {command}", None, description, examples, formatter_class=form)
        self._command = command

    def parse_words(self, words: Sequence[str]) -> argparse.Namespace:
        options, unknown = self.parse_known_intermixed_args(words)
        if not unknown:
            return options
        typed = unknown[0].partition("=")[0]
        guesses = difflib.get_close_matches(typed, self._option_string_actions, 1, 0.7)
        hint = f"did you mean {guesses[0]}?" if guesses else f"see plait help {self._command}"
        raise UsageError(
            f"{self._command} has no {'flag' if typed.startswith('-') else 'use for'} '{typed}'; {hint}"
        )


class Words:
    """The words after a command's name, in their order: flags with their values, and words without a flag."""

    def __init__(self, command: str, words: Sequence[str]) -> None:
        self.command = command
        self.items: list[tuple[str | None, str | None]] = []
        rest = iter(words)
        for word in rest:
            flag, equals, value = word.partition("=")
            if word == "--":
                self.items += [(word, None), *((None, each) for each in rest)]
            elif not word.startswith("-") or word == "-":
                self.items.append((None, word))
            else:
                self.items.append(
                    (flag, value if equals else None if flag in _SWITCHES else next(rest, None))
                )

    def has(self, *flags: str) -> bool:
        return any(flag in flags for flag, _ in self.items)

    def values(self, flag: str | None) -> list[str]:
        given = [value for name, value in self.items if name == flag]
        if None in given:
            raise UsageError(f"{flag} needs a value")
        return [value for value in given if value is not None]

    def last(self, flag: str) -> str | None:
        return next(reversed(self.values(flag)), None)

    def count(self, flag: str) -> int | None:
        value = self.last(flag)
        if value is not None and not (value.isdecimal() and int(value) > 0):
            raise UsageError(f"{flag} is '{value}'; it must be a positive integer")
        return None if value is None else int(value)

    def drop(self, *flags: str | None) -> None:
        self.items = [item for item in self.items if item[0] not in flags]

    def allow_only(self, flags: Sequence[str], reason: str) -> None:
        if others := [
            flag for flag, _ in self.items if flag is not None and flag not in (*flags, *LOAD_FLAGS)
        ]:
            raise UsageError(f"{others[0]} does not apply {reason}")

    def load_options(self) -> dict[str, Any]:
        devices = ",".join(self.values("--device")) or "cpu"
        threads, precision = self.count("--threads"), self.last("--precision")
        return {
            "device": devices.split(","),
            "threads": threads,
            "precision": precision,
            "strict": self.has("--strict"),
        }

    def arguments(self) -> list[str]:
        return [self.command, *(word for item in self.items for word in item if word is not None)]


LOAD_FLAGS = ("--device", "--threads", "--precision", "--strict", "--file", "--")


def become_native(arguments: Sequence[str]) -> NoReturn:
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(NATIVE, ["plait", *arguments])


def call_native(arguments: Sequence[str], *, capture: bool = False) -> str:
    """If it fails, it has said why, and this process exits with its status."""
    result = subprocess.run(
        [NATIVE, *arguments], stdout=subprocess.PIPE if capture else None, text=True, check=False
    )
    if result.returncode != 0:
        raise SystemExit(result.returncode if result.returncode > 0 else 128 - result.returncode)
    return result.stdout or ""
