"""Test errors, with intervals."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hooke._common import Floats, Indices
from hooke.tables._targets import class_numbers

MEASURES = {"rmse": "RMSE", "log_loss": "log-loss", "accuracy": "accuracy", "coverage": "coverage"}
_Z = 1.96
COVERAGE = 0.9
"""The share of new targets that a prediction interval is made to hold."""


class Estimate(NamedTuple):
    """A value and its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Predictions:
    """What a model said about some rows, beside the truth."""

    actual: Any
    predicted: Floats
    """Values, or a row of probabilities for each of `classes`."""
    weights: Floats
    clusters: Indices
    """Rows of one cluster are not independent."""
    classes: Any = None

    def scores(self) -> dict[str, Estimate]:
        """``rmse``, or ``log_loss`` and ``accuracy``."""
        if self.classes is None:
            squared = self._positive_mean((self.predicted - self.actual) ** 2)
            return {"rmse": Estimate(*(value**0.5 for value in squared))}
        truth = class_numbers(self.actual, self.classes)
        given = self.predicted[np.arange(len(truth)), truth] * (truth >= 0)
        return {
            "log_loss": self._positive_mean(-np.log(np.maximum(given, 1e-15))),
            "accuracy": self.share(self.predicted.argmax(axis=1) == truth),
        }

    def _mean(self, values: Floats) -> tuple[float, float, int]:
        shares = self.weights / self.weights.sum()
        mean = float(shares @ values)
        _, cluster = np.unique(self.clusters, return_inverse=True)
        sums = np.bincount(cluster, shares * (values - mean))
        if len(sums) < 2:
            sums = shares * (values - mean)
        return mean, float(np.sqrt(sums @ sums * len(sums) / max(len(sums) - 1, 1))), len(sums)

    def _positive_mean(self, values: Floats) -> Estimate:
        """Errors are skewed, so the interval is symmetric on a logarithmic scale."""
        from scipy.special import stdtrit

        mean, spread, count = self._mean(values)
        factor = float(np.exp(stdtrit(max(count - 1, 1), 0.975) * spread / mean)) if mean else 1.0
        return Estimate(mean, mean / factor, mean * factor)

    def share(self, holds: Any) -> Estimate:
        """With Wilson's interval, for as many independent rows as the spread suggests."""
        mean, spread, count = self._mean(holds.astype(float))
        n = mean * (1 - mean) / spread**2 if spread > 1e-9 else count
        middle = (mean + _Z**2 / (2 * n)) / (1 + _Z**2 / n)
        half = _Z * np.sqrt(max(mean * (1 - mean), 0) / n + _Z**2 / (4 * n * n)) / (1 + _Z**2 / n)
        return Estimate(mean, float(max(middle - half, 0)), float(min(middle + half, 1)))


def join(parts: list[Predictions]) -> Predictions:
    names = ("actual", "predicted", "weights", "clusters")
    actual, predicted, weights, clusters = (
        np.concatenate([getattr(p, n) for p in parts]) for n in names
    )
    return Predictions(actual, predicted, weights, clusters, parts[0].classes)


def number(value: float, digits: int = 3) -> str:
    if not 1e-4 <= abs(value) < 1e12:
        return f"{value:.{digits}g}"
    return f"{value:,.{max(digits - 1 - math.floor(math.log10(abs(value))), 0)}f}"


def with_interval(measure: str, estimate: Estimate) -> tuple[str, str]:
    is_share = measure in ("accuracy", "coverage")
    value, low, high = (f"{v:.1%}" if is_share else number(v) for v in estimate)
    return value, f"{low} to {high}"


def flatten(scores: dict[str, Estimate]) -> dict[str, Any]:
    """For JSON: each value under its name, and its interval beside it."""
    values: dict[str, Any] = {name: estimate.value for name, estimate in scores.items()}
    return values | {f"{name}_interval": list(estimate[1:]) for name, estimate in scores.items()}
