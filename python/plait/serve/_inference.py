"""The Open Inference Protocol (KServe's version 2) over HTTP, with Triton's extension for binary tensors."""

import json
from typing import Any

from numpy.typing import NDArray
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

import plait
from plait import _core
from plait.serve._bodies import decompressed, parse_object
from plait.serve._limits import Limits, Refusal
from plait.serve._models import Served
from plait.serve._tensors import as_tensor, datatype_of, read_tensor, to_binary, to_json
from plait.serve._work import Work, Workshop, in_thread

_VERSION = "1"
_JSON_LENGTH = "Inference-Header-Content-Length"
# Triton's further extensions. A request that uses one expects another answer than it would get.
_NOT_IMPLEMENTED = ("classification", "shared_memory_region", "sequence_id", "sequence_start", "sequence_end")


def _describe(
    graph: plait.Model, described: list[tuple[str, str, list[int | str | None] | None]]
) -> list[object]:
    containers, result = graph._native.containers(), list[object]()
    for name, dtype, shape in described:
        is_sequence, _, keys = containers[name]
        sizes = [size if isinstance(size, int) else -1 for size in ([None] if shape is None else shape)]
        result.append(
            {
                "name": name,
                "datatype": datatype_of(dtype),
                "shape": [-1] * is_sequence + (sizes if keys == "undefined" else [-1]),
            }
        )
    return result


def _parameters(owner: dict[str, Any]) -> dict[str, Any]:
    parameters = owner.get("parameters") or {}
    if not isinstance(parameters, dict):
        raise Refusal(400, "'parameters' must be an object")
    if used := [name for name in _NOT_IMPLEMENTED if parameters.get(name)]:
        raise Refusal(400, f"the parameter '{used[0]}' is not implemented")
    return parameters


def _entries(header: dict[str, Any], key: str) -> dict[str, dict[str, Any]]:
    """The inputs or outputs that a request lists, by name."""
    listed = header.get(key) or []
    if not isinstance(listed, list) or not all(
        isinstance(x, dict) and isinstance(x.get("name"), str) for x in listed
    ):
        raise Refusal(400, f"'{key}' must be a list of objects, each with a 'name'")
    entries = {entry["name"]: entry for entry in listed}
    if len(entries) < len(listed):
        raise Refusal(400, f"'{key}' has a name twice")
    return entries


def _read_inputs(graph: plait.Model, header: dict[str, Any], binary: memoryview) -> dict[str, Any]:
    containers, native = graph._native.containers(), graph._native
    inputs: dict[str, Any] = {name: None for name, _, _ in native.inputs() if containers[name][1]}
    known = [name for name, _, _ in native.inputs() + native.optional_inputs()]
    for name, entry in _entries(header, "inputs").items():
        if name not in known:
            raise Refusal(400, f"the model has no input '{name[:200]}'; its inputs are {known}")
        size, raw = _parameters(entry).get("binary_data_size"), None
        if size is not None:
            if type(size) is not int or not 0 <= size <= len(binary):
                raise Refusal(
                    400,
                    f"input '{name}' has a binary_data_size that the {len(binary)} bytes left do not fit",
                )
            raw, binary = binary[:size], binary[size:]
        array = read_tensor(name, entry, raw)
        is_sequence, _, keys = containers[name]
        if keys != "undefined":
            raise Refusal(400, f"input '{name}' is a map, which this protocol cannot carry")
        if is_sequence and (array.ndim == 0 or len(array) > array.size):
            raise Refusal(400, f"input '{name}' is a sequence, so it needs items along its first axis")
        inputs[name] = [array[index, ...] for index in range(len(array))] if is_sequence else array
    if binary:
        raise Refusal(400, f"{len(binary)} bytes of binary data belong to no input")
    return inputs


