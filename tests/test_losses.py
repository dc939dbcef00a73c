"""Each loss against its definition, and linear fits under it against other libraries."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special
from scipy.optimize import minimize
from sklearn import linear_model, metrics
from sklearn.base import clone
from sklearn.model_selection import KFold, cross_val_score

from hooke import (
    ElasticNet,
    GaussianPrior,
    Huber,
    LinearRegressor,
    MLPRegressor,
    Quantile,
    Tweedie,
)
from hooke._likelihoods import Categorical, Likelihood

POWERS = [1.0, 1.5, 2.0]
LOSSES = ["poisson", "gamma", "tweedie", "huber", Quantile(0.8)]
SHAPES = [(80, 5), (30, 110)]


def amounts(n_rows=80, n_inputs=5, power=2.0, seed=0):
    """Positive targets, with zeros where the power allows them. Some inputs are mostly zero."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, n_inputs)) + 0.5 * random.normal(size=(n_rows, 1))
    X[:, 2::2] *= random.uniform(size=X[:, 2::2].shape) < 0.25
    means = np.exp(1 + X[:, :3] @ [0.6, -0.4, 0.3])
    y = random.poisson(means) if power < 2 else random.gamma(3, means / 3)
    return X, y.astype(float), random.uniform(0.5, 2, n_rows)


@pytest.mark.parametrize(
    ("loss", "peer"),
    [
        *[(Tweedie(p), metrics.mean_tweedie_deviance) for p in (*POWERS, 3.0)],
        (Quantile(0.8), lambda y, p: 2 * metrics.mean_pinball_loss(y, p, alpha=0.8)),
        (Huber(0.7), lambda y, p: 2 * special.huber(0.7, y - p).mean()),
    ],
)
def test_a_deviance_and_its_derivatives(random, loss, peer):
    y, outputs = random.gamma(2, size=(50, 1)), random.normal(size=(50, 1))
    own = {"power": loss.power} if loss.has_log_link else {}
    assert loss.deviance(outputs, y).mean() == pytest.approx(
        peer(y, loss.predictions(outputs), **own)
    )
    rise = loss.deviance(outputs + 1e-6, y) - loss.deviance(outputs - 1e-6, y)
    assert_allclose(loss.slope(outputs, y)[:, 0], rise / 4e-6, atol=1e-6)
    both = loss.deviance_and_slope(outputs, y)
    assert_allclose(both[0], loss.deviance(outputs, y), atol=1e-12)
    assert_allclose(both[1], loss.slope(outputs, y), atol=1e-12)
    if not loss.kink and own.get("power", 1) <= 2:
        bend = loss.slope(outputs + 1e-6, y) - loss.slope(outputs - 1e-6, y)
        assert_allclose(loss.curvature(outputs, y)[0], bend / 2e-6, atol=1e-6)


@pytest.mark.parametrize("n_classes", [2, 5])
def test_the_fast_form_for_classes_agrees_with_the_plain_one(random, n_classes):
    loss, labels = Categorical(n_classes), random.integers(0, n_classes, (200, 1)).astype(float)
    outputs = 20 * random.normal(size=(200, loss.n_outputs(labels)))
    deviance, slope = loss.deviance_and_slope(outputs, labels)
    assert_allclose(deviance, loss.deviance(outputs, labels), atol=1e-12)
    assert_allclose(slope, loss.slope(outputs, labels), atol=1e-12)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("power", [*POWERS, 3.0])
def test_log_link_fits_equal_scikit_learns(shape, form, power):
    X, y, weights = amounts(*shape, power)
    named = {1.0: linear_model.PoissonRegressor(), 2.0: linear_model.GammaRegressor()}
    peer = named.get(power, linear_model.TweedieRegressor(power=power, link="log"))
    peer.set_params(alpha=0.1, tol=1e-12, max_iter=5000).fit(X, y, weights)
    ours = LinearRegressor(loss=Tweedie(power), gamma=0.1 * weights.sum(), standardize=False)
    ours.fit(form(X), y, weights)
    assert_allclose(ours.coef_, peer.coef_, atol=1e-6)
    assert_allclose(ours.predict(form(X)), peer.predict(X), rtol=1e-5)


@pytest.mark.filterwarnings("ignore:::glum")
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("power", POWERS)
@pytest.mark.parametrize("ratio", [1.0, 0.4])
def test_sparse_log_link_fits_equal_glums(shape, power, ratio):
    glum = pytest.importorskip("glum")
    X, y, weights = amounts(*shape, power)
    peer = glum.GeneralizedLinearRegressor(
        family=glum.TweedieDistribution(power),
        link="log",
        alpha=0.08,
        l1_ratio=ratio,
        gradient_tol=1e-9,
    ).fit(X, y, sample_weight=weights)
    l1, l2 = 0.08 * weights.sum() * np.array([2 * ratio, 1 - ratio])
    ours = LinearRegressor(
        ElasticNet(l1 / (l1 + l2)), loss=Tweedie(power), gamma=l1 + l2, standardize=False
    ).fit(X, y, weights)
    assert peer.coef_.any()
    assert_allclose(ours.coef_, peer.coef_, atol=1e-6)
    assert ((ours.coef_ == 0) == (peer.coef_ == 0)).all()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("level", "alpha"), [(0.5, 0.05), (0.9, 0.01), (0.05, 0.005)])
