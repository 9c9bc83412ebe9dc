"""Language and embedding models, with their tokenizers and templates. It needs the extra `plait[text]`.

>>> lm = plait.text.load("smollm2-135m-int4")
>>> for piece in lm.chat([{"role": "user", "content": "Why is the sky blue?"}]):
...     print(piece, end="", flush=True)
"""

try:
    from plait.text._embedding import EmbeddingModel
    from plait.text._model import LanguageModel, load
    from plait.text._streams import Stream
except ImportError as error:
    # A version that is too old lacks a name, and gives an ImportError too.
    if (_library := (error.name or "").partition(".")[0]) not in ("huggingface_hub", "jinja2", "tokenizers"):
        raise
    raise ModuleNotFoundError(
        f"plait.text needs a current {_library}: pip install 'plait[text]'", name=_library
    ) from error

__all__ = ["EmbeddingModel", "LanguageModel", "Stream", "load"]

EmbeddingModel.__module__ = LanguageModel.__module__ = Stream.__module__ = __name__
