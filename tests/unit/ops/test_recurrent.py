"""RNN, GRU and LSTM against onnxruntime. ONNX's node tests cover few of their attributes."""

import numpy as np
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from single_node import assert_same, check, check_refused, noise, run_node

import plait

STEPS, BATCH, INPUTS, UNITS = 5, 3, 4, 6
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
DIRECTIONS = ["forward", "reverse", "bidirectional"]
LENGTHS = np.int32([5, 1, 3])


def layer_inputs(op, directions=1, lengths=None):
    rows = GATES[op] * UNITS
    state = noise(directions, BATCH, UNITS)
    inputs = [noise(STEPS, BATCH, INPUTS), noise(directions, rows, INPUTS) / 2]
    inputs += [noise(directions, rows, UNITS) / 3, noise(directions, 2 * rows) / 2, lengths, state]
    return [*inputs, state[:, ::-1] / 2, noise(directions, 3 * UNITS)] if op == "LSTM" else inputs


def constant_model(op, inputs, opset=22, **attributes):
    names = ["" if value is None else f"in{i}" for i, value in enumerate(inputs)]
    outputs = ["all", "hidden", "cell"][: 3 if op == "LSTM" else 2]
    graph = helper.make_graph(
        [helper.make_node(op, names, outputs, hidden_size=UNITS, **attributes)],
        "layer",
        [],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(value, name) for name, value in zip(names, inputs, strict=True) if name],
    )
    imports = [helper.make_opsetid("", opset)]
    return helper.make_model(graph, opset_imports=imports, ir_version=10).SerializeToString()


def from_onnxruntime(op, inputs, **attributes):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(constant_model(op, inputs, **attributes), options).run(None, {})


def check_layer(op, inputs, **attributes):
    check(op, inputs, *from_onnxruntime(op, inputs, **attributes), hidden_size=UNITS, **attributes)


@pytest.mark.parametrize("lengths", [None, LENGTHS], ids=["whole", "ragged"])
@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("RNN", {}),
        ("RNN", {"clip": 0.5}),
        ("GRU", {}),
        ("GRU", {"linear_before_reset": 1}),
        ("GRU", {"clip": 0.5}),
        ("LSTM", {}),
        ("LSTM", {"input_forget": 1}),
        ("LSTM", {"clip": 0.5}),
    ],
    ids=str,
)
def test_layer_with_every_input(op, attributes, direction, lengths):
    inputs = layer_inputs(op, 2 if direction == "bidirectional" else 1, lengths)
    check_layer(op, inputs, direction=direction, **attributes)


@pytest.mark.parametrize("op", GATES)
def test_optional_inputs_default_to_zeros(op):
    check_layer(op, layer_inputs(op)[:3])


@pytest.mark.parametrize("op", GATES)
def test_a_sequence_of_no_elements_gives_zeros(op):
    inputs = layer_inputs(op, 2, np.int32([0, 5, 2]))
    check_layer(op, inputs, direction="bidirectional")


@pytest.mark.parametrize(
    ("name", "parameters", "function"),
    [
        ("Relu", [], lambda x: np.maximum(x, 0)),
        ("sigmoid", [], lambda x: 1 / (1 + np.exp(-x))),
        ("Affine", [0.5, 0.25], lambda x: 0.5 * x + 0.25),
        ("LeakyRelu", [], lambda x: np.where(x < 0, 0.01 * x, x)),
        ("LeakyRelu", [0.25], lambda x: np.where(x < 0, 0.25 * x, x)),
        ("ThresholdedRelu", [], lambda x: np.where(x > 1, x, 0)),
        ("ScaledTanh", [1.5, 0.5], lambda x: 1.5 * np.tanh(0.5 * x)),
        ("HardSigmoid", [], lambda x: np.clip(0.2 * x + 0.5, 0, 1)),
        ("Elu", [0.5], lambda x: np.where(x < 0, 0.5 * np.expm1(x), x)),
        ("Softsign", [], lambda x: x / (1 + np.abs(x))),
        ("Softplus", [], lambda x: np.log1p(np.exp(x))),
    ],
)
def test_each_function_follows_its_formula(name, parameters, function):
    x, weights, recurrence = layer_inputs("RNN")[:3]
    states = [np.zeros((BATCH, UNITS))]
    for row in x:
        states.append(function(row @ weights[0].T + states[-1] @ recurrence[0].T))
    settings = {
        f"activation_{key}": [value] for key, value in zip(["alpha", "beta"], parameters, strict=False)
    }
    check("RNN", [x, weights, recurrence], np.float32(states[1:])[:, None], activations=[name], **settings)


