"""The native sampler, on a model whose logits are always the same."""

import numpy as np
import pytest

import plait
from graphs import encode

LOGITS = np.array([0.5, 2, -1, 1, -np.inf, 1.5, 0], np.float32)


def generate(count, logits=LOGITS, prompt=(4,), **sampling):
    model = encode(
        """(int64[b, s] input_ids, float[b, p, 1] past) => (float[b, s, ?] logits, float[b, t, 1] present) {
            numbers = Cast<to = 1>(input_ids)
            column = Unsqueeze(numbers, last)
            present = Concat<axis = 1>(past, column)
            zeros = Sub(column, column)
            logits = Add(zeros, row)
        }""",
        last=np.array([2]),
        row=logits,
    )
    generation = plait._core.Generator(plait.load(model)._native, 10**4).start(
        list(prompt), max_tokens=count, **sampling
    )
    return list(iter(generation.next, None))


@pytest.mark.parametrize(
    ("sampling", "kept"),
    [
        ({"temperature": 1}, [0, 1, 2, 3, 5, 6]),
        ({"temperature": 0.5}, [0, 1, 2, 3, 5, 6]),
        ({"temperature": 3, "top_k": 3}, [1, 3, 5]),
        # The likeliest have 0.42, 0.25 and 0.15 of all, and 0.62 and 0.38 of two.
        ({"temperature": 1, "top_p": 0.7}, [1, 3, 5]),
        ({"temperature": 1, "top_p": 0.6, "top_k": 2}, [1]),
        ({"temperature": 1, "top_p": 0}, [1]),
        ({"temperature": 1, "min_p": 0.2}, [0, 1, 3, 5]),
        ({"temperature": 1e-300}, [1]),
    ],
)
def test_tokens_come_as_often_as_their_probability(sampling, kept):
    count = 3000
    weights = np.zeros(len(LOGITS))
    weights[kept] = np.exp((LOGITS[kept].astype(np.float64) - 2) / sampling["temperature"])
    expected = weights / weights.sum() * count
    found = np.bincount(generate(count, seed=1, **sampling), minlength=len(LOGITS))
    assert (abs(found - expected) <= 4 * np.sqrt(expected)).all()


def test_a_token_is_penalised_once_however_often_it_occurred():
    assert generate(5, repetition_penalty=2.5) == [1, 5, 3, 1, 1]
    assert generate(2, np.float32([-1, -1.5]), prompt=[0, 0], repetition_penalty=2) == [1, 0]


def test_the_first_of_the_likeliest_is_found_anywhere():
    for position in (0, 63, 64, 199):
        logits = np.full(201, -3, np.float32)
        logits[[position, 200]] = -2
        assert generate(1, logits) == [position]


def test_without_a_seed_each_generation_differs():
    assert generate(100, temperature=1) != generate(100, temperature=1)


def test_nan_is_an_error_and_not_a_token():
    logits = np.zeros(200, np.float32)
    logits[70] = np.nan
    with pytest.raises(plait.ModelError, match="NaN as the logit of token 70"):
        generate(1, logits)
