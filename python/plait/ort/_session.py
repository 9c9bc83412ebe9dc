"""onnxruntime's InferenceSession, and what it tells about a model."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

import plait
from plait._arguments import as_dict
from plait._future import RunFuture
from plait.ort import _errors
from plait.ort._binding import IOBinding
from plait.ort._options import RunOptions, SessionOptions, warn
from plait.ort._value import OrtValue, type_name

Providers = Sequence[str | tuple[str, dict[Any, Any]]] | None
ProviderOptions = Sequence[dict[Any, Any]] | None

_CPU = "CPUExecutionProvider"
_DATA_FOLDER = "session.model_external_initializers_file_folder_path"
_PRECISION = "plait.precision"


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


def get_all_providers() -> list[str]:
    """The same as the available ones."""
    return [_CPU]


def get_device() -> str:
    """The kind of device that sessions run on."""
    return "CPU"


def _node_args(
    model: plait.Model, described: list[tuple[str, str, list[int | str | None] | None]]
) -> list[NodeArg]:
    containers = model._native.containers()

    def full_type(name: str, dtype: str) -> str:
        sequence, optional, keys = containers[name]
        text = type_name(dtype) if keys == "undefined" else f"map({keys},{type_name(dtype)})"
        text = f"seq({text})" if sequence else text
        return f"optional({text})" if optional else text

    return [NodeArg(name, full_type(name, dtype), shape or []) for name, dtype, shape in described]


def _check_providers(
    providers: Providers, provider_options: ProviderOptions, options: SessionOptions
) -> None:
    if isinstance(providers, str):
        raise _errors.InvalidArgument(f"the providers are {providers!r}; they must be a list")
    if providers and provider_options and len(providers) != len(provider_options):
        raise _errors.InvalidArgument(
            f"there are {len(providers)} providers, but options for {len(provider_options)}"
        )
    for provider in providers or ():
        name = provider[0] if isinstance(provider, tuple | list) and len(provider) == 2 else provider
        if not isinstance(name, str):
            raise _errors.InvalidArgument(f"a provider is {provider!r}; it must be a name or (name, options)")
        if name != _CPU:
            warn(f"plait has no provider '{name}'; the model runs on {_CPU}", options, stacklevel=4)


class InferenceSession:
    """A loaded model, which can be pickled. A provider that plait lacks gives a warning."""

    # Subclasses and callers add attributes of their own, so the private ones have a prefix.

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Providers = None,
        provider_options: ProviderOptions = None,
        **kwargs: Any,
    ) -> None:
        if not isinstance(path_or_bytes, str | os.PathLike | bytes):
            raise TypeError(f"a model must be a path or bytes, not a {type(path_or_bytes).__name__}")
        self._sess_options = options = sess_options or SessionOptions()
        _check_providers(providers, provider_options, options)
        if options.enable_profiling:
            warn("plait writes no profile for enable_profiling; use plait.trace", options)
        if options.optimized_model_filepath:
            warn("plait writes no model to optimized_model_filepath", options)
        try:
            self._plait_model = plait.load(
                path_or_bytes,
                threads=options.intra_op_num_threads if options.intra_op_num_threads > 0 else None,
                data_dir=options._entries.get(_DATA_FOLDER) if isinstance(path_or_bytes, bytes) else None,
                precision=options._entries.get(_PRECISION),
            )
        except plait.Error as error:
            raise _errors.translated(error) from None
        self._plait_outputs = [name for name, _, _ in self._plait_model._native.outputs()]
        # onnxruntime takes an optional that is left out to hold nothing.
        containers = self._plait_model._native.containers()
        inputs = self._plait_model._native.inputs()
        self._plait_absent: dict[str, Any] = {name: None for name, _, _ in inputs if containers[name][1]}

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[NDArray[Any]]:
        """Returns the named outputs in that order, or all of them if none is named."""
        return self._plait_run(output_names, input_feed, run_options)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        inputs = {name: value.numpy() for name, value in input_dict_ort_values.items()}
        return [OrtValue(output) for output in self._plait_run(output_names, inputs, run_options)]

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        iobinding._run(lambda names, inputs: self._plait_run(names, inputs, run_options))

    def _plait_run(
        self, output_names: Sequence[str] | None, inputs: Mapping[str, Any], options: RunOptions | None
    ) -> list[NDArray[Any]]:
        names = self._plait_names(output_names)
        try:
            results = self._plait_model._native.run(
                self._plait_absent | as_dict(inputs), None, options._terminate if options else None
            )
        except plait.Error as error:
            raise _errors.translated(error) from None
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
        inputs = self._plait_absent | as_dict(input_feed)
        RunFuture(self._plait_model._native, inputs, cancel).add_done_callback(report)

    def _plait_names(self, output_names: Sequence[str] | None) -> list[str]:
        for name in output_names or ():
            if name not in self._plait_outputs:
                raise _errors.InvalidArgument(
                    f"the model has no output '{name}'; it has {self._plait_outputs}"
                )
        return list(output_names or self._plait_outputs)

    def get_inputs(self) -> list[NodeArg]:
        return _node_args(self._plait_model, self._plait_model._native.inputs())

    def get_outputs(self) -> list[NodeArg]:
        return _node_args(self._plait_model, self._plait_model._native.outputs())

    def get_overridable_initializers(self) -> list[NodeArg]:
        return _node_args(self._plait_model, self._plait_model._native.optional_inputs())

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(*self._plait_model._native.info(), self._plait_model._native.metadata())

    def get_providers(self) -> list[str]:
        return [_CPU]

    def set_providers(self, providers: Providers = None, provider_options: ProviderOptions = None) -> None:
        _check_providers(providers, provider_options, self._sess_options)

    def disable_fallback(self) -> None:
        """Ignored: there is only one provider."""

    def enable_fallback(self) -> None:
        """Ignored: there is only one provider."""

    def end_profiling(self) -> str:
        """The name of the profile, which is empty: see `plait.trace`."""
        return ""

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {_CPU: {}}

    def get_session_options(self) -> SessionOptions:
        return self._sess_options
