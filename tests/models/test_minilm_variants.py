"""MiniLM after onnxruntime's BERT optimiser, and in float16."""

import numpy as np
import onnx
import onnxruntime
import pytest

import plait
from bench import minilm_variants
from graphs import relative_error
from steps import count_kernels

# "A cat is sleeping on the sofa." and "Hello.", padded.
IDS = np.int64(
    [[101, 1037, 4937, 2003, 5777, 2006, 1996, 10682, 1012, 102], [101, 7592, 1012, 102, *[0] * 6]]
)
INPUTS = {"input_ids": IDS, "attention_mask": np.int64(IDS != 0), "token_type_ids": np.zeros_like(IDS)}


@pytest.fixture(scope="module", params=minilm_variants.DERIVATIONS)
def path(request, tmp_path_factory):
    derived = minilm_variants.derive(request.param, tmp_path_factory.mktemp("minilm"))
    yield derived
    derived.unlink()


@pytest.fixture(scope="module")
def model(path):
    return plait.load(path)


def test_the_variant_is_what_its_name_says(path):
    graph = onnx.load(path).graph
    assert any(node.domain == "com.microsoft" for node in graph.node) == ("optimized" in path.name)
    largest = max(graph.initializer, key=lambda tensor: np.prod(tensor.dims))
    assert (largest.data_type == onnx.TensorProto.FLOAT16) == ("float16" in path.name)


def test_embeddings_agree_with_onnxruntime(path, model):
    # With that rewrite onnxruntime can fail to load the float16 file.
    session = onnxruntime.InferenceSession(path, disabled_optimizers=["SimplifiedLayerNormFusion"])
    (expected,) = session.run(None, INPUTS)
    found = model.run(INPUTS)["last_hidden_state"]
    assert found.dtype == expected.dtype
    # In float16 onnxruntime rounds between some of the operators, each time by up to 5e-4.
    assert relative_error(np.float32(found), np.float32(expected)) < (
        2e-3 if "float16" in path.name else 1e-4
    )


def test_every_layer_runs_on_the_fused_kernels(path, model):
    kernels = count_kernels(model, INPUTS)
    assert (kernels["attention"], kernels["layer_norm"]) == (6, 13)
    assert kernels["matmul"] == kernels["softmax"] == kernels["activation"] == 0
    # onnxruntime's Attention takes lengths, from which each layer makes its own small mask.
    assert kernels["elementwise"] <= 4 + (2 * 6 if "optimized" in path.name else 0)
