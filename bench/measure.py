"""Measures one case: checks each runtime's output, then times them all in turns."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace

from bench.convert_ncnn import convert_to_ncnn
from bench.reference import PRECISION_TOLERANCES, Reference
from bench.results import Measurement, Result
from bench.runtimes import OPENVINO_DEFAULT, Job
from bench.worker import Worker


@dataclass(frozen=True)
class Effort:
    rounds: int
    turn_seconds: float
    fresh_processes: int  # How often the time to the first result is taken.


FULL = Effort(rounds=9, turn_seconds=0.15, fresh_processes=3)
QUICK = Effort(rounds=5, turn_seconds=0.08, fresh_processes=1)


def measure(result: Result, jobs: Sequence[Job], reference: Reference, effort: Effort) -> None:
    """Gives `result` a measurement or a failure for each job's runtime."""
    with ExitStack() as cleanup:
        workers = {}
        for job in jobs:
            workers[job.runtime] = worker = cleanup.enter_context(closing(Worker()))
            with _recording_failure(result, job.runtime):
                result.measurements[job.runtime] = _start(worker, job, reference, effort)

        # Turns spread a slow spell of the machine over all runtimes, and the order alternates so
        # that none always follows the same one.
        for round_number in range(effort.rounds):
            turns = list(result.measurements.items())
            for runtime, measurement in reversed(turns) if round_number % 2 else turns:
                with _recording_failure(result, runtime):
                    measurement.turn_seconds.append(workers[runtime].take_turn(effort.turn_seconds))

        for runtime, measurement in result.measurements.items():
            measurement.peak_bytes = workers[runtime].peak_bytes()


def _start(worker: Worker, job: Job, reference: Reference, effort: Effort) -> Measurement:
    if job.runtime == "ncnn":
        job = replace(job, path=convert_to_ncnn(job.path, job.inputs))

    first = worker.start(job)
    measurement = Measurement(
        error=reference.check(first.output, _tolerance(job, reference)),
        output_digest=hashlib.sha256(first.output.tobytes()).hexdigest(),
        first_result_seconds=[first.seconds],
    )
    for _ in range(effort.fresh_processes - 1):
        with closing(Worker()) as another:
            measurement.first_result_seconds.append(another.start(job).seconds)
    return measurement


def _tolerance(job: Job, reference: Reference) -> float:
    """A peer that rounds as it likes is timed whatever its error, which the report shows."""
    if job.runtime == "plait":
        return max(reference.tolerance, PRECISION_TOLERANCES[job.precision])
    rounds = job.runtime == OPENVINO_DEFAULT or reference.is_8_bit
    return math.inf if rounds else reference.tolerance


@contextmanager
def _recording_failure(result: Result, runtime: str) -> Iterator[None]:
    """One runtime's failure is reported in its place, and the others are still measured."""
    try:
        yield
    except RuntimeError as error:
        result.measurements.pop(runtime, None)
        result.failures[runtime] = str(error)
