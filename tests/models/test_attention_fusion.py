"""Attention reaches its one kernel however a file spells it."""

import numpy as np
import pytest
from onnx import helper

import plait
from graphs import build, encode, normal
from steps import count_kernels

SELECTED = """(float[n, 3, s, 8] q, float[n, 3, 8, t] k, float[n, 3, t, 4] v, bool[n, 1, s, t] hidden)
    => (float[n, 3, s, 4] y) {
    scores = MatMul(q, k)  masked = Where(hidden, fill, scores)
    weights = Softmax(masked)  y = MatMul(weights, v)
}"""


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("queries", [2, 50])
@pytest.mark.parametrize("fill", [-np.inf, np.finfo(np.float32).min, -1e4])
def test_a_selecting_mask_hides_even_scores_that_are_not_finite(fill, queries, optimize):
    q, k, v = normal(2, 3, queries, 8), normal(2, 3, 8, 21), normal(2, 3, 21, 4)
    hidden = normal(2, 1, queries, 21) > 0
    k[..., 2], k[..., 20], k[..., 9] = np.nan, np.inf, 1e30
    hidden[..., [2, 9, 20]] = hidden[:, :, -1] = True
    model = plait.load(encode(SELECTED, fill=np.float32(fill)), optimize=optimize)
    inputs = {"q": q, "k": k, "v": v, "hidden": hidden}
    with np.errstate(invalid="ignore"):
        scores = np.where(hidden, fill, np.float64(q) @ k)
        weights = np.exp(scores - scores.max(-1, keepdims=True))
    expected = weights / weights.sum(-1, keepdims=True) @ v
    np.testing.assert_allclose(model.run(inputs)["y"], expected, atol=1e-5)
    assert count_kernels(model, inputs)["attention"] == optimize


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("key_heads", [4, 2])
def test_the_attention_operator_is_one_step(key_heads, dtype):
    graph = f"""(T[n, s, 32] q, T[n, t, {8 * key_heads}] k, T[n, t, {8 * key_heads}] v, bool[n, 1, s, t] mask)
        => (T[n, s, 32] y) {{
        y = Attention<q_num_heads = 4, kv_num_heads = {key_heads}, is_causal = 1>(q, k, v, mask)
    }}"""
    model = build(graph.replace("T[", "float[" if dtype == np.float32 else "float16["))
    model.opset_import[0].CopyFrom(helper.make_opsetid("", 24))
    k = dtype(normal(2, 9, 8 * key_heads))
    inputs = {"q": dtype(normal(2, 9, 32)), "k": k, "v": k, "mask": np.ones((2, 1, 9, 9), bool)}
    kernels = count_kernels(plait.load(model.SerializeToString()), inputs)
    assert (kernels["attention"], kernels["matmul"], kernels["softmax"]) == (1, 0, 0)
