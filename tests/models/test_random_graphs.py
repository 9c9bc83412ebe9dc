"""Seeded random graphs of fusions and their near misses: optimising must change no result.

Every axis of every tensor has one length, so a rewrite that takes one axis for another still gives a valid
graph, and only the values can tell. tests/unit/plan/random_graph_test.cpp does the same for views and
layouts.
"""

import json
import math

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import plait


class Grower:
    """Each method spells one fusion on `x`. Every detail of it goes astray with the chance `slip`."""

    def __init__(self, seed, slip):
        self.rng, self.slip = np.random.default_rng(seed), slip
        self.side = int(self.rng.choice([2, 3, 4]))
        self.nodes, self.constants, self.shared = [], [], {}
        self.values = ["x"]  # in scope, bounded, and of the input's shape
        self.inner = []  # every float tensor in scope
        self.count = self.depth = 0

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def usually(self, right, *wrong):
        return self.pick(*wrong) if self.rng.random() < self.slip else right

    def name(self):
        self.count += 1
        return f"v{self.count}"

    def op(self, name, *inputs, is_float=True, **attributes):
        output = self.name()
        self.nodes.append(helper.make_node(name, inputs, [output], **attributes))
        self.inner += [output] * is_float
        return output

    def either_order(self, name, a, b):
        return self.op(name, *self.pick((a, b), (b, a)))

    def constant(self, value, dtype=np.float32):
        self.constants.append(numpy_helper.from_array(np.asarray(value, dtype), self.name()))
        return self.constants[-1].name

    def ints(self, *values):
        return self.constant(values, np.int64)

    def number(self, value):
        varied = value * self.rng.uniform(0.5, 1.5, self.side) + 0.1
        return self.constant(self.usually(value, value * 1.25 + 0.1, [[value]], varied))

    def weights(self, *shape, positive=False):
        """Half the time, those that another node has."""
        key = shape, positive
        if key not in self.shared or self.pick(False, True):
            values = self.rng.uniform(0.5 if positive else -1, 1, shape)
            self.shared[key] = self.constant(
                values / (math.sqrt(math.prod(shape[1:])) if len(shape) == 4 else 1)
            )
        return self.shared[key]

    def along(self, axis):
        return self.weights(self.side, *[1] * (3 - self.usually(axis, 0, 1, 2, 3)))

    def same(self, x):
        return self.usually(x, *self.values)

    def silu(self, x):
        inside = self.either_order("Mul", x, self.number(1.702)) if self.pick(False, True) else x
        return self.either_order("Mul", self.same(x), self.op(self.usually("Sigmoid", "Tanh"), inside))

    def hard_swish(self, x):
        if self.pick(False, True):
            gate = self.op("HardSigmoid", x, alpha=self.usually(1 / 6, 0.2), beta=self.usually(0.5, 0.4))
            return self.either_order("Mul", self.same(x), gate)
        shifted = self.either_order("Add", x, self.number(3))
        bounds = self.constant(self.usually(0, 2.5)), self.constant(self.usually(6, 3.5))
        product = self.either_order("Mul", self.same(x), self.op("Clip", shifted, *bounds))
        return self.op("Div", product, self.number(6))

    def gelu(self, x):
        if self.pick(False, True):
            curve = self.op(self.usually("Erf", "Tanh"), self.op("Div", x, self.number(math.sqrt(2))))
        else:
            cube = self.op("Pow", self.same(x), self.constant(self.usually(3, 2)))
            total = self.either_order("Add", x, self.either_order("Mul", cube, self.number(0.044715)))
            curve = self.op("Tanh", self.either_order("Mul", total, self.number(math.sqrt(2 / math.pi))))
        gate = self.either_order(self.usually("Add", "Sub"), curve, self.number(1))
        return self.either_order("Mul", self.either_order("Mul", self.same(x), gate), self.number(0.5))

    def layer_norm(self, x):
        def mean(value):
            axes = self.ints(*self.usually([-1], [1], [2], [2, 3], [1, 3]))
            return self.op(self.usually("ReduceMean", "ReduceMax"), value, axes, keepdims=self.usually(1, 0))

        centred = self.op("Sub", *self.usually((x, average := mean(self.same(x))), (average, x)))
        square = self.op("Pow", centred, self.constant(self.usually(2, 4)))
        spread = self.op("Sqrt", self.either_order("Add", mean(square), self.number(0.25)))
        y = self.op(self.usually("Div", "Mul"), centred, spread)
        for name in self.usually(["Mul", "Add"], ["Add", "Mul"], ["Mul", "Mul"], ["Sub"]):
            y = self.either_order(name, y, self.along(3))
        return y

    def attention(self, x):
        keys = self.op("Transpose", self.pick(*self.values), perm=self.usually([0, 1, 3, 2], [1, 0, 2, 3]))
        scores = self.op(self.pick("Mul", "Div"), self.op("MatMul", x, keys), self.number(1.5))
        if self.pick(False, True):
            mask = self.pick(self.along(3), self.along(0), self.weights(self.side, self.side), *self.values)
            scores = self.either_order(self.usually("Add", "Sub", "Mul"), scores, mask)
        weights = self.op(self.usually("Softmax", "LogSoftmax"), scores, axis=self.usually(-1, 1, 2))
        values = self.pick(*self.values)
        return self.op("MatMul", *self.usually((weights, values), (values, weights)))

    def batch_norm(self, x):
        statistics = [self.weights(self.side, positive=i == 3) for i in range(4)]
        return self.op("BatchNormalization", x, *statistics)

    def activation(self, x):
        if self.pick(False, True):
            return self.op(self.pick("Relu", "Sigmoid", "LeakyRelu", "HardSwish"), x)
        return self.op("Clip", x, self.constant(-0.25), self.constant(0.5))

    def epilogue(self, y, axis):
        """In the order that one step can do, or in any other."""
        steps = [
            lambda y: self.either_order(self.usually("Add", "Sub", "Mul"), y, self.along(axis)),
            lambda y: self.either_order(self.usually("Add", "Sub"), y, self.usually(self.values[0], y)),
            self.activation,
        ]
        for index in self.usually(range(3), self.rng.integers(0, 3, 3)):
            y = steps[index](y) if self.pick(False, True, True) else y
        return y

    def convolution(self, x):
        groups, kernel = self.pick(1, 1, self.side), self.pick(1, 3)
        pads = [kernel // 2] * 4
        if kernel == 3 and self.pick(False, True):
            amounts = self.usually([0, 0, 1, 1] * 2, [0, 0, 2, 0, 0, 0, 0, 2], [0, 1, 1, 1, 0, -1, 1, 1])
            fill, mode = self.constant(self.usually(0, 1)), self.usually("constant", "edge")
            x, pads = self.op("Pad", x, self.ints(*amounts), fill, mode=mode), [0] * 4
        elif kernel == 1 and groups == 1 and self.pick(False, True):
            x = self.op(self.usually("Relu", "Tanh"), self.batch_norm(x))
        w = self.weights(self.side, self.side // groups, kernel, kernel)
        bias = [self.weights(self.side)] * self.pick(0, 1)
        name = self.usually("Conv", "ConvTranspose") if sum(pads) == 2 * kernel - 2 else "Conv"
        y = self.op(name, x, w, *bias, group=groups, pads=pads)
        return self.epilogue(self.batch_norm(y) if self.pick(False, True) else y, 1)

    def dense(self, x):
        w = self.weights(self.side, self.side)
        return self.epilogue(self.op("MatMul", *self.usually((x, w), (w, x))), 3)

    def gemm(self, x):
        matrix = self.op("Reshape", x, self.ints(-1, self.side))
        w, bias = self.weights(self.side, self.side), self.usually(self.weights(self.side), matrix)
        scales = {"alpha": self.usually(1.0, 0.5), "beta": self.usually(1.0, 0.0, 2.0)}
        y = self.activation(self.op("Gemm", matrix, w, bias, transB=self.pick(0, 1), **scales))
        return self.op("Reshape", y, self.op("Shape", x, is_float=False))

    def squeeze_and_excite(self, x):
        means = self.op("ReduceMean", x, self.ints(*self.usually([2, 3], [1, 2], [0, 3])))
        scaled = self.either_order("Mul", self.same(x), self.op("Sigmoid", means))
        return self.op("Conv", scaled, self.weights(self.side, self.side, 1, 1))

    def almost_nothing(self, x):
        """Shapes alone cannot tell whether these are no-ops."""
        axis, order = self.pick(0, 1, 2, 3), self.rng.permutation(4)
        back = self.usually(np.argsort(order), order)
        x = self.op("Transpose", self.op("Transpose", x, perm=order.tolist()), perm=back.tolist())
        start, end, step = self.usually((0, 99, 1), (-1, -99, -1))
        x = self.op("Slice", x, self.ints(start), self.ints(end), self.ints(axis), self.ints(step))
        positions = self.usually(np.arange(self.side), self.rng.integers(-self.side, self.side, self.side))
        return self.op("Gather", x, self.ints(*positions), axis=axis)

    def body(self, inputs, start, finish):
        """A graph that grows from `start` and may read all that is in scope."""
        outer = self.nodes, self.values, self.inner
        self.nodes, self.values, self.inner, self.depth = [], list(self.values), [], self.depth + 1
        x = start()
        self.values.append(x)
        outputs = finish(self.grow(x, self.pick(0, 1, 2)))
        declared = (
            [helper.make_empty_tensor_value_info(name) for name in part] for part in (inputs, outputs)
        )
        graph = helper.make_graph(self.nodes, "body", *declared)
        self.nodes, self.values, self.inner, self.depth = *outer, self.depth - 1
        return graph

    def choice(self, x):
        size = self.op("Size", x, is_float=False)
        by_shape = self.op("Equal", size, self.constant(self.pick(self.side**4, 1), np.int64), is_float=False)
        condition = self.pick("flag", by_shape, self.constant(self.pick(False, True), bool))
        branches = {name: self.body([], lambda: x, lambda y: [y]) for name in ("then_branch", "else_branch")}
        return self.op("If", condition, **branches)

    def loop(self, x):
        count, going, carried = self.name(), self.name(), self.name()
        body = self.body([count, going, carried], lambda: carried, lambda y: [going, y])
        return self.op("Loop", self.constant(self.pick(0, 1, 2), np.int64), "", x, body=body)

    def scan(self, x):
        item, axes = self.name(), self.rng.integers(0, 4, 3).tolist()
        body = self.body(
            [item],
            lambda: self.op("Mul", item, self.pick(*self.values)),
            lambda y: [self.op("ReduceMean", y, self.ints(axes[2]), keepdims=0)],
        )
        return self.op(
            "Scan", x, body=body, num_scan_inputs=1, scan_input_axes=axes[:1], scan_output_axes=axes[1:2]
        )

    def grow(self, x, count):
        for _ in range(count):
            spell = self.pick(*FUSIONS, Grower.almost_nothing, *(CONTROL_FLOW if self.depth < 2 else []))
            # The sine keeps values bounded without flattening their differences.
            x = self.op("Sin", spell(self, self.pick(x, x, *self.values[-2:])))
            self.values.append(x)
        return x

    def model(self, outputs, shape):
        inputs = [
            helper.make_tensor_value_info("x", TensorProto.FLOAT, shape),
            helper.make_tensor_value_info("flag", TensorProto.BOOL, []),
        ]
        declared = [helper.make_empty_tensor_value_info(name) for name in dict.fromkeys(outputs)]
        graph = helper.make_graph(self.nodes, "random", inputs, declared, self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)]).SerializeToString()

    def feeds(self, flag):
        return {"x": self.rng.uniform(-2, 2, [self.side] * 4).astype(np.float32), "flag": flag}


