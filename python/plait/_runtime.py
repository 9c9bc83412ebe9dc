"""What belongs to the whole process: its devices and its compute pool."""

from typing import NamedTuple

from plait import _arguments, _core


class Device(NamedTuple):
    """Something that can run a model. `name` is what `plait.load(device=...)` takes."""

    name: str
    type: str
    description: str


def devices() -> list[Device]:
    """The devices that this process can use."""
    return [Device(*fields) for fields in _core.devices()]


def set_threads(n: int | None) -> None:
    """Resizes the compute pool that all models share.

    None restores the default: PLAIT_THREADS, or the number of CPUs that the process may use.
    """
    _core.set_threads(_arguments.limit("the number of threads", n, _arguments.MOST_THREADS))
