"""A graph that a seed draws, node by node."""

import random

import numpy as np
from onnx import helper, numpy_helper

import plait

MICROSOFT = "com.microsoft"


class Net:
    """A graph in the making, whose values are names. `most` bounds its sizes."""

    def __init__(self, seed, most):
        self.random, self.most = random.Random(seed), most
        self.numbers = np.random.default_rng(seed)
        self.nodes, self.feeds, self.constants = [], {}, {}
        self.declares_sizes, self.opset = self.one_in(2), 23

    def one_in(self, count):
        return self.random.randrange(count) == 0

    def pick(self, *choices):
        return self.random.choice(choices)

    def between(self, low, high):
        return self.random.randint(low, high)

    def size(self):
        """Often 1, or next to the width of a vector or a tile."""
        if self.one_in(2):
            return self.pick(1, self.between(1, self.most), self.between(1, self.most))
        return min(self.most, self.pick(4, 8, 16, 32, 64) + self.between(-1, 1))

    def shape(self, least_rank=0):
        sizes = [self.between(1, 3) for _ in range(self.between(least_rank, 4))]
        if sizes:
            sizes[self.between(0, len(sizes) - 1)] = self.size()
        return sizes

    def narrowed(self, shape):
        """A shape that broadcasts to this one."""
        return [self.pick(1, size) for size in shape[self.pick(0, self.between(0, len(shape))) :]]

    def array(self, shape, dtype=np.float32):
        if np.dtype(dtype).kind == "f":
            return self.numbers.uniform(-2, 2, shape).astype(dtype)
        return self.numbers.integers(*(0, 2) if dtype is bool else (-300, 300), shape).astype(dtype)

    def input(self, array):
        self.feeds[name := f"input{len(self.feeds)}"] = np.asarray(array)
        return name

    def constant(self, array):
        self.constants[name := f"constant{len(self.constants)}"] = np.asarray(array)
        return name

    def op(self, op, *inputs, **attributes):
        """An input that is not a name becomes a constant."""
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        self.nodes.append(helper.make_node(op, names, [name := f"value{len(self.nodes)}"], **attributes))
        return name

    def viewed(self, array):
        """The array as an input, or as a transposed, reversed or strided view of one."""
        if array.ndim == 0 or array.size == 0 or self.one_in(3):
            return self.input(array)
        axis = self.between(0, array.ndim - 1)
        if self.one_in(4):
            return self.op("Slice", self.viewed(np.flip(array, axis)), [-1], [-(2**40)], [axis], [-1])
        if self.one_in(3):
            return self.op("Slice", self.input(array.repeat(2, axis)), [1], [2**40], [axis], [2])
        order = self.numbers.permutation(array.ndim)
        if array.ndim > 2 and self.one_in(2):
            order = np.array([0, *range(2, array.ndim), 1])
        return self.op("Transpose", self.input(array.transpose(order)), perm=np.argsort(order).tolist())

    def operand(self, shape, dtype=np.float32):
        return self.viewed(self.array(shape, dtype))

    def weights(self, shape):
        array = self.array(shape)
        return self.viewed(array) if self.one_in(4) else array

    def load(self, output, **options):
        inputs = [
            helper.make_tensor_value_info(
                name,
                helper.np_dtype_to_tensor_dtype(x.dtype),
                x.shape if self.declares_sizes else [None] * x.ndim,
            )
            for name, x in self.feeds.items()
        ]
        constants = [numpy_helper.from_array(x, name) for name, x in self.constants.items()]
        graph = helper.make_graph(
            self.nodes, "problem", inputs, [helper.make_empty_tensor_value_info(output)], constants
        )
        model = helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", self.opset), helper.make_opsetid(MICROSOFT, 1)]
        )
        return plait.load(model.SerializeToString(), **options)

    def expected(self, output):
        return self.load(output, optimize=False).run(self.feeds)[output]


def activated(net, x):
    if net.one_in(3):
        return x
    if net.one_in(8):
        return net.op("Clip", x, np.float32(-0.5), np.float32(0.75))
    if net.one_in(8):
        return net.op("Mul", x, net.op("Sigmoid", x))
    if net.one_in(8):
        return net.op("Gelu", x, approximate="tanh")
    return net.op(net.pick(*"Relu LeakyRelu Sigmoid HardSigmoid HardSwish Gelu Tanh Erf Abs Neg".split()), x)


def with_epilogue(net, x):
    """Perhaps a residual, which may broadcast either way, and perhaps an activation."""
    if net.one_in(2):
        shape = list(net.expected(x).shape)
        wider = [2, *(2 if size == 1 else size for size in shape)]
        x = net.op("Add", x, net.operand(net.pick(shape, shape, net.narrowed(shape), wider)))
    return activated(net, x)
