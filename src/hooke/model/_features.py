"""The steps from a table's dense inputs to those that a model's first layer reads."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from hooke._common import Floats, Indices, Mask, row_blocks
from hooke._statistics import CONSTANT, mean_and_spread
from hooke.model._ramps import Ramps

Take = Callable[[Any], Floats]
"""Gives the dense inputs of some training rows, chosen by a slice."""

_TAIL = 0.02
"""The share of rows on each side that lies outside a column's bulk."""
_REACH = 2.0
"""How many of the bulk's spans a clipped value may go past the untouched range."""
_LEAST_SPREAD = 1 / 16
"""As a share of the bulk's span, or a rare value would become a huge input."""
_SAMPLE = 4000


@dataclass(frozen=True, eq=False)
class Clipping:
    """Soft clipping, so that no stray cell can dominate a network. Call it on inputs.

    Attributes
    ----------
    low, high : ndarray of shape (inputs,)
        Values between them are untouched.
    reach : ndarray of shape (inputs,)
        A value that is ``e`` past an end is moved to ``e / (1 + e / reach)`` past it.

    Examples
    --------
    >>> Clipping(np.array([0.0]), np.array([10.0]), np.array([5.0]))([[3.0], [15.0], [1e30]])
    array([[ 3. ],
           [12.5],
           [15. ]])
    """

    low: Floats
    high: Floats
    reach: Floats

    def __call__(self, inputs: Any) -> Floats:
        values = np.array(inputs, dtype=float, order="C")
        rows, columns = np.nonzero((values < self.low) | (values > self.high))
        edge = values[rows, columns].clip(self.low[columns], self.high[columns])
        values[rows, columns] = self.softened(values[rows, columns], edge, columns)
        return values

    def softened(self, values: Floats, edge: Floats, columns: Any = slice(None)) -> Floats:
        """Values of those columns, given the nearest `edge` of each one's untouched range."""
        excess = values - edge
        return edge + excess / (1 + np.abs(excess) / self.reach[columns])


@dataclass(frozen=True, eq=False)
class Features:
    """In order: clip, put `means` in place of missing values, standardise, and add ramps."""

    means: Floats
    clipping: Clipping | None = None
    scale: Floats | None = None
    """If given, inputs become ``(x − means) / scale``. It is infinite for a constant input."""
    ramps: Ramps | None = None
    """Of the standardised inputs."""

    @classmethod
    def fit(cls, take: Take, weights: Floats, is_number: Mask, clips: bool) -> Features:
        """A network's features. On columns without outliers, `clips` changes nothing."""
        clipping, span = None, np.zeros(len(is_number))
        if clips:
            low, high = np.full(len(span), -np.inf), np.full(len(span), np.inf)
            first, last = _bulk(take, weights, np.flatnonzero(is_number))
            span[is_number] = last - first
            low[is_number], high[is_number] = first - (last - first) / 2, last + (last - first) / 2
            clipping = Clipping(low, high, np.where(span > 0, _REACH * span, 1.0))
        means, spread = mean_and_spread(
            (lambda block: clipping(take(block))) if clipping else take, weights, len(span)
        )
        scale = np.where(is_number, np.maximum(spread, _LEAST_SPREAD * span), 1.0)
        return cls(means, clipping, np.where(spread <= CONSTANT * np.abs(means), np.inf, scale))

    def transform(self, inputs: Any) -> Any:
        """Every step but the ramps. In float64, which a large offset needs; cast afterwards."""
        if self.scale is None:
            return self._filled(inputs)
        values = self.clipping(inputs) if self.clipping else np.array(inputs, float, order="C")
        values -= self.means
        values /= self.scale
        np.copyto(values, 0.0, where=np.isnan(values))
        return values

    def _filled(self, inputs: Any) -> Any:
        if not np.isnan(inputs.sum()):
            return inputs
        if not sparse.issparse(inputs):
            return np.where(np.isnan(inputs), self.means, inputs)
        filled = np.where(np.isnan(inputs.data), self.means[inputs.indices], inputs.data)
        return sparse.csr_array((filled, inputs.indices, inputs.indptr), inputs.shape)


def sample_of(n_rows: int, most: int = _SAMPLE) -> slice:
    """Evenly spaced rows; by default, enough for quantiles."""
    return slice(None, None, -(-n_rows // most))


def _bulk(take: Take, weights: Floats, columns: Indices) -> tuple[Floats, Floats]:
    """The range of each column without its tails."""
    rows = sample_of(len(weights))
    sample = take(rows)[:, columns].astype(float)
    order = np.argsort(sample, axis=0)  # missing values sort last
    ordered = np.take_along_axis(sample, order, axis=0)
    below = np.cumsum(weights[rows][order] * ~np.isnan(ordered), axis=0)
    # At least one value on each side counts as tail, however few the rows.
    tail = np.clip(1.5 / np.maximum((~np.isnan(sample)).sum(axis=0), 1), _TAIL, 0.25)
    first, last = (
        np.nan_to_num(ordered[(below >= share * below[-1]).argmax(axis=0), np.arange(len(columns))])
        for share in (tail, 1 - tail)
    )
    if len(flat := np.flatnonzero(first == last)):
        # Nearly all one value: reach as far as the typical exception on each side.
        blocks = row_blocks(len(weights), len(columns))
        everything = np.concatenate([take(block)[:, columns[flat]] for block in blocks])
        for j, values in zip(flat, everything.T, strict=True):
            usual = first[j]
            for side, others in ((first, values[values < usual]), (last, values[values > usual])):
                side[j] = np.median(others) if len(others) else usual
    return first, last
