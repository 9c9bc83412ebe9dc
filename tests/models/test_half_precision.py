"""float16 and bfloat16 models are computed in float32, and still round where that decides something."""

import gc

import ml_dtypes
import numpy as np
import pytest

import plait
from graphs import encode, normal, relative_error
from steps import count_kernels

pytestmark = pytest.mark.parametrize(
    ("half", "name", "number"), [(np.float16, "float16", 10), (ml_dtypes.bfloat16, "bfloat16", 16)]
)


def run(model, **inputs):
    return plait.load(model).run(inputs)["y"]


def assert_same_values(found, expected):
    """Bit for bit, except that any NaN will do for another."""
    assert found.dtype == expected.dtype
    with np.errstate(invalid="ignore"):
        is_nan = np.isnan(expected)
        np.testing.assert_array_equal(np.isnan(found), is_nan)
    assert found[~is_nan].tobytes() == expected[~is_nan].tobytes()


def test_every_value_widens_exactly(half, name, number):
    x = np.arange(2**16 + 3).astype(np.uint16).view(half)
    model = encode(f"({name}[n] x) => (float[n] y) {{ y = Cast<to = 1>(x) }}")
    assert_same_values(run(model, x=x), x.astype(np.float32))
    assert count_kernels(plait.load(model), {"x": x}) == {"cast": 1}


def test_narrowing_rounds_to_nearest_even_around_every_value(half, name, number):
    exact = np.arange(2**16).astype(np.uint16).view(half).astype(np.float32)
    model = encode(f"(float[n, m] x) => ({name}[n, m] y) {{ y = Cast<to = {number}>(x) }}")
    with np.errstate(all="ignore"):
        ties = np.float32((np.float64(exact) + np.roll(exact, -1)) / 2)
        scattered = np.random.default_rng(0).integers(0, 2**32, 2**16, np.uint32).view(np.float32)
        limits = np.resize(np.float32([65519.996, 65520, 65536, 3.39e38, 3.4e38]), 2**16)
        x = np.stack(
            [exact, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), scattered, limits]
        )
        assert_same_values(run(model, x=x), x.astype(half))


def test_a_network_runs_on_the_tuned_kernels(half, name, number):
    weights = {"w": normal(16, 24) / 4, "b": normal(24), "root": np.sqrt(2), "one": 1, "a_half": 0.5}
    weights = {key: np.asarray(value).astype(half) for key, value in weights.items()}
    graph = """(T[n, 16] x) => (T[n, 24] y) {
        product = MatMul(x, w)  z = Add(product, b)
        scaled = Div(z, root)  curve = Erf(scaled)  gate = Add(curve, one)  twice = Mul(z, gate)
        gelu = Mul(twice, a_half)  y = Softmax(gelu)
    }"""
    model, x = plait.load(encode(graph.replace("T[", f"{name}["), **weights)), normal(5, 16).astype(half)
    assert count_kernels(model, {"x": x}) == {"cast": 2, "dense": 1, "softmax": 1}

    doubles = {key: np.float64(value) for key, value in weights.items()} | {"root": np.sqrt(2)}
    exact = run(encode(graph.replace("T[", "double["), **doubles), x=np.float64(x))
    found = model.run({"x": x})["y"]
    assert found.dtype == half
    assert relative_error(np.float64(found), exact) < float(ml_dtypes.finfo(half).eps) / 2


def test_a_cast_in_the_file_rounds(half, name, number):
    x = normal(100)
    graph = f"""(float[n] x) => (float[n] y) {{
        narrow = Cast<to = {number}>(x)  negated = Neg(narrow)  wide = Cast<to = 1>(negated)  y = Add(x, wide)
    }}"""
    np.testing.assert_array_equal(run(encode(graph), x=x), x - np.float32(x.astype(half)))


@pytest.mark.parametrize(
    ("reader", "result", "expected"),
    [("Equal(sum, x)", "bool", True), ("Floor(sum)", "T", 4), ("Cast<to = 6>(sum)", "int32", 4)],
)
def test_a_result_is_rounded_before_it_decides_something(half, name, number, reader, result, expected):
    graph = f"({name}[n] x) => ({result.replace('T', name)}[n] y) {{ sum = Add(x, little)  y = {reader} }}"
    assert run(encode(graph, little=np.array(-1e-4, half)), x=np.array([4], half)).tolist() == [expected]


def test_weights_are_held_once_and_stay_narrow(half, name, number):
    table, w = normal(16384, 256).astype(half), normal(256, 8192).astype(half)

    graph = f"(int64[n] ids) => ({name}[n, 8192] y) {{ rows = Gather(table, ids)  y = MatMul(rows, w) }}"

    def load(**weights):
        gc.collect()
        before = plait.memory()["cpu"].live
        model = plait.load(encode(graph, **weights))
        return model, plait.memory()["cpu"].live - before

    # Packed weights lie in blocks that have room for four times as many, which is never touched.
    model, held = load(table=table, w=w)
    assert held == pytest.approx(table.nbytes + 4 * w.nbytes, rel=0.01)
    found = np.float32(model.run({"ids": np.int64([7, -1])})["y"])
    assert relative_error(found, np.float32(table[[7, -1]]) @ np.float32(w)) < ml_dtypes.finfo(half).eps
