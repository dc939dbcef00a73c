"""What a strength means: the small formulas behind weight decay.

All use Hooke's objective, ``E(w) = Σ (target − output)² + γ Σ w²``: a summed error, and no ½.
Arguments may be numbers or NumPy arrays.
"""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from hooke._common import Array, Floats, check_choice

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

Values = float | Floats
"""A number, or an array of them."""
Convention = Literal["sum", "half"]

_DECAY_MULTIPLE = {"sum": 2, "half": 1}
_ROUNDING = 1e-12  # keeps a half-life of exactly n steps from rounding up to n + 1


def _require(holds: ArrayLike, message: str) -> None:
    if not np.all(holds):
        raise ValueError(message)


def gamma_from_prior(noise_std: Values, prior_std: Values) -> Array:
    """Find the strength that a Gaussian prior on the weights stands for.

    Parameters
    ----------
    noise_std : float or ndarray
        σ, the standard deviation of the noise in the targets.
    prior_std : float or ndarray
        σ_w, the standard deviation of each weight under the prior.

    Returns
    -------
    float or ndarray
        ``γ = σ² / σ_w²``.

    Examples
    --------
    >>> gamma_from_prior(noise_std=2.0, prior_std=0.5)
    16.0
    """
    _require(np.greater(prior_std, 0), "prior_std must be above zero.")
    _require(np.greater_equal(noise_std, 0), "noise_std must be zero or more.")
    return (noise_std / prior_std) ** 2


def prior_from_gamma(gamma: Values, noise_std: Values = 1.0) -> Array:
    """Find the width of the Gaussian prior behind a strength. For classes, σ is 1.

    Parameters
    ----------
    gamma : float or ndarray
        γ, the penalty's strength.
    noise_std : float or ndarray
        σ, the standard deviation of the noise in the targets.

    Returns
    -------
    float or ndarray
        ``σ_w = σ / √γ``.

    Examples
    --------
    >>> float(prior_from_gamma(16.0, noise_std=2.0))
    0.5
    """
    _require(np.greater_equal(gamma, 0), "gamma must be zero or more.")
    with np.errstate(divide="ignore"):
        return noise_std / np.sqrt(gamma)


def one_weight_estimate(mean: Values, n_samples: Values, gamma: Values) -> Array:
    """Estimate one weight, which N springs pull to the data's mean and γ pulls to zero.

    Parameters
    ----------
    mean : float or ndarray
        The mean of the observed targets.
    n_samples : float or ndarray
        N, the number of observations.
    gamma : float or ndarray
        γ, the penalty's strength.

    Returns
    -------
    float or ndarray
        ``N·mean / (N + γ)``.

    Examples
    --------
    >>> one_weight_estimate(mean=3.0, n_samples=4, gamma=2.0)
    2.0
    """
    return mean * shrinkage(n_samples, gamma)


def one_weight_posterior(
    mean: Values, n_samples: Values, noise_std: Values, prior_std: Values
) -> tuple[Array, Array]:
    """Find the posterior of one weight under a Gaussian prior.

    Parameters
    ----------
    mean : float or ndarray
        The mean of the observed targets.
    n_samples : float or ndarray
        N, the number of observations.
    noise_std : float or ndarray
        σ, the standard deviation of the noise in the targets.
    prior_std : float or ndarray
        σ_w, the standard deviation of each weight under the prior.

    Returns
    -------
    estimate, std : float or ndarray
        Its mean, ``N·mean / (N + γ)``, and its standard deviation, ``σ / √(N + γ)``.

    Examples
    --------
    >>> estimate, std = one_weight_posterior(mean=2.0, n_samples=3, noise_std=1.0, prior_std=1.0)
    >>> estimate, float(std)
    (1.5, 0.5)
    """
    gamma = gamma_from_prior(noise_std, prior_std)
    return one_weight_estimate(mean, n_samples, gamma), noise_std / np.sqrt(n_samples + gamma)


def decay_factor(learning_rate: Values, gamma: Values, convention: Convention = "sum") -> Array:
    """Find what the penalty multiplies a weight by in one gradient step.

    Parameters
    ----------
    learning_rate : float or ndarray
        η, the size of a gradient step.
    gamma : float or ndarray
        γ, the penalty's strength.
    convention : {"sum", "half"}, default "sum"
        Whether the penalty is ``γ Σ w²`` or ``½ γ Σ w²``.

    Returns
    -------
    float or ndarray
        ``1 − 2ηγ``, or ``1 − ηγ`` under "half".

    Examples
    --------
    >>> decay_factor(learning_rate=0.1, gamma=0.01)
    0.998
    """
    check_choice("convention", convention, _DECAY_MULTIPLE)
    return 1 - _DECAY_MULTIPLE[convention] * learning_rate * gamma


