"""ONNX's own test suites, through plait.backend.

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

DATA = Path(onnx.__file__).parent / "backend" / "test" / "data"


def cases_of(*suites):
    return [f"{suite}/{path.name}" for suite in suites for path in sorted((DATA / suite).iterdir())]


NODE_CASES = cases_of("node")
MODEL_CASES = cases_of("pytorch-converted", "pytorch-operator", "simple")
LIGHT_MODELS = sorted(path.stem for path in (DATA / "light").glob("*.onnx"))

# What plait must run. A case in which any tensor has another type may be unsupported.
TYPES = {
    getattr(TensorProto, name)
    for name in "BOOL INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 FLOAT16 BFLOAT16 FLOAT DOUBLE".split()
}
# Another test holds this set against the list in docs/operators.md, so it cannot shrink unnoticed.
OPERATORS = set(filter(is_implemented, ONNX_OPERATORS))


def load_model(case):
    return onnx.load(DATA / case / "model.onnx")


def graphs_in(graph):
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs_in(attribute.g)


def nodes_in(graph):
    return [node for part in graphs_in(graph) for node in part.node]


def element_type(declared):
    kind = declared.WhichOneof("value")
    if kind in ("sequence_type", "optional_type"):
        return element_type(getattr(declared, kind).elem_type)
    return declared.tensor_type.elem_type


@functools.cache
def must_run(case):
    graph = onnx.shape_inference.infer_shapes(load_model(case)).graph
    values = [*graph.input, *graph.value_info, *graph.output]
    return all(element_type(value.type) in TYPES for value in values) and all(
        node.domain == "" and node.op_type in OPERATORS for node in nodes_in(graph)
    )


def is_random(case):
    """Its stored outputs are one draw, which nothing obliges a runtime to repeat."""
    return "bernoulli" in case


def is_eligible(case):
    graph = load_model(case).graph
    return (
        not (is_random(case) or "training_dropout" in case)
        and all(value.type.tensor_type.elem_type in TYPES for value in [*graph.input, *graph.output])
        and all(node.domain in ("", "ai.onnx") for node in graph.node)
    )


def read_value(path, declared):
    message, convert = {
        "tensor_type": (onnx.TensorProto, numpy_helper.to_array),
        "sequence_type": (onnx.SequenceProto, numpy_helper.to_list),
        "optional_type": (onnx.OptionalProto, numpy_helper.to_optional),
    }[declared.type.WhichOneof("value")]
    return convert(message.FromString(path.read_bytes()))


def read_values(folder, prefix, declared):
    return [read_value(folder / f"{prefix}_{index}.pb", value) for index, value in enumerate(declared)]


def fed_inputs(model):
    weights = {tensor.name for tensor in model.graph.initializer}
    return [value for value in model.graph.input if value.name not in weights]


def with_constants(model, inputs, fed):
    """The model with its tensor inputs after the first `fed` turned into constants, and the other inputs."""
    result = onnx.ModelProto()
    result.CopyFrom(model)
    feeds = {}
    for index, (declared, value) in enumerate(zip(fed_inputs(model), inputs, strict=True)):
        if index < fed or not declared.type.HasField("tensor_type"):
            feeds[declared.name] = value
        else:
            result.graph.initializer.append(numpy_helper.from_array(value, declared.name))
            result.graph.input.remove(declared)
    return result, feeds


def assert_same(found, expected):
    if expected is None:
        assert found is None
    elif isinstance(expected, list):
        assert isinstance(found, list)
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    elif expected.dtype.kind in "biu":
        np.testing.assert_array_equal(found, expected, strict=True)
    else:
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        # ONNX's own tolerances, but for sums that cancel, whose order is not specified.
        relative = 2**-6 if expected.dtype.name == "bfloat16" else 1e-3
        np.testing.assert_allclose(found.astype(float), expected.astype(float), rtol=relative, atol=1e-6)


def assert_is_a_draw(found, example):
    assert (found.dtype, found.shape) == (example.dtype, example.shape)
    assert set(found.flat) <= {0, 1}


@functools.cache
def passes(case, form):
    """False if the case is unsupported and may be. A wrong value raises."""
    model = load_model(case)
    folders = sorted((DATA / case).glob("test_data_set_*"))
    assert folders
    try:
        for folder in folders:
            inputs = read_values(folder, "input", fed_inputs(model))
            variant, feeds = with_constants(model, inputs, {"weights": 1, "folded": 0}.get(form, len(inputs)))
            found = plait.backend.prepare(variant, optimize=form != "reference").run(feeds)
            for pair in zip(found, read_values(folder, "output", model.graph.output), strict=True):
                (assert_is_a_draw if is_random(case) else assert_same)(*pair)
    except plait.UnsupportedError:
        if must_run(case):
            raise
        return False
    return True


# "weights" feeds only the first input, as real models do, so that kernels pack the others.
FORMS = ["reference", "optimized", "weights", "folded"]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("case", NODE_CASES + MODEL_CASES)
def test_case_is_right_or_unsupported(case, form):
    passes(case, form)


def test_at_least_98_percent_of_the_eligible_node_cases_pass():
    eligible = list(filter(is_eligible, NODE_CASES))
    missed = [case for case in eligible if not all(passes(case, form) for form in FORMS)]
    print(f"{len(eligible) - len(missed)} of {len(eligible)} pass; unsupported: {missed}")
    assert len(eligible) == 1512
    assert len(missed) <= 0.02 * len(eligible)


@pytest.mark.parametrize("name", LIGHT_MODELS)
def test_light_model_gives_the_stored_output(name):
    """These are whole image networks with uniform weights, and ONNX's runner feeds them a ramp."""
    model = onnx.load(DATA / "light" / f"{name}.onnx")
    (image,) = fed_inputs(model)
    shape = [size.dim_value for size in image.type.tensor_type.shape.dim]
    ramp = np.arange(np.prod(shape), dtype=np.float32).reshape(shape) / int(np.prod(shape))
    (found,) = plait.backend.run_model(model, [ramp])
    assert_same(found, numpy_helper.to_array(onnx.load_tensor(DATA / "light" / f"{name}_output_0.pb")))


def test_every_listed_operator_has_a_case_that_must_run():
    cases = filter(must_run, NODE_CASES + MODEL_CASES)
    covered = {node.op_type for case in cases for node in nodes_in(load_model(case).graph)}
    # ONNX has no case for these; tests/unit/ops has.
    elsewhere = "GlobalLpPool MaxRoiPool Multinomial RandomNormal RandomNormalLike RandomUniform".split()
    assert OPERATORS - covered == set(elsewhere)


def test_one_node_runs_and_its_outputs_have_names():
    node = helper.make_node("Sub", ["a", "b"], ["difference"])
    outputs = plait.backend.run_node(node, [np.float32([5, 7]), np.float32([1, 2])])
    assert outputs["difference"].tolist() == outputs[0].tolist() == [4, 5]


def test_only_the_cpu_is_supported():
    assert plait.backend.supports_device("CPU")
    assert not plait.backend.supports_device("CUDA")
