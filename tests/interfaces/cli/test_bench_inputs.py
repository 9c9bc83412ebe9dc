"""What `plait bench` feeds a model, and how it compares plait with onnxruntime."""

import numpy as np
import pytest

from graphs import ROOT, convolutional, encode, normal
from language import FILES, MODELS
from plait._command.against import error_of

NOISE = encode("(float[n] x) => (float[n] y) { y = RandomNormalLike(x) }")


def test_given_inputs_are_timed_and_the_rest_follow_their_sizes(plait):
    np.save("a.npy", normal(7))
    model = plait.model(encode("(float[n] a, float[n] b) => (float[n] y) { y = Sub(a, b) }"))
    assert plait.json("bench", model, "--input", "a.npy", "--repeat", 2)["shapes"] == {"a": [7], "b": [7]}
    plait("bench", model, "a.npy", "--save-inputs", "inputs.npz")
    np.testing.assert_array_equal(np.load("inputs.npz")["a"], normal(7))


def test_a_model_that_draws_random_numbers_is_timed(plait):
    assert "were not compared" in plait("bench", plait.model(NOISE), "--repeat", 3, "--clients", 2).stdout


def test_a_model_that_gives_strings_is_timed(plait):
    model = plait.model(encode("(string[n] x) => (string[n] y) { y = StringConcat(x, x) }"))
    assert "all identical" in plait("bench", model, "--repeat", 3, "--clients", 2).stdout


@pytest.mark.parametrize("file", FILES)
@pytest.mark.parametrize(
    ("flags", "added", "past"), [([], 1, 127), (["--shape", "2x5", "--shape", "attention_mask=2x9"], 5, 4)]
)
def test_a_decoder_gets_a_cache_a_mask_and_positions_that_agree(plait, file, flags, added, past):
    plait("bench", MODELS / "llama" / file, *flags, "--save-inputs", "inputs.npz")
    inputs = np.load("inputs.npz")
    assert (inputs["input_ids"].shape[1], inputs["past_key_values.0.key"].shape[2:]) == (added, (past, 16))
    assert inputs["attention_mask"].sum(1)[0] == added + past
    if "position_ids" in inputs:
        assert inputs["position_ids"][-1].tolist() == list(range(past, past + added))
    assert plait.json("bench", MODELS / "llama" / file, *flags, "--repeat", 2)["runs"] == 2


def test_decoders_with_other_names_for_their_inputs_are_timed(plait):
    models = sorted((ROOT / "tests/models/decoder_exports").glob("*.onnx"))
    assert len(plait("bench", *models, "--repeat", 1, "--json").stdout.splitlines()) == len(models) > 1


@pytest.mark.parametrize("model", ["net.onnx", MODELS / "llama/fp32"], ids=["file", "decoder's folder"])
def test_against_gives_the_ratio_and_the_error(package, model):
    package.model(convolutional())
    result = package.json("bench", model, "--against", "onnxruntime", "--repeat", 1)
    assert result["ratio"] == result["plait_ms"] / result["onnxruntime_ms"]
    assert 0 < max(result["errors"].values()) < 1e-4


def test_against_uses_the_real_runtime_even_under_the_redirect(package, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", f"{ROOT}/build/python/plait/ort/_redirect:{ROOT}/build/python")
    printed = package(
        "bench", package.model(convolutional()), "--against", "onnxruntime", "--repeat", 1
    ).stdout
    assert "x of onnxruntime's time" in printed
    assert "the largest error is 0.0e+00" not in printed


def test_against_compares_no_random_numbers(package):
    assert (
        "not compared"
        in package("bench", package.model(NOISE), "--against", "onnxruntime", "--repeat", 1).stdout
    )


@pytest.mark.parametrize(
    ("found", "expected", "error"),
    [
        (np.float32([1, 9, np.nan]), np.float32([1, 10, np.nan]), 0.1),
        (np.float32([np.nan]), np.float32([1]), np.inf),
        (np.zeros(2), np.zeros(3), np.inf),
        ([{"a": 1.0, "b": 3.0}], [{"b": 4.0, "a": 1.0}], 0.25),
        (np.array(["a"], object), np.array(["b"], object), np.inf),
    ],
)
def test_the_error_is_relative_to_the_largest_value(found, expected, error):
    assert error_of(found, expected) == pytest.approx(error)
