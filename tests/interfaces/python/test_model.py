"""Loading a model, what it says about itself, and its runs."""

import concurrent.futures
import gc
import pickle

import numpy as np
import onnx
import onnxruntime
import pytest

import plait
from graphs import DIGITS, build, convolutional, encode, identity, normal, relative_error

SCALED = "(float[n, 512] x, float[512] w, float[512] b) => (float[n, 512] y) { t = Mul(x, w) y = Add(t, b) }"
WEIGHTS = {"w": normal(512, seed=1), "b": normal(512, seed=2)}


@pytest.mark.parametrize("form", [str, lambda path: path, lambda path: path.read_bytes()])
def test_a_model_loads_from_a_name_a_path_or_bytes(form, tmp_path):
    path = tmp_path / "a model é.onnx"
    path.write_bytes(identity("float[2]"))
    assert plait.load(form(path)).run({"x": [1, 2]})["y"].tolist() == [1, 2]


def test_inputs_and_outputs_have_types_and_named_sizes():
    model = plait.load(convolutional())
    assert model.inputs == [plait.TensorInfo("image", np.dtype("float32"), ["batch", 3, "height", "width"])]
    assert model.outputs == [plait.TensorInfo("scores", np.dtype("float32"), ["batch", 5])]
    assert repr(model) == "<plait.Model (image) -> (scores)>"


def test_inferred_sizes_replace_stale_and_vague_ones():
    model = plait.load(encode("(float[?, -1, 3, 4] x) => (float[7, rows, columns, 9] y) { y = Relu(x) }"))
    assert model.inputs[0].shape == [None, None, 3, 4]
    assert model.outputs[0].shape == [None, "rows", 3, 4]


def test_metadata_is_the_files():
    proto = build("(float x) => (float y) { y = Relu(x) }")
    onnx.helper.set_model_props(proto, {"author": "é", "classes": "a,b"})
    assert plait.load(proto.SerializeToString()).metadata == {"author": "é", "classes": "a,b"}


@pytest.mark.parametrize("optimize", [True, False])
def test_placement_names_every_node_even_if_it_is_fused(optimize):
    placement = plait.load(convolutional(), optimize=optimize).placement()
    assert {(item.node, item.op) for item in placement} >= {("conv", "Conv"), ("relu", "Relu")}
    assert sorted(item.node for item in placement) == ["conv", "dense", "flatten", "pool", "relu"]
    assert {(item.device, item.reason) for item in placement} == {("cpu", "")}


@pytest.mark.parametrize("optimize", [True, False])
def test_batch_and_image_size_change_from_run_to_run(optimize):
    model = plait.load(convolutional(), optimize=optimize)
    session = onnxruntime.InferenceSession(convolutional())
    for batch, height, width in [(1, 8, 8), (3, 17, 5), (1, 1, 1), (2, 40, 33), (1, 8, 8)]:
        inputs = {"image": normal(batch, 3, height, width)}
        assert relative_error(model.run(inputs)["scores"], session.run(None, inputs)[0]) < 1e-5


def test_a_batch_of_zero_gives_an_empty_result():
    assert plait.load(convolutional()).run({"image": normal(0, 3, 8, 8)})["scores"].shape == (0, 5)


def test_the_demo_model_agrees_with_onnxruntime():
    inputs = {"image": np.abs(normal(7, 1, 8, 8))}
    expected = onnxruntime.InferenceSession(DIGITS / "digits.onnx").run(None, inputs)[0]
    assert relative_error(plait.load(DIGITS / "digits.onnx").run(inputs)["probabilities"], expected) < 1e-5


def test_inner_tensors_can_be_outputs_in_the_order_asked():
    model = plait.load(convolutional(), outputs=["features", "convolved"])
    assert [(info.name, info.shape[:2]) for info in model.outputs] == [
        ("features", ["batch", 8]),
        ("convolved", ["batch", 8]),
    ]
    results = model.run({"image": normal(2, 3, 6, 7)})
    assert list(results) == ["features", "convolved"]
    assert results["convolved"].min() < 0
    np.testing.assert_array_equal(results["features"], np.maximum(results["convolved"], 0))


