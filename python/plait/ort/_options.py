"""onnxruntime's settings. All are accepted, even those that mean nothing to plait."""

import enum
import warnings
from dataclasses import dataclass, field
from typing import NoReturn

from plait import _core
from plait.ort import _errors

_VERBOSE, _WARNING, _FATAL = 0, 2, 4
_default_severity = _WARNING


class GraphOptimizationLevel(enum.IntEnum):
    """plait optimises at every level: the choice is about speed, and its reference kernels are slow."""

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
    """`intra_op_num_threads` limits the threads of a run, and `log_severity_level` above 2 hides warnings."""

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

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self._entry(key)

    def add_free_dimension_override_by_name(self, name: str, value: int) -> None:
        """Ignored: plait specialises a model for the sizes of each run."""

    def add_free_dimension_override_by_denotation(self, denotation: str, value: int) -> None:
        """Ignored: plait specialises a model for the sizes of each run."""

    # To ignore these would change the results.

    def add_initializer(self, *arguments: object) -> NoReturn:
        raise _errors.NotImplemented(
            "plait takes a model's weights only from its files, or as inputs of a run"
        )

    add_external_initializers = add_external_initializers_from_files_in_memory = add_initializer

    def register_custom_ops_library(self, path: str) -> NoReturn:
        raise _errors.NotImplemented(
            f"plait cannot use onnxruntime's library '{path}'; see plait.register_op"
        )


@dataclass
class RunOptions(_Options):
    """Setting `terminate`, from any thread, stops the runs that use these options with `Fail`."""

    only_execute_path_to_fetches: bool = False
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


def set_default_logger_severity(severity: int) -> None:
    """0 is verbose, 1 info, 2 warning, 3 error and 4 fatal. Above 2, this module's warnings are hidden."""
    global _default_severity
    if not _VERBOSE <= severity <= _FATAL:
        raise _errors.InvalidArgument(f"the severity is {severity}; it must be from {_VERBOSE} to {_FATAL}")
    _default_severity = severity


def set_default_logger_verbosity(verbosity: int) -> None:
    """Ignored: PLAIT_LOG sets what plait logs."""


def disable_telemetry_events() -> None:
    """plait has no telemetry."""


def enable_telemetry_events() -> None:
    """plait has no telemetry."""


def warn(message: str, options: SessionOptions, stacklevel: int = 3) -> None:
    """Warns the caller of the function that calls this, unless the severity hides it."""
    severity = options.log_severity_level if options.log_severity_level >= 0 else _default_severity
    if severity <= _WARNING:
        warnings.warn(message, stacklevel=stacklevel)
