"""Ridge regression at every strength from one decomposition."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.linalg

from hooke._common import Floats, Mask
from hooke._statistics import standard_error
from hooke.linear._design import Design, Fits, Standardized
from hooke.linear._moments import BLOCK_ROWS

EPSILON = np.finfo(float).eps


@dataclass(frozen=True, eq=False)
class Spectrum:
    """Directions in weight space in which both the data term and the penalty are diagonal."""

    curvatures: Floats
    projections: Floats
    """Of the weighted targets on each direction's unit image; shape (directions, outputs)."""
    is_penalised: Mask
    combine: Callable[[Floats], Floats]
    """The weights that are these amounts of each direction."""
    images: Floats | None = None
    """``√s·Z·direction / √curvature``, if the decomposition gave them for free."""
    coupling: Floats | None = None
    """Where some inputs are free: every input's regression on their directions."""

    def kept(self, gammas: Floats) -> Floats:
        """``h / (h + γ)``, of shape (directions, strengths)."""
        return self.curvatures[:, None] / self._stiffness(gammas)

    def lost(self, gammas: Floats) -> Floats:
        """``γ / (h + γ)``: `kept` from 1, without the cancellation."""
        return np.outer(self.is_penalised, gammas) / self._stiffness(gammas)

    def _stiffness(self, gammas: Floats) -> Floats:
        return self.curvatures[:, None] + np.outer(self.is_penalised, gammas)

    def fits(self, design: Design, gammas: Floats) -> Fits:
        least_squares = self.projections / np.sqrt(self.curvatures)[:, None]
        amounts = self.kept(gammas)[:, :, None] * least_squares[:, None]
        shape = len(gammas), least_squares.shape[1]
        weights = self.combine(amounts.reshape(len(amounts), np.prod(shape))).reshape(-1, *shape)
        biases = np.tile(design.constant, (len(gammas), 1))
        return Fits(weights.swapaxes(0, 1), biases, self.train_error(design, gammas))

    def unexplained(self, design: Design) -> float:
        """The data term of least squares."""
        if len(self.curvatures) + design.fit_intercept >= design.shape[0]:
            return 0.0
        return max(float(design.energy.sum() - (self.projections**2).sum()), 0.0)

    def train_error(self, design: Design, gammas: Floats) -> Floats:
        shrunk = (self.projections**2).sum(axis=1) @ self.lost(gammas) ** 2
        return (self.unexplained(design) + shrunk) / design.total


def decompose(design: Design, is_free: Mask, gamma: float, worst_condition: float) -> Spectrum:
    """A spectrum that is accurate for strengths from `gamma` up.

    A Gram matrix is quick but squares the condition number, so it is used only where the ridge
    system stays better conditioned than `worst_condition`.
    """
    if not is_free.any():
        is_tall = design.find_moments is not None
        roots = np.sqrt(design.weights)[:, None]
        gram = design.normal_equations[0] if is_tall else design.matrix.row_gram() * roots * roots.T
        curvatures, vectors = np.linalg.eigh(gram)
        # Constant columns, and centring, leave zero curvatures that are no sign of trouble.
        known_zeros = np.isinf(design.scale).sum() if is_tall else int(design.fit_intercept)
        lowest = curvatures[min(known_zeros, len(gram) - 1)]
        if (max(lowest, 0) + gamma) * worst_condition >= curvatures[-1]:
            first = max(
                known_zeros, np.searchsorted(curvatures, 8 * EPSILON * curvatures[-1], "right")
            )
            build = _from_columns if is_tall else _from_rows
            return build(design, curvatures[first:], np.ascontiguousarray(vectors[:, first:]))
    return _from_qr(design, is_free)


def _from_columns(design: Design, curvatures: Floats, directions: Floats) -> Spectrum:
    projections = directions.T @ design.normal_equations[1] / np.sqrt(curvatures)[:, None]
    return Spectrum(curvatures, projections, np.ones(len(curvatures), bool), directions.__matmul__)


def _from_rows(design: Design, curvatures: Floats, images: Floats) -> Spectrum:
    roots, matrix = np.sqrt(design.weights)[:, None], design.matrix

    def combine(amounts: Floats) -> Floats:
        return matrix.transposed_times(roots * (images @ (amounts / np.sqrt(curvatures)[:, None])))

    projections = images.T @ (roots * design.centered_targets)
    return Spectrum(curvatures, projections, np.ones(len(curvatures), bool), combine, images)


