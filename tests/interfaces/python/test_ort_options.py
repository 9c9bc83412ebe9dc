"""The session options that change what a model does."""

import json
import pickle
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.reference
import pytest
from numpy.testing import assert_array_equal

import plait
import plait.ort
from graphs import build, convolutional, encode, normal, relative_error

X = np.float32([[1, -2]])
SCALING = "(float[n, 2] x) => (float[n, 2] y) { y = Mul(x, w) }"


def errors_of(runtime):
    return runtime.capi.onnxruntime_pybind11_state


def value(runtime, *numbers):
    return runtime.OrtValue.ortvalue_from_numpy(np.float32(numbers))


def external():
    """Its weights lie in a file that does not exist."""
    model = build(SCALING, w=np.float32([0, 0]))
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "weights.bin", 4, 8)
    model.graph.initializer[0].ClearField("raw_data")
    return model.SerializeToString()


@pytest.mark.parametrize(("way", "key"), [("name", "n"), ("denotation", "data_batch")])
def test_an_open_size_can_be_fixed(runtime, way, key):
    model, options = build(SCALING, w=normal(2)), runtime.SessionOptions()
    model.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    getattr(options, f"add_free_dimension_override_by_{way}")(key, 3)
    options.add_free_dimension_override_by_name("unknown", 5)
    session = runtime.InferenceSession(model.SerializeToString(), options)
    assert [each.shape for each in session.get_inputs() + session.get_outputs()] == [[3, 2], [3, 2]]
    with pytest.raises(errors_of(runtime).InvalidArgument):
        session.run(None, {"x": X})


def test_a_size_that_contradicts_the_file_is_refused():
    model = build(SCALING, w=normal(2))
    model.graph.input[0].type.tensor_type.shape.dim[1].denotation = "DATA_CHANNEL"
    with pytest.raises(plait.InputError, match="'DATA_CHANNEL' is 3, but axis 1 of the input 'x' is 2"):
        plait.load(model.SerializeToString(), denoted_sizes={"DATA_CHANNEL": 3})


def test_an_initializer_can_be_replaced_and_one_of_another_model_is_ignored(runtime):
    options, weights = runtime.SessionOptions(), value(runtime, 10, 100)
    options.add_initializer("w", weights)
    options.add_initializer("other", weights)
    session = runtime.InferenceSession(encode(SCALING, w=normal(2)), options)
    assert_array_equal(session.run(None, {"x": X})[0], [[10, -200]])


def test_external_initializers_may_be_values_or_files_in_memory(runtime):
    by_value, by_file, weights = runtime.SessionOptions(), runtime.SessionOptions(), value(runtime, 10, 100)
    by_value.add_external_initializers(["w"], [weights])
    content = np.float32([0, 10, 100]).tobytes()
    by_file.add_external_initializers_from_files_in_memory(["weights.bin"], [content], [len(content)])
    for options in (by_value, by_file):
        session = runtime.InferenceSession(external(), options)
        assert_array_equal(session.run(None, {"x": X})[0], [[10, -200]])
    by_value.add_external_initializers(["absent"], [weights])
    with pytest.raises(errors_of(runtime).Fail, match="absent"):
        runtime.InferenceSession(external(), by_value)


def test_a_wrong_replacement_is_named():
    with pytest.raises(
        plait.InputError, match=r"'w': it is float32\[2\], but what replaces it is float64\[2\]"
    ):
        plait.load(external(), initializers={"w": np.zeros(2)})
    with pytest.raises(plait.InputError, match=r"no initializers named \['x'\]"):
        plait.load(encode(SCALING, w=normal(2)), initializers={"x": X})
    with pytest.raises(plait.ModelError, match=r"'weights\.bin': it is too short"):
        plait.load(external(), data={"./weights.bin": b"short"})


def test_replacements_are_copied_and_reach_pickles_and_runs_that_feed_an_initializer():
    graph = "(float[n, 2] x, float[2] b) => (float[n, 2] y) { m = Mul(x, w) y = Add(m, b) }"
    weights = np.float32([10, 100])
    model = plait.load(
        encode(graph, w=normal(2), b=np.float32([0, 0])), initializers={"w": weights}, sizes={"n": 1}
    )
    weights[:] = 0
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert each.inputs[0].shape == [1, 2]
        assert_array_equal(each.run({"x": X, "b": [1, 1]})["y"], [[11, -199]])


def profiling(runtime, folder, level="ORT_ENABLE_ALL"):
    options = runtime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(folder / "profile")
    options.graph_optimization_level = getattr(runtime.GraphOptimizationLevel, level)
    return options


def steps_of(session):
    events = json.loads(Path(session.end_profiling()).read_text())
    return [event for event in events if event["cat"] == "Node"]


def test_a_profile_has_each_node_of_its_own_session(runtime, tmp_path):
    session = runtime.InferenceSession(convolutional(), profiling(runtime, tmp_path, "ORT_DISABLE_ALL"))
    image = {"image": normal(1, 3, 8, 8)}
    (expected,) = runtime.InferenceSession(convolutional()).run(None, image)
    assert relative_error(session.run(None, image)[0], expected) < 1e-6
    steps = {step["name"]: step["args"]["op_name"] for step in steps_of(session)}
    steps.pop("flatten_kernel_time", None)  # a view takes no step in plait
    operators = {"conv": "Conv", "relu": "Relu", "pool": "GlobalAveragePool", "dense": "MatMul"}
    assert steps == {f"{name}_kernel_time": op for name, op in operators.items()}
    assert session.get_profiling_start_time_ns() > 0
    assert session.end_profiling() == ""


