"""Initializers of 2- and 4-bit integers, and the rewrites that keep them packed."""

import math

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from peer import draws
from single_node import assert_same

import plait

RANGES = {
    "INT4": (-8, 8),
    "UINT4": (0, 16),
    "INT2": (-2, 2),
    "UINT2": (0, 4),
    "INT8": (-128, 128),
    "UINT8": (0, 256),
}
node = helper.make_node


def integers(name, kind, shape):
    values = np.random.default_rng([len(name), *shape]).integers(*RANGES[kind], shape)
    dtype = helper.tensor_dtype_to_np_dtype(getattr(TensorProto, kind))
    return values, numpy_helper.from_array(values.astype(np.int8).astype(dtype), name)


class Weights:
    """The initializers of a DequantizeLinear that gives `w`. With no axis there is one scale."""

    def __init__(self, shape, kind="INT4", axis=0, block=16, has_zeros=True, dtype=np.float32):
        sizes = [] if axis is None else list(shape) if block else [shape[axis]]
        if block:
            sizes[axis] = -(-shape[axis] // block)
        levels, table = integers("levels", kind, shape)
        zeros, points = integers("zeros", kind, sizes) if has_zeros else (np.zeros(sizes), None)
        scales = np.asarray(draws(0)(*sizes) / len(range(*RANGES[kind])) / 4, dtype)
        self.tensors = [table, numpy_helper.from_array(scales, "scales"), *([points] if points else [])]
        self.names = [tensor.name for tensor in self.tensors]
        self.node = node("DequantizeLinear", self.names, ["w"], axis=axis or 0, block_size=block)

        def spread(values):
            if block:
                return np.take(values, np.arange(shape[axis]) // block, axis)
            return values if axis is None else values.reshape(-1, *[1] * (len(shape) - 1 - axis % len(shape)))

        self.real = (levels - spread(zeros)) * spread(scales)

    def model(self, nodes, feeds, outputs=("y",), dequantizes=True):
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim)
            for name, x in feeds.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph([self.node] * dequantizes + nodes, "test", inputs, results, self.tensors)
        opsets = [helper.make_opsetid("", 25), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def check(model, feeds, *expected, dtype=np.float32):
    for optimize in [False, True]:
        results = plait.load(model.SerializeToString(), optimize=optimize).run(feeds).values()
        for found, wanted in zip(results, expected, strict=True):
            assert_same(found, np.asarray(wanted, dtype))


PRODUCT = [node("MatMul", ["x", "w"], ["y"])]
GRANULARITIES = [(None, 0), (1, 0), (0, 16), (-2, 32), (0, 48), (0, 300)]


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize(("axis", "block"), GRANULARITIES)
@pytest.mark.parametrize("kind", RANGES)
def test_a_product_reads_packed_weights(kind, axis, block, has_zeros):
    for shape in [(288, 20), (36, 8), (133, 31)]:
        weights, feeds = Weights(shape, kind, axis, block, has_zeros), {"x": draws(1)(2, 3, shape[0])}
        check(weights.model(PRODUCT, feeds), feeds, feeds["x"] @ weights.real)


@pytest.mark.parametrize("kind", ["INT4", "UINT4"])
@pytest.mark.parametrize("depth", [64, 37])
def test_transposed_weights_and_gemm(depth, kind):
    weights, x, c = Weights((9, depth), kind, 1), draws(1)(3, depth), draws(2)(9)
    nodes = [
        node("Transpose", ["w"], ["t"]),
        node("MatMul", ["x", "t"], ["y"]),
        node("Gemm", ["x", "w", "c"], ["g"], transB=1),
        node("Gemm", ["xt", "t", "c"], ["h"], transA=1, alpha=0.5, beta=2.0),
        node("Gemm", ["x", "t", "nan"], ["i"], beta=0.0),
    ]
    feeds, y = {"x": x, "xt": x.T.copy(), "c": c, "nan": c * np.nan}, x @ weights.real.T
    check(weights.model(nodes, feeds, "yghi"), feeds, y, y + c, y / 2 + 2 * c, y)


def test_float16_scales():
    weights, feeds = Weights((64, 9), dtype=np.float16), {"x": np.float16(draws(1)(3, 64))}
    check(weights.model(PRODUCT, feeds), feeds, feeds["x"] @ weights.real, dtype=np.float16)


@pytest.mark.parametrize(("axis", "block"), [(0, 0), (0, 8), (1, 16)])
def test_scales_that_no_block_product_has_still_give_the_right_values(axis, block):
    weights, feeds = Weights((33, 21), axis=axis, block=block), {"x": draws(1)(3, 33)}
    check(weights.model(PRODUCT, feeds), feeds, feeds["x"] @ weights.real)


def test_other_readers_get_the_values():
    weights, feeds = Weights((33, 3), has_zeros=False), {"x": draws(1)(3, 33)}
    nodes = [*PRODUCT, node("Neg", ["w"], ["n"]), node("Cast", ["levels"], ["c"], to=TensorProto.FLOAT)]
    expected = feeds["x"] @ weights.real, weights.real, -weights.real, integers("levels", "INT4", (33, 3))[0]
    check(weights.model(nodes, feeds, "ywnc"), feeds, *expected)


@pytest.mark.parametrize("kind", ["INT4", "UINT4", "INT2", "UINT8"])
@pytest.mark.parametrize(
    ("shape", "axis", "block"),
    [((7, 64), 1, 32), ((7, 37), -1, 16), ((7, 21), 0, 0), ((7, 3, 20), 1, 0), ((7, 3, 20), 2, 16)],
)
def test_a_gather_reads_packed_weights(shape, axis, block, kind):
    weights, feeds = Weights(shape, kind, axis, block), {"i": np.int64([[6, 0], [-2, 3]])}
    check(weights.model([node("Gather", ["w", "i"], ["y"])], feeds), feeds, weights.real[feeds["i"]])


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize(
    ("kind", "gathered", "axis"),
    [(kind, *axes) for kind in ["INT4", "UINT4"] for axes in [(0, 2), (0, 1), (1, -1), (2, 0)]],
)
def test_gather_block_quantized(kind, gathered, axis, has_zeros):
    weights, feeds = Weights((5, 19, 35), kind, axis, 16, has_zeros), {"i": np.int32([4, 0, -2])}
    inputs = ["levels", "i", *weights.names[1:]]
    settings = {"gather_axis": gathered, "quantize_axis": axis, "block_size": 16, "domain": "com.microsoft"}
    model = weights.model([node("GatherBlockQuantized", inputs, ["y"], **settings)], feeds, dequantizes=False)
    check(model, feeds, np.take(weights.real, feeds["i"], gathered))
    check(model, feeds, *onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds))


def test_gather_from_bytes_whose_blocks_run_down_the_columns():
    weights, feeds = Weights((20, 3), "UINT8", has_zeros=False), {"i": np.int32([19, 0])}
    settings = {"bits": 8, "quantize_axis": 0, "block_size": 16, "domain": "com.microsoft"}
    gather = node("GatherBlockQuantized", ["levels", "i", "scales"], ["y"], **settings)
    expected = weights.real[[19, 0]] - 128 * numpy_helper.to_array(weights.tensors[1])[::-1]
    check(weights.model([gather], feeds, dequantizes=False), feeds, expected)


def test_each_encoding_of_the_file_is_read(tmp_path):
    weights, feeds = Weights((101, 101)), {"x": draws(1)(3, 101)}
    expected = np.float32(feeds["x"] @ weights.real)
    onnx.save(
        weights.model(PRODUCT, feeds), tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0
    )
    assert_same(plait.load(tmp_path / "m.onnx").run(feeds)["y"], expected)
    for tensor in weights.tensors[::2]:
        assert len(tensor.raw_data) == math.ceil(math.prod(tensor.dims) / 2)
        tensor.int32_data.extend(tensor.raw_data)
        tensor.ClearField("raw_data")
    check(weights.model(PRODUCT, feeds), feeds, expected)


def branch(nodes, output):
    return helper.make_graph(nodes, "branch", [], [helper.make_empty_tensor_value_info(output)])


def choice(nodes, output):
    return node("If", ["c"], ["z"], then_branch=branch(nodes, output), else_branch=branch(nodes, output))


def test_a_body_reads_the_weights_of_its_model():
    weights, feeds = Weights((32, 5)), {"x": draws(1)(3, 32), "c": np.array(True)}
    model = weights.model([choice([weights.node, *PRODUCT], "y")], feeds, "z", dequantizes=False)
    check(model, feeds, feeds["x"] @ weights.real)


@pytest.mark.parametrize(
    ("nodes", "output"),
    [
        ([], "levels"),
        ([node("Transpose", ["levels"], ["z"])], "z"),
        ([node("QuantizeLinear", ["w", "scales", "zeros"], ["z"], axis=0, block_size=16)], "z"),
        ([choice([], "levels")], "z"),
        ([choice([node("Identity", ["levels"], ["y"])], "y")], "z"),
    ],
)
def test_any_other_reader_gets_the_weights_in_their_own_type(nodes, output):
    model = Weights((32, 5)).model(nodes, {"c": np.array(True)}, [output])
    levels = numpy_helper.to_array(model.graph.initializer[0])
    found = plait.load(model.SerializeToString()).run({"c": np.array(True)})[output]
    assert found.dtype.name == "int4"
    assert found.tolist() == (levels if found.shape == levels.shape else levels.T).tolist()


def test_an_input_of_four_bits_meets_packed_zero_points():
    weights = Weights((32, 5))
    model = weights.model([], {}, "w")
    model.graph.input.append(helper.make_tensor_value_info("levels", TensorProto.INT4, [32, 5]))
    levels = numpy_helper.to_array(model.graph.initializer.pop(0))
    found = plait.load(model.SerializeToString()).run({"levels": levels})["w"]
    np.testing.assert_allclose(found, weights.real, rtol=1e-6)


@pytest.mark.parametrize(
    ("index", "dims", "message"),
    [
        (0, [33, 5], "has 80 bytes"),
        (0, [-32, -5], "negative size"),
        (1, [5, 2], "shape"),
        (2, [10], "zero point"),
    ],
)
def test_sizes_that_do_not_fit_are_named(index, dims, message):
    weights = Weights((32, 5))
    weights.tensors[index].dims[:] = dims
    with pytest.raises(plait.ModelError, match=message):
        plait.load(weights.model(PRODUCT, {"x": draws(1)(3, 32)}).SerializeToString())
