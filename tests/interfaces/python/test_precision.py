"""The precision option in each interface. The model of the tiles makes it matter on any processor."""

import ctypes
import pickle
import subprocess
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_void_p

import numpy as np
import pytest

import plait
import plait.ort
from graphs import ROOT, encode, normal
from steps import count_kernels

X, WEIGHTS = normal(40, 96), normal(96, 48, seed=1)
MODEL = encode("(float[n, 96] x) => (float[n, 48] y) { y = MatMul(x, w) }", w=WEIGHTS)
# The error of rounding both factors to so many bits lies within these.
ERRORS = {"highest": (0, 2e-7), "high": (1e-6, 2**-16), "medium": (1e-3, 2**-8)}


@pytest.fixture(autouse=True)
def tiles(monkeypatch):
    monkeypatch.setenv("PLAIT_SIMD", "+amx_model")
    monkeypatch.delenv("PLAIT_PRECISION", raising=False)


def precision_of(y):
    exact = np.float64(X) @ np.float64(WEIGHTS)
    error = np.linalg.norm(y - exact) / np.linalg.norm(exact)
    return next((name for name, (low, high) in ERRORS.items() if low <= error <= high), error)


def precision_of_model(model):
    return precision_of(model.run({"x": X})["y"])


def test_the_default_is_the_highest():
    model = plait.load(MODEL)
    assert count_kernels(model, {"x": X}, with_units=True) == {"dense.pieces": 1}
    assert precision_of_model(model) == "highest"


@pytest.mark.parametrize("precision", ERRORS)
def test_python_and_its_pickles(precision):
    model = plait.load(MODEL, precision=precision)
    assert precision_of_model(model) == precision_of_model(pickle.loads(pickle.dumps(model))) == precision


def test_the_variable_decides_only_where_the_program_does_not(monkeypatch):
    monkeypatch.setenv("PLAIT_PRECISION", "medium")
    assert precision_of_model(plait.load(MODEL)) == "medium"
    assert precision_of(plait.ort.InferenceSession(MODEL).run(None, {"x": X})[0]) == "medium"
    assert precision_of_model(plait.load(MODEL, precision="highest")) == "highest"


def test_a_session_takes_it_as_an_entry():
    options = plait.ort.SessionOptions()
    options.add_session_config_entry("plait.precision", "high")
    assert precision_of(plait.ort.InferenceSession(MODEL, options).run(None, {"x": X})[0]) == "high"


def test_the_command_takes_it_as_a_flag(tmp_path):
    (tmp_path / "net.onnx").write_bytes(MODEL)
    np.save(tmp_path / "x.npy", X)
    command = [
        ROOT / "build" / "plait",
        "run",
        "net.onnx",
        "--input",
        "x.npy",
        "--output",
        "y.npz",
        "--precision",
    ]
    subprocess.run([*command, "medium"], cwd=tmp_path, check=True, capture_output=True, timeout=120)
    assert precision_of(np.load(tmp_path / "y.npz")["y"]) == "medium"
    refused = subprocess.run([*command, "low"], cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert refused.returncode != 0
    assert "it must be highest, high or medium" in refused.stderr


class LoadOptions(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("others", c_size_t * 6),
        ("threads", c_uint),
        ("flags", c_int * 2),
        ("precision", c_char_p),
        ("last_token_only", c_int),
    )


def test_c_reads_it_unless_the_program_was_built_before_it_existed():
    library = ctypes.CDLL(ROOT / "build" / "libplait.so")
    library.plait_last_error.restype = c_char_p

    def loads(size, precision):
        options, model = LoadOptions(size=size, precision=precision), c_void_p()
        status = library.plait_load_bytes(MODEL, c_size_t(len(MODEL)), byref(options), byref(model))
        library.plait_model_release(model)
        return status == 0

    assert loads(ctypes.sizeof(LoadOptions), b"high")
    assert not loads(ctypes.sizeof(LoadOptions), b"low")
    assert b"the precision is 'low'" in library.plait_last_error()
    assert loads(LoadOptions.precision.offset, b"low")


@pytest.mark.parametrize("precision", ["low", "HIGH", "", 1])
def test_a_wrong_one_is_refused(precision):
    with pytest.raises(plait.InputError, match=r"the precision is .*; it must be highest, high or medium"):
        plait.load(MODEL, precision=precision)


def test_a_wrong_variable_is_named(monkeypatch):
    monkeypatch.setenv("PLAIT_PRECISION", "fast")
    with pytest.raises(plait.InputError, match="PLAIT_PRECISION is 'fast'"):
        plait.load(MODEL)
    monkeypatch.setenv("PLAIT_SIMD", "portable+amx")
    with pytest.raises(plait.DeviceError, match=r"only these units with that target: plain, amx_model"):
        plait.load(MODEL, precision="high")


def test_it_is_a_floor(monkeypatch):
    monkeypatch.setenv("PLAIT_SIMD", "+plain")
    plain = plait.load(MODEL).run({"x": X})["y"]
    np.testing.assert_array_equal(plait.load(MODEL, precision="medium").run({"x": X})["y"], plain)


def test_a_sample_keeps_its_bits_beside_one_that_is_not_finite():
    model, spoiled = plait.load(MODEL), X.copy()
    spoiled[3, 5] = np.inf
    clean, found = (model.run({"x": x})["y"] for x in (X, spoiled))
    np.testing.assert_array_equal(np.delete(found, 3, axis=0), np.delete(clean, 3, axis=0))
    np.testing.assert_array_equal(found[3], np.inf * np.sign(WEIGHTS[5]))
