"""A matrix whose mostly empty columns are stored sparse, and the others dense."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from hooke._common import Floats, Indices, Mask, lazy, row_blocks
from hooke._statistics import mean_and_spread
from hooke.model._network import Inputs
from hooke.tables._expansion import level_indicators

_DENSE_FROM = 0.4
"""The share of filled cells from which a column is stored dense. Only a column that is nearly
full can have a mean far above its spread, and only a dense one can be centred exactly."""
_FEW_LEVELS = 48
"""So few indicators are faster as dense columns."""


@dataclass(frozen=True, eq=False)
class Matrix:
    """The sparse columns stand for ``sparse − offsets``: centred without being filled."""

    dense: Floats
    sparse: Any = None
    is_sparse: Any = None
    """For each column, whether it is in `sparse`."""
    offsets: Any = None
    has_levels: bool = False
    """Whether the sparse columns are the indicators of categories."""

    @classmethod
    def of(cls, inputs: Any) -> Matrix:
        """From an array, a CSR matrix, or a first layer's `Inputs`."""
        if isinstance(inputs, Inputs):
            return cls._of_levels(inputs)
        if not sparse.issparse(inputs):
            return cls(inputs)
        counts = np.bincount(inputs.indices, minlength=inputs.shape[1])
        is_sparse = counts < _DENSE_FROM * inputs.shape[0]
        if not is_sparse.any():
            return cls(inputs.toarray())
        if is_sparse.all():
            return cls(np.empty((inputs.shape[0], 0)), inputs, is_sparse)
        return cls(inputs[:, ~is_sparse].toarray(), inputs[:, is_sparse], is_sparse)

    @classmethod
    def _of_levels(cls, inputs: Inputs) -> Matrix:
        dense, ramps = inputs.dense, [] if inputs.ramps is None else [inputs.ramps]
        if not inputs.n_levels:
            return cls(np.hstack([dense, *ramps]) if ramps else dense)
        indicators = level_indicators(inputs.levels, inputs.n_levels)
        if inputs.n_levels <= _FEW_LEVELS:
            return cls(np.hstack([dense, indicators.toarray(), *ramps]))
        values = np.ascontiguousarray(np.hstack([dense, *ramps]))
        is_sparse = np.zeros(values.shape[1] + inputs.n_levels, bool)
        is_sparse[dense.shape[1] :][: inputs.n_levels] = True
        return cls(values, indicators, is_sparse, has_levels=True)

    @lazy
    def shape(self) -> tuple[int, int]:
        return len(self.dense), self.dense.shape[1] + self.n_sparse

    @property
    def n_sparse(self) -> int:
        return 0 if self.sparse is None else self.sparse.shape[1]

    @property
    def size(self) -> int:
        """The cells that are stored."""
        return self.dense.size + (0 if self.sparse is None else self.sparse.nnz)

    @lazy
    def places(self) -> tuple[Any, Any]:
        """What selects the dense columns among all, and what the sparse ones."""
        if self.sparse is None:
            return slice(None), slice(0)
        return _selector(~self.is_sparse), _selector(self.is_sparse)

    def joined(self, for_dense: Floats, for_sparse: Floats) -> Floats:
        """One array by column, from one for each kind of column."""
        if not len(for_dense):
            return for_sparse
        result = np.empty((self.shape[1], *for_dense.shape[1:]))
        result[self.places[0]], result[self.places[1]] = for_dense, for_sparse
        return result

    def __matmul__(self, right: Floats) -> Floats:
        if self.sparse is None:
            return _product(self.dense.T, right)
        own = right[self.places[1]].astype(self.sparse.dtype, copy=False)
        result = np.asfortranarray(self.sparse @ own)
        if self.offsets is not None:
            result -= self.offsets @ own
        if self.dense.shape[1]:
            result += _product(self.dense.T, right[self.places[0]])
        return result.astype(np.result_type(result, right), copy=False)

    def transposed_times(self, right: Floats, sums: Floats | None = None) -> Floats:
        """`sums` are those of `right`'s columns, if they are at hand."""
        if self.sparse is None:
            return _product(self.dense, right)
        transposed = self._transposed_by_row if right.shape[1] > 1 else self.transposed_sparse
        own = transposed @ right.astype(self.sparse.dtype, copy=False)
        own = own.astype(np.result_type(own, right), "F", copy=False)
        own -= ((column_sums(right) if sums is None else sums)[:, None] * self.offsets).T
        return self.joined(_product(self.dense, right), own) if self.dense.shape[1] else own

    @lazy
    def transposed_sparse(self) -> Any:
        return self.sparse.T

    @lazy
    def _transposed_by_row(self) -> Any:
        """SciPy multiplies several vectors twice as fast by a matrix that is stored by column."""
        return self.sparse.tocsr().T

    def squares_times(self, right: Floats) -> Floats:
        """The transposed product with every entry squared."""
        blocks = row_blocks(len(self.dense), self.dense.shape[1], 1 << 17)
        sums: Any = sum(_product(self.dense[b] ** 2, right[b]) for b in blocks)
        if self.sparse is None:
            return sums
        own = self._centred_squares @ right + np.outer(self.offsets**2, column_sums(right))
        return self.joined(sums, np.maximum(own, 0))

    @lazy
    def _centred_squares(self) -> Any:
        """``(x − offset)² − offset²``, transposed, which is as sparse as the values."""
        values = self.sparse.tocsc()
        squares = values.data * (values.data - 2 * np.repeat(self.offsets, np.diff(values.indptr)))
        return sparse.csr_array((squares, values.indices, values.indptr), values.shape[::-1])

    def rows(self, index: Indices) -> Matrix:
        own = None if self.sparse is None else take_rows(self.sparse, index)
        return Matrix(take_rows(self.dense, index), own, self.is_sparse, self.offsets)

    def columns(self, index: Indices) -> Matrix:
        if self.sparse is None:
            return Matrix(self.dense[:, index])
        is_sparse = self.is_sparse[index]
        dense = self.dense[:, np.cumsum(~self.is_sparse)[index[~is_sparse]] - 1]
        own = np.cumsum(self.is_sparse)[index[is_sparse]] - 1
        if not len(own):
            return Matrix(dense)
        return Matrix(dense, self.sparse[:, own], is_sparse, self.offsets[own])

    def toarray(self) -> Floats:
        if self.sparse is None:
            return self.dense
        values = self.joined(self.dense.T, (self.sparse.toarray() - self.offsets).T).T
        return values.astype(self.dense.dtype, copy=False)

    @lazy
    def row_gram(self) -> Floats:
        values = self.dense.astype(float, copy=False)
        gram = values @ values.T
        if self.sparse is not None:
            own, offsets = self.sparse.astype(float, copy=False), self.offsets.astype(float)
            cross = own @ offsets
            gram += (own @ own.T).toarray()
            gram += offsets @ offsets - cross - cross[:, None]
        return gram

    def sums_of_squares(self) -> Floats:
        """By column, in one pass: NaN where a value is missing, infinite or 0 at extreme sizes."""
        with np.errstate(over="ignore", under="ignore"):
            sums = np.einsum("ij,ij->j", self.dense, self.dense).astype(float)
            if self.sparse is None:
                return sums
            own = np.bincount(self.sparse.indices, self.sparse.data**2, self.n_sparse)
        return self.joined(sums, own)

    def largest(self, is_wanted: Mask) -> Floats:
        """The size of the largest known value in each wanted column."""
        dense, sizes = np.flatnonzero(is_wanted[self.places[0]]), np.zeros(self.dense.shape[1])
        sizes[dense] = np.fmax.reduce(np.abs(self.dense[:, dense]), axis=0, initial=0)
        if self.sparse is not None:
            np.fmax.at(own := np.zeros(self.n_sparse), self.sparse.indices, abs(self.sparse.data))
            sizes = self.joined(sizes, own)
        return sizes * is_wanted

    def divided(self, scale: Floats) -> Matrix:
        own = None if self.sparse is None else divided(self.sparse, scale[self.places[1]])
        return replace(self, dense=self.dense / scale[self.places[0]], sparse=own)

    def mean_and_spread(self, index: Indices, weights: Floats) -> tuple[Floats, Floats]:
        """Of each column in the rows `index`, without its missing values."""
        mean, spread = mean_and_spread(
            lambda block: take_rows(self.dense, index[block]), weights, self.dense.shape[1]
        )
        if self.sparse is None:
            return mean, spread
        from sklearn.utils.sparsefuncs import mean_variance_axis

        own = np.nan_to_num(mean_variance_axis(take_rows(self.sparse, index), 0, weights))
        return self.joined(mean, own[0]), self.joined(spread, np.sqrt(own[1].clip(0)))

    def filled(self, means: Floats) -> Matrix:
        """With `means` in place of missing values."""
        dense, own = np.where(np.isnan(self.dense), means[self.places[0]], self.dense), self.sparse
        if own is not None and (is_missing := np.isnan(own.data)).any():
            own = own.copy()
            own.data[is_missing] = means[self.places[1]][own.indices[is_missing]]
        return replace(self, dense=dense, sparse=own)


