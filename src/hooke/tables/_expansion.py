"""From one value per column to a model's inputs: indicators, waves and missing-value flags.

A value is a number, a date as days since 1970, or a level's position. NaN is a missing value.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from hooke._common import Floats, Indices, Mask, lazy, row_blocks
from hooke.tables._column import PERIODS, Column

_SPARSE_BELOW = 0.2
"""The share of filled cells under which a sparse matrix is the faster one."""


@dataclass(frozen=True, eq=False)
class ArrayEncoding:
    """Numbers as they are, then a flag for each column that had missing values."""

    n_columns: int
    missing_columns: Indices
    n_levels = 0

    @classmethod
    def fit(cls, values: Any) -> ArrayEncoding:
        with np.errstate(invalid="ignore", over="ignore"):
            sums = np.ones(values.shape[0], values.dtype) @ values
        return cls(values.shape[1], np.flatnonzero(np.isnan(sums)))

    @property
    def column_names(self) -> list[str]:
        return [f"x{j}" for j in range(self.n_columns)]

    @property
    def feature_names(self) -> list[str]:
        return self.column_names + [f"x{j} is missing" for j in self.missing_columns]

    @lazy
    def sources(self) -> Indices:
        """For each input, the user's column that it comes from."""
        return np.append(np.arange(self.n_columns), self.missing_columns)

    @property
    def is_number(self) -> Mask:
        """The inputs to standardise. Indicators keep their scale, or rare ones would dominate."""
        return np.arange(self.n_dense) < self.n_columns

    @property
    def n_dense(self) -> int:
        return len(self.sources)

    def dense(self, values: Any) -> Floats:
        return self.expand(values.toarray() if sparse.issparse(values) else values)

    def levels(self, values: Any) -> Indices:
        return np.empty((values.shape[0], 0), np.int32)

    def expand(self, values: Any) -> Any:
        if not len(self.missing_columns):
            return values
        if sparse.issparse(values):
            flags = values[:, self.missing_columns]
            flags.data = np.isnan(flags.data).astype(float)
            flags.eliminate_zeros()
            return sparse.hstack([values, flags], format="csr")
        return np.hstack([values, np.isnan(values[:, self.missing_columns])])


@dataclass(frozen=True, eq=False)
class ColumnExpansion:
    """Each column's inputs in turn, the missing-value flags, and last the looked-up levels."""

    columns: Sequence[Column]

    @property
    def n_columns(self) -> int:
        return len(self.columns)

    @lazy
    def column_names(self) -> list[str]:
        return [column.name for column in self.columns]

    @lazy
    def feature_names(self) -> list[str]:
        def names(is_lookup: bool) -> list[str]:
            return [n for c in self.columns if c.is_lookup == is_lookup for n in c.feature_names]

        flags = [f"{column.name} is missing" for column in self.columns if column.has_missing]
        return names(False) + flags + names(True)

    @lazy
    def lookups(self) -> Indices:
        """The columns whose levels are looked up."""
        return np.flatnonzero([column.is_lookup for column in self.columns])

    @lazy
    def _widths(self) -> Indices:
        return np.array([column.n_inputs for column in self.columns], int)

    @lazy
    def sources(self) -> Indices:
        """For each input, the user's column that it comes from."""
        plain = np.setdiff1d(np.arange(self.n_columns), self.lookups)
        flagged = np.flatnonzero([column.has_missing for column in self.columns])
        own, looked_up = (np.repeat(some, self._widths[some]) for some in (plain, self.lookups))
        return np.concatenate([own, flagged, looked_up])

    @lazy
    def n_dense(self) -> int:
        """How many inputs come before the looked-up levels."""
        return len(self.sources) - self.n_levels

    @lazy
    def n_levels(self) -> int:
        return int(self._widths[self.lookups].sum())

    @lazy
    def is_number(self) -> Mask:
        """The inputs to standardise. Indicators keep their scale, or rare ones would dominate."""
        is_first = np.zeros(len(self.sources), bool)
        is_first[np.unique(self.sources, return_index=True)[1]] = True
        return is_first & np.array([c.kind != "category" for c in self.columns])[self.sources]

    def dense(self, values: Floats) -> Floats:
        """The inputs before the looked-up levels, with NaN where a value is unknown."""
        inputs = np.empty((len(values), self.n_dense), order="F")
        flagged = [j for j, column in enumerate(self.columns) if column.has_missing]
        inputs[:, self.n_dense - len(flagged) :] = np.isnan(values[:, flagged])
        start = 0
        for column, own, width in zip(self.columns, values.T, self._widths, strict=True):
            if not column.is_lookup:
                _write_inputs(column, own, inputs[:, start : start + width])
                start += width
        return inputs

    def levels(self, values: Floats) -> Indices:
        """Each looked-up level's position among all of them, or −1 where it is unknown."""
        own, widths = values[:, self.lookups], self._widths[self.lookups]
        return np.where(own >= 0, own + (np.cumsum(widths) - widths), -1).astype(np.int32)

    def expand(self, values: Floats) -> Any:
        """All inputs as one matrix, which is sparse if they are mostly indicators."""
        if not self.n_levels:
            return self.dense(values)
        is_sparse = self.n_columns < _SPARSE_BELOW * len(self.sources)
        blocks = []
        for block in row_blocks(len(values), self.n_dense, 1 << 22):
            indicators = level_indicators(self.levels(values[block]), self.n_levels)
            dense = sparse.csr_array(self.dense(values[block]))
            blocks.append(sparse.hstack([dense, indicators], format="csr"))
        matrix = sparse.vstack(blocks, format="csr")
        return matrix if is_sparse else matrix.toarray()


def level_indicators(levels: Indices, n_levels: int, dtype: Any = float) -> Any:
    """The sparse 0/1 matrix that `levels` stands for."""
    starts = np.append(0, np.cumsum((levels >= 0).sum(axis=1)))
    parts = np.ones(starts[-1], dtype), levels[levels >= 0], starts
    return sparse.csr_array(parts, (len(levels), n_levels))


def _write_inputs(column: Column, values: Floats, out: Floats) -> None:
    if column.kind == "category":
        out[:] = values[:, None] == np.arange(out.shape[1])
        out[~(values >= 0)] = np.nan
        return
    out[:, 0] = values
    for k, cycle in enumerate(column.cycles):
        angle = values * (2 * np.pi / PERIODS[cycle])
        out[:, 2 * k + 1], out[:, 2 * k + 2] = np.sin(angle), np.cos(angle)
