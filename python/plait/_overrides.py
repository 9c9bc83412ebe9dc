"""What `plait.load` may change about a file as it reads it: sizes, weights and seeds."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plait import _core
from plait._arrays import STRING_NUMBER, type_number
from plait._errors import InputError


class UnknownInitializers(InputError):
    """Its argument lists the names that the graph lacks."""

    def __str__(self) -> str:
        return f"the graph has no initializers named {self.args[0]}"


def _by_name(what: str, given: Mapping[str, Any] | None, kind: Any, expected: str) -> dict[str, Any]:
    items = {} if given is None else given
    if not isinstance(items, Mapping) or not all(
        isinstance(name, str) and isinstance(value, kind) for name, value in items.items()
    ):
        raise InputError(f"{what} must be a dict from name to {expected}")
    return dict(items)


def _sizes(what: str, given: Mapping[str, int] | None) -> dict[str, int]:
    sizes = {name: int(size) for name, size in _by_name(what, given, Integral, "size").items()}
    if wrong := {name: size for name, size in sizes.items() if not 0 <= size < 2**63}:
        raise InputError(f"{what} has {wrong}; a size is from 0 to 2**63 - 1")
    return sizes


def apply(
    options: _core.LoadOptions,
    sizes: Mapping[str, int] | None,
    denoted_sizes: Mapping[str, int] | None,
    initializers: Mapping[str, NDArray[Any]] | None,
    data: Mapping[str, bytes | bytearray | memoryview] | None,
    seed: int | None,
) -> dict[str, Any]:
    """Puts them into `options`, and returns copies of those that were given, for a pickle."""
    options.sizes, options.denoted_sizes = _sizes("sizes", sizes), _sizes("denoted_sizes", denoted_sizes)
    arrays = _by_name("initializers", initializers, np.ndarray, "array")
    for name, array in arrays.items():
        arrays[name] = copied = np.array(array, array.dtype.newbyteorder("="), order="C")
        is_text = copied.dtype.kind in "OSU"
        options.add_initializer(name, copied, STRING_NUMBER if is_text else type_number(copied.dtype))
    files = {
        name: bytes(x) for name, x in _by_name("data", data, bytes | bytearray | memoryview, "bytes").items()
    }
    for location, content in files.items():
        options.add_data(location, content)
    kept: dict[str, Any] = {
        "sizes": options.sizes,
        "denoted_sizes": options.denoted_sizes,
        "initializers": arrays,
        "data": files,
    }
    kept = {name: value for name, value in kept.items() if value}
    if seed is not None:
        if not isinstance(seed, Integral):
            raise InputError(f"the seed is {seed!r}; it must be an integer or None")
        options.seed = kept["seed"] = int(seed) % 2**64
    return kept
