"""Times every operator beside onnxruntime's, and prints the worst ratios first."""

import argparse
import statistics

import onnxruntime

from bench.machine import processor_name
from bench.operators.timing import CASES, LARGER, Timing, measure
from bench.options import positive


def row(timing: Timing) -> str:
    peer = f"{timing.peer_seconds * 1e6:.1f} | {timing.ratio:.2f}" if timing.peer_seconds else "- | -"
    peer_growth = f"{timing.peer_growth:.1f}" if timing.peer_growth else "-"
    return (
        f"| {timing.case.name} | {timing.seconds * 1e6:.1f} | {peer} | {timing.growth:.1f} | {peer_growth} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.operators", description=__doc__)
    parser.add_argument("operators", nargs="*", help="default: all")
    parser.add_argument("--threads", type=positive, default=1, metavar="N", help="default: 1")
    parser.add_argument("--rounds", type=positive, default=5, metavar="N", help="default: 5")
    options = parser.parse_args()
    if unknown := set(options.operators) - {case.operator for case in CASES}:
        parser.error(f"there is no case of {', '.join(sorted(unknown))}")

    chosen = [case for case in CASES if not options.operators or case.operator in options.operators]
    timings = [measure(case, options.threads, options.rounds) for case in chosen]
    print(f"{processor_name()}, {options.threads} thread(s); onnxruntime {onnxruntime.__version__}.\n")
    print(f"| Case | plait, us | onnxruntime | Ratio | plait at {LARGER} times the size | onnxruntime |")
    print("|---|--:|--:|--:|--:|--:|")
    for timing in sorted(timings, key=lambda timing: -(timing.ratio or 0)):
        print(row(timing))
    if ratios := [timing.ratio for timing in timings if timing.ratio]:
        mean = statistics.geometric_mean(ratios)
        print(f"\nOver {len(ratios)} cases: geometric mean {mean:.2f}, worst {max(ratios):.2f}.")
    steepest = max(timings, key=lambda timing: timing.growth)
    print(f"At {LARGER} times the size, {steepest.case.name} grows most: {steepest.growth:.1f}x.")


if __name__ == "__main__":
    main()
