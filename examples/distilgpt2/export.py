"""Exports distilbert/distilgpt2, from Hugging Face (353 MB), to ONNX with a key-value cache. Needs torch.

The inputs and outputs are named as in the decoders on the hub. Beside the model go its tokenizer and, for
decode.py to compare with, the tokens that PyTorch decodes.
Usage: python examples/distilgpt2/export.py FILE.onnx
"""

import argparse
import json
import shutil
import warnings
from pathlib import Path

import torch
import transformers
from huggingface_hub import hf_hub_download

REPOSITORY = "distilbert/distilgpt2"
PROMPT = "The history of the city begins with"
TOKENS = 32


class Decoder(torch.nn.Module):
    """Takes and gives the cache as plain tensors: each layer's keys, then its values."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(
        self, tokens: torch.Tensor, mask: torch.Tensor, positions: torch.Tensor, *past: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        cache = transformers.DynamicCache(zip(past[::2], past[1::2], strict=True))
        # The tracer would turn the lengths in transformers' own causal mask into constants.
        slots = torch.arange(mask.shape[1])
        visible = (slots <= slots[past[0].shape[2] :, None]) & (mask[:, None, None] != 0)
        bias = torch.where(visible, 0.0, torch.finfo(torch.float32).min)
        logits = self.model(tokens, cache, attention_mask=bias, position_ids=positions, use_cache=True).logits
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))


def export(model: transformers.PreTrainedModel, path: Path) -> None:
    config = model.config
    parts = [f"{layer}.{part}" for layer in range(config.n_layer) for part in ("key", "value")]
    new = {0: "batch", 1: "new"}
    inputs = {"input_ids": new, "attention_mask": {0: "batch", 1: "total"}, "position_ids": new}
    inputs |= {f"past_key_values.{part}": {0: "batch", 2: "past"} for part in parts}
    outputs = {"logits": new} | {f"present.{part}": {0: "batch", 2: "total"} for part in parts}

    tokens = torch.ones(2, 3, dtype=torch.int64)
    past = [torch.zeros(2, config.n_head, 4, config.n_embd // config.n_head) for _ in parts]
    partial = path.with_suffix(".partial")  # An interrupted export must not look finished.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The tracer warns about every shape assertion.
        torch.onnx.export(
            Decoder(model).eval(),
            (tokens, torch.ones(2, 7, dtype=torch.int64), tokens + 3, *past),
            str(partial),
            dynamo=False,
            opset_version=17,
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes=inputs | outputs,
        )
    partial.replace(path)


def main() -> None:
    parser = argparse.ArgumentParser(description="Export distilgpt2 with its key-value cache.")
    parser.add_argument("path", type=Path, metavar="FILE.onnx")
    path = parser.parse_args().path
    path.parent.mkdir(parents=True, exist_ok=True)

    tokenizer = shutil.copyfile(hf_hub_download(REPOSITORY, "tokenizer.json"), path.with_suffix(".tokenizer"))
    prompt = transformers.PreTrainedTokenizerFast(tokenizer_file=str(tokenizer)).encode(PROMPT)
    model = transformers.GPT2LMHeadModel.from_pretrained(REPOSITORY, attn_implementation="eager")
    decoded = model.generate(torch.tensor([prompt]), do_sample=False, max_new_tokens=TOKENS)[0, len(prompt) :]
    path.with_suffix(".json").write_text(json.dumps({"prompt": prompt, "pytorch": decoded.tolist()}))
    export(model, path)


if __name__ == "__main__":
    main()
