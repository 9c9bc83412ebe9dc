"""Makes `import onnxruntime` give plait.ort."""

import importlib
import os
import sys
import warnings

from plait.ort._tools import ToolFinder

# On a process's path, this folder gives it plait.ort, and answers importlib.metadata about "onnxruntime".
# That is an .egg-info, since scikit-build-core leaves every .dist-info out of a wheel.
REDIRECT = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_redirect")

_MODULES = {
    "onnxruntime": "plait.ort",
    "onnxruntime.capi": "plait.ort.capi",
    "onnxruntime.capi._pybind_state": "plait.ort.capi.onnxruntime_pybind11_state",
    "onnxruntime.capi.onnxruntime_pybind11_state": "plait.ort.capi.onnxruntime_pybind11_state",
    "onnxruntime.capi.onnxruntime_inference_collection": "plait.ort.capi.onnxruntime_inference_collection",
}


def install() -> None:
    """Redirects later imports of onnxruntime and its submodules, here and in multiprocessing's workers."""
    if hasattr(sys.modules.get("onnxruntime"), "InferenceSession"):
        if sys.modules["onnxruntime"] is sys.modules["plait.ort"]:
            return
        warnings.warn(
            "onnxruntime was imported before plait.ort.install(); its importers keep it", stacklevel=2
        )
    for name in [name for name in list(sys.modules) if name.startswith("onnxruntime.")]:
        del sys.modules[name]
    sys.modules.update({name: importlib.import_module(ours) for name, ours in _MODULES.items()})
    if ToolFinder not in sys.meta_path:
        sys.meta_path.insert(0, ToolFinder)
    if REDIRECT not in sys.path:
        sys.path.insert(0, REDIRECT)
