"""Tree ensembles: every mode, NaN and threshold goes the way that a plain walk in Python takes."""

import operator

import numpy as np
import pytest
from onnx import numpy_helper
from peer import Case, draws

import plait
from fuzz.tabular_seeds import NODES, votes

TESTS = [operator.le, operator.lt, operator.ge, operator.gt, operator.eq, operator.ne]
MEMBER = len(TESTS)
# Some of these lie between two float32 values, or beyond them all.
EDGES = [
    0.0,
    -0.0,
    0.1,
    float(np.float32(0.1)),
    1.0,
    -1.0,
    1 + 1e-12,
    1e-45,
    1e-300,
    3e38,
    1e39,
    -1e39,
    np.inf,
    -np.inf,
    np.nan,
]


def ml(op, inputs, outputs=1, **attributes):
    return Case(op, inputs, outputs, domain="ai.onnx.ml", **attributes)


def random_ensemble(random, count, targets):
    """Children have higher numbers, and parents and trees share them."""

    def child(node):
        if node + 1 < count and random.random() < 0.8:
            return int(random.integers(node + 1, min(node + 6, count))), 0
        return int(random.integers(count)), 1

    yes, no = ([child(node) for node in range(count)] for _ in range(2))
    modes = random.integers(MEMBER + 1, size=count)
    members = [
        list(random.choice(EDGES[:-1], random.integers(5))) if mode == MEMBER else None for mode in modes
    ]
    lists = {
        "nodes_featureids": random.integers(3, size=count),
        "nodes_missing_value_tracks_true": random.integers(2, size=count),
        "nodes_truenodeids": [node for node, _ in yes],
        "nodes_trueleafs": [leaf for _, leaf in yes],
        "nodes_falsenodeids": [node for node, _ in no],
        "nodes_falseleafs": [leaf for _, leaf in no],
        "tree_roots": random.integers(count, size=random.choice([1, 5, 11, 300], p=[0.3, 0.3, 0.3, 0.1])),
        "leaf_targetids": random.integers(targets, size=count),
    }
    tensors = {
        "nodes_modes": modes.astype(np.uint8),
        "nodes_splits": random.choice(EDGES, count),
        "leaf_weights": random.integers(-99, 99, count).astype(float),
        "membership_values": np.array([x for each in members if each is not None for x in [*each, np.nan]]),
    }
    return {name: list(map(int, values)) for name, values in lists.items()}, tensors, members


def leaves_of(row, lists, tensors, members):
    for node in lists["tree_roots"]:
        at, is_leaf = node, False
        while not is_leaf:
            value, mode = float(row[lists["nodes_featureids"][at]]), tensors["nodes_modes"][at]
            passes = (
                value in members[at] if mode == MEMBER else TESTS[mode](value, tensors["nodes_splits"][at])
            )
            side = (
                "true"
                if passes or (np.isnan(value) and lists["nodes_missing_value_tracks_true"][at])
                else "false"
            )
            at, is_leaf = lists[f"nodes_{side}nodeids"][at], lists[f"nodes_{side}leafs"][at]
        yield at


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("simd", ["", "portable"])
def test_random_ensembles_give_the_sums_of_a_plain_walk(dtype, simd, monkeypatch):
    monkeypatch.setenv("PLAIT_SIMD", simd)
    random = np.random.default_rng(0)
    for _ in range(60):
        targets = int(random.integers(1, 4))
        lists, tensors, members = random_ensemble(random, int(random.choice([1, 5, 30, 200])), targets)
        with np.errstate(over="ignore"):
            x = random.choice(EDGES, (random.choice([1, 7, 9, 64, 133]), 3)).astype(dtype)
            x = np.where(
                random.random(x.shape) < 0.7,
                x,
                np.nextafter(x, random.choice([-np.inf, np.inf], x.shape).astype(dtype)),
            )
        expected = np.zeros((len(x), targets), dtype)
        for row, scores in zip(x, expected, strict=True):
            for leaf in leaves_of(row, lists, tensors, members):
                scores[lists["leaf_targetids"][leaf]] += tensors["leaf_weights"][leaf]
        packed = {name: numpy_helper.from_array(values) for name, values in tensors.items()}
        ml("TreeEnsemble", [x], n_targets=targets, **lists, **packed).check(expected)


