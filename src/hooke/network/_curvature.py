"""Effective parameters, ``tr[H (H + γI)⁻¹]``, without forming a large Gauss-Newton matrix H.

``H = JᵀJ``, where J has a row for each training row and output. Small problems use all of J. Large
ones use random probes, rows of J in random output directions, and correct for having too few.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hooke import theory
from hooke._common import Floats, Indices
from hooke._likelihoods import Loss
from hooke.network._forward import Network

_EXACT_FLOPS = 1e10
_PROBES = 1024


class Sample(NamedTuple):
    """Training rows, in random order if they are not all there."""

    inputs: Floats
    weights: Floats
    """They add up to the weight of all rows."""
    n_rows: int
    """How many rows they stand for."""
    loss: Loss
    offsets: Floats | None = None
    has_biases: bool = True


def sample_rows(weights: Floats, n_inputs: int) -> tuple[Indices, Floats]:
    """Few enough rows to keep in memory, and their weights."""
    count = min(len(weights), int(np.clip(5_000_000 // n_inputs, 2000, 20_000)))
    picked = np.random.default_rng(0).choice(len(weights), count, replace=False)
    return picked, weights[picked] * (weights.sum() / weights[picked].sum())


def effective_parameters(
    network: Network,
    sample: Sample,
    gamma: float,
    stiffness: Sequence[Floats],
    is_sparse: bool,
    most_probes: int = 4 * _PROBES,
) -> float:
    """`stiffness` multiplies γ for each layer's weights; with `is_sparse`, zeros do not count."""
    scales = []
    for weights, factors in zip(network.coefs_, stiffness, strict=True):
        # A weight with no penalty is one with a vanishing penalty.
        scale = np.maximum(factors, 1e-8 * min(1.0, 1 / (gamma or 1))) ** -0.5
        scales.append(scale * (weights != 0) if is_sparse else scale)
    pairs = zip(network.coefs_, scales, strict=True)
    n_weights = sum(int(np.count_nonzero(np.broadcast_to(scale, w.shape))) for w, scale in pairs)
    if not n_weights:
        return 0.0
    n_outputs = sample.loss.n_outputs
    available, everything = len(sample.weights) * n_outputs, sample.n_rows * n_outputs
    is_cheap = available * n_weights**2 <= _EXACT_FLOPS and available * n_weights <= 3e7
    n_probes = available if is_cheap else min(available, _PROBES, most_probes)
    while True:
        curvatures = _curvatures(network, sample, scales, n_weights, n_probes)
        if n_probes == everything:
            return float(theory.effective_parameters(curvatures, gamma))
        estimate = _corrected(curvatures, gamma, n_probes, everything)
        if estimate < 0.5 * n_probes or n_probes >= min(available, most_probes):
            return float(min(estimate, n_weights, everything))
        n_probes = min(available, most_probes, 2 * n_probes)


def _corrected(curvatures: Floats, gamma: float, n_probes: int, everything: int) -> float:
    """Sampling m of N rows acts like a stronger penalty, ``κ = λ / (1 − d/m · (1 − m/N))``."""
    if not len(curvatures) or gamma == 0:
        return len(curvatures)
    trials = gamma * np.logspace(0, -6, 121)
    counts = theory.effective_parameters(curvatures, trials)
    acts_like = trials / (1 - counts / n_probes * (1 - n_probes / everything))
    usable = max(int((counts < 0.85 * n_probes).sum()), 1)
    if acts_like[usable - 1] <= gamma:
        return float(np.interp(-np.log(gamma), -np.log(acts_like[:usable]), counts[:usable]))
    # The probes ran out: continue the power law of the last decade that they could see.
    stronger = theory.effective_parameters(curvatures, 10 * trials[usable - 1])
    reach = 10 * trials[usable - 1] / (1 - stronger / n_probes * (1 - n_probes / everything))
    power = np.log(counts[usable - 1] / stronger) / max(np.log(reach / acts_like[usable - 1]), 0.1)
    return float(counts[usable - 1] * (acts_like[usable - 1] / gamma) ** power)


def _curvatures(
    network: Network, sample: Sample, scales: list[Floats], n_weights: int, n_probes: int
) -> Floats:
    """The eigenvalues of H once the free biases have taken what they can."""
    entering, slopes = _probe(network, sample, n_probes)
    layers = list(zip(entering, slopes, scales, strict=True))
    basis = np.empty((n_probes, 0))
    if sample.has_biases:
        left, values, _ = np.linalg.svd(np.hstack(slopes), full_matrices=False)
        # Hidden biases are free too, but only the directions that move the output count.
        basis = (
            left[:, values > 1e-3 * values[0]]
            if len(layers) > 1
            else left[:, values > 1e-7 * values[0]]
        )
    if n_weights <= n_probes:
        jacobian = np.hstack([_jacobian(*layer) for layer in layers])
        jacobian -= basis @ (basis.T @ jacobian)
        gram = jacobian.T @ jacobian
    else:
        gram = sum(_kernel(*layer) for layer in layers)
        gram -= basis @ (basis.T @ gram)
        gram -= (gram @ basis) @ basis.T
    curvatures = np.linalg.eigvalsh(gram)
    return curvatures[curvatures > 1e-15 * curvatures[-1]]


def _probe(network: Network, sample: Sample, n_probes: int) -> tuple[list[Floats], list[Floats]]:
    """Rows of J, as each layer's inputs and the slopes by its outputs."""
    n_rows, n_outputs = len(sample.weights), sample.loss.n_outputs
    rows = np.arange(n_probes) % n_rows
    if n_probes == n_rows * n_outputs:
        directions = np.eye(n_outputs)[np.arange(n_probes) // n_rows]
        weights = sample.weights[rows]
    else:
        directions = np.random.default_rng(0).choice([-1.0, 1.0], (n_probes, n_outputs))
        weights = sample.weights[rows] * (sample.weights.sum() / sample.weights[rows].sum())
    entering, leaving = network.astype(float).forward(sample.inputs[rows].astype(float))
    outputs = leaving[-1] if sample.offsets is None else leaving[-1] + sample.offsets[rows]
    diagonal, rank_one = sample.loss.curvature(outputs)
    slope = np.sqrt(diagonal) * directions
    if rank_one is not None:
        slope -= rank_one * slope.sum(axis=1, keepdims=True)
    return entering, network.backward(entering, leaving, slope * np.sqrt(weights)[:, None])


def _jacobian(inputs: Floats, slopes: Floats, scale: Floats) -> Floats:
    scale = np.broadcast_to(scale, (inputs.shape[1], slopes.shape[1]))
    sources, units = np.nonzero(scale)
    return inputs[:, sources] * slopes[:, units] * scale[sources, units]


def _kernel(inputs: Floats, slopes: Floats, scale: Floats) -> Floats:
    """One layer's part of ``JJᵀ``."""
    if scale.shape[1] == 1:
        inputs = inputs * scale[:, 0]
        return (inputs @ inputs.T) * (slopes @ slopes.T)
    kernel = np.zeros((len(inputs),) * 2)
    size = max(1, 2048 // slopes.shape[1])
    scale = np.broadcast_to(scale, (inputs.shape[1], slopes.shape[1]))
    for block in (slice(start, start + size) for start in range(0, inputs.shape[1], size)):
        part = _jacobian(inputs[:, block], slopes, scale[block])
        kernel += part @ part.T
    return kernel
