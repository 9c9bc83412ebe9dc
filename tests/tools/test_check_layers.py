"""The layering check, on small trees made for the purpose."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts/check_layers.py"
HEADERS = (
    "include/plait/plait.hpp",
    "src/base/error.hpp",
    "src/engine/pool/pool.hpp",
    "src/graph/graph.hpp",
    "src/kernels/product/float_product.hpp",
    "src/backends/common/fuse.hpp",
    "src/backends/cpu/backend.hpp",
    "src/plan/run/program.hpp",
    "cli/options.hpp",
)


def check(root, source, include):
    files = dict.fromkeys(HEADERS, "") | {source: f"// A file.\n#include {include}\n"}
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    command = [sys.executable, SCRIPT, root]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    return result.returncode, result.stdout


@pytest.mark.parametrize(
    ("source", "include"),
    [
        ("src/graph/graph.cpp", '"base/error.hpp"'),
        ("src/graph/graph.cpp", '"graph/graph.hpp"'),
        ("src/base/error.cpp", "<plait/plait.hpp>"),
        ("src/base/error.cpp", "<vector>"),
        ("src/kernels/product/float_product.cpp", '"engine/pool/pool.hpp"'),
        ("src/backends/cpu/fused/conv.cpp", '"backends/cpu/backend.hpp"'),
        ("src/backends/cpu/conv.cpp", '"backends/common/fuse.hpp"'),
        ("src/api/model.cpp", '"backends/cpu/backend.hpp"'),
        ("cli/main.cpp", "<plait/plait.hpp>"),
        ("cli/main.cpp", '"options.hpp"'),
    ],
)
def test_accepts_its_own_and_lower_layers(tmp_path, source, include):
    assert check(tmp_path, source, include) == (0, "")


@pytest.mark.parametrize(
    ("source", "include", "header"),
    [
        ("src/graph/graph.cpp", '"plan/run/program.hpp"', "src/plan/run/program.hpp"),
        ("src/graph/graph.cpp", '"../plan/run/program.hpp"', "src/plan/run/program.hpp"),
        ("src/graph/graph.cpp", "<plan/run/program.hpp>", "src/plan/run/program.hpp"),
        ("src/kernels/product/float_product.cpp", '"graph/graph.hpp"', "src/graph/graph.hpp"),
        ("src/backends/gpu/a.cpp", '"../cpu/backend.hpp"', "src/backends/cpu/backend.hpp"),
        ("src/device/guard.cpp", '"backends/common/fuse.hpp"', "src/backends/common/fuse.hpp"),
        ("src/backends/common/fuse.cpp", '"backends/cpu/backend.hpp"', "src/backends/cpu/backend.hpp"),
        ("src/api/model.cpp", '"cli/options.hpp"', "cli/options.hpp"),
        ("include/plait/model.hpp", '"base/error.hpp"', "src/base/error.hpp"),
        ("cli/main.cpp", '"base/error.hpp"', "src/base/error.hpp"),
        ("python/module.cpp", '"src/base/error.hpp"', "src/base/error.hpp"),
    ],
)
def test_names_the_line_that_breaks_the_order(tmp_path, source, include, header):
    status, output = check(tmp_path, source, include)
    assert status == 1
    assert output.startswith(f"{source}:2: includes {header}, but ")


def test_refuses_a_folder_that_has_no_place_in_the_order(tmp_path):
    status, output = check(tmp_path, "src/misc/util.cpp", "<vector>")
    assert status == 1
    assert output.startswith("src/misc/util.cpp: lies in no layer")
