"""Operators in the forms of older opsets, and those that become other operators, against numpy."""

import numpy as np
import pytest
from onnx import TensorProto
from onnx_files import constant, load, make_model, node, run, tensor_info

import plait

X = np.random.default_rng(0).normal(size=(2, 3, 1, 4)).astype(np.float32)
CHANNELS = np.float32([1, 2, 3])
PER_CHANNEL = CHANNELS.reshape(3, 1, 1)
PADS = [0, 0, 1, 0, 0, 0, 0, 2]
PAD_WIDTHS = [(0, 0), (0, 0), (1, 0), (0, 2)]


def softmax(axes):
    return np.exp(X) / np.exp(X).sum(axes, keepdims=True)


def case(opset, op, expected, *constants, **attributes):
    return pytest.param(opset, op, constants, attributes, expected, id=f"{op}-{opset}")


CASES = [
    case(11, "Squeeze", X[:, :, 0], axes=[-2]),
    case(11, "Squeeze", X[:, :, 0]),
    case(11, "Unsqueeze", X[None, ..., None], axes=[0, -1]),
    case(9, "Slice", X[1:, :2], starts=[1, 0], ends=[9, -1]),
    case(9, "Slice", X[..., 1:3], starts=[1], ends=[3], axes=[3]),
    case(10, "Pad", np.pad(X, PAD_WIDTHS, constant_values=7), pads=PADS, value=7.0),
    case(7, "Pad", np.pad(X, PAD_WIDTHS, "edge"), pads=PADS, mode="edge"),
    case(10, "Clip", X.clip(-0.5, 0.25), min=-0.5, max=0.25),
    case(10, "Clip", X.clip(None, 0.25), max=0.25),
    case(12, "ReduceSum", X.sum(1), axes=[1], keepdims=0),
    case(17, "ReduceMean", X.mean((0, 3), keepdims=True), axes=[0, -1]),
    case(17, "ReduceMax", X.max(keepdims=True)),
    case(17, "ReduceMin", X.min(0, keepdims=True), axes=[0]),
    case(17, "ReduceProd", X.prod(0, keepdims=True), axes=[0]),
    case(17, "ReduceL1", abs(X).sum(0, keepdims=True), axes=[0]),
    case(17, "ReduceL2", np.linalg.norm(X, axis=0, keepdims=True), axes=[0]),
    case(17, "ReduceSumSquare", (X * X).sum(0, keepdims=True), axes=[0]),
    case(17, "ReduceLogSumExp", np.log(np.exp(X).sum(0, keepdims=True)), axes=[0]),
    case(12, "Softmax", softmax((1, 2, 3))),
    case(12, "Softmax", softmax(3), axis=3),
    case(12, "Softmax", softmax((0, 1, 2, 3)), axis=0),
    case(13, "Softmax", softmax(1), axis=1),
    case(11, "LogSoftmax", np.log(softmax((1, 2, 3))), axis=-3),
    case(
        7,
        "BatchNormalization",
        (X - PER_CHANNEL) * np.sqrt(PER_CHANNEL) + PER_CHANNEL,
        *[CHANNELS] * 4,
        spatial=1,
        momentum=0.9,
        epsilon=0.0,
    ),
    case(7, "Upsample", X.repeat(2, 2).repeat(3, 3), scales=[1.0, 1.0, 2.0, 3.0]),
    case(9, "Upsample", X.repeat(2, 3), [1, 1, 1, 2]),
    case(10, "Resize", X[..., [0, 2]].repeat(2, 2), [1, 1, 2, 0.6]),
    case(
        10,
        "Resize",
        (X[..., [0, 0, 1, 1, 2, 2, 3, 3]] + X[..., [0, 1, 1, 2, 2, 3, 3, 3]]) / 2,
        [1, 1, 1, 2],
        mode="linear",
    ),
    case(11, "Resize", X.repeat(2, 3), [], [1, 1, 1, 2]),
    case(7, "Dropout", X, ratio=0.5),
    case(13, "Dropout", X, 0.5, seed=1),
    case(13, "Sum", X),
    case(13, "Sum", X + PER_CHANNEL + 1, PER_CHANNEL, 1),
    case(13, "Mean", (X + PER_CHANNEL + 1) / 3, PER_CHANNEL, 1),
    case(13, "Max", np.maximum(X, 0.5), 0.5, -1),
    case(13, "Min", np.minimum(X, -1), 0.5, -1),
    case(4, "Reshape", X.reshape(2, 12), shape=[0, -1]),
    case(3, "Concat", np.concatenate([X, X], 1), X),
    case(5, "Relu", X.clip(0), consumed_inputs=[0]),
]


