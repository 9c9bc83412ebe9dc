"""If, Loop and Scan against loops written in Python."""

import concurrent.futures
import gc
import json

import numpy as np
import onnx
import pytest
from onnx import helper

import plait
from flow import both_ways, expect, expect_error, model_bytes, operators
from graphs import build, normal

CHOICE = """(bool c, float[n, 4] x) => (y) {
    doubled = Add(x, x)
    [choice] y = If(c) <
        then_branch = yes () => (a) { product = MatMul(doubled, w) a = Relu(product) },
        else_branch = no () => (b) { b = MatMul(x, w) }>
}"""


def steps_of(model, feeds, tmp_path):
    with plait.trace(tmp_path / "run.json"):
        model.run(feeds)
    events = json.loads((tmp_path / "run.json").read_text())["traceEvents"]
    return [event for event in events if "kernel" in event.get("args", {})]


def test_branches_read_outer_values_and_share_weights():
    w, x = normal(4, 5), normal(3, 4, seed=1)
    models = both_ways(CHOICE, w=w)
    for rows in (3, 0, 2):
        expect(models, {"c": True, "x": x[:rows]}, np.maximum(2 * x[:rows] @ w, 0))
        expect(models, {"c": False, "x": x[:rows]}, x[:rows] @ w)
    assert models[1].outputs[0].shape[1] == 5


def test_a_body_is_fused_and_runs_on_tuned_kernels(tmp_path):
    steps = steps_of(both_ways(CHOICE, w=normal(4, 5))[1], {"c": True, "x": normal(3, 4)}, tmp_path)
    assert "MatMul+Relu" in [step["name"] for step in steps]
    assert "reference" not in [step["args"]["kernel"] for step in steps]


def test_weights_that_branches_share_are_held_once():
    weights = {f"w{i}": normal(256, 256, seed=i) / 16 for i in range(20)} | {"table": normal(999, 256)}
    products = " ".join(f"t{i + 1} = MatMul(t{i}, w{i})" for i in range(20))
    sizes, models = [], []
    for other in ("t20 = Cast<to = 1>(i)", f"row = Gather(table, i) t0 = Neg(row) {products}"):
        text = f"""(bool c, int64[n] i) => (y) {{
            y = If(c) <then_branch = yes () => (t20) {{ t0 = Gather(table, i) {products} }},
                       else_branch = no () => (t20) {{ {other} }}>
        }}"""
        gc.collect()
        before = plait.memory()["cpu"].live
        models.append(plait.load(model_bytes(text, **weights)))
        sizes.append(plait.memory()["cpu"].live - before)
    assert sizes[1] - sizes[0] < weights["w0"].nbytes
    y = np.linalg.multi_dot([weights["table"][7:8].astype(float), *(weights[f"w{i}"] for i in range(20))])
    expect(models[1:], {"c": True, "i": [7]}, y)
    expect(models[1:], {"c": False, "i": [7]}, -y)


def test_an_if_on_shapes_that_are_known_is_inlined():
    text = """(float[n, 4] x) => (y) <int64 two = {2}> {
        shape = Shape(x) rank = Size(shape) is_matrix = Equal(rank, two)
        t = If(is_matrix) <
            then_branch = yes () => (a) {
                a = If(is_matrix) <then_branch = p () => (u) { u = Neg(x) },
                                   else_branch = q () => (v) { v = Sin(x) }> },
            else_branch = no () => (b) { b = Cos(x) }>
        y = Abs(t)
    }"""
    models = both_ways(text)
    expect(models, {"x": normal(3, 4)}, np.abs(normal(3, 4)))
    assert operators(models[1]) == {"Neg", "Abs"}


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ("b = MatMul(x, x)", "inner sizes differ"),
        ("b = Softmax<axis = 3>(x)", "axis 3"),
        ("b = Transpose<perm = [2, 1, 0]>(x)", "Transpose"),
        ("far = Constant<value_int = 9>() g = Gather(w, far) b = Add(x, g)", "index 9"),
    ],
)
@pytest.mark.parametrize("opset", [12, 20])
def test_a_branch_with_invalid_shapes_fails_only_if_it_is_taken(wrong, message, opset):
    text = f"""(bool c, float[2, 3] x) => (y) {{
        [choice] y = If(c) <then_branch = yes () => (a) {{ a = Neg(x) }},
                            else_branch = no () => (b) {{ {wrong} }}>
    }}"""
    models = both_ways(text, opset=opset, w=normal(3))
    expect(models, {"c": True, "x": normal(2, 3)}, -normal(2, 3))
    expect_error(models, {"c": False, "x": normal(2, 3)}, f"node 'choice' \\(If\\): .*{message}")