def decay_step(
    weight: Values,
    gradient: Values,
    learning_rate: Values,
    gamma: Values,
    convention: Convention = "sum",
) -> Array:
    """Take one gradient step with weight decay.

    Parameters
    ----------
    weight : float or ndarray
        The weight before the step.
    gradient : float or ndarray
        The gradient of the data term alone.
    learning_rate : float or ndarray
        η, the size of a gradient step.
    gamma : float or ndarray
        γ, the penalty's strength.
    convention : {"sum", "half"}, default "sum"
        Whether the penalty is ``γ Σ w²`` or ``½ γ Σ w²``.

    Returns
    -------
    float or ndarray
        The weight after the step.

    Examples
    --------
    >>> round(decay_step(2.0, gradient=0.5, learning_rate=0.1, gamma=0.01), 6)
    1.946
    """
    return weight * decay_factor(learning_rate, gamma, convention) - learning_rate * gradient


def half_life(factor: Values) -> Array:
    """Count the steps after which decay has at least halved a weight.

    Parameters
    ----------
    factor : float or ndarray
        What each step multiplies the weight by, in (0, 1].

    Returns
    -------
    float or ndarray
        A whole number of steps; infinite if the factor is 1.

    Examples
    --------
    >>> int(half_life(0.998))
    347
    """
    _require(np.greater(factor, 0) & np.less_equal(factor, 1), "factor must lie in (0, 1].")
    with np.errstate(divide="ignore"):
        return np.ceil(np.log(2) / np.abs(np.log(factor)) - _ROUNDING)


def shrinkage(curvature: Values, gamma: Values) -> Array:
    """Find the share of its unpenalised size that a direction keeps under L2.

    Parameters
    ----------
    curvature : float or ndarray
        h, an eigenvalue of ``XᵀX``, which is half the Hessian of the data term.
    gamma : float or ndarray
        γ, the penalty's strength.

    Returns
    -------
    float or ndarray
        ``h / (h + γ)``.

    Examples
    --------
    >>> shrinkage(curvature=3.0, gamma=1.0)
    0.75
    """
    _require(np.greater_equal(gamma, 0), "gamma must be zero or more.")
    return curvature / (curvature + gamma)


def effective_parameters(curvatures: ArrayLike, gamma: Values) -> Array:
    """Count the parameters that the data decides (the effective degrees of freedom).

    Parameters
    ----------
    curvatures : array-like of shape (n,)
        The eigenvalues of ``XᵀX``. Only those above zero count.
    gamma : float or ndarray
        γ, the penalty's strength.

    Returns
    -------
    float or ndarray
        ``Σ h / (h + γ)``, for one strength or for each of many.

    Examples
    --------
    >>> float(effective_parameters([3.0, 1.0, 0.0], gamma=1.0))
    1.25
    """
    curvatures = np.asarray(curvatures)
    return np.sum(shrinkage(curvatures[curvatures > 0], np.asarray(gamma)[..., None]), axis=-1)


def early_stopping_shrinkage(curvature: Values, learning_rate: Values, steps: Values) -> Array:
    """Find the share of its final size that a direction reaches in gradient steps from zero.

    Parameters
    ----------
    curvature : float or ndarray
        h, an eigenvalue of ``XᵀX``, which is half the Hessian of the data term.
    learning_rate : float or ndarray
        η, the size of a gradient step.
    steps : float or ndarray
        τ, the number of gradient steps.

    Returns
    -------
    float or ndarray
        ``1 − (1 − 2ηh)^τ``.

    Examples
    --------
    >>> early_stopping_shrinkage(curvature=1.0, learning_rate=0.25, steps=2)
    0.75
    """
    return 1 - (1 - 2 * learning_rate * curvature) ** steps


def early_stopping_gamma(learning_rate: Values, steps: Values) -> Array:
    """Find the strength that stopping gradient descent early stands for.

    In a flat direction, stopping keeps the share ``2ητh`` and the penalty keeps ``h / γ``. In a
    steep one both keep everything. Between the two they differ by at most 0.21 for small η.

    Parameters
    ----------
    learning_rate : float or ndarray
        η, the size of a gradient step.
    steps : float or ndarray
        τ, the number of gradient steps.

    Returns
    -------
    float or ndarray
        ``γ = 1 / (2ητ)``.

    Examples
    --------
    >>> early_stopping_gamma(learning_rate=0.01, steps=100)
    0.5
    """
    _require(np.greater(learning_rate * steps, 0), "learning_rate and steps must be above zero.")
    return 1 / (2 * learning_rate * steps)
