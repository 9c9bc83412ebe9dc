"""Seeded random problems for each family of GPU kernels, held against the reference kernels.

Oclgrind runs them in a process of its own. Usage: python gpu_problems.py SEEDS FAMILY...
"""

import os
import sys

import numpy as np
from onnx import TensorProto, helper

import language_problems as language
import plait
from random_net import Net, activated, with_epilogue

DEVICE = os.environ.get("GPU_DEVICE", "opencl")
IS_OPENCL = DEVICE.startswith("opencl")
VARIANTS = ["tiles-16", *(["tiles-8", "registers-12", "registers-6", "registers-3"] if IS_OPENCL else [])]
INTEGERS = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32]


def geometry(net):
    """The sizes of an image in one or two dimensions, and a window's attributes."""
    axes = range(net.pick(1, 2, 2, 2))
    plain = net.one_in(4)
    kernel = [1 if plain else net.pick(1, 2, 3, 3, 5) for _ in axes]
    dilations = [net.pick(1, 1, 1, 2) for _ in axes]
    pads = [0 if plain else net.pick(0, 1, 1, 2, size) for size in kernel * 2]
    image = [
        max(
            net.between(1, 4 + net.most // 4),
            (kernel[i] - 1) * dilations[i] + 1 - pads[i] - pads[len(axes) + i],
        )
        for i in axes
    ]
    strides = [net.pick(1, 1, 1, 2, 3) for _ in axes]
    return image, {"kernel_shape": kernel, "strides": strides, "dilations": dilations, "pads": pads}


def convolve(net, groups, channels, filters):
    image, window = geometry(net)
    x = net.operand([net.pick(1, 1, 2), groups * channels, *image])
    if net.one_in(4):
        per_channel = [groups * channels] + [1] * len(image)
        x = net.op("Relu", net.op("Add", net.op("Mul", x, net.array(per_channel)), net.array(per_channel)))
    weights = net.weights([groups * filters, channels, *window["kernel_shape"]])
    bias = [] if net.one_in(3) else [net.weights([groups * filters])]
    return with_epilogue(net, net.op("Conv", x, weights, *bias, group=groups, **window))


def convolution(net):
    return convolve(net, net.pick(1, 1, 1, 2, 3), net.pick(1, 3, net.size()), net.size())


def depthwise(net):
    return convolve(net, net.size() + 1, 1, 1)


def dense(net):
    rows, depth, columns = net.size(), net.size(), net.size()
    if net.one_in(2):
        x = net.op(
            "MatMul", net.operand([*net.pick([], [rows], [2, rows]), depth]), net.array([depth, columns])
        )
        return with_epilogue(net, net.op("Add", x, net.array([columns])) if net.one_in(2) else x)
    flip_a, flip_b = net.pick(1, -1), net.pick(1, -1)
    inputs = [net.operand([rows, depth][::flip_a]), net.weights([depth, columns][::flip_b])]
    inputs.append(net.weights(net.narrowed([rows, columns])))
    scales = {"alpha": net.pick(1.0, 0.5), "beta": net.pick(1.0, -2.0)}
    return activated(net, net.op("Gemm", *inputs, transA=int(flip_a < 0), transB=int(flip_b < 0), **scales))


def matmul(net):
    batch, depth = [net.between(1, 3) for _ in range(net.between(0, 2))], 0 if net.one_in(15) else net.size()
    left = [depth] if net.one_in(6) else [*net.narrowed(batch), net.size(), depth]
    right = [depth] if net.one_in(6) else [*net.narrowed(batch), depth, net.size()]
    return net.op("MatMul", net.operand(left), net.operand(right))


def grouped_attention(net):
    batch, groups, queries, keys, depth = (
        net.between(1, 2),
        net.between(1, 2),
        net.size(),
        net.size(),
        net.between(1, 9),
    )
    heads = groups * net.between(1, 3)
    inputs = [
        net.operand([batch, heads, queries, depth]),
        net.operand([batch, groups, keys, depth]),
        net.operand([batch, groups, keys, net.size()]),
    ]
    if net.one_in(3):
        return net.op("Attention", *inputs, scale=0.3)
    mask = np.where(net.array([*net.narrowed([batch, heads, queries]), keys]) > 1, -np.inf, 0.5)
    inputs.append(net.viewed(np.float32(mask)) if net.one_in(2) else "")
    if net.one_in(2):
        # From this opset a mask of unknown length is padded, which is left to the CPU.
        net.declares_sizes, net.opset = True, 24
        inputs += ["", "", net.numbers.integers(0, keys + 1, batch)]
    return net.op("Attention", *inputs, scale=0.3, is_causal=1, softcap=net.pick(0.0, 2.0))


def rotation(net):
    batch, steps, pairs = net.between(1, 2), net.size(), net.between(1, 9)
    x = net.operand([batch, net.between(1, 3), steps, 2 * pairs + net.pick(0, 4)])
    tables = [net.operand([batch, steps, pairs]) for _ in range(2)]
    return net.op("RotaryEmbedding", x, *tables, interleaved=net.pick(0, 1), rotary_embedding_dim=2 * pairs)


def attention(net):
    batch, queries, keys, depth = (
        [net.between(1, 2), net.between(1, 2)],
        net.size(),
        net.size(),
        net.between(1, 9),
    )
    scores = net.op(
        "MatMul", net.operand([*batch, queries, depth]), net.operand([*net.narrowed(batch), depth, keys])
    )
    scores = net.op("Mul", scores, np.float32(0.3))
    if not net.one_in(3):
        shape = net.narrowed([*batch, queries, keys])
        scores = net.op(
            "Add", scores, net.viewed(np.where(net.array(shape) > 1.5, -np.inf, 0).astype(np.float32))
        )
    if net.one_in(3):
        hidden = net.operand(net.narrowed([*batch, queries, keys]), bool)
        scores = net.op("Where", hidden, net.pick(np.float32(-3), np.finfo(np.float32).min), scores)
    weights = net.op("Softmax", scores)
    if net.one_in(2):
        weights = net.op("Where", net.op("IsNaN", weights), np.float32(0), weights)
    return net.op("MatMul", weights, net.operand([*batch, keys, net.size()]))


def pooling(net):
    image, window = geometry(net)
    array = net.array([net.pick(1, 2), net.size(), *image])
    array.flat[net.between(0, array.size - 1)] = net.pick(np.nan, -np.inf, 0)
    if net.one_in(2):
        return net.op("MaxPool", net.viewed(array), ceil_mode=net.pick(0, 1), **window)
    return net.op(
        "AveragePool", net.viewed(array), ceil_mode=net.pick(0, 1), count_include_pad=net.pick(0, 1), **window
    )


def arithmetic(net):
    shape = net.shape()
    x = net.operand(shape)
    for _ in range(net.between(1, 3)):
        other = net.weights(net.narrowed(shape)) if net.one_in(2) else net.operand(net.narrowed(shape))
        x = activated(net, net.op(net.pick("Add", "Sub", "Mul", "Div", "Max", "Min", "PRelu"), x, other))
    return x


def functions(net):
    shape = net.shape()
    if net.one_in(5):
        operands = net.operand(shape), net.operand(net.narrowed(shape))
        return net.op("Pow", *operands) if net.one_in(2) else net.op("Mod", *operands, fmod=1)
    names = """Log Sin Cos Ceil Floor Round Sign Elu Celu Selu Softplus Softsign Mish ThresholdedRelu Exp Sqrt
        Reciprocal"""
    return net.op(net.pick(*names.split()), net.operand(shape))


def logic(net):
    if net.one_in(8):
        narrow = net.op("Cast", net.operand(net.shape()), to=TensorProto.BFLOAT16)
        return net.op("Cast", narrow, to=TensorProto.FLOAT)
    if net.one_in(5):
        source, target = net.pick((np.float16, TensorProto.FLOAT), (np.float32, TensorProto.FLOAT16))
        return net.op("Cast", net.operand(net.shape(), source), to=target)
    shape, dtype = net.shape(), net.pick(np.float32, *INTEGERS)
    a, b = net.operand(shape, dtype), net.array(net.narrowed(shape), dtype)
    b = net.viewed(np.where(b == 0, 1, b).astype(dtype))
    if dtype is not np.float32:
        a = net.op(net.pick(*"Add Sub Mul Div Mod Max Min BitwiseAnd BitwiseOr BitwiseXor".split()), a, b)
    test = net.op(net.pick("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"), a, b)
    test = net.op(net.pick("And", "Or", "Xor"), net.op("Not", test), net.operand(net.narrowed(shape), bool))
    target = np.dtype(net.pick(np.float32, bool, *INTEGERS))
    return net.op("Cast", net.op("Where", test, a, b), to=helper.np_dtype_to_tensor_dtype(target))


def movement(net):
    shape, dtype = net.shape(1), net.pick(np.float32, np.float32, np.int8, np.float16, np.int64)
    x, axis = net.operand(shape, dtype), net.between(0, len(shape) - 1)

    def indices(sizes, limits):
        return net.viewed(net.numbers.integers(-limits, limits, sizes).astype(net.pick(np.int32, np.int64)))

    match net.between(0, 4):
        case 0:
            return net.op("Gather", x, indices(net.pick([], [5], [2, 3]), shape[axis]), axis=axis)
        case 1:
            sizes = [net.between(1, size + 3 * (i == axis)) for i, size in enumerate(shape)]
            return net.op("GatherElements", x, indices(sizes, shape[axis]), axis=axis)
        case 2:
            limits = np.array(shape[axis : net.between(axis + 1, len(shape))])
            picked = net.numbers.integers(-limits, limits, [*shape[:axis], *net.pick([], [3]), len(limits)])
            return net.op("GatherND", x, net.viewed(picked), batch_dims=axis)
        case 3:
            return net.op("Concat", x, net.operand(shape, dtype), x, axis=axis)
    net.declares_sizes = True
    pads = [net.between(0, min(2, size - 1)) for size in shape * 2]
    return net.op("Pad", x, pads, mode=net.pick("constant", "edge", "reflect", "wrap"))


def resize(net):
    shape = net.shape(1)
    sizes = [net.pick(size, net.between(1, min(2 * size + 1, net.most))) for size in shape]
    coordinates = net.pick("half_pixel", "align_corners", "asymmetric", "pytorch_half_pixel")
    mode = net.pick("nearest", "linear")
    return net.op(
        "Resize", net.operand(shape), "", "", sizes, mode=mode, coordinate_transformation_mode=coordinates
    )


def softmax(net):
    shape = net.shape(1)
    return net.op(net.pick("Softmax", "LogSoftmax"), net.operand(shape), axis=net.between(0, len(shape) - 1))


def normalization(net):
    shape = net.shape(3)
    x, axis = net.operand(shape), net.pick(-1, net.between(0, len(shape) - 1))
    scale, bias = (net.weights(net.pick(shape[axis:], net.narrowed(shape))) for _ in range(2))
    channels = [net.array(shape[1:2]) for _ in range(3)]
    # A larger epsilon keeps rows of nearly equal elements well conditioned.
    match net.between(0, 4):
        case 0:
            return net.op("RMSNormalization", x, scale, axis=axis, epsilon=0.01)
        case 1:
            return net.op("InstanceNormalization", x, *channels[:2], epsilon=0.01)
        case 2:
            net.declares_sizes = True
            return net.op("BatchNormalization", x, *channels, np.abs(channels[0]), epsilon=0.01)
    return net.op("LayerNormalization", x, scale, *net.pick([], [bias]), axis=axis, epsilon=0.01)


def reduction(net):
    if net.one_in(5):
        return net.op(net.pick("GlobalAveragePool", "GlobalMaxPool"), net.operand(net.shape(3)))
    shape = net.shape()
    axes = np.array([axis for axis in range(len(shape)) if net.one_in(2)], np.int64)
    if len(axes) > 0 and net.one_in(10):
        shape[axes[0]] = 0
    if net.one_in(5):
        return net.op(
            "ReduceSum", net.operand(shape, net.pick(np.int32, np.int64)), axes, keepdims=net.pick(0, 1)
        )
    name = net.pick(*"Sum Mean Max Min Prod L1 L2 LogSum SumSquare".split())
    array = net.array(shape)
    array = np.asarray(1 + array / 8 if name in ("Prod", "LogSum") else array, np.float32)
    return net.op(f"Reduce{name}", net.viewed(array), axes, keepdims=net.pick(0, 1))


# Each format of weights has programs of its own.
PACKED = [language.narrow_dense, language.narrow_convolution, language.block_product]
PRODUCTS = [convolution, dense, matmul, attention]
OTHERS = [
    grouped_attention,
    rotation,
    depthwise,
    pooling,
    arithmetic,
    functions,
    logic,
    movement,
    resize,
    softmax,
    normalization,
    reduction,
    language.block_lookup,
    language.rotation_by_positions,
    language.cached_attention,
]
FAMILIES = {family.__name__: family for family in PRODUCTS + PACKED + OTHERS}


def families_for(variant):
    """The other variants differ from these two only in their products."""
    return [
        f.__name__
        for f in PRODUCTS
        + (PACKED + OTHERS if variant in ("tiles-8", "registers-6") or not IS_OPENCL else [])
    ]


def assert_close(found, expected, label="", error=2e-5):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape), label
    if expected.dtype != np.float32:
        np.testing.assert_array_equal(found, expected, err_msg=label)
        return
    # A sum's error follows the size of its terms, which the other results tell.
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=error * scale, err_msg=label)


def check(family, seeds, most, error=2e-5, **options):
    for seed in range(seeds):
        net = Net(seed, most)
        output = FAMILIES[family](net)
        expected = net.expected(output)
        if expected.ndim > 0 and net.one_in(3):
            # The result is computed in place, between neighbours that a stray write would spoil.
            axis = net.between(0, expected.ndim - 1)
            shape = [2 if i == axis else size for i, size in enumerate(expected.shape)]
            neighbour = net.input(net.array(shape, expected.dtype.type))
            output = net.op("Concat", neighbour, output, neighbour, axis=axis)
            expected = net.expected(output)
        found = net.load(output, device=DEVICE, strict=True, **options).run(net.feeds)[output]
        assert_close(found, expected, f"{family}, seed {seed}", error)


if __name__ == "__main__":
    print(plait.devices()[1].description)
    for name in sys.argv[2:]:
        check(name, int(sys.argv[1]), most=19)
