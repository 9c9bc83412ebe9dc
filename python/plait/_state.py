"""The tensors that go from one run of a model to the next."""

from numbers import Integral
from typing import NoReturn

from plait import _core
from plait._errors import InputError


def token_count(name: str, value: int) -> int:
    """As the native side takes it, which checks its range."""
    if not isinstance(value, Integral) or abs(int(value)) >= 2**63:
        raise InputError(f"{name} is {value!r}; it must be a number of tokens")
    return int(value)


class State:
    """A key-value cache, or a recurrent model's memory, from `Model.state`.

    It serves one call at a time. A run that fails or is stopped leaves it as it was.
    """

    def __init__(self, native: _core.State) -> None:
        self._native = native

    @property
    def length(self) -> int:
        """The tokens that it has seen; or, for a model that takes none, the runs."""
        return self._native.length()

    @property
    def is_in_place(self) -> bool:
        """True if its caches stay where they are, so that a step copies none and plans nothing."""
        return self._native.is_in_place()

    def rewind(self, length: int) -> None:
        """Keeps only the first `length` tokens. Without a cache, that can only be all of them or none."""
        self._native.rewind(token_count("the length", length))

    def clone(self) -> "State":
        """A copy that goes its own way."""
        return State(self._native.clone())

    __copy__ = clone

    def __deepcopy__(self, memo: object) -> "State":
        return self.clone()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a plait.State belongs to one loaded model, and cannot be pickled")

    def __repr__(self) -> str:
        return f"<plait.State of length {self.length}>"
