"""Element-wise operators at the edges of their types."""

import math
import operator

import numpy as np
import pytest
from onnx import TensorProto, helper
from single_node import (
    FLOATS,
    INT64,
    INTEGERS,
    check,
    check_refused,
    counting,
    floats,
    ints,
    noise,
    run_graph,
    run_node,
)

import plait


def extremes(dtype):
    limits = np.iinfo(dtype)
    values = {limits.min, limits.min + 1, -7, -1, 0, 1, 3, 7, limits.max - 1, limits.max}
    return np.array(sorted(value for value in values if value >= limits.min), dtype)


def exactly(function, a, b):
    """Applies a function of Python's unbounded integers, then wraps to the element type."""
    results = np.frompyfunc(function, 2, 1)(a.astype(object), b.astype(object))
    return (results % 2**64).astype(np.uint64).astype(a.dtype)


def toward_zero(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def cast_to(dtype):
    return {"to": helper.np_dtype_to_tensor_dtype(np.dtype(dtype))}


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_arithmetic_is_exact_and_wraps(dtype):
    b = extremes(dtype)
    a = b[:, None]
    for op, function in {"Add": operator.add, "Sub": operator.sub, "Mul": operator.mul, "Max": max}.items():
        check(op, [a, b], exactly(function, a, b))
    check("Less", [a, b], a < b)
    check("Equal", [a, b], a == b)
    check("BitwiseNot", [b], ~b)
    check("Abs", [b], exactly(lambda x, _: abs(x), b, b))
    check("Sign", [b], np.sign(b))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_division_truncates_and_mod_follows_the_divisor(dtype):
    a = extremes(dtype)[:, None]
    b = a[a != 0]
    check("Div", [a, b], exactly(toward_zero, a, b))
    check("Mod", [a, b], exactly(operator.mod, a, b))
    check("Mod", [a, b], exactly(lambda x, y: x - toward_zero(x, y) * y, a, b), fmod=1)


DIVISIONS = [("Div", {}), ("Mod", {}), ("Mod", {"fmod": 1})]


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize(("op", "attributes"), DIVISIONS)
def test_integer_division_by_zero_is_an_error(op, attributes, dtype):
    check_refused(op, [np.array([4, 9], dtype), np.array([2, 0], dtype)], "9 by zero", **attributes)


@pytest.mark.parametrize("fixed", [False, True])
@pytest.mark.parametrize(("op", "attributes"), DIVISIONS)
def test_shape_arithmetic_divides_as_a_run_does(op, attributes, fixed):
    def divide(x, dividend, divisor):
        nodes = [
            helper.make_node("Shape", ["x"], ["size"]),
            helper.make_node("Neg", ["size"], ["negated"]),
            helper.make_node("Mul", ["size", "lowest"], ["multiple"]),
            helper.make_node(op, [dividend, divisor], ["y"], **attributes),
        ]
        constants = {"zero": ints(0), "lowest": ints(INT64.min), "minus_one": ints(-1)}
        return run_graph(nodes, {"x": x}, constants, ["y"], fixed=fixed)[0].tolist()

    for operands in [("lowest", "negated"), ("multiple", "minus_one"), ("multiple", "negated")]:
        assert divide(noise(1), *operands) == [INT64.min if op == "Div" else 0]
    for x, *operands in [(noise(3), "size", "zero"), (noise(0), "lowest", "size")]:
        with pytest.raises((plait.ModelError, plait.InputError), match="by zero"):
            divide(x, *operands)


def test_integer_powers_are_exact():
    check(
        "Pow",
        [ints(3, -3, 0, 2, -1, 1), ints(39, 39, 0, -1, -3, INT64.min)],
        ints(3**39, -(3**39), 1, 0, -1, 1),
    )
    check("Pow", [ints(-2, 3), np.array([3, 2], np.uint64)], ints(-8, 9))
    check("Pow", [ints(16, 10), floats(0.5, 0.5)], ints(4, 3))
    check("Pow", [floats(-2, 4), ints(3, -1)], floats(-8, 0.25))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint32, np.uint64])
def test_a_shift_by_the_whole_width_gives_zero(dtype):
    bits = np.iinfo(dtype).bits
    x, by = np.full(4, np.iinfo(dtype).max, dtype), np.array([0, bits - 1, bits, 200], dtype)
    check("BitShift", [x, by], exactly(operator.lshift, x, by), direction="LEFT")
    check("BitShift", [x, by], exactly(operator.rshift, x, by), direction="RIGHT")


