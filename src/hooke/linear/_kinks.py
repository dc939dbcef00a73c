"""Losses made of two straight lines, such as the quantile loss, by the method of multipliers.

Each round rounds off the kink and solves by Newton's method. The rows' slopes then shift the
targets for the next round, which removes the rounding's bias, so the limit is the exact minimum.
"""

from dataclasses import dataclass

import numpy as np

from hooke._common import Floats
from hooke._likelihoods import Likelihood
from hooke._statistics import TINY
from hooke.linear._design import Design, without_outliers
from hooke.linear._iterative import warn_of_limit
from hooke.linear._matrix import Matrix
from hooke.linear._newton import Newton
from hooke.linear._shrinkage import Shrinkage

_MOST_ROUNDS = 60
_FIRST_WIDTH = 0.3
"""Of the rounded part, as a share of the typical residual."""
_NARROWING = 4.0
_NARROWEST = 1e-6
"""Of the first width. Narrower ones would cost digits of the slopes."""
_NEGLIGIBLE = 1e-7
"""A relative duality gap this small that no longer falls is rounding error."""


@dataclass(frozen=True)
class _Rounded(Likelihood):
    """The slope is ``residual / width``, clipped to the two slopes of the kink."""

    low: float
    high: float
    width: float

    def deviance(self, outputs: Floats, targets: Floats) -> Floats:
        return self.deviance_and_slope(outputs, targets)[0]

    def slope(self, outputs: Floats, targets: Floats) -> Floats:
        return ((outputs - targets) / self.width).clip(self.low, self.high)

    def deviance_and_slope(self, outputs: Floats, targets: Floats) -> tuple[Floats, Floats]:
        slope = self.slope(outputs, targets)
        return (slope * (2 * (outputs - targets) - self.width * slope)).sum(axis=-1), slope

    def curvature(self, outputs: Floats, targets: Floats) -> tuple[Floats, None]:
        slope = self.slope(outputs, targets)
        return ((self.low < slope) & (slope < self.high)) / self.width, None

    def safe_curvature(self, outputs: Floats, targets: Floats) -> Floats:
        middle, half = (self.high + self.low) / 2, (self.high - self.low) / 2
        return 1 / np.maximum(np.abs(outputs - targets - middle * self.width) / half, self.width)

    def best_constant(self, targets: Floats, weights: Floats) -> Floats:
        raise NotImplementedError("The design's own likelihood gives the start.")


class Multipliers:
    """Has the interface of `Newton`. `slopes` holds each row's slope at the last minimum."""

    def __init__(
        self, design: Design, matrix: Matrix, shrinkage: Shrinkage, start: Floats, tolerance: float
    ) -> None:
        assert design.likelihood.kink
        self._design, (self._low, self._high) = design, design.likelihood.kink
        # The duality gap falls only in proportion to the distance from the minimum.
        self._tolerance = 1000 * tolerance
        size = without_outliers(np.abs(design.targets).sum(axis=1), design.weights) / design.total
        size = size or 1.0
        self._rounding = 8 * np.finfo(float).eps * size * design.total
        self._least_scale = 1e-3 * design.null_error / design.total + 1e-9 * size
        first = _Rounded(self._low, self._high, 1.0)
        self._newton = Newton(design, matrix, shrinkage, start, tolerance, first)
        self.slopes, self.error = np.zeros_like(design.targets), np.inf

    def solve(self, gamma: float) -> Floats:
        newton, targets, weights = self._newton, self._design.targets, self._design.weights
        typical = float(np.median(np.abs(newton.outputs - targets)))
        width = first_width = _FIRST_WIDTH * (typical + self._least_scale)
        gap = np.inf  # between E and the lower bound that the slopes prove
        for _ in range(_MOST_ROUNDS):
            rounded, shifted = _Rounded(self._low, self._high, width), targets - width * self.slopes
            newton.change_loss(rounded, shifted)
            newton.move_to(newton.solve(gamma))
            self.slopes = rounded.slope(newton.outputs, shifted)
            deviances = self._design.likelihood.deviance(newton.outputs, targets)
            bounds = 2 * (self.slopes * (newton.outputs - targets)).sum(axis=1)
            self.error, excess = float(weights @ deviances), float(weights @ (deviances - bounds))
            scale = without_outliers(deviances, weights) + self._least_scale * self._design.total
            last_gap, gap = gap, (excess - self._rounding) / (scale + TINY)
            if gap <= self._tolerance or last_gap / 2 < gap <= _NEGLIGIBLE:
                return newton.theta
            width = max(width / _NARROWING, _NARROWEST * first_width)
        warn_of_limit()
        return newton.theta
