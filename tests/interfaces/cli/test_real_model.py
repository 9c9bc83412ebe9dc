"""The command line on Xenova/all-MiniLM-L6-v2, from Hugging Face, which spells every layer out."""

from collections import Counter

import pytest
from huggingface_hub import hf_hub_download


@pytest.fixture(scope="module")
def path():
    return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


def test_attention_gelu_and_layer_norm_fuse_in_all_six_layers(plait, path):
    operators = Counter(node["op"] for node in plait.json("inspect", path)["nodes"])
    assert operators["MatMul+Div+Add+Softmax+MatMul"] == 6
    assert operators["MatMul+Add+Gelu"] == 6
    assert operators["LayerNormalization"] == 13
    assert not operators.keys() & {"Softmax", "Erf", "ReduceMean", "Pow", "Sqrt"}
