"""The types of 8 bits or fewer against ml_dtypes, and packed bits against ONNX's reference."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS
from peer import Case
from single_node import WAYS, check_refused

import plait

FLOATS = """float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float6_e2m3fn float6_e3m2fn
    float4_e2m1fn""".split()
WITH_CODEBOOKS = [f"gguf:iq{name}" for name in "1_s 1_m 2_xxs 2_xs 2_s 3_xxs 3_s".split()]


def every_value(name):
    dtype = getattr(ml_dtypes, name)
    bits = (ml_dtypes.finfo if "float" in name else ml_dtypes.iinfo)(dtype).bits
    return np.arange(2**bits, dtype=np.uint8).view(dtype)


def check_exactly(case, expected):
    for way in WAYS:
        (found,) = case.run(way)
        assert found.dtype == expected.dtype
        np.testing.assert_array_equal(found.astype(float), expected.astype(float), err_msg=way)


@pytest.mark.parametrize("name", [*FLOATS, "float8_e8m0fnu", "int4", "uint4", "int2", "uint2"])
def test_every_value_widens_exactly_and_moves_unchanged(name):
    values = every_value(name)[1:]
    check_exactly(Case("Cast", [values], opset=29, to=TensorProto.DOUBLE), values.astype(float))
    check_exactly(
        Case("Transpose", [np.stack([values, values[::-1]])], opset=29), np.stack([values, values[::-1]], 1)
    )


@pytest.mark.parametrize("name", FLOATS)
def test_a_float_rounds_to_the_nearest_and_ties_to_even(name):
    dtype = np.dtype(getattr(ml_dtypes, name))
    exact = np.unique(every_value(name).astype(np.float32))
    exact = exact[np.isfinite(exact)]
    ties = (exact[1:] + exact[:-1]) / 2
    x = np.concatenate(
        [
            exact,
            ties,
            np.nextafter(ties, 0),
            np.nextafter(ties, 2 * ties),
            exact * 1.5,
            np.float32([1e30, -np.inf]),
        ]
    )
    to = helper.np_dtype_to_tensor_dtype(dtype)
    check_exactly(Case("Cast", [x], opset=29, to=to, saturate=0), x.astype(dtype))
    check_exactly(Case("Cast", [x], opset=29, to=to), x.clip(exact[0], exact[-1]).astype(dtype))


def test_an_input_is_converted_only_if_its_values_are_kept():
    model = plait.load(Case("Identity", [every_value("int2")], opset=29).build()[0])
    assert model.run({"in0": [-2, -1, 0, 1]})["out0"].tolist() == [-2, -1, 0, 1]
    with pytest.raises(plait.InputError, match="its value 2 does not fit the model's int2"):
        model.run({"in0": np.int8([-2, -1, 0, 2])})


@pytest.mark.parametrize("name", sorted(set(GGUF_FORMATS) - set(WITH_CODEBOOKS)))
def test_a_gguf_format_gives_the_values_of_the_reference(name):
    elements, size = GGUF_BLOCK_SIZES[GGUF_FORMATS[name]]
    x = np.random.default_rng(0).integers(256, size=24 * size, dtype=np.uint8)
    case = Case("DequantizePacked", [x], opset=29, format=name, shape=[12, 2 * elements])
    model, feeds = case.build()
    with np.errstate(all="ignore"):
        check_exactly(case, ReferenceEvaluator(model).run(None, feeds)[0])


def test_a_gguf_format_with_a_codebook_is_unsupported():
    check_refused(
        "DequantizePacked",
        [np.zeros(50, np.uint8)],
        "gguf:iq1_s",
        errors=plait.UnsupportedError,
        format="gguf:iq1_s",
        shape=[256],
    )


def test_a_code_beyond_its_radix_is_refused():
    check_refused("Pack", [np.uint8([1, 4])], "the code 4 is out of range", bits=2)
    check_refused("Unpack", [np.uint8([255]), np.int64(5)], "a group holds 255", radix=3, group_size=5)