def _reply(
    fields: dict[str, Any], outputs: list[tuple[dict[str, Any], NDArray[Any], bool]], limits: Limits
) -> Response:
    """Each output has its description, its elements, and whether those go as binary data."""
    if sum(array.nbytes for _, array, _ in outputs) > limits.reply:
        raise Refusal(
            400, f"the outputs have more than {limits.reply} bytes, which is the limit; see --max-body"
        )
    if sum(array.size for _, array, is_binary in outputs if not is_binary) > limits.json_reply_elements:
        raise Refusal(
            400, f"the outputs have more than {limits.json_reply_elements} elements; ask for binary data"
        )
    parts = []
    for entry, array, is_binary in outputs:
        if is_binary:
            parts.append(to_binary(array))
            entry.setdefault("parameters", {})["binary_data_size"] = len(parts[-1])
        else:
            entry["data"] = to_json(array)
    header = json.dumps(
        fields | {"outputs": [entry for entry, _, _ in outputs]}, separators=(",", ":")
    ).encode()
    if not parts:
        return Response(header, media_type="application/json")
    return Response(
        b"".join([header, *parts]), 200, {_JSON_LENGTH: str(len(header))}, "application/octet-stream"
    )


def _infer(
    served: Served, request: Request, given: bytearray, limits: Limits, cancel: _core.Flag
) -> Response:
    body = decompressed(request, given, limits.body)
    length = request.headers.get(_JSON_LENGTH, str(len(body)))
    if not (length.isascii() and length.isdecimal() and len(length) < 20 and int(length) <= len(body)):
        raise Refusal(400, f"{_JSON_LENGTH} must be a number of bytes, at most the body's {len(body)}")
    header = parse_object(body[: int(length)], limits)
    are_binary = bool(_parameters(header).get("binary_data_output"))
    inputs = _read_inputs(served.graph, header, memoryview(body)[int(length) :])
    known = {
        name: (position, dtype) for position, (name, dtype, _) in enumerate(served.graph._native.outputs())
    }
    asked = _entries(header, "outputs") or {name: {} for name in known}
    if unknown := [name for name in asked if name not in known]:
        raise Refusal(400, f"the model has no output '{unknown[0][:200]}'; its outputs are {list(known)}")
    as_binary = [bool(_parameters(entry).get("binary_data", are_binary)) for entry in asked.values()]

    values = served.graph._native.run_for(
        [known[name][0] for name in asked], inputs, cancel, None, None, "", 0
    )
    outputs = []
    for name, value, is_binary in zip(asked, values, as_binary, strict=True):
        array, parameters = as_tensor(name, value, known[name][1])
        entry = {"name": name, "datatype": datatype_of(known[name][1]), "shape": array.shape}
        outputs.append((entry | ({"parameters": parameters} if parameters else {}), array, is_binary))
    fields = {"model_name": served.name, "model_version": _VERSION}
    return _reply(
        fields | ({"id": header["id"]} if isinstance(header.get("id"), str) else {}), outputs, limits
    )


def routes(workshop: Workshop) -> list[Route]:
    def model_of(request: Request) -> Served:
        served = workshop.model_for(request, request.path_params["name"])
        if request.path_params.get("version", _VERSION) != _VERSION:
            raise Refusal(404, f"the model '{served.name}' has only version {_VERSION}")
        return served

    async def health(request: Request) -> Response:
        return JSONResponse({request.scope["path"].rpartition("/")[2]: True})

    async def server(request: Request) -> Response:
        return JSONResponse(
            {"name": "plait", "version": plait.__version__, "extensions": ["binary_tensor_data"]}
        )

    async def ready(request: Request) -> Response:
        return JSONResponse({"name": model_of(request).name, "ready": True})

    async def metadata(request: Request) -> Response:
        served = model_of(request)
        native = served.graph._native
        described = {
            "inputs": _describe(served.graph, native.inputs()),
            "outputs": _describe(served.graph, native.outputs()),
        }
        return JSONResponse(
            {"name": served.name, "versions": [_VERSION], "platform": "onnx_onnxv1", **described}
        )

    async def infer(request: Request, body: bytearray) -> Response:
        cancel = _core.Flag()
        try:
            return await in_thread(
                workshop.running, _infer, model_of(request), request, body, workshop.limits, cancel
            )
        finally:
            cancel.value = True

    result = [Route("/v2", server), Route("/v2/health/live", health), Route("/v2/health/ready", health)]
    for model in ("/v2/models/{name}", "/v2/models/{name}/versions/{version}"):
        result += [Route(model, metadata), Route(f"{model}/ready", ready)]
        result.append(Route(f"{model}/infer", Work(workshop, infer, workshop.limits.body), methods=["POST"]))
    return result
