"""Tensors as the Open Inference Protocol writes them: in JSON, or as Triton's binary data."""

import json
import math
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plait._arrays import convert, dtype_named
from plait.serve._limits import RANK, Refusal

_DTYPES = {"BOOL": "bool", "BYTES": "string", "BF16": "bfloat16"}
_DTYPES |= {f"{sign}INT{bits}": f"{sign.lower()}int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)}
_DTYPES |= {f"FP{bits}": f"float{bits}" for bits in (16, 32, 64)}
_DATATYPES = {dtype: datatype for datatype, dtype in _DTYPES.items()} | {"object": "BYTES"}
_JSON_TYPES: dict[str, set[type]] = {"bool": {bool}, "string": {str}}
_LENGTH = struct.Struct("<I")


def datatype_of(dtype: str) -> str:
    """The types that the protocol lacks travel as wider ones."""
    return _DATATYPES.get(dtype, "FP32" if "float" in dtype else "INT8")


def _shape(name: str, given: object) -> list[int]:
    if (
        not isinstance(given, list)
        or len(given) > RANK
        or not all(type(x) is int and 0 <= x < 2**31 for x in given)
    ):
        raise Refusal(
            400, f"the shape of input '{name}' must be a list of at most {RANK} sizes, from 0 to 2^31 - 1"
        )
    if math.prod(size or 1 for size in given) > 2**40:
        raise Refusal(400, f"the shape {given} of input '{name}' is too large")
    return given


def _from_json(name: str, data: object, dtype: str, shape: list[int]) -> NDArray[Any]:
    if not isinstance(data, list):
        raise Refusal(400, f"input '{name}' needs a list as its 'data', or a binary_data_size")
    # Level by level, since numpy would make room for a ragged list by its first rows.
    found = [len(data)]
    while data and type(data[0]) is list:
        found.append(len(data[0]))
        if not all(type(row) is list and len(row) == found[-1] for row in data):
            raise Refusal(400, f"the rows of input '{name}' differ in length")
        data = [item for row in data for item in row]
    if found not in (shape, [math.prod(shape)]):
        raise Refusal(400, f"input '{name}' states the shape {shape}, but its data has {found}")
    allowed = _JSON_TYPES.get(dtype, {int, float} if "float" in dtype else {int})
    if others := set(map(type, data)) - allowed:
        raise Refusal(
            400, f"input '{name}' is {datatype_of(dtype)}, but its data holds a {others.pop().__name__}"
        )
    if dtype in ("string", "uint64") and data:
        # Beside small integers, numpy would take those above 2^63 for floats.
        if dtype == "uint64" and not 0 <= min(data) <= max(data) < 2**64:
            raise Refusal(400, f"input '{name}' has a value that does not fit UINT64")
        return np.array(data, dtype_named(dtype))
    return convert(name, data, dtype) if data else np.empty(0, dtype_named(dtype))


def _strings_from(name: str, raw: memoryview, count: int) -> NDArray[Any]:
    strings: list[bytes] = []
    start = 0
    while len(strings) < count and start + _LENGTH.size <= len(raw):
        end = start + _LENGTH.size + _LENGTH.unpack_from(raw, start)[0]
        strings.append(bytes(raw[start + _LENGTH.size : end]))
        start = end
    if (len(strings), start) != (count, len(raw)):
        raise Refusal(
            400, f"the {len(raw)} bytes of input '{name}' are not {count} strings, each after its length"
        )
    return np.array(strings, object)


def _from_binary(name: str, raw: memoryview, dtype: str, shape: list[int]) -> NDArray[Any]:
    if dtype == "string":
        return _strings_from(name, raw, math.prod(shape))
    needed = math.prod(shape) * dtype_named(dtype).itemsize
    if needed != len(raw):
        raise Refusal(400, f"input '{name}' of shape {shape} needs {needed} bytes, but has {len(raw)}")
    return np.frombuffer(raw, np.uint8) != 0 if dtype == "bool" else np.frombuffer(raw, dtype_named(dtype))


def read_tensor(name: str, entry: dict[str, Any], raw: memoryview | None) -> NDArray[Any]:
    """`raw` is its part of the binary data, if it has one."""
    datatype, shape = entry.get("datatype"), _shape(name, entry.get("shape"))
    if not isinstance(datatype, str) or datatype not in _DTYPES:
        raise Refusal(400, f"the datatype of input '{name}' must be one of {', '.join(_DTYPES)}")
    if raw is None:
        return _from_json(name, entry.get("data"), _DTYPES[datatype], shape).reshape(shape)
    if "data" in entry:
        raise Refusal(400, f"input '{name}' has both 'data' and a binary_data_size")
    return _from_binary(name, raw, _DTYPES[datatype], shape).reshape(shape)


def as_tensor(name: str, value: Any, dtype: str) -> tuple[NDArray[Any], dict[str, Any]]:
    """The protocol has only tensors. Also gives the parameters that say what else the value had."""
    rows, parameters = [] if value is None else value, {}
    maps = [rows] if isinstance(rows, dict) else rows
    if isinstance(maps, list) and maps and isinstance(maps[0], dict):
        parameters["keys"] = json.dumps(list(maps[0]))
        rows = list(rows.values()) if isinstance(rows, dict) else [list(row.values()) for row in rows]
    elif isinstance(rows, list) and len({item.shape for item in rows}) > 1:
        raise Refusal(
            400, f"output '{name}' is a sequence of tensors of different shapes, which is no tensor"
        )
    return np.asarray(rows, dtype_named(_DTYPES[datatype_of(dtype)])), parameters


def to_binary(array: NDArray[Any]) -> bytes:
    if array.dtype.kind != "O":
        return array.tobytes()
    return b"".join(_LENGTH.pack(len(text)) + text for text in map(str.encode, array.flat))


def to_json(array: NDArray[Any]) -> list[Any]:
    values: list[Any] = (
        (array.astype(np.float32) if array.dtype.name == "bfloat16" else array).ravel().tolist()
    )
    return values
