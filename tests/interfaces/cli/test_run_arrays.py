"""plait run on .npy, .npz and .pb files, and what it prints and saves."""

import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

from graphs import DIGITS, encode, identity, normal

X = normal(2, 3, 4)
DIFFERENCE = encode("(float[n] a, float[n] b) => (float[n] y) { y = Sub(a, b) }")


def saved_output(plait, model, *inputs):
    flags = [flag for name in inputs for flag in ("--input", name)]
    plait("run", plait.model(model), *flags, "--output", "out.npz")
    return np.load("out.npz")["y"]


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("array", [X, np.asfortranarray(X), X.astype(">f4"), X.astype(">f8", order="F")])
def test_every_form_of_npy_is_read(plait, version, array):
    with open("x é.npy", "wb") as file:
        np.lib.format.write_array(file, array, version)
    np.testing.assert_array_equal(saved_output(plait, identity("float[2, 3, 4]"), "x é.npy"), X, strict=True)


@pytest.mark.parametrize(
    ("declared", "array"),
    [("bool[2]", np.array([True, False])), ("int64", np.int64(-(2**62) - 1)), ("float[n, 2]", normal(0, 2))],
)
def test_bools_scalars_and_empty_arrays_come_back(plait, declared, array):
    np.save("x.npy", array)
    np.testing.assert_array_equal(saved_output(plait, identity(declared), "x.npy"), array, strict=True)


@pytest.mark.parametrize(("name", "dtype"), [("float16", np.float16), ("bfloat16", ml_dtypes.bfloat16)])
def test_short_floats_round_as_numpy_does(plait, name, dtype):
    x = np.append(normal(999) * np.logspace(-9, 4, 999), [0, -0.0, 2049, 2051, np.inf, np.nan]).astype("f4")
    np.save("x.npy", x)
    found = saved_output(plait, identity(f"{name}[n]"), "x.npy")
    np.testing.assert_array_equal(found.astype("f4"), x.astype(dtype).astype("f4"))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_npz_feeds_inputs_by_name(plait, save):
    save("both.npz", b=np.float32([1]), a=np.float32([5]))
    assert saved_output(plait, DIFFERENCE, "both.npz") == 4


def test_an_npz_is_not_unpacked_by_a_method_that_can_expand_without_bound(plait):
    np.save("x.npy", X)
    with zipfile.ZipFile("x.npz", "w", zipfile.ZIP_BZIP2) as archive:
        archive.write("x.npy")
    result = plait("run", plait.model(identity("float[2, 3, 4]")), "--input", "x.npz", status=1)
    assert "x.npz: x.npy: it is compressed by zip's method 12" in result.stderr


def test_unnamed_files_feed_the_inputs_that_are_left(plait):
    np.save("five.npy", [5.0])
    np.savez("k=1.npz", [1.0])
    assert saved_output(plait, DIFFERENCE, "five.npy", "k=1.npz") == 4
    assert saved_output(plait, DIFFERENCE, "five.npy", "a=k=1.npz") == -4


@pytest.mark.parametrize("raw", [True, False])
@pytest.mark.parametrize("name", ["float", "double", "float16", "int8", "int64"])
def test_an_onnx_tensor_is_read(plait, name, raw):
    number = onnx.TensorProto.DataType.Value(name.upper())
    x = np.array([[1, -2, 3]], onnx.helper.tensor_dtype_to_np_dtype(number))
    onnx.save_tensor(onnx.helper.make_tensor("t", number, x.shape, x.tobytes() if raw else x, raw), "x.pb")
    np.testing.assert_array_equal(saved_output(plait, identity(f"{name}[1, 3]"), "x.pb"), x, strict=True)


