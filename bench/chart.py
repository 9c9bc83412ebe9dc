"""Draws each runtime's time per run, relative to the fastest peer's on the same network."""

import math
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from bench.machine import Machine
from bench.results import Result, by_setting, run_milliseconds

COLOURS = {
    "plait": "#0072b2",
    "onnxruntime": "#555555",
    "openvino": "#aaaaaa",
    "openvino-default": "#cc79a7",
    "ncnn": "#e69f00",
}


def draw_chart(machine: Machine, results: Sequence[Result], path: Path) -> None:
    groups = by_setting(results)
    runtimes = ["plait", *machine.peer_versions]
    rows = max(map(len, groups.values()))
    size = (2 + 4 * len(groups), 1.5 + 0.12 * rows * (len(runtimes) + 1))
    figure = Figure(figsize=size, layout="constrained")
    panels = figure.subplots(1, len(groups), sharex=True, sharey=True, squeeze=False)[0]

    height = 1 / (len(runtimes) + 1)
    for panel, (title, group) in zip(panels, groups.items(), strict=True):
        for index, runtime in enumerate(runtimes):
            places = [row + (index + 1) * height - 0.5 for row in range(len(group))]
            times = [_relative_time(result, runtime) for result in group]
            panel.barh(places, times, height, color=COLOURS[runtime], label=runtime)
        panel.axvline(1, color="black", linewidth=0.6)
        panel.set_yticks(range(len(group)), [result.label for result in group])
        panel.set_ylim(len(group) - 0.5, -0.5)
        panel.set_xlabel("time over the fastest peer's (shorter is better)")
        panel.set_title(title)
        panel.spines[["top", "right"]].set_visible(False)

    legend = panels[0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=len(runtimes), frameon=False)
    figure.suptitle(f"{machine.processor}, float32")
    figure.savefig(path)


def _relative_time(result: Result, runtime: str) -> float:
    times = {name: run_milliseconds(each) for name, each in result.measurements.items()}
    peer_times = [time for name, time in times.items() if name != "plait"]
    return times.get(runtime, math.nan) / min(peer_times, default=math.nan)
