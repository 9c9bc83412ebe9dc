"""onnxruntime's exceptions. Each is also one of plait's, so a program may catch either."""

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import plait


class Fail(plait.Error):
    """A failure that has no class of its own."""


class InvalidArgument(plait.InputError):
    """An input or an argument is wrong."""


class NoSuchFile(plait.ModelError):
    """The model's file does not exist."""


class InvalidProtobuf(plait.ModelError):
    """The file is not an ONNX model, or is damaged."""


class InvalidGraph(plait.ModelError):
    """The file is an ONNX model, but a wrong one."""


class NotImplemented(Fail, plait.UnsupportedError):
    """The model or a setting needs what plait lacks. onnxruntime calls an unknown operator a `Fail`."""


class DeviceReset(plait.DeviceError):
    """Never raised: a device that has been lost gives EPFail."""


class EPFail(plait.DeviceError):
    """A device has failed."""


class RuntimeException(plait.Error):
    """Never raised."""


class NoModel(plait.Error):
    """Never raised."""


class EngineError(plait.Error):
    """Never raised."""


class ModelLoaded(plait.Error):
    """Never raised."""


class ModelLoadCanceled(plait.Error):
    """`set_load_cancellation_flag` was set."""


class ModelRequiresCompilation(plait.Error):
    """Never raised."""


class NotFound(plait.Error):
    """Never raised."""


def lacking(feature: str) -> Callable[..., NoReturn]:
    """A function or method for something of onnxruntime's that plait does not have."""

    def refuse(*arguments: Any, **keywords: Any) -> NoReturn:
        raise NotImplemented(f"plait has no {feature}")  # noqa: F901

    return refuse


class _Terminated(Fail, plait.Cancelled):
    pass


class _OverLimit(Fail, plait.LimitError):
    pass


_CLASSES: dict[type[plait.Error], type[plait.Error]] = {
    plait.Error: Fail,
    plait.InputError: InvalidArgument,
    plait.ModelError: InvalidGraph,
    plait.UnsupportedError: NotImplemented,
    plait.DeviceError: EPFail,
    plait.LimitError: _OverLimit,
    plait.Cancelled: _Terminated,
}
# plait has one class for all wrong files.
_MISSING = re.compile(r": no such file$")
_UNREADABLE = re.compile(
    r": it (is (empty|truncated|damaged|not an ONNX model|a Git LFS pointer)|has no graph)"
)


@contextlib.contextmanager
def translating() -> Iterator[None]:
    try:
        yield
    except plait.Error as error:
        raise translated(error) from None


def translated(error: plait.Error) -> plait.Error:
    """The same error in onnxruntime's class. A subclass that a custom operator raised is left alone."""
    kind = _CLASSES.get(type(error))
    if kind is InvalidGraph and _MISSING.search(str(error)):
        kind = NoSuchFile
    elif kind is InvalidGraph and _UNREADABLE.search(str(error)):
        kind = InvalidProtobuf
    return error if kind is None else kind(*error.args)
