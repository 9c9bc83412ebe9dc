"""Small models that once crashed, hung or filled the memory: one for each kind of fault."""

import re

import numpy as np
import pytest
from capped import outcome

from graphs import build


def ones(*shape):
    return np.ones(shape, np.float32)


@pytest.mark.parametrize("operator", ["Conv", "ConvTranspose"])
@pytest.mark.parametrize(
    ("groups", "biases", "message"), [(1, 1 << 20, "the bias has shape"), (1 << 40, 1, "channels|groups")]
)
def test_filters_are_checked_before_they_are_packed_for_an_input_of_unknown_rank(
    operator, groups, biases, message
):
    text = f"""(bool _1, float[1, 1, 1] _2) => (y) {{
        x = If(_1) <then_branch = yes () => (_2) {{}}, else_branch = no () => (flat) {{ flat = Flatten(_2) }}>
        y = {operator}<group = {groups}>(x, w, b) }}"""
    found = outcome(build(text, w=ones(1, 1, 1), b=ones(biases)), seconds=10)
    assert re.match(f"run: InputError: .*({message})", found)


@pytest.mark.parametrize("element_type", ["float", "uint8"])
def test_a_run_can_stop_while_it_pools_long_windows(element_type):
    text = f"({element_type}[1, 1, 4000000] _1) => (y) {{ y = MaxPool<kernel_shape = [2000000]>(_1) }}"
    assert outcome(build(text), seconds=10, timeout=0.1).startswith("run: Timeout")


def test_pooling_passes_over_the_taps_that_lie_in_the_padding():
    text = """(uint8[1, 1, 100, 1] _7) => (y) {
        p = MaxPool<kernel_shape = [1, 2147483647], strides = [1, 2147483646],
                    pads = [0, 2147483646, 0, 2147483646]>(_7)
        y = ReduceMin<keepdims = 0>(p) }"""
    assert outcome(build(text), seconds=10) == "result: [7]"


def test_a_run_can_stop_while_it_plans_a_resize():
    text = """(float[1] _1) => (y) {
        long = Expand(_1, length) y = Resize<mode = "cubic", antialias = 1>(long, "", "", one) }"""
    model = build(text, length=np.int64([1 << 24]), one=np.int64([1 << 23]))
    assert outcome(model, timeout=0.05).startswith("run: Timeout")


def test_an_empty_batch_of_any_length_is_not_cut_into_slices():
    text = """(bool _1) => (y) {
        x = If(_1) <then_branch = yes () => (a) { a = ConstantOfShape(long) },
                    else_branch = no () => (b) { b = ConstantOfShape(short) }>
        sums = ReduceSum(x, axis) e = Exp(sums) y = Softmax(e) }"""
    model = build(text, long=np.int64([1 << 48, 0]), short=np.int64([1, 0]), axis=np.int64([1]))
    assert re.match("run: LimitError: .*the machine has", outcome(model))


def test_padding_beyond_the_range_of_a_window_stays_out_of_the_convolution():
    text = """(float[1, 1, 1, 1] _1) => (y) {
        padded = Pad(_1, pads) y = Conv<strides = [2147483647, 1]>(padded, w) }"""
    model = build(text, pads=np.int64([0, 0, 1 << 40, 0, 0, 0, 0, 0]), w=ones(1, 1, 1, 1))
    assert re.match("run: LimitError: .*the machine has", outcome(model))


def test_strides_are_no_shape_and_may_multiply_to_any_size():
    text = "(float[1, 1, 3, 3] _1) => (y) { y = Conv<strides = [2147483647, 2147483647]>(_1, w) }"
    assert outcome(build(text, w=ones(1, 1, 3, 3))) == "result: [[[[[9.0]]]]]"


def test_a_resize_makes_no_table_for_a_huge_axis_that_it_leaves_alone():
    text = '(float[1] _1) => (y) { tall = Expand(_1, shape) y = Resize(tall, "", scales) }'
    model = build(text, shape=np.int64([1, 4, 1 << 36, 1]), scales=np.float32([1, 1, 1, 2]))
    assert re.match("run: LimitError: .*memory_limit", outcome(model, memory_limit=1 << 20))
