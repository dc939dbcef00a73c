"""The training rows of a linear model, centred and scaled, dense or sparse."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hooke._common import Floats, Indices, Mask, lazy, row_blocks
from hooke._likelihoods import Likelihood
from hooke.linear._moments import Moments, take_rows


class Fits(NamedTuple):
    """Models at several strengths, on a design's standardised inputs."""

    weights: Floats
    """Shape (strengths, inputs, outputs)."""
    biases: Floats
    train_error: Floats


@dataclass(frozen=True, eq=False)
class Standardized:
    """The matrix ``values − offsets``. A sparse one is centred without being filled."""

    values: Any
    offsets: Floats | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    def __matmul__(self, right: Floats) -> Floats:
        if self.offsets is None:
            return self._product(self.values.T, right)
        return self.values @ right - self.offsets @ right

    def transposed_times(self, right: Floats) -> Floats:
        if self.offsets is None:
            return self._product(self.values, right)
        return self.values.T @ right - np.outer(self.offsets, right.sum(axis=0))

    @staticmethod
    def _product(left: Floats, right: Floats) -> Floats:
        """``leftᵀ right``, column by column in memory, which makes sums over the outputs quick."""
        product = right.T.astype(left.dtype, copy=False) @ left
        return product.T.astype(np.result_type(left, right), copy=False)

    def squares_times(self, right: Floats) -> Floats:
        """The transposed product with every entry squared."""
        if self.offsets is None:
            blocks = row_blocks(*self.shape, 1 << 17)
            return sum(self._product(self.values[b] ** 2, right[b]) for b in blocks)  # type: ignore[return-value]
        sums = self._centred_squares @ right + np.outer(self.offsets**2, right.sum(axis=0))
        return np.maximum(sums, 0)

    @lazy
    def _centred_squares(self) -> Any:
        """``(x − offset)² − offset²``, transposed, which is as sparse as the values."""
        values = self.values.tocsc()
        offsets = np.repeat(self.offsets, np.diff(values.indptr))  # type: ignore[arg-type]
        squares = values.data * (values.data - 2 * offsets)
        return sparse.csr_array((squares, values.indices, values.indptr), self.shape[::-1])

    def columns(self, index: Indices) -> "Standardized":
        if self.offsets is None:
            return Standardized(self.values[:, index])
        return Standardized(self.values[:, index], self.offsets[index])

    def dense(self) -> Floats:
        return self.values if self.offsets is None else self.values.toarray() - self.offsets

    def row_gram(self) -> Floats:
        if self.offsets is None:
            values = self.values.astype(float, copy=False)
            return values @ values.T
        cross = self.values @ self.offsets
        gram = (self.values @ self.values.T).toarray()
        return gram - cross - cross[:, None] + self.offsets @ self.offsets


@dataclass(eq=False)
class Design:
    """Rows `index` of a data set, as ``Z = (inputs − center) / scale``."""

    all_inputs: Any
    all_targets: Floats
    all_offsets: Floats | None
    """Added to the outputs: what a prior's mean predicts."""
    all_weights: Floats
    index: Indices
    likelihood: Likelihood
    fit_intercept: bool
    standardized: Mask
    units: Floats
    """Multiplies the scale, so that a penalty on ``Z``'s weights is the one asked for."""
    tolerance: float
    find_moments: Callable[[], Moments] | None
    """Given where a Gram matrix is the cheap way to the answer."""
    is_rough: bool = False
    """Whether seven digits of `matrix` will do, which halves its memory and its products' time."""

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
    def constant(self) -> Floats:
        """The biases of the model with no weights."""
        best = self.likelihood.best_constant(self.targets, self.weights)
        return best if self.fit_intercept else np.zeros_like(best)

    @lazy
    def _moments(self) -> Moments | None:
        return self.find_moments() if self.find_moments else None

    def _blocks(self) -> Iterator[tuple[slice, Floats]]:
        for block in row_blocks(*self.shape, 1 << 16):
            yield block, take_rows(self.all_inputs, self.index[block])

    def _mean_and_variance(self) -> tuple[Floats, Floats]:
        shares = self.weights / self.total
        if sparse.issparse(self.all_inputs):
            rows = self.all_inputs[self.index]
            mean, zeros = shares @ rows, np.maximum(1 - shares @ (rows != 0), 0)
            rows.data = (rows.data - mean[rows.indices]) ** 2
            return mean, shares @ rows + mean**2 * np.where(zeros > 1e-12, zeros, 0)
        # Sums about one of the rows, which keeps a large offset out of them.
        origin = self.all_inputs[self.index[shares.argmax()]].astype(float)
        sums, squares = np.zeros((2, self.shape[1]))
        for block, rows in self._blocks():
            rows = rows - origin
            sums += shares[block] @ rows
            squares += shares[block] @ np.square(rows, out=rows)
        return origin + sums, squares - sums**2

    @lazy
    def mean_and_spread(self) -> tuple[Floats, Floats]:
        if self._moments is None:
            mean, variance = self._mean_and_variance()
        else:
            mean = self._moments.mean[: self.shape[1]]
            variance = self._moments.scatter.diagonal()[: self.shape[1]] / self.total
        spread = np.sqrt(np.maximum(variance, 0))
        return mean, np.where(spread > self.tolerance * np.abs(mean), spread, 0)

    @lazy
    def center(self) -> Floats:
        return self.mean_and_spread[0] * self.fit_intercept

    @lazy
    def scale(self) -> Floats:
        """Infinite for a column that holds nothing."""
        mean, spread = self.mean_and_spread
        scale = np.where(self.standardized & (spread > 0), spread, 1.0) * self.units
        return np.where((spread == 0) & (mean == self.center), np.inf, scale)

    @lazy
    def mean_squares(self) -> Floats:
        """Of each column of ``Z``."""
        mean, spread = self.mean_and_spread
        return (spread**2 + (mean - self.center) ** 2) / self.scale**2

    @lazy
    def matrix(self) -> Standardized:
        if sparse.issparse(self.all_inputs):
            rows = self.all_inputs[self.index]
            rows.data /= self.scale[rows.indices]
            return Standardized(rows.tocsc(), self.center / self.scale)
        squares = self.mean_squares[self.mean_squares > 0]
        is_single = self.is_rough and ((squares > 1e-16) & (squares < 1e16)).all()
        # Wide data is read a few columns at a time.
        order: Any = "F" if self.shape[1] > self.shape[0] else "C"
        values = np.empty(self.shape, np.float32 if is_single else float, order)
        for block, rows in self._blocks():
            np.multiply(rows - self.center, 1 / self.scale, out=values[block], casting="same_kind")
        return Standardized(values)

    def standardize(self, rows: Indices) -> Standardized:
        """Any rows of the data set, scaled as the training rows are."""
        values = take_rows(self.all_inputs, rows)
        if sparse.issparse(values):
            return Standardized(values.multiply(1 / self.scale).tocsr(), self.center / self.scale)
        values = values - self.center
        values *= 1 / self.scale
        return Standardized(values)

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

    def pull_at_zero(self) -> Floats:
        """Half the size of the data term's gradient where every weight is zero."""
        if self._moments is not None:
            return np.abs(self.normal_equations[1])
        outputs = np.zeros((len(self.index), 1)) + self.constant + self.offsets
        residuals = self.likelihood.slope(outputs, self.targets) * self.weights[:, None]
        return np.abs(self.matrix.transposed_times(residuals))
