"""Stopping a run with a timeout or Ctrl-C."""

import signal
import threading

import numpy as np
import pytest

import plait
from graphs import ENDLESS_INPUT, encode, endless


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


@pytest.mark.parametrize(
    ("graph", "shape"),
    [
        ("y = MatMul(x, x)", (4000, 4000)),
        ('y = Einsum<equation = "ij,jk,kl->il">(x, x, x)', (1000, 1000)),
        ("y = Conv<pads = [200, 200, 200, 200]>(x, x)", (1, 1, 600, 600)),
        ("y = MaxPool<kernel_shape = [500, 500]>(x)", (1, 1, 1000, 1000)),
    ],
    ids=lambda value: value[4:10] if isinstance(value, str) else "",
)
def test_a_timeout_stops_one_long_step_of_a_reference_kernel(graph, shape):
    declared = f"double[{', '.join('?' * len(shape))}]"
    model = plait.load(encode(f"({declared} x) => ({declared} y) {{ {graph} }}"), optimize=False)
    with pytest.raises(plait.Timeout):
        model.run({"x": np.zeros(shape)}, timeout=0.05)
