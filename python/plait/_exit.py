"""Winds the engine down while the interpreter can still run its tasks."""

import atexit
import sys
import threading
import traceback

from plait import _core
from plait._errors import Cancelled, InputError

_exiting = False


def require_running() -> None:
    """Refuses new work once the interpreter is exiting, or work that feeds itself would never let it."""
    if not _exiting:
        return
    if threading.current_thread() is threading.main_thread():
        raise Cancelled("the engine takes no new work while the interpreter exits")
    # This ends a daemon thread in silence. Printing a traceback during exit can abort the interpreter.
    raise SystemExit


def _drain() -> None:
    try:
        _core.Var().wait()
    except InputError:
        return  # A wrong setting kept the engine from starting, and would fail every wait below.
    while True:
        try:
            return _core.wait_all()
        except (Cancelled, SystemExit):
            pass
        except Exception:
            print("plait: a task failed, and nothing waited for it:", file=sys.stderr)
            traceback.print_exc()


@atexit.register
def _close() -> None:
    global _exiting
    _exiting = True
    try:
        # Whoever pressed Ctrl-C does not want to wait for the rest.
        if not isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
            _drain()
    finally:
        _core.close_gate()
