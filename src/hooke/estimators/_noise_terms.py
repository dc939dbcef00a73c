"""Which of the user's columns the noise model reads, and keeping that through a refit."""

from dataclasses import replace
from typing import Any

import numpy as np

from hooke._common import Floats, Indices, Mask
from hooke._statistics import TINY
from hooke.model._noise import ColumnTerms, Noise, ramp
from hooke.tables._encoding import Encoding

_KNOTS = np.linspace(0.005, 0.995, 4)
_LEAST_ROWS = 10
"""That a level needs for a term of its own."""
_LEVELS_PER_COLUMN = 3
"""On average: the commonest levels of all columns are taken."""
_SCREENING_CELLS = 200_000
_SIGNIFICANT = 3.0
"""In standard errors: what a column must show to be picked from among too many."""


def choose_terms(
    encoding: Encoding, values: Any, sizes: Floats, usable: Mask, most_columns: int
) -> ColumnTerms:
    """From the held-out rows' `values` and the `sizes` of their residuals."""
    is_category = np.zeros(encoding.n_columns, bool)
    is_category[[j for j, c in enumerate(_columns(encoding)) if c.kind == "category"]] = True
    numbers, categories = (np.flatnonzero(usable & kind) for kind in (~is_category, is_category))
    if len(numbers) > most_columns:
        numbers = _most_related(values, numbers, sizes, most_columns)
    ordered = np.sort(values[:, numbers].T.astype(float), axis=1)  # missing values sort last
    n_known = (ordered == ordered).sum(axis=1)
    places = (np.append(_KNOTS, 0.5) * (n_known[:, None] - 1).clip(0)).round().astype(int)
    knots, medians = np.split(np.take_along_axis(ordered, places, axis=1), [-1], axis=1)
    column, piece = np.nonzero(knots[:, 1:] > knots[:, :-1])

    found: list[Any] = [(j, np.nan, len(values) - n) for j, n in zip(numbers, n_known, strict=True)]
    for j in categories:
        levels = values[:, j]
        counts = np.bincount(levels[levels >= 0].astype(int))
        found.append((j, np.nan, np.isnan(levels).sum()))
        found += [(j, level, counts[level]) for level in np.flatnonzero(counts >= _LEAST_ROWS)]
    common = sorted((term for term in found if term[2] >= _LEAST_ROWS), key=lambda term: -term[2])
    kept = np.array(common[: _LEVELS_PER_COLUMN * most_columns], float).reshape(-1, 3)
    ramps = numbers[column], knots[column, piece], knots[column, piece + 1], medians[column, 0]
    return ColumnTerms(*ramps, kept[:, 0].astype(int), kept[:, 1])


def _most_related(values: Floats, columns: Indices, sizes: Floats, count: int) -> Indices:
    """Those whose value, or distance from its mean, goes most clearly with the residuals' size."""
    rows = slice(None, None, 1 + len(values) * len(columns) // _SCREENING_CELLS)
    cells, sizes = values[rows][:, columns].astype(float, copy=False), sizes[rows]
    is_known, sizes = cells == cells, (sizes - sizes.mean()) / (sizes.std() + TINY)
    cells = np.where(is_known, cells, 0)
    cells = (cells - cells.sum(axis=0) / is_known.sum(axis=0).clip(1)) * is_known
    cells /= np.abs(cells).max(axis=0) + TINY
    squares = np.einsum("ij,ij->j", cells, cells)
    distances = np.abs(cells)
    about_mean = (squares - distances.sum(axis=0) ** 2 / len(cells)).clip(0.1 * squares)
    evidence = np.maximum(
        np.abs(sizes @ cells) / np.sqrt(squares + TINY),
        np.abs(sizes @ distances) / np.sqrt(about_mean + TINY),
    )
    best = np.argsort(-evidence, kind="stable")[:count]
    return columns[np.sort(best[evidence[best] > _SIGNIFICANT])]


def carried_over(noise: Noise, before: Encoding, after: Encoding, usable: Mask) -> Noise:
    """The same noise model for an encoding whose levels have moved, and for `usable` columns."""
    terms, old, new = noise.column_terms, _columns(before), _columns(after)
    levels, has_level = terms.levels.copy(), usable[terms.level_columns]
    for k in np.flatnonzero(has_level & ~np.isnan(levels)):
        j, level = terms.level_columns[k], int(levels[k])
        if level < len(old[j].levels):
            place = new[j].level_index.find(old[j].levels[level])
        else:  # the indicator that rare levels share
            place = len(new[j].levels) if new[j].rare_levels else None
        has_level[k], levels[k] = place is not None, place or 0
    has_ramp = usable[terms.ramp_columns]
    n_own = noise.weights.shape[1] - len(has_ramp) - len(has_level)
    # A ramp that goes is held at its column's median.
    held = ramp(terms.fill, terms.start, terms.stop) * ~has_ramp
    ramps = [part[has_ramp] for part in terms[:4]]
    indicators = [terms.level_columns[has_level], levels[has_level]]
    return replace(
        noise,
        column_terms=ColumnTerms(*ramps, *indicators),
        weights=noise.weights[:, np.concatenate([np.ones(n_own, bool), has_ramp, has_level])],
        bias=noise.bias + noise.weights[:, n_own : n_own + len(held)] @ held,
    )


def _columns(encoding: Encoding) -> Any:
    return getattr(encoding, "columns", ())
