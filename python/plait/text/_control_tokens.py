"""Keeps a message from speaking with the chat template's voice: control tokens typed in it stay text.

Before the template runs, a secret mark replaces the first character of each control token in a message. So
the control tokens that are whole afterwards are the template's own. Those are replaced by secret names, the
marked characters are put back, and the text goes through a twin of the tokenizer that knows the control
tokens only by those names. It is encoded in one piece, so the rest is split as the tokenizer would split it.
"""

import json
import re
import secrets
from collections.abc import Iterable, Mapping
from typing import Any

from tokenizers import CompiledTokenizer, Tokenizer

from plait.text._tokenizer import encode

# A marked character is this number and its code point. Digits pass unchanged through a template's filters.
_MARK = str(10**23 + secrets.randbelow(9 * 10**23))
_MARKED = re.compile(_MARK + "([0-9]{7})")
_BRACKETED = re.compile(r"[<\[].+[>\]]\s*")
_BARS = ("|", "\N{FULLWIDTH VERTICAL LINE}")
# A model writes these in its answers, and templates look for them there to drop old reasoning.
_REASONING_TAGS = ("<think>", "</think>")


class ControlTokens:
    """The added tokens that structure a conversation.

    Tokenizers flag only some of them as special. The others are told from ordinary added words, such as runs
    of spaces and HTML tags, by having the form <|name|> or by standing in the template.
    """

    def __init__(self, editable: Tokenizer, tokenizer: CompiledTokenizer, mentions: Iterable[str]) -> None:
        self._editable, self._tokenizer = editable, tokenizer
        self._twin: CompiledTokenizer | None = None
        mentioned = "\n".join(mentions)

        def looks_like_one(text: str) -> bool:
            is_structural = text in mentioned or any(bar in text for bar in _BARS)
            return is_structural and _BRACKETED.fullmatch(text) is not None

        self._secret_names = {
            token.content: f"<{_MARK}:{id_}>"
            for id_, token in tokenizer.added_tokens.items()
            if token.special or token.control or looks_like_one(token.content)
        }
        longest_first = sorted(self._secret_names, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, longest_first)) or "(?!)")
        bracketed = filter(_BRACKETED.fullmatch, longest_first)
        self._beginnings = {token[:end] for token in bracketed for end in range(1, len(token))}
        self._longest = max(map(len, longest_first), default=0)

    def mark(self, value: Any, allowed: tuple[str, ...] = ()) -> Any:
        """A copy of a string, or of lists and mappings of them, in which no control token is whole."""
        if isinstance(value, str):
            return self._mark_text(value, allowed)
        if isinstance(value, Mapping):
            return {self.mark(key): self.mark(item, allowed) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.mark(item, allowed) for item in value]
        return value

    def mark_message(self, message: Mapping[str, Any]) -> Any:
        return self.mark(message, _REASONING_TAGS if message.get("role") == "assistant" else ())

    def encode(self, marked: str) -> list[int]:
        """Encodes what a template made of marked messages."""
        plain = _unmark(marked)
        if plain == marked or self._pattern.findall(plain) == self._pattern.findall(marked):
            return encode(self._tokenizer, plain)
        between, tokens = self._pattern.split(marked), self._pattern.findall(marked)
        names = [*(self._secret_names[token] for token in tokens), ""]
        renamed = "".join(_unmark(text) + name for text, name in zip(between, names, strict=True))
        # Few conversations need the twin. Two threads may both build it, which is harmless and needs no lock.
        if self._twin is None:
            self._twin = self._build_twin()
        return encode(self._twin, renamed)

    def _mark_text(self, text: str, allowed: tuple[str, ...]) -> str:
        starts, position = set(), 0
        while match := self._pattern.search(text, position):
            if match[0] not in allowed:
                starts.add(match.start())
            position = match.start() + 1
        # A token could also begin at the end of this text, and go on in one that the template joins to it.
        for end in (len(text), len(text.rstrip())):
            starts.update(
                at for at in range(max(0, end - self._longest), end) if text[at:end] in self._beginnings
            )
        characters = list(text)
        for start in starts:
            characters[start] = f"{_MARK}{ord(text[start]):07}"
        return "".join(characters)

    def _build_twin(self) -> CompiledTokenizer:
        """Renaming the vocabulary too keeps the ids, and lets no merge or piece lead to a control token."""

        def rename(token: str) -> str:
            return self._secret_names.get(token, token)

        description = json.loads(self._editable.to_str())
        for token in description["added_tokens"]:
            token["content"] = rename(token["content"])
        model = description["model"]
        if isinstance(model["vocab"], dict):
            model["vocab"] = {rename(token): id_ for token, id_ in model["vocab"].items()}
        else:
            model["vocab"] = [[rename(token), score] for token, score in model["vocab"]]
        if model.get("unk_token"):
            model["unk_token"] = rename(model["unk_token"])
        if "merges" in model:
            renamed = self._secret_names.keys()
            model["merges"] = [pair for pair in model["merges"] if renamed.isdisjoint((*pair, "".join(pair)))]
        description["post_processor"] = description["role_to_token"] = None
        return Tokenizer.from_str(json.dumps(description)).compile()


def _unmark(text: str) -> str:
    return _MARKED.sub(lambda match: chr(int(match[1])), text)


def without_marks(error: Exception) -> Exception:
    """For an error that may quote a marked message."""
    return type(error)(_unmark(str(error)))
