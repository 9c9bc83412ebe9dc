"""Text to ids and back."""

import tokenizers
from tokenizers import CompiledTokenizer

from plait._errors import InputError, ModelError
from plait.text._folder import Folder

_INCOMPLETE = "\N{REPLACEMENT CHARACTER}"


def read_tokenizer(folder: Folder, model: str) -> tuple[tokenizers.Tokenizer, CompiledTokenizer]:
    """Both the editable form and the one that encodes."""
    name = folder.nearest("tokenizer.json", model)
    if name is None:
        raise ModelError(f"{folder.label} has no tokenizer.json; copy it there from the original model")
    try:
        tokenizer = tokenizers.Tokenizer.from_str(folder.read_text(name))
        # A file may keep these from training, and they would pad or cut a prompt.
        tokenizer.padding = tokenizer.truncation = None
        return tokenizer, tokenizer.compile()
    except ValueError as error:
        raise ModelError(f"{folder.label}: cannot read {name}: {error}") from None


def require_unicode(text: str) -> None:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InputError(f"the text is not valid Unicode: {error}") from None


def encode(tokenizer: CompiledTokenizer, text: str, *, add_special_tokens: bool = False) -> list[int]:
    require_unicode(text)
    return tokenizer.encode(text, add_special_tokens=add_special_tokens).ids


def encode_prompt(tokenizer: CompiledTokenizer, text: str, first_token: str | None) -> list[int]:
    """Adds the token that the model expects at the start, unless the text begins with it."""
    has_it = first_token is not None and text.startswith(first_token)
    return encode(tokenizer, text, add_special_tokens=not has_it)


class Detokenizer:
    """Turns ids into text as they arrive. Special tokens give none."""

    def __init__(self, tokenizer: CompiledTokenizer) -> None:
        self._tokenizer = tokenizer
        # Many tokenizers drop the space at the start of a text, so each piece is decoded after a letter.
        self._letter = encode(tokenizer, "a")
        self._letter_length = len(tokenizer.decode(self._letter))
        self._waiting: list[int] = []

    @property
    def is_waiting(self) -> bool:
        """Whether the last id ended in the middle of a character."""
        return bool(self._waiting)

    def add(self, id_: int) -> str:
        self._waiting.append(id_)
        text = self._decode()
        if text.endswith(_INCOMPLETE):
            return ""
        self._waiting.clear()
        return text

    def finish(self) -> str:
        """What is left, without a character that was never completed."""
        text = self._decode().rstrip(_INCOMPLETE)
        self._waiting.clear()
        return text

    def _decode(self) -> str:
        return self._tokenizer.decode(self._letter + self._waiting)[self._letter_length :]
