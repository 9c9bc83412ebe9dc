"""Measures how soon a run ends once it is told to stop: each way of telling it, and single huge steps."""

import contextlib
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnx.parser

import plait
import plait.ort
from bench.networks import Arrays

TRIES = 7
STOP_AFTER_SECONDS = 0.15

# Single nodes that take tenths of a second or more: a name, the graph and the shapes of its inputs.
HUGE_STEPS: list[tuple[str, str, dict[str, tuple[int, ...]]]] = [
    (
        "TopK that sorts 2^24 numbers",
        "(float[n] x) => (y) <int64[1] k = {16777216}> { y, i = TopK(x, k) }",
        {"x": (1 << 24,)},
    ),
    ("Unique of 2^24 numbers", "(float[n] x) => (y) { y = Unique(x) }", {"x": (1 << 24,)}),
    (
        "NonMaxSuppression of 2^20 boxes",
        "(float[1, n, 4] b, float[1, 1, n] s) => (y) <int64[1] most = {1048576}, float[1] iou = {0.9}>"
        "{ y = NonMaxSuppression(b, s, most, iou) }",
        {"b": (1, 1 << 20, 4), "s": (1, 1, 1 << 20)},
    ),
    ("Softmax of one row of 2^28", "(float[n] x) => (y) { y = Softmax(x) }", {"x": (1 << 28,)}),
    (
        "Layer norm of one row of 2^28",
        "(float[n] x) => (y) { y = LayerNormalization(x, x) }",
        {"x": (1 << 28,)},
    ),
    (
        "A product of depth 2^23",
        "(float[m, k] a, float[k, n] b) => (y) { y = MatMul(a, b) }",
        {"a": (12, 1 << 23), "b": (1 << 23, 16)},
    ),
]


def has_opencl() -> bool:
    return any(device.name == "opencl" for device in plait.devices())


def stop_milliseconds(run: Callable[[], object], stop: Callable[[], object], delay: float) -> float:
    """From `stop` until the run has really ended."""
    timer = threading.Timer(delay, stop)
    start = time.perf_counter()
    timer.start()
    with contextlib.suppress(plait.Timeout, plait.Cancelled, KeyboardInterrupt):
        run()
        raise RuntimeError("the run ended before it was stopped")
    timer.join()
    plait.engine.wait_all()
    return 1e3 * (time.perf_counter() - start - delay)


def timeout_milliseconds(model: plait.Model, inputs: Arrays, delay: float) -> float:
    return stop_milliseconds(lambda: model.run(inputs, delay), lambda: None, delay)


def ways_to_stop(path: Path, inputs: Arrays) -> Iterator[tuple[str, float]]:
    """The worst of several tries for each."""
    model, reference = plait.load(path), plait.load(path, optimize=False)
    session = plait.ort.InferenceSession(path)
    signal.signal(signal.SIGINT, signal.default_int_handler)

    def cancel(delay: float) -> float:
        future = model.run_async(inputs)
        return stop_milliseconds(future.result, future.cancel, delay)

    def terminate(delay: float) -> float:
        options = plait.ort.RunOptions()
        return stop_milliseconds(
            lambda: session.run(None, inputs, options), lambda: setattr(options, "terminate", True), delay
        )

    def ctrl_c(delay: float) -> float:
        return stop_milliseconds(
            lambda: model.run(inputs), lambda: os.kill(os.getpid(), signal.SIGINT), delay
        )

    def timeout(chosen: plait.Model) -> Callable[[float], float]:
        return lambda delay: timeout_milliseconds(chosen, inputs, delay)

    def behind_others(delay: float) -> float:
        others = [reference.run_async(inputs) for _ in range(16)]
        start = time.perf_counter()
        with contextlib.suppress(plait.Timeout):
            model.run(inputs, delay)
        late = time.perf_counter() - start - delay
        for future in others:
            future.cancel()
        plait.engine.wait_all()
        return 1e3 * late

    ways = {
        "`cancel()`": cancel,
        "`RunOptions.terminate`": terminate,
        "Ctrl-C": ctrl_c,
        "`timeout=`": timeout(model),
        "`timeout=`, reference kernels": timeout(reference),
        "`timeout=`, with 16 runs of another model queued": behind_others,
    }
    if has_opencl():
        ways["`timeout=`, on OpenCL"] = timeout(plait.load(path, device="opencl"))
    for name, way in ways.items():
        yield name, max(way(STOP_AFTER_SECONDS * (1 + attempt / TRIES)) for attempt in range(TRIES))


def huge_steps(device: str) -> Iterator[tuple[str, float]]:
    """The worst of several timeouts for each, spread over the step's first second."""
    random = np.random.default_rng(0)
    for name, graph, shapes in HUGE_STEPS:
        text = f'<ir_version: 10, opset_import: ["": 21]> step {graph}'
        model = plait.load(onnx.parser.parse_model(text).SerializeToString(), device=[device, "cpu"])
        if any(node.device != device for node in model.placement()):
            continue
        inputs = {key: random.random(shape, np.float32) for key, shape in shapes.items()}
        for _ in range(2):  # The first run is slower, since its memory is new.
            start = time.perf_counter()
            with contextlib.suppress(plait.Timeout):
                model.run(inputs, timeout=1)
        span = (time.perf_counter() - start) * 0.7
        delays = [span * attempt / TRIES for attempt in range(1, TRIES + 1)]
        worst = 0.0
        for delay in delays:
            worst = max(worst, timeout_milliseconds(model, inputs, delay))
            if device != "cpu":
                model.run(inputs)  # This outlasts any kernel that the stopped run has left on the device.
        yield name, worst
