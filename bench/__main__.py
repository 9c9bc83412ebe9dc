"""Runs the benchmark. Tables go to standard output and progress to standard error."""

import argparse
import itertools
import json
import os
import sys
from collections.abc import Iterator
from dataclasses import asdict, replace
from importlib import metadata

from bench.hub_models import HubModel
from bench.machine import describe_machine
from bench.measure import FULL, QUICK, Effort, measure
from bench.networks import Network, ensure_exported
from bench.options import parse_options
from bench.reference import INT8_TOLERANCE, TOLERANCE, run_reference
from bench.report import format_report
from bench.results import Result, plait_problems
from bench.runtimes import OPENVINO_DEFAULT, Job

HUB_PEER = "onnxruntime"


def effort_for(options: argparse.Namespace, most_rounds: int | None = None) -> Effort:
    effort = QUICK if options.quick else FULL
    return replace(effort, rounds=options.rounds or min(effort.rounds, most_rounds or effort.rounds))


def measure_network(network: Network, options: argparse.Namespace) -> Iterator[Result]:
    effort = effort_for(options)
    path = network.path(options.models)
    lengths = options.tokens if network.reads_text else [None]
    peers, tolerance = options.peers, TOLERANCE
    if network.quantized_from:
        peers, tolerance = int8_peers(options), INT8_TOLERANCE
    for batch, tokens in itertools.product(options.batch, lengths):
        inputs = network.inputs(batch, tokens)
        reference = run_reference(path, inputs, tolerance=tolerance)
        if network.quantized_from:
            # With seeded weights, any two runtimes put a few outputs many levels apart.
            reference = replace(reference, norm=2)
        for precision, threads in itertools.product(options.precision, options.threads):
            result = Result(network.name, batch, tokens, threads, reference.flop, precision)
            print(f"measuring {result.label}, batch {batch}, threads {threads}, {precision}", file=sys.stderr)
            jobs = [Job(runtime, path, threads, inputs, precision=precision) for runtime in ("plait", *peers)]
            measure(result, jobs, reference, effort)
            yield result


def int8_peers(options: argparse.Namespace) -> list[str]:
    """Those that read a quantised file, as they come."""
    return [peer for peer in options.peers if peer in (HUB_PEER, OPENVINO_DEFAULT)]


def measure_hub_model(model: HubModel, options: argparse.Namespace) -> Iterator[Result]:
    path, inputs = model.obtain(options.models), model.inputs()
    reference = run_reference(path, inputs, model.loop, model.tolerance)
    for threads in options.threads:
        result = Result(model.name, 1, None, threads, reference.flop)
        print(f"measuring {result.label}, threads {threads}", file=sys.stderr)
        jobs = [
            Job(
                runtime,
                path,
                threads,
                inputs,
                loop=model.loop,
                state_loop=model.state_loop,
                disabled_optimizers=model.broken_optimizers,
            )
            for runtime in ("plait", HUB_PEER)
        ]
        measure(result, jobs, reference, effort_for(options, model.most_rounds))
        yield result


def main() -> int:
    options = parse_options()
    # numpy's own pool spins as each worker starts, just when the first result is timed.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    ensure_exported(options.networks, options.models)

    machine = describe_machine(options.threads, options.peers if options.networks else [HUB_PEER])
    results: list[Result] = []
    int8_results: list[Result] = []
    for network in options.networks:
        (int8_results if network.quantized_from else results).extend(measure_network(network, options))
    if results:
        print(format_report(machine, results), flush=True)
    if int8_results:
        versions = {peer: machine.peer_versions[peer] for peer in int8_peers(options)}
        print("\n## 8-bit networks\n")
        print(format_report(replace(machine, peer_versions=versions), int8_results, "int8"), flush=True)
    # These have tables of their own, so that they stay out of the networks' means.
    hub_machine = replace(machine, peer_versions={HUB_PEER: metadata.version(HUB_PEER)})
    hub_results = [each for model in options.hub_models for each in measure_hub_model(model, options)]
    if hub_results:
        print("\n## Models from the hubs\n")
        print(format_report(hub_machine, hub_results, precision="float32 unless the name says otherwise"))
    if options.tabular:
        from bench.tabular import timing  # The training libraries are slow to import.

        print("\n## Tabular models\n")
        for line in timing.report(effort_for(options).rounds):
            print(line, flush=True)
    if options.json:
        record = {
            "machine": asdict(machine),
            "results": [asdict(result) for result in results],
            "int8_results": [asdict(result) for result in int8_results],
            "hub_results": [asdict(result) for result in hub_results],
        }
        options.json.write_text(json.dumps(record, indent=1) + "\n")
    if options.chart:
        from bench.chart import draw_chart  # matplotlib is slow to import.

        draw_chart(machine, results or int8_results or hub_results, options.chart)

    problems = plait_problems(results + int8_results + hub_results)
    for problem in problems:
        print(f"error: plait on {problem}", file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
