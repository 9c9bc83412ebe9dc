"""Small models for the tests, written in ONNX's text form."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

ROOT = Path(__file__).parents[2]
DIGITS = ROOT / "examples" / "digits"


def build(graph, ir_version=10, **weights):
    """`graph` is such as "(float[n] x) => (float[n] y) { y = Relu(x) }"; `weights` become initializers."""
    model = onnx.parser.parse_model(f'<ir_version: {ir_version}, opset_import: ["" : 20]> net {graph}')
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in weights.items())
    return model


def encode(graph, **keywords):
    return build(graph, **keywords).SerializeToString()


def identity(declared):
    """A model that returns its input, whose type is such as "float[n, 3]"."""
    return encode(f"({declared} x) => ({declared} y) {{ y = Identity(x) }}")


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


def relative_error(found, expected):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def convolutional():
    """Takes any batch of RGB images of any size, and gives 5 scores for each."""
    return encode(
        """(float[batch, 3, height, width] image) => (float[batch, 5] scores) {
            [conv] convolved = Conv<pads = [1, 1, 1, 1]>(image, kernel)
            [relu] features = Relu(convolved)
            [pool] pooled = GlobalAveragePool(features)
            [flatten] flat = Flatten(pooled)
            [dense] scores = MatMul(flat, dense)
        }""",
        kernel=normal(8, 3, 3, 3),
        dense=normal(8, 5),
    )


def layered():
    """Like `convolutional`, with a megabyte of weights and steps worth sharing between threads."""
    return encode(
        """(float[batch, 3, height, width] image) => (float[batch, 5] scores) {
            [first] a = Conv<pads = [1, 1, 1, 1]>(image, first)
            [relu] b = Relu(a)
            [second] c = Conv<pads = [1, 1, 1, 1]>(b, second)
            [pool] d = GlobalAveragePool(c)
            [flatten] e = Flatten(d)
            [widen] f = MatMul(e, widen)
            [tanh] g = Tanh(f)
            [narrow] scores = MatMul(g, narrow)
        }""",
        first=normal(32, 3, 3, 3),
        second=normal(64, 32, 3, 3) / 100,
        widen=normal(64, 4000),
        narrow=normal(4000, 5),
    )


def endless():
    """With `ENDLESS_INPUT` it has 40 TFLOP to do, so a run ends only if it is stopped."""
    steps = "\n".join(f"x{i + 1} = MatMul(x{i}, x0)" for i in range(2500))
    return encode(f"(float[n, n] x0) => (float[n, n] x2500) {{ {steps} }}")


ENDLESS_INPUT = {"x0": np.zeros((2000, 2000), np.float32)}