def test_outputs_belong_to_the_caller():
    model = plait.load(identity("float[3]"))
    x = np.float32([1, 2, 3])
    first = model.run({"x": x})["y"]
    first += 10
    second = model.run({"x": x})["y"]
    del model
    gc.collect()
    assert (x.tolist(), first.tolist(), second.tolist()) == ([1, 2, 3], [11, 12, 13], [1, 2, 3])


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("fate", ["removed", "truncated", "overwritten"])
def test_files_may_change_after_load(fate, external, tmp_path):
    onnx.save(build(SCALED, **WEIGHTS), tmp_path / "net.onnx", save_as_external_data=external)
    model = plait.load(tmp_path / "net.onnx")
    for path in tmp_path.iterdir():
        if fate == "removed":
            path.unlink()
        else:
            path.write_bytes(b"" if fate == "truncated" else b"\xff" * path.stat().st_size)
    x = normal(2, 512)
    np.testing.assert_allclose(model.run({"x": x})["y"], x * WEIGHTS["w"] + WEIGHTS["b"], atol=1e-6)
    np.testing.assert_allclose(model.run({"x": x, "b": x[0]})["y"], x * WEIGHTS["w"] + x[0], atol=1e-6)


def test_bytes_may_change_after_load():
    data = bytearray(encode(SCALED, **WEIGHTS))
    model = plait.load(data)
    data[:] = bytes(len(data))
    x = normal(1, 512)
    np.testing.assert_allclose(model.run({"x": x, "b": x[0]})["y"], x * WEIGHTS["w"] + x, atol=1e-6)


def test_bytes_find_external_data_through_data_dir(tmp_path):
    onnx.save(build(SCALED, **WEIGHTS), tmp_path / "net.onnx", save_as_external_data=True)
    data = (tmp_path / "net.onnx").read_bytes()
    with pytest.raises(plait.ModelError, match="data_dir"):
        plait.load(data)
    found = plait.load(data, data_dir=tmp_path).run({"x": np.zeros((1, 512))})["y"]
    np.testing.assert_array_equal(found[0], WEIGHTS["b"])


def test_any_set_of_initializers_that_are_inputs_can_be_fed():
    graph = "(float x, float a, float b, float c) => (float y) { s = Add(x, a) t = Add(s, b) y = Add(t, c) }"
    model = plait.load(encode(graph, **{name: np.array(0, np.float32) for name in "abc"}))
    assert [info.name for info in model.inputs] == ["x"]
    values = {"a": 1, "b": 2, "c": 4}
    # More sets than are kept compiled, and each one twice.
    for total in [*range(8), *range(8)]:
        fed = {name: value for name, value in values.items() if total & value}
        assert model.run({"x": 100, **fed})["y"] == 100 + total


def test_an_initializer_is_a_constant_before_ir_version_4():
    model = plait.load(encode(SCALED, ir_version=3, **WEIGHTS))
    with pytest.raises(plait.InputError, match="no input 'w'"):
        model.run({"x": normal(1, 512), "w": normal(512)})


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"device": "tpu"}, plait.DeviceError, "no device 'tpu'.*'cpu'"),
        ({"device": []}, plait.DeviceError, "empty"),
        ({"device": 0}, plait.InputError, "device is 0"),
        ({"threads": 0}, plait.InputError, "threads is 0"),
        ({"memory_limit": "1G"}, plait.InputError, "memory_limit is '1G'"),
        ({"outputs": ["nowhere"]}, plait.InputError, "'nowhere'"),
    ],
)
def test_a_wrong_option_is_named(options, error, message):
    with pytest.raises(error, match=message):
        plait.load(convolutional(), **options)


def test_a_wrong_file_is_named(tmp_path):
    (tmp_path / "half.onnx").write_bytes(convolutional()[:500])
    for name in ("half.onnx", "absent.onnx"):
        with pytest.raises(plait.ModelError, match=name):
            plait.load(tmp_path / name)
    with pytest.raises(plait.InputError, match="not a ModelProto"):
        plait.load(onnx.ModelProto())


def test_all_unknown_operators_are_named_at_once():
    with pytest.raises(plait.UnsupportedError) as caught:
        plait.load(encode("(float x) => (float y) { t = Frobnicate(x) y = Twiddle(t) }"))
    assert "Frobnicate" in str(caught.value)
    assert "Twiddle" in str(caught.value)


def test_the_memory_limit_refuses_only_the_runs_that_pass_it():
    model = plait.load(convolutional(), memory_limit=4 << 20)
    with pytest.raises(plait.LimitError):
        model.run({"image": normal(1, 3, 1024, 1024)})
    assert model.run({"image": normal(1, 3, 8, 8)})["scores"].shape == (1, 5)


def test_errors_are_also_the_standard_ones_and_can_be_pickled():
    assert issubclass(plait.InputError, ValueError)
    assert issubclass(plait.Timeout, TimeoutError)
    assert issubclass(plait.Cancelled, concurrent.futures.CancelledError)
    copy = pickle.loads(pickle.dumps(plait.ModelError("cause")))
    assert (type(copy), copy.args) == (plait.ModelError, ("cause",))
    assert isinstance(copy, plait.Error)


def test_the_cpu_is_the_first_device():
    assert plait.devices()[0][:2] == ("cpu", "cpu")
