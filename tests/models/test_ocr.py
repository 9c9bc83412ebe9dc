"""PaddleOCR's three models, from the rapidocr-onnxruntime package, on a photograph of a printed page."""

import functools
import itertools

import numpy as np
import onnxruntime
import pytest

import plait
from bench.samples import heading, ocr_input, packaged, page
from graphs import relative_error


@functools.cache
def load(name):
    return plait.load(packaged(name))


def run(name, batch):
    """plait's output, once it has agreed with onnxruntime's, and with its own on one thread."""
    (found,) = load(name).run({"x": batch}).values()
    (expected,) = onnxruntime.InferenceSession(packaged(name)).run(None, {"x": batch})
    assert relative_error(found, expected) < 1e-4
    (alone,) = plait.load(packaged(name), threads=1).run({"x": batch}).values()
    assert alone.tobytes() == found.tobytes()
    return found


@pytest.mark.parametrize(("width", "height"), [(768, 384), (416, 224)])
def test_detector_finds_the_heading_and_not_the_gap_beside_it(width, height):
    text = run("ocr_detector", ocr_input([page()], width, height))[0, 0] > 0.3
    row = text[height * 22 // 191]
    assert row[width // 20 : width * 7 // 10].all()
    assert not row[width * 17 // 20 :].any()


def test_classifier_tells_which_way_up_a_line_is():
    word = heading().crop((0, 0, 150, 26))
    chances = run("ocr_classifier", ocr_input([word, word.rotate(180)], 192, 48))
    assert chances.argmax(axis=1).tolist() == [0, 1]


@pytest.mark.parametrize("width", [320, 547])
def test_recogniser_reads_the_heading(width):
    alphabet = ["", *load("ocr_recogniser").metadata["character"].splitlines(), " "]
    best = run("ocr_recogniser", ocr_input([heading()] * 2, width, 48)).argmax(axis=-1)
    assert "".join(alphabet[index] for index, _ in itertools.groupby(best[1])) == "Region-based segmentation"


def test_reference_kernels_agree_too():
    batch = {"x": ocr_input([heading()], 192, 48)}
    (found,) = plait.load(packaged("ocr_classifier"), optimize=False).run(batch).values()
    np.testing.assert_allclose(found, run("ocr_classifier", batch["x"]), atol=1e-5)
