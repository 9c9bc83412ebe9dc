"""Runs among threads: sharing a model, releasing the GIL, timeouts, Ctrl-C and exit."""

import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import plait
from graphs import ENDLESS_INPUT, convolutional, endless, normal


@pytest.fixture(scope="module")
def model():
    return plait.load(endless())


def assert_still_works(model):
    np.testing.assert_array_equal(model.run({"x0": np.eye(2)})["x2500"], np.eye(2))


def test_a_timeout_stops_a_run(model):
    with pytest.raises(plait.Timeout):
        model.run(ENDLESS_INPUT, timeout=0.05)
    assert_still_works(model)


def test_an_infinite_timeout_never_passes(model):
    assert model.run({"x0": [[1]]}, timeout=float("inf"))["x2500"] == 1


@pytest.mark.parametrize("timeout", [-1, float("nan")])
def test_a_nonsensical_timeout_is_refused(model, timeout):
    with pytest.raises(plait.InputError, match="timeout"):
        model.run({"x0": [[1]]}, timeout=timeout)


def test_ctrl_c_interrupts_a_run_during_which_other_threads_go_on(model):
    timer = threading.Timer(0.1, signal.raise_signal, [signal.SIGINT])
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt) as caught:
            model.run(ENDLESS_INPUT, timeout=20)
    finally:
        timer.join()
        signal.signal(signal.SIGINT, previous)
    assert caught.value.__context__ is None
    assert_still_works(model)


def test_threads_share_a_model_and_get_the_bits_of_serial_runs():
    inputs = [{"image": normal(1 + i % 3, 3, 20 + i, 30, seed=i)} for i in range(24)]
    serial = plait.load(convolutional(), threads=1)
    expected = [serial.run(feed)["scores"].tobytes() for feed in inputs]
    plait.set_threads(3)
    try:
        assert "3 threads" in plait.devices()[0].description
        with ThreadPoolExecutor(6) as pool:
            results = pool.map(plait.load(convolutional(), threads=100).run, inputs)
        assert [result["scores"].tobytes() for result in results] == expected
    finally:
        plait.set_threads(None)


def test_the_interpreter_exits_cleanly_while_daemon_threads_run(tmp_path):
    (tmp_path / "net.onnx").write_bytes(convolutional())
    script = """if True:
        import sys, threading, numpy, plait
        model, running = plait.load(sys.argv[1]), threading.Event()
        def serve():
            while True:
                model.run({"image": numpy.ones((1, 3, 64, 64), "float32")})
                running.set()
        for _ in range(4):
            threading.Thread(target=serve, daemon=True).start()
        running.wait()
    """
    result = subprocess.run([sys.executable, "-c", script, tmp_path / "net.onnx"], capture_output=True)
    assert (result.returncode, result.stderr) == (0, b"")
