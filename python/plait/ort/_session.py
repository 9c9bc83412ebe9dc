"""onnxruntime's InferenceSession."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

import plait
from plait._arguments import as_dict
from plait._future import RunFuture
from plait.ort import _errors, _loading, _providers, _tools
from plait.ort._binding import IOBinding
from plait.ort._description import ModelMetadata, NodeArg, copies_of, node_args
from plait.ort._devices import CPU, CPU_MEMORY, CUDA, OrtEpDevice, OrtMemoryInfo
from plait.ort._options import RunOptions, SessionOptions
from plait.ort._profiling import ProfileFile
from plait.ort._providers import Card, ProviderOptions, Providers
from plait.ort._value import ElementType, OrtValue, moved


class InferenceSession:
    """A loaded model, which can be pickled. A provider that plait lacks gives a warning."""

    # Subclasses and callers add attributes of their own, so the private ones have a prefix. Those without it
    # are onnxruntime's, and its clients read them.

    _plait_card: Card | None = None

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
        card = _providers.choose(providers, provider_options, options)
        is_saving_tool = options.optimized_model_filepath and _tools.holds(
            sys._getframe(1).f_code.co_filename
        )
        if is_saving_tool:
            _tools.save_optimized(path_or_bytes, options, providers, kwargs)
        elif options.optimized_model_filepath:
            options._warn("plait writes no model to optimized_model_filepath", stacklevel=2)
        try:
            self._plait_model, self._plait_card = _loading.load(path_or_bytes, options, card)
        except plait.UnsupportedError:
            if is_saving_tool:
                return  # it has its file, and runs nothing
            raise
        self._plait_describe(path_or_bytes)
        if options.enable_profiling:
            self._plait_profile: ProfileFile | None = ProfileFile(options.profile_file_prefix)
            self._profiling_start_time_ns = self._plait_profile.profile.start_ns()

    def _plait_describe(self, source: str | os.PathLike[str] | bytes | None) -> None:
        self._model_bytes = source if isinstance(source, bytes) else None
        self._model_path = None if isinstance(source, bytes | None) else os.fspath(source)
        self._providers = self.get_providers()
        self._provider_options = self.get_provider_options()
        native = self._plait_model._native
        self._inputs_meta = node_args(self._plait_model, native.inputs())
        self._outputs_meta = node_args(self._plait_model, native.declared_outputs())
        self._overridable_initializers = node_args(self._plait_model, native.optional_inputs())
        self._model_meta = ModelMetadata(*native.info(), native.metadata())
        self._profiling_start_time_ns = 0
        self._plait_profile = None
        self._plait_outputs = [output.name for output in self._outputs_meta]
        self._plait_positions = {name: position for position, name in enumerate(self._plait_outputs)}
        self._plait_all = list(range(len(self._plait_outputs)))
        # onnxruntime takes an optional that is left out to hold nothing.
        self._plait_absent: dict[str, Any] = {
            each.name: None for each in self._inputs_meta if each.type.startswith("optional")
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle of the first release has only the model, the options and the outputs' names."""
        if "_plait_model" in state and "_plait_positions" not in state:
            self._plait_model = state["_plait_model"]
            self._plait_describe(None)
        vars(self).update(state)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[NDArray[Any]]:
        """Returns the named outputs in that order, or all of them if none is named."""
        return self._plait_run(self._plait_wanted(output_names), as_dict(input_feed), run_options, None)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        inputs = {name: value._array for name, value in input_dict_ort_values.items()}
        outputs = self._plait_run(self._plait_wanted(output_names), inputs, run_options, None)
        return [OrtValue(output) for output in outputs]

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        iobinding._run(self, run_options)

    def _plait_run(
        self,
        wanted: list[int],
        inputs: dict[str, Any],
        options: RunOptions | None,
        out: dict[str, Any] | None,
        output_device: str = "cpu",
    ) -> list[Any]:
        """None stands for each output that has been written to `out`."""
        if self._plait_absent:
            inputs = self._plait_absent | inputs
        file, card = self._plait_profile, self._plait_card
        try:
            return self._plait_model._native.run_for(
                wanted,
                inputs,
                options._terminate if options else None,
                file.profile if file else None,
                out,
                output_device,
                card.user_compute_stream if card else 0,
            )
        except plait.Error as error:
            raise _errors.translated(error) from None

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[NDArray[Any]], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Calls `callback(outputs, user_data, error)` when the run ends. `error` is empty on success."""
        wanted = self._plait_wanted(output_names)
        names = [self._plait_outputs[position] for position in wanted]

        def report(done: Any) -> None:
            error = done.exception()
            results = [] if error else [done.result()[name] for name in names]
            callback([moved(result, "cpu") for result in results], user_data, str(error or ""))

        cancel = run_options._terminate if run_options else None
        profile = self._plait_profile.profile if self._plait_profile else None
        inputs = self._plait_absent | as_dict(input_feed)
        RunFuture(self._plait_model._native, inputs, cancel, wanted, profile).add_done_callback(report)

    def _plait_wanted(self, output_names: Sequence[str] | None) -> list[int]:
        if not output_names:
            return self._plait_all
        try:
            return list(map(self._plait_positions.__getitem__, output_names))
        except KeyError as error:
            message = f"the model has no output {error}; it has {self._plait_outputs}"
            raise _errors.InvalidArgument(message) from None

    def get_inputs(self) -> list[NodeArg]:
        return copies_of(self._inputs_meta)

    def get_outputs(self) -> list[NodeArg]:
        return copies_of(self._outputs_meta)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return copies_of(self._overridable_initializers)

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(*self._plait_model._native.info(), self._plait_model._native.metadata())

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def end_profiling(self) -> str:
        """Writes the profile and returns its name, which is empty if the session is not profiling."""
        with _errors.translating():
            name = self._plait_profile.close() if self._plait_profile else ""
        self._plait_profile = None
        return name

    def get_profiling_start_time_ns(self) -> int:
        return self._profiling_start_time_ns

    def get_providers(self) -> list[str]:
        return list(self.get_provider_options())

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return ({CUDA: self._plait_card.options()} if self._plait_card else {}) | {CPU: {}}

    def set_providers(self, providers: Providers = None, provider_options: ProviderOptions = None) -> None:
        """Loads the model again if its device changes."""
        card = _providers.choose(providers, provider_options, self._sess_options)
        if card == self._plait_card:
            return
        source = self._model_path or self._model_bytes or self._plait_model._source.read()[0]
        self._plait_model, self._plait_card = _loading.load(source, self._sess_options, card)
        self._providers, self._provider_options = self.get_providers(), self.get_provider_options()

    def get_input_memory_infos(self) -> list[OrtMemoryInfo]:
        return [CPU_MEMORY] * len(self._inputs_meta)

    def get_output_memory_infos(self) -> list[OrtMemoryInfo]:
        return [CPU_MEMORY] * len(self._outputs_meta)

    def get_input_epdevices(self) -> list[OrtEpDevice]:
        return [OrtEpDevice() for _ in self._inputs_meta]

    def create_ortvalue_from_shape_and_type(
        self,
        shape: Sequence[int],
        element_type: ElementType,
        device_type: str,
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> OrtValue:
        return OrtValue.ortvalue_from_shape_and_type(shape, element_type, device_type, device_id)

    def disable_fallback(self) -> None:
        """Ignored: a run that fails is never tried again on another provider."""

    def enable_fallback(self) -> None:
        """Ignored: a run that fails is never tried again on another provider."""

    def set_ep_dynamic_options(self, options: dict[str, str]) -> None:
        """Ignored: plait has none."""

    def release_captured_graph(self, graph_annotation_id: int = 0) -> None:
        """Ignored: plait keeps its CUDA graphs by itself."""

    def get_tuning_results(self) -> list[Any]:
        return []

    def set_tuning_results(self, results: Sequence[Any], *, error_on_invalid: bool = False) -> None:
        """Ignored: plait tunes nothing at run time."""

    get_provider_graph_assignment_info = _errors.lacking("records of providers' nodes")
    run_with_ortvaluevector = _errors.lacking("OrtValueVector; use run_with_ort_values")
