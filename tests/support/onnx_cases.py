"""ONNX's own test cases: those for single nodes, which the onnx package computes, and its stored models."""

import dataclasses
import functools
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases

from scripts.list_operators import ONNX_OPERATORS, is_implemented

DATA = Path(onnx.__file__).parent / "backend" / "test" / "data"

# A case in which any tensor has one of these may be unsupported.
MISSING_TYPES = {TensorProto.UNDEFINED, TensorProto.COMPLEX64, TensorProto.COMPLEX128}
# Another test holds this set against the list in docs/operators.md, so it cannot shrink unnoticed.
OPERATORS = set(filter(is_implemented, ONNX_OPERATORS))


def nodes_in(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from nodes_in(attribute.g)


def element_type(declared):
    kind = declared.WhichOneof("value")
    if kind in ("sequence_type", "optional_type"):
        return element_type(getattr(declared, kind).elem_type)
    return declared.tensor_type.elem_type


def fed_inputs(model):
    weights = {tensor.name for tensor in model.graph.initializer}
    return [value for value in model.graph.input if value.name not in weights]


@dataclasses.dataclass(eq=False)
class Case:
    name: str
    model: onnx.ModelProto
    data_sets: list  # of (inputs, outputs)

    @functools.cached_property
    def must_run(self):
        graph = onnx.shape_inference.infer_shapes(self.model).graph
        values = [*graph.input, *graph.value_info, *graph.output]
        return all(element_type(value.type) not in MISSING_TYPES for value in values) and all(
            node.op_type in OPERATORS if node.domain == "" else "training" not in node.domain
            for node in nodes_in(graph)
        )

    @property
    def is_random(self):
        """Its stored outputs are one draw, which nothing obliges a runtime to repeat."""
        return "bernoulli" in self.name

    def with_constants(self, inputs, fed):
        """The model with its tensor inputs after the first `fed` made constants, and the other inputs."""
        result = onnx.ModelProto()
        result.CopyFrom(self.model)
        feeds = {}
        for index, (declared, value) in enumerate(zip(fed_inputs(self.model), inputs, strict=True)):
            if index < fed or not declared.type.HasField("tensor_type"):
                feeds[declared.name] = value
            else:
                result.graph.initializer.append(numpy_helper.from_array(value, declared.name))
                result.graph.input.remove(declared)
        return result, feeds


def _as_value(value):
    if isinstance(value, TensorProto):
        return numpy_helper.to_array(value)
    if isinstance(value, list):
        return [_as_value(item) for item in value]
    return value if value is None else np.asarray(value)


def _node_cases():
    # Some compute infinities and NaN on purpose.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        collected = sorted(collect_testcases(None), key=lambda case: case.name)
    for case in collected:
        data_sets = [
            (_as_value(list(inputs)), _as_value(list(outputs))) for inputs, outputs in case.data_sets
        ]
        yield Case(f"node/{case.name}", case.model, data_sets)


def _read_values(folder, prefix, declared):
    readers = {
        "tensor_type": (onnx.TensorProto, numpy_helper.to_array),
        "sequence_type": (onnx.SequenceProto, numpy_helper.to_list),
        "optional_type": (onnx.OptionalProto, numpy_helper.to_optional),
    }
    values = []
    for index, value in enumerate(declared):
        message, convert = readers[value.type.WhichOneof("value")]
        values.append(convert(message.FromString((folder / f"{prefix}_{index}.pb").read_bytes())))
    return values


def _stored_case(path):
    model = onnx.load(path / "model.onnx")
    data_sets = [
        (_read_values(folder, "input", fed_inputs(model)), _read_values(folder, "output", model.graph.output))
        for folder in sorted(path.glob("test_data_set_*"))
    ]
    return Case(f"simple/{path.name}", model, data_sets)


NODE_CASES = list(_node_cases())
CASES = NODE_CASES + [_stored_case(path) for path in sorted((DATA / "simple").iterdir())]


def assert_same(found, expected, atol=1e-6):
    if expected is None:
        assert found is None
    elif isinstance(expected, list):
        assert isinstance(found, list)
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    elif expected.dtype.kind in "OU":
        np.testing.assert_array_equal(found, expected.astype(object), strict=True)
    elif expected.dtype.kind in "biu":
        np.testing.assert_array_equal(found, expected, strict=True)
    else:
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        # ONNX's own tolerances, but for sums that cancel, whose order is not specified.
        relative = 2**-6 if expected.dtype.name == "bfloat16" else 1e-3
        np.testing.assert_allclose(found.astype(float), expected.astype(float), rtol=relative, atol=atol)
