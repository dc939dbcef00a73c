"""Weighted means, variances, quantiles and standard errors."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from hooke._common import Floats, row_blocks

CONSTANT = 1e-13
"""A spread below this share of a column's size is rounding error."""
TINY = 1e-300
"""Added to a divisor that may be zero."""


def mean_and_spread(
    take: Callable[[slice], Floats], weights: Floats, n_columns: int
) -> tuple[Floats, Floats]:
    """Each column's weighted mean and standard deviation, without its missing values.

    `take` gives a block of rows, so that the whole table is never copied.
    """
    total, mean, squares, size = np.zeros((4, n_columns))
    for block in row_blocks(len(weights), n_columns):
        values = np.asarray(take(block), float)
        known = ~np.isnan(values)
        values = np.where(known, values, 0)
        # Sums are kept relative to the largest value, or squares of 1e-200 would underflow.
        largest = np.maximum(size, np.abs(values).max(axis=0))
        largest = np.ldexp(1.0, np.frexp(largest + TINY)[1] - 1)
        mean, squares, size = mean * (size / largest), squares * (size / largest) ** 2, largest
        values /= size
        # Not BLAS, whose last digits depend on its threads; training would magnify them.
        weighted = partial(np.einsum, "i,ij->j", weights[block])
        weight = weighted(known)
        own_mean = weighted(values) / np.maximum(weight, TINY)
        share = weight / np.maximum(total + weight, TINY)
        squares += weighted(((values - own_mean) * known) ** 2)
        squares += (own_mean - mean) ** 2 * total * share
        mean += (own_mean - mean) * share
        total += weight
    return mean * size, np.sqrt(squares / np.maximum(total, TINY)) * size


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
