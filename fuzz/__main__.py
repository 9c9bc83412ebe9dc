"""Writes each target's seeds to a folder of its name, inside the folder that is given."""

import sys
from pathlib import Path

from fuzz.file_seeds import file_seeds
from fuzz.graph_seeds import graph_seeds
from fuzz.operator_seeds import operator_seeds

ROOT = Path(__file__).resolve().parents[1]


def model_seeds() -> dict[str, bytes]:
    made = [*operator_seeds(), *graph_seeds()]
    seeds = {f"{i}-{model.graph.name}.onnx": model.SerializeToString() for i, model in enumerate(made)}
    for path in [*ROOT.glob("tests/models/*exports/*.onnx"), ROOT / "examples/digits/digits.onnx"]:
        seeds[path.name] = path.read_bytes()
    return seeds


def write_seeds(folder: Path) -> None:
    for target, seeds in {"model": model_seeds(), "input_files": file_seeds()}.items():
        (folder / target).mkdir(parents=True, exist_ok=True)
        for name, content in seeds.items():
            (folder / target / name).write_bytes(content)


if __name__ == "__main__":
    write_seeds(Path(sys.argv[1]))
