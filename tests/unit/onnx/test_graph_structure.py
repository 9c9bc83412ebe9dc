"""Names, order, declarations, and what a graph may lack."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx_files import constant, load, make_model, node, run, tensor_info

import plait

X = np.float32([-1, 2])


def relu(**fields):
    return make_model([node("Relu", ["x"], ["y"])], **fields)


def test_a_long_chain_in_reverse_order():
    names = ["x", *map(str, range(20_000)), "y"]
    nodes = [node("Neg", [names[i]], [names[i + 1]]) for i in range(len(names) - 1)]
    assert run(make_model(nodes[::-1]), x=X).tolist() == [1, -2]


def test_nodes_keep_their_order_and_nameless_ones_get_a_name():
    nodes = [
        node("Neg", ["x"], ["a"]),
        node("Abs", ["x"], ["b"], name="mine"),
        node("Sub", ["b", "a"], ["y"]),
    ]
    assert [place.node for place in load(make_model(nodes), optimize=False).placement()] == [
        "Neg_0",
        "mine",
        "Sub_2",
    ]


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([node("Add", ["x", "b"], ["y"]), node("Neg", ["y"], ["b"])], "cycle"),
        ([node("Neg", ["y"], ["y"])], "cycle: node 'Neg_0'"),
        ([node("Neg", ["z"], ["y"])], "'Neg_0'.* input 'z' is not defined"),
        ([node("Neg", ["x"], ["z"])], "output 'y' is not defined"),
        ([node("Neg", ["x"], ["y"]), node("Abs", ["x"], ["y"])], "'y' is defined twice.*'Neg_0'.*'Abs_1'"),
        ([node("Neg", ["x"], ["x"])], "'x' is defined twice: by an input"),
        ([node("Add", ["x"], ["y"])], "'Add_0'.* 1 inputs; expected 2"),
        ([node("Add", ["", "x"], ["y"])], "'Add_0'.* input 0 is missing"),
        ([node("Concat", ["x", "", "x"], ["y"], axis=0)], "'Concat_0'.* input 1 is missing"),
        ([node("Neg", ["x"], ["y", "z"])], "'Neg_0'.* 2 outputs; expected 1"),
        ([node("Relu", ["x"], ["y"], alpha=1.0)], "'Relu_0'.* attribute 'alpha' is unknown"),
        ([node("Squeeze", ["x"], ["y"], axes=[0])], "'Squeeze_0'.* 'axes' is unknown .* opset 18"),
        (
            [node("LeakyRelu", ["x"], ["y"], alpha="big")],
            "'LeakyRelu_0'.* 'alpha' is a string; expected a float",
        ),
        ([node("Constant", [], ["y"])], "'Constant_0'.* no value"),
        ([node("", ["x"], ["y"])], "names no operator"),
    ],
)
def test_a_wrong_graph_is_explained(nodes, message):
    with pytest.raises(plait.ModelError, match=message):
        load(make_model(nodes))


def test_everything_unsupported_is_listed_at_once():
    nodes = [
        node("Frobnicate", ["x"], ["a"], name="first"),
        node("Frobnicate", ["a"], ["b"]),
        node("Relu", ["b"], ["c"], domain="local", name="second"),
        node("Cast", ["x"], ["d"], name="third", to=TensorProto.COMPLEX128),
        node("Add", ["c", "d"], ["y"]),
    ]
    inputs = ["x", *(tensor_info(name, [1], TensorProto.COMPLEX64) for name in ("pairs", "more"))]
    with pytest.raises(plait.UnsupportedError) as caught:
        load(make_model(nodes, inputs))
    assert [line.strip() for line in str(caught.value).splitlines()[1:]] == [
        "tensors of type complex64 are not supported, at input 'pairs' and 1 more",
        "Frobnicate (domain ai.onnx, opset 18), at node 'first' and 1 more",
        "Relu (domain local, opset 1), at node 'second'",
        "Cast (domain ai.onnx, opset 18): a result of type complex128 is not supported, at node 'third'",
    ]


def test_only_what_the_outputs_need_is_built():
    nodes = [node("Neg", ["x"], ["a"]), node("Frobnicate", ["a", "other"], ["y"])]
    model = load(make_model(nodes, ["x", "other"]), outputs=["a", "x"])
    assert [info.name for info in model.inputs] == ["x"]
    assert {name: value.tolist() for name, value in model.run({"x": X}).items()} == {
        "a": [1, -2],
        "x": [-1, 2],
    }


def test_an_unknown_output_is_the_callers_mistake():
    with pytest.raises(plait.InputError, match="no tensor named 'z'"):
        load(relu(), outputs=["z"])


def test_a_newer_ir_version_and_odd_imports_do_no_harm():
    model = relu(ir_version=99)
    model.opset_import.extend([helper.make_opsetid("ai.onnx", 9), helper.make_opsetid("com.example", 1000)])
    assert run(model, x=X).tolist() == [0, 2]


def test_the_default_domain_must_be_imported():
    model = relu()
    del model.opset_import[0]
    with pytest.raises(plait.ModelError, match="imports no opset"):
        load(model)


def test_stale_annotations_are_ignored():
    nodes = [node("Neg", ["x"], ["a"]), node("Relu", ["a"], ["y"])]
    proto = make_model(
        nodes, [tensor_info("x", ["batch", -1, 2])], [tensor_info("y", [1, 1, 7], TensorProto.INT8)]
    )
    proto.graph.value_info.append(tensor_info("a", [9]))
    model = load(proto)
    assert model.inputs[0].shape == ["batch", None, 2]
    assert model.outputs[0] == ("y", np.float32, ["batch", None, 2])
    assert model.run({"x": np.ones((3, 4, 2), np.float32)})["y"].shape == (3, 4, 2)


@pytest.mark.parametrize("ir_version", [3, 4])
def test_an_initializer_that_is_also_an_input_need_not_be_fed(ir_version):
    model = make_model(
        [node("Add", ["x", "w"], ["y"])], ["x", "w"], initializers=[constant("w", 10)], ir_version=ir_version
    )
    assert [info.name for info in load(model).inputs] == ["x"]
    assert run(model, x=X).tolist() == [9, 12]
