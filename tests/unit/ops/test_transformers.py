"""The standard's operators for language models, where ONNX's own cases leave off."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from peer import Case, draws
from single_node import WAYS, ints

import plait

# Their channels have to be known at load.
WITH_CONSTANT_WEIGHTS = [way for way, (fed_count, _, _) in WAYS.items() if fed_count is not None]


def check_against_reference(case, **options):
    model, feeds = case.build()
    case.check(*ReferenceEvaluator(model).run(None, feeds), **options)


def attention(q, k, v, bias=0):
    repeats = q.shape[1] // k.shape[1]
    scores = q @ k.repeat(repeats, 1).swapaxes(2, 3) / np.sqrt(q.shape[3]) + bias
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return np.float32(weights / weights.sum(-1, keepdims=True) @ v.repeat(repeats, 1))


@pytest.mark.parametrize("key_heads", [6, 2, 1])
@pytest.mark.parametrize("mask_shape", [(5,), (3, 5), (6, 3, 5), (2, 1, 1, 5), (2, 6, 3, 5)])
def test_attention_with_shared_heads_and_masks_of_every_rank(key_heads, mask_shape):
    draw = draws(0)
    inputs = [draw(2, 6, 3, 8), draw(2, key_heads, 5, 8), draw(2, key_heads, 5, 4), draw(*mask_shape)]
    Case("Attention", inputs, opset=24).check(attention(*inputs))


@pytest.mark.parametrize("past", [0, 4])
def test_causal_attention_with_a_past_and_a_boolean_mask(past):
    draw = draws(1)
    q, k, v = draw(1, 4, 3, 8), draw(1, 2, past + 3, 8), draw(1, 2, past + 3, 8)
    seen = np.arange(past + 3) != 1
    bias = np.where(seen & np.tri(3, past + 3, past, bool), 0, -np.inf)
    inputs = [q, k[:, :, past:], v[:, :, past:], seen[None], k[:, :, :past], v[:, :, :past]]
    Case("Attention", inputs, 3, opset=23, is_causal=1).check(attention(q, k, v, bias), k, v)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("steps", [1, 30])
def test_attention_in_a_window_of_a_padded_cache(steps, dtype):
    draw, ends = draws(6), ints(70, 41)
    q, k, v = draw(2, 4, steps, 8), draw(2, 2, 80, 8), draw(2, 2, 80, 4)
    distances = (ends[:, None] - steps + np.arange(steps))[:, None, :, None] - np.arange(80)
    seen = (distances <= 5) & (distances >= -2) & (np.arange(80) < ends[:, None, None, None])
    inputs = [dtype(q), dtype(k), dtype(v), None, None, None, ends]
    case = Case("Attention", inputs, opset=25, left_window_size=5, right_window_size=2)
    for way in WAYS:
        np.testing.assert_allclose(
            case.run(way)[0], attention(q, k, v, np.where(seen, 0, -np.inf)), atol=2e-6
        )


def test_causal_attention_needs_no_tensor_of_tokens_by_tokens():
    x = draws(7)(1, 1, 4096, 2)
    model, feeds = Case("Attention", [x, x, x], opset=23, is_causal=1).build()
    y = plait.load(model, memory_limit=8 << 20).run(feeds)["out0"]
    np.testing.assert_allclose(y[:, :, -1:], attention(x[:, :, -1:], x, x), atol=1e-6)


@pytest.mark.parametrize(("batch", "steps"), [(0, 3), (2, 0)])
def test_attention_of_no_queries(batch, steps):
    draw = draws(2)
    inputs = [draw(batch, steps, 8), draw(batch, 3, 4), draw(batch, 3, 6)]
    case = Case("Attention", inputs, opset=24, q_num_heads=2, kv_num_heads=1, is_causal=1)
    case.check(draw(batch, steps, 12))


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("rotary_embedding_dim", [0, 4, 8])
@pytest.mark.parametrize("shape", [(2, 3, 5, 8), (2, 5, 24), (2, 0, 24)])
def test_rotary_embedding(shape, rotary_embedding_dim, interleaved):
    draw, half = draws(3), (rotary_embedding_dim or 8) // 2
    positions = np.tile(ints(6, 0, 1, 1, 3), (2, 1))[:, : shape[-2]]
    inputs = [draw(*shape), draw(7, half), draw(7, half), positions]
    attributes = {"interleaved": interleaved, "rotary_embedding_dim": rotary_embedding_dim, "num_heads": 3}
    check_against_reference(Case("RotaryEmbedding", inputs, opset=23, **attributes))


@pytest.mark.parametrize("steps", [0, 3])
def test_linear_attention_with_values_wider_than_a_block(steps):
    draw = draws(4)
    inputs = [draw(2, steps, 12), draw(2, steps, 6) / 2, draw(2, steps, 600), draw(2, 2, 3, 300)]
    inputs += [-abs(draw(2, steps, 6)), draw(2, steps, 2)]
    check_against_reference(Case("LinearAttention", inputs, 2, opset=27, q_num_heads=4, kv_num_heads=2))


@pytest.mark.parametrize("steps", [0, 1, 6])
@pytest.mark.parametrize("taps", [1, 4])
def test_causal_convolution_carries_its_state(steps, taps):
    draw = draws(5)
    x, weights, bias, past = draw(2, 3, steps), draw(3, 1, taps), draw(3), draw(2, 3, taps - 1)
    joined = np.concatenate([past, x], 2)
    y = sum(joined[..., tap : tap + steps] * weights[..., tap] for tap in range(taps)) + bias[:, None]
    case = Case("CausalConvWithState", [x, weights, bias, past], 2, opset=27, activation="silu")
    case.check(y / (1 + np.exp(-y)), joined[..., steps:], ways=WITH_CONSTANT_WEIGHTS)


@pytest.mark.parametrize(
    ("op", "shapes", "attributes", "message"),
    [
        ("Attention", [(1, 2, 6)] * 3, {}, "q_num_heads"),
        ("Attention", [(1, 2, 6)] * 3, {"q_num_heads": 4, "kv_num_heads": 1}, "does not hold 4 heads"),
        ("Attention", [(1, 3, 2, 4), (1, 2, 2, 4), (1, 2, 2, 4)], {}, "3 heads of queries cannot share 2"),
        ("Attention", [(1, 1, 2, 4)] * 3 + [(2, 3)], {}, "cannot broadcast"),
        ("RotaryEmbedding", [(1, 1, 2, 8), (1, 2, 1), (1, 2, 1)], {}, "cannot reshape"),
        (
            "LinearAttention",
            [(1, 2, 4)] * 3,
            {"q_num_heads": 1, "kv_num_heads": 1},
            "needs the input 'decay'",
        ),
    ],
)
def test_refusals(op, shapes, attributes, message):
    case = Case(op, [np.zeros(shape, np.float32) for shape in shapes], opset=27, **attributes)
    with pytest.raises(plait.ModelError, match=f"subject.*{message}"):
        case.run("fixed sizes")
