"""plait.ort, held against onnxruntime itself."""

import threading
import warnings

import onnx
import onnxruntime
import pytest

import plait
import plait.ort
from graphs import ENDLESS_INPUT, build, convolutional, endless, normal, relative_error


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


@pytest.mark.parametrize("name", ["GraphOptimizationLevel", "ExecutionMode", "ExecutionOrder"])
def test_enumerations_have_the_same_members(name):
    ours, theirs = (getattr(runtime, name).__members__ for runtime in (plait.ort, onnxruntime))
    assert {key: int(value) for key, value in ours.items()} == {key: int(x) for key, x in theirs.items()}


def test_usual_settings_are_accepted():
    options = plait.ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = plait.ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = plait.ort.InferenceSession(convolutional(), options, providers=["CPUExecutionProvider"])
    assert session.run(None, {"image": normal(1, 3, 4, 4)})[0].shape == (1, 5)
    assert session.get_session_options().get_session_config_entry("session.intra_op.allow_spinning") == "0"


def test_an_absent_provider_warns_and_falls_back_unless_the_logger_is_quiet():
    providers = [("CUDAExecutionProvider", {"device_id": 0}), "CPUExecutionProvider"]
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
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
    with pytest.raises(plait.Cancelled):
        session.run(None, ENDLESS_INPUT, options)
    options.terminate = False
    assert session.run(None, {"x0": [[1]]}, options)[0] == 1
