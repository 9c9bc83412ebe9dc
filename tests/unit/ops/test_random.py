"""Random operators: their distributions, their seeds, and that no two runs share a draw."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx import TensorProto
from peer import Case
from single_node import WAYS, check, check_refused, floats, noise

import plait

COUNT = 40_000
# Six standard errors of a mean of draws whose deviation is 1.
MARGIN = 6 / COUNT**0.5
LIKE = np.zeros(COUNT, np.float32)

CASES = {
    "RandomUniform": ([], {"shape": [64]}),
    "RandomNormal": ([], {"shape": [64]}),
    "RandomUniformLike": ([noise(64)], {}),
    "RandomNormalLike": ([noise(64)], {}),
    "Bernoulli": ([np.full(64, 0.5)], {}),
    "Multinomial": ([np.zeros((2, 9), np.float32)], {"sample_size": 32}),
    "Dropout": ([noise(64), np.float32(0.5), True], {}),
}


def model_of(op, seed=None):
    """All its inputs are constants, so it would be folded if it could be."""
    inputs, attributes = CASES[op]
    seeded = {} if seed is None else {"seed": seed if op == "Dropout" else float(seed)}
    return Case(op, inputs, **attributes, **seeded).build(fed_count=0)[0]


def draw(model):
    return model.run({})["out0"].tobytes()


@pytest.mark.parametrize(("op", "inputs"), [("RandomUniform", []), ("RandomUniformLike", [LIKE])])
def test_uniform_draws_fill_their_range_evenly(op, inputs):
    shape = {} if inputs else {"shape": [COUNT]}
    (y,) = Case(op, inputs, low=-2.0, high=6.0, **shape).run()
    assert (y.dtype, y.shape) == (np.float32, (COUNT,))
    assert -2 <= y.min() < y.max() <= 6
    np.testing.assert_allclose(np.histogram(y, 8, (-2, 6))[0] / COUNT, 1 / 8, atol=MARGIN / 3)


@pytest.mark.parametrize(("op", "inputs"), [("RandomNormal", []), ("RandomNormalLike", [np.int8(LIKE)])])
def test_normal_draws_have_the_normal_distribution(op, inputs):
    shape = {} if inputs else {"shape": [COUNT]}
    (y,) = Case(op, inputs, mean=3.0, scale=2.0, dtype=TensorProto.DOUBLE, **shape).run()
    assert y.dtype == np.float64
    below = [(y < 3 + 2 * deviations).mean() for deviations in (-2, -1, 0, 1, 2)]
    np.testing.assert_allclose(below, [0.02275, 0.15866, 0.5, 0.84134, 0.97725], atol=MARGIN / 2)


def test_bernoulli_gives_ones_with_the_given_probability():
    (y,) = Case("Bernoulli", [np.tile(floats(0, 0.2, 1), (COUNT, 1))], dtype=TensorProto.BOOL).run()
    assert y.dtype == bool
    assert (y[:, 0].sum(), y[:, 2].sum()) == (0, COUNT)
    assert y[:, 1].mean() == pytest.approx(0.2, abs=MARGIN / 2)


def test_multinomial_follows_the_softmax_of_each_row():
    scores = np.float32([[1000, 1000 + np.log(3), -np.inf], [-np.inf, -np.inf, 0]])
    (y,) = Case("Multinomial", [scores], sample_size=COUNT).run()
    assert (y.dtype, set(y[0]), set(y[1])) == (np.int32, {0, 1}, {2})
    assert y[0].mean() == pytest.approx(0.75, abs=MARGIN / 2)


@pytest.mark.parametrize("way", WAYS)
def test_training_dropout_scales_what_it_keeps(way):
    x = noise(COUNT)
    y, mask = Case("Dropout", [x, np.float32(0.75), True], 2).run(way)
    np.testing.assert_array_equal(y, np.where(mask, 4 * x, 0), strict=True)
    assert mask.mean() == pytest.approx(0.25, abs=MARGIN / 2)
    np.testing.assert_array_equal(Case("Dropout", [x, np.float32(0.75), False]).run(way)[0], x)


@pytest.mark.parametrize("op", CASES)
def test_without_a_seed_every_run_of_every_load_differs(op):
    models = [plait.load(model_of(op)) for _ in range(2)]
    assert len({draw(model) for model in models * 2}) == 4


@pytest.mark.parametrize("op", CASES)
def test_a_seed_fixes_the_series_of_runs(op):
    def series(seed, **options):
        model = plait.load(model_of(op, seed), **options)
        return [draw(model) for _ in range(3)]

    assert series(7) == series(7) == series(7, optimize=False)
    assert len({*series(7), *series(8), *series(-7)}) == 9


def test_threads_share_out_the_series_of_a_seed():
    alone, shared = (plait.load(model_of("RandomNormal", 1)) for _ in range(2))
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(draw, [shared] * 200)) == sorted(draw(alone) for _ in range(200))


FORKING = """
import os, sys, plait
model = plait.load(sys.stdin.buffer.read())
model.run({})
for _ in range(2):
    os.fork()
os.write(1, model.run({})["out0"].tobytes().hex().encode() + b"\\n")
"""


def test_forked_workers_do_not_repeat_each_other():
    command = [sys.executable, "-c", FORKING]
    done = subprocess.run(
        command, input=model_of("RandomUniform"), capture_output=True, check=True, timeout=60
    )
    assert len(set(done.stdout.split())) == 4


def test_empty_draws():
    check("RandomNormal", [], noise(2, 0), shape=[2, 0])
    check("Multinomial", [noise(0, 3)], np.zeros((0, 1), np.int32))


def test_refusals():
    check_refused("RandomUniformLike", [np.int32([1])], "floating-point")
    check_refused("RandomUniform", [], "negative size", shape=[-1])
    check_refused("Multinomial", [np.float32([[0, np.nan]])], "no distribution")
    check_refused("Multinomial", [noise(1, 0)], "no distribution")
