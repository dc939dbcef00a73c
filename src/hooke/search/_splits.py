"""Which rows train and which validate."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hooke._common import Floats, Indices, check_count, lazy


class Split(NamedTuple):
    train: Indices
    validation: Indices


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
    """A data set as numbers: inputs, targets of shape (rows, columns), and row weights."""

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
            inputs = inputs @ np.random.default_rng(0).normal(size=(inputs.shape[1], 2))
        return rank_rows(inputs.T, np.zeros(len(self), int))

    @lazy
    def ranks(self) -> Indices:
        """A number that identical rows share."""
        return rank_rows(self.targets.T, self._input_ranks)

    @lazy
    def duplicate_groups(self) -> Indices:
        """A number shared by the rows that a default split keeps together."""
        used = self.weights > 0
        n_used, distinct = used.sum(), np.bincount(self.ranks[used]) > 0
        if distinct.sum() == n_used:
            return self.ranks
        # Where the inputs take few values, equal rows are separate draws and not copies. Holding
        # all of them out together would teach the model the opposite of the truth.
        inputs_of_rank = np.zeros(len(self), int)
        inputs_of_rank[self.ranks] = self._input_ranks
        outcomes = np.bincount(inputs_of_rank[np.flatnonzero(distinct)], minlength=len(self))
        conflicting = (outcomes[self._input_ranks[used]] > 1).mean()
        repeats = n_used / distinct.sum()
        coarse = (conflicting > 0.5 and self.is_classification) or (
            repeats > 1.5 and distinct.sum() < 20
        )
        return np.argsort(np.argsort(self.ranks, kind="stable")) if coarse else self.ranks

    @lazy
    def n_distinct(self) -> int:
        return int(np.count_nonzero(np.bincount(self.ranks, self.weights)))

    @property
    def mean_weight(self) -> float:
        """The weight of a distinct row, so that a weight and a repeat count alike."""
        return float(self.weights.sum()) / self.n_distinct

    def merged(self, index: Indices) -> tuple[Indices, Floats]:
        """The distinct rows among `index` in a fixed order, with the total weight of each."""
        _, first, inverse = np.unique(self.ranks[index], return_index=True, return_inverse=True)
        return index[first], np.bincount(inverse, self.weights[index])


def make_splits(rows: TrainingData, cv: Any, seed: int) -> list[Split]:
    """Splits from a number of folds, a scikit-learn splitter or index pairs.

    Rows of zero weight are in none of them.
    """
    if isinstance(cv, Integral):
        check_count("cv", cv, least=2)
        pairs: Iterable[Any] = _folds(rows, int(cv), seed)
    elif hasattr(cv, "split") and not isinstance(cv, str):
        targets = rows.targets[:, 0] if rows.targets.shape[1] == 1 else rows.targets
        pairs = cv.split(rows.inputs, targets, rows.groups)
    elif isinstance(cv, Iterable) and not isinstance(cv, str):
        pairs = cv
    else:
        raise ValueError(f"cv must be a number of folds, a splitter or index pairs; got {cv!r}.")
    splits = [_checked(pair, rows) for pair in pairs]
    splits = [split for split in splits if len(split.train) and len(split.validation)]
    if not splits:
        raise ValueError(
            f"No split leaves rows on both sides (n_samples={len(rows)}), so gamma cannot be "
            "validated. Give more rows or groups, or one number as gamma."
        )
    return splits


def _checked(pair: Any, rows: TrainingData) -> Split:
    everything = np.arange(len(rows))
    try:
        train, validation = (everything[np.asarray(side)] for side in pair)
        if train.ndim != 1 or validation.ndim != 1:
            raise TypeError("an index is not a list")
    except (IndexError, TypeError, ValueError) as error:
        raise ValueError(
            f"cv must give (train, validation) pairs of indices into {len(rows)} rows, such as "
            f"[(train, validation)] for a hold-out: {error}."
        ) from None
    in_train = np.zeros(len(rows), bool)
    in_train[train] = True
    if in_train[validation].any():
        raise ValueError("cv puts the same row in training and in validation.")
    return Split(*(side[rows.weights[side] > 0] for side in (train, validation)))


def _folds(rows: TrainingData, n_folds: int, seed: int) -> list[tuple[Indices, Indices]]:
    """Shuffled folds, stratified for classes, that keep groups or identical rows together."""
    used = np.flatnonzero(rows.weights > 0)
    labels = rows.targets[used, 0].astype(int) if rows.is_classification else 0 * used
    if rows.groups is None:
        place = _deal(rows.duplicate_groups[used], labels, seed)
        fold = np.where(place < 0, -1, place % n_folds)
    else:
        fold = _group_folds(rows.groups[used], labels, n_folds, seed)
    return [(used[fold != k], used[fold == k]) for k in np.unique(fold[fold >= 0])]


def hold_out(rows: TrainingData, share: float, seed: int) -> Split:
    """One split that holds out about this share of the rows, on the terms of the default folds."""
    labels = (rows.targets[:, 0] * rows.is_classification).astype(int)
    if rows.groups is None:
        place = _deal(rows.duplicate_groups, labels, seed)
        is_held = (place >= 0) & (
            np.floor((place + 1) * share + 0.5) > np.floor(place * share + 0.5)
        )
    else:
        n_folds = max(round(1 / share), 2) if abs(1 / share - round(1 / share)) < 0.1 else 20
        fold = _group_folds(rows.groups, labels, n_folds, seed)
        is_held = fold < np.clip(round(share * (fold.max() + 1)), 1, fold.max())
    return Split(np.flatnonzero(~is_held), np.flatnonzero(is_held))


def _deal(units: Indices, labels: Indices, seed: int) -> Indices:
    """Each row's unit's place in a shuffle by class; −1 for a class's only unit, which trains."""
    _, first, unit = np.unique(units, return_index=True, return_inverse=True)
    shuffled = np.random.default_rng(seed).permutation(len(first))
    place = np.argsort(np.lexsort((shuffled, labels[first])))[unit]
    return np.where(np.bincount(labels[first])[labels] == 1, -1, place)


def _group_folds(groups: Any, labels: Indices, n_folds: int, seed: int) -> Indices:
    from sklearn.model_selection import GroupKFold, StratifiedGroupKFold

    fold, class_sizes = np.full(len(groups), -1), np.bincount(labels)
    n_groups = len(np.unique(groups))
    if n_groups < 2:
        raise ValueError("All rows are in one group, so none can be held out.")
    n_folds = min(n_folds, n_groups)
    # The stratified splitter loops over groups; many groups balance the classes by themselves.
    stratify = len(class_sizes) > 1 and n_groups < 2000 and class_sizes.max() >= n_folds
    splitter = StratifiedGroupKFold if stratify else GroupKFold
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        pairs = splitter(n_folds, shuffle=True, random_state=seed).split(groups, labels, groups)
        for k, (_, validation) in enumerate(pairs):
            fold[validation] = k
    return fold
