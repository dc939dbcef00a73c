"""Ramps for many rows. An input's ramps are linear between its knots, so their product with a
layer's weights interpolates between two rows of a table, whatever the number of ramps."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from hooke._common import Floats, Indices
from hooke.model._ramps import Ramps


@dataclass(frozen=True, eq=False)
class Knots:
    """``ramps(x)`` equals ``shares(x) @ ramp_values``."""

    inputs: Indices
    places: Floats
    """Shape (inputs, knots): each one's knots in order, then infinity."""
    ramp_values: Floats
    """Shape (places, ramps). At one input's knots, the other inputs' ramps count as zero."""

    @classmethod
    def of(cls, ramps: Ramps) -> Knots:
        inputs = np.unique(ramps.inputs)
        is_own = ramps.inputs == inputs[:, None]
        knots = [np.union1d(ramps.start[own], ramps.stop[own]) for own in is_own]
        places = np.full((len(inputs), max(map(len, knots)) + 1), np.inf)
        values = np.zeros((*places.shape, len(ramps)))
        for k, own in enumerate(knots):
            places[k, : len(own)] = own
            at_knots = ramps(np.outer(own, np.arange(ramps.n_inputs) == inputs[k]))
            values[k, : len(own)] = at_knots * is_own[k]
        return cls(inputs, places, values.reshape(-1, len(ramps)))

    def shares(self, dense: Floats) -> Any:
        """A sparse float32 matrix: how near each input is to the two knots around it."""
        # In float64, because a narrow ramp magnifies its input's rounding.
        values, width = dense.T[self.inputs], self.places.shape[1]
        # Counting the knots below a value is twice as fast as a binary search.
        is_past = values[:, None] >= self.places[:, 1:-1, None]
        below = is_past.sum(axis=1, dtype=np.min_scalar_type(width))
        below = below + np.arange(0, self.places.size, width, dtype=np.int32)[:, None]
        start, stop = self.places.take(below), self.places.take(below + 1)
        beyond = ((values - start) / (stop - start)).astype(np.float32).clip(0)
        shares, knots = np.vstack([1 - beyond, beyond]), np.vstack([below, below + 1])
        starts = np.arange(0, shares.size + 1, len(shares), dtype=np.int32)
        parts = shares.T.ravel(), knots.T.ravel(), starts
        return sparse.csr_array(parts, (len(dense), self.places.size))
