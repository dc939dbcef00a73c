"""The Bayesian reading of a ridge fit: noise, prior width and predictive spread."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from hooke._common import Floats, Mask
from hooke._statistics import TINY

_LOG_RANGE = np.linspace(-35, 15, 101)
"""Where log γ is looked for, relative to the largest curvature."""


@dataclass(frozen=True, eq=False)
class Evidence:
    """The marginal likelihood as a function of γ, with the biases integrated out."""

    curvatures: Floats
    explained: Floats
    """What each penalised direction takes off the data term under least squares."""
    unexplained: float
    freedom: float
    """Rows less the parameters that have no penalty, times the outputs."""
    n_outputs: int
    counts: Floats | None = None
    """How many directions each curvature stands for, unless it is one."""

    def noise_variance(self, gammas: Floats) -> Floats:
        """The most likely σ² at each strength: the least E per degree of freedom."""
        lost = gammas / (self.curvatures[:, None] + gammas)
        return (self.unexplained + self.explained @ lost) / self.freedom

    def most_likely(self) -> tuple[float, float]:
        """The σ and σ_w that maximise it."""
        from scipy.optimize import minimize_scalar

        counts = np.ones(len(self.curvatures)) if self.counts is None else self.counts

        def surprise(log_gammas: Floats) -> Floats:
            gammas = np.exp(np.atleast_1d(log_gammas))
            volume = self.n_outputs * counts @ np.log1p(self.curvatures[:, None] / gammas)
            return volume + self.freedom * np.log(np.maximum(self.noise_variance(gammas), TINY))

        # There may be several minima, so a coarse grid picks the valley.
        logs = np.log(self.curvatures.max(initial=1e-100)) + _LOG_RANGE
        best = int(surprise(logs).argmin())
        bounds = logs[max(best - 1, 0)], logs[min(best + 1, len(logs) - 1)]
        found = minimize_scalar(lambda x: surprise(x)[0], bounds=bounds, options={"xatol": 1e-9})
        gamma = np.exp([found.x])
        variance = max(float(self.noise_variance(gamma)[0]), TINY)
        return variance**0.5, float(variance / gamma[0]) ** 0.5


@dataclass(frozen=True, eq=False)
class Posterior:
    """The Gaussian over the standardised weights, for the spread of a prediction."""

    noise_variance: Any
    """For each output, or one for all."""
    bias_share: float
    gamma: float
    directions: Floats
    stiffness: Floats
    """``h + γ`` of each direction, or h where it has no penalty."""
    is_penalised: Mask
    coupling: Floats | None
    root: Floats | None
    """Of a full prior covariance."""
    center: Floats
    scale: Floats
    """The solver saw ``(inputs @ root − center) / scale``."""
    level_shares: Floats | None = None
    """For very many levels, which `directions` leave out: each one's variance over the noise's."""

    def predictive_std(self, inputs: Any) -> Floats:
        """Of a new target at these inputs, by output: the noise and the weights' uncertainty."""
        if self.level_shares is None:
            share = self._share(inputs.toarray() if sparse.issparse(inputs) else inputs)
        else:
            share = self._share_with_levels(inputs, self.level_shares / self.scale**2)
        return np.sqrt(np.outer(1 + self.bias_share + share, self.noise_variance))

    def _share(self, inputs: Floats) -> Floats:
        inputs = ((inputs if self.root is None else inputs @ self.root) - self.center) / self.scale
        along = (inputs @ self.directions) ** 2
        share = along @ (1 / self.stiffness)
        if self.gamma > 0 and len(self.stiffness) < inputs.shape[1]:
            # Where no training row reached, the prior alone bounds the weights.
            if self.coupling is not None:
                inputs = inputs - inputs @ self.directions[:, ~self.is_penalised] @ self.coupling
            beyond = (inputs**2).sum(axis=1) - along @ self.is_penalised
            share += np.maximum(beyond, 0) / self.gamma
        return share

    def _share_with_levels(self, inputs: Any, shares: Floats) -> Floats:
        """`inputs` is sparse, and a level's indicator is its own square."""
        directions = self.directions / self.scale[:, None]
        along = (inputs @ directions - self.center @ directions) ** 2
        levels = inputs @ (shares * (1 - 2 * self.center))
        return along @ (1 / self.stiffness) + levels + (shares * self.center) @ self.center
