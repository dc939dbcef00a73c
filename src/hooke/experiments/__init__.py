"""Small, seeded experiments on why a penalty works. The lab shows them; a notebook can too."""

from hooke.experiments._networks import layered_network, neuron, small_network
from hooke.experiments._polynomials import (
    GAMMAS,
    GRID,
    bias_and_variance,
    choose_gamma,
    error_curves,
    fit_polynomial,
    penalised_bias,
    sample,
    stop_early,
    truth,
)
from hooke.experiments._weights import (
    decay,
    sparse_fit,
    sparse_paths,
    twin_costs,
    two_springs,
    two_weights,
)

__all__ = [
    "GAMMAS",
    "GRID",
    "bias_and_variance",
    "choose_gamma",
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
    "truth",
    "twin_costs",
    "two_springs",
    "two_weights",
]
