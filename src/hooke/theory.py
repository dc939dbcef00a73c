"""What a strength means: the small formulas behind weight decay.

All use Hooke's objective, ``E(w) = Σ (target − output)² + γ Σ w²``: a summed error, and no ½.
Arguments may be numbers or NumPy arrays.
"""

from typing import Any

import numpy as np

from hooke._common import check_choice

__all__ = [
    "decay_factor",
    "decay_step",
    "early_stopping_gamma",
    "early_stopping_shrinkage",
    "effective_parameters",
    "gamma_from_prior",
    "half_life",
    "one_weight_estimate",
    "one_weight_posterior",
    "prior_from_gamma",
    "shrinkage",
]

_DECAY_MULTIPLE = {"sum": 2, "half": 1}


def _require(holds: Any, message: str) -> None:
    if not np.all(holds):
        raise ValueError(message)


def gamma_from_prior(noise_std: Any, prior_std: Any) -> Any:
    """``γ = σ² / σ_w²``: the strength that a Gaussian prior of width σ_w stands for.

    >>> gamma_from_prior(noise_std=2.0, prior_std=0.5)
    16.0
    """
    _require(np.greater(prior_std, 0), "prior_std must be above zero.")
    _require(np.greater_equal(noise_std, 0), "noise_std must be zero or more.")
    return (noise_std / prior_std) ** 2


def prior_from_gamma(gamma: Any, noise_std: Any = 1.0) -> Any:
    """``σ_w = σ / √γ``: the prior width behind a strength. For classes σ is 1.

    >>> float(prior_from_gamma(16.0, noise_std=2.0))
    0.5
    """
    _require(np.greater_equal(gamma, 0), "gamma must be zero or more.")
    with np.errstate(divide="ignore"):
        return noise_std / np.sqrt(gamma)


def one_weight_estimate(mean: Any, n_samples: Any, gamma: Any) -> Any:
    """``N·mean / (N + γ)``: one weight, pulled to the data's mean by N springs and to 0 by γ.

    >>> one_weight_estimate(mean=3.0, n_samples=4, gamma=2.0)
    2.0
    """
    return mean * shrinkage(n_samples, gamma)


def one_weight_posterior(mean: Any, n_samples: Any, noise_std: Any, prior_std: Any) -> Any:
    """The mean and the standard deviation, ``σ / √(N + γ)``, of that weight's posterior."""
    gamma = gamma_from_prior(noise_std, prior_std)
    return one_weight_estimate(mean, n_samples, gamma), noise_std / np.sqrt(n_samples + gamma)


def decay_factor(learning_rate: Any, gamma: Any, convention: str = "sum") -> Any:
    """What one gradient step multiplies a weight by.

    ``1 − 2ηγ`` for the penalty ``γ Σ w²`` (`convention` "sum"), ``1 − ηγ`` for ``½ γ Σ w²``
    ("half").
    """
    check_choice("convention", convention, _DECAY_MULTIPLE)
    return 1 - _DECAY_MULTIPLE[convention] * learning_rate * gamma


def decay_step(
    weight: Any, gradient: Any, learning_rate: Any, gamma: Any, convention: str = "sum"
) -> Any:
    """A weight after one step; `gradient` is that of the data term alone.

    >>> round(decay_step(2.0, gradient=0.5, learning_rate=0.1, gamma=0.01), 6)
    1.946
    """
    return weight * decay_factor(learning_rate, gamma, convention) - learning_rate * gradient


def half_life(factor: Any) -> Any:
    """The whole steps after which decay by `factor` has at least halved a weight.

    >>> int(half_life(0.998))
    347
    """
    _require(np.greater(factor, 0) & np.less_equal(factor, 1), "factor must lie in (0, 1].")
    with np.errstate(divide="ignore"):
        return np.ceil(np.log(2) / np.abs(np.log(factor)) - 1e-12)


def shrinkage(curvature: Any, gamma: Any) -> Any:
    """``h / (h + γ)``: the share of its size that a direction of curvature h keeps.

    h is an eigenvalue of ``XᵀX``, which is half the Hessian of the data term.
    """
    _require(np.greater_equal(gamma, 0), "gamma must be zero or more.")
    return curvature / (curvature + gamma)


def effective_parameters(curvatures: Any, gamma: Any) -> Any:
    """``Σ h / (h + γ)`` over the curvatures above zero, for one strength or for each of many."""
    curvatures = np.asarray(curvatures)
    return shrinkage(curvatures[curvatures > 0], np.asarray(gamma)[..., None]).sum(axis=-1)


def early_stopping_shrinkage(curvature: Any, learning_rate: Any, steps: Any) -> Any:
    """``1 − (1 − 2ηh)^τ``: the share that a direction reaches in τ gradient steps from zero."""
    return 1 - (1 - 2 * learning_rate * curvature) ** steps


def early_stopping_gamma(learning_rate: Any, steps: Any) -> Any:
    """``γ = 1 / (2ητ)``: the strength that τ gradient steps at rate η stand for.

    In a flat direction, stopping keeps the share ``2ητh`` and the penalty keeps ``h / γ``. In a
    steep one both keep everything. Between the two they differ by at most 0.21 for small η.

    >>> early_stopping_gamma(learning_rate=0.01, steps=100)
    0.5
    """
    _require(np.greater(learning_rate * steps, 0), "learning_rate and steps must be above zero.")
    return 1 / (2 * learning_rate * steps)
