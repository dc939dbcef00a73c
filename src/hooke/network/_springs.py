"""A penalty laid over a network's layers, for NumPy and JAX arrays alike."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hooke._common import Array, Floats, Indices
from hooke.penalties import Penalty

INCREASING = 10.0
"""Under ``layer_factors="increasing"``, the last layer's factor over the first's."""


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
            reach = (step * self.factor * self.unit**2).clip(max=1e37)  # finite in float32
            moved = penalty.prox(self.stretch(weights), reach) / self.unit
        return moved if self.rest is None else moved + self.rest


def shared_inputs(sources: Indices) -> Floats:
    """A 0/1 matrix of inputs by the user's columns that became more than one input."""
    return (sources[:, None] == np.flatnonzero(np.bincount(sources) > 1)).astype(np.float32)


def layer_penalties(penalty: Penalty, n_layers: int, shared: Array) -> list[Penalty]:
    def sum_by_input(per_weight: Array) -> Array:
        sums = per_weight.sum(axis=1, keepdims=True)
        if not shared.shape[1]:
            return sums
        return sums * (1 - shared.sum(axis=1, keepdims=True)) + shared @ (shared.T @ sums)

    return [penalty.on_layer(layer, sum_by_input) for layer in range(n_layers)]


def total_value(
    springs: Sequence[Spring], penalties: Sequence[Penalty], weights: Sequence[Array]
) -> Array:
    """``R(w)`` of a whole network."""
    layers = zip(springs, penalties, weights, strict=True)
    return sum(spring.value(penalty, w) for spring, penalty, w in layers)


def depth_factors(n_layers: int, ratio: float) -> Floats:
    """Factors with geometric mean 1, of which the last is `ratio` times the first."""
    return ratio ** np.linspace(-0.5, 0.5, n_layers) if n_layers > 1 else np.ones(1)
