"""Operators that move elements without changing them."""

import itertools

import numpy as np
import pytest
from single_node import INT64, check, counting, floats, ints

ONE_OF_EACH_SIZE = [np.bool_, np.float16, np.float32, np.int64]


@pytest.mark.parametrize("dtype", ONE_OF_EACH_SIZE)
def test_elements_of_every_size_move(dtype):
    x = (counting(2, 3, 4) * 7 % 5).astype(dtype)
    for order in itertools.permutations(range(3)):
        check("Transpose", [x], x.transpose(order), perm=order)
    check("Concat", [x, x[:, :0], x[:, :1]], np.concatenate([x, x[:, :1]], 1), axis=-2)
    check("Split", [x, ints(3, 0, 1)], x[..., :3], x[..., :0], x[..., 3:], axis=2)
    check("Split", [x], x[:, :2], x[:, 2:], axis=1, num_outputs=2)
    check("Expand", [x[:, :1], ints(2, 1, 5, 1)], np.broadcast_to(x[:, :1], (2, 2, 5, 4)))
    check("Tile", [x, ints(2, 1, 3)], np.tile(x, (2, 1, 3)))
    check("Gather", [x, ints(-1, 0, 2, 2).reshape(2, 2)], x[:, [[2, 0], [2, 2]]], axis=1)


@pytest.mark.parametrize("step", [1, 2, -1, -3, INT64.max, INT64.min])
def test_slice_clamps_extreme_bounds(step):
    x = counting(2, 5, dtype=np.int64)
    for start, end in itertools.product([INT64.min, -2, 0, 4, INT64.max], repeat=2):
        # Unlike Python, ONNX starts a backward slice at 0 when the start lies before it.
        taken = slice(max(start, -5), end, step)
        check("Slice", [x, ints(start), ints(end), ints(-1), ints(step)], x[:, taken])


def test_slice_of_an_empty_axis_is_empty():
    check("Slice", [counting(0, 2), ints(-1), ints(INT64.min), None, ints(-1)], counting(0, 2))


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (4, 2)])
def test_pad_may_be_wider_than_the_axis(mode, shape):
    x = counting(*shape) + 1
    check("Pad", [x, ints(5, 0, 1, 9)], np.pad(x, [(5, 1), (0, 9)], mode), mode=mode)
    check("Pad", [x, ints(7, 2), None, ints(-1)], np.pad(x, [(0, 0), (7, 2)], mode), mode=mode)


def test_negative_pads_crop():
    x = counting(3, 4)
    check(
        "Pad", [x, ints(-1, 2, 1, -3), np.float32(9)], np.pad(x[1:, :1], [(0, 1), (2, 0)], constant_values=9)
    )
    check("Pad", [x, ints(0, -2, 0, 3)], np.pad(x[:, 2:], [(0, 0), (0, 3)], "wrap"), mode="wrap")
    check("Pad", [x, ints(0, -6, 0, 4)], np.zeros((3, 2), np.float32))
    check("Pad", [x, ints(0, 7, 0, -9)], np.zeros((3, 2), np.float32))
    check("Pad", [counting(0, 2), ints(1, 0, 1, 0)], np.zeros((2, 2), np.float32))


def test_reshape_copies_a_zero_unless_zero_is_allowed():
    check("Reshape", [counting(2, 3, 4), ints(0, -1)], counting(2, 12))
    check("Reshape", [counting(0, 3), ints(3, 0)], counting(3, 0), allowzero=1)
    check("Reshape", [counting(0, 3), ints(-1, 3, 2)], counting(0, 3, 2))
    check("Reshape", [counting(1, 1), ints()], counting())


def test_axes_of_squeeze_and_unsqueeze_may_come_in_any_order():
    check("Unsqueeze", [counting(2, 3), ints(-1, 0, 2)], counting(1, 2, 1, 3, 1))
    check("Squeeze", [counting(1, 2, 1, 1), ints(-1, 0)], counting(2, 1))
    check("Squeeze", [counting(1, 2, 1, 1)], counting(2))
    check("Flatten", [counting(2, 3)], counting(6, 1), axis=2)


def test_gather_elements_takes_indices_smaller_than_the_data():
    x, indices = counting(3, 4, 5), ints(2, -1, 0, 1).reshape(2, 1, 2)
    check("GatherElements", [x, indices], np.take_along_axis(x[:2, :, :2], indices, 1), axis=1)


def test_gather_nd_keeps_batches_apart():
    x = counting(2, 3, 4)
    check(
        "GatherND",
        [x, ints(2, 0, -1, 1).reshape(2, 2, 1)],
        np.stack([x[0, [2, 0]], x[1, [2, 1]]]),
        batch_dims=1,
    )


@pytest.mark.parametrize(("reduction", "result"), [("add", 9), ("mul", 24), ("max", 4), ("min", 2)])
def test_scatter_combines_repeated_indices(reduction, result):
    x, updates, y = ints(1, 3), ints(2, 4), ints(1, result)
    check("ScatterElements", [x, ints(1, -1), updates], y, reduction=reduction)
    check("ScatterND", [x, ints(1, -1)[:, None], updates], y, reduction=reduction)


@pytest.mark.parametrize("k", [INT64.min, -2, 0, 1, INT64.max])
def test_trilu_takes_any_diagonal(k):
    x = counting(2, 3, 4) + 1
    near = min(max(k, -9), 9)
    check("Trilu", [x, np.int64(k)], np.triu(x, near))
    check("Trilu", [x, np.int64(k)], np.tril(x, near), upper=0)


def test_one_hot_leaves_an_index_out_of_range_off():
    check(
        "OneHot",
        [ints(-3, -1, 0, 2), np.float32(2), floats(5, 7)],
        floats(5, 5, 7, 5, 5, 7, 5, 5).reshape(2, 4),
        axis=0,
    )


def test_range_spans_all_of_int64():
    check("Range", ints(INT64.min, INT64.max, INT64.max), ints(INT64.min, -1, INT64.max - 1))
    check("Range", ints(INT64.max, INT64.min, INT64.min), ints(INT64.max, -1))
    check("Range", ints(3, 3, -1), ints())
    check("Range", floats(0, 300, 0.5), counting(600) / 2)
