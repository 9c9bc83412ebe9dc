"""The progress bar is drawn on terminals only, and leaves nothing behind."""

import contextlib
import os
import pty
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from graphs import DIGITS, ROOT

CLEAR = "\r\033[K"
FOLDER = ["run", DIGITS / "digits.onnx", "--input", "images", "--top", "1"]
BENCH = ["bench", DIGITS / "digits.onnx", "--repeat", "4", "--clients", "2"]


@pytest.fixture(autouse=True)
def images(plait):
    Path("images").mkdir()
    for name in "abc":
        shutil.copy(DIGITS / "sample.png", f"images/{name}.png")


def on_terminal(arguments, kind="xterm"):
    """All that the command writes to a terminal."""
    ours, theirs = pty.openpty()
    command = [ROOT / "build" / "plait", *arguments]
    written = b""
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": kind}):
        os.close(theirs)
        # Reading fails once the command has closed its end.
        with contextlib.suppress(OSError):
            while piece := os.read(ours, 4096):
                written += piece
    os.close(ours)
    return written.decode().replace("\r\n", "\n")


def left_on_screen(written):
    return "\n".join(line.split(CLEAR)[-1] for line in written.split("\n"))


def test_a_folder_counts_its_images_between_its_results(plait):
    written = on_terminal(FOLDER)
    bars = re.findall(r"\[(#*)\.*\] (\d)/3 images", written)
    assert bars == [("", "0"), ("#" * 10, "1"), ("#" * 20, "2")]
    piped = plait(*FOLDER)
    assert left_on_screen(written) == piped.stderr + piped.stdout


def test_an_error_gets_a_line_of_its_own():
    Path("images/b.png").write_bytes((DIGITS / "sample.png").read_bytes()[:50])
    assert "\nplait: images/b.png" in left_on_screen(on_terminal(FOLDER))


def test_a_benchmark_counts_the_runs_of_all_clients():
    written = on_terminal(BENCH)
    assert "] 0/8 runs" in written
    assert "/8 runs" not in left_on_screen(written)


@pytest.mark.parametrize("arguments", [FOLDER, BENCH])
def test_pipes_and_dumb_terminals_get_no_bar(plait, arguments):
    piped = plait(*arguments)
    for written in (piped.stdout + piped.stderr, on_terminal(arguments, "dumb")):
        assert str(arguments[1]) in written or "images/c.png" in written
        assert "\033" not in written
