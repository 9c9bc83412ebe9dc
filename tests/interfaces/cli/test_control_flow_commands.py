"""The commands on a model with bodies, a sequence and an optional."""

import numpy as np

from graphs import encode, normal

MODEL = encode(
    """(float[2, 3] x) => (rows, nothing) <int64 twice = {2}> {
        [loop] y = Loop(twice, "", x) <body = step (i, c, v) => (c, next) {
            [dense] product = MatMul(v, w) [relu] next = Relu(product) }>
        rows = SplitToSequence<keepdims = 0>(y)
        nothing = Optional<type: type_proto = float[2]>()
    }""",
    w=normal(3, 3),
)


def test_run_names_the_items_of_a_sequence(plait):
    x, w = normal(2, 3), normal(3, 3)
    np.save("x.npy", x)
    result = plait("run", plait.model(MODEL), "--input", "x.npy", "--output", "y.npz")
    assert "rows/1: float32" in result.stdout
    saved = np.load("y.npz")
    assert list(saved) == ["rows/0", "rows/1"]
    np.testing.assert_allclose(list(saved.values()), np.maximum(np.maximum(x @ w, 0) @ w, 0), atol=1e-5)
    assert "is no tensor" in plait("run", "net.onnx", "--input", "x.npy", "--top", 1, status=1).stderr


def test_inspect_and_bench_look_inside_bodies(plait):
    report = plait.json("inspect", plait.model(MODEL))
    assert report["operators"]["MatMul"] == report["operators"]["Loop"] == 1
    dense, loop = report["nodes"][:2]
    assert (dense["op"], dense["tuned"], loop["op"]) == ("MatMul+Relu", True, "Loop")
    assert dense["outputs"][0]["id"] in loop["inputs"]
    assert report["outputs"][0]["type"].startswith("sequence(float32")
    assert "MatMul+Relu" in plait("inspect", "net.onnx", "--dot").stdout
    assert "MatMul+Relu" in plait("bench", "net.onnx", "--repeat", 2, "--profile").stdout


def test_check_compares_every_kind_of_value(plait):
    report = plait.json("check", plait.model(MODEL))
    assert report["passed"]
    assert {"y", "rows", "nothing"} <= {step["tensor"] for step in report["steps"]}
