"""Effective parameters, ``tr[H (H + γI)⁻¹]``, without forming a large Gauss-Newton matrix H.

``H = JᵀJ``, where J has a row for each training row and output. Small problems use all of J. Large
ones use random probes, rows of J in random output directions, and correct for having too few.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hooke import theory
from hooke._common import Floats, Indices
from hooke._likelihoods import Likelihood
from hooke.model._network import Network

_EXACT_FLOPS = 5e8
_KERNEL_FLOPS = 2e9
PROBES = 512
_FEWEST_PROBES = 128
_FREE = 1e-8
"""A weight with no penalty is counted as one with this vanishing factor."""


class Sample(NamedTuple):
    """Training rows, in random order if they are not all there."""

    inputs: Any
    """A dense or a sparse matrix."""
    targets: Floats
    weights: Floats
    """They add up to the weight of all rows."""
    n_rows: int
    """How many rows they stand for."""
    likelihood: Likelihood
    offsets: Floats | None = None
    has_biases: bool = True


def sample_rows(weights: Floats, n_weights: int) -> tuple[Indices, Floats]:
    """As many rows as a count could use, and their weights."""
    count = min(len(weights), int(np.clip(_EXACT_FLOPS / max(n_weights, 1) ** 2, PROBES, 20_000)))
    picked = np.random.default_rng(0).choice(len(weights), count, replace=False)
    return picked, weights[picked] * (weights.sum() / weights[picked].sum())


def effective_parameters(
    network: Network,
    sample: Sample,
    gamma: float,
    stiffness: Sequence[Floats],
    is_sparse: bool,
    most_probes: int = PROBES,
) -> float:
    """`stiffness` multiplies γ for each layer's weights; with `is_sparse`, zeros do not count."""
    layers = zip(network.coefs_, stiffness, strict=True)
    free = _FREE * min(1.0, 1 / (gamma or 1))
    scales = [np.maximum(f, free) ** -0.5 * (w != 0 if is_sparse else 1) for w, f in layers]
    n_outputs = network.coefs_[-1].shape[1]
    available, everything = len(sample.weights) * n_outputs, sample.n_rows * n_outputs
    pairs = zip(network.coefs_, scales, strict=True)
    counts = [int(np.count_nonzero(np.broadcast_to(scale, w.shape))) for w, scale in pairs]
    if not (n_weights := sum(counts)):
        return 0.0
    n_probes = available
    if available * n_weights**2 > _EXACT_FLOPS:
        # A kernel costs a product for each weight that has its own scale, or else for each input.
        width = sum(n if s.shape[1] > 1 else len(s) for n, s in zip(counts, scales, strict=True))
        affordable = max(int((_KERNEL_FLOPS / width) ** 0.5), _FEWEST_PROBES)
        n_probes = min(available, most_probes, affordable)
    sample = sample._replace(inputs=sample.inputs[:n_probes])
    if sparse.issparse(sample.inputs):
        seen = np.unique(sample.inputs.indices)
        sample = sample._replace(inputs=sample.inputs[:, seen].toarray())
        scales[0] = np.broadcast_to(scales[0], (len(network.coefs_[0]), scales[0].shape[1]))[seen]
        network = replace(network, coefs_=[network.coefs_[0][seen], *network.coefs_[1:]])
    curvatures = _curvatures(replace(network, ramps=None), sample, scales, n_weights, n_probes)
    if n_probes == everything:
        return float(theory.effective_parameters(curvatures, gamma))
    return float(min(_corrected(curvatures, gamma, n_probes, everything), n_weights, everything))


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
        stacked = np.hstack(slopes)
        squares, directions = np.linalg.eigh(stacked.T @ stacked)
        # Hidden biases are free too, but only the directions that move the output count.
        moves = squares > (1e-6 if len(layers) > 1 else 1e-12) * squares[-1]
        basis = stacked @ (directions[:, moves] / np.sqrt(squares[moves]))
    if n_weights <= n_probes:
        jacobian = np.hstack([_jacobian(*layer) for layer in layers])
        jacobian -= basis @ (basis.T @ jacobian)
        gram = jacobian.T @ jacobian
    else:
        gram = sum((_kernel(*layer) for layer in layers), np.zeros((n_probes, n_probes)))
        gram -= basis @ (basis.T @ gram)
        gram -= (gram @ basis) @ basis.T
    curvatures = np.linalg.eigvalsh(gram)
    return curvatures[curvatures > 1e-15 * curvatures.max(initial=0)]


def _probe(network: Network, sample: Sample, n_probes: int) -> tuple[list[Floats], list[Floats]]:
    """Rows of J, as each layer's inputs and the slopes by its outputs."""
    n_rows, n_outputs = len(sample.weights), network.coefs_[-1].shape[1]
    rows = np.arange(n_probes) % n_rows
    if n_probes == n_rows * n_outputs:
        directions = np.eye(n_outputs)[np.arange(n_probes) // n_rows]
        weights = sample.weights[rows]
    else:
        directions = np.random.default_rng(0).choice([-1.0, 1.0], (n_probes, n_outputs))
        weights = sample.weights[rows] * (sample.weights.sum() / sample.weights[rows].sum())
    entering, leaving = network.astype(float).forward(sample.inputs[rows].astype(float))
    outputs = leaving[-1] if sample.offsets is None else leaving[-1] + sample.offsets[rows]
    diagonal, rank_one = sample.likelihood.curvature(outputs, sample.targets[rows])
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
