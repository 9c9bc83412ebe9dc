"""Loads the example plug-in, and copies of the mock one: see mock/mock_plugin.cpp."""

import itertools
import shutil

import pytest

import plait
from graphs import ROOT

numbers = itertools.count(5000)


@pytest.fixture
def example():
    path = ROOT / "build" / "plugins" / "libplait_example.so"
    plait.load_plugin(path)
    return path


@pytest.fixture
def mock_file(tmp_path):
    def copy(habit, name=None, type_id=None):
        number = next(numbers)
        path = tmp_path / f"{name or habit + str(number)}.{type_id or number}.{habit}.so"
        return shutil.copy(ROOT / "build" / "tests" / "plugins" / "libmock_plugin.so", path)

    return copy


@pytest.fixture
def mock(mock_file):
    """Loads a plug-in with that habit, and returns its device's name."""

    def load(habit):
        path = mock_file(habit)
        plait.load_plugin(path)
        return path.name.split(".")[0]

    return load
