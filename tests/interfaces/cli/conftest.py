"""Runs build/plait in a folder of the test's own."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from graphs import ROOT


class Command:
    def __init__(self, *program):
        self.program = program

    def __call__(self, *arguments, status=0):
        command = [*self.program, *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert result.returncode == status, result.stderr
        return result

    def json(self, *arguments, status=0):
        return json.loads(self(*arguments, "--json", status=status).stdout)

    def model(self, data, name="net.onnx"):
        Path(name).write_bytes(data)
        return name


@pytest.fixture
def plait(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command(ROOT / "build" / "plait")


@pytest.fixture
def package(plait, monkeypatch):
    """The Python package's command."""
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "build" / "python"))
    return Command(sys.executable, "-m", "plait")
