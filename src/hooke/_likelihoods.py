"""The data term of ``E(w) = Σ s·d + γ·R(w)``, for NumPy and JAX arrays alike.

Outputs have shape (rows, outputs). Targets have that shape too, or for classes (rows, 1) with
the class number. Two classes share one output, the logit of the second.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from hooke._common import Array, Floats


class Loss(ABC):
    """The error ``d`` of one row."""

    n_outputs: int

    @abstractmethod
    def rows(self, outputs: Array, targets: Array) -> Array:
        """``d`` for each row."""

    @abstractmethod
    def residuals(self, outputs: Array, targets: Array) -> Array:
        """Half the derivative of ``d`` by the outputs."""

    @abstractmethod
    def curvature(self, outputs: Floats) -> tuple[Floats, Floats | None]:
        """``(a, b)`` such that half the second derivative of ``d`` is ``diag(a) − b bᵀ``."""

    @abstractmethod
    def best_constant(self, targets: Floats, weights: Floats) -> Floats:
        """The outputs of the best model that reads no input."""


@dataclass(frozen=True)
class SquaredError(Loss):
    """``d = Σ (output − target)²``."""

    n_outputs: int = 1

    def rows(self, outputs: Array, targets: Array) -> Array:
        return ((outputs - targets) ** 2).sum(axis=-1)

    def residuals(self, outputs: Array, targets: Array) -> Array:
        return outputs - targets

    def curvature(self, outputs: Floats) -> tuple[Floats, None]:
        return np.ones_like(outputs), None

    def best_constant(self, targets: Floats, weights: Floats) -> Floats:
        return np.einsum("i,ij->j", weights, targets) / weights.sum()


@dataclass(frozen=True)
class Deviance(Loss):
    """``d = −2 log p(target)``."""

    n_classes: int

    @property
    def n_outputs(self) -> int:  # type: ignore[override]
        return 1 if self.n_classes == 2 else self.n_classes

    def rows(self, outputs: Array, targets: Array) -> Array:
        xp = outputs.__array_namespace__()
        if self.n_classes == 2:
            against = (outputs * (1 - 2 * targets))[..., 0]
            return 2 * (xp.maximum(against, 0) + xp.log1p(xp.exp(-abs(against))))
        shifted = outputs - outputs.max(axis=-1, keepdims=True)
        chosen = (shifted * self._indicators(targets)).sum(axis=-1)
        return 2 * (xp.log(xp.exp(shifted).sum(axis=-1)) - chosen)

    def residuals(self, outputs: Array, targets: Array) -> Array:
        return self._means(outputs) - self._indicators(targets)

    def curvature(self, outputs: Floats) -> tuple[Floats, Floats | None]:
        means = self._means(outputs)
        return (means * (1 - means), None) if self.n_classes == 2 else (means, means)

    def best_constant(self, targets: Floats, weights: Floats) -> Floats:
        counts = np.bincount(targets[:, 0].astype(int), weights, self.n_classes)
        # A fold may lack a class; its logit must stay finite.
        logits = np.log(np.maximum(counts, 1e-3 * weights.mean()))
        return logits[1:] - logits[0] if self.n_classes == 2 else logits - logits.mean()

    def probabilities(self, outputs: Floats) -> Floats:
        """One column per class."""
        if self.n_classes == 2:
            return np.exp(-np.logaddexp(0, outputs * np.array([1.0, -1.0])))
        return self._means(outputs)

    def logits(self, probabilities: Floats) -> Floats:
        """The outputs that give these probabilities."""
        logs = np.log(np.maximum(probabilities, 1e-300))
        return logs[:, 1:] - logs[:, :1] if self.n_classes == 2 else logs

    def _means(self, outputs: Array) -> Array:
        xp = outputs.__array_namespace__()
        if self.n_classes == 2:
            return 0.5 + 0.5 * xp.tanh(0.5 * outputs)
        powers = xp.exp(outputs - outputs.max(axis=-1, keepdims=True))
        return powers / powers.sum(axis=-1, keepdims=True)

    def _indicators(self, targets: Array) -> Array:
        if self.n_classes == 2:
            return targets
        return targets == targets.__array_namespace__().arange(self.n_classes)
