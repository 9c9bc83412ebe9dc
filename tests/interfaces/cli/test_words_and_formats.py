"""Inputs without flags, the formats of --output, and help with mistakes."""

import json
from pathlib import Path

import numpy as np
import pytest

from graphs import encode, identity

DIFFERENCE = encode("(float[n] a, float[n] b) => (float[n] y) { y = Sub(a, b) }")


@pytest.mark.parametrize(
    "words",
    [
        "net.onnx 5.npy 3.npy",
        "net.onnx --input 5.npy 3.npy",
        "net.onnx 5.npy --input 3.npy",
        "--input 5.npy 3.npy net.onnx",
        "--input 5.npy net.onnx --input 3.npy",
        "net.onnx b=3.npy 5.npy",
    ],
)
def test_inputs_keep_their_order_with_or_without_the_flag(plait, words):
    for number in (3, 5):
        np.save(f"{number}.npy", np.float32([number]))
    plait.model(DIFFERENCE)
    assert plait.json("run", *words.split())["outputs"][0]["values"] == [2]


def test_more_files_than_inputs_are_each_a_sample_and_keep_their_names_apart(plait):
    for number, folder in enumerate("ab"):
        Path(folder).mkdir()
        np.save(f"{folder}/x.npy", np.float32([number]))
    np.save("one.npy", np.float32([1]))
    result = plait(
        "run",
        plait.model(DIFFERENCE),
        "a/x.npy",
        "gone.npy",
        "b/x.npy",
        "b=one.npy",
        "--output",
        "o.npz",
        status=1,
    )
    assert {name: array.tolist() for name, array in np.load("o.npz").items()} == {
        "a/x.npy/y": [-1],
        "b/x.npy/y": [0],
    }
    assert "gone.npy: No such file" in result.stderr


def test_archives_that_each_feed_every_input_are_samples(plait):
    for number in (1, 2):
        np.savez(f"{number}.npz", a=np.float32([number]), b=np.float32([1]))
    plait("run", plait.model(DIFFERENCE), "1.npz", "2.npz", "--output", "o.json")
    saved = json.loads(Path("o.json").read_text())
    assert [(each["file"], each["outputs"][0]["values"]) for each in saved] == [
        ("1.npz", [0]),
        ("2.npz", [1]),
    ]


def test_the_name_of_the_output_decides_its_format(plait):
    np.save("x.npy", np.float32([[1, 2]]))
    model = plait.model(identity("float[1, 2]"))
    for name in ("o.json", "o.NPY", "o.npz"):
        plait("run", model, "x.npy", "--top", 1, "--output", name)
    assert json.loads(Path("o.json").read_text())["outputs"] == [
        {"name": "y", "dtype": "float32", "shape": [1, 2], "values": [1, 2]}
    ]
    assert np.load("o.NPY").tolist() == np.load("o.npz")["y"].tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("name", "message"), [("o.txt", ".txt is not .npz, .npy"), ("o.npy", "there are 2; name it .npz")]
)
def test_an_output_that_cannot_hold_the_results_is_refused_and_left_alone(plait, name, message):
    np.save("x.npy", np.float32([1]))
    Path(name).write_text("mine")
    model = plait.model(encode("(float[1] x) => (float[1] y, float[1] z) { y = Neg(x) z = Abs(x) }"))
    assert message in plait("run", model, "x.npy", "--output", name, status=2).stderr
    assert Path(name).read_text() == "mine"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run net.onnx --tpo 3", "run has no flag '--tpo'; did you mean --top?"),
        ("run --label=x", "did you mean --labels?"),
        ("bench net.onnx --thread 2", "did you mean --threads?"),
        ("run net.onnx --zzzzzz", "see plait help run"),
        ("rnu net.onnx", "plait has no command 'rnu'; did you mean run?"),
        ("serve net.onnx --prot 80", "serve has no flag '--prot'; did you mean --port?"),
        ("chat folder --temprature 1", "did you mean --temperature?"),
    ],
)
def test_a_mistyped_word_gets_a_suggestion(package, words, message):
    assert message in package(*words.split(), status=2).stderr


@pytest.mark.parametrize(
    ("command", "flag"), [("run", "--background"), ("serve", "--api-key"), ("chat", "--system")]
)
def test_help_takes_a_command(package, command, flag):
    assert flag in package("help", command).stdout
    assert command in package("help").stdout


@pytest.mark.parametrize(
    "words",
    [
        "serve net.onnx",
        "run folder --text hi",
        "run owner/name a.jpg",
        "bench net.onnx --against onnxruntime",
    ],
)
def test_the_native_command_says_what_to_install(plait, words):
    assert "pip install" in plait(*words.split(), status=1).stderr
