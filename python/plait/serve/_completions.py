"""OpenAI's /v1/chat/completions and /v1/completions."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import AsyncGenerator
from dataclasses import dataclass
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

import plait
import plait.text
from plait.serve import _parameters
from plait.serve._bodies import decompressed, parse_object
from plait.serve._limits import CHARACTERS_PER_TOKEN, Refusal
from plait.serve._models import Served
from plait.serve._work import Workshop, event, in_thread


def _start(served: Served, body: dict[str, Any], is_chat: bool, most_tokens: int) -> plait.text.Stream[str]:
    model, source = served.text, "messages" if is_chat else "prompt"
    if not isinstance(model, plait.text.LanguageModel):
        raise Refusal(400, f"the model '{served.name}' generates no text", "model")
    _parameters.require_known(body, (*_parameters.GENERATION, source))
    sampling = _parameters.sampling_of(body, most_tokens)
    messages = _parameters.messages_of(body) if is_chat else [{"content": _parameters.prompt_of(body)}]
    try:
        characters = sum(len(text) for message in messages for text in message.values())
        if characters > CHARACTERS_PER_TOKEN * model.context or len(messages) > model.context:
            raise plait.LimitError(f"the {source} cannot fit a context of {model.context} tokens")
        return (
            model.chat(messages, **sampling)
            if is_chat
            else model.generate(messages[0]["content"], **sampling)
        )
    except plait.LimitError as error:
        raise Refusal(400, str(error), source, "context_length_exceeded") from None
    except plait.ModelError as error:
        # A client has no business with the server's paths.
        raise Refusal(400, str(error).replace(served.source, served.name), "model") from None


@dataclass
class _Answer(Response):
    """Generates while it is sent."""

    workshop: Workshop
    model: str
    stream: plait.text.Stream[str]
    is_chat: bool
    is_streamed: bool
    ends_with_usage: bool

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await (self._send_events(send) if self.is_streamed else self._send_whole(scope, receive, send))
        finally:
            self.stream.close()
            tokens = self.workshop.metrics.tokens
            tokens.labels(self.model, "prompt").inc(self.stream.prompt_tokens)
            tokens.labels(self.model, "generated").inc(self.stream.generated_tokens)

    def _heading(self) -> dict[str, Any]:
        kind = "text_completion" if not self.is_chat else "chat.completion" + ".chunk" * self.is_streamed
        name = f"{'chatcmpl' if self.is_chat else 'cmpl'}-{secrets.token_hex(12)}"
        return {"id": name, "object": kind, "created": int(time.time()), "model": self.model}

    def _choices(
        self, text: str, finish_reason: str | None, *, has_role: bool = False
    ) -> list[dict[str, Any]]:
        message = ({"role": "assistant"} if has_role else {}) | (
            {"content": text} if text or has_role else {}
        )
        content = {"delta" if self.is_streamed else "message": message} if self.is_chat else {"text": text}
        return [{"index": 0, **content, "logprobs": None, "finish_reason": finish_reason}]

    def _usage(self) -> dict[str, int]:
        read, written = self.stream.prompt_tokens, self.stream.generated_tokens
        return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}

    async def _send_whole(self, scope: Scope, receive: Receive, send: Send) -> None:
        text = await in_thread(self.workshop.generating, "".join, self.stream)
        choices = self._choices(text, self.stream.finish_reason, has_role=True)
        await JSONResponse(self._heading() | {"choices": choices, "usage": self._usage()})(
            scope, receive, send
        )

    async def _pieces(self) -> AsyncGenerator[str, None]:
        loop, pieces = asyncio.get_running_loop(), asyncio.Queue[str | None]()

        def generate() -> None:
            try:
                for piece in self.stream:
                    loop.call_soon_threadsafe(pieces.put_nowait, piece)
            finally:
                # The loop may have closed, with nobody left to tell.
                with contextlib.suppress(RuntimeError):
                    loop.call_soon_threadsafe(pieces.put_nowait, None)

        generating = loop.run_in_executor(self.workshop.generating, generate)
        try:
            while (piece := await pieces.get()) is not None:
                yield piece
            await generating
        finally:
            generating.cancel()

    async def _send_events(self, send: Send) -> None:
        heading = self._heading() | ({"usage": None} if self.ends_with_usage else {})

        async def emit(**fields: object) -> None:
            await send({"type": "http.response.body", "body": event(heading | fields), "more_body": True})

        headers = [(b"content-type", b"text/event-stream; charset=utf-8"), (b"cache-control", b"no-cache")]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        if self.is_chat:
            await emit(choices=self._choices("", None, has_role=True))
        async with contextlib.aclosing(self._pieces()) as pieces:
            async for piece in pieces:
                await emit(choices=self._choices(piece, None))
        await emit(choices=self._choices("", self.stream.finish_reason))
        if self.ends_with_usage:
            await emit(choices=[], usage=self._usage())
        await send({"type": "http.response.body", "body": b"data: [DONE]\n\n"})


async def complete(workshop: Workshop, is_chat: bool, request: Request, given: bytearray) -> Response:
    def prepare() -> Response:
        limits = workshop.limits
        body = parse_object(decompressed(request, given, limits.json), limits)
        served, streaming = workshop.model_for(request, body.get("model")), _parameters.streaming_of(body)
        return _Answer(
            workshop, served.name, _start(served, body, is_chat, limits.tokens), is_chat, *streaming
        )

    return await in_thread(workshop.preparing, prepare)
