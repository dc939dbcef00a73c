"""Permutation importance: the rise in held-out error when one column is shuffled."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from hooke._common import Floats, row_blocks
from hooke._statistics import TINY
from hooke.estimators._shuffling import Rows, Shuffler, is_one_linear_model
from hooke.estimators._task import Outcome
from hooke.linear._matrix import take_rows
from hooke.model._fitted import FittedModel, Importances
from hooke.penalties import GaussianPrior
from hooke.search import TrainingData
from hooke.tables._encoding import Encoding

# A "swap" gives one row another row's value in one column. These bounds hold the work to a few
# per cent of a fit's.
_FEWEST_SWAPS, _ENOUGH_SWAPS, _MOST_SWAPS = 100, 1000, 4000  # for each column
_SWAPS_PER_STEP = 50  # in all, for each step that a network trained for
_LEAST_STEPS, _MOST_STEPS = 400, 4000
_SWAPS_PER_CELL, _LEAST_LINEAR_SWAPS = 0.2, 5000  # in all, for a linear model
_MOST_SPARSE_ROWS = 20_000
_FEWEST_HELD_OUT = 30
_MAIN_COLUMNS = 20
"""Where columns are too many to measure well, this many of the leaders are measured again."""
_MOST_NETWORKS = 2
"""Of one member. They differ only in their seeds."""


def measure_importances(model: FittedModel, outcome: Outcome, data: TrainingData) -> Importances:
    """On the first fold's validation rows, or if no fold will serve, on the training rows."""
    held_out = outcome.held_out if _fold_stands_for(model, outcome) else None
    if held_out is None:
        index, members = np.flatnonzero(data.weights), model.active
        weights = data.weights[index]
    else:
        index, members = held_out.rows[held_out.splits == 0], list(outcome.first_fold)
        weights = held_out.weights[held_out.splits == 0]
    if len(index) < 2:
        return Importances(np.zeros(model.encoding.n_columns), held_out is not None)
    with np.errstate(all="ignore"):
        if held_out is None and _is_least_squares_on_numbers(model, data.inputs):
            rows = Rows(take_rows(data.inputs, index), data.targets[index], weights)
            rises, predictions = _exact_rises(model, rows)
        else:
            members = [replace(m, networks=m.networks[:_MOST_NETWORKS]) for m in members]
            shuffled, n_columns = replace(model, members=members), model.encoding.n_columns
            is_sparse = sparse.issparse(data.inputs) and is_one_linear_model(shuffled)
            budget = _swap_budget(shuffled, len(data))
            most = _swaps_each(budget, min(n_columns, _MAIN_COLUMNS))
            count = min(_MOST_SPARSE_ROWS if is_sparse else most, len(index))
            some = np.random.default_rng(0).choice(len(index), count, replace=False)
            rows = Rows(data.inputs[index[some]], data.targets[index[some]], weights[some])
            measure = _sparse_rises if is_sparse else _dense_rises
            rises, predictions = measure(shuffled, rows, budget)
        if held_out is None:
            rises -= _optimism(model, rows, predictions, len(index))
        likelihood = model.likelihood
        error = rows.weights @ likelihood.errors(predictions, rows.targets) / rows.weights.sum()
        measures = likelihood.to_measure(error + np.append(rises.clip(0), 0))
        rises = measures[:-1] - measures[-1]
    is_held_out = held_out is not None or model.record.gamma == np.inf  # a kept model saw none
    return Importances(np.where(model.support & (rises > 0), rises, 0.0), is_held_out)


def _is_least_squares_on_numbers(model: FittedModel, values: Any) -> bool:
    """Whether the values are the inputs, and the record has their spreads."""
    encoding, record = model.encoding, model.record
    has_spreads = record.spreads is not None and not isinstance(record.penalty, GaussianPrior)
    is_plain = isinstance(values, np.ndarray) and values.dtype == float
    are_inputs = len(encoding.sources) == encoding.n_columns and encoding.is_number.all()
    return bool(has_spreads and is_plain and are_inputs and model.likelihood.is_quadratic)


def _exact_rises(model: FittedModel, rows: Rows) -> tuple[Floats, Floats]:
    """`Shuffler`'s closed form, from two products with all the training rows."""
    [network], shares = model.lead.networks, rows.weights / rows.weights.sum()
    spreads: Any = model.record.spreads
    slopes, predictions = network.coefs_[0], network.outputs(rows.values)
    residuals = rows.targets - predictions
    covariances = rows.values.T @ ((residuals - shares @ residuals) * shares[:, None])
    return 2 * ((slopes * spreads[:, None]) ** 2 + slopes * covariances).sum(axis=1), predictions


def _fold_stands_for(model: FittedModel, outcome: Outcome) -> bool:
    """On a small table, a fold's lasso may lean on other columns than the final one does."""
    if not outcome.first_fold or outcome.held_out is None:
        return False
    is_large = int(np.sum(outcome.held_out.splits == 0)) >= _FEWEST_HELD_OUT
    return is_large or not all(member.is_linear for member in model.active)


