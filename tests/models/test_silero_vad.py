"""Silero VAD, from the silero-vad package, on a recorded voice between two seconds of silence."""

import numpy as np
import onnxruntime
import pytest

import plait
from bench.loops import stream_speech
from bench.samples import SPEECH_RATE, packaged, speech, speech_frames

SILENT_FRAMES = 25  # At each end, safely within the second.
THRESHOLD = 0.5  # The package's own.


def sessions(name, **options):
    model = plait.load(packaged(name), **options)
    session = onnxruntime.InferenceSession(packaged(name))
    return lambda inputs: list(model.run(inputs).values()), lambda inputs: session.run(None, inputs)


def assert_hears_the_voice(chances):
    assert chances[:SILENT_FRAMES].max() < THRESHOLD
    assert chances[-SILENT_FRAMES:].max() < THRESHOLD
    assert (chances > THRESHOLD).sum() > 60


@pytest.mark.parametrize(
    ("name", "rate", "optimize"),
    [
        ("silero_vad", 16000, True),
        ("silero_vad", 8000, True),
        ("silero_vad", 16000, False),
        ("silero_vad_16k", 16000, True),
    ],
)
def test_a_stream_agrees_with_onnxruntime(name, rate, optimize):
    samples = speech(silent_seconds=1)[:: SPEECH_RATE // rate]
    frames = speech_frames(samples, step=512 * rate // SPEECH_RATE)
    inputs = {
        "input": np.stack([frames, frames / 4], axis=1),
        "state": np.zeros((2, 2, 128), np.float32),
        "sr": np.array(rate),
    }
    found, expected = (stream_speech(session, inputs) for session in sessions(name, optimize=optimize))
    np.testing.assert_allclose(found, expected, atol=1e-4)
    assert_hears_the_voice(found[:, 0, 0])


@pytest.mark.parametrize("optimize", [True, False])
def test_a_whole_recording_through_the_lstm_agrees_with_onnxruntime(optimize):
    state = np.zeros((1, 1, 128), np.float32)
    inputs = {"input": speech_frames(speech(silent_seconds=1)), "h": state, "c": state}
    found, expected = (session(inputs) for session in sessions("silero_vad_lstm", optimize=optimize))
    for pair in zip(found, expected, strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-4, atol=1e-4)
    assert_hears_the_voice(found[0])


def test_a_state_carries_the_stream():
    frames, rate = speech_frames(speech(silent_seconds=1))[:, None], np.array(SPEECH_RATE)
    _, peer = sessions("silero_vad")
    expected = stream_speech(peer, {"input": frames, "state": np.zeros((2, 1, 128), np.float32), "sr": rate})
    model = plait.load(packaged("silero_vad"))
    state = model.state(carry={"stateN": "state"})
    found = [model.run({"input": frame, "sr": rate}, state=state)["output"] for frame in frames]
    np.testing.assert_allclose(found, expected, atol=1e-4)
