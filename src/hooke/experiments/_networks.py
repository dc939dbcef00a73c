"""Small tanh networks on the polynomials' ten points."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hooke._common import Floats
from hooke._strengths import depth_factors
from hooke.estimators._mlp import MLPRegressor
from hooke.experiments._sine import GRID, sample

_STEPS = 15_000  # enough for a weakly penalised network to pass through every point


class Fitted(NamedTuple):
    """The result of `small_network` and `layered_network`."""

    curve: Floats
    train_error: float
    layer_sizes: Floats


def neuron(weight: float) -> Floats:
    """Evaluate one tanh unit, which is nearly a line or nearly a step.

    Parameters
    ----------
    weight : float
        The unit's weight w.

    Returns
    -------
    ndarray
        ``tanh(w·x)`` over `GRID`.

    Examples
    --------
    >>> neuron(100.0)[[0, -1]]
    array([-1.,  1.])
    """
    return np.tanh(weight * GRID)


@lru_cache
def small_network(gamma: float) -> Fitted:
    """Fit one hidden layer of 24 tanh units to the points of `sample`.

    Parameters
    ----------
    gamma : float
        The L2 penalty's strength.

    Returns
    -------
    curve : ndarray
        The fit over `GRID`.
    train_error : float
        The mean squared error on the points.
    layer_sizes : ndarray of shape (2,)
        The norm of each layer's standardised weights.

    Examples
    --------
    >>> small_network(1e-4).train_error < small_network(1.0).train_error
    True
    """
    return _fit((24,), gamma, None)


@lru_cache
def layered_network(ratio: float, gamma: float = 0.03) -> Fitted:
    """Fit two hidden layers of 12 tanh units, with a different strength for each layer.

    Parameters
    ----------
    ratio : float
        The last layer's strength over the first's.
    gamma : float, default 0.03
        The middle layer's strength, which is the geometric mean of the three.

    Returns
    -------
    curve : ndarray
        The fit over `GRID`.
    train_error : float
        The mean squared error on the points of `sample`.
    layer_sizes : ndarray of shape (3,)
        The norm of each layer's standardised weights.

    Examples
    --------
    >>> first, _, last = layered_network(ratio=100.0).layer_sizes
    >>> bool(first > last)
    True
    """
    return _fit((12, 12), gamma, depth_factors(3, ratio))


def _fit(hidden: tuple[int, ...], gamma: float, factors: Floats | None) -> Fitted:
    x, t = sample()
    model = MLPRegressor(
        hidden,
        "tanh",
        penalty="l2",
        gamma=gamma,
        layer_factors=factors,
        max_steps=_STEPS,
        batch_size=16,
        ensemble=1,
    )
    model.fit(x[:, None], t)
    sizes = np.array([np.linalg.norm(layer) for layer in model.standardized_weights()[0]])
    error = float(np.mean((model.predict(x[:, None]) - t) ** 2))
    return Fitted(model.predict(GRID[:, None]), error, sizes)
