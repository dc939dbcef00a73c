"""Means and scatter matrices that add up, so that folds share one pass over the rows."""

from dataclasses import dataclass

import numpy as np

from hooke._common import Floats, Indices, row_blocks
from hooke.linear._matrix import Matrix, take_rows

BLOCK_ROWS = 2048
_PROBE_ROWS = 64


@dataclass(frozen=True)
class Moments:
    """Of the columns ``[inputs, targets]``: Σs, the weighted mean, and the scatter about it."""

    weight: float
    mean: Floats
    scatter: Floats

    @classmethod
    def of(cls, inputs: Matrix, targets: Floats, weights: Floats, index: Indices) -> Moments:
        total = float(weights[index].sum())
        shift, sums, scatter = _sums(inputs, targets, weights, index)
        scatter -= np.outer(sums, sums / total)
        return cls(total, shift + sums / total, scatter)

    def __add__(self, other: Moments) -> Moments:
        # Adding, unlike subtracting from the total, keeps no trace of a held-out outlier.
        total, apart = self.weight + other.weight, other.mean - self.mean
        scatter = np.outer(apart, apart * (self.weight * other.weight / total))
        scatter += self.scatter
        scatter += other.scatter
        return Moments(total, self.mean + apart * (other.weight / total), scatter)


def _sums(
    inputs: Matrix, targets: Floats, weights: Floats, index: Indices
) -> tuple[Floats, Floats, Floats]:
    """A point near the mean, and sums and products about it, which keeps a large offset out."""
    dense, n_dense = inputs.dense, inputs.dense.shape[1]
    width, probe = n_dense + targets.shape[1], index[:: -(-len(index) // _PROBE_ROWS)]
    shift = weights[probe] @ np.hstack([dense[probe], targets[probe]]) / weights[probe].sum()
    sums, scatter = np.zeros(width), np.zeros((width, width))
    if inputs.sparse is not None:
        scaled, cross = inputs.sparse[index], np.zeros((inputs.n_sparse, width))
        scaled.data *= np.repeat(np.sqrt(weights[index]), np.diff(scaled.indptr))
    buffer = np.empty((0, width))
    for part in row_blocks(len(index), width, 1 << 16, BLOCK_ROWS):
        rows = index[part]
        buffer = buffer if len(buffer) else np.empty((len(rows), width))
        block, roots = buffer[: len(rows)], np.sqrt(weights[rows])
        np.subtract(take_rows(dense, rows), shift[:n_dense], out=block[:, :n_dense])
        np.subtract(targets[rows], shift[n_dense:], out=block[:, n_dense:])
        if (roots != 1).any():
            block *= roots[:, None]
        sums += roots @ block
        scatter += block.T @ block
        if inputs.sparse is not None:
            cross += scaled[part].T @ block
    if inputs.sparse is None:
        return shift, sums, scatter
    is_sparse = np.append(inputs.is_sparse, np.zeros(targets.shape[1], bool))
    (all_shift, all_sums), whole = np.zeros((2, len(is_sparse))), np.empty((len(is_sparse),) * 2)
    all_shift[~is_sparse], all_sums[~is_sparse] = shift, sums
    all_sums[is_sparse] = np.sqrt(weights[index]) @ scaled
    own, others = inputs.places[1], np.flatnonzero(~is_sparse)
    both = (own, own) if isinstance(own, slice) else np.ix_(own, own)
    whole[both] = (scaled.T @ scaled).toarray()
    columns = np.empty((len(whole), width))
    columns[own], columns[others] = cross, scatter
    whole[:, others], whole[others] = columns, columns.T
    return all_shift, all_sums, whole
