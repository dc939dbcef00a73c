"""Noisy points of a sine wave, and the ridge fits to them that the experiments share."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from hooke._common import Floats, HookeWarning
from hooke.estimators._arguments import PenaltyName
from hooke.estimators._linear import LinearRegressor
from hooke.search import SearchResult

GRID = np.linspace(-1, 1, 121)
"""The values of x at which curves are evaluated."""
GAMMAS = np.logspace(-8, 2, 21)
"""The strengths that the polynomials are validated at."""
NOISE = 0.3
DEGREE = 9
N_POINTS = 10
N_FRESH = 200
"""Enough points to measure a curve's error with little noise."""


class Points(NamedTuple):
    """Inputs `x` and their targets `t`."""

    x: Floats
    t: Floats


def truth(x: Floats) -> Floats:
    """Evaluate the curve that the polynomials and networks try to recover.

    Parameters
    ----------
    x : ndarray
        Inputs, usually between −1 and 1.

    Returns
    -------
    ndarray
        ``sin(πx)``.

    Examples
    --------
    >>> truth(np.array([0, 0.5]))
    array([0., 1.])
    """
    return np.sin(np.pi * x)


def sample(n_points: int = N_POINTS, noise: float = NOISE, seed: int = 0) -> Points:
    """Draw evenly spaced points of `truth`, with Gaussian noise.

    Parameters
    ----------
    n_points : int, default 10
        The number of points.
    noise : float, default 0.3
        The noise's standard deviation.
    seed : int, default 0
        Which sample to draw.

    Returns
    -------
    x, t : ndarray of shape (n_points,)
        The inputs and the targets.

    Examples
    --------
    >>> sample(n_points=3).x
    array([-1.,  0.,  1.])
    """
    x = np.linspace(-1, 1, n_points)
    return Points(x, truth(x) + noise * np.random.default_rng([seed, 3]).normal(size=n_points))


def fresh_points(noise: float, seed: int) -> Points:
    """At random places, and with noise unrelated to that of `sample`."""
    random = np.random.default_rng([seed, N_FRESH])
    x = random.uniform(-1, 1, N_FRESH)
    return Points(x, truth(x) + noise * random.normal(size=N_FRESH))


def powers(x: Floats, degree: int = DEGREE) -> Floats:
    return x[:, None] ** np.arange(1, degree + 1)


def exact_fit(
    inputs: Floats,
    targets: Floats,
    gamma: float | Floats,
    penalty: PenaltyName = "l2",
    **options: Any,
) -> LinearRegressor:
    """A linear model of the inputs as they are, not standardised."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", HookeWarning)  # a best strength at the edge is a lesson
        model = LinearRegressor(penalty, gamma=gamma, standardize=False, **options)
        return model.fit(inputs, targets)


def search_on(
    inputs: Floats,
    targets: Floats,
    n_train: int,
    gammas: Floats = GAMMAS,
    penalty: PenaltyName = "l2",
) -> SearchResult:
    """Train on the first `n_train` rows at each strength, and validate on the rest."""
    split = np.split(np.arange(len(targets)), [n_train])
    search = exact_fit(inputs, targets, gammas, penalty, cv=[split]).search_
    assert search is not None
    return search


def polynomial_error(model: LinearRegressor, points: Points) -> float:
    predicted = model.predict(powers(points.x, model.n_features_in_))
    return float(np.mean((predicted - points.t) ** 2))
