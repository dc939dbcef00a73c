"""Test errors, with intervals."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from hooke._common import Floats, Indices, Mask, lazy
from hooke._diagnostics import measure_name
from hooke._likelihoods import Likelihood, SquaredError
from hooke._losses import Quantile
from hooke._statistics import TINY
from hooke.analysis._dataset import Dataset
from hooke.model._fitted import FittedModel
from hooke.tables._targets import class_numbers

COVERAGE = 0.9
"""The share of new targets that a prediction interval is made to hold."""
_SHARES = ("accuracy", "precision", "recall", "coverage", "below")
_NAMES = {"rmse": "RMSE", "auc": "AUC", "below": "share below"}
_LARGE_UNITS = ((1e12, "trillion"), (1e9, "billion"), (1e6, "million"))
_Z = 1.96
_LEAST_PROBABILITY = 1e-15
_RARE = 1 / 3


class Estimate(NamedTuple):
    """A value and its 95% interval."""

    value: float
    low: float
    high: float


Scores = dict[str, Estimate]
"""By the names that ``--json`` uses. The loss's own measure comes first."""
UNDEFINED = Estimate(0.0, 0.0, 1.0)
"""A share of no rows, such as the precision of a class that is never predicted."""


@dataclass(frozen=True, eq=False)
class Predictions:
    """What a model said about some rows, beside the truth. With exposures, both are rates."""

    actual: Any
    predicted: Floats
    """Values, or a row of probabilities for each of `classes`."""
    weights: Floats
    clusters: Indices
    """Rows of one cluster are not independent."""
    lines: Indices
    likelihood: Likelihood
    exposures: Floats | None = None
    ends: Floats | None = None
    """The prediction intervals of `counts`."""
    classes: Any = None
    positive: int | None = None
    """Of two classes, the one that precision and recall are about."""

    @lazy
    def scores(self) -> Scores:
        if self.classes is not None:
            return self._class_scores()
        scores = {self.likelihood.measure: self._error(self.likelihood)}
        if isinstance(self.likelihood, Quantile):
            scores["below"] = self.share(self.actual <= self.predicted)
        return scores | ({} if "rmse" in scores else {"rmse": self.counts._error(SquaredError())})

    @lazy
    def counts(self) -> Predictions:
        """In the file's own units: rates times exposures."""
        if (exposures := self.exposures) is None:
            return self
        # The rounding undoes that of the division, so that a count is whole again.
        actual, predicted = (self.actual * exposures).round(9), self.predicted * exposures
        weights = self.weights / exposures
        return replace(self, actual=actual, predicted=predicted, weights=weights, exposures=None)

    @lazy
    def is_covered(self) -> Mask:
        low, high = np.asarray(self.ends).T
        return (low <= self.counts.actual) & (self.counts.actual <= high)

    @lazy
    def coverage(self) -> Estimate | None:
        return None if self.ends is None else self.counts.share(self.is_covered)

    @lazy
    def truth(self) -> Indices:
        """Each row's position in `classes`, or −1."""
        return class_numbers(self.actual, self.classes)

    @lazy
    def said(self) -> Indices:
        return self.predicted.argmax(axis=1)

    def row_errors(self, likelihood: Likelihood) -> Floats:
        return likelihood.errors(self.predicted[:, None], self.actual[:, None]).clip(0)

    def _error(self, likelihood: Likelihood) -> Estimate:
        mean = self._positive_mean(self.row_errors(likelihood))
        return Estimate(*map(likelihood.to_measure, mean))

    def _class_scores(self) -> Scores:
        """Among many classes, AUC, precision and recall are plain means over those present."""
        truth, said = self.truth, self.said
        given = self.predicted[np.arange(len(truth)), truth] * (truth >= 0)
        scores = {
            "log_loss": self._positive_mean(-np.log(np.maximum(given, _LEAST_PROBABILITY))),
            "accuracy": self.share(said == truth),
        }
        present = np.unique(truth[truth >= 0])
        judged = present if self.positive is None else [self.positive]
        if len(present) > 1:
            scores["auc"] = self._mean_share(self._auc(k) for k in judged)
        for name, among in (("precision", said), ("recall", truth)):
            scores[name] = self._mean_share(self._ratio(said == truth, among == k) for k in judged)
        return scores

    def share(self, holds: Mask) -> Estimate:
        return self._mean_share([self._ratio(holds, np.ones(len(holds), bool))])

    def _ratio(self, values: Floats, among: Mask) -> tuple[float, Floats, Mask]:
        """A mean over some rows, each row's influence on it, and those rows."""
        shares = self.weights * among / (self.weights @ among + TINY)
        mean = float(shares @ values)
        return mean, shares * (values - mean), among

    def _auc(self, k: int) -> tuple[float, Floats, Mask]:
        """As `_ratio`, by DeLong's method: each row's place among the other side's rows."""
        is_own, (_, ranks) = self.truth == k, np.unique(self.predicted[:, k], return_inverse=True)

        def share_below(side: Mask) -> Floats:
            tied = np.bincount(ranks, self.weights * side)
            return ((np.cumsum(tied) - tied / 2) / tied.sum())[ranks]

        auc, own, _ = self._ratio(share_below(~is_own), is_own)
        return auc, own + self._ratio(1 - share_below(is_own), ~is_own)[1], is_own

    def _mean_share(self, ratios: Iterable[tuple[float, Floats, Mask]]) -> Estimate:
        """With Wilson's interval, for as many independent rows as the spread suggests."""
        means, influences, is_used = [], 0 * self.weights, np.zeros(len(self.weights), bool)
        for own_mean, own_influences, among in ratios:
            means.append(own_mean)
            influences, is_used = influences + own_influences, is_used | among
        if not is_used.any():
            return UNDEFINED
        mean, spread = min(float(np.mean(means)), 1.0), self._spread(influences / len(means))
        n = mean * (1 - mean) / spread**2 if spread > 1e-9 else self._count(is_used)
        middle = (mean + _Z**2 / (2 * n)) / (1 + _Z**2 / n)
        half = _Z * np.sqrt(mean * (1 - mean) / n + _Z**2 / (4 * n * n)) / (1 + _Z**2 / n)
        return Estimate(mean, float(max(middle - half, 0)), float(min(middle + half, 1)))

    @lazy
    def _cluster_numbers(self) -> Indices:
        """One cluster alone would show no spread, so then each row is its own."""
        _, numbers = np.unique(self.clusters, return_inverse=True)
        return numbers if numbers.any() else np.arange(len(numbers))

    def _count(self, rows: Any) -> int:
        return int(np.count_nonzero(np.bincount(self._cluster_numbers[rows])))

    def _spread(self, influences: Floats) -> float:
        sums = np.bincount(self._cluster_numbers, influences)
        return float(np.sqrt(sums @ sums * len(sums) / max(len(sums) - 1, 1)))

    def _positive_mean(self, values: Floats) -> Estimate:
        """Errors are skewed, so the interval is symmetric on a logarithmic scale."""
        from scipy.special import stdtrit

        mean, influences, rows = self._ratio(values, np.ones(len(values), bool))
        reach = stdtrit(max(self._count(rows) - 1, 1), 0.975) * self._spread(influences)
        factor = float(np.exp(reach / mean)) if mean else 1.0
        return Estimate(mean, mean / factor, mean * factor)


