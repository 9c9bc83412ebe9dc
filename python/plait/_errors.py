"""The exceptions that plait raises."""

import concurrent.futures


class Error(Exception):
    """The base of plait's errors. A message names the cause, what was found and what was expected."""


class ModelError(Error):
    """The model's file is wrong."""


class UnsupportedError(Error):
    """The model is valid, but uses something that plait does not implement."""


class InputError(Error, ValueError):
    """An input or an argument is wrong."""


class DeviceError(Error):
    """A device is unknown or has failed."""


class LimitError(Error):
    """A size passes one of plait's limits, or the caller's."""


class Timeout(Error, TimeoutError):
    """A run passed its deadline."""


class Cancelled(Error, concurrent.futures.CancelledError):
    """Work was cancelled before it finished."""


_SHARED = (ModelError, UnsupportedError, InputError, DeviceError, LimitError, Timeout, Cancelled)


def describe(error: BaseException) -> tuple[str, str]:
    """How C++ sees an exception: the name of the nearest class that it has too, and a message."""
    name = next((kind.__name__ for kind in _SHARED if isinstance(error, kind)), "Error")
    message = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
    return name, message.encode(errors="replace").decode()
