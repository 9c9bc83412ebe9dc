"""The rarer forms of com.microsoft's attention. Where onnxruntime's CPU kernel refuses one, the expected
values come from its plain form."""

import functools

import numpy as np
import pytest
from peer import Case, draws
from single_node import WAYS

import plait

microsoft = functools.partial(Case, domain="com.microsoft", opset=21)
multi_head = functools.partial(microsoft, "MultiHeadAttention", num_heads=2)
packed = functools.partial(microsoft, "Attention", num_heads=2)


@pytest.mark.parametrize("unidirectional", [0, 1])
def test_the_scores_are_an_output(unidirectional):
    draw, mask = draws(0), np.int32([[1, 0, 1], [1, 1, 1]])
    inputs = [draw(2, 3, 8), draw(2, 3, 8), draw(2, 3, 8), draw(24), mask, draw(1, 2, 3, 3)]
    multi_head(inputs, 4, unidirectional=unidirectional).check_against_onnxruntime()


def with_fixed_cache(steps, filled, beams=None):
    draw = draws(1)
    fresh = [draw(4, steps, 8) for _ in range(3)]
    cache = [draw(4, 2, 6, 4), draw(4, 2, 6, 4), np.int32([filled]), beams]
    return multi_head([*fresh, draw(24), None, None, *cache], 4, unidirectional=1)


@pytest.mark.parametrize(("steps", "filled"), [(1, 2), (3, 0), (1, 5), (2, 3)])
def test_a_cache_of_fixed_capacity(steps, filled):
    with_fixed_cache(steps, filled).check_against_onnxruntime()


def test_a_cache_that_beams_share():
    beams = np.random.default_rng(0).integers(0, 2, (2, 2, 6), np.int32)
    with_fixed_cache(1, 4, beams).check_against_onnxruntime()


def test_packed_queries_keys_and_values():
    draw = draws(2)
    three, bias, query = draw(2, 3, 2, 3, 4), draw(24), draw(2, 5, 8)
    q, k, v = (three[:, :, :, i].reshape(2, 3, 8) for i in range(3))
    multi_head([three, None, None, bias]).check(*multi_head([q, k, v, bias]).run_onnxruntime())
    multi_head([query, three[:, :, :, 1:]]).check(*multi_head([query, k, v]).run_onnxruntime())


def test_a_mask_for_the_longest_sequence():
    draw = draws(3)
    mask, inputs, past = (
        np.int32(draw(2, 1, 7, 7) > 0),
        [draw(2, 2, 8), draw(8, 24), draw(24)],
        draw(2, 2, 2, 3, 4),
    )
    mask[..., 0] = 1
    expected = packed([*inputs, mask[:, 0, 3:5, :5], past], 2).run_onnxruntime()
    packed([*inputs, mask, past], 2).check(*expected)


def test_past_and_present_share_a_buffer():
    draw = draws(4)
    inputs, cache = [draw(2, 2, 8), draw(8, 24) / 2, draw(24), None], draw(2, 2, 2, 7, 4)
    y, present = packed([*inputs, cache[..., :3, :]], 2, unidirectional=1).run_onnxruntime()
    case = packed([*inputs, cache, None, np.int32([3])], 2, unidirectional=1, past_present_share_buffer=1)
    case.check(y, np.concatenate([present, cache[..., 5:, :]], 3))


@pytest.mark.parametrize("turned", [0, 4])
def test_rotation_inside_attention(turned):
    draw, pairs = draws(5), (turned or 8) // 2
    x, weights, past = draw(2, 3, 8), draw(8, 48) / 2, draw(2, 2, 2, 4, 8)
    parts = (x @ weights).reshape(2, 3, 3, 2, 8)
    turns = np.exp(1j * np.outer(4 + np.arange(3), 10000 ** -(np.arange(pairs) / pairs)))[:, None, None]
    rotated = (parts[:, :, :2, :, :pairs] + 1j * parts[:, :, :2, :, pairs : 2 * pairs]) * turns
    parts[:, :, :2, :, : 2 * pairs] = np.concatenate([rotated.real, rotated.imag], -1)
    plain = [*(parts[:, :, i].reshape(2, 3, 16) for i in range(3)), None, None, None, *past]
    y, *present = multi_head(plain, 3).run_onnxruntime()
    case = packed([x, weights, None, None, past], 2, do_rotary=1, rotary_embedding_dim=turned)
    case.check(y, np.stack(present))


