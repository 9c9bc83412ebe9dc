"""Cases of operators that move, pick or make elements, and of sequences and control flow."""

from collections.abc import Iterator

import numpy as np
from onnx import TensorProto

from bench.operators.along_axes import images, tokens
from bench.operators.case import Array, Case, Fixed, below, case, ints, normal, uniform, weights

SPLIT = "s = SplitToSequence(x0) "
JOIN = " y0 = ConcatFromSequence<axis = 0>(t)"


def places(n: int) -> Array:
    """For each of 128 tokens, another order of its 768 values."""
    return np.argsort(tokens(n), axis=1)


def moves() -> list[Case]:
    return [
        case("Concat", lambda n: [images(n), images(n)], axis=1),
        case("Concat, columns", lambda n: [normal(25_000 * n, 1) for _ in range(4)], axis=1),
        case("Split", lambda n: [tokens(n)], outputs=3, axis=1, num_outputs=3),
        case("Slice", lambda n: [images(n), ints(4, 4), ints(52, 52), ints(2, 3)]),
        case("Slice, every other", lambda n: [images(n), ints(0, 0), ints(56, 56), ints(2, 3), ints(2, 2)]),
        case("Transpose, heads", lambda n: [normal(n, 128, 12, 64)], perm=[0, 2, 1, 3]),
        case("Transpose, to channels last", lambda n: [images(n)], perm=[0, 2, 3, 1]),
        case("Transpose, from RGB", lambda n: [normal(n, 224, 224, 3)], perm=[0, 3, 1, 2]),
        case("Transpose, int64", lambda n: [below(9, 256 * n, 256)]),
        case("Reshape", lambda n: [tokens(n), ints(-1, 12, 64)]),
        case("Flatten", lambda n: [images(n)]),
        case("Squeeze", lambda n: [normal(1, 128 * n, 768), ints(0)]),
        case("Unsqueeze", lambda n: [tokens(n), ints(0)]),
        case("Expand", lambda n: [normal(n, 1, 1, 128), ints(n, 12, 128, 128)]),
        case("Tile", lambda n: [normal(32 * n, 192), ints(4, 4)]),
        case("Pad", lambda n: [images(n), ints(0, 0, 1, 1, 0, 0, 1, 1)]),
        case("Pad, reflected", lambda n: [images(n), ints(0, 0, 3, 3, 0, 0, 3, 3)], mode="reflect"),
        case("CenterCropPad", lambda n: [images(n), ints(48, 60)], axes=[2, 3]),
        case("DepthToSpace", lambda n: [images(n)], blocksize=2, mode="CRD"),
        case("SpaceToDepth", lambda n: [images(n)], blocksize=2),
        case("Trilu", lambda n: [normal(n, 320, 320)]),
        case("ReverseSequence", lambda n: [normal(64, 8 * n, 256), below(64, 8 * n) + 1]),
        case("TensorScatter", lambda n: [normal(n, 8, 256, 64), normal(n, 8, 1, 64), below(256, n)]),
    ]


def picks() -> list[Case]:
    return [
        case("Gather, embeddings", lambda n: [weights(8000, 768), below(8000, 128 * n)]),
        case("Gather, columns", lambda n: [tokens(n), below(768, 384)], axis=1),
        case("GatherElements", lambda n: [tokens(n), places(n)], axis=1),
        case("GatherND", lambda n: [normal(256, 256, 16), below(256, 6000 * n, 2)]),
        case("Scatter", lambda n: [tokens(n), places(n), tokens(n)], opset=10, axis=1),
        case("ScatterElements", lambda n: [tokens(n), places(n), tokens(n)], axis=1),
        case(
            "ScatterElements, sums",
            lambda n: [tokens(n), below(768, 128 * n, 768), tokens(n)],
            axis=1,
            reduction="add",
        ),
        case("ScatterND", lambda n: [tokens(n), np.arange(0, 128 * n, 2)[:, None], normal(64 * n, 768)]),
        case("OneHot", lambda n: [below(100, 1000 * n), Fixed(100), Fixed(np.array([0, 1], np.float32))]),
        case("Compress", lambda n: [normal(8400 * n, 16), below(2, 8400 * n, dtype=bool)], axis=0),
        case("NonZero", lambda n: [below(10, 128 * n, 768) == 0]),
        case("Unique", lambda n: [below(5000, 20_000 * n)], outputs=4),
    ]


