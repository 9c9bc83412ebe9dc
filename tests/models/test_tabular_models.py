"""Models from scikit-learn, LightGBM and XGBoost give onnxruntime's labels, and its scores to 1e-5."""

import lightgbm
import numpy as np
import onnxruntime
import pytest
import xgboost
from sklearn import ensemble, linear_model, naive_bayes, neighbors, neural_network, svm

import plait
from bench.tabular.models import MODELS, labelled_rows, on_numbers, tf_idf
from bench.tabular.timing import check

ROWS = 300

pytestmark = pytest.mark.filterwarnings("ignore")

ESTIMATORS = [
    ensemble.RandomForestClassifier(10, random_state=0),
    ensemble.GradientBoostingClassifier(n_estimators=10, random_state=0),
    ensemble.ExtraTreesRegressor(10, random_state=0),
    ensemble.AdaBoostClassifier(n_estimators=5, random_state=0),
    lightgbm.LGBMClassifier(n_estimators=10, n_jobs=1, verbose=-1),
    lightgbm.LGBMRegressor(n_estimators=10, n_jobs=1, verbose=-1),
    xgboost.XGBClassifier(n_estimators=10, n_jobs=1),
    xgboost.XGBRegressor(n_estimators=10, n_jobs=1),
    linear_model.Ridge(),
    linear_model.LogisticRegression(),
    naive_bayes.GaussianNB(),
    neural_network.MLPClassifier(8, max_iter=20, random_state=0),
    neighbors.KNeighborsClassifier(),
    neighbors.KNeighborsRegressor(weights="distance"),
    svm.SVC(probability=True, random_state=0),
    svm.SVC(kernel="poly"),
    svm.SVR(),
]


def compare(exported, reference=None):
    model = exported.model.SerializeToString()
    # With more threads, onnxruntime sums trees in another order, and a tie may fall the other way.
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    peer = onnxruntime.InferenceSession((reference or exported).model.SerializeToString(), options)
    for optimize in (False, True):
        ours = plait.load(model, optimize=optimize)
        for rows in (1, ROWS):
            feed = {name: column[:rows] for name, column in exported.feeds.items()}
            check(list(ours.run(feed).values()), peer.run(None, feed))


@pytest.mark.parametrize("name", MODELS)
def test_a_model_of_the_benchmark(name):
    compare(MODELS[name](ROWS))


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda estimator: type(estimator).__name__)
def test_an_estimator_on_numbers(estimator, classes):
    compare(on_numbers(type(estimator)(**estimator.get_params()), *labelled_rows(2 * ROWS, classes)))


def test_categorical_splits_of_lightgbm():
    codes = np.random.default_rng(0).integers(12, size=(4 * ROWS, 2)).astype(np.float32)
    trees = lightgbm.LGBMRegressor(
        n_estimators=5, n_jobs=1, verbose=-1, min_data_per_group=5, categorical_column=[0, 1]
    )
    exported = on_numbers(trees, codes, np.sin(7 * codes).sum(axis=1))
    assert b"BRANCH_EQ" in exported.model.SerializeToString()
    compare(exported)


def test_a_default_export_of_text_needs_no_locale():
    compare(tf_idf(ROWS, locale=None), tf_idf(ROWS))
