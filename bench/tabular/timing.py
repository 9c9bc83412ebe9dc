"""Checks each model against onnxruntime, times the runtimes in turns on one thread, and prints Markdown."""

import statistics
from collections.abc import Iterator, Sequence
from functools import partial
from importlib import metadata
from typing import Any

import numpy as np

from bench.machine import processor_name
from bench.operators.timing import Run, load_peer, load_plait, take_turn
from bench.tabular.models import MODELS, Exported

ROWS = 10_000


def check(found: Sequence[Any], expected: Sequence[Any]) -> None:
    """Labels must be equal, and scores within 1e-5."""
    for ours, theirs in zip(found, expected, strict=True):
        if isinstance(theirs, list):
            np.testing.assert_array_equal([sorted(row) for row in ours], [sorted(row) for row in theirs])
            check(
                *([np.array([[row[key] for key in sorted(row)] for row in rows])] for rows in (ours, theirs))
            )
        elif theirs.dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-5, strict=True)
        else:
            np.testing.assert_array_equal(ours, theirs, strict=True)


def time_runtimes(exported: Exported, rows: int, rounds: int) -> list[float]:
    """Seconds for plait, onnxruntime, and the trees' own library if there is one."""
    model = exported.model.SerializeToString()
    feed = {name: column[:rows] for name, column in exported.feeds.items()}
    peer = load_peer(model, feed, threads=1)
    if peer is None:
        raise RuntimeError("onnxruntime cannot load the model")
    runs: list[Run] = [load_plait(model, feed, threads=1), peer]
    check(runs[0](), peer())
    if exported.ensemble is not None:
        runs.append(partial(exported.ensemble.predict_proba, feed["X"]))
    turns = [[take_turn(run, 0.1) for run in runs] for _ in range(rounds)]
    return [statistics.median(times) for times in zip(*turns, strict=True)]


def report(rounds: int) -> Iterator[str]:
    versions = (
        f"{name} {metadata.version(name)}"
        for name in ("onnxruntime", "scikit-learn", "lightgbm", "xgboost-cpu")
    )
    yield f"{processor_name()}, 1 thread; {', '.join(versions)}."
    models = {name: train(ROWS) for name, train in MODELS.items()}
    for rows, unit, scale in ((1, "µs", 1e6), (ROWS, "ms", 1e3)):
        yield f"\n| Rows: {rows:,}, {unit} | plait | onnxruntime | Own library | Ratio to onnxruntime |"
        yield "|---|--:|--:|--:|--:|"
        ratios = []
        for name, exported in models.items():
            seconds = time_runtimes(exported, rows, rounds)
            ratios.append(seconds[0] / seconds[1])
            cells = [*(f"{scale * each:.1f}" for each in seconds), "-"][:3]
            yield f"| {name} | {' | '.join(cells)} | {ratios[-1]:.2f} |"
        yield f"| geometric mean | | | | {statistics.geometric_mean(ratios):.2f} |"
