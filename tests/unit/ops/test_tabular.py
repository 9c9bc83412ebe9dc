"""The operators of ai.onnx.ml but for the trees, against onnxruntime."""

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper
from peer import Case, draws
from single_node import assert_same

import plait
import plait.ort

draw = draws(0)
X = draw(5, 3)
WORDS = np.array([["b", "é"], ["", "unseen"]], object)


def ml(op, inputs, outputs=1, **attributes):
    return Case(op, inputs, outputs, domain="ai.onnx.ml", **attributes)


def reals(*shape):
    return draw(*shape).ravel().tolist()


@pytest.mark.parametrize(
    "case",
    [
        ml("Scaler", [X], offset=reals(3), scale=reals(3)),
        ml("Scaler", [np.int64([[1, 2]])], offset=[0.5], scale=[2.0]),
        ml("Scaler", [np.float64([[1e8 + 1]])], offset=[1e8], scale=[2.0]),
        ml(
            "Imputer",
            [np.float32([[1, np.nan], [np.nan, 0]])],
            imputed_value_floats=[7.0, 8.0],
            replaced_value_float=np.nan,
        ),
        ml(
            "Imputer",
            [np.int64([[1, 2**60 + 1], [2**60, 0]])],
            imputed_value_int64s=[7],
            replaced_value_int64=2**60,
        ),
        ml("Binarizer", [X], threshold=0.25),
        *(
            ml("Normalizer", [np.float32([[1, -3], [0, 0], [-1, -2]])], norm=norm)
            for norm in ("MAX", "L1", "L2")
        ),
        ml("ArrayFeatureExtractor", [X, np.int64([[2], [0]])]),
        ml("ArrayFeatureExtractor", [WORDS[0], np.int64([1, 1, 0])]),
        ml("FeatureVectorizer", [X, X[:, :2].copy()], inputdimensions=[2, 4]),
        ml("OneHotEncoder", [WORDS], cats_strings=["", "é", "b"]),
        ml("OneHotEncoder", [np.float32([1.5, 3, 9])], cats_int64s=[3, 1]),
        ml("CategoryMapper", [WORDS], cats_strings=["b", "é"], cats_int64s=[5, 6], default_int64=-2),
        ml("CategoryMapper", [np.int64([6, 0])], cats_strings=["b", "é"], cats_int64s=[5, 6]),
        ml("LabelEncoder", [WORDS], classes_strings=["é", "b"], ml_opset=1),
        ml(
            "LabelEncoder",
            [np.float32([np.nan, -0.0, 2])],
            keys_floats=[0.0, np.nan],
            values_strings=["zero", "none"],
        ),
        ml("LabelEncoder", [WORDS], keys_strings=["b"], values_floats=[2.5]),
        ml(
            "LinearRegressor",
            [X],
            targets=2,
            coefficients=reals(6),
            intercepts=reals(2),
            post_transform="SOFTMAX",
        ),
        ml("SVMRegressor", [X], coefficients=reals(3), rho=[0.5], kernel_params=[0.0] * 3, one_class=1),
        ml(
            "SVMClassifier",
            [X],
            2,
            classlabels_ints=[3, 4, 5],
            coefficients=reals(9),
            rho=[0.5],
            kernel_params=[0.0] * 3,
        ),
    ],
    ids=lambda case: case.node.op_type,
)
def test_an_operator_gives_the_result_of_onnxruntime(case):
    case.check_against_onnxruntime()


@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC", "SOFTMAX"])
@pytest.mark.parametrize(("labels", "rows"), [("no yes", 1), ("no yes", 2), ("a b c", 3)])
def test_a_linear_classifier_gives_the_result_of_onnxruntime(transform, labels, rows):
    weights = {"coefficients": reals(rows, 3), "intercepts": reals(rows), "post_transform": transform}
    ml("LinearClassifier", [X], 2, classlabels_strings=labels.split(), **weights).check_against_onnxruntime()


