"""Sequences and optionals: inside graphs, and as lists and None at a model's border."""

import numpy as np
import pytest

import plait
import plait.ort
from flow import assert_value, both_ways, expect, expect_error, model_bytes
from graphs import normal

ITEMS = [normal(2), normal(3, 1), normal(0)]
TAKES_POSITION = "(seq(float[]) s, float[] x, int32 at) => (y) {{ [subject] y = {} }}"


@pytest.mark.parametrize("at", range(-4, 5))
def test_positions_count_from_either_end_and_are_checked(at):
    feeds, count = {"s": ITEMS, "x": normal(4), "at": at}, len(ITEMS)
    inserted = [*ITEMS[:at], normal(4), *ITEMS[at:]]
    for node, last, result in [
        ("SequenceInsert(s, x, at)", count, lambda: inserted),
        ("SequenceAt(s, at)", count - 1, lambda: ITEMS[at]),
        ("SequenceErase(s, at)", count - 1, lambda: [x for x in ITEMS if x is not ITEMS[at]]),
    ]:
        models = both_ways(TAKES_POSITION.format(node))
        if -count <= at <= last:
            expect(models, feeds, result())
        else:
            expect_error(models, feeds, f"'subject'.*position {at} is out of range for a sequence of 3")


def test_the_default_position_is_the_end():
    feeds = {"s": ITEMS, "x": normal(4), "at": 0}
    expect(both_ways(TAKES_POSITION.format("SequenceInsert(s, x)")), feeds, [*ITEMS, normal(4)])
    erase = both_ways(TAKES_POSITION.format("SequenceErase(s)"))
    expect(erase, feeds, ITEMS[:-1])
    expect_error(erase, feeds | {"s": []}, "a sequence of 0 items")


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_split_and_concat_work_along_any_axis(axis):
    text = f"""(float[a, b, c] x, int64[] lengths) => (parts, slices, joined, stacked, count) {{
        parts = SplitToSequence<axis = {axis}, keepdims = 0>(x, lengths)
        slices = SplitToSequence<axis = {axis}, keepdims = 0>(x)
        joined = ConcatFromSequence<axis = {axis}>(parts)
        stacked = ConcatFromSequence<axis = -1, new_axis = 1>(slices)
        count = SequenceLength(parts)
    }}"""
    models, x = both_ways(text), normal(5, 5, 5)
    for lengths, borders in [(2, [2, 4]), (9, []), ([1, 0, 4], [1, 1])]:
        parts, slices = np.split(x, borders, axis), list(np.moveaxis(x, axis, 0))
        feeds = {"x": x, "lengths": lengths}
        expect(models, feeds, parts, slices, x, np.moveaxis(x, axis, -1), np.int64(len(parts)))
    expect_error(models, {"x": x, "lengths": 0}, "expected 1 or more")
    expect_error(models, {"x": x, "lengths": [2, 2]}, "add up to 4, but the axis has size 5")
    expect_error(models, {"x": x, "lengths": [6, -1]}, "a length is -1")


def test_concat_needs_items_that_fit():
    models = both_ways("(seq(float[]) s) => (y) { y = ConcatFromSequence<axis = 0>(s) }")
    expect_error(models, {"s": []}, "the sequence is empty")
    expect_error(models, {"s": [normal(2, 3), normal(2, 4)]}, r"cannot join \[2, 3\] with \[2, 4\]")
    expect_error(models, {"s": [normal(2, 3), normal(2)]}, "cannot join")


def test_items_of_one_sequence_keep_their_own_sizes():
    text = """(float[n] x, float[m] y) => (p, q) <int64 zero = {0}, int64 one = {1}> {
        s = SequenceConstruct(x, y) a = SequenceAt(s, zero) b = SequenceAt(s, one) p = Shape(a) q = Shape(b)
    }"""
    expect(both_ways(text), {"x": normal(2), "y": normal(3)}, np.int64([2]), np.int64([3]))


def test_a_loop_gathers_a_sequence_for_the_rest_of_the_graph():
    text = """(int64 most, float[n, 3] x) => (y) {
        none = SequenceEmpty()
        all = Loop(most, "", none) <body = step (int64 i, bool c, s) => (c, more) {
            factor = Cast<to = 1>(i) item = Mul(x, factor) more = SequenceInsert(s, item) }>
        joined = ConcatFromSequence<axis = 0>(all)
        y = MatMul(joined, w)
    }"""
    x, w = normal(2, 3), normal(3, 4)
    expect(both_ways(text, w=w), {"most": 3, "x": x}, np.concatenate([x * i for i in range(3)]) @ w)


