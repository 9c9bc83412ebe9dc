"""`plait serve`: its flags, its socket, and its end."""

import argparse
import ipaddress
import os
import signal
import socket
import sys
from collections.abc import Sequence

import uvicorn

import plait
import plait.text
from plait._command.words import Parser, UsageError
from plait.serve._app import make_app
from plait.serve._limits import MIB, Limits
from plait.serve._models import Catalogue, load_model, name_of
from plait.serve._work import Workshop

_KEY_VARIABLE = "PLAIT_API_KEY"
_EXAMPLES = """Examples:
  plait serve resnet18.onnx
  plait serve smollm2-135m-int4 sentence-transformers/all-MiniLM-L6-v2 --port 8080"""


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a positive integer")
    return int(text)


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = Parser("serve", "Put models behind the Open Inference Protocol and OpenAI's API.", _EXAMPLES)
    add, usual = parser.add_argument, Limits()
    add("models", metavar="MODEL", nargs="+", help="an ONNX file, a folder, or an id on the Hugging Face hub")
    add("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    add("--port", type=int, default=8000, help="0 takes a free one (default: %(default)s)")
    add(
        "--api-key",
        metavar="KEY",
        help=f"needed for all but health; or set {_KEY_VARIABLE}, which ps does not show",
    )
    add("--allow-no-key", action="store_true", help="listen beyond this machine without a key")
    add("--file", help="the ONNX file within each folder")
    add("--context", type=_positive, metavar="N", help="the most tokens of a prompt and its answer")
    add("--pooling", metavar="NAME", help="such as mean or cls, to embed with a folder that states none")
    add("--device", default="cpu", metavar="NAME,...", help="devices in order of preference")
    add("--threads", type=_positive, metavar="N", help="the most threads of a run")
    add("--precision", metavar="NAME", help="highest (the default), high or medium")
    add = parser.add_argument_group("limits").add_argument
    for flag, default, unit, meaning in (
        ("--max-body", usual.body // MIB, "MIB", "of a request; JSON may be a quarter of that"),
        ("--max-queue", usual.queue, "N", "requests that run or wait"),
        ("--max-tokens", usual.tokens, "N", "of an answer"),
        ("--max-memory", usual.memory // MIB, "MIB", "that one run may allocate"),
    ):
        add(flag, type=_positive, default=default, metavar=unit, help=f"{meaning} (default: %(default)s)")
    add(
        "--timeout",
        type=float,
        default=usual.seconds,
        metavar="SECONDS",
        help="of a request (default: %(default)s)",
    )
    options = parser.parse_words(arguments)
    if not 0 <= options.port < 2**16 or not 0 < options.timeout < 1e9:
        raise UsageError("--port must be from 0 to 65535, and --timeout positive")
    names = [name_of(source) for source in options.models]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise UsageError(f"two models would be named '{repeated[0]}'; rename one, or give a link to it")
    return options


def _key(options: argparse.Namespace) -> str | None:
    key: str | None = os.environ.get(_KEY_VARIABLE) if options.api_key is None else options.api_key
    # An empty one is mostly a secret that failed to load, and must not leave the server open.
    if key is not None and not key.strip():
        raise UsageError(f"the API key is empty; give one, or unset {_KEY_VARIABLE}")
    return key and key.strip()


def _bind(host: str, port: int, may_be_remote: bool) -> socket.socket:
    """Comes before the models, which may take long. It accepts no connection until they are there."""
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not may_be_remote and not ipaddress.ip_address(address[0]).is_loopback:
            raise UsageError(
                f"other machines can reach {host}, so give --api-key or {_KEY_VARIABLE}, or --allow-no-key"
            )
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except OSError as error:
        raise plait.Error(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    return listener


def _announce(models: Catalogue, listener: socket.socket) -> None:
    host, port = listener.getsockname()[:2]
    for served in models.all:
        paths = {
            plait.text.LanguageModel: "/v1/chat/completions",
            plait.text.EmbeddingModel: "/v1/embeddings",
        }
        path = paths[type(served.text)] if served.text else f"/v2/models/{served.name}/infer"
        print(f"plait: {served.name} is at {path}", file=sys.stderr)
    print(
        f"plait: listening on http://{f'[{host}]' if ':' in host else host}:{port}",
        file=sys.stderr,
        flush=True,
    )


def main(arguments: Sequence[str]) -> int:
    options = _parse(arguments)
    key = _key(options)
    # While it serves, uvicorn has its own handler, which lets the requests finish and then calls this one.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    limits = Limits(
        options.max_body * MIB,
        options.max_queue,
        options.max_tokens,
        options.timeout,
        options.max_memory * MIB,
    )
    loading = {
        "device": options.device.split(","),
        "threads": options.threads,
        "precision": options.precision,
    }
    loading["memory_limit"] = limits.memory
    with _bind(options.host, options.port, key is not None or options.allow_no_key) as listener:
        models = Catalogue(
            [
                load_model(each, options.file, options.context, options.pooling, loading)
                for each in options.models
            ]
        )
        is_local = ipaddress.ip_address(listener.getsockname()[0]).is_loopback and not options.allow_no_key
        config = uvicorn.Config(
            make_app(Workshop(models, limits), key, options.host if is_local else None),
            log_level="warning",
            access_log=False,
            server_header=False,
            proxy_headers=False,
            lifespan="off",
            ws="none",
            http="h11",  # It bounds the size of the headers.
            timeout_graceful_shutdown=int(limits.seconds) + 2,
        )
        listener.listen(config.backlog)
        _announce(models, listener)
        uvicorn.Server(config).run([listener])
    return 0
