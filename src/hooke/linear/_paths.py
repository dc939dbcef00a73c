"""Warm-started paths from strong to weak penalties, for the models with no closed form."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hooke._common import Floats, Indices
from hooke.linear._active_set import ActiveSet
from hooke.linear._design import Design, Fits, Standardized
from hooke.linear._newton import Newton
from hooke.linear._spectrum import row_space
from hooke.penalties import Penalty
from hooke.search import stop_if_interrupted

_ALL_AT_ONCE = 100
"""With no more inputs than this, screening costs more than it saves."""
_DENSE_WORKING_SET = 1500
_STRIDE = 0.65
"""Strengths down to this share of the last are checked against all inputs in one product."""


class Point(NamedTuple):
    """A model on a path: weights with the biases as a last row, and its data term."""

    theta: Floats
    error: float


Solve = Callable[[Floats], list[Point]]


def null_model(design: Design) -> Floats:
    return np.vstack([np.zeros((design.shape[1], len(design.constant))), design.constant])


def _as_fits(design: Design, points: list[Point]) -> Fits:
    thetas = np.array([point.theta for point in points])
    errors = np.maximum([point.error for point in points], 0) / design.total
    return Fits(thetas[:, :-1], thetas[:, -1], errors)


def smooth_path(
    design: Design, factors: Floats, gammas: Floats, start: Floats, tolerance: float
) -> Fits:
    """L2 by Newton's method. Each factor is 0 or 1."""
    n_rows, n_inputs = design.shape
    if n_inputs < 1.5 * n_rows or n_rows > 1000 or not factors.all():
        solve = _newton(design, design.matrix, factors, 0.0, start, tolerance)
        return _as_fits(design, solve(gammas))
    matrix, combine = row_space(design)
    start = np.vstack([np.zeros((matrix.shape[1], start.shape[1])), design.constant])
    solve = _newton(design, matrix, np.ones(matrix.shape[1]), 0.0, start, tolerance)
    fits = _as_fits(design, solve(gammas))
    weights = combine(np.hstack(list(fits.weights))).reshape(n_inputs, len(gammas), -1)
    return fits._replace(weights=weights.swapaxes(0, 1))


def is_screened(design: Design) -> bool:
    """Whether `sparse_path` solves on a few inputs at a time."""
    is_narrow = design.shape[1] <= _ALL_AT_ONCE and not design.likelihood.is_quadratic
    return design.find_moments is None and not is_narrow


def sparse_path(
    design: Design, factors: Floats, share: float, gammas: Floats, start: Floats, tolerance: float
) -> Fits:
    """L1 with this `share`, the rest L2."""
    if is_screened(design):
        return _as_fits(design, _screened(design, factors, share, gammas, start, tolerance))
    if design.find_moments is not None:
        solve = _lasso(design, *design.normal_equations, factors, share, start)
    else:
        solve = _newton(design, design.matrix, factors, share, start, tolerance)
    return _as_fits(design, solve(gammas))


def _newton(
    design: Design,
    matrix: Standardized,
    factors: Floats,
    share: float,
    start: Floats,
    tolerance: float,
) -> Solve:
    newton = Newton(design, matrix, start, tolerance)

    def solve(gamma: float) -> Point:
        theta = newton.solve(gamma * share * factors, gamma * (1 - share) * factors)
        return Point(theta, newton.error)

    return lambda gammas: list(map(solve, gammas))


def _lasso(
    design: Design, gram: Floats, cross: Floats, factors: Floats, share: float, start: Floats
) -> Solve:
    """Least squares from the normal equations, each output by itself."""

    def solve(gammas: Floats) -> list[Point]:
        thetas = np.zeros((len(gammas), *start.shape))
        thetas[:, -1], thresholds = start[-1], share / 2 * factors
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
        errors = design.energy.sum() - np.einsum("gik,ik->g", w, cross) - gammas * penalties
        return list(map(Point, thetas, errors))

    return solve