def makers() -> list[Case]:
    return [
        case("Constant", lambda n: [tokens(n)], text="c = Constant<value_float = 2.0>() y0 = Mul(x0, c)"),
        case("ConstantOfShape", lambda n: [np.array([128 * n, 768])]),
        case("EyeLike", lambda n: [normal(320 * n, 320)]),
        case("Range", lambda n: [np.array(0), np.array(50_000 * n), np.array(1)]),
        case("Shape", lambda n: [tokens(n)]),
        case("Size", lambda n: [tokens(n)]),
        case("Bernoulli", lambda n: [uniform(0, 1, 128 * n, 768)]),
        case("Multinomial", lambda n: [normal(n, 32_000)]),
        case(
            "RandomNormal",
            lambda n: [normal(n, 1, 1)],
            text="r = RandomNormal<shape = [128, 768]>() y0 = Add(x0, r)",
        ),
        case(
            "RandomUniform",
            lambda n: [normal(n, 1, 1)],
            text="r = RandomUniform<shape = [128, 768]>() y0 = Add(x0, r)",
        ),
        case("RandomNormalLike", lambda n: [tokens(n)]),
        case("RandomUniformLike", lambda n: [tokens(n)], dtype=TensorProto.FLOAT),
    ]


def control() -> list[Case]:
    texts = {
        "SplitToSequence": "t = SplitToSequence(x0)" + JOIN,
        "ConcatFromSequence": SPLIT + "y0 = ConcatFromSequence<axis = 1>(s)",
        "SequenceConstruct": "t = SequenceConstruct(x0, x0)" + JOIN,
        "SequenceEmpty": "s = SequenceEmpty() t = SequenceInsert(s, x0)" + JOIN,
        "SequenceErase": SPLIT + "t = SequenceErase(s)" + JOIN,
        "SequenceAt": SPLIT + "i = Constant<value_int = 5>() y0 = SequenceAt(s, i)",
        "SequenceLength": SPLIT + "y0 = SequenceLength(s)",
        "SequenceMap": SPLIT + "t = SequenceMap<body = g (float[1, 768] a) => (float[1, 768] b) "
        "{ b = Relu(a) }>(s)" + JOIN,
        "Optional": "o = Optional(x0) y0 = OptionalGetElement(o)",
        "OptionalGetElement": "y0 = OptionalGetElement(x0)",
        "OptionalHasElement": "o = Optional(x0) y0 = OptionalHasElement(o)",
        "Scan": "y0 = Scan<num_scan_inputs = 1, body = g (float[768] a) => (float[768] b)"
        " { b = Relu(a) }>(x0)",
    }
    return [
        *(case(operator, lambda n: [tokens(n)], text=text) for operator, text in texts.items()),
        case(
            "If",
            lambda n: [np.array(True), tokens(n)],
            text="y0 = If<then_branch = t () => (a) { a = Relu(x1) },"
            " else_branch = e () => (b) { b = Neg(x1) }>(x0)",
        ),
        case(
            "Loop",
            lambda n: [np.array(100 * n), Fixed(True), normal(768)],
            text="y0 = Loop<body = g (int64 i, bool c, float[768] a) => (bool d, float[768] b)"
            " { d = Identity(c) b = Tanh(a) }>(x0, x1, x2)",
        ),
        case(
            "SequenceInsert, in a Loop",
            lambda n: [np.array(500 * n), Fixed(True), normal(16)],
            text="s = SequenceEmpty()"
            " t = Loop<body = g (int64 i, bool c, seq(float[16]) a) => (bool d, seq(float[16]) b)"
            " { d = Identity(c) b = SequenceInsert(a, x2) }>(x0, x1, s)" + JOIN,
        ),
    ]


def cases() -> Iterator[Case]:
    yield from (*moves(), *picks(), *makers(), *control())
