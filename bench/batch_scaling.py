"""Measures what a batch of 80 costs plait beside a batch of 8, in time and in peak memory.

Usage: python -m bench.batch_scaling [NETWORK...]
"""

import argparse
import statistics
from contextlib import closing
from pathlib import Path

from bench.machine import usable_cores
from bench.networks import NETWORKS, Network, add_folder_option, ensure_exported, find_network
from bench.options import positive
from bench.runtimes import Job
from bench.worker import Worker

SMALL, LARGE = 8, 80


def ratios(network: Network, folder: Path, rounds: int) -> tuple[float, float]:
    """The small batch runs before and after each run of the large one, which evens out a drift."""
    with closing(Worker()) as small, closing(Worker()) as large:
        for worker, batch in ((small, SMALL), (large, LARGE)):
            worker.start(Job("plait", network.path(folder), usable_cores(), network.inputs(batch)))
        small_times, large_times = [small.time_one_run()], []
        for _ in range(rounds):
            large_times.append(large.time_one_run())
            small_times += [small.time_one_run(), small.time_one_run()]
        time_ratio = statistics.median(large_times) / statistics.median(small_times)
        return time_ratio, large.peak_bytes() / small.peak_bytes()


def main() -> None:
    parser = argparse.ArgumentParser(description=f"Compare a batch of {LARGE} with one of {SMALL}.")
    parser.add_argument("networks", nargs="*", type=find_network, help="default: all")
    parser.add_argument("--rounds", type=positive, default=3, metavar="N", help="default: 3")
    add_folder_option(parser)
    options = parser.parse_args()

    networks = options.networks or list(NETWORKS.values())
    ensure_exported(networks, options.models)
    for network in networks:
        time, memory = ratios(network, options.models, options.rounds)
        print(f"{network.name:16} {time:5.1f}x the time, {memory:4.1f}x the memory", flush=True)


if __name__ == "__main__":
    main()
