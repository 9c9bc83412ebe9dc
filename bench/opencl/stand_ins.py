"""Four networks with random weights, for a machine that has no exports and no network to fetch torch."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from bench.networks import MOST_TOKENS, VOCABULARY_SIZE, Network


class Builder:
    """A graph in the making, whose values are names."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.channels = {"input": 3}
        self.random = np.random.default_rng(0)

    def op(self, op: str, *inputs: Any, **attributes: Any) -> str:
        """An input that is not a name becomes a constant."""
        names = [x if isinstance(x, str) else f"constant{len(self.nodes)}_{i}" for i, x in enumerate(inputs)]
        for name, x in zip(names, inputs, strict=True):
            if not isinstance(x, str):
                self.constants.append(numpy_helper.from_array(np.asarray(x), name))
        result = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, names, [result], **attributes))
        self.channels[result] = self.channels.get(names[0], 0)
        return result

    def weights(self, *shape: int, fan_in: int = 1) -> Any:
        return self.random.standard_normal(shape, dtype=np.float32) / np.float32(math.sqrt(fan_in))

    def conv(self, x: str, filters: int, size: int = 1, stride: int = 1, groups: int = 1) -> str:
        channels = self.channels[x] // groups
        weights = self.weights(filters, channels, size, size, fan_in=channels * size * size)
        bias = self.weights(filters, fan_in=100)
        result = self.op("Conv", x, weights, bias, strides=[stride] * 2, pads=[size // 2] * 4, group=groups)
        self.channels[result] = filters
        return result

    def dense(self, x: str, depth: int, columns: int) -> str:
        product = self.op("MatMul", x, self.weights(depth, columns, fan_in=depth))
        return self.op("Add", product, self.weights(columns, fan_in=100))

    def classify(self, x: str) -> str:
        return self.dense(self.op("Flatten", self.op("GlobalAveragePool", x)), self.channels[x], 1000)


def resnet(net: Builder, depths: list[int], bottleneck: bool) -> str:
    x = net.op("Relu", net.conv("input", 64, 7, 2))
    x = net.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, depth in enumerate(depths):
        for block in range(depth):
            width, stride = 64 << stage, 2 if stage > 0 and block == 0 else 1
            y = net.op("Relu", net.conv(x, width)) if bottleneck else x
            y = net.op("Relu", net.conv(y, width, 3, stride))
            y = net.conv(y, 4 * width) if bottleneck else net.conv(y, width, 3)
            if net.channels[x] != net.channels[y]:
                x = net.conv(x, net.channels[y], 1, stride)
            x = net.op("Relu", net.op("Add", y, x))
    return net.classify(x)


def mobilenet_v2(net: Builder) -> str:
    def relu6(x: str) -> str:
        return net.op("Clip", x, np.float32(0), np.float32(6))

    x = relu6(net.conv("input", 32, 3, 2))
    stages = [(16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]
    for stage, (width, depth, stride) in enumerate(stages):
        for block in range(depth):
            y = relu6(net.conv(x, 6 * net.channels[x])) if stage > 0 else x
            y = relu6(net.conv(y, net.channels[y], 3, 1 if block else stride, groups=net.channels[y]))
            x = net.op("Add", net.conv(y, width), x) if block else net.conv(y, width)
    return net.classify(relu6(net.conv(x, 1280)))


def minilm(net: Builder) -> str:
    width, heads = 384, 12

    def normalised(x: str, residual: str) -> str:
        return net.op(
            "LayerNormalization", net.op("Add", x, residual), net.weights(width), net.weights(width)
        )

    def split(x: str, *order: int) -> str:
        return net.op(
            "Transpose", net.op("Reshape", net.dense(x, width, width), [0, 0, heads, -1]), perm=order
        )

    x = net.op("Gather", net.weights(VOCABULARY_SIZE, width), "input_ids")
    x = net.op("Add", x, net.op("Gather", net.weights(2, width), "token_type_ids"))
    x = normalised(
        x, net.op("Slice", net.weights(MOST_TOKENS, width), [0], net.op("Shape", "input_ids", start=1))
    )
    attends = net.op("Cast", net.op("Unsqueeze", "attention_mask", [1, 2]), to=TensorProto.BOOL)
    mask = net.op("Where", attends, np.float32(0), np.float32(-1e9))
    for _ in range(6):
        scores = net.op("MatMul", split(x, 0, 2, 1, 3), split(x, 0, 2, 3, 1))
        scores = net.op("Add", net.op("Mul", scores, np.float32(math.sqrt(heads / width))), mask)
        y = net.op(
            "Transpose", net.op("MatMul", net.op("Softmax", scores), split(x, 0, 2, 1, 3)), perm=[0, 2, 1, 3]
        )
        x = normalised(net.dense(net.op("Reshape", y, [0, 0, width]), width, width), x)
        x = normalised(net.dense(net.op("Gelu", net.dense(x, width, 4 * width)), 4 * width, width), x)
    return x


STAND_INS: dict[str, Callable[[Builder], str]] = {
    "resnet18": lambda net: resnet(net, [2, 2, 2, 2], bottleneck=False),
    "resnet50": lambda net: resnet(net, [3, 4, 6, 3], bottleneck=True),
    "mobilenet_v2": mobilenet_v2,
    "minilm": minilm,
}


def to_file(net: Builder, inputs: dict[str, Any], output: str) -> bytes:
    """The model takes arrays like `inputs`."""
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in inputs.items()
    ]
    result = helper.make_tensor_value_info(output, TensorProto.FLOAT, None)
    graph = helper.make_graph(net.nodes, "stand-in", declared, [result], net.constants)
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 20)])
    return bytes(model.SerializeToString())


def stand_in(network: Network) -> bytes:
    net = Builder()
    return to_file(net, network.inputs(), STAND_INS[network.name](net))
