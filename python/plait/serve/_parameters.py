"""The parameters of OpenAI's API. One that would change the answer is either followed or refused by name."""

from collections.abc import Collection
from typing import Any

from plait.serve._limits import STOP_LENGTH, STOP_STRINGS, Refusal

_FRACTIONS = ("temperature", "top_p", "min_p", "repetition_penalty")
_INTEGERS = ("max_tokens", "max_completion_tokens", "top_k", "seed")
GENERATION = ("model", "stream", "stream_options", "stop", *_FRACTIONS, *_INTEGERS)
_WITHOUT_EFFECT = """user metadata store service_tier safety_identifier prompt_cache_key
    prompt_cache_retention parallel_tool_calls""".split()
# Not implemented, but with these values they ask for nothing.
_NEUTRAL: dict[str, list[Any]] = {
    "n": [1],
    "best_of": [1],
    "presence_penalty": [0],
    "frequency_penalty": [0],
    "logit_bias": [{}],
    "top_logprobs": [0],
    "echo": [False],
    "suffix": [""],
    "tools": [[]],
    "functions": [[]],
    "tool_choice": ["none", "auto"],
    "function_call": ["none", "auto"],
    "response_format": [{"type": "text"}],
    "modalities": [["text"]],
}
# A template may spell a control token from the role, so only these reach it.
_ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}


def wrong(name: str, expected: str) -> Refusal:
    return Refusal(400, f"'{name}' must be {expected}", name)


def require_known(body: dict[str, Any], implemented: Collection[str]) -> None:
    for name, value in body.items():
        # As a number, even 0 asks for the chosen token's probability.
        is_neutral = (
            value is None or value in _NEUTRAL.get(name, ()) or (name == "logprobs" and value is False)
        )
        if not is_neutral and name not in implemented and name not in _WITHOUT_EFFECT:
            raise Refusal(
                400, f"the parameter '{name[:100]}' is not implemented", name, "unsupported_parameter"
            )


def _stops(given: object) -> list[str]:
    stops = [given] if isinstance(given, str) else [] if given is None else given
    if (
        not isinstance(stops, list)
        or len(stops) > STOP_STRINGS
        or not all(isinstance(each, str) and 0 < len(each) <= STOP_LENGTH for each in stops)
    ):
        raise wrong("stop", f"a string or at most {STOP_STRINGS}, each of 1 to {STOP_LENGTH} characters")
    return stops


def sampling_of(body: dict[str, Any], most_tokens: int) -> dict[str, Any]:
    """The keywords of plait.text, which checks the ranges."""
    given = {name: body[name] for name in (*_FRACTIONS, *_INTEGERS) if body.get(name) is not None}
    for name, value in given.items():
        if type(value) not in ((int,) if name in _INTEGERS else (int, float)) or not abs(value) < 2**64:
            raise wrong(name, "an integer" if name in _INTEGERS else "a number")
    name = "max_completion_tokens" if "max_completion_tokens" in given else "max_tokens"
    given["max_tokens"] = given.pop(name, most_tokens)
    if not 1 <= given["max_tokens"] <= most_tokens:
        raise wrong(name, f"from 1 to {most_tokens}, which is the limit; see --max-tokens")
    if "seed" in given:
        given["seed"] %= 2**63
    if given.get("top_k") == -1:  # As vLLM's clients turn it off.
        given["top_k"] = 0
    return given | {"stop": _stops(body.get("stop"))}


def streaming_of(body: dict[str, Any]) -> tuple[bool, bool]:
    """Whether the answer is a stream, and whether that ends with the usage."""
    stream, options = body.get("stream"), body.get("stream_options") or {}
    if not isinstance(stream, bool | None):
        raise wrong("stream", "true or false")
    if not isinstance(options, dict):
        raise wrong("stream_options", "an object")
    return bool(stream), bool(options.get("include_usage"))


def _text_of(place: str, content: object) -> str:
    if isinstance(content, str):
        return content
    if isinstance(content, list) and all(
        isinstance(part, dict) and part.get("type") == "text" and isinstance(part.get("text"), str)
        for part in content
    ):
        return "\n".join(part["text"] for part in content)
    raise wrong(
        f"{place}.content",
        "a string, or parts of the type 'text'; images, sound and files are not implemented",
    )


def messages_of(body: dict[str, Any]) -> list[dict[str, str]]:
    given, messages = body.get("messages"), []
    if not isinstance(given, list) or not given or not all(isinstance(each, dict) for each in given):
        raise wrong("messages", "a list of at least one message")
    for number, message in enumerate(given):
        place, role, name = f"messages[{number}]", message.get("role"), message.get("name")
        if not isinstance(role, str) or role not in _ROLES:
            raise wrong(f"{place}.role", f"one of {', '.join(_ROLES)}")
        if not isinstance(name, str | None):
            raise wrong(f"{place}.name", "a string")
        # A client may send an earlier answer back whole, with its empty fields.
        if others := [
            key for key, value in message.items() if value and key not in ("role", "content", "name")
        ]:
            field = f"{place}.{others[0][:100]}"
            raise Refusal(400, f"'{field}' is not implemented", field, "unsupported_parameter")
        messages.append(
            {"role": _ROLES[role], "content": _text_of(place, message.get("content"))}
            | ({"name": name} if name else {})
        )
    return messages


def prompt_of(body: dict[str, Any]) -> str:
    match body.get("prompt"):
        case str(prompt) | [str(prompt)]:
            return prompt
    raise wrong("prompt", "one string; several prompts, and tokens, are not implemented")
