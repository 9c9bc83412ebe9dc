"""onnxruntime's settings. All are accepted, even those that mean nothing to plait."""

import enum
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from plait import _core
from plait.ort import _errors, _process
from plait.ort._devices import OrtEpDevice, OrtExecutionProviderDevicePolicy
from plait.ort._value import OrtValue


class GraphOptimizationLevel(enum.IntEnum):
    """ORT_DISABLE_ALL runs each node by itself. The other levels all apply every rewrite."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    """Accepted and ignored."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    """Accepted and ignored."""

    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def _require_tensor(value: OrtValue) -> OrtValue:
    if not isinstance(value, OrtValue) or not value.is_tensor():
        raise _errors.InvalidArgument(
            f"an initializer is a {type(value).__name__}, not an OrtValue of a tensor"
        )
    return value


def _add_new(known: dict[str, Any], names: Sequence[str], values: Sequence[Any]) -> None:
    if len(names) != len(values):
        raise _errors.InvalidArgument(f"there are {len(names)} names for {len(values)} values")
    if repeated := known.keys() & names:
        raise _errors.InvalidArgument(f"{sorted(repeated)} have been added before")
    known.update(zip(names, values, strict=True))


@dataclass
class _Options:
    logid: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    _entries: dict[str, str] = field(default_factory=dict, repr=False)

    def _entry(self, key: str) -> str:
        if key not in self._entries:
            raise RuntimeError(f"there is no configuration entry '{key}'")
        return self._entries[key]


@dataclass
class SessionOptions(_Options):
    """docs/onnxruntime.md says what each does."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    optimized_model_filepath: str = ""
    profile_file_prefix: str = "onnxruntime_profile_"
    _sizes: dict[str, int] = field(default_factory=dict, repr=False)
    _denoted_sizes: dict[str, int] = field(default_factory=dict, repr=False)
    _shared: dict[str, OrtValue] = field(default_factory=dict, repr=False)
    _external: dict[str, OrtValue] = field(default_factory=dict, repr=False)
    _files: dict[str, bytes] = field(default_factory=dict, repr=False)
    _providers: list[str | tuple[str, dict[str, str]]] = field(default_factory=list, repr=False)
    _is_load_cancelled: bool = field(default=False, repr=False)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle of the first release lacks some fields."""
        vars(self).update(vars(SessionOptions()) | state)

    def _warn(self, message: str, stacklevel: int) -> None:
        _process.warn(message, self.log_severity_level, self.logid, stacklevel + 1)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self._entry(key)

    def add_free_dimension_override_by_name(self, name: str, value: int) -> None:
        self._sizes[name] = value

    def add_free_dimension_override_by_denotation(self, denotation: str, value: int) -> None:
        self._denoted_sizes[denotation] = value

    def add_initializer(self, name: str, value: OrtValue) -> None:
        """A session copies the value as it loads. A model that has no such initializer ignores it."""
        _add_new(self._shared, [name], [_require_tensor(value)])

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue]) -> None:
        _add_new(self._external, names, [_require_tensor(value) for value in values])

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int]
    ) -> None:
        views = [memoryview(buffer).cast("B") for buffer in buffers]
        if len(views) != len(lengths) or not all(
            0 <= n <= len(x) for x, n in zip(views, lengths, strict=True)
        ):
            found = [len(view) for view in views]
            raise _errors.InvalidArgument(
                f"the lengths are {list(lengths)}, but the buffers have {found} bytes"
            )
        _add_new(
            self._files, names, [bytes(view[:length]) for view, length in zip(views, lengths, strict=True)]
        )

    def add_provider(self, name: str, options: Mapping[str, str]) -> None:
        self._providers.append((name, dict(options)))

    def add_provider_for_devices(self, devices: Sequence[OrtEpDevice], options: Mapping[str, str]) -> None:
        self._providers.extend(device.ep_name for device in devices)

    def has_providers(self) -> bool:
        return bool(self._providers)

    def set_provider_selection_policy(self, policy: OrtExecutionProviderDevicePolicy) -> None:
        """Ignored: there is only one provider."""

    def set_provider_selection_policy_delegate(self, delegate: Callable[..., Any]) -> None:
        """Ignored: there is only one provider."""

    def set_load_cancellation_flag(self, cancel: bool) -> None:
        """A load that is under way fails when it ends."""
        self._is_load_cancelled = cancel

    def clear_ep_context_data_read_func(self) -> None:
        """None can be set."""

    set_ep_context_data_read_func = _errors.lacking("compiled models")

    def register_custom_ops_library(self, path: str) -> NoReturn:
        raise _errors.NotImplemented(
            f"plait cannot use onnxruntime's library '{path}'; see plait.register_op"
        )


@dataclass
class RunOptions(_Options):
    """Setting `terminate`, from any thread, stops the runs that use these options with `Fail`."""

    only_execute_path_to_fetches: bool = False  # a run does so either way
    _terminate: _core.Flag = field(default_factory=_core.Flag, repr=False)

    @property
    def terminate(self) -> bool:
        return self._terminate.value

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._terminate.value = bool(value)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return self._entry(key)

    add_active_adapter = _errors.lacking("LoRA adapters")
