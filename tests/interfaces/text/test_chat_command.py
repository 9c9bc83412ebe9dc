"""`plait chat`, over pipes and on a terminal."""

import os
import pty
import select
import signal
import subprocess
import sys

import pytest

import plait.text
from graphs import ROOT
from language import END, MODELS, scripted, spell, user
from plait.text._terminal import Conversation

COMMAND = [sys.executable, "-m", "plait", "chat"]


def chat(*arguments, typed=b"", status=0):
    result = subprocess.run([*COMMAND, *arguments], input=typed, capture_output=True, timeout=60)
    assert result.returncode == status, result.stderr
    return result.stdout.decode(), result.stderr.decode()


def saying(folder, script):
    """A model that answers "Hi" with the script."""
    return scripted(folder, "qwen", script, len(plait.text.load(MODELS / "qwen").encode_chat(user("Hi"))))


def test_each_piped_line_is_a_message_of_one_conversation(tmp_path):
    folder = saying(tmp_path, [*spell("qwen", "abcdefghijklmnopqrstuvwxyz".upper()), END])
    # The model goes by position. Each turn adds its answer, the next line's 2 tokens and the template's 4.
    assert chat(folder, "--max-tokens", "3", typed=b"Hi\r\n\nHi\nHi") == ("ABC\nJKL\nSTU\n", "")


def test_a_model_cannot_send_control_sequences(tmp_path):
    folder = saying(tmp_path, [*spell("qwen", "é\x1b[2J\x1b]0;t\x07\x9b1m\r\b\x7f\0\tb\nc"), END])
    assert chat(folder, typed=b"Hi\n")[0] == "é[2J]0;t1m\tb\nc\n"


def test_a_message_that_is_too_long_is_refused_and_the_next_is_answered(tmp_path):
    folder = saying(tmp_path, [*spell("qwen", "OK"), END])
    said, notes = chat(folder, "--context", "32", typed=b"\xff" * 40 + b"\nHi\n", status=1)
    assert said == "OK\n"
    assert "no room for an answer in a context of 32" in notes


def test_a_long_conversation_forgets_its_oldest_turns_but_not_the_system_message(tmp_path, capsys):
    model, prompts = plait.text.load(saying(tmp_path, spell("qwen", "A")), context=80), []
    real = model.chat
    model.chat = lambda messages, **sampling: prompts.append(messages) or real(messages, **sampling)
    conversation = Conversation(model, "Be", {"max_tokens": 4})
    for number in range(20):
        conversation.answer(str(number))
    said, notes = capsys.readouterr()
    assert said == "AAAA\n" * 20
    assert 1 <= notes.count("oldest messages are forgotten") <= 5
    assert [message["role"] for message in prompts[-1][:4]] == ["system", "user", "assistant", "user"]
    assert prompts[-1][-3]["content"] == "18"


def test_an_answer_that_fills_the_context_is_noted_and_the_conversation_goes_on(tmp_path):
    said, notes = chat(saying(tmp_path, spell("qwen", "A")), "--context", "15", typed=b"Hi\nHi\n")
    assert said == f"{'A' * 10}\n" * 2
    assert notes.count("cut off") == 2


def test_ctrl_c_stops_only_the_answer_and_ctrl_d_leaves(tmp_path):
    ours, theirs = pty.openpty()
    command = [*COMMAND, saying(tmp_path, spell("qwen", "A"))]
    # A shell without job control starts background programs with Ctrl-C ignored.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs)
    signal.signal(signal.SIGINT, previous)

    def wait_for(text):
        shown = b""
        while text not in shown:
            assert select.select([ours], [], [], 30)[0], shown
            shown += os.read(ours, 4096)
        assert b"Traceback" not in shown

    try:
        wait_for(b"> ")
        for _ in range(2):
            os.write(ours, b"Hi\n")
            wait_for(b"AAA")
            process.send_signal(signal.SIGINT)
            wait_for(b"> ")
        os.write(ours, b"\x04")
        assert process.wait(30) == 0
    finally:
        process.kill()
        os.close(ours)
        os.close(theirs)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [([MODELS / "missing"], "does not exist"), ([MODELS / "phi", "--top-p", "3"], "top_p")],
)
def test_a_mistake_is_one_line_before_any_input_is_read(arguments, message):
    said, notes = chat(*arguments, status=1)
    assert (said, notes.count("\n")) == ("", 1)
    assert message in notes


@pytest.mark.parametrize("arguments", [["--help"], ["folder", "--top-k", "3"]])
def test_the_native_command_says_what_to_install(arguments):
    result = subprocess.run([ROOT / "build" / "plait", "chat", *arguments], capture_output=True, timeout=60)
    assert result.returncode == 1
    assert b"pip install 'plait[text]'" in result.stderr
