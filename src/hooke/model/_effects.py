"""What a column does to a model's predictions: its effect curve, or its coefficients."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hooke._common import Floats, Indices
from hooke._statistics import quantiles
from hooke.model._fitted import FittedModel
from hooke.tables._column import Column
from hooke.tables._encoding import columns_of

MOST_LEVELS = 12
_POINTS, _POINTS_FOR_CYCLES = 16, 60
_TAIL = 0.025
"""The share of rows on each side that a curve leaves out, because little is known there."""
_MOST_ROWS, _FEWEST_ROWS, _CELLS = 120, 20, 20_000
"""Of the sample that a curve is averaged over. Wide tables get fewer rows."""


class Effect(NamedTuple):
    """Partial dependence: the mean prediction if every row had one value in this column."""

    column: Column
    grid: Floats
    """Numbers, days since 1970, or the positions of levels."""
    means: Floats
    output: int
    """The output or class that `means` are of."""
    spread: float
    """The standard deviation of that output's predictions, to judge the curve's height by."""

    @property
    def labels(self) -> list[str]:
        """For a category, the levels' names."""
        return [level_name(self.column, int(position)) for position in self.grid]


class Coefficient(NamedTuple):
    """A linear model's weight for one input, and for one output or class."""

    name: str
    column: int
    output: int
    value: float
    """In the user's units."""
    standardized: float
    """For a number, per standard deviation; otherwise the same as `value`."""
    reference: str | None
    """For a level, the one that it is compared with."""


def level_name(column: Column, position: int) -> str:
    return column.levels[position] if position < len(column.levels) else "(rare)"


def effect_of(
    model: FittedModel, values: Any, weights: Floats, j: int, output: int | None = None
) -> Effect:
    """From one value per column. By default, on the output or class that the column moves most."""
    column = columns_of(model.encoding)[j]
    own = values[:, [j]].toarray()[:, 0] if sparse.issparse(values) else values[:, j]
    grid = _grid(column, np.asarray(own, float), weights)
    count = min(max(_CELLS // values.shape[1], _FEWEST_ROWS), _MOST_ROWS)
    # Drawn by weight, at even steps through the shuffled rows, so that a plain mean is right.
    order = np.random.default_rng(0).permutation(len(weights))
    ends = np.cumsum(weights[order]) / weights.sum()
    drawn = order[np.searchsorted(ends, (np.arange(count) + 0.5) / count)]
    rows, shares = (np.arange(len(weights)), weights) if len(weights) <= count else (drawn, None)
    sample = values[rows].toarray() if sparse.issparse(values) else values[rows]
    varied = np.tile(sample.astype(float), (len(grid) + 1, 1, 1))
    varied[1:, :, j] = grid[:, None]
    predicted = model.predict(varied.reshape(-1, sample.shape[1])).reshape(*varied.shape[:2], -1)
    means = np.average(predicted[1:], axis=1, weights=shares)
    if output is None:
        is_binary = model.classes is not None and len(model.classes) == 2
        output = 1 if is_binary else int(np.ptp(means, axis=0).argmax())
    return Effect(column, grid, means[:, output], output, float(predicted[0, :, output].std()))


def _grid(column: Column, values: Floats, weights: Floats) -> Floats:
    is_known = (values >= 0 if column.kind == "category" else ~np.isnan(values)) & (weights > 0)
    if column.kind == "ignored" or not is_known.any():
        raise ValueError(f"The model does not read column {column.name!r}, or it has no values.")
    values, weights = values[is_known], weights[is_known]
    distinct, position = np.unique(values, return_inverse=True)
    if column.kind == "category":
        return distinct[np.argsort(-np.bincount(position, weights), kind="stable")[:MOST_LEVELS]]
    if len(distinct) <= _POINTS:
        return distinct
    levels = np.linspace(_TAIL, 1 - _TAIL, _POINTS_FOR_CYCLES if column.cycles else _POINTS)
    grid = np.unique(quantiles(values, levels, weights))
    # Where one value fills nearly every row, the curve has to run through the others.
    return grid if len(grid) > 2 else np.quantile(distinct, levels, method="nearest")


def coefficients_of(model: FittedModel) -> list[Coefficient]:
    """Of a linear model, without the zeros. A level is compared with its column's commonest."""
    encoding, columns = model.encoding, columns_of(model.encoding)
    weights, means = model.lead.networks[0].coefs_[0].copy(), model.lead.features.means
    references: dict[int, str] = {}
    for j, column in enumerate(columns):
        if column.kind == "category" and not column.is_lookup:
            levels: Indices = np.flatnonzero(encoding.sources == j)[: column.n_inputs]
            commonest = int(means[levels].argmax())
            weights[levels] -= weights[levels[commonest]].copy()
            references |= dict.fromkeys(levels.tolist(), level_name(column, commonest))
    spreads: Any = model.record.spreads
    names, sources = encoding.feature_names, encoding.sources.tolist()
    return [
        Coefficient(
            names[i], sources[i], k, weights[i, k], weights[i, k] * spreads[i], references.get(i)
        )
        for i, k in np.argwhere(weights).tolist()
    ]


def main_coefficients(model: FittedModel, importances: Floats, most: int) -> list[Coefficient]:
    """Those of the most important columns. No column takes more than its share of the list."""
    by_column: dict[int, list[Coefficient]] = {}
    for found in sorted(coefficients_of(model), key=lambda own: -abs(own.standardized)):
        by_column.setdefault(found.column, []).append(found)
    each = max(most // max(len(by_column), 1), 3)
    order = sorted(by_column, key=lambda j: -importances[j])
    return [found for j in order for found in by_column[j][:each]][:most]


def date_texts(days: Floats) -> list[str]:
    """From days since 1970: dates, or times of day if they all lie within one."""
    minutes = np.rint(days * 24 * 60).astype("int64").astype("datetime64[m]")
    texts = np.datetime_as_string(minutes).tolist()
    return [text[-5:] if np.ptp(days) < 1 else text[:-6] for text in texts]
