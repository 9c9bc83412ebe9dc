"""Loads the demo's model and classifies an image.

After `make test`: PYTHONPATH=build/python .venv/bin/python examples/load_and_run.py
"""

from pathlib import Path

import numpy as np
from PIL import Image

import plait

folder = Path(__file__).parent / "digits"
model = plait.load(folder / "digits.onnx")

pixels = np.asarray(Image.open(folder / "sample.png"), dtype=np.float32) / 255
probabilities = model.run({"image": pixels.reshape(1, 1, 8, 8)})["probabilities"][0]
print(f"digit {probabilities.argmax()}, probability {probabilities.max():.3f}")
