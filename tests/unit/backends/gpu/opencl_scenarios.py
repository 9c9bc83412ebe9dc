"""Programs that need OpenCL untouched at their start. Usage: python opencl_scenarios.py FUNCTION MODEL"""

import contextlib
import ctypes
import itertools
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import plait
from graphs import encode


class Layer:
    """The variables of faulty_layer.c."""

    def __getitem__(self, name):
        return ctypes.c_int.in_dll(ctypes.CDLL(os.environ["OPENCL_LAYERS"]), name).value

    def __setitem__(self, name, value):
        ctypes.c_int.in_dll(ctypes.CDLL(os.environ["OPENCL_LAYERS"]), name).value = value

    def fail(self, call, countdown=1):
        (ctypes.c_char * 64).in_dll(
            ctypes.CDLL(os.environ["OPENCL_LAYERS"]), "failing_call"
        ).value = call.encode()
        self["countdown"] = countdown


layer = Layer()


def load(path):
    return plait.load(path, device="opencl", strict=True)


def scores(model, number=0):
    """Each number gives another input, of another shape."""
    shape = (1 + number % 2, 3, 8 + number, 9)
    return model.run({"image": np.random.default_rng(number).standard_normal(shape, dtype=np.float32)})[
        "scores"
    ]


def expect_right(found, path, number=0):
    np.testing.assert_allclose(found, scores(plait.load(path, optimize=False), number), rtol=1e-4, atol=1e-4)


def error_of(action):
    try:
        action()
    except plait.DeviceError as error:
        return str(error)
    raise AssertionError("there was no DeviceError")


def sixteen_at_once(path):
    """Each thread's result, or its DeviceError."""
    barrier = threading.Barrier(16)

    def work(number):
        barrier.wait()
        try:
            return scores(load(path), number)
        except plait.DeviceError as error:
            return error

    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(work, range(16)))


def expect_serial(results, path):
    model = load(path)
    for number, result in enumerate(results):
        assert not isinstance(result, Exception), result
        assert result.tobytes() == scores(model, number).tobytes()
        expect_right(result, path, number)


def first_calls_at_once(path):
    expect_serial(sixteen_at_once(path), path)


def grids_grow_under_load(path):
    model = load(path)

    def work(number):
        return model.run({"image": np.ones((1, 3, 8 + number, 64), np.float32)})["scores"]

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(work, range(200)))
    assert all(results[number].tobytes() == work(number).tobytes() for number in range(0, 200, 10))


def stalls_and_fails_once(path):
    call = os.environ["FAILING_CALL"]
    layer["queue_stall_microseconds"] = 100_000
    layer.fail(call)
    results = sixteen_at_once(path)
    (failed,) = [number for number, result in enumerate(results) if isinstance(result, Exception)]
    assert f"{call} failed with CL_OUT_OF_RESOURCES" in str(results[failed])
    results[failed] = scores(load(path), failed)
    expect_serial(results, path)
    assert layer["live_contexts"] == 1


def each_call_fails_in_turn(path):
    expected, failed = scores(load(path)), set()
    for countdown in itertools.count(1):
        layer.fail("", countdown)
        try:
            found = scores(load(path))
        except plait.DeviceError as error:
            failed.add(str(error).split("OpenCL's ")[1].split()[0])
            assert scores(load(path)).tobytes() == expected.tobytes()
            continue
        assert layer["countdown"] > 0, f"the failure of call {countdown} went unnoticed"
        assert found.tobytes() == expected.tobytes()
        break
    assert plait.memory()["opencl"].live == 0
    assert layer["live_buffers"] <= 1, "only an idle queue may keep one"
    print(*sorted(failed))


def failed_build(path):
    layer["spoils_source"] = 1
    print(error_of(lambda: load(path)))
    layer["spoils_source"] = 0
    expect_right(scores(load(path)), path)


def count_compilations(path):
    model = load(path)
    at_load = layer["compilations"]
    for number in range(5):
        waits = layer["waits"]
        expect_right(scores(model, number), path, number)
        assert layer["waits"] == waits + 1
    assert layer["compilations"] == at_load
    print(at_load)


def exhausts_memory(path):
    model = load(path)
    print(error_of(lambda: model.run({"image": np.zeros((1, 3, 4000, 4000), np.float32)})))
    expect_right(scores(model), path)


def without_a_driver(path):
    assert [device.name for device in plait.devices()] == ["cpu"]
    print(error_of(lambda: load(path)))
    expect_right(scores(plait.load(path)), path)


def list_devices(path):
    for name, _, description in plait.devices()[1:]:
        expect_right(scores(plait.load(path, device=name, strict=True)), path)
        print(name, description)


