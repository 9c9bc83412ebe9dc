"""The benchmark's networks: their names, their files and their seeded inputs."""

import os
import shlex
import subprocess
import sys
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]

VOCABULARY_SIZE = 30522
DEFAULT_TOKENS = 128
MOST_TOKENS = 512  # The size of BERT's table of positions.


@dataclass(frozen=True)
class Network:
    """A network for images, or a text encoder when `image_size` is None."""

    name: str
    image_size: int | None
    quantized_from: str | None = None  # The float32 network, if this one has 8 bits.

    @property
    def reads_text(self) -> bool:
        return self.image_size is None

    def path(self, folder: Path) -> Path:
        return folder / f"{self.name}.onnx"

    def inputs(self, batch: int = 1, tokens: int | None = None, seed: int = 0) -> Arrays:
        random = np.random.default_rng(seed)
        if self.image_size is not None:
            shape = (batch, 3, self.image_size, self.image_size)
            return {"input": random.standard_normal(shape, dtype=np.float32)}
        size = (batch, tokens or DEFAULT_TOKENS)
        return {
            "input_ids": random.integers(VOCABULARY_SIZE, size=size, dtype=np.int64),
            "attention_mask": np.ones(size, dtype=np.int64),
            "token_type_ids": np.zeros(size, dtype=np.int64),
        }


NETWORKS = {
    network.name: network
    for network in (
        Network("resnet18", 224),
        Network("resnet34", 224),
        Network("resnet50", 224),
        Network("vgg16", 224),
        Network("vgg19", 224),
        Network("densenet121", 224),
        Network("inception_v3", 299),
        Network("mobilenet_v2", 224),
        Network("squeezenet1_0", 224),
        Network("squeezenet1_1", 224),
        Network("efficientnet_b0", 224),
        Network("vit_b_16", 224),
        Network("minilm", None),
        Network("bert_base", None),
    )
}

# Other group widths, odd channel counts, wide depthwise filters, shuffles and layer norms.
OTHER_NETWORKS = {
    name: Network(name, 224)
    for name in (
        "convnext_tiny",
        "googlenet",
        "mnasnet1_0",
        "mobilenet_v3_large",
        "regnet_y_400mf",
        "resnext50_32x4d",
        "shufflenet_v2_x1_0",
    )
}
OTHER_NETWORKS["yolo"] = Network("yolo", 640)
FLOAT_NETWORKS = NETWORKS | OTHER_NETWORKS


def _quantized(name: str) -> Network:
    source = FLOAT_NETWORKS[name]
    return Network(f"{name}_{'dynamic' if source.reads_text else 'static'}", source.image_size, name)


INT8_NETWORKS = {
    network.name: network
    for network in map(_quantized, ("minilm", "bert_base", "resnet50", "mobilenet_v2", "yolo"))
}
ALL_NETWORKS = FLOAT_NETWORKS | INT8_NETWORKS

# Small enough to time in seconds, and each stresses a different kernel.
QUICK_NETWORKS = ("resnet18", "resnet50", "mobilenet_v2", "squeezenet1_1", "minilm")


def find_network(name: str) -> Network:
    """Looks a float32 network up by name; the error suits argparse's `type=`."""
    if name not in FLOAT_NETWORKS:
        raise ArgumentTypeError(f"unknown network {name!r}; expected one of {', '.join(FLOAT_NETWORKS)}")
    return FLOAT_NETWORKS[name]


def add_folder_option(parser: ArgumentParser) -> None:
    # The exports take 2.3 GB that every checkout can share, so they lie in the user's cache.
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    parser.add_argument(
        "--models",
        type=Path,
        default=Path(os.environ.get("PLAIT_BENCH_MODELS") or cache / "plait-bench"),
        metavar="FOLDER",
        help="where the exports lie; default: $PLAIT_BENCH_MODELS, or ~/.cache/plait-bench",
    )


def ensure_exported(networks: Iterable[Network], folder: Path) -> None:
    """Exports what is missing through make, which installs torch only now that it is needed."""
    missing = [network for network in networks if not network.path(folder).exists()]
    sources = [FLOAT_NETWORKS[network.quantized_from or network.name] for network in missing]
    if names := [source.name for source in sources if not source.path(folder).exists()]:
        make("bench-models", "ARGS=" + shlex.join([*names, "--models", str(folder.resolve())]))
    for network, source in zip(missing, sources, strict=True):
        if network.quantized_from:
            from bench.quantize import quantize  # Slow to import.

            quantize(network, source.path(folder), network.path(folder))


def make(*arguments: str) -> None:
    command = ["make", "--no-print-directory", *arguments]
    subprocess.run(command, cwd=Path(__file__).parents[1], stdout=sys.stderr, check=True)
