"""The tuned functions of float32 against numpy's of float64, in units of the last place."""

import numpy as np
import pytest

import plait
from graphs import encode

FUNCTIONS = {
    "Acos": np.arccos, "Acosh": np.arccosh, "Asin": np.arcsin, "Asinh": np.arcsinh, "Atan": np.arctan,
    "Atanh": np.arctanh, "Cos": np.cos, "Cosh": np.cosh, "Log": np.log, "Sin": np.sin, "Sinh": np.sinh,
    "Tan": np.tan, "Tanh": np.tanh,
    "Elu": lambda x: np.where(x > 0, x, np.expm1(x)),
    "Mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
    "Softplus": lambda x: np.logaddexp(x, 0),
}  # fmt: skip
SPECIAL = np.float32([0, 1, 2, 3, 0.5, 1.5, 2.5, 0.49999997, 2**23 + 1, 1e-45, 89.4, 3.4e38, np.inf, np.nan])
EVERY_SCALE = np.arange(0, 0x7F800000, 20_011, dtype=np.uint32).view(np.float32)
QUARTER_TURNS = np.float32(np.arange(1, 700_000, 37) * np.pi / 2)
SIZES = np.concatenate([SPECIAL, EVERY_SCALE, QUARTER_TURNS, np.linspace(0, 4, 40_001, dtype=np.float32)])
X = np.concatenate([SIZES, -SIZES])


@pytest.fixture(params=["", "portable"], autouse=True)
def _target(request, monkeypatch):
    monkeypatch.setenv("PLAIT_SIMD", request.param)


def apply(operator, **inputs):
    declared = ", ".join(f"float[n] {name}" for name in inputs)
    model = plait.load(encode(f"({declared}) => (float[n] y) {{ y = {operator}({', '.join(inputs)}) }}"))
    return model.run(inputs)["y"]


def assert_within(units, found, exact):
    rounded = exact.astype(np.float32)
    is_finite = np.isfinite(rounded)
    np.testing.assert_array_equal(found[~is_finite], rounded[~is_finite])
    # A denormal result has few digits, and a later factor may magnify its error.
    unit = np.maximum(np.spacing(np.minimum(np.abs(rounded[is_finite]), np.float32(3e38))), 2.0**-143)
    assert np.max(np.abs(found[is_finite] - exact[is_finite]) / unit) <= units


@pytest.mark.parametrize("operator", FUNCTIONS)
@np.errstate(all="ignore")
def test_a_function_is_right_to_a_few_units_at_every_scale(operator):
    assert_within(8, apply(operator, x=X), FUNCTIONS[operator](X.astype(float)))


@pytest.mark.parametrize(
    ("operator", "function"), {"Floor": np.floor, "Ceil": np.ceil, "Round": np.rint}.items()
)
def test_rounding_is_exact_down_to_the_sign_of_zero(operator, function):
    x = X[~np.isnan(X)]
    np.testing.assert_array_equal(apply(operator, x=x).view(np.uint32), function(x).view(np.uint32))


@np.errstate(all="ignore")
def test_a_remainder_is_exact():
    a, b = (np.ravel(side) for side in np.meshgrid(X[::499], np.concatenate([SPECIAL, X[::701]])))
    np.testing.assert_array_equal(apply("Mod<fmod = 1>", a=a, b=b), np.fmod(a, b))


@np.errstate(all="ignore")
def test_a_power_is_rounded_almost_exactly():
    """So that whole powers of whole numbers are whole, and a Cast after them is right."""
    exponents = np.concatenate([SPECIAL, -SPECIAL, np.float32([7, 10, -12, 0.3, 1e-3, 5e4])])
    bases = np.concatenate([SPECIAL, -SPECIAL, X[::97], np.arange(-30, 30, dtype=np.float32)])
    a, b = (np.ravel(side) for side in np.meshgrid(bases, exponents))
    assert_within(0.51, apply("Pow", a=a, b=b), a.astype(float) ** b)
