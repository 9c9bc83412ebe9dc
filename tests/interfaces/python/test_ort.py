"""plait.ort, held against onnxruntime itself."""

import threading
import warnings
from concurrent.futures import Future

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_array_equal

import plait
import plait.ort
from graphs import ENDLESS_INPUT, build, convolutional, encode, endless, normal, relative_error
from plait.ort.capi import onnxruntime_pybind11_state as our_state


@pytest.fixture(scope="module")
def sessions():
    graph = """(float[n, 2] x, int64[?] ids, float[2] scale) => (float[n, 2] y, double[?] z) {
        y = Mul(x, scale)
        z = Cast<to = 11>(ids)
    }"""
    proto = build(graph, scale=normal(2))
    proto.producer_name, proto.domain, proto.doc_string, proto.model_version = "maker", "org", "about", 3
    proto.graph.doc_string = "the graph"
    onnx.helper.set_model_props(proto, {"key": "value"})
    return [runtime.InferenceSession(proto.SerializeToString()) for runtime in (plait.ort, onnxruntime)]


@pytest.mark.parametrize("getter", ["get_inputs", "get_outputs", "get_overridable_initializers"])
def test_inputs_and_outputs_are_described_alike(sessions, getter):
    ours, theirs = ([(x.name, x.type, x.shape) for x in getattr(session, getter)()] for session in sessions)
    assert ours == theirs != []


def test_metadata_is_alike(sessions):
    ours, theirs = (session.get_modelmeta() for session in sessions)
    names = [name for name in dir(theirs) if not name.startswith("_")]
    assert vars(ours) == {name: getattr(theirs, name) for name in names}


@pytest.mark.parametrize("names", [None, [], ["z"], ["z", "y"]])
def test_chosen_outputs_come_in_their_order(sessions, names):
    inputs = {"x": normal(3, 2), "ids": [1, 2]}
    ours, theirs = (session.run(names, inputs) for session in sessions)
    assert all(relative_error(*pair) < 1e-6 for pair in zip(ours, theirs, strict=True))


def test_an_unknown_output_is_named(sessions):
    with pytest.raises(plait.InputError, match="no output 'w'"):
        sessions[0].run(["w"], {})


def test_usual_settings_are_accepted():
    options = plait.ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = plait.ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = plait.ort.InferenceSession(convolutional(), options, providers=["CPUExecutionProvider"])
    assert session.run(None, {"image": normal(1, 3, 4, 4)})[0].shape == (1, 5)
    assert session.get_session_options().get_session_config_entry("session.intra_op.allow_spinning") == "0"


def test_an_absent_provider_warns_and_falls_back_unless_the_logger_is_quiet():
    providers = [("TensorrtExecutionProvider", {"device_id": 0}), "CPUExecutionProvider"]
    with pytest.warns(UserWarning, match="TensorrtExecutionProvider"):
        session = plait.ort.InferenceSession(convolutional(), providers=providers)
    assert session.get_providers() == ["CPUExecutionProvider"]

    plait.ort.set_default_logger_severity(3)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            plait.ort.InferenceSession(convolutional(), providers=providers)
    finally:
        plait.ort.set_default_logger_severity(2)


def test_terminate_stops_a_run_from_another_thread():
    session, options = plait.ort.InferenceSession(endless()), plait.ort.RunOptions()
    threading.Timer(0.05, setattr, [options, "terminate", True]).start()
    with pytest.raises(our_state.Fail) as caught:
        session.run(None, ENDLESS_INPUT, options)
    assert isinstance(caught.value, plait.Cancelled)
    options.terminate = False
    assert session.run(None, {"x0": [[1]]}, options)[0] == 1


SIGNS = encode("(float[n, 2] x) => (float[n, 2] y, float[n, 2] z) { y = Neg(x) z = Abs(x) }")


@pytest.mark.parametrize(
    ("name", "use"),
    [
        ("NoSuchFile", lambda load: load("/no/such/model.onnx")),
        ("InvalidProtobuf", lambda load: load(b"<html>Not found</html>")),
        ("InvalidProtobuf", lambda load: load(SIGNS[:-9])),
        ("InvalidGraph", lambda load: load(encode("(float x) => (float y) { y = Neg<odd = 1>(x) }"))),
        ("InvalidArgument", lambda load: load(SIGNS).run(None, {"x": normal(1, 3)})),
        ("InvalidArgument", lambda load: load(SIGNS).run(None, {"x": np.zeros((1, 2), np.int32)})),
        ("InvalidArgument", lambda load: load(SIGNS).run(["w"], {"x": normal(1, 2)})),
    ],
)
def test_a_mistake_raises_the_same_class(runtime, name, use):
    with pytest.raises(getattr(runtime.capi.onnxruntime_pybind11_state, name)):
        use(runtime.InferenceSession)


