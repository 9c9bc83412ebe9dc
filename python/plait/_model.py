"""Loading an ONNX model and running it."""

import os
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plait import _arguments, _core, _overrides
from plait._arrays import dtype_named
from plait._device_array import stream_handle
from plait._errors import InputError
from plait._future import RunFuture
from plait._source import Source, unpacked
from plait._state import State, token_count


class TensorInfo(NamedTuple):
    """An input or output. A dimension is a size, the name of one that may change, or None if unknown.

    `shape` is None where even the rank is unknown. For a sequence, `dtype` and `shape` describe the items.
    For a map, `dtype` is that of its values. Strings have the type `object`.
    """

    name: str
    dtype: np.dtype[Any]
    shape: list[int | str | None] | None


class Placement(NamedTuple):
    """Where a node of the file runs. `reason` says why it fell back to the CPU; it is empty if it did not."""

    node: str
    op: str
    device: str
    reason: str


class Model:
    """A loaded model, from `plait.load`. It is immutable, and serves any number of threads at once.

    A pickle of it holds its file, its external data and its options, and loads it again wherever it is read.
    """

    def __init__(self, native: _core.Model, source: Source, options: dict[str, Any]) -> None:
        self._native = native
        self._source = source
        self._options = options

    @property
    def inputs(self) -> list[TensorInfo]:
        """The inputs that every run must feed."""
        return [TensorInfo(name, dtype_named(dtype), shape) for name, dtype, shape in self._native.inputs()]

    @property
    def outputs(self) -> list[TensorInfo]:
        """The outputs, in the order in which `run` returns them."""
        return [TensorInfo(name, dtype_named(dtype), shape) for name, dtype, shape in self._native.outputs()]

    @property
    def metadata(self) -> dict[str, str]:
        """The keys and values that the model's author stored in the file."""
        return self._native.metadata()

    def run(
        self,
        inputs: Mapping[str, Any],
        timeout: float | None = None,
        *,
        out: Mapping[str, Any] | None = None,
        state: State | None = None,
        output_device: str | None = None,
        stream: Any = None,
    ) -> dict[str, NDArray[Any]]:
        """Runs the model, and returns a new array for each output.

        An input may be any numpy array, DLPack object, nested list or scalar, and is never modified. A
        sequence is a list of arrays, and an optional that holds nothing is None, as input and as output. The
        GIL is released meanwhile, and Ctrl-C interrupts. Raises `Timeout` after `timeout` seconds.

        Args:
            out: Arrays into which the outputs of these names are written, and which are then returned. Each
                has its output's type and shape, and shares no memory with an input.
            state: From `state`. The tensors that it carries are neither fed nor returned.
            output_device: Where the other outputs are left; on a GPU each is a `DeviceArray`. By default,
                that of the first input that lies on a GPU, or else "cpu".
            stream: The CUDA stream on which the caller uses the arrays that lie on the GPU: PyTorch's, CuPy's
                or a handle. The run starts after what is queued there.
        """
        if out is None and state is None and output_device is None and stream is None:
            return self._native.run(_arguments.as_dict(inputs), timeout, None)
        if not isinstance(out, Mapping | None) or not isinstance(state, State | None):
            raise InputError(
                "`out` must be a dict from name to array, and `state` must come from Model.state"
            )
        if not isinstance(output_device, str | None):
            raise InputError(f"output_device is {output_device!r}; it must be a name, such as 'cuda'")
        arrays = None if out is None else dict(out)
        return self._native.run(
            _arguments.as_dict(inputs),
            timeout,
            None,
            arrays,
            state._native if state else None,
            output_device or "",
            stream_handle(stream),
        )

    def state(self, capacity: int = 4096, carry: Mapping[str, str] | None = None) -> State:
        """An empty state, which carries some outputs of each run to inputs of the next.

        Args:
            capacity: The most tokens that a key-value cache may hold.
            carry: From an output's name to an input's. By default each `present...` feeds its `past...`.
        """
        pairs = {} if carry is None else carry
        if not isinstance(pairs, Mapping) or not all(
            isinstance(name, str) for name in (*pairs, *pairs.values())
        ):
            raise InputError(f"carry is {carry!r}; it must be a dict from an output's name to an input's")
        return State(self._native.state(token_count("the capacity", capacity), dict(pairs)))

    def run_async(self, inputs: Mapping[str, Any]) -> RunFuture:
        """Copies the inputs and starts a run. Its result or its error comes through the future.

        That is a `concurrent.futures.Future` which can also be awaited, and cancelled in mid-run.
        """
        return RunFuture(self._native, inputs, None)

    def placement(self) -> list[Placement]:
        """The device of every node of the file that a run computes; not those folded away at load."""
        return [Placement(*fields) for fields in self._native.placement()]

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (*self._source.read(), self._options)

    def __copy__(self) -> "Model":
        return self

    def __deepcopy__(self, memo: object) -> "Model":
        return self

    def __repr__(self) -> str:
        inputs = ", ".join(name for name, _, _ in self._native.inputs())
        outputs = ", ".join(name for name, _, _ in self._native.outputs())
        return f"<plait.Model ({inputs}) -> ({outputs})>"


