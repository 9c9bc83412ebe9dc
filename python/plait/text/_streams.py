"""The iterators that a generation returns, and its stop strings."""

from abc import abstractmethod
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Literal, TypeVar

from plait import _core
from plait.text._tokenizer import Detokenizer

Item = TypeVar("Item", int, str)


class StopStrings:
    """Passes text on, up to the first stop string. Text that may be the start of one is held back."""

    def __init__(self, stops: Sequence[str]) -> None:
        self._stops = stops
        self._longest = max(map(len, stops), default=0)
        self._held = ""
        self.found = False

    def add(self, piece: str, *, is_last: bool) -> str:
        text = self._held + piece
        if starts := [start for stop in self._stops if (start := text.find(stop)) >= 0]:
            self.found, self._held = True, ""
            return text[: min(starts)]
        tails = () if is_last else range(max(0, len(text) - self._longest), len(text))
        cut = next((at for at in tails if any(stop.startswith(text[at:]) for stop in self._stops)), len(text))
        self._held = text[cut:]
        return text[:cut]


class Stream(Iterator[Item]):
    """A generation under way, as an iterator of pieces of text or of ids. One thread at a time may read it.

    Closing it, leaving its `with` block or dropping it ends the generation.

    Attributes:
        finish_reason: "stop" after an end-of-text id or a stop string, and "length" at `max_tokens` or the
            end of the context. It is None until then, and stays so if the stream is closed early.
        prompt_tokens: The length of the prompt.
        generated_tokens: How many tokens the model has added so far, not counting an end-of-text id.
    """

    def __init__(
        self,
        generation: _core.Generation,
        prompt_tokens: int,
        detokenizer: Detokenizer,
        stops: Sequence[str],
    ) -> None:
        self.finish_reason: Literal["stop", "length"] | None = None
        self.prompt_tokens = prompt_tokens
        self.generated_tokens = 0
        self._generation = generation
        self._detokenizer = detokenizer
        self._stops = StopStrings(stops)
        self._ready: deque[Item] = deque()
        self._is_open = True

    @property
    def reused_tokens(self) -> int:
        """How many tokens of the prompt came from the cache of an earlier generation."""
        return self._generation.reused()

    def __next__(self) -> Item:
        while self._is_open and not self._ready:
            self._step()
        if not self._ready:
            raise StopIteration
        return self._ready.popleft()

    def close(self) -> None:
        """Ends the generation, and leaves its cache for later ones."""
        self._end()
        self._ready.clear()

    def __enter__(self) -> "Stream[Item]":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _end(self) -> None:
        self._is_open = False
        self._generation.close()

    def _step(self) -> None:
        id_ = self._generation.next()
        if not self._is_open:
            return  # Another thread closed the stream meanwhile.
        if id_ is not None:
            self.generated_tokens += 1
        text = self._detokenizer.finish() if id_ is None else self._detokenizer.add(id_)
        self._accept(id_, text, self._stops.add(text, is_last=id_ is None))
        if self._stops.found or id_ is None:
            ran_out = not self._stops.found and self._generation.finish() == "length"
            self.finish_reason = "length" if ran_out else "stop"
            self._end()

    @abstractmethod
    def _accept(self, id_: int | None, text: str, released: str) -> None:
        """Takes an id or None at the end, the text that it completes, and the text no longer held back."""


class TextStream(Stream[str]):
    def _accept(self, id_: int | None, text: str, released: str) -> None:
        if released:
            self._ready.append(released)


class IdStream(Stream[int]):
    """With stop strings, an id is given only once all of its text is known to come before them."""

    def __init__(
        self,
        generation: _core.Generation,
        prompt_tokens: int,
        detokenizer: Detokenizer,
        stops: Sequence[str],
    ) -> None:
        super().__init__(generation, prompt_tokens, detokenizer, stops)
        self._has_stops = bool(stops)
        self._in_character: list[int] = []  # The ids of a character that is not complete yet.
        self._held: deque[tuple[int, int]] = deque()  # Each id, and where its text ends.
        self._decoded_length = self._released_length = 0

    def _accept(self, id_: int | None, text: str, released: str) -> None:
        if id_ is not None:
            self._in_character.append(id_)
        self._decoded_length += len(text)
        self._released_length += len(released)
        if not (self._has_stops and self._detokenizer.is_waiting):
            self._held.extend((each, self._decoded_length) for each in self._in_character)
            self._in_character.clear()
        while self._held and self._held[0][1] <= self._released_length:
            self._ready.append(self._held.popleft()[0])
