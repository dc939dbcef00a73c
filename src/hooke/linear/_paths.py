"""Warm-started paths from strong to weak penalties, for the models with no closed form."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hooke._common import Floats, Indices, Mask
from hooke.linear._active_set import ActiveSet
from hooke.linear._design import Design, Fits
from hooke.linear._interior_point import interior_point
from hooke.linear._iterative import Quadratic, warn_of_limit
from hooke.linear._kinks import Multipliers
from hooke.linear._matrix import Matrix
from hooke.linear._newton import Newton
from hooke.linear._shrinkage import Shrinkage
from hooke.linear._sparse_ridge import sparse_ridge_path
from hooke.linear._spectrum import row_space
from hooke.search import stop_if_interrupted

_ALL_AT_ONCE = 100
"""With no more inputs than this, screening costs more than it saves."""
_DENSE_WORKING_SET = 1500
_SPARSE_WORKING_SET = 200
"""The most sparse inputs that are worth a dense Gram matrix of their own."""
_DENSE_GROWTH, _SPARSE_GROWTH = 2, 8
"""Of a working set. A spare sparse input costs far less than solving again for a missed one."""
_STRIDE = 0.65
"""Strengths down to this share of the last are checked against all inputs in one product."""
_MOST_ROTATED_ROWS = 1000
_MOST_PROXIMAL_STEPS = 50_000
_SMALL_PROGRAM = 5e7
"""In rows² × inputs: one that is solved faster whole than by working sets."""
_LARGEST_PROGRAM = 1 << 24
"""In cells, which are stored dense."""
_HOPELESS = 1.05
"""Once a fold's validation error has risen to this multiple of its best, it rarely falls again."""


class Point(NamedTuple):
    """A model on a path: weights with the biases as a last row, and its data term."""

    theta: Floats
    error: float
    slopes: Floats | None = None
    """Of the rows, for a loss with a kink, where the outputs do not determine them."""


Solve = Callable[[Floats], list[Point]]


class _Watch:
    """The weakest strengths cost most, and by then the model has often overfitted."""

    def __init__(self, design: Design, is_on: bool) -> None:
        self._design, self._best = design, np.inf
        self._is_on = is_on and design.validation is not None

    def turns_hopeless(self, theta: Floats) -> bool:
        """True once along a path, when the weaker strengths need only a few digits."""
        if not self._is_on:
            return False
        self._best = min(self._best, error := self._design.validation_error(theta))
        self._is_on = not error > _HOPELESS * self._best
        return not self._is_on


def null_model(design: Design) -> Floats:
    return np.vstack([np.zeros((design.shape[1], len(design.constant))), design.constant])


def _as_fits(design: Design, points: list[Point]) -> Fits:
    thetas = np.array([point.theta for point in points])
    errors = np.maximum([point.error for point in points], 0) / design.total
    return Fits(thetas[:, :-1], thetas[:, -1], errors)


def smooth_path(
    design: Design, factors: Floats, gammas: Floats, start: Floats, tolerance: float
) -> Fits:
    """Under L2. Each factor is 0 or 1."""
    n_rows, n_inputs = design.shape
    if design.likelihood.is_quadratic:
        return sparse_ridge_path(design, factors, gammas, start, tolerance)
    if n_inputs < 1.5 * n_rows or n_rows > _MOST_ROTATED_ROWS or not factors.all():
        solve = _newton(design, design.matrix, Shrinkage(factors), start, tolerance)
        return _as_fits(design, solve(gammas))
    matrix, combine = row_space(design)
    start = np.vstack([np.zeros((matrix.shape[1], start.shape[1])), design.constant])
    solve = _newton(design, matrix, Shrinkage(np.ones(matrix.shape[1])), start, tolerance)
    fits = _as_fits(design, solve(gammas))
    weights = combine(np.hstack(list(fits.weights))).reshape(n_inputs, len(gammas), -1)
    return fits._replace(weights=weights.swapaxes(0, 1))


