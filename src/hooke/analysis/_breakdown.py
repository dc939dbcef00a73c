"""The test rows in more detail than one score: calibration, thresholds and mistakes."""

from typing import Any, NamedTuple

import numpy as np

from hooke._common import Floats
from hooke._diagnostics import Bin, Mistake, calibration_bins, mistakes
from hooke.analysis._scores import Predictions, flatten

_LADDER = np.array([0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9])
_RUNGS_UNDER_HALF = 3
_SURE = (0.0, 0.5, 0.7, 0.9, 0.99)
_MOST_MISTAKES = 10


class Threshold(NamedTuple):
    """What comes of acting only on rows whose probability is at least `threshold`.

    That is the positive class's probability, or among many classes the likeliest one's.
    """

    threshold: float
    flagged: float
    """The share of all rows."""
    precision: float | None
    recall: float | None


def outcomes(tested: Predictions) -> tuple[Floats, Floats]:
    """What happened and what was predicted, as one number each for every row."""
    if tested.classes is None:
        return tested.actual, tested.predicted
    if tested.positive is None:
        return (tested.said == tested.truth) * 1.0, tested.predicted.max(axis=1)
    return (tested.truth == tested.positive) * 1.0, tested.predicted[:, tested.positive]


def calibration(tested: Predictions, most: int = 10) -> list[Bin]:
    return calibration_bins(*outcomes(tested), tested.weights, most)


def thresholds(tested: Predictions) -> list[Threshold]:
    """For a rare class they reach down to its share of the rows."""
    happened, probabilities = outcomes(tested)
    shares, levels = tested.weights / tested.weights.sum(), list(_SURE)
    base_rate = shares @ happened
    if tested.positive is not None:
        first = max(int(np.searchsorted(_LADDER, min(base_rate, 0.1), "right")) - 1, 0)
        lower = _LADDER[first:][_LADDER[first:] < 0.5]
        step = -(-len(lower) // (_RUNGS_UNDER_HALF + 1))
        levels = [*lower[::step].tolist(), *_LADDER[_LADDER >= 0.5].tolist()]
    found = []
    for level in levels:
        own = shares * (probabilities >= level)
        flagged, hits = float(own.sum()), float(own @ happened)
        recall = hits / base_rate if base_rate and tested.positive is not None else None
        if flagged or level == 0.5:
            found.append(Threshold(level, flagged, hits / flagged if flagged else None, recall))
    return found


def threshold_table(tested: Predictions) -> list[list[str]]:
    """As text, with a heading."""
    has_two = tested.positive is not None
    heading = ["threshold", "rows flagged", "precision", "recall"]
    rows = [heading if has_two else ["at least this sure", "rows", "accuracy"]]
    for level, *shares in thresholds(tested):
        cells = ["–" if share is None else f"{share:.1%}" for share in shares]
        rows.append([f"{level:g}", *cells][: len(rows[0])])
    return rows


def labels(tested: Predictions) -> tuple[Any, Any]:
    """The actual and the predicted classes as text, spelt as the model spells them."""
    names = tested.classes.astype(str)
    actual = np.where(tested.truth < 0, tested.actual.astype(str), names[tested.truth])
    return actual, names[tested.said]


def commonest_mistakes(tested: Predictions) -> list[Mistake]:
    return mistakes(*labels(tested), tested.weights)[:_MOST_MISTAKES]


def totals(tested: Predictions) -> tuple[float, float]:
    """With exposures, the actual and the predicted count over all rows."""
    return float(tested.weights @ tested.actual), float(tested.weights @ tested.predicted)


def as_json(tested: Predictions) -> dict[str, Any]:
    """What ``fit --json`` and ``evaluate --json`` both say of the rows that they scored."""
    found = {"rows": len(tested.weights)} | flatten(tested.scores)
    if tested.coverage:
        found |= flatten({"coverage": tested.coverage})
    if tested.exposures is not None:
        found["actual_count"], found["predicted_count"] = totals(tested)
    if tested.classes is None:
        return found
    positive = None if tested.positive is None else tested.classes.tolist()[tested.positive]
    return found | {
        "auc": found.get("auc"),
        "positive_class": positive,
        "thresholds": [row._asdict() for row in thresholds(tested)],
        "calibration": [
            {"predicted": own.predicted, "actual": own.actual, "rows": len(own.rows)}
            for own in calibration(tested)
        ],
        "mistakes": [mistake._asdict() for mistake in commonest_mistakes(tested)],
    }