def _from_qr(design: Design, is_free: Mask) -> Spectrum:
    """The slow, accurate way, which also solves for the weights that have no penalty."""
    n_rows, n_inputs = design.shape
    factor: Any = np.empty((0, n_inputs + design.targets.shape[1]))
    size = max(BLOCK_ROWS, 2 * n_inputs)
    for block in (slice(start, start + size) for start in range(0, n_rows, size)):
        rows = [design.standardize(design.index[block]).dense(), design.centered_targets[block]]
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
        directions.__matmul__,
        coupling=free_images.T @ inputs / free_values[:, None] if is_free.any() else None,
    )


def _svd(matrix: Floats, noise: Floats) -> tuple[Floats, Floats, Floats]:
    """The SVD without its null space, accurate however much the columns differ in size."""
    noise = np.where(noise > 0, noise, 1.0)
    left, values, right = np.linalg.svd(matrix / noise, full_matrices=False)
    rank = int((values > np.sqrt(matrix.shape[1])).sum())
    if rank == 0:
        return left[:, :0], values[:0], right[:0].T
    reduced = values[:rank, None] * right[:rank] * noise
    # QR iteration keeps small singular values exact if the columns go from large to small.
    norms = np.linalg.norm(reduced, axis=0)
    order = np.argsort(-norms)
    is_graded = norms.max() > 1e3 * norms[norms > 1e-3 * noise].min(initial=np.inf)
    inner, values, right = scipy.linalg.svd(
        reduced[:, order], full_matrices=False, lapack_driver="gesvd" if is_graded else "gesdd"
    )
    return left[:, :rank] @ inner, values, right.T[np.argsort(order)]


def leave_one_out(
    design: Design, spectrum: Spectrum, gammas: Floats, copies: Floats
) -> tuple[Floats, Floats]:
    """The mean error on rows left out one at a time, and its standard error."""
    sums = np.zeros((2, len(gammas)))
    for weights, residuals in left_out_residuals(design, spectrum, gammas, copies):
        errors = np.einsum("ikg,ikg->ig", residuals, residuals)
        sums += weights @ errors, weights @ (errors * errors)
    mean, square = sums / design.total
    return mean, standard_error(square - mean**2, (1 / copies).sum())


def left_out_residuals(
    design: Design, spectrum: Spectrum, gammas: Floats, copies: Floats
) -> Iterator[tuple[Floats, Floats]]:
    """Block by block, the rows' weights and their residuals by output and strength.

    A row leaves together with its duplicates: `copies` is their total weight over its own.
    """
    n_rows, n_outputs = design.targets.shape
    gammas = np.maximum(gammas, 1e-12 * spectrum.curvatures.min(initial=1.0))
    lost = spectrum.lost(gammas)
    restored = lost[:, None] * spectrum.projections[:, :, None]
    restored = restored.reshape(len(lost), n_outputs * len(gammas))
    if spectrum.images is None:
        unit = spectrum.combine(np.diag(spectrum.curvatures**-0.5))
    size = int(np.clip((1 << 19) // (n_outputs * len(gammas)), 16, BLOCK_ROWS // 2))
    for block in (slice(start, start + size) for start in range(0, n_rows, size)):
        weights = design.weights[block]
        if spectrum.images is None:
            images = design.standardize(design.index[block]) @ unit
        else:
            images = spectrum.images[block] / np.sqrt(weights)[:, None]
        # Least squares plus what the penalty gives back: no small difference of large numbers.
        base = design.centered_targets[block] - images @ spectrum.projections
        residuals = (images @ restored).reshape(len(images), n_outputs, len(gammas))
        images *= images
        own = weights * copies[block]
        slack = 1 - own * (images.sum(axis=1) + design.fit_intercept / design.total)
        base[slack < 1e-9], slack[slack < 1e-9] = 0, 0
        residuals += base[:, :, None]
        with np.errstate(divide="ignore", invalid="ignore"):
            residuals /= (images @ lost * own[:, None] + slack[:, None])[:, None]
        yield weights, residuals


def row_space(design: Design) -> tuple[Standardized, Callable[[Floats], Floats]]:
    """Wide inputs rotated onto as many columns as there are rows, and the way back."""
    curvatures, images = np.linalg.eigh(design.matrix.row_gram())
    kept = curvatures > len(curvatures) * EPSILON * curvatures[-1]
    images, values = images[:, kept], np.sqrt(curvatures[kept])

    def combine(amounts: Floats) -> Floats:
        return design.matrix.transposed_times((images / values) @ amounts)

    return Standardized(images * values), combine
