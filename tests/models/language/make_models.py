"""Writes the tiny language models in this folder, with seeded random weights. `make exports` runs it.

Each shape has a folder with its tokenizer and configuration, and three graphs:

    int4/, fp32/      as onnxruntime-genai's builder writes them, with GroupQueryAttention
    onnx/model.onnx   as optimum does: torch's own operators, with Concat to extend the cache

prompts.json holds the ids that transformers gives for some conversations. The files are committed, so the
tests need no torch.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import onnx
import torch
import transformers
from make_tokenizers import SPECIAL, VOCABULARY_SIZE, expected_prompts, make_tokenizer

LAYERS, KEY_HEADS, HEAD_SIZE, CONTEXT = 2, 1, 16, 256
SIZES = {
    "vocab_size": VOCABULARY_SIZE,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": 2,
    "num_key_value_heads": KEY_HEADS,
    "max_position_embeddings": CONTEXT,
    "bos_token_id": SPECIAL.index("<s>"),
    "eos_token_id": SPECIAL.index("<|end|>"),
    "pad_token_id": SPECIAL.index("<unk>"),
}
CONFIGS = {
    "llama": transformers.LlamaConfig(**SIZES, tie_word_embeddings=True),
    # Norms on the queries and keys.
    "qwen": transformers.Qwen3Config(
        **SIZES, head_dim=HEAD_SIZE, attention_bias=True, tie_word_embeddings=True
    ),
    # A window in every other layer, soft caps, GELU and four norms a layer.
    "gemma": transformers.Gemma2Config(
        **SIZES, head_dim=HEAD_SIZE, sliding_window=8, query_pre_attn_scalar=24
    ),
    # One matrix for Q, K and V, one for the gate and its input, and an output layer of its own.
    "phi": transformers.Phi3Config(**SIZES, original_max_position_embeddings=CONTEXT),
}
CACHES = [f"{layer}.{part}" for layer in range(LAYERS) for part in ("key", "value")]


def seeded_model(config):
    """The layers outweigh the table, or a tied model would only repeat its last token."""
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval()
    for name, weights in model.named_parameters():
        if "norm" in name:
            weights.data += 0.1 * torch.randn_like(weights)
        else:
            weights.data.normal_(std=0.05 if "embed" in name else 0.25)
    return model


class WithFlatCache(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, input_ids, attention_mask, position_ids, *past):
        cache = transformers.DynamicCache()
        for layer in range(LAYERS):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        inputs = {"attention_mask": attention_mask, "position_ids": position_ids, "past_key_values": cache}
        logits = self.model(input_ids, **inputs, use_cache=True).logits
        return logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))


def export_with_torch(model, path):
    batch, past, new = 2, 11, 3
    inputs = {
        "input_ids": torch.ones(batch, new, dtype=torch.int64),
        "attention_mask": torch.ones(batch, past + new, dtype=torch.int64),
        "position_ids": torch.arange(past, past + new).repeat(batch, 1),
    } | {f"past_key_values.{name}": torch.zeros(batch, KEY_HEADS, past, HEAD_SIZE) for name in CACHES}
    axes = {name: {0: "batch_size", 1: "sequence_length"} for name in ("input_ids", "position_ids", "logits")}
    axes["attention_mask"] = {0: "batch_size", 1: "past_sequence_length + sequence_length"}
    for name in CACHES:
        axes[f"past_key_values.{name}"] = {0: "batch_size", 2: "past_sequence_length"}
        axes[f"present.{name}"] = {0: "batch_size", 2: "past_sequence_length + sequence_length"}
    path.parent.mkdir()
    torch.onnx.export(
        WithFlatCache(model).eval(),
        tuple(inputs.values()),
        path,
        input_names=list(inputs),
        output_names=["logits", *(f"present.{name}" for name in CACHES)],
        dynamic_axes=axes,
        opset_version=18,
        dynamo=False,
    )
    onnx.checker.check_model(path)


def export_with_builder(source, precision, target):
    built = source / precision
    command = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-i", source, "-o", built]
    options = ["-p", precision, "-e", "cpu", "-c", source / "cache", "--extra_options", "hf_token=false"]
    subprocess.run([*command, *options], check=True, env=os.environ | {"ORT_DISABLE_TELEMETRY": "1"})
    target.mkdir()
    for name in ("model.onnx", "model.onnx.data", "genai_config.json"):
        shutil.copy(built / name, target)


def write(shape, folder):
    model, tokenizer = seeded_model(CONFIGS[shape]), make_tokenizer(shape)
    shutil.rmtree(folder, ignore_errors=True)
    with tempfile.TemporaryDirectory() as temporary:
        source = Path(temporary)
        model.save_pretrained(source)
        tokenizer.save_pretrained(source)
        shutil.copytree(source, folder, ignore=shutil.ignore_patterns("*.safetensors"))
        for precision in ("int4", "fp32"):
            export_with_builder(source, precision, folder / precision)
    export_with_torch(model, folder / "onnx" / "model.onnx")
    prompts = expected_prompts(transformers.AutoTokenizer.from_pretrained(folder))
    (folder / "prompts.json").write_text(json.dumps(prompts) + "\n")


def main():
    warnings.simplefilter("ignore")  # The tracer warns about every shape assertion.
    for shape in sys.argv[1:] or CONFIGS:
        write(shape, Path(__file__).parent / shape)


if __name__ == "__main__":
    main()
