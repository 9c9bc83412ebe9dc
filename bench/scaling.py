"""Times plait on one thread and on each number up to the machine's cores, and simulates more cores than that.

A simulation takes the tasks of a plan for that many threads, with the times that they have on one core,
and shares them out as the pool does. It knows nothing of a limit on the memory's bandwidth, or of moving
data between cores.
"""

import argparse
import heapq
import itertools
import multiprocessing
import os
import statistics
import tempfile
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from bench.machine import processor_name, usable_cores
from bench.networks import NETWORKS, add_folder_option, ensure_exported
from bench.options import positive
from bench.runtimes import Job, load_plait
from bench.text import models, runtimes

PROMPT, PROMPT_TOKENS = "prompt", 512
WORKLOADS = ("resnet50", "bert_base", PROMPT)
SIMULATED = (4, 8, 16, 32, 64)
TOO_MANY = 64
RUNS = 3  # In each turn.
# To start a loop on other cores, and to learn of its end. Between Zen 3 dies, it takes this long.
LOOP_SECONDS = 5e-6


def simulate_loop(tasks: list[float], threads: int) -> float:
    """Each thread takes its own share in order, and then steals from the end of the next that has any."""
    members = min(threads, len(tasks))
    if members <= 1:
        return sum(tasks)
    borders = [-(-member * len(tasks) // members) for member in range(members + 1)]
    shares = [deque(tasks[first:last]) for first, last in itertools.pairwise(borders)]
    clocks = [(0.0, member) for member in range(members)]
    for _ in tasks:
        clock, member = clocks[0]
        share = next(share for share in shares[member:] + shares[:member] if share)
        heapq.heapreplace(
            clocks, (clock + (share.popleft() if share is shares[member] else share.pop()), member)
        )
    return max(clocks)[0] + LOOP_SECONDS


def simulate(log: str, threads: int) -> float:
    """What is in no loop stays on one thread."""
    seconds = 0.0
    for kind, *numbers in map(str.split, log.splitlines()):
        times = [int(number) / 1e9 for number in numbers]
        seconds += times[0] if kind == "run" else simulate_loop(times, threads) - sum(times)
    return seconds


def load(workload: str, folder: Path, threads: int) -> Callable[[], object]:
    import plait

    plait.set_threads(threads)
    if workload != PROMPT:
        network = NETWORKS[workload]
        job = Job("plait", network.path(folder), threads, network.inputs())
        run = load_plait(job)
        return lambda: run(job.inputs)
    generate = runtimes.load_plait(
        models.obtain(folder, models.SMALL, models.INT4), threads, 2 * PROMPT_TOKENS
    )
    # No two prompts start alike, so none finds its beginning in a cache.
    firsts = itertools.count(1)
    rest = np.random.default_rng(0).integers(models.VOCABULARY_SIZE, size=PROMPT_TOKENS - 1).tolist()
    return lambda: list(generate([next(firsts), *rest], 1))


def measure(workload: str, folder: Path, threads: int, log: Path | None) -> tuple[float, float]:
    """The seconds of a run, and its CPU time. It needs a new process, since plait reads the variable once."""
    if log:
        os.environ["PLAIT_TASK_LOG"] = str(log)
    run = load(workload, folder, threads)
    run()
    times, used = [], time.process_time()
    for _ in range(RUNS):
        if log:
            log.write_text("")
        start = time.perf_counter()
        run()
        times.append(simulate(log.read_text(), threads) if log else time.perf_counter() - start)
    return statistics.median(times), (time.process_time() - used) / RUNS


def measure_in(
    pool: ProcessPoolExecutor, workload: str, folder: Path, threads: int, log: Path | None
) -> tuple[float, float]:
    return pool.submit(measure, workload, folder, threads, log).result()


def report(
    name: str,
    take_turn: Callable[[int, Path | None], tuple[float, float]],
    cores: int,
    log: Path,
    rounds: int,
) -> None:
    """The thread counts take turns, so that a slow spell of the machine is not taken for one of theirs."""
    ways: list[tuple[int, Path | None]] = [(threads, None) for threads in range(1, cores + 1)]
    ways += [(threads, log) for threads in SIMULATED if threads > cores]
    ways += [(TOO_MANY, None)] if cores < TOO_MANY else []
    medians = np.median([[take_turn(*way) for way in ways] for _ in range(rounds)], axis=0)
    for (threads, is_simulated), (seconds, used) in zip(ways, medians, strict=True):
        efficiency, how = (
            f"{medians[0, 0] / seconds / threads:.0%}",
            "simulation" if is_simulated else "measured",
        )
        if threads > cores and not is_simulated:
            efficiency, how = (
                "-",
                f"measured on {cores} cores, with {used / medians[cores - 1, 1]:.2f} times the CPU time",
            )
        print(f"| {name} | {threads} | {seconds * 1e3:.1f} | {efficiency} | {how} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.scaling", description=__doc__)
    parser.add_argument("--rounds", type=positive, default=3, metavar="N", help="default: 3")
    add_folder_option(parser)
    options = parser.parse_args()
    ensure_exported([NETWORKS[name] for name in WORKLOADS if name != PROMPT], options.models)

    cores = usable_cores()
    print(f"{processor_name()}, {cores} cores. The prompt is {PROMPT_TOKENS} tokens for {models.SMALL}.\n")
    print("| Workload | Threads | ms | Efficiency | How |\n|---|--:|--:|--:|---|")
    context = multiprocessing.get_context("spawn")
    with (
        ProcessPoolExecutor(1, context, max_tasks_per_child=1) as fresh,
        tempfile.TemporaryDirectory() as folder,
    ):
        for name in WORKLOADS:
            report(
                name,
                partial(measure_in, fresh, name, options.models),
                cores,
                Path(folder) / "tasks",
                options.rounds,
            )


if __name__ == "__main__":
    main()
