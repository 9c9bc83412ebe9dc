"""The examples that need no download do what they say."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image

ROOT = Path(__file__).parents[2]
DIGITS = ROOT / "examples/digits"


def test_demo_model_is_small_and_its_sample_is_a_seven():
    assert (DIGITS / "digits.onnx").stat().st_size < 200_000
    pixels = np.asarray(Image.open(DIGITS / "sample.png"), dtype=np.float32) / 255
    session = onnxruntime.InferenceSession(DIGITS / "digits.onnx")
    (probabilities,) = session.run(None, {"image": pixels.reshape(1, 1, 8, 8)})
    assert (DIGITS / "labels.txt").read_text().splitlines()[probabilities.argmax()] == "seven"


def test_python_example_classifies_the_sample():
    output = subprocess.check_output([sys.executable, ROOT / "examples/load_and_run.py"], text=True)
    assert output.startswith("digit 7,")
