"""onnxruntime's OrtValue, for tensors on the CPU."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from plait._arrays import TYPE_NUMBERS, dtype_named, type_number
from plait.ort import _errors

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


def require_cpu(device_type: str) -> None:
    if device_type != "cpu":
        raise _errors.NotImplemented(f"the device is '{device_type}'; plait.ort keeps values only on 'cpu'")


class OrtValue:
    """A tensor. It shares the memory of the array that it is made from."""

    def __init__(self, array: NDArray[Any]) -> None:
        self._array = array

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: NDArray[Any], /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> "OrtValue":
        require_cpu(device_type)
        return cls(np.asarray(numpy_obj, to_dtype(numpy_obj.dtype), order="C"))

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
    ) -> "OrtValue":
        require_cpu(device_type)
        return cls(np.zeros(shape, to_dtype(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> "OrtValue":
        return cls.ortvalue_from_numpy(np.from_dlpack(data))

    def numpy(self) -> NDArray[Any]:
        return self._array

    def update_inplace(self, data: "NDArray[Any] | OrtValue") -> None:
        given = np.asarray(data)
        if (given.dtype, given.size) != (self._array.dtype, self._array.size):
            raise _errors.InvalidArgument(
                f"the data is {given.dtype}{list(given.shape)}, "
                f"but the value is {self._array.dtype}{self.shape()}"
            )
        self._array[...] = given.reshape(self._array.shape)

    def data_ptr(self) -> int:
        return self._array.ctypes.data

    def device_name(self) -> str:
        return "cpu"

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_type(self) -> str:
        return type_name(self._array.dtype.name)

    def element_type(self) -> int:
        return type_number(self._array.dtype)

    def tensor_size_in_bytes(self) -> int:
        return self._array.nbytes

    def has_value(self) -> bool:
        return True

    def is_tensor(self) -> bool:
        return True

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return False

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._array, dtype) if copy else np.asarray(self._array, dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self._array.__dlpack_device__()
