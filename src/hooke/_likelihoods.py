"""The data term of ``E(w) = Σ s·d + γ·R(w)``, for NumPy and JAX arrays alike.

A model gives *outputs*, of shape (rows, outputs). The inverse link turns them into *predictions*:
values in the target's units, or a probability for each class. Targets have the outputs' shape, or
for classes shape (rows, 1) with the class number.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from hooke._common import Array, Floats, Mask
from hooke._statistics import TINY, mean_and_spread

_LEAST_SCALE = 1e-12
"""Of a constant target, relative to its size."""
_ABSENT_CLASS = 1e-3
"""The rows that a class counts for in a fold that lacks it, so that its logit stays finite."""
_LEAST_LOGIT = -36.0
"""Relative to the largest. A class this unlikely changes no digit of the others' probabilities."""


class TargetScaling(NamedTuple):
    """An output in the user's units is ``trained output · scale + center``."""

    center: Any = 0.0
    scale: Any = 1.0


class Likelihood(ABC):
    """A noise model. A new one is a frozen dataclass with the four abstract methods.

    The other methods suit a target on the whole real line, with no link. For a link, override
    `predictions` and `link`; networks then train on the targets as they are.
    """

    name: ClassVar[str]
    measure: ClassVar[str] = "deviance"
    """What `to_measure` reports."""
    is_quadratic: ClassVar[bool] = False
    """Whether the linear model has a closed form."""
    has_classes: ClassVar[bool] = False
    has_log_link: ClassVar[bool] = False
    requirement: ClassVar[str] = "finite"
    """What `accepts` asks of a target, in words."""

    @abstractmethod
    def deviance(self, outputs: Array, targets: Array) -> Array:
        """``d`` for each row."""

    @abstractmethod
    def slope(self, outputs: Array, targets: Array) -> Array:
        """Half the derivative of ``d`` by the outputs."""

    @abstractmethod
    def curvature(self, outputs: Floats, targets: Floats) -> tuple[Floats, Floats | None]:
        """``(a, b)`` such that half the second derivative of ``d`` is ``diag(a) − b bᵀ``.

        Only many classes have a ``b``, and it equals ``a``.
        """

    @abstractmethod
    def best_constant(self, targets: Floats, weights: Floats) -> Floats:
        """The outputs of the best model that reads no input."""

    @property
    def kink(self) -> tuple[float, float] | None:
        """If ``d`` is two straight lines that meet at the target: `slope` below and above it."""
        return None

    def safe_curvature(self, outputs: Floats, targets: Floats) -> Floats | None:
        """For a ``d`` with straight parts: a positive `curvature` whose parabola stays above it."""
        return None

    def deviance_and_slope(self, outputs: Floats, targets: Floats) -> tuple[Floats, Floats]:
        """For NumPy arrays. A subclass may share work between the two."""
        return self.deviance(outputs, targets), self.slope(outputs, targets)

    def n_outputs(self, targets: Floats) -> int:
        return int(targets.shape[1])

    def accepts(self, targets: Floats) -> Mask:
        return np.isfinite(targets)

    def completed(self, residuals: Floats, weights: Floats) -> Self:
        """With the parameters that the user left open set from a first fit's residuals."""
        return self

    @property
    def is_complete(self) -> bool:
        return True

    def predictions(self, outputs: Floats) -> Floats:
        """The inverse link. Models are averaged after it: means and probabilities, not logs."""
        return outputs

    def link(self, predictions: Floats) -> Floats:
        return predictions

    def errors(self, predictions: Floats, targets: Floats) -> Floats:
        """``d`` for each row, from predictions."""
        return self.deviance(self.link(predictions), targets)

    def essentials(self, predictions: Floats, targets: Floats) -> tuple[Floats, Floats]:
        """As little of both as gives the same `errors`, also after averaging."""
        return predictions, targets

    def to_measure(self, mean_deviance: Any) -> Any:
        """A mean of ``d`` as the figure that people quote."""
        return mean_deviance

    def scaling(self, targets: Floats, weights: Floats) -> TargetScaling:
        """What brings a network's outputs to about unit size, with one scale for all of them."""
        if self.predictions(np.full((1, 1), 2.0))[0, 0] != 2:
            return TargetScaling()  # through a link, shifted targets are not shifted outputs
        center, spread = mean_and_spread(targets.__getitem__, weights, targets.shape[1])
        scale = float(np.hypot.reduce(spread) / len(spread) ** 0.5)
        return TargetScaling(center, scale or _LEAST_SCALE * (float(np.abs(center).max()) or 1))

    def scaled_targets(self, targets: Floats, scaling: TargetScaling) -> Floats:
        return (targets - scaling.center) / scaling.scale

    def deviance_unit(self, scaling: TargetScaling) -> float:
        """``d`` in the user's units, over ``d`` on scaled targets."""
        return float(scaling.scale**2)

    def scaled_parameters(self, scaling: TargetScaling) -> dict[str, float]:
        """The fields that `slope` reads, for scaled targets. They need no new compilation."""
        return {}

    def scaled(self, scaling: TargetScaling) -> Self:
        """The same likelihood for scaled targets."""
        return replace(self, **self.scaled_parameters(scaling))  # type: ignore[type-var]

    def stretched(self, scaling: TargetScaling, factors: Floats) -> TargetScaling:
        """The scaling of a model whose predictions are `factors` times as large."""
        return TargetScaling(scaling.center * factors, scaling.scale * factors)


