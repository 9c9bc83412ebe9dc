"""Models that are run in a loop, each run taking the state that the last one gave."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from bench.networks import Arrays

if TYPE_CHECKING:
    import plait

# Maps a model's inputs to all its outputs, in order.
Session = Callable[[Arrays], list[NDArray[Any]]]
Loop = Callable[[Session, Arrays], NDArray[Any]]
StateLoop = Callable[["plait.Model", Arrays], NDArray[Any]]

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


def _grows(name: str) -> bool:
    """An encoder's keys and values stay as they are."""
    return name.startswith("past_key_values") and "encoder" not in name


def decode(session: Session, inputs: Arrays, count: int = DECODED_TOKENS) -> NDArray[Any]:
    """The scores of each greedy token that follows the prompt in `inputs`, whose caches are empty."""
    caches = [name for name in inputs if _grows(name)]
    scores = []
    for _ in range(count):
        logits, *present = session(inputs)
        scores.append(logits[:, -1])
        inputs = inputs | dict(zip(caches, present, strict=True))
        inputs["input_ids"] = scores[-1].argmax(axis=-1, keepdims=True)
        if "position_ids" in inputs:
            inputs["attention_mask"] = np.pad(inputs["attention_mask"], [(0, 0), (0, 1)], constant_values=1)
            inputs["position_ids"] = inputs["position_ids"][:, -1:] + 1
    return np.stack(scores, axis=1)


def decode_with_state(model: "plait.Model", inputs: Arrays, count: int = DECODED_TOKENS) -> NDArray[Any]:
    """The same, with a new State, which keeps the caches and fills in the mask and the positions."""
    state = model.state()
    fed = {name: inputs[name] for name in inputs if name == "input_ids" or "encoder" in name}
    scores = []
    for _ in range(count):
        scores.append(model.run(fed, state=state)["logits"][:, -1])
        fed["input_ids"] = scores[-1].argmax(axis=-1, keepdims=True)
    return np.stack(scores, axis=1)
