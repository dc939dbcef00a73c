"""Ramp features: each rises from 0 to 1 between two neighbouring quantiles of an input.

L2 on their weights is a spring between neighbouring knots, so each input gets a smooth curve.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hooke._common import Array, Floats, Indices, Mask, lazy, without_lazy

MOST_PER_INPUT = 32
MOST_IN_ALL = 400
ROWS_PER_RAMP = 4
VARIANCE = 4.0
"""Of all of one input's ramps together, where the plain input has 1."""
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
    def fit(cls, sample: Floats, weights: Floats, counts: Indices) -> "Ramps":
        """With `counts` ramps for each input. Those that find no room between knots are zero."""
        knots = [_knots(sample[:, j], weights, counts[j]) for j in np.flatnonzero(counts)]
        start, stop = (
            np.concatenate([own[side] for own in knots]) for side in (np.s_[:-1], np.s_[1:])
        )
        inputs, is_live = np.repeat(np.arange(len(counts)), counts), stop - start > _LEAST_WIDTH
        stop = np.where(is_live, stop, start + 1)
        values = ((sample[:, inputs] - start) / (stop - start)).clip(0, 1) * is_live
        shares = weights / weights.sum()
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

    def moved(self, scale: Floats, shift: Floats) -> "Ramps":
        """The same ramps, for inputs that have become ``x · scale + shift``."""
        scale, shift = scale[self.inputs], shift[self.inputs]
        is_live = np.isfinite(scale) & (scale > 0)
        start, stop = (np.where(is_live, scale, 1) * end + shift for end in (self.start, self.stop))
        return replace(self, start=start, stop=stop, gain=self.gain * is_live)


def ramp_counts(sample: Floats, is_number: Mask, n_rows: int) -> Indices:
    """How many ramps each input gets. One with two values needs none."""
    ordered = np.sort(sample, axis=0)
    room = (ordered[1:] > ordered[:-1]).sum(axis=0) * is_number
    for most in range(MOST_PER_INPUT, 1, -1):
        counts = np.where(room > 1, np.minimum(room, most), 0)
        if counts.sum() <= min(MOST_IN_ALL, n_rows / ROWS_PER_RAMP):
            return counts
    return 0 * room


def _knots(values: Floats, weights: Floats, count: int) -> Floats:
    """Quantiles, with no value's weight above one ramp's share, so that few knots coincide."""
    distinct, position = np.unique(values, return_inverse=True)
    if len(distinct) <= count + 1:
        return np.append(distinct, np.full(count + 1 - len(distinct), distinct[-1]))
    mass = np.bincount(position, weights)
    for _ in range(8):
        mass = np.minimum(mass, mass.sum() / (count + 1))
    middles = np.cumsum(mass) - mass / 2
    places = np.interp(np.linspace(middles[0], middles[-1], count + 1), middles, range(len(mass)))
    return distinct[np.rint(places).astype(int)]
