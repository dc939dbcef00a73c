"""Many levels, sparse and extreme inputs, groups of outputs, and what a fit records."""

import tracemalloc
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model
from sklearn.linear_model import Lasso
from sklearn.model_selection import KFold, LeaveOneOut, cross_val_predict

import hooke
from hooke import L1, GaussianPrior, HookeWarning, LinearClassifier, LinearRegressor
from hooke._likelihoods import SquaredError
from hooke.linear._solver import LinearProblem, LinearSolver
from hooke.search import Job, TrainingData, Validation


def shops(n_rows, n_shops, seed=0):
    """Shops within regions, a crossed category and a number with a large offset."""
    random = np.random.default_rng(seed)
    shop, day = random.integers(0, n_shops, n_rows), random.integers(0, 60, n_rows)
    x = random.normal(size=n_rows)
    codes = {"shop": shop, "region": shop % 70, "day": day}
    X = pd.DataFrame({name: np.char.add(name, own.astype(str)) for name, own in codes.items()})
    signal = random.normal(size=n_shops)[shop] + random.normal(size=60)[day] / 2 + x
    return X.assign(x=x + 1e4), signal + random.normal(size=n_rows) / 2, random


def inputs_of(model, X):
    return model.encoding_.expand(model.encode(X)[0])


@pytest.mark.parametrize("target", ["values", "outputs", "counts", "two classes", "four classes"])
def test_many_levels_meet_the_optimality_conditions(target):
    X, y, random = shops(3000, 1300)
    weights, common = random.uniform(0.5, 2, len(y)), {"gamma": 0.5, "standardize": False}
    if "classes" in target:
        y = np.digitize(y, [0] if "two" in target else [-1, 0, 1])
        model = LinearClassifier(**common).fit(X, y, weights)
        misses = (model.predict_proba(X) - np.eye(y.max() + 1)[y])[:, -len(model.coef_) :]
    else:
        y = {"values": y, "outputs": np.c_[y, y**2], "counts": np.exp(y / 2).round()}[target]
        loss = "poisson" if target == "counts" else "squared_error"
        model = LinearRegressor(loss=loss, **common).fit(X, y, weights)
        misses = (model.predict(X) - y).reshape(len(y), -1)
    pulls, w = weights[:, None] * misses, np.atleast_2d(model.coef_).T
    assert_allclose(pulls.sum(axis=0), 0, atol=1e-4)
    assert_allclose(inputs_of(model, X).T @ (pulls - pulls.mean(axis=0)), -0.5 * w, atol=1e-4)


def test_default_ridge_on_many_levels_agrees_with_the_closed_form(monkeypatch):
    X, y, _ = shops(4000, 720)
    train, test = slice(2500), slice(2500, None)
    ours = LinearRegressor().fit(X[train], y[train])
    monkeypatch.setattr("hooke.linear._problem._MOST_GRAM_LEVELS", 10**6)
    exact = LinearRegressor(gamma=ours.search_.gammas).fit(X[train], y[train])
    assert (ours.search_.n_splits.max(), exact.search_.n_splits.max()) == (5, 1)
    assert exact.search_.validation_error[ours.search_.index] < 1.03 * exact.search_.error
    assert_allclose(ours.path_.effective_parameters, exact.path_.effective_parameters, rtol=0.15)
    assert_allclose([ours.noise_std_, ours.prior_std_], [exact.noise_std_, exact.prior_std_], 0.05)
    with pytest.warns(hooke.DataWarning):
        predicted, spread = ours.predict(X[test], return_std=True)
    assert 0.9 < np.mean(np.abs(predicted - y[test]) < 1.96 * spread) < 0.98


@pytest.mark.parametrize("gamma", [0.0, 1e-6, 1.0])
def test_weak_ridge_on_levels_needs_no_dense_decomposition(monkeypatch, gamma):
    monkeypatch.delattr("hooke.linear._spectrum._from_qr")
    X, y, _ = shops(1500, 100)
    model = LinearRegressor(gamma=gamma, standardize=False).fit(X, y)
    inputs = sparse.csr_array(inputs_of(model, X)).toarray()
    left, values, right = np.linalg.svd(inputs - inputs.mean(axis=0), full_matrices=False)
    gains = np.where(values > 1e-6, values / (values**2 + gamma), 0)
    assert_allclose(model.coef_, right.T @ (gains * (left.T @ (y - y.mean()))), atol=1e-8)


