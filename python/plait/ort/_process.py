"""What onnxruntime sets and reports for the whole process: logging, seeds, threads and its build."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import plait
from plait.ort import _errors

# The release of onnxruntime that this is tested against, since programs choose their calls by it.
VERSION = "1.32.0"
_VERBOSE, _WARNING, _FATAL = 0, 2, 4


@dataclass
class _Settings:
    severity: int = _WARNING
    logger: Callable[[int, str, str, str, str], object] | None = None
    seed: int | None = None
    threads: int = 0


settings = _Settings()


def set_default_logger_severity(severity: int) -> None:
    """0 is verbose, 1 info, 2 warning, 3 error and 4 fatal. Above 2, this module's warnings are hidden."""
    if not _VERBOSE <= severity <= _FATAL:
        raise _errors.InvalidArgument(f"the severity is {severity}; it must be from {_VERBOSE} to {_FATAL}")
    settings.severity = severity


def set_default_logger_callback(
    callback: Callable[[int, str, str, str, str], object] | None, severity: int = _WARNING
) -> None:
    """This module's warnings then go to `callback(severity, category, logid, code_location, message)`."""
    if callback is not None:
        set_default_logger_severity(severity)
    settings.logger = callback


def set_default_logger_verbosity(verbosity: int) -> None:
    """Ignored: PLAIT_LOG sets what plait logs."""


def warn(message: str, severity: int, logid: str, stacklevel: int) -> None:
    """`severity` is the least that the session shows, or negative for the default."""
    if (severity if severity >= 0 else settings.severity) > _WARNING:
        return
    if settings.logger is not None:
        settings.logger(_WARNING, "plait", logid, "", message)
    else:
        warnings.warn(message, stacklevel=stacklevel + 1)


def set_seed(seed: int) -> None:
    """Makes the random operators of later sessions repeatable. Their numbers are not onnxruntime's."""
    settings.seed = int(seed)


def set_global_thread_pool_sizes(intra_op_num_threads: int = 0, inter_op_num_threads: int = 0) -> None:
    """Limits the runs of later sessions that have `use_per_session_threads` off."""
    settings.threads = intra_op_num_threads


def preload_dlls(
    cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None
) -> None:
    """plait needs none of those libraries."""


def disable_telemetry_events() -> None:
    """plait has no telemetry."""


def enable_telemetry_events() -> None:
    """plait has no telemetry."""


def has_collective_ops() -> bool:
    return False


def get_version_string() -> str:
    return VERSION


def get_build_info() -> str:
    return f"ORT Build Info: plait {plait.__version__}, standing in for onnxruntime {VERSION}"


def print_debug_info() -> None:
    print(get_build_info())
    print("devices:", ", ".join(device.name for device in plait.devices()))
