"""A small model for each operator, with its attributes spelled out so that the fuzzer can change them."""

from collections.abc import Iterator
from typing import Any

import onnx
from onnx import helper, numpy_helper

from fuzz.building import Call, Leaf, c, op, variants, w, x
from fuzz.tabular_seeds import tabular_seeds

WINDOW: dict[str, Any] = {"strides": [1, 1], "pads": [1, 1, 1, 1], "dilations": [1, 1]}
SCALE, ZERO, SIGNED_ZERO = c(0.1, "f4"), c(3, "u1"), c(0, "i1")


def image(channels: int = 4, dtype: str = "f4") -> Leaf:
    return x(2, channels, 5, 6, dtype=dtype)


def elementwise() -> Iterator[Call]:
    for name in """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor HardSwish Identity IsInf
            IsNaN Log Mish Neg Reciprocal Relu Round Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Tan
            Tanh Gelu Log1p Expm1""".split():
        yield op(name, x(2, 3))
    for name in "Celu Elu HardSigmoid LeakyRelu Selu Swish ThresholdedRelu".split():
        yield op(name, x(2, 3), alpha=0.5)
    for name in "Add Sub Mul Div Pow Max Min PRelu Mean Sum".split():
        yield op(name, x(2, 4, 3), w(4, 1))
    for name in """Add Sub Mul Div Pow Mod Max Equal Less LessOrEqual Greater GreaterOrEqual BitwiseAnd
            BitwiseOr BitwiseXor""".split():
        yield op(name, x(3, dtype="i8"), c([2, 1, 5]))
    for name in ["And", "Or", "Xor"]:
        yield op(name, x(2, 3, dtype="?"), op("Not", w(3, dtype="?")))
    yield op("BitShift", op("BitwiseNot", x(3, dtype="u4")), w(3, dtype="u4"), direction="LEFT")
    yield op("Where", x(2, 1, dtype="?"), x(2, 3), w(3))
    yield op("Clip", x(2, 3), c(0, "f4"), c(6, "f4"))
    yield op("SwiGLU", x(2, 3), w(2, 3), alpha=0.5)
    yield op("GeGLU", x(2, 3), w(2, 3), approximate="tanh")
    yield op("GroupedMatMul", x(2, 3), w(2, 4, 3), c([[0], [1]]), w(2, 4), transB=1)
    yield op("LogCumSumExp", x(2, 3), axis=1)
    yield op("Cast", x(2, 3), to=7)
    yield op("BitCast", x(2, 3), to=6)
    yield op("CastLike", x(2, 3, dtype="i8"), w(1, dtype="f2"))


def movement() -> Iterator[Call]:
    data = x(2, 3, 4)
    yield op("Reshape", data, c([0, -1, 2]), allowzero=0)
    yield op("Flatten", data, axis=1)
    yield op("Squeeze", op("Unsqueeze", data, c([0, 2])), c([2]))
    yield op("Transpose", data, perm=[2, 0, 1])
    yield op("Expand", x(3, 1), c([2, 1, 4]))
    yield op("Tile", data, c([1, 2, 2]))
    yield op("Concat", data, w(2, 1, 4), data, axis=1)
    yield op("Split", data, c([1, 3]), axis=2, outputs=2)
    yield op("Split", data, axis=1, num_outputs=2, outputs=2)
    yield op("Slice", data, c([0, -1]), c([2, -9]), c([1, 2]), c([1, -2]))
    for mode in ["constant", "reflect", "edge", "wrap"]:
        yield op("Pad", image(), c([1, 0, 2, -1]), c(1, "f4"), c([2, 3]), mode=mode)
    yield op("CenterCropPad", data, c([5, 2]), axes=[1, 2])
    yield op("Gather", data, x(2, 2, dtype="i8"), axis=1)
    yield op("Gather", w(5, 4), x(2, dtype="i4"), axis=0)
    yield op("Gather", data, c(1), axis=1)
    yield op("GatherElements", data, w(2, 2, 4, dtype="i8"), axis=1)
    yield op("GatherND", data, w(2, 2, 1, dtype="i8"), batch_dims=1)
    yield op("ScatterElements", data, w(2, 2, 4, dtype="i8"), w(2, 2, 4), axis=1, reduction="add")
    yield op("ScatterND", data, w(5, 2, dtype="i8"), w(5, 4))
    yield op("TensorScatter", data, w(2, 1, 4), c([0, 2]), axis=1, mode="circular")
    yield op("ReverseSequence", data, c([3, 1]), batch_axis=0, time_axis=1)
    yield op("OneHot", x(2, 3, dtype="i8"), c(4), w(2), axis=1)
    yield op("Trilu", data, c(1), upper=0)
    yield op("DepthToSpace", image(8), blocksize=2, mode="CRD")
    yield op("SpaceToDepth", x(1, 3, 4, 6), blocksize=2)
    yield op("EyeLike", x(3, 4), k=1, dtype=6)
    yield op("Size", data)
    yield op("ConstantOfShape", op("Shape", data, start=0, end=2), value=numpy_helper.from_array(w(1).array))
    yield op("ConstantOfShape", c([2, 3]))
    yield op("Range", c(1), c(9), c(2))
    yield op("Range", c(1, "f4"), c(9, "f4"), c(2, "f4"))
    yield op("Add", op("Constant", value_floats=[1.0, 2.0]), op("Constant", value_float=2.0))


