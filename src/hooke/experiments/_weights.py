"""One weight, two weights, and a few."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from hooke import theory
from hooke._common import Floats, check_choice
from hooke.estimators._linear import LinearRegressor
from hooke.penalties import L1, L2, GaussianPrior

_ANGLES = np.linspace(0, 2 * np.pi, 121)
_CIRCLE = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_FREE = np.array([2.0, 0.8])
_COVARIANCE = np.array([[1.0, -0.6], [-0.6, 0.8]])


class Decay(NamedTuple):
    factor: float
    half_life: float
    steps: Floats
    unpaid: Floats
    """A weight that the data does not care about."""
    paid: Floats
    """One that an error of ``0.05·(w − 1.5)²`` holds up."""


def decay(learning_rate: float, gamma: float, convention: str = "sum") -> Decay:
    """1,000 steps from w = 2."""
    path = [np.array([2.0, 2.0])]
    for _ in range(1000):
        gradient = np.array([0, 0.1]) * (path[-1] - 1.5)
        path.append(theory.decay_step(path[-1], gradient, learning_rate, gamma, convention))
    factor = theory.decay_factor(learning_rate, gamma, convention)
    return Decay(factor, float(theory.half_life(factor)), np.arange(1001), *np.transpose(path))


class Springs(NamedTuple):
    gamma: float
    estimate: float
    weights: Floats
    prior: Floats
    likelihood: Floats
    posterior: Floats
    """Like the two above, scaled to a peak of 1."""


def two_springs(n_samples: int, noise_std: float, prior_std: float, mean: float = 2.0) -> Springs:
    """One weight, measured `n_samples` times with this `mean`."""
    weights = np.linspace(-3, 5, 481)
    estimate, spread = theory.one_weight_posterior(mean, n_samples, noise_std, prior_std)
    shapes = (0, prior_std), (mean, noise_std / n_samples**0.5), (estimate, spread)
    bells = [np.exp(-0.5 * ((weights - center) / width) ** 2) for center, width in shapes]
    return Springs(theory.gamma_from_prior(noise_std, prior_std), estimate, weights, *bells)


class Geometry(NamedTuple):
    contours: list[Floats]
    """Of the error; the first passes through the solution."""
    boundary: Floats
    free: Floats
    path: Floats
    solution: Floats
    budget: float
    """The penalty's value at the solution."""
    multiplier: float
    """Of a fit under that budget: γ again."""


def _two_weight_fit(shape: str, correlation: float, **strength: Any) -> LinearRegressor:
    inputs = np.linalg.cholesky([[1, correlation], [correlation, 1]]).T
    penalty: Any = GaussianPrior(0.0, _COVARIANCE) if shape == "prior" else shape
    model = LinearRegressor(penalty, standardize=False, fit_intercept=False, **strength)
    return model.fit(inputs, inputs @ _FREE)


@lru_cache
def _two_weight_path(shape: str, correlation: float) -> Floats:
    gammas = np.append(0, np.geomspace(0.02, 30, 20))
    return np.array([_two_weight_fit(shape, correlation, gamma=gamma).coef_ for gamma in gammas])


def two_weights(shape: str, gamma: float, correlation: float = 0.5) -> Geometry:
    """A quadratic error in two weights, under the penalty "l2", "prior" or "l1"."""
    check_choice("shape", shape, ("l2", "prior", "l1"))
    solution = _two_weight_fit(shape, correlation, gamma=gamma).coef_
    root = np.linalg.cholesky([[1, correlation], [correlation, 1]])
    radii = [np.linalg.norm((solution - _FREE) @ root), 0.3, 0.7, 1.2, 1.8]
    contours = [_FREE + radius * _CIRCLE @ np.linalg.inv(root) for radius in radii]
    if shape == "l1":
        budget = float(L1().value(solution))
        boundary = budget * _CIRCLE / np.abs(_CIRCLE).sum(axis=1, keepdims=True)
    else:
        stretch = np.linalg.cholesky(_COVARIANCE) if shape == "prior" else np.eye(2)
        budget = float(L2().value(np.linalg.solve(stretch, solution)))
        boundary = budget**0.5 * _CIRCLE @ stretch.T
    multiplier = _two_weight_fit(shape, correlation, budget=budget).gamma_ if budget else gamma
    path = _two_weight_path(shape, correlation)
    return Geometry(contours, boundary, _FREE, path, solution, budget, multiplier)


def twin_costs() -> tuple[Floats, Floats, Floats]:
    """For identical inputs with weights (s, 1 − s): s, the L2 cost and the L1 cost."""
    shares = np.linspace(0, 1, 41)
    weights = np.column_stack([shares, 1 - shares])
    return shares, L2().terms(weights).sum(axis=1), L1().terms(weights).sum(axis=1)


@lru_cache(maxsize=256)
def sparse_fit(penalty: str, gamma: float) -> Floats:
    """The weights of eight inputs, of which three matter, from 30 rows."""
    random = np.random.default_rng(1)
    inputs = random.normal(size=(30, 8))
    targets = inputs[:, :3] @ [2.0, -1.2, 0.7] + 1.2 * random.normal(size=30)
    return LinearRegressor(penalty, gamma=gamma).fit(inputs, targets).coef_


def sparse_paths(penalty: str) -> tuple[Floats, Floats]:
    """Strengths, and a row of `sparse_fit` for each."""
    gammas = np.logspace(-1, 4, 41)
    return gammas, np.array([sparse_fit(penalty, gamma) for gamma in gammas])
