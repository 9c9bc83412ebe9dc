"""plait.trace, plait.threads and plait.memory."""

import gc
import json
import threading

import numpy as np
import pytest

import plait
from graphs import convolutional, identity, normal
from plait import engine

FEED = {"image": normal(2, 3, 9, 9)}


def events(path, phase):
    return [event for event in json.loads(path.read_text())["traceEvents"] if event["ph"] == phase]


def test_a_trace_has_a_row_per_thread_and_device(tmp_path):
    model, path = plait.load(convolutional()), tmp_path / "run.json"
    model.run(FEED)
    with plait.trace(path):
        model.run(FEED)
        model.run_async(FEED).result()
        engine.push(lambda: None, lane="gpu0-copy")
        engine.wait_all()
    model.run(FEED)

    names = {(event["pid"], event["tid"]): event["args"]["name"] for event in events(path, "M")}
    rows = {}
    for span in events(path, "X"):
        rows.setdefault((names[span["pid"], 0], names[span["pid"], span["tid"]]), []).append(span)
    own = next(thread.name for thread in plait.threads() if thread.id == threading.get_native_id())
    assert {(device, thread.rstrip("0123456789")) for device, thread in rows} == {
        ("cpu", own.rstrip("0123456789")),
        ("cpu", "cpu-launch-"),
        ("gpu0", "gpu0-copy"),
    }
    *steps, run = rows["cpu", own]
    assert run["name"] == "run"
    assert all(
        run["ts"] <= step["ts"] <= step["ts"] + step["dur"] <= run["ts"] + run["dur"] for step in steps
    )
    assert "Conv+Relu" in [step["name"] for step in steps]
    assert (steps[-1]["args"]["mode"], steps[-1]["args"]["outputs"]) == ("sync", "[2, 5]")


def test_traces_overlap_and_are_completed_after_an_error(tmp_path):
    model, outer, inner = plait.load(convolutional()), tmp_path / "outer.json", tmp_path / "inner.json"
    with plait.trace(outer):
        for _ in range(500):
            model.run(FEED)
        with pytest.raises(plait.InputError), plait.trace(inner):
            model.run({})
    assert [span["name"] for span in events(inner, "X")] == ["run"]
    assert [span["name"] for span in events(outer, "X")].count("run") == 501


def test_a_trace_that_cannot_be_written_says_so(tmp_path):
    with (
        pytest.raises(plait.InputError, match=r"absent/run\.json: No such file"),
        plait.trace(tmp_path / "absent/run.json"),
    ):
        pass
    with pytest.raises(plait.Error, match="No space left"), plait.trace("/dev/full"):
        pass


def test_an_output_counts_as_live_memory_until_it_is_dropped():
    model, x = plait.load(identity("float[n]")), np.zeros(1_000_000, np.float32)
    model.run({"x": x})
    gc.collect()
    before = plait.memory()["cpu"]
    outputs = model.run({"x": x})
    during = plait.memory()["cpu"]
    assert during.live == before.live + x.nbytes <= during.peak
    # The peak is exact to within 64 KiB for each further thread.
    assert 0 <= during.peak - before.peak <= (len(plait.threads()) - 1) << 16
    del outputs
    assert plait.memory()["cpu"] == (before.live, during.peak)
