"""One way to load a model's file and get its output `y` through each of plait's interfaces.

Each is a function from a path to a function from inputs to that array. The C interface is a thin layer
over the C++ one, and stands for both.
"""

import ctypes
import subprocess
import weakref
from ctypes import POINTER, byref, c_char_p, c_int64, c_size_t, c_void_p

import numpy as np
import pytest
from onnx import helper

import plait
import plait.ort
from graphs import ROOT


def python(path):
    model = plait.load(path)
    return lambda feeds: model.run(feeds)["y"]


def ort(path):
    session = plait.ort.InferenceSession(path)
    return lambda feeds: session.run(["y"], feeds)[0]


def command(path):
    def run(feeds):
        given, saved = (path.parent / f"{name} é.npz" for name in ("given", "saved"))
        np.savez(given, **feeds)
        inputs = [word for name in feeds for word in ("--input", f"{name}={given}")]
        arguments = [ROOT / "build" / "plait", "run", path, *inputs, "--output", saved]
        result = subprocess.run(arguments, capture_output=True, text=True, timeout=120)
        assert result.returncode in (0, 1), result.stderr
        if result.returncode == 1:
            raise plait.Error(result.stderr)
        return np.load(saved)["y"]

    return run


class Input(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("value", c_void_p))


def c(path):
    library = ctypes.CDLL(ROOT / "build" / "libplait.so")
    library.plait_last_error.restype = c_char_p
    library.plait_value_data.restype = c_void_p
    library.plait_value_shape.restype = POINTER(c_int64)
    library.plait_value_rank.restype = library.plait_value_bytes.restype = c_size_t

    def check(status):
        if status != 0:
            raise plait.Error(library.plait_last_error().decode())

    def borrow(array):
        value, number = c_void_p(), helper.np_dtype_to_tensor_dtype(array.dtype)
        rank, data = c_size_t(array.ndim), c_void_p(array.ctypes.data)
        check(library.plait_value_borrow(number, array.ctypes.shape, rank, data, byref(value)))
        return value

    def run(feeds):
        values, y = [borrow(array) for array in feeds.values()], c_void_p()
        inputs = (Input * len(feeds))(*zip(map(str.encode, feeds), values, strict=True))
        try:
            check(library.plait_model_run(model, inputs, c_size_t(len(feeds)), None, byref(y), c_size_t(1)))
            data = ctypes.string_at(library.plait_value_data(y), library.plait_value_bytes(y))
            shape = library.plait_value_shape(y)[: library.plait_value_rank(y)]
            dtype = helper.tensor_dtype_to_np_dtype(library.plait_value_type(y))
            return np.frombuffer(data, dtype).reshape(shape)
        finally:
            for value in (*values, y):
                library.plait_value_release(value)

    model = c_void_p()
    check(library.plait_load(bytes(path), None, byref(model)))
    weakref.finalize(run, library.plait_model_release, model)
    return run


every_interface = pytest.mark.parametrize("interface", [python, ort, command, c])
# The command loads and runs in one go.
every_library = pytest.mark.parametrize("interface", [python, ort, c])
