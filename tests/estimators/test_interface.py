"""What scikit-learn and its users expect of all four estimators."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from hooke import ElasticNet, LinearClassifier, LinearRegressor, MLPClassifier, MLPRegressor

QUICK = {"hidden_layer_sizes": (8,), "max_steps": 200, "ensemble": 1}
MODELS = [LinearRegressor(), LinearClassifier(), MLPRegressor(**QUICK), MLPClassifier(**QUICK)]


@parametrize_with_checks(MODELS)
@pytest.mark.filterwarnings("ignore::hooke.HookeWarning")
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_a_penaltys_parameters_can_be_searched_in_a_pipeline(regression):
    pipeline = make_pipeline(StandardScaler(), LinearRegressor(ElasticNet(), gamma=300.0))
    grid = GridSearchCV(pipeline, {"linearregressor__penalty__l1_ratio": [0.0, 1.0]}).fit(
        *regression
    )
    assert len(set(grid.cv_results_["mean_test_score"])) == 2
    assert pipeline[-1].penalty.l1_ratio == 0.5


@pytest.mark.parametrize("model", [LinearRegressor(), MLPRegressor(**QUICK)], ids=type)
def test_frames_with_text_and_gaps(random, model):
    x, kind = random.normal(size=200), random.choice(["a", "b", "c"], 200)
    y = x + 3 * (kind == "b")
    columns = {"x": [None, *x[1:]], "kind": [*kind[:-1].tolist(), None]}
    predicted = model.fit(pd.DataFrame(columns), y).predict(pd.DataFrame(columns)[["kind", "x"]])
    assert np.abs(predicted - y)[1:-1].mean() < 0.1
    assert_allclose(model.fit(pl.DataFrame(columns), y).predict(pl.DataFrame(columns)), predicted)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(pd.DataFrame(columns)), predicted)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"penalty": "l3"}, "'l2', 'l1'"),
        ({"gamma": -1}, "gamma must be"),
        ({"gamma": []}, "gamma must be"),
        ({"gamma": [1, np.nan]}, "gamma must be"),
        ({"rule": "best"}, "'min', '1se'"),
        ({"cv": 1}, "cv must be"),
        ({"cv": [([0, 1], [1, 2])]}, "same row"),
        ({"budget": 1, "gamma": 1}, "not both"),
        ({"input_factors": [1, 2]}, "6 finite numbers"),
        ({"layer_factors": [1]}, "one per weight layer"),
        ({"hidden_layer_sizes": (0,)}, "hidden_layer_sizes"),
        ({"activation": "gelu"}, "'relu', 'tanh', 'silu'"),
        ({"max_steps": 0}, "max_steps"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_a_bad_argument_is_named(regression, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        MLPRegressor(**arguments).fit(*regression)


@pytest.mark.parametrize("model", [LinearClassifier(), MLPClassifier()], ids=type)
def test_bad_data_is_named(regression, model):
    X, y = regression
    infinite = np.where(X[3, 2] == X, np.inf, X)
    cases = [
        (infinite, y > 7, "infinit"),
        (pd.DataFrame(infinite), y > 7, "infinit"),
        (pd.DataFrame(X[:0]), y[:0], "empty"),
        (X, np.ones(120), "one class"),
        (X, y[1:] > 7, "120 rows but y has 119"),
    ]
    for inputs, labels, cause in cases:
        with pytest.raises(ValueError, match=cause):
            model.fit(inputs, labels)
