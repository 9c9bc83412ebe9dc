"""CUDA without a GPU: on a stand-in for the driver and NVRTC under ASan, and through the real NVRTC."""

import ctypes
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nvidia.cuda_nvrtc
import nvidia.cuda_runtime
import pytest

import cuda_scenarios as scenarios
import sharing_scenarios as sharing

HERE = Path(__file__).parent
NVRTC, RUNTIME = (Path(package.__path__[0]) for package in (nvidia.cuda_nvrtc, nvidia.cuda_runtime))
# 17 kinds of kernel read no packed weights. Each of 6 formats of those has a product of few rows, and one
# each at "highest" and "high". At "medium" only float32 is simulated.
PROGRAMS = 17 + 6 * 3 + 1


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    """The environment of a process that has it for its driver."""
    folder = tmp_path_factory.mktemp("stand_in")
    flags = "-std=c++20 -O1 -g1 -shared -fPIC -fsanitize=address -fcf-protection=none -Wall -Werror".split()
    flags += ["-isystem", NVRTC / "include", "-isystem", RUNTIME / "include"]
    for library, names in (("driver/libcuda.so.1", "driver threads"), ("nvrtc/libnvrtc.so.12", "nvrtc")):
        (folder / library).parent.mkdir()
        sources = [HERE / f"stand_in/{name}.cpp" for name in names.split()]
        soname = f"-Wl,-soname,{Path(library).name}"
        subprocess.run(["g++", *flags, *sources, soname, "-o", folder / library], check=True)
    asan, cpp = (
        subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    )
    return {
        # The kernels find the threads' functions in the driver, which must be global for that.
        "LD_PRELOAD": f"{asan} {cpp} {folder / 'driver/libcuda.so.1'}",
        "LD_LIBRARY_PATH": str(folder / "nvrtc"),
        "ASAN_OPTIONS": "detect_leaks=0:detect_stack_use_after_return=0",
        "STAND_IN_COMPILER": shlex.join(
            ["env", "-u", "LD_PRELOAD", sys.executable, "-I", "-S", str(HERE / "stand_in/compile.py")]
        ),
        "STAND_IN_KERNELS": str(folder / "kernels"),
        "GPU_DEVICE": "cuda",
    }


def python(*arguments, **environment):
    path = os.pathsep.join(map(os.path.abspath, sys.path))
    result = subprocess.run(
        [sys.executable, *arguments],
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": path} | environment,
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-8000:]
    return result.stdout + result.stderr


@pytest.fixture
def run(stand_in):
    def run(scenario, *arguments, **environment):
        return python(scenario.__code__.co_filename, scenario.__name__, *arguments, **stand_in | environment)

    return run


@pytest.fixture(scope="module")
def kernels(stand_in, shared_cache):
    """Runs the kernels' tests, with a block of its own for each tensor, and gives the programs' folders."""
    environment = stand_in | {"PLAIT_GUARD": "exact", "PLAIT_CACHE_DIR": str(shared_cache)}
    # Simulating these takes over a minute. PoCL runs them, and the scenarios here have threads.
    quick = ["-k", "not (threads_share or large_grids or weights-tiles)"]
    files = HERE / "test_gpu_kernels.py", HERE / "test_gpu_state.py"
    python("-m", "pytest", "-xs", "-p", "no:cacheprovider", *files, *quick, **environment)
    python(
        scenarios.__file__, scenarios.tensor_cores_keep_what_the_precision_promises.__name__, **environment
    )
    return sorted(Path(stand_in["STAND_IN_KERNELS"]).iterdir())


def test_every_kernel_gives_right_values_and_stays_in_bounds(kernels):
    assert len(kernels) == PROGRAMS


def real_log(source, options, architecture):
    nvrtc, program = ctypes.CDLL(NVRTC / "lib/libnvrtc.so.12"), ctypes.c_void_p()
    options = [f"-arch=sm_{architecture}", "--ptxas-options=-v", *options.split()]
    assert nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, b"kernel", 0, None, None) == 0
    result = nvrtc.nvrtcCompileProgram(
        program, len(options), (ctypes.c_char_p * len(options))(*map(str.encode, options))
    )
    size = ctypes.c_size_t()
    nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    nvrtc.nvrtcGetProgramLog(program, log := ctypes.create_string_buffer(size.value))
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    assert result == 0, log.value.decode()
    return log.value.decode()


@pytest.mark.parametrize("architecture", [75, 80, 90, 100])
def test_the_real_nvrtc_compiles_every_kernel_without_spilling_registers(kernels, architecture):
    wanted = {
        ((folder / "source").read_bytes(), options.partition("\n")[2])
        for folder in kernels
        for kept in [(folder / "options").read_text()]
        for options in (kept, kept.replace("PIECES=2", "PIECES=1"))
        if architecture >= 80 or not re.search("PIECES=[12]", options)
    }
    assert len(wanted) == 17 + 6 * (4 if architecture >= 80 else 2)
    with ThreadPoolExecutor(2) as pool:
        for log in pool.map(lambda program: program[1] + real_log(*program, architecture), wanted):
            assert set(re.findall(r"(\d+) bytes spill", log)) == {"0"}, log
            assert "warning" not in log


