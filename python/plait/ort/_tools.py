"""The real onnxruntime package, where it is installed too, and its tools: quantizers, optimisers, converters.

They are Python, and run on plait.ort like any client. Two jobs stay with the real package: its native
quantizers, and saving an optimised model.
"""

import functools
import importlib.machinery
import importlib.util
import os
import pickle
import subprocess
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from plait.ort import _errors
from plait.ort._options import SessionOptions

TOOLS = ("backend", "datasets", "quantization", "tools", "transformers")
_HERE = os.path.dirname(os.path.abspath(__file__))


def real_folder() -> str | None:
    folders = (os.path.abspath(os.path.join(entry, "onnxruntime")) for entry in sys.path)
    return next((folder for folder in folders if os.path.isfile(f"{folder}/capi/_pybind_state.py")), None)


def holds(file: str) -> bool:
    """Whether this source file is the real package's."""
    folder = real_folder()
    return folder is not None and os.path.abspath(file).startswith(folder + os.sep)


def not_installed(name: str) -> ModuleNotFoundError:
    return ModuleNotFoundError(
        f"{name} is part of onnxruntime's tools. plait.ort stands in for inference only, and the real "
        "package is not installed. This installs it, and inference stays on plait: "
        "pip install --force-reinstall --no-deps onnxruntime",
        name=name,
    )


class ToolFinder:
    """On sys.meta_path, finds the submodules of `onnxruntime` that plait.ort lacks."""

    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        package, *parts = name.split(".")
        if package != "onnxruntime" or not parts or parts[0] not in (*TOOLS, "capi"):
            return None
        if (folder := real_folder()) is not None:
            return importlib.machinery.PathFinder.find_spec(name, [os.path.join(folder, *parts[:-1])])
        # optimum needs this one class for inference.
        if parts == ["transformers"]:
            return importlib.machinery.ModuleSpec(name, None, is_package=True)
        if parts == ["transformers", "io_binding_helper"]:
            return importlib.util.spec_from_file_location(name, os.path.join(_HERE, "_type_helper.py"))
        if parts[0] == "capi":
            return None
        raise not_installed(name)


@functools.cache
def _real_native_module(folder: str) -> ModuleType | None:
    # Under another package's name, so that it does not replace plait.ort's module in sys.modules.
    name = "plait_real_onnxruntime.onnxruntime_pybind11_state"
    spec = importlib.machinery.PathFinder.find_spec(name, [os.path.join(folder, "capi")])
    return None if spec is None else importlib.util.module_from_spec(spec)


def native_function(name: str) -> Any:
    """One of the real package's functions that work on arrays alone."""
    if (folder := real_folder()) is None:
        raise not_installed(f"onnxruntime's {name}")
    module = _real_native_module(folder)
    if module is not None and module.__spec__ is not None and module.__spec__.loader is not None:
        module.__spec__.loader.exec_module(module)
    return getattr(module, name)


def save_optimized(source: Any, options: SessionOptions, providers: Any, keywords: dict[str, Any]) -> None:
    """Has the real package write `options.optimized_model_filepath`, in a process of its own."""
    request = {
        "source": source if isinstance(source, bytes) else os.fspath(source),
        "target": os.fspath(options.optimized_model_filepath),
        "level": int(options.graph_optimization_level),
        "entries": options._entries,
        "sizes": options._sizes,
        "external": {name: value.numpy() for name, value in options._external.items()},
        "keywords": {"providers": providers, **keywords},
    }
    command = [sys.executable, os.path.join(_HERE, "_save_optimized.py"), os.path.dirname(str(real_folder()))]
    result = subprocess.run(command, input=pickle.dumps(request), stderr=subprocess.PIPE, check=False)
    if result.returncode != 0:
        cause = result.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise _errors.Fail(f"onnxruntime could not write {options.optimized_model_filepath}: {cause}")
