"""Newton's method for any smooth loss and any penalty, along a path of strengths."""

from typing import NamedTuple

import numpy as np

from hooke._common import Floats
from hooke._likelihoods import Likelihood
from hooke._statistics import TINY
from hooke.linear._design import Design, without_outliers
from hooke.linear._hessian import Hessian, outputs_of, pull_back
from hooke.linear._iterative import warn_of_limit
from hooke.linear._matrix import Matrix
from hooke.linear._shrinkage import Shrinkage
from hooke.linear._steps import ExactSteps, Local, RoughSteps
from hooke.search import stop_if_interrupted

_MAX_STEPS = 200
_DENSE_PARAMETERS = 1200
_DENSE_FLOPS = 1e9
"""The most that a Hessian for many outputs may cost to build."""
_CHEAP_FLOPS = 2e6
"""A Hessian that costs less is built anew at every step."""
_SUFFICIENT = 1e-4
"""The share of its promised gain that a step must deliver."""
_SLOW = 0.3
"""A step that promises more than this share of the last one's gain shows slow convergence."""
_ROUNDING = 1e-14
"""Of E, as a share of it."""
_SINGLE_ROUNDING = 1e-8
"""Of E in single precision, for each row."""
_SHORTEST = 1e-12
_HARMLESS = 1e-6
"""A promised gain below this share of E may be rounding error, if no step can deliver it."""
_LEAST_CAUTION = 1e-9
_LOOSE = 1e-2
"""The tolerance for strengths that will not be chosen."""
_LOOSE_STEP = 0.15
_ROUGH = 1e-9
"""A tolerance above this is for validation."""


class _Evaluation(NamedTuple):
    outputs: Floats
    deviances: Floats
    slopes: Floats
    error: float


