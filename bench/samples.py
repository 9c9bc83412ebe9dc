"""Real models and real inputs, read from the packages that ship them. The tests use them too."""

import wave
from importlib import metadata
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

# From Debian's pocketsphinx-testdata: LibriVox's reading of Sense and Sensibility, at 16 kHz.
SPEECH = Path("/usr/share/pocketsphinx/test/data/librivox/sense_and_sensibility_01_austen_64kb-0880.wav")
SPEECH_RATE = 16000

PACKAGED = {
    "ocr_detector": ("rapidocr-onnxruntime", "rapidocr_onnxruntime/models/ch_PP-OCRv4_det_infer.onnx"),
    "ocr_classifier": (
        "rapidocr-onnxruntime",
        "rapidocr_onnxruntime/models/ch_ppocr_mobile_v2.0_cls_infer.onnx",
    ),
    "ocr_recogniser": ("rapidocr-onnxruntime", "rapidocr_onnxruntime/models/ch_PP-OCRv4_rec_infer.onnx"),
    "silero_vad": ("silero-vad", "silero_vad/data/silero_vad.onnx"),
    "silero_vad_16k": ("silero-vad", "silero_vad/data/silero_vad_16k_op15.onnx"),
    "silero_vad_lstm": ("silero-vad", "silero_vad/data/silero_vad_16k_sequence.onnx"),
    "page": ("scikit-image", "skimage/data/page.png"),
}


def packaged(name: str) -> Path:
    """Finds a file without importing its package, whose dependencies are not installed."""
    package, path = PACKAGED[name]
    return Path(str(metadata.distribution(package).locate_file(path)))


def page() -> Image.Image:
    """A photograph of a printed page: a heading, a paragraph and a line of code."""
    return Image.open(packaged("page")).convert("RGB")


def heading() -> Image.Image:
    return page().crop((2, 10, 298, 36))


def ocr_input(images: list[Image.Image], width: int, height: int) -> NDArray[np.float32]:
    """A batch as all three of PaddleOCR's models take it."""
    pixels = np.stack(
        [np.asarray(image.resize((width, height), Image.Resampling.BILINEAR)) for image in images]
    )
    return np.ascontiguousarray(pixels.transpose(0, 3, 1, 2) / 127.5 - 1, dtype=np.float32)


def speech(silent_seconds: int = 0) -> NDArray[np.float32]:
    """Three seconds of a voice, with silence before and after."""
    with wave.open(str(SPEECH)) as recording:
        samples = np.frombuffer(recording.readframes(recording.getnframes()), dtype="<i2")
    return np.pad(samples / 32768, silent_seconds * SPEECH_RATE).astype(np.float32)


def speech_frames(samples: NDArray[np.float32], step: int = 512) -> NDArray[np.float32]:
    """Rows as Silero VAD takes them: `step` new samples after the last eighth of the row before."""
    context = step // 8
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(samples, (context, 0)), context + step)
    return np.ascontiguousarray(windows[::step])
