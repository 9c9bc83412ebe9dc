"""Forms that exporters write, on which ONNX's text is silent or was corrected. onnxruntime runs them all."""

import numpy as np
import onnxruntime
import pytest
from onnx import helper
from peer import Case, draws
from single_node import check, check_refused, counting, floats, ints, noise, run_graph

import plait
from graphs import build


def run_in_both(graph, feeds, opset=20, **weights):
    model = build(graph, **weights)
    model.opset_import[0].version = opset
    data = model.SerializeToString()
    expected = onnxruntime.InferenceSession(data).run(None, feeds)
    for optimize in (False, True):
        for found, wanted in zip(
            plait.load(data, optimize=optimize).run(feeds).values(), expected, strict=True
        ):
            np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-5, strict=True)


def test_stft_of_a_signal_without_its_last_axis():
    Case("STFT", [noise(2, 40), np.int64(4), noise(16), np.int64(16)], opset=17).check_against_onnxruntime()


def test_an_attribute_that_begins_with_two_underscores_is_ignored():
    check("Neg", [floats(1, -2)], floats(-1, 2), __origin="layer1", __sizes=[1, 2])


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool", "LpPool"])
@pytest.mark.parametrize("mode", ["VALID", "SAME_UPPER", "SAME_LOWER"])
def test_a_pools_auto_pad_wins_over_its_pads(op, mode):
    window = {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 0, 2, 1], "auto_pad": mode}
    Case(op, [noise(1, 2, 7, 6)], **window).check_against_onnxruntime()


def test_squeeze_may_name_an_axis_twice():
    check("Squeeze", [counting(1, 3, 1), ints(0, -3, 2, 0)], counting(3))


def test_expand_takes_a_scalar_for_one_size():
    check("Expand", [floats(7), np.int64(3)], floats(7, 7, 7))


@pytest.mark.parametrize("empty", [(0,), (0, 5), (0, 0)])
@pytest.mark.parametrize("place", range(3))
def test_concat_passes_over_an_empty_tensor_of_another_shape(empty, place):
    parts = [counting(2, 3), noise(1, 3)]
    check("Concat", [*parts[:place], noise(*empty), *parts[place:]], np.concatenate(parts), axis=0)


def test_concat_refuses_an_empty_tensor_that_would_lengthen_the_result():
    check_refused("Concat", [counting(2, 3), counting(4, 0)], "cannot join", axis=0)


def test_the_shape_of_a_concat_is_not_taken_from_a_part_that_turns_out_empty():
    nodes = [
        helper.make_node("Relu", ["new"], ["positive"]),
        helper.make_node("Concat", ["past", "positive"], ["all"], axis=1),
        helper.make_node("Shape", ["past"], ["before"], end=1),
        helper.make_node("Shape", ["all"], ["after"], end=1),
    ]
    feeds = {"past": noise(0, 0), "new": counting(2, 3)}
    joined, before, after = run_graph(nodes, feeds, {}, ["all", "before", "after"])
    assert (joined.tolist(), before, after) == (counting(2, 3).tolist(), 0, 2)


@pytest.mark.parametrize(("kernel", "stride", "pad"), [(3, 2, 1), (5, 2, 2), (1, 2, 0), (3, 1, 1)])
def test_the_shape_of_a_ceil_mode_pool_of_a_doubled_size(kernel, stride, pad):
    window = f"kernel_shape = [{kernel}], strides = [{stride}], pads = [{pad}, {pad}], ceil_mode = 1"
    graph = f"""(float[1, 2, n] x) => (int64[3] before, int64[3] after) {{
        before = Shape(x)
        twice = Concat<axis = 2>(x, x)
        pooled = MaxPool<{window}>(twice)
        after = Shape(pooled)
    }}"""
    run_in_both(graph, {"x": noise(1, 2, 5)}, opset=22)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("scale", [0.5, 0.7, 1.5])
def test_aligned_corners_stay_aligned_under_a_scale_that_gives_no_whole_size(mode, scale):
    inputs = [noise(1, 2, 7, 9), None, floats(1, 1, scale, scale)]
    Case(
        "Resize", inputs, opset=19, mode=mode, coordinate_transformation_mode="align_corners"
    ).check_against_onnxruntime()


