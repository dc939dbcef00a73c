"""Predictions and their intervals in a file's own units, for a model of values or of rates."""

from hooke._common import Floats
from hooke._statistics import TINY
from hooke.analysis._dataset import Dataset
from hooke.analysis._scores import COVERAGE
from hooke.model._fitted import FittedModel

_LEAST_OVERDISPERSION = 1e-6
"""At which the negative binomial is Poisson's distribution in all but name."""


def overdispersion(data: Dataset, rates: Floats) -> float | None:
    """The ``a`` in ``variance = mean + a·mean²``, by moments. None unless the target is a count."""
    counts, means = data.counts, rates * data.exposures
    if (counts < 0).any() or (counts % 1).any():
        return None
    weights = data.weights / data.exposures
    excess = weights @ ((counts - means) ** 2 - means) / (weights @ means**2 + TINY)
    return max(float(excess), _LEAST_OVERDISPERSION)


def predict_with_ends(
    model: FittedModel, values: Floats, exposures: Floats | None
) -> tuple[Floats, Floats | None]:
    """Predictions, which may be rates; and the first output's intervals, which are never of rates.

    A rate seen over a short exposure is far noisier than over a long one, so an interval for the
    rate would not fit each row. A count's comes from its own distribution.
    """
    excess = model.origin and model.origin.overdispersion
    if exposures is not None and excess:
        from scipy.stats import nbinom

        rates = model.predict(values)
        means = rates.clip(0) * exposures[:, None]
        levels = [(1 - COVERAGE) / 2, (1 + COVERAGE) / 2]
        return rates, nbinom.ppf(levels, 1 / excess, 1 / (1 + excess * means))
    if not model.intervals:
        return model.predict(values), None
    predictions, ends = model.predict_with_interval(values, COVERAGE)
    return predictions, ends[:, 0] * (1 if exposures is None else exposures[:, None])
