"""Programs that need a process of their own. Usage: python scenarios.py FUNCTION MODEL"""

import contextlib
import faulthandler
import itertools
import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import plait
from plait import engine


def feed(number):
    """Each number gives another shape."""
    shape = (1 + number % 2, 3, 8 + number % 29, 8 + number % 31)
    return {"image": np.random.default_rng(number).standard_normal(shape, dtype=np.float32)}


def bits(outputs):
    return outputs["scores"].tobytes()


def worker_names():
    return sorted(t.name for t in plait.threads() if t.name.startswith(("compute-", "host-", "cpu-")))


def system_threads():
    return {int(task.name): (task / "comm").read_text().strip() for task in Path("/proc/self/task").iterdir()}


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")


def keep_busy(*actions, until=lambda: False):
    """Repeats each action on a daemon thread, with ever new numbers. Returns once all have begun."""
    numbers, begun = itertools.count(), threading.Semaphore(0)

    def repeat(action):
        action(next(numbers))
        begun.release()
        while not until():
            action(next(numbers))

    threads = [threading.Thread(target=repeat, args=[action], daemon=True) for action in actions]
    for thread in threads:
        thread.start()
        begun.acquire()
    return threads


def every_kind_of_work(model, path):
    def through_a_task(number):
        v = engine.Var()
        engine.push(lambda: model.run(feed(number)), writes=[v])
        v.wait()

    return (
        lambda number: model.run(feed(number)),
        lambda number: model.run(feed(number)),
        lambda number: model.run_async(feed(number)).result(),
        lambda number: plait.load(path).run(feed(number)),
        through_a_task,
    )


def fork():
    child = os.fork()
    if child == 0:
        signal.alarm(60)  # A child that hangs is killed, and so fails.
    return child


