"""Checks and times the networks on an OpenCL device. It needs neither torch nor a network."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import plait
from bench.machine import usable_cores
from bench.measure import FULL, measure
from bench.networks import DEFAULT_TOKENS, NETWORKS, Network, add_folder_option, find_network
from bench.opencl.sgemm import ClBlast, plait_seconds
from bench.opencl.stand_ins import STAND_INS, stand_in
from bench.reference import Reference, run_reference
from bench.results import Result, first_result_milliseconds, geometric_mean, ratio, run_milliseconds
from bench.runtimes import Job

PEER = "onnxruntime"
CLIENTS = 4


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.opencl", description=__doc__)
    add = parser.add_argument
    add(
        "networks",
        nargs="*",
        type=find_network,
        help=f"default: all that are exported, and {' '.join(STAND_INS)}",
    )
    add_folder_option(parser)
    add("--device", default="opencl", help="default: the first, which is a GPU if there is one")
    add(
        "--sgemm", nargs="*", type=int, default=[1024], metavar="N", help="the matrices' sizes; default: 1024"
    )
    options = parser.parse_args()
    at_hand = [
        each for each in NETWORKS.values() if each.path(options.models).exists() or each.name in STAND_INS
    ]
    if missing := [network.name for network in options.networks if network not in at_hand]:
        parser.error(f"{' '.join(missing)} must be exported first: make bench-models")
    options.networks = options.networks or at_hand
    return options


def row(*cells: object) -> None:
    print(
        "|",
        " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells),
        "|",
        flush=True,
    )


def under_load(path: Path, device: str) -> str:
    program = Path(__file__).parents[2] / "build" / "plait"
    options = ["--device", device, "--strict", "--clients", str(CLIENTS), "--repeat", "5", "--json"]
    figures = json.loads(subprocess.check_output([str(program), "bench", str(path), *options]))
    return f"{figures['mean_ms']:.1f} ± {figures['stddev_ms']:.1f}"


def compare(network: Network, options: argparse.Namespace, scratch: Path) -> float | None:
    """Prints a row, and returns plait's time over the peer's; None after a failure."""
    path, inputs, label = network.path(options.models), network.inputs(), network.name
    if not path.exists():
        path, label = network.path(scratch), f"{label} (stand-in)"
        path.write_bytes(stand_in(network))
    # This also warms the cache of programs.
    clients = under_load(path, options.device)
    reference, threads = run_reference(path, inputs), usable_cores()
    result = Result(network.name, 1, DEFAULT_TOKENS if network.reads_text else None, threads, reference.flop)
    jobs = [Job("plait", path, threads, inputs, device=options.device), Job(PEER, path, threads, inputs)]
    measure(result, jobs, reference, FULL)
    for runtime, failure in result.failures.items():
        print(f"error: {runtime} on {label}: {failure}", file=sys.stderr)
    slowness = ratio(result, [PEER], run_milliseconds)
    if slowness is not None:
        own, peer = result.measurements["plait"], result.measurements[PEER]
        first = round(first_result_milliseconds(own))
        row(
            label, run_milliseconds(own), run_milliseconds(peer), slowness, first, clients, f"{own.error:.0e}"
        )
    return slowness


def compare_sgemm(options: argparse.Namespace, description: str, scratch: Path) -> None:
    try:
        peer = ClBlast(description)
    except OSError:
        peer = None
    row("SGEMM", "plait, GFLOP/s", "CLBlast, GFLOP/s")
    row(*["---"] * 3)
    for size in options.sgemm:
        a, b = np.random.default_rng(0).standard_normal((2, size, size), dtype=np.float32)
        reference = Reference(a.astype(np.float64) @ b, 2 * size**3)
        own = reference.flop / 1e9 / plait_seconds(options.device, a, b, reference, scratch)
        row(size, own, reference.flop / 1e9 / peer.seconds(a, b, reference) if peer else "not installed")


def main() -> int:
    options = parse_options()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    descriptions = {device.name: device.description for device in plait.devices() if device.type == "opencl"}
    if options.device not in descriptions:
        sys.exit(f"error: there is no OpenCL device {options.device!r}; found: {descriptions or 'none'}")
    print(f"{descriptions[options.device]}; {PEER} on {usable_cores()} cores. Times are in milliseconds.\n")
    row("Network", "plait", PEER, "Ratio", "First result", f"{CLIENTS} clients", "Error")
    row(*["---"] * 7)
    with tempfile.TemporaryDirectory() as scratch:
        ratios = {network.name: compare(network, options, Path(scratch)) for network in options.networks}
        print(f"\nGeometric mean of the ratios: {geometric_mean(ratios.values()) or float('nan'):.2f}\n")
        if options.sgemm:
            compare_sgemm(options, descriptions[options.device], Path(scratch))
    return 1 if None in ratios.values() else 0


if __name__ == "__main__":
    sys.exit(main())
