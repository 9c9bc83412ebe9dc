"""ONNX's own test suites, through plait.backend.

A case that uses only implemented operators and types must give the right values. Any other must give them
too, or raise UnsupportedError.
"""

import functools
import re

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import plait
import plait.backend
from onnx_cases import CASES, DATA, NODE_CASES, OPERATORS, assert_same, fed_inputs, nodes_in

LIGHT_MODELS = sorted(path.stem for path in (DATA / "light").glob("*.onnx"))

# "weights" feeds only the first input, as real models do, so that kernels pack the others.
FORMS = ["reference", "optimized", "weights", "folded"]

# These spell an operator out in float16, and expect the operator's own result. Reference kernels, which
# also fold constants, round after each node as the graph says, and so come only within a float16's last place
# at 1.
ROUNDS_ON_THE_WAY = re.compile(
    r"test_(attention_4d_causal_fp16|logsoftmax_small_log_probability_float16_axis_-?\d)_expanded(_ver18)?$"
)


def is_eligible(case):
    is_training = "training_dropout" in case.name or any(
        "training" in node.domain for node in case.model.graph.node
    )
    return not (case.is_random or is_training or "image_decoder" in case.name)


def check_output(case, form, found, expected):
    if case.is_random:
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        assert set(found.flat) <= {0, 1}
    elif form in ("reference", "folded") and ROUNDS_ON_THE_WAY.search(case.name):
        assert_same(found, expected, atol=2**-11)
    else:
        assert_same(found, expected)


@functools.cache
def passes(case, form):
    """False if the case is unsupported and may be. A wrong value, or any other error, raises."""
    assert case.data_sets
    try:
        for inputs, outputs in case.data_sets:
            variant, feeds = case.with_constants(inputs, {"weights": 1, "folded": 0}.get(form, len(inputs)))
            found = plait.backend.prepare(variant, optimize=form != "reference").run(feeds)
            for pair in zip(found, outputs, strict=True):
                check_output(case, form, *pair)
    except plait.UnsupportedError:
        if case.must_run:
            raise
        return False
    return True


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case_is_right_or_unsupported(case):
    for form in FORMS:
        passes(case, form)


def test_at_least_99_percent_of_the_eligible_node_cases_pass():
    eligible = list(filter(is_eligible, NODE_CASES))
    missed = [case.name for case in eligible if not all(passes(case, form) for form in FORMS)]
    print(f"{len(eligible) - len(missed)} of {len(eligible)} pass; unsupported: {missed}")
    assert len(eligible) == 2200
    assert len(missed) <= 0.01 * len(eligible)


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
    covered = {node.op_type for case in CASES if case.must_run for node in nodes_in(case.model.graph)}
    # ONNX has no case for these; tests/unit/ops has.
    elsewhere = "MaxRoiPool Multinomial RandomNormal RandomNormalLike RandomUniform".split()
    assert OPERATORS - covered == set(elsewhere)


def test_the_newest_opset_that_loads_is_that_of_the_onnx_package():
    newest = onnx.defs.onnx_opset_version()
    node, x = helper.make_node("Neg", ["x"], ["y"]), [np.float32([1])]
    assert plait.backend.run_node(node, x, opset_version=newest)[0] == -1
    with pytest.raises(plait.UnsupportedError, match=f"opset {newest + 1} .* knows is {newest}"):
        plait.backend.run_node(node, x, opset_version=newest + 1)


def test_one_node_runs_and_its_outputs_have_names():
    node = helper.make_node("Sub", ["a", "b"], ["difference"])
    outputs = plait.backend.run_node(node, [np.float32([5, 7]), np.float32([1, 2])])
    assert outputs["difference"].tolist() == outputs[0].tolist() == [4, 5]


def test_only_the_cpu_is_supported():
    assert plait.backend.supports_device("CPU")
    assert not plait.backend.supports_device("CUDA")
