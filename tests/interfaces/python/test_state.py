"""States, on caches that stay in place and on a recurrent memory."""

import copy
import json
import pickle
import threading

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

import plait
from graphs import encode, normal
from language import MODELS, SHAPES

LENGTHS = """
    sums = ReduceSum<keepdims = 0>(attention_mask, one)
    less = Sub(sums, one)
    lasts = Cast<to = 6>(less)
    width = Shape<start = 1>(attention_mask)
    total = Cast<to = 6>(width)"""


def attention(heads=4, shared=2, size=8, window=-1, is_narrow=False, lengths=LENGTHS, extra="one"):
    """One GroupQueryAttention on packed queries, keys and values. `extra` is a tensor to return besides."""
    width = (heads + 2 * shared) * size
    cache = f"float[b, {shared}, ?, {size}]"
    model = onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["": 18, "com.microsoft": 1]>
        layer (float[b, s, {width}] inputs_embeds, int64[b, t] attention_mask,
               {cache} past_key, {cache} past_value)
            => (float[b, s, ?] y, float[?] extra, float[b, s, 1] z,
                {cache} present_key, {cache} present_value)
        <int64[1] one = {{1}}, int64[1] flat = {{-1}}> {{
            {lengths}
            y, present_key, present_value = com.microsoft.GroupQueryAttention
                <num_heads = {heads}, kv_num_heads = {shared}, local_window_size = {window}>
                (inputs_embeds, "", "", past_key, past_value, lasts, total)
            floats = Cast<to = 1>({extra})
            extra = Reshape(floats, flat)
            z = com.microsoft.MatMulNBits
                <K = {width}, N = 1, bits = 4, block_size = 512, accuracy_level = {4 * is_narrow}>
                (inputs_embeds, weights, scales)
        }}""")
    blocks = -(-width // 512)
    weights = {"weights": np.zeros((1, blocks, 256), np.uint8), "scales": np.ones(blocks, np.float32)}
    model.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in weights.items())
    return plait.load(model.SerializeToString())


def attend(x, heads=4, shared=2, size=8, window=-1):
    """The same for one whole sequence, in float64."""
    parts = x.astype(np.float64).reshape(len(x), -1, size).transpose(1, 0, 2)
    keys, values = (np.repeat(part, heads // shared, 0) for part in np.split(parts[heads:], 2))
    distance = np.subtract.outer(np.arange(len(x)), np.arange(len(x)))
    is_seen = (distance >= 0) & (distance < (window if window > 0 else len(x)))
    weights = np.exp(parts[:heads] @ keys.transpose(0, 2, 1) / size**0.5) * is_seen
    return (weights / weights.sum(-1, keepdims=True) @ values).transpose(1, 0, 2).reshape(len(x), -1)


def feed(model, state, x, **more):
    return model.run({"inputs_embeds": x, **more}, state=state)["y"]


@pytest.mark.parametrize("is_narrow", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_any_chunks_and_rewinds_give_the_bits_of_one_prompt(seed, is_narrow):
    random = np.random.default_rng(seed)
    shared = random.choice([1, 3])
    layer = {
        "heads": shared * random.choice([1, 3, 8]),
        "shared": shared,
        "size": random.choice([8, 24, 64, 80]),
        "window": random.choice([-1, -1, 5, 150]),
    }
    model = attention(**layer, is_narrow=is_narrow)
    x = normal(2, 300, model.inputs[0].shape[2], seed=seed)
    whole = feed(model, model.state(), x)
    np.testing.assert_allclose(whole[1], attend(x[1], **layer), atol=3e-4 if is_narrow else 1e-5)
    state = model.state(capacity=300)
    assert state.is_in_place
    while state.length < 300:
        start, steps = state.length, random.choice([1, 1, 1, 2, 13, 127])
        if random.random() < 0.3:
            feed(model, state, np.full_like(x[:, start : start + 3], np.nan))
            state.rewind(start)
        state = state.clone() if random.random() < 0.2 else state
        np.testing.assert_array_equal(
            feed(model, state, x[:, start : start + steps]), whole[:, start : start + steps]
        )


def test_a_narrow_cache_holds_any_magnitude():
    model, x = attention(is_narrow=True), normal(1, 5, 64)
    x[..., 48:] *= 1e30
    np.testing.assert_allclose(feed(model, model.state(), x)[0], attend(x[0]), atol=3e26)


def test_a_first_prompt_may_be_padded_behind():
    model, x = attention(), normal(2, 8, 64)
    state, mask = model.state(), np.array([[1] * 6, [1] * 4 + [0] * 2])
    feed(model, state, x[:, :6], attention_mask=mask)
    found = [
        feed(model, state, x[:, 6:7]),
        feed(model, state, x[:, 7:], attention_mask=np.c_[mask, np.ones((2, 2), int)]),
    ]
    for sample, kept in enumerate([x[0], np.delete(x[1], [4, 5], 0)]):
        np.testing.assert_allclose(np.hstack(found)[sample], attend(kept)[-2:], atol=1e-5)
    with pytest.raises(plait.InputError, match="padding only behind the first prompt"):
        feed(model, state, x[:, :1], attention_mask=np.c_[mask, [[1, 1, 1], [1, 1, 0]]])


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"extra": "width"}, [3]),
        ({"extra": "attention_mask"}, [1, 1, 1]),
        ({"lengths": LENGTHS + " shape = Shape(past_key)", "extra": "shape"}, [1, 2, 2, 8]),
        ({"lengths": LENGTHS + " shape = Shape(present_value)", "extra": "shape"}, [1, 2, 3, 8]),
        ({"lengths": LENGTHS + " least = ReduceMin(attention_mask, one)", "extra": "least"}, [1]),
        ({"extra": "sums"}, [3]),
    ],
)
def test_whatever_else_reads_the_mask_or_the_cache_sees_all_of_it(change, expected):
    model, x = attention(**change), normal(1, 3, 64)
    state = model.state()
    feed(model, state, x[:, :2])
    found = model.run({"inputs_embeds": x[:, 2:]}, state=state)
    assert found["extra"].tolist() == expected
    np.testing.assert_allclose(found["y"][0], attend(x[0])[2:], atol=1e-5)


@pytest.mark.parametrize("shape", SHAPES)
def test_an_export_gives_onnxruntimes_logits_with_one_plan_for_all_steps(shape, tmp_path):
    path = MODELS / shape / "fp32" / "model.onnx"
    model, ids = plait.load(path, last_token_only=True), np.random.default_rng(0).integers(300, size=(1, 140))
    pasts = {
        info.name: np.zeros((1, 1, 140, 16), np.float32)
        for info in model.inputs
        if info.name.startswith("past")
    }
    expected = onnxruntime.InferenceSession(path).run(
        ["logits"], {"input_ids": ids, "attention_mask": np.ones_like(ids), **pasts}
    )[0]
    state = model.state()
    first = model.run({"input_ids": ids[:, :120]}, state=state)
    assert list(first) == ["logits"]
    with plait.trace(tmp_path / "steps.json"):
        steps = [model.run({"input_ids": ids[:, i : i + 1]}, state=state)["logits"] for i in range(120, 140)]
    np.testing.assert_allclose(np.hstack([first["logits"], *steps]), expected[:, 119:], atol=1e-4)
    events = json.loads((tmp_path / "steps.json").read_text())["traceEvents"]
    assert [event["name"] for event in events].count("specialise") == 1


def test_a_run_that_fails_leaves_the_state_as_it_was():
    model, x = attention(), normal(1, 6, 64)
    state = model.state(capacity=6)
    feed(model, state, x[:, :3])
    with pytest.raises(plait.LimitError, match="4 more tokens do not fit a state that holds 3"):
        feed(model, state, x[:, :4])
    with pytest.raises(plait.Timeout):
        model.run({"inputs_embeds": x[:, :3]}, timeout=0, state=state)
    # This fails only once every kernel has run.
    with pytest.raises(plait.InputError, match="has shape"):
        model.run({"inputs_embeds": x[:, :3]}, state=state, out={"y": np.empty((1, 1, 32), np.float32)})
    for wrong, message in [
        ({"inputs_embeds": normal(2, 1, 64)}, "holds 1 samples, but is given 2"),
        ({"inputs_embeds": x[:, :0]}, "not empty"),
        ({"inputs_embeds": x[:, :1], "attention_mask": [[1]]}, r"expected \[1, 4\]"),
        ({"inputs_embeds": x[:, :1], "attention_mask": [[1, 1, 1, 7]]}, "expected 0 or 1"),
        ({"inputs_embeds": x[:, :1], "past_key": normal(1, 2, 3, 8)}, "not to be fed"),
    ]:
        with pytest.raises(plait.InputError, match=message):
            model.run(wrong, state=state)
    with pytest.raises(plait.InputError, match="another model"):
        feed(attention(), state, x[:, :1])
    with pytest.raises(plait.InputError, match="cannot rewind to 4"):
        state.rewind(4)
    assert state.length == 3
    np.testing.assert_allclose(feed(model, state, x[:, 3:])[0], attend(x[0])[3:], atol=1e-5)


def test_threads_that_share_a_state_are_refused_and_lose_nothing():
    model, x = attention(), normal(1, 1, 64)
    state, done, refusals = model.state(), [], set()

    def work():
        for _ in range(300):
            try:
                done.append(feed(model, state, x))
            except plait.InputError as error:
                refusals.add(str(error))

    threads = [threading.Thread(target=work) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert state.length == len(done)
    assert all("in use" in message for message in refusals)


def test_capacity_costs_no_memory_until_it_fills():
    def resident():
        with open("/proc/self/statm") as file:
            return int(file.read().split()[1]) * 4096

    model = attention()
    feed(model, model.state(), normal(1, 1, 64))
    before, state = resident(), model.state(capacity=2**21)
    feed(model, state, normal(1, 1, 64))
    assert resident() - before < 2**24


def test_a_recurrent_memory_is_carried_by_name():
    model = plait.load(
        encode(
            "(float[b, 2] x, float[b, 2] h) => (float[b, 2] y, float[b, 2] next)"
            "{ next = Add(h, x) y = Neg(next) }"
        )
    )
    with pytest.raises(plait.InputError, match="say with `carry`"):
        model.state()
    with pytest.raises(plait.InputError, match="no output 'nest'"):
        model.state(carry={"nest": "h"})
    state, x = model.state(carry={"next": "h"}), normal(3, 2)
    model.run({"x": x}, state=state)
    twin = copy.deepcopy(state)
    for own in (state, twin):
        assert {name: y.tolist() for name, y in model.run({"x": x}, state=own).items()} == {
            "y": (-2 * x).tolist()
        }
    with pytest.raises(plait.InputError, match="only be rewound to 0"):
        state.rewind(1)
    state.rewind(0)
    np.testing.assert_array_equal(model.run({"x": x[:1]}, state=state)["y"], -x[:1])
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(state)


def test_last_token_only_needs_logits_and_survives_a_pickle():
    with pytest.raises(plait.InputError, match="named 'logits'"):
        plait.load(encode("(float[n] x) => (float[n] y) { y = Neg(x) }"), last_token_only=True)
    model = plait.load(
        encode("(float[b, s, 3] x) => (float[b, s, 3] logits) { logits = Neg(x) }"), last_token_only=True
    )
    assert model.outputs[0].shape == ["b", 1, 3]
    x = normal(2, 4, 3)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).run({"x": x})["logits"], -x[:, -1:])
