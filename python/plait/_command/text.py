"""`plait run FOLDER --text ...`, which needs the folder's tokenizer."""

import io
import json
import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import plait
import plait.text
from plait._command.words import UsageError, Words, call_native
from plait.text._choice import Kind, choose_any_model, kind_of
from plait.text._encoder import TextEncoder
from plait.text._folder import Folder, open_folder
from plait.text._terminal import note, printable

_MOST_TOKENS = 256
_SHOWN = 10


def _print_json(**fields: object) -> None:
    print(json.dumps(fields), flush=True)


def _generate(model: plait.text.LanguageModel, text: str, as_json: bool) -> None:
    if model._templates.get("default"):
        stream = model.chat([{"role": "user", "content": text}], max_tokens=_MOST_TOKENS)
    else:
        stream = model.generate(text, max_tokens=_MOST_TOKENS)
    if as_json:
        _print_json(text=text, answer="".join(stream), finish_reason=stream.finish_reason)
        return
    for piece in stream:
        print(printable(piece), end="", flush=True)
    print()
    if stream.finish_reason == "length":
        note(f"the answer was cut off after {stream.generated_tokens} tokens; plait chat has --max-tokens")


def _embed(model: plait.text.EmbeddingModel, texts: list[str], words: Words) -> None:
    vectors = model.embed(texts)
    for text, vector in zip(texts, vectors, strict=True):
        if words.has("--json"):
            _print_json(text=text, embedding=vector.tolist())
        else:
            first = " ".join(f"{value:.6g}" for value in vector[:_SHOWN])
            print(f"embedding: float32 {len(vector)}: {first}{' ...' if len(vector) > _SHOWN else ''}")
    if (output := words.last("--output")) is not None:
        target = Path(output).resolve()
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            np.save(draft := Path(folder, "draft.npy"), vectors)
            os.replace(draft, target)


def _tag(
    encoder: TextEncoder, ids: Sequence[int], scores: np.ndarray, labels: dict[str, str]
) -> list[dict[str, object]]:
    chances = np.exp(scores - scores.max(-1, keepdims=True))
    chances /= chances.sum(-1, keepdims=True)
    tags: list[dict[str, object]] = [
        {
            "token": encoder.tokenizer.id_to_token(id_),
            "label": labels.get(str(best)),
            "probability": float(row[best]),
        }
        for id_, row, best in zip(ids, chances, chances.argmax(-1), strict=False)
        if encoder.tokenizer.decode([id_])  # which special tokens give none of
    ]
    return [tag for tag in tags if tag["label"] != "O"]


def _encode_and_run(folder: Folder, file: str, texts: Sequence[str | tuple[str, str]], words: Words) -> None:
    encoder = TextEncoder(folder, file)
    tokens = encoder.encode(texts)
    if any(len(each.ids) == encoder.length for each in tokens):
        note(f"the model reads only the first {encoder.length} tokens of a text")
    root = folder.fetched_root(file, ["config.json"])
    model = plait.load(root / file, **words.load_options())
    padded = encoder.padded(tokens)
    inputs = {each.name: padded[each.name] for each in model.inputs if each.name in padded}
    config = folder.read_json(folder.nearest("config.json", file))
    if "TokenClassification" in str(config.get("architectures")) and not words.has("--top", "--output"):
        words.allow_only(["--json"], "to the labels of tokens")
        scores = next(iter(model.run(inputs).values()))
        for text, each, rows in zip(texts, tokens, scores, strict=True):
            tags = _tag(encoder, each.ids, rows, config.get("id2label") or {})
            lines = [printable(f"  {tag['probability']:.4f}  {tag['label']}  {tag['token']}") for tag in tags]
            _print_json(text=text, tokens=tags) if words.has("--json") else print(
                "\n".join(lines) or "  none"
            )
        return
    del model
    with tempfile.TemporaryDirectory() as temporary:
        np.savez(archive := f"{temporary}/tokens.npz", allow_pickle=False, **inputs)
        words.drop("--file", None)
        words.items[:0] = [("--file", file), (None, str(root)), (None, archive)]
        call_native(words.arguments())


def run(words: Words) -> None:
    texts, seconds, given = words.values("--text"), words.values("--pair"), words.values(None)
    words.drop("--text", "--pair")
    if len(given) != 1 or words.has("--input") or not texts:
        raise UsageError("--text takes one model and no other input. Put a text of several words in quotes")
    if seconds and len(texts) not in (1, len(seconds)):
        raise UsageError(f"there are {len(seconds)} of --pair for {len(texts)} of --text")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    folder, named = open_folder(given[0])
    file, kind = choose_any_model(folder, words.last("--file") or named), kind_of(folder)
    if kind is Kind.OTHER:
        pairs = [(texts[number % len(texts)], second) for number, second in enumerate(seconds)]
        return _encode_and_run(folder, file, pairs or texts, words)
    if seconds:
        raise UsageError(f"--pair does not apply to {kind.value}")
    words.allow_only(["--json", "--output"] if kind is Kind.EMBEDDING else ["--json"], f"to {kind.value}")
    if not (words.last("--output") or ".npy").lower().endswith(".npy"):
        raise UsageError("--output saves embeddings as .npy; --json prints them")
    model = plait.text.load(given[0], file, **words.load_options())
    if isinstance(model, plait.text.EmbeddingModel):
        return _embed(model, texts, words)
    for text in texts:
        _generate(model, text, words.has("--json"))
