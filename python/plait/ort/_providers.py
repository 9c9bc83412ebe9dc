"""From onnxruntime's list of providers to one of plait's devices."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from plait.ort import _errors
from plait.ort._devices import CPU, CUDA
from plait.ort._options import SessionOptions

Providers = Sequence[str | tuple[str, dict[Any, Any]]] | None
ProviderOptions = Sequence[dict[Any, Any]] | None


@dataclass(frozen=True)
class Card:
    """The options of CUDAExecutionProvider that mean something to plait."""

    device_id: int = 0
    user_compute_stream: int = 0
    use_tf32: bool = False

    @property
    def device(self) -> str:
        return f"cuda:{self.device_id}"

    def options(self) -> dict[str, str]:
        return {name: str(int(value)) for name, value in vars(self).items()}

    def __reduce__(self) -> tuple[Any, ...]:
        """A stream's handle means nothing to another process."""
        return Card, (self.device_id, 0, self.use_tf32)


def _card(options: Mapping[str, Any]) -> Card:
    def number(name: str) -> int:
        text = str(options.get(name, 0))
        text = {"True": "1", "False": "0"}.get(text, text)
        if not (text.isascii() and text.isdigit() and int(text) < 2**64):
            raise _errors.InvalidArgument(
                f"the option '{name}' of {CUDA} is {text!r}; it must be a number, 0 or more"
            )
        return int(text)

    return Card(number("device_id"), number("user_compute_stream"), number("use_tf32") != 0)


def choose(providers: Providers, provider_options: ProviderOptions, options: SessionOptions) -> Card | None:
    """None unless CUDA comes before the CPU. It warns of each provider that plait lacks."""
    if isinstance(providers, str):
        raise _errors.InvalidArgument(f"the providers are {providers!r}; they must be a list")
    if providers and provider_options and len(providers) != len(provider_options):
        raise _errors.InvalidArgument(
            f"there are {len(providers)} providers, but options for {len(provider_options)}"
        )
    known: list[Card | None] = []
    for position, provider in enumerate(providers or options._providers):
        is_pair = isinstance(provider, tuple | list) and len(provider) == 2
        name, settings = (provider[0], provider[1]) if is_pair else (provider, {})
        if providers and provider_options and not is_pair:
            settings = provider_options[position]
        if not isinstance(name, str) or not isinstance(settings, Mapping):
            raise _errors.InvalidArgument(f"a provider is {provider!r}; it must be a name or (name, options)")
        if name in (CPU, CUDA):
            known.append(_card(settings) if name == CUDA else None)
        else:
            options._warn(f"plait has no provider '{name}'; it has {CUDA} and {CPU}", stacklevel=3)
    return known[0] if known else None
