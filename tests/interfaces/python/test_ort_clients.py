"""Unmodified third-party programs give the same answers on plait as on onnxruntime."""

import json
import subprocess
import sys

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from bench.samples import SPEECH

# What each program does after it has set `answer`: it tells which runtimes' libraries it has loaded.
REPORT = """
import json
maps = open("/proc/self/maps").read()
print(json.dumps([answer, [name for name in ("libplait", "onnxruntime_pybind11_state") if name in maps]]))
"""


def on_both(folder, program, *arguments):
    """The answers with plait and with onnxruntime. Each run must have had the one runtime alone."""
    (folder / "program.py").write_text(program + REPORT)
    answers = []
    for runner, library in ((["-m", "plait.ort"], "libplait"), ([], "onnxruntime_pybind11_state")):
        command = [sys.executable, *runner, folder / "program.py", *arguments]
        result = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert result.returncode == 0, result.stderr
        answer, libraries = json.loads(result.stdout)
        assert libraries == [library]
        answers.append(answer)
    return answers


def test_rapidocr_reads_the_same_text(tmp_path):
    lines = ["Platform 4 closes at 23:15", "Tickets cost 12.50", "Mind the gap"]
    image = Image.new("RGB", (640, 480), "white")
    for row, line in enumerate(lines):
        ImageDraw.Draw(image).text((40, 60 + 130 * row), line, "black", ImageFont.load_default(40))
    image.save(tmp_path / "sign.png")
    program = """
import sys
from rapidocr_onnxruntime import RapidOCR
answer = [(box, text, float(score)) for box, text, score in RapidOCR()(sys.argv[1])[0]]
"""
    ours, theirs = (list(zip(*x, strict=True)) for x in on_both(tmp_path, program, tmp_path / "sign.png"))
    assert ours[:2] == theirs[:2]
    np.testing.assert_allclose(ours[2], theirs[2], atol=1e-4)
    # The model was trained mostly on Chinese, and often drops spaces.
    assert [text.replace(" ", "") for text in ours[1]] == [line.replace(" ", "") for line in lines]


def test_faster_whisper_finds_the_same_speech(tmp_path):
    program = """
import sys
import numpy as np
from faster_whisper import decode_audio
from faster_whisper.vad import get_speech_timestamps, get_vad_model
sentence = decode_audio(sys.argv[1])
audio = np.concatenate([sentence, np.zeros(4 * 16000, np.float32), sentence])
chances = get_vad_model()(audio[: len(audio) // 512 * 512].copy())
answer = get_speech_timestamps(audio), chances.ravel().tolist()
"""
    ours, theirs = on_both(tmp_path, program, SPEECH)
    first, second = ours[0]
    assert second["start"] - first["end"] > 2 * 16000
    assert ours[0] == theirs[0]
    np.testing.assert_allclose(ours[1], theirs[1], atol=1e-4)
