"""What a generation yields, when it stops, and which calls it refuses."""

import numpy as np
import pytest

import plait.text
from language import CONTEXT, END, MODELS, scripted, spell, tokenizer

TEXT = " The café: 日本語 🙂, and  the END of it"


@pytest.fixture(params=["qwen", "gemma"])
def saying(request, tmp_path):
    """Gives a model that continues the prompt "Hi" with a text, that prompt's ids, and the text's."""

    def saying(text):
        shape = request.param
        prompt = tokenizer(shape).encode("Hi").ids
        ids = spell(shape, text)
        return plait.text.load(scripted(tmp_path, shape, [*ids, END], len(prompt))), prompt, ids

    return saying


def test_text_comes_in_whole_characters_with_its_spaces(saying):
    model, prompt, ids = saying(TEXT)
    stream = model.generate("Hi")
    assert stream.finish_reason is None
    pieces = list(stream)
    assert "".join(pieces) == TEXT
    assert {"日", "本", "語", "🙂"} <= set(pieces)
    assert all(pieces)
    assert (stream.finish_reason, stream.prompt_tokens, stream.generated_tokens) == (
        "stop",
        len(prompt),
        len(ids),
    )
    assert list(stream) == []


def test_an_answer_that_is_cut_short_never_ends_in_part_of_a_character(saying):
    model, _, ids = saying(TEXT)
    for count in range(1, len(ids) + 1):
        stream = model.generate("Hi", max_tokens=count)
        assert TEXT.startswith("".join(stream))
        assert (stream.finish_reason, stream.generated_tokens) == ("length", count)


def test_special_tokens_give_no_text_and_take_no_space_away(saying):
    model, _, _ = saying("a<s> b<think>")
    assert "".join(model.generate("Hi")) == "a b<think>"


@pytest.mark.parametrize(
    ("stop", "text"),
    [
        ("END", " The café: 日本語 🙂, and  the "),
        (["END", "語 🙂"], " The café: 日本"),
        (["本", "日本"], " The café: "),
        ("he c", " T"),
        (" The", ""),
        (["ENDS", "of it all"], TEXT),
    ],
)
def test_stop_strings_never_leak_and_what_only_resembles_one_is_kept(saying, stop, text):
    model, prompt, ids = saying(TEXT)
    stream = model.generate("Hi", stop=stop)
    assert "".join(stream) == text
    assert stream.finish_reason == "stop"
    kept = list(model.generate_ids(prompt, stop=stop))
    assert kept == ids[: len(kept)]
    said = model.tokenizer.decode(prompt + kept).removeprefix("Hi")
    assert text.startswith(said)
    assert len(said) >= len(text) - 2  # One token may hold both text and the start of the stop string.


def test_only_text_that_could_begin_a_stop_string_is_held_back(saying):
    model, _, _ = saying("1234")
    stream = model.generate("Hi", stop="239")
    assert [(piece, stream.generated_tokens) for piece in stream] == [("1", 1), ("234", 4)]


def test_stop_ids_replace_the_folders(saying):
    model, prompt, ids = saying("123")
    assert list(model.generate_ids(np.array(prompt))) == ids
    assert list(model.generate_ids(prompt, stop_ids=[ids[1]])) == ids[:1]
    assert list(model.generate_ids(prompt, stop_ids=[], max_tokens=8)) == [*ids, END] * 2


def test_a_closed_stream_ends_and_leaves_its_cache(saying):
    model, prompt, ids = saying("123456")
    with model.generate("Hi") as stream:
        assert [next(stream) for _ in range(3)] == ["1", "2", "3"]
    assert (list(stream), stream.finish_reason) == ([], None)
    later = model.generate_ids(prompt + ids[:4])
    assert list(later) == ids[4:]
    assert later.reused_tokens >= len(prompt)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.generate(""), "empty|no token"),
        (lambda model: model.generate([1, 2]), "generate_ids"),
        (lambda model: model.generate("Hi", max_new_tokens=3), "'max_new_tokens'.*max_tokens"),
        (lambda model: model.generate("Hi", temperature=-1), "temperature"),
        (lambda model: model.generate("Hi", temperature="hot"), "temperature"),
        (lambda model: model.generate("Hi", top_p=2), "top_p"),
        (lambda model: model.generate("Hi", max_tokens=-1), "max_tokens"),
        (lambda model: model.generate("Hi", max_tokens=2.5), "max_tokens"),
        (lambda model: model.generate("Hi", stop=["a", ""]), "stop"),
        (lambda model: model.generate("Hi", seed=-1), "seed"),
        (lambda model: model.generate("Hi", stop=[2]), "stop"),
        (lambda model: model.generate_ids([[1, 2]]), "flat list"),
        (lambda model: model.generate_ids([1, 320]), "320"),
        (lambda model: model.generate_ids([-1]), "-1"),
        (lambda model: model.generate_ids([2**70]), "ids"),
    ],
)
def test_a_wrong_argument_is_named_at_the_call(call, message):
    with pytest.raises(plait.InputError, match=message):
        call(plait.text.load(MODELS / "qwen"))


def test_a_prompt_past_the_context_says_what_to_do():
    with pytest.raises(plait.LimitError, match=rf"300 tokens.*{CONTEXT}; shorten it$"):
        plait.text.load(MODELS / "qwen").generate("1" * 300)
    with pytest.raises(plait.LimitError, match=r"16 tokens.*larger context"):
        plait.text.load(MODELS / "qwen", context=16).generate("1" * 16)
