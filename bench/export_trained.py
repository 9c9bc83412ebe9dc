"""Exports trained models of sound, images and text, each as one pass over one input.

Needs torch. Usage: python -m bench.export_trained NAME FILE.onnx
"""

import argparse
import warnings
from pathlib import Path
from typing import Any

import torch
import transformers

from bench.trained_inputs import TRAINED_INPUTS

MODELS = {
    "whisper_encoder": ("openai/whisper-tiny", transformers.WhisperModel),
    "wav2vec2": ("facebook/wav2vec2-base-960h", transformers.Wav2Vec2ForCTC),
    "detr": ("facebook/detr-resnet-50", transformers.DetrForObjectDetection),
    "t5_small": ("google-t5/t5-small", transformers.T5ForConditionalGeneration),
}


class FirstOutput(torch.nn.Module):
    def __init__(self, model: torch.nn.Module, names: list[str], **fixed: Any) -> None:
        super().__init__()
        self.model, self.names, self.fixed = model, names, fixed

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.model(**dict(zip(self.names, inputs, strict=True)), **self.fixed)[0]


def export(name: str, path: Path) -> None:
    repository, kind = MODELS[name]
    model = kind.from_pretrained(repository, attn_implementation="eager")
    inputs = TRAINED_INPUTS[name]()
    fixed = {"use_cache": False} if name == "t5_small" else {}
    partial = path.with_suffix(".partial")  # An interrupted export must not look finished.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The tracer warns about every shape assertion.
        torch.onnx.export(
            FirstOutput(model.encoder if name == "whisper_encoder" else model, list(inputs), **fixed).eval(),
            tuple(map(torch.from_numpy, inputs.values())),
            str(partial),
            dynamo=False,
            opset_version=17,
            input_names=list(inputs),
            output_names=["output"],
            dynamic_axes={
                key: {axis: f"{key}_{axis}" for axis in _free_axes(name, value.ndim)}
                for key, value in inputs.items()
            },
        )
    partial.replace(path)


def _free_axes(name: str, rank: int) -> list[int]:
    """As in optimum's exports: the batch, and every length but Whisper's, which is always 30 seconds."""
    return [0] if name == "whisper_encoder" else [0, 1] if rank == 2 else [0, 2, 3]


def main() -> None:
    parser = argparse.ArgumentParser(description="Export a trained model.")
    parser.add_argument("name", choices=MODELS)
    parser.add_argument("path", type=Path, metavar="FILE.onnx")
    options = parser.parse_args()
    options.path.parent.mkdir(parents=True, exist_ok=True)
    export(options.name, options.path)


if __name__ == "__main__":
    main()
