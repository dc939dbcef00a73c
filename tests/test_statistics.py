"""Weighted moments, against NumPy's on the known values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from hooke._statistics import CONSTANT, mean_and_spread


@pytest.mark.parametrize(("size", "offset"), [(1, 0), (1, 1e9), (1e-200, 0), (1e200, 0)])
def test_blocks_with_missing_values_and_extreme_sizes(random, size, offset):
    values, weights = random.normal(size=(40_000, 4)), random.integers(0, 3, 40_000) / 7
    values[:20_000, 1], values[:, 2], values[:, 3] = np.nan, 0.1, 0
    mean, spread = mean_and_spread((values * size + offset).__getitem__, weights, 4)
    for j, known in enumerate([slice(None), slice(20_000, None)]):
        own = np.average(values[known, j], weights=weights[known])
        variance = np.average((values[known, j] - own) ** 2, weights=weights[known])
        assert_allclose(
            [(mean[j] - offset) / size, spread[j] / size], [own, variance**0.5], atol=1e-6
        )
    assert (spread[2:] <= CONSTANT * mean[2:]).all()
