"""Past each limit in docs/limits.md, the error comes within a second of CPU time and a gigabyte of memory."""

import re
import resource
import subprocess

import numpy as np
import onnx
import pytest
from capped import GIB, outcome
from onnx import helper, numpy_helper

from graphs import DIGITS, ROOT, build


def field(number, payload):
    length, size = b"", len(payload)
    while size > 127:
        length, size = length + bytes([size & 127 | 128]), size >> 7
    return bytes([number << 3 | 2]) + length + bytes([size]) + payload


def nested_branches(depth):
    """Written by hand, since protobuf's own library refuses such a depth."""
    graph = b""
    for _ in range(depth):
        graph = field(1, field(4, b"If") + field(5, field(1, b"then_branch") + field(6, graph)))
    return b"\x08\x0a" + field(7, graph)


def calls(levels, each, innermost="y = Neg(x)"):
    """Every function calls the one below it `each` times, one after the other."""
    head = '<domain: "local", opset_import: ["": 20, "local": 1]>'
    names = ["x", *(f"v{i}" for i in range(each - 1)), "y"]
    text = f"(float[1] _1) => (y) {{ y = local.f{levels}(_1) }} {head} f0 (x) => (y) {{ {innermost} }}"
    for level in range(levels):
        nodes = " ".join(f"{names[i + 1]} = local.f{level}({names[i]})" for i in range(each))
        text += f"{head} f{level + 1} (x) => (y) {{ {nodes} }}"
    return build(text)


def sparse(*sizes):
    model = build(f"() => (y) {{ y = Concat<axis = 0>({', '.join(f'w{i}' for i in range(len(sizes)))}) }}")
    for i, size in enumerate(sizes):
        values, indices = np.float32([1]), numpy_helper.from_array(np.int64([0]))
        tensor = helper.make_sparse_tensor(numpy_helper.from_array(values, f"w{i}"), indices, [size])
        model.graph.sparse_initializer.append(tensor)
    return model


def repeated(text, count, separator=", "):
    return separator.join(text.format(i=i, next=i + 1) for i in range(count))


def filled(shape, rest="y = Identity(big)", inputs=""):
    return build(f"({inputs}) => (y) {{ big = ConstantOfShape(shape) {rest} }}", shape=np.int64(shape))


REFUSED_AT_LOAD = {
    "nesting": (lambda: nested_branches(5000), "nested more than 32 deep"),
    "declared rank": (lambda: build(f"(float[{repeated('1', 13)}] _1) => (_1) {{}}"), "13 axes"),
    "computed rank": (lambda: filled([1] * 13), "13 axes"),
    "nodes": (lambda: b"\x08\x0a" + field(7, field(1, b"") * 20_000_000), "more than 1000000 nodes"),
    "nodes by calls": (lambda: calls(40, 2), "more than 1000000 nodes"),
    "depth of calls": (lambda: calls(1000, 1), "64 calls deep"),
    "names by calls": (lambda: calls(4, 10, f"{'n' * 100_000} = Neg(x) y = Neg(x)"), "inlining"),
    "lists by calls": (
        lambda: calls(4, 10, f"c = Constant<value_ints = [{repeated('1', 100_000)}]>() y = Gather(x, c)"),
        "inlining",
    ),
    "attributes": (lambda: filled([1], f"y = Neg<{repeated('a{i} = 1', 257)}>(big)"), "257 attributes"),
    "inputs of Einsum": (
        lambda: filled([1], f'y = Einsum<equation = "{repeated("i", 1025)}">({repeated("big", 1025)})'),
        "1025 inputs",
    ),
    "a sparse tensor": (lambda: sparse(1 << 38), "sparse tensors need"),
    "sparse tensors together": (lambda: sparse(1, 1 << 28), "sparse tensors need"),
    "elements": (lambda: filled([1 << 24, 1 << 24, 2]), "too large"),
    "elements beside a size of 0": (lambda: filled([0, 1 << 49]), "too large"),
    "a size that overflows": (lambda: filled([1 << 40, 1 << 40]), "overflows"),
}


@pytest.mark.parametrize("limit", REFUSED_AT_LOAD)
def test_a_model_past_a_limit_is_refused_at_once(limit):
    make, message = REFUSED_AT_LOAD[limit]
    assert re.match(f"load: LimitError: .*{message}", outcome(make()))


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    """It is a hole, so it takes no disk."""
    path = tmp_path / "large.onnx"
    with path.open("wb") as file:
        file.write(b"\x08\x0a")
        file.truncate(4 * GIB)
    assert re.match("load: LimitError: .*save the weights as external data", outcome(path, memory=5 * GIB))


def test_calls_share_the_constants_of_their_function():
    """Copies of the table would take 4 GB."""
    model = calls(3, 10, "t = Constant() i = Cast<to = 7>(x) y = Gather(t, i)")
    table = helper.make_tensor("t", onnx.TensorProto.FLOAT, [1 << 20], np.ones(1 << 20))
    model.functions[0].node[0].attribute.append(helper.make_attribute("value", table))
    assert outcome(model, seconds=10) == "result: [[1.0]]"


TERABYTE = [1 << 19, 1 << 19]
ASKS_FOR_A_TERABYTE = {
    "as its output": filled(TERABYTE),
    "between two nodes": filled(TERABYTE, "y = ReduceMax(big)"),
    "to find a shape": filled(TERABYTE, "top = ReduceMax(big) n = Cast<to = 7>(top) y = HannWindow(n)"),
    "by an input's value": build(f"(int64[2] _{1 << 19}) => (y) {{ y = ConstantOfShape(_{1 << 19}) }}"),
    "for a window's results": filled([1, 1, 1 << 38], "y = MaxPool<kernel_shape = [2]>(big)"),
}