def reductions() -> Iterator[Call]:
    data = x(2, 3, 4)
    for name in "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare".split():
        yield op(f"Reduce{name}", data, c([1, 2]), keepdims=1, noop_with_empty_axes=0)
    for name in "ArgMax ArgMin Hardmax Softmax LogSoftmax LpNormalization".split():
        yield op(name, data, axis=-1)
    yield op("CumSum", data, c(1), exclusive=1, reverse=1)
    yield op("CumProd", data, c(2))
    yield op("TopK", data, c([2]), axis=2, largest=1, outputs=2)
    yield op("Unique", data, axis=1, sorted=0, outputs=4)
    yield op("Unique", data)
    yield op("NonZero", data)
    yield op("Compress", data, w(3, dtype="?"), axis=1)
    yield op("NonMaxSuppression", x(1, 5, 4), x(1, 2, 5), c(3), SCALE, SCALE, center_point_box=1)
    yield op("Det", x(2, 3, 3))
    yield op("NegativeLogLikelihoodLoss", data, w(2, 4, dtype="i8"), w(3), ignore_index=1)
    yield op("SoftmaxCrossEntropyLoss", data, w(2, 4, dtype="i8"), reduction="none", outputs=2)
    yield op("LayerNormalization", data, w(4), w(4), axis=-1, epsilon=1e-5)
    yield op("LayerNormalization", data, w(3, 4), axis=1, stash_type=1, outputs=3)
    yield op("RMSNormalization", data, w(4), axis=-1)
    yield op("BatchNormalization", image(), w(4), w(4), w(4), w(4), epsilon=1e-5)
    yield op("BatchNormalization", image(), w(4), w(4), w(4), w(4), training_mode=1, outputs=3)
    yield op("InstanceNormalization", image(), w(4), w(4))
    yield op("GroupNormalization", image(), w(4), w(4), num_groups=2)
    yield op("MeanVarianceNormalization", image(), axes=[0, 2, 3])
    yield op("LRN", image(), size=3, alpha=0.1)


