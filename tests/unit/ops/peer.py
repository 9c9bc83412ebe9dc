"""Runs one node of any domain and opset in each of `single_node`'s ways, against onnxruntime."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from single_node import WAYS, assert_same

import plait


class Case:
    """An input that is None is omitted. `outputs` is a count, or for each output whether it is wanted."""

    def __init__(self, op, inputs, outputs=1, opset=22, domain="", ml_opset=4, **attributes):
        names = ["" if value is None else f"in{i}" for i, value in enumerate(inputs)]
        self.values = {name: np.asarray(value) for name, value in zip(names, inputs, strict=True) if name}
        wanted = [True] * outputs if isinstance(outputs, int) else outputs
        results = [f"out{i}" if is_wanted else "" for i, is_wanted in enumerate(wanted)]
        self.node = helper.make_node(op, names, results, name="subject", domain=domain, **attributes)
        versions = {"": opset, "com.microsoft": 1} | ({domain: ml_opset} if domain == "ai.onnx.ml" else {})
        self.opsets = [helper.make_opsetid(*pair) for pair in versions.items()]

    def build(self, fed_count=None, fixed=True):
        """The model's bytes and its feeds."""
        feeds = dict(list(self.values.items())[:fed_count])
        inputs = [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape if fixed else [None] * x.ndim
            )
            for name, x in feeds.items()
        ]
        weights = [numpy_helper.from_array(x, name) for name, x in self.values.items() if name not in feeds]
        outputs = [helper.make_empty_tensor_value_info(name) for name in self.node.output if name]
        graph = helper.make_graph([self.node], "test", inputs, outputs, weights)
        return helper.make_model(graph, opset_imports=self.opsets, ir_version=10).SerializeToString(), feeds

    def run(self, way="every input fed"):
        fed_count, fixed, optimize = WAYS[way]
        model, feeds = self.build(fed_count, fixed)
        return list(plait.load(model, optimize=optimize).run(feeds).values())

    def check(self, *expected, ways=WAYS):
        for way in ways:
            for actual, wanted in zip(self.run(way), expected, strict=True):
                assert_same(actual, wanted, way)

    def run_onnxruntime(self):
        model, feeds = self.build()
        if self.node.op_type == "MultiHeadAttention":
            # onnxruntime cannot infer the type of the scores.
            typed = onnx.load_from_string(model)
            for output in typed.graph.output:
                output.type.tensor_type.elem_type = typed.graph.input[0].type.tensor_type.elem_type
            model = typed.SerializeToString()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        return onnxruntime.InferenceSession(model, options).run(None, feeds)

    def check_against_onnxruntime(self):
        self.check(*self.run_onnxruntime())


def draws(seed):
    """Like `noise`, but tensors of one shape differ."""
    random = np.random.default_rng(seed)
    return lambda *shape: random.standard_normal(shape, np.float32)
