"""The benchmark's command line."""

import argparse
from pathlib import Path

from bench.machine import usable_cores
from bench.networks import (
    DEFAULT_TOKENS,
    MOST_TOKENS,
    NETWORKS,
    QUICK_NETWORKS,
    add_folder_option,
    find_network,
)
from bench.runtimes import PEERS


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"found {text}, expected at least 1")
    return int(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m bench", description="Check plait's outputs, then time it against its peers."
    )
    add = parser.add_argument
    add("networks", nargs="*", type=find_network, help=f"default: {' '.join(NETWORKS)}")
    add_folder_option(parser)
    add("--peers", nargs="+", choices=PEERS, help="default: all")
    add("--threads", nargs="+", type=positive, default=[1, 2], metavar="N", help="default: 1 2")
    add("--batch", nargs="+", type=positive, default=[1], metavar="N", help="default: 1")
    add(
        "--tokens",
        nargs="+",
        type=positive,
        default=[DEFAULT_TOKENS],
        metavar="N",
        help=f"for the text models; default: {DEFAULT_TOKENS}",
    )
    add("--quick", action="store_true", help="short turns; by default five networks and one peer")
    add("--rounds", type=positive, metavar="N", help="turns that each runtime takes")
    add("--json", type=Path, metavar="FILE", help="also write every measurement")
    add("--chart", type=Path, metavar="FILE", help="also draw a chart (.svg or .png)")
    options = parser.parse_args()

    if not options.networks:
        names = QUICK_NETWORKS if options.quick else NETWORKS
        options.networks = [NETWORKS[name] for name in names]
    if not options.peers:
        options.peers = ["onnxruntime"] if options.quick else list(PEERS)
    if max(options.tokens) > MOST_TOKENS:
        parser.error(f"--tokens: found {max(options.tokens)}, expected at most {MOST_TOKENS}")
    # plait would clamp the count, while its peers would fight over the cores.
    if max(options.threads) > usable_cores():
        parser.error(f"--threads: found {max(options.threads)}, with {usable_cores()} usable cores")
    for path in (options.json, options.chart):
        if path and not path.parent.is_dir():
            parser.error(f"cannot write {path}: {path.parent} is not a folder")
    return options
