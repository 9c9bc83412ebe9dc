"""Requests that make a model work. Each takes a place in the queue, and ends at its deadline or a hang-up."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from plait.serve._bodies import read_body, require_size
from plait.serve._limits import Limits, Refusal, refusal_for
from plait.serve._metrics import Metrics
from plait.serve._models import Catalogue, Served

Result = TypeVar("Result")
Handler = Callable[[Request, bytearray], Awaitable[Response]]

# Each run uses every core, so more at once mostly add memory. A few let a short run pass a long one.
_RUNS_AT_ONCE = 4
# As many as share a decoding step.
_GENERATIONS_AT_ONCE = 16


class Workshop:
    """What the endpoints share."""

    def __init__(self, models: Catalogue, limits: Limits) -> None:
        self.models, self.limits, self.metrics = models, limits, Metrics()
        self.preparing = ThreadPoolExecutor(2, "prepare")
        self.running = ThreadPoolExecutor(_RUNS_AT_ONCE, "infer")
        self.generating = ThreadPoolExecutor(_GENERATIONS_AT_ONCE, "generate")
        self.in_flight = 0
        self.metrics.in_flight.set_function(lambda: self.in_flight)

    def model_for(self, request: Request, name: object) -> Served:
        served = self.models.find(name)
        request.scope["plait_model"] = served.name
        return served


async def in_thread(pool: ThreadPoolExecutor, function: Callable[..., Result], *arguments: Any) -> Result:
    return await asyncio.get_running_loop().run_in_executor(pool, function, *arguments)


def event(content: object) -> bytes:
    """One of a stream of server-sent events. JSON has no raw line break, so text cannot end it."""
    return f"data: {json.dumps(content, separators=(',', ':'))}\n\n".encode()


async def _never() -> Message:
    return await asyncio.Future[Message]()


class Work:
    """An endpoint. Its handler's task is cancelled to stop it, and must then stop what it has started."""

    def __init__(self, workshop: Workshop, handler: Handler, most_bytes: int) -> None:
        self._workshop, self._handler, self._most_bytes = workshop, handler, most_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        has_begun = False

        async def watched_send(message: Message) -> None:
            nonlocal has_begun
            has_begun = True
            await send(message)

        try:
            await self._admit(Request(scope, receive), watched_send)
            return
        except ClientDisconnect:
            return
        except Exception as error:
            refusal = refusal_for(error) or Refusal(500, "the server has failed; its log says why")
            if refusal.status == 500:
                logging.getLogger("plait.serve").exception("%s has failed", scope["route"].path)
        scope["plait_status"] = refusal.status
        if not has_begun:
            await refusal.response(scope["path"])(scope, receive, send)
        elif scope["path"].startswith("/v1"):
            # A client that has stopped reading must not hold the server.
            last = asyncio.ensure_future(
                send({"type": "http.response.body", "body": event(refusal.body(scope["path"]))})
            )
            await asyncio.wait([last], timeout=1)
            last.cancel()

    async def _admit(self, request: Request, send: Send) -> None:
        workshop, limits = self._workshop, self._workshop.limits
        require_size(request, self._most_bytes)
        if workshop.in_flight >= limits.queue:
            message = f"{limits.queue} requests are running or waiting, which is the limit; see --max-queue"
            raise Refusal(429, message, code="rate_limit_exceeded")
        workshop.in_flight += 1
        has_body = asyncio.Event()
        tasks = work, _ = (
            asyncio.create_task(self._answer(request, has_body, send)),
            asyncio.create_task(self._hang_up(request, has_body)),
        )
        try:
            done, _ = await asyncio.wait(tasks, timeout=limits.seconds, return_when=asyncio.FIRST_COMPLETED)
        finally:
            workshop.in_flight -= 1
            for task in tasks:
                task.cancel()
        if not done:
            message = (
                f"the request took more than {limits.seconds:g} seconds, which is the limit; see --timeout"
            )
            raise Refusal(400, message, code="timeout")
        if work in done:
            work.result()

    async def _answer(self, request: Request, has_body: asyncio.Event, send: Send) -> None:
        body = await read_body(request, self._most_bytes)
        has_body.set()
        response = await self._handler(request, body)
        await response(request.scope, _never, send)

    @staticmethod
    async def _hang_up(request: Request, has_body: asyncio.Event) -> None:
        await has_body.wait()
        while (await request.receive())["type"] != "http.disconnect":
            pass
