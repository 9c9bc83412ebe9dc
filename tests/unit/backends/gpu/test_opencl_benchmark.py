"""The OpenCL benchmark, as it runs on a machine with no exports."""

import re
import subprocess
import sys

import pytest

import plait
from bench.networks import NETWORKS
from bench.opencl.stand_ins import STAND_INS, stand_in
from graphs import ROOT, relative_error


@pytest.mark.parametrize("name", STAND_INS)
def test_a_whole_network_runs_on_the_device_and_gives_the_cpus_result(name):
    model, inputs = stand_in(NETWORKS[name]), NETWORKS[name].inputs()
    (found,) = plait.load(model, device="opencl", strict=True).run(inputs).values()
    (expected,) = plait.load(model).run(inputs).values()
    assert relative_error(found, expected) < 1e-5


def test_the_benchmark_reports_a_network_and_sgemm(tmp_path):
    command = [sys.executable, "-m", "bench.opencl", "mobilenet_v2", "--models", tmp_path, "--sgemm", "40"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    assert re.search(r"\| mobilenet_v2 \(stand-in\)( \| [0-9.]+){4} \| [0-9.]+ ± [0-9.]+ \|", result.stdout)
    assert re.search(r"\| 40 \| [0-9.]+ \|", result.stdout)