@pytest.mark.parametrize(
    ("array", "argument", "message"),
    [
        (np.int64([2**40]), "x.npy", "input 'x' has type int64, and its value 1099511627776 does not fit"),
        (np.float32([1]), "x.npy", "input 'x' has type float32, but the model takes int32"),
        (np.array(["a"]), "x.npy", "input 'x' has type string, but the model takes int32"),
        (np.complex64([1]), "x.npy", "x.npy: its type '<c8' is not"),
        (np.int32([1, 2]), "x.npy", "input 'x' has shape [2], but the model takes int32[1]"),
        (np.int32([1]), "z=x.npy", "no input 'z'; its inputs are 'x'"),
        (np.int32([1]), "absent.npy", "absent.npy: No such file"),
        (np.int32([1]), "net.onnx", "net.onnx: it is neither .npy"),
    ],
)
def test_a_wrong_input_is_named_with_its_cause(plait, array, argument, message):
    np.save("x.npy", array)
    result = plait("run", plait.model(identity("int32[1]")), "--input", argument, status=1)
    assert message in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize("name", ["x.npy", "x.npz", "x.pb"])
def test_a_file_cut_anywhere_is_an_error_that_names_it(plait, name):
    np.save("x.npy", X)
    np.savez_compressed("x.npz", x=X)
    onnx.save_tensor(onnx.numpy_helper.from_array(X), "x.pb")
    whole, model = Path(name).read_bytes(), plait.model(identity("float[2, 3, 4]"))
    for length in range(0, len(whole), 11):
        Path(name).write_bytes(whole[:length])
        assert name in plait("run", model, "--input", name, status=1).stderr


def test_values_are_printed_as_text_or_json(plait):
    np.save("x.npy", np.arange(12).reshape(2, 6))
    command = ["run", "--input", "x.npy", plait.model(identity("int64[2, 6]"))]
    assert plait(*command).stdout == "y: int64 2x6: 0 1 2 3 4 5 6 7 8 9 ...\n"
    expected = {"name": "y", "dtype": "int64", "shape": [2, 6], "values": list(range(12))}
    assert plait.json(*command) == {"outputs": [expected]}


def test_an_output_file_is_replaced_whole_not_rewritten(plait):
    Path("out.npz").write_text("old")
    Path("second name").hardlink_to("out.npz")
    np.save("x.npy", X)
    np.testing.assert_array_equal(saved_output(plait, identity("float[2, 3, 4]"), "x.npy"), X)
    assert Path("second name").read_text() == "old"
    failed = plait("run", "net.onnx", "--input", "x.npy", "--output", "absent/out.npz", status=1)
    assert "absent/out.npz" in failed.stderr


def test_top_applies_softmax_only_to_rows_that_are_not_probabilities(plait):
    np.save("x.npy", [np.log([1, 6, 3]), [0.5, 0.2, 0.3]])
    top = plait.json("run", plait.model(identity("float[n, 3]")), "--input", "x.npy", "--top", 2)["top"]
    assert [(item["row"], item["index"]) for item in top] == [(0, 1), (0, 2), (1, 0), (1, 2)]
    assert [item["probability"] for item in top] == pytest.approx([0.6, 0.3, 0.5, 0.3])


def test_labels_may_have_a_bom_crlf_and_a_blank_last_line(plait):
    np.save("x.npy", [0.7, 0.1, 0.2])
    command = ["run", plait.model(identity("float[3]")), "--input", "x.npy", "--labels", "labels.txt"]
    for text in ("\ufeffcafé\r\ntea\r\nmilk\r\n\r\n", "café\rtea\rmilk", "café\ntea\nmilk\n \t\n"):
        Path("labels.txt").write_bytes(text.encode())
        assert plait(*command).stdout == "  0.7000  café\n  0.2000  milk\n  0.1000  tea\n"
    Path("labels.txt").write_text("café\ntea\nmilk\n", "utf-16")
    assert "labels.txt: it has null bytes, as UTF-16 does" in plait(*command, status=1).stderr
    Path("labels.txt").write_text("tea\nmilk\n")
    assert "2 labels, but output 'y' has 3 classes" in plait(*command, status=1).stderr


def test_the_demo_reads_its_seven(plait):
    top = plait.json("run", DIGITS / "digits.onnx", "--input", DIGITS / "sample.png", "--top", 3)["top"]
    assert top[0]["index"] == 7
    assert top[0]["probability"] > 0.9
