"""Which of the user's columns the noise model reads, and keeping that through a refit."""

from dataclasses import replace
from typing import Any

import numpy as np

from hooke._common import Floats, Indices, Mask
from hooke._statistics import mean_and_spread
from hooke.model._noise import ColumnTerms, Noise, ramp
from hooke.tables._encoding import Encoding

_KNOTS_AND_MEDIAN = np.append(np.linspace(0.005, 0.995, 4), 0.5)
_NO_TERMS = ColumnTerms(*(np.empty(0, kind) for kind in (int, float, float, float, int, float)))
_LEAST_ROWS = 10
"""That a level needs for a term of its own."""
_LEVELS_PER_COLUMN = 3
"""On average: the commonest levels of all columns are taken."""
_SCREENING_CELLS = 200_000
_SIGNIFICANT = 3.0
"""In standard errors: what a column must show to be picked from among too many."""


def choose_terms(
    encoding: Encoding, values: Any, rows: Indices, sizes: Floats, usable: Mask, most_columns: int
) -> tuple[ColumnTerms, Floats]:
    """From the `sizes` of the residuals in the held-out `rows`. Also gives those rows' terms."""
    is_category = np.zeros(encoding.n_columns, bool)
    is_category[[j for j, c in enumerate(_columns(encoding)) if c.kind == "category"]] = True
    numbers, categories = (
        np.flatnonzero(usable & ~is_category),
        np.flatnonzero(usable & is_category),
    )
    if len(numbers) > most_columns:
        step = 1 + len(rows) * len(numbers) // _SCREENING_CELLS
        some, are_all = rows[::step], len(numbers) == encoding.n_columns
        cells = values[some] if are_all else values[some[:, None], numbers]
        evidence = _evidence(cells, sizes[::step])
        best = np.argpartition(-evidence, most_columns)[:most_columns]
        numbers = numbers[np.sort(best[evidence[best] > _SIGNIFICANT])]
    if not len(numbers) + len(categories):
        return _NO_TERMS, np.empty((len(rows), 0))
    ordered = np.sort(values[rows, numbers[:, None]].astype(float))  # missing values sort last
    n_known = (ordered == ordered).sum(axis=1)
    places = np.rint(_KNOTS_AND_MEDIAN * np.maximum(n_known[:, None] - 1, 0)).astype(int)
    knots = ordered[np.arange(len(numbers))[:, None], places]
    column, piece = np.nonzero(knots[:, 1:-1] > knots[:, :-2])

    found: list[Any] = [(j, np.nan, len(rows) - n) for j, n in zip(numbers, n_known, strict=True)]
    for j in categories:
        levels = values[rows, j]
        counts = np.bincount(levels[levels >= 0].astype(int))
        found.append((j, np.nan, np.isnan(levels).sum()))
        found += [(j, level, counts[level]) for level in np.flatnonzero(counts >= _LEAST_ROWS)]
    common = sorted((term for term in found if term[2] >= _LEAST_ROWS), key=lambda term: -term[2])
    kept = np.array(common[: _LEVELS_PER_COLUMN * most_columns], float).reshape(-1, 3)
    ramps = numbers[column], knots[column, piece], knots[column, piece + 1], knots[column, -1]
    terms = ColumnTerms(*ramps, kept[:, 0].astype(int), kept[:, 1])
    return terms, terms.of_cells(values[rows, terms.columns[:, None]].T)


@np.errstate(all="ignore")
def _evidence(cells: Floats, sizes: Floats) -> Floats:
    """How clearly each column's value, or distance from its mean, goes with the residuals' size.

    It overwrites `cells`.
    """
    cells, shares = cells.astype(float, copy=False), np.full(len(cells), 1 / len(cells))
    if np.isnan(means := shares @ cells).any():
        means = mean_and_spread(cells.__getitem__, shares, len(means))[0]
        np.copyto(cells, means, where=np.isnan(cells))
    sizes = sizes - shares @ sizes
    sizes /= np.sqrt(shares @ sizes**2)
    cells -= means
    by_value = sizes @ cells
    cells /= (typical := shares @ np.abs(cells, out=cells))
    squares = np.einsum("ij,ij->j", cells, cells)
    by_distance = (sizes @ cells) ** 2 / np.maximum(squares - len(cells), 0.1 * squares)
    return np.sqrt(np.maximum((by_value / typical) ** 2 / squares, by_distance))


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
