"""Running programs as a user would, who knows nothing of the checkout, and reading what they link."""

import os
import re
import subprocess

FINDS_ORT = "import ctypes; print(bool(ctypes.CDLL('libonnxruntime.so.1').OrtGetApiBase))"


def run(*command, cwd=None, **variables):
    """Gives the command's output, and fails the test unless it succeeds."""
    inherited = {name: x for name, x in os.environ.items() if name not in {"PYTHONPATH", "LD_LIBRARY_PATH"}}
    environment = inherited | {name: str(value) for name, value in variables.items()}
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=3600)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def exported(library):
    """Without a function's arguments, and with a class's name for its tables."""
    names = run("nm", "--dynamic", "--defined-only", "--demangle", "--just-symbols", library).splitlines()
    return {re.sub(r"^[a-z ]+ for |\(.*", "", name) for name in names}


def needed(binary):
    return set(re.findall(r"\(NEEDED\).*\[(.*)\]", run("readelf", "--dynamic", binary)))


def is_runtime(library):
    """True for the C and C++ runtimes, which every Linux has."""
    return re.match(r"(ld-linux[\w-]*|lib(c|m|dl|pthread|gcc_s|stdc\+\+))\.so", library) is not None