@pytest.mark.parametrize("how", ASKS_FOR_A_TERABYTE)
@pytest.mark.parametrize("optimize", [False, True])
def test_a_terabyte_is_refused_without_a_memory_limit(how, optimize):
    found = outcome(ASKS_FOR_A_TERABYTE[how], optimize=optimize)
    assert re.match("run: LimitError: .*the machine has", found)


def test_what_the_system_refuses_is_a_limit_too():
    assert re.match("run: LimitError: .*out of memory", outcome(filled([GIB // 2])))


@pytest.mark.parametrize("operator", ["Unique<axis = 1>", "SplitToSequence<axis = 1>"])
def test_the_slices_of_an_empty_tensor_count(operator):
    def model(length):
        return filled([0, length], f"y = {operator}(big)")

    assert re.match("run: LimitError: .*the limit is 2147483647", outcome(model(1 << 31)))
    assert re.match("run: LimitError: .*memory_limit", outcome(model(1 << 30), memory_limit=1 << 20))


def test_a_constant_too_large_to_fold_is_computed_in_the_run():
    model = filled([1 << 23], "y = ReduceMax<keepdims = 0>(big)")
    assert outcome(model, seconds=10) == "result: [0.0]"
    assert re.match("run: LimitError: .*memory_limit", outcome(model, memory_limit=1 << 20))


MANY_CONSTANTS = {
    "in a graph": "c{i} = ConstantOfShape(shape) v{next} = Gather(c{i}, at)",
    "in bodies": """v{next} = Loop(_1, "", v0) <body = step (i, go, v) => (go, w) {{
        c = ConstantOfShape(shape) w = Gather(c, at) }}>""",
}


@pytest.mark.parametrize("where", MANY_CONSTANTS)
def test_folding_stops_before_its_constants_fill_the_memory(where):
    """Each is small enough to fold, but together they would take 3 GiB."""
    nodes = repeated(MANY_CONSTANTS[where], 200, " ")
    text = f"""(int64 _1) => (y) {{
        at = Identity(_1) v0 = Cast<to = 1>(_1) {nodes} y = Sum({repeated("v{next}", 200)}) }}"""
    found = outcome(build(text, shape=np.int64([1 << 22])), seconds=10, memory_limit=1 << 20)
    assert re.match("run: LimitError: .*memory_limit", found)


SAMPLES = "r = RoiAlign<sampling_ratio = 2000000000>(image, box, first)"
ENDLESS_CONSTANTS = {
    "an output": f"{SAMPLES} y = Identity(r)",
    "a shape": f"{SAMPLES} n = Cast<to = 7>(r) y = HannWindow(n)",
    "in a body": f"""y = If(_1) <then_branch = yes () => (r) {{ {SAMPLES} }},
        else_branch = no () => (image) {{}}>""",
    "a long chain": "v0 = ConstantOfShape(wide) y = Neg(v20000) "
    + repeated("w{i} = Neg(v{i}) v{next} = Transpose(w{i})", 20_000, " "),
}


@pytest.mark.parametrize("use", ENDLESS_CONSTANTS)
def test_what_takes_too_long_to_fold_is_left_to_the_run_and_its_timeout(use):
    weights = {"image": np.ones((1, 1, 1, 1), np.float32), "box": np.float32([[0, 0, 1, 1]])}
    weights |= {"first": np.int64([0]), "wide": np.int64([2000, 2000])}
    model = build(f"(bool _1) => (y) {{ {ENDLESS_CONSTANTS[use]} }}", **weights)
    assert outcome(model, seconds=20, timeout=0.05).startswith("run: Timeout")


def endless(body, carried="_1", outputs="y"):
    return build(f"""(float[1] _1) => ({outputs}) {{
        none = SequenceEmpty()
        {outputs} = Loop("", "", {carried}) <body = step (i, c, v) => {body}> }}""")


GROWING = {
    "a scan output": endless("(c, v, v) {}", outputs="y, history"),
    "a sequence": endless("(c, next) { next = SequenceInsert(v, _1) }", carried="none"),
    "a carried value": endless("(c, next) { next = Concat<axis = 0>(v, v) }"),
}


@pytest.mark.parametrize("what", GROWING)
def test_memory_limit_ends_an_endless_loop_that_grows(what):
    assert re.match("run: LimitError: .*memory_limit", outcome(GROWING[what], memory_limit=100_000))


@pytest.mark.parametrize("model", [endless("(c, v) {}"), GROWING["a scan output"], GROWING["a sequence"]])
def test_timeout_ends_an_endless_loop(model):
    assert outcome(model, timeout=0.1).startswith("run: Timeout")


def test_an_endless_loop_that_grows_is_a_limit_even_without_either():
    assert re.match("run: LimitError: .*out of memory", outcome(GROWING["a carried value"], seconds=10))


def test_an_image_past_the_limit_is_refused_before_it_is_decoded(tmp_path):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (GIB, GIB))
        resource.setrlimit(resource.RLIMIT_CPU, (1, 1))

    path = tmp_path / "huge.pgm"
    path.write_bytes(b"P5 16385 16384 255\n" + bytes(100))
    command = [ROOT / "build/plait", "run", DIGITS / "digits.onnx", "--input", path, "--threads", "1"]
    child = subprocess.run(command, capture_output=True, text=True, preexec_fn=cap, check=False)
    assert child.returncode == 1
    assert re.search(r"huge\.pgm: an image of 16384x16385 passes the limit of 268435456 pixels", child.stderr)
