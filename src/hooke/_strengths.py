"""γ's factors by layer and input, and the rules that reweight them within a fold.

The same lines serve NumPy, JAX and PyTorch arrays.
"""

from typing import NamedTuple

import numpy as np

from hooke._common import Array, Floats, Indices
from hooke.penalties import Penalty

INCREASING = 10.0
"""Under ``layer_factors="increasing"``, the last layer's factor over the first's."""
RIGID = 1e25
"""A factor that holds a weight at its resting value, and is still finite in float32."""
_LARGEST_REACH = 1e37
_LARGEST_FACTOR = 1e6
_TINY_NORM = 1e-30
_UNIT_FLOOR = 0.1
"""Of a typical norm. `unit_factors` adds it to every norm, so that a dead group can come back."""
_UNIT_POWER = 1.5
"""Of the inverse norm. At 1 it acts like the group lasso; more spares the large groups."""


class Spring(NamedTuple):
    """One layer's penalty is ``Σ factor · terms(unit · (w − rest))``."""

    factor: Array
    unit: Array | None = None
    rest: Array | None = None

    def stretch(self, weights: Array) -> Array:
        moved = weights if self.rest is None else weights - self.rest
        return moved if self.unit is None else moved * self.unit

    def value(self, penalty: Penalty, weights: Array) -> Array:
        return (self.factor * penalty.terms(self.stretch(weights))).sum()

    def prox(self, penalty: Penalty, weights: Array, step: Array) -> Array:
        if self.unit is None:
            moved = penalty.prox(self.stretch(weights), step * self.factor)
        else:
            reach = (step * self.factor * self.unit**2).clip(max=_LARGEST_REACH)
            moved = penalty.prox(self.stretch(weights), reach) / self.unit
        return moved if self.rest is None else moved + self.rest


def depth_factors(n_layers: int, ratio: float) -> Floats:
    """Factors with geometric mean 1, of which the last is `ratio` times the first."""
    return ratio ** np.linspace(-0.5, 0.5, n_layers) if n_layers > 1 else np.ones(1)


def inverse_norm_factors(norms: Array, floor: float = 1 / _LARGEST_FACTOR) -> Array:
    """For each group of weights, the largest norm over its own, and at most ``1 / floor``."""
    return 1 / (norms / (norms.max() + _TINY_NORM)).clip(floor)


def column_norms(weights: Floats, sources: Indices) -> Floats:
    """For each row of a first layer, the norm of all the weights that read the same column."""
    squares = np.nan_to_num((weights.astype(float) ** 2).sum(axis=1))
    return np.sqrt(np.bincount(sources, squares))[sources]


def selection_boost(relative_gamma: float) -> float:
    """How much stronger than γ the first layer's penalty is while inputs are being selected.

    Dropping useless inputs takes a stronger penalty than fitting the useful ones can bear, and
    more so where γ is small beside a row's weight. Much more would drop an input before the
    network had found its nonlinear effect.
    """
    return 3.5 / float(np.clip(relative_gamma, 1e-6, 1)) ** 0.8


def unit_factors(squares: Floats) -> Floats:
    """L2 factors that act like a group penalty, from the squared norms of (group, unit) pairs.

    They leave the total penalty as it was, so that γ keeps its scale.
    """
    total = squares.sum()
    if not 0 < total < np.inf:
        return np.ones_like(squares)
    norms = np.sqrt(squares)
    typical = (squares * norms).sum() / total  # of the groups that carry the weight
    factors = inverse_norm_factors(norms + _UNIT_FLOOR * typical) ** _UNIT_POWER
    return factors * (total / (factors * squares).sum())
