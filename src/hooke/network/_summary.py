"""What a fitted network's record says of it: its effective parameters, and its path."""

from collections.abc import Callable

import numpy as np

from hooke._common import Floats
from hooke._threads import map_in_threads, one_blas_thread
from hooke.model._network import Network
from hooke.model._record import WeightPath
from hooke.network import _curvature as curvature
from hooke.network._solver import NetworkSolver
from hooke.search import Trial

_PATH_PROBES = curvature.PROBES // 2


def counter(
    solver: NetworkSolver, split: int | None, probes: int
) -> Callable[[Network, float], float]:
    """A function from a network trained on this split, and γ, to its effective parameters."""
    fold, sparse = solver.folds[split], solver.penalty.sparse
    n_weights = 1 if sparse and len(solver.shapes) == 1 else sum(a * b for a, b in solver.shapes)
    picked, weights = curvature.sample_rows(fold.weights, n_weights)
    scaling = solver.scaling(fold)
    sample = curvature.Sample(
        fold.inputs(picked, solver.uses_ramps).matrix(),
        solver.likelihood.scaled_targets(fold.targets[picked], scaling),
        weights,
        len(fold),
        solver.likelihood.scaled(scaling),
    )

    def count(network: Network, gamma: float) -> float:
        if not all(np.isfinite(layer).all() for layer in network.coefs_):
            return np.nan
        first, *later = solver.stiffness(fold)
        stiffness = [first * solver.reweighting.stiffness(network.coefs_[0]), *later]
        return curvature.effective_parameters(network, sample, gamma, stiffness, sparse, probes)

    return count


def effective_parameters(solver: NetworkSolver, network: Network, gamma: float) -> float:
    with one_blas_thread():  # the matrices are small, and idle threads would spin
        return counter(solver, None, curvature.PROBES)(network, gamma)


def weight_path(trial: Trial[NetworkSolver]) -> WeightPath:
    """From the networks of the first split. A column's ramps count towards its own input."""
    gammas, folds = trial.result.gammas, trial.solver.folds
    networks = [trial.table[gamma][0].model.member.networks[0] for gamma in gammas]
    n_plain = len(folds.encoding.sources)
    owners = np.append(np.arange(n_plain), folds.ramp_inputs)

    def sizes(first: Floats) -> Floats:
        if first.shape == (n_plain, 1):
            return first[:, 0].astype(float)
        return np.sqrt(np.bincount(owners[: len(first)], np.square(first, dtype=float).sum(axis=1)))

    weights = np.array([sizes(network.coefs_[0]) for network in networks])
    zeros = [np.mean(np.concatenate(network.coefs_, axis=None) == 0) for network in networks]
    count = counter(trial.solver, 0, _PATH_PROBES)
    counts = map_in_threads(
        lambda k: count(networks[k], gammas[k]), range(len(gammas)), trial.solver.n_jobs
    )
    return WeightPath(gammas, weights, np.array(zeros), np.array(counts))
