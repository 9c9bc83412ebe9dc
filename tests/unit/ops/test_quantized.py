"""The quantised operators against numpy, written from ONNX's specification."""

import itertools

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from onnx import TensorProto
from single_node import check, check_refused, floats, noise

import plait

BYTES = [np.uint8, np.int8]
MIXES = list(itertools.product(BYTES, BYTES))


def levels(dtype, *shape, seed=0):
    limits = np.iinfo(dtype)
    return np.random.default_rng([seed, *shape]).integers(limits.min, limits.max + 1, shape).astype(dtype)


def scales(*shape):
    return np.float32(np.random.default_rng(shape).uniform(0.01, 0.03, shape))


def saturated(quotient, zero):
    limits = np.iinfo(zero.dtype)
    return np.clip(np.rint(quotient).astype(float) + zero, limits.min, limits.max).astype(zero.dtype)


def requantized(sums, multiplier, zero):
    return saturated(sums.astype(np.float32) * multiplier, zero)


@pytest.mark.parametrize("dtype", [*BYTES, np.uint16, np.int16])
@pytest.mark.parametrize("axis", [None, 0, 1, -1])
def test_quantize_and_dequantize_by_tensor_or_axis(dtype, axis):
    x = noise(3, 19, 37) * 2
    shape = [] if axis is None else [x.shape[axis]]
    scale, zero = scales(*shape), levels(dtype, *shape)
    spread = [1, 1, 1]
    spread[axis or 0] = -1
    q = saturated(x / scale.reshape(spread), zero.reshape(spread))
    check("QuantizeLinear", [x, scale, zero], q, axis=axis or 0)
    real = (q.astype(np.float32) - zero.reshape(spread)) * scale.reshape(spread)
    check("DequantizeLinear", [q, scale, zero], real, axis=axis or 0)


def test_the_last_block_may_be_short():
    x, scale, zero = noise(2, 7, 3), scales(2, 3, 3), levels(np.int8, 2, 3, 3)
    wide_scale, wide_zero = (np.repeat(value, 3, axis=1)[:, :7] for value in (scale, zero))
    q = saturated(x / wide_scale, wide_zero)
    check("QuantizeLinear", [x, scale, zero], q, block_size=3)
    check("DequantizeLinear", [q, scale, zero], (np.float32(q) - wide_zero) * wide_scale, block_size=3)


def test_ties_go_to_even_before_the_zero_point_is_added():
    x = floats(0.5, 1.5, 2.5, -0.5, -1.5, 1e30, -1e30, np.inf, -np.inf, np.nan)
    check(
        "QuantizeLinear",
        [x, np.float32(1), np.int8(1)],
        np.int8([1, 3, 3, 1, -1, 127, -128, 127, -128, -128]),
    )
    check("QuantizeLinear", [x, np.float32(1)], np.uint8([0, 2, 2, 0, 0, 255, 0, 255, 0, 0]))


def test_quantize_divides_and_does_not_multiply_by_the_reciprocal():
    scale = np.float32(0.047)
    x = (np.arange(255, dtype=np.float32) + 0.5) * scale
    assert (np.rint(x / scale) != np.rint(x * (1 / scale))).any()
    check("QuantizeLinear", [x, scale], np.rint(x / scale).astype(np.uint8))


def test_attributes_choose_types_and_precision():
    x, one = floats(2049, -3), np.float32(1)
    check("QuantizeLinear", [x, one], np.int16([2049, -3]), output_dtype=TensorProto.INT16)
    check("QuantizeLinear", [x, one, np.int16(0)], np.int16([2048, -3]), precision=TensorProto.FLOAT16)
    check("QuantizeLinear", [np.int32([7, 9]), np.int32(2)], np.uint8([4, 4]))
    check("DequantizeLinear", [np.int32([100000, -3]), np.float32(0.5)], floats(50000, -1.5))
    check("DequantizeLinear", [np.int8([3]), one], np.float16([3]), output_dtype=TensorProto.FLOAT16)


@pytest.mark.parametrize("x", [noise(5, 4001), np.abs(noise(33)) + 1, -np.abs(noise(2, 3)), np.float32(3)])
def test_dynamic_range_includes_zero(x):
    low, high = np.minimum(x.min(), 0), np.maximum(x.max(), 0)
    scale = (high - low) / np.float32(255)
    zero = saturated(-low / scale, np.uint8(0))
    check("DynamicQuantizeLinear", [x], saturated(x / scale, zero), scale, zero)
    check("DynamicQuantizeLinear", [x], saturated(x / scale, zero))


def test_dynamic_range_of_zeros_nothing_and_nan():
    for count in (0, 20):
        x = np.zeros(count, np.float32)
        check("DynamicQuantizeLinear", [x], np.uint8(x), np.float32(1), np.uint8(0))
    x = floats(np.nan, -55, 200, np.nan)
    check("DynamicQuantizeLinear", [x], np.uint8([0, 0, 255, 0]), np.float32(1), np.uint8(55))


# A, B, and the shapes of their scales and zero points.
PRODUCTS = [
    ([5, 40], [40, 19], [], []),
    ([7, 7], [7, 7], [7], [7]),
    ([2, 3, 300], [300, 9], [2, 3, 1], [9]),
    ([2, 1, 3, 20], [4, 20, 5], [2, 1, 3, 1], [4, 1, 5]),
    ([20], [20, 3], [1], [3]),
    ([3, 20], [20], [3], []),
    ([3, 0], [0, 2], [], []),
]