FUSIONS = [
    *(Grower.silu, Grower.hard_swish, Grower.gelu, Grower.layer_norm, Grower.attention),
    *(Grower.convolution, Grower.dense, Grower.gemm, Grower.squeeze_and_excite),
]
CONTROL_FLOW = [Grower.choice, Grower.loop, Grower.scan]


def assert_optimising_changes_nothing(grower, last, seed):
    """Some tensors from inside the fusions are outputs too, and some of the input's sizes are unknown."""
    outputs = [last, *(grower.pick(*grower.inner) for _ in range(grower.pick(0, 0, 1, 3)))]
    side = grower.side
    data = grower.model(
        outputs, grower.pick([side] * 4, [side] * 4, [None, side, None, side], [None] * 4, None)
    )
    reference, optimised = (plait.load(data, optimize=optimize) for optimize in (False, True))
    for feeds in (grower.feeds(False), grower.feeds(True)):
        found = optimised.run(feeds)
        for name, expected in reference.run(feeds).items():
            assert found[name].shape == expected.shape, f"seed {seed}, {name}"
            error = np.linalg.norm(found[name] - expected)
            assert error <= 1e-4 * np.linalg.norm(expected) + 1e-5, f"seed {seed}, {name}"


@pytest.mark.parametrize("spell", [*FUSIONS, Grower.almost_nothing], ids=lambda spell: spell.__name__)
def test_each_fusion_and_its_near_misses(spell):
    for seed in range(150):
        grower = Grower(seed, slip=0.15)
        grower.values.append(grower.op("Cos", "x"))
        assert_optimising_changes_nothing(grower, spell(grower, grower.pick(*grower.values)), seed)


@pytest.mark.parametrize("first", range(0, 600, 100))
def test_graphs_with_shared_weights_and_control_flow(first):
    for seed in range(first, first + 100):
        grower = Grower(seed, slip=0.08)
        assert_optimising_changes_nothing(grower, grower.grow("x", grower.pick(2, 4, 6)), seed)


@pytest.mark.parametrize("spell", FUSIONS, ids=lambda spell: spell.__name__)
def test_the_spellings_fuse_when_nothing_slips(spell, tmp_path):
    """Otherwise the misses would not be near."""
    for seed in range(10):
        grower = Grower(seed, slip=0)
        model = plait.load(grower.model([spell(grower, "x")], [grower.side] * 4))
        with plait.trace(tmp_path / "run.json"):
            model.run(grower.feeds(True))
        events = json.loads((tmp_path / "run.json").read_text())["traceEvents"]
        steps = [event["args"] for event in events if "kernel" in event.get("args", {})]
        nodes = {step["node"] for step in steps if step["kernel"] != "copy"}
        # The gate of squeeze-and-excite has a mean and a sigmoid of its own.
        assert len(nodes) == (3 if spell is Grower.squeeze_and_excite else 1), f"seed {seed}"
