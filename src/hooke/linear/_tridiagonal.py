"""A fold's ridge path, without eigenvectors.

Rotating the Gram matrix to tridiagonal form is the first quarter of an eigendecomposition's work,
and it already makes each strength one cheap solve.
"""

import numpy as np
from scipy.linalg.lapack import dormqr, dptsv, dsytrd

from hooke._common import Floats
from hooke._threads import one_blas_thread
from hooke.linear._design import Design, Fits

_FEWEST_INPUTS = 150
"""With fewer, a loop over the strengths costs more than the eigenvectors."""
_BLOCK = 64
"""LAPACK's workspace, in columns."""


def suits(design: Design, weakest: float, worst_condition: float) -> bool:
    """Whether the table is tall, and the penalty alone keeps the system well conditioned."""
    if design.find_moments is None or design.shape[1] < _FEWEST_INPUTS:
        return False
    return bool(weakest * worst_condition > np.linalg.norm(design.normal_equations[0]))


def ridge_path(design: Design, gammas: Floats) -> Fits:
    """With every input penalised."""
    gram, cross = design.normal_equations
    with one_blas_thread(only_scipy=True):
        packed, diagonal, beside, sizes, _ = dsytrd(gram.T, lower=True, lwork=_BLOCK * len(gram))
        reflections = np.asfortranarray(packed[1:, :-1])

        def rotated(columns: Floats, direction: str) -> Floats:
            space = _BLOCK * (columns.shape[1] + 2 * _BLOCK)
            rest = dormqr("L", direction, reflections, sizes, columns[1:], space)[0]
            return np.vstack([columns[:1], rest])

        pulls = rotated(cross, "T")
        solved = np.hstack([dptsv(diagonal + gamma, beside, pulls)[2] for gamma in gammas])
        weights = rotated(solved, "N").reshape(len(gram), len(gammas), -1).swapaxes(0, 1)
    # At the minimum, Gw = c − γw.
    explained = np.einsum("gik,gik->g", weights, cross + gammas[:, None, None] * weights)
    errors = (design.energy.sum() - explained).clip(0) / design.total
    return Fits(weights, np.tile(design.constant, (len(gammas), 1)), errors)
