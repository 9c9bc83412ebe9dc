"""The operators of the domain com.microsoft, against onnxruntime, which defines them."""

import functools

import numpy as np
import pytest
from peer import Case, draws

import plait

microsoft = functools.partial(Case, domain="com.microsoft", opset=17)

SEEN = np.int32([[1, 1, 1, 0, 0], [1, 0, 1, 1, 1], [0, 0, 0, 0, 1]])
MASKS = {
    "none": None,
    "ends": np.int32([5, 2, 4]),
    "ends and starts": np.int32([5, 2, 4, 1, 0, 3]),
    "keys": SEEN,
    "queries and keys": SEEN[:, None] | np.eye(5, dtype=np.int32),
}


@pytest.mark.parametrize(
    ("op", "count"), [("Gelu", 1), ("BiasGelu", 2), ("FastGelu", 1), ("FastGelu", 2), ("QuickGelu", 1)]
)
def test_gelu(op, count):
    draw = draws(0)
    microsoft(op, [3 * draw(2, 3, 20), draw(20)][:count]).check_against_onnxruntime()


@pytest.mark.parametrize(
    ("shapes", "attributes"),
    [
        ([(2, 3, 4), (4, 5)], {"alpha": 0.5}),
        ([(2, 4, 3), (2, 5, 4)], {"transA": 1, "transB": 1}),
        ([(3, 2, 6, 4), (4, 2, 6, 5)], {"transBatchA": 1, "transBatchB": 1}),
        ([(4, 2, 3), (5, 2, 4)], {"transBatchA": 1, "transBatchB": 1, "transA": 1, "transB": 1}),
        ([(4,), (5, 4)], {"transA": 1, "transB": 1, "alpha": -2.0}),
    ],
)
def test_fused_matmul(shapes, attributes):
    draw = draws(1)
    microsoft("FusedMatMul", [draw(*shape) for shape in shapes], **attributes).check_against_onnxruntime()


@pytest.mark.parametrize("skip", [(2, 3, 8), (1, 3, 8), (3, 8)])
@pytest.mark.parametrize(("count", "outputs"), [(3, 1), (5, [True, False, False, True])])
def test_skip_layer_normalization(skip, count, outputs):
    draw = draws(2)
    inputs = [draw(2, 3, 8), draw(*skip), draw(8), draw(8), draw(8)][:count]
    microsoft("SkipLayerNormalization", inputs, outputs, epsilon=0.01).check_against_onnxruntime()


@pytest.mark.parametrize("has_segments", [False, True])
@pytest.mark.parametrize(("mask", "positions"), [(None, None), (SEEN, np.int32([[6, 0, 2, 2, 1]]))])
def test_embed_layer_normalization(has_segments, mask, positions):
    draw, ids = draws(3), np.arange(15, dtype=np.int32).reshape(3, 5) % 11
    segment_ids, segments = (ids % 2, draw(2, 8)) if has_segments else (None, None)
    inputs = [ids, segment_ids, draw(11, 8), draw(7, 8), segments, draw(8), draw(8), mask, positions]
    microsoft("EmbedLayerNormalization", inputs, 3).check_against_onnxruntime()


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize(
    "attributes", [{}, {"scale": 0.3, "mask_filter_value": -2.0}, {"qkv_hidden_sizes": [6, 6, 12]}], ids=str
)
def test_attention(mask, attributes):
    draw = draws(4)
    inputs = [draw(3, 5, 7), draw(7, 24) / 2, draw(24), MASKS[mask], None, draw(1, 2, 5, 5)]
    microsoft("Attention", inputs, num_heads=2, **attributes).check_against_onnxruntime()


@pytest.mark.parametrize(("steps", "past"), [(5, 0), (2, 3), (1, 4)])
def test_unidirectional_attention_with_a_past(steps, past):
    draw = draws(5)
    inputs = [draw(2, steps, 8), draw(8, 24) / 2, draw(24), SEEN[:2], draw(2, 2, 2, past, 4)]
    microsoft("Attention", inputs, 2, num_heads=2, unidirectional=1).check_against_onnxruntime()


@pytest.mark.parametrize("mask", ["none", "ends", "keys", "queries and keys"])
def test_multi_head_attention(mask):
    draw = draws(6)
    inputs = [draw(3, 5, 8), draw(3, 5, 8), draw(3, 5, 6), draw(22), MASKS[mask], draw(3, 1, 5, 5)]
    microsoft("MultiHeadAttention", inputs, num_heads=2).check_against_onnxruntime()


def test_multi_head_attention_with_a_past():
    draw = draws(7)
    inputs = [draw(2, 2, 8), draw(2, 2, 8), draw(2, 2, 8), draw(24), SEEN[:2], None]
    inputs += [draw(2, 2, 3, 4), draw(2, 2, 3, 4)]
    microsoft("MultiHeadAttention", inputs, 3, num_heads=2, unidirectional=1).check_against_onnxruntime()


def test_multi_head_attention_over_cached_heads():
    draw = draws(8)
    inputs = [draw(2, 3, 8), draw(2, 2, 5, 4), draw(2, 2, 5, 4), draw(24)]
    microsoft("MultiHeadAttention", inputs, num_heads=2).check_against_onnxruntime()


def test_attention_of_an_empty_batch():
    draw = draws(9)
    inputs = [draw(0, 5, 8), draw(8, 24), draw(24), np.int32([])]
    microsoft("Attention", inputs, num_heads=2).check(draw(0, 5, 8))


def test_a_list_of_bounds_of_another_length_is_refused():
    draw = draws(10)
    with pytest.raises(plait.InputError, match="subject"):
        microsoft(
            "Attention", [draw(2, 5, 8), draw(8, 24), draw(24), np.ones(8, np.int32)], num_heads=2
        ).run()


@pytest.mark.parametrize(
    ("op", "attributes", "message"),
    [
        ("GroupQueryAttention", {"kv_num_heads": 1, "k_quant_type": "PER_TENSOR"}, "quantised cache"),
        ("LongformerAttention", {}, "com.microsoft"),
    ],
)
def test_other_forms_are_unsupported(op, attributes, message):
    with pytest.raises(plait.UnsupportedError, match=message):
        microsoft(op, [np.zeros((1, 2, 4), np.float32)], num_heads=2, **attributes).run()
