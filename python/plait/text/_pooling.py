"""What a sentence-transformers folder does with its encoder's results."""

import posixpath
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plait._errors import InputError, ModelError, UnsupportedError
from plait.text._folder import Folder

Vectors = NDArray[np.float32]


def _weighted_mean(tokens: Vectors) -> Vectors:
    weights = np.arange(1, len(tokens) + 1, dtype=np.float32)
    result: Vectors = weights @ tokens / weights.sum()
    return result


# By name: the flag of older files, and the vector for one text's tokens. Several are joined in this order.
_MODES: dict[str, tuple[str, Callable[[Vectors], Vectors]]] = {
    "cls": ("cls_token", lambda tokens: tokens[0]),
    "max": ("max_tokens", lambda tokens: tokens.max(0)),
    "mean": ("mean_tokens", lambda tokens: tokens.mean(0)),
    "mean_sqrt_len_tokens": ("mean_sqrt_len_tokens", lambda tokens: tokens.sum(0) / len(tokens) ** 0.5),
    "weightedmean": ("weightedmean_tokens", _weighted_mean),
    "lasttoken": ("lasttoken", lambda tokens: tokens[-1]),
}


@dataclass(frozen=True)
class Pooling:
    modes: list[str]
    normalizes: bool
    other_modules: list[str]  # Such as Dense, which only the graph itself can apply.
    prompt: str = ""  # Goes in front of each text.
    lowers_case: bool = False
    length: int | None = None
    dimensions: int | None = None  # If the vectors are cut short.

    def apply(self, tokens: Vectors) -> Vectors:
        vector = np.concatenate([_MODES[mode][1](tokens) for mode in self.modes])
        return vector / max(float(np.linalg.norm(vector)), 1e-12) if self.normalizes else vector


def _modules(folder: Folder) -> dict[str, str]:
    """The folder of each module, by its class."""
    if "modules.json" not in folder.names:
        return {}
    try:
        return {
            each["type"].rpartition(".")[2]: each["path"] for each in folder.read_json_list("modules.json")
        }
    except (AttributeError, KeyError, TypeError) as error:
        raise ModelError(f"{folder.label}: modules.json is not a list of modules: {error!r}") from None


def has_pooling(folder: Folder) -> bool:
    return "Pooling" in _modules(folder)


def _modes(config: dict[str, Any]) -> list[str]:
    stated = config.get("pooling_mode")
    if stated is None:
        return [mode for mode, (flag, _) in _MODES.items() if config.get(f"pooling_mode_{flag}")] or ["mean"]
    return stated if isinstance(stated, list) else [stated]


def read_pooling(folder: Folder, mode: str | None) -> Pooling:
    """`mode` replaces the folder's own. Without modules, the vectors are normalised."""
    if mode is not None and (not isinstance(mode, str) or mode not in _MODES):
        raise InputError(f"pooling is {mode!r}; it must be one of {', '.join(_MODES)}")
    modules = _modules(folder)
    if "Pooling" not in modules:
        return Pooling([str(mode)], normalizes=True, other_modules=[])

    def read(name: str) -> dict[str, Any]:
        return folder.read_json(name if name in folder.names else None)

    pooling = folder.read_json(posixpath.join(modules["Pooling"], "config.json"))
    encoder, general = read("sentence_bert_config.json"), read("config_sentence_transformers.json")
    modes = [mode] if mode else _modes(pooling)
    if not modes or not all(isinstance(each, str) and each in _MODES for each in modes):
        raise UnsupportedError(f"{folder.label} pools by {modes}; plait knows {', '.join(_MODES)}")
    prompt = (general.get("prompts") or {}).get(general.get("default_prompt_name")) or ""
    if prompt and not pooling.get("include_prompt", True):
        raise UnsupportedError(f"{folder.label} leaves its prompt out of the pooling, which plait does not")
    return Pooling(
        modes,
        normalizes="Normalize" in modules,
        other_modules=[name for name in modules if name not in ("Transformer", "Pooling", "Normalize")],
        prompt=prompt,
        lowers_case=bool(encoder.get("do_lower_case")),
        length=encoder.get("max_seq_length"),
        dimensions=general.get("truncate_dim"),
    )