def exit_code(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def check_child(model, number, expected):
    assert [t.id for t in plait.threads()] in ([], [os.getpid()])
    assert bits(model.run(feed(number))) == expected
    assert bits(model.run_async(feed(number)).result()) == expected
    assert {"compute-0", "compute-1", "cpu-launch-0"} <= set(system_threads().values())


def first_calls_at_once(path):
    meeting = threading.Barrier(16)

    def first_call(number):
        inputs = feed(number)
        meeting.wait()
        if number % 4 == 0:
            engine.start()
        model = plait.load(path)
        return bits(model.run_async(inputs).result() if number % 2 else model.run(inputs))

    with ThreadPoolExecutor(16) as pool:
        results = list(pool.map(first_call, range(16)))
    serial = plait.load(path, threads=1)
    assert results == [bits(serial.run(feed(number))) for number in range(16)]
    assert len(worker_names()) == len(set(worker_names()))


def forks_under_load(path):
    serial, model, finished = plait.load(path, threads=1), plait.load(path), threading.Event()
    expected = [bits(serial.run(feed(number))) for number in range(50)]
    threads = keep_busy(*every_kind_of_work(model, path), until=finished.is_set)
    for number in range(50):
        if (child := fork()) == 0:
            check_child(model, number, expected[number])
            sys.exit(0)
        assert exit_code(child) == 0
    finished.set()
    for thread in threads:
        thread.join()


def fork_inside_a_task(path):
    model, codes = plait.load(path), []
    expected = bits(model.run(feed(25)))

    def task():
        if (child := fork()) != 0:
            codes.append(exit_code(child))
            return
        check_child(model, 25, expected)
        # The child then returns from the task, which ends it.
        print("child is right", flush=True)

    engine.push(task)
    engine.wait_all()
    assert codes == [0]


def fork_with_work_in_flight(path):
    model, released, v, calls = plait.load(path), threading.Event(), engine.Var(), []
    earlier = model.run_async(feed(0))
    expected = bits(earlier.result())
    for _ in range(4):
        engine.push(released.wait, lane="cpu-launch")
    engine.push(released.wait, writes=[v])
    future = model.run_async(feed(0))
    future.add_done_callback(calls.append)
    if (child := fork()) == 0:
        cancelled = 0
        for wait in (future.result, v.wait):
            try:
                wait()
            except plait.Cancelled:
                cancelled += 1
        assert (cancelled, future.cancelled(), calls) == (2, True, [])
        assert bits(earlier.result()) == expected
        sys.exit(0)
    released.set()
    assert exit_code(child) == 0
    engine.wait_all()
    assert (bits(future.result()), calls) == (expected, [future])


def exit_during_runs(path):
    model = plait.load(path)

    def run_again(_=None):
        model.run_async(feed(0)).add_done_callback(lambda _: engine.push(run_again))

    keep_busy(*every_kind_of_work(model, path))
    engine.push(run_again)


def exit_with_tasks_pending(path):
    v = engine.Var()
    engine.push(lambda: time.sleep(0.2), writes=[v])
    engine.push(lambda: print("ran"), reads=[v])
    engine.push(lambda: {}["forgotten"], reads=[v])


def exit_by_ctrl_c(path):
    def never_end():
        while True:
            time.sleep(0.0001)

    engine.push(never_end)
    future = plait.load(path).run_async({"x0": np.zeros((2000, 2000), np.float32)})
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    future.result()


def ten_models(path):
    counts, models = [], []
    for _ in range(10):
        models.append(plait.load(path))
        models[-1].run(feed(25))
        counts.append(len(system_threads()))
    assert counts == counts[:1] * 10
    assert worker_names() == ["compute-0", "compute-1"]
    assert all(system_threads()[thread.id] == thread.name for thread in plait.threads())


def one_core(path):
    del os.environ["PLAIT_THREADS"]
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    plait.load(path, threads=8).run(feed(25))
    assert worker_names() == []


def short_lived_threads(path):
    model, inputs = plait.load(path), feed(0)
    model.run(inputs)
    threads, live, strangers = plait.threads(), plait.memory()["cpu"].live, []

    def visit():
        model.run(inputs)
        own = [thread.name for thread in plait.threads() if thread.id == threading.get_native_id()]
        if own != [threads[0].name]:
            strangers.append(own)

    for _ in range(10_000):
        thread = threading.Thread(target=visit)
        thread.start()
        thread.join()
    # A thread is joined in Python a moment before it really ends.
    while thread.native_id in map(int, os.listdir("/proc/self/task")) or len(plait.threads()) > len(threads):
        time.sleep(0.01)
    assert (plait.threads(), plait.memory()["cpu"].live, strangers) == (threads, live, [])


def loads_and_drops(path):
    def usage_after(loads):
        for number in range(loads):
            plait.load(path).run_async(feed(number % 10)).result()
            engine.wait_all()
        return plait.memory()["cpu"].live, len(os.listdir("/proc/self/fd")), resident_bytes()

    # The pipe that watches for Ctrl-C is made once, by the first wait that has a second thread beside it.
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    _, files, resident = usage_after(30)
    live, files_after, resident_after = usage_after(100)
    assert (live, files_after) == (0, files), (live, files_after, files)
    # malloc keeps some freed memory for each thread, but a leak of the weights would be a hundred times this.
    assert resident_after - resident < 5 * Path(path).stat().st_size


def smaller_shapes(path):
    model = plait.load(path)

    def run(batch, tokens):
        model.run({info.name: np.ones((batch, tokens), np.int64) for info in model.inputs})

    run(3, 101)
    resident = resident_bytes()
    for batch, tokens in itertools.product((1, 2, 3), range(1, 101)):
        run(batch, tokens)
    assert resident_bytes() <= 1.1 * resident


def mixed_work(path):
    """Prints the same whichever engine runs it, and then the threads that ran its tasks."""
    model, v, order, threads = plait.load(path, threads=1), engine.Var(), [], set()

    def task(number):
        threads.add(threading.current_thread() is threading.main_thread())
        order.append(bits(model.run_async(feed(number)).result()).hex())
        if number == 5:
            raise KeyError

    for number in range(8):
        engine.push(lambda number=number: task(number), writes=[v], priority=number)
    with contextlib.suppress(KeyError):
        v.wait()
    print(order)
    print("inline" if threads == {True} and not worker_names() else "on workers")


def one_run_of_each_kind(path):
    model = plait.load(path)
    model.run(feed(0))
    model.run_async(feed(1)).result()


if __name__ == "__main__":
    faulthandler.enable()
    globals()[sys.argv[1]](sys.argv[2])
