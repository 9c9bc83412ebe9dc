"""Arrays in a GPU's memory, which come and go through DLPack."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from plait import _core
from plait._arrays import dtype_named, plain
from plait._errors import InputError, UnsupportedError

# DLPack's numbers.
CPU, CUDA, OPENCL = 1, 2, 4
DEFAULT_STREAM, NO_STREAM = 1, -1


class DeviceArray:
    """A dense array on a GPU: an output that stayed there, or one from `plait.to_device`.

    `torch.from_dlpack`, `cupy.from_dlpack` and their like share it without a copy. It is ready on any stream.
    """

    def __init__(self, native: _core.Tensor) -> None:
        self._native = native

    @property
    def device(self) -> str:
        return self._native.device()

    @property
    def dtype(self) -> np.dtype[Any]:
        return dtype_named(self._native.type())

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._native.shape())

    def numpy(self, stream: Any = None) -> NDArray[Any]:
        """A copy in the host's memory, made after what is queued on `stream`."""
        array: NDArray[Any] = self._native.copy_to("cpu", stream_handle(stream)).as_array()
        return array

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError(f"an array on '{self.device}' reaches the host only as a copy")
        return np.asarray(self.numpy(), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        kind, _, index = self.device.partition(":")
        return CUDA if kind == "cuda" else OPENCL, int(index or 0)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if dl_device == (CPU, 0) and copy is not False:
            return (
                self.numpy().__dlpack__(max_version=max_version) if max_version else self.numpy().__dlpack__()
            )
        if dl_device not in (None, self.__dlpack_device__()):
            raise BufferError(
                f"an array on '{self.device}' cannot be shared with DLPack's device {dl_device}"
            )
        handle = None if stream == NO_STREAM else stream or DEFAULT_STREAM
        try:
            return (self._native.copy_to(self.device, handle or 0) if copy else self._native).to_capsule(
                handle
            )
        except UnsupportedError as error:
            raise BufferError(str(error)) from None

    def __reduce__(self) -> tuple[Any, ...]:
        return to_device, (self.numpy(), self.device)

    def __repr__(self) -> str:
        return f"<plait.DeviceArray {self._native.type()}{list(self.shape)} on {self.device}>"


def stream_handle(stream: Any) -> int:
    """A cudaStream_t, from itself or from a stream of PyTorch's or CuPy's. 0 is the default stream."""
    handle = 0 if stream is None else getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if not isinstance(handle, int) or isinstance(handle, bool) or not 0 <= handle < 2**64:
        raise InputError(
            f"the stream is {stream!r}; it must be one of PyTorch or CuPy, or a cudaStream_t as an int"
        )
    return handle


def shared(name: str, value: Any, stream: int) -> _core.Tensor | None:
    """The elements of a DLPack object on a GPU, which its library has put in order before `stream`."""
    if isinstance(value, DeviceArray):
        return value._native
    try:
        if value.__dlpack_device__()[0] != CUDA:
            return None
    except (AttributeError, TypeError, ValueError, BufferError, RuntimeError):
        return None  # Such as an Arrow column of lists, which numpy may still convert.
    try:
        capsule = value.__dlpack__(stream=stream or DEFAULT_STREAM)
    except (TypeError, ValueError, BufferError, RuntimeError) as error:
        raise InputError(
            f"'{name}' ({type(value).__name__}) cannot be shared through DLPack: {error}"
        ) from error
    return _core.Tensor.from_capsule(capsule, stream)


def shared_for_output(name: str, value: Any, stream: int) -> _core.Tensor | None:
    """The same for an array that is to be written, which a dense copy would not serve."""
    first, second = shared(name, value, stream), shared(name, value, stream)
    if first is not None and second is not None and first.address() != second.address():
        raise InputError(f"the array for the output '{name}' must be C-contiguous")
    return first


def borrowed(array: NDArray[Any], type_number: int) -> _core.Tensor:
    """Valid while the dense array lives."""
    return _core.Tensor.borrow("cpu", type_number, array.shape, array.ctypes.data)


def to_device(array: Any, device: str = "cuda", stream: Any = None) -> DeviceArray:
    """Copies an array, from the host or from a GPU, to a GPU. The copy follows what is queued on `stream`."""
    if not isinstance(device, str) or device.partition(":")[0] == "cpu":
        raise InputError(f"the device is {device!r}; it must name a GPU, such as 'cuda'")
    handle = stream_handle(stream)
    source = shared("array", array, handle)
    if source is None:
        dense, type_number = plain(array if hasattr(array, "__dlpack__") else np.asarray(array))
        source = borrowed(dense, type_number)
    return DeviceArray(source.copy_to(device, handle))
