"""Keeps compiled programs out of the user's cache, and chooses the kernels' variant."""

import pytest

from gpu_problems import VARIANTS


@pytest.fixture(scope="session")
def shared_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("programs")


@pytest.fixture(autouse=True)
def _cache(shared_cache, monkeypatch):
    monkeypatch.setenv("PLAIT_CACHE_DIR", str(shared_cache))


@pytest.fixture(params=VARIANTS)
def variant(request, monkeypatch):
    monkeypatch.setenv("PLAIT_OPENCL_VARIANT", request.param)
    return request.param
