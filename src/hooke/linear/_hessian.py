"""Half the data term's second derivative by ``θ``: a row of weights for each input, then biases."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hooke._common import Floats, lazy, row_blocks
from hooke._statistics import TINY
from hooke.linear._matrix import Matrix, column_sums

_WIDEST_BLOCK = 1200
_MOST_BLOCK_CELLS = 1 << 23
_MOST_PAIR_CELLS = 1 << 21
_ROWS_PER_INPUT = 16
"""A preconditioner's block is estimated from about so many rows for each of its inputs."""
_GOLDEN = (5**0.5 - 1) / 2
"""Its multiples spread evenly over (0, 1), and stand in for random numbers."""


def outputs_of(matrix: Matrix, theta: Floats, dtype: Any = float) -> Floats:
    """Column by column in memory, which makes sums over the outputs fast."""
    theta = theta.astype(dtype, copy=False)
    outputs = matrix @ theta[:-1]
    outputs += theta[-1]
    return outputs


def pull_back(matrix: Matrix, slopes: Floats, has_bias: bool) -> Floats:
    """A gradient by the outputs, as one by ``θ``."""
    sums = column_sums(slopes)
    gradient = np.empty((matrix.shape[1] + 1, len(sums)), order="F")
    gradient[:-1], gradient[-1] = matrix.transposed_times(slopes, sums), sums * has_bias
    return gradient


@dataclass(frozen=True, eq=False)
class Hessian:
    """It is built only on request; products with it need two passes over the rows."""

    matrix: Matrix
    curvatures: Floats
    """By row and output, times the row's weight."""
    probabilities: Floats | None
    """For many classes, where a row's curvature is ``weight · (diag(p) − p pᵀ)``."""
    has_bias: bool

    @lazy
    def _factors(self) -> tuple[Floats, Floats | None]:
        """In the precision of the inputs."""
        dtype, shares = self.matrix.dense.dtype, self.probabilities
        shares = None if shares is None else np.asfortranarray(shares, dtype)
        return np.asfortranarray(self.curvatures, dtype), shares

    def curve(self, change: Floats) -> Floats:
        """How the rows' slopes follow this `change` of the outputs, which it overwrites."""
        (curvatures, probabilities), count = self._factors, change.shape[1]
        if probabilities is not None:
            change -= np.einsum("ik,ik->i", change, probabilities[:, :count])[:, None]
        change *= curvatures[:, :count]
        return change

    def times(self, direction: Floats) -> Floats:
        # Only differences between classes matter, so the last one needs no product of its own.
        if has_classes := self.probabilities is not None:
            direction = direction[:, :-1] - direction[:, -1:]
        change = outputs_of(self.matrix, direction, self._factors[0].dtype)
        image = pull_back(self.matrix, self.curve(change), self.has_bias)
        return np.column_stack([image, -np.einsum("ik->i", image)]) if has_classes else image

    @lazy
    def _own(self) -> Floats:
        """Each output's curvature with the others held still."""
        if self.probabilities is None:
            return self.curvatures
        return self.curvatures * (1 - self.probabilities)

    @lazy
    def diagonal(self) -> Floats:
        parts = self.matrix.squares_times(self._own), column_sums(self._own)
        return np.vstack(parts, dtype=float)

    def toarray(self) -> Floats:
        """In the order of ``θ.T.ravel()``. The matrix must be dense."""
        values, (n_rows, n_outputs) = self.matrix.dense, self.curvatures.shape
        width, dtype = values.shape[1] + 1, values.dtype
        size = width * n_outputs
        hessian, roots = np.zeros((size, size)), np.sqrt(self.curvatures).astype(dtype, "C")
        for block in row_blocks(n_rows, size, 1 << 17, 512):
            rows = self._with_bias(values[block])
            for k in range(n_outputs):
                scaled, own = rows * roots[block, k, None], slice(k * width, (k + 1) * width)
                hessian[own, own] += scaled.T @ scaled
            if self.probabilities is not None:
                shares = roots[block] * np.sqrt(self.probabilities[block]).astype(dtype)
                scaled = (shares[:, :, None] * rows[:, None]).reshape(len(rows), -1)
                hessian -= scaled.T @ scaled
        # It must stay positive definite through its rounding errors.
        hessian.flat[:: size + 1] *= 1 + 100 * np.finfo(dtype).eps
        return hessian

    def block_inverses(self, ridge: Floats) -> Floats | None:
        """For each output, about the inverse among the dense inputs and the bias, if affordable.

        Dense inputs may be strongly correlated, as ramps are, so their diagonal is a poor guide.
        """
        values, n_outputs = self.matrix.dense, self.curvatures.shape[1]
        width = values.shape[1] + 1
        if not 1 < width <= _WIDEST_BLOCK or n_outputs * width**2 > _MOST_BLOCK_CELLS:
            return None
        is_cheap = n_outputs > width and len(values) * width**2 <= _MOST_PAIR_CELLS
        places, blocks = self._block_places, self._blocks() if is_cheap else self._sampled_blocks()
        # The draws may miss a rare input altogether.
        diagonals, exact = np.einsum("kii->ki", blocks), self.diagonal[places].T
        diagonals[:] = np.where(diagonals < exact / 2, exact, diagonals)
        diagonals *= 1 + 100 * np.finfo(values.dtype).eps
        diagonals += ridge[places].T + 1e-10 * diagonals.max() + TINY
        return np.linalg.inv(blocks)

    def _with_bias(self, values: Floats) -> Floats:
        rows = np.full((len(values), values.shape[1] + 1), self.has_bias, values.dtype)
        rows[:, :-1] = values
        return rows

    def _blocks(self) -> Floats:
        """One product for all outputs, which repays forming every pair of few inputs."""
        rows = self._with_bias(self.matrix.dense)
        pairs = np.einsum("ni,nj->nij", rows, rows).reshape(len(rows), -1)
        blocks = self._own.T.astype(rows.dtype, copy=False) @ pairs
        return blocks.astype(float).reshape(len(blocks), rows.shape[1], -1)

    def _sampled_blocks(self) -> Floats:
        values, width = self.matrix.dense, self.matrix.dense.shape[1] + 1
        blocks = np.empty((self.curvatures.shape[1], width, width))
        draws = np.arange(len(values)) * _GOLDEN % 1
        for own, block in zip(self._own.T, blocks, strict=True):
            # A row is drawn with a chance in proportion to its curvature, and weighted to match.
            least = own.sum() / (_ROWS_PER_INPUT * width + 500)
            drawn = np.flatnonzero(own > draws * least)
            rows = self._with_bias(values[drawn])
            rows *= np.sqrt(np.maximum(own[drawn], least)).astype(values.dtype)[:, None]
            block[:] = rows.T @ rows
        return blocks

    @lazy
    def _block_places(self) -> Floats:
        return np.append(np.arange(self.matrix.shape[1])[self.matrix.places[0]], -1)

    def preconditioner(self, inverse: Floats, blocks: Floats | None) -> Callable[[Floats], Floats]:
        """From the `inverse` of the diagonal, and `block_inverses` here or at a point nearby."""
        places = self._block_places

        def precondition(residual: Floats) -> Floats:
            result = inverse * residual
            if blocks is not None:
                result[places] = (blocks @ residual[places].T[:, :, None])[:, :, 0].T
            if self.probabilities is not None:
                # Shifting every class alike changes no prediction, and L2 wants no such shift.
                result -= np.einsum("ik->i", result)[:, None] / result.shape[1]
            return result

        return precondition
