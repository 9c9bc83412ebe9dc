"""Measures how loading, the first run and release grow with the number of nodes, for graphs of many shapes.

Each measurement is a new process on one thread. Times are CPU times, the least of several rounds.
Usage: python -m bench.graph_size [SHAPE...]
"""

import argparse
import multiprocessing
import re
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

import plait
from bench.options import positive

IMAGE = (1, 4, 4, 4)


class Net:
    """A graph under construction. `x` is its first input; all are images with a batch of any size."""

    def __init__(self, size: int) -> None:
        self.graph = onnx.GraphProto(name="net")
        self.size = size
        self.x = self.input()

    def has_room(self, share: float = 1) -> bool:
        return len(self.graph.node) < share * self.size

    def input(self) -> str:
        name = f"x{len(self.graph.input)}"
        self.graph.input.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", *IMAGE[1:]]))
        return name

    def constant(self, array: NDArray[Any]) -> str:
        name = f"c{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def weights(self, *shape: int) -> str:
        return self.constant(np.full(shape, 1 / (2 + len(self.graph.initializer)), np.float32))

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = f"t{len(self.graph.node)}"
        self.graph.node.append(helper.make_node(kind, inputs, [name], **attributes))
        return name

    def repeat(self, block: Callable[[str], str]) -> list[str]:
        """Fills the graph with blocks, each of which reads the one before."""
        x = self.x
        while self.has_room():
            x = block(x)
        return [x]


def chain(net: Net) -> list[str]:
    return net.repeat(lambda x: net.op("Tanh", x))


def reverse_order(net: Net) -> list[str]:
    outputs = chain(net)
    net.graph.node.reverse()
    return outputs


def fan_out(net: Net) -> list[str]:
    """Every node reads the input, and one Concat joins them."""
    return [net.op("Concat", *(net.op("Tanh", net.x) for _ in range(net.size)), axis=1)]


def live_tensors(net: Net) -> list[str]:
    """Half the nodes' results are alive at once. Every other one then goes, which leaves gaps between."""
    live = [net.op("Tanh", net.x) for _ in range(net.size // 2)]
    x = net.x
    for value in live[::2] + live[1::2]:
        x = net.op("Max", x, value)
    return [x]


def initializers(net: Net) -> list[str]:
    return net.repeat(lambda x: net.op("Add", net.op("MatMul", x, net.weights(4, 4)), net.weights(4)))


def convolutions(net: Net) -> list[str]:
    def block(x: str) -> str:
        convolved = net.op("Conv", x, net.weights(4, 4, 3, 3), pads=[1] * 4)
        normal = net.op("BatchNormalization", convolved, *[net.weights(4)] * 4)
        return net.op("Relu", net.op("Add", normal, x))

    return net.repeat(block)


def shape_arithmetic(net: Net) -> list[str]:
    first, rest = net.constant(np.array([0])), net.constant(np.array([-1]))

    def block(x: str) -> str:
        shape = net.op("Shape", x)
        flat = net.op("Reshape", x, net.op("Concat", net.op("Gather", shape, first), rest, axis=0))
        return net.op("Reshape", net.op("Tanh", flat), shape)

    return net.repeat(block)


def tables(net: Net) -> list[str]:
    """Look-ups, in turn in a table of their own and in one that all share, each followed by a product."""
    indices, shared = net.op("ArgMax", net.x, axis=3, keepdims=0), net.weights(4, 4)

    def block(x: str) -> str:
        for table in (net.weights(4, 4), shared):
            x = net.op("MatMul", net.op("Add", x, net.op("Gather", table, indices)), net.weights(4, 4))
        return x

    return net.repeat(block)


def branches(net: Net) -> list[str]:
    """Each If cuts the graph. The nodes of its bodies count."""
    condition = net.op("Cast", net.op("ReduceMax", net.x, keepdims=0), to=TensorProto.BOOL)

    def body(kind: str, x: str) -> onnx.GraphProto:
        return helper.make_graph(
            [helper.make_node(kind, [x], ["y"])], kind, [], [onnx.ValueInfoProto(name="y")]
        )

    x = net.x
    while net.has_room(1 / 2):
        x = net.op("Tanh", net.op("If", condition, then_branch=body("Neg", x), else_branch=body("Abs", x)))
    return [x]


def inputs_and_outputs(net: Net) -> list[str]:
    return [net.op("Mul", net.input(), net.x) for _ in range(net.size)]


SHAPES = {
    shape.__name__: shape
    for shape in (
        chain,
        reverse_order,
        fan_out,
        live_tensors,
        initializers,
        convolutions,
        shape_arithmetic,
        tables,
        branches,
        inputs_and_outputs,
    )
}


def encode(shape: str, nodes: int) -> bytes:
    net = Net(nodes)
    net.graph.output.extend([onnx.ValueInfoProto(name=name) for name in SHAPES[shape](net)])
    model = helper.make_model(net.graph, opset_imports=[helper.make_opsetid("", 20)])
    return bytes(model.SerializeToString())


class Cost(NamedTuple):
    """Milliseconds, and the megabytes by which the process's peak grew."""

    load: float
    first_run: float
    release: float
    memory: float


def megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6


def measure(path: Path) -> Cost:
    before, start = megabytes("VmRSS"), time.process_time()
    model = plait.load(path, threads=1)
    loaded = time.process_time()
    feeds = dict.fromkeys((info.name for info in model.inputs), np.ones(IMAGE, np.float32))
    fed = time.process_time()
    model.run(feeds)
    ran = time.process_time()
    del model
    seconds = loaded - start, ran - fed, time.process_time() - ran
    return Cost(1e3 * seconds[0], 1e3 * seconds[1], 1e3 * seconds[2], megabytes("VmHWM") - before)


def least_cost(shape: str, nodes: int, rounds: int) -> Cost:
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        path = Path(file.name)
        path.write_bytes(encode(shape, nodes))
        costs = []
        for _ in range(rounds):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                costs.append(process.submit(measure, path).result())
    return Cost(*map(min, zip(*costs, strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Compare a graph's cost with that of one ten times as large."
    )
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", help=f"default: {' '.join(SHAPES)}")
    parser.add_argument("--nodes", type=positive, default=10_000, metavar="N", help="default: 10000")
    parser.add_argument("--rounds", type=positive, default=3, metavar="N", help="default: 3")
    options = parser.parse_args()
    if unknown := set(options.shapes) - set(SHAPES):
        parser.error(f"no shape is named {', '.join(sorted(unknown))}")

    print(f"{options.nodes:,} / {10 * options.nodes:,} nodes\n")
    print("| Graph | Load, ms | First run, ms | Release, ms | Peak memory, MB |\n|---|---|---|---|---|")
    for shape in options.shapes or SHAPES:
        small, large = (least_cost(shape, options.nodes * factor, options.rounds) for factor in (1, 10))
        cells = [f"{few:.0f} / {many:.0f}" for few, many in zip(small, large, strict=True)]
        print(f"| `{shape}` |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
