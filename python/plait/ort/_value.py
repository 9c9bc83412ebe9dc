"""onnxruntime's OrtValue, for tensors on the CPU and on CUDA."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from plait._arrays import STRING_NUMBER, TYPE_NUMBERS, dtype_named, type_number
from plait._device_array import DeviceArray, borrowed, shared, to_device
from plait.ort import _errors
from plait.ort._devices import OrtMemoryInfo, device_named

ElementType = DTypeLike | int

_TYPE_NAMES = {
    "float32": "float",
    "float64": "double",
    "object": "string",
    "float4_e2m1fn": "float4e2m1",
    "float8_e8m0fnu": "float8e8m0",
}


def type_name(dtype: str) -> str:
    """Such as "tensor(float)" for "float32"."""
    return f"tensor({_TYPE_NAMES.get(dtype, dtype.replace('_', ''))})"


def to_dtype(element_type: ElementType) -> np.dtype[Any]:
    """onnxruntime takes numpy's types and ONNX's numbers alike."""
    for name, number in TYPE_NUMBERS.items():
        if element_type == number if isinstance(element_type, int) else np.dtype(element_type).name == name:
            return dtype_named(name)
    raise _errors.NotImplemented(f"plait has no tensors of type {element_type!r}")


def moved(value: Any, device: str) -> Any:
    """The value itself if it lies on that device, or cannot; or else a copy."""
    if isinstance(value, DeviceArray):
        if value.device == device:
            return value
    elif device == "cpu" or not isinstance(value, np.ndarray) or value.dtype.kind == "O":
        return value
    with _errors.translating():
        return value.numpy() if device == "cpu" else to_device(value, device)


class OrtValue:
    """A tensor, which shares the memory of its array; or a run's sequence, map or empty optional."""

    def __init__(self, ortvalue: Any) -> None:
        self._array = ortvalue

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: NDArray[Any], /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> "OrtValue":
        array = np.asarray(numpy_obj, to_dtype(numpy_obj.dtype), order="C")
        return cls(moved(array, device_named(device_type, device_id)))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: NDArray[Any], /, onnx_element_type: int) -> "OrtValue":
        """Reads the array's bits as another type of the same size, such as bfloat16."""
        dtype = to_dtype(onnx_element_type)
        if dtype.itemsize != data.itemsize:
            raise _errors.InvalidArgument(f"{data.dtype} cannot be read as {dtype}: their sizes differ")
        return cls(np.asarray(data, order="C").view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: ElementType,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
        memory_info: OrtMemoryInfo | None = None,
    ) -> "OrtValue":
        if memory_info is not None:
            device_type, device_id = memory_info.name, memory_info.device_id
        return cls.ortvalue_from_numpy(np.zeros(shape, to_dtype(element_type)), device_type, device_id)

    @classmethod
    def from_dlpack(cls, data: Any, /) -> "OrtValue":
        with _errors.translating():
            native = shared("data", data, 0)
        return cls(DeviceArray(native)) if native else cls.ortvalue_from_numpy(np.from_dlpack(data))

    def _tensor(self) -> NDArray[Any] | DeviceArray:
        if not isinstance(self._array, np.ndarray | DeviceArray):
            raise _errors.Fail(f"the value holds a {type(self._array).__name__}, not a tensor")
        return self._array

    def numpy(self) -> NDArray[Any]:
        """A copy, if it lies on a GPU."""
        array: NDArray[Any] = moved(self._tensor(), "cpu")
        return array

    def update_inplace(self, data: "NDArray[Any] | OrtValue") -> None:
        target = self._tensor()
        given = data._tensor() if isinstance(data, OrtValue) else np.asarray(data, order="C")
        if (given.dtype, math.prod(given.shape)) != (target.dtype, math.prod(target.shape)):
            raise _errors.InvalidArgument(
                f"the data is {given.dtype}{list(given.shape)}, but the value is {target.dtype}{self.shape()}"
            )
        with _errors.translating():
            if isinstance(target, np.ndarray):
                target[...] = np.reshape(moved(given, "cpu"), target.shape)
            elif isinstance(given, DeviceArray):
                target._native.fill(given._native, 0)
            else:
                target._native.fill(borrowed(given, type_number(given.dtype)), 0)

    def data_ptr(self) -> int:
        tensor = self._tensor()
        return tensor._native.address() if isinstance(tensor, DeviceArray) else tensor.ctypes.data

    def device_name(self) -> str:
        return "cuda" if isinstance(self._array, DeviceArray) else "cpu"

    def shape(self) -> list[int]:
        return list(self._tensor().shape)

    def data_type(self) -> str:
        if self.is_tensor_sequence():
            return f"seq({type_name(self._array[0].dtype.name) if self._array else ''})"
        return type_name(self._tensor().dtype.name)

    def element_type(self) -> int:
        dtype = self._tensor().dtype
        return STRING_NUMBER if dtype.kind == "O" else type_number(dtype)

    def tensor_size_in_bytes(self) -> int:
        return math.prod(self.shape()) * self._tensor().dtype.itemsize

    def has_value(self) -> bool:
        return self._array is not None

    def is_tensor(self) -> bool:
        return isinstance(self._array, np.ndarray | DeviceArray)

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._array, list) and all(isinstance(item, np.ndarray) for item in self._array)

    as_sparse_tensor = ort_value_from_sparse_tensor = _errors.lacking("sparse tensors")

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._array, dtype) if copy else np.asarray(self._array, dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self._array.__dlpack_device__()


def copy_tensors(src: Sequence[OrtValue], dst: Sequence[OrtValue], stream: None = None) -> None:
    if len(src) != len(dst):
        raise _errors.InvalidArgument(f"there are {len(src)} sources for {len(dst)} targets")
    for source, target in zip(src, dst, strict=True):
        target.update_inplace(source)
