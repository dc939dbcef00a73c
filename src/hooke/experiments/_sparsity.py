"""Why L1 gives exact zeros and L2 does not: two weights, twin inputs, and paths."""

from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np

from hooke._common import Floats, check_choice
from hooke.estimators._arguments import PenaltyName
from hooke.estimators._linear import LinearRegressor
from hooke.penalties import L1, L2, GaussianPrior

Shape = Literal["l2", "prior", "l1"]

_ANGLES = np.linspace(0, 2 * np.pi, 121)
_CIRCLE = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_UNPENALISED = np.array([2.0, 0.8])
_PRIOR_COVARIANCE = np.array([[1.0, -0.6], [-0.6, 0.8]])
_CONTOUR_SIZES = (1, 2 / 3, 1 / 3)  # relative to the contour through the solution
_TRUE_WEIGHTS = (2.0, -1.2, 0.7, 0, 0, 0, 0, 0)
_N_ROWS, _NOISE = 30, 1.2


class Geometry(NamedTuple):
    """The result of `two_weights`."""

    contours: list[Floats]
    boundary: Floats
    free: Floats
    path: Floats
    solution: Floats
    budget: float
    multiplier: float


def _root(correlation: float) -> Floats:
    return np.linalg.cholesky([[1, correlation], [correlation, 1]])


def _two_weight_fit(shape: Shape, correlation: float, **strength: Any) -> LinearRegressor:
    inputs = _root(correlation).T
    penalty: PenaltyName | GaussianPrior
    penalty = GaussianPrior(0.0, _PRIOR_COVARIANCE) if shape == "prior" else shape
    model = LinearRegressor(penalty, standardize=False, fit_intercept=False, **strength)
    return model.fit(inputs, inputs @ _UNPENALISED)


@lru_cache
def _two_weight_path(shape: Shape, correlation: float) -> Floats:
    gammas = np.append(0, np.geomspace(0.02, 30, 20))
    return np.array([_two_weight_fit(shape, correlation, gamma=gamma).coef_ for gamma in gammas])


def two_weights(shape: Shape, gamma: float, correlation: float = 0.5) -> Geometry:
    """Minimise a quadratic error in two weights under a penalty, and trace their shapes.

    Parameters
    ----------
    shape : {"l2", "prior", "l1"}
        The penalty: a circle, a correlated Gaussian prior's ellipse, or a diamond.
    gamma : float
        Its strength.
    correlation : float, default 0.5
        That of the two inputs, which stretches the error's contours.

    Returns
    -------
    contours : list of ndarray of shape (points, 2)
        Curves of equal error. The first passes through the solution.
    boundary : ndarray of shape (points, 2)
        The curve of equal penalty through the solution.
    free : ndarray of shape (2,)
        The best weights with no penalty.
    path : ndarray of shape (points, 2)
        The solutions as the strength grows.
    solution : ndarray of shape (2,)
        The best weights at `gamma`.
    budget : float
        The penalty's value there, without γ.
    multiplier : float
        The Lagrange multiplier of a fit held to that budget, which is γ again.

    Examples
    --------
    >>> two_weights("l1", gamma=3.0).solution.round(3)
    array([0.9, 0. ])
    """
    check_choice("shape", shape, ("l2", "prior", "l1"))
    solution, root = _two_weight_fit(shape, correlation, gamma=gamma).coef_, _root(correlation)
    ring = np.linalg.norm((solution - _UNPENALISED) @ root) * _CIRCLE @ np.linalg.inv(root)
    contours = [_UNPENALISED + size * ring for size in _CONTOUR_SIZES]
    if shape == "l1":
        budget = float(L1().value(solution))
        boundary = budget * _CIRCLE / np.abs(_CIRCLE).sum(axis=1, keepdims=True)
    else:
        stretch = np.linalg.cholesky(_PRIOR_COVARIANCE) if shape == "prior" else np.eye(2)
        budget = float(L2().value(np.linalg.solve(stretch, solution)))
        boundary = budget**0.5 * _CIRCLE @ stretch.T
    multiplier = _two_weight_fit(shape, correlation, budget=budget).gamma_ if budget else gamma
    path = _two_weight_path(shape, correlation)
    return Geometry(contours, boundary, _UNPENALISED, path, solution, budget, multiplier)


def twin_costs() -> tuple[Floats, Floats, Floats]:
    """Price the ways in which two identical inputs can share a weight of 1.

    Returns
    -------
    shares : ndarray
        The first weight s, from 0 to 1; the second is 1 − s.
    l2, l1 : ndarray
        Each penalty's value for those weights.

    Examples
    --------
    >>> shares, l2, l1 = twin_costs()
    >>> float(shares[l2.argmin()]), float(l2.min()), float(l1.min())
    (0.5, 0.5, 1.0)
    """
    shares = np.linspace(0, 1, 41)
    weights = np.column_stack([shares, 1 - shares])
    return shares, L2().terms(weights).sum(axis=1), L1().terms(weights).sum(axis=1)


@lru_cache(maxsize=256)
def sparse_fit(penalty: Literal["l1", "l2"], gamma: float) -> Floats:
    """Fit 30 noisy rows of eight inputs, of which only the first three matter.

    Parameters
    ----------
    penalty : {"l1", "l2"}
        The lasso or ridge regression.
    gamma : float
        The penalty's strength.

    Returns
    -------
    ndarray of shape (8,)
        The weights.

    Examples
    --------
    >>> [bool((sparse_fit(penalty, 30.0) == 0).any()) for penalty in ("l1", "l2")]
    [True, False]
    """
    random = np.random.default_rng(1)
    inputs = random.normal(size=(_N_ROWS, len(_TRUE_WEIGHTS)))
    targets = inputs @ _TRUE_WEIGHTS + _NOISE * random.normal(size=_N_ROWS)
    return LinearRegressor(penalty, gamma=gamma).fit(inputs, targets).coef_


def sparse_paths(penalty: Literal["l1", "l2"]) -> tuple[Floats, Floats]:
    """Run `sparse_fit` from a weak strength to one that leaves a constant.

    Parameters
    ----------
    penalty : {"l1", "l2"}
        The lasso or ridge regression.

    Returns
    -------
    gammas : ndarray of shape (41,)
        The strengths.
    weights : ndarray of shape (41, 8)
        The weights at each.

    Examples
    --------
    >>> gammas, weights = sparse_paths("l1")
    >>> bool(weights[-1].any())
    False
    """
    gammas = np.logspace(-1, 4, 41)
    return gammas, np.array([sparse_fit(penalty, gamma) for gamma in gammas])
