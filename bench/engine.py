"""Measures the CPU burnt after a run, how soon a run stops, and several clients on one model.

Usage: python -m bench.engine [NETWORK...]
"""

import argparse
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.machine import usable_cores
from bench.networks import NETWORKS, Arrays, Network, add_folder_option, ensure_exported, find_network
from bench.runtimes import LOADERS, Job, Run
from bench.stopping import has_opencl, huge_steps, ways_to_stop

CLIENTS = 4
ROUNDS = 5
IDLE_SECONDS = 0.2


def idle_milliseconds(run: Run, inputs: Arrays) -> float:
    """The CPU time of the whole process in the moments after a run."""
    time.sleep(IDLE_SECONDS)
    run(inputs)
    start = time.process_time()
    time.sleep(IDLE_SECONDS)
    return 1e3 * (time.process_time() - start)


def runs_a_second(run: Run, inputs: Arrays) -> float:
    def client(until: float) -> int:
        count = 0
        while time.perf_counter() < until:
            run(inputs)
            count += 1
        return count

    time.sleep(IDLE_SECONDS)  # The other runtime's workers may still be spinning.
    with ThreadPoolExecutor(CLIENTS) as pool:
        start = time.perf_counter()
        total = sum(pool.map(client, [start + 1] * CLIENTS))
        return total / (time.perf_counter() - start)


def compare(network: Network, folder: Path) -> str:
    """A row of the table. onnxruntime gets one thread a run or all, whichever is faster."""
    inputs, cores = network.inputs(), usable_cores()
    settings = (("plait", cores), ("onnxruntime", cores), ("onnxruntime", 1))
    runs = [LOADERS[name](Job(name, network.path(folder), threads, inputs)) for name, threads in settings]

    def medians(measure: Callable[[Run, Arrays], float], chosen: list[Run]) -> list[float]:
        rounds = [[measure(run, inputs) for run in chosen] for _ in range(ROUNDS)]
        return [statistics.median(column) for column in zip(*rounds, strict=True)]

    idle = medians(idle_milliseconds, runs[:2])
    ours, *theirs = medians(runs_a_second, runs)
    rates = f"{ours:.1f} | {max(theirs):.1f} | {ours / max(theirs):.2f}"
    return f"| {network.name} | {idle[0]:.1f} | {idle[1]:.1f} | {rates} |"


def main() -> None:
    defaults = [NETWORKS[name] for name in ("resnet18", "mobilenet_v2", "minilm")]
    parser = argparse.ArgumentParser(description="Measure idle CPU, stopping, and several clients.")
    parser.add_argument("networks", nargs="*", type=find_network, default=defaults, metavar="NETWORK")
    add_folder_option(parser)
    options = parser.parse_args()
    long_running = NETWORKS["resnet50"]
    ensure_exported([*options.networks, long_running], options.models)

    print("\n| Way to stop | Worst delay, ms |\n|---|---|")
    for name, worst in ways_to_stop(long_running.path(options.models), long_running.inputs(batch=32)):
        print(f"| {name} | {worst:.1f} |", flush=True)
    print("\n| One step | Device | Worst delay, ms |\n|---|---|---|")
    for device in ["cpu", "opencl"] if has_opencl() else ["cpu"]:
        for name, worst in huge_steps(device):
            print(f"| {name} | {device} | {worst:.1f} |", flush=True)
    print(
        f"\n| Network | Idle CPU, ms | onnxruntime's | Runs/s, {CLIENTS} clients | onnxruntime's | Ratio |"
        "\n|---|---|---|---|---|---|"
    )
    for network in options.networks:
        print(compare(network, options.models), flush=True)


if __name__ == "__main__":
    main()
