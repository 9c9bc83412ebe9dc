"""Describes what the benchmark runs on: the processor, its FMA peak and the runtimes' versions."""

import os
import platform
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from bench.runtimes import package_of


@dataclass(frozen=True)
class Machine:
    processor: str
    cores: int
    peak_gigaflops: dict[int, float]  # By thread count.
    peer_versions: dict[str, str]


def describe_machine(thread_counts: Sequence[int], peers: Sequence[str]) -> Machine:
    return Machine(
        processor=processor_name(),
        cores=usable_cores(),
        peer_versions={peer: metadata.version(package_of(peer)) for peer in peers},
        peak_gigaflops=run_probe(Path(__file__).with_name("fma_peak.cpp"), thread_counts),
    )


def usable_cores() -> int:
    return len(os.sched_getaffinity(0))


def processor_name() -> str:
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()  # Arm kernels give no name.


def run_probe(source: Path, thread_counts: Sequence[int]) -> dict[int, float]:
    """Compiles a program for this machine, and gives the number that it prints for each thread count."""
    flags = ["-std=c++20", "-O3", "-march=native", "-ffp-contract=fast", "-pthread"]
    with tempfile.TemporaryDirectory() as folder:
        program = f"{folder}/probe"
        subprocess.run(["g++", *flags, source, "-o", program], check=True)
        return {n: float(subprocess.check_output([program, str(n)])) for n in thread_counts}
