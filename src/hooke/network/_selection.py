"""Which inputs a network keeps under `InputSparsity`: a short run selects, a fresh one fits."""

from collections.abc import Sequence

import numpy as np

from hooke._common import Floats, Indices

SHARE = 1 / 3
"""Of all steps, those that select."""
REWEIGHT_AT = (0.3, 0.6)
"""The shares of the selecting run at which a new phase begins."""
_LARGEST_FACTOR = 1e6


def boost(relative_gamma: float) -> float:
    """Dropping useless inputs takes a stronger penalty than fitting the useful ones can bear.

    That holds the more, the weaker γ is beside a row's weight. Much more would drop an input
    before the network had found its nonlinear effect.
    """
    return 3.5 / float(np.clip(relative_gamma, 1e-6, 1)) ** 0.8


def input_norms(first_layers: Sequence[Floats], sources: Indices) -> Floats:
    """For each input, the norm of its column's weights in these networks."""
    squares = sum((layer.astype(float) ** 2).sum(axis=1) for layer in first_layers)
    return np.sqrt(np.bincount(sources, np.nan_to_num(squares)))[sources, None]


def factors(norms: Floats, boost: float) -> Floats:
    return np.minimum(boost * (norms.max() + 1e-30) / (norms + 1e-30), _LARGEST_FACTOR)
