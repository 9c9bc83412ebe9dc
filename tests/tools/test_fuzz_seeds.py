"""The fuzzers' seeds are valid and reach every operator, and the targets still run. `make fuzz` fuzzes."""

import subprocess

import numpy as np
import onnx
import pytest

import plait
from fuzz.__main__ import write_seeds
from graphs import DIGITS, ROOT
from scripts.list_operators import ML_OPERATORS, ONNX_OPERATORS, is_implemented


@pytest.fixture(scope="module")
def seeds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("seeds")
    write_seeds(folder)
    return folder


def test_every_operator_has_a_seed(seeds):
    graphs = [onnx.load(path, load_external_data=False).graph for path in (seeds / "model").iterdir()]
    used = {node.op_type for graph in graphs for node in graph.node}
    assert [
        operator
        for operator in [*filter(is_implemented, ONNX_OPERATORS), *ML_OPERATORS]
        if operator not in used
    ] == []


def test_every_seed_loads_and_runs_on_the_sizes_that_it_declares(seeds):
    refused = []
    # In the others, the inputs' values or sizes have to suit each other.
    for path in sorted((seeds / "model").glob("[0-9]*.onnx")):
        if path.stem.endswith(("-fed", "-open", "-unranked")):
            continue
        try:
            model = plait.load(path, data_dir=DIGITS)
            if all(
                info.shape is not None and all(isinstance(size, int) for size in info.shape)
                for info in model.inputs
            ):
                model.run(
                    {
                        info.name: np.full(info.shape, "1" if info.dtype == object else 1, info.dtype)
                        for info in model.inputs
                    }
                )
        except plait.Error as error:
            refused.append(f"{path.name}: {error}")
    assert refused == []


@pytest.mark.parametrize("target", ["model", "input_files"])
def test_a_target_survives_its_seeds_and_a_few_mutations_of_each(seeds, target):
    paths = sorted(map(str, (seeds / target).iterdir()))
    child = subprocess.run(
        [ROOT / f"build/fuzz/fuzz_{target}", *paths], capture_output=True, text=True, timeout=600, check=False
    )
    assert child.returncode == 0, child.stdout[-200:] + child.stderr
    assert child.stdout.splitlines() == paths
