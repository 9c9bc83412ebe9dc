"""Cases of products, windows, sampling, attention, recurrence and quantisation."""

from collections.abc import Iterator

import numpy as np

from bench.operators.along_axes import images, tokens
from bench.operators.case import Array, Case, Fixed, Input, below, case, ints, normal, uniform, weights

LEVELS = [Fixed(np.float32(0.05)), Fixed(np.uint8(128))]
WEIGHT_LEVELS = [Fixed(np.float32(0.001)), Fixed(np.int8(0))]


def volumes(n: int) -> Array:
    return normal(n, 32, 8, 28, 28)


def heads(n: int) -> list[Array]:
    return [normal(n, 12, 128, 64) for _ in range(3)]


def some_bytes(*shape: int) -> Array:
    return below(256, *shape, dtype=np.uint8)


def byte_weights(*shape: int) -> Fixed:
    """Of 7 bits, since onnxruntime's sums can saturate with 8."""
    return Fixed((below(127, *shape) - 63).astype(np.int8))


def regions(n: int) -> Array:
    corners = uniform(0, 30, 50 * n, 2)
    return np.concatenate([corners, corners + uniform(4, 24, 50 * n, 2)], axis=1)


def recurrent(n: int, gates: int) -> list[Input]:
    return [
        normal(64 * n, 1, 256),
        Fixed(normal(1, gates * 256, 256) / 32),
        Fixed(normal(1, gates * 256, 256) / 32),
    ]


def products() -> list[Case]:
    return [
        case("MatMul, by weights", lambda n: [tokens(n), weights(768, 768)]),
        case("MatMul, of heads", lambda n: [normal(n, 12, 128, 64), normal(n, 12, 64, 128)]),
        case("MatMul, a row by a matrix", lambda n: [normal(1, 768), normal(768, 768 * n)]),
        case("MatMul, a matrix by a vector", lambda n: [normal(768 * n, 768), normal(768)]),
        case("MatMul, 4 by 4", lambda n: [normal(2000 * n, 4, 4), normal(2000 * n, 4, 4)]),
        case("MatMul, float64", lambda n: [normal(128 * n, 256, dtype=float), normal(256, 256, dtype=float)]),
        case("MatMul, int64", lambda n: [below(9, 128 * n, 64), below(9, 64, 64)]),
        case("Gemm", lambda n: [tokens(n), weights(768, 768), weights(768)], transB=1),
        case(
            "Gemm, float64",
            lambda n: [
                normal(128 * n, 256, dtype=float),
                Fixed(normal(256, 256, dtype=float)),
                Fixed(normal(256, dtype=float)),
            ],
            transB=1,
        ),
        case("GroupedMatMul", lambda n: [normal(128 * n, 256), weights(8, 256, 256), below(8, 128 * n, 2)]),
        case(
            "Einsum, Mask2Former's masks",
            lambda n: [normal(n, 100, 256), normal(n, 256, 32, 32)],
            equation="bqc,bchw->bqhw",
        ),
        case(
            "Einsum, attention's scores",
            lambda n: [normal(n, 128, 12, 64), normal(n, 128, 12, 64)],
            equation="bqhd,bkhd->bhqk",
        ),
        case(
            "Einsum, three operands",
            lambda n: [normal(128 * n, 64), normal(64, 16, 64), normal(128 * n, 64)],
            equation="bi,ioj,bj->bo",
        ),
        case("Einsum, dot products", lambda n: [tokens(n), tokens(n)], equation="bi,bi->b"),
        case("Einsum, an outer product", lambda n: [normal(1024 * n), normal(64)], equation="i,j->ij"),
        case("Attention", heads),
        case("Attention, causal", heads, is_causal=1),
        case(
            "Softmax, in attention that masks queries",
            lambda n: [*heads(n), below(9, n, 1, 128, 1) > 0, Fixed(np.float32(-1e9))],
            text="k = Transpose<perm = [0, 1, 3, 2]>(x1) s = MatMul(x0, k)"
            " m = Where(x3, s, x4) p = Softmax(m) y0 = MatMul(p, x2)",
        ),
        case(
            "LinearAttention",
            lambda n: [normal(n, 64, 256) / 8 for _ in range(3)],
            outputs=2,
            q_num_heads=4,
            kv_num_heads=4,
            update_rule="linear",
        ),
        case(
            "RotaryEmbedding", lambda n: [heads(n)[0], weights(128, 32), weights(128, 32), below(128, n, 128)]
        ),
        case("RNN", lambda n: recurrent(n, 1), hidden_size=256),
        case("GRU", lambda n: recurrent(n, 3), hidden_size=256),
        case("LSTM", lambda n: recurrent(n, 4), hidden_size=256),
    ]


