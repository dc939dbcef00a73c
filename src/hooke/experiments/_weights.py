"""One weight: how it decays, and where a prior and the data hold it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hooke import theory
from hooke._common import Floats

_START = 2.0
_BEST, _STIFFNESS = 1.5, 0.1  # the data term's gradient is stiffness · (w − best)


class Decay(NamedTuple):
    """The result of `decay`."""

    factor: float
    half_life: float
    steps: Floats
    unpaid: Floats
    paid: Floats
    balance: float


def decay(
    learning_rate: float,
    gamma: float,
    convention: theory.Convention = "sum",
    steps: ArrayLike = range(1001),
) -> Decay:
    """Follow two weights through gradient descent with weight decay, from w = 2.

    Parameters
    ----------
    learning_rate : float
        The size of a step.
    gamma : float
        The penalty's strength.
    convention : {"sum", "half"}, default "sum"
        Whether the penalty is ``γ Σ w²`` or ``½ γ Σ w²``.
    steps : array-like of int, default 0 to 1000
        The numbers of steps after which to report the weights.

    Returns
    -------
    factor : float
        What the penalty multiplies a weight by in each step.
    half_life : float
        The steps in which that halves it.
    steps : ndarray
        As given.
    unpaid : ndarray
        A weight that the data does not care about.
    paid : ndarray
        A weight that an error of ``0.05·(w − 1.5)²`` holds up.
    balance : float
        Where that weight settles, with the two pulls equal.

    Examples
    --------
    >>> run = decay(learning_rate=0.1, gamma=0.01)
    >>> run.half_life, round(run.balance, 6)
    (347.0, 1.25)
    """
    steps, factor = np.asarray(steps), float(theory.decay_factor(learning_rate, gamma, convention))
    pull = learning_rate * _STIFFNESS
    balance = _BEST * pull / (pull + 1 - factor)
    paid = balance + (_START - balance) * (factor - pull) ** steps
    half_life = float(theory.half_life(factor))
    return Decay(factor, half_life, steps, _START * factor**steps, paid, balance)


class Springs(NamedTuple):
    """The result of `two_springs`."""

    gamma: float
    estimate: float
    weights: Floats
    prior: Floats
    likelihood: Floats
    posterior: Floats


def two_springs(n_samples: int, noise_std: float, prior_std: float, mean: float = 2.0) -> Springs:
    """Combine a Gaussian prior on one weight with noisy measurements of it.

    Parameters
    ----------
    n_samples : int
        The number of measurements.
    noise_std : float
        Their noise's standard deviation.
    prior_std : float
        The prior's standard deviation.
    mean : float, default 2.0
        The measurements' mean.

    Returns
    -------
    gamma : float
        The strength that the prior stands for.
    estimate : float
        The posterior's mean.
    weights : ndarray
        The values of the weight at which the densities are evaluated.
    prior, likelihood, posterior : ndarray
        The densities, each scaled to a peak of 1.

    Examples
    --------
    >>> two_springs(n_samples=4, noise_std=2.0, prior_std=1.0).estimate
    1.0
    """
    weights = np.linspace(-3, 5, 481)
    estimate, spread = theory.one_weight_posterior(mean, n_samples, noise_std, prior_std)
    shapes = (0, prior_std), (mean, noise_std / n_samples**0.5), (estimate, spread)
    bells = [np.exp(-0.5 * ((weights - center) / width) ** 2) for center, width in shapes]
    gamma = theory.gamma_from_prior(noise_std, prior_std)
    return Springs(float(gamma), float(estimate), weights, *bells)
