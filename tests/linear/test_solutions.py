"""Linear fits against direct solves, scikit-learn and the optimality conditions."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import minimize
from sklearn import linear_model

from hooke import ElasticNet, GaussianPrior, LinearClassifier, LinearRegressor, Penalty

SHAPES = [(60, 5), (40, 90), (300, 130)]


def problem(n_rows, n_inputs, seed=0, density=1.0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, n_inputs)) + 0.5 * random.normal(size=(n_rows, 1)) + 1
    X *= random.uniform(size=X.shape) < density ** (1 + np.arange(n_inputs) % 2)
    y = X[:, :4] @ [2, -1, 1, 0.5] + random.normal(size=n_rows)
    return X, y, random.uniform(0.5, 2, n_rows)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("share", [0.0, 0.4, 1.0])
def test_regression_matches_scikit_learn(shape, form, fit_intercept, share):
    X, y, weights = problem(*shape, density=0.5)
    gamma, total = 12.0, weights.sum()
    ours = LinearRegressor(
        ElasticNet(share), gamma=gamma, standardize=False, fit_intercept=fit_intercept
    )
    ours.fit(form(X), y, weights)
    l1, l2 = gamma * share / (2 * total), gamma * (1 - share) / total
    peer = linear_model.ElasticNet(l1 + l2, l1_ratio=l1 / (l1 + l2), tol=1e-13, max_iter=10**5)
    peer = (peer if share else linear_model.Ridge(gamma)).set_params(fit_intercept=fit_intercept)
    peer.fit(X, y, weights)
    assert peer.coef_.any()
    assert_allclose(ours.coef_, peer.coef_, atol=1e-7)
    assert_allclose(ours.intercept_, peer.intercept_, atol=1e-6)
    assert ((ours.coef_ == 0) == (peer.coef_ == 0)).all()


@pytest.mark.parametrize("shape", [*SHAPES, (150, 700)])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("share", [0.0, 0.5, 1.0])
def test_classes_meet_the_optimality_conditions(shape, form, n_classes, share):
    X, y, weights = problem(*shape, density=0.5)
    labels = np.searchsorted(np.quantile(y, np.arange(1, n_classes) / n_classes), y)
    model = LinearClassifier(ElasticNet(share), gamma=4.0, standardize=False).fit(
        form(X), labels, weights
    )
    residuals = 2 * weights[:, None] * (model.predict_proba(X) - np.eye(n_classes)[labels])
    w = model.coef_.T
    slope = X.T @ residuals[:, -w.shape[1] :] + 8 * (1 - share) * w
    assert w.any()
    assert_allclose(residuals.sum(axis=0), 0, atol=1e-4)
    assert_allclose(slope[w != 0], -4 * share * np.sign(w[w != 0]), atol=1e-4)
    assert (np.abs(slope[w == 0]) <= 4 * share + 1e-4).all()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("penalty", ["l2", "l1", "elasticnet"])
def test_the_solver_for_large_problems_agrees_with_the_exact_one(monkeypatch, form, penalty):
    X, y, weights = problem(400, 12, density=0.5)
    X = form(np.column_stack([X, X[:, 0] + X[:, 1]]))
    classes = np.searchsorted(np.quantile(y, np.arange(1, 9) / 9), y)
    model = LinearClassifier(penalty, gamma=0.05)
    exact = model.fit(X, classes, weights).predict_proba(X)
    monkeypatch.setattr("hooke.linear._newton._DENSE_PARAMETERS", 0)
    assert_allclose(model.fit(X, classes, weights).predict_proba(X), exact, atol=1e-6)


def test_more_classes_than_inputs_match_scikit_learn(monkeypatch, random):
    labels = np.arange(600) % 30
    X = random.normal(size=(600, 4)) + random.normal(size=(30, 4))[labels]
    monkeypatch.setattr("hooke.linear._newton._DENSE_PARAMETERS", 0)
    ours = LinearClassifier(gamma=1.0, standardize=False).fit(X, labels)
    peer = linear_model.LogisticRegression(tol=1e-10, max_iter=10_000).fit(X, labels)
    assert_allclose(ours.predict_proba(X), peer.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("weakest", [0.0, 1e-3])
def test_a_folds_ridge_curve_on_many_inputs_matches_scikit_learn(fit_intercept, weakest):
    X, y, weights = problem(500, 170)
    X[:, 7], y = 3.0, np.column_stack([y, X[:, 9] - y])
    train, test, gammas = np.arange(400), np.arange(400, 500), [weakest, 1.0, 300.0]
    common = {"fit_intercept": fit_intercept}
    ours = LinearRegressor(gamma=gammas, cv=[(train, test)], standardize=False, **common)
    search = ours.fit(X, y, weights).search_
    for k, gamma in enumerate(gammas):
        peer = linear_model.Ridge(gamma or 1e-7, **common).fit(X[train], y[train], weights[train])
        errors = ((peer.predict(X) - y) ** 2).sum(axis=1)
        for found, rows in ((search.train_error, train), (search.validation_error, test)):
            assert_allclose(found[k], np.average(errors[rows], weights=weights[rows]), rtol=1e-6)


def test_standardising_uses_the_weighted_spread():
    X, y, weights = problem(50, 4)
    Y = np.column_stack([y, 3 - y**2])
    spread = np.sqrt(np.cov(X.T, aweights=weights, ddof=0).diagonal())
    peer = linear_model.Ridge(9.0).fit(X / spread, Y, weights)
    assert_allclose(LinearRegressor(gamma=9.0).fit(X, Y, weights).coef_, peer.coef_ / spread)


@pytest.mark.parametrize("shape", SHAPES[:2])
@pytest.mark.parametrize(("gamma", "weight"), [(1e-10, 1.0), (1.0, 1e12), (0.0, 1.0)])
def test_a_tiny_strength_or_huge_weights_stay_tame(shape, gamma, weight):
    X, y, _ = problem(*shape)
    X[:, 1] = X[:, 0]
    model = LinearRegressor(gamma=gamma, standardize=False).fit(X, y, np.full(len(y), weight))
    assert_allclose(model.coef_, np.linalg.pinv(X - X.mean(axis=0), 1e-10) @ y, atol=1e-6)


def test_identical_inputs_share_their_weight(regression):
    X, y = regression
    coef = LinearRegressor(gamma=1.0).fit(X[:, [0, 0, 1]], y).coef_
    assert coef[0] == pytest.approx(coef[1])
    assert coef[0] > 0.5


@pytest.mark.parametrize("penalty", ["l2", "l1", "inputs"])
def test_a_huge_strength_predicts_the_mean(regression, penalty):
    X, y = regression
    model = LinearRegressor(penalty, gamma=1e14).fit(X, y + 1e9)
    assert_allclose(model.predict(X) - 1e9, y.mean(), atol=1e-5)


@pytest.mark.parametrize("penalty", ["l2", "l1"])
def test_input_factors_rescale_and_free(regression, penalty):
    X, y = regression
    factors = np.array([0, 1, 4, 1, 0.25, 1])
    ours = LinearRegressor(penalty, gamma=60.0, input_factors=factors, standardize=False).fit(X, y)
    free = np.column_stack([np.ones(len(y)), X[:, 0]])
    rest = np.eye(len(y)) - free @ np.linalg.pinv(free)
    units = factors[1:] ** (0.5 if penalty == "l2" else 1)
    peer = linear_model.Ridge(60.0) if penalty == "l2" else linear_model.Lasso(0.25, tol=1e-13)
    assert_allclose(
        ours.coef_[1:], peer.fit(rest @ X[:, 1:] / units, rest @ y).coef_ / units, atol=1e-8
    )


@pytest.mark.parametrize("form", ["scalar", "diagonal", "full"])
def test_a_gaussian_prior_matches_its_closed_form(regression, random, form):
    X, y = regression
    root, mean = random.normal(size=(6, 6)), random.normal(size=6)
    given = {"scalar": 0.1, "diagonal": root[0] ** 2 + 0.01, "full": root @ root.T}[form]
    precision = np.linalg.inv(given if form == "full" else np.eye(6) * given)
    Z = X - X.mean(axis=0)
    expected = np.linalg.solve(Z.T @ Z + 30 * precision, Z.T @ y + 30 * precision @ mean)
    model = LinearRegressor(GaussianPrior(mean, given), gamma=30.0).fit(X, y)
    assert_allclose(model.coef_, expected)
    assert model.predict(X).mean() == pytest.approx(y.mean())
    held = LinearClassifier(GaussianPrior(mean, given), gamma=1e9).fit(X, y > 7)
    assert_allclose(held.coef_[0], mean, atol=1e-4)


@pytest.mark.parametrize("model", [LinearRegressor, LinearClassifier])
@pytest.mark.parametrize(("penalty", "power"), [("l2", 2), ("l1", 1)])
def test_a_budget_equals_its_multiplier(regression, model, penalty, power):
    X, y = regression
    y = y if model is LinearRegressor else y > 7
    bound = model(penalty, budget=1.5, standardize=False).fit(X, y)
    assert np.sum(np.abs(bound.coef_) ** power) == pytest.approx(1.5)
    assert_allclose(
        model(penalty, gamma=bound.gamma_, standardize=False).fit(X, y).coef_,
        bound.coef_,
        atol=1e-6,
    )
    assert model(penalty, budget=1e6).fit(X, y).gamma_ == 0


@pytest.mark.parametrize("shape", [(25, 4), (15, 30)])
def test_leave_one_out_agrees_with_brute_force(shape):
    X, y, weights = problem(*shape)
    gammas = [1e-9, 0.1, 5.0, 1e9]
    search = LinearRegressor(gamma=gammas, standardize=False).fit(X, y, weights).search_
    for gamma, error in zip(gammas, search.validation_error, strict=True):
        misses = []
        for row in range(len(y)):
            rest = np.arange(len(y)) != row
            peer = linear_model.Ridge(gamma, solver="svd").fit(X[rest], y[rest], weights[rest])
            misses.append(peer.predict(X[[row]])[0] - y[row])
        assert error == pytest.approx(np.average(np.square(misses), weights=weights), rel=1e-5)


def test_the_posterior_matches_the_textbook(regression):
    X, y = regression
    X, y = X - X.mean(axis=0), y - y.mean()
    model = LinearRegressor(gamma=5.0, standardize=False, fit_intercept=False).fit(X, y)
    stiffness = X.T @ X + 5 * np.eye(6)
    assert model.effective_parameters_ == pytest.approx(
        np.trace(np.linalg.solve(stiffness, X.T @ X))
    )

    def surprise(logs):
        covariance = np.exp(2 * logs[0]) * np.eye(len(y)) + np.exp(2 * logs[1]) * X @ X.T
        return np.linalg.slogdet(covariance)[1] + y @ np.linalg.solve(covariance, y)

    assert_allclose(
        [model.noise_std_, model.prior_std_], np.exp(minimize(surprise, [0, 0]).x), rtol=1e-3
    )
    gamma = (model.noise_std_ / model.prior_std_) ** 2
    spread = model.set_params(gamma=gamma).fit(X, y).predict(3 * X, return_std=True)[1]
    leverage = 9 * np.diag(X @ np.linalg.solve(X.T @ X + gamma * np.eye(6), X.T))
    assert_allclose(spread, model.noise_std_ * np.sqrt(1 + leverage), rtol=1e-5)


def test_the_adaptive_lasso_keeps_only_what_matters(random):
    X = random.normal(size=(300, 40))
    y = X[:, :3] @ [2, -1, 1] + random.normal(size=300)
    assert LinearRegressor("inputs", rule="1se").fit(X, y).get_support(indices=True).tolist() == [
        0,
        1,
        2,
    ]
    assert LinearRegressor("auto").fit(X, y).penalty_ != "l2"


def test_auto_takes_l2_on_a_tie_and_shares_the_folds(random):
    X, noise = random.normal(size=(200, 3)), random.normal(size=200)
    model = LinearRegressor("auto").fit(X, noise, random.uniform(1, 2, 200))
    assert model.penalty_ == "l2"
    assert list(model.searches_) == ["l2", "l1", "inputs"]
    assert len({tuple(search.split_weights) for search in model.searches_.values()}) == 1


@dataclass
class Nonnegative(Penalty):
    sparse = True

    def terms(self, w):
        return abs(w)

    def prox(self, w, step):
        return (w - step).clip(0)


def test_a_new_penalty_needs_no_solver(regression):
    X, y = regression
    peer = linear_model.Lasso(0.05, positive=True, tol=1e-12).fit(X, y)
    assert_allclose(
        LinearRegressor(Nonnegative(), gamma=12.0, standardize=False).fit(X, y).coef_,
        peer.coef_,
        atol=1e-5,
    )
    assert (LinearRegressor(Nonnegative()).fit(X, y).coef_ >= 0).all()
