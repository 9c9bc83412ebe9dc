"""onnxruntime's OrtValue, for tensors on the CPU."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from plait._arrays import STRING_NUMBER, TYPE_NUMBERS, dtype_named, type_number
from plait.ort import _errors
from plait.ort._devices import OrtMemoryInfo, require_cpu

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


class OrtValue:
    """A tensor, which shares the memory of its array; or a run's sequence, map or empty optional."""

    def __init__(self, ortvalue: Any) -> None:
        self._array = ortvalue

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
        memory_info: OrtMemoryInfo | None = None,
    ) -> "OrtValue":
        require_cpu(device_type)
        return cls(np.zeros(shape, to_dtype(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> "OrtValue":
        return cls.ortvalue_from_numpy(np.from_dlpack(data))

    def numpy(self) -> NDArray[Any]:
        if not isinstance(self._array, np.ndarray):
            raise _errors.Fail(f"the value holds a {type(self._array).__name__}, not a tensor")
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
        return self.numpy().ctypes.data

    def device_name(self) -> str:
        return "cpu"

    def shape(self) -> list[int]:
        return list(self.numpy().shape)

    def data_type(self) -> str:
        if self.is_tensor_sequence():
            return f"seq({type_name(self._array[0].dtype.name) if self._array else ''})"
        return type_name(self.numpy().dtype.name)

    def element_type(self) -> int:
        dtype = self.numpy().dtype
        return STRING_NUMBER if dtype.kind == "O" else type_number(dtype)

    def tensor_size_in_bytes(self) -> int:
        return self.numpy().nbytes

    def has_value(self) -> bool:
        return self._array is not None

    def is_tensor(self) -> bool:
        return isinstance(self._array, np.ndarray)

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
