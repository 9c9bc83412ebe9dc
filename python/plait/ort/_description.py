"""What a session tells about its model."""

from dataclasses import dataclass

import plait
from plait.ort._value import type_name


@dataclass(frozen=True)
class NodeArg:
    """An input or output. `type` is such as "tensor(float)"."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    """What the file says about itself."""

    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def node_args(
    model: plait.Model, described: list[tuple[str, str, list[int | str | None] | None]]
) -> list[NodeArg]:
    containers = model._native.containers()

    def full_type(name: str, dtype: str) -> str:
        sequence, optional, keys = containers[name]
        text = type_name(dtype) if keys == "undefined" else f"map({keys},{type_name(dtype)})"
        text = f"seq({text})" if sequence else text
        return f"optional({text})" if optional else text

    return [NodeArg(name, full_type(name, dtype), shape or []) for name, dtype, shape in described]


def copies_of(arguments: list[NodeArg]) -> list[NodeArg]:
    """Callers fill in the open sizes of the shapes that they get."""
    return [NodeArg(each.name, each.type, list(each.shape)) for each in arguments]
