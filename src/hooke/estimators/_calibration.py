"""Calibrating prediction intervals on the held-out predictions of a fit's own validation."""

from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from hooke._common import Floats, Indices
from hooke._threads import one_blas_thread
from hooke.estimators._noise_terms import carried_over, choose_terms
from hooke.estimators._task import Outcome, Task
from hooke.model._fitted import FittedModel
from hooke.model._intervals import LOGIT_STEP, FixedWidth, Intervals
from hooke.model._noise import ColumnTerms, Noise, PredictionTerms, disagreement
from hooke.search import TrainingData

_MOST_ROWS, _MOST_COLUMNS = 20_000, 40
_FEW_ROWS, _FEW_COLUMNS = 2000, 4
"""Beside a linear model, whose whole fit may take milliseconds."""
_MANY_OUTPUTS = 16
"""With more, the noise model reads no columns, and fewer rows."""
_FOLDS = 5
_NEWTON_STEPS = 3
_LARGEST_PULL = 4.0
"""Of one residual on the noise model, in units of its expected size."""
_PRIOR_SPREADS = {"prediction": 0.5, "disagreement": 0.25, "ramp": 0.25, "column": 0.15}
"""The standard deviations of the Gaussian priors on the noise model's weights."""
_ROWS_PER_KNOT, _MOST_KNOTS = 100, 5
_POOLED_ROWS = 100
"""Each knot's quantiles are drawn towards those of all rows, as by this many rows."""
_MOST_STEPS = 40
_SLACK = 0.15
"""In units of a row's expected error."""
_PILE_SHARE, _PILE_ROWS = 0.02, 10
"""An extreme value that this many of the targets have is a floor or a cap."""
_SCALE_TOPS, _NEAR_TOP = (1.0, 100.0), 0.98
"""Targets from 0 to nearly one of these are proportions or percentages."""


class _Rows(NamedTuple):
    """Held-out rows. A weight of 1 is an independent row."""

    positions: Indices
    folds: Indices
    weights: Floats
    targets: Floats
    predictions: Floats
    disagreement: Floats


