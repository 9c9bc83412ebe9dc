"""A device's partitions on both sides of nodes that only the CPU runs."""

import numpy as np
import pytest

import plait
from graphs import encode, normal

MODEL = encode(
    """(float[m, n] x, bool negate) => (float[m, n] y, int64[2, k] places) {
        [before] a = Relu(x)
        [choose] b = If(negate) <
            then_branch = negated () => (float[m, n] t) { [inner] t = Neg(a) },
            else_branch = kept () => (float[m, n] e) { e = Identity(a) }
        >
        [find] places = NonZero(a)
        [after] y = Relu(b)
    }"""
)


@pytest.mark.parametrize("negate", [False, True])
def test_control_flow_and_selections_run_between_partitions(example, negate):
    with pytest.warns(RuntimeWarning, match="control flow") as caught:
        model = plait.load(MODEL, device="example")
    assert len(caught) == 1
    devices = {each.node: each.device for each in model.placement()}
    assert [devices[node] for node in ("before", "choose", "inner", "find")] == [
        "example",
        "cpu",
        "cpu",
        "cpu",
    ]

    x = normal(3, 7)
    feeds = {"x": x, "negate": np.array(negate)}
    for outputs in (model.run(feeds), model.run_async(feeds).result()):
        np.testing.assert_array_equal(outputs["y"], np.maximum(x, 0) * (not negate))
        np.testing.assert_array_equal(outputs["places"], np.nonzero(x > 0))
