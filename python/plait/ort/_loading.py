"""From a session's options to a model of plait's."""

import os
from typing import Any

import plait
from plait._overrides import UnknownInitializers
from plait.ort import _errors, _process
from plait.ort._devices import CPU, CUDA
from plait.ort._options import GraphOptimizationLevel, SessionOptions
from plait.ort._providers import Card

_DATA_FOLDER = "session.model_external_initializers_file_folder_path"
_PRECISION = "plait.precision"
_NO_FALLBACK = "session.disable_cpu_ep_fallback"


def _load_options(options: SessionOptions, is_bytes: bool) -> dict[str, Any]:
    threads = options.intra_op_num_threads if options.use_per_session_threads else _process.settings.threads
    return {
        "threads": threads if threads > 0 else None,
        "data_dir": options._entries.get(_DATA_FOLDER) if is_bytes else None,
        "precision": options._entries.get(_PRECISION),
        "rewrite": options.graph_optimization_level != GraphOptimizationLevel.ORT_DISABLE_ALL,
        "keep_memory": options.enable_cpu_mem_arena,
        "sizes": options._sizes,
        "denoted_sizes": options._denoted_sizes,
        "data": options._files,
        "seed": _process.settings.seed,
    }


def load(
    source: str | os.PathLike[str] | bytes, options: SessionOptions, card: Card | None
) -> tuple[plait.Model, Card | None]:
    """The model, and the card unless that could not be used. Raises onnxruntime's classes of error."""
    keywords = _load_options(options, isinstance(source, bytes))
    if card is not None:
        is_strict = options._entries.get(_NO_FALLBACK) == "1"
        on_card = {"device": [card.device] if is_strict else [card.device, "cpu"], "strict": is_strict}
        # TF32 keeps 11 bits of a factor.
        precision = keywords["precision"] or ("high" if card.use_tf32 else None)
        try:
            return _load(source, options, keywords | on_card | {"precision": precision}), card
        except plait.DeviceError as error:
            if is_strict:
                raise
            options._warn(f"{CUDA} cannot be used, so the model runs on {CPU}: {error}", stacklevel=3)
    return _load(source, options, keywords), None


def _load(
    source: str | os.PathLike[str] | bytes, options: SessionOptions, keywords: dict[str, Any]
) -> plait.Model:
    arrays = {name: value.numpy() for name, value in (options._external | options._shared).items()}
    with _errors.translating():
        try:
            model = plait.load(source, initializers=arrays, **keywords)
        except UnknownInitializers as error:
            # One set of options may hold the shared initializers of several models.
            (unknown,) = error.args
            if external := sorted(options._external.keys() & unknown):
                raise _errors.Fail(str(UnknownInitializers(external))) from None
            known = {name: array for name, array in arrays.items() if name not in unknown}
            model = plait.load(source, initializers=known, **keywords)
    if options._is_load_cancelled:
        raise _errors.ModelLoadCanceled("the load was cancelled by set_load_cancellation_flag")
    return model