def test_the_rest_of_a_graph_copes_with_a_rank_that_an_if_decides(tmp_path):
    text = """(float[n, 4, m] x) => (y, rank) <int64 one = {1}, int64[1] last = {-1}> {
        shape = Shape(x) size = Gather(shape, last) is_one = Equal(size, one)
        t = If(is_one) <then_branch = yes () => (a) { a = Squeeze(x, last) },
                        else_branch = no () => (b) { b = Transpose<perm = [0, 2, 1]>(x) }>
        product = MatMul(t, w) y = Tanh(product) result = Shape(y) rank = Size(result)
    }"""
    w, x = normal(4, 6), normal(2, 4, 3, seed=1)
    models = both_ways(text, w=w)
    expect(models, {"x": x}, np.tanh(x.transpose(0, 2, 1) @ w), np.int64(3))
    expect(models, {"x": x[..., :1]}, np.tanh(x[..., 0] @ w), np.int64(2))
    products = [step for step in steps_of(models[1], {"x": x}, tmp_path) if "MatMul" in step["name"]]
    assert products
    assert all(step["args"]["kernel"] != "reference" for step in products)


def test_outputs_that_pass_through_a_body_belong_to_the_caller():
    text = """(bool c, float[3] x) => (p, q, r) {
        p, q, r = If(c) <then_branch = yes () => (x, w, w) {}, else_branch = no () => (w, x, x) {}>
    }"""
    for model in both_ways(text, w=normal(3)):
        x = normal(3, seed=1)
        for condition in (True, False, True):
            outputs = list(model.run({"c": condition, "x": x}).values())
            expected = [x, normal(3), normal(3)] if condition else [normal(3), x, x]
            for found, wanted in zip(outputs, expected, strict=True):
                assert found.tolist() == wanted.tolist()
                found[:] = 0
        assert x.tolist() == normal(3, seed=1).tolist()


def test_a_name_in_a_body_hides_the_outer_one():
    text = """(bool c, float[2] x) => (y) {
        inner = If(c) <then_branch = yes () => (t) <float[2] w = {5, 6}> { t = Mul(x, w) },
                       else_branch = no () => (t) { t = Mul(x, w) }>
        y = Add(inner, w)
    }"""
    models = both_ways(text, w=np.float32([1, 2]))
    expect(models, {"c": True, "x": [1, 1]}, np.float32([6, 8]))
    expect(models, {"c": False, "x": [1, 1]}, np.float32([2, 4]))


DOUBLING = """(int64 most, bool go, float[n] x) => (last, history) <float bound = {{100}}> {{
    [loop] last, history = Loop({}, {}, x) <body = step (int64 i, bool c, float[] v) => (more, next, v) {{
        next = Add(v, v) top = ReduceMax<keepdims = 0>(next) more = Less(top, bound) }}>
}}"""


@pytest.mark.parametrize(
    ("inputs", "most", "go", "count"),
    [
        (("most", "go"), 3, True, 3),
        (("most", "go"), 2**62, True, 6),
        (("most", "go"), 3, False, 0),
        (("most", "go"), -1, True, 0),
        (('""', "go"), 0, True, 6),
        (("most", '""'), 9, False, 9),
    ],
)
def test_a_loop_ends_at_its_trip_count_or_its_condition(inputs, most, go, count):
    x = np.float32([1, 2])
    history = x * 2.0 ** np.arange(count)[:, None]
    expect(both_ways(DOUBLING.format(*inputs)), {"most": most, "go": go, "x": x}, x * 2.0**count, history)


@pytest.mark.parametrize(
    ("step", "function"),
    [
        ("Concat<axis = 0>(v, x)", lambda v, x: np.concatenate([v, x])),
        ("Unsqueeze(v, zero)", lambda v, _: v[None]),
        ("Transpose(v)", lambda v, _: v.T),
    ],
)
def test_a_carried_value_may_change_its_shape(step, function):
    text = f"""(int64 most, float[2, 3] x) => (y, shape) <int64[1] zero = {{0}}> {{
        y = Loop(most, "", x) <body = step (int64 i, bool c, float[2, 3] v) => (c, next) {{ next = {step} }}>
        shape = Shape(y)
    }}"""
    models, x = both_ways(text), normal(2, 3)
    y = x
    for count in range(4):
        expect(models, {"most": count, "x": x}, y, np.int64(y.shape))
        y = function(y, x)


