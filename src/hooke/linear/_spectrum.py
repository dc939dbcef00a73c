"""Ridge regression at every strength from one decomposition."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.linalg

from hooke._common import Floats, Mask, row_blocks
from hooke.linear._design import Design, Fits
from hooke.linear._matrix import Matrix
from hooke.linear._moments import BLOCK_ROWS

EPSILON = np.finfo(float).eps
_CLEAR_CONDITION = 1e9
"""A curvature within this factor of the largest is known to seven digits."""


@dataclass(frozen=True, eq=False)
class Spectrum:
    """Directions in weight space in which both the data term and the penalty are diagonal."""

    curvatures: Floats
    projections: Floats
    """Of the weighted targets on each direction's unit image; shape (directions, outputs)."""
    is_penalised: Mask
    directions: Floats
    """In columns; or with `rows`, how much of each row they are made of."""
    rows: Matrix | None = None
    images: Floats | None = None
    """``√s·Z·direction / √curvature``, if the decomposition gave them for free."""
    coupling: Floats | None = None
    """Where some inputs are free: every input's regression on their directions."""
    is_exact: bool = False
    """Whether it serves every strength, however weak."""

    def is_accurate(self, design: Design, gamma: float, worst_condition: float) -> bool:
        """Whether it serves strengths from `gamma` up; see `decompose`."""
        highest = self.curvatures.max(initial=0)
        if self.is_exact or gamma * worst_condition >= highest:
            return True
        rank = min(np.isfinite(design.scale).sum(), design.shape[0] - design.fit_intercept)
        lowest = self.curvatures.min() if len(self.curvatures) >= rank else 0
        return bool((lowest + gamma) * worst_condition >= highest)

    def kept(self, gammas: Floats) -> Floats:
        """``h / (h + γ)``, of shape (directions, strengths)."""
        curvatures = self.curvatures[:, None]
        return curvatures / (curvatures + self.is_penalised[:, None] * gammas)

    def lost(self, gammas: Floats) -> Floats:
        """``γ / (h + γ)``: `kept` from 1, without the cancellation."""
        ridge = self.is_penalised[:, None] * gammas
        return ridge / (self.curvatures[:, None] + ridge)

    def combine(self, amounts: Floats) -> Floats:
        """The weights that are these amounts of each direction."""
        found = self.directions @ amounts
        return found if self.rows is None else self.rows.transposed_times(found)

    def weights(self, kept: Floats) -> Floats:
        """Of shape (strengths, inputs, outputs)."""
        amounts = kept[:, :, None] * (self.projections / np.sqrt(self.curvatures)[:, None])[:, None]
        n_directions, n_strengths, n_outputs = amounts.shape
        weights = self.combine(amounts.reshape(n_directions, n_strengths * n_outputs))
        return weights.reshape(-1, n_strengths, n_outputs).swapaxes(0, 1)

    def in_full(self, dtype: Any = float) -> Floats:
        """The directions, of shape (inputs, directions)."""
        if (rows := self.rows) is None:
            return self.directions
        rows = replace(rows, dense=rows.dense.astype(dtype, copy=False))
        return rows.transposed_times(self.directions.astype(dtype, copy=False))

    def fits(self, design: Design, gammas: Floats) -> Fits:
        biases = design.constant[None].repeat(len(gammas), axis=0)
        return Fits(self.weights(self.kept(gammas)), biases, self.train_error(design, gammas))

    def unexplained(self, design: Design) -> Floats:
        """The data term of least squares, for each output."""
        has_spare_rows = len(self.curvatures) + design.fit_intercept < design.shape[0]
        return np.maximum(design.energy - (self.projections**2).sum(axis=0), 0) * has_spare_rows

    def train_error(self, design: Design, gammas: Floats) -> Floats:
        shrunk = (self.projections**2).sum(axis=1) @ self.lost(gammas) ** 2
        return (self.unexplained(design).sum() + shrunk) / design.total


def decompose(design: Design, is_free: Mask, gamma: float, worst_condition: float) -> Spectrum:
    """A spectrum that is accurate for strengths from `gamma` up.

    A Gram matrix is quick but squares the condition number, so it is used only where the ridge
    system stays better conditioned than `worst_condition`.
    """
    if design.all_inputs.has_levels:
        worst_condition = max(worst_condition, _CLEAR_CONDITION)
    if not is_free.any():
        is_tall = design.find_moments is not None
        roots = np.sqrt(design.weights)[:, None]
        gram = design.normal_equations[0] if is_tall else design.matrix.row_gram * roots * roots.T
        curvatures, vectors = np.linalg.eigh(gram)
        build = _from_columns if is_tall else _from_rows
        if design.all_inputs.has_levels and (first := _null_space_size(gram, curvatures)):
            found = build(design, curvatures[first:], np.ascontiguousarray(vectors[:, first:]))
            return replace(found, is_exact=True)
        # Constant columns, and centring, leave zero curvatures that are no sign of trouble.
        known_zeros = np.isinf(design.scale).sum() if is_tall else int(design.fit_intercept)
        lowest = curvatures[min(known_zeros, len(gram) - 1)]
        if (max(lowest, 0) + gamma) * worst_condition >= curvatures[-1]:
            first = max(
                known_zeros, np.searchsorted(curvatures, 8 * EPSILON * curvatures[-1], "right")
            )
            return build(design, curvatures[first:], np.ascontiguousarray(vectors[:, first:]))
    return _from_qr(design, is_free)


