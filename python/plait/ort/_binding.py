"""onnxruntime's IOBinding, on the CPU. Inputs are read in place, and results are copied to bound buffers."""

import ctypes
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from plait.ort import _errors
from plait.ort._value import ElementType, OrtValue, require_cpu, to_dtype

if TYPE_CHECKING:
    from plait.ort._session import InferenceSession


def _at_address(name: str, element_type: ElementType, shape: Sequence[int], address: int) -> OrtValue:
    dtype, count = to_dtype(element_type), math.prod(shape)
    if min(shape, default=0) < 0:
        raise _errors.InvalidArgument(f"the shape {list(shape)} of '{name}' has a negative size")
    if count == 0:
        return OrtValue(np.empty(shape, dtype))
    if not address:
        raise _errors.InvalidArgument(f"the buffer of '{name}' is a null pointer")
    memory = (ctypes.c_byte * (count * dtype.itemsize)).from_address(address)
    return OrtValue(np.frombuffer(memoryview(memory), dtype).reshape(shape))


def _require_known(what: str, name: str, known: list[str]) -> None:
    if name not in known:
        raise _errors.InvalidArgument(f"the model has no {what} '{name}'; it has {known}")


class IOBinding:
    """Inputs and outputs for `run_with_iobinding`. Memory bound by its address must outlive the runs."""

    def __init__(self, session: "InferenceSession") -> None:
        self._input_names = [x.name for x in session.get_inputs() + session.get_overridable_initializers()]
        self._output_names = [x.name for x in session.get_outputs()]
        self._inputs: dict[str, Any] = {}
        self._targets: dict[str, OrtValue | None] = {}  # None where each run allocates
        self._results: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        _require_known("input", name, self._input_names)
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, ortvalue.numpy())

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: ElementType,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        require_cpu(device_type)
        self.bind_ortvalue_input(name, _at_address(name, element_type, shape, buffer_ptr))

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: ElementType | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        require_cpu(device_type)
        if buffer_ptr is None:
            self._bind_target(name, None)
        elif element_type is None or shape is None:
            raise _errors.InvalidArgument(f"the buffer of '{name}' needs an element_type and a shape")
        else:
            self._bind_target(name, _at_address(name, element_type, shape, buffer_ptr))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._bind_target(name, ortvalue)

    def _bind_target(self, name: str, target: OrtValue | None) -> None:
        _require_known("output", name, self._output_names)
        self._targets[name] = target
        self._results.pop(name, None)

    def get_outputs(self) -> list[OrtValue]:
        """The results of the last run, in the order in which they were first bound."""
        values = {name: target or self._results.get(name) for name, target in self._targets.items()}
        if missing := [name for name, value in values.items() if value is None]:
            raise _errors.Fail(f"no run has computed {missing} since they were bound")
        return [value for value in values.values() if value is not None]

    def copy_outputs_to_cpu(self) -> list[NDArray[Any]]:
        return [value.numpy().copy() for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._targets.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """Nothing on the CPU is asynchronous."""

    def synchronize_outputs(self) -> None:
        """Nothing on the CPU is asynchronous."""

    def _run(self, run: Callable[[list[str], dict[str, Any]], list[NDArray[Any]]]) -> None:
        if not self._targets:
            raise _errors.InvalidArgument("no output is bound")
        results = dict(zip(self._targets, run(list(self._targets), self._inputs), strict=True))
        buffers = {name: target.numpy() for name, target in self._targets.items() if target is not None}
        for name, buffer in buffers.items():
            if (buffer.dtype, buffer.shape) != (results[name].dtype, results[name].shape):
                raise _errors.InvalidArgument(
                    f"output '{name}' is {results[name].dtype}{list(results[name].shape)}, "
                    f"but its buffer is {buffer.dtype}{list(buffer.shape)}"
                )
        for name, buffer in buffers.items():
            buffer[...] = results.pop(name)
        self._results = {name: OrtValue(result) for name, result in results.items()}