def test_a_change_of_shape_may_take_many_iterations_to_reach_an_output():
    names = [f"v{i}" for i in range(7)]
    text = f"""(int64 most, float[1] x) => (shape) {{
        {", ".join(f"y{i}" for i in range(7))} = Loop(most, "", {", ".join(["x"] * 7)}) <
            body = step (int64 i, bool c, {", ".join(names)}) => (c, {", ".join(names[1:])}, grown) {{
                grown = Concat<axis = 0>(v6, x) }}>
        shape = Shape(y0)
    }}"""
    models = both_ways(text)
    for count, size in [(6, 1), (7, 2), (9, 4)]:
        expect(models, {"most": count, "x": [1]}, np.int64([size]))


def test_a_loop_may_carry_the_inputs_of_an_operator_that_needs_their_rank():
    text = """(int64 most, float[1, 2, 1, 4] x) => (y, cache) {
        y, cache = Loop(most, "", x, x) <body = step (i, c, q, past) => (c, next, all) {
            next = Attention(q, past, past) all = Concat<axis = 2>(past, q) }>
    }"""
    y = cache = x = normal(1, 2, 1, 4)
    for _ in range(3):
        weights = np.exp(y @ cache.swapaxes(2, 3) / 2)
        y, cache = weights / weights.sum(-1, keepdims=True) @ cache, np.concatenate([cache, y], 2)
    expect(both_ways(text, opset=23), {"most": 3, "x": x}, y, cache)


def test_a_body_may_compute_in_float16():
    text = """(bool c, float[2, 3] x) => (y) {
        narrow = Cast<to = 10>(x) t = Add(narrow, narrow)
        r = If(c) <then_branch = yes () => (a) { a = MatMul(t, w) }, else_branch = no () => (t) {}>
        y = Cast<to = 1>(r)
    }"""
    x, w = np.float32([[1, 2, 3], [4, 5, 6]]), np.arange(9, dtype=np.float16).reshape(3, 3)
    models = both_ways(text, w=w)
    expect(models, {"c": True, "x": x}, 2 * x @ w)
    expect(models, {"c": False, "x": x}, 2 * x)


def test_a_recurrent_layer_of_unknown_rank_packs_its_weights_at_load(tmp_path):
    text = """(float[] x) => (y) { y = RNN<hidden_size = 3>(x, w, r) }"""
    x, w, r = normal(1, 2, 4), normal(1, 3, 4), normal(1, 3, 3)
    models = both_ways(text, w=w, r=r)
    expect(models, {"x": x}, np.tanh(x @ w[0].T)[None])
    assert [step["args"]["kernel"] for step in steps_of(models[1], {"x": x}, tmp_path)] == ["recurrent"]
    expect_error(both_ways(text, w=w, r=normal(3)), {"x": x}, "R has shape")


def test_what_a_loop_stacks_must_keep_its_shape():
    text = """(int64 most) => (y) <int64 zero = {0}, int64 one = {1}> {
        [loop] y = Loop(most, "") <body = step (int64 i, bool c) => (c, r) { r = Range(zero, i, one) }>
    }"""
    expect_error(both_ways(text), {"most": 2}, r"node 'loop' \(Loop\): .*\[0\] in one iteration and \[1\]")


def test_nested_bodies_read_every_outer_scope():
    text = """(int64 rows, int64 columns, float[r, s] x) => (y) <float start = {0}> {
        y = Loop(rows, "") <body = outer (int64 i, bool c) => (c, total) {
            row = Gather(x, i)
            total = Loop(columns, "", start) <body = inner (int64 j, bool d, float sum) => (d, next) {
                below = Less(j, i)
                term = If(below) <then_branch = yes () => (a) { a = Gather(row, j) },
                                  else_branch = no () => (b) { g = Gather(w, j) b = Neg(g) }>
                next = Add(sum, term) }> }>
    }"""
    x, w = normal(40, 5), normal(5, seed=1)
    expected = np.where(np.tri(40, 5, -1, bool), x, -w).sum(1)
    expect(both_ways(text, w=w), {"rows": 40, "columns": 5, "x": x}, expected)


