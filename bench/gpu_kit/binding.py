"""As much of the package `plait` as the kit needs, over the C interface, which serves any Python."""

import ctypes
import sys
from collections.abc import Mapping
from ctypes import POINTER, byref, c_char_p, c_double, c_int, c_int64, c_size_t, c_uint, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx.helper import np_dtype_to_tensor_dtype, tensor_dtype_to_np_dtype

KIT = Path(__file__).parents[2]
RESULTS = {
    "plait_last_error": c_char_p,
    "plait_model_output": POINTER(c_char_p),  # The name comes first.
    "plait_model_output_count": c_size_t,
    "plait_value_bytes": c_size_t,
    "plait_value_data": c_void_p,
    "plait_value_rank": c_size_t,
    "plait_value_shape": POINTER(c_int64),
}


def open_library() -> ctypes.CDLL:
    # Once they are loaded, their names find them. PyTorch's packages have NVRTC.
    compilers = [path for folder in sys.path for path in Path(folder).glob("nvidia/*/lib/libnvrtc.so.*")]
    for path in [*compilers, *(KIT / "lib/needed").iterdir()]:
        ctypes.CDLL(str(path))
    opened = ctypes.CDLL(str(next((KIT / "lib").glob("libplait.so*"))))
    for name, result in RESULTS.items():
        getattr(opened, name).restype = result
    return opened


library = open_library()


class Error(Exception):
    pass


class LoadOptions(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("devices", POINTER(c_char_p)),
        ("device_count", c_size_t),
        ("outputs", c_void_p),
        ("output_count", c_size_t),
        ("data_dir", c_char_p),
        ("memory_limit", c_size_t),
        ("threads", c_uint),
        ("strict", c_int),
        ("no_optimize", c_int),
        ("precision", c_char_p),
        ("last_token_only", c_int),
    )


class Input(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("value", c_void_p))


class RunOptions(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("timeout", c_double),
        ("interrupted", c_void_p),
        ("context", c_void_p),
        ("out", c_void_p),
        ("out_count", c_size_t),
        ("state", c_void_p),
        ("output_device", c_char_p),
        ("stream", c_void_p),
    )


def check(status: int) -> None:
    if status != 0:
        raise Error(library.plait_last_error().decode())


def borrow(array: NDArray[Any]) -> c_void_p:
    value, shape = c_void_p(), (c_int64 * array.ndim)(*array.shape)
    kind, data = np_dtype_to_tensor_dtype(array.dtype), c_void_p(array.ctypes.data)
    check(library.plait_value_borrow(kind, shape, c_size_t(array.ndim), data, byref(value)))
    return value


class Output:
    """Owns a value, and shows it to numpy without a copy."""

    def __init__(self, value: c_void_p) -> None:
        self.value = value
        self.__array_interface__ = {
            "version": 3,
            "shape": tuple(library.plait_value_shape(value)[: library.plait_value_rank(value)]),
            "typestr": tensor_dtype_to_np_dtype(library.plait_value_type(value)).str,
            # An empty tensor may have no address.
            "data": (library.plait_value_data(value) or id(self), False),
        }

    def __del__(self) -> None:
        library.plait_value_release(self.value)


class State:
    def __init__(self, model: c_void_p, capacity: int) -> None:
        self.handle = c_void_p()
        check(
            library.plait_model_state(model, c_int64(capacity), None, None, c_size_t(0), byref(self.handle))
        )

    def __del__(self) -> None:
        library.plait_state_release(self.handle)


class Model:
    def __init__(
        self,
        model: bytes,
        device: str = "cpu",
        strict: bool = False,
        optimize: bool = True,
        precision: str = "highest",
    ) -> None:
        self.handle = c_void_p()
        options = LoadOptions(ctypes.sizeof(LoadOptions), (c_char_p * 1)(device.encode()), 1)
        options.strict, options.no_optimize, options.precision = strict, not optimize, precision.encode()
        check(library.plait_load_bytes(model, c_size_t(len(model)), byref(options), byref(self.handle)))
        positions = map(c_size_t, range(library.plait_model_output_count(self.handle)))
        self.names = [library.plait_model_output(self.handle, each)[0].decode() for each in positions]

    def __del__(self) -> None:
        library.plait_model_release(self.handle)

    def state(self, capacity: int = 4096) -> State:
        return State(self.handle, capacity)

    def run_values(self, values: Mapping[str, c_void_p], options: RunOptions) -> dict[str, c_void_p]:
        """It releases the values that it is given."""
        options.size = ctypes.sizeof(RunOptions)
        inputs = (Input * len(values))(*map(Input, map(str.encode, values), values.values()))
        outputs = (c_void_p * len(self.names))()
        try:
            counts = c_size_t(len(inputs)), c_size_t(len(outputs))
            check(library.plait_model_run(self.handle, inputs, counts[0], byref(options), outputs, counts[1]))
        finally:
            for value in values.values():
                library.plait_value_release(value)
        return {name: c_void_p(each) for name, each in zip(self.names, outputs, strict=True) if each}

    def run(self, feeds: Mapping[str, NDArray[Any]], state: State | None = None) -> dict[str, NDArray[Any]]:
        arrays = {name: np.asarray(array, order="C") for name, array in feeds.items()}
        values = {name: borrow(array) for name, array in arrays.items()}
        outputs = self.run_values(values, RunOptions(state=state and state.handle))
        return {name: np.asarray(Output(value)) for name, value in outputs.items()}


load = Model
