"""Calibrating prediction intervals on the held-out predictions of a fit's own validation."""

import math
from contextlib import nullcontext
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
_PRECISIONS = np.array([1, 0.5, 0.25, 0.25, 0.15]) ** -2
"""Of the Gaussian priors on the noise model's bias, and on its weights for the prediction's
logarithm, the disagreement's, the prediction's ramps, and the columns."""
_SHARED_CELLS = 20_000
"""From here BLAS would share the noise model's products among threads, which only slows them."""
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
    most_rows = min(max(len(data) // 10, _FEW_ROWS), _MOST_ROWS) if is_linear else _MOST_ROWS
    usable = model.support & isinstance(data.inputs, np.ndarray)
    if predictions.shape[1] > _MANY_OUTPUTS:
        most_rows, usable = most_rows // 4, np.zeros_like(usable)
    rows = _sampled_rows(data, outcome, most_rows)
    sizes, _ = _sizes(rows.targets - rows.predictions)
    most_columns = _FEW_COLUMNS if is_linear else _MOST_COLUMNS
    terms, columns = choose_terms(
        task.encoding, data.inputs, rows.positions, sizes.sum(axis=1), usable, most_columns
    )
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
    spread = disagreement(outcome.by_member) if outcome.by_member else 0 * predictions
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


def _fit(
    rows: _Rows, terms: ColumnTerms, columns: Floats, slack: float, low: Floats, high: Floats
) -> Intervals:
    predictions = rows.predictions.clip(low, high)
    residuals = rows.targets - predictions
    sizes, unit = _sizes(residuals)
    own = _prediction_terms(rows, predictions, unit, low)
    ramps, logs = own.ramps(predictions), own.logs(predictions, rows.disagreement)
    counts = [1, 1, 1, ramps.shape[-1], columns.shape[1]]
    design = np.ones((len(unit), sum(counts), len(sizes)))
    design[:, 1:3], design[:, 3 : 3 + counts[3]] = logs.mT, ramps.mT
    design[:, 3 + counts[3] :] = columns.T
    with one_blas_thread() if design.size > _SHARED_CELLS else nullcontext():
        weights, held_out_logs = _log_linear_fit(design, sizes.T, rows, _PRECISIONS.repeat(counts))
    noise = Noise(own, terms, weights[:, 1:], weights[:, 0] + np.log(unit))
    scaled = (residuals / unit).T * np.exp(-held_out_logs)
    return Intervals(noise, _quantiles(scaled, ramps, rows.weights, slack), low, high)


def _sizes(residuals: Floats) -> tuple[Floats, Floats]:
    """Absolute residuals in units of their mean, and that unit. The very largest are clipped."""
    sizes, place = np.abs(residuals), int(0.995 * (len(residuals) - 1))
    largest = np.partition(sizes, place, axis=0)[place]
    np.minimum(sizes, largest, out=sizes, where=largest > 0)
    unit = sizes.sum(axis=0) / len(sizes)
    unit[unit == 0] = 1
    return sizes / unit + 0.02, unit  # exact zeros would pull a logarithm down without end


def _prediction_terms(
    rows: _Rows, predictions: Floats, unit: Floats, low: Floats
) -> PredictionTerms:
    n_rows, total = len(predictions), rows.weights.sum()
    order = np.arange(min(max(int(total / _ROWS_PER_KNOT), 2), _MOST_KNOTS))
    places = np.rint((0.02 + 0.96 / order[-1] * order) * (n_rows - 1)).astype(int)
    knots = np.sort(predictions.T)[:, places]
    # Leaving a row out moves its prediction away from its target by about residual / rows. Knots
    # stay too far apart to read that, or a model with no signal would seem to know its errors.
    gap = unit * max(0.02, 20 / total)
    steps = gap[:, None] * order
    knots = np.maximum.accumulate(knots - steps, axis=1) + steps
    typical = rows.disagreement.sum(axis=0) / n_rows
    offsets = np.maximum(gap, 0.1 * unit), np.where(typical > 1e-6 * unit, typical / 2, unit)
    return PredictionTerms(knots, np.where(np.isfinite(low), low, np.inf), np.array(offsets).T)


def _log_linear_fit(
    design: Floats, sizes: Floats, rows: _Rows, precisions: Floats
) -> tuple[Floats, Floats]:
    """A Gamma regression for each output: its weights, and each row's log scale without its fold.

    `design` has shape (outputs, terms, rows), with ones first. Its expected curvature does not
    depend on the weights, so one inverse serves every step.
    """
    means = design @ (rows.weights / rows.weights.sum())
    means[:, 0] = 0
    design -= means[..., None]
    weighted, edges = (design * rows.weights).mT, rows.folds.searchsorted(np.arange(_FOLDS + 2))
    grams = np.array([design[..., a:b] @ weighted[:, a:b] for a, b in pairwise(edges.tolist())])
    # One model without each fold, and last one with every row.
    whole = grams.sum(axis=0) + np.diag(precisions)
    grams[-1] = 0
    inverses = np.linalg.inv((whole - grams).swapaxes(0, 1))
    is_trained = (rows.folds != np.array([*range(_FOLDS), -1])[:, None]).astype(float)
    weights, ratios = np.zeros(inverses.shape[:-1]), sizes[:, None]
    for step in range(_NEWTON_STEPS):
        ratios = sizes[:, None] * np.exp(-weights @ design) if step else ratios
        pulls = np.minimum(ratios - 1, _LARGEST_PULL) * is_trained
        weights += (inverses @ (pulls @ weighted - precisions * weights)[..., None])[..., 0]
    weights[..., 2] = np.maximum(weights[..., 2], 0)  # disagreement never narrows an interval
    held_out_logs = (weights @ design)[:, rows.folds, np.arange(len(rows.folds))]
    final = weights[:, -1]
    final[:, 0] -= (final * means).sum(axis=1)
    return final, held_out_logs


def _quantiles(scaled: Floats, ramps: Floats, weights: Floats, slack: float) -> Floats:
    """Conformal quantiles of each output's `scaled` residuals, among the rows near each knot."""
    total = float(weights.sum())
    n_steps = int(min(max(math.log(total) / LOGIT_STEP, 1), _MOST_STEPS))
    steps = np.arange(-n_steps, n_steps + 1)
    probabilities = 1 / (1 + np.exp(-LOGIT_STEP * steps))
    found = np.empty((len(scaled), ramps.shape[-1] + 1, len(steps)))
    rises = np.zeros((ramps.shape[-1] + 2, len(weights)))
    rises[0] = 1
    for own, own_ramps, table in zip(scaled, ramps, found, strict=True):
        order = own.argsort()
        rises[1:-1] = own_ramps.T.take(order, axis=1)
        below = ((rises[:-1] - rises[1:] + _POOLED_ROWS / total) * weights[order]).cumsum(axis=1)
        # A new row is one more among these, and each rank is rounded away from the median.
        ranks = probabilities * (below[:, -1:] + 1) - (steps < 0)
        places = [sums[:-1].searchsorted(rank) for sums, rank in zip(below, ranks, strict=True)]
        table[:] = own[order[places]]
    return found + slack * np.sign(steps)
