"""What a plug-in sees of a node. The mock plug-in gives that as its reason for declining or refusing."""

import json
import warnings

import numpy as np
import onnx
import pytest

import plait
from graphs import ROOT, build, encode, normal


def reasons(model, device):
    return [placement.reason.removeprefix(f"{device}: ") for placement in model.placement()]


@pytest.fixture
def offered(mock):
    """The last node of a model, as `claim` sees it."""

    def load(data):
        device = mock("spy")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return json.loads(reasons(plait.load(data, device=device), device)[-1])

    return load


@pytest.fixture
def compiled(mock):
    """The nodes of a model's first partition, as `compile` sees them. The run then falls back."""

    def run(data, **inputs):
        device = mock("mole")
        model = plait.load(data, device=device)
        found, expected = model.run(inputs), plait.load(data, optimize=False).run(inputs)
        for name in expected:
            np.testing.assert_allclose(found[name], expected[name], atol=1e-5)
        return json.loads(next(filter(None, reasons(model, device))))

    return run


@pytest.mark.parametrize(
    "graph",
    [
        "(float[2] x) => (y) { y = Mod(x, x) }",
        '(int8[2] x) => (y) { y = BitShift<direction = "RIGHT">(x, x) }',
        '(float[1, 2, 2, 2] x) => (y) { y = SpaceToDepth<blocksize = 2, mode = "CRD">(x) }',
        "(int64 x) => (y) { y = HammingWindow(x) }",
    ],
)
def test_a_meaning_that_came_after_the_stated_opset_is_not_offered(mock, graph):
    assert "#define PLAIT_PLUGIN_OPSET 27\n" in (ROOT / "include" / "plait" / "plugin.h").read_text()
    model, device = build(graph), mock("spy")
    model.opset_import[0].version = onnx.defs.onnx_opset_version()
    (reason,) = reasons(plait.load(model.SerializeToString(), device=[device, "cpu"]), device)
    assert not reason.startswith("{")


def test_an_old_attribute_arrives_as_the_input_that_it_became(offered):
    model = build("(float[n, 3] x) => (float[n, 3] y) { y = Clip<max = 6.0>(x) }")
    model.opset_import[0].version = 9
    node = offered(model.SerializeToString())
    assert (node["op"], node["attributes"]) == ("Clip", {})
    assert node["inputs"][0] == {"type": 1, "shape": [-1, 3]}
    assert node["inputs"][2] == {"type": 1, "shape": [], "data": [6]}


@pytest.mark.parametrize(
    ("nodes", "op", "attributes"),
    [
        ("y = LeakyRelu<alpha = 0.25>(x)", "LeakyRelu", {"alpha": 0.25}),
        ('y = DepthToSpace<blocksize = 2, mode = "CRD">(x)', "DepthToSpace", {"blocksize": 2, "mode": "CRD"}),
        ("y = Sum(x, x, x)", "Add", {}),
        ("s = Sigmoid(x) y = Mul(x, s)", "Swish", {"alpha": 1}),
        (
            "t = Transpose<perm = [0, 2, 3, 1]>(x) y = Transpose<perm = [1, 0, 2, 3]>(t)",
            "Transpose",
            {"perm": [2, 0, 3, 1]},
        ),
        (
            "p = Pad(x, pads) y = Conv<strides = [2, 1], group = 2>(p, w)",
            "Conv",
            {"group": 2, "strides": [2, 1], "pads": [1, 2, 3, 4]},
        ),
    ],
)
def test_a_node_has_onnxs_attributes_whether_the_file_or_a_rewrite_made_it(offered, nodes, op, attributes):
    weights = {"w": normal(2, 2, 3, 3), "pads": np.int64([0, 0, 1, 2, 0, 0, 3, 4])}
    node = offered(encode(f"(float[n, 4, 6, 6] x) => (float[?, ?, ?, ?] y) {{ {nodes} }}", **weights))
    assert (node["op"], node["attributes"]) == (op, attributes)


def test_a_tensor_attribute_can_be_read(offered):
    node = offered(
        encode("(int64[2] x) => (float[?, ?] y) { y = ConstantOfShape<value = float[1] {1.5}>(x) }")
    )
    assert node["attributes"] == {"value": {"type": 1, "shape": [1], "data": [1.5]}}


def test_an_operator_of_plaits_own_is_declined_with_a_reason(mock):
    with pytest.warns(Warning, match="CPU"):
        model = plait.load(ROOT / "tests/models/exports" / "sdpa.dynamo.onnx", device=mock("spy"))
    assert any("is no operator of ONNX's" in placement.reason for placement in model.placement())


def test_compile_sees_a_window_spelled_out(compiled):
    graph = """(float[n, 1, h, w] x) => (float[n, 2, ?, ?] y) {
        y = Conv<auto_pad = "SAME_LOWER", strides = [2, 1]>(x, w) }"""
    [node] = compiled(encode(graph, w=normal(2, 1, 3, 2)), x=normal(1, 1, 6, 5))
    assert node["output"]["shape"] == [1, 2, 3, 5]
    expected = {"kernel_shape": [3, 2], "strides": [2, 1], "dilations": [1, 1], "pads": [1, 1, 0, 0]}
    assert node["attributes"] == expected


def test_compile_sees_shape_arithmetic_as_a_constant(compiled):
    graph = """(float[m, n] x) => (float[?, ?] y) {
        r = Relu(x) s = Shape(r) t = Gather(s, order) y = Reshape(r, t) }"""
    relu, reshape = compiled(encode(graph, order=np.int64([1, 0])), x=normal(2, 3))
    assert (relu["op"], reshape["op"]) == ("Relu", "Reshape")
    assert reshape["inputs"][1]["data"] == reshape["output"]["shape"] == [3, 2]


def test_a_partition_is_cut_where_the_device_computes_a_shape(compiled):
    graph = "(float[n] x) => (float[?] y) { i = ArgMax(x) y = Tile(x, i) }"
    [node] = compiled(encode(graph), x=np.float32([1, 2, 9, 3]))
    assert (node["op"], node["inputs"][1]["data"], node["output"]["shape"]) == ("Tile", [2], [8])
