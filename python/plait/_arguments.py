"""Checks the arguments of plait's functions, so that a wrong one is named."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

from plait._errors import InputError

MOST_THREADS = 2**16
MOST_BYTES = 2**63


def limit(name: str, value: int | None, ceiling: int) -> int:
    """A positive limit as the native side takes it: 0 for none, and clamped to fit its type."""
    if value is None:
        return 0
    if not isinstance(value, Integral) or value < 1:
        raise InputError(f"{name} is {value!r}; it must be a positive integer or None")
    return min(int(value), ceiling)


def names(name: str, value: str | Iterable[str]) -> list[str]:
    """One name or several, as a list."""
    items = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not all(isinstance(item, str) for item in items):
        raise InputError(f"{name} is {value!r}; it must be a name or a list of names")
    return items


def as_dict(inputs: Mapping[str, Any]) -> dict[str, Any]:
    """The inputs as the native side takes them."""
    if type(inputs) is dict:
        return inputs
    if not isinstance(inputs, Mapping):
        raise InputError(f"the inputs must be a dict from name to array, not a {type(inputs).__name__}")
    return dict(inputs)
