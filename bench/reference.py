"""What a network should give, and how much arithmetic that takes by the textbook algorithms."""

import json
import math
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from bench.loops import Loop
from bench.networks import Arrays

TOLERANCE = 1e-4
# A last-place difference moves some value to the next of its 256 levels, and that spreads.
INT8_TOLERANCE = 1e-1
PRECISION_TOLERANCES = {"highest": TOLERANCE, "high": 1e-3, "medium": 1e-1}


@dataclass(frozen=True)
class Reference:
    output: NDArray[Any]
    flop: int  # Two per multiply-add in convolutions and matrix products; the rest is negligible.
    tolerance: float = TOLERANCE
    # With 2, the error is the norm of the differences over that of the values.
    norm: float = math.inf

    @property
    def is_8_bit(self) -> bool:
        return self.tolerance == INT8_TOLERANCE

    def check(self, output: NDArray[Any], tolerance: float | None = None) -> float:
        """Returns the largest difference over the largest expected value; raises if too large."""
        if output.shape != self.output.shape:
            raise RuntimeError(f"output of shape {output.shape}, expected {self.output.shape}")
        difference = np.linalg.norm((output - self.output).ravel(), self.norm)
        error = float(difference / np.linalg.norm(self.output.ravel(), self.norm))
        tolerance = tolerance or self.tolerance
        if not error <= tolerance:  # Written so that NaN fails.
            raise RuntimeError(f"relative error {error:.1e}, expected at most {tolerance:.0e}")
        return error


def run_reference(
    path: Path, inputs: Arrays, loop: Loop | None = None, tolerance: float = TOLERANCE
) -> Reference:
    """Runs the graph as written in onnxruntime, whose profile lists every node's real shapes."""
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.disable_prepacking", "1")  # It hides weights' shapes.
    options.add_session_config_entry("session.x64quantprecision", "1")  # Or 8-bit sums saturate on AVX2.
    options.enable_profiling = True
    with tempfile.TemporaryDirectory() as folder:
        options.profile_file_prefix = f"{folder}/profile"
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        output = loop(partial(session.run, None), inputs) if loop else session.run(None, inputs)[0]
        events = json.loads(Path(session.end_profiling()).read_text())
    nodes = [event["args"] for event in events if event["name"].endswith("_kernel_time")]
    return Reference(output, 2 * sum(map(_multiply_adds, nodes)), tolerance)


def _multiply_adds(node: dict[str, Any]) -> int:
    op = node["op_name"]
    if op not in ("Attention", "Conv", "ConvTranspose", "Gemm", "LSTM", "MatMul", "MatMulInteger"):
        return 0
    left, right = _shapes(node["input_type_shape"])[:2]
    output = _shapes(node["output_type_shape"])[0]
    if op == "Attention":  # onnxruntime's own, which projects its input first.
        return math.prod(left) * right[1] + 2 * math.prod(output) * left[1]
    if op in ("Conv", "ConvTranspose"):
        return math.prod(output if op == "Conv" else left) * math.prod(right[1:])
    if op == "Gemm":
        return output[0] * math.prod(right)  # Whichever operand is transposed.
    if op == "LSTM":
        return 4 * math.prod(output) * (left[-1] + output[-1])
    return math.prod(output) * left[-1]


def _shapes(tensors: list[dict[str, list[int]]]) -> list[list[int]]:
    return [shape for tensor in tensors for shape in tensor.values()]
