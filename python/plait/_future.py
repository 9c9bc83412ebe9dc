"""The future of an asynchronous run."""

import concurrent.futures
import functools
import os
import threading
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

from plait import _arguments, _core, _exit
from plait._errors import Cancelled, Error

Outputs = dict[str, NDArray[Any]]
Callback = Callable[[concurrent.futures.Future[Outputs]], object]

_in_flight: set["RunFuture"] = set()


class RunFuture(concurrent.futures.Future[Outputs]):
    """Can be awaited, and cancelled in the middle of its run.

    A stock future refuses `cancel` once it is running, so this one counts as pending until it is done.
    """

    def __init__(
        self,
        model: _core.Model,
        inputs: Mapping[str, Any],
        terminate: _core.Flag | None,
        wanted: Sequence[int] = (),
        profile: _core.Profile | None = None,
    ) -> None:
        super().__init__()
        _exit.require_running()
        self._run: _core.Run | None = None
        # The first entry is the outcome: outputs, an exception, or None if cancelled. Appending is atomic, so
        # the race between finishing and cancelling needs no lock that a fork could leave taken.
        self._outcomes: list[tuple[Outputs | BaseException | None]] = []
        self._finishing_thread: int | None = None
        self._callback_order = _core.Var()
        _in_flight.add(self)
        try:
            self._run = _core.run_async(
                model, _arguments.as_dict(inputs), terminate, self._finish, wanted, profile
            )
        except Error as error:
            self._settle(error)
        except BaseException:
            _in_flight.discard(self)
            raise

    def cancel(self) -> bool:
        """Stops the run, even in the middle. Returns False if it has finished already."""
        self._settle(None)
        return self._outcomes[0][0] is None

    def result(self, timeout: float | None = None) -> Outputs:
        try:
            return super().result(timeout)
        except concurrent.futures.CancelledError:
            if self.cancelled():
                raise Cancelled("the run was cancelled, or was in flight when the process forked") from None
            raise

    def add_done_callback(self, fn: Callback) -> None:
        """Calls `fn(self)` when the run is done: as a host task, where it may block without delaying runs."""
        super().add_done_callback(functools.partial(_dispatch, fn))

    def __await__(self) -> Generator[Any, None, Outputs]:
        import asyncio  # slow to import, and already loaded in any program that awaits

        return asyncio.wrap_future(self).__await__()

    def _finish(self, run: _core.Run) -> None:
        self._finishing_thread = threading.get_ident()
        try:
            outputs = run.outputs()
        except BaseException as error:
            # This frame would make a cycle. Those below it are a custom operator's.
            self._settle(error.with_traceback(error.__traceback__ and error.__traceback__.tb_next))
        else:
            self._settle(outputs)

    def _settle(self, outcome: Outputs | BaseException | None) -> None:
        entry = (outcome,)
        self._outcomes.append(entry)
        if self._outcomes[0] is not entry:
            self._outcomes.pop()
            return
        if self._run is not None:
            self._run.cancel()
        self._publish()

    def _publish(self) -> None:
        (outcome,) = self._outcomes[0]
        try:
            if outcome is None:
                super().cancel()
                # Without this, concurrent.futures.wait would never see the cancellation.
                self.set_running_or_notify_cancel()
            elif isinstance(outcome, BaseException):
                self.set_exception(outcome)
            else:
                self.set_result(outcome)
        finally:
            _in_flight.discard(self)

    def _abandon(self) -> None:
        """In a forked child. The old lock may be taken, and the waiters and callbacks are the parent's."""
        super().__init__()
        self._outcomes.append((None,))
        self._publish()


def _dispatch(callback: Callback, future: Any) -> None:
    if future._finishing_thread != threading.get_ident():
        callback(future)
        return

    def task() -> None:
        # A future that is done calls back at once, and logs what the callback raises, as any future does.
        concurrent.futures.Future.add_done_callback(future, callback)

    _core.push(task, False, [], [future._callback_order], 0, "host")


def _abandon_all() -> None:
    for future in list(_in_flight):
        future._abandon()


os.register_at_fork(after_in_child=_abandon_all)
