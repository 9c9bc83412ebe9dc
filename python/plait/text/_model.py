"""Loading a language model, and the three ways to ask it."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn, TypeVar

import plait
from plait import _arguments, _core
from plait._errors import InputError, ModelError
from plait.text._choice import choose_any_model, choose_model, is_bare_encoder
from plait.text._control_tokens import ControlTokens, without_marks
from plait.text._embedding import EmbeddingModel
from plait.text._folder import Folder, open_folder
from plait.text._options import check_messages, sampling_options, token_ids
from plait.text._pooling import has_pooling
from plait.text._settings import read_settings
from plait.text._streams import IdStream, Stream, TextStream
from plait.text._template import render
from plait.text._tokenizer import Detokenizer, encode_prompt, read_tokenizer

Message = Mapping[str, Any]
Kind = TypeVar("Kind", IdStream, TextStream)

_MOST_TOKENS = 2**30


class LanguageModel:
    """A model with its tokenizer and chat template, from `plait.text.load`. Threads may share it.

    Each method that generates takes these keywords, with the folder's values as defaults: `max_tokens`,
    `temperature` (0 is greedy), `top_k` (0 is off), `top_p`, `min_p`, `repetition_penalty`, `seed`, and
    `stop`, a string or several before which the text ends.

    Attributes:
        context: The most tokens that a prompt and its answer may have together.
        file: The ONNX file that was chosen, relative to the folder.
        stop_ids: The ids that end a text.
        tokenizer: The folder's `tokenizers.CompiledTokenizer`.
    """

    def __init__(
        self, folder: Folder, file: str, context: int | None, template: str | None, options: dict[str, Any]
    ) -> None:
        self.file = file
        self._label = folder.label
        self._settings = settings = read_settings(folder, file)
        self.context = _arguments.limit("context", context, _MOST_TOKENS) or settings.default_context
        if settings.longest_context is not None and self.context > settings.longest_context:
            raise InputError(f"context is {context}; {folder.label} takes at most {settings.longest_context}")
        self._templates = settings.templates if template is None else {"default": template}
        editable, self.tokenizer = read_tokenizer(folder, file)
        mentions = [*self._templates.values(), *settings.named_tokens.values()]
        self._control_tokens = ControlTokens(editable, self.tokenizer, mentions)
        end_token = settings.named_tokens.get("eos_token")
        end_ids = [*settings.end_ids, end_token and self.tokenizer.token_to_id(end_token)]
        self.stop_ids = tuple(sorted({id_ for id_ in end_ids if isinstance(id_, int) and id_ >= 0}))
        # The weights come last, so that a folder which lacks something else fails before a long download.
        self._model = model = plait.load(folder.model_path(file), last_token_only=True, **options)
        self._generator = _core.Generator(model._native, self.context)
        self._vocabulary_size = _vocabulary_size(model)

    def generate(self, prompt: str, **sampling: Any) -> Stream[str]:
        """Continues the prompt, in pieces of text. Special tokens in the prompt are read as such."""
        if not isinstance(prompt, str):
            raise InputError(
                f"the prompt is a {type(prompt).__name__}, not a string; see chat and generate_ids"
            )
        ids = encode_prompt(self.tokenizer, prompt, self._settings.named_tokens.get("bos_token"))
        return self._start(TextStream, ids, self.stop_ids, sampling)

    def chat(
        self, messages: Sequence[Message], *, variables: Mapping[str, Any] | None = None, **sampling: Any
    ) -> Stream[str]:
        """Answers a conversation, in pieces of text. `encode_chat` describes the arguments."""
        return self._start(TextStream, self.encode_chat(messages, variables), self.stop_ids, sampling)

    def generate_ids(
        self, ids: Iterable[int], stop_ids: Iterable[int] | None = None, **sampling: Any
    ) -> Stream[int]:
        """Continues a list of ids. `stop_ids` replaces the folder's, and an empty list never stops early."""
        stops = self.stop_ids if stop_ids is None else token_ids("stop_ids", stop_ids)
        return self._start(IdStream, token_ids("ids", ids, self._vocabulary_size), stops, sampling)

    def encode_chat(
        self, messages: Sequence[Message], variables: Mapping[str, Any] | None = None
    ) -> list[int]:
        """The prompt that `chat` gives the model. Control tokens typed in a message stay text.

        Args:
            messages: Such as `[{"role": "user", "content": "Hello"}]`.
            variables: What else the template reads, such as `tools` or `enable_thinking`.
        """
        check_messages(messages)
        if not isinstance(variables, Mapping | None):
            raise InputError(f"variables is a {type(variables).__name__}; it must be a dict")
        given: dict[str, Any] = {
            "tools": None,
            "documents": None,
            "add_generation_prompt": True,
            **self._settings.named_tokens,
        }
        given |= self._control_tokens.mark(variables or {})
        given["messages"] = [self._control_tokens.mark_message(message) for message in messages]
        template = self._template(with_tools=given["tools"] is not None)
        try:
            return self._control_tokens.encode(render(template, given))
        except InputError as error:
            raise without_marks(error) from None

    def embed(self, texts: str | Sequence[str]) -> NoReturn:
        """Only an `EmbeddingModel` can."""
        raise InputError(
            f"{self._label} is not a sentence-transformers folder, so it states no pooling. To embed with an "
            "encoder that has none, load it with pooling='mean' or 'cls'"
        )

    def __repr__(self) -> str:
        return f"<plait.text.LanguageModel {self._label} ({self.file}), context {self.context}>"

    def _template(self, *, with_tools: bool) -> str:
        name = "tool_use" if with_tools and "tool_use" in self._templates else "default"
        if not self._templates.get(name):
            names = [other for other, template in self._templates.items() if template]
            others = f" named default, only {', '.join(names)}" if names else ""
            raise ModelError(
                f"{self._label} has no chat template{others}. Use a model tuned for chat, save a template in "
                "the folder as chat_template.jinja, or continue plain text with generate"
            )
        return self._templates[name]

    def _start(
        self, kind: type[Kind], ids: list[int], stop_ids: Sequence[int], sampling: dict[str, Any]
    ) -> Kind:
        options, stops = sampling_options(sampling, self._settings)
        if len(ids) >= self.context:
            longest = self._settings.longest_context
            larger = "" if self.context == longest else ", or load the model with a larger context"
            raise plait.LimitError(
                f"the prompt has {len(ids)} tokens, which leaves no room for an answer in a context of "
                f"{self.context}; shorten it{larger}"
            )
        generation = self._generator.start(ids, stop_ids=list(stop_ids), **options)
        return kind(generation, len(ids), Detokenizer(self.tokenizer), stops)


