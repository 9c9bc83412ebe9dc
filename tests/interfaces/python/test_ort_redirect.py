"""`import onnxruntime` gives plait, in programs that know nothing of it and in their workers."""

import os
import subprocess
import sys
import venv
from pathlib import Path

import numpy
import onnxruntime
import pip
import pytest

import plait
from graphs import identity, layered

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
"""
    result = python("-W", "error", "-c", script)
    assert result.stdout == "('plait', 2.0)\n"


def test_install_warns_if_it_comes_too_late_for_some(python):
    script = "import onnxruntime, plait.ort; plait.ort.install(); import onnxruntime as x; print(x.__name__)"
    result = python("-c", script)
    assert result.stdout == "plait.ort\n"
    assert "imported before" in result.stderr


def test_the_runner_finds_a_command_on_the_path(python, tmp_path):
    result = python(
        "-m", "plait.ort", "env", sys.executable, "-c", "import onnxruntime as x; print(x.__name__)"
    )
    assert (result.stdout, result.stderr) == ("plait.ort\n", "")
    result = python("-m", "plait.ort", "no-such-command")
    assert result.returncode == 127
    assert "'no-such-command' is neither a file nor a command" in result.stderr


@pytest.mark.parametrize("first", ["pass", "import onnxruntime"])
def test_a_package_that_loads_the_native_library_from_the_python_one_gets_plaits(python, first):
    script = f"""
import ctypes, glob, importlib.util
{first}
(folder,) = importlib.util.find_spec("onnxruntime").submodule_search_locations
(path,) = glob.glob(folder + "/capi/libonnxruntime.so*")
print(bool(ctypes.CDLL(path).OrtGetApiBase), "ort/libonnxruntime.so.1" in open("/proc/self/maps").read())
"""
    assert python("-m", "plait.ort", "-c", script).stdout == "True True\n"


QUANTIZE = """
import hashlib, numpy as np, onnx, onnxruntime
from onnxruntime.quantization import CalibrationDataReader, quant_pre_process
from onnxruntime.quantization import quantize_dynamic, quantize_static
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.tools.onnx_model_utils import make_dim_param_fixed
from onnxruntime.transformers.float16 import convert_float_to_float16

class Images(CalibrationDataReader):
    left = [{"image": np.random.default_rng(0).random((1, 3, 8, 8), np.float32)}]
    def get_next(self):
        return self.left.pop() if self.left else None

quant_pre_process("layered.onnx", "prepared.onnx", skip_symbolic_shape=True)
quantize_dynamic("prepared.onnx", "dynamic.onnx")
quantize_static("prepared.onnx", "static.onnx", Images())
blocks = MatMulNBitsQuantizer(onnx.load("layered.onnx"), block_size=32)
blocks.process()
halves = convert_float_to_float16(onnx.load("layered.onnx"))
make_dim_param_fixed(halves.graph, "batch", 1)
for model in (onnx.load("prepared.onnx"), onnx.load("dynamic.onnx"), blocks.model.model, halves):
    print(hashlib.sha256(model.SerializeToString()).hexdigest())
scales = [x.float_data[0] for x in onnx.load("static.onnx").graph.initializer if x.float_data]
print(len(scales), f"{sum(scales):.4g}", onnxruntime.InferenceSession.__module__.split(".")[0])
"""


def test_the_real_packages_tools_make_the_same_models_under_the_redirect(python, tmp_path):
    (tmp_path / "layered.onnx").write_bytes(layered())
    ours, theirs = python("-m", "plait.ort", "-c", QUANTIZE), python("-c", QUANTIZE)
    assert (ours.returncode, theirs.returncode) == (0, 0), ours.stderr + theirs.stderr
    assert ours.stdout == theirs.stdout.replace("onnxruntime", "plait")


@pytest.fixture
def bare(tmp_path):
    """Runs the Python of a new environment that has only plait, numpy and pip."""
    venv.create(tmp_path / "bare")
    (packages,) = (tmp_path / "bare/lib").glob("*/site-packages")
    for module in (plait, numpy, pip):
        (packages / module.__name__).symlink_to(Path(module.__file__).absolute().parent)
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(*arguments):
        command = [tmp_path / "bare/bin/python", *arguments]
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120
        )

    run.packages = packages
    return run


WHICH = ("-c", "import onnxruntime; print(onnxruntime.__name__)")


def test_enable_switches_an_environment_and_disable_leaves_no_trace(bare):
    before = sorted(bare.packages.iterdir())
    assert [bare("-m", "plait.ort", "enable").returncode for _ in range(2)] == [0, 0]
    assert bare("-I", *WHICH).stdout == "plait.ort\n"
    assert "already satisfied" in bare("-m", "pip", "install", "--no-index", "onnxruntime>=1.20").stdout
    assert "removed" in bare("-m", "plait.ort", "disable").stdout
    assert "No module named 'onnxruntime'" in bare(*WHICH).stderr
    assert sorted(bare.packages.iterdir()) == before
    assert "was not enabled" in bare("-m", "plait.ort", "disable").stdout


def test_enable_comes_before_a_real_package_which_pip_still_sees(bare):
    real = Path(onnxruntime.__file__).parent
    for folder in (real, *real.parent.glob("onnxruntime-*.dist-info")):
        (bare.packages / folder.name).symlink_to(folder)
    bare("-m", "plait.ort", "enable")
    assert bare(*WHICH).stdout == "plait.ort\n"
    assert f"Location: {bare.packages}\n" in bare("-m", "pip", "show", "onnxruntime").stdout
    bare("-m", "plait.ort", "disable")
    assert bare(*WHICH).stdout == "onnxruntime\n"


@pytest.mark.parametrize("tool", ["quantization", "tools.onnx_model_utils", "transformers.optimizer"])
def test_without_the_real_package_a_tool_says_so(bare, tool):
    result = bare("-m", "plait.ort", "-c", f"import onnxruntime.{tool}")
    assert "the real package is not installed" in result.stderr


def test_the_type_helper_needs_no_real_package(bare):
    script = """
from onnxruntime.transformers.io_binding_helper import TypeHelper as helper
print(helper.ort_type_to_numpy_type("tensor(float)").__name__, helper.ort_type_to_onnx_type("tensor(int64)"))
"""
    assert bare("-m", "plait.ort", "-c", script).stdout == "float32 7\n"