@pytest.mark.parametrize("dtype", FLOATS)
def test_nan_survives_max_min_and_activations(dtype):
    a, b = np.array([np.nan, 1, 2], dtype), np.array([0, np.nan, 3], dtype)
    check("Max", [a, b], np.maximum(a, b))
    check("Min", [a, b], np.minimum(a, b))
    check("Clip", [a, dtype(0), dtype(1.5)], np.array([np.nan, 1, 1.5], dtype))
    for op in [
        "Relu",
        "HardSigmoid",
        "HardSwish",
        "Sigmoid",
        "Softplus",
        "Elu",
        "Celu",
        "Selu",
        "Sign",
        "Gelu",
    ]:
        check(op, [a[:1]], a[:1])


def test_activations_do_not_overflow_on_large_inputs():
    x = floats(-3e38, -1000, 1000, 3e38)
    check("Sigmoid", [x], floats(0, 0, 1, 1))
    check("Tanh", [x], floats(-1, -1, 1, 1))
    for op in ["Softplus", "Mish", "Swish", "Gelu"]:
        check(op, [x], np.maximum(x, 0))


def test_round_takes_halves_to_even():
    x = floats(-2.5, -1.5, -0.5, 0.49999997, 0.5, 1.5, 2.5, 2**23 + 1, np.inf)
    check("Round", [x], floats(-2, -2, 0, 0, 0, 2, 2, 2**23 + 1, np.inf))


def test_clip_gives_max_where_the_bounds_cross():
    check("Clip", [floats(-5, 0, 5), np.float32(2), np.float32(1)], floats(1, 1, 1))
    check("Clip", [ints(INT64.max, 0), None, np.int64(INT64.max - 1)], ints(INT64.max - 1, 0))


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((), ()),
        ((0, 1), (1, 3)),
        ((1,), (0,)),
        ((3, 1, 5), (4, 1)),
        ((2, 700), (700,)),
        ((2, 1, 3, 1), (5, 1, 2)),
    ],
)
def test_operands_broadcast_against_each_other(left, right):
    a, b = noise(*left), counting(*right)
    check("Sub", [a, b], a - b)
    check("Where", [a > 0, b, np.float32(-1)], np.where(a > 0, b, np.float32(-1)))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_a_float_that_does_not_fit_an_integer_saturates(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    x = floats(np.nan, -np.inf, -1e30, -0.9, 7.9, high + 1, np.inf)
    check("Cast", [x], np.array([0, low, low, 0, 7, high, high], dtype), **cast_to(dtype))


@pytest.mark.parametrize("dtype", [*INTEGERS, np.bool_, np.float32, np.float64])
def test_integers_cast_as_in_c(dtype):
    for x in [extremes(np.int64), extremes(np.uint64), extremes(np.int8)]:
        check("Cast", [x], x.astype(dtype), **cast_to(dtype))


def test_every_float16_widens_exactly_and_doubles_round_once():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    (wide,) = run_node("every input fed", "Cast", [halves], 1, cast_to(np.float64))
    np.testing.assert_array_equal(wide, halves.astype(np.float64))

    steps = np.append(halves[:0x7C00].astype(np.float64), 65536)
    ties = (steps[1:] + steps[:-1]) / 2
    x = np.concatenate(
        [steps, ties, -np.nextafter(ties, 0), np.nextafter(ties, np.inf), [1e-300, 1e300, np.nan]]
    )
    (narrow,) = run_node("every input fed", "Cast", [x], 1, cast_to(np.float16))
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(narrow, x.astype(np.float16))


def test_bfloat16_rounds_to_nearest_even():
    nodes = [
        helper.make_node("Cast", ["x"], ["short"], to=TensorProto.BFLOAT16),
        helper.make_node("Cast", ["short"], ["y"], to=TensorProto.FLOAT),
    ]
    x = floats(257, 259, -257.01, 3.4e38, math.nan)
    np.testing.assert_array_equal(
        run_graph(nodes, {"x": x}, {}, ["y"])[0], [256, 260, -258, math.inf, math.nan]
    )


def test_types_that_plait_cannot_hold_are_unsupported():
    check_refused("Cast", [floats(1)], "complex64", errors=plait.UnsupportedError, to=TensorProto.COMPLEX64)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("value", "expected"), [(2.0**31, 2**31), (-(2.0**40), -(2**40)), (np.nan, 0), (np.inf, 2**63 - 1)]
)
def test_one_float_beyond_32_bits_among_many_becomes_its_int64(dtype, value, expected):
    for place in (0, 37, 64, 99):
        x = np.linspace(-99, 99, 100, dtype=dtype)
        y = x.astype(np.int64)
        x[place], y[place] = value, expected
        check("Cast", [x], y, to=TensorProto.INT64)
