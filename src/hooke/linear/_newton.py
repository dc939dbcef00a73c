"""Newton's method for the elastic-net family under any loss, along a path of strengths."""

import warnings

import numpy as np
from scipy.linalg.lapack import dpotrs

from hooke._common import Floats, HookeWarning, row_blocks
from hooke.linear._active_set import ActiveSet
from hooke.linear._design import Design, Standardized
from hooke.linear._iterative import Quadratic
from hooke.search import stop_if_interrupted

_MAX_STEPS = 200
_DENSE_PARAMETERS = 1200
_DENSE_FLOPS = 4e9
_CHEAP_FLOPS = 2e6


class Newton:
    """Minimises ``½E`` over ``θ``: a row of weights for each input, then the biases.

    Small problems solve each quadratic model exactly, with a Hessian that is kept for as long as
    it converges quickly. Large ones solve it roughly, from products with the Hessian.
    """

    def __init__(self, design: Design, matrix: Standardized, start: Floats, tolerance: float):
        self._design, self._matrix, self._tolerance = design, matrix, tolerance
        self._weights = design.weights[:, None]
        flops = matrix.shape[0] * start.size**2
        is_sparse = matrix.offsets is not None
        self._is_dense = start.size <= _DENSE_PARAMETERS and flops <= _DENSE_FLOPS / 20**is_sparse
        if self._is_dense:
            self._matrix = Standardized(matrix.dense())
        else:
            self._tolerance *= 30  # the last step, which is kept, gains more than that
        self._is_cheap = flops <= _CHEAP_FLOPS
        self._hessian: Floats | None = None
        self._accept(start, self._apply(start) + design.offsets)

    def solve(self, l1: Floats, l2: Floats) -> Floats:
        """The minimum with the penalty ``Σ l1·|w| + l2·w²``, factors given per input."""
        thresholds, ridge = (np.append(f, 0)[:, None] + 0 * self.theta for f in (l1 / 2, l2))

        def penalty(theta: Floats) -> float:
            return float((thresholds * np.abs(theta) + ridge / 2 * theta**2).sum())

        last_gain = np.inf
        floor = 1e-9 * self._design.total * max(float(np.var(self._design.targets)), 1e-300)
        for _ in range(_MAX_STEPS):
            stop_if_interrupted()
            theta, gradient = self.theta, self._gradient + ridge * self.theta
            value = self.error / 2 + penalty(theta)
            find_step = self._exact_step if self._is_dense else self._truncated_step
            step = find_step(gradient, thresholds, ridge)
            shift = (thresholds * (np.abs(theta + step) - np.abs(theta))).sum()
            gain = -float((gradient * step).sum() + shift)
            if abs(gain) <= self._tolerance * (value + floor):
                return theta + step
            slope = self._gradient
            change, length = self._apply(step), 1.0
            while length > 1e-8:
                outputs = self.outputs + length * change
                error = self._error(outputs)
                fall = value - error / 2 - penalty(theta + length * step)
                if fall >= 1e-4 * length * gain - 1e-14 * value:
                    self._accept(theta + length * step, outputs, error)
                    break
                length /= 2
            else:
                break
            if self._is_cheap or length < 0.5 or gain > 0.3 * last_gain:
                self._hessian = None
            else:
                self._update_hessian(length * step, self._gradient - slope)
            last_gain = gain
        else:
            warnings.warn(
                f"The linear solver stopped after {_MAX_STEPS} steps, short of the minimum. A "
                "stronger gamma, or standardize=True, makes the problem easier.",
                HookeWarning,
                stacklevel=2,
            )
        return self.theta

    def _apply(self, theta: Floats) -> Floats:
        outputs = self._matrix @ theta[:-1]
        outputs += theta[-1]
        return outputs

    def _pull_back(self, residuals: Floats) -> Floats:
        bias = residuals.sum(axis=0) * self._design.fit_intercept
        return np.vstack([self._matrix.transposed_times(residuals), bias])

    def _error(self, outputs: Floats) -> float:
        return float(
            self._design.weights @ self._design.likelihood.deviance(outputs, self._design.targets)
        )

    def _accept(self, theta: Floats, outputs: Floats, error: float | None = None) -> None:
        self.theta, self.outputs = theta, outputs
        self.error = self._error(outputs) if error is None else error
        self.residuals = (
            self._design.likelihood.slope(outputs, self._design.targets) * self._weights
        )
        self._gradient = self._pull_back(self.residuals)

    def _exact_step(self, gradient: Floats, thresholds: Floats, ridge: Floats) -> Floats:
        if self._hessian is None:
            self._hessian = self._build_hessian()
        hessian, theta = self._hessian, self.theta.T.ravel()
        # Adding a constant to every class's logit changes nothing: damping fixes that freedom.
        diagonal = ridge.T.ravel() + 1e-11 * hessian.diagonal() + 1e-30
        if thresholds.any():
            cross = hessian @ theta + diagonal * theta - gradient.T.ravel()
            step = np.zeros_like(theta)
            ActiveSet(hessian, diagonal, cross, thresholds.T.ravel(), theta).solve(1.0, step)
            step -= theta
        else:
            damped = hessian.copy()
            damped.flat[:: len(damped) + 1] += diagonal
            try:
                # NumPy's, because SciPy's threads would spin against those of the products.
                factor = np.linalg.cholesky(damped.T)
            except np.linalg.LinAlgError:
                return self._truncated_step(gradient, thresholds, ridge)
            step = -dpotrs(factor.T, gradient.T.ravel())[0]
        return step.reshape(self.theta.shape[::-1]).T

    def _update_hessian(self, step: Floats, change: Floats) -> None:
        """Fit it to the change of the gradient over the last step (BFGS)."""
        if self._hessian is None:
            return
        step, change = step.T.ravel(), change.T.ravel()
        expected = self._hessian @ step
        if 0 < 0.1 * (step @ expected) < step @ change:
            factors = np.stack([change / (step @ change), -expected / (step @ expected)])
            self._hessian += factors.T @ np.stack([change, expected])
        else:
            self._hessian = None

    def _build_hessian(self) -> Floats:
        """In the order of ``θ.T.ravel()``."""
        width, n_outputs = self.theta.shape
        hessian = np.zeros((self.theta.size,) * 2)
        diagonal, rank_one = self._design.likelihood.curvature(self.outputs, self._design.targets)
        dtype, roots = self._matrix.values.dtype, np.sqrt(self._weights)
        for block in row_blocks(
            len(diagonal), self.theta.size, max(1 << 17, 256 * self.theta.size)
        ):
            values = self._matrix.values[block]
            rows = np.full((len(values), width), self._design.fit_intercept, dtype)
            rows[:, :-1] = values
            for k in range(n_outputs):
                scaled = rows * (roots[block] * np.sqrt(diagonal[block, k, None])).astype(dtype)
                own = slice(k * width, (k + 1) * width)
                hessian[own, own] += scaled.T @ scaled
            if rank_one is not None:
                shares = (roots[block] * rank_one[block]).astype(dtype, order="C")
                scaled = (shares[:, :, None] * rows[:, None]).reshape(len(rows), -1)
                hessian -= scaled.T @ scaled
        # It must stay positive definite through its rounding errors.
        hessian.flat[:: len(hessian) + 1] *= 1 + 100 * np.finfo(dtype).eps
        return hessian

    def _truncated_step(self, gradient: Floats, thresholds: Floats, ridge: Floats) -> Floats:
        diagonal, rank_one = self._design.likelihood.curvature(self.outputs, self._design.targets)
        diagonal = diagonal * self._weights
        own = diagonal if rank_one is None else diagonal * (1 - rank_one)
        scales = np.vstack([self._matrix.squares_times(own), own.sum(axis=0)]) + ridge
        dtype, damping = self._matrix.values.dtype, ridge + 1e-11 * scales
        diagonal = diagonal.astype(dtype, copy=False)
        rank_one = None if rank_one is None else rank_one.astype(dtype, copy=False)

        def curve(direction: Floats) -> Floats:
            change = self._apply(direction.astype(dtype, copy=False))
            if rank_one is not None:
                change -= np.einsum("ik,ik->i", change, rank_one)[:, None]
            change *= diagonal
            return self._pull_back(change) + damping * direction

        inverse = 1 / (scales + 1e-300)
        inverse[-1] *= self._design.fit_intercept
        return Quadratic(curve, inverse, gradient, thresholds, self.theta).step()