def _vocabulary_size(model: plait.Model) -> int | None:
    """None if the file does not state it."""
    sizes = [output.shape[-1] for output in model.outputs if output.name == "logits" and output.shape]
    return next((size for size in sizes if isinstance(size, int)), None)


def load(
    folder_or_hub_id: str | os.PathLike[str],
    file: str | os.PathLike[str] | None = None,
    *,
    context: int | None = None,
    chat_template: str | None = None,
    pooling: str | None = None,
    **load_options: Any,
) -> LanguageModel | EmbeddingModel:
    """Loads a decoder that onnxruntime-genai's builder, optimum or transformers.js exported.

    A sentence-transformers folder gives an `EmbeddingModel` instead.

    Args:
        folder_or_hub_id: A folder, an ONNX file in one, or an id such as "owner/name". From the hub, only the
            files that are needed are downloaded.
        file: The ONNX file within the folder. By default a 4-bit one is preferred, and then float32.
        context: The most tokens of a prompt and its answer together; by default the model's own limit.
        chat_template: The text of a Jinja template, in place of the folder's.
        pooling: Such as "mean" or "cls", in place of the folder's; or to embed with an encoder that has none.
        load_options: Those of `plait.load`, such as `threads`.
    """
    if not isinstance(file, str | os.PathLike | None):
        raise InputError(f"file is {file!r}; it must be the name of an ONNX file in the folder")
    if not isinstance(chat_template, str | None):
        raise InputError(f"chat_template is a {type(chat_template).__name__}; it must be the template's text")
    folder, named = open_folder(folder_or_hub_id)
    named = named if file is None else os.fspath(file)
    if pooling is not None or has_pooling(folder):
        longest = _arguments.limit("context", context, _MOST_TOKENS)
        return EmbeddingModel(folder, choose_any_model(folder, named), longest, pooling, load_options)
    if is_bare_encoder(folder):
        raise InputError(f"{folder.label} states no pooling; to embed with it, give pooling='mean' or 'cls'")
    return LanguageModel(folder, choose_model(folder, named), context, chat_template, load_options)
