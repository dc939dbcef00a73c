import numpy as np
import pytest

from hooke import L1, L2, ElasticNet, InputSparsity, LinearRegressor, theory


@pytest.mark.parametrize(
    ("gamma", "convention", "expected"),
    [(0.01, "sum", 1.946), (0.01, "half", 1.948), (0, "sum", 1.95)],
)
def test_one_decay_step(gamma, convention, expected):
    assert theory.decay_step(2, 0.5, 0.1, gamma, convention) == pytest.approx(expected)


def test_half_life_is_the_first_step_at_or_below_a_half():
    assert theory.half_life(0.998) == 347
    assert 0.998**347 <= 0.5 < 0.998**346
    assert theory.half_life(0.5) == 1


def test_the_prior_and_the_one_weight_estimate_agree_with_a_fit(random):
    gamma, t = theory.gamma_from_prior(2.0, 0.5), random.normal(3, 2, 7)
    assert theory.prior_from_gamma(gamma, 2.0) == 0.5
    model = LinearRegressor(gamma=gamma, fit_intercept=False, standardize=False).fit(
        np.ones((7, 1)), t
    )
    assert theory.one_weight_estimate(t.mean(), 7, gamma) == pytest.approx(model.coef_[0])


def test_early_stopping_matches_gradient_descent():
    curvatures, rate, steps = np.logspace(-5, 1, 25), 0.01, 300
    w = np.zeros(25)
    for _ in range(steps):
        w -= rate * 2 * curvatures * (w - 1)
    penalised = theory.shrinkage(curvatures, theory.early_stopping_gamma(rate, steps))
    np.testing.assert_allclose(theory.early_stopping_shrinkage(curvatures, rate, steps), w)
    np.testing.assert_allclose(penalised[:5], w[:5], rtol=1e-3)
    assert np.abs(penalised - w).max() < 0.21


@pytest.mark.parametrize("penalty", [L1(), L2(), ElasticNet(0.3), InputSparsity()])
@pytest.mark.parametrize("library", ["numpy", "jax.numpy", "torch"])
def test_no_nearby_point_beats_a_proximal_step(random, penalty, library):
    xp, w = pytest.importorskip(library), random.normal(size=(6, 3)).astype(np.float32)
    best = np.asarray(penalty.prox(xp.asarray(w), 0.9), float)

    def cost(v):
        return ((v - w) ** 2).sum() / 1.8 + penalty.value(v)

    assert all(cost(best) < cost(best + 0.01 * random.normal(size=w.shape)) for _ in range(200))
    assert (best == 0).any() == penalty.sparse
