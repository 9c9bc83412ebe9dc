"""The models that a server has, by name."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import plait
import plait.text
from plait.serve._limits import Refusal
from plait.text._choice import Kind, choose_any_model, kind_of
from plait.text._folder import open_folder


@dataclass(frozen=True)
class Served:
    name: str
    source: str  # As the command line gave it.
    graph: plait.Model
    text: plait.text.LanguageModel | plait.text.EmbeddingModel | None
    created: int


def name_of(source: str) -> str:
    path = os.path.abspath(source)
    return os.path.basename(os.path.splitext(path)[0] if os.path.isfile(path) else path)


def load_model(
    source: str, file: str | None, context: int | None, pooling: str | None, options: dict[str, Any]
) -> Served:
    text = None
    if os.path.isfile(source) or source.lower().endswith(".onnx"):
        graph = plait.load(source, **options)
    else:
        folder, _ = open_folder(source)
        kind = kind_of(folder)
        if kind is Kind.OTHER and pooling is None:
            graph = plait.load(folder.model_path(choose_any_model(folder, file)), **options)
        else:
            own_pooling = pooling if kind is Kind.OTHER else None
            text = plait.text.load(source, file, context=context, pooling=own_pooling, **options)
            graph = text._model
    return Served(name_of(source), source, graph, text, int(time.time()))


class Catalogue:
    def __init__(self, models: Sequence[Served]) -> None:
        self.all = list(models)
        # A model from the hub also answers to its whole id.
        self._by_name = {each.source: each for each in models if not os.path.exists(each.source)}
        self._by_name |= {each.name: each for each in models}

    def find(self, name: object) -> Served:
        names = ", ".join(each.name for each in self.all)
        if not isinstance(name, str):
            raise Refusal(400, f"'model' must name a model; this server has: {names}", "model")
        if name not in self._by_name:
            raise Refusal(
                404, f"there is no model '{name[:200]}'; this server has: {names}", "model", "model_not_found"
            )
        return self._by_name[name]
