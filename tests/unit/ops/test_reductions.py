"""Operators that combine many elements: reductions, rankings, normalisations and matrix products."""

import numpy as np
import pytest
from single_node import FLOATS, INT64, check, counting, floats, ints, noise

REDUCTIONS = {
    "ReduceSum": np.sum,
    "ReduceMean": np.mean,
    "ReduceMax": np.max,
    "ReduceMin": np.min,
    "ReduceProd": np.prod,
    "ReduceL1": lambda x, axes: np.sum(abs(x), axes),
    "ReduceL2": lambda x, axes: np.sqrt(np.sum(x * x, axes)),
    "ReduceSumSquare": lambda x, axes: np.sum(x * x, axes),
    "ReduceLogSum": lambda x, axes: np.log(np.sum(x, axes)),
    "ReduceLogSumExp": lambda x, axes: np.log(np.sum(np.exp(x), axes)),
}


@pytest.mark.parametrize("op", REDUCTIONS)
@pytest.mark.parametrize("axes", [(), (0,), (-1,), (2, 0), (0, 1, 2)])
def test_reductions_over_any_axes(op, axes):
    x = 1 + noise(2, 3, 300) / 20
    y = REDUCTIONS[op](x.astype(np.float64), axes).astype(np.float32)
    check(op, [x, ints(*axes)], y, keepdims=0, noop_with_empty_axes=1)


@pytest.mark.parametrize(
    ("op", "dtype", "identity"),
    [
        ("ReduceSum", np.float32, 0),
        ("ReduceProd", np.int32, 1),
        ("ReduceMax", np.float32, -np.inf),
        ("ReduceMax", np.int32, -(2**31)),
        ("ReduceMax", np.bool_, False),
        ("ReduceMin", np.uint8, 255),
        ("ReduceLogSumExp", np.float32, -np.inf),
    ],
)
def test_reducing_nothing_gives_the_identity(op, dtype, identity):
    check(op, [np.zeros((2, 0), dtype), ints(1)], np.full((2, 1), identity, dtype))


def test_reductions_keep_precision_and_nan():
    check("ReduceSum", [ints(2**60, 1, 2)], ints(2**60 + 3))
    check("ReduceMean", [ints(INT64.max, INT64.max - 2)], ints(INT64.max - 1))
    check("ReduceSum", [np.ones(5000, np.float16)], np.array([5000], np.float16))
    check("ReduceLogSumExp", [floats(1000, 1000, -np.inf)], floats(1000 + np.log(2)))
    check("ReduceMax", [floats(1, np.nan, 2)], floats(np.nan))


def test_arg_max_breaks_ties_by_position():
    x = floats(-0.0, -1, 0.0, -1)
    check("ArgMax", [x], ints(0))
    check("ArgMax", [x], ints(2), select_last_index=1)
    check("ArgMin", [x], np.int64(3), select_last_index=1, keepdims=0)
    check("ArgMin", [floats(1, np.nan, 0)], ints(1))
    check("ArgMin", [ints(INT64.max, INT64.max - 1)], ints(1))


@pytest.mark.parametrize("k", [0, 1, 1024, 2500])
@pytest.mark.parametrize("largest", [0, 1])
def test_top_k_is_a_stable_sort(k, largest):
    x = np.round(noise(2500, 2) * 9)
    order = np.argsort(-x if largest else x, 0, kind="stable")[:k]
    check("TopK", [x, ints(k)], np.take_along_axis(x, order, 0), order, axis=0, largest=largest)


def test_cumulative_sums_carry_along_a_long_axis():
    x = counting(600, 2, dtype=np.int64)
    check("CumSum", [x, np.int32(0)], x[::-1].cumsum(0)[::-1] - x, reverse=1, exclusive=1)


def test_softmax_is_stable():
    x = floats(1e4, 1e4, -np.inf, -3e38, -3e38, -3e38).reshape(2, 3)
    check("Softmax", [x], floats(0.5, 0.5, 0, 1 / 3, 1 / 3, 1 / 3).reshape(2, 3))
    check("LogSoftmax", [floats(0, -1000)], floats(0, -1000))


@pytest.mark.parametrize("dtype", FLOATS)
def test_layer_norm_survives_a_large_mean(dtype):
    x = (1000 + counting(2, 3, 8) % 4).astype(dtype)
    scale, bias = noise(3, 1, dtype=dtype), noise(2, 1, 8, dtype=dtype)
    mean, inverse = np.full((2, 1, 1), 1001.5), np.full((2, 1, 1), (1.25 + 1e-5) ** -0.5)
    y = ((x - mean) * inverse * scale + bias).astype(dtype)
    check("LayerNormalization", [x, scale, bias], y, axis=1)
    check("LayerNormalization", [x, scale, bias], y, np.float32(mean), np.float32(inverse), axis=1)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((3,), (3,)),
        ((0, 4), (4,)),
        ((2, 0), (0, 3)),
        ((4,), (2, 4, 3)),
        ((2, 1, 3, 4), (5, 4, 2)),
        ((35, 7), (7, 67)),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_matmul_follows_numpy(left, right, dtype):
    a, b = (np.round(noise(*shape) * 9).astype(dtype) for shape in (left, right))
    check("MatMul", [a, b], a @ b)


def test_integer_products_stay_exact():
    a, b = ints(2**30 + 1, 1).reshape(1, 2), ints(2**30 + 1, 1).reshape(2, 1)
    check("MatMul", [a, b], a @ b)
    check("Gemm", [b, a, ints(5)], 2 * a @ b - 5, transA=1, transB=1, alpha=2.0, beta=-1.0)


def test_gemm_ignores_c_when_beta_is_zero():
    a, b = noise(2, 3), noise(3, 4)
    check("Gemm", [a, b, floats(np.nan)], a @ b, beta=0.0)


def test_gemm_with_no_depth_gives_c():
    c = noise(2, 1)
    check("Gemm", [noise(2, 0), noise(0, 3), c], np.tile(c / 2, 3), beta=0.5)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhid, bhjd -> bhij", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("...ij,...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("ba,aC", [(2, 3), (3, 4)]),
        ("i...i", [(3, 2, 3)]),
        ("i,ij,j->", [(2,), (2, 300), (300,)]),
        ("ij,jk->ki", [(2, 0), (0, 3)]),
        (",i->i", [(), (3,)]),
    ],
)
def test_einsum_follows_numpy(equation, shapes):
    operands = [noise(*shape, dtype=np.float64) for shape in shapes]
    check("Einsum", operands, np.einsum(equation, *operands), equation=equation)


def test_an_even_lrn_window_reaches_further_ahead():
    x = floats(1, 2, 3).reshape(1, 3, 1)
    check("LRN", [x], x / floats(5, 13, 9).reshape(x.shape), size=2, alpha=2.0, beta=1.0, bias=0.0)
