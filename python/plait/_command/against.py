"""`plait bench --against onnxruntime`: both runtimes on the same inputs, in turns."""

import importlib
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import plait
from plait._command.words import UsageError, Words, call_native
from plait.ort._tools import real_folder

_ROUNDS, _TURN_SECONDS = 7, 0.15
# After a run, onnxruntime's threads spin for some tens of milliseconds, and would slow the other's turn.
_PAUSE_SECONDS = 0.1
_SHOWN = 6


def _import_real() -> Any:
    """Even where `import onnxruntime` is redirected to plait."""
    if (folder := real_folder()) is None:
        raise plait.UnsupportedError("--against needs onnxruntime: pip install --force-reinstall onnxruntime")
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    sys.path.insert(0, os.path.dirname(folder))
    try:
        return importlib.import_module("onnxruntime")
    finally:
        del sys.path[0]


def _turn(run: Callable[[], object], runs: int | None) -> list[float]:
    time.sleep(_PAUSE_SECONDS)
    run()
    times: list[float] = []
    end = time.perf_counter() + _TURN_SECONDS
    while not times or (len(times) < runs if runs else time.perf_counter() < end):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return times


def _milliseconds(pair: Sequence[Callable[[], object]], repeat: int | None) -> list[float]:
    times: list[list[float]] = [[], []]
    rounds = min(_ROUNDS, repeat or _ROUNDS)
    for number in range(rounds):
        for side in (number % 2, 1 - number % 2):
            times[side] += _turn(pair[side], repeat and (repeat + number) // rounds)
    return [1000 * statistics.median(each) for each in times]


def error_of(found: Any, expected: Any) -> float:
    """The largest difference over the largest value. It is infinite if they cannot be compared so."""
    if isinstance(expected, dict):
        is_alike = isinstance(found, dict) and found.keys() == expected.keys()
        return (
            error_of(np.array([found[key] for key in expected]), np.array([*expected.values()]))
            if is_alike
            else np.inf
        )
    if isinstance(expected, list):
        return max(map(error_of, found, expected), default=0.0) if len(found) == len(expected) else np.inf
    found, expected = np.asarray(found), np.asarray(expected)
    if found.shape != expected.shape or expected.dtype.kind in "OU":
        return 0.0 if np.array_equal(found, expected) else np.inf
    found, expected = found.astype(float), expected.astype(float)
    finite = np.isfinite(expected) & np.isfinite(found)
    if not np.array_equal(found[~finite], expected[~finite], equal_nan=True):
        return np.inf
    difference = np.abs(found[finite] - expected[finite]).max(initial=0)
    return float(difference / (np.abs(expected[finite]).max(initial=0) or 1))


def _compare(onnxruntime: Any, words: Words) -> None:
    with tempfile.TemporaryDirectory() as folder:
        arguments = words.arguments()
        arguments[1:1] = [
            "--save-inputs",
            f"{folder}/inputs.npz",
            *([] if words.has("--json") else ["--json"]),
        ]
        saved = json.loads(call_native(arguments, capture=True))
        with np.load(f"{folder}/inputs.npz") as archive:
            inputs = dict(archive)
    path, loading = saved["model"], words.load_options()
    model = plait.load(path, **loading)
    types = {each.name: each.dtype for each in model.inputs}
    inputs = {name: array.astype(types.get(name, array.dtype)) for name, array in inputs.items()}
    found = model.run(inputs)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = loading["threads"] or 0
    try:
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        expected = session.run(list(found), inputs)
    except Exception as error:  # Its errors have no class in common.
        raise plait.Error(f"{path}: onnxruntime cannot run it: {error}") from None
    errors = (
        dict(zip(found, map(error_of, found.values(), expected), strict=True))
        if saved["is_repeatable"]
        else {}
    )
    ours, theirs = _milliseconds(
        [lambda: model.run(inputs), lambda: session.run(None, inputs)], words.count("--repeat")
    )

    if words.has("--json"):
        result = {"model": path, "shapes": {name: array.shape for name, array in inputs.items()}}
        result |= {"plait_ms": ours, "onnxruntime_ms": theirs, "onnxruntime": onnxruntime.__version__}
        finite = {name: error if np.isfinite(error) else None for name, error in errors.items()}
        return print(json.dumps(result | {"ratio": ours / theirs, "errors": finite}), flush=True)
    shapes = [f"{name}={'x'.join(map(str, array.shape)) or 'scalar'}" for name, array in inputs.items()]
    print(path, "", *shapes[:_SHOWN], *([f"and {len(shapes) - _SHOWN} more"] if shapes[_SHOWN:] else []))
    print(f"  plait {ours:.3f} ms, onnxruntime {onnxruntime.__version__} {theirs:.3f} ms")
    print(f"  plait takes {ours / theirs:.2f}x of onnxruntime's time", flush=True)
    worst = max(errors, key=errors.__getitem__, default=None)
    if worst is None:
        print("  it draws random numbers, so the results were not compared")
    elif np.isfinite(errors[worst]):
        print(f"  the largest error is {errors[worst]:.1e} of the largest value, in output '{worst}'")
    else:
        print(f"  output '{worst}' differs in its shape, its text, or its NaNs and infinities")


def run(words: Words) -> None:
    if (peer := words.last("--against")) != "onnxruntime":
        raise UsageError(f"--against: '{peer}' is not known; onnxruntime is")
    words.drop("--against")
    for flag in ("--clients", "--profile", "--trace", "--save-inputs", "--plugin"):
        if words.has(flag):
            raise UsageError(f"{flag} does not go with --against")
    if sum(word.lower().endswith(".onnx") for word in words.values(None)) > 1:
        raise UsageError("--against takes one model")
    _compare(_import_real(), words)
