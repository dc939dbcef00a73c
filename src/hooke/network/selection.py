"""Which inputs a network keeps under `InputSparsity`: their factors, phase by phase."""

from collections.abc import Sequence

import numpy as np

from hooke._common import Floats, Indices

REWEIGHT_AT = (0.15, 0.3, 0.5)
"""The shares of a run at which a new phase begins."""
_SELECTING = 10.0
"""Dropping useless inputs takes a stronger penalty than fitting the useful ones can bear."""
_DROPPED = 1e6


def factors(first_layers: Sequence[Floats], sources: Indices, phase: int) -> Floats:
    """For each input, the inverse of its column's relative norm in these networks so far."""
    if phase == 0:
        return np.full((len(sources), 1), _SELECTING)
    squares = sum((layer.astype(float) ** 2).sum(axis=1) for layer in first_layers)
    norms = np.sqrt(np.bincount(sources, np.nan_to_num(squares)))[sources, None] + 1e-30
    boost = _SELECTING if phase < len(REWEIGHT_AT) else 1.0
    return np.minimum(boost * norms.max() / norms, _DROPPED)