def test_solving_hopeless_strengths_loosely_changes_the_curve_little(monkeypatch):
    X, y, _ = shops(3000, 900)
    model = LinearClassifier(gamma=np.logspace(-2, 2, 7), cv=2)
    loose = model.fit(X, y > 0).search_
    monkeypatch.setattr("hooke.linear._paths._HOPELESS", np.inf)
    exact = model.fit(X, y > 0).search_
    assert (loose.gamma, loose.error) == (exact.gamma, exact.error)
    assert loose.validation_error[0] != exact.validation_error[0]
    assert_allclose(loose.validation_error, exact.validation_error, rtol=0.03)


def test_a_sparse_lassos_curve_is_right_at_hopeless_strengths_too(random):
    """Columns are as unevenly filled as words are, which makes loose solves drift."""
    chances = 1 / (np.arange(3000) + 30)
    cells = np.repeat(np.arange(1500), 30), random.choice(3000, 45_000, p=chances / chances.sum())
    X = sparse.csr_matrix((random.random(45_000), cells))
    y = X[:, :10] @ np.full(10, 3.0) + random.normal(size=1500)
    train, test, gammas = np.arange(900), np.arange(900, 1500), np.geomspace(0.5, 50, 20)
    model = LinearRegressor("l1", gamma=gammas, cv=[(train, test)], standardize=False)
    peers = [Lasso(g / 2 / len(train), tol=1e-9, max_iter=10**5) for g in gammas]
    expected = [np.mean((p.fit(X[train], y[train]).predict(X[test]) - y[test]) ** 2) for p in peers]
    assert expected[0] > 1.3 * min(expected)
    assert_allclose(model.fit(X, y).search_.validation_error, expected, rtol=1e-3)


def test_the_lasso_finds_rare_levels_beside_a_strong_number():
    X, y, _ = shops(3000, 900)
    X, y = X[["shop", "x"]], y + 100 * X["x"]
    assert LinearRegressor("l1", cv=3).fit(X, y).search_.error < 1.3  # 1.5 without the shops


@pytest.mark.parametrize("model", [LinearRegressor, LinearClassifier])
def test_sparse_input_with_missing_values_stays_sparse(random, model):
    X = sparse.random_array((5000, 6000), density=5e-4, format="csr", rng=random)
    y = X @ random.normal(size=6000) > 0
    X.data[::50] = np.nan
    tracemalloc.start()
    model(gamma=30.0).fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.25 * 8 * 5000 * 6000


@pytest.mark.parametrize("penalty", ["l2", "l1"])
@pytest.mark.parametrize("model", [LinearRegressor, LinearClassifier])
def test_sparse_input_fits_as_dense_input_does(regression, random, model, penalty):
    X, y = regression
    X[:, 2:] *= random.uniform(size=(120, 4)) < 0.2
    X[:, 1] += 1e8
    X[:9, 0] = X[5:12, 2] = np.nan
    y = y if model is LinearRegressor else y > 7
    dense, own = (
        model(penalty, cv=KFold(3)).fit(form(X), y) for form in (np.asarray, sparse.csr_array)
    )
    assert_allclose(own.coef_, dense.coef_, atol=1e-6)
    assert_allclose(own.predict_encoded(sparse.csr_array(X)), dense.predict_encoded(X), atol=1e-5)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("penalty", ["l2", "l1"])
@pytest.mark.parametrize("sizes", [1e-200, 1e200, [1e-200, 1e200, 1e-200, 1, 1e150, 1]])
def test_the_inputs_units_do_not_matter(regression, form, penalty, sizes):
    X, y = regression
    X[30:, 2], X[3, 0] = 0, np.nan
    for kind, target in ((LinearRegressor, y), (LinearClassifier, y > 7)):
        model = kind(penalty, cv=KFold(3))
        expected, weights = model.fit(X, target).predict_encoded(X), model.standardized_weights()
        scaled = form(X * sizes)
        assert_allclose(model.fit(scaled, target).predict_encoded(scaled), expected, atol=1e-6)
        assert_allclose(model.standardized_weights()[0][0], weights[0][0], atol=1e-6)


@pytest.mark.parametrize("size", [1e-200, 1e200])
def test_sizes_that_cannot_be_squared_are_refused(regression, size):
    X, y = regression
    with pytest.raises(ValueError, match="too extreme"):
        LinearRegressor(standardize=False).fit(X * size, y)
    with pytest.raises(ValueError, match="too extreme"):
        LinearRegressor().fit(X, y * size)


@pytest.mark.parametrize("shape", [(120, 12), (40, 130)])
def test_inputs_drops_an_input_for_all_outputs_or_none(random, shape):
    X = random.normal(size=shape)
    Y = X[:, :3] @ [[3, 0.05, 0], [0, 3, 0.05], [0.05, 0, 3]] + random.normal(size=(len(X), 3))
    for model, target in ((LinearRegressor, Y), (LinearClassifier, Y.argmax(axis=1))):
        is_used = model("inputs", rule="1se", cv=3).fit(X, target).coef_ != 0
        assert (is_used == is_used[0]).all()
        assert is_used[0, :3].all()
        assert is_used.mean() < 0.6


