"""The file that a session writes under `enable_profiling`."""

import datetime
import os
import weakref
from typing import Any

from plait import _core


def _save(profile: _core.Profile, path: str, process: int) -> None:
    # A forked child must not replace its parent's file.
    if os.getpid() == process:
        profile.save(path)


class ProfileFile:
    """Is written by `close`, or else when it is collected or the process exits."""

    def __init__(self, prefix: str) -> None:
        self.profile = _core.Profile()
        self._name = f"{prefix}_{datetime.datetime.now():%Y-%m-%d_%H-%M-%S_%f}"[:-3] + ".json"
        self._path = os.path.abspath(self._name)
        self._unsaved = weakref.finalize(self, _save, self.profile, self._path, os.getpid())

    def close(self) -> str:
        """Returns the file's name. After a failure, the steps are still there for another try."""
        self.profile.save(self._path)
        self._unsaved.detach()
        return self._name

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of a session does not profile."""
        return type(None), ()
