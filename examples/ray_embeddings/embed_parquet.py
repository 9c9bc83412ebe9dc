"""Embeds the column "sentence" of a Parquet file with Xenova/all-MiniLM-L6-v2, a model on Hugging Face.

    pip install 'plait[ray]' huggingface_hub tokenizers
    python examples/ray_embeddings/embed_parquet.py sentences.parquet embeddings/ --actors 4 --cpus 2

It joins the cluster that RAY_ADDRESS names, or else starts Ray on this machine. Only this process needs the
model's files: Ray ships the model and the tokenizer to the actors.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import ray.data
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import plait
import plait.ray

REPOSITORY = "Xenova/all-MiniLM-L6-v2"


class Embedder(plait.ray.Predictor):
    """Adds the column "embedding": the direction of the sum of the tokens' states."""

    def __init__(self, model: plait.Model, tokenizer_json: str) -> None:
        super().__init__(model)
        description = Tokenizer.from_str(tokenizer_json)
        description.padding = None  # The file pads everything to 128 tokens.
        self.tokenizer = description.compile()

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        rows = [list(self.tokenizer.encode(str(sentence)).ids) for sentence in batch["sentence"]]
        lengths = np.array([len(row) for row in rows])
        mask = (np.arange(lengths.max()) < lengths[:, np.newaxis]).astype(np.int64)
        ids = np.zeros_like(mask)
        ids[mask == 1] = np.concatenate(rows)
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(mask)}
        sums = (self.model.run(inputs)["last_hidden_state"] * mask[..., np.newaxis].astype(bool)).sum(axis=1)
        return {**batch, "embedding": sums / np.linalg.norm(sums, axis=1, keepdims=True)}


def download() -> Path:
    """The folder that then holds the repository's model and tokenizer."""
    hf_hub_download(REPOSITORY, "onnx/model.onnx")
    return Path(hf_hub_download(REPOSITORY, "tokenizer.json")).parent


def read(folder: Path) -> tuple[plait.Model, str]:
    """Embedder's arguments."""
    return plait.load(folder / "onnx/model.onnx"), (folder / "tokenizer.json").read_text("utf-8")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Embeds the sentences of a Parquet file.")
    parser.add_argument("source", help="a Parquet file or folder with the column 'sentence'")
    parser.add_argument("target", help="the folder to write to")
    parser.add_argument("--actors", type=int, default=2, help="the most that run at once")
    parser.add_argument("--cpus", type=int, default=1, help="for each actor")
    parser.add_argument("--files", type=Path, help="a copy of the repository, in place of a download")
    options = parser.parse_args(arguments)

    embedded = ray.data.read_parquet(options.source).map_batches(
        Embedder,
        fn_constructor_args=read(options.files or download()),
        batch_size=32,
        compute=ray.data.ActorPoolStrategy(min_size=1, max_size=options.actors),
        num_cpus=options.cpus,
    )
    embedded.write_parquet(options.target)


if __name__ == "__main__":
    main()
