"""Checks a case against onnxruntime, and times the two in turns."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnxruntime

import plait
from bench.operators import along_axes, elementwise, layers, movement, text
from bench.operators.case import Array, Case

CASES = [case for family in (elementwise, along_axes, movement, layers, text) for case in family.cases()]
LARGER = 10

Run = Callable[[], Sequence[Any]]


@dataclass(frozen=True)
class Timing:
    case: Case
    seconds: float
    peer_seconds: float | None  # None if onnxruntime has no kernel for it.
    growth: float  # plait's time at LARGER times the size, over `seconds`.
    peer_growth: float | None

    @property
    def ratio(self) -> float | None:
        return self.seconds / self.peer_seconds if self.peer_seconds else None


def load_plait(model: bytes, feed: dict[str, Array], threads: int) -> Run:
    loaded = plait.load(model, threads=threads)
    return lambda: list(loaded.run(feed).values())


def load_peer(model: bytes, feed: dict[str, Array], threads: int) -> Run | None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    # Its threads would spin on into plait's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    errors = onnxruntime.capi.onnxruntime_pybind11_state
    try:
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    except (errors.NotImplemented, errors.Fail, errors.InvalidGraph):
        return None
    return lambda: session.run(None, feed)


def check(case: Case, ours: Run, peer: Run) -> None:
    for found, expected in zip(ours(), peer(), strict=True):
        if (found.dtype, found.shape) != (expected.dtype, expected.shape):
            raise RuntimeError(
                f"{case.name} gives {found.dtype}{found.shape}, not {expected.dtype}{expected.shape}"
            )
        if expected.dtype == object:
            np.testing.assert_array_equal(found, expected, err_msg=case.name)
            continue
        difference = np.linalg.norm(found.astype(float) - expected) if not case.is_random else 0
        if not difference <= 1e-3 * np.linalg.norm(expected.astype(float)):
            raise RuntimeError(f"{case.name} differs from onnxruntime's result by {difference:.2g}")


def take_turn(run: Run, seconds: float) -> float:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or len(times) < 2:
        run()
        times.append(time.perf_counter() - start)
    return statistics.median_low(times)


def measure(case: Case, threads: int, rounds: int, turn_seconds: float = 0.01) -> Timing:
    usual, large = case.build(1), case.build(LARGER)
    runs = [load_plait(*usual, threads), load_plait(*large, threads)]
    if (peer := load_peer(*usual, threads)) and (large_peer := load_peer(*large, threads)):
        check(case, runs[0], peer)
        runs += [peer, large_peer]
    turns = [[take_turn(run, turn_seconds) for run in runs] for _ in range(rounds)]
    ours, our_large, *peers = map(statistics.median, zip(*turns, strict=True))
    if not peers:
        return Timing(case, ours, None, our_large / ours, None)
    return Timing(case, ours, peers[0], our_large / ours, peers[1] / peers[0])
