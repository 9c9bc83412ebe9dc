"""Runs the benchmark. Tables go to standard output and progress to standard error."""

import argparse
import itertools
import json
import os
import sys
from collections.abc import Iterator
from dataclasses import asdict, replace

from bench.machine import describe_machine
from bench.measure import FULL, QUICK, measure
from bench.networks import Network, ensure_exported
from bench.options import parse_options
from bench.reference import run_reference
from bench.report import format_report
from bench.results import Result, plait_problems
from bench.runtimes import Job


def measure_network(network: Network, options: argparse.Namespace) -> Iterator[Result]:
    effort = QUICK if options.quick else FULL
    effort = replace(effort, rounds=options.rounds or effort.rounds)
    path = network.path(options.models)
    lengths = options.tokens if network.reads_text else [None]
    for batch, tokens in itertools.product(options.batch, lengths):
        inputs = network.inputs(batch, tokens)
        reference = run_reference(path, inputs)
        for threads in options.threads:
            result = Result(network.name, batch, tokens, threads, reference.flop)
            print(f"measuring {result.label}, batch {batch}, threads {threads}", file=sys.stderr)
            jobs = [Job(runtime, path, threads, inputs) for runtime in ("plait", *options.peers)]
            measure(result, jobs, reference, effort)
            yield result


def main() -> int:
    options = parse_options()
    # numpy's own pool spins as each worker starts, just when the first result is timed.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    ensure_exported(options.networks, options.models)

    machine = describe_machine(options.threads, options.peers)
    results = [each for network in options.networks for each in measure_network(network, options)]
    print(format_report(machine, results))
    if options.json:
        record = {"machine": asdict(machine), "results": [asdict(result) for result in results]}
        options.json.write_text(json.dumps(record, indent=1) + "\n")
    if options.chart:
        from bench.chart import draw_chart  # matplotlib is slow to import.

        draw_chart(machine, results, options.chart)

    problems = plait_problems(results)
    for problem in problems:
        print(f"error: plait on {problem}", file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
