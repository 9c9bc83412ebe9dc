"""Writes the tiny models in this folder: the ways in which PyTorch spells what plait fuses.

Each case is exported by both exporters, as CASE.torchscript.onnx and CASE.dynamo.onnx, with seeded
random weights. The files are committed, so the tests need no torch. `make exports` rewrites them.

Every model has an input `x` of shape [batch, tokens, 16] and an output `y`. The masked ones also
take `mask`, int64 [batch, tokens], which is 1 for a token and 0 for padding.
"""

import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import onnx
import torch
import torchvision
import transformers
from torch import nn
from transformers.masking_utils import create_bidirectional_mask
from transformers.models.bert.modeling_bert import BertLayer

WIDTH = 16
HEADS = 2


class MaskedBertLayer(nn.Module):
    """One Hugging Face BERT layer, with the mask expanded as BertModel expands it."""

    def __init__(self, attention):
        super().__init__()
        self.config = transformers.BertConfig(
            hidden_size=WIDTH,
            num_attention_heads=HEADS,
            intermediate_size=2 * WIDTH,
            attn_implementation=attention,
        )
        self.layer = BertLayer(self.config)

    def forward(self, x, mask):
        return self.layer(x, create_bidirectional_mask(self.config, x, mask))


class Attention(nn.Module):
    """Self-attention through scaled_dot_product_attention, from one packed projection."""

    def __init__(self, causal=False):
        super().__init__()
        self.causal = causal
        self.project = nn.Linear(WIDTH, 3 * WIDTH)

    def forward(self, x, mask=None):
        batch, tokens, _ = x.shape
        packed = self.project(x).reshape(batch, tokens, 3, HEADS, WIDTH // HEADS)
        query, key, value = packed.permute(2, 0, 3, 1, 4)
        visible = None if mask is None else mask[:, None, None, :].bool()
        heads = nn.functional.scaled_dot_product_attention(
            query, key, value, attn_mask=visible, is_causal=self.causal
        )
        return heads.transpose(1, 2).reshape(batch, tokens, WIDTH)


def vit_block():
    return torchvision.models.vision_transformer.EncoderBlock(HEADS, WIDTH, 2 * WIDTH, 0.0, 0.0)


def linear_then(activation, **options):
    return lambda: nn.Sequential(nn.Linear(WIDTH, WIDTH), activation(**options))


@dataclass(frozen=True)
class Case:
    name: str
    build: Callable[[], nn.Module]
    masked: bool = False
    # Before opset 17 LayerNorm is spelled out, and before opset 20 so is GELU.
    torchscript_opset: int = 17
    dynamo_opset: int | None = 18  # The oldest that this exporter writes.


CASES = (
    Case("bert_layer_eager", partial(MaskedBertLayer, "eager"), masked=True),
    Case("bert_layer_sdpa", partial(MaskedBertLayer, "sdpa"), masked=True, dynamo_opset=20),
    Case("vit_block", vit_block),
    Case("sdpa", Attention),
    Case("sdpa_masked", Attention, masked=True),
    Case("sdpa_causal", partial(Attention, causal=True)),
    Case("layer_norm", partial(nn.LayerNorm, WIDTH)),
    Case("layer_norm_13", partial(nn.LayerNorm, WIDTH), torchscript_opset=13, dynamo_opset=None),
    Case("gelu_erf", linear_then(nn.GELU)),
    Case("gelu_tanh", linear_then(nn.GELU, approximate="tanh")),
    Case("silu", linear_then(nn.SiLU)),
)


def seeded_model(case):
    """Random values everywhere, so that a fusion which drops a bias or a scale changes the output."""
    model = case.build().eval()
    torch.manual_seed(0)
    for parameter in model.parameters():
        nn.init.normal_(parameter, std=0.3)
    return model


def strip_provenance(model):
    """Drops stack traces, which hold local paths and outweigh the graph."""
    graph = model.graph
    for item in (
        graph,
        *graph.node,
        *graph.initializer,
        *graph.input,
        *graph.output,
        *graph.value_info,
    ):
        item.ClearField("metadata_props")
        item.ClearField("doc_string")


def export(case, path, dynamo):
    inputs = {"x": torch.zeros(3, 5, WIDTH)}
    if case.masked:
        inputs["mask"] = torch.ones(3, 5, dtype=torch.int64).tril(diagonal=2)
    axes = {0: "batch", 1: "tokens"}
    if dynamo:
        options = {"opset_version": case.dynamo_opset, "dynamic_shapes": [axes] * len(inputs)}
    else:
        dynamic_axes = dict.fromkeys([*inputs, "y"], axes)
        options = {"opset_version": case.torchscript_opset, "dynamic_axes": dynamic_axes}

    with tempfile.TemporaryDirectory() as folder:
        raw = f"{folder}/model.onnx"
        torch.onnx.export(
            seeded_model(case),
            tuple(inputs.values()),
            raw,
            input_names=list(inputs),
            output_names=["y"],
            dynamo=dynamo,
            verbose=False,
            **options,
        )
        model = onnx.load(raw)
    strip_provenance(model)
    onnx.checker.check_model(model)
    onnx.save(model, path)


def main():
    warnings.simplefilter("ignore")  # The tracer warns about every shape assertion.
    folder = Path(__file__).parent
    for case in CASES:
        export(case, folder / f"{case.name}.torchscript.onnx", dynamo=False)
        if case.dynamo_opset is not None:
            export(case, folder / f"{case.name}.dynamo.onnx", dynamo=True)


if __name__ == "__main__":
    main()
