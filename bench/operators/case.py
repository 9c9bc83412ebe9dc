"""One operator at one size, and how it becomes a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike, NDArray
from onnx import helper, numpy_helper

# onnxruntime 1.32 has kernels for most operators up to here. A newer one takes its first opset.
OPSET = 21

Array = NDArray[Any]
_random = np.random.default_rng(0)


@dataclass(frozen=True)
class Fixed:
    """An input that the model holds, such as a weight or a list of axes."""

    value: ArrayLike


Input = Array | Fixed | None


def ints(*values: int) -> Fixed:
    return Fixed(np.array(values, np.int64))


def normal(*shape: int, dtype: DTypeLike = np.float32) -> Array:
    return _random.standard_normal(shape, np.float32).astype(dtype, copy=False)


def uniform(low: float, high: float, *shape: int, dtype: DTypeLike = np.float32) -> Array:
    return (low + (high - low) * _random.random(shape, np.float32)).astype(dtype, copy=False)


def below(limit: int, *shape: int, dtype: DTypeLike = np.int64) -> Array:
    return _random.integers(limit, size=shape).astype(dtype, copy=False)


def weights(*shape: int) -> Fixed:
    return Fixed(normal(*shape) / np.float32(np.sqrt(np.prod(shape[1:]))))


@dataclass(frozen=True)
class Case:
    """`inputs(n)` gives the inputs at n times the usual size."""

    operator: str
    note: str
    inputs: Callable[[int], Sequence[Input]]
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1
    opset: int = OPSET
    # Nodes in ONNX's text form, from x0, x1, ... to y0, in place of the operator alone.
    text: str = ""

    @property
    def name(self) -> str:
        return f"{self.operator}, {self.note}" if self.note else self.operator

    @property
    def is_random(self) -> bool:
        return self.operator.startswith(("Random", "Bernoulli", "Multinomial"))

    def build(self, scale: int) -> tuple[bytes, dict[str, Array]]:
        """The model and its feed."""
        given = self.inputs(scale)
        names = ["" if value is None else f"x{i}" for i, value in enumerate(given)]
        feed = {
            name: value for name, value in zip(names, given, strict=True) if isinstance(value, np.ndarray)
        }
        constants = [
            numpy_helper.from_array(np.asarray(value.value), name)
            for name, value in zip(names, given, strict=True)
            if isinstance(value, Fixed)
        ]
        results = [f"y{i}" for i in range(self.outputs)]
        if self.text:
            nodes = list(onnx.parser.parse_graph(f"case () => () {{ {self.text} }}").node)
        else:
            nodes = [helper.make_node(self.operator, names, results, **self.attributes)]
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
            for name, value in feed.items()
        ]
        graph = helper.make_graph(
            nodes, "case", declared, [helper.make_empty_tensor_value_info(y) for y in results], constants
        )
        first_opset = min(s.since_version for s in _SCHEMAS if s.name == self.operator)
        opset = helper.make_opsetid("", max(self.opset, first_opset))
        model = helper.make_model(graph, opset_imports=[opset], ir_version=10)
        return onnx.shape_inference.infer_shapes(model).SerializeToString(), feed


_SCHEMAS = [schema for schema in onnx.defs.get_all_schemas_with_history() if schema.domain == ""]


def case(
    name: str,
    inputs: Callable[[int], Sequence[Input]],
    *,
    outputs: int = 1,
    opset: int = OPSET,
    text: str = "",
    **attributes: Any,
) -> Case:
    """`name` is the operator, and perhaps a comma and what sets this case apart."""
    operator, _, note = name.partition(", ")
    return Case(operator, note, inputs, attributes, outputs, opset, text)
