"""Where the automatic search of a linear model starts, and how far it may go."""

import numpy as np

from hooke._common import Floats
from hooke.linear._design import Design
from hooke.linear._problem import LinearProblem
from hooke.search import Grid, class_resolution


def row_curvature(problem: LinearProblem, design: Design) -> float:
    """What one row gives a typical input. It is rounded, so that rescaled data has a like grid."""
    squares = _input_squares(design)
    typical = np.exp(np.log(squares).mean()) if len(squares) else 1.0
    return problem.rows.mean_weight * float(f"{typical * design.null_curvature:.6g}")


def smooth_grid(problem: LinearProblem, design: Design, is_ridge: bool) -> Grid:
    """From about one row's curvature to more than that of all rows. Ridge can afford more."""
    origin, n_rows = row_curvature(problem, design), problem.rows.n_independent
    by_input = problem.rows.mean_weight * design.null_curvature * _input_squares(design)
    lowest = 1e-6 * by_input.min(initial=origin)
    highest = max(1e6, 1e4 * n_rows) * by_input.max(initial=origin)
    if is_ridge:
        return Grid(origin, 5, range(-15, int(5 * np.log10(100 * n_rows))), lowest, highest)
    start = range(-1, int(3 * np.log10(10 * n_rows)))
    return Grid(origin, 3, start, lowest, highest, resolution=_resolution(problem))


def sparse_grid(problem: LinearProblem, entries: Floats) -> Grid:
    """Down from the strength that zeroes every weight. `entries` has that of each input."""
    is_quadratic, inputs, top = (
        problem.likelihood.is_quadratic,
        problem.inputs,
        zeroing_gamma(entries),
    )
    has_many_levels = inputs.has_levels and not problem.has_closed_form
    per_decade = 16 if is_quadratic and not has_many_levels else 5
    decades = 3.0 if is_quadratic and problem.rows.n_independent > inputs.shape[1] else 2.0
    if inputs.has_levels:
        # Rare levels enter long after the numbers, past a plateau that would end the search.
        typical = np.median(entries[inputs.is_sparse])
        decades = max(decades, np.log10(3 * top / typical)) if 0 < typical < np.inf else decades
    start = range(-round(decades * per_decade), 1)
    return Grid(top, per_decade, start, 1e-8 * top, top, resolution=_resolution(problem))


def zeroing_gamma(entries: Floats) -> float:
    """The weakest strength at which every penalised weight is zero."""
    return float(entries[np.isfinite(entries)].max(initial=0)) or 1.0


def _input_squares(design: Design) -> Floats:
    squares = design.mean_squares
    if design.all_inputs.has_levels:
        # A level's indicator is 1 in the rows that it concerns, however few they are.
        squares = np.where(design.all_inputs.is_sparse, design.scale**-2, squares)
    return squares[squares > 0]


def _resolution(problem: LinearProblem) -> float:
    has_mistakes = problem.likelihood.has_classes and problem.splits
    return class_resolution(problem.splits) if has_mistakes else 0.0
