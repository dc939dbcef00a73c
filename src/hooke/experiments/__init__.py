"""Small, seeded experiments on why a penalty works. The lab shows them; a notebook can too."""

from hooke.experiments._choosing import choose_gamma, tally_choices
from hooke.experiments._networks import layered_network, neuron, small_network
from hooke.experiments._polynomials import (
    bias_and_variance,
    error_curves,
    fit_polynomial,
    penalised_bias,
    stop_early,
)
from hooke.experiments._priors import compare_priors
from hooke.experiments._sine import GAMMAS, GRID, sample, truth
from hooke.experiments._sparsity import sparse_fit, sparse_paths, twin_costs, two_weights
from hooke.experiments._weights import decay, two_springs

__all__ = [
    "GAMMAS",
    "GRID",
    "bias_and_variance",
    "choose_gamma",
    "compare_priors",
    "decay",
    "error_curves",
    "fit_polynomial",
    "layered_network",
    "neuron",
    "penalised_bias",
    "sample",
    "small_network",
    "sparse_fit",
    "sparse_paths",
    "stop_early",
    "tally_choices",
    "truth",
    "twin_costs",
    "two_springs",
    "two_weights",
]
