"""The wheel in dist/, and pip's own build of the last commit, each in a new virtual environment."""

import json
import re
import shlex
import sys
import venv
import zipfile
from pathlib import Path

import numpy as np
import nvidia.cuda_nvrtc
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from installing import FINDS_ORT, exported, is_runtime, needed, run

from bench.serve.processes import started
from graphs import DIGITS, ROOT, relative_error
from serving import ask

SENTENCE = np.array([[101, 1037, 4937, 2003, 5777, 1012, 102]])
TOKENS = {"input_ids": SENTENCE, "attention_mask": SENTENCE * 0 + 1, "token_type_ids": SENTENCE * 0}
EMBED = """
import sys, numpy, plait
assert plait.__file__.startswith(sys.prefix)
numpy.savez("python.npz", **plait.load(sys.argv[1]).run(dict(numpy.load("tokens.npz"))))
"""


def pip(programs, *arguments):
    return run(sys.executable, "-m", "pip", "--python", programs / "python", *arguments)


def install(folder, requirement):
    """Gives the folder of the new environment's programs."""
    venv.create(folder, symlinks=True)
    pip(folder / "bin", "install", requirement)
    return folder / "bin"


@pytest.fixture(scope="module")
def wheel():
    (path,) = (ROOT / "dist").glob("*.whl")
    return path


@pytest.fixture(scope="module")
def from_wheel(wheel, tmp_path_factory):
    return install(tmp_path_factory.mktemp("wheel"), wheel)


@pytest.fixture(scope="module")
def from_git(tmp_path_factory):
    return install(tmp_path_factory.mktemp("git"), f"git+{ROOT.as_uri()}")


