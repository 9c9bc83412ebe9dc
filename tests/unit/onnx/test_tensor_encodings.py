"""Every way in which a file can store a tensor."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx_files import constant, load, make_model, model_of, node, run

import plait

TYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64".split()


def extremes(dtype):
    if dtype == "bool":
        return np.array([True, False, True])
    limits = np.finfo(dtype) if dtype.startswith("float") else np.iinfo(dtype)
    return np.array([limits.min, 1, limits.max], dtype)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("rows", [0, 1, 2000])
@pytest.mark.parametrize("raw", [False, True])
def test_raw_and_listed_elements(dtype, rows, raw):
    values = np.tile(extremes(dtype), (rows, 1))
    element_type = helper.np_dtype_to_tensor_dtype(values.dtype)
    tensor = helper.make_tensor("w", element_type, values.shape, values.tobytes() if raw else values, raw=raw)
    np.testing.assert_array_equal(run(model_of(tensor)), values, strict=True)


def test_listed_bfloat16():
    tensor = TensorProto(name="w", data_type=TensorProto.BFLOAT16, dims=[2], int32_data=[0x3F80, 0xC040])
    model = make_model([node("Cast", ["w"], ["y"], to=TensorProto.FLOAT)], inputs=[], initializers=[tensor])
    assert run(model).tolist() == [1, -3]


def test_floats_that_are_not_packed():
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[2], float_data=[1, 2])
    one, two = np.float32(1).tobytes(), np.float32(2).tobytes()
    packed = model_of(tensor).SerializeToString()
    separate = packed.replace(b"\x22\x08" + one + two, b"\x25" + one + b"\x25" + two)
    assert separate != packed
    assert plait.load(separate).run({})["y"].tolist() == [1, 2]


def test_any_byte_but_zero_is_true():
    tensor = TensorProto(name="w", data_type=TensorProto.BOOL, dims=[3], raw_data=b"\x00\x02\xff")
    assert run(model_of(tensor)).view(np.uint8).tolist() == [0, 1, 1]


def sparse_model(indices, shape=(2, 3)):
    model = make_model([node("Identity", ["w"], ["y"])], inputs=[])
    tensor = helper.make_sparse_tensor(constant("w", [5, 7]), constant("", indices, np.int64), shape)
    model.graph.sparse_initializer.append(tensor)
    return model


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_initializers(indices):
    assert run(sparse_model(indices)).tolist() == [[0, 5, 0], [0, 0, 7]]


@pytest.mark.parametrize("indices", [[1, 6], [[0, 3], [1, 2]], [-1, 2], [1]])
def test_wrong_sparse_indices(indices):
    with pytest.raises(plait.ModelError, match=r"initializer 'w': .*sparse"):
        load(sparse_model(indices))


def test_a_sparse_tensor_cannot_claim_any_amount_of_memory():
    with pytest.raises(plait.LimitError, match="sparse"):
        load(sparse_model([1, 5], shape=(1 << 20, 1 << 20)))


@pytest.mark.parametrize(
    ("attribute", "expected"),
    [
        ({"value_float": 1.5}, np.float32(1.5)),
        ({"value_int": -3}, np.int64(-3)),
        ({"value_floats": [1.5, 2.0]}, np.float32([1.5, 2])),
        ({"value_ints": [1, 1 << 40]}, np.int64([1, 1 << 40])),
        ({"value": constant("", [[4]], np.uint8)}, np.uint8([[4]])),
        ({"sparse_value": sparse_model([0, 2], [3]).graph.sparse_initializer[0]}, np.float32([5, 0, 7])),
    ],
)
def test_each_form_of_constant(attribute, expected):
    np.testing.assert_array_equal(
        run(make_model([node("Constant", [], ["y"], **attribute)], inputs=[])), expected, strict=True
    )


@pytest.mark.parametrize(
    ("fields", "error", "message"),
    [
        ({"dims": [3], "raw_data": bytes(8)}, plait.ModelError, r"8 bytes, but float32\[3\] needs 12"),
        ({"dims": [1], "float_data": [1, 2]}, plait.ModelError, r"8 bytes, but float32\[1\] needs 4"),
        ({"dims": [1 << 40]}, plait.ModelError, "has 0 bytes"),
        ({"dims": [-1]}, plait.ModelError, "negative size"),
        ({"dims": [1 << 40, 1 << 40]}, plait.LimitError, "overflows"),
        ({"dims": [1] * 13, "float_data": [1]}, plait.LimitError, "13 axes"),
        ({"data_type": 0}, plait.ModelError, "no element type"),
    ],
)
def test_a_wrong_tensor_is_named(fields, error, message):
    with pytest.raises(error, match=f"initializer 'w': .*{message}"):
        load(model_of(TensorProto(name="w", **{"data_type": TensorProto.FLOAT, **fields})))


def test_a_tensor_of_an_unsupported_type_is_named():
    with pytest.raises(plait.UnsupportedError, match="complex64 are not supported, at initializer 'w'"):
        load(model_of(TensorProto(name="w", data_type=TensorProto.COMPLEX64)))
