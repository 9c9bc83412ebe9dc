"""A real text model on real sentences: Xenova/all-MiniLM-L6-v2, from Hugging Face."""

import numpy as np
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import plait
from graphs import relative_error

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "Hello.",
    "A cat is sleeping on the sofa.",
    "The kitten naps on the couch.",
    "Interest rates rose by a quarter of a point on Tuesday, the third increase this year.",
    "When the ferry finally left the harbour, hours late and low in the water, the passengers who had "
    "complained all afternoon stood silent at the rail and watched the lights of the town go out. " * 3,
]


@pytest.fixture(scope="module")
def path():
    return hf_hub_download(REPOSITORY, "onnx/model.onnx")


@pytest.fixture(scope="module")
def model(path):
    return plait.load(path)


@pytest.fixture(scope="module")
def session(path):
    return onnxruntime.InferenceSession(path)


@pytest.fixture(scope="module")
def tokenize():
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.padding = None  # The file pads everything to 128 tokens.
    compiled = tokenizer.compile()

    def inputs(sentences):
        rows = [list(compiled.encode(sentence).ids) for sentence in sentences]
        ids = np.int64([row + [0] * (max(map(len, rows)) - len(row)) for row in rows])
        return {"input_ids": ids, "attention_mask": np.int64(ids != 0), "token_type_ids": np.zeros_like(ids)}

    return inputs


@pytest.mark.parametrize("chosen", [[0], [1], [3], [4], [1, 2], [0, 1, 2, 3, 4]], ids=str)
def test_embeddings_agree_with_onnxruntime(model, session, tokenize, chosen):
    inputs = tokenize([SENTENCES[i] for i in chosen])
    assert relative_error(model.run(inputs)["last_hidden_state"], session.run(None, inputs)[0]) < 1e-4


def test_sentences_have_different_lengths(tokenize):
    assert len({tokenize([sentence])["input_ids"].size for sentence in SENTENCES}) >= 4


def test_reference_kernels_agree_with_onnxruntime(path, session, tokenize):
    inputs = tokenize(SENTENCES[:2])
    found = plait.load(path, optimize=False).run(inputs)["last_hidden_state"]
    assert relative_error(found, session.run(None, inputs)[0]) < 1e-4


def test_a_paraphrase_is_the_nearest_sentence(model, tokenize):
    inputs = tokenize(SENTENCES)
    embeddings = (model.run(inputs)["last_hidden_state"] * inputs["attention_mask"][..., None]).sum(axis=1)
    embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
    assert np.argsort(-embeddings @ embeddings[1])[:2].tolist() == [1, 2]


def test_one_thread_gives_the_same_bits(path, model, tokenize):
    inputs = tokenize(SENTENCES)
    alone = plait.load(path, threads=1).run(inputs)["last_hidden_state"]
    assert alone.tobytes() == model.run(inputs)["last_hidden_state"].tobytes()


def test_sizes_keep_the_files_names(model):
    assert model.outputs[0].shape == ["batch_size", "sequence_length", 384]