def is_screened(design: Design, shrinkage: Shrinkage) -> bool:
    """Whether `sparse_path` solves on a few inputs at a time."""
    is_narrow = design.shape[1] <= _ALL_AT_ONCE and not design.likelihood.is_quadratic
    n_rows, n_inputs = design.shape
    is_small = n_rows**2 * n_inputs <= _SMALL_PROGRAM and _is_program(design, shrinkage)
    return shrinkage.is_norm and design.find_moments is None and not (is_narrow or is_small)


def _is_program(design: Design, shrinkage: Shrinkage) -> bool:
    """Whether it is a linear program that is wide enough for the interior-point method."""
    n_rows, n_inputs = design.shape[0], len(shrinkage.factors)
    is_lasso = shrinkage.is_l1 and shrinkage.share == 1 and shrinkage.factors.all()
    is_wide = n_rows < 2 * n_inputs and n_rows * n_inputs <= _LARGEST_PROGRAM
    return bool(design.likelihood.kink and is_lasso and is_wide and len(design.constant) == 1)


def sparse_path(
    design: Design, shrinkage: Shrinkage, gammas: Floats, start: Floats, tolerance: float
) -> Fits:
    """Under any penalty but L2."""
    if is_screened(design, shrinkage):
        return _as_fits(design, _screened(design, shrinkage, gammas, start, tolerance))
    if design.find_moments is not None:
        solve = _least_squares(design, *design.normal_equations, shrinkage, start, tolerance)
    else:
        solve = _restricted(design, design.matrix, shrinkage, start, tolerance)
    return _as_fits(design, solve(gammas))


def _newton(
    design: Design, matrix: Matrix, shrinkage: Shrinkage, start: Floats, tolerance: float
) -> Solve:
    method = Multipliers if design.likelihood.kink else Newton
    solver = method(design, matrix, shrinkage, start, tolerance)
    watch = _Watch(design, matrix is design.matrix and not shrinkage.share)

    def solve(gamma: float) -> Point:
        theta = solver.solve(gamma)
        if isinstance(solver, Newton) and solver.is_iterative and watch.turns_hopeless(theta):
            solver.loosen()
        return Point(theta, solver.error, getattr(solver, "slopes", None))

    return lambda gammas: list(map(solve, gammas))


def _least_squares(
    design: Design,
    gram: Floats,
    cross: Floats,
    shrinkage: Shrinkage,
    start: Floats,
    tolerance: float,
) -> Solve:
    """From the normal equations."""
    factors, share, penalty = shrinkage
    energy, thresholds = float(design.energy.sum()), share / 2 * factors

    def by_active_sets(gammas: Floats) -> list[Point]:
        thetas = np.zeros((len(gammas), *start.shape))
        thetas[:, -1] = start[-1]
        for k, pull in enumerate(cross.T):
            last, active_set = start[:-1, k], None
            for gamma, weights in zip(gammas.tolist(), thetas[:, :-1, k], strict=True):
                stop_if_interrupted()
                if share < 1 or active_set is None:
                    ridge = gamma * (1 - share) * factors
                    active_set = ActiveSet(gram, ridge, pull, thresholds, last)
                active_set.solve(gamma, last := weights)
        # At the minimum, Gw = c − t·sign(w) − ridge·w on the nonzero weights.
        w = thetas[:, :-1]
        penalties = ((1 - share) * w * w + share / 2 * np.abs(w)).sum(axis=2) @ factors
        errors = energy - np.einsum("gik,ik->g", w, cross) - gammas * penalties
        return list(map(Point, thetas, errors, strict=True))

    def by_proximal_steps(gammas: Floats) -> list[Point]:
        points, weights, diagonal = [], start[:-1], gram.diagonal()[:, None] + 0 * cross
        inverse, error = 1 / np.where(diagonal > 0, diagonal, np.inf), energy
        for gamma in gammas:
            limits, gradient = gamma * thresholds[:, None], gram @ weights - cross
            model = Quadratic(gram.__matmul__, inverse, gradient, limits, weights, penalty)
            # A move understates the distance from the minimum where inputs are correlated.
            enough = 1e-3 * tolerance * max(error, 1e-6 * energy)
            step, image, is_done = model.proximal_steps(enough, _MOST_PROXIMAL_STEPS)
            if not is_done:
                warn_of_limit()
            weights = weights + step
            error = energy + float(np.vdot(weights, gradient + image - cross))
            points.append(Point(np.vstack([weights, start[-1]]), error))
        return points

    return by_active_sets if shrinkage.is_l1 else by_proximal_steps


