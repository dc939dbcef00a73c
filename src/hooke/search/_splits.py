"""Which rows train and which validate."""

import warnings
from collections.abc import Iterable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from hooke._common import Indices, check_count
from hooke.search._data import TrainingData


class Split(NamedTuple):
    train: Indices
    validation: Indices


def default_split_count(n_rows: int, validation_rows: float = 1000) -> int:
    """How many of five folds give about so many validation rows."""
    return int(np.clip(round(5 * validation_rows / n_rows), 1, 5))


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
        place = _shuffled_places(rows.duplicate_groups[used], labels, seed)
        fold = np.where(place < 0, -1, place % n_folds)
    else:
        fold = _group_folds(rows.groups[used], labels, n_folds, seed)
    return [(used[fold != k], used[fold == k]) for k in np.unique(fold[fold >= 0])]


def hold_out(rows: TrainingData, share: float, seed: int) -> Split:
    """One split that holds out about this share of the rows, on the terms of the default folds."""
    labels = (rows.targets[:, 0] * rows.is_classification).astype(int)
    if rows.groups is None:
        place = _shuffled_places(rows.duplicate_groups, labels, seed)
        is_held = (place >= 0) & (
            np.floor((place + 1) * share + 0.5) > np.floor(place * share + 0.5)
        )
    else:
        n_folds = max(round(1 / share), 2) if abs(1 / share - round(1 / share)) < 0.1 else 20
        fold = _group_folds(rows.groups, labels, n_folds, seed)
        is_held = fold < np.clip(round(share * (fold.max() + 1)), 1, fold.max())
    return Split(np.flatnonzero(~is_held), np.flatnonzero(is_held))


def _shuffled_places(groups: Indices, labels: Indices, seed: int) -> Indices:
    """The place of each row's group in a shuffle by class; −1 for a class's only group."""
    _, first, group = np.unique(groups, return_index=True, return_inverse=True)
    shuffled = np.random.default_rng(seed).permutation(len(first))
    place = np.argsort(np.lexsort((shuffled, labels[first])))[group]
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
