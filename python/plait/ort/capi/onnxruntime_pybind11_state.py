"""What onnxruntime keeps in its native module: its exceptions, and most of what its package exports."""

from typing import Any

import plait.ort
from plait.ort import _tools
from plait.ort._errors import (
    DeviceReset,
    EngineError,
    EPFail,
    Fail,
    InvalidArgument,
    InvalidGraph,
    InvalidProtobuf,
    ModelLoadCanceled,
    ModelLoaded,
    ModelRequiresCompilation,
    NoModel,
    NoSuchFile,
    NotFound,
    NotImplemented,
    RuntimeException,
)

__all__ = [
    "DeviceReset",
    "EPFail",
    "EngineError",
    "Fail",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "ModelLoadCanceled",
    "ModelLoaded",
    "ModelRequiresCompilation",
    "NoModel",
    "NoSuchFile",
    "NotFound",
    "NotImplemented",
    "RuntimeException",
]


def __getattr__(name: str) -> Any:
    if name.startswith(("quantize_", "pack_")):
        return _tools.native_function(name)
    if name in plait.ort.__all__:
        return getattr(plait.ort, name)
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
