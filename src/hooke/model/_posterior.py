"""The Bayesian reading of a ridge fit: noise, prior width and predictive spread."""

from dataclasses import dataclass

import numpy as np

from hooke._common import Floats, Mask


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

    def noise_variance(self, gammas: Floats) -> Floats:
        """The most likely σ² at each strength: the least E per degree of freedom."""
        lost = gammas / (self.curvatures[:, None] + gammas)
        return (self.unexplained + self.explained @ lost) / self.freedom

    def most_likely(self) -> tuple[float, float]:
        """The σ and σ_w that maximise it."""
        top = np.log(self.curvatures.max(initial=1e-100))
        logs = np.linspace(top - 35, top + 15, 101)
        for _ in range(6):
            gammas = np.exp(logs)
            variance = np.maximum(self.noise_variance(gammas), 1e-300)
            volume = self.n_outputs * np.log1p(self.curvatures[:, None] / gammas).sum(axis=0)
            best = int(np.argmin(volume + self.freedom * np.log(variance)))
            logs = np.linspace(logs[max(best - 1, 0)], logs[min(best + 1, len(logs) - 1)], 41)
        return float(np.sqrt(variance[best])), float(np.sqrt(variance[best] / gammas[best]))


@dataclass(frozen=True, eq=False)
class Posterior:
    """The Gaussian over the standardised weights, for the spread of a prediction."""

    noise_variance: float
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

    def predictive_std(self, inputs: Floats) -> Floats:
        """Of a new target at these inputs: the noise and the weights' uncertainty."""
        inputs = ((inputs if self.root is None else inputs @ self.root) - self.center) / self.scale
        along = (inputs @ self.directions) ** 2
        share = 1 + self.bias_share + along @ (1 / self.stiffness)
        if self.gamma > 0 and len(self.stiffness) < inputs.shape[1]:
            # Where no training row reached, the prior alone bounds the weights.
            if self.coupling is not None:
                inputs = inputs - inputs @ self.directions[:, ~self.is_penalised] @ self.coupling
            beyond = (inputs**2).sum(axis=1) - along @ self.is_penalised
            share += np.maximum(beyond, 0) / self.gamma
        return np.sqrt(self.noise_variance * share)
