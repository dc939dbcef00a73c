"""Ridge on thousands of sparse inputs, such as a category's levels, by conjugate gradients.

The dense inputs enter through their products with all inputs, so that an iteration reads only the
sparse ones row by row. The preconditioner is exact among the dense inputs, and diagonal otherwise.
"""

from functools import partial

import numpy as np

from hooke._common import Floats, row_blocks
from hooke._statistics import TINY
from hooke.linear._design import Design, Fits
from hooke.linear._iterative import Operator, conjugate_gradients, warn_of_limit
from hooke.linear._matrix import Matrix
from hooke.linear._moments import BLOCK_ROWS

_MOST_PRODUCTS = 5000
_DAMPING = 1e-12
"""Of the diagonal, so that a problem with no penalty has one answer."""
_SAFETY = 1e-2
"""The residual understates the distance from the minimum where categories are nested."""


def sparse_ridge_path(
    design: Design, factors: Floats, gammas: Floats, start: Floats, tolerance: float
) -> Fits:
    """Each factor is 0 or 1."""
    matrix, (dense, _) = design.matrix, design.matrix.places
    times, gram = _gram_operator(matrix, design.weights)
    pulls = matrix.transposed_times(design.centered_targets * design.weights[:, None])
    diagonal, energy = (design.total * design.mean_squares)[:, None], float(design.energy.sum())
    curvatures, vectors = np.linalg.eigh(gram)
    curvatures = np.maximum(curvatures, _DAMPING * curvatures.max(initial=0))[:, None]
    penalised = ((vectors**2).T @ factors[dense])[:, None]

    def precondition(ridge: Floats, gamma: float, residual: Floats) -> Floats:
        result = residual / (diagonal + ridge + TINY)
        along = vectors.T @ residual[dense] / (curvatures + gamma * penalised + TINY)
        result[dense] = vectors @ along
        return result

    def stiffened(ridge: Floats, direction: Floats) -> Floats:
        return times(direction) + ridge * direction

    weights, errors = np.empty((len(gammas), *pulls.shape)), np.empty(len(gammas))
    last, image = start[:-1], times(start[:-1])
    for k, gamma in enumerate(gammas):
        ridge = gamma * factors[:, None] + _DAMPING * diagonal
        value = max(energy + np.vdot(last, image + ridge * last - 2 * pulls), 1e-9 * energy)
        step, is_done = conjugate_gradients(
            partial(stiffened, ridge),
            partial(precondition, ridge, gamma),
            pulls - image - ridge * last,
            _SAFETY * tolerance * value,
            _MOST_PRODUCTS,
        )
        if not is_done:
            warn_of_limit()
        weights[k] = last = last + step
        errors[k] = energy + np.vdot(last, (image := times(last)) - 2 * pulls)
    return Fits(weights, np.tile(design.constant, (len(gammas), 1)), errors.clip(0) / design.total)


def _gram_operator(matrix: Matrix, weights: Floats) -> tuple[Operator, Floats]:
    """The product with ``ZᵀSZ``, and that matrix's block among the dense inputs."""
    values, roots, (dense, own) = matrix.dense, np.sqrt(weights)[:, None], matrix.places
    gram = np.zeros((values.shape[1],) * 2)
    for block in row_blocks(len(values), values.shape[1], least=BLOCK_ROWS):
        scaled = values[block] * roots[block]
        gram += scaled.T @ scaled
    if matrix.n_sparse > matrix.shape[0]:  # the products would outgrow the dense inputs
        return lambda right: matrix.transposed_times(weights[:, None] * (matrix @ right)), gram
    weighted = matrix.transposed_sparse.multiply(weights).tocsr()
    # Either the dense inputs are centred or the offsets are zero, so these need no correction.
    cross, sums = weighted @ values, weights.sum() * matrix.offsets[:, None]
    factors = [matrix.sparse, weighted]
    if (np.bincount(matrix.sparse.indices) ** 2).sum() <= 4 * matrix.sparse.nnz:
        factors = [weighted @ matrix.sparse]  # a few categories: the product is sparse too

    def times(right: Floats) -> Floats:
        image = right[own]
        for factor in factors:
            image = factor @ image
        image += cross @ right[dense] - sums * (matrix.offsets @ right[own])
        return matrix.joined(gram @ right[dense] + cross.T @ right[own], image)

    return times, gram
