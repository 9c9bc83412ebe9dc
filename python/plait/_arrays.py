"""Turns whatever a caller feeds into a dense array of the model's type, unless that would lose values.

The native side calls this only for what it cannot borrow as it is.
"""

import importlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plait._errors import InputError, UnsupportedError

TYPE_NUMBERS = {
    "float32": 1,
    "uint8": 2,
    "int8": 3,
    "uint16": 4,
    "int16": 5,
    "int32": 6,
    "int64": 7,
    "bool": 9,
    "float16": 10,
    "float64": 11,
    "uint32": 12,
    "uint64": 13,
    "bfloat16": 16,
    "float8_e4m3fn": 17,
    "float8_e4m3fnuz": 18,
    "float8_e5m2": 19,
    "float8_e5m2fnuz": 20,
    "uint4": 21,
    "int4": 22,
    "float4_e2m1fn": 23,
    "float8_e8m0fnu": 24,
    "uint2": 25,
    "int2": 26,
    "float6_e2m3fn": 27,
    "float6_e3m2fn": 28,
}


STRING_NUMBER = 8


def _needs_ml_dtypes(name: str) -> bool:
    return TYPE_NUMBERS.get(name, 0) >= TYPE_NUMBERS["bfloat16"]


def dtype_named(name: str) -> np.dtype[Any]:
    """numpy's type of that name. Those that it lacks come from ml_dtypes, which only such models need."""
    if not _needs_ml_dtypes(name):
        return np.dtype(object if name == "string" else name)
    try:
        scalar: type[np.generic] = getattr(importlib.import_module("ml_dtypes"), name)
        return np.dtype(scalar)
    except (ImportError, AttributeError):
        raise UnsupportedError(
            f"{name} arrays need the ml_dtypes package: pip install -U ml_dtypes"
        ) from None


def type_number(dtype: np.dtype[Any]) -> int:
    """ONNX's number for an element type."""
    if dtype.name not in TYPE_NUMBERS:
        raise InputError(f"plait has no tensors of type {dtype.name}")
    return TYPE_NUMBERS[dtype.name]


def plain(value: Any) -> Any:
    """An argument or a result of a function, as a Python scalar or as a dense array and its type's number."""
    if isinstance(value, np.bool_ | np.integer | np.float16 | np.float32):
        return value.item()
    if not isinstance(value, np.ndarray) and not hasattr(value, "__dlpack__"):
        raise InputError(
            f"a {type(value).__name__} cannot be passed to or from a function in another language; expected "
            "None, a bool, a number, a str, bytes, an array, a list or a function"
        )
    array = value if isinstance(value, np.ndarray) else np.from_dlpack(value)
    number = type_number(array.dtype)
    # What is read-only is copied too, since a tensor cannot say so.
    return np.require(array, array.dtype.newbyteorder("="), ["C", "A", "W", "E"]), number


def _stacked(array: NDArray[Any]) -> NDArray[Any]:
    """Arrow, pandas and Ray hand a column of rows over as an array of objects."""
    if array.dtype.kind != "O" or array.size == 0 or not isinstance(array.flat[0], np.ndarray | list):
        return array
    rows = np.stack(list(array.flat))
    return _stacked(rows.reshape(array.shape + rows.shape[1:]))


def _to_array(name: str, value: Any, dtype: type | None = None) -> NDArray[Any]:
    try:
        if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
            return np.from_dlpack(value)
        return _stacked(np.asarray(value, dtype))
    except (TypeError, ValueError, BufferError, RuntimeError) as error:
        raise InputError(f"input '{name}' ({type(value).__name__}) is not an array: {error}") from error


def _kind(dtype: np.dtype[Any]) -> str:
    if _needs_ml_dtypes(dtype.name):
        return "f" if "float" in dtype.name else "i"
    return dtype.kind.replace("u", "i")


def _may_convert(array: NDArray[Any], wanted: np.dtype[Any], has_own_type: bool) -> bool:
    # Bytes for a float input are mostly pixels that were never scaled, so only plain Python numbers, which
    # have no type to speak of, cross from integer to floating point.
    if _kind(array.dtype) == _kind(wanted):
        return True
    return not has_own_type and (array.size == 0 or (_kind(array.dtype) == "i" and _kind(wanted) == "f"))


def _out_of_range(array: NDArray[Any], converted: NDArray[Any]) -> Any:
    """A value that the conversion has lost, or None."""
    if array.dtype == converted.dtype or array.size == 0:
        return None
    if _needs_ml_dtypes(converted.dtype.name) and converted.itemsize == 1:
        # With so few values, rounding is a loss too.
        before, after = array.astype(float), converted.astype(float)
        return next(iter(array[(before != after) & ~(np.isnan(before) & np.isnan(after))]), None)
    if np.can_cast(array.dtype, converted.dtype):
        return None
    if _kind(converted.dtype) == "f":
        lost = array[np.isinf(converted) & np.isfinite(array)]
        return lost[0] if lost.size else None
    bounds = np.iinfo(converted.dtype)
    return next((x for x in (int(array.min()), int(array.max())) if not bounds.min <= x <= bounds.max), None)


def convert(name: str, value: Any, type_name: str) -> NDArray[Any]:
    """`value` as a row-major array of that type in native byte order. `value` is left as it is."""
    wanted = dtype_named(type_name)
    array = _to_array(name, value)
    has_own_type = not isinstance(value, list | tuple | range | int)
    if not _may_convert(array, wanted, has_own_type):
        found = f"is a {type(value).__name__}" if array.dtype.kind == "O" else f"has type {array.dtype.name}"
        raise InputError(f"input '{name}' {found}, but the model takes {type_name}")

    with np.errstate(over="ignore"):
        converted = array.astype(wanted, order="C", copy=False)
    if (lost := _out_of_range(array, converted)) is not None:
        raise InputError(
            f"input '{name}' has type {array.dtype.name}, and its value {lost} does not fit "
            f"the model's {type_name}"
        )
    return converted


def convert_strings(name: str, value: Any) -> NDArray[np.object_]:
    """`value` as a row-major array of str. Bytes are taken for UTF-8."""
    # Without the type, numpy would turn a number among strings into its text.
    array = _to_array(name, value, object).astype(object, order="C", copy=False)
    if set(map(type, array.flat)) <= {str}:
        return array
    array = array.copy()
    for index, item in enumerate(array.flat):
        if isinstance(item, bytes):
            try:
                array.flat[index] = item.decode()
            except UnicodeDecodeError as error:
                raise InputError(f"input '{name}': string {index} is not valid UTF-8: {error}") from None
        elif not isinstance(item, str):
            found = type(item).__name__
            raise InputError(f"input '{name}' holds a {found} at {index}, but the model takes strings")
    return array


def entries_of(name: str, value: Any) -> tuple[list[Any], list[Any]]:
    """The keys and the values of a dict. As in onnxruntime, it may stand alone in a list."""
    if isinstance(value, list) and len(value) == 1:
        (value,) = value
    if not isinstance(value, Mapping):
        raise InputError(f"input '{name}' is a {type(value).__name__}, but the model takes one dict")
    return list(value), list(value.values())
