"""Stopping a run with a timeout or Ctrl-C."""

import asyncio
import ctypes
import os
import signal
import sys
import threading
import time

import numpy as np
import pytest

import plait
from graphs import ENDLESS_INPUT, ROOT, encode, endless, identity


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


@pytest.mark.parametrize("brief_runs_before", [0, 100])
def test_ctrl_c_interrupts_a_run_during_which_other_threads_go_on(model, brief_runs_before):
    brief = plait.load(identity("float"))
    for _ in range(brief_runs_before):
        brief.run({"x": 1.0})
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


@pytest.mark.parametrize("way", ["timeout", "ctrl-c"])
def test_a_run_on_two_devices_stops_while_it_waits_behind_other_runs(model, way):
    plait.load_plugin(ROOT / "build/plugins/libplait_example.so")
    graph = "(float[1, 8, 8, 8] x) => (float[1, 8, 8, 8] y) { r = Relu(x) y = Tanh(r) }"
    small, x = plait.load(encode(graph), device=["example", "cpu"]), np.ones((1, 8, 8, 8), np.float32)
    # These fill every thread that runs models, and never end.
    others = [model.run_async(ENDLESS_INPUT) for _ in range(max(4, os.cpu_count()))]
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        time.sleep(0.1)
        signal.setitimer(signal.ITIMER_REAL, 0.05 if way == "ctrl-c" else 0)
        with pytest.raises(plait.Timeout if way == "timeout" else KeyboardInterrupt):
            small.run({"x": x}, timeout=0.05 if way == "timeout" else None)
        assert not any(other.done() for other in others)
    finally:
        signal.signal(signal.SIGALRM, previous)
        for other in others:
            other.cancel()
    np.testing.assert_allclose(small.run({"x": x})["y"], np.tanh(x), rtol=1e-6)


def test_a_run_on_the_main_thread_goes_on_while_another_thread_holds_the_gil(model):
    clock, progress = time.pthread_getcpuclockid(threading.get_ident()), []

    def hold_the_gil():
        """Until the main thread has computed for 0.3 s, which it cannot do if it waits for the GIL."""
        time.sleep(0.1)
        start = time.clock_gettime(clock)
        for _ in range(2000):
            ctypes.PyDLL(None).usleep(10_000)
            if time.clock_gettime(clock) - start > 0.3:
                break
        progress.append(time.clock_gettime(clock) - start)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    previous, interval = signal.signal(signal.SIGINT, signal.default_int_handler), sys.getswitchinterval()
    sys.setswitchinterval(100)
    holder = threading.Thread(target=hold_the_gil)
    try:
        holder.start()
        with pytest.raises(KeyboardInterrupt):
            model.run(ENDLESS_INPUT, timeout=60)
    finally:
        sys.setswitchinterval(interval)
        holder.join()
        signal.signal(signal.SIGINT, previous)
    assert progress[0] > 0.3


def test_an_event_loop_still_learns_of_a_signal_that_came_during_a_run(model):
    async def main():
        seen = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGALRM, seen.set)
        signal.setitimer(signal.ITIMER_REAL, 0.02)
        with pytest.raises(plait.Timeout):
            model.run(ENDLESS_INPUT, timeout=0.1)
        return await asyncio.wait_for(seen.wait(), 20)

    # With a second thread, a run takes the place of the loop's wake-up descriptor.
    other = threading.Timer(100, int)
    other.start()
    try:
        assert asyncio.run(main())
    finally:
        other.cancel()
        other.join()