def products() -> Iterator[Call]:
    yield op("MatMul", x(2, 7, 4), w(4, 17))
    yield op("MatMul", x(1, 4), w(4, 3))
    yield op("MatMul", x(2, 1, 3, 4), x(5, 4, 6))
    yield op("Gemm", x(3, 4), w(5, 4), w(5), alpha=1.0, beta=1.0, transA=0, transB=1)
    yield op("Einsum", x(2, 3, 4), w(4, 5), equation="...ij,jk->...ik")
    yield op("Einsum", x(3, 3), *(w(3) for _ in range(4)), equation="ii,i,j,k,j")
    for name, gates, outputs in [("RNN", 1, 2), ("GRU", 3, 2), ("LSTM", 4, 3)]:
        weights = w(2, gates * 2, 5), w(2, gates * 2, 2), w(2, gates * 4)
        state = [x(2, 3, 2)] if outputs == 2 else [x(2, 3, 2), w(2, 3, 2), w(2, 6)]
        lengths = c([4, 0, 2], "i4")
        yield op(name, x(4, 3, 5), *weights, lengths, *state, direction="bidirectional", outputs=outputs)
        yield op(name, x(4, 3, 5), w(1, gates * 2, 5), w(1, gates * 2, 2), hidden_size=2, layout=1, clip=9.0)
    yield op("GRU", x(4, 3, 5), w(1, 6, 5), w(1, 6, 2), linear_before_reset=1, activations=["Elu", "Affine"])
    heads, packed = x(2, 2, 3, 4), x(2, 3, 8)
    yield op("Attention", heads, x(2, 2, 5, 4), x(2, 2, 5, 6), w(3, 5), scale=0.5)
    yield op(
        "Attention", packed, packed, packed, None, heads, heads, q_num_heads=2, kv_num_heads=2, outputs=4
    )
    yield op("Attention", x(2, 4, 1, 4), heads, heads, None, None, None, c([3, 1]), is_causal=1, softcap=0.0)
    yield op("Attention", x(2, 4, 3, 4), heads, heads, w(3, 3), left_window_size=1, softcap=2.0)
    yield op("RotaryEmbedding", heads, w(5, 1), w(5, 1), w(2, 3, dtype="i8"), rotary_embedding_dim=2)
    yield op("RotaryEmbedding", packed, w(2, 3, 2), w(2, 3, 2), interleaved=1, num_heads=2)
    gates_in = w(2, 2, 4, 4), w(2, 3, 2), w(2, 3, 1)
    yield op("LinearAttention", packed, packed, packed, *gates_in, q_num_heads=2, kv_num_heads=2, outputs=2)
    yield op("CausalConvWithState", packed, w(3, 1, 4), w(3), w(2, 3, 3), activation="silu", outputs=2)


def windows() -> Iterator[Call]:
    yield op("Conv", image(), w(3, 4, 3, 3), w(3), group=1, **WINDOW)
    yield op("Conv", image(), w(4, 1, 3, 3), group=4, **WINDOW)
    yield op("Conv", image(18), w(6, 9, 2, 1), group=2, auto_pad="SAME_UPPER", strides=[2, 2])
    yield op("Conv", image(9), w(17, 9, 1, 1), strides=[1, 1], pads=[0, 0, 0, 0])
    yield op("Conv", x(1, 16, 24, 24), op("Expand", w(3, 3), c([16, 16, 3, 3])), **WINDOW)
    yield op("Conv", x(1, 2, 9), w(3, 2, 4), kernel_shape=[4], strides=[2], pads=[1, 2], dilations=[1])
    yield op("Conv", x(1, 2, 3, 3, 3), w(1, 2, 2, 2, 2), pads=[0] * 6)
    yield op("ConvTranspose", image(), w(4, 3, 3, 3), w(3), group=1, output_padding=[0, 0], **WINDOW)
    yield op("ConvTranspose", image(), w(4, 1, 2, 2), group=4, strides=[2, 2], output_shape=[10, 12])
    yield op(
        "DeformConv", image(), w(3, 4, 1, 1), x(2, 2, 7, 8), w(3), x(2, 1, 7, 8), offset_group=1, **WINDOW
    )
    for name in ["MaxPool", "AveragePool", "LpPool"]:
        yield op(name, image(), kernel_shape=[3, 2], ceil_mode=0, **WINDOW)
        yield op(name, x(1, 2, 7), kernel_shape=[3], strides=[2], auto_pad="SAME_LOWER")
        yield op(f"Global{name}", image())
    yield op("AveragePool", image(), kernel_shape=[3, 3], count_include_pad=1, **WINDOW)
    yield op("MaxPool", image(), kernel_shape=[2, 2], storage_order=1, outputs=2)
    yield op("MaxUnpool", x(1, 1, 2, 2), w(1, 1, 2, 2, dtype="i8"), kernel_shape=[2, 2], strides=[2, 2])
    yield op("MaxUnpool", x(1, 1, 2), w(1, 1, 2, dtype="i8"), c([1, 1, 5]), kernel_shape=[2], pads=[0, 0])
    yield op("Col2Im", x(1, 8, 20), c([3, 4]), c([2, 2]), **WINDOW)


