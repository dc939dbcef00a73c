"""Ramp features: each rises from 0 to 1 between two neighbouring quantiles of an input.

L2 on their weights is a spring between neighbouring knots, so each input gets a smooth curve.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hooke._common import Array, Floats, Indices, lazy, without_lazy

VARIANCE = 4.0
"""Of all of one input's ramps together, where the plain input has 1."""
_MOMENT_ROWS = 2000
"""Enough for the ramps' means and variances."""
_LEAST_WIDTH = 1e-5
"""In standard deviations. A narrower ramp would be noise in float32."""


class RampMatrix(NamedTuple):
    """Ramps as one product and one clip, for NumPy and JAX arrays alike."""

    slopes: Array
    offsets: Array
    low: Array
    high: Array

    def __call__(self, inputs: Array) -> Array:
        xp = inputs.__array_namespace__()
        return xp.minimum(xp.maximum(inputs @ self.slopes + self.offsets, self.low), self.high)


@dataclass(frozen=True, eq=False)
class Ramps:
    """``gain · (clip((x[input] − start) / (stop − start), 0, 1) − mean)`` for each ramp."""

    n_inputs: int
    inputs: Indices
    start: Floats
    stop: Floats
    mean: Floats
    gain: Floats

    __getstate__ = without_lazy

    @classmethod
    def fit(cls, sample: Floats, weights: Floats, counts: Indices) -> Ramps:
        """With `counts` ramps for each input. Those that find no room between knots are zero."""
        knots = [_knots(sample[:, j], weights, counts[j]) for j in np.flatnonzero(counts)]
        start, stop = (
            np.concatenate([own[side] for own in knots]) for side in (np.s_[:-1], np.s_[1:])
        )
        inputs, is_live = np.repeat(np.arange(len(counts)), counts), stop - start > _LEAST_WIDTH
        stop = np.where(is_live, stop, start + 1)
        some = slice(None, None, -(-len(sample) // _MOMENT_ROWS))
        values = ((sample[some, inputs] - start) / (stop - start)).clip(0, 1) * is_live
        shares = weights[some] / weights[some].sum()
        mean = np.einsum("i,ij->j", shares, values)
        variance = np.bincount(inputs, np.einsum("i,ij->j", shares, (values - mean) ** 2))[inputs]
        gain = np.sqrt(VARIANCE / np.where(is_live & (variance > 0), variance, np.inf))
        return cls(len(counts), inputs, start, stop, mean, gain)

    def __len__(self) -> int:
        return len(self.inputs)

    @lazy
    def matrix(self) -> RampMatrix:
        slopes, rise = np.zeros((self.n_inputs, len(self))), self.gain / (self.stop - self.start)
        slopes[self.inputs, np.arange(len(self))] = rise
        low = -self.gain * self.mean
        return RampMatrix(slopes, low - rise * self.start, low, low + self.gain)

    @lazy
    def single_matrix(self) -> RampMatrix:
        """In float32."""
        return RampMatrix(*(part.astype(np.float32) for part in self.matrix))

    def __call__(self, inputs: Floats) -> Floats:
        return (self.single_matrix if inputs.dtype == np.float32 else self.matrix)(inputs)

    def moved(self, scale: Floats, shift: Floats) -> Ramps:
        """The same ramps, for inputs that have become ``x · scale + shift``."""
        scale, shift = scale[self.inputs], shift[self.inputs]
        is_live = np.isfinite(scale) & (scale > 0)
        start, stop = (np.where(is_live, scale, 1) * end + shift for end in (self.start, self.stop))
        return replace(self, start=start, stop=stop, gain=self.gain * is_live)


def knot_places(mass: Floats, count: int) -> Indices:
    """Which of some ordered values, given their weights, are the knots of `count` ramps.

    They are quantiles, with no value's weight above one ramp's share, so that few knots coincide.
    """
    if len(mass) <= count + 1:
        return np.minimum(np.arange(count + 1), len(mass) - 1)
    for _ in range(8):
        mass = np.minimum(mass, mass.sum() / (count + 1))
    middles = np.cumsum(mass) - mass / 2
    evenly = np.linspace(middles[0], middles[-1], count + 1)
    return np.rint(np.interp(evenly, middles, np.arange(len(mass)))).astype(int)


def _knots(values: Floats, weights: Floats, count: int) -> Floats:
    distinct, position = np.unique(values, return_inverse=True)
    return distinct[knot_places(np.bincount(position, weights), count)].astype(float)
