"""Chooses among a folder's ONNX files, and says what to do about a folder with nothing to run."""

import enum
import posixpath
import re

from plait._errors import InputError, ModelError, UnsupportedError
from plait.text._folder import Folder
from plait.text._pooling import has_pooling

# The names that optimum and transformers.js give a decoder with a cache, best first.
_STEMS = ("model", "decoder_model_merged", "decoder_with_past_model")
# Their suffixes, best first on a CPU. The 8-bit files lose accuracy: their activations share one scale.
_SUFFIXES = ("_q4", "", "_quantized", "_int8", "_uint8", "_q8", "_q4f16", "_fp16", "_bnb4")
_USUAL_NAMES = [f"{stem}{suffix}.onnx" for stem in _STEMS for suffix in _SUFFIXES]
_OTHER_DEVICES = re.compile(r"cuda|gpu|directml|dml|npu|qnn")

_HOW_TO_BUILD = (
    "Give an ONNX export instead, or build one from the model's hub id or safetensors folder:\n"
    "  pip install onnxruntime-genai onnx_ir torch transformers\n"
    "  python -m onnxruntime_genai.models.builder -m {} -o FOLDER -p int4 -e cpu"
)


class Kind(enum.Enum):
    LANGUAGE = "a language model"
    EMBEDDING = "an embedding model"
    OTHER = "a model"


def _class_name(folder: Folder) -> str:
    """Of transformers' class for the model, such as "BertModel"; empty if config.json does not say."""
    match folder.read_json("config.json" if "config.json" in folder.names else None):
        case {"architectures": [str(name), *_]}:
            return name
    return ""


def kind_of(folder: Folder) -> Kind:
    if has_pooling(folder):
        return Kind.EMBEDDING
    is_decoder = _class_name(folder).endswith(("CausalLM", "LMHeadModel"))
    return Kind.LANGUAGE if is_decoder or _built_by_genai(folder) else Kind.OTHER


def is_bare_encoder(folder: Folder) -> bool:
    return _class_name(folder).endswith("Model") and kind_of(folder) is Kind.OTHER


def choose_any_model(folder: Folder, file: str | None) -> str:
    """Of a model that does not generate, the float32 graph, whose results are those of the original."""
    if file is not None or kind_of(folder) is Kind.LANGUAGE:
        return choose_model(folder, file)
    graphs = sorted(name for name in folder.names if name.lower().endswith(".onnx"))
    if not graphs:
        raise UnsupportedError(
            f"{folder.label} has no .onnx file. To export it: pip install 'optimum-onnx[onnxruntime]' && "
            f"optimum-cli export onnx --model {folder.label} FOLDER"
        )
    usual = [name for name in ("model.onnx", "onnx/model.onnx") if name in graphs]
    if not usual and len(graphs) > 1:
        raise InputError(f"{folder.label} has several models; choose one as the file: {', '.join(graphs)}")
    return (usual or graphs)[0]


def choose_model(folder: Folder, file: str | None) -> str:
    """The name of a decoder's graph within the folder."""
    graphs = sorted(name for name in folder.names if name.lower().endswith(".onnx"))
    if file is not None:
        return _named(folder, file, graphs)
    if not graphs:
        _refuse_other_formats(folder, sorted(folder.names))
        raise ModelError(f"{folder.label} has no .onnx file; expected an ONNX export of a language model")
    if any(posixpath.basename(name).startswith("encoder_model") for name in graphs):
        raise encoder_decoder(folder)
    if built := _built_by_genai(folder):
        return min(built, key=lambda name: (_is_for_another_device(name), "int4" not in name, name))
    if usual := [name for name in graphs if posixpath.basename(name) in _USUAL_NAMES]:
        return min(usual, key=_rank)
    if len(graphs) > 1:
        raise InputError(f"{folder.label} has several models; choose one as the file: {', '.join(graphs)}")
    return graphs[0]


def encoder_decoder(folder: Folder) -> UnsupportedError:
    return UnsupportedError(
        f"{folder.label} is an encoder-decoder, and plait.text takes only decoders; "
        "load its two graphs with plait.load, and run the decoder with a State"
    )


def _named(folder: Folder, file: str, graphs: list[str]) -> str:
    """`file` may leave out the folders, where that names only one."""
    wanted = posixpath.normpath(posixpath.relpath(file, folder.label) if posixpath.isabs(file) else file)
    found = [wanted] if wanted in folder.names else [name for name in graphs if name.endswith(f"/{wanted}")]
    if len(found) != 1:
        choices = ", ".join(found or graphs) or "none"
        raise InputError(f"'{file}' does not name one file of {folder.label}; its models are: {choices}")
    _refuse_other_formats(folder, found)
    return found[0]


def _refuse_other_formats(folder: Folder, names: list[str]) -> None:
    for kind, ending, source in (
        ("safetensors", ".safetensors", folder.label),
        ("PyTorch", "pytorch_model.bin", folder.label),
        ("GGUF", ".gguf", "ORIGINAL"),
    ):
        if any(name.lower().endswith(ending) for name in names):
            raise UnsupportedError(
                f"{folder.label} holds {kind} weights, and plait runs ONNX. {_HOW_TO_BUILD.format(source)}"
            )


def _built_by_genai(folder: Folder) -> list[str]:
    """The graphs that a genai_config.json names. A repository may have a folder for each device."""
    graphs = []
    for name in folder.names:
        if posixpath.basename(name) == "genai_config.json":
            match folder.read_json(name):
                case {"model": {"decoder": {"filename": str(file)}}}:
                    graphs.append(posixpath.normpath(posixpath.join(posixpath.dirname(name), file)))
    return [name for name in graphs if name in folder.names]


def _is_for_another_device(name: str) -> bool:
    return _OTHER_DEVICES.search(name.lower()) is not None


def _rank(name: str) -> tuple[bool, int, int, str]:
    return _is_for_another_device(name), _USUAL_NAMES.index(posixpath.basename(name)), name.count("/"), name
