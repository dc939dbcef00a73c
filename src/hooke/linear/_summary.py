"""What is recorded about a linear fit, at little cost: its path, its size and its posterior."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import chain
from typing import Any

import numpy as np

from hooke._common import Floats
from hooke.linear._counting import Curvatures, curvatures, explained
from hooke.linear._design import Design, Fits
from hooke.linear._solver import LinearSolver
from hooke.model._posterior import Evidence, Posterior
from hooke.model._record import WeightPath
from hooke.search import Score

_LARGEST_POSTERIOR = 50_000_000
"""In cells. It is kept in the model and in its file."""
_LARGE_POSTERIOR, _MILD_CONDITION = 500_000, 300
"""With more cells, and a mean curvature within this multiple of γ, float32 is twice as fast and
still gives a prediction's spread to five digits."""
_WIDEST_STEP = 4
"""The largest ratio of neighbouring strengths that a path is interpolated across."""


def count(solver: LinearSolver, fits: Fits, gamma: float) -> tuple[float, Curvatures | None]:
    """The effective parameters of the final fit and, unless it is ridge, what gave them."""
    if solver.is_ridge:
        kept = solver.spectrum(gamma).kept(np.array([gamma]))
        return float(kept.sum() * fits.weights.shape[2]), None
    factors = solver.whole_shrinkage.factors if solver.is_l2 else solver.input_factors
    found = curvatures(solver.whole, np.vstack([fits.weights[0], fits.biases]), factors, gamma)
    return float(found.effective(gamma)), found


def ridge_path(solver: LinearSolver, gammas: Floats) -> WeightPath:
    spectrum = solver.spectrum(gammas.min(), is_rough=True)
    weights = spectrum.weights(kept := spectrum.kept(gammas))
    return _as_path(gammas, weights, kept.sum(axis=0) * weights.shape[2])


def path_from_folds(
    solver: LinearSolver,
    table: Mapping[float, Sequence[Score]],
    gamma: float,
    final: Floats,
    found: Curvatures,
) -> WeightPath:
    """The mean of the folds' models, with a zero where most have one; at `gamma`, the `final` one.

    Effective parameters take the final model's curvatures for those of every nonzero weight.
    """
    design, gammas = solver.whole, np.array(sorted(table))
    splits = solver.problem.splits[: solver.n_splits]
    shares = np.array([design.all_weights[split.train].sum() for split in splits]) / design.total
    folds = list(zip(*(table[g] for g in gammas.tolist()), strict=True))
    read: Any = slice(None)
    if is_sparse := solver.penalty.sparse:
        is_read = reduce(np.logical_or, (score.model.slopes != 0 for score in chain(*folds)))
        read = np.flatnonzero(is_read.any(axis=1))
    mean, votes = np.zeros((2, len(gammas), *final[read].shape))
    for scores, share in zip(folds, shares, strict=True):
        # A fold with a share of the rows bears that share of the penalty.
        mixing = _interpolation(gammas, share * gammas) * (share / shares.sum())
        slopes = np.tensordot(mixing, np.array([score.model.slopes[read] for score in scores]), 1)
        mean += slopes
        if is_sparse:
            votes += (slopes != 0) * (share / shares.sum())
    mean *= np.nan_to_num(design.scale * design.magnitudes, posinf=0)[read, None]
    weights = np.zeros((len(gammas), *final.shape))
    weights[:, read] = mean * (votes >= 0.5) if is_sparse else mean
    weights[gammas == gamma] = final
    if not len(found.values):
        typical = design.total * design.null_curvature * design.mean_squares.mean()
        found = Curvatures(np.array([typical or 1.0]), np.ones(1))
    n_nonzero = np.count_nonzero(weights.reshape(len(gammas), -1), axis=1)
    counts = found.effective(gammas) * n_nonzero / max(np.count_nonzero(final), 1)
    return _as_path(gammas, weights, counts)


def _interpolation(gammas: Floats, wanted: Floats) -> Floats:
    """The matrix that takes a path at `gammas` to one at the `wanted` strengths."""
    places = np.interp(wanted, gammas, np.arange(len(gammas)))
    below = places.astype(int)
    above = np.minimum(below + 1, len(gammas) - 1)
    # Across a wide step a straight line would revive weights that were zero long before.
    is_wide = gammas[above] > _WIDEST_STEP * gammas[below]
    parts = np.where(is_wide, np.ceil(places - below), places - below)[:, None]
    each = np.eye(len(gammas))
    return each[below] * (1 - parts) + each[above] * parts


