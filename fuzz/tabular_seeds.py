"""A small model for each operator of ai.onnx.ml, on strings, or that onnxruntime's tools leave."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from fuzz.building import Call, Leaf, Term, body, c, model_of, op, variants, w, x

ROWS = x(3, 2)
CLASSES: dict[str, Any] = {"classlabels_strings": ["a", "b", "c"], "post_transform": "SOFTMAX"}
VECTORS: dict[str, Any] = {
    "kernel_params": [0.5, 1.0, 2.0],
    "support_vectors": [1.0, 2.0, 3.0, 4.0, 5.0, 6.0],
}
NODES: dict[str, Any] = {
    "nodes_treeids": [0, 0, 0, 0, 0],
    "nodes_nodeids": [0, 1, 2, 3, 4],
    "nodes_modes": ["BRANCH_LEQ", "BRANCH_EQ", "LEAF", "LEAF", "LEAF"],
    "nodes_featureids": [0, 1, 0, 0, 0],
    "nodes_values": [0.5, 1.0, 0.0, 0.0, 0.0],
    "nodes_truenodeids": [1, 3, 0, 0, 0],
    "nodes_falsenodeids": [2, 4, 0, 0, 0],
    "nodes_missing_value_tracks_true": [1, 0, 0, 0, 0],
}


def ml(operator: str, *inputs: Term, **attributes: Any) -> Call:
    return op(f"ai.onnx.ml:{operator}", *inputs, **attributes)


def ms(operator: str, *inputs: Term, **attributes: Any) -> Call:
    return op(f"com.microsoft:{operator}", *inputs, **attributes)


def texts(*shape: int) -> Leaf:
    return Leaf(np.resize(np.array(["a b", "1", "É,a", ""], object), shape), fed=True)


def votes(prefix: str, targets: list[int]) -> dict[str, Any]:
    lists = {"treeids": [0, 0, 0], "nodeids": [2, 3, 4], "ids": targets, "weights": [0.25, 0.5, 1.0]}
    return {f"{prefix}_{name}": values for name, values in lists.items()}


def models() -> Iterator[Call]:
    yield ml("TreeEnsembleClassifier", ROWS, outputs=2, **NODES, **CLASSES, **votes("class", [0, 1, 2]))
    yield ml(
        "TreeEnsembleClassifier",
        ROWS,
        outputs=2,
        classlabels_int64s=[0, 1],
        **NODES,
        **votes("class", [0, 0, 0]),
    )
    for function in ("AVERAGE", "MAX"):
        yield ml(
            "TreeEnsembleRegressor",
            x(9, 2, dtype="f8"),
            n_targets=2,
            base_values=[1.0, 2.0],
            aggregate_function=function,
            post_transform="PROBIT",
            **NODES,
            **votes("target", [0, 1, 1]),
        )
    yield ml(
        "TreeEnsemble",
        x(70, 2),
        n_targets=1,
        tree_roots=[0, 1],
        post_transform=3,
        nodes_featureids=[0, 1],
        nodes_modes=numpy_helper.from_array(np.array([1, 6], np.uint8)),
        nodes_splits=numpy_helper.from_array(np.array([1, 0], np.float32)),
        membership_values=numpy_helper.from_array(np.array([1, 2, np.nan], np.float32)),
        nodes_truenodeids=[1, 0],
        nodes_trueleafs=[0, 1],
        nodes_falsenodeids=[0, 1],
        nodes_falseleafs=[1, 1],
        leaf_targetids=[0, 0],
        leaf_weights=numpy_helper.from_array(np.array([1, 2], np.float32)),
    )
    weights = VECTORS["support_vectors"]
    yield ml("LinearRegressor", ROWS, targets=3, coefficients=weights, intercepts=weights[:3])
    yield ml("ZipMap", ml("Normalizer", x(2, 3), norm="MAX"), classlabels_int64s=[3, 1, 2])
    yield ml("LinearClassifier", ROWS, outputs=2, coefficients=weights, intercepts=weights[:3], **CLASSES)
    yield ml(
        "SVMRegressor", ROWS, kernel_type="POLY", n_supports=3, coefficients=weights[:3], rho=[1.0], **VECTORS
    )
    pairs = dict.fromkeys(("rho", "prob_a", "prob_b"), weights[:3])
    yield ml(
        "SVMClassifier",
        ROWS,
        outputs=2,
        kernel_type="RBF",
        vectors_per_class=[1, 1, 1],
        coefficients=weights,
        **pairs,
        **VECTORS,
        **CLASSES,
    )


def features() -> Iterator[Call]:
    yield ml(
        "Scaler",
        ml("Imputer", ROWS, imputed_value_floats=[1.0, 2.0], replaced_value_float=0.5),
        offset=[1.0],
        scale=[2.0, 3.0],
    )
    yield ml(
        "FeatureVectorizer", ml("Binarizer", ROWS, threshold=0.5), x(3, 4, dtype="i8"), inputdimensions=[3, 2]
    )
    yield ml("ArrayFeatureExtractor", texts(2, 3), c([2, 0]))
    yield ml("OneHotEncoder", texts(3), cats_strings=["1", ""], zeros=1)
    yield ml(
        "CategoryMapper", x(3, dtype="i8"), cats_strings=["a", "b"], cats_int64s=[1, 5], default_string="?"
    )
    yield ml("LabelEncoder", ROWS, keys_floats=[0.25, np.nan], values_int64s=[1, 2], default_int64=7)


def strings() -> Iterator[Call]:
    yield op("StringConcat", texts(2, 1), op("Cast", x(3), to=TensorProto.STRING))
    yield op("Cast", Leaf(np.array(["1", "-2.5"], object), fed=True), to=TensorProto.FLOAT)
    yield op("StringSplit", texts(4), delimiter=",", maxsplit=1, outputs=2)
    yield op(
        "StringNormalizer", texts(1, 4), case_change_action="UPPER", stopwords=["1"], is_case_sensitive=0
    )
    yield op("RegexFullMatch", texts(4), pattern=r"\w+ ?[a-z]*")
    yield op("Equal", op("Concat", texts(2), texts(2), axis=0), op("Gather", texts(3), c(1)))
    settings: dict[str, Any] = {"mark": 1, "mincharnum": 1, "pad_value": "#"}
    yield ms("Tokenizer", texts(2, 2), separators=[" ", ","], **settings)
    yield op(
        "TfIdfVectorizer",
        ms("Tokenizer", texts(4), tokenexp=r"\w+", **settings),
        mode="TFIDF",
        min_gram_length=1,
        max_gram_length=2,
        max_skip_count=1,
        pool_strings=["a", "a", "b"],
        ngram_counts=[0, 1],
        ngram_indexes=[1, 0],
        weights=[0.5, 2.0],
    )


def narrow() -> Iterator[Call]:
    for to in (TensorProto.FLOAT8E4M3FN, TensorProto.INT4, TensorProto.FLOAT6E2M3, TensorProto.FLOAT8E8M0):
        yield op("Cast", op("Transpose", op("Cast", x(2, 3), to=to, saturate=0)), to=TensorProto.FLOAT)
    yield op(
        "DequantizeLinear",
        op("QuantizeLinear", x(2, 3), c(0.5, "f4"), output_dtype=TensorProto.UINT4),
        c(0.5, "f4"),
    )
    yield op(
        "Unpack",
        op("Pack", x(2, 7, dtype="u1"), radix=3, group_size=5, output_type=TensorProto.UINT32),
        c(7),
        radix=3,
        group_size=5,
    )
    yield op("DequantizePacked", x(36, dtype="u1"), format="gguf:q4_0", shape=[2, 32])


def fused() -> Iterator[Call]:
    image, last = x(1, 4, 3, 3), x(1, 3, 3, 4)
    yield ms("FusedConv", image, w(4, 4, 1, 1), w(4), image, activation="Clip", activation_params=[0.0, 6.0])
    yield ms("FusedGemm", ROWS, w(2, 3), activation="LeakyRelu", activation_alpha=0.5)
    yield ms(
        "SkipGroupNorm",
        ms("NhwcConv", last, w(4, 1, 1, 4)),
        w(4),
        w(4),
        last,
        w(4),
        groups=2,
        activation=1,
        outputs=2,
    )
    yield ms(
        "BiasSplitGelu",
        ms("BiasAdd", ms("GroupNorm", last, w(4), w(4), groups=2, activation=0), w(4), last),
        w(4),
    )
    yield ms("Inverse", ms("Trilu", ms("CDist", ROWS, w(3, 2), metric="euclidean"), upper=1))
    yield ms("GridSample", image, w(1, 2, 2, 2), mode="bilinear")
    scale, zero = c([0.5], "f4"), c([1], "u1")
    yield ms(
        "DynamicQuantizeLSTM",
        x(2, 1, 3),
        w(1, 3, 8, dtype="u1"),
        w(1, 2, 8, dtype="u1"),
        *[None] * 5,
        scale,
        zero,
        scale,
        zero,
        hidden_size=2,
    )
    yield ms(
        "QAttention",
        x(1, 2, 4, dtype="u1"),
        w(4, 12, dtype="i1"),
        w(12),
        scale,
        scale,
        None,
        zero,
        num_heads=2,
    )
    table, row = w(3, 4, dtype="u1"), w(4, dtype="u1")
    yield ms(
        "QEmbedLayerNormalization",
        x(1, 2, dtype="i4"),
        None,
        table,
        table,
        None,
        row,
        row,
        None,
        *[scale] * 5,
        *[zero] * 5,
        outputs=2,
    )
    yield op(
        "Crop",
        op("ImageScaler", op("Affine", image, alpha=2.0, beta=1.0), scale=0.5, bias=[1.0] * 4),
        border=[1, 0, 0, 1],
        scale=[2, 2],
    )
    yield op(
        "DynamicSlice",
        op("ScaledTanh", op("Scale", image, scale=2.0), alpha=1.0, beta=2.0),
        c([1]),
        c([3]),
        c([1]),
    )
    negate = body([helper.make_node("Neg", ["s"], ["t"])], ["s"], ["t"])
    yield op("ai.onnx.preview:FlexAttention", image, x(1, 2, 5, 3), x(1, 2, 5, 2), score_mod=negate)


def on_maps() -> Iterator[onnx.ModelProto]:
    for call in (
        ml("DictVectorizer", x(1), int64_vocabulary=[1, 0]),
        ml("CastMap", x(1), cast_to="TO_STRING", map_form="SPARSE", max_map=3),
    ):
        model = model_of(call, 24)
        declared = model.graph.input[0].type
        declared.CopyFrom(helper.make_map_type_proto(TensorProto.INT64, declared))
        yield model


def tabular_seeds() -> Iterator[onnx.ModelProto]:
    for family in (models, features, strings, narrow, fused):
        for result in family():
            yield from variants(result, 29)
    yield from on_maps()
