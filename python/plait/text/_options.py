"""Checks what a caller passes to a generation, so that a wrong argument is named.

The native sampler checks the ranges of its options.
"""

import operator
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

from plait._errors import InputError
from plait.text._settings import Settings

_INTEGERS = ("max_tokens", "top_k", "seed")
_FRACTIONS = ("temperature", "top_p", "min_p", "repetition_penalty")
SAMPLING = (*_INTEGERS, *_FRACTIONS, "stop")
_INTEGER_END = 2**63


def sampling_options(sampling: dict[str, Any], settings: Settings) -> tuple[dict[str, Any], list[str]]:
    """The native sampler's options, with the folder's for those not given; and the stop strings."""
    if unknown := sorted(sampling.keys() - SAMPLING):
        raise InputError(f"'{unknown[0]}' is not a sampling option; those are {', '.join(SAMPLING)}")
    given = {name: value for name, value in sampling.items() if value is not None}
    stops = _stop_strings(given.pop("stop", ()))
    defaults = {"temperature": 1.0, **settings.sampling}
    # A filter of the candidates would do nothing to a greedy choice, so giving one turns sampling on.
    if not settings.samples and given.keys().isdisjoint(("top_k", "top_p", "min_p")):
        defaults["temperature"] = 0.0
    return {name: _number(name, value) for name, value in (defaults | given).items()}, stops


def _number(name: str, value: Any) -> int | float:
    if name in _FRACTIONS:
        if not isinstance(value, Real):
            raise InputError(f"{name} is {value!r}; it must be a number")
        return float(value)
    if not isinstance(value, Integral) or not 0 <= int(value) < _INTEGER_END:
        raise InputError(f"{name} is {value!r}; it must be an integer from 0 to 2**63 - 1")
    return int(value)


def _stop_strings(stop: Any) -> list[str]:
    stops = list(stop) if isinstance(stop, Iterable) and not isinstance(stop, str) else [stop]
    if not all(isinstance(each, str) and each for each in stops):
        raise InputError(f"stop is {stop!r}; it must be a string or a list of strings, none of them empty")
    return stops


def token_ids(name: str, values: Iterable[int], vocabulary_size: int | None = None) -> list[int]:
    try:
        ids = [operator.index(value) for value in values]
    except TypeError as error:
        raise InputError(f"{name} must be a flat list of integers: {error}") from None
    end = vocabulary_size or _INTEGER_END
    for id_ in ids:
        if not 0 <= id_ < end:
            raise InputError(f"{name} holds {id_}; the model's ids are from 0 to {end - 1}")
    return ids


def check_messages(messages: Any) -> None:
    example = '{"role": "user", "content": "Hello"}'
    if isinstance(messages, str) or not isinstance(messages, Sequence) or not messages:
        raise InputError(f"messages must be a list of at least one message, such as [{example}]")
    for number, message in enumerate(messages):
        is_whole = isinstance(message, Mapping) and isinstance(message.get("role"), str)
        if not is_whole or message.keys().isdisjoint(("content", "tool_calls")):
            raise InputError(f"message {number} must be a dict with a role and a content, such as {example}")
