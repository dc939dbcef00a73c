"""What is fixed when a network's training loop is compiled, and the state that the loop carries."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from hooke._common import Array, Floats, Indices, lazy
from hooke._likelihoods import Likelihood
from hooke._strengths import Spring
from hooke.model._network import Network
from hooke.penalties import L2, Penalty, l1_share

EPSILON = 1e-8
"""Adam's."""


class State(NamedTuple):
    """All weights then all biases in one vector, Adam's two moments, and a budget's multiplier.

    One vector means one kernel where each layer would need its own, and compiling the kernels is
    most of the time that a small table takes.
    """

    parameters: Array
    means: Array
    squares: Array
    multiplier: Array
    mean_multiplier: Array


@dataclass(frozen=True, eq=False)
class TrainingSpec:
    """Strength, rate and step count are not part of it, so they need no new compilation."""

    likelihood: Likelihood
    activation: str
    penalty: Penalty
    shapes: tuple[tuple[int, int], ...]
    n_levels: int
    shared: Floats
    """From `shared_inputs`, if the penalty groups a column's inputs."""

    @lazy
    def key(self) -> Hashable:
        """Equal for specs that can share a compiled loop."""
        penalty: Hashable = "elastic net"
        if l1_share(self.penalty) is None:
            fields = vars(self.penalty).items()
            penalty = type(self.penalty), tuple((name, _frozen(value)) for name, value in fields)
        return self.likelihood, self.activation, penalty, self.shapes, self.n_levels

    def network(self, vector: Array) -> Network:
        arrays = _cut(vector, [*self.shapes, *((units,) for _, units in self.shapes)])
        return Network(arrays[: len(self.shapes)], arrays[len(self.shapes) : -1], self.activation)

    def layer_penalties(self, shared: Array | None = None) -> list[Penalty]:
        matrix = self.shared if shared is None else shared

        def sum_by_input(per_weight: Array) -> Array:
            sums = per_weight.sum(axis=1, keepdims=True)
            if not matrix.shape[1]:
                return sums
            return sums * (1 - matrix.sum(axis=1, keepdims=True)) + matrix @ (matrix.T @ sums)

        return [self.penalty.on_layer(layer, sum_by_input) for layer in range(len(self.shapes))]

    def piece_penalties(self, shared: Array | None = None) -> list[Penalty]:
        """For each layer that its penalty needs to see as a matrix, then one for all the rest."""
        layers = self.layer_penalties(shared)
        rest = layers[-1] if l1_share(layers[-1]) is not None else L2()
        while layers and l1_share(layers[-1]) == l1_share(rest):
            layers.pop()
        return [*layers, rest]

    def pieces(self, vector: Array, count: int) -> list[Array]:
        """The vector cut up for so many `piece_penalties`."""
        return _cut(vector, self.shapes[: count - 1])


def shared_inputs(sources: Indices) -> Floats:
    """A 0/1 matrix of inputs by the user's columns that became more than one input."""
    return (sources[:, None] == np.flatnonzero(np.bincount(sources) > 1)).astype(np.float32)


def total_value(
    springs: Sequence[Spring], penalties: Sequence[Penalty], weights: Sequence[Array]
) -> Array:
    """``R(w)`` of a whole network."""
    layers = zip(springs, penalties, weights, strict=True)
    return sum(spring.value(penalty, w) for spring, penalty, w in layers)


def _frozen(value: object) -> Hashable:
    """An array's repr leaves out its middle, and its == gives no truth value."""
    if hasattr(value, "__array__"):
        return np.shape(value), np.asarray(value).tobytes()
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else repr(value)


def _cut(vector: Array, shapes: Sequence[tuple[int, ...]]) -> list[Array]:
    """An array of each shape, then what is left."""
    ends = list(accumulate(map(math.prod, shapes), initial=0))
    arrays = [
        vector[a:b].reshape(shape) for a, b, shape in zip(ends, ends[1:], shapes, strict=False)
    ]
    return [*arrays, vector[ends[-1] :]]