@pytest.mark.parametrize("capability", ["90", "990"], ids=["machine code", "PTX"])
def test_plait_calls_the_real_nvrtc_and_hands_its_code_to_the_driver(run, capability):
    said = run(scenarios.cards_of_any_age, capability, LD_LIBRARY_PATH=str(NVRTC / "lib"))
    assert "cuModuleLoadData failed with CUDA_ERROR_NO_BINARY_FOR_GPU" in said


def test_sixteen_threads_start_the_device_at_once(run, tmp_path):
    for _ in range(3):
        run(scenarios.first_calls_at_once, PLAIT_CACHE_DIR=str(tmp_path))


def test_the_failure_of_any_call_is_a_device_error_and_the_next_try_works(run):
    run(scenarios.runs)
    calls = """Init DeviceGetAttribute DevicePrimaryCtxRetain CtxPushCurrent MemAlloc MemHostAlloc
        StreamCreate MemcpyHtoDAsync MemcpyDtoHAsync LaunchKernel EventCreate EventRecord EventSynchronize
        GraphCreate GraphAddKernelNode GraphInstantiateWithFlags GraphLaunch"""
    assert set(run(scenarios.each_call_fails_in_turn).split()) >= {f"cu{call}" for call in calls.split()}
    assert set(run(sharing.each_call_on_tensors_fails_in_turn).split()) >= {
        "cuStreamWaitEvent",
        "cuMemcpyDtoDAsync",
    }


def test_a_plan_that_runs_again_is_one_graph_from_the_callers_thread(run):
    run(scenarios.a_series_that_comes_again_is_one_graph)


@pytest.mark.parametrize(
    "scenario",
    [
        sharing.tensors_come_and_go_without_a_copy_after_the_callers_stream,
        sharing.an_output_that_a_stream_still_reads_is_not_overwritten,
        sharing.any_layout_and_type_is_read_but_only_a_dense_one_is_written,
        sharing.a_decoding_step_is_one_graph_that_copies_no_cache,
        sharing.a_failure_while_the_cache_grows_leaves_the_state_as_it_was,
        sharing.the_c_interface_takes_tensors_on_cuda,
        sharing.sessions_run_on_cuda_when_it_comes_first,
        sharing.values_and_bindings_stay_on_cuda,
    ],
)
def test_memory_and_streams_are_shared(run, scenario):
    run(scenario)


def test_large_copies_arrive_whole(run):
    run(scenarios.copies_larger_than_the_pinned_memory)


@pytest.mark.parametrize(
    ("capability", "said"),
    [
        ("61", "older than sm_70.*use device 'opencl'"),
        ("75", r"^Stand-in \(sm_75, CUDA 12.4\)"),
        ("130", r"^Stand-in \(sm_130"),
    ],
)
def test_old_cards_take_the_plain_tile_and_new_ones_ptx(run, capability, said):
    assert re.search(said, run(scenarios.cards_of_any_age, capability))


def test_exhausted_memory_says_what_to_do(run):
    assert re.search("CUDA_ERROR_OUT_OF_MEMORY.*smaller batch", run(scenarios.exhausts_memory))


def test_a_missing_part_says_what_to_do(run, tmp_path):
    assert "supports CUDA 11.8, and plait needs 12; update" in run(scenarios.cannot_start, "version", "11080")
    assert "CUDA_ERROR_NO_DEVICE; check nvidia-smi" in run(scenarios.cannot_start, "devices", "0")
    for name in ("libcuda.so.1", "libnvrtc.so.12"):
        (tmp_path / name).write_text("not a library")
    assert "pip install 'plait[cuda]'" in run(scenarios.cannot_start, LD_LIBRARY_PATH=str(tmp_path))
    assert run(sharing.lists_providers, LD_LIBRARY_PATH=str(tmp_path)) == "CPUExecutionProvider\n"
    said = run(scenarios.cannot_start, LD_LIBRARY_PATH=str(tmp_path), LD_PRELOAD="")
    assert "NVIDIA's driver cannot be opened" in said


def test_children_can_use_cuda_until_their_parent_does(run):
    run(scenarios.forks)


def test_a_kernel_that_does_not_compile_gives_the_log(run, tmp_path):
    edit = {"STAND_IN_EDIT": "struct Mask {|no_such_type Mask {", "PLAIT_CACHE_DIR": str(tmp_path)}
    assert re.search(
        "could not compile the kernel.*no_such_type", run(scenarios.cannot_start, **edit), re.DOTALL
    )


def test_a_card_that_computes_wrong_values_is_refused_and_a_pass_is_remembered(run, tmp_path):
    own = {"PLAIT_CACHE_DIR": str(tmp_path), "PLAIT_LOG": "debug"}
    faulty = {
        "STAND_IN_EDIT": "return choose(x < 0, alpha * x, x)|return x",
        "STAND_IN_KERNELS": str(tmp_path / "k"),
    }
    for _ in range(2):
        said = run(scenarios.cannot_start, **own, **faulty)
        assert re.search("computes wrong values: in a check of the kernel 'product'.*update its driver", said)
    assert "cuda: compiling product" in run(scenarios.runs, **own)
    assert "cuda: compiling" not in run(scenarios.runs, **own)
