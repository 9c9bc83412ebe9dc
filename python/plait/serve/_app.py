"""The server's routes, behind its guard."""

from functools import partial

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from plait.serve import _inference
from plait.serve._completions import complete
from plait.serve._embeddings import Embeddings
from plait.serve._guard import Guard
from plait.serve._limits import Refusal
from plait.serve._models import Served
from plait.serve._work import Handler, Work, Workshop


def _listing(served: Served) -> dict[str, object]:
    return {"id": served.name, "object": "model", "created": served.created, "owned_by": "plait"}


def _openai_routes(workshop: Workshop) -> list[Route]:
    async def models(request: Request) -> Response:
        return JSONResponse({"object": "list", "data": [_listing(each) for each in workshop.models.all]})

    async def model(request: Request) -> Response:
        return JSONResponse(_listing(workshop.model_for(request, request.path_params["name"])))

    handlers: dict[str, Handler] = {
        "/v1/chat/completions": partial(complete, workshop, True),
        "/v1/completions": partial(complete, workshop, False),
        "/v1/embeddings": Embeddings(workshop).answer,
    }
    working = [
        Route(path, Work(workshop, each, workshop.limits.json), methods=["POST"])
        for path, each in handlers.items()
    ]
    return [*working, Route("/v1/models", models), Route("/v1/models/{name:path}", model)]


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        error = Refusal(error.status_code, f"{error.detail}: {request.method} {request.scope['path'][:200]}")
    assert isinstance(error, Refusal)
    return error.response(request.scope["path"])


def make_app(workshop: Workshop, key: str | None, own_host: str | None) -> ASGIApp:
    routes = [
        *_openai_routes(workshop),
        *_inference.routes(workshop),
        Route("/metrics", workshop.metrics.show),
    ]
    app = Starlette(routes=routes, exception_handlers={Refusal: _refuse, HTTPException: _refuse})
    # A redirect would be built from the request's Host.
    app.router.redirect_slashes = False
    return workshop.metrics.counting(Guard(app, key, own_host))
