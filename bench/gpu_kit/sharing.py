"""PyTorch's tensors go into a model and come out of it through DLPack, on a stream of PyTorch's."""

import contextlib
import ctypes
from ctypes import byref, c_char_p, c_void_p, py_object
from typing import Any

import torch

from bench.gpu_kit import binding

# A capsule keeps only the address of its name.
FRESH, USED = b"dltensor", b"used_dltensor"
pointer_in = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
rename = ctypes.PYFUNCTYPE(ctypes.c_int, py_object, c_char_p)(("PyCapsule_SetName", ctypes.pythonapi))
new_capsule = ctypes.PYFUNCTYPE(py_object, c_void_p, c_char_p, c_void_p)(("PyCapsule_New", ctypes.pythonapi))


def from_torch(tensor: torch.Tensor) -> c_void_p:
    capsule, value = torch.utils.dlpack.to_dlpack(tensor), c_void_p()
    binding.check(binding.library.plait_value_from_dlpack(c_void_p(pointer_in(capsule, FRESH)), byref(value)))
    rename(capsule, USED)
    return value


def to_torch(value: c_void_p) -> torch.Tensor:
    binding.check(binding.library.plait_value_to_dlpack(value, byref(managed := c_void_p())))
    binding.library.plait_value_release(value)
    return torch.from_dlpack(new_capsule(managed, FRESH, None))


def runs_after_pytorchs_stream(device: str, negation: bytes) -> None:
    """Each input is the end of some long work, so a run that does not wait reads stale values."""
    has_card = torch.cuda.is_available()
    model, side = binding.load(negation, device, strict=True), torch.cuda.Stream() if has_card else None
    x = torch.zeros(1024, 1024, device="cuda" if has_card else "cpu")
    ones = torch.ones_like(x)
    if has_card:
        torch.cuda.synchronize()
    for turn in range(1, 5):
        stream = side if turn % 2 else None
        scope: Any = torch.cuda.stream(stream) if stream else contextlib.nullcontext()
        with scope:
            for _ in range(20):
                x = x + (ones @ ones) / 1024
            options = binding.RunOptions(stream=stream.cuda_stream if stream else None)
            y = to_torch(model.run_values({"x": from_torch(x)}, options)["y"])
            assert y.device == x.device, f"the output is on {y.device}"
            assert bool((y == -20 * turn).all()), f"in turn {turn} it read {-y.max()}"
