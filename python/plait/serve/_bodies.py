"""Reading a request's body, and its JSON, within the limits."""

import json
import zlib
from typing import Any

import numpy as np
from starlette.requests import Request

from plait.serve._limits import JSON_DEPTH, Limits, Refusal

_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))


def _too_large(what: str, limit: int) -> Refusal:
    return Refusal(413, f"{what} has more than {limit} bytes, which is the limit; see --max-body")


def require_size(request: Request, limit: int) -> None:
    if int(request.headers.get("content-length", 0)) > limit:
        raise _too_large("the body", limit)


async def read_body(request: Request, limit: int) -> bytearray:
    body = bytearray()
    async for piece in request.stream():
        body += piece
        if len(body) > limit:
            raise _too_large("the body", limit)
    return body


def decompressed(request: Request, body: bytearray, limit: int) -> bytes | bytearray:
    encoding = request.headers.get("content-encoding", "identity").lower()
    if encoding == "identity":
        return body
    if encoding not in ("gzip", "deflate"):
        raise Refusal(415, f"the Content-Encoding is '{encoding}'; only gzip and deflate are read")
    try:
        whole = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(body, limit + 1)
    except zlib.error as error:
        raise Refusal(400, f"the body is not valid {encoding}: {error}") from None
    if len(whole) > limit:
        raise _too_large("the decompressed body", limit)
    return whole


def depth_of(text: bytes | bytearray) -> int:
    """How deeply the brackets outside its strings nest."""
    outside = b"".join(text.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"')[::2])
    brackets = np.frombuffer(outside.translate(None, _NOT_BRACKETS), np.uint8)
    steps = np.where((brackets == ord("[")) | (brackets == ord("{")), np.int8(1), np.int8(-1))
    return int(steps.cumsum(dtype=np.int32).max(initial=0))


def parse_object(text: bytes | bytearray, limits: Limits) -> dict[str, Any]:
    if len(text) > limits.json:
        raise _too_large("the JSON", limits.json)
    if text.count(b"[") + text.count(b"{") > JSON_DEPTH and depth_of(bytes(text)) > JSON_DEPTH:
        raise Refusal(400, f"the JSON is nested more than {JSON_DEPTH} deep, which is the limit")
    try:
        parsed = json.loads(text.decode("utf-8-sig"))
    except ValueError as error:
        raise Refusal(400, f"the body is not valid JSON: {error}") from None
    if not isinstance(parsed, dict):
        raise Refusal(400, "the body must be a JSON object")
    return parsed
