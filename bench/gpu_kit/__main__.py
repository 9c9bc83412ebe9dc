"""Tests the GPU backend, and times it beside PyTorch. Each figure is printed as it comes.

Usage, in the folder that `make gpu-kit` builds: python3 -m bench.gpu_kit [NETWORK...] [--devices NAME...]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
import traceback
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch

from bench.export import seeded, write
from bench.gpu_kit import binding
from bench.gpu_kit.checks import checks_for, graphs
from bench.gpu_kit.peer import torch_runner
from bench.networks import Network, find_network

TARGETS = ["resnet18", "resnet50", "mobilenet_v2", "minilm", "bert_base"]
# The largest difference over the largest value.
ERRORS = {"highest": 1e-4, "medium": 0.1}
TURNS, TURN_SECONDS = 5, 0.1

Ratios = dict[tuple[str, str, int], list[float]]
failures: list[str] = []


def say(line: str) -> None:
    print(line, flush=True)


def attempt(label: str, action: Callable[[], object]) -> bool:
    """A lent machine's time is short, so one failure must not hide what follows."""
    try:
        action()
    except Exception:
        failures.append(label)
        say(f"FAILED {label}\n{traceback.format_exc(limit=-2)[-1500:]}")
        return False
    return True


def in_turns(*sides: Callable[[], object]) -> list[float]:
    """For each side, the median of its turns' medians, in seconds."""
    medians: list[list[float]] = [[] for _ in sides]
    for turn in range(TURNS + 1):
        for side, own in list(zip(sides, medians, strict=True))[:: -1 if turn % 2 else 1]:
            ends = [time.perf_counter()]
            while ends[-1] - ends[0] < TURN_SECONDS:
                side()
                ends.append(time.perf_counter())
            own.append(float(np.median(np.diff(ends))))
    return [statistics.median(own[1:]) for own in medians]


def time_network(network: Network, devices: list[str], batches: list[int], ratios: Ratios) -> None:
    module = seeded(network)
    with tempfile.TemporaryDirectory() as folder:
        write(module, network, network.path(Path(folder)))
        encoded = network.path(Path(folder)).read_bytes()
    feeds = {batch: network.inputs(batch) for batch in batches}
    with torch.no_grad():
        expected = {batch: module(*map(torch.from_numpy, feeds[batch].values())).numpy() for batch in batches}

    def measure(device: str, precision: str) -> None:
        model = binding.load(encoded, device, strict=True, precision=precision)
        for batch in batches:
            run = partial(model.run, feeds[batch])
            # The third run is a graph's replay.
            error = max(np.abs(run()["output"] - expected[batch]).max() for _ in range(3))
            error /= np.abs(expected[batch]).max()
            assert error <= ERRORS[precision], f"at batch {batch}, the error is {error:.1e}"
            ours, theirs = in_turns(run, torch_runner(module, feeds[batch], precision))
            ratios[device, precision, batch].append(ours / theirs)
            say(
                f"{network.name:13}{device:9}{precision:8} batch {batch:2}{ours * 1e3:10.3f} ms, PyTorch"
                f"{theirs * 1e3:10.3f} ms{ours / theirs:7.2f}x  error {error:.1e}"
            )

    for device in devices:
        for precision in ERRORS if device.startswith("cuda") else ["highest"]:
            attempt(f"{network.name} on {device}, {precision}", partial(measure, device, precision))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", type=find_network, help=f"default: {' '.join(TARGETS)}")
    parser.add_argument("--devices", nargs="+", default=["cuda", "opencl"], metavar="NAME")
    parser.add_argument("--batches", nargs="+", default=[1, 32], type=int, metavar="N")
    parser.add_argument("--no-tests", action="store_true")
    options = parser.parse_args()
    # NVIDIA's containers have its OpenCL driver, but not the file that names it.
    if not any(Path("/etc/OpenCL/vendors").glob("*.icd")):
        os.environ.setdefault("OCL_ICD_VENDORS", "libnvidia-opencl.so.1")
    subprocess.run([binding.KIT / "plait", "devices"], check=True)
    card = torch.cuda.get_device_name() if torch.cuda.is_available() else "the CPU"
    say(f"PyTorch {torch.__version__} on {card}")

    start, devices = time.perf_counter(), []
    for device in options.devices:
        if attempt(f"starting {device}", partial(binding.load, graphs.convolutional(), device, strict=True)):
            devices.append(device)
    for device in [] if options.no_tests else devices:
        for name, check in checks_for(device):
            if attempt(f"{name} on {device}", check):
                say(f"passed {name} on {device}")
    ratios: Ratios = defaultdict(list)
    for network in options.networks or map(find_network, TARGETS):
        attempt(network.name, partial(time_network, network, devices, options.batches, ratios))
    for (device, precision, batch), each in ratios.items():
        mean = statistics.geometric_mean(each)
        say(
            f"{device:9}{precision:8} batch {batch:2}: {mean:.2f}x PyTorch's time, in the mean of {len(each)}"
        )
    say(f"{time.perf_counter() - start:.0f} s; failed: {', '.join(failures) or 'nothing'}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
