"""What belongs to the whole process: its devices, threads and memory, and traces of them."""

import contextlib
import os
from collections.abc import Iterator
from typing import NamedTuple

from plait import _arguments, _core


class Device(NamedTuple):
    """Something that can run a model. `name` is what `plait.load(device=...)` takes."""

    name: str
    type: str
    description: str


class ThreadInfo(NamedTuple):
    """A thread's name, and the kernel's id for it, which is `threading.get_native_id()`."""

    name: str
    id: int


class MemoryUse(NamedTuple):
    """Bytes of tensors, packed weights and arenas: now, and the most so far."""

    live: int
    peak: int


def devices() -> list[Device]:
    """The devices that this process can use."""
    return [Device(*fields) for fields in _core.devices()]


def load_plugin(path: str | os.PathLike[str]) -> None:
    """Adds the device, functions and operators of a plug-in, as PLAIT_PLUGINS does at start-up.

    A plug-in is never unloaded, and loading it again does nothing. A failure is a DeviceError.
    """
    _core.load_plugin(os.fspath(path))


def set_threads(n: int | None) -> None:
    """Resizes the compute pool that all models share.

    None restores the default: PLAIT_THREADS, or the number of CPUs that the process may use.
    """
    _core.set_threads(_arguments.limit("the number of threads", n, _arguments.MOST_THREADS))


def threads() -> list[ThreadInfo]:
    """plait's workers, and the live threads that have run a model or held its memory, oldest first."""
    return [ThreadInfo(*fields) for fields in _core.threads()]


def memory() -> dict[str, MemoryUse]:
    """The memory that plait holds, by device name."""
    return {device: MemoryUse(*fields) for device, fields in _core.memory().items()}


@contextlib.contextmanager
def trace(path: str | os.PathLike[str]) -> Iterator[None]:
    """Records the steps of runs and the engine's tasks, from all threads, in Chrome's trace format."""
    recording = _core.Trace(path)
    try:
        yield
    finally:
        recording.close()