def test_a_loop_slices_by_its_iteration_number():
    text = """(int64 most, float[n] x) => (y) <int64[1] zero = {0}, int64[1] three = {3}> {
        y = Loop(most, "") <body = step (int64 i, bool c) => (c, window) {
            start = Unsqueeze(i, zero) end = Add(start, three) window = Slice(x, start, end) }>
    }"""
    x = normal(50)
    expect(both_ways(text), {"most": 48, "x": x}, np.lib.stride_tricks.sliding_window_view(x, 3))


RECURRENCE = """step (float[] h, float[] item) => (next, next) {
    mixed = MatMul(h, w) sum = Add(mixed, item) next = Tanh(sum) }"""


def recur(h, items, w):
    outputs = np.zeros((len(items), *h.shape))
    for step, item in enumerate(items):
        h = outputs[step] = np.tanh(h @ w + item)
    return h, outputs


@pytest.mark.parametrize("length", [0, 1, 5])
@pytest.mark.parametrize(("axis", "backward"), [(0, 0), (1, 1), (-1, 0)])
@pytest.mark.parametrize(("output_axis", "prepend"), [(0, 1), (1, 0), (-1, 1)])
def test_scan_follows_its_axes_and_directions(length, axis, backward, output_axis, prepend):
    text = f"""(float[n, 3] h0, float[a, b, c] x) => (last, all) {{
        last, all = Scan(h0, x) <num_scan_inputs = 1, body = {RECURRENCE},
            scan_input_axes = [{axis}], scan_input_directions = [{backward}],
            scan_output_axes = [{output_axis}], scan_output_directions = [{prepend}]>
    }}"""
    h, w, x = normal(2, 3), normal(3, 3, seed=1), normal(length, 2, 3, seed=2)
    last, outputs = recur(h, x[::-1] if backward else x, w)
    stacked = np.moveaxis(outputs[::-1] if prepend else outputs, 0, output_axis)
    expect(both_ways(text, w=w), {"h0": h, "x": np.moveaxis(x, 0, axis)}, last, stacked)


@pytest.mark.parametrize("lengths", [None, [4, 0, 2], [0, 0, 0]])
@pytest.mark.parametrize("backward", [0, 1])
def test_scan_of_opset_8_has_a_batch_and_lengths(lengths, backward):
    text = f"""(int64[b] lengths, float[b, 3] h0, float[b, t, 3] x) => (last, all) {{
        last, all = Scan({'""' if lengths is None else "lengths"}, h0, x) <
            num_scan_inputs = 1, directions = [{backward}], body = {RECURRENCE}>
    }}"""
    h, w, x = normal(3, 3), normal(3, 3, seed=1), normal(3, 4, 3, seed=2)
    last, padded = np.zeros((3, 3)), np.zeros((3, 4, 3))
    for i, length in enumerate(lengths or [4] * 3):
        last[i], padded[i, :length] = recur(h[i], x[i, :length][:: -1 if backward else 1], w)
    expect(both_ways(text, opset=8, w=w), {"lengths": lengths or [0] * 3, "h0": h, "x": x}, last, padded)


def test_scan_refuses_tensors_of_different_lengths_and_a_state_that_changes_shape():
    text = """(float[] s, float[] x, float[] y) => (last) {
        last = Scan(s, x, y) <num_scan_inputs = 2, body = step (h, a, b) => (next) { next = Sum(h, a, b) }>
    }"""
    models = both_ways(text)
    expect_error(models, {"s": 0.0, "x": [1, 2], "y": [1]}, "lengths 2 and 1")
    expect_error(models, {"s": 0.0, "x": [[1, 2]], "y": [1]}, r"state 0 changes its shape from \[\] to \[2\]")
    expect_error(models, {"s": 0.0, "x": 1.0, "y": [1]}, "axis 0")


FUNCTIONS = """
<domain: "local", opset_import: ["" : 20]>
scaled <factor> (v) => (r) { t = Constant<value_float: float = @factor>() r = Mul(v, t) }

<domain: "local", opset_import: ["" : 20, "local" : 1]>
either <factor> (c, v) => (r) {
    t = Neg(v)
    r = If(c) <then_branch = yes () => (a) { a = local.scaled<factor: float = @factor>(t) },
               else_branch = no () => (t) {}>
}

<domain: "local", opset_import: ["" : 20]>
unless <action> (c, v) => (r) {
    t = Abs(v)
    r = If(c) <then_branch = yes () => (t) {}, else_branch: graph = @action>
}"""


