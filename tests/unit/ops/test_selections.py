"""Operators whose output's shape depends on elements, against numpy and loops over the specification."""

import json

import numpy as np
import pytest
from onnx import helper
from single_node import FLOATS, INTEGERS, check, check_refused, floats, ints, noise, run_graph

import plait
from graphs import encode


def few_values(shape, dtype, seed=0):
    return np.random.default_rng(seed).integers(-1, 2, shape).astype(dtype)


@pytest.mark.parametrize("dtype", [bool, *INTEGERS, *FLOATS])
@pytest.mark.parametrize("shape", [(9,), (3, 1, 4), (2, 0, 3), (100, 90)])
def test_non_zero_lists_indices_in_row_major_order(shape, dtype):
    x = few_values(shape, dtype)
    check("NonZero", [x], np.int64(np.nonzero(x)))


def test_non_zero_of_special_floats_and_of_a_scalar():
    check("NonZero", [floats(-0.0, np.nan, 1e-45, 0, -np.inf)], ints([1, 2, 4]))
    check("NonZero", [np.float32(2)], np.zeros((0, 1), np.int64))
    check("NonZero", [np.float32(0)], np.zeros((0, 0), np.int64))


@pytest.mark.parametrize("axis", [None, 0, 1, -1])
@pytest.mark.parametrize("condition", [[], [0, 0], [1, 0, 1], [0, 1, 1, 0, 0, 0]])
def test_compress_takes_a_condition_of_any_length(condition, axis):
    x, attributes = noise(3, 4, 3), {} if axis is None else {"axis": axis}
    check("Compress", [x, np.array(condition, bool)], np.compress(condition, x, axis), **attributes)


def test_compress_refuses_a_position_past_the_axis():
    check_refused("Compress", [noise(2), np.array([0, 0, 1], bool)], "position 2 of an axis of size 2")
    check_refused("Compress", [noise(2), np.ones((1, 2), bool)], "expected rank 1")


@pytest.mark.parametrize("dtype", [bool, np.int8, np.int64, np.uint64, np.float16, np.float32])
@pytest.mark.parametrize(("shape", "axis"), [((6, 7), None), ((0,), None), ((40, 2), 0), ((2, 90, 2), -2)])
@pytest.mark.parametrize("ordered", [0, 1])
def test_unique_gives_values_first_positions_inverse_and_counts(shape, axis, dtype, ordered):
    x, attributes = few_values(shape, dtype), {} if axis is None else {"axis": axis}
    values, firsts, inverse, counts = np.unique(x, True, True, True, axis=axis)
    order = np.arange(len(firsts)) if ordered else np.argsort(firsts)
    expected = [values.take(order, axis), firsts[order], np.argsort(order)[inverse.ravel()], counts[order]]
    for count in (1, 4):
        check("Unique", [x], *expected[:count], sorted=ordered, **attributes)


def test_unique_joins_both_zeros_and_all_nans():
    x = floats(np.nan, 0, -np.inf, -0.0, -np.nan, -2)
    check("Unique", [x], floats(-np.inf, -2, 0, np.nan), ints(2, 5, 1, 0), ints(3, 2, 0, 2, 3, 1))


def overlap(a, b):
    shared = np.prod(np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0))
    return shared and shared / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared)


def suppress(boxes, scores, most, threshold, floor):
    rows = []
    for sample, kind in np.ndindex(scores.shape[:2]):
        kept = []
        for i in np.argsort(-scores[sample, kind], kind="stable"):
            hidden = any(overlap(boxes[sample, i], boxes[sample, j]) > threshold for j in kept)
            if len(kept) < most and scores[sample, kind, i] > floor and not hidden:
                kept.append(i)
        rows += [(sample, kind, i) for i in kept]
    return np.array(rows, np.int64).reshape(-1, 3)


@pytest.mark.parametrize(
    ("most", "threshold", "floor"), [(2**62, 0.25, 0), (3, 0.5, 4), (9, 0, -9), (0, 1, 0)]
)
def test_suppression_keeps_the_best_of_each_class(most, threshold, floor):
    """Whole numbers make ties in score and in overlap common, and some boxes have no area."""
    rng = np.random.default_rng(1)
    low, sizes = rng.integers(0, 8, (2, 2, 60, 2)).astype(np.float32)
    scores = rng.integers(-3, 9, (2, 3, 60)).astype(np.float32)
    corners = np.concatenate([low, low + sizes], -1)
    expected = suppress(corners, scores, most, threshold, floor)
    rest = [scores, ints(most), floats(threshold), floats(floor)]
    check("NonMaxSuppression", [corners, *rest], expected)
    check("NonMaxSuppression", [corners[..., [2, 1, 0, 3]], *rest], expected)
    centred = np.concatenate([low + sizes / 2, sizes], -1)
    check("NonMaxSuppression", [centred, *rest], expected, center_point_box=1)


def test_suppression_of_nothing_and_of_wrong_shapes():
    none = np.zeros((0, 3), np.int64)
    check("NonMaxSuppression", [noise(1, 0, 4), noise(1, 2, 0), ints(5)], none)
    check("NonMaxSuppression", [noise(1, 3, 4), noise(1, 2, 3)], none)
    check("NonMaxSuppression", [noise(1, 2, 4), floats([[np.nan, -np.inf]]), ints(5)], ints([0, 0, 1]))
    check_refused("NonMaxSuppression", [noise(1, 3, 5), noise(1, 2, 3)], "the boxes have shape")
    check_refused("NonMaxSuppression", [noise(1, 3, 4), noise(1, 2, 4)], "the scores have shape")
    check_refused(
        "NonMaxSuppression", [noise(1, 3, 4), noise(1, 2, 3), ints(1), floats(2)], "expected 0 to 1"
    )


def test_a_selection_shapes_what_follows():
    nodes = [
        helper.make_node("NonZero", ["x"], ["indices"]),
        helper.make_node("Transpose", ["indices"], ["rows"]),
        helper.make_node("GatherND", ["x", "rows"], ["values"]),
        helper.make_node("Softmax", ["values"], ["y"]),
    ]
    x = few_values((5, 6), np.float32)
    (y,) = run_graph(nodes, {"x": x}, {}, ["y"])
    np.testing.assert_allclose(y, np.exp(x[x != 0]) / np.exp(x[x != 0]).sum(), rtol=1e-5)


def test_new_elements_of_the_same_count_need_no_new_plan(tmp_path):
    model = plait.load(encode("(float[n] x) => (y) { r = Relu(x) i = NonZero(r) y = Gather(x, i) }"))
    x = noise(5000)
    model.run({"x": x})
    with plait.trace(tmp_path / "run.json"):
        assert model.run({"x": x[::-1]})["y"][0].tolist() == x[x > 0][::-1].tolist()
    names = [event["name"] for event in json.loads((tmp_path / "run.json").read_text())["traceEvents"]]
    assert "NonZero" in names
    assert "specialise" not in names