@pytest.mark.parametrize("shape", [(60, 8), (20, 50)])
def test_the_group_lasso_equals_scikit_learns(random, shape):
    X = random.normal(size=shape)
    Y = X[:, :3] @ random.normal(size=(3, 2)) + random.normal(size=(len(X), 2))
    ours = LinearRegressor(hooke.penalties.GroupNorm(), gamma=20.0, standardize=False).fit(X, Y)
    peer = linear_model.MultiTaskLasso(10 / len(X), tol=1e-13).fit(X, Y)
    assert peer.coef_.any()
    assert_allclose(ours.coef_, peer.coef_, atol=1e-6)


def test_under_inputs_a_weight_of_three_is_three_rows(random):
    X = random.normal(size=(40, 20))
    y = X[:, :3] @ [2, -1, 0.5] + 2 * random.normal(size=40)
    model = LinearRegressor("inputs", gamma=30.0)
    weighted = model.fit(X, y, np.full(40, 3)).coef_
    assert_allclose(model.fit(X.repeat(3, axis=0), y.repeat(3)).coef_, weighted, atol=1e-8)


def test_the_spread_follows_each_output_and_ignores_the_size_of_small_weights(regression, random):
    X, y = regression
    plain = LinearRegressor().fit(X, y)
    shares = LinearRegressor().fit(X, y, np.full(120, 1 / 120))
    assert_allclose(shares.predict(X, return_std=True), plain.predict(X, return_std=True))
    assert_allclose(
        [shares.noise_std_, shares.prior_std_], [plain.noise_std_, plain.prior_std_], 1e-5
    )
    Y = X[:, :2] + [0.1, 100] * random.normal(size=(120, 2))
    spreads = LinearRegressor(gamma=0.01).fit(X, Y).predict(X, return_std=True)[1]
    assert_allclose(spreads.mean(axis=0), [0.1, 100], rtol=0.2)


@dataclass
class OwnL1(L1):
    """No solver knows this class, so it takes the general way."""


@pytest.mark.parametrize("loss", ["squared_error", "poisson", "huber", "quantile"])
def test_the_general_solver_agrees_with_the_one_for_l1(regression, loss):
    X, y = regression
    own, known = (
        LinearRegressor(p, loss=loss, gamma=9.0).fit(X[:61], abs(y[:61])) for p in (OwnL1(), "l1")
    )
    assert_allclose(own.coef_, known.coef_, atol=1e-4)


@pytest.mark.parametrize(
    ("limit", "arguments"),
    [
        ("_newton._MAX_STEPS", {"loss": "poisson"}),
        ("_kinks._MOST_ROUNDS", {"loss": "quantile"}),
        ("_paths._MOST_PROXIMAL_STEPS", {"penalty": OwnL1()}),
        ("_active_set._STEPS_PER_WEIGHT", {"penalty": "l1"}),
        ("_sparse_ridge._MOST_PRODUCTS", {}),
    ],
)
def test_a_solver_that_runs_out_of_steps_says_so(monkeypatch, regression, limit, arguments):
    monkeypatch.setattr(f"hooke.linear.{limit}", 0 if "active" in limit else 1)
    X, y = regression if arguments else shops(2000, 900)[:2]
    with pytest.warns(HookeWarning, match="short of the minimum"):
        LinearRegressor(gamma=1.0, **arguments).fit(X, abs(y))


@pytest.mark.parametrize("model", [LinearRegressor, LinearClassifier])
def test_an_update_keeps_the_earlier_model_until_the_new_rows_overrule_it(model, tmp_path):
    X, y, _ = shops(1500, 80)
    X.loc[::7, "x"], before, after = np.nan, y, y - 3 * (X["x"].to_numpy() - 1e4)
    if model is LinearClassifier:
        before, after = before > 0, after > 0
    earlier = model().fit(X[:1000], before[:1000])
    kept = model(GaussianPrior(earlier)).fit(X[1000:1060], before[1000:1060])
    assert kept.gamma_ == np.inf
    kept.save(tmp_path / "kept")
    assert_allclose(hooke.load(tmp_path / "kept").predict(X), earlier.predict(X))
    moved = model(GaussianPrior(earlier)).fit(X[1000:], after[1000:])
    assert moved.score(X[:1000], after[:1000]) > earlier.score(X[:1000], after[:1000]) + 0.2
    held = model(GaussianPrior(earlier), gamma=1e12).fit(X[1000:], after[1000:])
    assert_allclose(held.coef_, earlier.coef_, atol=1e-6)


