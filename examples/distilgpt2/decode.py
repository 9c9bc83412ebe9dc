"""Decodes greedy tokens with distilgpt2 and its key-value cache, and compares them with those of onnxruntime
and PyTorch. `make example-distilgpt2` exports the model and runs this script.
"""

import argparse
import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer

import plait

LAYERS, HEADS, HEAD_SIZE = 6, 12, 64
CACHES = [f"past_key_values.{layer}.{part}" for layer in range(LAYERS) for part in ("key", "value")]

Run = Callable[[dict[str, NDArray[Any]]], list[NDArray[Any]]]


def greedy_tokens(run: Run, prompt: list[int]) -> Iterator[int]:
    """The first run takes the whole prompt and empty caches; each later one, a single token."""
    caches = [np.zeros((1, HEADS, 0, HEAD_SIZE), dtype=np.float32)] * len(CACHES)
    new, total = prompt, len(prompt)
    while True:
        inputs: dict[str, NDArray[Any]] = {
            "input_ids": np.array([new]),
            "attention_mask": np.ones((1, total), dtype=np.int64),
            "position_ids": np.arange(total - len(new), total)[np.newaxis],
        }
        logits, *caches = run(inputs | dict(zip(CACHES, caches, strict=True)))
        new, total = [int(logits[0, -1].argmax())], total + 1
        yield new[0]


def decode(name: str, run: Run, prompt: list[int], count: int) -> list[int]:
    start = time.perf_counter()
    tokens = list(islice(greedy_tokens(run, prompt), count))
    print(f"{name}: {1e3 * (time.perf_counter() - start) / count:.1f} ms a token")
    return tokens


def main() -> None:
    parser = argparse.ArgumentParser(description="Decode with distilgpt2 in plait and in onnxruntime.")
    parser.add_argument("path", type=Path, metavar="FILE.onnx", help="from export.py")
    path = parser.parse_args().path
    record = json.loads(path.with_suffix(".json").read_text())
    prompt, count = record["prompt"], len(record["pytorch"])

    model = plait.load(path)
    found = decode("plait", lambda inputs: list(model.run(inputs).values()), prompt, count)
    session = onnxruntime.InferenceSession(path)
    from_onnxruntime = decode("onnxruntime", lambda inputs: session.run(None, inputs), prompt, count)

    tokenizer = Tokenizer.from_file(str(path.with_suffix(".tokenizer"))).compile()
    print(f"\n{tokenizer.decode(prompt + found)}\n")
    for name, expected in [("onnxruntime", from_onnxruntime), ("PyTorch", record["pytorch"])]:
        if found != expected:
            sys.exit(f"plait gives the tokens {found}, but {name} gives {expected}")
    print(f"plait, onnxruntime and PyTorch give the same {count} tokens.")


if __name__ == "__main__":
    main()
