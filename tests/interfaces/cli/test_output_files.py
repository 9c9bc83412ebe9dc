"""A file that the command writes is replaced whole or not at all."""

import json
import os
import resource
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

from graphs import ROOT, encode

FILL = encode("(int64[1] size) => (float[n] y) { y = ConstantOfShape(size) }")
FLAGS = pytest.mark.parametrize("flag", ["--output", "--trace"])


def start(flag, size, **options):
    """Starts a run that is to replace out/file."""
    Path("net.onnx").write_bytes(FILL)
    np.save("size.npy", [size])
    Path("out").mkdir(exist_ok=True)
    Path("out/file").write_text("old")
    command = [ROOT / "build" / "plait", "run", "net.onnx", "--input", "size.npy", flag, "out/file"]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, **options)


def allow_100_bytes():
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


@FLAGS
def test_a_full_disk_leaves_the_old_file_and_nothing_else(plait, flag):
    # Python ignores SIGXFSZ, and so does this child. A write then fails as it does on a full disk.
    process = start(flag, 1000, preexec_fn=allow_100_bytes, restore_signals=False)
    message = process.communicate(timeout=120)[1]
    assert process.returncode == 1
    assert "out/file: " in message
    assert "File too large" in message
    assert (os.listdir("out"), Path("out/file").read_text()) == (["file"], "old")


@FLAGS
def test_being_killed_in_mid_write_leaves_the_old_file(plait, flag):
    process = start(flag, 1000, preexec_fn=allow_100_bytes)
    process.communicate(timeout=120)
    assert (process.returncode, Path("out/file").read_text()) == (-signal.SIGXFSZ, "old")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_in_mid_write_leaves_the_old_file_and_nothing_else(plait, number):
    size = 20_000_000
    for _ in range(20):  # On a busy machine, the signal may come too late.
        process = start("--output", size, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
        while len(os.listdir("out")) == 1 and process.poll() is None:
            pass
        process.send_signal(number)
        process.communicate(timeout=120)
        assert os.listdir("out") == ["file"]
        if Path("out/file").read_bytes() == b"old":
            break
        assert np.load("out/file")["y"].shape == (size,)
    assert (process.returncode, Path("out/file").read_bytes()[:10]) == (-number, b"old")


@FLAGS
def test_a_link_stays_and_its_target_keeps_its_permissions(plait, flag):
    Path("out").mkdir()
    Path("target").touch(0o600)
    Path("out/file").symlink_to("../target")
    assert start(flag, 3).communicate(timeout=120)[1] == ""
    assert Path("out/file").is_symlink()
    assert Path("target").stat().st_mode & 0o777 == 0o600
    assert np.load("target")["y"].size if flag == "--output" else json.loads(Path("target").read_text())


@pytest.mark.parametrize(("path", "cause"), [("absent/out.npz", "No such file"), (".", "is a folder")])
def test_a_wrong_path_is_refused_before_any_work(plait, path, cause):
    message = plait("run", "absent.onnx", "--output", path, status=1).stderr
    assert message.startswith(f"plait: {path}: ")
    assert cause in message