def load(
    model: str | os.PathLike[str] | bytes | bytearray | memoryview,
    *,
    device: str | Iterable[str] = "cpu",
    threads: int | None = None,
    strict: bool = False,
    outputs: Iterable[str] | None = None,
    optimize: bool = True,
    data_dir: str | os.PathLike[str] | None = None,
    memory_limit: int | None = None,
    precision: str | None = None,
    last_token_only: bool = False,
    rewrite: bool = True,
    keep_memory: bool = True,
    sizes: Mapping[str, int] | None = None,
    denoted_sizes: Mapping[str, int] | None = None,
    initializers: Mapping[str, NDArray[Any]] | None = None,
    data: Mapping[str, bytes | bytearray | memoryview] | None = None,
    seed: int | None = None,
) -> Model:
    """Loads an ONNX model from a path or from bytes. Afterwards its files may change or vanish.

    Args:
        device: A name from `plait.devices()`, or a list in order of preference.
        threads: The most threads that one run may use, clamped to the pool's size.
        strict: Raise an error instead of falling back to the CPU with a RuntimeWarning. Listing "cpu" among
            the devices allows a fall-back, with neither.
        outputs: Names of any tensors in the graph, in place of the model's own outputs.
        optimize: If False, apply no rewrites and use only the reference kernels.
        data_dir: Where external data lies, for a model given as bytes.
        memory_limit: The bytes that one run may allocate.
        precision: How much of each factor a product must keep: "highest" is all of float32, "high" 16
            significant bits, and "medium" 8. By default PLAIT_PRECISION decides, or else it is "highest".
        last_token_only: For a language model: compute `logits` only for each sample's last token.
        rewrite: If False, fold constants, but run every other node by itself, on the tuned kernels.
        keep_memory: If False, each run gives its working memory back as it ends.
        sizes: Fixes the inputs' axes of these names.
        denoted_sizes: The same by an axis's denotation, such as "DATA_BATCH".
        initializers: Arrays that are copied in place of the graph's initializers of these names.
        data: Files of external data that lie in memory, by their location in the model.
        seed: Makes the nodes that draw random numbers repeatable, where the file gives them no seed.
    """
    options = _core.LoadOptions()
    options.device = _arguments.names("device", device)
    options.threads = _arguments.limit("threads", threads, _arguments.MOST_THREADS)
    options.strict = bool(strict)
    options.optimize = bool(optimize)
    options.last_token_only = bool(last_token_only)
    options.memory_limit = _arguments.limit("memory_limit", memory_limit, _arguments.MOST_BYTES)
    if precision is not None:
        if not isinstance(precision, str) or not precision:
            raise InputError(f"the precision is {precision!r}; it must be highest, high or medium")
        options.precision = precision
    if outputs is not None:
        options.outputs = _arguments.names("outputs", outputs)
    if data_dir is not None:
        options.data_dir = data_dir
    options.rewrite, options.keep_memory = bool(rewrite), bool(keep_memory)
    overrides = _overrides.apply(options, sizes, denoted_sizes, initializers, data, seed)

    if isinstance(model, bytes | bytearray | memoryview):
        loaded, warning = _core.load_bytes(model, options)
    elif isinstance(model, str | os.PathLike):
        loaded, warning = _core.load_file(model, options)
    else:
        raise InputError(f"a model must be a path or bytes, not a {type(model).__name__}")
    if unused := loaded.unused_initializers():
        raise _overrides.UnknownInitializers(unused)
    if warning:
        warnings.warn(warning, RuntimeWarning, stacklevel=2)
    kept: dict[str, Any] = {
        "device": options.device,
        "threads": options.threads or None,
        "strict": options.strict,
        "outputs": options.outputs,
        "optimize": options.optimize,
        "memory_limit": options.memory_limit or None,
    }
    if precision is not None:
        kept["precision"] = precision
    if last_token_only:
        kept["last_token_only"] = True
    kept |= {name: False for name in ("rewrite", "keep_memory") if not getattr(options, name)} | overrides
    return Model(loaded, Source(model, data_dir, loaded.data_files()), kept)


def _unpickle(content: bytes, data: dict[str, bytes], options: dict[str, Any]) -> Model:
    if not data:
        return load(content, **options)
    with unpacked(data) as folder:
        model = load(content, data_dir=folder, **options)
    model._source.adopt(data)
    return model