@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO"])
@pytest.mark.parametrize(
    ("labels", "targets", "weights"),
    [
        ([4, 5, 6], [0, 1, 2], [0.25, 0.5, 1.0]),
        ([0, 1], [0, 0, 0], [0.25, 0.75, 1.0]),
        ([0, 1], [0, 0, 0], [-0.25, 0.25, 1.0]),
    ],
)
def test_a_classifier_gives_the_labels_and_scores_of_onnxruntime(transform, labels, targets, weights):
    x = np.float32([[0, 1], [0, 0], [1, 0], [np.nan, 1]])
    attributes = NODES | votes("class", targets) | {"class_weights": weights, "post_transform": transform}
    case = ml("TreeEnsembleClassifier", [x], 2, classlabels_int64s=labels, ml_opset=3, **attributes)
    chosen, scores = case.run_onnxruntime()
    if transform == "LOGISTIC":
        # Where no vote is negative, onnxruntime's label takes a logit for a probability.
        chosen = np.int64(labels)[scores.argmax(1)]
    case.check(chosen, scores)


@pytest.mark.parametrize("function", ["SUM", "AVERAGE", "MIN", "MAX"])
def test_a_regressor_aggregates_as_onnxruntime_does(function):
    trees = {name: values * 3 for name, values in (NODES | votes("target", [0, 1, 1])).items()}
    trees |= {
        "nodes_treeids": np.repeat(range(3), 5),
        "target_treeids": np.repeat(range(3), 3),
        "target_ids": [0, 1, 1, 1, 0, 0, 0, 0, 1],
        "target_weights": draws(1)(9),
    }
    settings = {"n_targets": 2, "base_values": [1.0, 2.0], "aggregate_function": function}
    ml(
        "TreeEnsembleRegressor", [draws(0)(20, 2)], ml_opset=3, **settings, **trees
    ).check_against_onnxruntime()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"nodes_truenodeids": [1, 0, 0, 0, 0]}, "a tree has a cycle through node 0 of tree 0"),
        ({"nodes_falsenodeids": [2, 9, 0, 0, 0]}, "node 9 is out of range: tree 0"),
        ({"nodes_featureids": [0, 2, 0, 0, 0]}, "feature 2 is out of range"),
        ({"nodes_featureids": [0, -1, 0, 0, 0]}, "feature -1 is out of range"),
        ({"target_ids": [0, 0, 1]}, "target 1 is out of range"),
        ({"nodes_nodeids": [0, 1, 2, 2, 4]}, "tree 0 has node 2 twice"),
        ({"nodes_values": [0.5]}, "'nodes_values' has 1 entries; expected 5"),
    ],
)
def test_a_broken_tree_is_refused_with_its_fault(change, message):
    case = ml(
        "TreeEnsembleRegressor",
        [np.zeros((1, 2), np.float32)],
        n_targets=1,
        **(NODES | votes("target", [0, 0, 0]) | change),
    )
    with pytest.raises(plait.ModelError, match=message):
        case.run("fixed sizes")


def test_a_tree_may_be_deeper_than_the_stack():
    depth = 100_000
    chain = {
        "nodes_featureids": [0] * depth,
        "nodes_modes": numpy_helper.from_array(np.zeros(depth, np.uint8)),
        "nodes_splits": numpy_helper.from_array(np.arange(depth, dtype=np.float32)),
        "nodes_truenodeids": range(depth),
        "nodes_trueleafs": [1] * depth,
        "nodes_falsenodeids": [*range(1, depth), 0],
        "nodes_falseleafs": [0] * (depth - 1) + [1],
        "leaf_targetids": [0] * depth,
        "leaf_weights": numpy_helper.from_array(np.arange(depth, dtype=np.float32)),
    }
    x = np.float32([[5], [99_998.5]])
    ml("TreeEnsemble", [x], n_targets=1, tree_roots=[0], **chain).check(
        np.ceil(x), ways=["reference kernels", "fixed sizes"]
    )