@pytest.mark.parametrize(("a_type", "b_type"), MIXES)
@pytest.mark.parametrize(("a_shape", "b_shape", "rows", "columns"), PRODUCTS)
def test_matrix_products_with_zero_points_by_row_and_column(a_type, b_type, a_shape, b_shape, rows, columns):
    a, b = levels(a_type, *a_shape), levels(b_type, *b_shape, seed=1)
    a_zero, b_zero = levels(a_type, *rows, seed=2), levels(b_type, *columns, seed=3)
    by_row = [*rows, 1] if len(rows) == 1 and a.ndim > 1 else rows
    sums = (np.int32(a) - a_zero.reshape(by_row)) @ (np.int32(b) - b_zero)
    check("MatMulInteger", [a, b, a_zero, b_zero], sums)
    check("MatMulInteger", [a, b], np.int32(a) @ np.int32(b))

    a_scale, b_scale, y_scale, y_zero = scales(*rows), scales(*columns), np.float32(0.7), b_type(11)
    multiplier = a_scale.reshape(by_row if b.ndim > 1 else rows) * b_scale / y_scale
    inputs = [a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero]
    check("QLinearMatMul", inputs, requantized(sums, multiplier, y_zero))


@pytest.mark.parametrize("weight", [-128, 127])
def test_extreme_products_do_not_saturate(weight):
    a, b = np.full([5, 1000], 255, np.uint8), np.full([1000, 20], weight, np.int8)
    check("MatMulInteger", [a, b], np.full([5, 20], 255 * weight * 1000, np.int32))


def test_sums_wrap_at_32_bits():
    a = np.full([1, 40000], 255, np.uint8)
    check("MatMulInteger", [a, a.T.copy()], np.int32([[255 * 255 * 40000 - 2**32]]))


def convolved(x, weights, groups):
    """With a padding of 1 and a stride of 2."""
    spatial = tuple(range(2, x.ndim))
    padded = np.pad(x, [(0, 0)] * 2 + [(1, 1)] * len(spatial))
    every_other = np.s_[:, :] + (np.s_[::2],) * len(spatial)
    windows = sliding_window_view(padded, weights.shape[2:], spatial)[every_other]
    parts = [
        np.tensordot(part, filters, ([1, *range(x.ndim, part.ndim)], [1, *spatial]))
        for part, filters in zip(np.split(windows, groups, 1), np.split(weights, groups), strict=True)
    ]
    return np.moveaxis(np.concatenate(parts, -1), -1, 1)


@pytest.mark.parametrize(("x_type", "w_type"), MIXES)
@pytest.mark.parametrize("groups", [1, 2, 6])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_convolutions_pad_with_the_zero_point(x_type, w_type, groups, rank):
    x, weights = levels(x_type, 2, 6, *[7, 6, 5][:rank]), levels(w_type, 6, 6 // groups, *[3, 2, 3][:rank])
    x_zero, w_zero, bias = x_type(37), levels(w_type, 6), np.int32(levels(np.int16, 6))
    by_filter = [6] + [1] * rank
    sums = convolved(np.int32(x) - x_zero, np.int32(weights) - w_zero.reshape([*by_filter, 1]), groups)
    attributes = {"group": groups, "pads": [1] * 2 * rank, "strides": [2] * rank}
    check("ConvInteger", [x, weights, x_zero, w_zero], sums, **attributes)

    x_scale, w_scale, y_scale, y_zero = scales(), scales(6), np.float32(0.5), x_type(100)
    y = requantized(sums + bias.reshape(by_filter), (x_scale * w_scale / y_scale).reshape(by_filter), y_zero)
    check(
        "QLinearConv", [x, x_scale, x_zero, weights, w_scale, w_zero, y_scale, y_zero, bias], y, **attributes
    )


def test_parameters_that_do_not_fit_are_refused():
    x, q, image = noise(2, 3), levels(np.uint8, 2, 3), levels(np.uint8, 2, 2, 3)
    check_refused("QuantizeLinear", [x, scales(2)], r"scale has shape \[2\]; expected a scalar, or \[3\]")
    check_refused("QuantizeLinear", [x, scales(3), q[:, 0].copy()], r"zero point has shape \[2\]")
    check_refused("QuantizeLinear", [x, scales(2, 3)], r"or \[2, 2\]", block_size=2)
    check_refused(
        "QuantizeLinear", [x, scales(), np.int8(0)], "is uint8, but", output_dtype=TensorProto.UINT8
    )
    check_refused("DequantizeLinear", [q, scales(), np.int8(0)], "has type int8; expected uint8")
    check_refused("MatMulInteger", [q, q.T.copy(), q[0]], "zero point of A")
    check_refused("MatMulInteger", [q, q.T.copy(), None, q[0]], "zero point of B")
    check_refused("ConvInteger", [image, image, q[0]], "zero point of the input .* expected a scalar")
    check_refused("ConvInteger", [image, image, None, q[0]], r"expected a scalar or \[2\]")


def test_an_output_type_that_plait_lacks_is_unsupported():
    inputs = [noise(2), scales()]
    check_refused(
        "QuantizeLinear",
        inputs,
        "not supported",
        errors=plait.UnsupportedError,
        output_dtype=TensorProto.COMPLEX64,
    )
