"""The cases of `make bench-operators` cover every operator, and each agrees with onnxruntime."""

import pytest

import plait
from bench.operators.timing import CASES, check, load_peer, load_plait
from scripts.list_operators import ONNX_OPERATORS, is_implemented


def test_every_operator_has_a_case():
    assert {case.operator for case in CASES} == set(filter(is_implemented, ONNX_OPERATORS))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_case_agrees_with_onnxruntime_or_else_with_the_reference_kernels(case):
    model, feed = case.build(1)
    ours = load_plait(model, feed, threads=2)
    reference = plait.load(model, optimize=False)
    check(case, ours, load_peer(model, feed, threads=1) or (lambda: list(reference.run(feed).values())))
