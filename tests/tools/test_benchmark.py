"""The benchmark's arithmetic and its checks. Nothing here depends on how fast anything runs."""

import multiprocessing
from contextlib import closing

import numpy as np
import onnx
import onnx.parser
import pytest

from bench.loops import DECODED_TOKENS, decode, decode_with_state
from bench.measure import Effort, measure
from bench.options import parse_options
from bench.reference import Reference, run_reference
from bench.results import (
    Measurement,
    Result,
    geometric_mean,
    plait_problems,
    ratio,
    run_milliseconds,
)
from bench.runtimes import Job
from bench.worker import Worker
from language import MODELS
from test_decoder import DECODER, prompt

INPUTS = {"input": np.linspace(-1, 1, 2 * 4 * 5 * 5, dtype=np.float32).reshape(2, 4, 5, 5)}
ONE_SHORT_TURN = Effort(rounds=1, turn_seconds=0, fresh_processes=1)


@pytest.fixture
def network(tmp_path):
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        network (float[2, 4, 5, 5] input) => (float[2, 8] output) {
            features = Conv<group = 2>(input, filters)
            flat = Flatten(features)
            hidden = Gemm<transB = 1>(flat, first)
            output = MatMul(hidden, second)
        }""")
    random = np.random.default_rng(0)
    for name, shape in {"filters": (6, 2, 3, 3), "first": (7, 54), "second": (7, 8)}.items():
        weights = random.standard_normal(shape, dtype=np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    onnx.save(model, tmp_path / "network.onnx")
    return tmp_path / "network.onnx"


def result_of(threads=1, digest="same", **turns):
    measurements = {name: Measurement(0, digest, [1], seconds) for name, seconds in turns.items()}
    return Result("network", 1, None, threads, 0, measurements=measurements)


def test_counts_two_operations_for_each_multiply_add(network):
    convolution = (2 * 6 * 3 * 3) * (2 * 3 * 3)
    assert run_reference(network, INPUTS).flop == 2 * (convolution + 2 * 54 * 7 + 2 * 7 * 8)


def test_error_is_relative_to_the_largest_expected_value():
    assert Reference(np.array([-100.0, 0.0]), 0).check(np.array([-100.0, 0.005])) == pytest.approx(5e-5)


@pytest.mark.parametrize("output", [[-100, 0.02], [-100, np.nan], [[-100, 0]]])
def test_check_refuses_a_wrong_value_or_shape(output):
    with pytest.raises(RuntimeError, match="expected"):
        Reference(np.array([-100.0, 0.0]), 0).check(np.array(output))


def test_only_a_runtime_with_the_right_output_is_timed(network):
    wrong_inputs = {"input": 2 * INPUTS["input"]}
    jobs = [Job("plait", network, 1, INPUTS), Job("onnxruntime", network, 1, wrong_inputs)]
    result = result_of()
    measure(result, jobs, run_reference(network, INPUTS), ONE_SHORT_TURN)
    assert result.failures == {"onnxruntime": "relative error 1.0e+00, expected at most 1e-04"}
    assert list(result.measurements) == ["plait"]
    assert len(result.measurements["plait"].turn_seconds) == 1


def test_a_loop_is_checked_and_timed_as_one_run(tmp_path):
    path, inputs = tmp_path / "decoder.onnx", prompt([[7, 8]])
    path.write_bytes(DECODER)
    reference = run_reference(path, inputs, decode)
    assert reference.output.shape[:2] == (1, DECODED_TOKENS)
    result = result_of()
    measure(result, [Job("plait", path, 1, inputs, loop=decode)], reference, ONE_SHORT_TURN)
    assert (list(result.measurements), result.failures) == (["plait"], {})


def test_a_loop_with_a_state_is_checked_against_the_plain_loop():
    path, empty = MODELS / "llama" / "onnx" / "model.onnx", np.zeros((1, 1, 0, 16), np.float32)
    inputs = {name: array for name, array in prompt([[7, 8]]).items() if not name.startswith("past")}
    inputs |= {f"past_key_values.{layer}.{part}": empty for layer in range(2) for part in ("key", "value")}
    result, job = result_of(), Job("plait", path, 1, inputs, state_loop=decode_with_state)
    measure(result, [job], run_reference(path, inputs, decode), ONE_SHORT_TURN)
    assert (list(result.measurements), result.failures) == (["plait"], {})


@pytest.mark.parametrize(
    ("names", "counts"),
    [
        ([], (27, 20)),
        (["others"], (8, 0)),
        (["int8"], (5, 0)),
        (["hubs"], (0, 20)),
        (["networks"], (14, 0)),
        (["--quick"], (5, 0)),
    ],
)
def test_groups_can_be_run_by_themselves(monkeypatch, names, counts):
    monkeypatch.setattr("sys.argv", ["bench", *names, "--threads", "1"])
    options = parse_options()
    assert (len(options.networks), len(options.hub_models)) == counts


def test_a_dead_worker_is_an_error_even_when_the_job_overfills_its_pipe(network):
    others = set(multiprocessing.active_children())
    with closing(Worker()) as worker:
        (process,) = set(multiprocessing.active_children()) - others
        process.kill()
        with pytest.raises(RuntimeError, match="ended with status -9"):
            worker.start(Job("onnxruntime", network, 1, {"input": np.zeros(1_000_000)}))


def test_ratio_is_of_medians_against_the_best_peer_that_ran():
    result = result_of(plait=[1, 2, 90], onnxruntime=[8], openvino=[4])
    assert ratio(result, ["onnxruntime", "openvino", "ncnn"], run_milliseconds) == 0.5
    assert ratio(result, ["ncnn"], run_milliseconds) is None


def test_geometric_mean_leaves_out_what_was_not_measured():
    assert geometric_mean([0.5, None, 8]) == pytest.approx(2)
    assert geometric_mean([None]) is None


def test_bits_that_depend_on_the_thread_count_are_a_problem():
    one = result_of(threads=1, plait=[1])
    assert plait_problems([one, result_of(threads=2, plait=[1])]) == []
    assert plait_problems([one, result_of(threads=2, digest="other", plait=[1])]) == [
        "network, batch 1: the output changes with the thread count"
    ]