def _null_space_size(gram: Floats, curvatures: Floats) -> int:
    """How many curvatures are plainly zero, if all others are plainly not; or else 0.

    A category's indicators add up to a constant. That zero is no reason for a QR decomposition,
    whose cost would grow with rows × levels².
    """
    sizes, least = gram.diagonal(), curvatures[-1] / _CLEAR_CONDITION
    count = int(np.searchsorted(curvatures, least))
    is_clear = count and curvatures[count - 1] <= 64 * EPSILON * curvatures[-1]
    return count if is_clear and sizes[sizes > 0].min(initial=np.inf) >= least else 0


def _from_columns(design: Design, curvatures: Floats, directions: Floats) -> Spectrum:
    projections = directions.T @ design.normal_equations[1] / np.sqrt(curvatures)[:, None]
    return Spectrum(curvatures, projections, np.ones(len(curvatures), bool), directions)


def _from_rows(design: Design, curvatures: Floats, images: Floats) -> Spectrum:
    roots, is_penalised = np.sqrt(design.weights)[:, None], np.ones(len(curvatures), bool)
    projections, parts = images.T @ (roots * design.centered_targets), roots * images
    parts /= np.sqrt(curvatures)
    return Spectrum(curvatures, projections, is_penalised, parts, design.matrix, images)


def _from_qr(design: Design, is_free: Mask) -> Spectrum:
    """The slow, accurate way, which also solves for the weights that have no penalty."""
    n_rows, n_inputs = design.shape
    factor: Any = np.empty((0, n_inputs + design.targets.shape[1]))
    for block in row_blocks(n_rows, 1, BLOCK_ROWS, 2 * n_inputs):
        rows = [design.standardize(design.index[block]).toarray(), design.centered_targets[block]]
        factor = np.vstack([factor, np.hstack(rows) * np.sqrt(design.weights[block, None])])
        if len(factor) > factor.shape[1]:
            factor = np.linalg.qr(factor, mode="r")
    inputs, targets = factor[:, :n_inputs], factor[:, n_inputs:]
    # Centring leaves rounding errors of the size of the raw values, which must not count as rank.
    sizes = np.sqrt(design.total * (design.mean_squares + (design.center / design.scale) ** 2))
    noise = EPSILON * (8 * sizes + max(design.shape) ** 0.5 * np.linalg.norm(inputs, axis=0))

    free_images, free_values, free_directions = _svd(inputs[:, is_free], noise[is_free])
    overlap = free_images.T @ inputs[:, ~is_free]
    images, values, penalised = _svd(inputs[:, ~is_free] - free_images @ overlap, noise[~is_free])
    directions = np.zeros((n_inputs, len(free_values) + len(values)))
    directions[is_free, : len(free_values)] = free_directions
    directions[is_free, len(free_values) :] = -(free_directions / free_values) @ overlap @ penalised
    directions[~is_free, len(free_values) :] = penalised
    return Spectrum(
        np.append(free_values, values) ** 2,
        np.hstack([free_images, images]).T @ targets,
        np.arange(directions.shape[1]) >= len(free_values),
        directions,
        coupling=free_images.T @ inputs / free_values[:, None] if is_free.any() else None,
        is_exact=True,
    )


def _svd(matrix: Floats, noise: Floats) -> tuple[Floats, Floats, Floats]:
    """The SVD without its null space, accurate however much the columns differ in size."""
    noise = np.where(noise > 0, noise, 1.0)
    left, values, right = _thin_svd(matrix / noise)
    rank = int((values > np.sqrt(matrix.shape[1])).sum())
    if rank == 0:
        return left[:, :0], values[:0], right[:0].T
    reduced = values[:rank, None] * right[:rank] * noise
    # QR iteration keeps small singular values exact if the columns go from large to small.
    norms = np.linalg.norm(reduced, axis=0)
    order = np.argsort(-norms)
    is_graded = norms.max() > 1e3 * norms[norms > 1e-3 * noise].min(initial=np.inf)
    inner, values, right = _thin_svd(reduced[:, order], is_graded)
    return left[:, :rank] @ inner, values, right.T[np.argsort(order)]


def _thin_svd(matrix: Floats, by_qr_iteration: bool = False) -> Any:
    """The faster method can fail on many equal singular values, as a category's levels have."""
    if not by_qr_iteration:
        with suppress(np.linalg.LinAlgError):
            return np.linalg.svd(matrix, full_matrices=False)
    return scipy.linalg.svd(matrix, full_matrices=False, lapack_driver="gesvd")


def row_space(design: Design) -> tuple[Matrix, Callable[[Floats], Floats]]:
    """Wide inputs rotated onto as many columns as there are rows, and the way back."""
    curvatures, images = np.linalg.eigh(design.matrix.row_gram)
    kept = curvatures > len(curvatures) * EPSILON * curvatures[-1]
    images, values = images[:, kept], np.sqrt(curvatures[kept])

    def combine(amounts: Floats) -> Floats:
        return design.matrix.transposed_times((images / values) @ amounts)

    return Matrix(images * values), combine
