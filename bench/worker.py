"""Runs one runtime in a fresh process of its own.

That keeps one runtime's thread pinning, floating-point mode and allocator from another's timings,
and makes the first result and the peak memory those of a program that has just started.
"""

import importlib
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeVar

from numpy.typing import NDArray

from bench.runtimes import LOADERS, Job, package_of

WARM_UP_SECONDS = 0.05
FEWEST_TIMED_RUNS = 3

Answer = TypeVar("Answer")


@dataclass(frozen=True)
class FirstResult:
    output: NDArray[Any]
    seconds: float  # From the call that loads the model; importing the runtime is not counted.


class Worker:
    """The parent's handle. A failure or a crash in the child raises a RuntimeError.

    It uses a bare pipe, since Python 3.11's ProcessPoolExecutor can hang when its child dies.
    """

    def __init__(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, childs_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(childs_end,))
        self._process.start()
        childs_end.close()

    def start(self, job: Job) -> FirstResult:
        return self.call(partial(_start, job))

    def take_turn(self, seconds: float) -> float:
        """Returns the median seconds of a run, once the child's threads have gone to sleep."""
        return self.call(partial(_take_turn, seconds))

    def time_one_run(self) -> float:
        """For a run so long that it needs no warming up."""
        return self.call(partial(_time_runs, 0, fewest=1))[0]

    def peak_bytes(self) -> int:
        return self.call(_peak_bytes)

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()

    def call(self, function: Callable[[], Answer]) -> Answer:
        """Runs a function in the child. Both it and its answer are pickled."""
        try:
            self._pipe.send(function)
            answer: Answer | RuntimeError = self._pipe.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            raise RuntimeError(f"its process ended with status {self._process.exitcode}") from None
        if isinstance(answer, RuntimeError):
            raise answer
        return answer


# The rest runs in the child.

_run_once: Callable[[], NDArray[Any]]


def _serve(pipe: Connection) -> None:
    while True:
        function = pipe.recv()
        try:
            pipe.send(function())
        except Exception as error:  # Each runtime has types of its own, and not all can be pickled.
            pipe.send(RuntimeError(" ".join(str(error).split()) or type(error).__name__))


def _start(job: Job) -> FirstResult:
    global _run_once
    keep_to_cores(job.threads)
    importlib.import_module(package_of(job.runtime))
    start = time.perf_counter()
    _run_once = partial(LOADERS[job.runtime](job), job.inputs)
    first = FirstResult(_run_once(), time.perf_counter() - start)
    settle()
    return first


def keep_to_cores(count: int) -> None:
    """The same cores for every runtime: on a shared host, one core can be far slower than another."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:count])


def _take_turn(seconds: float) -> float:
    # The others' turns have emptied the caches and put this runtime's threads to sleep.
    _time_runs(WARM_UP_SECONDS, fewest=1)
    times = _time_runs(seconds, FEWEST_TIMED_RUNS)
    settle()
    return statistics.median(times)


def _time_runs(seconds: float, fewest: int) -> list[float]:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < fewest or time.perf_counter() < end:
        start = time.perf_counter()
        _run_once()
        times.append(time.perf_counter() - start)
    return times


def settle() -> None:
    """Waits for the threads that spin after a run, which would take a core from the next turn."""
    interval = 0.02  # Several scheduler ticks, at which other threads' CPU time is updated.
    deadline = time.perf_counter() + 2.0
    while time.perf_counter() < deadline:
        before = time.process_time()
        time.sleep(interval)
        if time.process_time() - before < interval / 10:
            return
    raise RuntimeError("its threads are still busy two seconds after a run")


def _peak_bytes() -> int:
    # getrusage would not do: its maximum is inherited from the parent, even across exec.
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.split("VmHWM:")[1].split()[0])
