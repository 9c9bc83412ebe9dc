"""Runs one operator in each way that reaches different code, and compares it with what a test expects."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import plait

INT64 = np.iinfo(np.int64)
FLOATS = [np.float16, np.float32, np.float64]
INTEGERS = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]

# How many inputs are fed rather than constant, whether their sizes are declared, and `optimize`.
WAYS = {
    "reference kernels": (None, False, False),
    "every input fed": (None, False, True),
    "symbolic sizes": (1, False, True),
    "fixed sizes": (1, True, True),
    "folded": (0, True, True),
}


def ints(*values):
    return np.array(values, np.int64)


def floats(*values):
    return np.array(values, np.float32)


def noise(*shape, dtype=np.float32):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)


def counting(*shape, dtype=np.float32):
    return np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype)


def run_graph(nodes, feeds, constants, outputs, *, fixed=False, optimize=True):
    inputs = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape if fixed else [None] * value.ndim
        )
        for name, value in feeds.items()
    ]
    weights = [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    model = helper.make_model(
        helper.make_graph(nodes, "test", inputs, results, weights),
        opset_imports=[helper.make_opsetid("", onnx.defs.onnx_opset_version())],
    )
    return list(plait.load(model.SerializeToString(), optimize=optimize).run(feeds).values())


def run_node(way, op, inputs, output_count, attributes):
    """An input that is None is omitted."""
    fed_count, fixed, optimize = WAYS[way]
    names = ["" if value is None else f"in{i}" for i, value in enumerate(inputs)]
    values = {name: np.asarray(value) for name, value in zip(names, inputs, strict=True) if name}
    feeds = dict(list(values.items())[:fed_count])
    constants = {name: value for name, value in values.items() if name not in feeds}
    outputs = [f"out{i}" for i in range(output_count)]
    node = helper.make_node(op, names, outputs, name="subject", **attributes)
    return run_graph([node], feeds, constants, outputs, fixed=fixed, optimize=optimize)


def assert_same(actual, expected, label=""):
    expected = np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), label
    if expected.dtype.kind == "f":
        tolerance = {2: 2e-3, 4: 2e-5, 8: 1e-7}[expected.itemsize]
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, err_msg=label)
    else:
        np.testing.assert_array_equal(actual, expected, err_msg=label)


def check(op, inputs, *expected, **attributes):
    for way in WAYS:
        results = run_node(way, op, inputs, len(expected), attributes)
        for actual, wanted in zip(results, expected, strict=True):
            assert_same(actual, wanted, way)


def check_refused(
    op, inputs, message, *, errors=(plait.ModelError, plait.InputError), outputs=1, **attributes
):
    """A fault is the model's if it shows at load, and the input's if it shows in a run."""
    for way in WAYS:
        with pytest.raises(errors, match=message) as caught:
            run_node(way, op, inputs, outputs, attributes)
        assert op in str(caught.value), way
