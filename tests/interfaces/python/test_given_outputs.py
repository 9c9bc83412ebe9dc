"""Runs that write into the caller's arrays."""

import numpy as np
import pytest

import plait
from graphs import encode, normal

BOTH = "(float[n] x) => (float[n] y, float[n] z) { y = Neg(x) z = Abs(y) }"


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y = Neg(x)", np.negative),
        ("y = Identity(x)", np.copy),
        ("keep = Greater(x, zero) y = Compress(x, keep)", lambda x: x[x > 0]),
    ],
)
def test_the_array_is_filled_and_returned(body, expected, optimize):
    model = plait.load(
        encode(f"(float[n] x) => (float[?] y) {{ {body} }}", zero=np.float32(0)), optimize=optimize
    )
    x = normal(37)
    around = np.full(len(expected(x)) + 2, np.nan, np.float32)
    array = around[1:-1]
    assert model.run({"x": x}, out={"y": array})["y"] is array
    np.testing.assert_array_equal(around, [np.nan, *expected(x), np.nan])


def test_the_other_outputs_are_new_and_keep_their_order():
    x, y = normal(5), np.empty(5, np.float32)
    found = plait.load(encode(BOTH)).run({"x": x}, out={"y": y})
    assert list(found) == ["y", "z"]
    np.testing.assert_array_equal(found["z"], abs(x))


def test_it_counts_for_no_memory_limit():
    model, x = (
        plait.load(encode("(float[n] x) => (float[n] y) { y = Neg(x) }"), memory_limit=2**19),
        normal(2**18),
    )
    with pytest.raises(plait.LimitError):
        model.run({"x": x})
    np.testing.assert_array_equal(model.run({"x": x}, out={"y": np.empty_like(x)})["y"], -x)


def test_an_array_that_cannot_be_the_output_is_refused():
    model, x, room = plait.load(encode(BOTH)), normal(4), np.zeros(8, np.float32)
    for out, message in [
        ({"w": room[:4]}, "no output"),
        ({"y": np.zeros(4)}, "float32"),
        ({"y": room[::2]}, "C-contiguous"),
        ({"y": np.frombuffer(bytes(16), np.float32)}, "writable"),
        ({"y": [0.0] * 4}, "writable"),
        ({"y": room[:3]}, r"has shape \[4\], but its array has \[3\]"),
        ({"y": x}, "shares memory with 'x'"),
        ({"y": room[:4], "z": room[3:7]}, "shares memory with 'y'"),
        ([room], "must be a dict"),
    ]:
        with pytest.raises(plait.InputError, match=message):
            model.run({"x": x}, out=out)
    assert not room.any()
