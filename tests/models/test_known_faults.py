"""Kinds of graph that other runtimes have got wrong, against numpy written from ONNX's specification."""

import itertools

import numpy as np
import pytest
from onnx import helper, numpy_helper

import plait
from flow import expect
from graphs import normal

INT64 = np.iinfo(np.int64)
LOWEST = np.finfo(np.float32).min


def op(name, inputs, output="y", **attributes):
    return helper.make_node(name, inputs.split(","), [output], **attributes)


def check(nodes, feeds, constants, opset=22, **expected):
    """With and without optimisation, and with sizes that are fixed or free."""
    weights = [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()]
    outputs = [helper.make_empty_tensor_value_info(name) for name in expected]
    for fixed in (True, False):
        inputs = [
            helper.make_tensor_value_info(
                name,
                helper.np_dtype_to_tensor_dtype(x.dtype),
                x.shape if fixed or name in constants else [None] * x.ndim,
            )
            for name, x in feeds.items()
        ]
        graph = helper.make_graph(nodes, "test", inputs, outputs, weights)
        data = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)]).SerializeToString()
        expect([plait.load(data, optimize=optimize) for optimize in (False, True)], feeds, *expected.values())


def taps(size, kernel, stride, dilation, begin, end, ceil=False):
    """Along one axis, the positions that each window reads; those outside 0..size are padding or overhang."""
    room = size + begin + end - (kernel - 1) * dilation - 1
    starts = np.arange((-(-room // stride) if ceil else room // stride) + 1) * stride - begin
    if ceil and starts[-1] >= size:
        starts = starts[:-1]
    return starts[:, None] + np.arange(kernel) * dilation


def same_pads(shape, kernel, stride, dilation, mode):
    totals = [
        max((-(-size // stride) - 1) * stride + (kernel - 1) * dilation + 1 - size, 0) for size in shape
    ]
    small, large = [total // 2 for total in totals], [total - total // 2 for total in totals]
    return small + large if mode == "SAME_UPPER" else large + small


def pool(x, kind, kernel, stride, dilation, pads, ceil=False):
    """One axis after the other, which suits a maximum and a mean over rectangles."""
    y = x.astype(float)
    for axis in (2, 3):
        size, begin, end = x.shape[axis], pads[axis - 2], pads[axis]
        lines = []
        for window in taps(size, kernel, stride, dilation, begin, end, ceil):
            real = y.take(window[(window >= 0) & (window < size)], axis)
            count = np.sum(window < size + end) if kind == "padded mean" else real.shape[axis]
            lines.append(real.max(axis) if kind == "max" else real.sum(axis) / count)
        y = np.stack(lines, axis)
    return y


def pool_node(kind, source, kernel, stride, **attributes):
    if kind != "max":
        attributes["count_include_pad"] = int(kind == "padded mean")
    name = "MaxPool" if kind == "max" else "AveragePool"
    return op(name, source, kernel_shape=[kernel] * 2, strides=[stride] * 2, **attributes)


def conv(x, w, stride=1, dilation=1, pads=(0, 0, 0, 0)):
    rows, columns = (
        taps(size, w.shape[2], stride, dilation, pads[axis], pads[axis + 2])[..., None] == np.arange(size)
        for axis, size in enumerate(x.shape[2:])
    )
    patches = np.einsum("nchw,yih,xjw->ncyxij", x.astype(float), rows, columns, optimize=True)
    groups = x.shape[1] // w.shape[1]
    pairs = zip(np.split(patches, groups, 1), np.split(w, groups), strict=True)
    return np.concatenate([np.einsum("ncyxij,mcij->nmyx", *pair, optimize=True) for pair in pairs], 1)


def statistics(channels):
    scale, shift, mean, deviation = normal(4, channels, seed=7)
    return {"scale": scale, "shift": shift, "mean": mean, "variance": deviation**2 + np.float32(0.25)}


def batch_norm(x, values):
    scale, shift, mean, variance = (values[name][:, None, None] for name in statistics(1))
    return (x - mean) * scale / np.sqrt(variance.astype(float) + 1e-5) + shift


def batch_norm_node(source):
    return op("BatchNormalization", f"{source},scale,shift,mean,variance")


def softmax(x, axes):
    powers = np.exp(x.astype(float) - x.max(axes, keepdims=True))
    return powers / powers.sum(axes, keepdims=True)


POOLS = ["max", "mean", "padded mean"]


@pytest.mark.parametrize("kind", POOLS)
@pytest.mark.parametrize("shape", [(4, 8), (3, 7), (5, 6)])
def test_ceil_mode_counts_padding_but_not_overhang_and_drops_a_window_in_the_padding(kind, shape):
    x = normal(1, 2, *shape)
    for kernel, stride, pads in itertools.product([2, 3], [2, 3], [[1, 1, 1, 1], [0, 1, 1, 0], [0] * 4]):
        y = pool(x, kind, kernel, stride, 1, pads, ceil=True)
        check([pool_node(kind, "x", kernel, stride, pads=pads, ceil_mode=1)], {"x": x}, {}, y=y)
    y = pool(x, kind, 3, 2, 1, [1] * 4, ceil=True)
    check([pool_node(kind, "x", 3, 2, pads=[1] * 4, ceil_mode=1)], {"x": x}, {}, opset=17, y=y)


@pytest.mark.parametrize("kind", POOLS)
@pytest.mark.parametrize("mode", ["SAME_UPPER", "SAME_LOWER"])
def test_same_padding_of_a_pool_follows_the_dilated_kernel(kind, mode):
    x = normal(1, 2, 6, 7)
    for kernel, stride, dilation in itertools.product([2, 3], [1, 2], [2, 3]):
        y = pool(x, kind, kernel, stride, dilation, same_pads((6, 7), kernel, stride, dilation, mode))
        node = pool_node(kind, "x", kernel, stride, dilations=[dilation] * 2, auto_pad=mode)
        check([node], {"x": x}, {}, opset=19, y=y)


# Few channels, many, depthwise and grouped each have a kernel of their own.
CONVOLUTIONS = pytest.mark.parametrize(
    ("channels", "filters", "groups"), [(2, 3, 1), (16, 16, 1), (8, 8, 8), (4, 6, 2)]
)


@CONVOLUTIONS
@pytest.mark.parametrize("mode", ["SAME_UPPER", "SAME_LOWER"])
def test_same_padding_of_a_convolution_follows_the_dilated_kernel(channels, filters, groups, mode):
    x = normal(1, channels, 6, 7)
    for kernel, stride, dilation in itertools.product([2, 3], [1, 2], [1, 2, 3]):
        w = normal(filters, channels // groups, kernel, kernel, seed=1) / channels
        node = op("Conv", "x,w", group=groups, strides=[stride] * 2, dilations=[dilation] * 2, auto_pad=mode)
        pads = same_pads((6, 7), kernel, stride, dilation, mode)
        check([node], {"x": x}, {"w": w}, y=conv(x, w, stride, dilation, pads))


@CONVOLUTIONS
@pytest.mark.parametrize("pads", [[1, 0, 0, 2], [0, 2, 1, 0], [3, 0, 0, 4]])
def test_each_side_of_a_convolution_has_its_own_padding(channels, filters, groups, pads):
    x = normal(2, channels, 6, 7)
    for kernel, stride in itertools.product([1, 3], [1, 2]):
        w = normal(filters, channels // groups, kernel, kernel, seed=1) / channels
        node = op("Conv", "x,w", group=groups, strides=[stride] * 2, pads=pads)
        check([node], {"x": x}, {"w": w}, y=conv(x, w, stride, 1, pads))


@pytest.mark.parametrize(("channels", "filters", "groups"), [(4, 6, 2), (4, 4, 1), (4, 4, 2), (4, 8, 4)])
@pytest.mark.parametrize("kernel", [2, 3])
def test_batch_norm_after_a_transposed_convolution_scales_its_outputs(channels, filters, groups, kernel):
    x, bias, values = normal(1, channels, 3, 3), normal(filters, seed=2), statistics(filters)
    w = normal(channels, filters // groups, kernel, kernel, seed=1) / 2
    y = np.zeros((1, filters, 4 + kernel, 4 + kernel)) + bias[:, None, None]
    for channel, row, column in np.ndindex(x.shape[1:]):
        first = channel // (channels // groups) * w.shape[1]
        window = y[
            0, first : first + w.shape[1], 2 * row : 2 * row + kernel, 2 * column : 2 * column + kernel
        ]
        window += x[0, channel, row, column] * w[channel]
    nodes = [op("ConvTranspose", "x,w,bias", "t", group=groups, strides=[2, 2]), batch_norm_node("t")]
    check(nodes, {"x": x}, {"w": w, "bias": bias, **values}, y=batch_norm(y, values))


@CONVOLUTIONS
@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("Relu", lambda x: np.maximum(x, 0)),
        ("Tanh", np.tanh),
        ("LeakyRelu", lambda x: np.maximum(x, x / 100)),
    ],
)
def test_nothing_folds_across_an_activation(channels, filters, groups, name, function):
    x, values = normal(1, channels, 5, 5), statistics(filters)
    w = normal(filters, channels // groups, 3, 3, seed=1) / channels
    start = [op("Conv", "x,w", "t", group=groups), op(name, "t", "a")]
    activated, factor = function(conv(x, w)), values["scale"][:, None, None]
    check([*start, batch_norm_node("a")], {"x": x}, {"w": w, **values}, y=batch_norm(activated, values))
    check([*start, op("Mul", "a,factor")], {"x": x}, {"w": w, "factor": factor}, y=activated * factor)
    check([*start, op("Add", "a,factor")], {"x": x}, {"w": w, "factor": factor}, y=activated + factor)


@pytest.mark.parametrize("reader", [*POOLS, "conv"])
@pytest.mark.parametrize(("mode", "value"), [("constant", 0), ("constant", 2), ("edge", 0), ("reflect", 0)])
def test_what_a_pad_adds_is_data_to_the_window_that_reads_it(reader, mode, value):
    x, w = -1 - np.abs(normal(1, 2, 6, 6)), normal(3, 2, 3, 3, seed=1) / 4
    fill = {"constant_values": value} if mode == "constant" else {}
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)], mode, **fill)
    constants = {"w": w, "pads": np.int64([0, 0, 1, 1] * 2), "value": np.float32(value)}
    if reader == "conv":
        node, y = op("Conv", "t,w"), conv(padded, w)
    else:
        node, y = pool_node(reader, "t", 3, 2), pool(padded, reader, 3, 2, 1, [0] * 4)
    check([op("Pad", "x,pads,value", "t", mode=mode), node], {"x": x}, constants, y=y)


@pytest.mark.parametrize("exposed", ["product", "biased", "scaled", "gate", "swished"])
def test_any_tensor_inside_a_fusion_may_be_an_output(exposed):
    x, w, bias = normal(2, 5), normal(5, 5, seed=1), normal(5, seed=2)
    nodes = [
        op("MatMul", "x,w", "product"),
        op("Add", "product,bias", "biased"),
        op("Mul", "biased,factor", "scaled"),
        op("Sigmoid", "scaled", "gate"),
        op("Mul", "biased,gate", "swished"),
        op("Add", "swished,x"),
    ]
    biased = x.astype(float) @ w + bias
    gate = 1 / (1 + np.exp(-1.5 * biased))
    inner = {"product": biased - bias, "biased": biased, "scaled": 1.5 * biased, "gate": gate}
    inner["swished"] = biased * gate
    constants = {"w": w, "bias": bias, "factor": np.float32(1.5)}
    check(nodes, {"x": x}, constants, y=biased * gate + x, **{exposed: inner[exposed]})


@pytest.mark.parametrize("overridden", ["w", "bias", *statistics(1)])
def test_a_fed_initializer_replaces_the_one_that_would_be_folded(overridden):
    x = normal(1, 2, 4, 4)
    defaults = {"w": normal(3, 2, 3, 3, seed=1) / 4, "bias": normal(3, seed=2), **statistics(3)}
    values = defaults | {overridden: defaults[overridden][::-1] + 1}
    y = batch_norm(conv(x, values["w"]) + values["bias"][:, None, None], values)
    nodes = [op("Conv", "x,w,bias", "t"), batch_norm_node("t")]
    check(nodes, {"x": x, overridden: values[overridden]}, defaults, y=y)


@pytest.mark.parametrize("sizes", [(7, 8), (2, 3), (6, 10), (1, 13)])
@pytest.mark.parametrize(
    ("mapping", "source"),
    [
        ("tf_half_pixel_for_nn", lambda i, old, new: (2 * i + 1) * old // (2 * new)),
        ("half_pixel", lambda i, old, new: np.maximum(((2 * i + 1) * old - new) // (2 * new), 0)),
        ("asymmetric", lambda i, old, new: i * old // new),
    ],
)
def test_nearest_resize_of_opset_11_rounds_each_mapping_down(sizes, mapping, source):
    x = normal(1, 2, 3, 5)
    rows, columns = (source(np.arange(new), old, new) for old, new in zip((3, 5), sizes, strict=True))
    node = op("Resize", "x,none,none,sizes", nearest_mode="floor", coordinate_transformation_mode=mapping)
    constants = {"none": normal(0), "sizes": np.int64([1, 2, *sizes])}
    check([node], {"x": x}, constants, opset=11, y=x[:, :, rows[:, None], columns])


@pytest.mark.parametrize("step", [-1, -2, -9, INT64.min])
@pytest.mark.parametrize("end", [INT64.min, INT64.min + 1, -8, -7, 0, -1])
def test_a_backward_slice_clamps_extreme_bounds(step, end):
    x = normal(3, 7)
    for start in (-1, INT64.max, 2):
        bounds = {"starts": [-1, start], "ends": [INT64.min, end], "axes": [0, -1], "steps": [-1, step]}
        constants = {name: np.int64(values) for name, values in bounds.items()}
        check([op("Slice", "x,starts,ends,axes,steps")], {"x": x}, constants, y=x[::-1, start:end:step])


@pytest.mark.parametrize("mode", ["reflect", "wrap", "edge"])
@pytest.mark.parametrize("pads", [(0, 3, 0, 0), (0, 0, 0, 8), (2, 4, 5, 3)])
def test_a_pad_may_be_wider_than_its_axis(mode, pads):
    x = normal(2, 3)
    y = np.pad(x, [pads[::2], pads[1::2]], mode)
    check([op("Pad", "x,pads", mode=mode)], {"x": x}, {"pads": np.int64(pads)}, y=y)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((0, 5), (5,)),
        ((5,), (5, 0)),
        ((0,), (0,)),
        ((3, 0), (0, 4)),
        ((0, 2, 5), (5, 3)),
        ((1, 2, 5), (0, 5, 3)),
        ((2, 0, 5), (5,)),
    ],
)
def test_products_of_empty_matrices_and_vectors(left, right):
    a, b = normal(*left), normal(*right)
    check([op("MatMul", "a,b")], {"a": a}, {"b": b}, y=a @ b)
    check([op("MatMul", "a,b")], {"a": a, "b": b}, {}, y=a @ b)


@pytest.mark.parametrize("axis", [None, 0, 2, 3, -1, -3])
@pytest.mark.parametrize("opset", [1, 11, 13])
def test_softmax_before_opset_13_spans_every_later_axis(axis, opset):
    x, attributes = normal(2, 3, 2, 4), {} if axis is None else {"axis": axis}
    first = (axis if axis is not None else 1 if opset < 13 else -1) % 4
    axes = tuple(range(first, 4)) if opset < 13 else first
    nodes = [op(name, "x", name.lower(), **attributes) for name in ("Softmax", "LogSoftmax", "Hardmax")]
    y, peaks = softmax(x, axes), np.float32(x == x.max(axes, keepdims=True))
    check(nodes, {"x": x}, {}, opset=opset, softmax=y, logsoftmax=np.log(y), hardmax=peaks)


@pytest.mark.parametrize("length", [3, 70])
@pytest.mark.parametrize("masking", ["Where", "Add"])
def test_a_row_that_is_masked_throughout_averages_the_values(length, masking):
    q, k, v = normal(3, 1, 2, length, 4)
    keep = np.tri(length, k=-1, dtype=bool)
    nodes = [
        op("Transpose", "k", "keys", perm=[0, 1, 3, 2]),
        op("MatMul", "q,keys", "product"),
        op("Div", "product,two", "scores"),
        op("Where", "keep,zero,lowest", "mask"),
        op(masking, "keep,scores,lowest" if masking == "Where" else "scores,mask", "masked"),
        op("Softmax", "masked", "weights"),
        op("MatMul", "weights,v"),
    ]
    y = softmax(np.where(keep, q @ k.swapaxes(2, 3) / 2, LOWEST), -1) @ v
    constants = {"two": np.float32(2), "zero": np.float32(0), "lowest": LOWEST}
    check(nodes, {"q": q, "k": k, "v": v, "keep": keep}, constants, y=y)
    check(nodes, {"q": q, "k": k, "v": v}, constants | {"keep": keep}, y=y)


SPELLED_OUT_NORM = [
    op("ReduceMean", "x,last", "mean"),
    op("Sub", "x,mean", "centred"),
    op("Mul", "centred,centred", "squares"),
    op("ReduceMean", "squares,last", "variance"),
    op("Add", "variance,epsilon", "padded"),
    op("Sqrt", "padded", "spread"),
    op("Div", "centred,spread"),
]


@pytest.mark.parametrize("width", [16, 256])
@pytest.mark.parametrize(
    "nodes",
    [
        [op("LayerNormalization", "x,row")],
        [op("InstanceNormalization", "x,ones,zeros")],
        [op("GroupNormalization", "x,ones,zeros", num_groups=3)],
        SPELLED_OUT_NORM,
    ],
    ids=["layer", "instance", "group", "spelled out"],
)
def test_a_large_mean_does_not_swamp_the_variance(width, nodes):
    """The sums are exact in float32, so only a one-pass variance goes wrong."""
    x = np.float32(4000 + np.random.default_rng(0).integers(-4, 5, (1, 3, width)))
    x[0, 0] = 3001
    centred = x - x.mean(-1, keepdims=True, dtype=float)
    constants = {"row": np.ones(width, np.float32), "ones": np.float32([1] * 3), "zeros": np.float32([0] * 3)}
    constants |= {"last": np.int64([-1]), "epsilon": np.float32(1e-5)}
    check(nodes, {"x": x}, constants, y=centred / np.sqrt(centred.var(-1, keepdims=True) + 1e-5))


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32, np.int64])
@pytest.mark.parametrize("fed", ["", "a", "ab"])
def test_integer_division_truncates_and_mod_takes_the_divisors_sign(dtype, fed):
    """Small integer constants also go through shape arithmetic, which has rules of its own."""
    top = int(np.iinfo(dtype).max)
    pairs = list(itertools.product([17, -17, -15, 0, top, top // 1024 + 2, -top], [5, -5, -2, top]))
    quotients = [abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1) for a, b in pairs]
    values = dict(zip("ab", np.array(pairs, dtype).T, strict=True))
    check(
        [op("Div", "a,b", "quotient"), op("Mod", "a,b", "modulus"), op("Mod", "a,b", "remainder", fmod=1)],
        {name: x for name, x in values.items() if name in fed},
        {name: x for name, x in values.items() if name not in fed},
        quotient=np.array(quotients, dtype),
        modulus=np.array([a % b for a, b in pairs], dtype),
        remainder=np.array([a - b * q for (a, b), q in zip(pairs, quotients, strict=True)], dtype),
    )
