"""Tiny exports of the Llama, Qwen, Gemma and Phi shapes, generating through plait.text."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest

import plait.text
from language import CONTEXT, FILES, MODELS, SHAPES, VOCABULARY_SIZE, WINDOW, user

every_file = pytest.mark.parametrize("file", FILES)
every_shape = pytest.mark.parametrize("shape", SHAPES)


def prompt(length, seed=0):
    return np.random.default_rng(seed).integers(VOCABULARY_SIZE, size=length).tolist()


def generate(model, ids, count=24, **sampling):
    return list(model.generate_ids(ids, stop_ids=[], max_tokens=count, **sampling))


def onnxruntime_logits(path, ids, answer):
    """Its logits before each token of the answer, from a loop that carries the cache."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    inputs = [entry.name for entry in session.get_inputs()]
    # The builder gives a layer with a window a cache of the window's size, which never grows.
    caches = {
        entry.name: np.zeros((1, 1, WINDOW if "sliding" in entry.shape[2] else 0, 16), np.float32)
        for entry in session.get_inputs()
        if entry.name.startswith("past")
    }
    wanted = ["logits", *(name.replace("past_key_values", "present") for name in caches)]
    rows, length = [], 0
    for new in [ids, *([token] for token in answer[:-1])]:
        feeds = {"input_ids": np.array([new]), "position_ids": length + np.arange(len(new))[None], **caches}
        length += len(new)
        feeds["attention_mask"] = np.ones((1, length), np.int64)
        logits, *presents = session.run(wanted, {name: feeds[name] for name in inputs})
        caches = dict(zip(caches, presents, strict=True))
        rows.append(logits[0, -1])
    return np.array(rows)


@every_shape
@pytest.mark.parametrize("file", ["fp32/model.onnx", "onnx/model.onnx"])
@pytest.mark.parametrize("length", [1, 150])
def test_greedy_tokens_are_onnxruntimes_in_float32(shape, file, length):
    ids = prompt(length)
    answer = generate(plait.text.load(MODELS / shape, file), ids, 64)
    assert len(answer) == 64
    assert len(set(answer)) > 4
    assert answer == onnxruntime_logits(MODELS / shape / file, ids, answer).argmax(axis=1).tolist()


@every_shape
def test_greedy_tokens_at_4_bits_are_onnxruntimes_but_for_near_ties(shape):
    # Each runtime rounds activations to 8 bits in its own way.
    ids, file = prompt(20), "int4/model.onnx"
    answer = generate(plait.text.load(MODELS / shape, file), ids, 64)
    logits = onnxruntime_logits(MODELS / shape / file, ids, answer)
    assert np.mean(logits.argmax(axis=1) == answer) > 0.85
    assert np.max(logits.max(axis=1) - logits[np.arange(64), answer]) < 0.25 * logits.std()


@every_shape
@every_file
def test_concurrent_generations_get_the_tokens_that_they_would_get_alone(shape, file):
    jobs = [
        {"ids": prompt(length, seed), "count": 40 - 5 * seed, "temperature": seed % 2, "seed": seed}
        for seed, length in enumerate((1, 7, 30, 31, 140))
    ]
    solitary, shared = (plait.text.load(MODELS / shape, file) for _ in range(2))
    barrier = threading.Barrier(len(jobs))

    def run(job):
        barrier.wait(30)
        return generate(shared, **job)

    with ThreadPoolExecutor(len(jobs)) as pool:
        assert list(pool.map(run, jobs)) == [generate(solitary, **job) for job in jobs]


@every_file
def test_one_thread_can_read_several_generations_in_turn(file):
    model, prompts = plait.text.load(MODELS / "qwen", file), [prompt(5 + seed, seed) for seed in range(3)]
    streams = [model.generate_ids(ids, stop_ids=[], max_tokens=24) for ids in prompts]
    in_turn = np.transpose(list(zip(*streams, strict=True))).tolist()
    assert in_turn == [generate(model, ids) for ids in prompts]


@every_shape
@every_file
def test_a_shared_prefix_is_reused_and_changes_no_token(shape, file):
    model, first = plait.text.load(MODELS / shape, file), prompt(40)
    longer = first + generate(model, first) + prompt(9, seed=1)
    for ids, shared in ((longer, 40 + 23), (first[:25] + prompt(5, seed=2), 25)):
        stream = model.generate_ids(ids, stop_ids=[], max_tokens=24)
        assert list(stream) == generate(plait.text.load(MODELS / shape, file), ids)
        assert shared <= stream.reused_tokens <= shared + 1


def test_a_conversation_reuses_the_cache_of_its_earlier_turns():
    model, messages = plait.text.load(MODELS / "llama"), user("Why is the sky blue?")
    first = model.chat(messages, max_tokens=8)
    messages += [{"role": "assistant", "content": "".join(first)}, *user("And at night?")]
    second = model.chat(messages, max_tokens=1)
    list(second)
    assert first.reused_tokens == 0
    assert first.prompt_tokens <= second.reused_tokens < second.prompt_tokens


@every_file
def test_an_answer_runs_to_the_end_of_the_context(file):
    stream = plait.text.load(MODELS / "phi", file).generate_ids(prompt(CONTEXT - 6), stop_ids=[])
    assert len(list(stream)) == stream.generated_tokens == 6
    assert stream.finish_reason == "length"


def test_a_seed_repeats_a_sample_and_another_changes_it():
    model = plait.text.load(MODELS / "llama")
    first, again, other = (generate(model, [9], temperature=1, seed=seed) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_children_forked_while_a_thread_generates_can_chat():
    model, done = plait.text.load(MODELS / "llama"), threading.Event()

    def chat():
        return "".join(model.chat(user("Is <|end|> a token?"), max_tokens=16))

    def keep_chatting():
        while not done.is_set():
            assert chat() == expected

    def fork():
        if child := os.fork():
            return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        try:
            signal.alarm(30)
            os._exit(0 if chat() == expected else 1)
        finally:
            os._exit(2)

    expected = chat()
    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(keep_chatting)
        try:
            assert [fork() for _ in range(10)] == [0] * 10
        finally:
            done.set()
    busy.result()