@pytest.mark.parametrize("scales", [(0.6, 0.6), (0.6, 1.7), (1.7, 2.5)])
def test_resize_10_rounds_by_the_scale_even_if_a_run_computes_that(scales):
    Case("Resize", [noise(1, 1, 7, 9), floats(1, 1, *scales)], opset=10).check_against_onnxruntime()


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("aligned", [0, 1])
def test_bicubic_sampling_pads_each_tap(padding, aligned):
    inputs = [noise(1, 2, 4, 5), noise(1, 6, 6, 2) * 1.2]
    Case(
        "GridSample", inputs, mode="cubic", padding_mode=padding, align_corners=aligned
    ).check_against_onnxruntime()


def test_max_unpool_counts_its_indices_through_the_given_shape():
    expected = np.zeros((1, 2, 5, 5), np.float32)
    indices = ints(6, 8, 16, 23, 25, 29, 41, 49).reshape(1, 2, 2, 2)
    expected.flat[indices] = values = noise(1, 2, 2, 2)
    check("MaxUnpool", [values, indices, ints(1, 2, 5, 5)], expected, kernel_shape=[2, 2], strides=[2, 2])


@pytest.mark.parametrize("pad", [0, 1])
@pytest.mark.parametrize("counts", [0, 1])
def test_quantized_average_pool_in_ceil_mode(pad, counts):
    x = (counting(1, 2, 4, 6) % 7 * 36).astype(np.uint8)
    scale, zero = np.float32(0.5), np.uint8(0)
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [pad] * 4, "ceil_mode": 1}
    inputs = [x, scale, zero, scale, zero]
    Case(
        "QLinearAveragePool", inputs, domain="com.microsoft", count_include_pad=counts, **window
    ).check_against_onnxruntime()


def test_hamming_window_keeps_its_old_coefficients_before_opset_29():
    expected = 25 / 46 - 21 / 46 * np.cos(2 * np.pi * np.arange(8) / 8)
    Case("HammingWindow", [np.int64(8)], opset=28).check(expected.astype(np.float32))


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.uint64, np.float64])
def test_a_scattered_mean_does_not_overflow(dtype):
    limits = np.finfo(dtype) if dtype == np.float64 else np.iinfo(dtype)
    data, updates = np.array([limits.max, limits.min, 3], dtype), np.array([limits.max, limits.min, 4], dtype)
    expected = np.array([limits.max, limits.min, 3.5 if dtype == np.float64 else 3], dtype)
    check("ScatterElements", [data, ints(0, 1, 2), updates], expected, reduction="mean")


def attend(q, k, v, sees):
    weights = np.where(sees, np.exp(q.astype(float) @ k.swapaxes(-1, -2) / np.sqrt(q.shape[-1])), 0)
    return (weights / np.maximum(weights.sum(-1, keepdims=True), 1e-300) @ v).astype(np.float32)


@pytest.mark.parametrize("queries", [1, 5])
def test_attention_gives_zeros_to_a_query_that_sees_no_key_but_passes_a_real_nan_on(queries):
    draw = draws(0)
    q, k, v = draw(3, 4, queries, 8), draw(3, 2, 6, 8), draw(3, 2, 6, 8)
    sees = draw(3, 1, queries, 6) > -1
    sees[1, :, 0] = False
    q[2, 0, 0, 0] = np.nan
    expected = attend(q, k.repeat(2, 1), v.repeat(2, 1), sees)
    check("Attention", [q, k, v, sees], expected)
    check("Attention", [q, k, v, np.where(sees, 0, -np.inf).astype(np.float32)], expected)


@pytest.mark.parametrize("queries", [1, 2, 6])
def test_microsofts_causal_queries_are_the_last_of_the_keys(queries):
    draw = draws(1)
    q, k, v = draw(2, queries, 8), draw(2, 6, 8), draw(2, 6, 8)
    case = Case("MultiHeadAttention", [q, k, v], domain="com.microsoft", num_heads=1, unidirectional=1)
    case.check(attend(q, k, v, np.tri(queries, 6, 6 - queries, bool)))


def test_microsofts_attention_gives_zeros_to_a_query_that_sees_no_key():
    draw = draws(2)
    q, k, v = draw(2, 4, 8), draw(2, 4, 8), draw(2, 4, 8)
    real = np.int32([[1, 1, 1, 1], [0, 0, 1, 1]])
    sees = np.tri(4, dtype=bool) & (real[:, None] == 1)
    options = {"domain": "com.microsoft", "num_heads": 1}
    expected = attend(q, k, v, sees)
    bias = np.where(sees[:, None], 0, -np.inf).astype(np.float32)
    Case("MultiHeadAttention", [q, k, v, None, None, bias], **options).check(expected)
    options |= {"unidirectional": 1, "mask_filter_value": -np.inf}
    Case("MultiHeadAttention", [q, k, v, None, real], **options).check(expected)
