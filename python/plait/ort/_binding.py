"""onnxruntime's IOBinding, on the CPU. Inputs are read in place, and outputs are written in place."""

import copy
import ctypes
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from plait.ort import _errors
from plait.ort._devices import require_cpu
from plait.ort._options import RunOptions
from plait.ort._value import ElementType, OrtValue, to_dtype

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


def _require_known(what: str, name: str, known: dict[str, Any]) -> None:
    if name not in known:
        raise _errors.InvalidArgument(f"the model has no {what} '{name}'; it has {list(known)}")


class IOBinding:
    """Inputs and outputs for `run_with_iobinding`. Memory bound by its address must outlive the runs."""

    def __init__(self, session: "InferenceSession") -> None:
        self._input_names = dict.fromkeys(
            x.name for x in session._inputs_meta + session._overridable_initializers
        )
        self._positions = session._plait_positions
        self._inputs: dict[str, Any] = {}
        # These follow the order in which the outputs were first bound.
        self._targets: dict[str, OrtValue | None] = {}  # None where each run allocates
        self._wanted: list[int] = []
        self._results: list[Any] = []
        self._stale: set[str] = set()  # bound without a buffer since the last run
        self._buffers: dict[str, NDArray[Any]] = {}
        self._may_write_in_place = True

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        _require_known("input", name, self._input_names)
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, ortvalue._array)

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
        _require_known("output", name, self._positions)
        if target is None:
            self._buffers.pop(name, None)
            self._stale.add(name)
        else:
            self._buffers[name] = target.numpy()
            self._stale.discard(name)
        if name not in self._targets:
            self._wanted.append(self._positions[name])
        self._targets[name] = target
        self._may_write_in_place = True

    def get_outputs(self) -> list[OrtValue]:
        """The results of the last run, in the order in which they were first bound."""
        if self._stale:
            raise _errors.Fail(f"no run has computed {sorted(self._stale)} since they were bound")
        return [target or OrtValue(self._results[i]) for i, target in enumerate(self._targets.values())]

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [x._array.copy() if x.is_tensor() else copy.deepcopy(x._array) for x in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        for bound in (self._targets, self._wanted, self._results, self._stale, self._buffers):
            bound.clear()

    def synchronize_inputs(self) -> None:
        """Nothing on the CPU is asynchronous."""

    def synchronize_outputs(self) -> None:
        """Nothing on the CPU is asynchronous."""

    get_outputs_as_ortvaluevector = _errors.lacking("OrtValueVector; use get_outputs")

    def _run(self, session: "InferenceSession", options: RunOptions | None) -> None:
        if session._plait_positions is not self._positions:
            raise _errors.InvalidArgument("the binding belongs to another session")
        if not self._wanted:
            raise _errors.InvalidArgument("no output is bound")
        try:
            out = self._buffers if self._may_write_in_place else None
            self._results = session._plait_run(self._wanted, self._inputs, options, out)
        except _errors.InvalidArgument:
            if not out:
                raise
            # A buffer may be an input too, as a decoder's cache is. Any other fault shows again.
            self._may_write_in_place = False
            return self._run(session, options)
        if out is None:
            self._copy_to_buffers()
        self._stale.clear()

    def _copy_to_buffers(self) -> None:
        results = dict(zip(self._targets, self._results, strict=True))
        for name, buffer in self._buffers.items():
            result = OrtValue(results[name]).numpy()
            if (buffer.dtype, buffer.shape) != (result.dtype, result.shape):
                raise _errors.InvalidArgument(
                    f"output '{name}' is {result.dtype}{list(result.shape)}, "
                    f"but its buffer is {buffer.dtype}{list(buffer.shape)}"
                )
        for name, buffer in self._buffers.items():
            buffer[...] = results[name]
