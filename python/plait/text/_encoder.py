"""From texts to the inputs of an encoder, such as BERT."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tokenizers
from numpy.typing import NDArray

from plait._errors import InputError, ModelError
from plait.text._folder import Folder
from plait.text._tokenizer import read_tokenizer, require_unicode

# transformers writes 1e30 as the length of a tokenizer that has none.
_NO_LENGTH = 2**30
_USUAL_LENGTH = 512


class Tokens(NamedTuple):
    ids: list[int]
    types: list[int]


class TextEncoder:
    """Special tokens that are typed in a text stay text. A text of more than `length` tokens is cut."""

    def __init__(self, folder: Folder, model: str, length: int | None = None) -> None:
        _, self.tokenizer = read_tokenizer(folder, model)
        config = folder.read_json(folder.nearest("config.json", model))
        stated = folder.read_json(folder.nearest("tokenizer_config.json", model)).get("model_max_length")
        lengths = [length] if length else [stated, config.get("max_position_embeddings")]
        if not all(isinstance(each, int | float | None) for each in lengths):
            raise ModelError(f"{folder.label}: the longest length of a text is {lengths}; expected a number")
        self.length = min(
            (int(each) for each in lengths if each and each < _NO_LENGTH), default=_USUAL_LENGTH
        )
        # Models of RoBERTa's kind count positions by the ids that are not this one.
        self._padding = (
            padding if isinstance(padding := config.get("pad_token_id"), int) and padding > 0 else 0
        )

    def encode(self, texts: Sequence[str | tuple[str, str]]) -> list[Tokens]:
        for text in texts:
            require_unicode(text if isinstance(text, str) else "".join(text))
        cut = tokenizers.Truncation(self.length)
        # One at a time, since the tokenizer's own threads would compete with the model's.
        encodings = (
            self.tokenizer.encode(text, encode_special_tokens=True, truncation=cut) for text in texts
        )
        return [Tokens(each.ids, each.type_ids) for each in encodings]

    def padded(self, batch: Sequence[Tokens]) -> dict[str, NDArray[Any]]:
        """All that an encoder may take, by the usual names."""
        lengths = np.array([len(tokens.ids) for tokens in batch])
        if not lengths.all():
            raise InputError("a text has no tokens")
        positions = np.arange(lengths.max())
        mask = positions < lengths[:, None]
        ids, types = np.full(mask.shape, self._padding), np.zeros(mask.shape, np.int64)
        ids[mask] = [id_ for tokens in batch for id_ in tokens.ids]
        types[mask] = [kind for tokens in batch for kind in tokens.types]
        return {
            "input_ids": ids,
            "token_type_ids": types,
            "attention_mask": mask.astype(np.int64),
            "position_ids": positions * mask,
        }
