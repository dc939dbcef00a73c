"""Networks side by side, so that they predict with one product for each layer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hooke._common import Floats
from hooke.model._knots import Knots
from hooke.model._network import ACTIVATIONS, Inputs, Network

_NEGLIGIBLE = 1e-12
"""A unit's influence on the outputs, as a share of its layer's, below which it is left out."""


@dataclass(frozen=True, eq=False)
class Stack:
    """Networks with the same inputs, depth and activation. Narrow ones are padded with zeros."""

    first_weights: Floats
    """Shape (inputs, networks × units)."""
    first_biases: Floats
    later: Sequence[tuple[Floats, Floats]]
    """Weights of shape (networks, units, inputs), and biases of shape (networks, units, 1)."""
    activation: str
    n_networks: int

    @classmethod
    def of(cls, networks: Sequence[Network]) -> Stack:
        live = [without_idle_units(network) for network in networks]
        weights = [_padded(layer) for layer in zip(*(n.coefs_ for n in live), strict=True)]
        biases = [_padded(layer) for layer in zip(*(n.intercepts_ for n in live), strict=True)]
        later = [(w.mT.copy(), b[..., None]) for w, b in zip(weights[1:], biases[1:], strict=True)]
        return cls(
            np.hstack(list(weights[0])), biases[0].ravel(), later, live[0].activation, len(live)
        )

    def for_many_rows(self, knots: Knots | None) -> Stack:
        """In float32, and reading the shares of `knots` in place of ramps."""
        weights = self.first_weights
        if knots:
            plain, by_ramp = np.split(weights, [-knots.ramp_values.shape[1]])
            weights = np.vstack([plain, knots.ramp_values @ by_ramp])
        layers = [(weights, self.first_biases), *self.later]
        first, *later = [(w.astype(np.float32), b.astype(np.float32)) for w, b in layers]
        return Stack(*first, later, self.activation, self.n_networks)

    def outputs(self, inputs: Inputs) -> Floats:
        """Of shape (networks, rows, outputs)."""
        activate = ACTIVATIONS[self.activation].value
        total = inputs @ self.first_weights
        total += self.first_biases
        n_units = len(self.first_biases) // self.n_networks
        # With the rows last, NumPy's inner loops are long, which is much faster.
        total = total.reshape(-1, self.n_networks, n_units).transpose(1, 2, 0)
        for weights, biases in self.later:
            total = weights @ activate(total)
            total += biases
        return total.transpose(0, 2, 1)


def without_idle_units(network: Network) -> Network:
    """In float64. Weight decay leaves many units, often most, with weights of almost nothing."""
    network = network.astype(float)
    weights, biases = list(network.coefs_), list(network.intercepts_)
    reach = np.ones(len(biases[-1]))
    for layer in reversed(range(len(weights) - 1)):
        # How far each unit can move the outputs: no activation's slope is much above 1.
        reach = np.abs(weights[layer + 1]) @ reach
        influence = np.abs(weights[layer]).sum(axis=0) * reach
        is_idle = influence < _NEGLIGIBLE * influence.sum()
        constants = ACTIVATIONS[network.activation].value(biases[layer][is_idle])
        biases[layer + 1] = biases[layer + 1] + constants @ weights[layer + 1][is_idle]
        weights[layer + 1], reach = weights[layer + 1][~is_idle], reach[~is_idle]
        weights[layer], biases[layer] = weights[layer][:, ~is_idle], biases[layer][~is_idle]
    return replace(network, coefs_=weights, intercepts_=biases)


def _padded(arrays: Sequence[Any]) -> Floats:
    stacked = np.zeros((len(arrays), *np.max([array.shape for array in arrays], axis=0)))
    for place, array in zip(stacked, arrays, strict=True):
        place[tuple(map(slice, array.shape))] = array
    return stacked
