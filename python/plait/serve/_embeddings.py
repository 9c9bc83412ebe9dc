"""OpenAI's /v1/embeddings."""

import asyncio
import base64
import json
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

import plait.text
from plait.serve._batcher import Batcher
from plait.serve._bodies import decompressed, parse_object
from plait.serve._limits import TEXTS, Refusal
from plait.serve._parameters import require_known, wrong
from plait.serve._work import Workshop, in_thread
from plait.text._encoder import Tokens

# Up to this size, parsing and tokenizing take less time than handing them to a thread.
_SMALL_BODY = 4096


def _texts_of(body: dict[str, Any]) -> list[str]:
    given = body.get("input")
    texts = [given] if isinstance(given, str) else given
    if (
        not isinstance(texts, list)
        or not 0 < len(texts) <= TEXTS
        or not all(isinstance(x, str) for x in texts)
    ):
        raise wrong(
            "input",
            f"a string, or a list of 1 to {TEXTS}; tokens are not taken, since they are another tokenizer's",
        )
    return texts


class Embeddings:
    def __init__(self, workshop: Workshop) -> None:
        self._workshop = workshop
        embedders = [
            (each.name, each.text)
            for each in workshop.models.all
            if isinstance(each.text, plait.text.EmbeddingModel)
        ]
        self._batchers = {name: Batcher(model) for name, model in embedders}
        self._sizes = {name: len(model.embed("a")) for name, model in embedders}

    def _read(self, request: Request, given: bytearray) -> tuple[str, list[Tokens], bool]:
        limits = self._workshop.limits
        body = parse_object(decompressed(request, given, limits.json), limits)
        served = self._workshop.model_for(request, body.get("model"))
        if not isinstance(served.text, plait.text.EmbeddingModel):
            message = f"the model '{served.name}' has no pooling, so it gives no embeddings; see --pooling"
            raise Refusal(400, message, "model")
        require_known(body, ("model", "input", "encoding_format", "dimensions"))
        if body.get("encoding_format") not in (None, "float", "base64"):
            raise wrong("encoding_format", "float or base64")
        if body.get("dimensions") not in (None, self._sizes[served.name]):
            raise wrong(
                "dimensions", f"the model's own, {self._sizes[served.name]}; others are not implemented"
            )
        tokens = served.text._tokenize(_texts_of(body))
        # It would fail the whole batch.
        if not all(each.ids for each in tokens):
            raise wrong("input", "texts that have at least one token")
        return served.name, tokens, body.get("encoding_format") == "base64"

    async def answer(self, request: Request, given: bytearray) -> Response:
        is_small = len(given) <= _SMALL_BODY and "content-encoding" not in request.headers
        pool = self._workshop.preparing
        name, texts, is_base64 = (
            self._read(request, given) if is_small else await in_thread(pool, self._read, request, given)
        )
        vectors = await asyncio.wrap_future(self._batchers[name].submit(texts))
        count = sum(len(each.ids) for each in texts)
        self._workshop.metrics.tokens.labels(name, "prompt").inc(count)
        values = (base64.b64encode(row.tobytes()).decode() if is_base64 else row.tolist() for row in vectors)
        data = [
            {"object": "embedding", "index": index, "embedding": value} for index, value in enumerate(values)
        ]
        usage = {"prompt_tokens": count, "total_tokens": count}
        content = json.dumps(
            {"object": "list", "data": data, "model": name, "usage": usage}, separators=(",", ":")
        )
        return Response(content, media_type="application/json")
