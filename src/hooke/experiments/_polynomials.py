"""Polynomials through noisy points of a sine wave."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hooke import theory
from hooke._common import Floats
from hooke.experiments._sine import (
    DEGREE,
    GRID,
    N_POINTS,
    NOISE,
    Points,
    exact_fit,
    fresh_points,
    polynomial_error,
    powers,
    sample,
    search_on,
    truth,
)
from hooke.penalties import L2
from hooke.search import SearchResult

_N_SAMPLES = 100


class Polynomial(NamedTuple):
    """The result of `fit_polynomial`."""

    curve: Floats
    coefficients: Floats
    train_error: float
    penalty: float
    validation_error: float


@lru_cache
def fit_polynomial(
    gamma: float,
    degree: int = DEGREE,
    noise: float = NOISE,
    n_points: int = N_POINTS,
    seed: int = 0,
) -> Polynomial:
    """Fit ridge regression to the powers of x, and validate it on 200 fresh points.

    Parameters
    ----------
    gamma : float
        The penalty's strength.
    degree : int, default 9
        The highest power.
    noise, n_points, seed
        The points to fit, as for `sample`.

    Returns
    -------
    curve : ndarray
        The fit over `GRID`.
    coefficients : ndarray of shape (degree,)
        Of x, x², and so on.
    train_error : float
        The mean squared error on the fitted points.
    penalty : float
        ``γ Σ w²``.
    validation_error : float
        The mean squared error on the fresh points.

    Examples
    --------
    >>> fit_polynomial(0.01).validation_error < fit_polynomial(1e-8).validation_error
    True
    """
    points = sample(n_points, noise, seed)
    model = exact_fit(powers(points.x, degree), points.t, gamma)
    return Polynomial(
        curve=model.predict(powers(GRID, degree)),
        coefficients=model.coef_,
        train_error=polynomial_error(model, points),
        penalty=gamma * float(L2().value(model.coef_)),
        validation_error=polynomial_error(model, fresh_points(noise, seed)),
    )


@lru_cache
def error_curves(
    degree: int = DEGREE, noise: float = NOISE, n_points: int = N_POINTS, seed: int = 0
) -> SearchResult:
    """Measure the errors of `fit_polynomial` at each of `GAMMAS`.

    Parameters
    ----------
    degree : int, default 9
        The highest power.
    noise, n_points, seed
        The points to fit, as for `sample`.

    Returns
    -------
    SearchResult
        Training and validation errors, and the best strength.

    Examples
    --------
    >>> error_curves().gamma
    0.01
    """
    x, t = np.hstack([sample(n_points, noise, seed), fresh_points(noise, seed)])
    return search_on(powers(x, degree), t, n_points)


class Spread(NamedTuple):
    """The result of `bias_and_variance`."""

    curves: Floats
    mean_curve: Floats
    squared_bias: float
    variance: float
    effective_parameters: float


@lru_cache(maxsize=512)
def bias_and_variance(gamma: float, noise: float = NOISE) -> Spread:
    """Fit polynomials of degree 9 to 100 samples of ten points, and compare them.

    Parameters
    ----------
    gamma : float
        The penalty's strength.
    noise : float, default 0.3
        The noise's standard deviation.

    Returns
    -------
    curves : ndarray
        Each sample's fit over `GRID`, as a column.
    mean_curve : ndarray
        Their average.
    squared_bias : float
        The average's mean squared distance from the truth.
    variance : float
        The fits' mean squared distance from their average.
    effective_parameters : float
        How many of the nine weights the data decides.

    Examples
    --------
    >>> weak, strong = bias_and_variance(1e-6), bias_and_variance(1.0)
    >>> strong.variance < weak.variance, strong.squared_bias > weak.squared_bias
    (True, True)
    """
    x = sample().x
    errors = noise * np.random.default_rng(0).normal(size=(len(x), _N_SAMPLES))
    model = exact_fit(powers(x), truth(x)[:, None] + errors, gamma)
    curves = model.predict(powers(GRID))
    mean = curves.mean(axis=1)
    bias, variance = float(np.mean((mean - truth(GRID)) ** 2)), float(curves.var(axis=1).mean())
    return Spread(curves, mean, bias, variance, model.effective_parameters_ / _N_SAMPLES)


class Stopped(NamedTuple):
    """The result of `stop_early`."""

    gamma: float
    stopped_curve: Floats
    penalised_curve: Floats


def stop_early(learning_rate: float, steps: int) -> Stopped:
    """Compare gradient descent from zero, with no penalty, to the ridge fit that it stands for.

    Parameters
    ----------
    learning_rate : float
        The size of a step.
    steps : int
        The number of steps.

    Returns
    -------
    gamma : float
        The equivalent strength.
    stopped_curve, penalised_curve : ndarray
        The two polynomials over `GRID`.

    Examples
    --------
    >>> stop_early(learning_rate=0.01, steps=100).gamma
    0.5
    """
    x, t = sample()
    center = powers(x).mean(axis=0)
    images, values, directions = np.linalg.svd(powers(x) - center, full_matrices=False)
    reached = theory.early_stopping_shrinkage(values**2, learning_rate, steps)
    weights = directions.T @ (reached * (images.T @ t) / values)
    gamma = float(theory.early_stopping_gamma(learning_rate, steps))
    return Stopped(gamma, (powers(GRID) - center) @ weights + t.mean(), fit_polynomial(gamma).curve)


class Dragged(NamedTuple):
    """The result of `penalised_bias`."""

    points: Points
    free_curve: Floats
    penalised_curve: Floats
    shift: float


def penalised_bias(gamma: float, offset: float = 5.0) -> Dragged:
    """Fit points far from zero with a free bias (intercept), and with a penalised one.

    Parameters
    ----------
    gamma : float
        The penalty's strength.
    offset : float, default 5.0
        What is added to the targets of `sample`.

    Returns
    -------
    points : Points
        The lifted points.
    free_curve, penalised_curve : ndarray
        The two polynomials over `GRID`.
    shift : float
        How far penalising the bias moves the mean prediction.

    Examples
    --------
    >>> penalised_bias(gamma=3.0).shift < 0
    True
    """
    x, t = sample()
    both = np.append(GRID, x)
    free = exact_fit(powers(x), t + offset, gamma).predict(powers(both))
    with_ones = np.column_stack([np.ones(len(both)), powers(both)])
    model = exact_fit(with_ones[len(GRID) :], t + offset, gamma, fit_intercept=False)
    penalised = model.predict(with_ones)
    shift = float(np.mean((penalised - free)[len(GRID) :]))
    return Dragged(Points(x, t + offset), free[: len(GRID)], penalised[: len(GRID)], shift)
