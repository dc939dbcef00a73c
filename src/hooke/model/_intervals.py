"""Prediction intervals, calibrated on held-out predictions."""

from dataclasses import dataclass

import numpy as np

from hooke._common import Floats
from hooke._statistics import quantiles

_LEVELS = np.linspace(0, 1, 201)


@dataclass(frozen=True, eq=False)
class Intervals:
    """The quantiles of the held-out residuals."""

    levels: Floats
    residuals: Floats
    """Shape (levels, outputs)."""

    @classmethod
    def fit(cls, predictions: Floats, targets: Floats, weights: Floats) -> "Intervals":
        return cls(_LEVELS, quantiles(targets - predictions, _LEVELS, weights))

    def around(self, predictions: Floats, level: float) -> Floats:
        """Of shape (rows, outputs, 2)."""
        ends = [(1 - level) / 2, (1 + level) / 2]
        offsets = [np.interp(ends, self.levels, column) for column in self.residuals.T]
        return predictions[:, :, None] + np.array(offsets)