def test_sequence_map_pairs_sequences_and_repeats_tensors():
    text = """(seq(float[]) s, seq(float[]) t, float x) => (sums, lengths) {
        sums, lengths = SequenceMap(s, t, x) <body = each (a, b, c) => (sum, length) {
            sum = Sum(a, b, c, w) length = SequenceLength(s) }>
    }"""
    models = both_ways(text, w=np.float32(10))
    expect(models, {"s": ITEMS, "t": ITEMS, "x": 1}, [2 * x + 11 for x in ITEMS], [np.int64(3)] * 3)
    expect(models, {"s": [], "t": [], "x": 1}, [], [])
    expect_error(models, {"s": ITEMS, "t": ITEMS[:1], "x": 1}, "input 1 has 1 items, but input 0 has 3")


OPTIONAL = """(optional(float[2]) x) => (same, present, negated) {
    same = Identity(x)
    present = OptionalHasElement(x)
    negated = If(present) <
        then_branch = yes () => (a) { v = OptionalGetElement(x) n = Neg(v) a = Optional(n) },
        else_branch = no () => (b) { b = Optional<type: type_proto = float[2]>() }>
}"""


def test_an_optional_is_a_value_or_none():
    models = both_ways(OPTIONAL)
    expect(models, {"x": normal(2)}, normal(2), np.True_, -normal(2))
    expect(models, {"x": None}, None, np.False_, None)
    expect_error(models, {"x": normal(3)}, r"the model takes optional\(float32\[2\]\)")
    unwrap = both_ways("(optional(seq(float[])) x) => (y) { y = OptionalGetElement(x) }")
    expect(unwrap, {"x": []}, [])
    expect_error(unwrap, {"x": None}, "holds nothing")


def test_a_sequence_is_converted_copied_and_checked_item_by_item():
    model = plait.load(model_bytes("(seq(float[]) s) => (t) { t = Identity(s) }"))
    item = normal(4)
    for outputs in (model.run({"s": (item, item[::2], [1, 2])}), model.run_async({"s": [item] * 3}).result()):
        assert_value(outputs["t"][0], item)
        assert [x.dtype for x in outputs["t"]] == [np.float32] * 3
        assert not any(np.shares_memory(x, item) for x in outputs["t"])
    expect_error([model], {"s": item}, "takes a list of arrays")
    expect_error([model], {"s": None}, "takes a list of arrays")
    expect_error([model], {"s": [item, np.int32([1])]}, r"'s\[1\]' has type int32")


def test_the_onnxruntime_interface_names_containers_and_lets_an_optional_be_left_out():
    session = plait.ort.InferenceSession(model_bytes(OPTIONAL))
    assert session.get_inputs()[0].type == "optional(tensor(float))"
    assert session.run(["same", "present"], {}) == [None, False]
    session = plait.ort.InferenceSession(model_bytes("(double[2] x) => (s) { s = SplitToSequence(x) }"))
    assert session.get_outputs()[0].type == "seq(tensor(double))"


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("Relu(s)", r"input 0 is sequence\(float32\[...\]\); expected a tensor"),
        ("Relu(o)", r"input 0 is optional\(float32\[2\]\); expected a tensor"),
        ("NonZero(s)", "expected a tensor"),
        ("SequenceLength(x)", "expected a sequence"),
        ("SequenceConstruct(s)", "expected a tensor"),
        ("SequenceInsert(s, x)", "input 1 has type int64; expected float32"),
        ("Optional(o)", "an optional already"),
    ],
)
def test_a_value_of_the_wrong_kind_is_refused_at_load(node, message):
    with pytest.raises(plait.ModelError, match=message):
        plait.load(model_bytes(f"(seq(float[]) s, optional(float[2]) o, int64 x) => (y) {{ y = {node} }}"))


@pytest.mark.parametrize(
    "declared", ["seq(seq(float[]))", "map(int64, seq(float[]))", "seq(optional(float[]))"]
)
def test_other_containers_are_unsupported(declared):
    with pytest.raises(plait.UnsupportedError, match=r"a [a-z]+ of [a-z]+ is not supported, at input 'x'"):
        plait.load(model_bytes(f"({declared} x) => (y) {{ y = Identity(x) }}"))


def test_two_sequences_that_grow_from_one_keep_their_own_items():
    models = both_ways("""(seq(float[]) s, float[1] a, float[1] b) => (y) {
        one = SequenceInsert(s, a)  two = SequenceInsert(one, a)
        first = SequenceInsert(two, a)  second = SequenceInsert(two, b)
        p = ConcatFromSequence<axis = 0>(first)  q = ConcatFromSequence<axis = 0>(second)
        r = ConcatFromSequence<axis = 0>(two)  y = Concat<axis = 0>(p, q, r) }""")
    feeds = {"s": [np.float32([0])] * 5, "a": np.float32([1]), "b": np.float32([2])}
    start = [0] * 5 + [1, 1]
    expect(models, feeds, np.float32([*start, 1, *start, 2, *start]))
