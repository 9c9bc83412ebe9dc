"""Operators that a program registers, in Python, C and C++."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import plait
from function_clients import custom, register_clients
from graphs import normal

UNARY = custom("(float[n, 3] x) => (float[?, ?] y) { [mine] y = test.Op(x) }")


@pytest.fixture(autouse=True)
def _registry():
    before = set(plait.functions())
    yield
    for name in set(plait.functions()) - before:
        plait.unregister(name)


def register_repeat():
    register_clients()

    @plait.register_op(
        "test", "Repeat", infer=lambda x, times=2: (x.dtype, [x.shape[0] * times, *x.shape[1:]])
    )
    def repeat(x, times=2):
        return np.concatenate([x] * times)


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("domain", ["test", "c", "cpp"])
def test_an_operator_serves_changing_shapes_between_plaits_own_on_many_threads(domain, optimize):
    register_repeat()
    graph = f"""(float[n, 3] x) => (float[?, 2] y, int64[2] shape) {{
        a = Relu(x)
        [mine] b = {domain}.Repeat<times = 3>(a)
        y = MatMul(b, w)
        shape = Shape(b)
    }}"""
    w = np.arange(6, dtype=np.float32).reshape(3, 2)
    model = plait.load(custom(graph, w=w), optimize=optimize)
    plait.unregister(f"{domain}::Repeat")
    assert model.outputs[0].shape == [None, 2]
    assert ("mine", "Repeat", "cpu", "") in model.placement()

    def check(rows):
        x = np.round(8 * normal(rows, 3))
        for outputs in (model.run({"x": x}), model.run_async({"x": x}).result()):
            assert_array_equal(outputs["y"], np.tile(np.maximum(x, 0), (3, 1)) @ w, strict=True)
            assert outputs["shape"].tolist() == [3 * rows, 3]

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, range(50)))
    with pytest.raises(plait.UnsupportedError, match=f"Repeat \\(domain {domain}"):
        plait.load(custom(graph, w=w))


def test_attributes_and_omitted_inputs_reach_the_function_and_its_rule():
    seen = []

    def note(x, omitted, z, **attributes):
        assert not attributes["t"].flags.writeable
        seen.append((omitted, z.dtype, {**attributes, "t": attributes["t"].tolist()}))
        return x

    plait.register_op("test", "Op", note, infer=note)
    graph = """(float[2] x, int32[1] z) => (float[2] y) {
        y = test.Op<i = 1, f = 0.5, s = "a", t = int64[2] {3, 4}, l = [1, 2], r = [1.5], w = ["b"]>
            (x, "", z, "")
    }"""
    plait.load(custom(graph)).run({"x": [1, 2], "z": [3]})
    attributes = {"i": 1, "f": 0.5, "s": "a", "t": [3, 4], "l": [1, 2], "r": [1.5], "w": ["b"]}
    assert len(seen) >= 2
    assert seen == [(None, np.int32, attributes)] * len(seen)


def test_outputs_may_be_several_scalar_strided_or_unused():
    plait.register_op(
        "test",
        "Op",
        lambda x: (x.T, x.argmax(), x > 0),
        infer=lambda x: [(x.dtype, x.shape[::-1]), ("int64", []), (bool, x.shape)],
    )
    model = plait.load(custom("(float[n, 3] x) => (float[3, n] t, int64 i) { t, i = test.Op(x) }"))
    x = normal(2, 3)
    outputs = model.run({"x": x})
    assert_array_equal(outputs["t"], x.T, strict=True)
    assert_array_equal(outputs["i"], np.array(x.argmax()), strict=True)


def test_an_operator_is_never_folded_or_merged_even_where_it_decides_a_shape():
    counter = itertools.count(1)
    plait.register_op("test", "Next", lambda *_: np.array([next(counter)]), infer=lambda *_: (np.int64, [1]))
    graph = """() => (float[?] y, int64[1] b, int64[1] c) {
        a = test.Next()
        y = ConstantOfShape(a)
        b = test.Next(one)
        c = test.Next(one)
    }"""
    model = plait.load(custom(graph, one=np.ones(1)))
    for first in (1, 4):
        y, b, c = model.run({}).values()
        assert sorted([len(y), *b, *c]) == [first, first + 1, first + 2]


def test_a_function_may_keep_and_change_its_inputs_and_sees_denormals():
    kept = []

    @plait.register_op("test", "Op")
    def halve(x):
        kept.append(x)
        x /= 2
        return x

    model, x = plait.load(UNARY), np.full((1, 3), 2.0**-126, np.float32)
    assert (model.run({"x": x})["y"] == 2.0**-127).all()
    model.run({"x": normal(1, 3)})
    del model
    assert (x == 2.0**-126).all()
    assert (kept[0] == 2.0**-127).all()


def test_a_model_keeps_its_operator_when_it_is_compiled_again_for_an_overridden_initializer():
    plait.register_op("test", "Op", np.add)
    graph = "(float[1] x, float[1] w) => (float[1] y) { y = test.Op(x, w) }"
    model = plait.load(custom(graph, w=np.ones(1, np.float32)))
    plait.register_op("test", "Op", np.subtract, override=True)
    assert model.run({"x": [5], "w": [2]})["y"] == 7


def test_an_operator_may_run_a_model_and_take_the_place_of_one_of_onnxs():
    graph = custom("(float[n] x) => (float[n] y) { y = Neg(x) }")
    inner = plait.load(graph)
    plait.register_op("", "Neg", lambda x: 2 * inner.run({"x": x})["y"])
    assert plait.load(graph).run_async({"x": [1, 2]}).result()["y"].tolist() == [-2, -4]


@pytest.mark.parametrize(
    ("fn", "text"),
    [
        (lambda x: x[:1], r"returned float32\[1, 3\] for output 0, but its rule gives float32\[2, 3\]"),
        (lambda x: x.astype(float), r"returned float64\[2, 3\] for output 0, but its rule gives float32"),
        (lambda x: (x, x), "returned 2 results; expected 1"),
        (lambda x: None, "returned none for output 0; expected a tensor"),
    ],
)
def test_a_result_that_contradicts_the_rule_is_an_error_that_names_the_node(fn, text):
    plait.register_op("test", "Op", fn)
    with pytest.raises(plait.Error, match=r"node 'mine' \(Op\): its function " + text):
        plait.load(UNARY).run({"x": normal(2, 3)})


@pytest.mark.parametrize(
    ("rule", "text"),
    [
        (lambda x: None, "returned None; expected"),
        (lambda x: (x.dtype, [1.5]), "1.5 is not a size"),
        (lambda x: (complex, [1]), "no tensors of type complex128"),
        (lambda x: (x.dtype, [-1]), "negative size -1"),
        (lambda x: (x.dtype, [1] * 13), "13 axes"),
        (lambda x: (x.dtype, [2**40, 2**40]), "overflow|too large|limit"),
        (lambda x: [], "it has 1 outputs, but its rule describes 0"),
        (lambda x: (x.dtype, [2, 3 if x.shape[0] == 2 else 4]), r"gave float32\[2, 4\] when the model was"),
    ],
)
def test_a_wrong_rule_is_an_error_that_names_the_node(rule, text):
    plait.register_op("test", "Op", lambda x: x, infer=rule)
    with pytest.raises(plait.Error, match=f"node 'mine'.*({text})"):
        plait.load(UNARY).run({"x": normal(2, 3)})


@pytest.mark.parametrize("error", [KeyError("why"), plait.DeviceError("why"), SystemExit(3)])
def test_an_exception_reaches_the_caller_and_leaves_the_model_usable(error):
    @plait.register_op("test", "Op")
    def picky(x):
        if len(x) == 2:
            raise error
        return x

    model = plait.load(UNARY)
    for run in (model.run, lambda inputs: model.run_async(inputs).result(60)):
        with pytest.raises(type(error)) as caught:
            run({"x": normal(2, 3)})
        assert caught.value is error
        assert caught.traceback[-1].name == "picky"
        assert_array_equal(run({"x": normal(1, 3)})["y"], normal(1, 3))


def test_an_exception_of_a_rule_reaches_the_caller_of_load():
    plait.register_op("test", "Op", lambda x: x, infer=lambda x: x.shape[5])
    with pytest.raises(IndexError):
        plait.load(UNARY)
