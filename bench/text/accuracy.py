"""How closely plait follows onnxruntime in float32, and how much each loses at 4 bits."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer

import plait
from bench.networks import Arrays
from bench.text.models import FLOAT32, INT4, SMALL, obtain
from bench.text.runtimes import load_plait

QUESTION = "<|im_start|>user\nWhy is the sky blue? Explain in detail.<|im_end|>\n<|im_start|>assistant\n"
GREEDY_TOKENS = 64


@dataclass(frozen=True)
class Accuracy:
    same_tokens: int  # How many of the float32 model's greedy tokens agree before the first that differs.
    plait_divergence: float
    onnxruntime_divergence: float


def _session(build: Path, threads: int) -> Any:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(build / "model.onnx", options, providers=["CPUExecutionProvider"])


def _first_inputs(session: Any, ids: list[int]) -> Arrays:
    caches = {
        entry.name: np.zeros((1, entry.shape[1], 0, 64), np.float32)
        for entry in session.get_inputs()
        if entry.name.startswith("past")
    }
    return {"input_ids": np.array([ids]), "attention_mask": np.ones((1, len(ids)), np.int64), **caches}


def _greedy(session: Any, prompt: list[int]) -> list[int]:
    feeds = _first_inputs(session, prompt)
    pasts = [name for name in feeds if name.startswith("past")]
    wanted = ["logits", *(name.replace("past_key_values", "present") for name in pasts)]
    tokens: list[int] = []
    while len(tokens) < GREEDY_TOKENS:
        logits, *caches = session.run(wanted, feeds)
        tokens.append(int(logits[0, -1].argmax()))
        feeds = dict(zip(pasts, caches, strict=True))
        feeds["input_ids"] = np.array([tokens[-1:]])
        feeds["attention_mask"] = np.ones((1, len(prompt) + len(tokens)), np.int64)
    return tokens


def _log_probabilities(logits: NDArray[Any]) -> NDArray[Any]:
    shifted = logits.astype(np.float64) - logits.max(axis=-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True)))


def _divergence(exact: NDArray[Any], rounded: NDArray[Any]) -> float:
    """The Kullback-Leibler divergence of two sets of logits, in the mean over positions."""
    p, q = _log_probabilities(exact), _log_probabilities(rounded)
    return float((np.exp(p) * (p - q)).sum(axis=-1).mean())


def measure_accuracy(folder: Path, threads: int) -> Accuracy:
    """The divergences are taken over the question and the float32 model's answer."""
    exact, rounded = obtain(folder, SMALL, FLOAT32), obtain(folder, SMALL, INT4)
    prompt = Tokenizer.from_file(exact / "tokenizer.json").compile().encode(QUESTION).ids
    session = _session(exact, threads)
    expected = _greedy(session, prompt)
    found = load_plait(exact, threads, len(prompt) + GREEDY_TOKENS)(prompt, GREEDY_TOKENS)
    agreement = [a == b for a, b in zip(expected, found, strict=True)]

    feeds = _first_inputs(session, prompt + expected)
    (reference,) = session.run(["logits"], feeds)
    ours = plait.load(rounded / "model.onnx", threads=threads).run(feeds)["logits"]
    (theirs,) = _session(rounded, threads).run(["logits"], feeds)
    return Accuracy(
        [*agreement, False].index(False), _divergence(reference, ours), _divergence(reference, theirs)
    )
