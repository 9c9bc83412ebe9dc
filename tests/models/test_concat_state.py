"""A State keeps the caches of Concat-style exports in place, and gives what runs without one give."""

import json
import re

import numpy as np
import onnx
import onnxruntime
import pytest

import plait
from concat_decoders import CONTEXT, IN_PLACE, NEAR_MISSES, REPLANNED, WORDS, decoder, merged_decoder
from graphs import ROOT, relative_error
from language import MODELS

DECODER_EXPORTS = ROOT / "tests" / "models" / "decoder_exports"


class ByHand:
    """Carries the caches from run to run as a caller without a State does."""

    def __init__(self, data, batch):
        self.model = plait.load(data)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        self.peer = onnxruntime.InferenceSession(data, options)
        inputs = {each.name: each for each in self.model.inputs}
        self.mask = np.zeros((batch, 0), inputs["attention_mask"].dtype)
        self.pasts = {
            name: np.zeros((batch, each.shape[1], 0, each.shape[3]), np.float32)
            for name, each in inputs.items()
            if name.startswith("past")
        }

    def run(self, ids, shown):
        """The results that are no caches, by plait and by onnxruntime."""
        self.mask = np.concatenate([self.mask, shown.astype(self.mask.dtype)], axis=1)
        positions = (self.mask.cumsum(axis=1) - self.mask).astype(np.int64)[:, -ids.shape[1] :]
        inputs = {"input_ids": ids, "attention_mask": self.mask, "position_ids": positions} | self.pasts
        if any(each.name == "use_cache_branch" for each in self.model.inputs):
            inputs["use_cache_branch"] = np.array([self.mask.shape[1] > ids.shape[1]])
        own = dict(self.model.run(inputs))
        peers = dict(zip(own, self.peer.run(None, inputs), strict=True))
        self.pasts = {name: own.pop(re.sub("^past(_key_values)?", "present", name)) for name in self.pasts}
        return own, peers

    def rewind(self, length):
        self.mask = self.mask[:, :length]
        self.pasts = {name: past[:, :, :length] for name, past in self.pasts.items()}


