"""plait bench, inspect, check and devices, and the exit status of wrong usage."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from graphs import ROOT, convolutional, encode, normal

TEXT = encode(
    """(int64[batch, length] ids, float[batch, length, 4] bias) => (float[batch, length, 4] y) {
        rows = Gather(table, ids)
        y = Add(rows, bias)
    }""",
    table=normal(2, 4),
)
UNSUPPORTED = encode("(float x) => (float y) { y = Frobnicate(x) }")


@pytest.mark.parametrize(
    "arguments",
    [
        "",
        "fly",
        "run",
        "run net.onnx net.onnx",
        "run net.onnx --top 0",
        "run net.onnx --resize big",
        "run net.onnx --std 0",
        "run net.onnx --preprocess coco",
        "bench net.onnx --threads -1",
        "bench net.onnx --shape ids=1,2",
        "inspect net.onnx --dot --json",
        "inspect net.onnx --dot --why",
    ],
)
def test_wrong_usage_exits_with_2(plait, arguments):
    plait.model(TEXT)
    result = plait(*arguments.split(), status=2)
    assert (result.stdout, bool(result.stderr)) == ("", True)


@pytest.mark.parametrize("command", ["run", "bench", "inspect", "check"])
def test_a_failure_exits_with_1_and_gives_its_cause(plait, command):
    assert "absent.onnx" in plait(command, "absent.onnx", status=1).stderr
    assert "Frobnicate" in plait(command, plait.model(UNSUPPORTED), status=1).stderr
    assert "no device 'tpu'" in plait(command, plait.model(TEXT), "--device", "tpu,cpu", status=1).stderr


def test_help_has_examples_and_version_a_number(plait):
    assert "plait run resnet18.onnx" in plait("--help").stdout
    assert re.fullmatch(r"plait \d+\.\d+\.\d+\n", plait("--version").stdout)


@pytest.mark.parametrize("command", ["run", "bench", "inspect", "check", "devices"])
def test_each_command_has_examples_of_its_own(plait, command):
    _, examples = plait(command, "--help").stdout.split("Examples:")
    assert {line.split()[1] for line in examples.strip().splitlines()} == {command}


def test_devices_lists_the_cpu(plait):
    assert plait("devices").stdout.startswith("cpu")
    assert plait.json("devices")[0]["name"] == "cpu"


def test_bench_gives_named_sizes_to_the_other_inputs(plait):
    result = plait.json("bench", plait.model(TEXT), "--shape", "ids=2x9", "--repeat", 4, "--clients", 3)
    assert result["shapes"] == {"ids": [2, 9], "bias": [2, 9, 4]}
    assert (result["clients"], result["runs"]) == (3, 12)
    assert 0 < result["min_ms"] <= result["p50_ms"] <= result["p99_ms"]
    # Of 12 runs, the 99th percentile is the slowest.
    assert result["min_ms"] <= result["mean_ms"] <= result["p99_ms"]
    assert 0 < result["stddev_ms"] < result["p99_ms"] - result["min_ms"]
    assert result["specialise_us"] > 0


def test_bench_goes_on_to_the_next_model_after_a_failure(plait):
    models = [plait.model(TEXT, "a.onnx"), "absent.onnx", plait.model(convolutional(), "b.onnx")]
    lines = plait("bench", *models, "--shape", "ids=1x3", "--repeat", 1, "--json", status=1).stdout
    assert [json.loads(line)["shapes"] for line in lines.splitlines()] == [
        {"ids": [1, 3], "bias": [1, 3, 4]},
        {"image": [1, 3, 224, 224]},
    ]


def test_a_profile_accounts_for_each_step(plait):
    command = ["bench", plait.model(convolutional()), "--shape", "1x3x16x16", "--repeat", 3, "--profile"]
    steps = plait.json(*command)["steps"]
    assert sum(step["share"] for step in steps) == pytest.approx(1, abs=1e-3)
    assert max(step["flops"] for step in steps) == 2 * (8 * 16 * 16) * (3 * 3 * 3)
    assert re.search(r"GFLOP/s.*Conv.*1x3x16x16", plait(*command).stdout, re.DOTALL)


def test_inspect_shows_inputs_operators_and_fusions(plait):
    text = plait("inspect", plait.model(convolutional())).stdout
    assert "image  float32[batch, 3, height, width]" in text
    assert "1  GlobalAveragePool" in text
    assert re.search(r"fusions\n.*Conv\+Relu", text, re.DOTALL)


def test_inspect_ranks_the_nodes_without_a_tuned_kernel_and_leaves_out_shape_arithmetic(plait):
    model = encode("""(float[n, 3, 3] small, float[n, m, m] large) => (a, b) {
        [few] a = Det(small)  [many] upper = Trilu(large)
        sizes = Shape(large)  b = Reshape(upper, sizes) }""")
    section = plait("inspect", plait.model(model)).stdout.partition("without a tuned kernel")[2]
    assert re.findall(r"(\d+)  (\w*) \((\w+)\)", section) == [
        ("32768", "many", "Trilu"),
        ("19", "few", "Det"),
    ]


def test_inspect_says_why_a_fusion_was_missed(plait):
    path = plait.model(
        encode(
            """(float[4, 4] x, float[2, 2, 1] w, float[1, 2, 4] signal) => (y, shares, product, z, filtered) {
                [scores] s = MatMul(x, x)
                [softmax] shares = Softmax(s)
                [mix] y = MatMul(shares, x)
                [dense] product = MatMul(x, weights)
                [relu] z = Relu(product)
                [conv] filtered = Conv(signal, w)
            }""",
            weights=normal(4, 4),
        )
    )
    assert "near misses" not in plait("inspect", path).stdout
    assert plait("inspect", path, "--why").stdout.partition("near misses\n")[2].splitlines() == [
        "  attention, at mix (MatMul): the result of node 'softmax' (Softmax) is an output of the model",
        "  activation into product, at relu (Relu): "
        "the result of node 'dense' (MatMul) is an output of the model",
        "  packed convolution, at conv (Conv): "
        "it needs constant weights and bias, and one or two spatial axes",
    ]
    assert [miss["node"] for miss in plait.json("inspect", path)["near_misses"]] == ["mix", "relu", "conv"]


def test_inspect_says_so_if_nothing_was_missed(plait):
    assert plait("inspect", plait.model(convolutional()), "--why").stdout.endswith("near misses\n  none\n")


def test_inspect_lists_what_is_unsupported_as_json(plait):
    assert "Frobnicate" in plait.json("inspect", plait.model(UNSUPPORTED), status=1)["unsupported"]


def test_dot_joins_inputs_nodes_and_outputs(plait):
    dot = plait("inspect", plait.model(encode("(float[2] x) => (float[2] y) { y = Exp(x) }")), "--dot").stdout
    assert dot.startswith("digraph")
    assert re.findall(r'label=".*?\\n(.*?)"', dot) == ["float32[2]", "Exp", "float32[2]"]
    assert re.findall(r"(v\d) -> (v\d)", dot) == [("v0", "v1"), ("v1", "v2")]


def test_check_passes_each_step_of_a_transformer(plait):
    result = plait.json("check", ROOT / "tests/models/exports" / "vit_block.dynamo.onnx")
    assert result["passed"]
    assert len(result["steps"]) > 5
    assert 0 < max(step["error"] for step in result["steps"]) < 1e-4


def test_check_names_the_step_that_rounding_ruins(plait):
    # float32 cannot add small terms to a huge one that then cancels; the reference kernel sums in float64.
    graph = "(float[1, 3] x) => (float[1, 2] y) { a = Abs(x) [product] b = MatMul(a, w) y = Softmax(b) }"
    model = plait.model(encode(graph, w=np.float32([[1e9, 1e9], [1, 2], [-1e9, -1e9]])))
    np.save("x.npy", np.ones((1, 3)))
    verdict = plait("check", model, "--input", "x.npy", status=1).stdout
    assert "The first difference is at tensor 'b' of node 'product' (MatMul)" in verdict
    np.save("x.npy", [[0.0, 1.0, 0.0]])
    assert plait("check", model, "--input", "x.npy").stdout.startswith("All 4 tensors agree")


def test_a_trace_has_a_row_for_each_client(plait):
    plait(
        "bench", plait.model(TEXT), "--shape", "ids=2x9", "--repeat", 2, "--clients", 3, "--trace", "run.json"
    )
    events = json.loads(Path("run.json").read_text())["traceEvents"]
    assert len({event["tid"] for event in events if event["name"] == "run"}) >= 3
    assert "No such file" in plait("inspect", "net.onnx", "--trace", "absent/run.json", status=1).stderr
