"""Predictions beside the truth: the error's name, calibration, and mistakes between classes."""

from typing import Any, NamedTuple

import numpy as np

from hooke._common import Floats, Indices
from hooke._likelihoods import Likelihood
from hooke._statistics import quantiles

_ROWS_PER_BIN = 20
_FEWEST_BINS = 3
_MEASURE_NAMES = {
    "rmse": "RMSE",
    "log_loss": "log-loss",
    "huber_loss": "Huber loss",
    "pinball_loss": "pinball loss",
}


class Bin(NamedTuple):
    """Rows with similar predictions: their mean prediction and their mean outcome."""

    predicted: float
    actual: float
    standard_error: float
    """Of the gap between the two."""
    rows: Indices


class Mistake(NamedTuple):
    actual: Any
    predicted: Any
    weight: float
    """The rows that it was made on, counted by their weights."""
    share: float
    """Of the rows of the actual class."""


def measure_name(likelihood: Likelihood) -> str:
    """Of the figure that `Likelihood.to_measure` gives."""
    return _MEASURE_NAMES.get(likelihood.measure, f"{likelihood.name.capitalize()} deviance")


def calibration_bins(
    actual: Floats, predicted: Floats, weights: Floats, most: int = 10
) -> list[Bin]:
    """Of about equal weight, from low predictions to high. Equal predictions share a bin."""
    count = min(max(len(actual) // _ROWS_PER_BIN, _FEWEST_BINS), most)
    places = np.searchsorted(quantiles(predicted, np.arange(1, count) / count, weights), predicted)
    bins = []
    for place in np.unique(places[weights > 0]):
        rows = np.flatnonzero(places == place)
        shares = weights[rows] / weights[rows].sum()
        spread = np.linalg.norm(shares * (actual[rows] - predicted[rows]))
        means = float(shares @ predicted[rows]), float(shares @ actual[rows])
        bins.append(Bin(*means, float(spread), rows))
    return bins


def mistakes(actual: Any, predicted: Any, weights: Floats) -> list[Mistake]:
    """Each pair of classes that was confused, the commonest first."""
    classes, codes = np.unique(np.append(actual, predicted), return_inverse=True)
    truth, said = codes.reshape(2, -1)
    is_wrong = (truth != said) & (weights > 0)
    pairs, pair = np.unique((truth * len(classes) + said)[is_wrong], return_inverse=True)
    totals, sizes = np.bincount(pair, weights[is_wrong]), np.bincount(truth, weights)
    labels, (rows, columns) = classes.tolist(), np.divmod(pairs, len(classes))
    return [
        Mistake(labels[rows[k]], labels[columns[k]], float(totals[k]), totals[k] / sizes[rows[k]])
        for k in np.argsort(-totals, kind="stable")
    ]