def test_wrong_arguments_raise_the_same_built_in_errors(runtime):
    with pytest.raises(TypeError):
        runtime.InferenceSession(3)
    session = runtime.InferenceSession(SIGNS)
    with pytest.raises(ValueError, match="x"):
        session.run(None, {})
    with pytest.raises(ValueError, match="provider"):
        session.set_providers(["CPUExecutionProvider"], [{}, {}])


def test_settings_that_cannot_be_honoured_are_not_ignored_in_silence():
    options = plait.ort.SessionOptions()
    with pytest.raises(our_state.NotImplemented):
        options.register_custom_ops_library("libmine.so")
    with pytest.raises(our_state.NotImplemented, match="sparse tensors"):
        plait.ort.SparseTensor.sparse_coo_from_numpy()
    with pytest.raises(our_state.NotImplemented, match="LoRA"):
        plait.ort.LoraAdapter()
    with pytest.raises(our_state.NotImplemented, match="dml"):
        plait.ort.OrtValue.ortvalue_from_numpy(normal(2), "dml")
    options.optimized_model_filepath = "optimised.onnx"
    with pytest.warns(UserWarning, match="optimized_model_filepath"):
        session = plait.ort.InferenceSession(SIGNS, options)
    with pytest.warns(UserWarning, match="TensorrtExecutionProvider") as warned:
        session.set_providers(["TensorrtExecutionProvider"])
    assert warned[0].filename == __file__


def test_a_session_can_be_subclassed_and_run_asynchronously(runtime, tmp_path):
    class Negation(runtime.InferenceSession):
        def __init__(self, path):
            options = runtime.SessionOptions()
            options.intra_op_num_threads = 2  # onnxruntime's run_async needs a worker
            super().__init__(path, options, [("CPUExecutionProvider", {})])
            self.model = self._model = self.path = path

    (tmp_path / "net.onnx").write_bytes(SIGNS)
    session, done, x = Negation(tmp_path / "net.onnx"), Future(), normal(3, 2)
    session.run_async(["y"], {"x": x}, lambda *given: done.set_result(given), "mine")
    (y,), user_data, error = done.result(60)
    assert (y.tolist(), user_data, error) == ((-x).tolist(), "mine", "")


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, np.int64, np.uint8, np.bool_])
def test_values_describe_themselves_alike(dtype):
    array = np.ones((2, 3), dtype)
    getters = """shape data_type element_type device_name data_ptr tensor_size_in_bytes has_value is_tensor
        is_sparse_tensor is_tensor_sequence""".split()
    ours, theirs = (x.OrtValue.ortvalue_from_numpy(array) for x in (plait.ort, onnxruntime))
    assert [getattr(ours, name)() for name in getters] == [getattr(theirs, name)() for name in getters]
    assert_array_equal(ours.numpy(), theirs.numpy(), strict=True)


def test_values_feed_a_run_and_can_be_updated(runtime):
    session, x = runtime.InferenceSession(SIGNS), normal(3, 2)
    value = runtime.OrtValue.ortvalue_from_shape_and_type([3, 2], onnx.TensorProto.FLOAT)
    value.update_inplace(x)
    assert_array_equal(session.run(["y"], {"x": value})[0], -x)
    assert_array_equal(session.run_with_ort_values(["z"], {"x": value})[0].numpy(), abs(x))


def test_a_binding_reads_its_inputs_anew_and_gives_outputs_in_the_order_of_binding(runtime):
    session, x = runtime.InferenceSession(SIGNS), normal(3, 2)
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_output("z")
    binding.bind_output("y", "cpu")
    for _ in range(2):
        x += 1
        session.run_with_iobinding(binding)
        assert_array_equal(binding.copy_outputs_to_cpu(), [abs(x), -x])
    assert [value.shape() for value in binding.get_outputs()] == [[3, 2], [3, 2]]


def test_a_binding_reads_and_writes_the_callers_buffers(runtime):
    session, x, y = runtime.InferenceSession(SIGNS), normal(3, 2), np.zeros((3, 2), np.float32)
    z = runtime.OrtValue.ortvalue_from_shape_and_type([3, 2], np.float32)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("y", "cpu", 0, onnx.TensorProto.FLOAT, y.shape, y.ctypes.data)
    binding.bind_ortvalue_output("z", z)
    session.run_with_iobinding(binding)
    assert_array_equal([y, z.numpy()], [-x, abs(x)])
    assert binding.get_outputs()[0].data_ptr() == y.ctypes.data


