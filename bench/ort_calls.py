"""Times each way of calling a session, on plait.ort and on onnxruntime, with a model of one Relu.

Usage: python -m bench.ort_calls
"""

import statistics
import threading
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx.parser
import onnxruntime

import plait.ort

MODEL = onnx.parser.parse_model(
    '<ir_version: 10, opset_import: ["" : 20]> net (float[n, m] x) => (float[n, m] y) { y = Relu(x) }'
).SerializeToString()
SHAPES = ((1, 4), (8, 128), (256, 256))
ROUNDS, TURN_SECONDS = 15, 0.02


def calls(runtime: Any, shape: tuple[int, int]) -> dict[str, Callable[[], object]]:
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    session = runtime.InferenceSession(MODEL, options)
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    rows, y = x.tolist(), runtime.OrtValue.ortvalue_from_shape_and_type(shape, np.float32)

    def bound(target: Any) -> Any:
        binding = session.io_binding()
        binding.bind_cpu_input("x", x)
        binding.bind_output("y") if target is None else binding.bind_ortvalue_output("y", target)
        return binding

    with_buffer, without_buffer = bound(y), bound(None)
    return {
        "an array": lambda: session.run(None, {"x": x}),
        "an array, output by name": lambda: session.run(["y"], {"x": x}),
        "a list": lambda: session.run(None, {"x": rows}),
        "IOBinding with a buffer": lambda: session.run_with_iobinding(with_buffer),
        "IOBinding without one": lambda: session.run_with_iobinding(without_buffer),
        "IOBinding made anew": lambda: session.run_with_iobinding(bound(y)),
    }


def microseconds(pair: list[Callable[[], object]]) -> list[float]:
    """The median of each, measured in turns."""
    count = max(1, int(TURN_SECONDS / (timeit.timeit(pair[1], number=20) / 20)))
    turns = [[timeit.timeit(call, number=count) / count for call in pair] for _ in range(ROUNDS)]
    return [1e6 * statistics.median(times) for times in zip(*turns, strict=True)]


def main() -> None:
    # Most programs have a second thread, and plait then needs more work to notice Ctrl-C.
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    print(f"{'':26}{'shape':>12}{'plait':>12}{'onnxruntime ' + onnxruntime.__version__:>20}{'ratio':>8}")
    for shape in SHAPES:
        ours, theirs = calls(plait.ort, shape), calls(onnxruntime, shape)
        for way in ours:
            own, other = microseconds([ours[way], theirs[way]])
            print(f"{way:26}{shape!s:>12}{own:9.2f} us{other:17.2f} us{own / other:8.2f}", flush=True)


if __name__ == "__main__":
    main()
