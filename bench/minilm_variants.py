"""Xenova/all-MiniLM-L6-v2 in the forms that the hub lacks, derived with onnxruntime's own tools."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx
from huggingface_hub import hf_hub_download
from onnxruntime.transformers import float16, fusion_options, optimizer

REPOSITORY = "Xenova/all-MiniLM-L6-v2"


def original() -> Path:
    return Path(hf_hub_download(REPOSITORY, "onnx/model.onnx"))


def fused(*, multi_head: bool = False) -> Any:
    """After the BERT optimiser, which leaves operators of the domain com.microsoft."""
    options = fusion_options.FusionOptions("bert")
    options.use_multi_head_attention = multi_head
    result = optimizer.optimize_model(
        str(original()), "bert", num_heads=12, hidden_size=384, optimization_options=options, opt_level=0
    )
    # The optimiser leaves this out, and ONNX's shape inference needs it.
    if all(entry.domain != "com.microsoft" for entry in result.model.opset_import):
        result.model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    return result


def fused_in_float16() -> Any:
    model = fused()
    model.convert_float_to_float16(use_symbolic_shape_infer=False, keep_io_types=False)
    return model.model


DERIVATIONS: dict[str, Callable[[], Any]] = {
    "optimized": lambda: fused().model,
    "optimized_multi_head": lambda: fused(multi_head=True).model,
    "float16": lambda: float16.convert_float_to_float16(onnx.load(original()), keep_io_types=True),
    "optimized_float16": fused_in_float16,
}


def derive(variant: str, folder: Path) -> Path:
    """The file of one of `DERIVATIONS`, which is made unless the folder has it already."""
    path = folder / f"minilm_{variant}.onnx"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        partial.write_bytes(DERIVATIONS[variant]().SerializeToString())
        partial.rename(path)
    return path
