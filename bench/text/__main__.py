"""Times 4-bit SmolLM2 in plait, onnxruntime-genai and llama.cpp, and prints Markdown."""

import argparse
import sys
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from statistics import geometric_mean

from tabulate import tabulate

from bench.machine import processor_name, run_probe, usable_cores
from bench.networks import add_folder_option
from bench.text.accuracy import GREEDY_TOKENS, measure_accuracy
from bench.text.models import CASES, INT4, LONGEST, SMALL, cache_elements, obtain, weight_bytes
from bench.text.runtimes import RUNTIMES
from bench.text.timing import Setup, Speed, peak_at, time_case, time_together

Speeds = dict[str, dict[str, Speed]]  # By case, and then by runtime.
MEGABYTE = 1e6


def print_table(title: str, headers: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    print(f"\n## {title}\n\n{tabulate(rows, headers, tablefmt='github', disable_numparse=True)}", flush=True)


def report_rates(title: str, rates: dict[str, dict[str, float]], runtimes: Sequence[str]) -> None:
    headers = ["model-prompt", *runtimes]
    rows = [[case, *(f"{rate:.1f}" for rate in row.values())] for case, row in rates.items()]
    peers = [runtime for runtime in runtimes if runtime != "plait"]
    if peers and "plait" in runtimes:
        ratios = [max(row[peer] for peer in peers) / row["plait"] for row in rates.values()]
        headers.append("plait's time over the faster peer's")
        rows.append(["geometric mean", *[""] * len(runtimes)])
        for row, ratio in zip(rows, [*ratios, geometric_mean(ratios)], strict=True):
            row.append(f"{ratio:.2f}")
    print_table(title, headers, rows)


def report_speeds(speeds: Speeds, runtimes: Sequence[str], setup: Setup) -> None:
    prompts = {case: {name: speed.prompt for name, speed in row.items()} for case, row in speeds.items()}
    decoding = {case: {name: speed.decoding for name, speed in row.items()} for case, row in speeds.items()}
    report_rates("Prompt, in tokens a second", prompts, runtimes)
    report_rates("Decoding, in tokens a second", decoding, runtimes)

    bandwidth = run_probe(Path(__file__).with_name("read_bandwidth.cpp"), [setup.threads])[setup.threads]
    shares = []
    for case, rates in decoding.items():
        build = obtain(setup.folder, CASES[case].model, INT4)
        read = weight_bytes(build) + 2 * cache_elements(build, CASES[case].prompt_tokens)
        shares.append(
            [case, f"{read / MEGABYTE:.0f}", *(f"{read * x / bandwidth:.0%}" for x in rates.values())]
        )
    print_table(
        f"Decoding, as a share of the {bandwidth / 1e9:.1f} GB/s that these threads read",
        ["model-prompt", "MB of ONNX weights and 16-bit cache", *runtimes],
        shares,
    )

    peaks = [
        [case, *(f"{x.peak_bytes / MEGABYTE:.0f}" for x in row.values())] for case, row in speeds.items()
    ]
    print_table("Peak memory of the process, in MB", ["model-prompt", *runtimes], peaks)


def report_together(setup: Setup) -> None:
    one, four = time_together([1, 4], setup)
    row = [SMALL, f"{one:.1f}", f"{four:.1f}", f"{four / one:.2f}"]
    print_table("Generations at once in plait, in tokens a second", ["model", "one", "four", "ratio"], [row])


def report_growth(setup: Setup) -> None:
    build, lengths = obtain(setup.folder, SMALL, INT4), (256, 2048, LONGEST)
    peaks = [peak_at(tokens, setup) for tokens in lengths]
    rows = []
    for tokens, peak in zip(lengths, peaks, strict=True):
        added = cache_elements(build, tokens - lengths[0])
        rows.append(
            [tokens, *(f"{size / MEGABYTE:.0f}" for size in (peak, peak - peaks[0], 2 * added, 4 * added))]
        )
    headers = ["tokens", "peak", "growth", "a 16-bit cache's growth", "a float32 cache's"]
    print_table(f"plait's memory as the context of {SMALL} fills, in MB", headers, rows)


def report_accuracy(setup: Setup) -> None:
    result = measure_accuracy(setup.folder, setup.threads)
    ours, theirs = result.plait_divergence, result.onnxruntime_divergence
    rows = [
        ["float32: greedy tokens that are onnxruntime's", f"{result.same_tokens} of {GREEDY_TOKENS}"],
        ["4 bits: plait's KL divergence from float32", f"{ours:.4f}"],
        ["4 bits: onnxruntime's", f"{theirs:.4f}"],
        ["their ratio", f"{ours / theirs:.3f}"],
    ]
    print_table("Accuracy", [SMALL, ""], rows)


PLAIT_ALONE = {"together": report_together, "growth": report_growth, "accuracy": report_accuracy}
PARTS = [*CASES, *PLAIT_ALONE]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.text", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; default: all")
    parser.add_argument(
        "--runtimes", nargs="+", choices=RUNTIMES, default=list(RUNTIMES), help="default: all"
    )
    parser.add_argument("--rounds", type=int, default=5, help="how many turns each median is of; default: 5")
    parser.add_argument("--threads", type=int, default=min(2, usable_cores()), help="default: 2")
    add_folder_option(parser)
    options = parser.parse_args()
    if unknown := [part for part in options.parts if part not in PARTS]:
        parser.error(f"unknown part {unknown[0]!r}; expected one of {', '.join(PARTS)}")
    if options.rounds < 1 or not 1 <= options.threads <= usable_cores():
        parser.error(f"--rounds must be positive, and --threads from 1 to {usable_cores()}")
    return options


def main() -> None:
    options = parse_options()
    setup = Setup(options.models, options.threads, options.rounds)
    parts, runtimes = options.parts or PARTS, list(dict.fromkeys(options.runtimes))
    peers = "".join(f", {name} {metadata.version(name)}" for name in runtimes if name != "plait")
    print(f"{processor_name()}, {setup.threads} threads, medians of {setup.rounds}{peers}", flush=True)

    speeds: Speeds = {}
    for name in filter(CASES.__contains__, parts):
        print(f"timing {name}", file=sys.stderr)
        speeds[name] = time_case(CASES[name], runtimes, setup)
    if speeds:
        report_speeds(speeds, runtimes, setup)
    for name, report in PLAIT_ALONE.items():
        if name in parts and "plait" in runtimes:
            report(setup)


if __name__ == "__main__":
    main()
