"""Loading plug-ins, their failures and refusals, forks, and the example as a user meets it."""

import ctypes.util
import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest

import plait
from graphs import ROOT, build, convolutional, encode, normal, relative_error

RELU = encode("(float[m, n] x) => (float[m, n] y) { [rectify] y = Relu(x) }")


def expect_relu(model, width=4):
    x = normal(3, width)
    np.testing.assert_array_equal(model.run({"x": x})["y"], np.maximum(x, 0))


def devices_of(model):
    return {placement.node: placement.device for placement in model.placement()}


def run(*command, status=0, **environment):
    result = subprocess.run(
        list(map(str, command)), env=os.environ | environment, capture_output=True, text=True, timeout=120
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result


def expect_rejected(path, cause):
    before = plait.devices()
    with pytest.raises(
        plait.DeviceError, match=f"cannot load the plug-in '{re.escape(str(path))}': .*{cause}"
    ):
        plait.load_plugin(path)
    assert plait.devices() == before
    expect_relu(plait.load(RELU))


def test_a_file_that_is_no_plugin_is_an_error(tmp_path):
    expect_rejected(tmp_path / "missing.so", "No such file")
    expect_rejected(tmp_path, "not a regular file")
    expect_rejected(ROOT / "README.md", "cannot be opened as a shared library")
    expect_rejected(ROOT / "build" / "libplait.so", "no plug-in: it lacks plait_plugin_entry")


def test_a_bare_name_is_not_searched_for_among_the_systems_libraries():
    expect_rejected(ctypes.util.find_library("m"), "No such file")


@pytest.mark.parametrize(
    ("habit", "cause"),
    [
        ("future", "ABI version 99, but this plait speaks version 1"),
        ("demanding", "needs a newer plait"),
        ("truncated", r"plait_plugin_device has size \d+; expected at least"),
        ("idle", "must have describe, claim, compile, launch"),
        ("crooked", "alignment is 48; expected 0 or a power of two"),
        ("unwilling", "its licence has expired"),
    ],
)
def test_a_plugin_with_wrong_tables_is_rejected(mock_file, habit, cause):
    expect_rejected(mock_file(habit), cause)


def test_a_name_or_type_id_that_is_taken_is_an_error(example, mock_file, tmp_path):
    expect_rejected(shutil.copy(example, tmp_path / "copy.so"), "there is a device 'example' already")
    expect_rejected(mock_file("plain", name="cpu"), "there is a device 'cpu' already")
    expect_rejected(mock_file("plain", type_id=1000), "type id 1000, which belongs to 'example'")
    expect_rejected(mock_file("plain", name="a:1"), "cannot be called 'a:1'")
    expect_relu(plait.load(RELU, device="example", strict=True))


def test_loading_a_plugin_again_does_nothing(example, monkeypatch):
    monkeypatch.chdir(example.parent)
    plait.load_plugin(example.name)
    assert [device.name for device in plait.devices()].count("example") == 1


def test_a_plugin_may_have_several_devices(mock):
    name = mock("plain")
    assert [device.name for device in plait.devices() if device.type == name] == [name, f"{name}:1"]
    assert devices_of(plait.load(RELU, device=f"{name}:1")) == {"rectify": f"{name}:1"}
    with pytest.raises(plait.DeviceError, match=f"no device '{name}:2'"):
        plait.load(RELU, device=f"{name}:2")


def test_a_failed_start_can_be_retried(mock):
    name = mock("late")
    with pytest.raises(plait.DeviceError, match="failed to start: it is still warming up"):
        plait.load(RELU, device=name)
    expect_relu(plait.load(RELU, device=name, strict=True))


@pytest.mark.parametrize("habit", ["unlucky", "unlucky_later"])
def test_a_failure_in_mid_run_leaves_the_model_usable(mock, habit):
    model = plait.load(RELU, device=mock(habit))
    unlucky = {"x": np.full((2, 2), 13, np.float32)}
    with pytest.raises(plait.DeviceError, match=f"device '{habit}.*it met a 13"):
        model.run(unlucky)
    with pytest.raises(plait.DeviceError, match="it met a 13"):
        model.run_async(unlucky).result()
    expect_relu(model)


def test_a_refusal_at_compile_time_falls_back_with_one_warning(mock, capfd):
    name = mock("narrow")
    model = plait.load(RELU, device=name)
    expect_relu(model, 8)
    assert devices_of(model) == {"rectify": name}
    expect_relu(model, 10)
    expect_relu(model, 9)
    assert model.placement() == [("rectify", "Relu", "cpu", f"{name}: a width of 9 is above 8")]
    assert capfd.readouterr().err.count("warning") == 1
    expect_relu(model, 8)
    assert devices_of(model) == {"rectify": name}


def test_a_refusal_at_compile_time_is_an_error_under_strict(mock):
    model = plait.load(RELU, device=mock("narrow"), strict=True)
    with pytest.raises(plait.DeviceError, match=r"'rectify'.*a width of 9 is above 8"):
        expect_relu(model, 9)
    expect_relu(model, 8)


@pytest.mark.parametrize(
    ("habit", "cause"),
    [
        ("brittle", "failed to compile a partition: its compiler crashed"),
        ("stingy", "its elements end at byte 108, but the buffer has 104"),
        ("dropping", "dropped the buffer of an output"),
        ("greedy", "claimed 2 nodes"),
    ],
)
def test_a_fault_of_the_plugins_is_never_a_fall_back(mock, habit, cause):
    name = mock(habit)
    with pytest.raises(plait.DeviceError, match=cause):
        expect_relu(plait.load(RELU, device=name), 9)


FORK = """
import gc, os, sys, threading
import numpy as np
import plait

path, device, busy = sys.argv[1:]
model = plait.load(path, device=device, strict=True)
def works(model, width=4):
    try:
        return model.run({"x": np.full((2, width), -1, np.float32)})["y"].sum() == 0
    except plait.DeviceError as error:
        assert "fork" in str(error), error
        return False

assert works(model)
stop = threading.Event()
def keep_busy():
    while busy and not stop.is_set():
        assert works(model)
thread = threading.Thread(target=keep_busy)
thread.start()
outcomes = set()
for _ in range(10):
    if (child := os.fork()) == 0:
        worked = works(model) and works(model, 5)
        del model
        gc.collect()
        plait.devices()
        os._exit(2 if not works(plait.load(path)) else 0 if worked else 3)
    outcomes.add(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
stop.set()
thread.join()
assert works(model)
print(*sorted({0: "works", 3: "DeviceError"}[outcome] for outcome in outcomes))
"""


def outcomes_after_fork(tmp_path, plugin, device, busy):
    (tmp_path / "relu.onnx").write_bytes(RELU)
    command = [sys.executable, "-c", FORK, tmp_path / "relu.onnx", device, "busy" if busy else ""]
    # The children list the devices, which need not start an OpenCL driver.
    return set(run(*command, PLAIT_PLUGINS=str(plugin), OCL_ICD_VENDORS=str(tmp_path)).stdout.split())


def test_a_fork_safe_plugin_serves_a_child_forked_in_mid_run(example, tmp_path):
    assert outcomes_after_fork(tmp_path, example, "example", busy=True) == {"works"}


def test_a_child_never_calls_a_plugin_that_is_not_fork_safe(mock_file, tmp_path):
    plugin = mock_file("unforkable", name="mock")
    assert outcomes_after_fork(tmp_path, plugin, "mock", busy=True) == {"DeviceError"}


def test_a_child_neither_waits_for_nor_joins_a_call_to_a_plugin_that_is_not_thread_safe(mock_file, tmp_path):
    plugin = mock_file("serial", name="mock")
    assert outcomes_after_fork(tmp_path, plugin, "mock", busy=False) == {"works"}
    assert outcomes_after_fork(tmp_path, plugin, "mock", busy=True) <= {"works", "DeviceError"}


@pytest.mark.parametrize(
    "first_call", ["plait.devices()[-1].name == 'mock:1'", "plait.function('example.launches')() == 0"]
)
def test_the_environment_loads_plugins_before_the_first_call(example, mock_file, first_call):
    plugins = f"{example}::{mock_file('plain', name='mock')}"
    run(sys.executable, "-c", f"import plait; assert {first_call}", PLAIT_PLUGINS=plugins)


def test_the_command_line_loads_plugins(example, tmp_path):
    command = ROOT / "build" / "plait"
    listed = json.loads(run(command, "devices", "--plugin", example, "--json").stdout)
    assert "example" in [device["name"] for device in listed]

    (tmp_path / "relu.onnx").write_bytes(RELU)
    np.save(tmp_path / "x.npy", normal(3, 5))
    files = [tmp_path / "relu.onnx", "--input", tmp_path / "x.npy"]
    flags = ["--plugin", example, "--device", "example", "--strict"]
    run(command, "run", *files, *flags, "--output", tmp_path / "y.npz")
    np.testing.assert_array_equal(np.load(tmp_path / "y.npz")["y"], np.maximum(normal(3, 5), 0))
    run(command, "check", *files, *flags)

    assert "plug-in 'missing.so'" in run(command, "devices", "--plugin", "missing.so", status=1).stderr
    assert (
        "'missing.so' of PLAIT_PLUGINS"
        in run(command, "devices", status=1, PLAIT_PLUGINS="missing.so").stderr
    )


def test_the_example_builds_from_a_copy_of_the_headers_alone(tmp_path):
    shutil.copytree(ROOT / "include", tmp_path / "prefix" / "include")
    shutil.copytree(ROOT / "plugins" / "example", tmp_path / "source")
    run(
        "cmake",
        "-G",
        "Ninja",
        "-S",
        tmp_path / "source",
        "-B",
        tmp_path,
        f"-DCMAKE_PREFIX_PATH={tmp_path}/prefix",
    )
    run("cmake", "--build", tmp_path)
    assert (
        "example"
        in run(ROOT / "build" / "plait", "devices", "--plugin", tmp_path / "libplait_example.so").stdout
    )


@pytest.mark.usefixtures("example")
def test_the_example_takes_its_share_of_a_network(tmp_path):
    with pytest.warns(Warning, match="Conv"):
        model = plait.load(convolutional(), device="example")
    on_example = {node for node, device in devices_of(model).items() if device == "example"}
    assert on_example == {"relu", "pool"}
    assert model.placement()[0].reason == "example: it has no kernel for Conv"

    inputs = {"image": normal(2, 3, 9, 7)}
    launches = plait.function("example.launches")
    before = launches()
    with plait.trace(tmp_path / "trace.json"):
        scores = model.run(inputs)["scores"]
    assert launches() == before + 1
    assert relative_error(scores, plait.load(convolutional(), optimize=False).run(inputs)["scores"]) < 1e-5
    assert "Relu+GlobalAveragePool" in (tmp_path / "trace.json").read_text()
    assert plait.memory()["example"].live > 0


@pytest.mark.usefixtures("example")
def test_constants_outlive_the_file(tmp_path):
    bias = normal(3, 4001)
    path = tmp_path / "add.onnx"
    path.write_bytes(encode("(float[n, 1, 1] x) => (float[n, 3, 4001] y) { y = Add(x, bias) }", bias=bias))
    model = plait.load(path, device="example", strict=True)
    path.write_bytes(bytes(path.stat().st_size))
    np.testing.assert_array_equal(model.run({"x": np.ones((2, 1, 1), np.float32)})["y"][1], bias + 1)


@pytest.mark.usefixtures("example")
def test_empty_tensors_and_wrong_shapes_never_reach_a_plugin():
    graph = "(float[m] a, float[n] b) => (float[m] y, float[n] z) { y = Relu(a) [sum] z = Add(y, b) }"
    model = plait.load(encode(graph), device="example")
    assert model.run({"a": normal(0), "b": normal(0)})["z"].shape == (0,)
    outputs = model.run({"a": np.float32([2]), "b": normal(0)})
    assert (outputs["y"].tolist(), outputs["z"].shape) == ([2], (0,))
    assert "empty tensor" in model.placement()[0].reason
    with pytest.raises(plait.InputError, match="'sum'"):
        model.run({"a": normal(2), "b": normal(3)})


@pytest.mark.usefixtures("example")
def test_a_plugin_adds_functions_and_operators():
    with pytest.raises(plait.InputError, match="takes no arguments"):
        plait.function("example.launches")(1)
    model = build("(float[n] x) => (float[n] y) { y = org.example.Scale<factor = 2.5>(x) }")
    model.opset_import.append(onnx.helper.make_opsetid("org.example", 1))
    y = plait.load(model.SerializeToString()).run({"x": np.float32([2, -4])})["y"]
    assert y.tolist() == [5, -10]
