"""The error of each precision on trained weights and real inputs: MiniLM and ResNet-18.

Every product is forced onto the tiles. Without AMX that is the model of the instructions, which has their
arithmetic. An error is the norm of the difference from the reference kernels, whose sums are float64, over
the norm of the output.
"""

import argparse
import os
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from PIL import Image, ImageOps
from tabulate import tabulate
from tokenizers import Tokenizer

import plait
from bench import minilm_variants
from bench.networks import Arrays
from bench.runtimes import PRECISIONS

TEXT = "A matrix unit multiplies short pieces of numbers, whose products add up to that of the numbers."


def sentence() -> Arrays:
    tokenizer = Tokenizer.from_file(hf_hub_download(minilm_variants.REPOSITORY, "tokenizer.json"))
    ids = np.array([list(tokenizer.compile().encode(TEXT).ids)], dtype=np.int64)
    return {
        "input_ids": ids,
        "attention_mask": (ids != 0).astype(np.int64),
        "token_type_ids": np.zeros_like(ids),
    }


def photograph(path: Path) -> Arrays:
    pixels = np.asarray(ImageOps.fit(Image.open(path), (224, 224))) / 255
    image = (pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return {"image": image.transpose(2, 0, 1)[np.newaxis].astype(np.float32)}


def without_softmax(path: Path) -> bytes:
    model = onnx.load(path)
    model.graph.output[0].name = model.graph.node.pop().input[0]
    content: bytes = model.SerializeToString()
    return content


def errors(model: bytes, inputs: Arrays, unit: str) -> list[str]:
    def run(forced: str, **options: Any) -> NDArray[Any]:
        os.environ["PLAIT_SIMD"] = f"+{forced}"
        return next(iter(plait.load(model, **options).run(inputs).values()))

    expected = run("plain", optimize=False).astype(np.float64)
    outputs = [onnxruntime.InferenceSession(model).run(None, inputs)[0], run("plain")]
    outputs += [run(unit, precision=precision) for precision in PRECISIONS]
    return [f"{np.linalg.norm(output - expected) / np.linalg.norm(expected):.1e}" for output in outputs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--resnet", type=Path, default=Path("build/resnet"), help="from make example-resnet")
    folder = parser.parse_args().resnet
    unit = "amx" if "amx_bf16" in Path("/proc/cpuinfo").read_text() else "amx_model"
    rows = [
        ["MiniLM", *errors(minilm_variants.original().read_bytes(), sentence(), unit)],
        [
            "ResNet-18",
            *errors(without_softmax(folder / "resnet18.onnx"), photograph(folder / "china.png"), unit),
        ],
    ]
    print(tabulate(rows, [unit, "onnxruntime", "vector kernels", *PRECISIONS], "pipe", disable_numparse=True))


if __name__ == "__main__":
    main()
