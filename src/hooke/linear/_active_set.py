"""The exact minimum of a quadratic plus L1, by an active-set method that starts warm."""

import numpy as np
from scipy.linalg import qr_delete
from scipy.linalg.lapack import dpotrf, dtrtrs

from hooke._common import Floats, Indices
from hooke._statistics import TINY
from hooke.linear._iterative import warn_of_limit

JITTER = 1e-13
"""The size of rounding errors, relative to the diagonal or to the largest pull."""
_OPTIMAL = 1e-10
"""A zero weight stays while its pull exceeds its threshold by less than this share."""
_STEPS_PER_WEIGHT = 20
_AT_ONCE = 6
_CLEAR = 1e-4
"""The share of a column's square that must lie outside the active ones for more to enter."""


class ActiveSet:
    """Minimises ``wᵀ(G + diag(ridge))w − 2cᵀw + 2γ Σ t·|w|`` for one γ after another.

    It keeps a Cholesky factor for the nonzero weights. With their signs fixed the minimum is one
    solve; a weight that would change sign leaves, and a zero weight whose gradient exceeds its
    threshold enters. It stops when the optimality conditions hold.
    """

    def __init__(
        self, gram: Floats, ridge: Floats, cross: Floats, thresholds: Floats, start: Floats
    ) -> None:
        self._cross, self._thresholds, self._has_free = cross, thresholds, not thresholds.all()
        self._noise = JITTER * np.abs(cross).max(initial=0)
        self._gram, self._ridge = gram, ridge + JITTER * gram.diagonal() + TINY
        active = np.flatnonzero(start)
        # Small weights are the likeliest to leave, which is cheapest from the end.
        active = active[np.argsort(-np.abs(start[active]))]
        block = (rows := gram[active]).take(active, axis=1)
        block.flat[:: len(active) + 1] += self._ridge[active]
        factor, failure = dpotrf(block.T, overwrite_a=True) if len(active) else (block, 0)
        if failure:
            active = active[:0]
        self._size = size = len(active)
        n = len(start)
        self._active, self._values, self._signs = np.zeros(n, int), np.zeros(n), np.zeros(n)
        self._factor = np.zeros((n, n), order="F")
        self._rows, self._scattered = np.empty((n, n)), np.empty(n)
        self._active[:size], self._values[:size] = active, start[active]
        self._signs[:size] = np.sign(start[active])
        self._factor[:size, :size] = factor[:size, :size]
        # Gram rows of the active weights, in no order, so that one can leave without a shift.
        self._rows[:size], self._slots = rows[:size], np.zeros(n, int)
        self._slots[:size] = np.arange(size)
        # An empty column never enters.
        self._inverse_norms = (gram.diagonal() > 0) / np.sqrt(abs(gram.diagonal() + self._ridge))

    def solve(self, gamma: float, out: Floats) -> None:
        """Write the nonzero weights into `out`."""
        slack = self._thresholds * (gamma * (1 + _OPTIMAL)) + self._noise
        for _ in range(_STEPS_PER_WEIGHT * (len(out) + 5)):
            active = self._settle(gamma)
            size = len(active)
            self._scattered[self._slots[:size]] = self._values[:size]
            pull = self._cross - self._scattered[:size] @ self._rows[:size]
            excess = (np.abs(pull) - slack) * self._inverse_norms
            excess[active] = 0
            if not len(excess) or excess[worst := excess.argmax()] <= 0:
                break
            for _ in range(_AT_ONCE):  # one that was wrong to enter leaves again at little cost
                is_clear = self._enter(int(worst), 1.0 if pull[worst] > 0 else -1.0)
                excess[worst] = 0
                if not is_clear or excess[worst := excess.argmax()] <= 0:
                    break
        else:
            warn_of_limit()
        out[self._active[: self._size]] = self._values[: self._size]

    def _settle(self, gamma: float) -> Indices:
        """Move to the minimum over the active weights, dropping any that reach zero."""
        while size := self._size:
            active, values, signs = self._active[:size], self._values[:size], self._signs[:size]
            limits, factor = self._thresholds[active], self._factor[:, :size]
            half = dtrtrs(factor, self._cross[active] - gamma * (limits * signs), 0, 1)[0]
            goal = dtrtrs(factor, half)[0]
            agreement = goal * signs
            if self._has_free:
                agreement[limits == 0] = 1
            if agreement[agreement.argmin()] > 0:
                values[:] = goal
                break
            crossing = np.flatnonzero(agreement <= 0)
            distances = np.abs(values[crossing])
            reach = distances / (distances - agreement[crossing] + TINY)
            values += reach.min() * (goal - values)
            self._leave(int(crossing[reach.argmin()]))
        return self._active[: self._size]

    def _enter(self, j: int, sign: float) -> bool:
        """Returns whether the weight's column was clear of the active ones' span."""
        size, row = self._size, self._gram[j]
        column = row[self._active[:size]]
        if size:
            column = dtrtrs(self._factor[:, :size], column, 0, 1)[0]
        # A column that the active ones span gets a tiny pivot; the next step swaps one out.
        pivot = max(row[j] - column @ column, 0) + self._ridge[j]
        self._factor[:size, size], self._factor[size, size] = column, pivot**0.5
        self._active[size], self._values[size], self._signs[size] = j, 0.0, sign
        self._rows[size], self._slots[size] = row, size
        self._size += 1
        return bool(pivot > _CLEAR * row[j])

    def _leave(self, position: int) -> None:
        size, factor = self._size, self._factor
        freed, last = self._slots[position], int(self._slots[:size].argmax())
        self._rows[freed], self._slots[last] = self._rows[size - 1], freed
        if position < size - 1:
            tail = factor[position:size, position:size]
            _, rotated = qr_delete(
                np.eye(len(tail), order="F"), tail, 0, 1, "col", check_finite=False
            )
            factor[:position, position : size - 1] = factor[:position, position + 1 : size]
            factor[position:size, position : size - 1] = rotated
            for array in (self._active, self._values, self._signs, self._slots):
                array[position : size - 1] = array[position + 1 : size]
        self._size -= 1
