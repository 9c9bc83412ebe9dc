"""A product of two square matrices that are on the device already, by plait and by CLBlast."""

import ctypes
import json
import statistics
import time
from ctypes import byref, c_float, c_size_t, c_uint, c_ulong, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import plait
from bench.opencl.stand_ins import Builder, to_file
from bench.reference import Reference

Matrix = NDArray[np.float32]
RUNS = 5
DEVICE_TYPE_ALL, DEVICE_NAME, COPY_HOST_POINTER = 0xFFFFFFFF, 0x102B, 32
ROW_MAJOR, NO_TRANSPOSE = 101, 111


def plait_seconds(device: str, a: Matrix, b: Matrix, reference: Reference, folder: Path) -> float:
    """By the device's timer, with the packing of `b` and without the copies."""
    net, inputs, seconds = Builder(), {"a": a, "b": b}, []
    output = net.op("MatMul", "a", "b")
    model = plait.load(to_file(net, inputs, output), device=device, strict=True)
    reference.check(np.asarray(model.run(inputs)[output]))
    for _ in range(RUNS):
        with plait.trace(folder / "sgemm.json"):
            model.run(inputs)
        events = json.loads((folder / "sgemm.json").read_text())["traceEvents"]
        seconds.append(sum(event["dur"] for event in events if "kernel" in event.get("args", {})) / 1e6)
    return float(statistics.median(seconds))


class ClBlast:
    """Raises OSError if the library is not installed. `description` is plait's, of the device to use."""

    def __init__(self, description: str) -> None:
        self._blas = ctypes.CDLL("libclblast.so.1")
        self._cl = ctypes.CDLL("libOpenCL.so.1")
        devices = (
            device
            for platform in self._list("clGetPlatformIDs")
            for device in self._list("clGetDeviceIDs", platform, c_ulong(DEVICE_TYPE_ALL))
        )
        device = next(device for device in devices if description.startswith(self._name(device)))
        self._context = self._make("clCreateContext", None, 1, byref(device), None, None)
        self._queue = self._make("clCreateCommandQueue", self._context, device, c_ulong(0))

    def seconds(self, a: Matrix, b: Matrix, reference: Reference) -> float:
        product, size, start = np.zeros_like(a), c_size_t(len(a)), c_size_t(0)
        buffers = [
            self._make(
                "clCreateBuffer", self._context, c_ulong(COPY_HOST_POINTER), c_size_t(x.nbytes), x.ctypes
            )
            for x in (a, b, product)
        ]
        left, right, out = ((buffer, start, size) for buffer in buffers)
        arguments = [
            ROW_MAJOR,
            NO_TRANSPOSE,
            NO_TRANSPOSE,
            size,
            size,
            size,
            c_float(1),
            *left,
            *right,
            c_float(0),
            *out,
        ]
        seconds = []
        for _ in range(1 + RUNS):
            began = time.perf_counter()
            _check(self._blas.CLBlastSgemm(*arguments, byref(self._queue), None))
            _check(self._cl.clFinish(self._queue))
            seconds.append(time.perf_counter() - began)
        read = [self._queue, buffers[2], 1, start, c_size_t(product.nbytes), product.ctypes, 0, None, None]
        _check(self._cl.clEnqueueReadBuffer(*read))
        reference.check(product)
        for buffer in buffers:
            _check(self._cl.clReleaseMemObject(buffer))
        return statistics.median(seconds[1:])  # The first call compiles.

    def _list(self, function: str, *arguments: Any) -> list[c_void_p]:
        handles, count = (c_void_p * 64)(), c_uint()
        self._cl[function](*arguments, len(handles), handles, byref(count))  # It fails where there are none.
        return [c_void_p(handle) for handle in handles[: count.value]]

    def _name(self, device: c_void_p) -> str:
        name = ctypes.create_string_buffer(1024)
        _check(self._cl.clGetDeviceInfo(device, DEVICE_NAME, c_size_t(len(name)), name, None))
        return name.value.decode().rstrip()

    def _make(self, name: str, *arguments: Any) -> c_void_p:
        function, status = self._cl[name], ctypes.c_int()
        function.restype = c_void_p
        handle = function(*arguments, byref(status))
        _check(status.value)
        return c_void_p(handle)


def _check(status: int) -> None:
    if status != 0:
        raise RuntimeError(f"a call of OpenCL or CLBlast failed with status {status}")