def calibrate(
    model: FittedModel, task: Task, outcome: Outcome, earlier: FittedModel | None = None
) -> Intervals | None:
    """None without held-out predictions. `earlier` is the model that a prior ties this one to."""
    predictions, data = outcome.predictions, task.data
    if predictions is None or data.is_classification:
        return None
    is_linear = all(member.is_linear for member in model.members)
    most_rows = int(np.clip(len(data) // 10, _FEW_ROWS, _MOST_ROWS)) if is_linear else _MOST_ROWS
    usable = model.support & isinstance(data.inputs, np.ndarray)
    if predictions.shape[1] > _MANY_OUTPUTS:
        most_rows, usable = most_rows // 4, np.zeros_like(usable)
    rows = _sampled_rows(data, outcome, most_rows)
    values = data.inputs[rows.positions] if usable.any() else np.empty((len(rows.positions), 0))
    sizes = _sizes(rows.targets - rows.predictions)[0].mean(axis=1)
    most_columns = _FEW_COLUMNS if is_linear else _MOST_COLUMNS
    terms = choose_terms(task.encoding, values, sizes, usable, most_columns)
    columns = terms(values)
    # Where rows repeat by chance, many targets sit exactly on an end of their interval, and the
    # small change from a fold's model to the final one would leave them all outside.
    slack = _SLACK * max(1 - data.n_distinct / data.n_independent, 0)
    intervals = _fit(rows, terms, columns, slack, *_bounds(data, earlier))
    if task.exposures is not None and np.ptp(task.exposures[data.weights > 0]):
        bounds = np.where(intervals.low < 0, -np.inf, 0), np.where(intervals.high > 0, np.inf, 0)
        totals = _fit(_as_totals(rows, data, task.exposures), terms, columns, slack, *bounds)
        return replace(intervals, for_totals=totals)
    return intervals


def _sampled_rows(data: TrainingData, outcome: Any, most_rows: int) -> _Rows:
    """In order of the noise model's folds, which follow the fit's own splits or groups."""
    held_out, predictions = outcome.held_out, outcome.predictions
    weights = held_out.weights / data.mean_weight
    if held_out.splits.any():
        folds = held_out.splits % _FOLDS
    elif data.groups is not None:
        folds = data.groups[held_out.rows] % _FOLDS
    else:
        # A row that stands for many cannot be divided among folds, so it is in none.
        folds = np.where(weights > _FOLDS, _FOLDS, np.arange(len(weights)) % _FOLDS)
    picked = np.arange(len(weights))
    if len(picked) > most_rows:
        picked = np.random.default_rng(0).choice(len(picked), most_rows, replace=False)
    picked = picked[np.argsort(folds[picked], kind="stable")]
    spread = disagreement(list(outcome.by_member) or [(1.0, predictions)])
    parts = held_out.rows, folds, weights, held_out.targets, predictions, spread
    return _Rows(*(part[picked] for part in parts))


def after_refit(
    before: FittedModel, after: FittedModel, data: TrainingData
) -> Intervals | FixedWidth | None:
    """The earlier intervals, for the same members fitted to more rows."""
    if not isinstance(intervals := before.intervals, Intervals):
        return intervals

    def moved(some: Intervals) -> Intervals:
        noise = carried_over(some.noise, before.encoding, after.encoding, after.support)
        return replace(some, noise=noise, for_totals=some.for_totals and moved(some.for_totals))

    low, high = _bounds(data, before)
    return replace(moved(intervals), low=low, high=high)


def _bounds(data: TrainingData, earlier: FittedModel | None) -> tuple[Floats, Floats]:
    """Zero if no target crosses it, a floor or cap where targets pile up, or a scale's top."""
    targets = data.targets if data.weights.all() else data.targets[data.weights > 0]
    least, most = targets.min(axis=0), targets.max(axis=0)
    low, high = np.where(least >= 0, 0, -np.inf), np.where((most <= 0) & (least < 0), 0, np.inf)
    for top in _SCALE_TOPS:
        high[(least >= 0) & (most > _NEAR_TOP * top) & (most <= top)] = top
    pile = max(_PILE_SHARE * len(targets), _PILE_ROWS)
    for bound, extreme in ((low, least), (high, most)):
        np.copyto(bound, extreme, where=(targets == extreme).sum(axis=0) >= pile)
    if earlier and isinstance(known := earlier.intervals, Intervals):  # its targets count too
        return np.minimum(low, known.low), np.maximum(high, known.high)
    return low, high


def _as_totals(rows: _Rows, data: TrainingData, exposures: Floats) -> _Rows:
    """Each row's rates times its exposure. A held-out row stands for all that are identical."""
    repeats = data.weights / np.where(exposures > 0, exposures, 1)
    repeats /= repeats[repeats > 0].mean()
    ranks, own = data.ranks[rows.positions], exposures[rows.positions, None]
    totals, counts = (np.bincount(data.ranks, part)[ranks] for part in (data.weights, repeats))
    weights = rows.weights * data.mean_weight * counts / totals
    return _Rows(rows.positions, rows.folds, weights, *(part * own for part in rows[3:]))


@one_blas_thread()  # its products are too small to share among threads
def _fit(
    rows: _Rows, terms: ColumnTerms, columns: Floats, slack: float, low: Floats, high: Floats
) -> Intervals:
    predictions = rows.predictions.clip(low, high)
    residuals = rows.targets - predictions
    sizes, unit = _sizes(residuals)
    own = _prediction_terms(rows, predictions, unit, low)
    ramps, logs = own.ramps(predictions), own.logs(predictions, rows.disagreement)
    shared = np.broadcast_to(columns, (len(unit), *columns.shape))
    design = np.concatenate([np.ones_like(logs[..., :1]), logs, ramps, shared], axis=-1)
    spreads = np.repeat(list(_PRIOR_SPREADS.values()), [1, 1, ramps.shape[-1], columns.shape[1]])
    weights, held_out_logs = _log_linear_fit(design, sizes.T, rows, np.append(1, spreads**-2))
    noise = Noise(own, terms, weights[:, 1:], weights[:, 0] + np.log(unit))
    scaled = (residuals / unit).T * np.exp(-held_out_logs)
    quantiles = _quantiles(scaled, ramps, rows.weights)
    sides = np.sign(np.arange(quantiles.shape[-1]) - quantiles.shape[-1] // 2)
    return Intervals(noise, quantiles + slack * sides, low, high)


def _sizes(residuals: Floats) -> tuple[Floats, Floats]:
    """Absolute residuals in units of their mean, and that unit. The very largest are clipped."""
    sizes, place = np.abs(residuals), int(0.995 * (len(residuals) - 1))
    largest = np.partition(sizes, place, axis=0)[place]
    sizes = np.minimum(sizes, np.where(largest > 0, largest, np.inf))
    unit = sizes.mean(axis=0)
    unit[unit == 0] = 1
    return sizes / unit + 0.02, unit  # exact zeros would pull a logarithm down without end


def _prediction_terms(
    rows: _Rows, predictions: Floats, unit: Floats, low: Floats
) -> PredictionTerms:
    n_rows, total = len(predictions), rows.weights.sum()
    n_knots = int(np.clip(total // _ROWS_PER_KNOT, 2, _MOST_KNOTS))
    places = (np.linspace(0.02, 0.98, n_knots) * (n_rows - 1)).round().astype(int)
    knots = np.sort(predictions.T, axis=1)[:, places]
    # Leaving a row out moves its prediction away from its target by about residual / rows. Knots
    # stay too far apart to read that, or a model with no signal would seem to know its errors.
    gap = unit * max(0.02, 20 / total)
    steps = gap[:, None] * np.arange(n_knots)
    knots = np.maximum.accumulate(knots - steps, axis=1) + steps
    typical = rows.disagreement.mean(axis=0)
    offsets = np.maximum(gap, 0.1 * unit), np.where(typical > 1e-6 * unit, typical / 2, unit)
    return PredictionTerms(knots, np.where(np.isfinite(low), low, np.inf), np.column_stack(offsets))


def _log_linear_fit(
    design: Floats, sizes: Floats, rows: _Rows, precisions: Floats
) -> tuple[Floats, Floats]:
    """A Gamma regression for each output: its weights, and each row's log scale without its fold.

    `design` has shape (outputs, rows, terms), with ones first. Its expected curvature does not
    depend on the weights, so one inverse serves every step.
    """
    means = rows.weights @ design / rows.weights.sum()
    means[:, 0] = 0
    design -= means[:, None]
    weighted, edges = design * rows.weights[:, None], np.searchsorted(rows.folds, range(_FOLDS + 2))
    grams = [weighted[:, start:stop].mT @ design[:, start:stop] for start, stop in pairwise(edges)]
    # One model without each fold, and last one with every row.
    whole = sum(grams) + np.diag(precisions)
    inverses = np.linalg.inv(np.stack([*(whole - gram for gram in grams[:-1]), whole], axis=1))
    is_trained = rows.folds != np.append(range(_FOLDS), -1)[:, None]
    weights = np.zeros(inverses.shape[:-1])
    for _ in range(_NEWTON_STEPS):
        pulls = np.minimum(sizes[:, None] * np.exp(-weights @ design.mT) - 1, _LARGEST_PULL)
        slopes = (pulls * is_trained) @ weighted - precisions * weights
        weights += (inverses @ slopes[..., None])[..., 0]
    weights[..., 2] = weights[..., 2].clip(0)  # disagreement never narrows an interval
    held_out_logs = (weights @ design.mT)[:, rows.folds, np.arange(len(rows.folds))]
    final = weights[:, -1]
    final[:, 0] -= (final * means).sum(axis=1)
    return final, held_out_logs


def _quantiles(scaled: Floats, ramps: Floats, weights: Floats) -> Floats:
    """Conformal quantiles of each output's `scaled` residuals, among the rows near each knot."""
    total = weights.sum()
    n_steps = int(np.clip(np.log(total) / LOGIT_STEP, 1, _MOST_STEPS))
    probabilities = 1 / (1 + np.exp(-LOGIT_STEP * np.arange(-n_steps, n_steps + 1)))
    found = np.empty((len(scaled), ramps.shape[-1] + 1, len(probabilities)))
    for own, rises, table in zip(scaled, ramps, found, strict=True):
        order = np.argsort(own)
        nearness = -np.diff(rises[order].T, axis=0, prepend=1, append=0)
        below = np.cumsum((nearness + _POOLED_ROWS / total) * weights[order], axis=1)
        # A new row is one more among these, and each rank is rounded away from the median.
        ranks = probabilities * (below[:, -1:] + 1) - (probabilities < 0.5)
        for cumulative, rank, row in zip(below, ranks, table, strict=True):
            row[:] = own[order[np.searchsorted(cumulative[:-1], rank)]]
    return found