def test_parameters_go_in_order_to_the_functions_that_have_them():
    check_layer(
        "LSTM",
        layer_inputs("LSTM", 2),
        direction="bidirectional",
        activations=["HardSigmoid", "Tanh", "LeakyRelu", "Sigmoid", "ScaledTanh", "Softsign"],
        activation_alpha=[0.3, 0.1, 0.8],
        activation_beta=[0.4, 0.6],
    )


@pytest.mark.parametrize("op", GATES)
def test_batch_first_layout_swaps_the_axes(op):
    inputs = layer_inputs(op, 2, LENGTHS)
    every, *last = from_onnxruntime(op, inputs, direction="bidirectional")
    swapped = [value.swapaxes(0, 1) if i in (0, 5, 6) else value for i, value in enumerate(inputs)]
    expected = [every.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in last)]
    check(op, swapped, *expected, direction="bidirectional", layout=1)


@pytest.mark.parametrize("opset", [7, 14])
@pytest.mark.parametrize("op", GATES)
def test_older_opsets_mean_the_same(op, opset):
    found = plait.load(constant_model(op, layer_inputs(op), opset)).run({})
    for pair in zip(found.values(), from_onnxruntime(op, layer_inputs(op), opset=opset), strict=True):
        assert_same(*pair)


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_other_float_types(dtype):
    inputs = [value.astype(dtype) for value in layer_inputs("LSTM")[:4]]
    expected = from_onnxruntime("LSTM", [np.float32(value) for value in inputs])[0]
    (found,) = run_node("symbolic sizes", "LSTM", inputs, 1, {})
    assert found.dtype == dtype
    np.testing.assert_allclose(found, expected, atol=1e-3 if dtype == np.float16 else 1e-6)


@pytest.mark.parametrize(
    ("index", "value", "message"),
    [
        (0, noise(STEPS, BATCH), "expected rank 3"),
        (0, noise(STEPS, BATCH, INPUTS + 1), "W has shape"),
        (2, noise(2, 4 * UNITS, UNITS), "R has shape"),
        (3, noise(1, 4 * UNITS), "B has shape"),
        (4, np.int32([1, 2]), "sequence_lens has shape"),
        (4, np.int32([1, 6, 2]), "sequence_lens holds 6; expected values from 0 to 5"),
        (4, np.int32([1, -1, 2]), "sequence_lens holds -1"),
        (4, np.int64([1, 1, 2]), "expected int32"),
        (6, noise(1, BATCH, UNITS + 1), "initial_c has shape"),
        (7, noise(1, UNITS), "P has shape"),
    ],
)
def test_inputs_that_do_not_fit_are_refused(index, value, message):
    inputs = layer_inputs("LSTM")
    inputs[index] = value
    check_refused("LSTM", inputs, message)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"activations": ["Sigmoid"]}, "has 1 names; expected 2"),
        ({"activations": ["Sigmoid", "Swish"]}, "holds 'Swish'"),
        ({"hidden_size": UNITS + 1}, "W has shape"),
        ({"direction": "sideways"}, "sideways"),
        ({"clip": -1.0}, "expected 0 or more"),
    ],
)
def test_wrong_attributes_are_refused(attributes, message):
    check_refused("GRU", layer_inputs("GRU"), message, **attributes)