def _screened(
    design: Design, factors: Floats, share: float, gammas: Floats, start: Floats, tolerance: float
) -> list[Point]:
    """Solve on a working set of inputs, then check the optimality conditions on all of them."""
    points: list[Point] = []
    theta, weights = start, design.weights[:, None]
    limits = share / 2 * np.maximum(factors, 1e-300)

    def entry_strengths(matrix: Standardized, thetas: list[Floats]) -> Floats:
        """For each model and input, the γ below which its zero weight would start to move."""
        stacked = np.hstack(thetas)
        outputs = (matrix @ stacked[:-1] + stacked[-1]).reshape(-1, len(thetas), theta.shape[1])
        outputs = outputs.swapaxes(0, 1) + design.offsets
        residuals = design.likelihood.slope(outputs, design.targets) * weights
        pulls = np.abs(design.matrix.transposed_times(np.hstack(list(residuals))))
        return pulls.reshape(len(limits), len(thetas), -1).max(axis=2).T / limits

    with np.errstate(over="ignore"):
        entries = entry_strengths(design.matrix, [theta])[0]
        missed = np.zeros(len(limits), bool)
        while len(points) < len(gammas):
            left = gammas[len(points) :]
            block = left[left >= _STRIDE * left[0]]
            working = _working_set(theta, entries, missed | (factors == 0), block[-1])
            matrix, rows = design.matrix.columns(working), np.append(working, -1)
            solve = _restricted(design, matrix, factors[working], share, theta[rows], tolerance)
            found = solve(block)
            checks = entry_strengths(matrix, [point.theta for point in found])
            for gamma, point, entries in zip(block, found, checks, strict=True):
                theta = np.zeros_like(theta)
                theta[rows] = point.theta
                outside = entries > gamma * (1 + 1e-9)
                outside[working] = False
                if outside.any():
                    missed[working] = True  # the set only grows until it holds, so this ends
                    missed[np.argsort(-entries * outside)[: min(outside.sum(), len(working))]] = (
                        True
                    )
                    break
                missed[:] = False
                points.append(Point(theta, point.error))
    return points


def _working_set(theta: Floats, entries: Floats, needed: Floats, gamma: float) -> Indices:
    chosen = theta[:-1].any(axis=1) | needed
    n_likely = min(int((entries > 0.8 * gamma).sum()), int(2.2 * chosen.sum()) + 60)
    n_likely = min(max(n_likely, 10), len(entries))
    chosen[np.argpartition(-entries, n_likely - 1)[:n_likely]] = True
    return np.flatnonzero(chosen)


def _restricted(
    design: Design,
    matrix: Standardized,
    factors: Floats,
    share: float,
    start: Floats,
    tolerance: float,
) -> Solve:
    is_small = matrix.shape[1] <= (_DENSE_WORKING_SET if matrix.offsets is None else 200)
    if not (design.likelihood.is_quadratic and is_small):
        return _newton(design, matrix, factors, share, start, tolerance)
    roots = np.sqrt(design.weights)[:, None]
    scaled = matrix.dense() * roots
    cross = scaled.T @ (design.centered_targets * roots)
    return _lasso(design, scaled.T @ scaled, cross, factors, share, start)


def proximal_path(
    design: Design,
    factors: Floats,
    penalty: Penalty,
    gammas: Floats,
    start: Floats,
    tolerance: float,
) -> Fits:
    """Any penalty, by accelerated proximal gradient steps with restarts."""
    matrix, likelihood, weights = design.matrix, design.likelihood, design.weights[:, None]
    probe = np.random.default_rng(0).normal(size=(design.shape[1], 1))
    for _ in range(20):
        probe = matrix.transposed_times(weights * (matrix @ probe)) / max(
            np.linalg.norm(probe), 1e-300
        )
    bound = 2.2 if likelihood.is_quadratic else 1.1
    rate = 1 / (bound * max(float(np.linalg.norm(probe)), 1e-300))
    bias_rate = design.fit_intercept / (bound * design.total)

    def outputs(theta: Floats) -> Floats:
        return matrix @ theta[:-1] + theta[-1] + design.offsets

    points, theta = [], start
    for gamma in gammas:
        ahead, run = theta, 0
        for _ in range(50_000):
            stop_if_interrupted()
            slopes = 2 * weights * likelihood.slope(outputs(ahead), design.targets)
            moved = ahead[:-1] - rate * matrix.transposed_times(slopes)
            moved = penalty.prox(moved, rate * gamma * factors[:, None])
            new = np.vstack([moved, ahead[-1] - bias_rate * slopes.sum(axis=0)])
            is_still = ((new - ahead) ** 2).sum() <= 1e-6 * tolerance * (new**2).sum()
            run = 0 if np.vdot(ahead - new, new - theta) > 0 else run + 1
            ahead, theta = new + run / (run + 3) * (new - theta), new
            if is_still:
                break
        points.append(
            Point(theta, design.weights @ likelihood.deviance(outputs(theta), design.targets))
        )
    return _as_fits(design, points)
