"""plait runs ONNX models, with no conversion or tuning step.

>>> model = plait.load("net.onnx")
>>> outputs = model.run({"x": x})
"""

from plait import _core, engine
from plait._device_array import DeviceArray, to_device
from plait._errors import (
    Cancelled,
    DeviceError,
    Error,
    InputError,
    LimitError,
    ModelError,
    Timeout,
    UnsupportedError,
)
from plait._functions import function, functions, register, register_op, unregister
from plait._model import Model, Placement, TensorInfo, load
from plait._runtime import (
    Device,
    MemoryUse,
    ThreadInfo,
    devices,
    load_plugin,
    memory,
    set_threads,
    threads,
    trace,
)
from plait._state import State

__version__: str = _core.version

__all__ = [
    "Cancelled",
    "Device",
    "DeviceArray",
    "DeviceError",
    "Error",
    "InputError",
    "LimitError",
    "MemoryUse",
    "Model",
    "ModelError",
    "Placement",
    "State",
    "TensorInfo",
    "ThreadInfo",
    "Timeout",
    "UnsupportedError",
    "devices",
    "engine",
    "function",
    "functions",
    "load",
    "load_plugin",
    "memory",
    "register",
    "register_op",
    "set_threads",
    "threads",
    "to_device",
    "trace",
    "unregister",
]

# Tracebacks and pickles then name the public module, not a private one.
for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__
