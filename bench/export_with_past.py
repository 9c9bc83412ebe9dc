"""Exports the cached decoder of Whisper or T5, with the inputs and outputs of optimum's decoder_with_past.

Needs torch. Usage: python -m bench.export_with_past NAME FILE.onnx
"""

import argparse
import warnings
from pathlib import Path

import torch
import transformers

MODELS = {
    "whisper_tiny": ("openai/whisper-tiny", transformers.WhisperForConditionalGeneration),
    "t5_small": ("google-t5/t5-small", transformers.T5ForConditionalGeneration),
}
HEAD_SIZE = 64


class Step(torch.nn.Module):
    """Takes each layer's own keys and values, then the encoder's. T5 takes the encoder's mask last."""

    def __init__(self, model: torch.nn.Module, layers: int) -> None:
        super().__init__()
        self.model, self.layers = model, layers

    def forward(self, tokens: torch.Tensor, *given: torch.Tensor) -> tuple[torch.Tensor, ...]:
        own, cross = transformers.DynamicCache(), transformers.DynamicCache()
        for layer in range(self.layers):
            own.update(given[4 * layer], given[4 * layer + 1], layer)
            # An update would leave a Concat in the graph, which copies the encoder's keys in every run.
            cross.update(given[4 * layer + 2], given[4 * layer + 3], layer)
            cross.layers[layer].keys, cross.layers[layer].values = given[4 * layer + 2 : 4 * layer + 4]
        # Only its shape is read.
        encoded = given[2].transpose(1, 2).flatten(2)
        logits = self.model(
            decoder_input_ids=tokens,
            encoder_outputs=(encoded,),
            attention_mask=given[-1] if len(given) > 4 * self.layers else None,
            past_key_values=transformers.EncoderDecoderCache(own, cross),
            use_cache=True,
        ).logits
        return logits, *(part for layer in own.layers for part in (layer.keys, layer.values))


def export(model: transformers.PreTrainedModel, path: Path) -> None:
    layers, heads = model.config.num_hidden_layers, model.config.num_attention_heads
    inputs = {"input_ids": torch.ones(2, 3, dtype=torch.int64)}
    axes = {"input_ids": {0: "batch", 1: "new"}}
    outputs = {"logits": axes["input_ids"]}
    for layer in range(layers):
        for side, length in (("decoder", 5), ("encoder", 11)):
            for part in ("key", "value"):
                inputs[f"past_key_values.{layer}.{side}.{part}"] = torch.zeros(2, heads, length, HEAD_SIZE)
                axes[f"past_key_values.{layer}.{side}.{part}"] = {0: "batch", 2: f"{side}_length"}
        outputs |= {f"present.{layer}.decoder.{part}": {0: "batch", 2: "total"} for part in ("key", "value")}
    if model.config.model_type == "t5":
        inputs["encoder_attention_mask"] = torch.ones(2, 11, dtype=torch.int64).triu()
        axes["encoder_attention_mask"] = {0: "batch", 1: "encoder_length"}

    partial = path.with_suffix(".partial")  # An interrupted export must not look finished.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The tracer warns about every shape assertion.
        torch.onnx.export(
            Step(model, layers).eval(),
            tuple(inputs.values()),
            str(partial),
            dynamo=False,
            opset_version=17,
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes=axes | outputs,
        )
    partial.replace(path)


def main() -> None:
    parser = argparse.ArgumentParser(description="Export a decoder with its key-value cache.")
    parser.add_argument("name", choices=MODELS)
    parser.add_argument("path", type=Path, metavar="FILE.onnx")
    options = parser.parse_args()
    repository, kind = MODELS[options.name]
    options.path.parent.mkdir(parents=True, exist_ok=True)
    export(kind.from_pretrained(repository, attn_implementation="eager"), options.path)


if __name__ == "__main__":
    main()
