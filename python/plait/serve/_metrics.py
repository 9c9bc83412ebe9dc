"""What /metrics shows. No label takes its value from a request, so their number is bounded."""

import time

import prometheus_client as prometheus
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

import plait

# nginx's status for a client that has hung up.
_HUNG_UP = 499
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120)


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        self.requests = prometheus.Counter(
            "plait_requests", "Requests that have ended", ["route", "model", "status"], registry=registry
        )
        self.seconds = prometheus.Histogram(
            "plait_request_seconds",
            "From a request to the end of its answer",
            ["route", "model"],
            registry=registry,
            buckets=_SECONDS,
        )
        self.in_flight = prometheus.Gauge(
            "plait_requests_in_flight", "Requests that run or wait to", registry=registry
        )
        self.tokens = prometheus.Counter(
            "plait_tokens", "Tokens read and written", ["model", "kind"], registry=registry
        )
        memory = prometheus.Gauge("plait_memory_bytes", "Weights, caches and tensors", registry=registry)
        memory.set_function(lambda: sum(use.live for use in plait.memory().values()))

    async def show(self, request: Request) -> Response:
        return Response(prometheus.generate_latest(self._registry), media_type=prometheus.CONTENT_TYPE_LATEST)

    def counting(self, app: ASGIApp) -> ASGIApp:
        async def counted(scope: Scope, receive: Receive, send: Send) -> None:
            start, status, is_whole = time.perf_counter(), _HUNG_UP, False

            async def watch(message: Message) -> None:
                nonlocal status, is_whole
                status = message.get("status", status)
                is_whole = message["type"] == "http.response.body" and not message.get("more_body")
                await send(message)

            try:
                await app(scope, receive, watch)
            finally:
                labels = getattr(scope.get("route"), "path", ""), scope.get("plait_model", "")
                self.requests.labels(
                    *labels, scope.get("plait_status", status if is_whole else _HUNG_UP)
                ).inc()
                self.seconds.labels(*labels).observe(time.perf_counter() - start)

        return counted
