"""The benchmark's cases, and where their files lie."""

import json
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from bench.networks import make

REPOSITORIES = {
    "smollm2-135m": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "smollm2-360m": "HuggingFaceTB/SmolLM2-360M-Instruct",
}
# A file's name is that of its model, a hyphen and one of these. The first two are folders of the builder's.
FORMS = INT4, FLOAT32, GGUF = "int4", "fp32", "q4_0.gguf"
SMALL, LARGE = REPOSITORIES
VOCABULARY_SIZE = 49152
LONGEST = 8192


@dataclass(frozen=True)
class Case:
    model: str
    prompt_tokens: int

    @property
    def name(self) -> str:
        return f"{self.model.removeprefix('smollm2-')}-{self.prompt_tokens}"


CASES = {case.name: case for case in (Case(SMALL, 128), Case(SMALL, 2048), Case(LARGE, 512))}


def obtain(folder: Path, model: str, form: str) -> Path:
    """Builds a missing file through make, which installs torch only now that it is needed."""
    path = folder / f"{model}-{form}"
    if not path.exists():
        make("bench-text-models", "ARGS=" + shlex.join([path.name, "--models", str(folder.resolve())]))
    return path


def all_names() -> Iterable[str]:
    return [f"{model}-{form}" for model in REPOSITORIES for form in FORMS]


def weight_bytes(build: Path) -> int:
    return (build / "model.onnx.data").stat().st_size


def cache_elements(build: Path, tokens: int) -> int:
    """How many numbers the keys and values of that many tokens are."""
    decoder = json.loads((build / "genai_config.json").read_bytes())["model"]["decoder"]
    return int(
        2 * decoder["num_hidden_layers"] * decoder["num_key_value_heads"] * decoder["head_size"] * tokens
    )
