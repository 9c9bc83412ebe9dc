"""Serves sentence embeddings from Xenova/all-MiniLM-L6-v2, a model on Hugging Face.

    pip install gunicorn huggingface_hub tokenizers
    gunicorn --preload --workers 2 --bind 127.0.0.1:8000 --chdir examples/gunicorn embeddings:application
    curl --data '["A cat sleeps.", "The kitten naps."]' 127.0.0.1:8000

With --preload the model is loaded once, before the fork, and all workers share its weights. Each worker
starts a compute pool of its own; PLAIT_THREADS splits the cores between them.
"""

import json
import os
from collections.abc import Callable
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import plait

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
MOST_SENTENCES = 64

description = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
description.padding = None  # The file pads everything to 128 tokens.
tokenizer = description.compile()
model = plait.load(hf_hub_download(REPOSITORY, "onnx/model.onnx"))


def embed(sentences: list[str]) -> Any:
    """A unit vector for each sentence: the direction of the sum of its tokens' states."""
    rows = [list(tokenizer.encode(sentence).ids) for sentence in sentences]
    lengths = np.array([len(row) for row in rows])
    mask = (np.arange(lengths.max()) < lengths[:, np.newaxis]).astype(np.int64)
    ids = np.zeros_like(mask)
    ids[mask == 1] = np.concatenate(rows)
    outputs = model.run({"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(mask)})
    sums = (outputs["last_hidden_state"] * mask[..., np.newaxis]).sum(axis=1)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def parse(body: bytes) -> list[str]:
    sentences = json.loads(body)
    is_text = isinstance(sentences, list) and all(isinstance(sentence, str) for sentence in sentences)
    if not is_text or not 1 <= len(sentences) <= MOST_SENTENCES:
        raise ValueError(f"expected a JSON list of 1 to {MOST_SENTENCES} strings")
    return list(sentences)


def application(environ: dict[str, Any], start_response: Callable[..., object]) -> list[bytes]:
    reply: dict[str, Any] = {"worker": os.getpid()}
    try:
        reply["embeddings"] = embed(parse(environ["wsgi.input"].read())).tolist()
    except ValueError as error:
        reply["error"] = str(error)
    start_response(
        "400 Bad Request" if "error" in reply else "200 OK", [("Content-Type", "application/json")]
    )
    return [json.dumps(reply).encode()]


# A model that cannot run fails here, once, and not in every worker.
embed(["Ready."])