@dataclass(frozen=True)
class SquaredError(Likelihood):
    """``d = Σ (output − target)²``."""

    name = "squared_error"
    measure = "rmse"
    is_quadratic = True

    def deviance(self, outputs: Array, targets: Array) -> Array:
        return ((outputs - targets) ** 2).sum(axis=-1)

    def slope(self, outputs: Array, targets: Array) -> Array:
        return outputs - targets

    def curvature(self, outputs: Floats, targets: Floats) -> tuple[Floats, None]:
        return np.ones_like(outputs), None

    def best_constant(self, targets: Floats, weights: Floats) -> Floats:
        return np.einsum("i,ij->j", weights, targets) / weights.sum()

    def to_measure(self, mean_deviance: Any) -> Any:
        return mean_deviance**0.5


@dataclass(frozen=True)
class Categorical(Likelihood):
    """``d = −2 log p(target)``. Two classes share one output, the logit of the second."""

    n_classes: int
    name = "log_loss"
    measure = "log_loss"
    has_classes = True

    def n_outputs(self, targets: Floats) -> int:
        return 1 if self.n_classes == 2 else self.n_classes

    def deviance(self, outputs: Array, targets: Array) -> Array:
        xp = outputs.__array_namespace__()
        if self.n_classes == 2:
            against = (outputs * (1 - 2 * targets))[..., 0]
            return 2 * (xp.maximum(against, 0) + xp.log1p(xp.exp(-abs(against))))
        shifted = outputs - outputs.max(axis=-1, keepdims=True)
        chosen = (shifted * self._indicators(targets)).sum(axis=-1)
        return 2 * (xp.log(xp.exp(shifted).sum(axis=-1)) - chosen)

    def slope(self, outputs: Array, targets: Array) -> Array:
        return self._means(outputs) - self._indicators(targets)

    def deviance_and_slope(self, outputs: Floats, targets: Floats) -> tuple[Floats, Floats]:
        if self.n_classes == 2:
            signs = 1 - 2 * targets
            against = outputs * signs
            odds = np.exp(np.maximum(-np.abs(against), _LEAST_LOGIT))
            halves = np.maximum(against, 0) + np.log1p(odds)
            return 2 * halves[:, 0], signs * np.maximum(odds, against > 0) / (1 + odds)
        given = np.arange(len(targets)), targets[:, 0].astype(int)
        slope = outputs - outputs.max(axis=1, keepdims=True)
        chosen = slope[given]
        # Smaller probabilities would be subnormal in float32, where arithmetic is slow.
        sums = np.exp(np.maximum(slope, _LEAST_LOGIT, out=slope), out=slope).sum(axis=1)
        slope *= 1 / sums[:, None]
        slope[given] -= 1
        return 2 * (np.log(sums) - chosen), slope

    def curvature(self, outputs: Floats, targets: Floats) -> tuple[Floats, Floats | None]:
        if self.n_classes == 2:
            odds = np.exp(np.maximum(-np.abs(outputs), _LEAST_LOGIT))
            return odds / (1 + odds) ** 2, None
        means = outputs - outputs.max(axis=-1, keepdims=True)
        np.exp(np.maximum(means, _LEAST_LOGIT, out=means), out=means)
        means *= 1 / means.sum(axis=-1, keepdims=True)
        return means, means

    def best_constant(self, targets: Floats, weights: Floats) -> Floats:
        counts = np.bincount(targets[:, 0].astype(int), weights, self.n_classes)
        logits = np.log(np.maximum(counts, _ABSENT_CLASS * weights.mean()))
        return logits[1:] - logits[0] if self.n_classes == 2 else logits - logits.mean()

    def predictions(self, outputs: Floats) -> Floats:
        if self.n_classes == 2:
            return np.exp(-np.logaddexp(0, outputs * np.array([1.0, -1.0])))
        return self._means(outputs)

    def link(self, predictions: Floats) -> Floats:
        logs = np.log(np.maximum(predictions, TINY))
        return logs[..., 1:] - logs[..., :1] if self.n_classes == 2 else logs

    def errors(self, predictions: Floats, targets: Floats) -> Floats:
        if predictions.shape[-1] > 1:
            predictions = self.essentials(predictions, targets)[0]
        return -2 * np.log(np.maximum(predictions[..., 0], TINY))

    def essentials(self, predictions: Floats, targets: Floats) -> tuple[Floats, Floats]:
        given = predictions[..., np.arange(len(targets)), targets[:, 0].astype(int)]
        return given[..., None], targets

    def to_measure(self, mean_deviance: Any) -> Any:
        return mean_deviance / 2

    def scaling(self, targets: Floats, weights: Floats) -> TargetScaling:
        return TargetScaling()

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
