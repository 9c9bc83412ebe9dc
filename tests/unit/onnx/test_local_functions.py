"""Functions that a model defines for itself are inlined."""

import numpy as np
import pytest
from onnx import AttributeProto, helper
from onnx_files import load, make_model, node, run

import plait

X = np.float32([-1, 2])


def function(name, nodes, inputs=("x",), outputs=("y",), opset=18, **fields):
    imports = [helper.make_opsetid("", opset), helper.make_opsetid("local", 1)]
    return helper.make_function("local", name, inputs, outputs, nodes, imports, **fields)


def call(callee, inputs=("x",), outputs=("y",), **attributes):
    return node(callee, inputs, outputs, domain="local", **attributes)


def referring(caller, name, reference):
    caller.attribute.add(name=name, ref_attr_name=reference, type=AttributeProto.FLOAT)
    return caller


def test_each_call_has_values_of_its_own():
    twice = function("Twice", [node("Neg", ["x"], ["a"]), node("Sub", ["x", "a"], ["y"])])
    model = make_model([call("Twice", ["x"], ["a"]), call("Twice", ["a"])], functions=[twice])
    assert run(model, x=X).tolist() == [-4, 8]


@pytest.mark.parametrize(
    ("given", "default", "slope"), [(0.5, 0.25, 0.5), (None, 0.25, 0.25), (None, None, 0.01)]
)
def test_attributes_pass_through_nested_calls(given, default, slope):
    defaults = [helper.make_attribute("inner", default)] if default else []
    inner = function(
        "Inner", [referring(node("LeakyRelu", ["x"], ["y"]), "alpha", "inner")], attribute_protos=defaults
    )
    outer = function("Outer", [referring(call("Inner"), "inner", "outer")], attributes=["outer"])
    model = make_model([call("Outer", outer=given)], functions=[outer, inner])
    assert run(model, x=X)[0] == np.float32(-slope)


def test_a_function_has_its_own_opset():
    column = function("Column", [node("Unsqueeze", ["x"], ["y"], axes=[1])], opset=11)
    assert run(make_model([call("Column")], functions=[column]), x=X).shape == (2, 1)


def test_inputs_and_outputs_may_be_omitted_or_passed_through():
    clip = function("Both", [node("Clip", ["x", "low"], ["y"])], inputs=["x", "low"], outputs=["y", "x"])
    nodes = [call("Both", ["x"], ["a"]), call("Both", ["x"], ["", "b"]), node("Add", ["a", "b"], ["y"])]
    assert run(make_model(nodes, functions=[clip]), x=X).tolist() == [-2, 4]


def test_overloads_are_told_apart():
    functions = [function("F", [node(op, ["x"], ["y"])], overload=op) for op in ("Abs", "Neg")]
    assert run(make_model([call("F", overload="Neg")], functions=functions), x=X).tolist() == [1, -2]


def test_an_error_names_the_call_and_the_node():
    model = make_model([call("F", name="block")], functions=[function("F", [node("Add", ["x"], ["y"])])])
    with pytest.raises(plait.ModelError, match="node 'block/Add_0'"):
        load(model)


def test_a_call_cannot_have_more_inputs_than_its_function():
    with pytest.raises(plait.ModelError, match="2 inputs"):
        load(make_model([call("F", ["x", "x"])], functions=[function("F", [node("Neg", ["x"], ["y"])])]))


def test_recursion_is_refused():
    with pytest.raises(plait.ModelError, match="calls itself"):
        load(make_model([call("A")], functions=[function("A", [call("B")]), function("B", [call("A")])]))


@pytest.mark.parametrize(
    ("levels", "calls", "message"), [(40, 2, "more than 1000000 nodes"), (100, 1, "64 calls deep")]
)
def test_expansion_is_bounded(levels, calls, message):
    functions = [function("F0", [node("Neg", ["x"], ["y"])])]
    names = ["x", *map(str, range(calls - 1)), "y"]
    for level in range(levels):
        functions.append(
            function(f"F{level + 1}", [call(f"F{level}", [names[i]], [names[i + 1]]) for i in range(calls)])
        )
    with pytest.raises(plait.LimitError, match=message):
        load(make_model([call(f"F{levels}")], functions=functions))
