"""Prediction intervals: a scale for each row, times quantiles of the scaled held-out residuals."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from hooke._common import Floats
from hooke.model._noise import Noise

DEFAULT_LEVEL = 0.9
LOGIT_STEP = math.log(0.95 / 0.05) / 12
"""Between the probabilities whose quantiles are kept, so that 5% and 95% are among them."""
NO_INTERVALS = (
    "This model has no prediction intervals: they are calibrated on held-out rows, and a fit "
    "with one given gamma or a budget holds none out. Use gamma='auto', or give the strength as "
    "a list, such as gamma=[1.0], which validates it."
)


def check_level(level: object) -> None:
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.9 for 90%; got {level!r}.")


@dataclass(frozen=True, eq=False)
class Intervals:
    """``prediction + scale · quantile``, within the target's bounds."""

    noise: Noise
    quantiles: Floats
    """Of ``residual / scale``, with shape (outputs, knots, probabilities). The knots are the
    noise model's, and the probabilities' logits are `LOGIT_STEP` apart with the median in the
    middle."""
    low: Floats
    high: Floats
    """Each output's natural bounds, which may be infinite."""
    for_totals: Intervals | None = None
    """For ``rate × exposure``, where the rows' weights may have been exposures."""

    def ends(self, level: float) -> Floats:
        """The two quantiles for a level, of shape (outputs, knots, 2)."""
        middle = self.quantiles.shape[-1] // 2
        steps = 2 * math.atanh(level) / LOGIT_STEP
        # Past the last kept quantile the tails are taken to be exponential.
        inner, outer = (int(steps), int(steps) + 1) if steps < middle else (0, middle)
        near, far = (self.quantiles[..., [middle - k, middle + k]] for k in (inner, outer))
        return near + (far - near) * ((steps - inner) / (outer - inner))

    def around(
        self, values: Any, predictions: Floats, disagreement: Floats, level: float
    ) -> Floats:
        """Of shape (rows, outputs, 2)."""
        centers, ends = predictions.clip(self.low, self.high), self.ends(level)
        ramps = self.noise.prediction_terms.ramps(centers)
        offsets = (ends[:, :1] + ramps @ (ends[:, 1:] - ends[:, :-1])).transpose(1, 0, 2)
        scale = self.noise.scale(values, centers, disagreement)
        unbounded = centers[..., None] + scale[..., None] * offsets
        return unbounded.clip(self.low[:, None], self.high[:, None])


@dataclass(frozen=True)
class FixedWidth:
    """The one 90% interval that ``hooke fit`` stored in a file of format 1."""

    half_width: float
    for_totals = None

    def ends(self, level: float) -> Floats:
        if not math.isclose(level, DEFAULT_LEVEL):
            raise ValueError(
                f"This model's file has format 1, which holds one width for 90% intervals and "
                f"nothing for level={level:g}. Fit the model again to get every level."
            )
        return np.array([-self.half_width, self.half_width])

    def around(
        self, values: Any, predictions: Floats, disagreement: Floats, level: float
    ) -> Floats:
        return predictions[..., None] + self.ends(level)
