"""Weighted means, variances, quantiles and standard errors."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from hooke._common import Floats, row_blocks

CONSTANT = 1e-13
"""A spread below this share of a column's size is rounding error."""
TINY = 1e-300
"""Added to a divisor that may be zero."""
_EXTREME = 1e100
"""Columns larger than this, or smaller than its inverse, are rescaled before they are squared."""


def mean_and_spread(
    take: Callable[[slice], Floats], weights: Floats, n_columns: int
) -> tuple[Floats, Floats]:
    """Each column's weighted mean and standard deviation, without its missing values.

    `take` gives a block of rows, so that the whole table is never copied.
    """
    blocks = row_blocks(len(weights), n_columns, 1 << 16, least=64)
    with np.errstate(all="ignore"):
        mean, spread = _moments((take(block), weights[block]) for block in blocks)
        sizes = np.abs(mean) + spread
    if len(odd := np.flatnonzero(~((sizes > 1 / _EXTREME) & (sizes < _EXTREME)))):
        largest = np.fmax.reduce([np.fmax.reduce(np.abs(take(b)[:, odd])) for b in blocks])
        sizes = np.ldexp(0.5, np.frexp(largest.astype(float))[1])
        found = _moments((take(block)[:, odd] / sizes, weights[block]) for block in blocks)
        mean[odd], spread[odd] = found * sizes
    return mean, spread


def _moments(blocks: Iterable[tuple[Floats, Floats]]) -> Floats:
    """The means and the standard deviations, from blocks of rows with their weights."""
    total: Any = 0.0
    mean: Any = 0.0
    squares: Any = 0.0
    for values, weights in blocks:
        # Not BLAS, whose last digits depend on its threads; training would magnify them.
        weighted, origin = partial(np.einsum, "i,ij->j", weights), mean
        # Sums are about the mean so far. Until that has weight, a first pass finds an origin.
        for _ in range(1 if np.all(2 * total > weights.sum()) else 2):
            centred = np.subtract(values, origin, dtype=float)
            weight, sums = weights.sum(), weighted(centred)
            if np.isnan(sums).any():
                centred[missing := np.isnan(values)] = 0
                weight, sums = weighted(~missing), weighted(centred)
            origin = origin + (rest := sums / (weight + TINY))
        apart, share = origin - mean, weight / (total + weight + TINY)
        own = weighted(np.square(centred, out=centred)) - weight * rest**2
        squares = squares + own + apart**2 * (total * share)
        mean, total = mean + apart * share, total + weight
    return np.array([mean, np.sqrt(np.maximum(squares, 0) / (total + TINY))])


def standard_error(variance: Any, count: Any) -> Any:
    """Of the mean of `count` independent values with this variance (divisor `count`)."""
    return np.sqrt(np.maximum(variance, 0) / np.maximum(count - 1, 1))


def mean_and_standard_error(values: Floats, weights: Floats) -> tuple[Any, Any]:
    """The weighted mean over the first axis, and its standard error."""
    shares = weights / weights.sum()
    mean = shares @ values
    return mean, standard_error(shares @ (values - mean) ** 2, len(weights))


def quantiles(values: Floats, levels: Any, weights: Floats) -> Floats:
    """Over the first axis. A weight counts as a repeated row."""
    return np.quantile(values, levels, axis=0, weights=weights, method="inverted_cdf")
