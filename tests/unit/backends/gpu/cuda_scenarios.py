"""Programs that need CUDA's stand-in untouched at their start. Usage: python cuda_scenarios.py FUNCTION"""

import ctypes
import itertools
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import plait
from gpu_problems import PACKED, PRODUCTS, check
from graphs import convolutional, encode, normal
from opencl_scenarios import error_of, in_child, scores

NET = convolutional()


class Driver:
    """The variables of stand_in/driver.cpp."""

    @property
    def library(self):
        return ctypes.CDLL("libcuda.so.1")

    def __getitem__(self, name):
        return ctypes.c_int.in_dll(self.library, f"stand_in_{name}").value

    def __setitem__(self, name, value):
        ctypes.c_int.in_dll(self.library, f"stand_in_{name}").value = value

    def failed(self):
        return ctypes.c_char_p.in_dll(self.library, "stand_in_failed").value.decode()


driver = Driver()


def load(model=NET, **options):
    return plait.load(model, device="cuda", strict=True, **options)


def expect_right(found, number=0):
    np.testing.assert_allclose(found, scores(plait.load(NET, optimize=False), number), rtol=1e-4, atol=1e-4)


def first_calls_at_once():
    barrier = threading.Barrier(16)

    def work(number):
        barrier.wait()
        return scores(load(), number)

    with ThreadPoolExecutor(16) as pool:
        for number, found in enumerate(pool.map(work, range(16))):
            expect_right(found, number)
    assert (driver["retains"], driver["modules"]) == (1, 4)
    context = ctypes.c_void_p(1)
    scores(load())
    assert driver.library.cuCtxGetCurrent(ctypes.byref(context)) == 0
    assert context.value is None


def fail_in_turn(action):
    """Until an action makes no more calls. Gives those whose failure was an error."""
    failed = {}
    for countdown in itertools.count(1):
        driver["countdown"] = countdown
        try:
            action()
        except plait.DeviceError as error:
            failed[driver.failed().removesuffix("_v2")] = str(error)
        if driver["countdown"] > 0:
            driver["countdown"] = 0
            break
    for call, message in failed.items():
        assert f"CUDA's {call} failed with CUDA_ERROR_UNKNOWN; check the driver" in message
    return failed


def each_call_fails_in_turn():
    def load_and_run():
        model = load()
        for _ in range(3):
            expect_right(scores(model))

    # What has once succeeded is not done again, and later calls then move up. So each start is a new process.
    for countdown in range(1, 80):

        def start(countdown=countdown):
            driver["countdown"] = countdown
            try:
                load()
            except plait.DeviceError:
                print(driver.failed().removesuffix("_v2"), flush=True)
            driver["countdown"] = 0
            expect_right(scores(load()))

        in_child(start)
    load_and_run()
    failed = fail_in_turn(load_and_run)
    assert plait.memory()["cuda"].live == 0
    held = driver["events"], driver["allocations"]
    load_and_run()
    assert (driver["events"], driver["allocations"]) == held
    print(*failed)


def a_series_that_comes_again_is_one_graph():
    model = load()
    expected = [scores(model, number) for number in (0, 1)]
    # The arena has now grown, so the addresses stay.
    for number in (0, 1, 0, 1):
        scores(model, number)
    kernels, graphs = driver["kernel_launches"], driver["graph_launches"]
    for number in (0, 1, 1, 0):
        assert scores(model, number).tobytes() == expected[number].tobytes()
    assert (driver["kernel_launches"], driver["graph_launches"]) == (kernels, graphs + 4)
    assert driver["launching_thread"] == threading.get_native_id()
    image = normal(1, 3, 8, 9, seed=5)
    found = model.run({"image": image})["scores"]
    np.testing.assert_allclose(found, plait.load(NET).run({"image": image})["scores"], rtol=1e-4, atol=1e-4)
    # More shapes than a stream remembers.
    for number in [*range(70), 0, 0]:
        expect_right(scores(model, number), number)


def tensor_cores_keep_what_the_precision_promises():
    for family in PRODUCTS + PACKED:
        check(family.__name__, seeds=25, most=70, error=2.0**-14, precision="high")
    # With positive terms, a sum's relative error is at most that of its products.
    for precision, bits in (("high", 16), ("medium", 8)):
        for rows, depth in ((70, 100), (17, 4100)):
            x, w = np.abs(normal(rows, depth)), np.abs(normal(depth, 70, seed=1))
            model = load(encode("(float[m, k] x) => (y) { y = MatMul(x, w) }", w=w), precision=precision)
            found = model.run({"x": x})["y"]
            error = np.abs(found / (x.astype(float) @ w) - 1).max()
            assert error < 2.0**-bits, (precision, error)
            assert precision == "high" or error > 2.0**-16, "the tensor cores were not used"

            x[0, 5], x[1, -1] = np.inf, 3.4e38
            extreme = model.run({"x": x})["y"]
            plain = load(encode("(float[m, k] x) => (y) { y = MatMul(x, w) }", w=w)).run({"x": x})["y"]
            np.testing.assert_allclose(extreme[:2], plain[:2], rtol=1e-6)
            assert extreme[2:].tobytes() == found[2:].tobytes()


def cards_of_any_age(capability):
    driver["capability"] = int(capability)
    try:
        expect_right(scores(load(precision="high")))
        print(plait.devices()[1].description)
    except plait.DeviceError as error:
        print(error)


def copies_larger_than_the_pinned_memory():
    graph = "(float[m, n] x) => (whole, part) { whole = Neg(x) part = Slice(whole, starts, ends, axes) }"
    model = load(encode(graph, starts=np.int64([1]), ends=np.int64([-2]), axes=np.int64([1])))
    for shape in [(3, 7), (301, 1003), (2, 4_300_001)]:
        x = np.random.default_rng(0).random(shape, np.float32)
        found = model.run({"x": x})
        np.testing.assert_array_equal(found["whole"], -x)
        np.testing.assert_array_equal(found["part"], -x[:, 1:-2])


def exhausts_memory():
    model = load()
    driver["largest_allocation"] = 1 << 20
    print(error_of(lambda: model.run({"image": np.zeros((1, 3, 400, 400), np.float32)})))
    expect_right(scores(model))


def cannot_start(variable="", value=0):
    if variable:
        driver[variable] = int(value)
    print(error_of(load))
    expect_right(scores(plait.load(NET)))


def forks():
    in_child(lambda: expect_right(scores(load())))
    models = [load()]
    expect_right(scores(models[0]))

    def is_refused():
        assert "forked" in error_of(load)
        assert "forked" in error_of(lambda: scores(models[0]))
        models.clear()

    in_child(is_refused)
    expect_right(scores(models[0]))


def runs():
    expect_right(scores(load()))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
