"""Who may ask: those with the key; or, on loopback without one, programs but not web pages."""

import hmac
import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from plait.serve._limits import Refusal

_OPEN_PATHS = ("/v2/health/live", "/v2/health/ready")


def _names_this_machine(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False


class Guard:
    """`own_host` is the name under which a loopback server was started. It is None on any other address."""

    def __init__(self, app: ASGIApp, key: str | None, own_host: str | None) -> None:
        self._app, self._key, self._own_host = app, key, own_host

    def _check(self, headers: Headers) -> None:
        if self._key is not None:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(
                given.encode("latin-1"), self._key.encode()
            ):
                message = "this server needs the header 'Authorization: Bearer KEY', with its API key"
                raise Refusal(401, message, code="invalid_api_key")
            return
        # Without CORS a page cannot read the answer, but it could still make the server work.
        if "origin" in headers:
            raise Refusal(403, "requests from web pages are refused, since the server has no API key")
        # A page whose own name has been pointed at this machine would count as the same origin.
        host = headers.get("host", "localhost")
        if self._own_host and not _names_this_machine(host) and host.partition(":")[0] != self._own_host:
            raise Refusal(
                403, "the Host header does not name this machine; behind a proxy, give the server --api-key"
            )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            if scope["path"] not in _OPEN_PATHS:
                self._check(Headers(scope=scope))
        except Refusal as refusal:
            return await refusal.response(scope["path"])(scope, receive, send)
        await self._app(scope, receive, send)
