"""What every operator says of symbolic sizes and of its axes is true. The properties are in rules/."""

import subprocess

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import plait
from fuzz.operator_seeds import operator_seeds
from graphs import ROOT
from onnx_cases import CASES


def one_node(op, shapes, constants=(), **attributes):
    inputs = [
        helper.make_tensor_value_info(f"x{i}", TensorProto.FLOAT, shape) for i, shape in enumerate(shapes)
    ]
    weights = [numpy_helper.from_array(value, f"c{i}") for i, value in enumerate(constants)]
    node = helper.make_node(op, [value.name for value in inputs + weights], ["y"], **attributes)
    return helper.make_model(
        helper.make_graph([node], op, inputs, [helper.make_empty_tensor_value_info("y")], weights)
    )


def random_windows():
    """Half have the padding that keeps a size, where the rules say the most."""
    random = np.random.default_rng(0)
    for _ in range(200):
        kernel, stride, dilation = (int(size) for size in random.integers(1, [5, 5, 3]))
        span = (kernel - 1) * dilation
        begin = int(random.integers(span + 1))
        window = {"kernel_shape": [kernel], "strides": [stride], "dilations": [dilation]}
        if random.random() < 0.3:
            window["auto_pad"] = random.choice(["VALID", "SAME_UPPER", "SAME_LOWER"])
        else:
            window["pads"] = [
                begin,
                span - begin if random.random() < 0.7 else int(random.integers(span + 1)),
            ]
        for op in ["MaxPool", "AveragePool", "LpPool"]:
            yield one_node(op, [(2, 2, 12)], ceil_mode=int(random.integers(2)), **window)
        for op in ["Conv", "ConvTranspose"]:
            yield one_node(op, [(2, 2, 12)], [np.ones((2, 2, kernel), np.float32)], **window)


def square_tensors():
    """Where sizes are equal, only the operator can tell one axis from another."""
    yield one_node("Transpose", [(3, 3, 3)], perm=[1, 2, 0])
    yield one_node("MatMul", [(3, 3, 3), (3, 3)])
    yield one_node("LayerNormalization", [(3, 3, 3), (3, 1, 3)])
    yield one_node("Concat", [(3, 3), (0,), (3, 0), (3, 3)], axis=1)
    yield one_node("Squeeze", [(3, 1, 3)], [np.int64([-2])])
    for axis in range(3):
        yield one_node("Softmax", [(3, 3, 3)], axis=axis)
        yield one_node("ReduceMax", [(3, 3, 3)], [np.int64([axis])], keepdims=0)
        yield one_node("QuantizeLinear", [(3, 3, 3)], [np.float32([0.1, 0.2, 0.3])], axis=axis - 3)
    for target in [[0, -1], [-1, 9], [3, 9], [-1, 3, 3], [9, 3]]:
        yield one_node("Reshape", [(3, 3, 3)], [np.int64(target)])


def loads(model):
    try:
        plait.load(model.SerializeToString(), optimize=False)
    except plait.Error:
        return False
    return True


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    standard = [
        case.with_constants(case.data_sets[0][0], 0)[0]
        for case in CASES
        if case.must_run and "_expanded" not in case.name
    ]
    models = [*standard, *filter(loads, operator_seeds()), *random_windows(), *square_tensors()]
    for number, model in enumerate(models):
        (folder / f"{number}-{model.graph.name}.onnx").write_bytes(model.SerializeToString())
    result = subprocess.run(
        [ROOT / "build/tests/check_rules", folder], capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


def counts(report, column):
    rows = (line.split() for line in report if not line.startswith("wrong:"))
    return {row[0]: int(row[column]) for row in rows}


def test_no_rule_has_a_counter_example(report):
    assert [line for line in report if line.startswith("wrong:")] == []


def test_every_shape_rule_on_tensors_is_compared_many_times(report):
    # These take a map or a sequence, which never has a symbolic size.
    takers = """ConcatFromSequence MapEntries SequenceAt SequenceErase SequenceInsert SequenceLength
        SequenceMap""".split()
    assert {name for name, count in counts(report, 1).items() if count < 50} == set(takers)


def test_the_operators_of_a_usual_network_are_known_to_keep_samples_apart(report):
    usual = """Add AveragePool BatchNormalization Cast Clip Concat Conv ConvTranspose DequantizeLinear Flatten
        GlobalAveragePool GroupNormalization LayerNormalization MatMul MaxPool QuantizeLinear RMSNormalization
        ReduceMean Relu Reshape Resize Softmax Squeeze Transpose Unsqueeze Where""".split()
    compared = counts(report, 2)
    assert [name for name in usual if compared[name] == 0] == []
