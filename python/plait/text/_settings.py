"""What a folder's configuration files say about generating with its model."""

from dataclasses import dataclass
from typing import Any

from plait._errors import ModelError
from plait.text._choice import encoder_decoder
from plait.text._folder import Folder

# For a folder that gives no length.
_USUAL_CONTEXT = 2048
# transformers writes 1e30 as the length of a tokenizer that has none.
_LONGEST_CONTEXT = 2**30
_LENGTH_KEYS = ("context_length", "max_position_embeddings", "n_positions", "max_seq_len", "seq_length")
_SAMPLING_TYPES = {
    "temperature": float,
    "top_k": int,
    "top_p": float,
    "min_p": float,
    "repetition_penalty": float,
}
_TOKEN_KEYS = ("bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token")


@dataclass(frozen=True)
class Settings:
    longest_context: int | None  # What the model was built for, if the folder says.
    default_context: int
    end_ids: list[int]
    samples: bool  # Whether the model's authors sample, rather than take the likeliest token.
    sampling: dict[str, Any]
    named_tokens: dict[str, str]  # Such as "bos_token", for the chat template.
    templates: dict[str, str]  # By name. A lone template is "default".


def read_settings(folder: Folder, model: str) -> Settings:
    def read(name: str) -> dict[str, Any]:
        return folder.read_json(folder.nearest(name, model))

    genai, config, generation = read("genai_config.json"), read("config.json"), read("generation_config.json")
    tokenizer = read("special_tokens_map.json") | read("tokenizer_config.json")
    try:
        if config.get("is_encoder_decoder") or "encoder" in genai.get("model", {}):
            raise encoder_decoder(folder)
        # Where these disagree, the earlier one counts.
        sections = [genai.get("model", {}), generation, config, config.get("text_config") or {}]
        longest = next(
            (_number(int, key, each[key]) for each in sections for key in _LENGTH_KEYS if each.get(key)), None
        )
        tokenizer_length = _number(
            int, "model_max_length", tokenizer.get("model_max_length") or _LONGEST_CONTEXT
        )
        search = generation | genai.get("search", {})
        return Settings(
            longest_context=longest,
            default_context=longest
            or (tokenizer_length if tokenizer_length < _LONGEST_CONTEXT else _USUAL_CONTEXT),
            end_ids=[
                _number(int, "eos_token_id", id_)
                for each in sections
                for id_ in _as_list(each.get("eos_token_id"))
            ],
            samples=bool(search.get("do_sample")),
            sampling={
                key: _number(kind, key, search[key])
                for key, kind in _SAMPLING_TYPES.items()
                if search.get(key) is not None
            },
            named_tokens=_named_tokens(tokenizer),
            templates=_templates(folder, model, tokenizer),
        )
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ModelError(
            f"{folder.label}: a configuration file has a value of the wrong form: {error}"
        ) from error


def _number(kind: type, key: str, value: Any) -> Any:
    try:
        return kind(value)
    except (OverflowError, TypeError, ValueError):
        raise ValueError(f"{key} is {value!r}; expected a number") from None


def _as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _named_tokens(tokenizer: dict[str, Any]) -> dict[str, str]:
    """Older files give each token as an object with its flags."""
    tokens = {key: tokenizer[key] for key in _TOKEN_KEYS if tokenizer.get(key)}
    if isinstance(extra := tokenizer.get("extra_special_tokens"), dict):
        tokens |= extra
    return {key: token if isinstance(token, str) else token["content"] for key, token in tokens.items()}


def _templates(folder: Folder, model: str, tokenizer: dict[str, Any]) -> dict[str, str]:
    """As in transformers, files of templates replace what tokenizer_config.json has."""
    files = {
        "default": folder.nearest("chat_template.jinja", model),
        "tool_use": folder.nearest("additional_chat_templates/tool_use.jinja", model),
    }
    if any(files.values()):
        return {name: folder.read_text(file) for name, file in files.items() if file}
    given = tokenizer.get("chat_template")
    given = given or folder.read_json(folder.nearest("chat_template.json", model)).get("chat_template")
    if isinstance(given, list):
        return {entry["name"]: entry["template"] for entry in given}
    return {"default": given} if isinstance(given, str) and given else dict(given or {})
