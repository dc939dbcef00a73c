"""Linear fits against values that others published."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from hooke import ElasticNet, LinearClassifier, LinearRegressor, convert_elastic_net

DIGITS = {"longley": 7, "pontius": 7, "filip": 5} | {f"wampler{k}": 5 for k in range(1, 6)}


def scaled(frame):
    return ((frame - frame.mean()) / frame.std()).to_numpy()


@pytest.mark.parametrize("name", DIGITS)
@pytest.mark.parametrize("standardize", [True, False])
def test_nist_certified_values(data, name, standardize):
    case = json.loads((data / "reference/nist_certified.json").read_text())[name]
    X = pd.read_csv(data / "reference" / case["file"]).astype(float)
    y = X.pop("y")
    X = X.to_numpy() ** (np.arange(1, case["degree"] + 1) if case["degree"] else 1)
    model = LinearRegressor(gamma=0, standardize=standardize).fit(X, y)
    assert_allclose(
        [model.intercept_, *model.coef_], case["coefficients"], rtol=10.0 ** -DIGITS[name]
    )


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_glmnet_at_the_converted_strength(data, family):
    table = pd.read_csv(data / f"reference/glmnet_{family}.csv")
    for case in json.loads((data / f"reference/glmnet_{family}.json").read_text())["cases"]:
        if family == "gaussian":
            rows = scaled(table.iloc[: case["n"], : case["p"] + 1])
            X, y, model = rows[:, 1:], rows[:, 0], LinearRegressor
            facts = {"target_std": y.std()}
        else:
            X, y, model = scaled(table.drop(columns="y")[1:]), table["y"][1:], LinearClassifier
            facts = {"loss": "binary_cross_entropy"}
        gamma, ratio = convert_elastic_net(
            case["lambda"], case["alpha"], "glmnet", n_samples=len(y), **facts
        )
        fitted = model(ElasticNet(ratio), gamma=gamma, standardize=False, fit_intercept=False).fit(
            X, y
        )
        assert_allclose(fitted.coef_.ravel(), case["coefficients"], atol=1e-3)


@pytest.mark.parametrize(
    ("method", "penalty", "power"), [("ls", "l2", 2), ("ridge", "l2", 2), ("lasso", "l1", 1)]
)
def test_the_prostate_slopes(data, method, penalty, power):
    table = pd.read_csv(data / "reference/prostate.csv")
    methods = json.loads((data / "reference/prostate_esl_table_3_3.json").read_text())["methods"]
    slopes, train = np.array(methods[method]["coefficients"][1:]), table["train"] == 1
    X = scaled(table.iloc[:, :8])[train]
    # The book gives no strengths, but the size of its slopes is a budget. Its lasso, unlike its
    # ridge, standardised again on the training rows.
    units = X.std(axis=0) if method == "lasso" else 1
    strength = {"gamma": 0} if method == "ls" else {"budget": np.sum(abs(slopes * units) ** power)}
    model = LinearRegressor(penalty, standardize=method == "lasso", **strength)
    assert_allclose(model.fit(X, table["lpsa"][train]).coef_, slopes, atol=2e-3)
