"""libonnxruntime.so's table, and the ways in which `plait ort-run` gets it into a program."""

import ctypes
import json
import re
import subprocess
import sys
from pathlib import Path

import onnxruntime
import pytest

from bench.samples import SPEECH
from graphs import ROOT

PLAIT = ROOT / "build/plait"
LIBRARY = ROOT / "build/ort/libonnxruntime.so.1"
(REAL,) = Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so.*")
SLOTS = re.findall(r"(?:^|\) )([A-Z_]+)\((\w+)", (ROOT / "ort/slots.def").read_text(), re.MULTILINE)
POSITIONS = {name: position for position, (_, name) in enumerate(SLOTS)}
Pointer, Pointers = ctypes.c_void_p, ctypes.POINTER(ctypes.c_void_p)
NOT_IMPLEMENTED, INVALID_ARGUMENT = 9, 2


class Api:
    def __init__(self, path, version=32):
        entry = ctypes.CDLL(str(path)).OrtGetApiBase
        entry.restype = Pointers
        self.table = ctypes.CFUNCTYPE(Pointers, ctypes.c_uint32)(entry()[0])(version)
        self.version = ctypes.CFUNCTYPE(ctypes.c_char_p)(entry()[1])().decode()

    def call(self, name, *arguments, result=Pointer):
        return ctypes.CFUNCTYPE(result, *[Pointer] * len(arguments))(self.table[POSITIONS[name]])(*arguments)

    def read(self, status):
        code = self.call("GetErrorCode", status, result=ctypes.c_int)
        message = self.call("GetErrorMessage", status, result=ctypes.c_char_p).decode()
        self.call("ReleaseStatus", status)
        return code, message


def test_every_version_up_to_the_real_librarys_is_served():
    assert Api(LIBRARY).version == Api(REAL).version
    for version in range(1, 35):
        assert bool(Api(LIBRARY, version).table) == bool(Api(REAL, version).table)


def test_the_table_is_as_long_as_the_real_one_and_has_no_null():
    assert all(Api(LIBRARY).table[: len(SLOTS)])
    # Padding follows the real table.
    assert Api(REAL).table[: len(SLOTS) + 1].index(None) == len(SLOTS)


@pytest.mark.parametrize("library", [LIBRARY, REAL], ids=["plait", "onnxruntime"])
def test_the_slots_that_no_header_here_has_lie_where_the_real_library_has_them(library):
    api, options, result = Api(library), Pointer(), ctypes.c_int(-1)
    api.call("CreateSessionOptions", ctypes.addressof(options))
    api.call("DisableMemPattern", options)
    api.call("SetSessionExecutionMode", options, 1)
    for name, expected in (("GetMemPatternEnabled", 0), ("GetSessionExecutionMode", 1)):
        assert api.call(name, options, ctypes.addressof(result)) is None
        assert result.value == expected
    api.call("ReleaseSessionOptions", options)
    assert api.call("GetModelPackageApi")


def test_a_missing_slot_gives_its_own_name():
    api = Api(LIBRARY)
    missing = [name for kind, name in SLOTS if kind == "MISSING"]
    assert "CreateCustomOpDomain" in missing
    for name in missing:
        assert api.read(api.call(name)) == (NOT_IMPLEMENTED, f"plait does not implement onnxruntime's {name}")
    first = ctypes.cast(api.call("GetCompileApi"), Pointers)[0]
    assert "GetCompileApi" in api.read(ctypes.CFUNCTYPE(Pointer)(first)())[1]


def test_null_arguments_are_refused():
    api = Api(LIBRARY)
    for name in (name for kind, name in SLOTS if kind == "CHECKED"):
        code, message = api.read(api.call(name, *[None] * 10))
        assert code == INVALID_ARGUMENT
        assert re.fullmatch(rf"{name}: argument \d is null", message)


def test_the_library_exports_only_its_entry_points():
    symbols = subprocess.check_output(["nm", "--dynamic", "--defined-only", LIBRARY], text=True)
    assert re.findall(r" [^A] (\w+)", symbols) == [
        "OrtGetApiBase",
        "OrtSessionOptionsAppendExecutionProvider_CPU",
    ]


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def shared_library(path, source, *flags):
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", path, *flags], input=source, text=True, check=True
    )


