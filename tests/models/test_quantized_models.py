"""Whole quantised models: small ones from onnxruntime's quantiser, and MiniLM in dynamic int8.

A difference in the last place can move a value to the next level, which later layers spread. So exact
comparisons are made layer by layer, on equal inputs, and those of whole models allow for that noise.
"""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnxruntime.quantization import (
    CalibrationDataReader,
    QuantFormat,
    QuantType,
    quantize_dynamic,
    quantize_static,
)

import plait
from graphs import relative_error
from test_minilm import REPOSITORY, SENTENCES, tokenize  # noqa: F401

IMAGES = np.random.default_rng(0).normal(size=[30, 3, 20, 20]).astype(np.float32)


def small_cnn():
    """A stem, an inverted residual block, two branches and a classifier."""
    random, nodes, weights = np.random.default_rng(1), [], []

    def constant(value):
        weights.append(numpy_helper.from_array(np.float32(value), f"constant{len(weights)}"))
        return weights[-1].name

    def node(op, *inputs, **attributes):
        name = f"{op}{len(nodes)}"
        nodes.append(helper.make_node(op, inputs, [name], name=name, **attributes))
        return name

    def layer(op, x, *shape, **attributes):
        filters = random.normal(size=shape) * np.sqrt(2 / np.prod(shape[1:]))
        return node(op, x, constant(filters), constant(random.normal(size=shape[0]) / 4), **attributes)

    x = node("Relu", layer("Conv", "x", 16, 3, 3, 3, pads=[1] * 4))
    x = node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    y = node("Clip", layer("Conv", x, 40, 16, 1, 1), constant(0), constant(6))
    y = node("Relu", layer("Conv", y, 40, 1, 3, 3, group=40, pads=[1] * 4))
    x = node("Add", x, layer("Conv", y, 16, 40, 1, 1))
    gated = node("Mul", x, node("Sigmoid", x))
    branches = (
        node("LeakyRelu", layer("Conv", x, 12, 8, 3, 3, group=2, pads=[1] * 4)),
        layer("Conv", gated, 7, 16, 1, 1),
    )
    x = node("AveragePool", node("Concat", *branches, axis=1), kernel_shape=[2, 2], strides=[2, 2])
    x = node("Flatten", node("GlobalAveragePool", x))
    x = node("Relu", layer("Gemm", x, 32, 19, transB=1))
    x = node("MatMul", x, constant(random.normal(size=[32, 10])))
    graph = helper.make_graph(
        nodes,
        "cnn",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", 3, 20, 20])],
        [helper.make_tensor_value_info(x, TensorProto.FLOAT, ["batch", 10])],
        weights,
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


class Calibration(CalibrationDataReader):
    def __init__(self):
        self.batches = iter([{"x": IMAGES}])

    def get_next(self):
        return next(self.batches, None)


def quantized_cnn(folder, form, activations, weights, **options):
    onnx.save(small_cnn(), folder / "float.onnx")
    path = folder / "int8.onnx"
    quantize_static(
        folder / "float.onnx",
        path,
        Calibration(),
        form,
        activation_type=activations,
        weight_type=weights,
        **options,
    )
    return path


def run_traced(path, inputs, folder):
    """The first output, and the names of the kernels that computed it."""
    model = plait.load(path)
    with plait.trace(folder / "trace.json"):
        outputs = model.run(inputs)
    events = json.loads((folder / "trace.json").read_text())["traceEvents"]
    return next(iter(outputs.values())), [
        event["args"]["kernel"].removesuffix(".pieces")
        for event in events
        if "kernel" in event.get("args", {})
    ]


def assert_within_a_level(found, expected, path):
    graph = onnx.load(path).graph
    last = next(node for node in graph.node if node.output[0] == graph.output[0].name)
    level = next(numpy_helper.to_array(scale) for scale in graph.initializer if scale.name == last.input[1])
    assert len(np.unique(expected)) > 10
    assert np.abs(found - expected).max() < 1.5 * level
    assert np.mean(found == expected) > 0.8


U8, S8 = QuantType.QUInt8, QuantType.QInt8
INTEGER_KERNELS = {"int8.conv", "int8.depthwise", "int8.dense", "int8.pool"}
SLOW_OR_FLOAT_KERNELS = {"reference", "dense", "matmul", "conv.direct", "conv.depthwise", "conv.winograd"}


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize(("activations", "weights"), [(U8, S8), (S8, S8), (U8, U8)], ids=str)
def test_qdq_cnn_runs_on_integers_and_agrees_with_onnx_reference(tmp_path, activations, weights, per_channel):
    path = quantized_cnn(tmp_path, QuantFormat.QDQ, activations, weights, per_channel=per_channel)
    found, kernels = run_traced(path, {"x": IMAGES}, tmp_path)
    assert_within_a_level(found, ReferenceEvaluator(str(path)).run(None, {"x": IMAGES})[0], path)
    assert set(kernels) >= INTEGER_KERNELS
    assert not set(kernels) & SLOW_OR_FLOAT_KERNELS


# Without VNNI, onnxruntime saturates where signed weights take all 8 bits. In this form its quantiser makes
# per-channel weights signed, whatever it is asked.
@pytest.mark.parametrize(("activations", "weights"), [(U8, S8), (S8, S8), (U8, U8)], ids=str)
def test_qlinear_cnn_runs_on_integers_and_agrees_with_onnxruntime(tmp_path, activations, weights):
    path = quantized_cnn(
        tmp_path,
        QuantFormat.QOperator,
        activations,
        weights,
        per_channel=weights == S8,
        reduce_range=weights == S8,
    )
    found, kernels = run_traced(path, {"x": IMAGES}, tmp_path)
    assert_within_a_level(found, onnxruntime.InferenceSession(path).run(None, {"x": IMAGES})[0], path)
    assert set(kernels) >= INTEGER_KERNELS
    assert not set(kernels) & SLOW_OR_FLOAT_KERNELS


def test_dynamic_cnn_runs_on_integers_and_agrees_with_onnxruntime(tmp_path):
    path = tmp_path / "int8.onnx"
    quantize_dynamic(small_cnn(), path, weight_type=U8)
    found, kernels = run_traced(path, {"x": IMAGES}, tmp_path)
    assert relative_error(found, onnxruntime.InferenceSession(path).run(None, {"x": IMAGES})[0]) < 5e-3
    assert not set(kernels) & SLOW_OR_FLOAT_KERNELS


def test_a_large_batch_shares_one_dynamic_range():
    """Without DynamicQuantizeLinear, a batch of this size would run a few samples at a time."""
    nodes = [
        helper.make_node("Relu", ["x"], ["positive"]),
        helper.make_node("DynamicQuantizeLinear", ["positive"], ["y"]),
    ]
    x = np.random.default_rng(0).uniform(0, 1, [8, 600_000]).astype(np.float32)
    x[-1, -1] = 255
    declared = [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", x.shape[1]])]
    model = helper.make_model(
        helper.make_graph(nodes, "test", declared, [helper.make_empty_tensor_value_info("y")])
    )
    np.testing.assert_array_equal(plait.load(model.SerializeToString()).run({"x": x})["y"], np.rint(x))


@pytest.fixture(scope="module")
def minilm():
    """Its weights stay within 64 of zero, where onnxruntime cannot saturate on any processor."""
    return hf_hub_download(REPOSITORY, "onnx/model_quantized.onnx")


def pooled(states, inputs):
    embeddings = (states * inputs["attention_mask"][..., None]).sum(axis=1)
    return embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)


@pytest.mark.parametrize("chosen", [[0], [3], [4], [0, 1, 2, 3]], ids=str)
def test_minilm_is_nearer_to_onnxruntime_than_quantisation_is_to_floats(minilm, tokenize, chosen):  # noqa: F811
    inputs = tokenize([SENTENCES[i] for i in chosen])
    found = plait.load(minilm).run(inputs)["last_hidden_state"]
    expected = onnxruntime.InferenceSession(minilm).run(None, inputs)[0]
    floats = onnxruntime.InferenceSession(hf_hub_download(REPOSITORY, "onnx/model.onnx")).run(None, inputs)[0]
    assert relative_error(found, expected) < relative_error(expected, floats)
    # No fixed bound holds: one rounding can shift a whole tensor's range. For the batch of four on AVX-512,
    # onnxruntime's cosine to itself without its optimiser is 0.988.
    ours, theirs, exact = (pooled(each, inputs) for each in (found, expected, floats))
    assert (ours * theirs).sum(axis=1).min() > (exact * theirs).sum(axis=1).min()


def test_each_of_minilms_products_has_onnxruntimes_very_bits(minilm, tokenize):  # noqa: F811
    """Each is cut out, from its quantisation to its bias, and fed the same real activations in both."""
    model = onnx.load(minilm)
    producers = {name: node for node in model.graph.node for name in node.output}
    readers = {name: node for node in model.graph.node for name in node.input}
    nodes, sources, results = {}, {}, []
    for product in (node for node in model.graph.node if node.op_type == "MatMulInteger"):
        quantize, cast = producers[product.input[0]], readers[product.output[0]]
        scale = readers[cast.output[0]]
        bias = readers[scale.output[0]]
        for node in (quantize, producers[scale.input[1]], product, cast, scale, bias):
            nodes[node.output[0]] = node
        sources[quantize.input[0]] = helper.make_tensor_value_info(
            quantize.input[0], TensorProto.FLOAT, [None] * 3
        )
        results.append(helper.make_empty_tensor_value_info(bias.output[0]))
    assert len(results) == 36
    weights = [weight for weight in model.graph.initializer if readers[weight.name].output[0] in nodes]
    graph = helper.make_graph(nodes.values(), "products", sources.values(), results, weights)
    products = helper.make_model(graph, opset_imports=model.opset_import, ir_version=7).SerializeToString()

    inputs = plait.load(minilm, outputs=list(sources)).run(tokenize(SENTENCES[1:4]))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    expected = onnxruntime.InferenceSession(products, options).run(None, inputs)
    for found, wanted in zip(plait.load(products).run(inputs).values(), expected, strict=True):
        np.testing.assert_array_equal(found, wanted)


def test_minilm_runs_on_integers_with_the_same_bits_on_one_thread(minilm, tokenize, tmp_path):  # noqa: F811
    inputs = tokenize(SENTENCES)
    found, kernels = run_traced(minilm, inputs, tmp_path)
    assert (kernels.count("int8.dense"), kernels.count("attention")) == (36, 6)
    assert found.tobytes() == plait.load(minilm, threads=1).run(inputs)["last_hidden_state"].tobytes()


def test_minilm_after_onnxruntimes_optimiser_runs_on_integers(minilm, tokenize, tmp_path):  # noqa: F811
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
    session = onnxruntime.InferenceSession(minilm, options)
    operators = {node.op_type for node in onnx.load(tmp_path / "optimised.onnx").graph.node}
    assert operators >= {"DynamicQuantizeMatMul", "MatMulIntegerToFloat"}
    inputs = tokenize(SENTENCES[1:2])
    found, kernels = run_traced(tmp_path / "optimised.onnx", inputs, tmp_path)
    assert kernels.count("int8.dense") == 36
    assert (pooled(found, inputs) * pooled(session.run(None, inputs)[0], inputs)).sum() > 0.998


@pytest.mark.parametrize(("opset", "axis", "summed"), [(13, 1, 1), (11, 1, (1, 2)), (11, -1, -1)])
def test_qlinear_softmax_follows_the_opset_that_it_names(opset, axis, summed):
    x = np.random.default_rng(0).integers(0, 30, [2, 3, 4]).astype(np.uint8)
    parameters = {"scale": np.float32(0.1), "zero": np.uint8(0), "unit": np.float32(1 / 256)}
    names = ["x", "scale", "zero", "unit", "zero"]
    node = helper.make_node("QLinearSoftmax", names, ["y"], domain="com.microsoft", opset=opset, axis=axis)
    graph = helper.make_graph(
        [node],
        "test",
        [helper.make_tensor_value_info("x", TensorProto.UINT8, x.shape)],
        [helper.make_empty_tensor_value_info("y")],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in parameters.items()],
    )
    opsets = [helper.make_opsetid("", 13), helper.make_opsetid("com.microsoft", 1)]
    found = plait.load(helper.make_model(graph, opset_imports=opsets).SerializeToString()).run({"x": x})["y"]
    powers = np.exp(x * 0.1)
    np.testing.assert_array_equal(found, np.rint(powers / powers.sum(summed, keepdims=True) * 256))
