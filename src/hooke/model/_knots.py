"""Ramps for many rows. An input's ramps are linear between its knots, so their product with a
layer's weights interpolates between two rows of a table, whatever the number of ramps."""

from collections.abc import Sequence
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
    places: Sequence[Floats]
    """Each of those inputs' knots, in order."""
    ramp_values: Floats
    """Shape (knots, ramps). At one input's knots, the other inputs' ramps count as zero."""

    @classmethod
    def of(cls, ramps: Ramps) -> "Knots":
        inputs, places, values = np.unique(ramps.inputs), [], []
        for j in inputs:
            is_own = ramps.inputs == j
            places.append(np.union1d(ramps.start[is_own], ramps.stop[is_own]))
            values.append(ramps(np.outer(places[-1], np.arange(ramps.n_inputs) == j)) * is_own)
        return cls(inputs, places, np.concatenate(values))

    def shares(self, dense: Floats) -> Any:
        """A sparse float32 matrix: how near each input is to the two knots around it."""
        n_rows, counts = len(dense), np.array([len(own) for own in self.places])
        # In float64, because a narrow ramp magnifies its input's rounding.
        positions = np.column_stack(
            [
                np.interp(dense[:, j], own, np.arange(len(own), dtype=float))
                for j, own in zip(self.inputs, self.places, strict=True)
            ]
        )
        below = np.minimum(positions.astype(np.int32), counts - 2, dtype=np.int32)
        beyond = (positions - below).astype(np.float32)
        below += np.cumsum(counts) - counts
        shares, knots = np.hstack([1 - beyond, beyond]), np.hstack([below, below + 1])
        starts = np.arange(n_rows + 1, dtype=np.int32) * shares.shape[1]
        return sparse.csr_array((shares.ravel(), knots.ravel(), starts), (n_rows, counts.sum()))
