"""`plait chat`: a conversation in the terminal, or over pipes."""

import argparse
import contextlib
import io
import re
import signal
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import plait
from plait._command.words import Parser
from plait.text._model import LanguageModel, load
from plait.text._options import SAMPLING
from plait.text._streams import Stream

# Every control character but tab and newline. Without ESC and its 8-bit forms, no sequence can start.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_FAILURE, _INTERRUPTED = 1, 128 + signal.SIGINT

_EXAMPLES = """Ctrl-C stops an answer, and Ctrl-D leaves. Each line of piped input is a message.

Examples:
  plait chat smollm2-135m-int4
  echo "Why is the sky blue?" | plait chat smollm2-135m-int4 --max-tokens 100"""


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = Parser("chat", "Talk with a language model.", _EXAMPLES)
    add = parser.add_argument
    add("model", metavar="MODEL", help="a folder, or an id on the Hugging Face hub")
    add("--file", help="the ONNX file within it")
    add("--system", metavar="TEXT", help="a system message")
    add("--context", type=int, metavar="N", help="the most tokens of a conversation")
    add("--device", default="cpu", metavar="NAME,...", help="devices in order of preference")
    add("--threads", type=int, metavar="N", help="the most threads to use")
    add("--precision", metavar="NAME", help="highest (the default), high or medium")
    add = parser.add_argument_group("sampling, by default as the model's folder says").add_argument
    add("--max-tokens", type=int, metavar="N", help="the most tokens of an answer")
    add("--temperature", type=float, metavar="X", help="0 always takes the likeliest token")
    add("--top-k", type=int, metavar="N", help="choose among the N likeliest tokens")
    add("--top-p", type=float, metavar="X", help="choose among the likeliest, up to this total probability")
    add("--min-p", type=float, metavar="X", help="ignore tokens below this share of the highest probability")
    add(
        "--repetition-penalty", type=float, metavar="X", help="above 1, discourages tokens that have occurred"
    )
    add("--seed", type=int, metavar="N", help="makes sampling repeatable")
    add("--stop", action="append", metavar="TEXT", help="end an answer before this text; may be repeated")
    return parser.parse_words(arguments)


def printable(text: str) -> str:
    return _CONTROL_CHARACTERS.sub("", text)


def note(message: object) -> None:
    print(f"plait: {printable(str(message))}", file=sys.stderr, flush=True)


class Conversation:
    """The messages so far, of which the oldest are forgotten when the context fills."""

    def __init__(self, model: LanguageModel, system: str | None, sampling: dict[str, Any]) -> None:
        self._model, self._sampling = model, sampling
        self._system = [] if system is None else [{"role": "system", "content": system}]
        self._turns: list[dict[str, str]] = []

    def check(self) -> None:
        """Raises what is wrong with the template or the options, before anything has been typed."""
        self._model.chat([*self._system, {"role": "user", "content": "Hi"}], **self._sampling).close()

    def answer(self, question: str) -> None:
        """Prints the answer as it comes. If this raises, the conversation is as it was."""
        turns = self._fitting([*self._turns, {"role": "user", "content": question}])
        with self._model.chat(self._system + turns, **self._sampling) as stream:
            if forgotten := len(self._turns) + 1 - len(turns):
                note(f"the context is full, so the {forgotten} oldest messages are forgotten")
            self._turns = [*turns, {"role": "assistant", "content": _show(stream)}]
        if stream.finish_reason == "length" and stream.generated_tokens != self._sampling["max_tokens"]:
            note(f"the answer was cut off at the end of the context, {self._model.context} tokens")

    def _fitting(self, turns: list[dict[str, str]]) -> list[dict[str, str]]:
        """Leaves room for an answer. Forgetting loses the cache, so it frees half of the context at once."""
        context = self._model.context

        def length() -> int:
            return len(self._model.encode_chat(self._system + turns))

        if length() > context - min(context // 4, self._sampling["max_tokens"] or context):
            while len(turns) > 1 and length() > context // 2:
                turns = turns[2:]
        return turns


def _show(stream: Stream[str]) -> str:
    """Gives the text that came before the end, or before Ctrl-C."""
    text = ""
    try:
        for piece in stream:
            print(printable(piece if text.strip() else piece.lstrip(" ")), end="", flush=True)
            text += piece
    except KeyboardInterrupt:
        pass
    finally:
        print(flush=True)
    return text


def _typed_lines() -> Iterator[str]:
    with contextlib.suppress(ImportError):
        import readline  # noqa: F401 (importing it gives input() editing and history)
    while True:
        try:
            if sys.stdout.isatty():
                yield input("> ")
            else:
                print("> ", end="", file=sys.stderr, flush=True)
                yield input()
        except KeyboardInterrupt:
            print("\nCtrl-D leaves.", file=sys.stderr)
        except EOFError:
            print(file=sys.stderr)
            return


def _talk(conversation: Conversation) -> int:
    is_typed, status = sys.stdin.isatty(), 0
    for line in _typed_lines() if is_typed else sys.stdin:
        if not line.strip():
            continue
        try:
            conversation.answer(line.rstrip("\r\n"))
        except KeyboardInterrupt:
            print(flush=True)
        except plait.Error as error:
            note(error)
            status = 0 if is_typed else _FAILURE
    return status


def main(arguments: Sequence[str]) -> int:
    options = _parse(arguments)
    for stream in (sys.stdin, sys.stdout):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    try:
        model = load(
            options.model,
            options.file,
            context=options.context,
            device=options.device.split(","),
            threads=options.threads,
            precision=options.precision,
        )
        if not isinstance(model, LanguageModel):
            raise plait.InputError(f"{options.model} is an embedding model; see plait run --text")
        conversation = Conversation(
            model, options.system, {name: getattr(options, name) for name in SAMPLING}
        )
        conversation.check()
        # The downloads are over, so a broken pipe now means that the reader has gone.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        return _talk(conversation)
    except plait.Error as error:
        note(error)
        return _FAILURE
    except KeyboardInterrupt:
        return _INTERRUPTED
