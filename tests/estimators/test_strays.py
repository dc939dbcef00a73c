"""Typing errors and missing-value codes in the target, and real heavy tails."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from hooke import L2, DataWarning, LinearRegressor


@pytest.fixture
def table(random):
    X = random.normal(size=(300, 3))
    return X, 5 + 0.3 * X[:, 0] + 0.1 * random.normal(size=300)


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame])
@pytest.mark.parametrize(
    "wrong", [[9999], [-300, 520], [-999] * 6, [9999] * 200, [-999] * 9 + [-99] * 9 + [700]]
)
def test_the_default_equals_a_fit_without_the_wrong_rows(table, container, wrong):
    (X, y), count = table, len(wrong)
    with pytest.warns(DataWarning, match="in row .*left out"):
        model = LinearRegressor().fit(container(X), np.append(wrong, y[count:]))
    clean = LinearRegressor().fit(container(X[count:]), y[count:])
    assert_allclose(model.coef_, clean.coef_)
    assert_allclose(model.predict_interval(container(X)), clean.predict_interval(container(X)))
    with pytest.warns(DataWarning):
        model._refit(container(X), np.append(wrong, y[count:]), None)
    assert_allclose(model.coef_, clean.coef_)


@pytest.mark.parametrize("arguments", [{"gamma": 1.0}, {"penalty": L2()}, {"penalty": "l1"}])
@pytest.mark.parametrize("wrong", [[9999], [-999] * 20])
def test_a_chosen_penalty_or_strength_fits_every_row(table, arguments, wrong):
    X, y = table[0], np.append(wrong, table[1][len(wrong) :])
    with pytest.warns(DataWarning, match=f"{wrong[0]} in row 0.*fitted as it is"):
        model = LinearRegressor(**arguments).fit(X, y)
    assert model.predict(X).mean() == pytest.approx(y.mean())


@pytest.mark.filterwarnings("ignore::hooke.DataWarning")
@pytest.mark.parametrize(
    "draw",
    [
        lambda random: random.pareto(1, 300),
        lambda random: random.lognormal(0, 3, 300) * (random.random(300) < 0.05),
        lambda random: random.poisson(random.lognormal(0, 2.5, 300)),
        lambda random: np.where(random.random(300) < 0.1, -100, random.random(300)),
    ],
)
def test_costs_counts_and_far_values_that_are_real_are_kept(table, random, draw):
    X, targets = table[0], [draw(random) for _ in range(25)]
    means = [LinearRegressor().fit(X, y).predict(X).mean() for y in targets]
    assert_allclose(means, np.mean(targets, axis=1))