@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])
@pytest.mark.parametrize("counts", [[2, 3], [2, 1, 3, 2]])
@pytest.mark.parametrize("has_probabilities", [False, True])
def test_a_support_vector_machine_gives_the_result_of_onnxruntime(kernel, counts, has_probabilities):
    classes, pairs = len(counts), len(counts) * (len(counts) - 1) // 2
    settings = {
        "kernel_type": kernel,
        "kernel_params": [0.3, 0.5, 2.0],
        "support_vectors": reals(sum(counts), 3),
    }
    ml(
        "SVMRegressor", [X], n_supports=sum(counts), coefficients=reals(sum(counts)), rho=[0.1], **settings
    ).check_against_onnxruntime()
    settings |= {name: reals(pairs) for name in ["rho", "prob_a", "prob_b"][: 3 if has_probabilities else 1]}
    weights = reals(classes - 1, sum(counts))
    ml(
        "SVMClassifier",
        [X],
        2,
        classlabels_ints=range(classes),
        vectors_per_class=counts,
        coefficients=weights,
        **settings,
    ).check_against_onnxruntime()


def test_an_unknown_category_is_an_error_if_the_model_says_so():
    with pytest.raises(plait.InputError, match="the category 'unseen' is unknown"):
        ml("OneHotEncoder", [WORDS], cats_strings=["", "é", "b"], zeros=0).run()


def on_a_map(op, keys, values, **attributes):
    declared = helper.make_map_type_proto(keys, helper.make_tensor_type_proto(values, []))
    node = helper.make_node(op, ["x"], ["y"], domain="ai.onnx.ml", **attributes)
    graph = helper.make_graph(
        [node], op, [helper.make_value_info("x", declared)], [helper.make_empty_tensor_value_info("y")]
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()


INT64, FLOAT, STRING = TensorProto.INT64, TensorProto.FLOAT, TensorProto.STRING


@pytest.mark.parametrize(
    ("model", "given", "expected"),
    [
        (
            on_a_map("DictVectorizer", STRING, FLOAT, string_vocabulary=["a", "é", "c"]),
            {"c": 1.5, "z": 2.0, "é": 3.0},
            np.float32([[0, 3, 1.5]]),
        ),
        (
            on_a_map("DictVectorizer", INT64, STRING, int64_vocabulary=[4, 2]),
            {2: "two", 9: "nine"},
            np.array([["", "two"]], object),
        ),
        (on_a_map("CastMap", INT64, FLOAT, cast_to="TO_INT64"), {5: 1.5, 2: 3.0}, np.int64([[3, 1]])),
        (
            on_a_map("CastMap", INT64, STRING, map_form="SPARSE", max_map=4),
            {3: "1.5", 1: "2", 4: "9"},
            np.float32([[0, 2, 0, 1.5]]),
        ),
    ],
    ids=["floats", "strings", "dense", "sparse"],
)
def test_a_dict_is_a_map(model, given, expected):
    for optimize in (False, True):
        assert_same(plait.load(model, optimize=optimize).run({"x": given})["y"], expected)


def test_a_map_input_names_what_it_cannot_take():
    model = plait.load(
        on_a_map("DictVectorizer", TensorProto.STRING, TensorProto.FLOAT, string_vocabulary=["a"])
    )
    assert model.run({"x": {}})["y"].tolist() == [[0]]
    for given, message in [
        (np.zeros(1), "takes one dict"),
        ({1: 2.0}, "takes strings"),
        ({"a": "b"}, "takes float32"),
    ]:
        with pytest.raises(plait.InputError, match=message):
            model.run({"x": given})


@pytest.mark.parametrize(
    "labels", [{"classlabels_int64s": [7, -1, 3]}, {"classlabels_strings": ["é", "", "c"]}]
)
def test_zip_map_gives_a_dict_for_each_row(labels):
    case = ml("ZipMap", [X], **labels)
    assert case.run() == case.run("folded") == case.run_onnxruntime()
    model, _ = case.build(fixed=False)
    assert plait.load(model).run({"in0": X[:0]}) == {"out0": []}
    assert (
        plait.ort.InferenceSession(model).get_outputs()[0].type
        == onnxruntime.InferenceSession(model).get_outputs()[0].type
    )
