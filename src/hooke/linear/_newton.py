"""Newton's method for any smooth loss and any penalty, along a path of strengths."""

import numpy as np
from scipy.linalg.lapack import dpotrs

from hooke._common import Floats
from hooke._likelihoods import Likelihood
from hooke._statistics import TINY
from hooke.linear._active_set import ActiveSet
from hooke.linear._design import Design
from hooke.linear._hessian import Hessian, outputs_of, pull_back
from hooke.linear._iterative import Quadratic, conjugate_gradients, warn_of_limit
from hooke.linear._matrix import Matrix
from hooke.linear._shrinkage import Shrinkage
from hooke.search import stop_if_interrupted

_MAX_STEPS = 200
_DENSE_PARAMETERS = 1200
_DENSE_FLOPS = 1e9
"""The most that a Hessian for many outputs, or of sparse inputs, may cost to build."""
_CHEAP_FLOPS = 2e6
"""A Hessian that costs less is built anew at every step."""
_DAMPING = 1e-11
"""Of the diagonal. It fixes directions that change nothing, such as a shift of every logit."""
_SUFFICIENT = 1e-4
"""The share of its promised gain that a step must deliver."""
_ROUNDING = 1e-14
"""Of E, as a share of it."""
_SINGLE_ROUNDING = 1e-8
"""Of E in single precision, for each row."""
_SHORTEST = 1e-12
_PARAMETERS_PER_STEP = 50
"""Building a Hessian takes as long as one step for each so many parameters."""
_HARMLESS = 1e-6
"""A promised gain below this share of E may be rounding error, if no step can deliver it."""
_LEAST_CAUTION = 1e-9
_STALE = 4.0
"""A preconditioner is kept until γ has changed by this factor."""


