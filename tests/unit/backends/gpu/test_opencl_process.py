"""OpenCL in a process of its own, on PoCL: first calls, a faulty driver, the cache, forks and signals."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gpu_problems
import opencl_scenarios as scenarios
import plait
from graphs import convolutional

POCL = "/etc/OpenCL/vendors/pocl.icd"
OCLGRIND = "/usr/lib/oclgrind/liboclgrind-rt-icd.so"
# convolutional() needs the programs for copies, products and reductions.
PROGRAMS = 3


@pytest.fixture(scope="session")
def layer(tmp_path_factory):
    library = tmp_path_factory.mktemp("layer") / "faulty_layer.so"
    source = Path(__file__).with_name("faulty_layer.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-Wall", "-Werror", source, "-o", library], check=True)
    return str(library)


def python(*arguments, **environment):
    result = subprocess.run(
        [sys.executable, *arguments],
        env={
            **os.environ,
            "OCL_ICD_VENDORS": POCL,
            "OPENBLAS_NUM_THREADS": "1",
            "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
            **environment,
        },
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, result.stderr
    return result


@pytest.fixture
def run(tmp_path):
    (tmp_path / "net.onnx").write_bytes(convolutional())

    def run(scenario, **environment):
        return python(scenarios.__file__, scenario.__name__, tmp_path / "net.onnx", **environment).stdout

    return run


def test_sixteen_threads_load_and_run_as_the_first_act_of_twenty_processes(run):
    for _ in range(20):
        run(scenarios.first_calls_at_once)


def test_concurrent_runs_of_ever_larger_shapes_do_not_abort_pocl(run):
    for _ in range(5):
        run(scenarios.grids_grow_under_load)


@pytest.mark.parametrize("call", ["clCreateCommandQueue", "clCreateContext", "clCreateKernel"])
def test_a_driver_that_stalls_and_fails_once_costs_one_clean_error(run, layer, call, tmp_path):
    # With a warm cache, a kernel that cannot be made would only cost a compile.
    cache = {"PLAIT_CACHE_DIR": str(tmp_path)} if call == "clCreateKernel" else {}
    run(scenarios.stalls_and_fails_once, OPENCL_LAYERS=layer, FAILING_CALL=call, **cache)


@pytest.mark.parametrize("device", [{}, {"DIVIDES_ROUGHLY": "1"}], ids=["exact", "rough"])
def test_whole_quotients_are_exact_on_any_device(run, layer, device, tmp_path):
    cache = str(tmp_path / "cache")
    run(scenarios.quotients_that_are_whole_are_exact, OPENCL_LAYERS=layer, PLAIT_CACHE_DIR=cache, **device)


@pytest.mark.parametrize(("limit", "largest"), [(256, 256), (255, 64), (63, 1)])
def test_a_kernel_that_is_limited_to_small_groups_gets_a_smaller_variant(run, layer, limit, largest):
    settings = {"OPENCL_LAYERS": layer, "GROUP_LIMIT": str(limit), "PLAIT_OPENCL_VARIANT": "tiles-16"}
    assert int(run(scenarios.kernels_keep_to_their_own_limit, **settings)) == largest


def test_a_timeout_stops_a_run_between_kernels_and_inside_one(run):
    run(scenarios.a_stopped_run_leaves_its_work_with_the_host)


def test_a_run_is_right_beside_the_kernel_that_a_stopped_one_left_running(run):
    run(scenarios.a_stopped_run_leaves_a_long_kernel_running)


def test_large_inputs_and_outputs_are_copied_in_pieces(run):
    run(scenarios.large_copies_arrive_whole)


def test_the_failure_of_any_call_is_a_device_error_and_leaks_nothing(run, layer):
    failed = set(run(scenarios.each_call_fails_in_turn, OPENCL_LAYERS=layer).split())
    calls = (
        "CreateBuffer EnqueueWriteBuffer SetKernelArg EnqueueNDRangeKernel EnqueueReadBuffer WaitForEvents"
    )
    assert failed >= {f"cl{call}" for call in calls.split()}


def test_a_failed_build_gives_the_compilers_log(run, layer, tmp_path):
    message = run(scenarios.failed_build, OPENCL_LAYERS=layer, PLAIT_CACHE_DIR=str(tmp_path))
    assert re.search(r"could not compile the kernel.*update its driver.*no_such_type", message, re.DOTALL)


def test_exhausted_memory_says_what_to_do(run):
    assert re.search("out of memory.*smaller batch", run(scenarios.exhausts_memory, POCL_MEMORY_LIMIT="1"))


def test_no_driver_says_what_to_install(run, tmp_path):
    assert "no OpenCL device was found; install" in run(
        scenarios.without_a_driver, OCL_ICD_VENDORS=str(tmp_path)
    )


def test_no_loader_says_what_to_install(run, tmp_path):
    (tmp_path / "libOpenCL.so.1").write_text("not a library")
    assert "ocl-icd-libopencl1" in run(scenarios.without_a_driver, LD_LIBRARY_PATH=str(tmp_path))


def test_an_unknown_variant_is_a_device_error(monkeypatch):
    monkeypatch.setenv("PLAIT_OPENCL_VARIANT", "fast")
    with pytest.raises(
        plait.DeviceError, match=f"'fast', but .* runs only: {', '.join(gpu_problems.VARIANTS)}$"
    ):
        plait.load(convolutional(), device="opencl")


def test_all_platforms_are_listed_with_gpus_first(run, tmp_path):
    shutil.copy(POCL, tmp_path / "first.icd")
    (tmp_path / "second.icd").write_text(OCLGRIND)
    # Oclgrind calls itself a GPU, and its small work-groups rule out the usual variant.
    settings = {"OCL_ICD_PLATFORM_SORT": "none", "OCLGRIND_MAX_WGSIZE": "64", "POCL_DEVICES": "pthread basic"}
    lines = run(scenarios.list_devices, OCL_ICD_VENDORS=str(tmp_path), **settings).splitlines()
    assert [line.split()[0] for line in lines] == ["opencl", "opencl:1", "opencl:2"]
    assert ["(GPU, Oclgrind" in line for line in lines] == [True, False, False]


def test_programs_compile_once_and_a_bad_cache_only_costs_a_compile(run, layer, tmp_path):
    def compilations(folder=tmp_path, **environment):
        return int(
            run(scenarios.count_compilations, OPENCL_LAYERS=layer, PLAIT_CACHE_DIR=str(folder), **environment)
        )

    assert compilations() == PROGRAMS
    assert compilations() == 0
    cut, flipped, stale = sorted((tmp_path / "opencl").iterdir())
    stale.write_bytes(cut.read_bytes())
    cut.write_bytes(cut.read_bytes()[:-100])
    flipped.write_bytes(flipped.read_bytes()[:-100] + bytes(byte ^ 1 for byte in flipped.read_bytes()[-100:]))
    assert compilations() == PROGRAMS
    assert compilations() == 0
    # It calls itself a GPU, which also has a product of few rows.
    assert compilations(OCL_ICD_VENDORS=OCLGRIND) == PROGRAMS + 1
    assert compilations(tmp_path / "net.onnx" / "not a folder") == PROGRAMS


def test_children_can_use_opencl_until_their_parent_touches_it(run):
    run(scenarios.forks)


def test_the_hosts_signal_handlers_stay(run, tmp_path):
    run(scenarios.keeps_signal_handlers, PLAIT_CACHE_DIR=str(tmp_path))


def test_oclgrind_finds_no_race_uninitialised_read_or_stray_access(variant, layer):
    checks = ["DATA_RACES", "UNIFORM_WRITES", "UNINITIALIZED", "CHECK_API"]
    settings = {f"OCLGRIND_{name}": "1" for name in checks}
    # Each tensor gets a buffer of its own size. None is freed, since Oclgrind would take the next buffer
    # for the old one in its record of what is initialised.
    settings |= {"PLAIT_GUARD": "exact", "OPENCL_LAYERS": layer, "KEEP_BUFFERS": "1"}
    # Simulating a large work-group is slow.
    seeds = {"tiles-16": "3", "tiles-8": "6"}.get(variant, "15")
    # That one is large, and has the programs of narrow_dense and the windows of convolution.
    families = [each for each in gpu_problems.families_for(variant) if each != "narrow_convolution"]
    result = python(gpu_problems.__file__, seeds, *families, OCL_ICD_VENDORS=OCLGRIND, **settings)
    assert "Oclgrind" in result.stdout
    assert not result.stderr, result.stderr[:4000]
