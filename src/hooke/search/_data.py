"""A data set as numbers, and which of its rows are copies of each other."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from hooke._common import Floats, Indices, lazy

_LIKE_CHANCE = 0.25
"""Repeats are chance if they show at least this share of what shuffled targets would."""
_CROWDED = 3
"""With this many rows for each possible combination of inputs, repeats cannot be avoided."""
_FEWEST_TO_JUDGE = 20
"""Distinct rows that must all repeat alike before the table counts as copied whole."""


def rank_rows(columns: Iterable[Floats], ranks: Indices) -> Indices:
    """Break the ties in `ranks` column by column, so that only identical rows share a rank.

    The result depends neither on the order of the rows nor on the units of the columns.
    """
    ranks = ranks.copy()
    tied = np.argsort(ranks, kind="stable")
    for column in columns:
        values, same = column[tied], ranks[tied[1:]] == ranks[tied[:-1]]
        values = np.where(np.isnan(values), np.inf, values)
        if not (same & (values[1:] != values[:-1])).any():
            if not same.any():
                break
            continue
        order = np.argsort(values) if same.all() else np.lexsort((values, ranks[tied]))
        tied, values = tied[order], values[order]
        equal = same & (values[1:] == values[:-1])
        ranks[tied] += _run_starts(equal) - _run_starts(same)
        tied = tied[np.append(equal, False) | np.append(False, equal)]
    return ranks


def _run_starts(continues: Any) -> Indices:
    """For each position, where its run began."""
    return np.maximum.accumulate(np.append(0, np.arange(1, len(continues) + 1) * ~continues))


@dataclass(frozen=True)
class TrainingData:
    """A value for each cell, targets of shape (rows, columns), and row weights."""

    inputs: Any
    targets: Floats
    weights: Floats
    is_classification: bool
    groups: Any = None

    def __len__(self) -> int:
        return len(self.weights)

    @lazy
    def _input_ranks(self) -> Indices:
        inputs = self.inputs
        if sparse.issparse(inputs):
            # Equal rows have equal projections. Neither missing nor huge values may hide the rest.
            inputs, sizes = inputs.copy(), np.full(inputs.shape[1], np.finfo(float).tiny)
            np.fmax.at(sizes, inputs.indices, np.abs(inputs.data))
            inputs.data = np.nan_to_num(inputs.data / sizes[inputs.indices], nan=np.pi)
            inputs = inputs @ np.random.default_rng(0).normal(size=(inputs.shape[1], 2))
        return rank_rows(inputs.T, np.zeros(len(self), int))

    @lazy
    def ranks(self) -> Indices:
        """A number that identical rows share."""
        return rank_rows(self.targets.T, self._input_ranks)

    @lazy
    def duplicate_groups(self) -> Indices:
        """A number shared by true copies, which a default split keeps together.

        Where the inputs take few values, equal rows are separate draws and not copies. Holding
        all of them out together would teach the model the opposite of the truth.
        """
        used = np.flatnonzero(self.weights)
        if self.n_distinct == len(used):
            return self.ranks
        order = used[np.argsort(self.ranks[used], kind="stable")]
        # A table that was stacked on itself has every row a multiple of so many times.
        times = int(np.gcd.reduce(np.bincount(self.ranks[used])))
        times = times if self.n_distinct >= _FEWEST_TO_JUDGE else 1
        if not self._repeats_are_chance(order[::times]):
            return self.ranks
        groups = np.zeros(len(self), int)
        groups[order] = np.arange(len(order)) // times
        return groups

    def _repeats_are_chance(self, rows: Indices) -> bool:
        """Copying makes rows agree. Only separate draws share their inputs and yet disagree."""
        cells = self._input_ranks[rows]
        n_cells = len(np.unique(cells))
        conflicts, repeats = self.n_distinct - n_cells, len(rows) - self.n_distinct
        shuffled = np.random.default_rng(0).permutation(self.targets[rows])
        by_chance = len(np.unique(rank_rows(shuffled.T, cells * len(rows))))
        if conflicts:
            has_conflicts = conflicts >= _LIKE_CHANCE * (by_chance - n_cells)
            if len(rows) - by_chance < _LIKE_CHANCE * repeats:
                return False
            if has_conflicts:
                return True
        if sparse.issparse(self.inputs):
            return False
        combinations = 1
        for column in self.inputs.T:
            combinations *= len(np.unique(column[rows]))
            if combinations * _CROWDED > len(rows):
                return False
        return True

    @lazy
    def n_distinct(self) -> int:
        return int(np.count_nonzero(np.bincount(self.ranks, self.weights)))

    @lazy
    def n_independent(self) -> int:
        """The rows that have weight, with true copies counted once."""
        return int(np.count_nonzero(np.bincount(self.duplicate_groups, self.weights)))

    @property
    def mean_weight(self) -> float:
        """The weight of an independent row, so that a weight and a copy count alike."""
        return float(self.weights.sum()) / self.n_independent

    def merged(self, index: Indices) -> tuple[Indices, Floats]:
        """The distinct rows among `index` in a fixed order, with the total weight of each."""
        _, first, inverse = np.unique(self.ranks[index], return_index=True, return_inverse=True)
        return index[first], np.bincount(inverse, self.weights[index])
