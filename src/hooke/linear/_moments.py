"""Means and scatter matrices that add up, so that folds share one pass over the rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from hooke._common import Floats, Indices

BLOCK_ROWS = 2048


@dataclass(frozen=True)
class Moments:
    """Of the columns ``[inputs, targets]``: Σs, the weighted mean, and the scatter about it."""

    weight: float
    mean: Floats
    scatter: Floats

    @classmethod
    def of(cls, inputs: Any, targets: Floats, weights: Floats, index: Indices) -> "Moments":
        total = float(weights[index].sum())
        if sparse.issparse(inputs):
            target_mean = weights[index] @ targets[index] / total
            table = sparse.hstack([inputs[index], targets[index] - target_mean], format="csr")
            shift = np.append(np.zeros(inputs.shape[1]), target_mean)
            sums = weights[index] @ table
            scatter = (table.T @ table.multiply(weights[index, None]).tocsr()).toarray()
        else:
            shift, sums, scatter = _dense_sums(inputs, targets, weights, index)
        scatter -= np.outer(sums, sums / total)
        return cls(total, shift + sums / total, scatter)

    def __add__(self, other: "Moments") -> "Moments":
        # Adding, unlike subtracting from the total, keeps no trace of a held-out outlier.
        total, gap = self.weight + other.weight, other.mean - self.mean
        scatter = np.outer(gap, gap * (self.weight * other.weight / total))
        scatter += self.scatter
        scatter += other.scatter
        return Moments(total, self.mean + gap * (other.weight / total), scatter)


def _dense_sums(
    inputs: Floats, targets: Floats, weights: Floats, index: Indices
) -> tuple[Floats, Floats, Floats]:
    """Sums and products about a point near the mean, which keeps a large offset out of them."""
    n_inputs, width = inputs.shape[1], inputs.shape[1] + targets.shape[1]
    probe = index[:: -(-len(index) // 64)]
    shift = weights[probe] @ np.hstack([inputs[probe], targets[probe]]) / weights[probe].sum()
    sums, scatter = np.zeros(width), np.zeros((width, width))
    buffer = np.empty((min(BLOCK_ROWS, len(index)), width))
    for start in range(0, len(index), BLOCK_ROWS):
        rows = index[start : start + BLOCK_ROWS]
        block, roots = buffer[: len(rows)], np.sqrt(weights[rows])
        np.subtract(take_rows(inputs, rows), shift[:n_inputs], out=block[:, :n_inputs])
        np.subtract(targets[rows], shift[n_inputs:], out=block[:, n_inputs:])
        if (roots != 1).any():
            block *= roots[:, None]
        sums += roots @ block
        scatter += block.T @ block
    return shift, sums, scatter


def take_rows(inputs: Any, rows: Indices) -> Any:
    """``inputs[rows]``, without a copy when the rows are consecutive."""
    if rows[-1] - rows[0] == len(rows) - 1 and (np.diff(rows) == 1).all():
        return inputs[rows[0] : rows[-1] + 1]
    return inputs[rows]
