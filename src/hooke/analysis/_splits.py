"""Test rows and validation folds for a data set, respecting its groups and its time."""

import numpy as np

from hooke._common import Floats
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
        return _forward_splits(data.times, cuts)
    return make_splits(rows, 5 if is_nested else [hold_out(rows, test_size or 0.2, seed)], seed)


def validation_splits(data: Dataset) -> list[Split] | None:
    """Later periods from earlier ones, the latest first; or None for the estimator's own folds."""
    if data.times is None:
        return None
    return _forward_splits(data.times, np.linspace(0.55, 1, 4))[::-1]


def _forward_splits(times: Floats, cuts: Floats) -> list[Split]:
    """Each period is predicted from all before it. Rows of one time stay together.

    Groups are not kept apart: with a time they are a panel, whose future has the same groups.
    """
    ordered = np.append(np.sort(times), np.inf)
    edges = np.unique(ordered[np.rint(cuts * len(times)).astype(int)])
    splits = []
    for start, stop in zip(edges, edges[1:], strict=False):  # noqa: RUF007
        later = (times >= start) & (times < stop)
        earlier = times < start
        if earlier.sum() > 1:
            splits.append(Split(np.flatnonzero(earlier), np.flatnonzero(later)))
    if not splits:
        raise ValueError("There are too few distinct times to predict later rows from earlier.")
    return splits


def mixes_series(data: Dataset) -> bool:
    """Whether most times have several rows and no group tells them apart."""
    if data.times is None or data.groups is not None:
        return False
    return len(np.unique(data.times)) <= len(data) / 2


def last_values(train: Dataset, test: Dataset) -> Floats | None:
    """For each test row, its group's latest target from an earlier time, if that has a meaning."""
    if train.times is None or test.times is None or mixes_series(train):
        return None
    values = np.append(train.y, test.y)
    steps = np.unique(np.append(train.times, test.times), return_inverse=True)[1]
    groups = np.zeros(len(values), int)
    if train.groups is not None:
        if test.groups is None:
            return None
        groups = np.append(train.groups, test.groups)
    places = groups * len(values) + steps
    order = np.argsort(places, kind="stable")
    before = np.searchsorted(places[order], places[len(train) :]) - 1
    has_past = (before >= 0) & (groups[order[before]] == groups[len(train) :])
    return np.where(has_past, values[order[before]], np.average(train.y, weights=train.weights))
