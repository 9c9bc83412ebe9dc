"""Exports the benchmark's networks to ONNX with seeded random weights. Needs torch.

Usage: python -m bench.export [NETWORK...] [--models FOLDER] [--force]
"""

import argparse
import math
import sys
import warnings
from pathlib import Path

import torch
import torchvision
from torch import nn

from bench.networks import NETWORKS, VOCABULARY_SIZE, Network, add_folder_option, find_network
from bench.yolo import Yolo

OPSET = 17

BERT_SIZES = {
    "minilm": {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536},
    "bert_base": {"hidden_size": 768, "num_hidden_layers": 12, "intermediate_size": 3072},
}
TORCHVISION_OPTIONS = {
    name: {"aux_logits": False, "init_weights": False} for name in ("inception_v3", "googlenet")
}


class TextEncoder(nn.Module):
    """A BERT model with positional inputs and one output, as published ONNX encoders have."""

    def __init__(self, name: str) -> None:
        super().__init__()
        import transformers  # Slow to import, and only two networks need it.

        config = transformers.BertConfig(
            vocab_size=VOCABULARY_SIZE,
            num_attention_heads=12,
            attn_implementation="eager",
            **BERT_SIZES[name],
        )
        self.bert = transformers.BertModel(config, add_pooling_layer=False)

    def forward(self, ids: torch.Tensor, mask: torch.Tensor, types: torch.Tensor) -> torch.Tensor:
        outputs = self.bert(input_ids=ids, attention_mask=mask, token_type_ids=types)
        return outputs.last_hidden_state


def build(network: Network) -> nn.Module:
    if network.reads_text:
        return TextEncoder(network.name)
    if network.name == "yolo":
        return Yolo()
    return torchvision.models.get_model(network.name, **TORCHVISION_OPTIONS.get(network.name, {}))


def randomise(model: nn.Module) -> None:
    """Gives every parameter a value that keeps activations near 1.

    Under the stock initialisers some networks' outputs vanish, and biases, normalisation scales and
    whole heads are 0 or 1, so a runtime that ignored them would still pass the output check.
    """
    for module in model.modules():
        normalises = isinstance(module, nn.BatchNorm2d | nn.LayerNorm)
        for name, parameter in module.named_parameters(recurse=False):
            if name.endswith("bias"):
                # Centred on 0, a deep random BatchNorm network is chaotic: it amplifies rounding
                # errors far more than a trained one. A positive shift tames it.
                mean = 0.5 if isinstance(module, nn.BatchNorm2d) else 0.0
                nn.init.normal_(parameter, mean=mean, std=0.1)
            elif normalises:
                nn.init.uniform_(parameter, 0.5, 1.0)
            elif name.endswith("weight") and not isinstance(module, nn.Embedding):
                # The ReLU after a convolution halves the variance.
                gain = 2.0 if isinstance(module, nn.Conv2d) else 1.0
                nn.init.normal_(parameter, std=math.sqrt(gain / parameter[0].numel()))
            else:
                nn.init.normal_(parameter, std=0.1)


def calibrate(model: nn.Module, inputs: tuple[torch.Tensor, ...]) -> None:
    """Sets each BatchNorm's statistics to those of the activations that really reach it."""
    layers = [module for module in model.modules() if isinstance(module, nn.BatchNorm2d)]
    for layer in layers:
        layer.momentum = 1.0
        layer.train()
    if layers:
        model(*inputs)
    model.eval()


def example_for(network: Network) -> dict[str, torch.Tensor]:
    return {name: torch.from_numpy(array) for name, array in network.inputs(batch=2, seed=1).items()}


def seeded(network: Network) -> nn.Module:
    torch.manual_seed(0)
    model = build(network).eval()
    with torch.no_grad():
        randomise(model)
        calibrate(model, tuple(example_for(network).values()))
    return model


def write(model: nn.Module, network: Network, path: Path) -> None:
    example = example_for(network)
    axes = {0: "batch", 1: "tokens"} if network.reads_text else {0: "batch"}
    partial = path.with_suffix(".partial")  # An interrupted export must not look finished.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The tracer warns about every shape assertion.
        torch.onnx.export(
            model,
            tuple(example.values()),
            str(partial),
            dynamo=False,
            opset_version=OPSET,
            input_names=list(example),
            output_names=["output"],
            dynamic_axes=dict.fromkeys([*example, "output"], axes),
        )
    partial.replace(path)


def main() -> None:
    parser = argparse.ArgumentParser(description="Export the benchmark's networks to ONNX.")
    parser.add_argument("networks", nargs="*", type=find_network, help="default: all")
    add_folder_option(parser)
    parser.add_argument("--force", action="store_true", help="replace files that exist")
    arguments = parser.parse_args()

    arguments.models.mkdir(parents=True, exist_ok=True)
    for network in arguments.networks or NETWORKS.values():
        path = network.path(arguments.models)
        if arguments.force or not path.exists():
            print(f"exporting {path}", file=sys.stderr)
            write(seeded(network), network, path)


if __name__ == "__main__":
    main()
