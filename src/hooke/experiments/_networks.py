"""Small tanh networks on the polynomials' ten points."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from hooke._common import Floats
from hooke.estimators._mlp import MLPRegressor
from hooke.experiments._polynomials import GRID, sample
from hooke.network._forward import ACTIVATIONS
from hooke.network._springs import depth_factors


class Fitted(NamedTuple):
    curve: Floats
    train_error: float
    layer_sizes: Floats
    """The norm of each layer's weights."""


def neuron(weight: float) -> Floats:
    """``tanh(w·x)`` over `GRID`."""
    return ACTIVATIONS["tanh"].value(weight * GRID)


@lru_cache
def small_network(gamma: float) -> Fitted:
    """One hidden layer of 24 units."""
    return _fit((24,), gamma, None)


@lru_cache
def layered_network(ratio: float, gamma: float = 0.03) -> Fitted:
    """Two hidden layers, with the last weights penalised `ratio` times as hard as the first."""
    return _fit((12, 12), gamma, depth_factors(3, ratio))


def _fit(hidden: tuple[int, ...], gamma: float, factors: Any) -> Fitted:
    x, t = sample()
    model = MLPRegressor(
        hidden,
        "tanh",
        gamma=gamma,
        layer_factors=factors,
        max_steps=15_000,
        batch_size=16,
        ensemble=1,
    )
    model.fit(x[:, None], t)
    sizes = np.array([np.linalg.norm(layer) for layer in model.standardized_weights()[0]])
    error = float(np.mean((model.predict(x[:, None]) - t) ** 2))
    return Fitted(model.predict(GRID[:, None]), error, sizes)
