"""The simulation of more cores, and the log of tasks that it reads."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import pytest

from bench.scaling import LOOP_SECONDS, simulate, simulate_loop
from graphs import layered, normal


def test_a_thread_that_is_done_steals_from_the_end_of_another():
    assert simulate_loop([1, 1, 1, 5, 2, 2], threads=2) == pytest.approx(7 + LOOP_SECONDS)
    assert simulate_loop([3], threads=8) == 3


def test_what_is_in_no_loop_stays_serial():
    log = "run 10000000000\nloop 2000000000 2000000000 2000000000 2000000000\n"
    assert simulate(log, threads=4) == pytest.approx(4 + LOOP_SECONDS)


def run_logged(path):
    os.environ["PLAIT_TASK_LOG"] = str(path)
    import plait

    plait.set_threads(16)
    return plait.load(layered()).run({"image": normal(1, 3, 64, 64)})["scores"]


def test_a_logged_run_lists_tasks_for_more_threads_than_there_are_cores(tmp_path):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        assert fresh.submit(run_logged, tmp_path / "log").result().shape == (1, 5)
    (kind, total), *loops = map(str.split, (tmp_path / "log").read_text().splitlines())
    assert kind == "run"
    assert max(map(len, loops)) > 16
    assert 0 < sum(int(time) for loop in loops for time in loop[1:]) < int(total)
