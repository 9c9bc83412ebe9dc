"""plait as a guest in a process: its first calls, threads, forks, exit, memory and environment."""

import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import onnx
import pytest
from huggingface_hub import hf_hub_download

import plait
import scenarios
from graphs import endless, layered


@pytest.fixture
def run(tmp_path):
    """Runs a function of scenarios.py in a new interpreter, with a pool of 3 however many cores there are."""

    def run(scenario, model=None, *, status=0, quiet=True, **environment):
        path = model if isinstance(model, str) else tmp_path / "net.onnx"
        if not isinstance(model, str):
            path.write_bytes(model or layered())
        result = subprocess.run(
            [sys.executable, scenarios.__file__, scenario.__name__, path],
            env={**os.environ, "PLAIT_THREADS": "3", "OPENBLAS_NUM_THREADS": "1", **environment},
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert result.returncode == status, result.stderr
        assert not (quiet and result.stderr), result.stderr
        return result

    return run


@pytest.mark.parametrize("threads", ["1", "3", "24"])
def test_sixteen_threads_make_the_first_calls_at_once(run, threads):
    run(scenarios.first_calls_at_once, PLAIT_THREADS=threads)


@pytest.mark.parametrize("threads", [1, 2, 5, 16])
def test_eight_threads_share_a_model_and_get_the_bits_of_serial_runs(threads):
    feeds = [scenarios.feed(number) for number in range(0, 192, 3)]
    expected = list(map(scenarios.bits, map(plait.load(layered(), threads=1).run, feeds)))
    plait.set_threads(threads)
    try:
        assert f"{threads} thread" in plait.devices()[0].description
        model = plait.load(layered(), threads=100)
        with ThreadPoolExecutor(8) as pool:
            assert list(map(scenarios.bits, pool.map(model.run, feeds))) == expected
        assert list(map(scenarios.bits, map(model.run, feeds))) == expected
    finally:
        plait.set_threads(None)


def test_fifty_children_forked_under_load_are_right_and_exit_cleanly(run):
    run(scenarios.forks_under_load)


def test_a_child_forked_inside_a_task_is_right_and_exits_cleanly(run):
    assert run(scenarios.fork_inside_a_task).stdout == "child is right\n"


def test_work_in_flight_finishes_in_the_parent_and_is_cancelled_in_the_child(run):
    run(scenarios.fork_with_work_in_flight)


def test_twenty_interpreters_exit_cleanly_while_daemon_threads_run(run):
    for _ in range(20):
        run(scenarios.exit_during_runs)


def test_exit_finishes_pending_tasks_and_prints_their_failures(run):
    result = run(scenarios.exit_with_tasks_pending, quiet=False)
    assert result.stdout == "ran\n"
    assert result.stderr.count("nothing waited for it") == 1
    assert result.stderr.endswith("KeyError: 'forgotten'\n")


def test_ctrl_c_exits_without_waiting_for_runs_or_tasks(run):
    result = run(scenarios.exit_by_ctrl_c, endless(), status=-signal.SIGINT, quiet=False)
    assert result.stderr.endswith("KeyboardInterrupt\n")


def test_ten_models_use_no_more_threads_than_one(run):
    run(scenarios.ten_models)


def test_the_pool_obeys_the_affinity_mask(run):
    run(scenarios.one_core)


def test_ten_thousand_short_lived_threads_leave_nothing_behind(run):
    run(scenarios.short_lived_threads)


def test_a_hundred_loads_and_drops_leak_nothing(run):
    run(scenarios.loads_and_drops)


def test_three_hundred_smaller_shapes_add_at_most_a_tenth_to_resident_memory(run):
    run(scenarios.smaller_shapes, hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


def test_the_serial_engine_gives_the_same_results_inline(run):
    threaded = run(scenarios.mixed_work).stdout.splitlines()
    serial = run(scenarios.mixed_work, PLAIT_ENGINE="serial").stdout.splitlines()
    assert (threaded[1], serial) == ("on workers", [threaded[0], "inline"])
    assert threaded[0].count(",") == 5


@pytest.mark.parametrize("variable", ["PLAIT_THREADS", "PLAIT_ENGINE", "PLAIT_LOG"])
def test_a_wrong_setting_is_named(run, variable):
    result = run(scenarios.one_run_of_each_kind, status=1, quiet=False, **{variable: "lots"})
    assert re.search(f"InputError: .*{variable} is 'lots': expected", result.stderr)


def test_the_debug_log_has_one_bounded_line_per_step(run):
    model = onnx.load_from_string(layered())
    model.graph.node[2].name = "two\nlines " + "é" * 5000
    log = run(
        scenarios.one_run_of_each_kind, model.SerializeToString(), quiet=False, PLAIT_LOG="debug"
    ).stderr
    form = r"plait: step=(\d+) op=(\S+) kernel=\S+ mode=(\w+) thread=(\S+)/\d+ device=cpu us=\d+ "
    steps = [re.match(form + "in=(.*) out=(.*) node=", line).groups() for line in log.splitlines()]
    assert max(len(line.encode()) for line in log.splitlines()) < 512
    assert "node=two?lines éé" in log
    for mode, batch in (("sync", 1), ("async", 2)):
        own = [step for step in steps if step[2] == mode]
        assert [int(step[0]) for step in own] == list(range(len(own)))
        assert "Conv+Relu" in [step[1] for step in own]
        assert all(step[3].startswith("cpu-launch-") == (mode == "async") for step in own)
        assert own[0][4].startswith(f"[{batch}, 3, {7 + batch}, {7 + batch}]")
        assert own[-1][5] == f"[{batch}, 5]"
