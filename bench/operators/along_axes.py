"""Cases of reductions, norms, rankings and transforms."""

from collections.abc import Iterator

import numpy as np

from bench.operators.case import Array, Case, Fixed, below, case, ints, normal, uniform, weights

REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"


def tokens(n: int) -> Array:
    return normal(128 * n, 768)


def images(n: int) -> Array:
    return normal(n, 64, 56, 56)


def boxes(n: int) -> Array:
    corners = uniform(0, 600, n, 1000, 2)
    return np.concatenate([corners, corners + uniform(10, 200, n, 1000, 2)], axis=2)


def cases() -> Iterator[Case]:
    for kind in REDUCTIONS.split():
        yield case(f"Reduce{kind}, rows", lambda n: [uniform(0.9, 1.1, 128 * n, 768), ints(1)])
        yield case(f"Reduce{kind}, channels", lambda n: [uniform(0.9, 1.1, n, 64, 56, 56), ints(1)])
    for kind in ("Max", "Sum"):
        yield case(f"Reduce{kind}, all", lambda n: [uniform(0, 1, 200_000 * n)])
        yield case(f"Reduce{kind}, rows of 4", lambda n: [normal(30_000 * n, 4), ints(1)])
        yield case(f"Reduce{kind}, int64", lambda n: [below(99, 128 * n, 768), ints(1)])
    for operator in ("ArgMax", "ArgMin", "Hardmax", "Softmax", "LogSoftmax"):
        yield case(f"{operator}, a vocabulary", lambda n: [normal(4 * n, 32_000)], axis=1)
        yield case(f"{operator}, classes of pixels", lambda n: [normal(n, 21, 96, 96)], axis=1)
        yield case(f"{operator}, rows of 10", lambda n: [normal(10_000 * n, 10)], axis=1)
    for operator in ("CumSum", "CumProd"):
        yield case(f"{operator}, rows", lambda n: [uniform(0.9, 1.1, 128 * n, 768), Fixed(1)])
        yield case(f"{operator}, columns", lambda n: [uniform(0.9, 1.1, n, 128, 768), Fixed(1)])
    for operator in ("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool", "MeanVarianceNormalization"):
        yield case(operator, lambda n: [images(n)])
    for operator in ("HannWindow", "HammingWindow", "BlackmanWindow"):
        yield case(operator, lambda n: [np.array(1024 * n)])
    yield from [
        case("ReduceMean, batch and pixels", lambda n: [normal(8 * n, 32, 28, 28), ints(0, 2, 3)]),
        case("CumSum, int64", lambda n: [below(2, 32 * n, 512), Fixed(1)]),
        case("LogCumSumExp", lambda n: [tokens(n)], axis=1),
        case("TopK, 50 of a vocabulary", lambda n: [normal(4 * n, 32_000), ints(50)], outputs=2),
        case("TopK, 300 of many", lambda n: [normal(1, 24_000 * n), ints(300)], outputs=2),
        case("TopK, 2 of 8", lambda n: [normal(4096 * n, 8), ints(2)], outputs=2),
        case("TopK, a sort", lambda n: [normal(51_200 * n), ints(51_200 * n)], outputs=2),
        case("BatchNormalization", lambda n: [images(n), *(Fixed(uniform(1, 2, 64)) for _ in range(4))]),
        case("InstanceNormalization", lambda n: [images(n), weights(64), weights(64)]),
        case("GroupNormalization", lambda n: [images(n), weights(64), weights(64)], num_groups=32),
        case("LayerNormalization", lambda n: [tokens(n), weights(768), weights(768)]),
        case("RMSNormalization", lambda n: [tokens(n), weights(768)]),
        case("LpNormalization", lambda n: [tokens(n)]),
        case("LRN", lambda n: [images(n)], size=5),
        case("NegativeLogLikelihoodLoss", lambda n: [normal(512 * n, 1000), below(1000, 512 * n)]),
        case("SoftmaxCrossEntropyLoss", lambda n: [normal(128 * n, 1000), below(1000, 128 * n)]),
        case(
            "NonMaxSuppression",
            lambda n: [
                boxes(n),
                uniform(0, 1, n, 4, 1000),
                ints(100),
                Fixed(np.array([0.5], np.float32)),
                Fixed(np.array([0.3], np.float32)),
            ],
        ),
        case("Det", lambda n: [normal(2000 * n, 3, 3)]),
        case("DFT, rows", lambda n: [normal(64 * n, 1024, 2)]),
        case("DFT, a prime length", lambda n: [normal(16 * n, 509, 2)]),
        case("STFT, Whisper's", lambda n: [normal(1, 48_000 * n, 1), Fixed(160), Fixed(uniform(0, 1, 400))]),
        case("STFT, frames of 20", lambda n: [normal(1, 24_000 * n, 1), Fixed(5), Fixed(uniform(0, 1, 20))]),
        case(
            "MelWeightMatrix",
            lambda n: [
                np.array(80),
                np.array(512 * n),
                np.array(16_000),
                np.array(0, np.float32),
                np.array(8000, np.float32),
            ],
        ),
    ]
