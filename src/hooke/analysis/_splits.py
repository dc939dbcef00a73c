"""Test rows and validation folds for a data set, respecting its groups and its time."""

import numpy as np

from hooke._common import Floats, Indices
from hooke.analysis._dataset import Dataset
from hooke.search import Split, TrainingData, hold_out, make_splits

NESTED_BELOW = 150
"""With fewer rows, a fifth of them is too noisy a test."""


def outer_splits(
    data: Dataset, rows: TrainingData, test_size: float | None, seed: int
) -> list[Split]:
    """One split, or on a small table five that between them test every row they can."""
    is_nested = test_size is None and rows.n_distinct < NESTED_BELOW
    if data.times is not None:
        cuts = np.linspace(0.5, 1, 6) if is_nested else np.array([1 - (test_size or 0.2), 1])
        return _forward_splits(data.times, data.groups, cuts)
    return make_splits(rows, 5 if is_nested else [hold_out(rows, test_size or 0.2, seed)], seed)


def validation_splits(data: Dataset) -> list[Split] | None:
    """Later periods from earlier ones, the latest first; or None for the estimator's own folds."""
    if data.times is None:
        return None
    return _forward_splits(data.times, data.groups, np.linspace(0.55, 1, 4))[::-1]


def _forward_splits(times: Floats, groups: Indices | None, cuts: Floats) -> list[Split]:
    """Each period is predicted from all before it. Rows of one time stay together."""
    ordered = np.append(np.sort(times), np.inf)
    edges = np.unique(ordered[np.rint(cuts * len(times)).astype(int)])
    splits = []
    for start, stop in zip(edges, edges[1:], strict=False):  # noqa: RUF007
        later = (times >= start) & (times < stop)
        earlier = times < start
        if groups is not None:
            earlier &= ~np.isin(groups, groups[later])
        if earlier.sum() > 1:
            splits.append(Split(np.flatnonzero(earlier), np.flatnonzero(later)))
    if not splits:
        both = " once groups are kept apart" if groups is not None else ""
        raise ValueError(
            f"There are too few distinct times to predict later rows from earlier{both}."
        )
    return splits
