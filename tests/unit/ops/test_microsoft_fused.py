"""What onnxruntime's tools leave in files, and ONNX's old experimental operators."""

import math

import numpy as np
import pytest
from peer import Case, draws

draw = draws(0)
IMAGE = draw(2, 4, 5, 6)
LAST = draw(2, 3, 5, 8)


def ms(op, inputs, outputs=1, **attributes):
    return Case(op, inputs, outputs, domain="com.microsoft", **attributes)


def levels(dtype, *shape):
    return np.random.default_rng(shape).integers(0, 60, shape).astype(dtype)


def quantized_embedding():
    tables = [levels(np.uint8, *shape) for shape in [(9, 8), (5, 8), (2, 8), (8,), (8,)]]
    ids, mask = np.int32([[1, 8, 0], [3, 3, 2]]), np.int32([[1, 1, 0], [1, 0, 0]])
    parameters = [*np.float32([0.1, 0.2, 0.3, 0.04, 0.05]), *np.uint8([1, 20, 3, 40, 5])]
    return ms("QEmbedLayerNormalization", [ids, ids % 2, *tables, mask, *parameters], 2, epsilon=1e-5)


@pytest.mark.parametrize(
    "case",
    [
        ms("FusedConv", [IMAGE, draw(3, 4, 3, 3), draw(3)], activation="Relu", pads=[1, 1, 1, 1]),
        ms(
            "FusedConv",
            [IMAGE, draw(4, 4, 1, 1), draw(4), IMAGE],
            activation="Clip",
            activation_params=[-1.0, 2.0],
        ),
        ms(
            "FusedConv",
            [IMAGE, draw(4, 1, 3, 3)],
            group=4,
            activation="HardSigmoid",
            activation_params=[0.3, 0.4],
        ),
        ms(
            "FusedGemm",
            [draw(3, 4), draw(5, 4), draw(5)],
            transB=1,
            alpha=0.5,
            activation="LeakyRelu",
            activation_alpha=0.2,
        ),
        ms(
            "FusedGemm",
            [draw(3, 4), draw(4, 5), draw(5)],
            activation="ScaledTanh",
            activation_alpha=2.0,
            activation_beta=0.5,
        ),
        ms("CDist", [draw(3, 4), draw(5, 4)], metric="euclidean"),
        ms("CDist", [draw(3, 4).astype(float), draw(5, 4).astype(float)], metric="sqeuclidean"),
        ms("Inverse", [draw(2, 3, 3) + 3 * np.float32(np.eye(3)[::-1])]),
        ms("GridSample", [IMAGE, draw(2, 3, 3, 2)], mode="bicubic", padding_mode="border"),
        ms("Trilu", [IMAGE, np.int64(1)], upper=0),
        ms(
            "QAttention",
            [
                levels(np.uint8, 2, 3, 8),
                levels(np.int8, 8, 24),
                draw(24),
                np.float32(0.01),
                np.float32(0.02),
                np.int32([3, 2]),
                np.uint8(30),
                np.int8(25),
            ],
            num_heads=2,
        ),
        quantized_embedding(),
        Case("Affine", [IMAGE], opset=7, alpha=2.0, beta=3.0),
        Case("Scale", [IMAGE], opset=7, scale=2.0),
        Case("ImageScaler", [IMAGE], opset=7, scale=0.5, bias=[1.0, 2.0, 3.0, 4.0]),
        Case("ScaledTanh", [IMAGE], opset=7, alpha=2.0, beta=3.0),
        Case("ParametricSoftplus", [IMAGE], opset=7, alpha=2.0, beta=3.0),
        Case("Crop", [IMAGE], opset=7, border=[1, 2, 3, 0]),
        Case("Crop", [IMAGE], opset=7, border=[1, 2, 0, 0], scale=[2, 4]),
        Case("DynamicSlice", [IMAGE, np.int64([1]), np.int64([-1]), np.int64([2])], opset=9),
        Case("MeanVarianceNormalization", [IMAGE], opset=7, across_channels=1, normalize_variance=1),
        Case("MeanVarianceNormalization", [IMAGE], opset=7, across_channels=0, normalize_variance=0),
    ],
    ids=lambda case: case.node.op_type,
)
def test_an_operator_gives_the_result_of_onnxruntime(case):
    case.check_against_onnxruntime()


def test_distances_survive_an_offset_that_all_points_share():
    a, b = 1e9 + draw(3, 4).astype(float), 1e9 + draw(5, 4).astype(float)
    ms("CDist", [a, b]).check(np.square(a[:, None] - b).sum(-1))


@pytest.mark.parametrize("scale_shape", [(2,), (2, 12)])
def test_a_quantized_lstm_is_the_lstm_of_its_real_weights(scale_shape):
    x, bias, weights = draw(4, 2, 5), draw(2, 24), [levels(np.uint8, 2, depth, 12) for depth in (5, 3)]
    scale, zero = np.abs(draw(*scale_shape)) / 50, levels(np.uint8, *scale_shape)
    real = [
        ((w - np.float32(zero).reshape(2, 1, -1)) * scale.reshape(2, 1, -1)).transpose(0, 2, 1)
        for w in weights
    ]
    settings = {"hidden_size": 3, "direction": "bidirectional"}
    expected = Case("LSTM", [x, *real, bias], 3, **settings).run_onnxruntime()
    ms(
        "DynamicQuantizeLSTM", [x, *weights, bias, *[None] * 4, scale, zero, scale, zero], 3, **settings
    ).check(*expected)


# onnxruntime has the rest only for GPUs, so they are held against their descriptions.


def group_norm(x, scale, shift):
    groups = x.reshape(len(x), -1, 2, 4)
    centred = groups - groups.mean((1, 3), keepdims=True)
    return (centred / np.sqrt(centred.var((1, 3), keepdims=True) + 1e-5)).reshape(x.shape) * scale + shift


def test_group_norms_take_their_channels_last():
    scale, shift, skip, bias = draw(8), draw(8), draw(2, 8), draw(8)
    y = group_norm(LAST, scale, shift)
    ms("GroupNorm", [LAST, scale, shift], groups=2, activation=1).check(y / (1 + np.exp(-y)))
    ms(
        "GroupNorm", [LAST.transpose(0, 3, 1, 2), scale, shift], groups=2, activation=0, channels_last=0
    ).check(y.transpose(0, 3, 1, 2))
    total = LAST + skip[:, None, None] + bias
    ms("SkipGroupNorm", [LAST, scale, shift, skip, bias], 2, groups=2, activation=0).check(
        group_norm(total, scale, shift), total
    )


def test_a_convolution_takes_its_channels_last():
    weights = draw(3, 8, 2, 3)
    (expected,) = Case("Conv", [LAST.transpose(0, 3, 1, 2), weights], strides=[1, 2]).run_onnxruntime()
    ms("NhwcConv", [LAST, weights.transpose(0, 2, 3, 1)], strides=[1, 2]).check(
        expected.transpose(0, 2, 3, 1)
    )


def test_biases_are_added_before_a_gate_or_a_skip():
    x, bias = LAST[0], draw(8)
    left, right = np.split(x + bias, 2, axis=-1)
    ms("BiasSplitGelu", [x, bias]).check(
        np.float32(left * right * (1 + np.vectorize(math.erf)(right / 2**0.5)) / 2)
    )
    ms("BiasAdd", [x, bias, LAST[1]]).check(x + bias + LAST[1])
