"""Sparse penalties, factors, priors and budgets on networks."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_friedman1

import hooke
from hooke import (
    GaussianPrior,
    HookeWarning,
    LinearClassifier,
    LinearRegressor,
    MLPClassifier,
    MLPRegressor,
)
from hooke.network import _curvature as curvature
from tests.linear.test_solutions import Nonnegative

SMALL = {"hidden_layer_sizes": (8,), "activation": "tanh", "max_steps": 600, "ensemble": 1}


@pytest.mark.parametrize(
    "arguments",
    [
        {"penalty": "l1", "gamma": 50.0},
        {"penalty": "l1", "gamma": 50.0, "input_factors": [1, 9, 1, 0, 1, 1]},
        {"penalty": "elasticnet", "gamma": 100.0},
        {"penalty": "inputs", "gamma": 20.0},
        {"penalty": "l2", "gamma": 50.0, "input_factors": [0, 9, 1, 1, 1, 1]},
        {"penalty": Nonnegative(), "gamma": 50.0},
        {"penalty": GaussianPrior(np.arange(6.0), np.arange(1.0, 7)), "gamma": 50.0},
        {"penalty": "l1", "budget": 1.5},
        {"penalty": "l2", "budget": 1.5},
    ],
    ids=str,
)
@pytest.mark.parametrize("is_regression", [True, False])
def test_no_hidden_layer_reaches_the_linear_solver(regression, arguments, is_regression):
    X, y = regression[0], regression[1] if is_regression else regression[1] > 7
    if not is_regression and "gamma" in arguments:
        arguments = arguments | {"gamma": arguments["gamma"] / 3}
    linear, network = (
        (LinearRegressor, MLPRegressor) if is_regression else (LinearClassifier, MLPClassifier)
    )
    exact = linear(standardize=False, **arguments).fit(X, y)
    trained = network((), standardize=False, **arguments).fit(X, y)
    weights = trained.networks_[0].coefs_[0].ravel()
    assert exact.coef_.any()
    assert_allclose(weights, exact.coef_.ravel(), atol=0.01)
    assert_array_equal(weights == 0, exact.coef_.ravel() == 0)
    assert trained.gamma_ == pytest.approx(exact.gamma_, rel=0.03)
    assert trained.effective_parameters_ == pytest.approx(exact.effective_parameters_, rel=0.01)


@pytest.mark.parametrize("batch_size", [16, 64])
def test_l1_finds_the_exact_support_from_small_batches(random, batch_size):
    X = random.normal(size=(400, 30))
    y = X[:, :5] @ [3, -2, 1, 1, -1] + random.normal(size=400)
    exact = LinearRegressor("l1", gamma=200.0, standardize=False).fit(X, y)
    trained = MLPRegressor(
        (), penalty="l1", gamma=200.0, batch_size=batch_size, standardize=False
    ).fit(X, y)
    assert_array_equal(trained.get_support(), exact.get_support())


def test_l1_removes_connections_exactly_and_counts_them(regression):
    model = MLPRegressor(penalty="l1", gamma=3.0).fit(*regression)
    counted = [[(w == 0.0).sum() for w in network.coefs_] for network in model.networks_]
    assert_array_equal(model.zeros_per_layer_, counted)
    assert model.zeros_per_layer_[0, 0] > 0.5 * model.networks_[0].coefs_[0].size
    assert model.score(*regression) > 0.7


@pytest.mark.parametrize("penalty", ["inputs", "auto"])
def test_friedman_keeps_the_five_true_inputs(penalty):
    X, y = make_friedman1(3000, 100, noise=1, random_state=11)
    frame = pd.DataFrame(X).add_prefix("x")
    model = MLPRegressor(penalty=penalty).fit(frame[:1000], y[:1000])
    support = model.get_support()
    assert support[:5].all()
    assert support[5:].sum() <= 2
    for network in model.networks_:
        assert not network.coefs_[0][~support].any()
    assert np.sqrt(np.mean((model.predict(frame.loc[1000:, support]) - y[1000:]) ** 2)) < 1.15


def test_a_categorys_indicators_stay_or_go_together(random):
    frame = pd.DataFrame({name: random.choice(list("abcd"), 400) for name in ("useful", "useless")})
    y = 2.0 * (frame["useful"] == "a") + 0.3 * random.normal(size=400)
    model = MLPRegressor(penalty="inputs", gamma=5.0).fit(
        frame.assign(x=random.normal(size=400)), y
    )
    assert model.networks_[0].coefs_[0].any(axis=1).tolist() == [True] * 4 + [False] * 5


def test_layer_factors_move_the_weight_between_tanh_layers(regression):
    def ratio(factors):
        first, last = (
            MLPRegressor(gamma=1.0, layer_factors=factors, **SMALL)
            .fit(*regression)
            .standardized_weights()[0]
        )
        return np.linalg.norm(first) / np.linalg.norm(last)

    assert ratio([10, 0.1]) < ratio(None) < ratio("increasing") < ratio([0.1, 10])


@pytest.mark.parametrize("factors", ["increasing", "auto"])
def test_named_layer_factors_have_geometric_mean_one(regression, factors):
    model = MLPRegressor(layer_factors=factors, **SMALL | {"hidden_layer_sizes": (4, 4, 4)}).fit(
        *regression
    )
    assert np.prod(model.layer_factors_) == pytest.approx(1)


def test_auto_layer_factors_are_the_best_of_their_family(random):
    X = random.uniform(-1, 1, (300, 1))
    y = np.sin(12 * X[:, 0]) + 0.05 * random.normal(size=300)
    model = MLPRegressor(gamma=[0.3], cv=3, layer_factors="auto", **SMALL | {"max_steps": 2000})
    chosen, error = model.fit(X, y).layer_factors_, model.search_.error
    assert chosen[0] < 1 < chosen[1]  # fast waves need large weights in the first layer
    assert error == model.set_params(layer_factors=chosen).fit(X, y).search_.error
    assert error < 0.8 * model.set_params(layer_factors=None).fit(X, y).search_.error


def test_relu_is_told_that_layer_factors_only_multiply(regression):
    with pytest.warns(HookeWarning, match="only through their product"):
        MLPRegressor((4,), "relu", gamma=1.0, layer_factors=[1, 2], max_steps=10).fit(*regression)


def test_a_prior_ties_a_network_to_an_earlier_one(random):
    X = random.uniform(-2, 2, (600, 2))
    y = np.sin(2 * X[:, 0]) * X[:, 1]
    earlier, new = MLPRegressor(gamma=0.01, activation="tanh").fit(X, y), (X[:15], y[:15] + 0.5)
    tied = MLPRegressor(activation="tanh", penalty=GaussianPrior(earlier)).fit(*new)
    assert (
        tied.score(X, y + 0.5) > 0.95 > MLPRegressor(activation="tanh").fit(*new).score(X, y + 0.5)
    )
    mean = earlier.networks_[0].coefs_
    partly = MLPRegressor(
        activation="tanh", penalty=GaussianPrior(mean, [1e-8, 1e-8, 1]), gamma=1.0
    ).fit(X, -y)
    moves = [np.abs(w - m).max() for w, m in zip(partly.networks_[0].coefs_, mean, strict=True)]
    assert max(moves[:2]) < 1e-3 < 0.1 < moves[2]


@pytest.mark.parametrize("penalty", [hooke.L1(), hooke.L2()], ids=str)
def test_a_budget_is_spent_and_not_exceeded(regression, penalty):
    model = MLPRegressor(penalty=penalty, budget=2.5, **SMALL).fit(*regression)
    assert 2.45 < sum(map(penalty.value, model.penalised_networks_[0].coefs_)) <= 2.5
    assert model.gamma_ > 0
    assert model.score(*regression) > 0.3
    assert MLPRegressor(penalty=penalty, budget=1e6, **SMALL).fit(*regression).gamma_ == 0


def test_effective_parameters_match_a_numerical_jacobian(regression):
    X, y = regression
    X, y = (X - X.mean(axis=0)) / X.std(axis=0), y / y.std()
    model = MLPRegressor(gamma=0.3, standardize=False, **SMALL).fit(X, y)
    network, columns = model.networks_[0], []
    for array in (*network.coefs_, *network.intercepts_):
        for index in np.ndindex(array.shape):
            before = network.outputs(X)
            array[index] += 1e-7
            columns.append((network.outputs(X) - before)[:, 0] / 1e-7)
    weights, biases = np.split(np.transpose(columns), [56], axis=1)
    weights -= biases @ np.linalg.pinv(biases, 1e-3) @ weights
    H = weights.T @ weights
    assert model.effective_parameters_ == pytest.approx(
        np.trace(H @ np.linalg.inv(H + 0.3 * np.eye(56))), rel=0.01
    )


def test_probes_estimate_effective_parameters(random, monkeypatch):
    X = random.normal(size=(3000, 10))
    model = MLPRegressor(gamma=0.3, **SMALL | {"hidden_layer_sizes": (24,)})
    y = np.sin(X).sum(axis=1) + X[:, 0] * X[:, 1]
    exact = model.fit(X, y).effective_parameters_
    monkeypatch.setattr(curvature, "_EXACT_FLOPS", 0)
    assert exact != model.fit(X, y).effective_parameters_ == pytest.approx(exact, rel=0.1)


def test_early_stopping_finds_a_valley(regression):
    curve = MLPRegressor().early_stopping(*regression)
    assert curve.steps[0] < curve.best_step < curve.steps[-1]
    assert curve.train_error[-1] < 0.5 * curve.validation_error.min()