def test_a_buffer_of_the_wrong_shape_is_refused_and_left_alone():
    session, y = plait.ort.InferenceSession(SIGNS), np.zeros((3, 2), np.float32)
    binding = session.io_binding()
    binding.bind_cpu_input("x", normal(1, 2))
    with pytest.raises(our_state.InvalidArgument, match="no output is bound"):
        session.run_with_iobinding(binding)
    with pytest.raises(our_state.InvalidArgument, match="null pointer"):
        binding.bind_output("y", "cpu", 0, np.float32, y.shape, 0)
    binding.bind_output("y", "cpu", 0, np.float32, y.shape, y.ctypes.data)
    with pytest.raises(
        our_state.InvalidArgument, match=r"float32\[1, 2\], but its buffer is float32\[3, 2\]"
    ):
        session.run_with_iobinding(binding)
    assert not y.any()


def test_a_bound_buffer_may_be_the_input_too(runtime):
    session, x = runtime.InferenceSession(SIGNS), normal(3, 2)
    expected, value, binding = -x, runtime.OrtValue.ortvalue_from_numpy(x), session.io_binding()
    binding.bind_ortvalue_input("x", value)
    binding.bind_ortvalue_output("y", value)
    session.run_with_iobinding(binding)
    assert_array_equal(x, expected)


@pytest.mark.parametrize("first", ["Abs(x)", "Compress<axis = 0>(x, keep)"], ids=["one plan", "segments"])
def test_a_bound_output_is_written_in_place(first):
    graph = f"(float[n, 2] x, bool[n] keep) => (float[?, 2] y) {{ a = {first} y = Neg(a) }}"
    model, x = plait.load(encode(graph), memory_limit=12 << 20), np.ones((1 << 20, 2), np.float32)
    session = plait.ort.InferenceSession(encode(graph))
    # A second tensor of 8 MiB would pass the limit.
    session._plait_model, y, binding = model, np.zeros_like(x), session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_cpu_input("keep", np.ones(len(x), bool))
    binding.bind_output("y", "cpu", 0, np.float32, y.shape, y.ctypes.data)
    session.run_with_iobinding(binding)
    assert (y == -1).all()


def test_a_value_may_hold_a_sequence(runtime):
    graph = "(float[2] x) => (seq(float[2]) both) { both = SequenceConstruct(x, x) }"
    x = runtime.OrtValue.ortvalue_from_numpy(normal(2))
    (both,) = runtime.InferenceSession(encode(graph)).run_with_ort_values(None, {"x": x})
    assert (both.is_tensor(), both.is_tensor_sequence(), both.data_type()) == (
        False,
        True,
        "seq(tensor(float))",
    )


def test_clients_find_the_private_attributes_that_they_read(runtime, tmp_path):
    (tmp_path / "net.onnx").write_bytes(SIGNS)
    by_path, by_bytes = runtime.InferenceSession(tmp_path / "net.onnx"), runtime.InferenceSession(SIGNS)
    assert (by_path._model_path, by_path._model_bytes) == (str(tmp_path / "net.onnx"), None)
    assert (by_bytes._model_path, by_bytes._model_bytes) == (None, SIGNS)
    assert (by_path._providers, by_path._provider_options) == (
        ["CPUExecutionProvider"],
        {"CPUExecutionProvider": {}},
    )
    assert [each.name for each in by_path._inputs_meta + by_path._outputs_meta] == ["x", "y", "z"]


def test_an_outputs_declared_sizes_show_where_inference_knows_nothing(runtime):
    graph = "(float[n] x, int64[2] shape) => (float[3, width] y) { y = Reshape(x, shape) }"
    session = runtime.InferenceSession(encode(graph))
    session.get_outputs()[0].shape[1] = 5
    assert session.get_outputs()[0].shape == [3, "width"]


def test_maps_are_returned_by_every_way_of_running(runtime):
    model = build("""(float[n, 2] x) => (seq(map(int64, float)) y) {
        y = ai.onnx.ml.ZipMap<classlabels_int64s = [3, 5]>(x)
    }""")
    model.opset_import.append(onnx.helper.make_opsetid("ai.onnx.ml", 3))
    session = runtime.InferenceSession(model.SerializeToString())
    assert (
        session.run(None, {"x": np.float32([[1, 2]])})
        == session.run(["y"], {"x": [[1, 2]]})
        == [[{3: 1, 5: 2}]]
    )
