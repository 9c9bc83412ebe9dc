"""Cases of element-wise operators, mostly on the 128 by 768 activations of a BERT layer."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.typing import DTypeLike
from onnx import TensorProto

from bench.operators.case import Array, Case, Fixed, below, case, normal, uniform, weights

ANYWHERE = """
Abs Asinh Atan Ceil Celu Cos Cosh Dropout Elu Erf Exp Expm1 Floor Gelu HardSigmoid HardSwish Identity IsInf
IsNaN LeakyRelu Mish Neg Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Swish Tan
Tanh ThresholdedRelu
"""
DOMAINS = {
    "Acos": (-1, 1),
    "Asin": (-1, 1),
    "Atanh": (-0.99, 0.99),
    "Acosh": (1, 9),
    "Log": (0.01, 9),
    "Log1p": (0, 9),
    "Sqrt": (0, 9),
}
COMPARISONS = ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")


def operands(
    n: int, count: int = 1, low: float = -3, high: float = 3, dtype: DTypeLike = np.float32
) -> list[Array]:
    return [uniform(low, high, 128 * n, 768, dtype=dtype) for _ in range(count)]


def flags(n: int, count: int) -> list[Array]:
    return [below(2, 128 * n, 768, dtype=bool) for _ in range(count)]


def cases() -> Iterator[Case]:
    for operator in ANYWHERE.split():
        yield case(operator, operands)
    for operator, (low, high) in DOMAINS.items():
        yield case(operator, partial(operands, low=low, high=high))
    for operator in ("Add", "Sub", "Mul", "Div", "Max", "Min", *COMPARISONS):
        for dtype in (np.float32, np.int64):
            yield case(
                f"{operator}, {dtype.__name__}", partial(operands, count=2, low=1, high=99, dtype=dtype)
            )
    for other in (np.float64, np.float16, np.int32):
        yield case(f"Add, {other.__name__}", partial(operands, count=2, dtype=other))
    for operator in ("And", "Or", "Xor"):
        yield case(operator, partial(flags, count=2))
    for operator in ("BitwiseAnd", "BitwiseOr", "BitwiseXor", "Mod"):
        yield case(operator, partial(operands, count=2, low=1, high=999, dtype=np.int32))
    for source, target in (
        ("FLOAT", "INT64"),
        ("INT64", "FLOAT"),
        ("FLOAT", "INT32"),
        ("UINT8", "FLOAT"),
        ("FLOAT", "UINT8"),
        ("BOOL", "FLOAT"),
        ("FLOAT", "FLOAT16"),
        ("FLOAT16", "FLOAT"),
        ("INT64", "INT32"),
    ):
        inputs = partial(
            operands,
            low=0,
            high=99,
            dtype=source.lower().replace("float16", "half").replace("float", "single"),
        )
        yield case(f"Cast, {source.lower()} to {target.lower()}", inputs, to=getattr(TensorProto, target))
    yield from [
        case("Add, a bias", lambda n: [normal(128 * n, 768), weights(768)]),
        case("Add, by channel", lambda n: [normal(n, 64, 56, 56), normal(1, 64, 1, 1)]),
        case("Add, rows of 3", lambda n: [normal(50_000 * n, 3), normal(3)]),
        case(
            "Add, transposed",
            lambda n: [normal(300 * n, 300), normal(300, 300 * n)],
            text="t = Transpose(x1) y0 = Add(x0, t)",
        ),
        case("Sub, all pairs", lambda n: [normal(300 * n, 1, 4), normal(1, 100, 4)]),
        case("BitCast", operands, to=TensorProto.INT32),
        case("BitShift", partial(operands, count=2, low=0, high=16, dtype=np.uint32), direction="RIGHT"),
        case("BitwiseNot", partial(operands, dtype=np.int32)),
        case("CastLike", lambda n: [*operands(n), normal(1, dtype=np.float64)]),
        case("Clip", lambda n: [*operands(n), Fixed(np.float32(0)), Fixed(np.float32(1))]),
        case("Clip, int64", lambda n: [below(99, 128 * n, 768), Fixed(5), Fixed(50)]),
        case("Exp, float64", partial(operands, dtype=np.float64)),
        case("GeGLU", partial(operands, count=2)),
        case("SwiGLU", partial(operands, count=2)),
        case("Mean", partial(operands, count=3)),
        case("Sum", partial(operands, count=3)),
        case("Mod, float32", partial(operands, count=2, low=1, high=99), fmod=1),
        case("Not", partial(flags, count=1)),
        case("Pow", partial(operands, count=2, low=0.1, high=3)),
        case("Pow, cubes", lambda n: [*operands(n), Fixed(np.float32(3))]),
        case("Pow, roots", lambda n: [*operands(n, low=0), Fixed(np.float32(0.5))]),
        case("PRelu", lambda n: [normal(n, 64, 56, 56), weights(64, 1, 1)]),
        case("Where", lambda n: [*flags(n, 1), *operands(n, 2)]),
        case(
            "Where, a mask",
            lambda n: [
                below(2, n, 1, 128, 128, dtype=bool),
                normal(n, 12, 128, 128),
                Fixed(np.float32(-1e9)),
            ],
        ),
        case(
            "Sin, in a snake activation",
            lambda n: [normal(1, 128, 1000 * n), Fixed(uniform(1, 2, 128, 1)), Fixed(np.float32(2))],
            text="a = Mul(x0, x1) b = Sin(a) c = Pow(b, x2) d = Div(c, x1) y0 = Add(x0, d)",
        ),
    ]
