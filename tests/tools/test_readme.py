"""The README's snippets run as they are written."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

import plait
from graphs import DIGITS, ROOT, convolutional
from snippets import blocks

# tests/interfaces/install tries what these do.
INSTALLERS = {"apt", "cd", "cmake", "git", "pip", "sudo"}
LINES = [line for block in blocks("README.md", "sh") for line in block.replace("\\\n", "").splitlines()]
COMMANDS = [line for line in LINES if line and line.split()[0] not in {"#", *INSTALLERS}]


@pytest.fixture
def run(tmp_path):
    """Runs a snippet in a stand-in for the checkout, with small files in place of the reader's own."""
    for name in ("build", "examples"):
        (tmp_path / name).symlink_to(ROOT / name)
    environment = os.environ | {
        "PATH": os.pathsep.join([str(ROOT / "build"), str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PYTHONPATH": str(Path(plait.__file__).parents[1]),
    }

    def run(program, snippet):
        for name in re.findall(r"""(?<=[ "'=])[\w-]+\.(?:onnx|jpg)""", snippet):
            if name.endswith(".onnx"):
                (tmp_path / name).write_bytes(convolutional())
            else:
                Image.open(DIGITS / "sample.png").convert("RGB").resize((320, 240)).save(tmp_path / name)
        subprocess.run([program, "-c", snippet], cwd=tmp_path, env=environment, check=True, timeout=120)

    return run


def test_the_python_runs(run):
    program = "".join(blocks("README.md", "python"))
    assert "plait.load(" in program
    run(sys.executable, program)


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_runs(run, command):
    if example := re.fullmatch(r"(plait \w+) .*#.* (make example-[\w-]+)", command):
        # It needs a pretrained model, which the target beside it exports.
        run("bash", f"python -m {example[1]} --help")
        command = example[2]
    # One of make's targets is this very test.
    run("bash", re.sub("^make", f"make --dry-run --directory '{ROOT}'", command))


def test_every_target_that_the_docs_name_exists():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    named = {name for page in pages for name in re.findall(r"`make ([a-z0-9-]+)", page.read_text())}
    targets = set(re.findall(r"^([a-z0-9-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE))
    assert "test" in named
    assert named <= targets