def test_libraries_get_it_whatever_name_and_version_they_were_linked_to(tmp_path):
    needs = {
        "libonnxruntime.so.1.16.3": "1.16.3",
        "libonnxruntime.so": "1.28.2",
        "libonnxruntime-0a1b2c3d.so.1": "1.24.2",
    }
    for index, (name, version) in enumerate(needs.items()):
        (tmp_path / "map").write_text(f"VERS_{version} {{ OrtGetApiBase; }};")
        linking = [f"-Wl,-soname,{name},--version-script={tmp_path}/map"]
        shared_library(tmp_path / name, "void* OrtGetApiBase(void) { return 0; }", *linking)
        source = "void* OrtGetApiBase(void); int has_api(void) { return OrtGetApiBase() != 0; }"
        linking = ["-xnone", tmp_path / name, f"-Wl,--disable-new-dtags,-rpath,{tmp_path}"]
        shared_library(tmp_path / f"client{index}.so", source, *linking)
    (tmp_path / "libonnxruntime.so").unlink()
    script = "import ctypes; print([ctypes.CDLL(f'./client{i}.so').has_api() for i in range(3)])"
    result = run(PLAIT, "ort-run", sys.executable, "-c", script, cwd=tmp_path)
    assert (result.stdout, result.stderr) == ("[1, 1, 1]\n", "")


def test_a_path_from_the_environment_or_the_program_itself_leads_to_it():
    script = f"""
import ctypes, os
paths = [os.environ["ORT_DYLIB_PATH"], os.environ["ORT_LIB_PATH"], "{REAL}", "libonnxruntime.so"]
print(len({{ctypes.CDLL(path)._handle for path in paths}}), "{REAL}" in open("/proc/self/maps").read())
"""
    assert run(PLAIT, "ort-run", "--", sys.executable, "-c", script).stdout == "1 False\n"


def test_a_program_with_much_static_thread_local_storage_still_starts(tmp_path):
    source = "__thread char room[8000]; int main() { return room[5] + 3; }"
    shared_library(tmp_path / "libroom.so", source, "-ftls-model=initial-exec")
    subprocess.run(["cc", tmp_path / "libroom.so", "-o", tmp_path / "program"], check=True)
    assert run(PLAIT, "ort-run", tmp_path / "program").returncode == 3


def test_the_command_passes_flags_on_and_explains_itself():
    assert run(PLAIT, "ort-run", "echo", "--path", "-h").stdout == "--path -h\n"
    assert run(PLAIT, "ort-run", "--path").stdout == f"{LIBRARY.resolve()}\n"
    assert "PROGRAM" in run(PLAIT, "ort-run", "--help").stdout
    assert run(PLAIT, "ort-run").returncode == 2
    result = run(PLAIT, "ort-run", "no-such-program")
    assert (result.returncode, "cannot run 'no-such-program'" in result.stderr) == (127, True)


VOICE_DETECTOR = """
import importlib.util, json, pathlib, sys, wave
import numpy as np
import sherpa_onnx

with wave.open(sys.argv[1]) as file:
    sentence = np.frombuffer(file.readframes(file.getnframes()), np.int16).astype(np.float32) / 32768
config = sherpa_onnx.VadModelConfig()
package = pathlib.Path(importlib.util.find_spec("silero_vad").origin).parent
config.silero_vad.model = str(package / "data/silero_vad.onnx")
detector = sherpa_onnx.VoiceActivityDetector(config, buffer_size_in_seconds=60)
audio = np.concatenate([sentence, np.zeros(4 * 16000, np.float32), sentence])
for start in range(0, len(audio), 512):
    detector.accept_waveform(audio[start : start + 512])
detector.flush()
speech = []
while not detector.empty():
    speech.append([detector.front.start, len(detector.front.samples)])
    detector.pop()
maps = open("/proc/self/maps").read()
print(json.dumps([speech, "libplait.so" in maps, "sherpa_onnx/lib/libonnxruntime" in maps]))
"""


def test_sherpa_onnx_finds_the_same_speech():
    results = [
        run(*runner, sys.executable, "-c", VOICE_DETECTOR, SPEECH) for runner in ([PLAIT, "ort-run"], [])
    ]
    assert [result.stderr for result in results] == ["", ""]
    (ours, *our_libraries), (theirs, *their_libraries) = (json.loads(result.stdout) for result in results)
    assert (our_libraries, their_libraries) == ([True, False], [False, True])
    assert ours == theirs
    assert len(ours) == 2
