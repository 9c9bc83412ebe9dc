"""Turning texts into vectors, in batches of similar length."""

from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

import plait
from plait import _core
from plait._errors import InputError, UnsupportedError
from plait.text._encoder import TextEncoder, Tokens
from plait.text._folder import Folder
from plait.text._pooling import Vectors, read_pooling

# With more tokens than this, a batch's tensors leave the cache, and sharing weights gains nothing more.
_BATCH_TOKENS = 1024
# Reading every weight, and planning for a new shape, take a run about as long as this many tokens do.
RUN_COST = 12
_POOLED = "sentence_embedding"


def batches(lengths: Sequence[int]) -> Iterator[list[int]]:
    """The positions of the texts, in groups. A text starts a new group where joining would cost more."""
    batch: list[int] = []
    for position in sorted(range(len(lengths)), key=lengths.__getitem__):
        length = lengths[position]
        padding = sum(length - lengths[each] for each in batch)
        if batch and ((len(batch) + 1) * length > _BATCH_TOKENS or padding > RUN_COST):
            yield batch
            batch = []
        batch.append(position)
    if batch:
        yield batch


class EmbeddingModel:
    """A sentence-transformers folder, from `plait.text.load`. Threads may share it.

    Attributes:
        context: The most tokens of a text. As in sentence-transformers, a longer one is cut.
        file: The ONNX file that was chosen, relative to the folder.
        tokenizer: The folder's `tokenizers.CompiledTokenizer`.
    """

    def __init__(
        self, folder: Folder, file: str, context: int | None, pooling: str | None, options: dict[str, Any]
    ) -> None:
        self.file, self._label = file, folder.label
        self._pooling = read_pooling(folder, pooling)
        self._encoder = TextEncoder(folder, file, self._pooling.length)
        self._encoder.length = min(self._encoder.length, context or self._encoder.length)
        self.context, self.tokenizer = self._encoder.length, self._encoder.tokenizer
        self._model = plait.load(folder.model_path(file), **options)
        self._inputs = [each.name for each in self._model.inputs]
        outputs = [each.name for each in self._model.outputs]
        self._is_pooled = bool(self._pooling.other_modules)
        if self._is_pooled and (_POOLED not in outputs or pooling):
            raise UnsupportedError(
                f"{folder.label} also has the modules {self._pooling.other_modules}, which {file} must then "
                f"apply, in an output '{_POOLED}'. Export it so: optimum-cli export onnx --model NAME FOLDER"
            )
        self._output = _POOLED if self._is_pooled else outputs[0]
        # Without a mask padding counts as text, and a scale that is taken at run time spans the whole batch.
        self._may_batch = "attention_mask" in self._inputs and not any(
            each.op.startswith("DynamicQuantize") for each in self._model.placement()
        )

    def embed(self, texts: str | Sequence[str]) -> Vectors:
        """A row of float32 for each text; or, for one string, just its vector."""
        if isinstance(texts, str):
            vector: Vectors = self.embed([texts])[0]
            return vector
        tokens = self._tokenize(texts)
        return self._embed_tokens(tokens, None) if tokens else self.embed(["a"])[:0]

    def _tokenize(self, texts: Sequence[str]) -> list[Tokens]:
        try:
            listed = list(texts)
        except TypeError:
            raise InputError(f"the texts are a {type(texts).__name__}; expected a list of strings") from None
        for number, text in enumerate(listed):
            if not isinstance(text, str):
                raise InputError(f"text {number} is a {type(text).__name__}, not a string")
        prompted = (self._pooling.prompt + text for text in listed)
        return self._encoder.encode(
            [text.lower() if self._pooling.lowers_case else text for text in prompted]
        )

    def _embed_tokens(self, texts: Sequence[Tokens], cancel: _core.Flag | None) -> Vectors:
        lengths = [len(each.ids) for each in texts]
        vectors: list[Any] = [None] * len(texts)
        for batch in batches(lengths) if self._may_batch else ([each] for each in range(len(texts))):
            padded = self._encoder.padded([texts[position] for position in batch])
            inputs = {name: padded[name] for name in self._inputs if name in padded}
            results = self._model._native.run(inputs, None, cancel)[self._output].astype(
                np.float32, copy=False
            )
            if results.ndim != (2 if self._is_pooled else 3):
                raise UnsupportedError(
                    f"output '{self._output}' has shape {results.shape}, so it is no embedding"
                )
            for position, result in zip(batch, results, strict=True):
                vectors[position] = (
                    result if self._is_pooled else self._pooling.apply(result[: lengths[position]])
                )
        return np.stack(vectors)[:, : self._pooling.dimensions]

    def _refuse_to_generate(self, *arguments: Any, **keywords: Any) -> NoReturn:
        """An embedding model has no such method but to say so."""
        raise InputError(f"{self._label} is an embedding model, which generates no text; see embed")

    generate = chat = generate_ids = encode_chat = _refuse_to_generate

    def __repr__(self) -> str:
        return f"<plait.text.EmbeddingModel {self._label} ({self.file}), context {self.context}>"
