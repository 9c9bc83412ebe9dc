"""Runs build/plait in a folder of the test's own."""

import json
import subprocess
from pathlib import Path

import pytest

from graphs import ROOT


class Command:
    def __call__(self, *arguments, status=0):
        command = [ROOT / "build" / "plait", *map(str, arguments)]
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
    return Command()
