"""One member of a model: features, networks that are averaged, and the way back to the target."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from hooke._common import Floats, Indices, lazy, row_blocks, without_lazy
from hooke._likelihoods import Likelihood, TargetScaling
from hooke.model._features import Features
from hooke.model._network import Inputs, Network
from hooke.tables._encoding import Encoding


def first_layer_inputs(
    encoding: Encoding, features: Features, values: Any, dtype: type, with_ramps: bool = True
) -> Inputs:
    """From one value per column."""
    if features.scale is None:  # raw inputs need every digit, and sparse ones stay sparse
        raw = encoding.expand(values) if sparse.issparse(values) else encoding.dense(values)
        dense = features.transform(raw)
    else:
        dense = features.transform(encoding.dense(values)).astype(dtype, copy=False)
    ramps = features.ramps(dense) if features.ramps and with_ramps else None
    return Inputs(dense, encoding.levels(values), encoding.n_levels, ramps)


@dataclass(frozen=True, eq=False)
class Member:
    """A linear model is a member whose one network has no hidden layer."""

    features: Features
    networks: Sequence[Network]
    likelihood: Likelihood
    scaling: TargetScaling = TargetScaling()  # noqa: RUF009 - it is immutable
    name: str = ""
    share: float = 1.0
    gamma: float | None = None
    """Given for the members of a blend."""

    @property
    def is_linear(self) -> bool:
        return len(self.networks[0].coefs_) == 1

    @property
    def n_inputs(self) -> int:
        return len(self.networks[0].coefs_[0])

    def reads_ramps(self, encoding: Encoding) -> bool:
        return self.n_inputs > len(encoding.sources)

    @lazy
    def _double_networks(self) -> list[Network]:
        return [network.astype(float) for network in self.networks]

    __getstate__ = without_lazy

    def outputs(self, inputs: Inputs) -> list[Floats]:
        """Each network's, in the user's units and before the inverse link."""
        is_single = inputs.dense.dtype == np.float32 and self.features.scale is not None
        return [
            network.outputs(inputs).astype(float, copy=False) * self.scaling.scale
            + self.scaling.center
            for network in (self.networks if is_single else self._double_networks)
        ]

    def predictions(self, inputs: Inputs) -> list[Floats]:
        """Each network's."""
        return [self.likelihood.predictions(outputs) for outputs in self.outputs(inputs)]

    def predict(self, encoding: Encoding, values: Any, rows: Indices | None = None) -> Floats:
        """The mean of its networks' predictions, from one value per column, for some `rows`."""
        rows = np.arange(values.shape[0]) if rows is None else rows
        has_ramps, parts = self.reads_ramps(encoding), []
        for block in row_blocks(len(rows), max(encoding.n_dense, 256), 1 << 20):
            inputs = first_layer_inputs(
                encoding, self.features, values[rows[block]], np.float32, has_ramps
            )
            parts.append(np.mean(self.predictions(inputs), axis=0))
        return np.concatenate(parts)

    def sources(self, encoding: Encoding) -> Indices:
        """For each row of the first layer's weights, the user's column that it reads."""
        ramps, plain = self.features.ramps, encoding.sources
        return (
            np.append(plain, plain[ramps.inputs]) if ramps and self.reads_ramps(encoding) else plain
        )

    def in_user_units(self) -> list[Network]:
        """Networks that give `outputs` straight from the clipped inputs."""
        return [to_user_units(network, self.features, self.scaling) for network in self.networks]


def weight_units(
    features: Features, scaling: TargetScaling, shapes: Sequence[tuple[int, int]]
) -> list[Floats]:
    """For each layer, the factor from a trained weight to one in the user's units."""
    factors = [np.ones((shapes[0][0], 1)), *(np.ones((1, 1)) for _ in shapes[1:])]
    if features.scale is not None:
        factors[0][: len(features.scale), 0] = 1 / features.scale
    factors[-1] = factors[-1] * scaling.scale
    return factors


def to_user_units(network: Network, features: Features, scaling: TargetScaling) -> Network:
    network, n_dense, ramps = network.astype(float), len(features.means), network.ramps
    factors = weight_units(features, scaling, [weights.shape for weights in network.coefs_])
    biases = list(network.intercepts_)
    if features.scale is not None:
        biases[0] = biases[0] - (features.means / features.scale) @ network.coefs_[0][:n_dense]
        ramps = ramps and ramps.moved(features.scale, features.means)
    biases[-1] = biases[-1] * scaling.scale + scaling.center
    coefs = [weights * factor for weights, factor in zip(network.coefs_, factors, strict=True)]
    return Network(coefs, biases, network.activation, ramps)


def from_user_units(network: Network, features: Features, scaling: TargetScaling) -> Network:
    factors = weight_units(features, scaling, [np.shape(weights) for weights in network.coefs_])
    pairs = zip(network.coefs_, factors, strict=True)
    coefs = [weights / np.where(factor > 0, factor, np.inf) for weights, factor in pairs]
    biases = list(network.intercepts_)
    biases[0] = biases[0] + features.means @ network.coefs_[0][: len(features.means)]
    biases[-1] = (biases[-1] - scaling.center) / scaling.scale
    return replace(network, coefs_=coefs, intercepts_=biases)
