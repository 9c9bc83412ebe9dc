"""Writes small models as nested calls, such as `op("Relu", op("Conv", x(1, 2, 5, 5), w(2, 2, 3, 3)))`."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

Array = np.ndarray[Any, Any]


@dataclass(eq=False)
class Leaf:
    """An input of the model if it is `fed`, and otherwise an initializer."""

    array: Array
    fed: bool = False


@dataclass(eq=False)
class Call:
    """A node, which stands for its first output."""

    operator: str
    inputs: Sequence[Term]
    output_count: int = 1
    attributes: dict[str, Any] = field(default_factory=dict)


Term = Leaf | Call | None


def op(operator: str, *inputs: Term, outputs: int = 1, **attributes: Any) -> Call:
    """An operator of another domain is written as `domain:name`."""
    return Call(operator, inputs, outputs, attributes)


def w(*shape: int, dtype: str = "f4") -> Leaf:
    """Weights. Integers are 0 or 1, so that they also serve as indices."""
    counts = np.arange(1, math.prod(shape) + 1).reshape(shape)
    return Leaf(np.asarray((counts % 7 + 1) / 8 if dtype[0] == "f" else counts % 2).astype(dtype))


def x(*shape: int, dtype: str = "f4") -> Leaf:
    return Leaf(w(*shape, dtype=dtype).array, fed=True)


def c(values: Any, dtype: str = "i8") -> Leaf:
    return Leaf(np.array(values, dtype))


def model_of(result: Call, opset: int, leaves: str = "given") -> onnx.ModelProto:
    """`leaves` may make all inputs "constant", leave their sizes "open", or have the weights "fed" too."""
    graph = onnx.GraphProto(name=result.operator.rpartition(":")[2])
    names: dict[Term, str] = {None: ""}

    def add(term: Term) -> str:
        if term in names:
            return names[term]
        name = names[term] = f"v{len(names)}"
        if isinstance(term, Call):
            domain, _, operator = term.operator.rpartition(":")
            outputs = [name + "'" * i for i in range(term.output_count)]
            inputs = [add(argument) for argument in term.inputs]
            graph.node.append(
                helper.make_node(operator, inputs, outputs, domain=domain or None, **term.attributes)
            )
        elif term is not None and (leaves == "fed" or (term.fed and leaves != "constant")):
            shape = [None] * term.array.ndim if leaves == "open" else list(term.array.shape)
            element_type = helper.np_dtype_to_tensor_dtype(term.array.dtype)
            graph.input.append(helper.make_tensor_value_info(name, element_type, shape))
        elif term is not None:
            graph.initializer.append(numpy_helper.from_array(term.array, name))
        return name

    add(result)
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in graph.node[-1].output)
    domains = sorted({node.domain for node in graph.node} - {""})
    imports = [
        helper.make_opsetid("", opset),
        *(helper.make_opsetid(name, 5 if name == "ai.onnx.ml" else 1) for name in domains),
    ]
    return helper.make_model(graph, opset_imports=imports, ir_version=10, model_version=0)


def body(nodes: Sequence[onnx.NodeProto], inputs: Sequence[str], outputs: Sequence[str]) -> onnx.GraphProto:
    named = [[onnx.ValueInfoProto(name=name) for name in names] for names in (inputs, outputs)]
    return helper.make_graph(nodes, "body", named[0], named[1])


def hide_rank(graph: onnx.GraphProto) -> None:
    """The first input passes through branches that differ in rank, so that no shape is checked at load."""
    first = graph.input[0]
    name, first.name = first.name, "given"
    if len(first.type.tensor_type.shape.dim) == 2:
        other = helper.make_node("ReduceMax", ["given"], ["other"], keepdims=0)
    else:
        other = helper.make_node("Flatten", ["given"], ["other"], axis=0)
    yes, no = body([], [], ["given"]), body([other], [], ["other"])
    graph.node.insert(0, helper.make_node("If", ["choice"], [name], then_branch=yes, else_branch=no))
    graph.input.append(helper.make_tensor_value_info("choice", onnx.TensorProto.BOOL, []))


def move_into_loop(graph: onnx.GraphProto) -> None:
    """In a body, shapes may be wrong as long as it does not run."""
    step = body(graph.node, ["i", "go"], ["go", graph.output[0].name])
    del graph.node[:], graph.output[1:]
    graph.node.append(helper.make_node("Loop", ["count", ""], ["all"], body=step))
    graph.initializer.append(numpy_helper.from_array(np.array(2), "count"))
    graph.output[0].name = "all"


def expand_inputs(graph: onnx.GraphProto) -> None:
    """Each input becomes a view of one element, which costs nothing however large the fuzzer makes it."""
    for info in graph.input:
        name, sizes = info.name, info.type.tensor_type.shape.dim
        info.name = f"one {name}"
        shape = np.array([size.dim_value for size in sizes], np.int64)
        graph.initializer.append(numpy_helper.from_array(shape, f"shape {name}"))
        graph.node.insert(0, helper.make_node("Expand", [info.name, f"shape {name}"], [name]))
        del sizes[:]


def variants(result: Call, opset: int = 24) -> Iterator[onnx.ModelProto]:
    """The model as given, and in the forms that take other ways through loading and planning."""
    models = {leaves: model_of(result, opset, leaves) for leaves in ["given", "constant", "open", "fed"]}
    changes = {"expanded": expand_inputs} if models["given"].graph.input else {}
    # These matter where there are weights to check, and a Loop stacks only tensors.
    if (
        changes
        and models["given"].graph.initializer
        and not re.search("Sequence|Optional|ZipMap", result.operator)
    ):
        changes |= {"unranked": hide_rank, "looped": move_into_loop}
    for form, change in changes.items():
        change(models.setdefault(form, model_of(result, opset)).graph)
    distinct = {model.SerializeToString(): form for form, model in reversed(models.items())}
    for form in distinct.values():
        models[form].graph.name += f"-{form}"
        yield models[form]
