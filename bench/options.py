"""The benchmark's command line."""

import argparse
from pathlib import Path

from bench.hub_models import HUB_MODELS
from bench.machine import usable_cores
from bench.networks import (
    ALL_NETWORKS,
    DEFAULT_TOKENS,
    INT8_NETWORKS,
    MOST_TOKENS,
    NETWORKS,
    OTHER_NETWORKS,
    QUICK_NETWORKS,
    add_folder_option,
)
from bench.runtimes import PEERS, PRECISIONS

GROUPS = {
    "networks": list(NETWORKS),
    "others": list(OTHER_NETWORKS),
    "int8": list(INT8_NETWORKS),
    "hubs": list(HUB_MODELS),
    "tabular": [],
}


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"found {text}, expected at least 1")
    return int(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m bench", description="Check plait's outputs, then time it against its peers."
    )
    add = parser.add_argument
    add(
        "names",
        nargs="*",
        metavar="NAME",
        help=f"default: all. The group 'networks' is {' '.join(NETWORKS)}. The group 'others' is "
        f"{' '.join(OTHER_NETWORKS)}. The group 'int8' is {' '.join(INT8_NETWORKS)}. "
        "The group 'hubs', which ignores --peers, --precision, --batch and --tokens, "
        f"is {' '.join(HUB_MODELS)}. The group 'tabular' takes only --rounds",
    )
    add_folder_option(parser)
    add("--peers", nargs="+", choices=PEERS, help="default: all")
    add("--precision", nargs="+", choices=PRECISIONS, default=["highest"], help="plait's; default: highest")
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

    asked = options.names or (QUICK_NETWORKS if options.quick else GROUPS)
    names = [member for name in asked for member in GROUPS.get(name, [name])]
    for name in names:
        if name not in ALL_NETWORKS and name not in HUB_MODELS:
            known = ", ".join([*GROUPS, *ALL_NETWORKS, *HUB_MODELS])
            parser.error(f"unknown network {name!r}; expected one of {known}")
    options.networks = [ALL_NETWORKS[name] for name in names if name in ALL_NETWORKS]
    options.tabular = "tabular" in asked
    options.hub_models = [HUB_MODELS[name] for name in names if name in HUB_MODELS]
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