def _screened(
    design: Design, shrinkage: Shrinkage, gammas: Floats, start: Floats, tolerance: float
) -> list[Point]:
    """Solve on a working set of inputs, then check the optimality conditions on all of them."""
    points: list[Point] = []
    theta, weights, n_outputs = start, design.weights[:, None], start.shape[1]

    def entry_strengths(matrix: Matrix, found: list[Point]) -> Floats:
        slopes: Floats | list[Floats] = [p.slopes for p in found if p.slopes is not None]
        if not len(slopes):
            stacked = np.hstack([point.theta for point in found])
            outputs = (matrix @ stacked[:-1] + stacked[-1]).reshape(-1, len(found), n_outputs)
            slopes = design.likelihood.slope(
                outputs.swapaxes(0, 1) + design.offsets, design.targets
            )
        pulls = design.matrix.transposed_times(np.hstack(list(slopes)) * weights)
        return shrinkage.entry_strengths(pulls.reshape(-1, len(found), n_outputs).swapaxes(0, 1))

    entries = entry_strengths(design.matrix, [Point(theta, 0.0)])[0]
    missed = np.zeros(len(entries), bool)
    growth = _SPARSE_GROWTH if design.matrix.n_sparse else _DENSE_GROWTH
    while len(points) < len(gammas):
        left = gammas[len(points) :]
        block = left[left >= _STRIDE * left[0]]
        needed = missed | (shrinkage.factors == 0)
        working = _working_set(theta, entries, needed, block[-1], growth)
        if 2 * len(working) > len(entries):  # screening no longer saves anything
            return points + _restricted(design, design.matrix, shrinkage, theta, tolerance)(left)
        matrix, rows = design.matrix.columns(working), np.append(working, -1)
        found = _restricted(design, matrix, shrinkage.of(working), theta[rows], tolerance)(block)
        for gamma, point, entries in zip(block, found, entry_strengths(matrix, found), strict=True):
            theta = np.zeros_like(theta)
            theta[rows] = point.theta
            is_outside = entries > gamma * (1 + 1e-9)
            is_outside[working] = False
            if is_outside.any():
                missed[working] = True  # the set only grows until it holds, so this ends
                outside = np.flatnonzero(is_outside)
                missed[outside[np.argsort(-entries[outside])[: len(working)]]] = True
                break
            missed[:] = False
            points.append(Point(theta, point.error))
    return points


def _working_set(
    theta: Floats, entries: Floats, needed: Mask, gamma: float, growth: int
) -> Indices:
    """The inputs in use, and those nearest to entering: at most about `growth` times as many."""
    chosen = theta[:-1].any(axis=1) | needed
    n_likely = min(int((entries > 0.8 * gamma).sum()), growth * int(chosen.sum()) + 60)
    n_likely = min(max(n_likely, 10), len(entries))
    chosen[np.argpartition(-entries, n_likely - 1)[:n_likely]] = True
    return np.flatnonzero(chosen)


def _restricted(
    design: Design, matrix: Matrix, shrinkage: Shrinkage, start: Floats, tolerance: float
) -> Solve:
    if _is_program(design, shrinkage):

        def solve(gamma: float) -> Point:
            if found := interior_point(design, matrix.toarray(), gamma / 2 * shrinkage.factors):
                return Point(*found)
            return _newton(design, matrix, shrinkage, start, tolerance)(np.array([gamma]))[0]

        return lambda gammas: list(map(solve, gammas))
    is_small = matrix.shape[1] <= _DENSE_WORKING_SET and matrix.n_sparse <= _SPARSE_WORKING_SET
    if not (design.likelihood.is_quadratic and is_small):
        return _newton(design, matrix, shrinkage, start, tolerance)
    roots = np.sqrt(design.weights)[:, None]
    scaled = matrix.toarray() * roots
    cross = scaled.T @ (design.centered_targets * roots)
    return _least_squares(design, scaled.T @ scaled, cross, shrinkage, start, tolerance)