def test_functions_hold_bodies_and_bodies_call_functions():
    text = """(bool c, int64 most, float[2] x) => (y, z) {
        t = Add(x, x)
        y = Loop(most, "", x) <body = step (int64 i, bool go, v) => (go, next) {
            a = local.either<factor = 2.0>(c, v) next = local.either<factor = 5.0>(c, a) }>
        z = local.unless<action = passed () => (u) { u = local.scaled<factor = 3.0>(t) }>(c, x)
    }"""
    models, x = both_ways(text + FUNCTIONS), np.float32([1, -2])
    expect(models, {"c": True, "most": 2, "x": x}, 100 * x, np.abs(x))
    expect(models, {"c": False, "most": 2, "x": x}, x, 6 * x)


def test_a_custom_operator_runs_in_each_iteration():
    seen = []
    plait.register_op("flow.test", "Note", lambda x: seen.append(float(x)) or np.asarray(x + 1))
    text = """(int64 most, float x) => (y) {
        y = Loop(most, "", x) <body = step (i, c, v) => (c, next) { next = flow.test.Note(v) }>
    }"""
    expect(both_ways(text), {"most": 3, "x": 0}, np.float32(3))
    assert seen == [0, 1, 2] * 2


def test_a_function_may_not_call_itself_from_a_body():
    text = """(bool c) => (y) { y = local.again(c) }
    <domain: "local", opset_import: ["" : 20, "local" : 1]>
    again (c) => (r) {
        r = If(c) <then_branch = yes () => (a) { a = local.again(c) }, else_branch = no () => (c) {}> }"""
    with pytest.raises(plait.ModelError, match="'again' calls itself"):
        plait.load(model_bytes(text))


def endless(body, carried="x", outputs="y"):
    return model_bytes(f"""(float[n] x) => ({outputs}) <bool always = {{1}}> {{
        none = SequenceEmpty()
        {outputs} = Loop("", always, {carried}) <body = step (int64 i, bool c, v) => {body}>
    }}""")


@pytest.mark.parametrize("body", ["(c, v) {}", "(c, next) { next = Tanh(v) }"])
@pytest.mark.parametrize("optimize", [False, True])
def test_an_endless_loop_can_be_stopped_and_needs_no_more_memory(body, optimize):
    model = plait.load(endless(body), optimize=optimize, memory_limit=100_000)
    with pytest.raises(plait.Timeout):
        model.run({"x": normal(2000)}, timeout=0.05)
    future = model.run_async({"x": normal(2000)})
    assert not concurrent.futures.wait([future], timeout=0.02).done
    assert future.cancel()
    plait.engine.wait_all()


@pytest.mark.parametrize(
    ("data", "size"),
    [
        (endless("(c, v, v) {}", outputs="y, history"), 10),
        (endless("(c, next) { next = Concat<axis = 0>(v, x) }"), 1000),
        (endless("(c, next) { next = SequenceInsert(v, x) }", carried="none"), 0),
    ],
    ids=["stacked", "carried", "sequence"],
)
def test_memory_limit_ends_a_loop_that_grows(data, size):
    with pytest.raises(plait.LimitError, match="memory_limit is 200000"):
        plait.load(data, memory_limit=200_000).run({"x": normal(size)}, timeout=60)


def test_memory_limit_counts_what_is_computed_to_find_a_shape():
    text = """(int64[1] size) => (y) {
        ones = ConstantOfShape<value = int64[1] {1}>(size) top = ReduceMax(ones) y = ConstantOfShape(top)
    }"""
    model = plait.load(model_bytes(text), memory_limit=1 << 20)
    assert model.run({"size": [1000]})["y"].shape == (1,)
    with pytest.raises(plait.LimitError, match="memory_limit is 1048576"):
        model.run({"size": [1 << 20]})


def nested_loops(depth):
    """Each level is a function, since protobuf's own parser refuses graphs that are nested so deep."""
    functions = [
        f"""<domain: "local", opset_import: ["" : 20, "local" : 1]>
        f{level} (n, v) => (r) {{ r = Loop(n, "", v) <body = step (i, c, u) => (c, next) {{
            next = {f"local.f{level - 1}(n, u)" if level > 1 else "Concat<axis = 0>(u, u)"} }}> }}"""
        for level in range(1, depth + 1)
    ]
    return model_bytes(f"(int64 n, float[1] x) => (y) {{ y = local.f{depth}(n, x) }}" + "\n".join(functions))


