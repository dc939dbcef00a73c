"""Likelihoods for counts, costs, outliers and quantiles, and the names that ``loss=`` takes."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal, Self

import numpy as np

from hooke._common import Array, Floats, Mask, check_choice, check_number
from hooke._likelihoods import Likelihood, SquaredError, TargetScaling
from hooke._statistics import TINY, quantiles

LossName = Literal["squared_error", "huber", "poisson", "gamma", "tweedie", "quantile"]

_LARGEST_LOG = {4: 40.0, 8: 300.0}
"""By the bytes of a float: outputs are cut off here, so that `exp` and its square stay finite."""
_LEAST_MEAN = 1e-12
"""What a target of nothing but zeros is taken to average."""
_HUBER_SIGMAS = 1.345
"""The threshold that keeps 95% of least squares' efficiency under Gaussian noise (Huber, 1964)."""
_MEDIAN_IN_SIGMAS = 0.6745
_TAIL = 0.02
"""The share of targets on each side that must not set a robust loss's scale."""


def _exp(logs: Array) -> Array:
    xp = logs.__array_namespace__()
    return xp.exp(xp.minimum(logs, _LARGEST_LOG[logs.dtype.itemsize]))


@dataclass(frozen=True)
class Tweedie(Likelihood):
    """The Tweedie deviance with a log link, for a target whose variance grows as ``mean**power``.

    Parameters
    ----------
    power : float
        1 is Poisson, for counts. 2 is Gamma, for positive amounts. Those between suit costs that
        are often exactly zero.

    Examples
    --------
    >>> from hooke import LinearRegressor
    >>> model = LinearRegressor(gamma=0.0, loss=Tweedie(1.5)).fit([[0], [0], [1]], [0, 4, 6])
    >>> np.exp(model.coef_).round(3)  # the ratio of the two means
    array([3.])
    """

    power: float = 1.5
    has_log_link = True

    @property
    def name(self) -> str:  # type: ignore[override]
        return {1.0: "poisson", 2.0: "gamma"}.get(self.power, "tweedie")

    @property
    def requirement(self) -> str:  # type: ignore[override]
        return "zero or more" if self.power < 2 else "above zero"

    def accepts(self, targets: Floats) -> Mask:
        return targets >= 0 if self.power < 2 else targets > 0

    def deviance(self, outputs: Array, targets: Array) -> Array:
        return self.deviance_and_slope(outputs, targets)[0]

    def slope(self, outputs: Array, targets: Array) -> Array:
        # With no branch on the power, which a network's compiled program takes as a variable.
        return _exp((2 - self.power) * outputs) - targets * _exp((1 - self.power) * outputs)

    def _sides(self, outputs: Floats, targets: Floats) -> tuple[Any, Floats]:
        """The two terms of `slope`, with no needless exponential."""
        p = self.power
        expected = 1.0 if p == 2 else _exp((2 - p) * outputs)
        return expected, targets if p == 1 else targets * _exp((1 - p) * outputs)

    def deviance_and_slope(self, outputs: Floats, targets: Floats) -> tuple[Floats, Floats]:
        p, (expected, seen) = self.power, self._sides(outputs, targets)
        if p in (1, 2):
            log_ratio = outputs - np.log(np.maximum(targets, TINY))
            halves = expected - seen * (1 + log_ratio) if p == 1 else log_ratio + seen - 1
        else:
            halves = expected / (2 - p) - seen / (1 - p) + targets ** (2 - p) / ((1 - p) * (2 - p))
        return 2 * halves.sum(axis=-1), expected - seen

    def curvature(self, outputs: Floats, targets: Floats) -> tuple[Floats, None]:
        p, (expected, seen) = self.power, self._sides(outputs, targets)
        if p > 2:  # the true curvature can be negative there
            return expected, None
        return (2 - p) * expected + (p - 1) * seen, None

    def best_constant(self, targets: Floats, weights: Floats) -> Floats:
        means = SquaredError().best_constant(targets, weights)
        return np.log(np.where(means > 0, means, _LEAST_MEAN))

    def predictions(self, outputs: Floats) -> Floats:
        return _exp(outputs)

    def link(self, predictions: Floats) -> Floats:
        return np.log(np.maximum(predictions, TINY))

    def scaling(self, targets: Floats, weights: Floats) -> TargetScaling:
        return TargetScaling(float(self.best_constant(targets, weights).max()), 1.0)

    def scaled_targets(self, targets: Floats, scaling: TargetScaling) -> Floats:
        return targets / np.exp(scaling.center)

    def deviance_unit(self, scaling: TargetScaling) -> float:
        return float(np.exp((2 - self.power) * np.max(scaling.center)))

    def scaled_parameters(self, scaling: TargetScaling) -> dict[str, float]:
        return {"power": self.power}

    def stretched(self, scaling: TargetScaling, factors: Floats) -> TargetScaling:
        return TargetScaling(scaling.center + np.log(factors), scaling.scale)


class _Robust(Likelihood):
    def scaling(self, targets: Floats, weights: Floats) -> TargetScaling:
        low, high = quantiles(targets, [_TAIL, 1 - _TAIL], weights)
        return super().scaling(targets.clip(low, high) if (low < high).all() else targets, weights)