def test_quantile_fits_equal_the_linear_program(shape, form, level, alpha):
    X, y, weights = amounts(*shape)
    peer = linear_model.QuantileRegressor(quantile=level, alpha=alpha).fit(X, y, weights)
    gamma = 2 * weights.sum() * alpha
    ours = LinearRegressor("l1", loss=Quantile(level), gamma=gamma, standardize=False)
    ours.fit(form(X), y, weights)
    assert peer.coef_.any()
    assert_allclose([ours.intercept_, *ours.coef_], [peer.intercept_, *peer.coef_], atol=1e-7)
    assert ((ours.coef_ == 0) == (np.abs(peer.coef_) < 1e-12)).all()


@pytest.mark.parametrize("kind", ["plain", "no intercept", "ties", "outlier", "working sets"])
@pytest.mark.filterwarnings("ignore:The target has 1 value far")
def test_wide_quantile_fits_equal_the_linear_program(random, kind):
    X, weights = random.normal(size=(50, 150)), random.integers(0, 4, 50)
    y, options = X[:, :20].sum(axis=1), {"fit_intercept": kind != "no intercept"}
    X, y = (X.round(), y.round()) if kind == "ties" else (X, y)
    y[weights.argmax()] += 1e9 * (kind == "outlier")
    peer = linear_model.QuantileRegressor(quantile=0.8, alpha=0.02, **options).fit(X, y, weights)
    if kind == "working sets":
        X = np.hstack([X, np.zeros((50, 50_000))])
    ours = LinearRegressor(
        "l1", loss=Quantile(0.8), gamma=0.04 * weights.sum(), standardize=False, **options
    ).fit(X, y, weights)
    assert np.count_nonzero(ours.coef_) == np.sum(np.abs(peer.coef_) > 1e-12) > 25
    assert_allclose([ours.intercept_, *ours.coef_[:150]], [peer.intercept_, *peer.coef_], atol=1e-7)


def test_unpenalised_quantiles_and_their_validation_equal_the_linear_program():
    X, y, _ = amounts(101)
    peer, folds = linear_model.QuantileRegressor(quantile=0.7, alpha=0), KFold(3)
    ours = LinearRegressor(loss=Quantile(0.7), gamma=[0.0], cv=folds).fit(X, y)
    assert_allclose(ours.coef_, peer.fit(X, y).coef_, atol=1e-7)
    score = metrics.make_scorer(metrics.mean_pinball_loss, alpha=0.7)
    expected = 2 * cross_val_score(peer, X, y, cv=folds, scoring=score)
    assert_allclose(ours.search_.split_errors[0], expected, rtol=1e-2)


def test_quantile_under_l2_equals_its_dual():
    X, y, weights = amounts(30, 4)
    ours = LinearRegressor(loss=Quantile(0.3), gamma=2.0, standardize=False).fit(X, y, weights)
    dual = minimize(
        lambda u: (((X.T @ u) ** 2).sum() / 2 + 2 * u @ y, X @ (X.T @ u) + 2 * y),
        np.zeros(30),
        jac=True,
        bounds=np.outer(weights, [-0.3, 0.7]),
        constraints={"type": "eq", "fun": np.sum},
        tol=1e-14,
    )
    assert_allclose(ours.coef_, -X.T @ dual.x / 2, atol=1e-5)


@pytest.mark.filterwarnings("ignore:The target has 1 value far")
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("delta", [1e-3, 1.0])
@pytest.mark.parametrize("share", [0.0, 0.5, 1.0])
def test_huber_meets_the_optimality_conditions(shape, delta, share):
    X, y, weights = amounts(*shape)
    y[0], gamma = 1e6, 3 * delta
    model = LinearRegressor(ElasticNet(share), loss=Huber(delta), gamma=gamma, standardize=False)
    pulls = 2 * weights * (model.fit(X, y, weights).predict(X) - y).clip(-delta, delta)
    w = model.coef_
    slope = (X.T @ pulls) / gamma + 2 * (1 - share) * w
    assert w.any()
    assert abs(pulls.sum()) < 1e-4 * gamma
    assert_allclose(slope[w != 0], -share * np.sign(w[w != 0]), atol=1e-4)
    assert (np.abs(slope[w == 0]) <= share + 1e-4).all()


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("penalty", ["l2", "l1", "inputs"])
def test_the_search_follows_the_scale_of_targets_and_weights(loss, penalty):
    X, y, weights = amounts(60, 4)
    plain = LinearRegressor(penalty, loss=loss, cv=3).fit(X, y, weights)
    scaled = LinearRegressor(penalty, loss=loss, cv=3).fit(X, 1e9 * y, 1e-4 * weights)
    assert plain.search_.error < 0.99 * plain.search_.baselines["constant"]
    assert_allclose(scaled.predict(X) / 1e9, plain.predict(X), rtol=1e-3, atol=1e-3)


