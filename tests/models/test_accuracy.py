"""Tuned kernels keep what a plain loop in float64 would: local errors, denormal numbers and long sums."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import plait
from graphs import encode, normal
from steps import count_kernels

TINY = np.float32(1e-45)


@pytest.fixture(scope="module", params=["cpu", "opencl"])
def device(request, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PLAIT_CACHE_DIR", str(tmp_path_factory.mktemp("programs")))
        yield request.param


def load(body, feeds, weights, **options):
    declared = ", ".join(f"float[{', '.join('?' * x.ndim)}] {name}" for name, x in feeds.items())
    return plait.load(encode(f"({declared}) => (y) {{ {body} }}", **weights), **options)


def run(body, feeds, weights=None, **options):
    return load(body, feeds, weights or {}, **options).run(feeds)["y"]


def convolve(x, w):
    windows = sliding_window_view(np.pad(x.astype(float), [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))
    return np.einsum("ncyxij,fcij->nfyx", windows, w.astype(float), optimize=True)


CONV = "y = Conv<pads = [1, 1, 1, 1]>(x, w)"


@pytest.mark.parametrize("odd", [-9999, 1e12, 1e30, np.inf, np.nan])
@pytest.mark.parametrize(("channels", "size"), [(64, 30), (300, 14)])
def test_an_odd_pixel_disturbs_no_output_of_winograd_whose_window_misses_it(odd, channels, size, monkeypatch):
    monkeypatch.setenv("PLAIT_SIMD", "+plain")  # a matrix unit may take the convolution itself
    x, w = normal(2, channels, size, size), normal(40, channels, 3, 3, seed=1) / 24
    clean = x.copy()
    spots = np.zeros((2, 1, size, size), np.float32)
    for y, across in [(0, 0), (5, 3), (7, 8), (size - 1, size - 2)]:
        x[1, y, y, across], spots[1, 0, y, across] = odd, 1
    model = load(CONV, {"x": x}, {"w": w})
    assert count_kernels(model, {"x": x})["conv.winograd"] == 1
    found, expected = model.run({"x": x})["y"], convolve(clean, w)
    is_far = np.broadcast_to(convolve(spots, np.ones((1, 1, 3, 3))) == 0, found.shape)
    np.testing.assert_allclose(found[is_far], expected[is_far], atol=5e-5)
    assert np.isfinite(found[~is_far]).all() == np.isfinite(odd)
    np.testing.assert_array_equal(found[0], model.run({"x": clean})["y"][0])
    np.testing.assert_array_equal(found, load(CONV, {"x": x}, {"w": w}, threads=1).run({"x": x})["y"])


@pytest.mark.parametrize("scale", [1, 1e-25, 1e25])
def test_the_holes_of_a_mask_stay_exactly_zero_through_winograd(scale):
    keep = np.kron(normal(2, 1, 7, 7) > 0, np.ones((5, 5), np.float32))[:, :, 1:, 2:]
    x, w = np.repeat(keep * np.float32(scale), 64, 1), np.ones((64, 64, 3, 3), np.float32)
    body = "c = Conv<pads = [1, 1, 1, 1]>(x, w) s = Add(c, x) y = Abs(s)"
    np.testing.assert_allclose(run(body, {"x": x}, {"w": w}), convolve(x, w) + x, rtol=1e-4, atol=0)


@pytest.mark.parametrize("seed", range(4))
def test_winograds_error_is_relative_to_each_window_whatever_the_magnitudes(seed):
    sizes = 10 ** (normal(1, 1, 9, 9, seed=seed) * (seed + 1) / 2)
    x = normal(1, 64, 27, 27) * np.kron(sizes, np.ones((3, 3), np.float32))
    w = normal(32, 64, 3, 3, seed=1)
    error = np.abs(run(CONV, {"x": x}, {"w": w}) - convolve(x, w))
    assert (error / np.sqrt(convolve(x.astype(float) ** 2, np.ones((1, 64, 3, 3))))).max() < 1e-4


@pytest.mark.parametrize(
    "body",
    [
        "s = Add(x, tiny)",
        "s = Max(x, tiny)",
        "s = Clip(x, tiny)",
        "t = Add(x, tiny) m = Mul(t, one) s = Relu(m)",
        "t = Add(x, tiny) s = MaxPool<kernel_shape = [1, 2], pads = [0, 1, 0, 0]>(t)",
        "p = MatMul(x, matrix) s = Add(p, tiny)",
        "p = MatMul(x, matrix) s = Clip(p, tiny)",
        "p = Conv(x, filter) s = Add(p, tiny)",
        "t = Mul(tiny, one) s = Add(x, t)",
    ],
)
def test_the_logarithm_of_zero_plus_a_denormal_is_finite(body, device):
    weights = {"tiny": TINY, "one": np.float32(1), "matrix": normal(4, 4), "filter": normal(2, 2, 1, 1)}
    y = run(f"{body} y = Log(s)", {"x": np.zeros((1, 2, 3, 4), np.float32)}, weights, device=device)
    np.testing.assert_allclose(y, np.log(float(TINY)), rtol=1e-6)


@pytest.mark.parametrize("op", ["Exp", "Sigmoid", "Softmax"])
@pytest.mark.parametrize("before", ["p = Identity(x)", "p = MatMul(x, eye)"])
def test_an_exponential_reaches_the_denormal_numbers(op, before):
    x = np.float32([[0, -80, -88, -90, -100, -103, -104, -110, -1e4, -3e38]])
    exact = np.exp(x.astype(float))
    expected = exact / {"Exp": 1, "Sigmoid": 1 + exact, "Softmax": exact.sum()}[op]
    y = run(f"{before} y = {op}(p)", {"x": x}, {"eye": np.eye(10, dtype=np.float32)})
    np.testing.assert_allclose(y, expected, rtol=2e-6, atol=float(TINY))


def test_float64_keeps_its_denormals():
    model = plait.load(encode("(double[2, 2] x) => (y) { y = MatMul(x, w) }", w=np.eye(2)))
    x = np.full((2, 2), 5e-324)
    np.testing.assert_array_equal(model.run({"x": x})["y"], x)


LENGTH = 1 << 20


@pytest.mark.parametrize(
    ("body", "shape", "weights", "expected"),
    [
        ("t = Transpose(x) y = MatMul(x, t)", (7, LENGTH), None, 0.01 * LENGTH),
        ("p = MatMul(x, w) q = Add(p, one) y = Relu(q)", (1, LENGTH), (LENGTH, 40), 0.1 * LENGTH + 1),
        ("p = MatMul(x, w) y = Add(p, one)", (9, LENGTH), (LENGTH, 3), 0.1 * LENGTH + 1),
        ("y = Conv(x, w)", (1, 16, 256, 257), (2, 16, 256, 256), 0.1 * LENGTH),
        ("y = Conv<group = 2>(x, w)", (1, 2, LENGTH), (2, 1, LENGTH), 0.1 * LENGTH),
        ("y = AveragePool<kernel_shape = [1024, 1024]>(x)", (1, 2, 1024, 1025), None, 0.1),
        ("y = ReduceMean(x)", (4 * LENGTH,), None, 0.1),
    ],
    ids=["gram", "one row", "nine rows", "conv", "depthwise", "pool", "mean"],
)
def test_a_sum_of_a_million_equal_terms_does_not_drift(body, shape, weights, expected, device):
    constants = {"one": np.float32(1), "w": np.ones(weights or 1, np.float32)}
    y = run(body, {"x": np.full(shape, 0.1, np.float32)}, constants, device=device)
    np.testing.assert_allclose(y, expected, rtol=5e-5)


@pytest.mark.parametrize("queries", [1, 5])
def test_attention_over_a_million_keys_does_not_drift(queries, device):
    feeds = {"q": np.zeros((queries, 2), np.float32), "k": normal(2, LENGTH + 3)}
    feeds["v"] = np.full((LENGTH + 3, 4), 0.1, np.float32)
    y = run("s = MatMul(q, k) p = Softmax(s) y = MatMul(p, v)", feeds, device=device)
    np.testing.assert_allclose(y, 0.1, rtol=5e-5)


def test_a_row_of_a_deep_product_has_the_same_bits_in_any_batch():
    x, weights = normal(50, 10_000), {"w": normal(10_000, 70, seed=1)}
    whole = run("y = MatMul(x, w)", {"x": x}, weights)
    for rows in [1, 2, 5]:
        np.testing.assert_array_equal(run("y = MatMul(x, w)", {"x": x[:rows]}, weights), whole[:rows])