def test_without_rewrites_the_kernels_are_still_the_tuned_ones(tmp_path):
    session = plait.ort.InferenceSession(convolutional(), profiling(plait.ort, tmp_path, "ORT_DISABLE_ALL"))
    session.run(None, {"image": normal(1, 3, 8, 8)})
    assert "reference" not in {step["args"]["kernel"] for step in steps_of(session)}


def test_a_profile_that_is_never_ended_is_written_with_the_sessions_end(tmp_path):
    session = plait.ort.InferenceSession(convolutional(), profiling(plait.ort, tmp_path))
    assert pickle.loads(pickle.dumps(session)).end_profiling() == ""
    session.run(None, {"image": normal(1, 3, 8, 8)})
    del session
    (file,) = tmp_path.iterdir()
    assert json.loads(file.read_text())[0]["args"]["op_name"] == "Conv+Relu"


@pytest.mark.parametrize("seed", range(40))
def test_a_run_computes_exactly_what_its_outputs_need(tmp_path, seed):
    """Compress cuts a graph into segments. MatMul by a constant has packed weights, which routes share."""
    choose, lines, sources = random.Random(seed), [], {"x": set()}
    forms = ["MatMul({}, w)", "MatMul({}, {})", "Softmax({})", "Compress<axis = 0>({}, keep)"][: 3 + seed % 2]
    for name in (f"v{i}" for i in range(10)):
        form = choose.choice(forms)
        inputs = choose.choices(list(sources), k=form.count("{}"))
        sources[name] = {name}.union(*(sources[each] for each in inputs))
        lines.append(f"[{name}] {name} = {form.format(*inputs)}")
    names = choose.sample(sorted(sources), 5)
    results = ", ".join(f"float[?, 4] {name}" for name in names)
    model = encode(
        f"(float[4, 4] x, bool[4] keep) => ({results}) {{ {' '.join(lines)} }}", w=normal(4, 4) / 4
    )
    inputs, wanted = {"x": normal(4, 4) / 4, "keep": np.ones(4, bool)}, choose.choices(names, k=2)
    expected = onnx.reference.ReferenceEvaluator(model).run(wanted, inputs)

    session = plait.ort.InferenceSession(model, profiling(plait.ort, tmp_path, "ORT_DISABLE_ALL"))
    np.testing.assert_allclose(session.run(wanted, inputs), expected, atol=1e-6)
    computed = {step["name"].removesuffix("_kernel_time") for step in steps_of(session)}
    assert computed == sources[wanted[0]] | sources[wanted[1]]
    optimised = plait.ort.InferenceSession(model)
    np.testing.assert_allclose(optimised.run(wanted, inputs), expected, atol=1e-6)


def test_a_node_that_no_output_needs_cannot_fail_a_run():
    graph = "(float[n] x) => (float[n] y, float[3] z) { y = Neg(x) z = Reshape(x, shape) }"
    session = plait.ort.InferenceSession(encode(graph, shape=np.int64([3])))
    assert session.run(["y"], {"x": [1, 2]})[0].tolist() == [-1, -2]


@pytest.mark.parametrize("has_arena", [True, False])
def test_without_the_arena_a_run_leaves_no_memory_behind(tmp_path, has_arena):
    (tmp_path / "net.onnx").write_bytes(convolutional())
    script = f"""
import numpy as np, plait.ort
options = plait.ort.SessionOptions(enable_cpu_mem_arena={has_arena})
session = plait.ort.InferenceSession("{tmp_path}/net.onnx", options)
session.run(None, {{"image": np.zeros((1, 3, 512, 512), np.float32)}})
print(plait.memory()["cpu"].live)
"""
    assert (int(subprocess.check_output([sys.executable, "-c", script])) > 1 << 20) == has_arena


def test_a_seed_makes_random_operators_repeat(monkeypatch):
    monkeypatch.setattr(plait.ort._process.settings, "seed", None)
    graph = "(float[8] x) => (float[8] a, float[8] b) { a = RandomNormalLike(x) b = RandomNormalLike(x) }"

    def draw(seed):
        plait.ort.set_seed(seed)
        session = plait.ort.InferenceSession(encode(graph))
        return [tuple(each) for _ in range(2) for each in session.run(None, {"x": normal(8)})]

    assert draw(1) == draw(1)
    assert len({*draw(1), *draw(2)}) == 8


def test_warnings_can_go_to_a_callback():
    heard = []
    plait.ort.set_default_logger_callback(lambda *message: heard.append(message))
    try:
        plait.ort.InferenceSession(convolutional(), providers=["CoreMLExecutionProvider"])
    finally:
        plait.ort.set_default_logger_callback(None)
    assert [(severity, "CoreML" in text) for severity, *_, text in heard] == [(2, True)]