def test_a_full_covariance_takes_missing_values_as_their_means(regression):
    X, y = regression
    X[:10, 0] = np.nan
    filled = np.c_[np.nan_to_num(X, nan=np.nanmean(X[:, 0])), np.isnan(X[:, 0])]
    model = LinearRegressor(GaussianPrior(0.5, np.eye(7) + 0.5), gamma=20.0)
    assert_allclose(model.fit(X, y).predict(X), model.fit(filled, y).predict(filled))


@pytest.mark.parametrize("most_kept", [0, 10**6])
def test_held_out_predictions_are_those_of_leave_one_out(monkeypatch, regression, most_kept):
    monkeypatch.setattr("hooke.linear._leave_one_out._MOST_KEPT", most_kept)
    X, y = (part[:25] for part in regression)
    validation = Validation(TrainingData(X, y[:, None], np.ones(25), False), SquaredError(), [])
    problem = LinearProblem(validation, X, SquaredError(), None, True, np.zeros(6, bool))
    solver = LinearSolver(problem, hooke.L2(), np.ones(6), np.arange(6))
    score = solver.scores([Job(0, gamma) for gamma in (1.0, 2.0, 3.0, 4.0)])[2]
    expected = cross_val_predict(linear_model.Ridge(3.0), X, y, cv=LeaveOneOut())
    assert_allclose(solver.held_out(0, 3.0, score)[:, 0], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("model", "penalty", "error"),
    [(LinearRegressor, "l2", 1e-9), (LinearRegressor, "l1", 0.03), (LinearClassifier, "l2", 0.1)],
)
def test_the_path_is_close_to_the_fits_at_its_strengths(regression, model, penalty, error):
    X, y = regression
    y = y if model is LinearRegressor else y > 7
    fitted = model(penalty, cv=KFold(5)).fit(X, y)
    path, chosen = fitted.path_, fitted.search_.index
    assert_allclose(path.weights[chosen], fitted.standardized_weights()[0][0][:, 0])
    assert path.effective_parameters[chosen] == pytest.approx(fitted.effective_parameters_)
    for k in range(chosen, len(path.gammas), 3):
        exact = model(penalty, gamma=path.gammas[k]).fit(X, y)
        assert_allclose(path.weights[k], exact.standardized_weights()[0][0][:, 0], atol=3 * error)
        assert path.effective_parameters[k] == pytest.approx(
            exact.effective_parameters_, abs=40 * error
        )


@pytest.mark.parametrize(("n_rows", "n_classes"), [(200, 2), (20, 2), (200, 4)])
@pytest.mark.parametrize("largest_exact", [1000, 0])
def test_effective_parameters_follow_their_definition(
    monkeypatch, random, n_rows, n_classes, largest_exact
):
    monkeypatch.setattr("hooke.linear._counting._LARGEST_EXACT", largest_exact)
    X, y = random.normal(size=(n_rows, 30)), np.arange(n_rows) % n_classes
    model = LinearClassifier(gamma=8.0, standardize=False).fit(X, y)
    rows, shares = np.c_[X, np.ones(n_rows)], model.predict_proba(X)[:, -len(model.coef_) :]
    hessian = sum(
        np.kron(np.diag(p) - np.outer(p, p), np.outer(x, x))
        for p, x in zip(shares, rows, strict=True)
    )
    ridge = np.diag(np.tile(np.append(np.full(30, 8.0), 0), len(model.coef_)))
    expected = np.trace(np.linalg.pinv(hessian + ridge, 1e-10) @ hessian) - (n_classes - 1)
    # Eight random probes have a variance of at most twice the count, over eight.
    error = 1e-6 if largest_exact else 2 * (expected / 4) ** 0.5
    assert model.effective_parameters_ == pytest.approx(expected, abs=error)


@pytest.mark.parametrize("gamma", [1e-3, 30.0])
def test_the_spread_of_a_prediction_from_large_wide_data(random, gamma):
    X, y = random.normal(size=(110, 5000)), random.normal(size=110)
    model = LinearRegressor(gamma=gamma, standardize=False, fit_intercept=False).fit(X, y)
    new = np.vstack([X[:5], random.normal(size=(5, 5000))])
    inverse, cross = np.linalg.inv(X @ X.T + gamma * np.eye(110)), new @ X.T
    shares = ((new**2).sum(axis=1) - (cross @ inverse * cross).sum(axis=1)) / gamma
    expected = np.sqrt(gamma * y @ inverse @ y / 110 * (1 + shares))
    assert_allclose(model.predict(new, return_std=True)[1], expected, rtol=1e-5)
