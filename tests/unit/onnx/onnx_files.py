"""Builds small ONNX files, right and wrong, for the reader's tests."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import plait

node = helper.make_node


def tensor_info(name, shape=None, element_type=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, element_type, shape)


def constant(name, values, dtype=np.float32):
    return numpy_helper.from_array(np.asarray(values, dtype), name)


def make_model(nodes, inputs=None, outputs=("y",), initializers=(), opset=18, **fields):
    """By default from a float32 `x` of unknown shape to `y`. Inputs and outputs may be given by name."""
    inputs = ["x"] if inputs is None else inputs
    inputs, outputs = (
        [tensor_info(v) if isinstance(v, str) else v for v in part] for part in (inputs, outputs)
    )
    graph = helper.make_graph(nodes, "test", inputs, outputs, initializers)
    imports = [helper.make_opsetid("", opset), helper.make_opsetid("local", 1)]
    return helper.make_model(graph, opset_imports=imports, **{"ir_version": 10, **fields})


def model_of(tensor):
    """A model whose output `y` is this initializer."""
    return make_model([node("Identity", [tensor.name], ["y"])], inputs=[], initializers=[tensor])


def load(model, **options):
    return plait.load(model.SerializeToString(), **options)


def run(model, **inputs):
    return load(model).run(inputs)["y"]
