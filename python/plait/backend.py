"""plait as an `onnx.backend.base.Backend`, for ONNX's own test runner. It needs the onnx package."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

import plait


class BackendRep(base.BackendRep):
    """A loaded model that takes its inputs by position or by name."""

    def __init__(self, model: plait.Model) -> None:
        self.model = model

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Returns the outputs in a tuple that can also be indexed by name."""
        if not isinstance(inputs, Mapping):
            values = list(inputs) if isinstance(inputs, Sequence) else [inputs]
            names = [info.name for info in self.model.inputs]
            if len(values) != len(names):
                raise plait.InputError(f"{len(values)} inputs were given, but the model takes {names}")
            inputs = dict(zip(names, values, strict=True))
        results = self.model.run(inputs, **kwargs)
        names = [info.name for info in self.model.outputs]
        return base.namedtupledict("Outputs", names)(*(results[name] for name in names))


class Backend(base.Backend):
    """Keyword arguments are passed on to `plait.load`."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        # Listing the devices would start OpenCL, which the process's children could then not use.
        try:
            cls.run_node(onnx.helper.make_node("Identity", ["x"], ["y"]), [np.float32(0)], device)
        except plait.DeviceError:
            return False
        return True

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        # ONNX's test runner passes its tolerances along.
        options = {key: value for key, value in kwargs.items() if key not in ("rtol", "atol")}
        return BackendRep(plait.load(model.SerializeToString(), device=device.lower(), **options))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one node, at the newest opset or at `opset_version`."""
        given = [name for name in node.input if name]
        arrays = {name: np.asarray(value) for name, value in zip(given, inputs, strict=True)}
        declared = [
            onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in arrays.items()
        ]
        outputs = [onnx.helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = onnx.helper.make_opsetid("", kwargs.pop("opset_version", onnx.defs.onnx_opset_version()))
        graph = onnx.helper.make_graph([node], node.op_type, declared, outputs)
        return cls.prepare(onnx.helper.make_model(graph, opset_imports=[opset]), device, **kwargs).run(arrays)

    @classmethod
    def run_model(
        cls, model: onnx.ModelProto, inputs: Any, device: str = "CPU", **kwargs: Any
    ) -> tuple[Any, ...]:
        return cls.prepare(model, device, **kwargs).run(inputs)


# ONNX's test runner takes a module as well as a class.
is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
