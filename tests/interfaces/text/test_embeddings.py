"""plait.text with sentence-transformers folders."""

import json

import numpy as np
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer

import plait
import plait.text
from bench.serve.processes import minilm_folder
from graphs import encode, normal
from language import MODELS
from plait.text._embedding import RUN_COST, batches

TEXTS = ["A plait has three strands.", "No", "", "Größe, naïve 文字 " * 9, "A braid has three strands."]
TABLE = normal(320, 4)


def test_minilm_gives_onnxruntimes_vectors_whatever_the_batch(tmp_path):
    folder = minilm_folder(tmp_path)
    model, session = plait.text.load(folder), onnxruntime.InferenceSession(folder / "onnx/model.onnx")
    tokenizer, texts = Tokenizer.from_file(folder / "tokenizer.json").compile(), [*TEXTS, "word " * 400]
    for text, found in zip(texts, model.embed(texts), strict=True):
        ids = tokenizer.encode(text, padding=None, truncation=None).ids
        # The folder's limit is 256 tokens, of which the last stays [SEP].
        ids = np.array([ids[:-1][:255] + ids[-1:]])
        feeds = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        mean = session.run(None, feeds)[0][0].mean(0)
        np.testing.assert_allclose(found, mean / np.linalg.norm(mean), atol=1e-6)
    assert (model.embed("No").shape, model.embed([]).shape) == ((384,), (0, 384))
    assert not np.allclose(model.embed("a [SEP] b"), model.embed("a b"), atol=1e-2)


@pytest.fixture
def tiny(tmp_path):
    """Gives a folder whose encoder looks each token up in a table."""

    def make(pooling, modules=("Transformer", "Pooling"), body="y = Gather(table, input_ids)", **files):
        graph = f"(int64[b, s] input_ids, int64[b, s] attention_mask) => (float[b, s, 4] y) {{ {body} }}"
        (tmp_path / "model.onnx").write_bytes(encode(graph, table=TABLE))
        (tmp_path / "tokenizer.json").write_bytes((MODELS / "llama/tokenizer.json").read_bytes())
        (tmp_path / "Pooling").mkdir(exist_ok=True)
        files["modules"] = [
            {"path": name, "type": f"sentence_transformers.models.{name}"} for name in modules
        ]
        for name, content in (files | {"Pooling/config": pooling}).items():
            (tmp_path / f"{name}.json").write_text(json.dumps(content))
        return tmp_path

    return make


def rows_of(text):
    return TABLE[Tokenizer.from_file(MODELS / "llama/tokenizer.json").compile().encode(text).ids]


@pytest.mark.parametrize(
    ("config", "pool"),
    [
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda rows: rows[0]),
        (
            {"pooling_mode_mean_tokens": True, "pooling_mode_max_tokens": True},
            lambda rows: [*rows.max(0), *rows.mean(0)],
        ),
        ({"pooling_mode": "lasttoken"}, lambda rows: rows[-1]),
        ({"pooling_mode": ["mean_sqrt_len_tokens"]}, lambda rows: rows.mean(0) * np.sqrt(len(rows))),
        ({"pooling_mode": "weightedmean"}, lambda rows: np.average(rows, 0, range(1, len(rows) + 1))),
    ],
)
def test_the_folders_own_pooling_is_used_and_sees_no_padding(tiny, config, pool):
    texts = ["one", "one, two"]
    np.testing.assert_allclose(
        plait.text.load(tiny(config)).embed(texts), [pool(rows_of(text)) for text in texts], atol=1e-6
    )


def test_a_default_prompt_and_lower_case_are_applied(tiny):
    general = {"prompts": {"q": "ask: "}, "default_prompt_name": "q"}
    folder = tiny({}, config_sentence_transformers=general, sentence_bert_config={"do_lower_case": True})
    np.testing.assert_allclose(plait.text.load(folder).embed("WHY"), rows_of("ask: why").mean(0), atol=1e-6)


def test_a_scale_that_spans_the_batch_keeps_texts_apart(tiny):
    body = """x = Gather(table, input_ids)
        q, scale, zero = DynamicQuantizeLinear(x)
        y = DequantizeLinear(q, scale, zero)"""
    model = plait.text.load(tiny({}, body=body))
    np.testing.assert_array_equal(model.embed(["ab", "xyz", "qr"])[0], model.embed("ab"))


def test_what_cannot_be_done_is_named(tiny):
    with pytest.raises(plait.UnsupportedError, match="Dense"):
        plait.text.load(tiny({}, ["Transformer", "Pooling", "Dense"]))
    with pytest.raises(plait.UnsupportedError, match="pools by"):
        plait.text.load(tiny({"pooling_mode": "attention"}))
    model = plait.text.load(tiny({}))
    with pytest.raises(plait.InputError, match="text 1 is a NoneType"):
        model.embed(["a", None])
    with pytest.raises(plait.InputError, match="generates no text"):
        model.chat([])
    with pytest.raises(plait.InputError, match="states no pooling"):
        plait.text.load(MODELS / "llama").embed("a")


def test_an_encoder_without_pooling_needs_to_be_told(tmp_path):
    with pytest.raises(plait.InputError, match="give pooling='mean'"):
        plait.text.load("Xenova/all-MiniLM-L6-v2")
    told = plait.text.load("Xenova/all-MiniLM-L6-v2", pooling="mean")
    np.testing.assert_array_equal(told.embed(TEXTS), plait.text.load(minilm_folder(tmp_path)).embed(TEXTS))


@given(st.lists(st.integers(1, 600)))
def test_batches_have_each_text_once_and_little_padding(lengths):
    groups = list(batches(lengths))
    assert sorted(position for group in groups for position in group) == list(range(len(lengths)))
    for group in groups:
        own = [lengths[position] for position in group]
        assert len(own) * max(own) - sum(own) <= RUN_COST