def sampling() -> Iterator[Call]:
    for mode in ["nearest", "linear", "cubic"]:
        yield op("Resize", image(), None, c([1, 1, 2, 0.5], "f4"), mode=mode, antialias=0, exclude_outside=0)
        yield op("GridSample", image(), x(2, 3, 2, 2), mode=mode, padding_mode="reflection", align_corners=0)
    for mode in ["align_corners", "half_pixel_symmetric", "pytorch_half_pixel", "tf_crop_and_resize"]:
        lists = w(4), None, c([3, 9])
        yield op("Resize", image(), *lists, mode="linear", axes=[2, 3], coordinate_transformation_mode=mode)
    yield op(
        "Resize",
        x(3, 7),
        None,
        None,
        c([2, 4]),
        mode="cubic",
        keep_aspect_ratio_policy="not_larger",
        antialias=1,
    )
    yield op("AffineGrid", x(2, 2, 3), c([2, 1, 3, 4]), align_corners=1)
    bins: dict[str, Any] = {"output_height": 2, "output_width": 2, "sampling_ratio": 0, "spatial_scale": 4.0}
    yield op("RoiAlign", image(), c([[0, 0, 1, 1]], "f4"), c([1]), **bins)
    yield op("MaxRoiPool", image(), c([[1, 0, 0, 3, 4]], "f4"), pooled_shape=[2, 2], spatial_scale=1.0)
    yield op("DFT", x(2, 6, 1), c(5), c(1), onesided=1, inverse=0)
    yield op("STFT", x(2, 16, 1), c(3), w(4), c(4), onesided=1)
    for name in ["Hann", "Hamming", "Blackman"]:
        yield op(f"{name}Window", c(5), periodic=0)
    yield op("MelWeightMatrix", c(4), c(16), c(8000), c(0, "f4"), c(4000, "f4"))
    for name in ["RandomNormal", "RandomUniform"]:
        yield op(name, shape=[2, 3], seed=1.0, dtype=1)
        yield op(f"{name}Like", x(2, 3), seed=1.0)
    yield op("Bernoulli", x(2, 3), seed=1.0)
    yield op("Multinomial", x(2, 3), sample_size=4, seed=1.0)
    yield op("Dropout", x(2, 3), SCALE, c(True, "?"), seed=1, outputs=2)


def containers() -> Iterator[Call]:
    items = op("SplitToSequence", x(4, 3), c(2), axis=0)
    yield op("SplitToSequence", x(4, 3), c([1, 2]), axis=1)
    yield op("ConcatFromSequence", op("SplitToSequence", x(4, 3), keepdims=0, axis=1), axis=1, new_axis=1)
    yield op("SequenceAt", op("SequenceErase", items, c(0)), c(-1))
    yield op("SequenceLength", op("SequenceInsert", op("SequenceEmpty", dtype=1), x(2), c(0)))
    yield op("OptionalGetElement", op("Optional", op("SequenceConstruct", x(2), w(3))))
    yield op("OptionalHasElement", op("Optional", type=onnx.helper.make_tensor_type_proto(1, [2])))


def real(levels: Leaf | Call, zero: Leaf = ZERO) -> Call:
    return op("DequantizeLinear", levels, SCALE, zero)