def _swap_budget(model: FittedModel, n_rows: int) -> float:
    n_networks = sum(len(member.networks) for member in model.members if not member.is_linear)
    if not n_networks:
        return max(_SWAPS_PER_CELL * n_rows * model.encoding.n_columns, _LEAST_LINEAR_SWAPS)
    steps = min(max(model.record.n_steps or 0, _LEAST_STEPS), _MOST_STEPS)
    return _SWAPS_PER_STEP * steps / n_networks


def _swaps_each(budget: float, n_columns: int) -> int:
    return int(min(max(budget / n_columns, _FEWEST_SWAPS), _MOST_SWAPS))


def _dense_rises(model: FittedModel, rows: Rows, budget: float) -> tuple[Floats, Floats]:
    """Each column's rise in mean deviance, and the predictions with nothing shuffled."""
    columns = np.arange(model.encoding.n_columns)
    swaps, shuffler = _swaps_each(budget, len(columns)), Shuffler(model, rows)
    if swaps >= _ENOUGH_SWAPS or len(columns) <= _MAIN_COLUMNS or shuffler.has_closed_form:
        return shuffler.rises(columns, swaps), shuffler.predictions
    rises = Shuffler(model, rows.first(swaps)).rises(columns, swaps)
    main = np.sort(np.argsort(-rises, kind="stable")[:_MAIN_COLUMNS])
    rises[main] = shuffler.rises(main, min(_swaps_each(budget, len(main)), _ENOUGH_SWAPS))
    return rises, shuffler.predictions


def _sparse_rises(model: FittedModel, rows: Rows, budget: float) -> tuple[Floats, Floats]:
    """For a linear model on a sparse matrix, where a shuffle changes few cells of a column."""
    [network], likelihood = model.lead.networks, model.likelihood
    inputs = model.lead.features.transform(model.encoding.expand(rows.values))
    outputs, donors = network.outputs(inputs), np.roll(np.arange(len(rows.weights)), 1)
    errors, shares = likelihood.deviance(outputs, rows.targets), rows.weights * rows.weights[donors]
    changes, rises = (inputs[donors] - inputs).tocoo(), np.zeros(inputs.shape[1])
    for block in row_blocks(changes.nnz, outputs.shape[1]):
        row, column = changes.row[block], changes.col[block]
        moved = outputs[row] + changes.data[block, None] * network.coefs_[0][column]
        gaps = likelihood.deviance(moved, rows.targets[row]) - errors[row]
        rises += np.bincount(column, shares[row] * gaps, len(rises))
    return np.bincount(model.encoding.sources, rises) / shares.sum(), likelihood.predictions(
        outputs
    )


def _optimism(model: FittedModel, rows: Rows, predictions: Floats, n_rows: int) -> Floats:
    """What each column would seem to be worth on the training rows if it were noise.

    As in Mallows' Cp, that is twice the dispersion for each effective parameter, over the rows.
    The effective parameters are shared equally among the inputs in use.
    """
    likelihood, count = model.likelihood, model.record.effective_parameters
    outputs = likelihood.link(predictions)
    squares = (rows.weights @ likelihood.slope(outputs, rows.targets) ** 2).sum()
    dispersion = squares / (rows.weights @ likelihood.curvature(outputs, rows.targets)[0]).sum()
    main = max(model.members, key=lambda member: member.share)
    is_used = main.networks[0].coefs_[0].any(axis=1)
    used = np.bincount(main.sources(model.encoding), is_used, model.encoding.n_columns)
    if main is not model.lead:  # the count is of a blend's network, so it is only a guide
        count = min(count, is_used.sum() * outputs.shape[1], n_rows / 2)
    spare_rows = max(n_rows - count / outputs.shape[1], 1)
    return used * np.fmax(2 * dispersion * count / spare_rows / (used.sum() + TINY), 0)


def importances_from_weights(model: FittedModel, first_layers: Sequence[Floats]) -> Floats:
    """For a file that holds none: the standard deviation of a column's part in the first layer.

    `first_layers` are weights on standardised numbers and on plain indicators.
    """
    encoding, sources = model.encoding, model.encoding.sources
    frequencies = np.where(encoding.is_number, 0, model.lead.features.means.clip(0, 1))
    weights = np.hstack(first_layers)
    squares = np.where(encoding.is_number, 1, frequencies) * (weights**2).sum(axis=1)
    means = np.zeros((encoding.n_columns, weights.shape[1]))
    np.add.at(means, sources, frequencies[:, None] * weights)
    variances = np.bincount(sources, squares) - (means**2).sum(axis=1)
    return np.sqrt(variances.clip(0) / len(first_layers))


def hide_from_selectors(encoding: Encoding) -> None:
    """For ``coef_`` to call. scikit-learn's selectors take it to have one entry for each column.

    They prefer it to ``feature_importances_`` and offer an estimator no way to say otherwise. So
    where a column has several inputs, they alone are told that there is no ``coef_``.
    """
    asker = sys._getframe(2).f_code.co_name
    if asker == "_get_feature_importances" and len(encoding.sources) != encoding.n_columns:
        raise AttributeError("coef_ has one entry for each input; use feature_importances_.")