class Newton:
    """Minimises ``½E`` over ``θ``: a row of weights for each input, then the biases.

    After `solve`, `error` is the data term at the minimum.
    """

    _gradient: Floats
    """Of half the data term, at `theta`."""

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
        self._likelihood = likelihood or design.likelihood
        flops = matrix.shape[0] * start.size**2
        is_dense = _is_worth_building(matrix, start, flops, bool(shrinkage.share))
        self._is_cheap = is_dense and flops <= _CHEAP_FLOPS
        self._steps = ExactSteps() if is_dense else RoughSteps()
        self._matrix = Matrix(matrix.toarray()) if is_dense else matrix
        # The last step is kept, and leaves only a small part of what it gains.
        self._tolerance = tolerance * (10 if is_dense else 30 if shrinkage.share else 300)
        if not shrinkage.is_l1:  # the change of its value is known to fewer digits
            self._tolerance = max(self._tolerance, _ROUNDING / 10)
        # Exponentials for each class take most of the time, and half of it in single precision.
        is_single = self._likelihood.has_classes and self._matrix.dense.dtype == np.float32
        self._dtype = np.float32 if is_single else np.float64
        self._targets = design.targets.astype(self._dtype, copy=False)
        self._weights = design.weights[:, None].astype(self._dtype, copy=False)
        self._noise = _SINGLE_ROUNDING * design.total * is_single
        self._caution, self._has_flats = 1.0, False
        self._path: list[tuple[float, Floats]] = []
        self.move_to(start)

    def move_to(self, theta: Floats) -> None:
        self._accept(theta, self._evaluate(self._outputs_at(theta)))

    @property
    def is_iterative(self) -> bool:
        return isinstance(self._steps, RoughSteps)

    def loosen(self) -> None:
        """Solve the remaining strengths to about two digits, for they will not be chosen."""
        self._tolerance, self._steps = _LOOSE, RoughSteps(_LOOSE_STEP)

    def change_loss(self, likelihood: Likelihood, targets: Floats) -> None:
        self._likelihood, self._targets = likelihood, targets
        self._caution = max(self._caution, 0.1)
        self._steps.forget()
        self._accept(self.theta, self._evaluate(self.outputs))

    def solve(self, gamma: float) -> Floats:
        """The minimum at this strength. Strengths should come in descending order."""
        factors, share, penalty = self._shrinkage
        thresholds = (gamma * share / 2 * factors)[:, None]
        ridge = np.append(gamma * (1 - share) * factors, 0)[:, None] + 0 * self.theta
        has_bias = self._design.fit_intercept
        local = Local(self.theta, self._gradient, thresholds, ridge, penalty, gamma, has_bias)
        if (guess := self._guess(gamma)) is not None:
            trial = self._evaluate(self._outputs_at(guess))
            if self._value(local, guess, trial) < self._value(local, self.theta, self._at):
                self._accept(guess, trial)
        theta = self._descend(local)
        self._path = [*self._path[-1:], (gamma, theta)]
        return theta

    def _guess(self, gamma: float) -> Floats | None:
        """The path's last two points predict the next: along log γ for L2, and along γ for L1."""
        if len(self._path) < 2 or not self._shrinkage.is_l1:
            return None
        (first, before), (second, last) = self._path
        if not first > second > gamma > 0:
            return None
        if not self._shrinkage.share:
            return last + (last - before) * min(np.log(second / gamma) / np.log(first / second), 1)
        guess = last + (last - before) * min((second - gamma) / (first - second), 1)
        guess[:-1] *= guess[:-1] * last[:-1] > 0
        return guess

    def _descend(self, local: Local) -> Floats:
        last_gain, floor = np.inf, 1e-9 * self._design.null_error + TINY
        for _ in range(_MAX_STEPS):
            stop_if_interrupted()
            theta, slope, is_fresh = self.theta, self._gradient, self._steps.is_fresh
            local = local._replace(theta=theta, gradient=slope + local.ridge * theta)
            value, step = (
                self._value(local, theta, self._at),
                self._steps.find(local, self._hessian),
            )
            gain = -float(np.vdot(local.gradient, step))
            if self._shrinkage.share:
                terms = local.penalty.terms
                growth = terms(theta[:-1] + step[:-1]) - terms(theta[:-1])
                gain -= float((local.thresholds * growth).sum())
            size = value + floor - self._outliers_part()
            if abs(gain) <= self._tolerance_now(is_fresh) * size + self._noise:
                self.error = self._at.error + 2 * float(np.vdot(slope, step)) + gain
                return theta + step
            length = self._advance(local, step, value, gain)
            is_lost_in_rounding = length < 1 and gain < 100 * _ROUNDING * value
            if (is_lost_in_rounding and not self._has_flats) or (is_fresh and not length):
                break
            if self._has_flats:
                caution = self._caution * (
                    0.1 if length == 1 else max(0.1 / (length + TINY), 1) ** 0.5
                )
                self._caution = min(max(caution, _LEAST_CAUTION), 1.0)
            if self._has_flats or self._is_cheap or not length or (length < 0.5 and not is_fresh):
                self._steps.forget()
            elif not self._likelihood.is_quadratic:
                is_slow = length < 0.5 or gain > _SLOW * last_gain
                self._steps.learn(length * step, self._gradient - slope, is_slow)
            last_gain = gain
        if not gain <= _HARMLESS * size:
            warn_of_limit()
        return self.theta

    def _advance(self, local: Local, step: Floats, value: float, gain: float) -> float:
        """Take as much of the step as lowers E enough, and return that share, which may be 0."""
        change, length = outputs_of(self._matrix, step, self._dtype), 1.0
        while length > _SHORTEST:
            theta = self.theta + length * step
            trial = self._evaluate(self.outputs + (change if length == 1 else length * change))
            fall = value - self._value(local, theta, trial)
            if fall >= _SUFFICIENT * length * gain - _ROUNDING * value - self._noise:
                self._accept(theta, trial)
                return length
            if self._has_flats and length == 1:
                length = self._lowest_point(local, step, change, gain)
            else:
                length /= 2 if length > 0.2 else 8
        return 0.0

    def _lowest_point(self, local: Local, step: Floats, change: Floats, gain: float) -> float:
        """Along a step. Halving would jump over the narrow curved parts of the rows' losses."""
        from scipy.optimize import brentq

        weighted, stiffness = change * self._weights, np.vdot(local.ridge * step, step)

        def slope(length: float) -> float:
            slopes = self._likelihood.slope(self.outputs + length * change, self._targets)
            return float(np.vdot(slopes - self._at.slopes, weighted) + length * stiffness - gain)

        if not slope(1) > 0 < gain:
            return 0.5
        return min(brentq(slope, 0, 1, xtol=_SHORTEST, rtol=1e-4, disp=False), 0.99)

    def _value(self, local: Local, theta: Floats, at: _Evaluation) -> float:
        value = (at.error + np.vdot(local.ridge * theta, theta)) / 2
        if self._shrinkage.share:
            value += (local.thresholds * local.penalty.terms(theta[:-1])).sum()
        return float(value)

    def _outliers_part(self) -> float:
        """Of ``½E``. Under a robust loss it may be huge, and says nothing of what can be gained."""
        if not self._has_flats:
            return 0.0
        return (self._at.error - without_outliers(self._at.deviances, self._design.weights)) / 2

    def _tolerance_now(self, is_fresh: bool) -> float:
        """With the true Hessian of a smooth loss, a step leaves about the square of its gain."""
        is_true = is_fresh and self._is_cheap and self._shrinkage.is_l1 and not self._has_flats
        return (
            self._tolerance**0.5 / 10 if is_true and self._tolerance > _ROUGH else self._tolerance
        )

    def _outputs_at(self, theta: Floats) -> Floats:
        outputs = outputs_of(self._matrix, theta, self._dtype)
        if self._design.all_offsets is not None:
            outputs += self._design.offsets
        return outputs

    def _evaluate(self, outputs: Floats) -> _Evaluation:
        deviances, slopes = self._likelihood.deviance_and_slope(outputs, self._targets)
        return _Evaluation(outputs, deviances, slopes, float(self._design.weights @ deviances))

    def _accept(self, theta: Floats, at: _Evaluation) -> None:
        self.theta, self.outputs, self._at, self.error = theta, at.outputs, at, at.error
        slopes = at.slopes * self._weights
        self._gradient = pull_back(self._matrix, slopes, self._design.fit_intercept)

    def _hessian(self) -> Hessian:
        own, probabilities = self._likelihood.curvature(self.outputs, self._targets)
        safe = self._likelihood.safe_curvature(self.outputs, self._targets)
        if safe is not None:
            # Where the loss is straight, a Newton step could be endless. Some of the safe
            # curvature is mixed in, and less after every step that succeeds.
            own, self._has_flats = own + self._caution * (safe - own), True
        return Hessian(self._matrix, own * self._weights, probabilities, self._design.fit_intercept)


def _is_worth_building(matrix: Matrix, theta: Floats, flops: float, has_l1: bool) -> bool:
    if theta.size > _DENSE_PARAMETERS:
        return False
    # Rough steps are slower under L1, which has no block preconditioner.
    allowed = _DENSE_FLOPS * (4 if has_l1 else 1)
    if 2 * matrix.n_sparse > matrix.shape[1]:
        return flops <= allowed / 20  # and faster on sparse inputs
    # With one output, a dense Hessian costs only as much as a few dozen products with it.
    return theta.shape[1] == 1 or flops <= allowed
