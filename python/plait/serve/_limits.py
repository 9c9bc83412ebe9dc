"""How much a request may ask for, and how one is refused."""

from dataclasses import dataclass

from starlette.responses import JSONResponse

import plait

MIB = 2**20
JSON_DEPTH = 32
RANK = 8
TEXTS = 2048
STOP_STRINGS, STOP_LENGTH = 16, 256
# No real text has so many characters for each token. A prompt beyond that is refused without being tokenized.
CHARACTERS_PER_TOKEN = 32


@dataclass(frozen=True)
class Limits:
    """Those that flags can change."""

    body: int = 64 * MIB
    queue: int = 64
    tokens: int = 4096
    seconds: float = 120
    memory: int = 2048 * MIB

    @property
    def json(self) -> int:
        """Parsed, JSON takes many times its size."""
        return self.body // 4

    @property
    def reply(self) -> int:
        return 4 * self.body

    @property
    def json_reply_elements(self) -> int:
        return self.body // 16


class Refusal(Exception):
    """`parameter` and `code` are OpenAI's."""

    def __init__(
        self, status: int, message: str, parameter: str | None = None, code: str | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.parameter, self.code = status, parameter, code

    def body(self, path: str) -> dict[str, object]:
        """In the form of the protocol that the path belongs to."""
        # A message may quote the request, which may be long, and need not be valid Unicode.
        message = str(self)[:1000].encode(errors="replace").decode()
        if not path.startswith("/v1"):
            return {"error": message}
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        parameter = self.parameter and self.parameter[:100].encode(errors="replace").decode()
        return {"error": {"message": message, "type": kind, "param": parameter, "code": self.code}}

    def response(self, path: str) -> JSONResponse:
        headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}.get(self.status)
        return JSONResponse(self.body(path), self.status, headers)


def refusal_for(error: Exception) -> Refusal | None:
    """None if it is no fault of the request's."""
    if isinstance(error, plait.InputError | plait.LimitError | plait.UnsupportedError):
        return Refusal(400, str(error))
    return error if isinstance(error, Refusal) else None