def field(number, payload):
    length, size = b"", len(payload)
    while size > 127:
        length, size = length + bytes([size & 127 | 128]), size >> 7
    return bytes([number << 3 | 2]) + length + bytes([size]) + payload


def test_bodies_nest_to_a_limit():
    expect([plait.load(nested_loops(32))], {"n": 1, "x": [3]}, np.float32([3, 3]))
    graph = b""
    for _ in range(2000):
        graph = field(1, field(4, b"If") + field(5, field(1, b"then_branch") + field(6, graph)))
    for data in (nested_loops(33), b"\x08\x0a" + field(7, graph)):
        with pytest.raises(plait.LimitError, match="nested more than 32 deep"):
            plait.load(data)


def test_what_bodies_lack_is_listed_with_the_rest():
    text = """(bool c, float[2] x) => (y, z) {
        t = other.Outer(x)
        y = If(c) <then_branch = yes () => (a) { a = other.AfterOuter(t) }, else_branch = no () => (x) {}>
        z = If(c) <then_branch = yes () => (a) { a = other.InThen(x) },
                   else_branch = no () => (b) { b = Cast<to = 14>(x) }>
    }"""
    with pytest.raises(plait.UnsupportedError) as caught:
        plait.load(model_bytes(text))
    assert all(word in str(caught.value) for word in ["Outer", "AfterOuter", "InThen", "complex64"])
    assert "If (" not in str(caught.value)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = If(c) <then_branch = a () => (x) {}>", "'else_branch' is missing"),
        ("y = If(x) <then_branch = a () => (x) {}, else_branch = b () => (x) {}>", "expected bool"),
        ("y = If(c) <then_branch = a () => (x) {}, else_branch = b () => (c) {}>", "in one branch and bool"),
        ("y = If(c) <then_branch = a () => (x) {}, else_branch = b () => (x, x) {}>", "1 and 2 outputs"),
        ("y, z = If(c) <then_branch = a () => (x) {}, else_branch = b () => (x) {}>", "gives only 1"),
        ("y = If(c) <then_branch = a () => (x) {}, else_branch = b () => (q) {}>", "'q' is not defined"),
        ("y = If(c) <then_branch = a () => (x) {}, else_branch = b () => (y) {}>", "cycle"),
        ("y = If(c) <then_branch = a () => (x) {}, else_branch = b () => (z) { z = Not(x) }>", "else_branch"),
        ('y = Loop("", c, x) <body = a (i, d) => (d, x) {}>', "has 2 inputs; expected 3"),
        ('y = Loop("", c, x) <body = a (i, d, v) => (d) {}>', "expected at least 2"),
        ('y = Loop("", c, x) <body = a (i, d, v) => (d, i) {}>', "for the next iteration"),
        ("y = Scan(x) <num_scan_inputs = 2, body = a (v) => (v) {}>", "expected 1 to 1"),
        ("y = Scan(x) <num_scan_inputs = 1, scan_input_axes = [1], body = a (v) => (v) {}>", "axis 1"),
        ("y = Scan(x) <num_scan_inputs = 1, scan_output_axes = [0, 0], body = a (v) => (v) {}>", "2 entries"),
    ],
)
def test_malformed_control_flow_is_refused_at_load(nodes, message):
    with pytest.raises(plait.ModelError, match=message):
        plait.load(model_bytes(f"(bool c, float[2] x) => (y) {{ {nodes} }}"))


def test_weights_of_a_body_outlive_the_file(tmp_path):
    w = normal(300, 300)
    model = build(CHOICE.replace("4", "300"))
    for branch in model.graph.node[1].attribute:
        branch.g.initializer.append(onnx.numpy_helper.from_array(w, "w"))
        branch.g.input.append(helper.make_tensor_value_info("w", onnx.TensorProto.FLOAT, w.shape))
    path = tmp_path / "net.onnx"
    path.write_bytes(model.SerializeToString())
    models = [plait.load(path, optimize=optimize) for optimize in (False, True)]
    path.write_bytes(bytes(path.stat().st_size))
    expect(models, {"c": False, "x": np.eye(300, dtype=np.float32)}, w)


def test_threads_share_a_model_with_loops():
    model = both_ways(DOUBLING.format("most", '""'))[1]

    def run(count):
        return model.run({"most": count, "go": True, "x": np.ones(count, np.float32)})["last"].tolist()

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, range(60))) == [[2.0**count] * count for count in range(60)]