def quantized() -> Iterator[Call]:
    rows, matrix = (x(2, 5, 8, dtype="u1"), SCALE, ZERO), (w(8, 3, dtype="i1"), SCALE, SIGNED_ZERO)
    pixels = image(dtype="u1"), SCALE, ZERO
    yield op("QuantizeLinear", x(2, 3), w(3), w(3, dtype="i1"), axis=1)
    yield op("DequantizeLinear", x(2, 4, dtype="i1"), w(2, 2), axis=1, block_size=2)
    yield op("DynamicQuantizeLinear", x(2, 3), outputs=3)
    yield op("MatMulInteger", rows[0], matrix[0], ZERO, w(3, dtype="i1"))
    yield op("MatMulInteger", rows[0], x(2, 8, 3, dtype="u1"))
    yield op("QLinearMatMul", *rows, *matrix, SCALE, ZERO)
    for groups in [1, 2, 4]:
        filters = w(4, 4 // groups, 3, 3, dtype="i1")
        yield op("ConvInteger", pixels[0], filters, ZERO, group=groups, **WINDOW)
        scaled = filters, w(4), w(4, dtype="i1"), SCALE, ZERO, w(4, dtype="i4")
        yield op("QLinearConv", *pixels, *scaled, group=groups, **WINDOW)
    kernel = op("DequantizeLinear", w(4, 4, 3, 3, dtype="i1"), w(4), axis=0)
    for result in [
        op("Relu", op("Conv", real(pixels[0]), kernel, w(4), **WINDOW)),
        op("Add", op("MatMul", real(rows[0]), real(matrix[0], SIGNED_ZERO)), w(3)),
        op("Gemm", real(x(5, 8, dtype="u1")), real(matrix[0], SIGNED_ZERO), w(3), transB=0),
        op("MaxPool", real(pixels[0]), kernel_shape=[2, 2], **WINDOW),
        op("Concat", real(rows[0]), real(x(2, 5, 8, dtype="u1")), axis=1),
        op("Add", real(rows[0]), real(x(2, 5, 8, dtype="u1"))),
        op("Gather", real(w(4, 3, dtype="u1")), x(2, dtype="i8")),
    ]:
        yield op("QuantizeLinear", result, SCALE, ZERO)
    for name in ["Add", "Mul"]:
        yield op(f"com.microsoft:QLinear{name}", *rows, *rows, SCALE, ZERO)
    for name in ["Sigmoid", "LeakyRelu", "GlobalAveragePool"]:
        yield op(f"com.microsoft:QLinear{name}", *pixels, SCALE, ZERO)
    yield op("com.microsoft:QLinearAveragePool", *pixels, SCALE, ZERO, kernel_shape=[2, 2])
    yield op("com.microsoft:QLinearSoftmax", *rows, SCALE, ZERO, opset=11, axis=1)
    yield op("com.microsoft:QLinearConcat", SCALE, ZERO, *rows, *rows, axis=1)
    yield op("com.microsoft:QGemm", x(5, 8, dtype="u1"), SCALE, ZERO, *matrix, w(3, dtype="i4"), SCALE, ZERO)
    yield op("com.microsoft:DynamicQuantizeMatMul", x(5, 8), *matrix, w(3))
    yield op("com.microsoft:MatMulIntegerToFloat", rows[0], matrix[0], SCALE, w(3), ZERO, None, w(3))


def microsoft() -> Iterator[Call]:
    steps, ids, past = x(2, 3, 4), x(2, 3, dtype="i4"), x(2, 2, 1, 2)
    yield op("com.microsoft:BiasGelu", op("com.microsoft:FastGelu", steps, w(4)), w(4))
    yield op("com.microsoft:QuickGelu", op("com.microsoft:Gelu", steps), alpha=1.5)
    yield op("com.microsoft:FusedMatMul", steps, steps, transB=1, transBatchA=0, alpha=0.5)
    yield op("com.microsoft:SkipLayerNormalization", steps, steps, w(4), w(4), w(4), outputs=4)
    tables = w(5, 4), w(5, 4), w(5, 4), w(4), w(4)
    yield op("com.microsoft:EmbedLayerNormalization", ids, ids, *tables, ids, outputs=3)
    yield op("com.microsoft:Attention", steps, w(4, 12), w(12), c([3, 2], "i4"), num_heads=2, outputs=2)
    yield op("com.microsoft:Attention", steps, w(4, 6), None, ids, num_heads=1, qkv_hidden_sizes=[2, 2, 2])
    rest = w(12), None, None, past, past
    yield op(
        "com.microsoft:MultiHeadAttention",
        steps,
        steps,
        steps,
        *rest,
        num_heads=2,
        unidirectional=1,
        outputs=3,
    )
    room, filled = x(2, 2, 5, 2), c([1], "i4")
    beams = None, None, None, room, room, filled, w(1, 2, 5, dtype="i4")
    yield op("com.microsoft:MultiHeadAttention", steps, steps, steps, *beams, num_heads=2, outputs=4)
    yield op("com.microsoft:MultiHeadAttention", x(2, 3, 2, 3, 2), num_heads=2)
    cache = None, w(2, 1, 5, 5, dtype="i4"), x(2, 2, 2, 5, 2), None, filled
    shared: dict[str, Any] = {"past_present_share_buffer": 1, "do_rotary": 1, "outputs": 2}
    yield op("com.microsoft:Attention", steps, w(4, 12), *cache, num_heads=2, **shared)
    yield op("com.microsoft:RelativePositionBias", w(8, 2), c(3), c(3), max_distance=9, is_bidirectional=1)


def language() -> Iterator[Call]:
    steps, angles = x(2, 3, 8), (w(9, 2), w(9, 2))
    yield op("SimplifiedLayerNormalization", steps, w(8), axis=-1, epsilon=1e-5)
    yield op("com.microsoft:SkipSimplifiedLayerNormalization", steps, steps, w(8), w(8), epsilon=1e-5)
    yield op("com.microsoft:RotaryEmbedding", steps, c([1]), *angles, interleaved=1)
    yield op("com.microsoft:RotaryEmbedding", x(2, 2, 3, 6), c([4]), *angles, rotary_embedding_dim=4)
    blocks = w(3, 2, 8, dtype="u1"), w(3, 2)
    sizes: dict[str, Any] = {"K": 20, "N": 3, "bits": 4, "block_size": 16}
    yield op("com.microsoft:MatMulNBits", x(2, 20), *blocks, w(3, 1, dtype="u1"), None, w(3), **sizes)
    yield op("com.microsoft:MatMulNBits", x(2, 5, 20), *blocks, accuracy_level=4, **sizes)
    table = w(3, 16, dtype="u1"), x(2, 2, dtype="i8"), w(3, 2)
    yield op("com.microsoft:GatherBlockQuantized", *table, bits=4, block_size=16, quantize_axis=1)
    past, lengths = x(2, 1, 2, 4), (c([4, 3], "i4"), c(5, "i4"))
    heads: dict[str, Any] = {"num_heads": 2, "kv_num_heads": 1, "outputs": 3}
    packed = x(2, 3, 16), None, None, past, past
    yield op("com.microsoft:GroupQueryAttention", *packed, *lengths, *angles, do_rotary=1, **heads)
    rest = None, None, None, w(1, 1, 3, 5), w(2)
    apart = steps, x(2, 3, 4), x(2, 3, 4), past, past
    yield op(
        "com.microsoft:GroupQueryAttention",
        *apart,
        *lengths,
        *rest,
        softcap=2.0,
        local_window_size=2,
        **heads,
    )
    norms = *[None] * 7, w(4), w(4)
    yield op(
        "com.microsoft:GroupQueryAttention", *apart, *lengths, *norms, qk_output=2, **heads | {"outputs": 4}
    )


def packed_weights() -> Iterator[Call]:
    def narrow(element_type: int, *shape: int) -> Leaf:
        return Leaf(w(*shape, dtype="u1").array.astype(helper.tensor_dtype_to_np_dtype(element_type)))

    for kind in [onnx.TensorProto.INT4, onnx.TensorProto.UINT2]:
        columns = op(
            "DequantizeLinear", narrow(kind, 21, 3), w(2, 3), narrow(kind, 2, 3), axis=0, block_size=16
        )
        yield op("MatMul", x(2, 21), columns)
    table = narrow(onnx.TensorProto.UINT4, 3, 32)
    rows = op("DequantizeLinear", table, w(3), axis=0)
    yield op("Gemm", op("Gather", rows, x(2, dtype="i8")), rows, w(3), transB=1, alpha=0.5)
    blocks: dict[str, Any] = {"block_size": 16, "gather_axis": 0, "quantize_axis": 1}
    yield op("com.microsoft:GatherBlockQuantized", table, x(2, dtype="i8"), w(3, 2), **blocks)


def mixtures() -> Iterator[Call]:
    routed = x(2, 3, 16), x(6, 3)
    floats = w(3, 4, 16), w(3, 4), w(3, 16, 4), w(3, 16), w(3, 4, 16)
    yield op("com.microsoft:MoE", *routed, *floats, k=2, activation_type="silu", use_sparse_mixer=1)
    gated: dict[str, Any] = {"k": 2, "activation_type": "swiglu", "swiglu_fusion": 1, "swiglu_limit": 7.0}
    first, second = w(3, 32, 8, dtype="u1"), w(3, 16, 8, dtype="u1")
    by_row = first, w(3, 32), w(3, 32), second, w(3, 16), None, None, None, None, w(3, 16, dtype="u1")
    yield op("com.microsoft:QMoE", *routed, *by_row, None, None, x(6, 3), expert_weight_bits=4, **gated)
    by_block = first, w(3, 32, 1), None, second, w(3, 16, 1), None, None, None, None, w(3, 32, 1, dtype="u1")
    yield op(
        "com.microsoft:QMoE",
        *routed,
        *by_block,
        block_size=16,
        accuracy_level=4,
        normalize_routing_weights=1,
        **gated,
    )


def fusions() -> Iterator[Call]:
    pixels, steps = image(), x(2, 3, 4)
    padded = op("Conv", op("Pad", pixels, c([0, 0, 1, 1, 0, 0, 1, 1])), w(4, 4, 3, 3))
    yield op("Relu", op("Add", op("BatchNormalization", padded, w(4), w(4), w(4), w(4)), pixels))
    yield op("Conv", op("Relu", op("BatchNormalization", pixels, w(4), w(4), w(4), w(4))), w(3, 4, 1, 1))
    yield op("Conv", op("Mul", padded, op("Sigmoid", op("GlobalAveragePool", padded))), w(3, 4, 1, 1))
    yield op(
        "Concat", op("Concat", padded, pixels, axis=1), op("Add", op("Mul", padded, w(4, 1, 1)), w(1)), axis=1
    )
    yield op("Mul", padded, op("HardSigmoid", padded, alpha=1 / 6, beta=0.5))
    yield op("Gelu", op("Add", op("Add", op("MatMul", steps, w(4, 4)), w(4)), steps))
    table = w(5, 4)
    yield op("MatMul", op("Gather", table, x(3, dtype="i8")), op("Transpose", table, perm=[1, 0]))
    yield op(
        "Softmax", op("MatMul", op("Gather", w(5, 4, dtype="f2"), x(3, dtype="i8")), w(4, 2, dtype="f2"))
    )
    sizes = op("Div", op("Mul", op("Shape", steps), c([2, 1, 1])), op("Mod", c([1, 1, 7]), c(5)))
    yield op("Reshape", op("Transpose", op("Reshape", steps, sizes), perm=[1, 0, 2]), c([-1]))
    yield op(
        "Slice",
        op("Expand", op("Slice", op("Transpose", steps), c([1]), c([2])), c([5, 1, 1])),
        c([1]),
        c([9]),
    )


def old_forms() -> Iterator[tuple[Call, int]]:
    data = x(2, 3, 4)
    yield op("Add", data, w(3), broadcast=1, axis=1), 6
    yield op("PRelu", data, w(3)), 6
    yield op("Reshape", data, shape=[6, -1]), 4
    yield op("Slice", data, starts=[1], ends=[3], axes=[2]), 9
    yield op("TopK", data, k=2, outputs=2), 9
    yield op("Pad", op("Clip", data, min=0.0, max=1.0), pads=[0, 1, 0, 0, 1, 2], value=1.0), 10
    yield op("Scatter", data, w(1, 3, 4, dtype="i8"), w(1, 3, 4)), 10
    yield op("Upsample", image(), scales=[1.0, 1.0, 2.0, 2.0], mode="nearest"), 7
    yield op("Resize", image(), c([1, 1, 0.5, 2], "f4")), 10
    yield op("BatchNormalization", data, *(w(3, 4) for _ in range(4)), spatial=0), 7
    yield op("Softmax", op("Unsqueeze", op("ReduceMean", data, axes=[1]), axes=[0]), axis=1), 11
    yield op("Split", data, split=[1, 2], axis=1, outputs=2), 11
    yield op("Dropout", data, ratio=0.5, outputs=2), 9
    yield op("GroupNormalization", image(), w(2), w(2), num_groups=2), 18
    yield op("DFT", x(2, 4, 2), axis=1), 17


def operator_seeds() -> Iterator[onnx.ModelProto]:
    for family in (
        elementwise,
        movement,
        reductions,
        products,
        windows,
        sampling,
        containers,
        quantized,
        microsoft,
        language,
        packed_weights,
        mixtures,
        fusions,
    ):
        for result in family():
            yield from variants(result)
    for result, opset in old_forms():
        yield from variants(result, opset)
    yield from tabular_seeds()
