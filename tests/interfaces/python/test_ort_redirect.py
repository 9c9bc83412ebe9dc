"""`import onnxruntime` gives plait, in programs that know nothing of it and in their workers."""

import os
import subprocess
import sys

import pytest

from graphs import identity

PROGRAM = """
import importlib.metadata, importlib.util, multiprocessing, subprocess, sys

def work(path):
    assert importlib.util.find_spec("onnxruntime")
    assert importlib.metadata.metadata("onnxruntime")["Summary"].startswith("plait")
    from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
    import onnxruntime
    session = onnxruntime.InferenceSession(path)
    return InvalidArgument.__module__.split(".")[0], session.run(None, {"x": [2]})[0].item()

if __name__ == "__main__":
    print(sys.argv[1:], sys.flags.dont_write_bytecode, work(sys.argv[1]), flush=True)
    for method in ("spawn", "forkserver"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(pool.apply(work, sys.argv[1:2]), flush=True)
    subprocess.run([sys.executable, "-c", "import onnxruntime; print(onnxruntime.__name__)"])
    sys.exit(3)
"""


@pytest.fixture
def python(tmp_path):
    (tmp_path / "net.onnx").write_bytes(identity("float[1]"))
    (tmp_path / "program.py").write_text(PROGRAM)
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    return lambda *arguments: subprocess.run(
        [sys.executable, *arguments],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
        timeout=120,
    )


@pytest.mark.parametrize("start", ["-B -m plait.ort program.py", "-Bmplait.ort -m program"])
def test_the_runner_redirects_a_program_and_its_workers_and_keeps_arguments_and_status(python, start):
    result = python(*start.split(), "net.onnx", "-h")
    assert (result.returncode, result.stderr) == (3, "")
    assert result.stdout.splitlines() == [
        "['net.onnx', '-h'] 1 ('plait', 2.0)",
        "('plait', 2.0)",
        "('plait', 2.0)",
        "plait.ort",
    ]


def test_the_runner_explains_itself(python):
    result = python("-m", "plait.ort")
    assert result.returncode == 2
    assert "usage: python -m plait.ort" in result.stderr


def test_install_covers_submodules_and_spawned_workers(python):
    script = """
import multiprocessing, plait.ort, program
plait.ort.install(), plait.ort.install()
import onnxruntime.capi._pybind_state, onnxruntime.capi.onnxruntime_inference_collection
assert onnxruntime is plait.ort
assert onnxruntime.capi._pybind_state.Fail is plait.ort.capi.onnxruntime_pybind11_state.Fail
with multiprocessing.get_context("spawn").Pool(1) as pool:
    print(pool.apply(program.work, ["net.onnx"]))
import onnxruntime.quantization
"""
    result = python("-W", "error", "-c", script)
    assert result.stdout == "('plait', 2.0)\n"
    assert "No module named 'onnxruntime.quantization'" in result.stderr


def test_install_warns_if_it_comes_too_late_for_some(python):
    script = "import onnxruntime, plait.ort; plait.ort.install(); import onnxruntime as x; print(x.__name__)"
    result = python("-c", script)
    assert result.stdout == "plait.ort\n"
    assert "imported before" in result.stderr