@dataclass(frozen=True)
class Huber(_Robust):
    """``d = r²`` for a residual r up to `delta`, and ``2·delta·|r| − delta²`` beyond.

    Parameters
    ----------
    delta : float, optional
        In the target's units. By default 1.345 robust standard deviations of a first linear
        fit's residuals; the fitted model's ``loss_`` holds it.

    Examples
    --------
    >>> from hooke import LinearRegressor
    >>> X, y = [[0], [1], [2], [3], [4]], [0, 1, 200, 3, 4]
    >>> LinearRegressor(gamma=0.0, loss=Huber(0.1)).fit(X, y).predict([[2]]).round(1)
    array([2.])
    """

    delta: Any = None
    name = "huber"
    measure = "huber_loss"

    @property
    def is_complete(self) -> bool:
        return self.delta is not None

    def completed(self, residuals: Floats, weights: Floats) -> Self:
        sizes = np.abs(residuals - quantiles(residuals, 0.5, weights))
        sigma = float(quantiles(sizes, 0.5, weights).mean()) / _MEDIAN_IN_SIGMAS
        return replace(self, delta=_HUBER_SIGMAS * (sigma or float(sizes.mean()) or 1.0))

    def deviance(self, outputs: Array, targets: Array) -> Array:
        pull = self.slope(outputs, targets)
        return (pull * (2 * (outputs - targets) - pull)).sum(axis=-1)

    def slope(self, outputs: Array, targets: Array) -> Array:
        return (outputs - targets).clip(-self.delta, self.delta)

    def curvature(self, outputs: Floats, targets: Floats) -> tuple[Floats, None]:
        return (np.abs(outputs - targets) <= self.delta).astype(float), None

    def safe_curvature(self, outputs: Floats, targets: Floats) -> Floats:
        return self.delta / np.maximum(np.abs(outputs - targets), self.delta)

    def best_constant(self, targets: Floats, weights: Floats) -> Floats:
        from scipy.optimize import brentq

        def best(column: Floats) -> float:
            low, high = column.min() - self.delta, column.max() + self.delta
            return brentq(
                lambda c: weights @ self.slope(c, column), low, high, xtol=TINY, disp=False
            )

        return np.array([best(column) for column in targets.T.astype(float)])

    def to_measure(self, mean_deviance: Any) -> Any:
        return mean_deviance / 2

    def scaled_parameters(self, scaling: TargetScaling) -> dict[str, float]:
        return {"delta": self.delta / float(np.mean(scaling.scale))}


@dataclass(frozen=True)
class Quantile(_Robust):
    """Twice the pinball loss, so that at the median ``d`` is the absolute error.

    Parameters
    ----------
    level : float
        The share of targets that should fall below the prediction, between 0 and 1.

    Examples
    --------
    >>> Quantile(0.9).deviance(np.array([[0.0], [2.0]]), np.array([[1.0], [1.0]])).round(1)
    array([1.8, 0.2])
    """

    level: float = 0.5
    name = "quantile"
    measure = "pinball_loss"

    @property
    def kink(self) -> tuple[float, float]:
        return -self.level, 1 - self.level

    def deviance(self, outputs: Array, targets: Array) -> Array:
        return 2 * (self.slope(outputs, targets) * (outputs - targets)).sum(axis=-1)

    def slope(self, outputs: Array, targets: Array) -> Array:
        return (outputs > targets).astype(outputs.dtype) - self.level

    def curvature(self, outputs: Floats, targets: Floats) -> tuple[Floats, None]:
        """There is none row by row; this is its mean under Laplace noise of the residuals' size."""
        sizes = np.abs(outputs - targets)
        largest = np.quantile(sizes, 1 - _TAIL, axis=0, method="lower")
        size = np.minimum(sizes, np.where(largest > 0, largest, np.inf)).mean(axis=0) + TINY
        return np.ones_like(outputs) / (2 * size), None

    def best_constant(self, targets: Floats, weights: Floats) -> Floats:
        return quantiles(targets, self.level, weights)

    def to_measure(self, mean_deviance: Any) -> Any:
        return mean_deviance / 2

    def deviance_unit(self, scaling: TargetScaling) -> float:
        return float(scaling.scale)

    def scaled_parameters(self, scaling: TargetScaling) -> dict[str, float]:
        return {"level": self.level}


NAMED: dict[str, Likelihood] = {
    "squared_error": SquaredError(),
    "huber": Huber(),
    "poisson": Tweedie(1.0),
    "gamma": Tweedie(2.0),
    "tweedie": Tweedie(),
    "quantile": Quantile(),
}


def as_likelihood(loss: str | Likelihood) -> Likelihood:
    """The checked likelihood that a name or an object stands for."""
    if not isinstance(loss, Likelihood):
        check_choice("loss, unless it is a Tweedie, Quantile or Huber object,", loss, NAMED)
        return NAMED[loss]
    match loss:
        case Tweedie(power) if not (isinstance(power, Real) and 1 <= power < np.inf):
            raise ValueError(
                f"Tweedie's power must be 1 or more; got {power!r}. For 0, use 'squared_error'."
            )
        case Quantile(level) if not (isinstance(level, Real) and 0 < level < 1):
            raise ValueError(f"Quantile's level must lie between 0 and 1; got {level!r}.")
        case Huber(delta) if delta is not None:
            check_number("Huber's delta", delta, positive=True)
    return loss
