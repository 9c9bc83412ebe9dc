"""Determinants, losses, ragged batches, and operators that become formulas at load."""

import numpy as np
import pytest
from onnx import TensorProto
from peer import Case, draws
from single_node import check, check_refused, counting, floats, ints, noise

X = noise(2, 6, 3, 2)


@pytest.mark.parametrize("shape", [(1, 1), (2, 3, 4, 4), (20, 20), (0, 3, 3), (2, 0, 0)])
def test_determinant(shape):
    x = noise(*shape, dtype=np.float64)
    check("Det", [x], np.linalg.det(x))


def test_determinant_pivots_and_outlasts_an_overflow():
    matrices = [np.eye(4)[[1, 0, 2, 3]], np.ones((4, 4)), np.diag([1e200, 1e200, 1e-200, 1e-199])]
    check("Det", [np.float64(matrices)], np.float64([-1, 0, 10]))


@pytest.mark.parametrize("shape", [(3, 5), (5, 3), (0, 2)])
@pytest.mark.parametrize("k", [0, 2, -1, -9, 2**62])
def test_eye_like(shape, k):
    check("EyeLike", [noise(*shape)], np.eye(*shape, min(k, 9), bool), k=k, dtype=TensorProto.BOOL)


def test_bit_cast():
    check("BitCast", [X], X.view(np.uint32), to=TensorProto.UINT32)
    check_refused("BitCast", [X], "widths differ", to=TensorProto.INT64)


@pytest.mark.parametrize("time_axis", [0, 1])
def test_reverse_sequence(time_axis):
    axes = {"time_axis": time_axis, "batch_axis": 1 - time_axis}
    x = counting(4, 4, 2)
    expected = x[np.c_[0:4], [[3, 2, 1, 0], [0, 1, 2, 3], [0, 1, 2, 3], [2, 1, 0, 3]]]
    x, expected = (tensor.swapaxes(0, 1 - time_axis) for tensor in (x, expected))
    check("ReverseSequence", [x, ints(4, 0, 1, 3)], expected, **axes)
    check_refused("ReverseSequence", [counting(2, 2), ints(1, 3)], "length 3", **axes)


def test_tensor_scatter_wraps_only_the_steps():
    cache, update = counting(4, 5, 3), noise(4, 5, 2)
    expected = cache.copy()
    for sample, start in enumerate([0, 2, 7, -1]):
        expected[sample][:, [start % 3, (start + 1) % 3]] = update[sample]
    check("TensorScatter", [cache, update, ints(0, 2, 7, -1)], expected, axis=-1, mode="circular")
    check("TensorScatter", [cache, noise(4, 0, 3)], cache)
    check_refused("TensorScatter", [cache, update, ints(0, 0, 0, 2)], "do not fit", axis=2)
    check_refused("TensorScatter", [cache, noise(4, 6, 3)], "does not fit")


def test_losses_of_an_empty_batch_and_of_a_wrong_label():
    check("SoftmaxCrossEntropyLoss", [noise(0, 3), ints()], np.float32(0), reduction="sum")
    check("NegativeLogLikelihoodLoss", [noise(0, 3), ints()], np.float32(np.nan))
    check_refused("NegativeLogLikelihoodLoss", [noise(1, 3), ints(-1)], "label -1")


def test_mean_variance_normalization_far_from_zero():
    x = np.float64(X) + 1e6
    expected = (x - x.mean((1, 3), keepdims=True)) / x.std((1, 3), keepdims=True)
    check("MeanVarianceNormalization", [x], expected, axes=[1, -1])


def test_batch_normalization_with_parameters_for_each_element():
    draw = draws(0)
    scale, bias, mean, variance = draw(6, 3, 2), draw(6, 3, 2), draw(6, 3, 2), abs(draw(6, 3, 2)) + 1
    case = Case("BatchNormalization", [X, scale, bias, mean, variance], opset=7, spatial=0)
    case.check((X - mean) / np.sqrt(variance + 1e-5) * scale + bias)


def test_group_normalization_at_opset_18_scales_whole_groups():
    scale, bias, groups = floats(2, 3), floats(-1, 1), X.reshape(2, 2, -1)
    normal = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + 1e-5)
    case = Case("GroupNormalization", [X, scale, bias], opset=18, num_groups=2)
    case.check((normal * scale[:, None] + bias[:, None]).reshape(X.shape))


@pytest.mark.parametrize(
    "equation", ["ab,bc,cd,de,ef->fa", "ab,bc,cd,de,ef", "...a,aa,b,ab,...c,c,d,de,eb -> ...d", "a,b,c,d,e->"]
)
def test_einsum_of_many_inputs(equation):
    draw = draws(0)
    terms = equation.split("->")[0].strip().replace("...", "z").split(",")
    inputs = [np.float64(draw(*[2 + ord(letter) % 3 for letter in term])) for term in terms]
    check("Einsum", inputs, np.einsum(equation, *inputs), equation=equation)