def windows() -> list[Case]:
    pools = ("MaxPool", "AveragePool", "LpPool")
    return [
        case("Conv", lambda n: [images(n), weights(64, 64, 3, 3), weights(64)], pads=[1] * 4),
        case("Conv, depthwise", lambda n: [images(n), weights(64, 1, 3, 3)], pads=[1] * 4, group=64),
        case(
            "Conv, of sound",
            lambda n: [normal(1, 128, 500 * n), weights(128, 128, 7)],
            pads=[9, 9],
            dilations=[3],
        ),
        case("Conv, computed weights", lambda n: [images(n), normal(64, 64, 3, 3)], pads=[1] * 4),
        case("Conv, 3-D", lambda n: [volumes(n), weights(32, 32, 3, 3, 3), weights(32)], pads=[1] * 6),
        case("ConvTranspose", lambda n: [images(n), weights(64, 32, 4, 4)], strides=[2, 2], pads=[1] * 4),
        case(
            "ConvTranspose, computed weights",
            lambda n: [normal(1, 256, 200 * n), normal(256, 128, 16)],
            strides=[8],
            pads=[4, 4],
        ),
        case("ConvTranspose, 3-D", lambda n: [volumes(n), weights(32, 16, 2, 2, 2)], strides=[2] * 3),
        case("CausalConvWithState", lambda n: [normal(n, 768, 128), weights(768, 1, 4)], outputs=2),
        case(
            "DeformConv",
            lambda n: [normal(n, 64, 28, 28), weights(64, 64, 3, 3), normal(n, 18, 28, 28)],
            pads=[1] * 4,
        ),
        *(
            case(pool, lambda n: [images(n)], kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
            for pool in pools
        ),
        *(
            case(f"{pool}, 3-D", lambda n: [volumes(n)], kernel_shape=[2] * 3, strides=[2] * 3)
            for pool in pools[:2]
        ),
        *(
            case(f"{pool}, long", lambda n: [normal(1, 1, 16_000 * n)], kernel_shape=[400])
            for pool in pools[:2]
        ),
        case("MaxPool, with indices", lambda n: [images(n)], outputs=2, kernel_shape=[2, 2], strides=[2, 2]),
        case(
            "MaxUnpool",
            lambda n: [images(n), 4 * np.arange(n * 64 * 56 * 56).reshape(n, 64, 56, 56)],
            kernel_shape=[2, 2],
            strides=[2, 2],
        ),
        case("Col2Im", lambda n: [normal(n, 32 * 9, 28 * 28), ints(28, 28), ints(3, 3)], pads=[1] * 4),
    ]


def sampling() -> list[Case]:
    doubled = Fixed(np.array([1, 1, 2, 2], np.float32))
    return [
        *(
            case(f"Resize, {mode}", lambda n: [images(n), None, doubled], mode=mode)
            for mode in ("nearest", "linear", "cubic")
        ),
        case(
            "Resize, 3-D",
            lambda n: [normal(n, 8, 8, 28, 28), None, Fixed(np.array([1, 1, 2, 2, 2], np.float32))],
            mode="linear",
        ),
        case("Upsample", lambda n: [images(n), doubled], opset=9),
        case("GridSample, features", lambda n: [normal(8 * n, 32, 40, 40), uniform(-1, 1, 8 * n, 300, 4, 2)]),
        case("GridSample, RGB", lambda n: [normal(n, 3, 128, 128), uniform(-1, 1, n, 128, 128, 2)]),
        case("AffineGrid", lambda n: [normal(n, 2, 3), ints(n, 3, 128, 128)]),
        case(
            "RoiAlign",
            lambda n: [images(1), regions(n), np.zeros(50 * n, np.int64)],
            output_height=7,
            output_width=7,
            sampling_ratio=2,
        ),
        case("MaxRoiPool", lambda n: [images(1), np.pad(regions(n), [(0, 0), (1, 0)])], pooled_shape=[7, 7]),
    ]


def quantised() -> list[Case]:
    return [
        case("QuantizeLinear", lambda n: [tokens(n), *LEVELS]),
        case("DequantizeLinear", lambda n: [some_bytes(128 * n, 768), *LEVELS]),
        case("DynamicQuantizeLinear", lambda n: [tokens(n)], outputs=3),
        case("MatMulInteger", lambda n: [some_bytes(128 * n, 768), byte_weights(768, 768), LEVELS[1]]),
        case(
            "QLinearMatMul",
            lambda n: [some_bytes(128 * n, 768), *LEVELS, byte_weights(768, 768), *WEIGHT_LEVELS, *LEVELS],
        ),
        case("ConvInteger", lambda n: [some_bytes(n, 64, 28, 28), byte_weights(64, 64, 3, 3), LEVELS[1]]),
        case(
            "QLinearConv",
            lambda n: [
                some_bytes(n, 64, 28, 28),
                *LEVELS,
                byte_weights(64, 64, 3, 3),
                *WEIGHT_LEVELS,
                *LEVELS,
            ],
        ),
    ]


def cases() -> Iterator[Case]:
    yield from (*products(), *windows(), *sampling(), *quantised())
