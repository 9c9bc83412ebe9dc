"""What `cmake --install` leaves, moved elsewhere, as C and C++ programs use it."""

import subprocess
import sys

import pytest
from installing import FINDS_ORT, is_runtime, needed, run

from graphs import DIGITS, ROOT
from snippets import blocks

MODEL = DIGITS / "digits.onnx"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cmake")
    run("cmake", "--install", ROOT / "build", "--prefix", folder / "installed")
    return (folder / "installed").rename(folder / "moved")


@pytest.fixture(scope="module")
def libraries(prefix):
    (library,) = prefix.rglob("libplait.so")
    return library.parent


def build_with_pkg_config(libraries, source, program):
    flags = run("pkg-config", "--cflags", "--libs", "plait", PKG_CONFIG_PATH=libraries / "pkgconfig").split()
    compiler = ["cc", "-std=c99", "-pedantic"] if source.suffix == ".c" else ["c++", "-std=c++20"]
    run(*compiler, "-Wall", "-Werror", source, *flags, f"-Wl,-rpath,{libraries}", "-o", program)
    return program


def test_find_package_builds_the_cpp_example(prefix, tmp_path):
    (linking,) = blocks("docs/cpp.md", "cmake")
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(app CXX)\n"
        f'add_executable(app "{ROOT}/examples/load_and_run.cpp")\n{linking}'
    )
    run("cmake", "-B", "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path)
    run("cmake", "--build", "build", cwd=tmp_path)
    assert run(tmp_path / "build" / "app", MODEL).startswith("digit 3,")


def test_pkg_config_builds_the_c_example(libraries, tmp_path):
    program = build_with_pkg_config(libraries, ROOT / "examples" / "load_and_run.c", tmp_path / "app")
    assert run(program, MODEL).startswith("digit 7,")


@pytest.mark.parametrize("language", ["c", "cpp"])
def test_the_first_program_in_the_docs_runs(libraries, tmp_path, language):
    source = tmp_path / f"app.{language}"
    source.write_text(blocks("docs/cpp.md", language)[0])
    probabilities = run(build_with_pkg_config(libraries, source, tmp_path / "app"), cwd=ROOT).split()
    assert probabilities
    assert all(0 <= float(probability) <= 1 for probability in probabilities)


def test_the_command_finds_its_library(prefix):
    command = ["run", MODEL, "--input", DIGITS / "sample.png", "--labels", DIGITS / "labels.txt"]
    assert run(prefix / "bin" / "plait", *command).split()[1] == "seven"
    assert str(prefix) in run("ldd", prefix / "bin" / "plait")


def test_libonnxruntime_lies_apart_and_the_command_finds_it(prefix, libraries):
    assert {path.parent for path in prefix.rglob("libonnxruntime*")} == {libraries / "plait-ort"}
    assert run(prefix / "bin" / "plait", "ort-run", sys.executable, "-c", FINDS_ORT) == "True\n"


def test_the_library_needs_only_re2_utf8proc_and_the_runtimes(libraries):
    others = {name.split(".")[0] for name in needed(libraries / "libplait.so") if not is_runtime(name)}
    assert others == {"libre2", "libutf8proc"}


def test_a_build_names_every_package_that_it_lacks(tmp_path):
    # Every search for a header then looks in an empty folder.
    bare = [f"-DCMAKE_FIND_ROOT_PATH={tmp_path}/bare", "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY"]
    python = ["-DPLAIT_BUILD_PYTHON=ON", f"-DPython_EXECUTABLE={sys.executable}"]
    command = ["cmake", "-S", ROOT, "-B", tmp_path, "-G", "Ninja", *bare, *python]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode != 0
    named = set(result.stderr.split("apt install ")[1].splitlines()[0].split())
    assert {"libhwy-dev", "libzip-dev", "python3-dev"} <= named
    (documented,) = [block for block in blocks("docs/installing.md", "sh") if "apt install" in block]
    assert named <= set(documented.split())
