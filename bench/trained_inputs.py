"""Seeded inputs of a usual size, for the trained models of sound, images and text."""

from collections.abc import Callable

import numpy as np

from bench.networks import Arrays


def _noise(name: str, *shape: int) -> Arrays:
    return {name: np.random.default_rng(0).standard_normal(shape, np.float32)}


def _ids(low: int, high: int, count: int) -> np.typing.NDArray[np.int64]:
    return np.random.default_rng(count).integers(low, high, (1, count))


def _t5() -> Arrays:
    tokens = _ids(3, 32_000, 128)
    return {
        "input_ids": tokens,
        "attention_mask": np.ones_like(tokens),
        "decoder_input_ids": _ids(3, 32_000, 32),
    }


def _piper() -> Arrays:
    """60 phonemes, with a pause mark after each. The first and last scales switch its noise off."""
    phonemes = _ids(14, 60, 121)
    phonemes[:, 1::2] = 0
    return {
        "input": phonemes,
        "input_lengths": np.array([phonemes.size]),
        "scales": np.array([0, 1, 0], np.float32),
    }


def _kokoro() -> Arrays:
    """Noise stands for a voice."""
    style = _noise("style", 1, 256)["style"] / 10
    return {
        "input_ids": np.pad(_ids(43, 69, 30), [(0, 0), (1, 1)]),
        "style": style,
        "speed": np.array([1], np.float32),
    }


TRAINED_INPUTS: dict[str, Callable[[], Arrays]] = {
    "whisper_encoder": lambda: _noise("input_features", 1, 80, 3000),
    "wav2vec2": lambda: _noise("input_values", 1, 5 * 16_000),
    "detr": lambda: _noise("pixel_values", 1, 3, 480, 640),
    "t5_small": _t5,
    "piper": _piper,
    "kokoro": _kokoro,
}
