"""Wrong attributes, types, shapes and indices get an error that names the cause."""

import numpy as np
import pytest
from single_node import INT64, check_refused, floats, ints, noise

import plait

MATRIX, IMAGE, WEIGHTS = noise(2, 3), noise(1, 4, 5, 5), noise(6, 4, 3, 3)

FAULTS = [
    ("Add", [MATRIX, noise(2)], {}, r"cannot broadcast \[2, 3\] with \[2\]"),
    ("Add", [MATRIX, ints(1)], {}, "int64; expected float32"),
    ("Sqrt", [ints(4)], {}, "int64; expected a floating-point type"),
    ("BitwiseAnd", [MATRIX, MATRIX], {}, "expected an integer type"),
    ("PRelu", [noise(1, 3), MATRIX], {}, "does not broadcast"),
    ("Clip", [MATRIX, floats(0, 1)], {}, "expected a scalar"),
    ("Elu", [MATRIX], {"alpha": "big"}, "'alpha' is a string; expected a float"),
    ("Gelu", [MATRIX], {"approximate": "fast"}, "'fast'; expected one of none, tanh"),
    ("Cast", [MATRIX], {}, "'to' is missing"),
    ("Cast", [MATRIX], {"to": 2**32 + 1}, "not an element type"),
    ("Conv", [IMAGE, noise(6, 3, 3, 3)], {}, "has 4 channels"),
    ("Conv", [IMAGE, noise(6, 1, 3, 3)], {"group": 4}, "into 4 groups"),
    ("Conv", [IMAGE, WEIGHTS], {"group": 0}, "'group' is 0"),
    ("Conv", [IMAGE, WEIGHTS, noise(5)], {}, r"bias has shape \[5\]"),
    ("Conv", [IMAGE, WEIGHTS], {"strides": [1, 0]}, "'strides' holds 0"),
    ("Conv", [IMAGE, WEIGHTS], {"strides": [1]}, "'strides' covers 1 axes"),
    ("Conv", [IMAGE, WEIGHTS], {"dilations": [INT64.max, 1]}, "'dilations' holds"),
    ("Conv", [IMAGE, WEIGHTS], {"dilations": [3, 1]}, "size 7 does not fit"),
    ("Conv", [IMAGE, WEIGHTS], {"pads": [0, 0, -1, 0]}, "'pads' holds -1"),
    ("Conv", [IMAGE, WEIGHTS], {"pads": [1] * 4, "auto_pad": "VALID"}, "cannot both"),
    ("Conv", [IMAGE, WEIGHTS], {"kernel_shape": [2, 2]}, "'kernel_shape' is"),
    ("ConvTranspose", [IMAGE, noise(4, 1, 1, 1)], {"pads": [3] * 4}, "more than its full size"),
    ("MaxPool", [IMAGE], {}, "'kernel_shape' is missing"),
    ("MaxPool", [MATRIX], {"kernel_shape": [2]}, "rank 3 or more"),
    ("MatMul", [MATRIX, MATRIX], {}, "inner sizes differ"),
    ("MatMul", [np.float32(1), MATRIX], {}, "scalar"),
    ("Gemm", [MATRIX, MATRIX, noise(1, 2, 2)], {"transB": 1}, "does not broadcast"),
    ("Gather", [MATRIX, ints(2)], {}, "index 2 is out of range for an axis of size 2"),
    ("Gather", [ints(1, 2), ints(INT64.min)], {}, f"index {INT64.min} is out of range"),
    ("Gather", [MATRIX, ints(0)], {"axis": 2}, "axis 2 is out of range"),
    ("GatherElements", [MATRIX, ints(-3)[None]], {}, "index -3 is out of range"),
    ("GatherElements", [MATRIX, ints(0, 0, 0, 0)[None]], {}, "larger than the data"),
    ("GatherND", [MATRIX, ints(1, 3)], {}, "index 3 is out of range"),
    ("GatherND", [MATRIX, ints(0, 0, 0)], {}, "more axes"),
    ("ScatterND", [MATRIX, ints(5), noise(3)], {}, "index 5 is out of range"),
    ("ScatterND", [MATRIX, ints(0), noise(2)], {}, r"updates have shape \[2\]"),
    ("Reshape", [MATRIX, ints(4, -1)], {}, "6 elements do not divide by 4"),
    ("Reshape", [MATRIX, ints(7)], {}, "numbers of elements differ"),
    ("Reshape", [MATRIX, ints(-1, -1)], {}, "only one size"),
    ("Reshape", [MATRIX, ints(-2, -3)], {}, "negative"),
    ("Reshape", [MATRIX, ints(2, 3, 0)], {}, "no axis 2 to copy"),
    ("Reshape", [noise(0, 3, 2), ints(0, -1)], {}, "ambiguous"),
    ("Squeeze", [MATRIX, ints(0)], {}, "its size is not 1"),
    ("Unsqueeze", [MATRIX, ints(0, -4)], {}, "twice"),
    ("Transpose", [MATRIX], {"perm": [0, 0]}, "not an order"),
    ("Concat", [MATRIX, noise(2, 2)], {"axis": 0}, "cannot join"),
    ("Split", [MATRIX, ints(1, 2)], {"outputs": 2}, "add up to 3"),
    ("Split", [MATRIX, ints(3, -1)], {"outputs": 2}, "negative size -1"),
    ("Split", [noise(5)], {"outputs": 4, "num_outputs": 4}, "cannot split"),
    ("Slice", [MATRIX, ints(0), ints(1), ints(0), ints(0)], {}, "a step is 0"),
    ("Slice", [MATRIX, ints(0), ints(1, 1)], {}, "lists of one length"),
    ("Expand", [MATRIX, ints(-1, 3)], {}, "negative"),
    ("Tile", [MATRIX, ints(2)], {}, r"expected \[2\]"),
    ("Pad", [MATRIX, ints(1, 1)], {}, "two for each of 2 axes"),
    ("Pad", [MATRIX, ints(-2, 0, -1, 0)], {}, "crop more"),
    ("Pad", [noise(0), ints(1, 1)], {"mode": "edge"}, "no element"),
    ("Range", ints(0, 5, 0), {}, "delta is 0"),
    ("Range", floats(0, np.nan, 1), {}, "has no end"),
    ("ArgMax", [noise(0, 2)], {}, "no element to choose"),
    ("TopK", [MATRIX, ints(4)], {"outputs": 2}, "k is 4"),
    ("ReduceSum", [MATRIX, ints(-3)], {}, "axis -3 is out of range"),
    ("DepthToSpace", [IMAGE], {"blocksize": 3}, "a multiple of 9"),
    ("BatchNormalization", [IMAGE, *[noise(3)] * 4], {}, "one value per channel"),
    ("GroupNormalization", [IMAGE, noise(4), noise(4)], {"num_groups": 3}, "into 3 groups"),
    ("LayerNormalization", [MATRIX, noise(2)], {}, "does not broadcast"),
    ("Resize", [MATRIX], {}, "neither scales nor sizes"),
    ("Resize", [MATRIX, None, floats(1, 1), ints(2, 3)], {}, "both scales and sizes"),
    ("Resize", [MATRIX, None, floats(1, np.nan)], {}, "a scale is nan"),
    ("Resize", [noise(0), None, None, ints(2)], {}, "empty axis"),
    ("Einsum", [MATRIX], {"equation": "ij->k"}, "no input has it"),
    ("Einsum", [MATRIX], {"equation": "i..j"}, "not letters"),
    ("Einsum", [MATRIX], {"equation": "ii"}, "elsewhere"),
]


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"), FAULTS, ids=[fault[0] for fault in FAULTS]
)
def test_a_fault_is_named(op, inputs, attributes, message):
    check_refused(op, inputs, message, **attributes)


@pytest.mark.parametrize(
    ("op", "inputs"),
    [
        ("ConstantOfShape", [ints(2**40, 2**40)]),
        ("Expand", [floats(1), ints(2**40, 2**40, 0)]),
        ("Tile", [MATRIX, ints(INT64.max, 1)]),
        ("Pad", [MATRIX, ints(INT64.max, 0, INT64.min, 0)]),
        ("Range", ints(INT64.min, INT64.max, 1)),
        ("Resize", [MATRIX, None, floats(1, 1e30)]),
    ],
)
def test_a_size_that_overflows_is_a_limit(op, inputs):
    check_refused(op, inputs, "overflows|too l", errors=plait.LimitError)