@pytest.fixture(params=["from_wheel", "from_git"])
def programs(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def package(from_wheel):
    (path,) = from_wheel.parent.glob("lib/*/site-packages/plait")
    return path


@pytest.fixture(autouse=True)
def outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_runs_minilm(programs, **variables):
    model = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    (expected,) = onnxruntime.InferenceSession(model).run(None, TOKENS)
    np.savez("tokens.npz", **TOKENS)
    run(programs / "python", "-c", EMBED, model, **variables)
    run(programs / "plait", "run", model, "--input", "tokens.npz", "--output", "command.npz", **variables)
    for name in ("python.npz", "command.npz"):
        assert relative_error(np.load(name)["last_hidden_state"], expected) < 1e-5


def test_the_package_and_the_command_run_a_real_model(programs):
    assert_runs_minilm(programs)


def test_only_numpy_comes_along(programs):
    versions = {item["name"]: item["version"] for item in json.loads(pip(programs, "list", "--format=json"))}
    assert versions.keys() == {"numpy", "plait"}
    assert run(programs / "plait", "--version") == f"plait {versions['plait']}\n"


def test_nvrtc_is_found_where_pip_puts_it(from_wheel, package):
    Path("driver.c").write_text(
        "int cuDriverGetVersion(int* version) { *version = 12040; return 0; } void cuGetErrorName(void) {}"
    )
    run("cc", "-shared", "driver.c", "-o", "libcuda.so.1")
    (package.parent / "nvidia").symlink_to(Path(nvidia.cuda_nvrtc.__path__[0]).parent)
    program = "import plait.ort; print(plait.ort.get_device(), open('/proc/self/maps').read())"
    said = run(from_wheel / "python", "-c", program, LD_LIBRARY_PATH=Path.cwd())
    assert said.startswith("GPU")
    assert "nvidia/cuda_nvrtc/lib/libnvrtc.so.12" in said


def test_types_reach_a_type_checker(programs):
    Path("client.py").write_text("import plait\nreveal_type(plait.load('net.onnx').metadata)\n")
    verdict = run(
        sys.executable, "-m", "mypy", "--strict", "--python-executable", programs / "python", "client.py"
    )
    assert "dict[str,str]" in verdict.replace("builtins.", "").replace(" ", "")


def test_every_public_name_has_a_docstring(programs):
    program = "import plait; print([name for name in plait.__all__ if not getattr(plait, name).__doc__])"
    assert run(programs / "python", "-c", program) == "[]\n"


def test_the_wheel_is_small_and_has_stubs_but_no_headers(wheel):
    assert "manylinux" in wheel.name
    assert wheel.stat().st_size < 10_000_000
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    assert {
        "plait/py.typed",
        "plait/_core.pyi",
        "plait/ort/_redirect/onnxruntime.egg-info/PKG-INFO",
    } <= names
    assert not [name for name in names if name.endswith((".h", ".hpp", ".a", ".pyc"))]


def test_the_wheel_has_the_licence_of_each_library_in_it(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        texts = {Path(name).stem: archive.read(name).decode() for name in names if "/third-party/" in name}
        (record,) = (archive.read(name).decode() for name in names if name.endswith("/RECORD"))
    compiled_in = "hwy protozero fmt nlohmann dlpack opencl cli11 nanobind robin-map".split()
    bundled = [Path(name).name.split("-")[0] for name in names if re.search(r"\.libs/.", name)]
    assert {"libstb", "libzip"} <= set(bundled)
    for library in compiled_in + bundled:
        package = {"libcrypto": "libssl", "libz": "zlib"}.get(library, library)
        assert any(package in name and "copyright" in text.lower() for name, text in texts.items()), library
    assert "TERMS AND CONDITIONS" in texts["Apache-2.0"]
    assert "Permission is hereby granted" in texts["robin-map"]
    assert all(name in record for name in names if not name.endswith("/"))


def test_the_redirect_passes_for_an_installed_onnxruntime(programs):
    Path("client.py").write_text(
        "import importlib.metadata, onnxruntime\n"
        "print(onnxruntime.__version__, importlib.metadata.version('onnxruntime'))\n"
    )
    assert run(programs / "python", "-m", "plait.ort", "client.py").split() == [onnxruntime.__version__] * 2


def test_the_package_has_a_libonnxruntime_that_works(programs):
    library = run(programs / "plait", "ort-run", "--path").strip()
    script = f"""
import ctypes, glob, importlib.util
folders = [*importlib.util.find_spec("onnxruntime").submodule_search_locations]
folders += importlib.import_module("onnxruntime").__path__
paths = ["{library}", *(glob.glob(folder + "/capi/libonnxruntime.so*")[0] for folder in folders)]
print(len({{ctypes.CDLL(path).OrtGetApiBase() for path in reversed(paths)}}))
"""
    assert run(programs / "python", "-m", "plait.ort", "-c", script) == "1\n"
    assert run(programs / "plait", "ort-run", programs / "python", "-c", FINDS_ORT) == "True\n"


def test_chat_says_what_to_install_and_works_with_that(wheel, tmp_path):
    programs = install(tmp_path / "environment", wheel)
    command = [programs / "plait", "chat", ROOT / "tests/models/language/llama", "--max-tokens", "16"]
    script = f"echo Hi | {shlex.join(map(str, command))}"
    assert "pip install 'plait[text]'" in run("sh", "-c", f"{script} 2>&1 || true")
    pip(programs, "install", f"{wheel}[text]")
    assert run("sh", "-c", script).strip()


def test_serve_says_what_to_install_and_works_with_that(wheel, tmp_path):
    programs = install(tmp_path / "environment", wheel)
    command = [programs / "plait", "serve", DIGITS / "digits.onnx", "--port", "0"]
    assert "pip install 'plait[serve]'" in run("sh", "-c", f"{shlex.join(map(str, command))} 2>&1 || true")
    pip(programs, "install", f"{wheel}[serve]")
    with started(command) as server:
        assert ask(server, "/v2/models/digits/ready") == (200, {"name": "digits", "ready": True})


def test_the_wheel_exports_only_its_own_symbols(package):
    (module,) = package.glob("_core.*.so")
    assert exported(module) == {"PyInit__core"}
    names = exported(package / "libplait.so")
    assert {"plait_load", "plait::load"} <= names
    assert {name for name in names if not name.startswith(("plait_", "plait::"))} == set()


def test_an_import_loads_no_library_but_those_of_the_core(package):
    libraries = set().union(*map(needed, package.glob("*.so")))
    # auditwheel adds a hash to the name of a library that it copies in.
    others = {name.split("-")[0] for name in libraries if not is_runtime(name)}
    assert others == {"libplait.so", "libre2", "libutf8proc"}


def test_the_wheel_runs_without_the_build_packages_or_an_opencl_loader(from_wheel, tmp_path):
    # The loader looks here first, and gives up on a name at an empty file.
    unloadable = {name for name in needed(ROOT / "build" / "plait") if not is_runtime(name)}
    assert any(name.startswith("libzip") for name in unloadable)
    for name in unloadable | {"libOpenCL.so", "libOpenCL.so.1", "libhwy.so.1", "libfmt.so.9"}:
        (tmp_path / name).touch()

    assert_runs_minilm(from_wheel, LD_LIBRARY_PATH=tmp_path)
    command = ["run", DIGITS / "digits.onnx", "--input", DIGITS / "sample.png", "--top", "1", "--json"]
    assert json.loads(run(from_wheel / "plait", *command, LD_LIBRARY_PATH=tmp_path))["top"][0]["index"] == 7
    devices = json.loads(run(from_wheel / "plait", "devices", "--json", LD_LIBRARY_PATH=tmp_path))
    assert [device["name"] for device in devices] == ["cpu"]


def test_the_wheel_and_onnxruntime_import_in_either_order(package):
    script = Path(__file__).with_name("import_orders.py")
    orders = run(sys.executable, script, "plait", "onnxruntime", PYTHONPATH=package.parent)
    assert orders == "plait onnxruntime\nonnxruntime plait\n"