@pytest.mark.parametrize(("opset", "op", "constants", "attributes", "expected"), CASES)
@pytest.mark.parametrize(
    "declared", [X.shape, ["n", "c", "h", "w"], None], ids=["fixed", "varying", "unranked"]
)
def test_one_node(opset, op, constants, attributes, expected, declared):
    initializers = [constant(f"c{i}", values) for i, values in enumerate(constants)]
    one = node(op, ["x", *(tensor.name for tensor in initializers)], ["y"], **attributes)
    y = run(make_model([one], [tensor_info("x", declared)], initializers=initializers, opset=opset), x=X)
    assert y.shape == expected.shape
    np.testing.assert_allclose(y, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("one", "expected"),
    [
        (node("Add", ["x", "c"], ["y"], broadcast=1, axis=1), X + PER_CHANNEL),
        (node("PRelu", ["x", "c"], ["y"]), np.where(X < 0, X * PER_CHANNEL, X)),
    ],
)
def test_opset_6_broadcasts_along_an_axis(one, expected):
    model = make_model([one], [tensor_info("x", X.shape)], initializers=[constant("c", CHANNELS)], opset=6)
    np.testing.assert_array_equal(run(model, x=X), expected)


@pytest.mark.parametrize(("attributes", "start"), [({"split": [1, 3]}, 1), ({}, 2)])
def test_split_by_attribute_or_evenly(attributes, start):
    model = make_model([node("Split", ["x"], ["a", "y"], axis=3, **attributes)], opset=11)
    np.testing.assert_array_equal(run(model, x=X), X[..., start:])


def test_top_k_by_attribute():
    model = make_model([node("TopK", ["x"], ["y", "indices"], k=2)], opset=9)
    np.testing.assert_array_equal(run(model, x=X), -np.sort(-X)[..., :2])


def test_a_float_attribute_takes_the_type_of_the_data():
    model = make_model(
        [node("Clip", ["x"], ["y"], min=0.5)], [tensor_info("x", [2], TensorProto.DOUBLE)], opset=6
    )
    np.testing.assert_array_equal(run(model, x=np.float64([0, 1])), np.float64([0.5, 1]), strict=True)


def test_old_softmax_of_an_empty_batch():
    model = make_model([node("Softmax", ["x"], ["y"])], [tensor_info("x", ["n", 3, 4])], opset=11)
    assert run(model, x=np.zeros((0, 3, 4), np.float32)).shape == (0, 3, 4)


@pytest.mark.parametrize(("opset", "dtype"), [(7, np.float32), (13, np.bool_)])
def test_the_mask_of_dropout_keeps_everything(opset, dtype):
    model = make_model([node("Dropout", ["x"], ["a", "y"])], opset=opset)
    np.testing.assert_array_equal(run(model, x=X), np.ones(X.shape, dtype), strict=True)


def test_cast_like():
    model = make_model([node("CastLike", ["x", "c"], ["y"])], initializers=[constant("c", [], np.float16)])
    np.testing.assert_array_equal(run(model, x=X), X.astype(np.float16), strict=True)


@pytest.mark.parametrize(
    ("opset", "one", "message"),
    [
        (1, node("Cast", ["x"], ["y"], to="FLOAT"), r"Cast \(domain ai.onnx, opset 1\)"),
        (9, node("BatchNormalization", ["x"] * 5, ["y", "a", "b", "c", "d"]), "training mode"),
    ],
)
def test_forms_without_an_equivalent_are_refused(opset, one, message):
    with pytest.raises(plait.UnsupportedError, match=message):
        load(make_model([one], opset=opset))
