"""A Gaussian prior on a network's weights, layer by layer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hooke._common import Floats
from hooke._likelihoods import TargetScaling
from hooke.model._member import Member
from hooke.model._network import Network

Shapes = Sequence[tuple[int, int]]


@dataclass(frozen=True, eq=False)
class NetworkPrior:
    precisions: list[Floats]
    means: list[Network]
    """Final network k is tied to, and starts from, mean k. Empty for a mean of zero."""
    has_biases: bool
    scaling: TargetScaling | None = None
    """An earlier member's, if the means are its trained weights and not in the user's units."""

    @classmethod
    def of(cls, mean: Any, covariance: Any, shapes: Shapes, activation: str) -> NetworkPrior:
        """`mean` is a number, an array per layer, a network, or a member of an earlier model."""
        variances = _per_layer("covariance", covariance, shapes)
        if any((variance <= 0).any() for variance in variances):
            raise ValueError("The prior's covariance must hold variances above zero.")
        precisions = [1 / variance for variance in variances]
        if isinstance(mean, Member | Network):
            networks = list(mean.networks) if isinstance(mean, Member) else [mean]
            _per_layer("mean", networks[0].coefs_, shapes)
            return cls(precisions, networks, True, getattr(mean, "scaling", None))
        means = [
            np.broadcast_to(m, s)
            for m, s in zip(_per_layer("mean", mean, shapes), shapes, strict=True)
        ]
        network = Network(means, [np.zeros(units) for _, units in shapes], activation)
        return cls(precisions, [network] if any(m.any() for m in means) else [], False)


def _per_layer(name: str, value: Any, shapes: Shapes) -> list[Floats]:
    if len(shapes) == 1 and not (isinstance(value, list | tuple) and len(value) == 1):
        value = [value]
    try:
        parts = [value] * len(shapes) if np.isscalar(value) else list(value)
        arrays = [np.asarray(part, float) for part in parts]
        arrays = [a.reshape(-1, 1) if a.ndim < 2 else a for a in arrays]
        for array, shape in zip(arrays, shapes, strict=True):
            np.broadcast_to(np.asarray_chkfinite(array), shape)
    except ValueError, TypeError:
        raise ValueError(
            f"The prior's {name} must be a finite number, or a list with a number or an array "
            f"for each weight layer. The layers have shapes {list(shapes)}."
        ) from None
    return arrays