def converse(data, seed):
    """Random chunks, padding, rewinds, clones and failed runs. Returns the state."""
    random = np.random.default_rng(seed)
    batch = 1 + seed % 3
    by_hand = ByHand(data, batch)
    model = by_hand.model
    state = model.state(capacity=CONTEXT)
    for turn in range(12):
        steps = 1 if turn == 0 and seed % 2 else random.choice([1, 1, 1, 2, 3, 7])
        ids = random.integers(WORDS, size=(batch, steps))
        is_padded = random.random() < 0.4
        shown = random.random(ids.shape) < (0.6 if is_padded else 1)
        own, peers = by_hand.run(ids, shown)
        if random.random() < 0.2:
            with pytest.raises(plait.InputError):
                model.run({"input_ids": np.full((batch, 2), 10**6)}, state=state)
        found = model.run(
            {"input_ids": ids} | ({"attention_mask": by_hand.mask} if is_padded else {}), state=state
        )
        assert list(found) == list(own)
        for name, result in found.items():
            assert result.shape == own[name].shape
            if result.dtype != np.float32:
                np.testing.assert_array_equal(result, own[name])
                continue
            assert relative_error(result, own[name]) < 1e-5
            assert relative_error(result, peers[name]) < 1e-4
        if random.random() < 0.25:
            length = random.integers(state.length + 1)
            state.rewind(length)
            by_hand.rewind(length)
        if random.random() < 0.25:
            original, state = state, state.clone()
            original.rewind(0)
            model.run({"input_ids": ids[:, :1] // 2}, state=original)
    return state


def names_in_trace(tmp_path, body):
    with plait.trace(tmp_path / "run.json"):
        body()
    events = json.loads((tmp_path / "run.json").read_text())["traceEvents"]
    return [event.get("args", {}).get("kernel", event["name"]) for event in events]


def decode(model, state, count):
    for token in range(count):
        model.run({"input_ids": np.array([[token % WORDS]])}, state=state)


def assert_one_plan_serves_every_token(data, tmp_path):
    model = plait.load(data)
    decode(model, model.state(), 1)
    names = names_in_trace(tmp_path, lambda: decode(model, model.state(capacity=CONTEXT), 40))
    assert "specialise" not in names
    assert "attention.kept" in names
    assert "attention" not in names


def with_usual_names(path):
    model = onnx.load(path)
    usual = {"ids": "input_ids", "mask": "attention_mask", "positions": "position_ids"}
    for value in model.graph.input:
        value.name = usual.get(value.name, value.name)
    for node in model.graph.node:
        node.input[:] = [usual.get(name, name) for name in node.input]
    return model.SerializeToString()


EXPORTS = [
    *(MODELS / shape / "onnx" / "model.onnx" for shape in ("llama", "qwen", "phi")),
    *sorted(DECODER_EXPORTS.glob("*.dynamo.onnx")),
    *sorted(DECODER_EXPORTS.glob("*.torchscript.onnx")),
]


@pytest.mark.parametrize("path", EXPORTS, ids=lambda path: str(path.relative_to(MODELS.parent)))
def test_exports_keep_their_caches_in_place(path, tmp_path):
    data = with_usual_names(path)
    for seed in range(2):
        assert converse(data, seed).is_in_place
    assert_one_plan_serves_every_token(data, tmp_path)


@pytest.mark.parametrize("shape", ["llama", "phi"])
def test_only_the_last_token_may_reach_the_output_layer(shape):
    path, ids = MODELS / shape / "onnx" / "model.onnx", np.arange(24).reshape(2, 12)
    expected = ByHand(path.read_bytes(), batch=2).run(ids, np.ones_like(ids))[1]["logits"]
    model = plait.load(path, last_token_only=True)
    state = model.state()
    for first, last in [(0, 7), (7, 8), (8, 12)]:
        found = model.run({"input_ids": ids[:, first:last]}, state=state)["logits"]
        assert relative_error(found, expected[:, last - 1 : last]) < 1e-4
    assert state.is_in_place


def test_an_export_with_capped_scores_is_carried_too():
    converse((MODELS / "gemma" / "onnx" / "model.onnx").read_bytes(), seed=1)


@pytest.mark.parametrize("variant", IN_PLACE)
def test_masks_and_positions_may_follow_from_the_length_in_any_way(variant, tmp_path):
    data = decoder(**IN_PLACE[variant])
    for seed in range(4):
        assert converse(data, seed).is_in_place
    assert_one_plan_serves_every_token(data, tmp_path)


@pytest.mark.parametrize("variant", REPLANNED)
def test_heavy_nodes_may_read_what_grows(variant):
    for seed in range(4):
        assert converse(decoder(**REPLANNED[variant]), seed).is_in_place


@pytest.mark.parametrize("variant", NEAR_MISSES)
def test_near_misses_copy_their_caches(variant):
    data = decoder(**NEAR_MISSES[variant])
    for seed in range(4):
        assert not converse(data, seed).is_in_place


def test_a_merged_decoder_copies_its_caches():
    for seed in range(4):
        assert not converse(merged_decoder(), seed).is_in_place


def test_a_state_falls_back_with_the_tokens_that_it_has():
    by_hand = ByHand(decoder(**NEAR_MISSES["one bias for all keys from the sixth on"]), batch=2)
    state = by_hand.model.state()
    for length in range(1, 9):
        ids = np.array([[length], [length + 3]])
        found = by_hand.model.run({"input_ids": ids}, state=state)["logits"]
        assert relative_error(found, by_hand.run(ids, np.ones_like(ids))[0]["logits"]) < 1e-5
        assert state.is_in_place == (length <= 5)


def test_an_optional_input_may_be_fed():
    model = plait.load(decoder(more_inputs=", float lowest"))
    states = [model.state(), model.state()]
    for state in states:
        decode(model, state, 3)
    ids = {"input_ids": np.array([[4, 5]])}
    expected = model.run(ids, state=states[0])["logits"]
    found = model.run(ids | {"lowest": np.array(-1e9, np.float32)}, state=states[1])["logits"]
    assert relative_error(found, expected) < 1e-5
    assert [state.is_in_place for state in states] == [True, False]


def test_results_are_the_same_at_any_thread_count_and_can_be_written_in_place():
    ids, results = np.arange(60).reshape(2, 30) % WORDS, []
    for threads in (1, 2):
        model, last = plait.load(decoder(), threads=threads), np.empty((2, 1, WORDS), np.float32)
        state = model.state()
        prompt = model.run({"input_ids": ids}, state=state)["logits"]
        model.run({"input_ids": ids[:, :1]}, state=state, out={"logits": last})
        results.append(np.concatenate([prompt, last], axis=1))
    np.testing.assert_array_equal(*results)


def test_a_run_that_fails_after_its_attentions_leaves_the_state_as_it_was():
    end = "all_logits = MatMul(x2, head) logits = Gather<axis = 2>(all_logits, picks)"
    model = plait.load(decoder(more_inputs=f", int64[{WORDS}] picks", end=end))
    inputs = {"input_ids": np.array([[1, 2, 3]]), "picks": np.arange(WORDS)}
    state = model.state()
    model.run(inputs, state=state)
    expected = model.run(inputs, state=state.clone())["logits"]
    with pytest.raises(plait.InputError):
        model.run({"input_ids": np.array([[7] * 5]), "picks": inputs["picks"] + 1}, state=state)
    assert state.length == 3
    np.testing.assert_array_equal(model.run(inputs, state=state)["logits"], expected)


def test_a_run_that_is_stopped_in_its_prologue_leaves_the_state_as_it_was():
    model = plait.load(decoder(positions="placed = Gather(places, input_ids)"))
    state, ids = model.state(capacity=10**4), {"input_ids": np.array([[1, 2, 3]])}
    model.run(ids, state=state)
    expected = model.run(ids, state=state.clone())["logits"]
    with pytest.raises(plait.Timeout):
        model.run({"input_ids": np.ones((1, 5000), np.int64)}, state=state, timeout=0.002)
    np.testing.assert_array_equal(model.run(ids, state=state)["logits"], expected)
