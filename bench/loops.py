"""Models that are run in a loop, each run taking the state that the last one gave."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.networks import Arrays

# Maps a model's inputs to all its outputs, in order.
Session = Callable[[Arrays], list[NDArray[Any]]]
Loop = Callable[[Session, Arrays], NDArray[Any]]

# More than the 32 plans that plait remembers, so that each token's shape is new to it in every repeat too.
DECODED_TOKENS = 40


def stream_speech(session: Session, inputs: Arrays) -> NDArray[Any]:
    """Silero VAD's chance of speech in each of `inputs["input"]`, a batch of frames for each moment."""
    state = inputs["state"]
    chances = []
    for frames in inputs["input"]:
        chance, state = session(inputs | {"input": frames, "state": state})
        chances.append(chance)
    return np.stack(chances)


def decode(session: Session, inputs: Arrays, count: int = DECODED_TOKENS) -> NDArray[Any]:
    """The scores of each greedy token that follows the prompt in `inputs`, whose caches are empty."""
    caches = [name for name in inputs if name.startswith("past_key_values")]
    scores = []
    for _ in range(count):
        logits, *present = session(inputs)
        scores.append(logits[:, -1])
        inputs = dict(zip(caches, present, strict=True)) | {
            "input_ids": scores[-1].argmax(axis=-1, keepdims=True),
            "attention_mask": np.pad(inputs["attention_mask"], [(0, 0), (0, 1)], constant_values=1),
            "position_ids": inputs["position_ids"][:, -1:] + 1,
        }
    return np.stack(scores, axis=1)
