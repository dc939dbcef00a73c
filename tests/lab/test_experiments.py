"""Each experiment teaches what its panel says."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Lasso, Ridge

from hooke import experiments, theory
from hooke.experiments import GAMMAS, GRID


def test_training_error_only_rises_and_validation_error_is_a_valley():
    search = experiments.error_curves()
    assert (np.diff(search.train_error) > 0).all()
    assert search.error < 0.7 * search.validation_error[[0, -1]].min()
    x, t = experiments.sample()
    expected = Ridge(0.01).fit(np.vander(x, 10, increasing=True)[:, 1:], t).coef_
    assert_allclose(experiments.fit_polynomial(0.01).coefficients, expected)
    assert experiments.choose_gamma(True).gamma == GAMMAS[0] < experiments.choose_gamma().gamma


def test_validation_wins_the_test_on_more_samples_than_the_lab_shows():
    tally = experiments.tally_choices(60)
    assert tally.wins >= 57
    assert np.median(tally.by_training) > 2 * np.median(tally.by_validation)


@pytest.mark.parametrize("by_training_error", [False, True])
def test_the_tally_holds_the_test_error_of_the_refit(by_training_error):
    def powers(x):
        return np.vander(x, 16, increasing=True)[:, 1:]

    found = experiments.choose_gamma(by_training_error, seed=2)
    x, t = np.hstack([found.train, found.validation])
    predicted = Ridge(found.gamma, solver="svd").fit(powers(x), t).predict(powers(found.test.x))
    error = experiments.tally_choices()[by_training_error][2]
    assert (
        found.test_error == error == pytest.approx(np.mean((predicted - found.test.t) ** 2), 1e-4)
    )


@pytest.mark.parametrize(("convention", "balance"), [("sum", 1.25), ("half", 15 / 11)])
def test_decay_agrees_with_taking_the_steps(convention, balance):
    run, weights = experiments.decay(0.1, 0.01, convention), np.array([2.0, 2.0])
    for step in run.steps:
        assert (run.unpaid[step], run.paid[step]) == pytest.approx(tuple(weights))
        weights = theory.decay_step(weights, [0, 0.1] * (weights - 1.5), 0.1, 0.01, convention)
    assert run.balance == pytest.approx(balance)


@pytest.mark.parametrize("shape", ["l2", "prior", "l1"])
def test_a_penalty_equals_a_budget(shape):
    assert experiments.two_weights(shape, 1.5).multiplier == pytest.approx(1.5)


@pytest.mark.parametrize(
    ("step", "wave", "suited"), [(2, 0, "sparse"), (0, 1, "smooth"), (0, 0, "linear")]
)
def test_validation_favours_the_prior_that_suits_the_data(step, wave, suited):
    runs = [experiments.compare_priors(step, wave, seed=seed).shares for seed in range(5)]
    assert [sum(shares.values()) for shares in runs] == pytest.approx([1] * 5)
    assert np.mean([shares[suited] for shares in runs]) > 0.5


def test_the_sparse_prior_is_a_lasso_on_the_curves_rises():
    def ramps(x):
        return (20 * (x[:, None] + 1) - np.arange(40)).clip(0, 1)

    found = experiments.compare_priors()
    x, t = found.points
    curves = [
        Lasso(gamma / 2 / len(x), tol=1e-9, max_iter=10**5).fit(ramps(x), t).predict(ramps(GRID))
        for gamma in np.logspace(-1, 2, 7)
    ]
    assert np.abs(curves - found.curves["sparse"]).max(axis=1).min() < 1e-3
