"""Letting the training data show whether a difference between rows matters."""

from collections.abc import Callable, Sequence

import numpy as np

from hooke._common import Floats, Indices
from hooke.tables._cells import Cells, Numbers, Text

Signals = Callable[[], Floats | None]
"""Gives columns on which the rows can be compared, if there are any."""
_SIGNIFICANCE = 1e-3
_LEAST_ROWS = 5
_MOST_CLASSES = 20
_MOST_INPUTS = 50


def indicators(codes: Indices) -> Floats:
    """One column for each of the commonest codes."""
    distinct, counts = np.unique(codes, return_counts=True)
    commonest = distinct[np.argsort(-counts, kind="stable")[:_MOST_CLASSES]]
    return (codes[:, None] == commonest).astype(float)


def bounded(values: Floats) -> Floats:
    """Columns clipped to their bulk and centred, with zero for a missing value."""
    values = np.where(np.isfinite(values), values, np.nan)
    values = values[:, ~np.isnan(values).all(axis=0)]
    if not values.shape[1]:
        return values
    values = values.clip(*np.nanquantile(values, [0.01, 0.99], axis=0))
    return np.nan_to_num(values - np.nanmean(values, axis=0))


def target_signals(target: Floats, is_classification: bool, numbers: list[Floats]) -> Floats:
    """The target, and what a linear model of the `numbers` leaves of it."""
    target = target.reshape(len(target), -1)
    signals = bounded(indicators(target[:, 0]) if is_classification else target[:, :_MOST_CLASSES])
    if not (numbers := numbers[: min(_MOST_INPUTS, len(target) // 5)]):
        return signals
    inputs = bounded(np.column_stack(numbers))
    inputs /= np.maximum(np.abs(inputs).max(axis=0), np.finfo(float).tiny)
    return np.hstack([signals, signals - inputs @ np.linalg.lstsq(inputs, signals)[0]])


def input_signals(inputs: Sequence[Cells]) -> Floats:
    """A column for each number, date and common level, of up to `_MOST_INPUTS` inputs."""
    parts = [
        indicators(cells.codes)
        if isinstance(cells, Text)
        else (cells.values if isinstance(cells, Numbers) else cells.clock)[:, None]
        for cells in inputs[:: -(-len(inputs) // _MOST_INPUTS)]
    ]
    return np.hstack([bounded(part) for part in parts])


def explained_share(groups: Indices, signals: Floats) -> float | None:
    """The largest share of a signal's variance that lies between the groups.

    It is 0 if chance would give as much, by an F test, and None if there are too few rows to say.
    """
    from scipy.special import fdtrc

    is_tested = np.bincount(groups)[groups] >= _LEAST_ROWS
    groups, signals = np.unique(groups[is_tested], return_inverse=True)[1], signals[is_tested]
    sizes = np.bincount(groups)
    if len(sizes) < 2:
        return None
    signals = signals[:, np.ptp(signals, axis=0) > 0]
    signals = (signals - signals.mean(axis=0)) / signals.std(axis=0)
    between = [np.sum(np.bincount(groups, signal) ** 2 / sizes) for signal in signals.T]
    share = min(max(between, default=0.0) / len(groups), 1 - 1e-12)
    freedom = len(sizes) - 1, len(groups) - len(sizes)
    chance = fdtrc(*freedom, share / (1 - share) * freedom[1] / freedom[0])
    return float(share) if chance * max(len(between), 1) < _SIGNIFICANCE else 0.0
