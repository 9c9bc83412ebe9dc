"""OpenAI's API, through its own client."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest

import plait.text
from bench.serve.processes import minilm_folder, plait_serve
from graphs import DIGITS
from language import END, copy, scripted, spell, user
from serving import ask, metric

# The openai package marks its completions as deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated")

HOSTILE = 'a\n\ndata: [DONE]\n\n"b"'


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    parent = tmp_path_factory.mktemp("models")
    script = [*spell("llama", HOSTILE), END]
    tokens = plait.text.load(copy(parent / "llama")).generate("go").prompt_tokens
    return {
        each.name: each
        for each in (
            parent / "llama",
            minilm_folder(parent),
            scripted(parent / "parrot", "llama", script, tokens),
        )
    }


@pytest.fixture(scope="module")
def server(folders):
    with plait_serve(*folders.values(), DIGITS / "digits.onnx", "--max-tokens", 100) as running:
        yield running
        assert "Traceback" not in running.log.read_text()


@pytest.fixture(scope="module")
def client(server):
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key="none", max_retries=0) as connected:
        yield connected


@pytest.fixture(scope="module")
def library(folders):
    return plait.text.load(folders["llama"])


def test_models_are_named_after_their_folders_and_files(client):
    assert [each.id for each in client.models.list()] == ["llama", "minilm", "parrot", "digits"]
    assert client.models.retrieve("minilm").owned_by == "plait"
    with pytest.raises(openai.NotFoundError, match="this server has: llama"):
        client.chat.completions.create(model="gpt", messages=user("Hi"))


@pytest.mark.parametrize("sampling", [{}, {"temperature": 0.9, "top_p": 0.8, "seed": 7, "max_tokens": 20}])
def test_a_chat_is_the_librarys_whole_or_streamed(client, library, sampling):
    stream = library.chat(user("Hi"), **{"max_tokens": 100} | sampling)
    expected = "".join(stream), stream.finish_reason, stream.prompt_tokens, stream.generated_tokens
    whole = client.chat.completions.create(model="llama", messages=user("Hi"), **sampling)
    (choice,), usage = whole.choices, whole.usage
    assert (
        choice.message.content,
        choice.finish_reason,
        usage.prompt_tokens,
        usage.completion_tokens,
    ) == expected

    parts = [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}]
    *chunks, last = client.chat.completions.create(
        model="llama", messages=parts, stream=True, stream_options={"include_usage": True}, **sampling
    )
    text = "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
    assert (
        text,
        chunks[-1].choices[0].finish_reason,
        last.usage.prompt_tokens,
        last.usage.completion_tokens,
    ) == expected
    assert chunks[0].choices[0].delta.role == "assistant"


def test_a_completion_is_the_librarys(client, library):
    sampling = {"seed": 1, "top_k": 5, "min_p": 0.01, "repetition_penalty": 1.2, "max_tokens": 9}
    result = client.completions.create(model="llama", prompt=["Once"], extra_body=sampling)
    assert result.choices[0].text == "".join(library.generate("Once", **sampling))


@pytest.mark.parametrize(("stop", "expected"), [(None, HOSTILE), (["zzz", "[DO"], "a\n\ndata: ")])
def test_text_that_looks_like_an_event_stays_text_and_stop_strings_end_it(client, stop, expected):
    chunks = list(client.completions.create(model="parrot", prompt="go", stream=True, stop=stop))
    assert ("".join(chunk.choices[0].text for chunk in chunks), chunks[-1].choices[0].finish_reason) == (
        expected,
        "stop",
    )


def test_chats_at_once_each_get_their_own_answer(server, client, library):
    def answer(number):
        result = client.chat.completions.create(
            model="llama", messages=user(f"No. {number}"), max_completion_tokens=30
        )
        return result.choices[0].message.content, result.usage.completion_tokens

    before = metric(server, "plait_tokens_total", model="llama", kind="generated")
    with ThreadPoolExecutor(24) as pool:
        texts, counts = zip(*pool.map(answer, range(24)), strict=True)
    assert list(texts) == [
        "".join(library.chat(user(f"No. {number}"), max_tokens=30)) for number in range(24)
    ]
    assert metric(server, "plait_tokens_total", model="llama", kind="generated") - before == sum(counts)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n", 2), ("presence_penalty", 0.5), ("logit_bias", {"1": 5}), ("logprobs", True), ("made_up", 1),
        ("response_format", {"type": "json_object"}), ("tools", [{"type": "function"}]), ("max_tokens", 101),
        ("max_tokens", True), ("temperature", "hot"), ("temperature", 10**400), ("stop", [""]),
        ("stop", ["a"] * 17), ("stream", "yes"),
        ("messages", []), ("messages", user("word " * 200)), ("messages", user("x" * 10**5)),
    ],
    ids=lambda each: str(each)[:20],
)  # fmt: skip
def test_a_parameter_that_cannot_be_followed_is_named(client, name, value):
    with pytest.raises(openai.BadRequestError) as caught:
        client.chat.completions.create(model="llama", messages=user("Hi"), extra_body={name: value})
    assert caught.value.param == name


def test_values_that_ask_for_nothing_are_accepted(client):
    neutral = {"n": 1, "presence_penalty": 0.0, "logprobs": False, "tools": None, "user": "me", "seed": -1}
    earlier = {"role": "assistant", "content": "Yes", "refusal": None, "tool_calls": []}
    assert client.chat.completions.create(
        model="llama", messages=[*user("Hi"), earlier, *user("So?")], max_tokens=1, **neutral
    ).choices


@pytest.mark.parametrize(
    ("message", "field"),
    [
        ({"role": "end", "content": "Hi"}, "role"),
        ({"role": "user", "content": [{"type": "image_url", "image_url": {"url": "photo.png"}}]}, "content"),
        ({"role": "assistant", "content": "", "tool_calls": [{"id": "1"}]}, "tool_calls"),
    ],
)
def test_a_message_that_cannot_be_followed_is_named(client, message, field):
    with pytest.raises(openai.BadRequestError) as caught:
        client.chat.completions.create(model="llama", messages=[message])
    assert caught.value.param == f"messages[0].{field}"


def test_ranges_and_broken_unicode_are_refused(server):
    for change, cause in (
        ({"top_p": 7}, "top_p"),
        ({"messages": user("\ud800")}, "Unicode"),
        ({"\ud800": 1}, "not implemented"),
    ):
        status, answer = ask(
            server, "/v1/chat/completions", {"model": "llama", "messages": user("Hi")} | change
        )
        assert (status, cause in answer["error"]["message"]) == (400, True)


def test_embeddings_are_the_librarys_when_requests_share_their_runs(client, folders):
    requests = [
        [f"text {number} " + "word " * (number * place % 23) for place in range(1 + number % 5 * 3)]
        for number in range(12)
    ]
    forms = [{}, {"encoding_format": "float", "dimensions": 384}]
    with ThreadPoolExecutor(12) as pool:
        answers = list(
            pool.map(
                lambda number: client.embeddings.create(
                    model="minilm", input=requests[number], **forms[number % 2]
                ),
                range(12),
            )
        )
    model = plait.text.load(folders["minilm"])
    for texts, answer in zip(requests, answers, strict=True):
        np.testing.assert_allclose([each.embedding for each in answer.data], model.embed(texts), atol=1e-6)
    alone = client.embeddings.create(model="minilm", input="A cat")
    assert (alone.data[0].embedding, alone.usage.prompt_tokens) == (model.embed("A cat").tolist(), 4)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("dimensions", 64),
        ("input", [[1, 2]]),
        ("input", ["a"] * 2049),
        ("model", "llama"),
        ("encoding_format", "int8"),
    ],
    ids=lambda each: str(each)[:20],
)
def test_embeddings_that_cannot_be_given_say_why(client, name, value):
    with pytest.raises(openai.BadRequestError) as caught:
        client.embeddings.create(**{"model": "minilm", "input": "a", name: value})
    assert caught.value.param == name


def test_a_model_of_the_wrong_kind_says_so_and_every_model_has_its_tensors(server, client):
    with pytest.raises(openai.BadRequestError, match="generates no text"):
        client.completions.create(model="digits", prompt="Hi")
    assert ask(server, "/v2/models/minilm")[1]["outputs"][0]["shape"] == [-1, -1, 384]
