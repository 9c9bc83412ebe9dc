"""A tiny decoder with a key-value cache and tied weights: its past starts empty and grows with each token."""

import numpy as np
import onnxruntime
import pytest

import plait
from bench.loops import decode
from graphs import encode, normal

WORDS, HEADS, HEAD_SIZE, LONGEST = 101, 2, 12, 64
WIDTH = HEADS * HEAD_SIZE
KEYS, VALUES = "past_key_values_key", "past_key_values_value"

DECODER = encode(
    f"""(int64[batch, new] input_ids, int64[batch, total] attention_mask, int64[batch, new] position_ids,
         float[batch, {HEADS}, past, {HEAD_SIZE}] {KEYS}, float[batch, {HEADS}, past, {HEAD_SIZE}] {VALUES})
        => (float[batch, new, {WORDS}] logits, float[batch, {HEADS}, total, {HEAD_SIZE}] keys,
            float[batch, {HEADS}, total, {HEAD_SIZE}] values) {{
        words = Gather(table, input_ids)
        places = Gather(place_table, position_ids)
        embedded = Add(words, places)
        projected = MatMul(embedded, projection)
        split = Reshape(projected, by_head)
        heads = Transpose<perm = [0, 2, 1, 3]>(split)
        queries, new_keys, new_values = Split<axis = 1, num_outputs = 3>(heads)
        keys = Concat<axis = 2>({KEYS}, new_keys)
        values = Concat<axis = 2>({VALUES}, new_values)

        past = Shape<start = 2, end = 3>({KEYS})
        total = Shape<start = 2, end = 3>(keys)
        ends = Concat<axis = 0>(total, total)
        starts = Concat<axis = 0>(past, zero)
        causal = Slice(triangle, starts, ends)
        wanted = Cast<to = 9>(attention_mask)
        wanted_by_all = Unsqueeze(wanted, middle)
        visible = And(causal, wanted_by_all)
        bias = Where(visible, nothing, lowest)

        turned = Transpose<perm = [0, 1, 3, 2]>(keys)
        scores = MatMul(queries, turned)
        masked = Add(scores, bias)
        weights = Softmax(masked)
        mixed = MatMul(weights, values)
        side_by_side = Transpose<perm = [0, 2, 1, 3]>(mixed)
        joined = Reshape(side_by_side, by_token)
        sum = Add(joined, places)
        normalised = LayerNormalization(sum, scale)
        tied = Transpose(table)
        logits = MatMul(normalised, tied)
    }}""",
    table=normal(WORDS, WIDTH),
    place_table=normal(LONGEST, WIDTH, seed=1),
    projection=normal(WIDTH, 3 * WIDTH, seed=2) / 8,
    scale=normal(WIDTH, seed=3),
    triangle=np.tri(LONGEST, dtype=bool),
    by_head=np.int64([0, 0, 3 * HEADS, HEAD_SIZE]),
    by_token=np.int64([0, 0, WIDTH]),
    zero=np.int64([0]),
    middle=np.int64([1, 2]),
    nothing=np.array(0, np.float32),
    lowest=np.array(-1e30, np.float32),
)


def prompt(tokens):
    tokens = np.int64(tokens)
    empty = np.zeros((len(tokens), HEADS, 0, HEAD_SIZE), np.float32)
    positions = np.broadcast_to(np.arange(tokens.shape[1]), tokens.shape).copy()
    inputs = {"input_ids": tokens, "attention_mask": np.int64(tokens != 0), "position_ids": positions}
    return inputs | {KEYS: empty, VALUES: empty}


def session_of(**options):
    model = plait.load(DECODER, **options)
    return lambda inputs: list(model.run(inputs).values())


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize(
    "tokens", [[[7]], [[5, 100, 3, 42], [0, 0, 9, 1]]], ids=["one token", "padded batch"]
)
def test_decodes_the_same_tokens_as_onnxruntime(tokens, optimize):
    session = onnxruntime.InferenceSession(DECODER)
    expected = decode(lambda inputs: session.run(None, inputs), prompt(tokens))
    found = decode(session_of(optimize=optimize), prompt(tokens))
    np.testing.assert_allclose(found, expected, atol=1e-4)
    assert found.argmax(axis=-1).tolist() == expected.argmax(axis=-1).tolist()
    assert len(set(found[0].argmax(axis=-1))) > 10


def test_the_cache_gives_what_the_whole_text_would():
    session = session_of()
    scores = decode(session, prompt([[7, 8]]), count=9)
    whole = session(prompt([[7, 8, *scores[0, :-1].argmax(axis=-1)]]))[0]
    np.testing.assert_allclose(scores, whole[:, 1:], atol=1e-4)


@pytest.mark.parametrize("token", [WORDS, -WORDS - 1])
def test_a_token_outside_the_tied_table_is_an_error(token):
    with pytest.raises(plait.InputError, match=f"index {token} is out of range for an axis of size {WORDS}"):
        session_of()(prompt([[1, token]]))


def test_a_growing_cache_reuses_its_memory_and_spoils_no_output_that_is_held():
    model = plait.load(
        encode("(float[n] past, float[m] new) => (float[k] y) { y = Concat<axis = 0>(past, new) }")
    )
    caches, addresses = [normal(300_000)], set()
    for step in range(40):
        cache = model.run({"past": caches[-1], "new": np.float32([step])})["y"]
        addresses.add(cache.ctypes.data)
        caches = [*caches[-2:], cache]
        for age, held in enumerate(reversed(caches)):
            assert held[300_000:].tolist() == list(range(step + 1 - age))
    np.testing.assert_array_equal(caches[0][:300_000], normal(300_000))
    assert len(addresses) == 4
