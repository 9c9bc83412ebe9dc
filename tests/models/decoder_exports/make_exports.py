"""Writes the tiny decoders in this folder: a random layer of each family, with its cache, by both
exporters; and a T5 as onnxruntime's optimiser leaves it.

It needs torch and transformers: `.venv-export/bin/python tests/models/decoder_exports/make_exports.py`.
"""

import tempfile
import warnings
from pathlib import Path

import onnx
import torch
import transformers
from onnxruntime.transformers import optimizer
from torch import nn

HEADS, KEY_HEADS, SIZE = 4, 2, 8
SIZES = {
    "vocab_size": 20,
    "hidden_size": HEADS * SIZE,
    "intermediate_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": HEADS,
    "num_key_value_heads": KEY_HEADS,
    "head_dim": SIZE,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
FAMILIES = {
    "llama": transformers.LlamaConfig(**SIZES, attn_implementation="sdpa"),
    "qwen3": transformers.Qwen3Config(**SIZES, attn_implementation="eager"),
    "gemma": transformers.GemmaConfig(**SIZES, attn_implementation="sdpa"),
    "phi": transformers.PhiConfig(**SIZES, attn_implementation="eager", partial_rotary_factor=0.5),
}


class Step(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.model = transformers.AutoModel.from_config(config)
        torch.manual_seed(0)
        for parameter in self.parameters():
            nn.init.normal_(parameter, std=0.3)

    def forward(self, ids, mask, positions, past_key, past_value):
        cache = transformers.DynamicCache()
        cache.update(past_key, past_value, 0)
        y = self.model(ids, mask, positions, cache).last_hidden_state
        return y, cache.layers[0].keys, cache.layers[0].values


def export(config, path, dynamo):
    inputs = {
        "ids": torch.ones(3, 5, dtype=torch.int64),
        "mask": torch.ones(3, 12, dtype=torch.int64).triu(),
        "positions": torch.arange(7, 12).repeat(3, 1),
        "past_key": torch.zeros(3, KEY_HEADS, 7, SIZE),
        "past_value": torch.zeros(3, KEY_HEADS, 7, SIZE),
    }
    steps, past = {0: "batch", 1: "steps"}, {0: "batch", 2: "past"}
    axes = [steps, {0: "batch", 1: "total"}, steps, past, past]
    options = {"dynamic_shapes": axes} if dynamo else {"dynamic_axes": dict(zip(inputs, axes, strict=True))}
    with tempfile.TemporaryDirectory() as folder:
        torch.onnx.export(
            Step(config).eval(),
            tuple(inputs.values()),
            f"{folder}/model.onnx",
            input_names=list(inputs),
            output_names=["y", "present_key", "present_value"],
            opset_version=18,
            dynamo=dynamo,
            verbose=False,
            **options,
        )
        model = onnx.load(f"{folder}/model.onnx")
    # Stack traces hold local paths, and outweigh the graph.
    graph = model.graph
    graph.ClearField("value_info")
    for item in (graph, *graph.node, *graph.initializer, *graph.input, *graph.output):
        item.ClearField("metadata_props")
        item.ClearField("doc_string")
    onnx.save(model, path)


class Translator(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        sizes = {"vocab_size": 20, "d_model": 16, "d_kv": 8, "d_ff": 8, "num_layers": 1, "num_heads": 2}
        self.model = transformers.T5Model(transformers.T5Config(**sizes, attn_implementation="eager"))

    def forward(self, ids, mask, answer):
        return self.model(ids, mask, answer, use_cache=False).last_hidden_state


def export_optimised_t5(path):
    ids = torch.ones(2, 5, dtype=torch.int64)
    inputs = {"ids": ids, "mask": ids.triu(), "answer": ids[:, :3]}
    torch.onnx.export(
        Translator().eval(),
        tuple(inputs.values()),
        path,
        input_names=list(inputs),
        output_names=["y"],
        opset_version=17,
        dynamo=False,
        dynamic_axes={name: {0: "batch", 1: f"{name}_steps"} for name in inputs},
    )
    model = optimizer.optimize_model(str(path), "t5", num_heads=2, hidden_size=16, opt_level=1).model
    model.graph.ClearField("value_info")
    onnx.save(model, path)


def main():
    warnings.simplefilter("ignore")  # The tracer warns about every shape assertion.
    for exporter in ("torchscript", "dynamo"):
        for name, config in FAMILIES.items():
            export(config, Path(__file__).parent / f"{name}.{exporter}.onnx", exporter == "dynamo")
    export_optimised_t5(Path(__file__).parent / "t5.optimised.onnx")


if __name__ == "__main__":
    main()
