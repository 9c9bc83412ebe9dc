"""Runs models in ONNX's text form with and without optimisation, for the tests of dynamic operators."""

import numpy as np
import pytest

import plait
from graphs import build


def model_bytes(text, opset=20, **weights):
    model = build(text, **weights)
    model.opset_import[0].version = opset
    return model.SerializeToString()


def both_ways(text, **keywords):
    data = model_bytes(text, **keywords)
    return [plait.load(data, optimize=optimize) for optimize in (False, True)]


def assert_value(found, expected):
    """`expected` is an array, a list of them, or None. Its floats stand for float32."""
    if expected is None or isinstance(expected, list):
        assert type(found) is type(expected)
        for pair in zip(found or [], expected or [], strict=True):
            assert_value(*pair)
        return
    expected = np.asarray(expected)
    assert found.shape == expected.shape
    if expected.dtype.kind == "f":
        assert found.dtype == np.float32
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)
    else:
        assert found.dtype == expected.dtype
        np.testing.assert_array_equal(found, expected)


def expect(models, feeds, *expected):
    for model in models:
        for pair in zip(model.run(feeds).values(), expected, strict=True):
            assert_value(*pair)


def expect_error(models, feeds, message):
    for model in models:
        with pytest.raises(plait.InputError, match=message):
            model.run(feeds)


def operators(model):
    return {place.op for place in model.placement()}
