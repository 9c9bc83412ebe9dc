"""onnxruntime's IOBinding. Inputs are read in place, and outputs are written in place."""

import copy
import ctypes
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from plait import _core
from plait._arrays import type_number
from plait._device_array import DeviceArray
from plait.ort import _errors
from plait.ort._devices import device_named
from plait.ort._options import RunOptions
from plait.ort._value import ElementType, OrtValue, moved, to_dtype

if TYPE_CHECKING:
    from plait.ort._session import InferenceSession


def _at_address(
    name: str, device: str, element_type: ElementType, shape: Sequence[int], address: int
) -> OrtValue:
    dtype, count = to_dtype(element_type), math.prod(shape)
    if min(shape, default=0) < 0:
        raise _errors.InvalidArgument(f"the shape {list(shape)} of '{name}' has a negative size")
    if count > 0 and not address:
        raise _errors.InvalidArgument(f"the buffer of '{name}' is a null pointer")
    if device != "cpu":
        with _errors.translating():
            return OrtValue(
                DeviceArray(_core.Tensor.borrow(device, type_number(dtype), list(shape), address or 0))
            )
    if count == 0:
        return OrtValue(np.empty(shape, dtype))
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
        self._buffers: dict[str, Any] = {}
        self._devices: dict[str, str] = {}  # of those that each run allocates on a GPU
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
        device = device_named(device_type, device_id)
        self.bind_ortvalue_input(name, _at_address(name, device, element_type, shape, buffer_ptr))

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: ElementType | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        device = device_named(device_type, device_id)
        if buffer_ptr is None:
            self._bind_target(name, None)
            if device != "cpu":
                self._devices[name] = device
        elif element_type is None or shape is None:
            raise _errors.InvalidArgument(f"the buffer of '{name}' needs an element_type and a shape")
        else:
            self._bind_target(name, _at_address(name, device, element_type, shape, buffer_ptr))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._bind_target(name, ortvalue)

    def _bind_target(self, name: str, target: OrtValue | None) -> None:
        _require_known("output", name, self._positions)
        self._devices.pop(name, None)
        if target is None:
            self._buffers.pop(name, None)
            self._stale.add(name)
        else:
            self._buffers[name] = target._tensor()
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
        return [np.array(x.numpy()) if x.is_tensor() else copy.deepcopy(x._array) for x in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        for bound in (self._targets, self._wanted, self._results, self._stale, self._buffers, self._devices):
            bound.clear()

    def synchronize_inputs(self) -> None:
        """Waits for whatever writes the values on a GPU, on any stream."""
        bound = (*self._inputs.values(), *self._buffers.values())
        with _errors.translating():
            for device in {value.device for value in bound if isinstance(value, DeviceArray)}:
                _core.synchronize(device)

    def synchronize_outputs(self) -> None:
        """A run has ended when it returns."""

    get_outputs_as_ortvaluevector = _errors.lacking("OrtValueVector; use get_outputs")

    def _run(self, session: "InferenceSession", options: RunOptions | None) -> None:
        if session._plait_positions is not self._positions:
            raise _errors.InvalidArgument("the binding belongs to another session")
        if not self._wanted:
            raise _errors.InvalidArgument("no output is bound")
        try:
            out = self._buffers if self._may_write_in_place else None
            device = next(iter(self._devices.values()), "cpu")
            self._results = session._plait_run(self._wanted, self._inputs, options, out, device)
        except _errors.InvalidArgument:
            if not out:
                raise
            # A buffer may be an input too, as a decoder's cache is. Any other fault shows again.
            self._may_write_in_place = False
            return self._run(session, options)
        if out is None:
            self._copy_to_buffers()
        if self._devices:
            results = zip(self._targets.items(), self._results, strict=True)
            self._results = [
                None if target else moved(result, self._devices.get(name, "cpu"))
                for (name, target), result in results
            ]
        self._stale.clear()

    def _copy_to_buffers(self) -> None:
        results = dict(zip(self._targets, self._results, strict=True))
        for name, buffer in self._buffers.items():
            result = OrtValue(results[name])._tensor()
            if (buffer.dtype, buffer.shape) != (result.dtype, result.shape):
                raise _errors.InvalidArgument(
                    f"output '{name}' is {result.dtype}{list(result.shape)}, "
                    f"but its buffer is {buffer.dtype}{list(buffer.shape)}"
                )
        for name, buffer in self._buffers.items():
            OrtValue(buffer).update_inplace(OrtValue(results[name]))
