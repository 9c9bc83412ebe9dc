"""run_async, in plait's form and in onnxruntime's."""

import asyncio
import concurrent.futures
import queue
import threading
import time

import numpy as np
import pytest

import plait
import plait.ort
from graphs import ENDLESS_INPUT, convolutional, endless, normal
from plait import engine

FEED = {"image": normal(2, 3, 9, 9)}


@pytest.fixture(scope="module")
def model():
    return plait.load(convolutional())


@pytest.fixture(scope="module")
def slow():
    return plait.load(endless())


@pytest.fixture(autouse=True)
def _every_run_has_ended():
    yield
    engine.wait_all()


def start_endless_run(slow):
    """Returns once the run has its output's memory, and so is under way."""
    before = plait.memory()["cpu"].live + ENDLESS_INPUT["x0"].nbytes
    future = slow.run_async(ENDLESS_INPUT)
    while plait.memory()["cpu"].live <= before and not future.done():
        time.sleep(0.001)
    return future


def test_the_result_is_that_of_run_on_a_copy_of_the_inputs(model):
    image = FEED["image"].copy()
    futures = [model.run_async({"image": image}) for _ in range(50)]
    image[:] = 0
    assert isinstance(futures[0], concurrent.futures.Future)
    expected = model.run(FEED)["scores"]
    for future in concurrent.futures.as_completed(futures, timeout=60):
        np.testing.assert_array_equal(future.result()["scores"], expected)
        assert not future.cancel()


@pytest.mark.parametrize("inputs", [{}, {"image": normal(3)}, {"image": "text"}, {"other": 1}, [1]], ids=str)
def test_an_error_comes_through_the_future(model, inputs):
    assert isinstance(model.run_async(inputs).exception(timeout=60), plait.InputError)


def test_cancel_stops_a_run_in_the_middle_and_wakes_its_waiters(slow):
    future, called = start_endless_run(slow), []
    future.add_done_callback(called.append)
    threading.Timer(0.05, future.cancel).start()
    assert concurrent.futures.wait([future], timeout=60).done == {future}
    assert future.cancelled()
    assert future.cancel()
    assert called == [future]
    with pytest.raises(plait.Cancelled):
        future.result()
    np.testing.assert_array_equal(slow.run_async({"x0": np.eye(2)}).result()["x2500"], np.eye(2))


def test_a_short_run_passes_a_long_one(model, slow):
    future = start_endless_run(slow)
    try:
        assert model.run_async(FEED).result(timeout=60)["scores"].shape == (2, 5)
    finally:
        assert future.cancel()


def test_it_can_be_awaited_and_cancelled_from_asyncio(model, slow):
    async def main():
        future = slow.run_async(ENDLESS_INPUT)
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(future, 0.05)
        results = await asyncio.gather(model.run_async(FEED), model.run_async(FEED))
        assert future.cancelled()
        return results

    for result in asyncio.run(main()):
        np.testing.assert_array_equal(result["scores"], model.run(FEED)["scores"])


def test_callbacks_that_block_do_not_hold_up_runs(model):
    released, finished = threading.Event(), []

    def block(future):
        if threading.current_thread() is not threading.main_thread():
            released.wait(60)
        finished.append(future)

    try:
        for _ in range(100):
            future = model.run_async(FEED)
            future.add_done_callback(block)
            future.result(timeout=30)
    finally:
        released.set()
    engine.wait_all()
    assert len(finished) == 100


def test_tasks_that_fill_their_lane_may_wait_for_runs(model):
    shapes = []
    for _ in range(100):
        engine.push(lambda: shapes.append(model.run_async(FEED).result(timeout=60)["scores"].shape))
    engine.wait_all()
    assert shapes == [(2, 5)] * 100


def test_onnxruntimes_callback_gets_outputs_or_a_message(model):
    calls, options = queue.SimpleQueue(), plait.ort.RunOptions()

    def callback(*arguments):
        calls.put(arguments)

    plait.ort.InferenceSession(convolutional()).run_async(["scores"], FEED, callback, "mine")
    (scores,), user_data, error = calls.get(timeout=60)
    np.testing.assert_array_equal(scores, model.run(FEED)["scores"])
    assert (user_data, error) == ("mine", "")

    plait.ort.InferenceSession(endless()).run_async(None, ENDLESS_INPUT, callback, None, options)
    time.sleep(0.05)
    options.terminate = True
    outputs, _, error = calls.get(timeout=60)
    assert outputs == []
    assert error.startswith("the run was")
