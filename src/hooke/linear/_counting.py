"""Effective parameters, ``tr[H (H + γI)⁻¹]`` over the nonzero weights, from the spectrum of H.

A small H is built. For a large one, Lanczos iterations from random probes give a few curvatures
that each stand for many (Ubaru, Chen and Saad, 2017).
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import eigh_tridiagonal

from hooke._common import Floats
from hooke._statistics import TINY
from hooke.linear._design import Design
from hooke.linear._hessian import Hessian, outputs_of
from hooke.linear._iterative import Operator
from hooke.linear._matrix import Matrix, column_sums
from hooke.search import stop_if_interrupted

_LARGEST_EXACT = 1000
_EXACT_FLOPS = 2e9
_FREE = 1e-6
"""A weight with no penalty is counted as if γ were this share of its curvature."""
_NULL = 1e-13
"""A curvature below this share of the largest is rounding error."""
_MOST_LANCZOS_STEPS = 120
_PROBED_WEIGHTS = 4000
"""Probes are repeated until they have covered so many weights, for an error of about 2%."""
_SETTLED = 5e-3


class Curvatures(NamedTuple):
    values: Floats
    counts: Floats
    """How many directions each value stands for."""

    def effective(self, gammas: Any) -> Any:
        """The effective parameters at one strength, or at each of several."""
        return self.values / np.add.outer(gammas, self.values) @ self.counts


def curvatures(design: Design, theta: Floats, factors: Floats, gamma: float) -> Curvatures:
    """At `theta`, in units in which γ's `factors` are 1, once the biases have taken their part."""
    active = np.flatnonzero(theta[:-1].any(axis=1))
    is_live = theta[active] != 0
    typical = design.total * design.null_curvature * design.mean_squares[active]
    free = np.where(factors[active] > 0, 0, _FREE * typical / gamma if gamma else 1)
    scales = np.maximum(factors[active], free) ** -0.5
    if not len(active):
        return Curvatures(np.empty(0), np.empty(0))
    if design.find_moments is not None:
        gram = design.normal_equations[0][np.ix_(active, active)] * scales * scales[:, None]
        return _exactly(*(gram[np.ix_(own, own)] for own in is_live.T))
    matrix = design.matrix if len(active) == design.shape[1] else design.matrix.columns(active)
    outputs = outputs_of(matrix, theta[np.append(active, -1)]) + design.offsets
    own, probabilities = design.likelihood.curvature(outputs, design.targets)
    hessian = Hessian(matrix, own * design.weights[:, None], probabilities, design.fit_intercept)
    (n_rows, n_outputs), size = outputs.shape, is_live.size
    if n_outputs == 1 and n_rows < min(size, _LARGEST_EXACT):
        return _exactly(_row_form(hessian, scales))
    is_one_pass = n_outputs == 1 and matrix.sparse is None
    if size <= _LARGEST_EXACT and (is_one_pass or n_rows * size**2 <= _EXACT_FLOPS):
        return _exactly(_column_form(hessian, scales, is_live))
    times, random = _operator(hessian, scales[:, None] * is_live), np.random.default_rng(0)
    n_probes = min(-(-_PROBED_WEIGHTS // int(is_live.sum())), 8)
    probes = random.choice([-1.0, 1.0], (n_probes, *is_live.shape)) * is_live
    parts = [_lanczos(times, probe, lambda found: found.effective(gamma)) for probe in probes]
    values, counts = map(np.concatenate, zip(*parts, strict=True))
    return Curvatures(values, counts / n_probes)


def explained(design: Design, gamma: float) -> Curvatures:
    """Under squared error: by curvature, what least squares takes off the data term."""
    matrix, weights, energy = design.matrix, design.weights[:, None], design.energy.sum()
    pulls = matrix.transposed_times(weights * design.centered_targets)
    if not pulls.any():
        return Curvatures(np.empty(0), np.empty(0))
    values, squares = _lanczos(
        lambda direction: matrix.transposed_times(weights * (matrix @ direction)),
        pulls,
        lambda found: energy - found.counts @ (1 / (found.values + gamma)),
    )
    return Curvatures(values, squares / values)


def _exactly(*matrices: Floats) -> Curvatures:
    values = np.concatenate([np.linalg.eigvalsh(matrix) for matrix in matrices])
    values = values[values > _NULL * values.max(initial=0)]
    return Curvatures(values, np.ones(len(values)))


def _row_form(hessian: Hessian, scales: Floats) -> Floats:
    """For one output: a matrix by rows that has the same curvatures."""
    matrix, roots = hessian.matrix, np.sqrt(hessian.curvatures)
    gram = (matrix if (scales == 1).all() else Matrix(matrix.toarray() * scales)).row_gram
    gram = gram * roots * roots.T
    if hessian.has_bias:
        unit = roots / (np.linalg.norm(roots) + TINY)
        gram -= unit @ (unit.T @ gram)
        gram -= (gram @ unit) @ unit.T
    return gram


def _column_form(hessian: Hessian, scales: Floats, is_live: Floats) -> Floats:
    dense = Matrix(hessian.matrix.toarray())
    whole = Hessian(dense, hessian.curvatures, hessian.probabilities, hessian.has_bias).toarray()
    places = np.arange(len(whole)).reshape(is_live.shape[1], -1)
    weights, biases = places[:, :-1][is_live.T], places[:, -1]
    cross = whole[np.ix_(weights, biases)]
    taken = cross @ np.linalg.pinv(whole[np.ix_(biases, biases)], 1e-10, hermitian=True) @ cross.T
    sizes = np.broadcast_to(scales, is_live.T.shape)[is_live.T]
    return (whole[np.ix_(weights, weights)] - taken) * sizes * sizes[:, None]


def _operator(hessian: Hessian, scales: Floats) -> Operator:
    among_biases = np.diag(column_sums(hessian.curvatures))
    if hessian.probabilities is not None:
        among_biases -= hessian.curvatures.T @ hessian.probabilities
    inverse = np.linalg.pinv(among_biases, 1e-10, hermitian=True) * hessian.has_bias

    def times(direction: Floats) -> Floats:
        change = np.asfortranarray(hessian.matrix @ (direction * scales))
        change -= inverse @ column_sums(hessian.curve(change.copy("F")))
        return hessian.matrix.transposed_times(hessian.curve(change)) * scales

    return times


def _lanczos(times: Operator, probe: Floats, measure: Callable[[Curvatures], float]) -> Curvatures:
    """How the probe's square is spread over curvatures. It stops when `measure` has settled."""
    total = float(np.vdot(probe, probe))
    vector, previous, count = probe / total**0.5, 0.0 * probe, np.inf
    diagonal, beside = list[float](), [0.0]
    for step in range(1, _MOST_LANCZOS_STEPS + 1):
        stop_if_interrupted()
        image = times(vector) - beside[-1] * previous
        diagonal.append(float(np.vdot(image, vector)))
        image -= diagonal[-1] * vector
        is_complete = (norm := float(np.linalg.norm(image))) <= _NULL * max(diagonal)
        if is_complete or step % 4 == 0:
            values, vectors = eigh_tridiagonal(np.array(diagonal), np.array(beside[1:]))
            is_real = values > _NULL * abs(values[-1])
            found = Curvatures(values[is_real], total * vectors[0, is_real] ** 2)
            count, before = measure(found), count
            if is_complete or abs(before - count) <= _SETTLED * count:
                break
        beside.append(norm)
        vector, previous = image / norm, vector
    return found
