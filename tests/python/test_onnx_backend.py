"""ONNX's own node tests, through plait.backend.

A case that uses only implemented operators and types must give the right values. Any other must give them
too, or raise UnsupportedError.
"""

import functools
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import plait
import plait.backend
from scripts.list_operators import ONNX_OPERATORS, is_implemented

FOLDER = Path(onnx.__file__).parent / "backend" / "test" / "data" / "node"
CASES = sorted(path.name.removeprefix("test_") for path in FOLDER.iterdir())

# What plait must run. A case in which any tensor has another type may be unsupported.
TYPES = {
    getattr(TensorProto, name)
    for name in "BOOL INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 FLOAT16 BFLOAT16 FLOAT DOUBLE".split()
}
# Another test holds this set against the list in docs/operators.md, so it cannot shrink unnoticed.
OPERATORS = set(filter(is_implemented, ONNX_OPERATORS))


def read_tensors(folder, prefix, declared):
    paths = [folder / f"{prefix}_{index}.pb" for index in range(len(declared))]
    return [numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


def has_only_tensors(model):
    return all(value.type.HasField("tensor_type") for value in [*model.graph.input, *model.graph.output])


@functools.cache
def must_run(case):
    if "training" in case:
        return False
    graph = onnx.shape_inference.infer_shapes(onnx.load(FOLDER / f"test_{case}" / "model.onnx")).graph
    values = [*graph.input, *graph.value_info, *graph.output]
    return all(value.type.tensor_type.elem_type in TYPES for value in values) and all(
        node.domain == "" and node.op_type in OPERATORS for node in graph.node
    )


def with_initializers(model, inputs, fed):
    """The model with all but its first `fed` inputs turned into constants."""
    result = onnx.ModelProto()
    result.CopyFrom(model)
    for declared, value in list(zip(model.graph.input, inputs, strict=True))[fed:]:
        result.graph.initializer.append(numpy_helper.from_array(value, declared.name))
    del result.graph.input[fed:]
    return result


def assert_same(found, expected):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(found, expected)
    else:
        # ONNX's own tolerances, but for sums that cancel, whose order is not specified.
        relative = 2**-6 if expected.dtype.name == "bfloat16" else 1e-3
        np.testing.assert_allclose(found.astype(float), expected.astype(float), rtol=relative, atol=1e-6)


def run_case(folder, form):
    model = onnx.load(folder / "model.onnx")
    if not has_only_tensors(model):
        plait.backend.prepare(model)
        pytest.fail("a model that takes or gives sequences or optionals was loaded")
    for data in sorted(folder.glob("test_data_set_*")):
        inputs = read_tensors(data, "input", model.graph.input)
        fed = {"weights": 1, "folded": 0}.get(form, len(inputs))
        prepared = plait.backend.prepare(with_initializers(model, inputs, fed), optimize=form != "reference")
        expected = read_tensors(data, "output", model.graph.output)
        for pair in zip(prepared.run(inputs[:fed]), expected, strict=True):
            assert_same(*pair)


# "weights" feeds only the first input, as real models do, so that kernels pack the others.
@pytest.mark.parametrize("form", ["reference", "optimized", "weights", "folded"])
@pytest.mark.parametrize("case", CASES)
def test_node_case_is_right_or_unsupported(case, form):
    try:
        run_case(FOLDER / f"test_{case}", form)
    except plait.UnsupportedError:
        if must_run(case):
            raise


def test_every_listed_operator_has_a_case_that_must_run():
    models = (onnx.load(FOLDER / f"test_{case}" / "model.onnx") for case in CASES if must_run(case))
    covered = {node.op_type for model in models for node in model.graph.node}
    assert OPERATORS - covered == {"GlobalLpPool"}, "ONNX has no case for this one; tests/ops has"


def test_one_node_runs_and_its_outputs_have_names():
    node = helper.make_node("Sub", ["a", "b"], ["difference"])
    outputs = plait.backend.run_node(node, [np.float32([5, 7]), np.float32([1, 2])])
    assert outputs["difference"].tolist() == outputs[0].tolist() == [4, 5]


def test_only_the_cpu_is_supported():
    assert plait.backend.supports_device("CPU")
    assert not plait.backend.supports_device("CUDA")
