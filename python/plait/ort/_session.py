"""onnxruntime's InferenceSession, and what it tells about a model."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

import plait
from plait._arguments import as_dict
from plait._future import RunFuture
from plait.ort._options import RunOptions, SessionOptions, warn

_CPU = "CPUExecutionProvider"
_TYPE_NAMES = {"float32": "float", "float64": "double"}


@dataclass(frozen=True)
class NodeArg:
    """An input or output. `type` is such as "tensor(float)"."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    """What the file says about itself."""

    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def get_available_providers() -> list[str]:
    """The providers that a session accepts without a warning."""
    return [_CPU]


def get_device() -> str:
    """The kind of device that sessions run on."""
    return "CPU"


def _node_args(described: list[tuple[str, str, list[int | str | None] | None]]) -> list[NodeArg]:
    return [
        NodeArg(name, f"tensor({_TYPE_NAMES.get(dtype, dtype)})", shape or [])
        for name, dtype, shape in described
    ]


class InferenceSession:
    """A loaded model. A provider that plait lacks gives a warning, and the model runs on the CPU."""

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Sequence[str | tuple[str, dict[Any, Any]]] | None = None,
        provider_options: Sequence[dict[Any, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        self._sess_options = sess_options or SessionOptions()
        for provider in providers or ():
            name = provider if isinstance(provider, str) else provider[0]
            if name not in get_available_providers():
                warn(f"plait has no provider '{name}'; the model runs on {_CPU}", self._sess_options)
        threads = self._sess_options.intra_op_num_threads
        self._plait_model = plait.load(path_or_bytes, threads=threads if threads > 0 else None)._native
        self._plait_outputs = [name for name, _, _ in self._plait_model.outputs()]

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[NDArray[Any]]:
        """Returns the named outputs in that order, or all of them if none is named."""
        names = self._plait_names(output_names)
        cancel = run_options._terminate if run_options else None
        results = self._plait_model.run(as_dict(input_feed), None, cancel)
        return [results[name] for name in names]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[NDArray[Any]], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Calls `callback(outputs, user_data, error)` when the run ends. `error` is empty on success."""
        names = self._plait_names(output_names)

        def report(done: Any) -> None:
            error = done.exception()
            callback([] if error else [done.result()[name] for name in names], user_data, str(error or ""))

        cancel = run_options._terminate if run_options else None
        RunFuture(self._plait_model, input_feed, cancel).add_done_callback(report)

    def _plait_names(self, output_names: Sequence[str] | None) -> list[str]:
        for name in output_names or ():
            if name not in self._plait_outputs:
                raise plait.InputError(f"the model has no output '{name}'; it has {self._plait_outputs}")
        return list(output_names or self._plait_outputs)

    def get_inputs(self) -> list[NodeArg]:
        return _node_args(self._plait_model.inputs())

    def get_outputs(self) -> list[NodeArg]:
        return _node_args(self._plait_model.outputs())

    def get_overridable_initializers(self) -> list[NodeArg]:
        return _node_args(self._plait_model.optional_inputs())

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(*self._plait_model.info(), self._plait_model.metadata())

    def get_providers(self) -> list[str]:
        return [_CPU]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {_CPU: {}}

    def get_session_options(self) -> SessionOptions:
        return self._sess_options
