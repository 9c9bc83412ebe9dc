"""Classifies photographs with `plait run FOLDER photo.jpg`, and holds the answers against transformers' own.

The folder is made first, if it is missing: the ONNX export of a model on the hub, with its two configuration
files. Without photographs, it takes the two that scikit-learn ships. `make example-photo` runs this script.
"""

import argparse
import json
import shutil
import subprocess
from importlib import resources
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from transformers import pipeline

PLAIT = Path(__file__).resolve().parents[2] / "build" / "plait"
# transformers rounds to 8 bits while it resizes, and plait does not.
TOLERANCE = 0.02


def export(model: torch.nn.Module, repository: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("config.json", "preprocessor_config.json"):
        shutil.copyfile(hf_hub_download(repository, name), folder / name)
    example = (torch.zeros(1, 3, 224, 224),)
    torch.onnx.export(
        model,
        example,
        folder / "model.onnx",
        input_names=["pixel_values"],
        output_names=["logits"],
        verbose=False,
    )


def main() -> None:
    shipped = resources.files("sklearn.datasets.images")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "photographs", nargs="*", default=[str(shipped / "china.jpg"), str(shipped / "flower.jpg")]
    )
    parser.add_argument("--model", default="microsoft/resnet-50", help="default: %(default)s")
    options = parser.parse_args()
    classify = pipeline("image-classification", options.model)
    if not (options.folder / "model.onnx").exists():
        export(classify.model, options.model, options.folder)

    for photograph in options.photographs:
        print(f"$ plait run {options.folder.name} {Path(photograph).name}", flush=True)
        command = [str(PLAIT), "run", str(options.folder), photograph]
        subprocess.run(command, check=True)
        best = json.loads(subprocess.run([*command, "--json"], capture_output=True, check=True).stdout)[
            "top"
        ][0]
        expected = classify(photograph)[0]
        print(f"transformers: {expected['score']:.4f}  {expected['label']}\n")
        if best["label"] != expected["label"] or abs(best["probability"] - expected["score"]) > TOLERANCE:
            raise SystemExit("the answers differ")


if __name__ == "__main__":
    main()
