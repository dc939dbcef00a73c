"""The training rows of a linear model, centred and scaled."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from hooke._common import Floats, Indices, Mask, lazy, row_blocks
from hooke._likelihoods import Likelihood
from hooke._statistics import CONSTANT
from hooke.linear._matrix import Matrix, divided, take_rows
from hooke.linear._moments import Moments

_SINGLE_RANGE = 1e12
"""Squares and curvatures further than this from 1 could leave the range of float32."""
_BULK = 0.9
"""The share of rows whose deviances `without_outliers` takes as they are."""


def without_outliers(deviances: Floats, weights: Floats) -> float:
    """The data term with its largest parts clipped, unless nothing would be left."""
    place = int(_BULK * (len(deviances) - 1))
    return float(weights @ np.minimum(deviances, np.partition(deviances, place)[place] or np.inf))


class Fits(NamedTuple):
    """Models at several strengths, on a design's standardised inputs."""

    weights: Floats
    """Shape (strengths, inputs, outputs)."""
    biases: Floats
    train_error: Floats


@dataclass(eq=False)
class Design:
    """Rows `index` of a data set, as ``Z = (inputs − center) / scale``."""

    all_inputs: Matrix
    magnitudes: Floats
    """What the user's inputs were divided by to give `all_inputs`; 1 unless they are extreme."""
    all_targets: Floats
    all_offsets: Floats | None
    """Added to the outputs: what a prior's mean predicts."""
    all_weights: Floats
    index: Indices
    likelihood: Likelihood
    fit_intercept: bool
    standardized: Mask
    factor_roots: Floats
    """Multiplies the scale, so that plain L2 on ``Z``'s weights is the penalty asked for."""
    find_moments: Callable[[], Moments] | None
    """Given where a Gram matrix is the cheap way to the answer."""
    is_rough: bool = False
    """Whether seven digits of `matrix` will do, which halves its memory and its products' time."""
    is_read_by_column: bool = False
    validation: Indices | None = None
    """The held-out rows, if a path may look at them to judge how exact it needs to be."""

    @lazy
    def weights(self) -> Floats:
        return self.all_weights[self.index]

    @lazy
    def total(self) -> float:
        return float(self.weights.sum())

    @lazy
    def targets(self) -> Floats:
        return self.all_targets[self.index]

    @lazy
    def offsets(self) -> Floats | float:
        return 0.0 if self.all_offsets is None else self.all_offsets[self.index]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.index), self.all_inputs.shape[1]

    @lazy
    def _best_constant(self) -> Floats:
        return self.likelihood.best_constant(self.targets, self.weights)

    @lazy
    def constant(self) -> Floats:
        """The biases of the model with no weights. With offsets, they are only a start."""
        best = self._best_constant
        if self.all_offsets is not None:
            best = best - np.dot(self.weights, self.offsets) / self.total
        return best if self.fit_intercept else np.zeros_like(best)

    @lazy
    def null_error(self) -> float:
        """About the data term of the best constant, which tolerances are measured against."""
        if self.likelihood.has_classes:
            return self.total
        if self.likelihood.is_quadratic:
            return float(self.energy.sum())
        deviances = self.likelihood.deviance(self._null_outputs, self.targets)
        return max(without_outliers(deviances, self.weights), 0.0)

    @lazy
    def null_curvature(self) -> float:
        """The mean curvature of a row at the best constant. Classes have no scale to follow."""
        if self.likelihood.is_quadratic or self.likelihood.has_classes:
            return 1.0
        found = self.likelihood.safe_curvature(self._null_outputs, self.targets)
        if found is None:
            found = self.likelihood.curvature(self._null_outputs, self.targets)[0]
        mean = float(self.weights @ found.mean(axis=1)) / self.total
        return mean if 1e-200 < mean < 1e200 else 1.0

    @property
    def _null_outputs(self) -> Floats:
        return np.broadcast_to(self._best_constant, (len(self.index), len(self._best_constant)))

    @lazy
    def _moments(self) -> Moments | None:
        return self.find_moments() if self.find_moments else None

    @lazy
    def mean_and_spread(self) -> tuple[Floats, Floats]:
        if self._moments is None:
            mean, spread = self.all_inputs.mean_and_spread(self.index, self.weights)
        else:
            mean, squares = self._moments.mean, self._moments.scatter.diagonal().clip(0)
            mean, spread = mean[: self.shape[1]], np.sqrt(squares[: self.shape[1]] / self.total)
        rounding = max(CONSTANT, float(np.finfo(self.all_inputs.dense.dtype).eps))
        return mean, np.where(spread > rounding * np.abs(mean), spread, 0)

    @lazy
    def center(self) -> Floats:
        return self.mean_and_spread[0] * self.fit_intercept

    @lazy
    def scale(self) -> Floats:
        """Infinite for a column that holds nothing."""
        mean, spread = self.mean_and_spread
        scale = np.where(self.standardized & (spread > 0), spread, 1.0) * self.factor_roots
        return np.where((spread == 0) & (mean == self.center), np.inf, scale)

    @lazy
    def mean_squares(self) -> Floats:
        """Of each column of ``Z``."""
        mean, spread = self.mean_and_spread
        return (spread**2 + (mean - self.center) ** 2) / self.scale**2

    @lazy
    def matrix(self) -> Matrix:
        dtype: type = float
        if self.is_rough:
            row = self.null_curvature * self.total / len(self.index)
            sizes = np.append(self.mean_squares[self.mean_squares > 0], row)
            dtype = np.float32 if np.abs(np.log(sizes)).max() < np.log(_SINGLE_RANGE) else float
        is_wide = self.all_inputs.dense.shape[1] > len(self.index)
        found = self.standardize(
            self.index, dtype, "F" if self.is_read_by_column and is_wide else "C"
        )
        return found if found.sparse is None else replace(found, sparse=found.sparse.tocsc())

    def standardize(self, rows: Indices, dtype: type = float, order: Any = "C") -> Matrix:
        """Any rows of the data set, scaled as the training rows are."""
        inputs, (dense, own) = self.all_inputs, self.all_inputs.places
        values: Floats = np.empty((len(rows), inputs.dense.shape[1]), dtype, order)
        center, inverse = self.center[dense], 1 / self.scale[dense]
        for block in row_blocks(len(rows), values.shape[1], 1 << 16):
            raw = take_rows(inputs.dense, rows[block])
            np.multiply(raw - center, inverse, out=values[block], casting="same_kind")
        if inputs.sparse is None:
            return Matrix(values)
        scaled = divided(take_rows(inputs.sparse, rows), self.scale[own]).astype(dtype, copy=False)
        offsets: Floats = (self.center[own] / self.scale[own]).astype(dtype)
        return Matrix(values, scaled, inputs.is_sparse, offsets)

    @lazy
    def _validation_matrix(self) -> Matrix:
        assert self.validation is not None
        return self.standardize(self.validation)

    def validation_error(self, theta: Floats) -> float:
        outputs, rows = self._validation_matrix @ theta[:-1] + theta[-1], self.validation
        if self.all_offsets is not None:
            outputs += self.all_offsets[rows]
        deviances, _ = self.likelihood.deviance_and_slope(outputs, self.all_targets[rows])
        return float(self.all_weights[rows] @ deviances)

    @lazy
    def centered_targets(self) -> Floats:
        return self.targets - self.constant

    @lazy
    def energy(self) -> Floats:
        """``Σ s·t²`` of each centred target."""
        return self.weights @ self.centered_targets**2

    @lazy
    def normal_equations(self) -> tuple[Floats, Floats]:
        """``ZᵀSZ`` and ``ZᵀSt``."""
        assert self._moments is not None
        scatter, mean, n_inputs = self._moments.scatter, self._moments.mean, self.shape[1]
        if not self.fit_intercept:
            scatter = scatter + self.total * np.outer(mean, mean)
        inverse = 1 / self.scale
        gram = scatter[:n_inputs, :n_inputs] * inverse
        gram *= inverse[:, None]
        return gram, scatter[:n_inputs, n_inputs:] * inverse[:, None]

    def pulls(self, outputs: Floats) -> Floats:
        """Half the data term's gradient by the weights, where the biases are at their best."""
        slopes = self.likelihood.slope(outputs, self.targets) * self.weights[:, None]
        if self.likelihood.kink and self.fit_intercept:
            # Rows on the kink may take any slope between its two, and balance the others.
            distances = np.abs(outputs - self.targets)
            on_kink = (distances == distances.min(axis=0)) * self.weights[:, None]
            slopes -= on_kink * (slopes.sum(axis=0) / on_kink.sum(axis=0))
        return self.matrix.transposed_times(slopes)

    def pulls_at_zero(self) -> Floats:
        """`pulls` where every weight is zero."""
        if self._moments is not None:
            return -self.normal_equations[1]
        return self.pulls(np.zeros((len(self.index), 1)) + self.constant + self.offsets)