@pytest.mark.filterwarnings("ignore:The target has 1 value far")
@pytest.mark.parametrize("loss", [Huber(1.0), Quantile(0.8)])
@pytest.mark.parametrize("penalty", ["l2", "l1"])
def test_a_robust_fit_does_not_feel_how_far_an_outlier_is(loss, penalty):
    X, y, _ = amounts(61, 4)
    model = LinearRegressor(
        penalty, loss=loss, gamma=[2.0], cv=[(np.arange(41), np.arange(41, 61))]
    )
    fits = [clone(model).fit(X, np.append(far, y[1:])) for far in (1e3, 1e10)]
    assert_allclose(fits[0].coef_, fits[1].coef_, atol=1e-6)
    assert fits[0].search_.error == pytest.approx(fits[1].search_.error, rel=1e-3)


@pytest.mark.parametrize("loss", ["poisson", "huber", Quantile(0.8)])
@pytest.mark.parametrize(("penalty", "power"), [("l2", 2), ("l1", 1)])
def test_a_budget_is_met_by_the_best_model_within_it(loss, penalty, power):
    X, y, _ = amounts(40, 3)
    bound = LinearRegressor(penalty, loss=loss, budget=0.2, standardize=False).fit(X, y)
    free = LinearRegressor(penalty, loss=loss, gamma=bound.gamma_, standardize=False).fit(X, y)

    def objective(model):
        errors = model.loss_.errors(model.predict(X)[:, None], y[:, None])
        return errors.sum() + bound.gamma_ * np.sum(np.abs(model.coef_) ** power)

    assert np.sum(np.abs(bound.coef_) ** power) == pytest.approx(0.2)
    assert objective(bound) == pytest.approx(objective(free))


@pytest.mark.parametrize("loss", LOSSES)
def test_a_prior_holds_the_weights_and_leaves_the_intercept_free(loss):
    X, y, _ = amounts()
    mean = np.array([0.5, -0.5, 0.2, 0, 0.1])
    model = LinearRegressor(GaussianPrior(mean), loss=loss, gamma=1e10).fit(X + 300, y)
    assert_allclose(model.coef_, mean, atol=1e-6)
    outputs = model.loss_.link(model.predict(X + 300))[:, None]
    errors = [model.loss_.deviance(outputs + d, y[:, None]).sum() for d in (0, -1e-3, 1e-3)]
    assert errors[0] <= min(errors) + 1e-9


@dataclass(frozen=True)
class Rate(Likelihood):
    """Counts with a variance of ``mean + mean² / 4``: the negative binomial, with a log link."""

    name = "negative_binomial"
    has_log_link = True

    def deviance(self, outputs, targets):
        best = special.xlogy(targets, targets) - (targets + 4) * np.log(targets + 4)
        return 2 * (best - targets * outputs + (targets + 4) * np.log(np.exp(outputs) + 4)).sum(-1)

    def slope(self, outputs, targets):
        return (targets + 4) / (1 + 4 * outputs.__array_namespace__().exp(-outputs)) - targets

    def curvature(self, outputs, targets):
        return (targets + 4) * 4 * np.exp(outputs) / (np.exp(outputs) + 4) ** 2, None

    def best_constant(self, targets, weights):
        return np.log(weights @ targets / weights.sum())

    def predictions(self, outputs):
        return np.exp(outputs)

    def link(self, predictions):
        return np.log(predictions)


def test_a_new_likelihood_is_one_class():
    X, y, _ = amounts(300, 3, power=1.0)

    def objective(theta):
        outputs = (X @ theta[1:] + theta[0])[:, None]
        return Rate().deviance(outputs, y[:, None]).sum() + 5 * theta[1:] @ theta[1:]

    best = minimize(objective, np.zeros(4)).x
    linear = LinearRegressor(loss=Rate(), gamma=5.0, standardize=False).fit(X, y)
    assert_allclose([linear.intercept_, *linear.coef_], best, atol=1e-4)
    search = LinearRegressor("l1", loss=Rate()).fit(X, y).search_
    assert search.error < 0.99 * search.baselines["constant"]
    network = MLPRegressor(loss=Rate(), hidden_layer_sizes=(8,), gamma=2.0, ensemble=1).fit(X, y)
    assert metrics.r2_score(linear.predict(X), network.predict(X)) > 0.9
