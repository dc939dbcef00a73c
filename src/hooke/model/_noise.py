"""How large a row's error is expected to be: a log-linear model of the held-out residuals' size."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hooke._common import Floats, Indices


class ColumnTerms(NamedTuple):
    """What the noise model reads of the user's columns: ramps of numbers, then indicators."""

    ramp_columns: Indices
    start: Floats
    stop: Floats
    fill: Floats
    """What each ramp reads in place of a missing value."""
    level_columns: Indices
    levels: Floats
    """The value that each indicator looks for. NaN looks for a missing value."""

    @property
    def columns(self) -> Indices:
        return np.concatenate([self.ramp_columns, self.level_columns])

    def of_cells(self, cells: Any) -> Floats:
        """Of shape (rows, terms), from the values in `columns`."""
        cells = cells.toarray() if sparse.issparse(cells) else cells
        numbers, labels = cells[:, : len(self.start)], cells[:, len(self.start) :]
        ramps = ramp(np.where(np.isnan(numbers), self.fill, numbers), self.start, self.stop)
        matches = (labels == self.levels) | (np.isnan(labels) & np.isnan(self.levels))
        return np.concatenate([ramps, matches], axis=1)


class PredictionTerms(NamedTuple):
    """What the noise model reads of the prediction. Every array has one row for each output."""

    knots: Floats
    """Increasing predictions, with a ramp between each two."""
    floor: Floats
    """Noise may grow as a power of the prediction's height above this; infinite if it may not."""
    offsets: Floats
    """Added to that height and to the members' disagreement, so that both have logarithms."""

    def ramps(self, predictions: Floats) -> Floats:
        """Of shape (outputs, rows, knots − 1)."""
        return ramp(predictions.T[:, None], self.knots[:, :-1, None], self.knots[:, 1:, None]).mT

    def logs(self, predictions: Floats, disagreement: Floats) -> Floats:
        """Of shape (outputs, rows, 2). Unlike ramps, they go on growing past the held-out rows."""
        heights = np.maximum(predictions - self.floor, 0)
        return np.log(np.stack([heights, disagreement]).T + self.offsets[:, None])


@dataclass(frozen=True, eq=False)
class Noise:
    """``scale = exp(bias + terms @ weights)`` for each output."""

    prediction_terms: PredictionTerms
    column_terms: ColumnTerms
    weights: Floats
    """Shape (outputs, terms): the two logs, the prediction's ramps, then the columns' terms."""
    bias: Floats

    def scale(self, values: Any, predictions: Floats, disagreement: Floats) -> Floats:
        """Of shape (rows, outputs)."""
        own = self.prediction_terms
        parts = [own.logs(predictions, disagreement), own.ramps(predictions)]
        terms = np.concatenate(parts, axis=-1)
        count = terms.shape[-1]
        by_prediction, by_column = self.weights[:, :count], self.weights[:, count:]
        logs = (terms @ by_prediction[..., None])[..., 0].T + self.bias
        if by_column.size:
            logs += self.column_terms.of_cells(values[:, self.column_terms.columns]) @ by_column.T
        return np.exp(logs)


def ramp(values: Floats, start: Floats, stop: Floats) -> Floats:
    rise = (values - start) / (stop - start)
    return rise.clip(0, 1, out=rise)


def disagreement(members: Sequence[tuple[float, Floats]]) -> Floats:
    """The standard deviation among members, from each one's share and predictions."""
    mean = sum(share * predictions for share, predictions in members)
    variance: Any = sum(share * (predictions - mean) ** 2 for share, predictions in members)
    return np.sqrt(variance)
