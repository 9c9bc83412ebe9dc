"""The benchmark's measurements, and the ratios derived from them."""

import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field


@dataclass
class Measurement:
    """One runtime on one case."""

    error: float  # Relative to the reference output.
    output_digest: str
    first_result_seconds: list[float]  # One per fresh process.
    turn_seconds: list[float] = field(default_factory=list)  # Each turn's median run.
    peak_bytes: int = 0  # Resident, for the whole Python process.


@dataclass
class Result:
    """Every runtime on one case: a network at one input size and thread count."""

    network: str
    batch: int
    tokens: int | None
    threads: int
    flop: int
    precision: str = "highest"  # plait's.
    measurements: dict[str, Measurement] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)  # Why a runtime has no measurement.

    @property
    def label(self) -> str:
        return self.network if self.tokens is None else f"{self.network}, {self.tokens} tokens"


Metric = Callable[[Measurement], float]


def run_milliseconds(measurement: Measurement) -> float:
    return 1e3 * statistics.median(measurement.turn_seconds)


def first_result_milliseconds(measurement: Measurement) -> float:
    return 1e3 * statistics.median(measurement.first_result_seconds)


def peak_mebibytes(measurement: Measurement) -> float:
    return measurement.peak_bytes / 2**20


def ratio(result: Result, peers: Sequence[str], metric: Metric) -> float | None:
    """plait's figure over the best among those of `peers` that ran; below 1, plait wins."""
    measured = result.measurements
    figures = [metric(measured[peer]) for peer in peers if peer in measured]
    return metric(measured["plait"]) / min(figures) if figures and "plait" in measured else None


def geometric_mean(ratios: Iterable[float | None]) -> float | None:
    known = [value for value in ratios if value is not None]
    return statistics.geometric_mean(known) if known else None


def by_setting(results: Iterable[Result]) -> dict[str, list[Result]]:
    """Groups results under titles such as "Batch 1, 2 threads"."""
    groups: dict[str, list[Result]] = {}
    for result in sorted(results, key=lambda result: (result.batch, result.threads)):
        threads = "1 thread" if result.threads == 1 else f"{result.threads} threads"
        precision = "" if result.precision == "highest" else f", precision {result.precision}"
        groups.setdefault(f"Batch {result.batch}, {threads}{precision}", []).append(result)
    return groups


def plait_problems(results: Iterable[Result]) -> list[str]:
    """Where plait failed, gave a wrong output, or gave bits that depend on the thread count."""
    problems = []
    digests: dict[str, str] = {}
    for result in results:
        case = f"{result.label}, batch {result.batch}"
        if result.precision != "highest":
            case += f", precision {result.precision}"
        if "plait" in result.failures:
            problems.append(f"{case}: {result.failures['plait']}")
            continue
        digest = result.measurements["plait"].output_digest
        if digests.setdefault(case, digest) != digest:
            problems.append(f"{case}: the output changes with the thread count")
    return problems