class Newton:
    """Minimises ``½E`` over ``θ``: a row of weights for each input, then the biases.

    Small problems solve each quadratic model exactly, with a Hessian that is kept for as long as
    it converges quickly. Large ones solve it roughly, from products with the Hessian.
    """

    def __init__(
        self,
        design: Design,
        matrix: Matrix,
        shrinkage: Shrinkage,
        start: Floats,
        tolerance: float,
        likelihood: Likelihood | None = None,
    ) -> None:
        self._design, self._shrinkage = design, shrinkage
        self._likelihood, self._targets = likelihood or design.likelihood, design.targets
        flops = matrix.shape[0] * start.size**2
        self._is_dense = start.size <= _DENSE_PARAMETERS and _is_worth_building(
            matrix, start.shape[1], flops, bool(shrinkage.share)
        )
        self._matrix = Matrix(matrix.toarray()) if self._is_dense else matrix
        # The last step is kept, and leaves only a small part of what it gains.
        self._tolerance = tolerance * (10 if self._is_dense else 30 if shrinkage.share else 300)
        # Exponentials for each class take most of the time, and half of it in single precision.
        is_single = self._likelihood.has_classes and self._matrix.dense.dtype == np.float32
        self._dtype = np.dtype(np.float32 if is_single else float)
        self._targets = self._targets.astype(self._dtype, copy=False)
        self._weights = design.weights[:, None].astype(self._dtype, copy=False)
        self._noise = _SINGLE_ROUNDING * design.total * is_single
        if not shrinkage.is_l1:  # its value is known to fewer digits
            self._tolerance = max(self._tolerance, _ROUNDING / 10)
        self._is_cheap = flops <= _CHEAP_FLOPS
        self._hessian: Floats | None = None
        self._guide: tuple[float, tuple[Floats, Floats | None]] | None = None
        """A strength, and the Hessian's diagonal and inverted blocks there."""
        self._age = 0
        """The steps since the Hessian was built."""
        self._path: list[tuple[float, Floats]] = []
        self._caution, self._has_flats = 1.0, False
        self.move_to(start)

    def move_to(self, theta: Floats) -> None:
        outputs = self._outputs_at(theta)
        self._accept(theta, outputs, *self._evaluate(outputs))

    def _outputs_at(self, theta: Floats) -> Floats:
        outputs = outputs_of(self._matrix, theta, self._dtype)
        if self._design.all_offsets is not None:
            outputs += self._design.offsets
        return outputs

    def change_loss(self, likelihood: Likelihood, targets: Floats) -> None:
        self._likelihood, self._targets, self._hessian, self._guide = (
            likelihood,
            targets,
            None,
            None,
        )
        self._caution = max(self._caution, 0.1)
        self._accept(self.theta, self.outputs, *self._evaluate(self.outputs))

    def solve(self, gamma: float) -> Floats:
        """The minimum at this strength. Strengths should come in order."""
        theta = self._minimum(gamma, self._guess(gamma))
        self._path = [*self._path[-1:], (gamma, theta)]
        return theta

    def _guess(self, gamma: float) -> Floats | None:
        """Under L2 the path is smooth, so its last two points predict the next."""
        if self._shrinkage.share or len(self._path) < 2:
            return None
        (first, before), (second, last) = self._path
        if not first > second > gamma > 0:
            return None
        return last + (last - before) * min(np.log(second / gamma) / np.log(first / second), 1)

    def _minimum(self, gamma: float, guess: Floats | None) -> Floats:
        factors, share, penalty = self._shrinkage
        thresholds = (gamma * share / 2 * factors)[:, None]
        ridge = np.append(gamma * (1 - share) * factors, 0)[:, None] + 0 * self.theta

        def value_of(theta: Floats) -> float:
            own = (thresholds * penalty.terms(theta[:-1])).sum() if share else 0
            return float(own + np.vdot(ridge * theta, theta) / 2)

        if guess is not None:
            error, slopes = self._evaluate(outputs := self._outputs_at(guess))
            if error / 2 + value_of(guess) < self.error / 2 + value_of(self.theta):
                self._accept(guess, outputs, error, slopes)
        last_gain, floor = np.inf, 1e-9 * self._design.null_error + TINY
        for count in range(_MAX_STEPS):
            stop_if_interrupted()
            theta, gradient = self.theta, self._gradient + ridge * self.theta
            value, is_fresh = self.error / 2 + value_of(theta), self._hessian is None
            step = self._exact_step(gradient, thresholds, ridge) if self._is_dense else None
            if step is None:
                step = self._truncated_step(gradient, thresholds, ridge, gamma)
            gain = -float(np.vdot(gradient, step))
            if share:
                growth = penalty.terms(theta[:-1] + step[:-1]) - penalty.terms(theta[:-1])
                gain -= float((thresholds * growth).sum())
            if abs(gain) <= self._tolerance * (value + floor) + self._noise:
                return theta + step
            before, change = self._gradient, outputs_of(self._matrix, step, self._dtype)
            length = 1.0
            while length > _SHORTEST:
                outputs = self.outputs + (change if length == 1 else length * change)
                error, slopes = self._evaluate(outputs)
                fall = value - error / 2 - value_of(theta + length * step)
                if fall >= _SUFFICIENT * length * gain - _ROUNDING * value - self._noise:
                    break
                length /= 2 if length > 0.2 else 8
            if length <= _SHORTEST or (length < 1 and gain < 100 * _ROUNDING * value):
                if gain <= _HARMLESS * (value + floor):
                    return theta
                if is_fresh:
                    warn_of_limit(count + 1)
                    return theta
                self._hessian = None
                continue
            self._accept(theta + length * step, outputs, error, slopes)
            self._age += 1
            is_slow = gain > 0.3 * last_gain and self._age * _PARAMETERS_PER_STEP > theta.size
            if self._has_flats:
                caution = self._caution * (0.1 if length == 1 else 1 / length)
                self._caution, self._hessian = min(max(caution, _LEAST_CAUTION), 1.0), None
            elif self._likelihood.is_quadratic:
                pass
            elif self._is_cheap or length < 0.5 or is_slow:
                self._hessian = None
            else:
                self._update_hessian(length * step, self._gradient - before)
            last_gain = gain
        warn_of_limit(_MAX_STEPS)
        return self.theta

    def _evaluate(self, outputs: Floats) -> tuple[float, Floats]:
        deviances, slopes = self._likelihood.deviance_and_slope(outputs, self._targets)
        return float(self._design.weights @ deviances), slopes

    def _accept(self, theta: Floats, outputs: Floats, error: float, slopes: Floats) -> None:
        self.theta, self.outputs, self.error = theta, outputs, error
        slopes = slopes * self._weights
        self._gradient = pull_back(self._matrix, slopes, self._design.fit_intercept)

    def _curvature(self) -> Hessian:
        own, probabilities = self._likelihood.curvature(self.outputs, self._targets)
        safe = self._likelihood.safe_curvature(self.outputs, self._targets)
        if safe is not None:
            # Where the loss is straight, a Newton step could be endless. Some of the safe
            # curvature is mixed in, and less after every step that succeeds.
            own, self._has_flats = own + self._caution * (safe - own), True
        return Hessian(self._matrix, own * self._weights, probabilities, self._design.fit_intercept)

    def _exact_step(self, gradient: Floats, thresholds: Floats, ridge: Floats) -> Floats | None:
        if self._hessian is None:
            self._hessian, self._age = self._curvature().toarray(), 0
        hessian, theta, shape = self._hessian, self.theta.T.ravel(), self.theta.shape[::-1]
        diagonal = ridge.T.ravel() + _DAMPING * hessian.diagonal() + TINY
        if thresholds.any() and not self._shrinkage.is_l1:
            damping = diagonal.reshape(shape).T

            def times(direction: Floats) -> Floats:
                return (hessian @ direction.T.ravel()).reshape(shape).T + damping * direction

            inverse = self._inverse(hessian.diagonal().reshape(shape).T + ridge)
            penalty = self._shrinkage.penalty
            return Quadratic(times, inverse, gradient, thresholds, self.theta, penalty).rough_step()
        if thresholds.any():
            cross = hessian @ theta + diagonal * theta - gradient.T.ravel()
            step, limits = np.zeros_like(theta), np.tile(np.append(thresholds, 0), shape[0])
            ActiveSet(hessian, diagonal, cross, limits, theta).solve(1.0, step)
            return (step - theta).reshape(shape).T
        damped = hessian.copy()
        damped.flat[:: len(damped) + 1] += diagonal
        try:
            # NumPy's, because SciPy's threads would spin against those of the products.
            factor = np.linalg.cholesky(damped.T)
        except np.linalg.LinAlgError:
            self._hessian = None
            return None
        return -dpotrs(factor.T, gradient.T.ravel())[0].reshape(shape).T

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

    def _inverse(self, diagonal: Floats) -> Floats:
        inverse = 1 / np.where(diagonal > TINY, diagonal, np.inf)
        inverse[-1] *= self._design.fit_intercept
        return inverse

    def _truncated_step(
        self, gradient: Floats, thresholds: Floats, ridge: Floats, gamma: float
    ) -> Floats:
        hessian, (built_at, guide) = self._curvature(), self._guide or (np.inf, None)
        is_near = 0 < built_at / _STALE <= gamma <= built_at * _STALE and not self._has_flats
        if guide is None or not is_near or thresholds.any():
            blocks = None if thresholds.any() else hessian.block_inverses(ridge)
            self._guide = gamma, (guide := (hessian.diagonal, blocks))
        diagonal, blocks = guide
        if blocks is None or self._matrix.sparse is not None:  # then the diagonal must be fresh
            diagonal = hessian.diagonal
        damping, inverse = ridge + _DAMPING * diagonal, self._inverse(diagonal + ridge)

        def times(direction: Floats) -> Floats:
            return hessian.times(direction) + damping * direction

        if thresholds.any():
            penalty = self._shrinkage.penalty
            return Quadratic(times, inverse, gradient, thresholds, self.theta, penalty).rough_step()
        return conjugate_gradients(times, hessian.preconditioner(inverse, blocks), -gradient)[0]


def _is_worth_building(matrix: Matrix, n_outputs: int, flops: float, has_l1: bool) -> bool:
    """With one output, a dense Hessian costs only as much as a few dozen products with it."""
    # Iterative steps are slower under L1, which has no block preconditioner.
    allowed = _DENSE_FLOPS * (4 if has_l1 else 1)
    if matrix.sparse is not None and 2 * matrix.n_sparse > matrix.shape[1]:
        return flops <= allowed / 20
    return n_outputs == 1 or flops <= allowed
