"""Models and sessions travel to other processes, with their external data."""

import copy
import multiprocessing
import os
import pickle
import shutil
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_array_equal

import plait
import plait.ort
from graphs import DIGITS, build, convolutional, identity, normal

X = np.zeros(300, np.float32)


def save_sums(folder, count=3, **options):
    """A model that adds `count` weights, 1 to `count`, which are external data.

    Its file is too large to be kept in memory.
    """
    steps = " ".join(f"x{i + 1} = Add(x{i}, w{i})" for i in range(count))
    weights = {f"w{i}": X + i + 1 for i in range(count)}
    model = build(f"(float[300] x0) => (float[300] x{count}) {{ {steps} }}", **weights)
    model.doc_string = " " * 2**20
    (folder / "weights").mkdir(parents=True)
    onnx.save(model, folder / "net.onnx", save_as_external_data=True, **options)
    return folder / "net.onnx"


def sum_of(model):
    (sums,) = model.run({"x0": X}).values()
    return set(sums.tolist())


def again(value):
    return pickle.loads(pickle.dumps(value))


class Labelled(plait.ort.InferenceSession):
    def total(self):
        return self.label, self.get_session_options().intra_op_num_threads, self.run(None, {"x0": X})[0][0]


def test_a_model_and_a_session_work_in_a_spawned_process_after_their_files_have_gone(tmp_path):
    path = save_sums(tmp_path / "model", location="weights/all.bin")
    model, session = plait.load(path), Labelled(path, plait.ort.SessionOptions(intra_op_num_threads=1))
    session.label = "mine"
    shutil.rmtree(tmp_path / "model")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(sum_of, model).result() == {6}
        assert pool.submit(session.total).result() == ("mine", 1, 6)


def test_options_are_kept_and_results_have_the_same_bits():
    inputs = {"image": normal(1, 3, 8, 8)}
    for optimize in (True, False):
        model = plait.load(convolutional(), outputs=iter(["pooled"]), optimize=optimize, memory_limit=2**20)
        copied = again(again(model))
        assert copied.outputs == model.outputs
        assert_array_equal(copied.run(inputs)["pooled"], model.run(inputs)["pooled"])
        with pytest.raises(plait.LimitError):
            copied.run({"image": normal(1, 3, 512, 512)})
    assert copy.copy(model) is copy.deepcopy(model) is model


def test_bytes_may_change_after_loading_and_may_have_external_data(tmp_path, monkeypatch):
    content = bytearray(save_sums(tmp_path / "model", location="all.bin").read_bytes())
    monkeypatch.chdir(tmp_path)
    models = [plait.load(content, data_dir="model"), plait.load("model/net.onnx")]
    content[:] = b""
    monkeypatch.chdir("model/weights")
    assert [sum_of(again(model)) for model in models] == [{6}, {6}]


def test_a_file_for_each_tensor_does_not_use_up_descriptors(tmp_path):
    path = save_sums(tmp_path, 40, all_tensors_to_one_file=False)
    before = len(os.listdir("/proc/self/fd"))
    model = plait.load(path)
    assert len(os.listdir("/proc/self/fd")) <= before + 16
    assert sum_of(again(again(model))) == {820}
    del model
    assert len(os.listdir("/proc/self/fd")) <= before


def test_a_replaced_file_is_not_pickled_in_the_loaded_ones_place(tmp_path):
    path = save_sums(tmp_path, location="all.bin")
    model = plait.load(path)
    (tmp_path / "new.onnx").write_bytes(identity("float[1]"))
    (tmp_path / "new.onnx").replace(path)
    assert sum_of(again(model)) == {6}
    (tmp_path / "all.bin").write_bytes(bytes(10))
    with pytest.raises(plait.ModelError, match=r"all\.bin' has changed since it was loaded"):
        pickle.dumps(model)
    assert sum_of(model) == {6}


def test_what_the_first_release_pickled_still_opens():
    model, session = pickle.loads((Path(__file__).parent / "released/digits-e3e41dc.pickle").read_bytes())
    feeds = {"image": normal(3, 1, 8, 8)}
    (expected,) = onnxruntime.InferenceSession(DIGITS / "digits.onnx").run(None, feeds)
    np.testing.assert_allclose(model.run(feeds)["probabilities"], expected, atol=1e-5)
    np.testing.assert_allclose(session.run(None, feeds)[0], expected, atol=1e-5)
