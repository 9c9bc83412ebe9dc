"""Decoders as torch exports them reach the fused kernels, and near misses keep their values."""

import numpy as np
import onnxruntime
import pytest

import plait
from graphs import ROOT, encode, normal
from steps import count_kernels

NORMS = {"llama": 3, "qwen3": 5, "gemma": 3, "phi": 0}


def decoder_inputs(steps, past):
    mask = np.ones((2, past + steps), np.int64)
    mask[1, 1] = 0
    return {
        "ids": np.arange(2 * steps).reshape(2, steps) % 20,
        "mask": mask,
        "positions": mask.cumsum(1)[:, past:] - 1,
        "past_key": normal(2, 2, past, 8, seed=1),
        "past_value": normal(2, 2, past, 8, seed=2),
    }


@pytest.mark.parametrize("exporter", ["torchscript", "dynamo"])
@pytest.mark.parametrize("family", NORMS)
def test_an_exported_decoder_is_fused_and_agrees_with_onnxruntime(family, exporter):
    path = ROOT / "tests/models/decoder_exports" / f"{family}.{exporter}.onnx"
    model, peer = plait.load(path), onnxruntime.InferenceSession(path)
    for steps, past in [(7, 0), (1, 9), (3, 70)]:
        inputs = decoder_inputs(steps, past)
        for found, expected in zip(model.run(inputs).values(), peer.run(None, inputs), strict=True):
            np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)
    kernels = count_kernels(model, inputs)
    assert (kernels["attention"], kernels["rotary"], kernels["rms_norm"]) == (1, 2, NORMS[family])


def test_an_optimised_t5_is_fused_and_agrees_with_onnxruntime():
    path = ROOT / "tests/models/decoder_exports/t5.optimised.onnx"
    ids = np.arange(14).reshape(2, 7)
    model, inputs = plait.load(path), {"ids": ids, "mask": np.int64(ids < 12), "answer": ids[:, :4]}
    (expected,) = onnxruntime.InferenceSession(path).run(None, inputs)
    np.testing.assert_allclose(model.run(inputs)["y"], expected, rtol=1e-5, atol=1e-5)
    kernels = count_kernels(model, inputs)
    assert (kernels["attention"], kernels["rms_norm"]) == (3, 7)


def check(graph, inputs, **weights):
    """The kernels of a graph that keeps its values when it is optimised."""
    source = encode(graph, **{name: np.int64(value) for name, value in weights.items()})
    model = plait.load(source)
    expected = plait.load(source, optimize=False).run(inputs)["y"]
    np.testing.assert_allclose(model.run(inputs)["y"], expected, rtol=1e-5, atol=1e-5)
    return count_kernels(model, inputs)


REPEATED = """(float[2, h, s, 8] q, float[2, 2, t, 8] k, float[s, m] long) => (float[2, 6, s, 8] y) {
    column = Unsqueeze(k, axis)  wide = Expand(column, copies)  heads = Reshape(wide, merged)
    length = Shape<start = 2, end = 3>(heads)  mask = Slice(long, zero, length, one)
    keys = Transpose<perm = [0, 1, 3, 2]>(heads)  scores = MatMul(q, keys)  masked = Add(scores, mask)
    weights = Softmax(masked)  y = MatMul(weights, heads)
}"""


@pytest.mark.parametrize("heads", [6, 1])
@pytest.mark.parametrize(
    ("axis", "copies", "is_shared"), [(2, [1, 1, 3, 1, 1], True), (1, [1, 3, 1, 1, 1], False)]
)
def test_only_heads_that_repeat_side_by_side_are_shared(axis, copies, is_shared, heads):
    inputs = {"q": normal(2, heads, 4, 8), "k": normal(2, 2, 5, 8), "long": normal(4, 9)}
    kernels = check(REPEATED, inputs, axis=[axis], copies=copies, merged=[2, 6, -1, 8], zero=[0], one=[1])
    # One copy puts the result's heads in order.
    assert (kernels["attention"], kernels["copy"]) == (1, 1 if is_shared else 2)


ROTATED = """(float[n, 3, s, 8] x, float[m, 1, s, ANGLES] cos, float[s, ANGLES] sin)
    => (float[k, 3, s, 8] y) {
    front = Slice(x, zero, middle, axis)  back = Slice(x, middle, end, axis)  negated = Neg(back)
    rotated = Concat<axis = -1>(negated, front)  a = Mul(x, cos)  b = Mul(sin, rotated)  y = Add(b, a)
}"""


@pytest.mark.parametrize(("middle", "angles", "is_fused"), [(4, 8, 1), (-4, 8, 1), (3, 8, 0), (4, 1, 0)])
def test_only_an_exchange_of_halves_is_a_rotation(middle, angles, is_fused):
    inputs = {"x": normal(1, 3, 5, 8), "cos": normal(2, 1, 5, angles), "sin": normal(5, angles, seed=1)}
    graph = ROTATED.replace("ANGLES", str(angles))
    assert check(graph, inputs, zero=[0], middle=[middle], end=[2**62], axis=[3])["rotary"] == is_fused
