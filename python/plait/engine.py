"""The dependency engine.

Tasks say which variables they read and write, and run as soon as that allows, with the result of running them
one by one in the order pushed. Every call is safe from any thread, and Ctrl-C interrupts every wait.

>>> v = engine.Var()
>>> engine.push(fill, writes=[v])
>>> engine.push(show, reads=[v])
>>> v.wait()
"""

from collections.abc import Callable, Iterable
from numbers import Integral
from typing import Protocol

from plait import _core, _exit
from plait._errors import InputError

__all__ = ["Var", "push", "push_async", "start", "stop", "wait_all"]

_PRIORITIES = range(-(2**31), 2**31)


class Var:
    """Stands for a piece of data, which has any number of readers at a time or one writer."""

    def __init__(self) -> None:
        self._native = _core.Var()

    def wait(self) -> None:
        """Waits for the tasks pushed so far that use this variable.

        If a failure has marked it, raises that task's exception; a task pushed after that, which writes the
        variable without reading it, clears the mark. Inside a task, raises `Error` if it would deadlock.
        """
        self._native.wait()


class _Completion(Protocol):
    def __call__(self, error: BaseException | None = None) -> None: ...


def _natives(name: str, given: Iterable[Var]) -> list[_core.Var]:
    if not isinstance(given, Iterable):
        raise InputError(f"{name} is a {type(given).__name__}; it must be a list of Var")
    variables = list(given)
    for variable in variables:
        if not isinstance(variable, Var):
            raise InputError(f"{name} holds a {type(variable).__name__}; it must be a list of Var")
    return [variable._native for variable in variables]


def _push(
    fn: Callable[..., object],
    later: bool,
    reads: Iterable[Var],
    writes: Iterable[Var],
    priority: int,
    lane: str,
) -> None:
    if not callable(fn):
        raise InputError(f"a task must be callable, not a {type(fn).__name__}")
    if not isinstance(priority, Integral) or int(priority) not in _PRIORITIES:
        raise InputError(f"priority is {priority!r}; it must be an integer that fits 32 bits")
    if not isinstance(lane, str):
        raise InputError(f"lane is {lane!r}; it must be a name")
    _exit.require_running()
    _core.push(fn, later, _natives("reads", reads), _natives("writes", writes), int(priority), lane)


def push(
    fn: Callable[[], object],
    reads: Iterable[Var] = (),
    writes: Iterable[Var] = (),
    priority: int = 0,
    *,
    lane: str = "host",
) -> None:
    """Schedules `fn()`.

    If it raises, the failure marks what it writes. A task that uses a marked variable is skipped, and passes
    the mark on to what it writes.

    Args:
        priority: Among the tasks that are ready on a lane, the highest starts first.
        lane: "host", or a device's name followed by "-launch" or "-copy".
    """
    _push(fn, False, reads, writes, priority, lane)


def push_async(
    fn: Callable[[_Completion], object],
    reads: Iterable[Var] = (),
    writes: Iterable[Var] = (),
    priority: int = 0,
    *,
    lane: str = "host",
) -> None:
    """Schedules `fn(done)`, which keeps its variables, though not its thread, until `done()` is called.

    The task fails on `done(exception)`, if `fn` raises, or if `done` is dropped without a call.
    """
    _push(fn, True, reads, writes, priority, lane)


def wait_all() -> None:
    """Waits for the tasks pushed so far, and for those that they push.

    Then raises the earliest failure that no wait has raised yet, if there is one. Failures that are never
    raised go to standard error at exit.
    """
    _core.wait_all()


def start() -> None:
    """Returns once all workers are ready, the compute pool's included. Without it, they start when needed."""
    _core.start()


def stop() -> None:
    """Waits as `wait_all` does, but keeps failures for a later wait. Then joins the workers."""
    _core.stop()
