"""Formats the results as Markdown tables that also read well in a terminal."""

from collections.abc import Sequence

from tabulate import tabulate

from bench.machine import Machine
from bench.results import (
    Metric,
    Result,
    by_setting,
    first_result_milliseconds,
    geometric_mean,
    peak_mebibytes,
    ratio,
    run_milliseconds,
)
from bench.runtimes import OPENVINO_DEFAULT

Columns = dict[str, list[str]]

# The peers that, like plait, read an ONNX file with no conversion step.
ONNX_PEERS = ("onnxruntime", "openvino")


def format_report(machine: Machine, results: Sequence[Result], precision: str = "float32") -> str:
    peers = list(machine.peer_versions)
    versions = ", ".join(f"{peer} {version}" for peer, version in machine.peer_versions.items())
    parts = [
        f"{machine.processor}, {machine.cores} cores; {versions}; {precision}.\n"
        "\"vs\" is plait's figure over the peer's: below 1, plait wins."
    ]
    for title, group in by_setting(results).items():
        peak = machine.peak_gigaflops[group[0].threads]
        parts += [
            f"### {title} (FMA peak {peak:.0f} GFLOP/s)",
            _table(_comparison("run, ms", group, peers, run_milliseconds) | _plait_columns(group)),
            _table(_errors(group, peers)),
            _table(_comparison("first result, ms", group, peers, first_result_milliseconds)),
            _table(_comparison("peak memory, MiB", group, peers, peak_mebibytes)),
        ]
    notes = dict.fromkeys(
        f"- {runtime} on {result.label}, batch {result.batch}: {reason}"
        for result in results
        for runtime, reason in result.failures.items()
    )
    if notes:
        parts += ["Not measured:", "\n".join(notes)]
    return "\n\n".join(parts)


def _comparison(title: str, results: Sequence[Result], peers: Sequence[str], metric: Metric) -> Columns:
    columns = {title: [result.label for result in results] + ["geometric mean"]}
    for runtime in ("plait", *peers):
        measurements = [result.measurements.get(runtime) for result in results]
        columns[runtime] = [_figure(metric(each)) if each else "-" for each in measurements]

    rivals: dict[str, Sequence[str]] = {peer: [peer] for peer in peers}
    if set(ONNX_PEERS) <= set(peers):
        rivals["best ONNX peer"] = ONNX_PEERS
    if len(peers) > 1 and "ncnn" in peers:
        rivals["best in float32"] = [peer for peer in peers if peer != OPENVINO_DEFAULT]
    for name, rival in rivals.items():
        ratios = [ratio(result, rival, metric) for result in results]
        ratios.append(geometric_mean(ratios))
        columns[f"vs {name}"] = ["-" if value is None else f"{value:.2f}" for value in ratios]
    return columns


def _errors(results: Sequence[Result], peers: Sequence[str]) -> Columns:
    columns = {"relative error": [result.label for result in results]}
    for runtime in ("plait", *peers):
        measurements = [result.measurements.get(runtime) for result in results]
        columns[runtime] = [f"{each.error:.0e}" if each else "-" for each in measurements]
    return columns


def _figure(value: float) -> str:
    return f"{value:.2f}" if value < 2 else f"{value:.1f}"


def _plait_columns(results: Sequence[Result]) -> Columns:
    columns: Columns = {"GFLOP": [], "GFLOP/s": []}
    for result in results:
        ours = result.measurements.get("plait")
        columns["GFLOP"].append(f"{result.flop / 1e9:.1f}")
        columns["GFLOP/s"].append(f"{result.flop / 1e6 / run_milliseconds(ours):.0f}" if ours else "-")
    return columns


def _table(columns: Columns) -> str:
    alignment = ["left"] + ["right"] * (len(columns) - 1)
    return str(tabulate(columns, "keys", "pipe", disable_numparse=True, colalign=alignment))