def in_child(action):
    if (child := os.fork()) == 0:
        action()
        sys.exit(0)
    assert os.waitpid(child, 0)[1] == 0


def forks(path):
    from plait import backend

    assert backend.supports_device("CPU")
    assert not backend.supports_device("CUDA")
    scores(plait.load(path))
    assert "libOpenCL" not in Path("/proc/self/maps").read_text()
    in_child(lambda: expect_right(scores(load(path)), path))

    def is_refused():
        assert "forked" in error_of(lambda: load(path))
        assert [device.name for device in plait.devices()] == ["cpu"]
        expect_right(scores(plait.load(path)), path)

    plait.devices()
    in_child(is_refused)

    models = [load(path)]
    expect_right(scores(models[0]), path)

    def loses_its_model():
        assert "forked" in error_of(lambda: scores(models[0]))
        models.clear()

    in_child(loses_its_model)
    expect_right(scores(models[0]), path)


def keeps_signal_handlers(path):
    def handlers():
        actions = {number: (ctypes.c_void_p * 32)() for number in range(1, 32)}
        for number, action in actions.items():
            ctypes.CDLL(None).sigaction(number, None, action)
        return {number: action[0] for number, action in actions.items()}

    before = handlers()
    expect_right(scores(load(path)), path)
    assert handlers() == before


def quotients_that_are_whole_are_exact(_):
    graph = """(float[n] a, float[n] b) => (float[n] whole, float[n] any) {
        q = Div(a, b) whole = Floor(q) any = Div(b, a) }"""
    b, whole = (grid.ravel() for grid in np.meshgrid(*[np.arange(1, 300, dtype=np.float32)] * 2))
    model = load(encode(graph))
    np.testing.assert_array_equal(model.run({"a": b * whole, "b": b})["whole"], whole)
    a, b = np.float32([[0, -0.0, np.inf, 1, np.nan, 3], [0, 1, 2, np.inf, 1, -0.0]])
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(model.run({"a": a, "b": b})["any"], b / a)


def kernels_keep_to_their_own_limit(path):
    expect_right(scores(load(path)), path)
    print(layer["largest_group"])


def a_stopped_run_leaves_its_work_with_the_host(_):
    """At the larger size, each of the 200 products is one kernel of 2 TFLOP."""
    steps = " ".join(f"x{i + 1} = MatMul(x{i}, x0)" for i in range(200))
    model = load(encode(f"(float[n, n] x0) => (float[n, n] x200) {{ {steps} }}"))
    eye = np.eye(3, dtype=np.float32)
    for size in [1000, 10_000]:
        try:
            model.run({"x0": np.zeros((size, size), np.float32)}, timeout=0.05 if size == 1000 else 2)
            sys.exit("it finished")
        except plait.Timeout:
            np.testing.assert_array_equal(model.run({"x0": eye})["x200"], eye)


def a_stopped_run_leaves_a_long_kernel_running(_):
    """The one row is one work-group. The next run must not share its memory, which it goes on writing."""
    model = load(encode("(float[n] x) => (float[n] y) { y = Softmax(x) }"))
    huge, small = np.zeros(1 << 27, np.float32), np.zeros(1 << 20, np.float32)
    stopped = 0
    for timeout in [0.01, 0.1, 0.2, 0.3]:
        try:
            model.run({"x": huge}, timeout=timeout)
        except plait.Timeout:
            stopped += 1
        for _ in range(20):
            np.testing.assert_array_equal(model.run({"x": small})["y"], 2.0**-20)
    assert stopped > 0
    np.testing.assert_array_equal(model.run({"x": huge})["y"], 2.0**-27)
    with contextlib.suppress(plait.Timeout):
        model.run({"x": huge}, timeout=0.3)  # The process exits while this one runs.


def large_copies_arrive_whole(_):
    """They go in pieces of 16 MiB: parts of dense memory, some rows with gaps, or parts of such a row."""
    graph = "(float[m, n] x) => (whole, part) { whole = Neg(x) part = Slice(whole, starts, ends, axes) }"
    model = load(encode(graph, starts=np.int64([1]), ends=np.int64([-2]), axes=np.int64([1])))
    for shape in [(5001, 2003), (2, 5_000_011)]:
        x = np.random.default_rng(0).random(shape, np.float32)
        found = model.run({"x": x})
        np.testing.assert_array_equal(found["whole"], -x)
        np.testing.assert_array_equal(found["part"], -x[:, 1:-2])


if __name__ == "__main__":
    globals()[sys.argv[1]](sys.argv[2])