def divided(rows: Any, scale: Floats) -> Any:
    """A CSR matrix, with each column divided by its scale."""
    return sparse.csr_array(
        (rows.data / scale[rows.indices], rows.indices, rows.indptr), rows.shape
    )


def take_rows(values: Any, rows: Indices) -> Any:
    """``values[rows]``, without a copy when the rows are consecutive."""
    if rows[-1] - rows[0] == len(rows) - 1 and (rows[1:] > rows[:-1]).all():
        return values[rows[0] : rows[-1] + 1]
    return values[rows]


def column_sums(values: Floats) -> Floats:
    """Where the rows are short and contiguous, ``sum(axis=0)`` is several times slower."""
    return values.sum(axis=0) if values.flags.f_contiguous else np.einsum("ij->j", values)


def _selector(is_chosen: Mask) -> Any:
    index = np.flatnonzero(is_chosen)
    is_run = len(index) and index[-1] - index[0] == len(index) - 1
    return slice(index[0], index[-1] + 1) if is_run else index


def _product(left: Floats, right: Floats) -> Floats:
    """``leftᵀ right``, column by column in memory, which makes sums over the outputs fast."""
    product = right.T.astype(left.dtype, copy=False) @ left
    return product.T.astype(np.result_type(left, right), copy=False)
