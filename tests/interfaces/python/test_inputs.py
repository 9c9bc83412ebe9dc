"""Arrays come from anywhere: each gives the result of a clean one, or an error that names the cause."""

import types

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper

import plait
from graphs import convolutional, encode, identity, normal

CLEAN = np.arange(6, dtype=np.float32).reshape(2, 3)


def unaligned(array):
    moved = np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)
    assert not moved.flags.aligned
    return moved


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


FORMS = {
    "fortran": np.asfortranarray(CLEAN),
    "negative strides": CLEAN[::-1, ::-1].copy()[::-1, ::-1],
    "gaps": CLEAN.repeat(2, axis=1)[:, ::2],
    "read-only": np.frombuffer(CLEAN.tobytes(), np.float32).reshape(2, 3),
    "unaligned": unaligned(CLEAN),
    "big-endian": CLEAN.astype(">f4"),
    "float64": CLEAN.astype(np.float64),
    "float16": CLEAN.astype(np.float16),
    "bfloat16": CLEAN.astype(ml_dtypes.bfloat16),
    "list": CLEAN.tolist(),
    "list of int": CLEAN.astype(int).tolist(),
    "memoryview": memoryview(CLEAN),
    "dlpack": OnlyDLPack(CLEAN),
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_array_gives_the_same_result(form):
    model = plait.load(encode("(float[2, 3] x) => (float[2, 3] y) { y = Neg(x) }"))
    for _ in range(2):  # A changed input would show the second time.
        np.testing.assert_array_equal(model.run({"x": FORMS[form]})["y"], -CLEAN, strict=True)


def test_a_broadcast_array_is_expanded():
    x = np.broadcast_to(CLEAN[1], (2, 3))
    np.testing.assert_array_equal(plait.load(identity("float[2, 3]")).run({"x": x})["y"], x)


@pytest.mark.parametrize(
    ("declared", "value"),
    [("float", 1.5), ("float", 2), ("float", np.float32(3)), ("int64", -4), ("bool", True)],
)
def test_a_scalar_is_a_tensor_of_rank_zero(declared, value):
    y = plait.load(identity(declared)).run({"x": value})["y"]
    assert (type(y), y.shape, y) == (np.ndarray, (), value)


@pytest.mark.parametrize(
    "name", "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float double".split()
)
def test_every_element_type_goes_in_and_comes_out(name):
    dtype = helper.tensor_dtype_to_np_dtype(TensorProto.DataType.Value(name.upper()))
    model = plait.load(identity(f"{name}[n]"))
    assert model.inputs[0].dtype == model.outputs[0].dtype == dtype
    x = np.array([0, 1, 100]).astype(dtype)
    y = model.run({"x": x})["y"]
    assert (y.dtype, y.tobytes()) == (dtype, x.tobytes())


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.uint64, ">i4"])
def test_integers_of_another_width_are_converted_if_they_fit(dtype):
    y = plait.load(identity("int32[2]")).run({"x": np.array([0, 127], dtype)})["y"]
    np.testing.assert_array_equal(y, np.int32([0, 127]), strict=True)


def test_infinity_and_nan_survive_narrowing():
    x = np.array([np.inf, np.nan, 1e-300])
    np.testing.assert_array_equal(plait.load(identity("float[3]")).run({"x": x})["y"], [np.inf, np.nan, 0])


@pytest.mark.parametrize(
    ("declared", "value", "message"),
    [
        ("int64[1]", np.float32([1]), "type float32, but the model takes int64"),
        ("int64[1]", [1.5], "type float64, but the model takes int64"),
        ("float[1]", np.uint8([255]), "type uint8, but the model takes float32"),
        ("float[1]", np.complex64([1]), "type complex64, but the model takes float32"),
        ("bool[1]", np.int8([1]), "type int8, but the model takes bool"),
        ("int32[1]", np.int64([2**31]), "type int64, and its value 2147483648 does not fit .*int32"),
        ("uint8[1]", [-1], "value -1 does not fit .*uint8"),
        ("int64[1]", np.uint64([2**63]), "value 9223372036854775808 does not fit .*int64"),
        ("float[1]", np.float64([1e300]), r"value 1e\+300 does not fit .*float32"),
        ("float[1]", None, "is a NoneType"),
        ("float[1]", ["one"], "type str"),
        ("float[2, 2]", [[1, 2], [3]], "is not an array"),
    ],
)
def test_a_lossy_input_is_refused_with_both_types(declared, value, message):
    with pytest.raises(plait.InputError, match=f"input 'x' .*{message}"):
        plait.load(identity(declared)).run({"x": value})


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({}, "missing input 'image'"),
        ({"imgae": 0}, "no input 'imgae'; its inputs are 'image'"),
        ({0: 0}, "must be a str, not 0"),
        ([0], "must be a dict .* not a list"),
        ({"image": normal(8, 8)}, r"\[8, 8\] \(rank 2, not 4\), .* float32\[batch, 3, height, width\]$"),
        ({"image": normal(1, 4, 8, 8)}, r"'image' has shape \[1, 4, 8, 8\], .*width\]$"),
        ({"image": normal(3, 8, 8)}, "add a batch axis"),
        ({"image": normal(1, 8, 8, 3)}, "looks like NHWC"),
        ({"image": normal(8, 8, 3)}, "looks like one HWC image"),
    ],
)
def test_a_wrong_name_or_shape_is_explained_and_the_model_still_works(inputs, message):
    model = plait.load(convolutional())
    with pytest.raises(plait.InputError, match=message):
        model.run(inputs)
    assert model.run(types.MappingProxyType({"image": normal(1, 3, 8, 8)}))["scores"].shape == (1, 5)


def test_an_index_out_of_range_is_given_by_value():
    graph = "(int64[n] ids) => (float[n, 3] y) { y = Gather(table, ids) }"
    model = plait.load(encode(graph, table=CLEAN))
    with pytest.raises(plait.InputError, match="31337"):
        model.run({"ids": [0, 31337]})
    np.testing.assert_array_equal(model.run({"ids": [1]})["y"], CLEAN[1:])


def test_sizes_that_do_not_fit_each_other_name_the_node():
    model = plait.load(encode("(float[m] a, float[n] b) => (float[m] y) { [total] y = Add(a, b) }"))
    with pytest.raises(plait.InputError, match="total"):
        model.run({"a": [1, 2], "b": [1, 2, 3]})


def test_one_element_stands_for_a_scalar():
    model = plait.load(identity("int64"))
    assert model.run({"x": [[7]]})["y"].tolist() == 7
    with pytest.raises(plait.InputError, match="rank 1, not 0"):
        model.run({"x": [7, 8]})


@pytest.mark.parametrize("declared", ["float", "double", "int32", "int64"])
@pytest.mark.parametrize(
    "rows",
    [
        [[1, 2], [3, 4]],
        [[1, 0.1]],
        [[2**31, 1]],
        [[2**63, 1]],
        [[1e300, 1]],
        [[True, 2]],
        [[1, 2], [3]],
        [[1, [2]]],
        [[]],
    ],
)
def test_lists_give_what_tuples_do(declared, rows):
    """Lists of plain numbers are read without numpy, and tuples through it."""
    model = plait.load(identity(f"{declared}[n, m]"))

    def outcome(value):
        try:
            return model.run({"x": value})["y"].tolist()
        except plait.InputError as error:
            return str(error).replace("tuple", "list")

    assert outcome(rows) == outcome(tuple(rows))
