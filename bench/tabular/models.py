"""Trains seeded models on made-up rows, and exports them with their converters' defaults."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import lightgbm
import numpy as np
import onnx
import onnxmltools
import pandas as pd
import skl2onnx
import xgboost
from numpy.typing import NDArray
from onnxmltools.convert.common import data_types as booster_types
from skl2onnx.common.data_types import FloatTensorType, StringTensorType
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

FEATURES, OPSET = 30, 15

Array = NDArray[Any]


@dataclass(frozen=True)
class Exported:
    """`feeds` has rows that the training has not seen."""

    model: onnx.ModelProto
    feeds: dict[str, Array]
    ensemble: Any = None  # The trained trees, if it is those.


def labelled_rows(count: int, classes: int = 2, gaps: float = 0) -> tuple[Array, Array]:
    """`gaps` is the share of NaN."""
    x, y = make_classification(count, FEATURES, n_informative=15, n_classes=classes, random_state=0)
    return np.where(np.random.default_rng(0).random(x.shape) < gaps, np.nan, x).astype(np.float32), y


def on_numbers(estimator: Any, x: Array, y: Array) -> Exported:
    """Trains on the first half of the rows."""
    half = len(x) // 2
    estimator.fit(x[:half], y[:half])
    library = type(estimator).__module__.partition(".")[0]
    if library == "sklearn":
        model = skl2onnx.to_onnx(estimator, x[:1], target_opset=OPSET)
    else:
        declared = [("X", booster_types.FloatTensorType([None, x.shape[1]]))]
        model = getattr(onnxmltools, f"convert_{library}")(estimator, "trees", declared, target_opset=OPSET)
    return Exported(model, {"X": x[half:]}, estimator)


def random_forest(rows: int) -> Exported:
    return on_numbers(RandomForestClassifier(100, max_depth=12, random_state=0), *labelled_rows(2 * rows))


def light_gbm(rows: int) -> Exported:
    trees = lightgbm.LGBMClassifier(n_estimators=200, n_jobs=1, random_state=0, verbose=-1)
    return on_numbers(trees, *labelled_rows(2 * rows, gaps=0.02))


def xg_boost(rows: int) -> Exported:
    trees = xgboost.XGBClassifier(n_estimators=200, max_depth=6, n_jobs=1, random_state=0)
    return on_numbers(trees, *labelled_rows(2 * rows, gaps=0.02))


def one_hot_logistic(rows: int) -> Exported:
    """Four numbers with gaps, and three columns of strings, of which one has unseen values."""
    random = np.random.default_rng(0)
    numbers = {
        name: random.standard_normal(2 * rows, np.float32) for name in ("age", "income", "tenure", "visits")
    }
    codes = {
        name: random.integers(count, size=2 * rows)
        for name, count in (("plan", 4), ("country", 40), ("city", 300))
    }
    effects: list[Array] = [
        *numbers.values(),
        *(random.normal(size=300)[column] for column in codes.values()),
    ]
    table = pd.DataFrame(numbers).mask(random.random((2 * rows, len(numbers))) < 0.02)
    table = table.assign(
        **{name: np.char.add(f"{name}_", column.astype(str)) for name, column in codes.items()}
    )
    table.loc[rows + 1 :: 100, "city"] = "Malmö"
    prepare = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), list(numbers)),
        (OneHotEncoder(handle_unknown="ignore"), list(codes)),
    )
    pipeline = make_pipeline(prepare, LogisticRegression(max_iter=500))
    pipeline.fit(table[:rows], np.where(np.sum(effects, axis=0)[:rows] > 0, "stay", "churn"))
    declared = [(name, (StringTensorType if name in codes else FloatTensorType)([None, 1])) for name in table]
    feeds = {name: table[[name]][rows:].to_numpy(object if name in codes else np.float32) for name in table}
    return Exported(skl2onnx.convert_sklearn(pipeline, "churn", declared, target_opset=OPSET), feeds)


def tf_idf(rows: int, locale: str | None = "C.UTF-8") -> Exported:
    """Sentences of 10 to 40 invented words on four topics. Without a locale, onnxruntime needs en_US."""
    random = np.random.default_rng(0)
    words = ["".join(map(chr, random.integers(97, 123, length))) for length in random.integers(3, 9, 4000)]
    odds = random.gamma(2, size=(4, len(words))) / np.arange(1, len(words) + 1)
    topics = random.integers(4, size=2 * rows)
    drawn = [iter(random.choice(words, 80 * rows, p=row / row.sum())) for row in odds]
    texts = [
        " ".join(next(drawn[topic]) for _ in range(random.integers(10, 41))).capitalize() + "."
        for topic in topics
    ]
    pipeline = make_pipeline(TfidfVectorizer(ngram_range=(1, 2), min_df=12), LogisticRegression(max_iter=200))
    pipeline.fit(texts[:rows], topics[:rows])
    options = {TfidfVectorizer: {"locale": locale}} if locale else None
    declared = [("text", StringTensorType([None, 1]))]
    model = skl2onnx.convert_sklearn(pipeline, "topics", declared, target_opset=OPSET, options=options)
    return Exported(model, {"text": np.array(texts[rows:], object)[:, np.newaxis]})


MODELS: dict[str, Callable[[int], Exported]] = {
    "random_forest": random_forest,
    "lightgbm": light_gbm,
    "xgboost": xg_boost,
    "one_hot_logistic": one_hot_logistic,
    "tf_idf": tf_idf,
}