def predict_with_ends(
    model: FittedModel, values: Floats, exposures: Floats | None
) -> tuple[Floats, Floats | None]:
    """Predictions and their intervals. With exposures: rates, and the intervals of counts."""
    if not model.intervals:
        return model.predict(values), None
    if exposures is None:
        predictions, ends = model.predict_with_interval(values, COVERAGE)
        return predictions, ends[:, 0]
    # A row whose exposure is zero or missing still has a rate.
    usable = np.where(exposures > 0, exposures, 1.0)
    counts, ends = model.predict_with_interval(values, COVERAGE, exposure=usable)
    return counts / usable[:, None], ends[:, 0] * (exposures / usable)[:, None]


def predictions_for(
    model: FittedModel,
    values: Floats,
    rows: Dataset,
    clusters: Indices,
    classes: Any,
    positive: int | None,
) -> Predictions:
    """`values` are the encoded inputs of `rows`. The model may lack some of the `classes`."""
    found, ends = predict_with_ends(model, values, rows.exposures)
    if classes is not None:
        predicted = np.zeros((len(rows), len(classes)))
        predicted[:, class_numbers(model.classes, classes)] = found
    elif found.shape[1] > 1:
        raise ValueError("This model has several outputs; score it from Python.")
    else:
        predicted = found[:, 0]
    about = rows.weights, clusters, rows.lines, model.likelihood, rows.exposures
    return Predictions(rows.y, predicted, *about, ends, classes, positive)


def positive_class(labels: Any, weights: Floats, classes: Any) -> int | None:
    """The second of two classes, such as 1 or "yes", unless the first is the rare one."""
    if classes is None or len(classes) != 2:
        return None
    return int(np.average(class_numbers(labels, classes) == 0, weights=weights) >= _RARE)


def join(parts: list[Predictions], likelihood: Likelihood) -> Predictions:
    names = ("actual", "predicted", "weights", "clusters", "lines", "exposures", "ends")
    columns = {name: [getattr(part, name) for part in parts] for name in names}
    joined: dict[str, Any] = {
        name: None if any(part is None for part in own) else np.concatenate(own)
        for name, own in columns.items()
    }
    return replace(parts[0], likelihood=likelihood, **joined)


def score_name(measure: str, likelihood: Likelihood) -> str:
    is_own = measure == likelihood.measure
    return measure_name(likelihood) if is_own else _NAMES.get(measure, measure)


def number(value: float, digits: int = 3) -> str:
    """With at least `digits` significant digits, and short enough for a table on a phone.

    >>> [number(value) for value in (0.99996, -34567.8, 12_345_678, 3e-7)]
    ['1.00', '-34,568', '12.3 million', '3e-07']
    """
    size = float(f"{abs(value):.{digits}g}")
    if not 1e-4 <= size < 1e15:
        return f"{value:.{digits}g}"
    for unit, word in _LARGE_UNITS:
        if size >= unit:
            return f"{number(value / unit, digits)} {word}"
    return f"{value:,.{max(digits - 1 - math.floor(math.log10(size)), 0)}f}"


def score_text(measure: str, value: float) -> str:
    if measure == "auc":
        return f"{value:.3f}"
    return f"{value:.1%}" if measure in _SHARES else number(value)


def with_interval(measure: str, estimate: Estimate | None) -> tuple[str, str]:
    if estimate is None or estimate == UNDEFINED:
        return "–", "undefined"
    value, low, high = (score_text(measure, own) for own in estimate)
    return value, f"{low} to {high}"


def flatten(scores: Scores) -> dict[str, Any]:
    """For JSON: each value under its name, and its interval beside it."""
    values: dict[str, Any] = {name: estimate.value for name, estimate in scores.items()}
    return values | {f"{name}_interval": list(estimate[1:]) for name, estimate in scores.items()}
