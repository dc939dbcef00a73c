"""Polynomials through noisy points of a sine wave."""

import warnings
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from hooke import theory
from hooke._common import Floats, HookeWarning
from hooke.estimators._linear import LinearRegressor
from hooke.penalties import L2
from hooke.search import SearchResult

GRID = np.linspace(-1, 1, 121)
"""Where curves are evaluated."""
GAMMAS = np.logspace(-8, 2, 21)


class Points(NamedTuple):
    x: Floats
    t: Floats


def truth(x: Floats) -> Floats:
    return np.sin(np.pi * x)


def sample(n_points: int = 10, noise: float = 0.3, seed: int = 0) -> Points:
    """Evenly spaced points of the truth, with Gaussian noise."""
    x = np.linspace(-1, 1, n_points)
    return Points(x, truth(x) + noise * np.random.default_rng([seed, 3]).normal(size=n_points))


def _fresh(n_points: int, noise: float, seed: int) -> Points:
    random = np.random.default_rng([seed, n_points])
    x = random.uniform(-1, 1, n_points)
    return Points(x, truth(x) + noise * random.normal(size=n_points))


def _powers(x: Floats, degree: int = 9) -> Floats:
    return x[:, None] ** np.arange(1, degree + 1)


def _ridge(inputs: Floats, targets: Floats, gamma: Any, **options: Any) -> LinearRegressor:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", HookeWarning)  # a best strength at the edge is a lesson
        return LinearRegressor(gamma=gamma, standardize=False, **options).fit(inputs, targets)


def _error(model: LinearRegressor, points: Points) -> float:
    predicted = model.predict(_powers(points.x, model.n_features_in_))
    return float(np.mean((predicted - points.t) ** 2))


class Polynomial(NamedTuple):
    curve: Floats
    coefficients: Floats
    train_error: float
    penalty: float
    validation_error: float


def fit_polynomial(
    gamma: float, degree: int = 9, noise: float = 0.3, n_points: int = 10, seed: int = 0
) -> Polynomial:
    """Ridge on the powers of x, validated on 200 fresh points."""
    points = sample(n_points, noise, seed)
    model = _ridge(_powers(points.x, degree), points.t, gamma)
    errors = [_error(model, some) for some in (points, _fresh(200, noise, seed))]
    penalty = gamma * float(L2().value(model.coef_))
    return Polynomial(
        model.predict(_powers(GRID, degree)), model.coef_, errors[0], penalty, errors[1]
    )


def _search(train: Points, validation: Points, degree: int) -> SearchResult:
    x, t = np.hstack([train, validation])
    split = np.split(np.arange(len(x)), [len(train.x)])
    search = _ridge(_powers(x, degree), t, GAMMAS, cv=[split]).search_
    assert search is not None
    return search


@lru_cache
def error_curves(
    degree: int = 9, noise: float = 0.3, n_points: int = 10, seed: int = 0
) -> SearchResult:
    """The errors of `fit_polynomial` at each of `GAMMAS`."""
    return _search(sample(n_points, noise, seed), _fresh(200, noise, seed), degree)


class Spread(NamedTuple):
    curves: Floats
    """A column for each sample."""
    mean_curve: Floats
    squared_bias: float
    variance: float
    effective_parameters: float


@lru_cache(maxsize=512)
def bias_and_variance(gamma: float, noise: float = 0.3) -> Spread:
    """Degree-9 fits to 100 samples of ten points."""
    x = sample().x
    targets = truth(x)[:, None] + noise * np.random.default_rng(0).normal(size=(len(x), 100))
    model = _ridge(_powers(x), targets, gamma)
    curves = model.predict(_powers(GRID))
    mean = curves.mean(axis=1)
    bias, variance = np.mean((mean - truth(GRID)) ** 2), curves.var(axis=1).mean()
    return Spread(curves, mean, bias, variance, model.effective_parameters_ / targets.shape[1])


class Selection(NamedTuple):
    train: Points
    validation: Points
    test: Points
    search: SearchResult
    candidates: Floats
    """A column for each strength's curve."""
    gamma: float
    chosen_curve: Floats
    refitted_curve: Floats
    test_error: float


@lru_cache
def choose_gamma(by_training_error: bool = False, seed: int = 0) -> Selection:
    """Split, train, validate, choose, refit; then test."""
    train, validation, test = sample(seed=seed), _fresh(8, 0.3, seed), _fresh(40, 0.3, seed)
    search = _search(train, validation, 9)
    candidates = np.column_stack(
        [_ridge(_powers(train.x), train.t, g).predict(_powers(GRID)) for g in GAMMAS]
    )
    index = int(search.train_error.argmin()) if by_training_error else search.index
    x, t = np.hstack([train, validation])
    refitted = _ridge(_powers(x), t, GAMMAS[index])
    curves = candidates[:, index], refitted.predict(_powers(GRID))
    return Selection(
        train, validation, test, search, candidates, GAMMAS[index], *curves, _error(refitted, test)
    )


class Stopped(NamedTuple):
    gamma: float
    stopped_curve: Floats
    penalised_curve: Floats


def stop_early(learning_rate: float, steps: int) -> Stopped:
    """Gradient descent from zero with no penalty, beside ridge at the γ that it stands for."""
    x, t = sample()
    center = _powers(x).mean(axis=0)
    images, values, directions = np.linalg.svd(_powers(x) - center, full_matrices=False)
    reached = theory.early_stopping_shrinkage(values**2, learning_rate, steps)
    weights = directions.T @ (reached * (images.T @ t) / values)
    gamma = theory.early_stopping_gamma(learning_rate, steps)
    return Stopped(
        gamma, (_powers(GRID) - center) @ weights + t.mean(), fit_polynomial(gamma).curve
    )


class Dragged(NamedTuple):
    points: Points
    free_curve: Floats
    penalised_curve: Floats
    shift: float
    """Of the mean prediction, by penalising the bias."""


def penalised_bias(gamma: float, offset: float = 5.0) -> Dragged:
    """The same points lifted by `offset`, fitted with a free bias and with a penalised one."""
    x, t = sample()
    both = np.append(GRID, x)
    free = _ridge(_powers(x), t + offset, gamma).predict(_powers(both))
    with_ones = np.column_stack([np.ones(len(both)), _powers(both)])
    tied = _ridge(with_ones[len(GRID) :], t + offset, gamma, fit_intercept=False).predict(with_ones)
    shift = float(np.mean((tied - free)[len(GRID) :]))
    return Dragged(Points(x, t + offset), free[: len(GRID)], tied[: len(GRID)], shift)
