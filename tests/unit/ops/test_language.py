"""The operators of language models, against onnxruntime, which defines them."""

import functools

import numpy as np
import onnxruntime
import pytest
from peer import Case, draws
from single_node import WAYS

import plait

microsoft = functools.partial(Case, domain="com.microsoft", opset=21)


def random_bytes(*shape):
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8)


def test_rms_norms():
    draw = draws(0)
    Case("SimplifiedLayerNormalization", [draw(2, 3, 20), draw(20)], epsilon=0.1).check_against_onnxruntime()
    for bias in [[], [draw(20)]]:
        inputs = [draw(2, 3, 20), draw(2, 3, 20), draw(20), *bias]
        case = microsoft("SkipSimplifiedLayerNormalization", inputs, [True, False, False, True], epsilon=0.1)
        case.check_against_onnxruntime()


def block_product(bits, block, depth, zeros=None, groups=None, **attributes):
    draw, columns, blocks = draws(1), 19, -(-depth // block)
    points = {
        None: None,
        "packed": random_bytes(columns, -(-blocks * bits // 8)),
        "floats": 2 ** (bits - 1) + draw(columns, blocks),
    }[zeros]
    weights, scales = random_bytes(columns, blocks, block * bits // 8), draw(columns, blocks) / 2**bits / 4
    inputs = [draw(2, 3, depth), weights, scales, points, groups, draw(columns)]
    return microsoft("MatMulNBits", inputs, K=depth, N=columns, bits=bits, block_size=block, **attributes)


@pytest.mark.parametrize("zeros", [None, "packed"])
@pytest.mark.parametrize(("block", "depth"), [(16, 48), (32, 96), (32, 70), (64, 64), (128, 300), (256, 256)])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_block_product(bits, block, depth, zeros):
    block_product(bits, block, depth, zeros).check_against_onnxruntime()


def test_block_product_with_float_zero_points_or_reordered_groups():
    block_product(4, 32, 96, "floats").check_against_onnxruntime()
    groups = np.random.default_rng(0).permutation(np.arange(96, dtype=np.int32) // 32)
    block_product(4, 32, 96, groups=groups).check_against_onnxruntime()


def test_the_input_is_rounded_only_where_that_is_allowed(monkeypatch):
    monkeypatch.setenv("PLAIT_SIMD", "+plain")
    (exact,) = block_product(4, 32, 96).run("reference kernels")

    def error(precision="highest", **attributes):
        model, feeds = block_product(4, 32, 96, **attributes).build(1)
        found = plait.load(model, precision=precision).run(feeds)["out0"]
        return np.linalg.norm(found - exact) / np.linalg.norm(exact)

    assert max(error(), error(accuracy_level=1), error("high")) < 1e-6
    assert 1e-4 < error(accuracy_level=4) == error("medium") < 1e-2


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_gather_from_blocks(bits, has_zeros):
    zeros = [random_bytes(7, bits // 2)] if has_zeros else []
    inputs = [random_bytes(7, 8 * bits), np.int64([[6, 0], [-2, 3]]), draws(2)(7, 4), *zeros]
    microsoft("GatherBlockQuantized", inputs, bits=bits, block_size=16).check_against_onnxruntime()


def angles(pairs, positions=20):
    turns = draws(3)(positions, pairs)
    return np.cos(turns), np.sin(turns)


@pytest.mark.parametrize("positions", [np.int64([4]), np.int64([[3, 1, 7], [0, 19, 2]])])
@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize(
    ("shape", "pairs", "attributes"),
    [
        ((2, 3, 32), 8, {}),
        ((2, 4, 3, 16), 8, {}),
        ((2, 3, 32), 4, {"num_heads": 2, "rotary_embedding_dim": 8}),
    ],
)
def test_rotary_embedding(shape, pairs, attributes, interleaved, positions):
    inputs = [draws(4)(*shape), positions, *angles(pairs)]
    microsoft("RotaryEmbedding", inputs, interleaved=interleaved, **attributes).check_against_onnxruntime()


def grouped_attention(lengths, steps, past=None, packed=False, more=(), **attributes):
    """4 heads of queries share 2 of keys, each of 16 elements. `lengths` count the new keys too."""
    draw, batch = draws(5), len(lengths)
    total = max(lengths) if past is not None else steps
    fresh = [draw(batch, steps, 128), None, None] if packed else [draw(batch, steps, n) for n in (64, 32, 32)]
    cache = [draw(batch, 2, past, 16) if past is not None else None for _ in range(2)]
    inputs = [*fresh, *cache, np.int32(lengths) - 1, np.int32(total), *more]
    return microsoft("GroupQueryAttention", inputs, 3, num_heads=4, kv_num_heads=2, **attributes)


STAGES = {
    "a prompt": ([5, 5], 5),
    "a prompt with an empty past": ([5], 5, 0),
    "a token": ([7, 7], 1, 6),
    "tokens of samples that differ in length": ([7, 3], 1, 6),
    "a further chunk": ([9], 3, 6),
    "a cache with room to spare": ([7, 4], 1, 12),
}


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize(
    "form",
    [
        {},
        {"packed": True, "more": angles(8), "do_rotary": 1},
        {"more": angles(8), "do_rotary": 1, "rotary_interleaved": 1, "scale": 0.5},
        {"local_window_size": 2},
        {"softcap": 1.5},
        {"smooth_softmax": 1},
        {"more": (None, None, None, None, np.float32([0, 1, -2, 3]))},
        {"causal": 0},
    ],
)
def test_grouped_attention(stage, form):
    grouped_attention(*STAGES[stage], **form).check_against_onnxruntime()


@pytest.mark.parametrize(("total", "steps"), [(3, 3), (9, 9), (6, 1), (7, 1), (11, 1), (16, 8)])
@pytest.mark.parametrize("capacity", [3, 6])
def test_grouped_attention_with_a_cache_that_evicts(total, steps, capacity):
    case = grouped_attention(
        [total], steps, capacity, more=angles(8), do_rotary=1, local_window_size=3, sliding_window_cache=1
    )
    model, feeds = case.build()
    expected = onnxruntime.InferenceSession(model).run(None, feeds)
    held = total
    while held > capacity:
        held -= capacity - 2
    for cache in expected[1:]:
        cache[:, :, held:] = 0  # which the operator leaves open
    case.check(*expected)


def test_grouped_attention_with_positions_and_a_bias():
    for stage, shape in [("a token", (2, 1, 1, 7)), ("a further chunk", (1, 4, 3, 9))]:
        positions = np.random.default_rng(0).integers(0, 20, (shape[0], shape[2]))
        more = *angles(8), positions, draws(6)(*shape)
        grouped_attention(*STAGES[stage], more=more, do_rotary=1, softcap=3.0).check_against_onnxruntime()


def test_padding_behind_a_prompt_changes_none_of_its_tokens():
    padded = grouped_attention([5, 3], 5, packed=True, more=angles(8), do_rotary=1)
    alone = grouped_attention([3], 3, packed=True, more=angles(8), do_rotary=1)
    alone.values["in0"] = padded.values["in0"][1:, :3]
    for way in WAYS:
        np.testing.assert_array_equal(padded.run(way)[0][1:, :3], alone.run(way)[0])


@pytest.mark.parametrize(
    ("case", "changed", "message"),
    [
        (
            grouped_attention([7], 1, 6),
            {"in5": np.int32([7])},
            "last key is at position 7, but the total length is 7",
        ),
        (grouped_attention([7], 1, 3), {}, "needs 6 past keys, but the past has 3"),
        (
            grouped_attention([7], 1, 6, more=angles(8, 6), do_rotary=1),
            {},
            "position 6, but the rotary tables have 6",
        ),
        (
            block_product(4, 32, 96),
            {"in2": np.zeros(56, np.float32)},
            "scales has shape .56.; expected 57 elements",
        ),
        (
            block_product(4, 32, 96, groups=np.full(96, 3, np.int32)),
            {},
            "g_idx names the block 3, and there are 3",
        ),
    ],
)
def test_inputs_that_do_not_fit_are_named(case, changed, message):
    case.values |= changed
    for way in WAYS:
        with pytest.raises((plait.InputError, plait.ModelError), match=message):
            case.run(way)