def _as_path(gammas: Floats, weights: Floats, counts: Floats) -> WeightPath:
    sizes = weights[..., 0] if weights.shape[2] == 1 else np.linalg.norm(weights, axis=2)
    return WeightPath(gammas, sizes, (weights == 0).mean(axis=(1, 2)), counts)


def bayesian_reading(
    solver: LinearSolver, fits: Fits, gamma: float, root: Floats | None, found: Curvatures | None
) -> tuple[Evidence | None, Posterior | None]:
    """For L2 under squared error. `root` is that of a full covariance; `found` is `count`'s."""
    design, is_free = solver.whole, solver.input_factors == 0
    if not (solver.is_l2 and design.likelihood.is_quadratic):
        return None, None
    # A weight is a count of rows. Weights too small for that are taken relative to their mean.
    unit = min(design.total / design.shape[0], 1.0)
    n_rows = design.total / unit - design.fit_intercept
    posterior = Posterior(
        noise_variance=0.0,
        bias_share=design.fit_intercept * unit / design.total,
        gamma=gamma / unit,
        directions=np.empty(0),
        stiffness=np.empty(0),
        is_penalised=np.empty(0, bool),
        coupling=None,
        root=root,
        center=design.center * design.magnitudes,
        scale=design.scale * design.magnitudes,
    )
    if found is not None:
        freedom = max(n_rows - is_free.sum(), 1)
        estimate = None if is_free.any() else _estimated(design, found, gamma, unit, freedom)
        return estimate, _by_blocks(posterior, design, fits.weights[0], is_free, unit, freedom)
    spectrum = solver.spectrum(gamma)
    penalised, n_outputs = spectrum.is_penalised, spectrum.projections.shape[1]
    freedom = max(n_rows - int((~penalised).sum()), 1)
    squares, unexplained = spectrum.projections**2 / unit, spectrum.unexplained(design) / unit
    evidence = Evidence(
        spectrum.curvatures[penalised] / unit,
        squares[penalised].sum(axis=1),
        float(unexplained.sum()),
        freedom * n_outputs,
        n_outputs,
    )
    if design.shape[1] * len(penalised) > _LARGEST_POSTERIOR:
        return evidence, None
    is_rough = spectrum.rows is not None and spectrum.rows.size > _LARGE_POSTERIOR
    is_rough = is_rough and spectrum.curvatures.sum() < _MILD_CONDITION * gamma * len(penalised)
    return evidence, replace(
        posterior,
        noise_variance=(unexplained + spectrum.lost(np.array([gamma]))[:, 0] @ squares) / freedom,
        directions=spectrum.in_full(np.float32 if is_rough else float),
        stiffness=(spectrum.curvatures + gamma * penalised) / unit,
        is_penalised=penalised,
        coupling=spectrum.coupling,
    )


def _estimated(
    design: Design, found: Curvatures, gamma: float, unit: float, freedom: float
) -> Evidence:
    """From Lanczos iterations, whose curvatures are most accurate near `gamma` and above."""
    own, n_outputs = explained(design, gamma), len(design.energy)
    return Evidence(
        np.append(own.values, found.values) / unit,
        np.append(own.counts, 0 * found.counts) / unit,
        max(float(design.energy.sum() - own.counts.sum()), 0.0) / unit,
        freedom * n_outputs,
        n_outputs,
        np.append(0 * own.counts, found.counts) / n_outputs,
    )


def _by_blocks(
    common: Posterior, design: Design, weights: Floats, is_free: Floats, unit: float, freedom: float
) -> Posterior | None:
    """For very many levels: their weights are taken as independent of all others."""
    matrix, (dense, _) = design.matrix, design.matrix.places
    if (
        not design.all_inputs.has_levels
        or matrix.dense.shape[1] * len(weights) > _LARGEST_POSTERIOR
    ):
        return None
    ridge, shares = common.gamma * ~is_free, design.weights / unit
    least = shares @ (matrix @ weights - design.centered_targets) ** 2 + ridge @ weights**2
    scaled = matrix.dense * np.sqrt(shares)[:, None]
    stiffness, vectors = np.linalg.eigh(scaled.T @ scaled + np.diag(ridge[dense]))
    is_real = stiffness > 1e-13 * stiffness.max(initial=0)
    directions = np.zeros((len(weights), is_real.sum()))
    directions[dense] = vectors[:, is_real]
    own = shares.sum() * design.mean_squares + ridge
    return replace(
        common,
        noise_variance=least / freedom,
        directions=directions,
        stiffness=stiffness[is_real],
        is_penalised=np.ones(is_real.sum(), bool),
        level_shares=matrix.is_sparse / np.where(own > 0, own, np.inf),
    )
