"""Named functions, which C, C++ and Python share, and the custom operators that build on them."""

from collections.abc import Callable
from numbers import Integral
from typing import Any, TypeVar, overload

import numpy as np

from plait import _core
from plait._arrays import dtype_named, type_number
from plait._errors import InputError
from plait._model import TensorInfo

F = TypeVar("F", bound=Callable[..., Any])


def _require_name(what: str, name: object) -> None:
    if not isinstance(name, str):
        raise InputError(f"{what} is {name!r}; it must be a str")


def _require_callable(what: str, value: object) -> None:
    if not callable(value):
        raise InputError(f"{what} is {value!r}; it must be callable")


@overload
def register(name: str, fn: F, *, override: bool = False) -> F: ...
@overload
def register(name: str, *, override: bool = False) -> Callable[[F], F]: ...
def register(name: str, fn: F | None = None, *, override: bool = False) -> F | Callable[[F], F]:
    """Makes `fn` callable by name from C, C++ and Python, and returns it. Without `fn`, this is a decorator.

    A name that is taken is an error, unless `override` is set.
    """
    _require_name("a function's name", name)

    def add(fn: F) -> F:
        _require_callable(f"the function '{name}'", fn)
        _core.register(name, fn, bool(override))
        return fn

    return add if fn is None else add(fn)


def function(name: str) -> Callable[..., Any]:
    """The function that has this name now, in whichever language it is written."""
    _require_name("a function's name", name)
    return _core.function(name)


def functions() -> list[str]:
    """The registered names, sorted. An operator's is "domain::op"."""
    return _core.functions()


def unregister(name: str) -> None:
    """Removes a function or an operator. Whoever has it already, a loaded model included, keeps it."""
    _require_name("a function's name", name)
    _core.unregister(name)


class _OpenSize:
    """A size that only a run will fix. So is any arithmetic on it, so that one rule serves loads and runs."""

    def _absorb(self, *others: object) -> "_OpenSize":
        return self

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __pow__ = __rpow__ = _absorb
    __floordiv__ = __rfloordiv__ = __truediv__ = __rtruediv__ = __mod__ = __rmod__ = _absorb
    __neg__ = __abs__ = __ceil__ = __floor__ = __round__ = _absorb

    def __repr__(self) -> str:
        return "?"


def _describe(name: str, dtype: str, shape: list[int | None] | None) -> TensorInfo:
    sizes: Any = shape and [_OpenSize() if size is None else size for size in shape]
    return TensorInfo(name, dtype_named(dtype), sizes)


def _is_pair(value: object) -> bool:
    return isinstance(value, tuple | list) and len(value) == 2 and not isinstance(value[0], tuple | list)


def _size(size: object) -> int | None:
    if isinstance(size, Integral):
        return int(size)
    if size is None or isinstance(size, _OpenSize | str):
        return None
    raise TypeError(f"{size!r} is not a size")


def _pair(output: Any) -> tuple[int, list[int | None] | None]:
    try:
        dtype, shape = output[1:] if isinstance(output, TensorInfo) else output
        if dtype is None:
            raise TypeError("None is not a type")
        return type_number(np.dtype(dtype)), None if shape is None else [_size(size) for size in shape]
    except (TypeError, ValueError) as error:
        raise InputError(f"its rule returned {output!r}; expected (dtype, shape): {error}") from None


def _freeze(attributes: dict[str, Any]) -> dict[str, Any]:
    """A tensor among the attributes is shared by all runs."""
    for value in attributes.values():
        if isinstance(value, np.ndarray):
            value.flags.writeable = False
    return attributes


def _adapt_rule(infer: Callable[..., Any]) -> Callable[..., Any]:
    def rule(*inputs: Any, **attributes: Any) -> list[Any]:
        answer = infer(*(x and _describe(*x) for x in inputs), **_freeze(attributes))
        single = isinstance(answer, TensorInfo) or _is_pair(answer) or not isinstance(answer, tuple | list)
        return [_pair(output) for output in ([answer] if single else answer)]

    return rule


def _adapt_compute(fn: Callable[..., Any]) -> Callable[..., Any]:
    def compute(*inputs: Any, **attributes: Any) -> Any:
        result = fn(*inputs, **_freeze(attributes))
        # numpy gives a scalar where ONNX has a tensor of rank 0.
        if isinstance(result, tuple | list):
            return [np.asarray(x) if isinstance(x, np.generic) else x for x in result]
        return np.asarray(result) if isinstance(result, np.generic) else result

    return fn if isinstance(fn, _core.Function) else compute


@overload
def register_op(
    domain: str, op: str, fn: F, *, infer: Callable[..., Any] | None = None, override: bool = False
) -> F: ...
@overload
def register_op(
    domain: str, op: str, *, infer: Callable[..., Any] | None = None, override: bool = False
) -> Callable[[F], F]: ...
def register_op(
    domain: str,
    op: str,
    fn: F | None = None,
    *,
    infer: Callable[..., Any] | None = None,
    override: bool = False,
) -> F | Callable[[F], F]:
    """Registers an operator for the models loaded from now on. Returns `fn`; without it, this is a decorator.

    Args:
        fn: Called as `fn(*inputs, **attributes)` in every run. It returns an array, or a tuple of them.
        infer: Called alike, with a `TensorInfo` for each input. It returns `(dtype, shape)`, or a list of
            those. It is called at load, where a size that only a run fixes is not an int but allows
            arithmetic, and again for the shapes of a run. By default each output is like the first input.
        override: Replace an operator of this name, instead of raising an error.
    """
    _require_name("an operator's domain", domain)
    _require_name("an operator's name", op)
    if infer is not None:
        _require_callable(f"the rule of '{op}'", infer)

    def add(fn: F) -> F:
        _require_callable(f"the function of '{op}'", fn)
        rule = None if infer is None else _adapt_rule(infer)
        _core.register_op(domain, op, _adapt_compute(fn), rule, bool(override))
        return fn

    return add if fn is None else add(fn)
