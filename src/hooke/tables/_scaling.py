"""Standardising a network's inputs so that no stray cell can dominate them."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from hooke._common import Floats, Indices, Mask, row_blocks

CONSTANT = 1e-13
"""A spread below this share of a column's size is rounding error."""
_TAIL = 0.02
_REACH = 2.0
_SAMPLE = 4000


@dataclass(frozen=True, eq=False)
class Scaler:
    """``(squeeze(x) − center) / scale``, and zero for a gap.

    `squeeze` leaves values from `low` to `high` alone, and bends those beyond towards a bound
    `reach` further out. A constant column has an infinite scale.
    """

    center: Floats
    scale: Floats
    low: Floats
    high: Floats
    reach: Floats

    @classmethod
    def fit(
        cls, inputs: Floats, index: Indices, weights: Floats, is_number: Mask, robust: bool
    ) -> "Scaler":
        """Fit to rows `index`. On columns without outliers, `robust` changes nothing."""
        n_inputs = inputs.shape[1]
        low, high = np.full(n_inputs, -np.inf), np.full(n_inputs, np.inf)
        span = np.zeros(n_inputs)
        if robust:
            first, last = _bulk(inputs, index, weights, np.flatnonzero(is_number))
            span[is_number] = last - first
            low[is_number], high[is_number] = first - (last - first) / 2, last + (last - first) / 2
        reach = np.where(span > 0, _REACH * span, 1.0)
        squeezer = cls(np.zeros(n_inputs), np.ones(n_inputs), low, high, reach)
        center, spread = squeezer._moments(inputs, index, weights)
        is_constant = spread <= CONSTANT * np.abs(center)
        scale = np.where(is_number, np.maximum(spread, span / 16), 1.0)
        return cls(center, np.where(is_constant, np.inf, scale), low, high, reach)

    def transform(self, inputs: Floats) -> Floats:
        """In float64, which a large offset needs; cast only afterwards."""
        values = self._squeeze(inputs)
        values -= self.center
        values /= self.scale
        np.copyto(values, 0.0, where=np.isnan(values))
        return values

    def _squeeze(self, inputs: Floats) -> Floats:
        values = np.array(inputs, dtype=float, order="C")
        rows, columns = np.nonzero((values < self.low) | (values > self.high))
        edge = values[rows, columns].clip(self.low[columns], self.high[columns])
        excess = values[rows, columns] - edge
        values[rows, columns] = edge + excess / (1 + np.abs(excess) / self.reach[columns])
        return values

    def _moments(self, inputs: Floats, index: Indices, weights: Floats) -> tuple[Floats, Floats]:
        total, mean, squares = np.zeros((3, inputs.shape[1]))
        for block in row_blocks(len(index), inputs.shape[1]):
            values, shares = self._squeeze(inputs[index[block]]), weights[block]
            known = ~np.isnan(values)
            # Not BLAS, whose last digits depend on its threads; training would magnify them.
            weighted = partial(np.einsum, "i,ij->j", shares)
            weight = weighted(known)
            own_mean = weighted(np.where(known, values, 0)) / np.maximum(weight, 1e-300)
            part = weight / np.maximum(total + weight, 1e-300)
            squares += weighted(np.where(known, values - own_mean, 0) ** 2)
            squares += (own_mean - mean) ** 2 * total * part
            mean += (own_mean - mean) * part
            total += weight
        return mean, np.sqrt(squares / np.maximum(total, 1e-300))


def _bulk(
    inputs: Floats, index: Indices, weights: Floats, columns: Indices
) -> tuple[Floats, Floats]:
    """The range of each column without its tails."""
    every = -(-len(index) // _SAMPLE)
    sample = inputs[index[::every]][:, columns].astype(float)
    order = np.argsort(sample, axis=0)  # gaps sort last
    ordered = np.take_along_axis(sample, order, axis=0)
    below = np.cumsum(weights[::every][order] * ~np.isnan(ordered), axis=0)
    # At least one value on each side counts as tail, however few the rows.
    tail = np.clip(1.5 / np.maximum((~np.isnan(sample)).sum(axis=0), 1), _TAIL, 0.25)
    first, last = (
        np.nan_to_num(ordered[(below >= share * below[-1]).argmax(axis=0), np.arange(len(columns))])
        for share in (tail, 1 - tail)
    )
    for j in np.flatnonzero(first == last):
        # Nearly all one value: reach as far as the typical exception on each side.
        values, usual = inputs[index, columns[j]], first[j]
        for side, others in ((first, values[values < usual]), (last, values[values > usual])):
            side[j] = np.median(others) if len(others) else usual
    return first, last