@pytest.mark.parametrize("is_bidirectional", [0, 1])
def test_relative_position_bias(is_bidirectional):
    by_head, count = draws(6)(3, 16), 8 if is_bidirectional else 16

    def bucket(ahead):
        distance, exact = abs(ahead) if is_bidirectional else max(-ahead, 0), count // 2
        if distance >= exact:
            distance = min(exact + int(np.log(distance / exact) / np.log(21 / exact) * exact), count - 1)
        return distance + (count if is_bidirectional and ahead > 0 else 0)

    buckets = [[bucket(key - query) for key in range(30)] for query in range(30)]
    inputs = [by_head.reshape(16, 3), np.int64(30), np.int64(30)]
    case = microsoft("RelativePositionBias", inputs, max_distance=21, is_bidirectional=is_bidirectional)
    case.check(by_head[None][:, :, buckets], ways=[way for way, (_, fixed, _) in WAYS.items() if fixed])


def grouped(q, k, more=(), outputs=3, **attributes):
    draw = draws(7)
    inputs = [q, k, draw(1, 3, 32), draw(1, 2, 6, 16), draw(1, 2, 6, 16), np.int32([4]), np.int32(5), *more]
    return microsoft("GroupQueryAttention", inputs, outputs, num_heads=4, kv_num_heads=2, **attributes)


@pytest.mark.parametrize("qk_output", [1, 2])
@pytest.mark.parametrize(
    "form",
    [
        {},
        {"more": (None, None, None, draws(8)(1, 4, 3, 5)), "local_window_size": 2, "softcap": 1.5},
        {"more": (None, None, None, None, np.float32([0, 1, -2, 3])), "scale": 0.5},
    ],
)
def test_the_scores_of_grouped_attention_are_an_output(form, qk_output):
    draw = draws(9)
    grouped(
        draw(1, 3, 64), draw(1, 3, 32), outputs=4, qk_output=qk_output, **form
    ).check_against_onnxruntime()


def test_grouped_attention_normalises_each_head_before_it_turns():
    draw = draws(10)
    q, k, scales, tables = draw(1, 3, 64), draw(1, 3, 32), [draw(16), draw(16)], [draw(9, 8), draw(9, 8)]

    def normalised(x, scale, epsilon):
        heads = x.reshape(-1, 16)
        return (heads / np.sqrt((heads**2).mean(1, keepdims=True) + epsilon) * scale).reshape(x.shape)

    plain = grouped(normalised(q, scales[0], 0.1), normalised(k, scales[1], 0.5), tables, do_rotary=1)
    case = grouped(
        q, k, [*tables, *[None] * 5, *scales], do_rotary=1, qk_norm_epsilon=0.1, k_norm_epsilon=0.5
    )
    case.check(*plain.run_onnxruntime())


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (with_fixed_cache(2, 5), "negative size -1"),
        (with_fixed_cache(1, -3), "negative size -3"),
        (with_fixed_cache(1, 2, np.full((2, 2, 6), 2, np.int32)), "index 2"),
        (multi_head([np.zeros((1, 2, 2, 2, 4), np.float32)]), "expected 2 heads of 3 parts|add up to 3"),
    ],
)
def test_inputs_that_do_not_fit_are_refused(case, message):
    for way in WAYS:
        with pytest.raises((plait.InputError, plait.ModelError), match=message):
            case.run(way)
