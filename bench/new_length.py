"""Measures what a sequence length that a model has not seen adds to a run.

Timing a first run against later ones would drown the answer in noise, so this reads the time that
`plait bench` reports for specialising at unseen lengths near the one that it is given.
Usage: python -m bench.new_length [NETWORK]
"""

import argparse
import json
import statistics
import subprocess
from pathlib import Path

from bench.networks import NETWORKS, Network, add_folder_option, ensure_exported

LENGTHS = (7, 16, 33, 77, 128, 255, 500)


def specialise_microseconds(program: Path, network: Network, folder: Path, tokens: int) -> float:
    command = [str(program), "bench", str(network.path(folder)), "--repeat", "1", "--json"]
    for name in network.inputs():
        command += ["--shape", f"{name}=1x{tokens}"]
    report = json.loads(subprocess.check_output(command))
    return float(report["specialise_us"])


def main() -> None:
    text_networks = [name for name, network in NETWORKS.items() if network.reads_text]
    parser = argparse.ArgumentParser(description="Time specialising for a new sequence length.")
    parser.add_argument("network", nargs="?", choices=text_networks, default="bert_base")
    add_folder_option(parser)
    parser.add_argument("--plait", type=Path, default=Path("build/plait"), help="the program")
    options = parser.parse_args()

    network = NETWORKS[options.network]
    ensure_exported([network], options.models)
    times = []
    for tokens in LENGTHS:
        times.append(specialise_microseconds(options.plait, network, options.models, tokens))
        print(f"near {tokens:3} tokens: {times[-1]:6.0f} us")
    median = statistics.median(times)
    print(f"A new length adds {median:.0f} us to {network.name}; at worst {max(times):.0f} us.")


if __name__ == "__main__":
    main()
