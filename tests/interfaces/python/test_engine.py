"""plait.engine. The C++ tests cover its rules in depth; these cover what Python adds."""

import gc
import queue
import signal
import threading
import traceback
import weakref

import pytest

import plait
from plait import engine


@pytest.fixture(autouse=True)
def _no_failure_is_left():
    yield
    engine.wait_all()


def hold(variable):
    """Keeps the variable busy, and returns the function that ends that."""
    handed = queue.SimpleQueue()
    engine.push_async(handed.put, writes=[variable])
    return handed.get(timeout=60)


def test_writers_run_in_push_order_even_when_tasks_push_them():
    v, order = engine.Var(), []

    def push_more():
        for number in range(100, 200):
            engine.push(lambda number=number: order.append(number), writes=[v])

    done = hold(v)
    for number in range(100):
        engine.push(lambda number=number: order.append(number), writes=[v], priority=number)
    engine.push(push_more, [v])
    done()
    engine.wait_all()
    assert order == list(range(200))


def test_readers_run_at_the_same_time():
    v, meeting = engine.Var(), threading.Barrier(3, timeout=60)
    for _ in range(3):
        engine.push(meeting.wait, reads=[v])
    v.wait()
    assert not meeting.broken


def test_priorities_order_a_lane():
    v, order = engine.Var(), []
    done = hold(v)
    for priority in (0, 7, -3, 2):
        engine.push(lambda p=priority: order.append(p), reads=[v], priority=priority, lane="gpu0-copy")
    done()
    v.wait()
    assert order == [7, 2, 0, -3]


@pytest.mark.parametrize("error", [KeyError("lost"), SystemExit(3), plait.Timeout("late")], ids=repr)
def test_waiting_raises_the_original_exception_with_its_traceback(error):
    def culprit():
        raise error

    first, second, ran = engine.Var(), engine.Var(), []
    engine.push(culprit, writes=[first])
    engine.push(lambda: ran.append(1), reads=[first], writes=[second])
    with pytest.raises(type(error)) as caught:
        second.wait()
    assert caught.value is error
    assert traceback.extract_tb(error.__traceback__)[-1].name == "culprit"
    assert not ran


def test_wait_all_raises_each_failure_once():
    engine.push(lambda: 1 / 0)
    engine.push(lambda: [][0])
    engine.stop()
    for expected in (ZeroDivisionError, IndexError):
        with pytest.raises(expected):
            engine.wait_all()


def test_an_async_task_fails_by_callback_raise_or_neglect():
    v = engine.Var()
    done = hold(v)
    with pytest.raises(plait.InputError, match="None or an exception, not 5"):
        done(5)
    done(OSError("the disk is full"))
    with pytest.raises(plait.InputError, match="twice"):
        done()
    with pytest.raises(OSError, match="disk"):
        v.wait()
    engine.push_async(lambda done: 1 / 0, writes=[v])
    with pytest.raises(ZeroDivisionError):
        v.wait()
    engine.push_async(lambda done: None, writes=[v])
    with pytest.raises(plait.Error, match="dropped"):
        v.wait()


def test_a_task_may_wait_unless_that_would_deadlock():
    outer, inner, seen = engine.Var(), engine.Var(), []

    def task():
        engine.push(lambda: seen.append("inner"), writes=[inner])
        inner.wait()
        seen.append("outer")
        outer.wait()

    engine.push(task, writes=[outer])
    with pytest.raises(plait.Error, match="deadlock"):
        outer.wait()
    assert seen == ["inner", "outer"]


def test_a_task_lets_go_of_its_data_before_a_wait_returns():
    data = threading.Event()
    watcher, v = weakref.ref(data), engine.Var()
    done = hold(v)
    engine.push(data.set, writes=[v, engine.Var()])
    del data
    gc.collect()
    assert watcher() is not None
    done()
    v.wait()
    assert watcher() is None


@pytest.mark.parametrize("wait", [engine.Var.wait, lambda _: engine.wait_all(), lambda _: engine.stop()])
def test_ctrl_c_interrupts_a_wait(wait):
    v = engine.Var()
    done = hold(v)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    try:
        with pytest.raises(KeyboardInterrupt):
            wait(v)
    finally:
        signal.signal(signal.SIGALRM, previous)
        done()


def test_threads_push_start_and_stop_at_once():
    v, counts = engine.Var(), []

    def churn():
        for _ in range(30):
            engine.push(lambda: counts.append(len(counts)), writes=[v])
            engine.stop()
            engine.start()

    threads = [threading.Thread(target=churn) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    engine.stop()
    assert counts == list(range(120))
    assert not [thread for thread in plait.threads() if thread.name.startswith(("host-", "compute-", "cpu-"))]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"fn": 3}, "callable, not a int"),
        ({"reads": engine.Var()}, "reads is a Var"),
        ({"writes": ["v"]}, "writes holds a str"),
        ({"priority": 2**31}, "priority is 2147483648"),
        ({"priority": 0.5}, "priority is 0.5"),
        ({"lane": "gpu"}, "no lane 'gpu'"),
        ({"lane": None}, "lane is None"),
    ],
)
def test_a_wrong_argument_is_named(arguments, message):
    with pytest.raises(plait.InputError, match=message):
        engine.push(**{"fn": print, **arguments})
