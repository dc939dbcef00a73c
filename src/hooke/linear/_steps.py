"""Two ways to find a step of Newton's method: from a Hessian that is built, or from products."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrs

from hooke._common import Floats
from hooke._statistics import TINY
from hooke.linear._active_set import JITTER, ActiveSet
from hooke.linear._hessian import Hessian
from hooke.linear._iterative import ROUGHLY, Operator, Quadratic, conjugate_gradients
from hooke.penalties import L1, Penalty

_DAMPING = 1e-11
"""Of the diagonal. It fixes directions that change nothing, such as a shift of every logit."""
_PARAMETERS_PER_STEP = 50
"""Building a Hessian takes as long as one step for each so many parameters."""
_STALE = 4.0
"""A preconditioner is kept until γ has changed by this factor."""


class Local(NamedTuple):
    """``½E`` around ``θ``, with the penalty ``Σ thresholds · terms(w) + ½ Σ ridge · θ²``."""

    theta: Floats
    gradient: Floats
    """Of all but the `thresholds`' part."""
    thresholds: Floats
    ridge: Floats
    penalty: Penalty
    gamma: float
    has_bias: bool

    def inverse(self, diagonal: Floats) -> Floats:
        """Of the whole diagonal, from the data term's; zero for what must not move."""
        inverse = 1 / np.where(diagonal + self.ridge > TINY, diagonal + self.ridge, np.inf)
        inverse[-1] *= self.has_bias
        return inverse

    def damped(self, times: Operator, diagonal: Floats) -> Operator:
        damping = self.ridge + _DAMPING * diagonal
        return lambda direction: times(direction) + damping * direction

    def proximal_step(self, times: Operator, diagonal: Floats) -> Floats:
        parts = self.gradient, self.thresholds, self.theta, self.penalty
        return Quadratic(self.damped(times, diagonal), self.inverse(diagonal), *parts).rough_step()


class RoughSteps:
    """By conjugate gradients or proximal steps, each with the Hessian at the present point."""

    is_fresh = True

    def __init__(self, remainder: float = ROUGHLY) -> None:
        self._remainder, self._gamma = remainder, np.inf
        self._blocks: Floats | None = None
        self._diagonal = np.empty(0)

    def find(self, local: Local, find_hessian: Callable[[], Hessian]) -> Floats:
        hessian = find_hessian()
        if local.thresholds.any():
            return local.proximal_step(hessian.times, hessian.diagonal)
        if not 0 < self._gamma / _STALE <= local.gamma <= self._gamma * _STALE:
            self._gamma, self._blocks = local.gamma, hessian.block_inverses(local.ridge)
            self._diagonal = hessian.diagonal
        if self._blocks is None or hessian.matrix.sparse is not None:
            self._diagonal = hessian.diagonal  # it preconditions some inputs, so it must be fresh
        times = local.damped(hessian.times, self._diagonal)
        precondition = hessian.preconditioner(local.inverse(self._diagonal), self._blocks)
        return conjugate_gradients(times, precondition, -local.gradient, share=self._remainder)[0]

    def forget(self) -> None:
        self._gamma = np.inf

    def learn(self, step: Floats, change: Floats, is_slow: bool) -> None:
        pass


class ExactSteps:
    """From a Hessian that is kept, and corrected, for as long as its steps converge quickly."""

    def __init__(self) -> None:
        self._hessian: Floats | None = None
        self._age = 0

    @property
    def is_fresh(self) -> bool:
        """Whether the next step will have the Hessian at its own point."""
        return self._hessian is None

    def find(self, local: Local, find_hessian: Callable[[], Hessian]) -> Floats:
        if self._hessian is None:
            self._hessian, self._age = find_hessian().toarray(), 0
        hessian, shape = self._hessian, local.theta.shape[::-1]
        theta, gradient = local.theta.T.ravel(), local.gradient.T.ravel()
        added = local.ridge.T.ravel() + _DAMPING * hessian.diagonal() + TINY
        if not local.thresholds.any():
            damped = hessian.copy()
            damped.flat[:: len(damped) + 1] += added
            try:
                # NumPy's, because SciPy's threads would spin against those of the products.
                factor = np.linalg.cholesky(damped.T)
            except np.linalg.LinAlgError:
                self.forget()
                return RoughSteps().find(local, find_hessian)
            return -dpotrs(factor.T, gradient)[0].reshape(shape).T
        if type(local.penalty) is not L1:
            return local.proximal_step(
                lambda direction: (hessian @ direction.T.ravel()).reshape(shape).T,
                hessian.diagonal().reshape(shape).T,
            )
        minimum, limits = np.zeros_like(theta), np.zeros(shape)
        limits[:, :-1] = local.thresholds.T
        cross = hessian @ theta + added * theta - gradient
        # The active set adds its own jitter, which here must damp the step and not shrink θ.
        ActiveSet(hessian, added - JITTER * hessian.diagonal(), cross, limits.ravel(), theta).solve(
            1.0, minimum
        )
        return (minimum - theta).reshape(shape).T

    def forget(self) -> None:
        self._hessian = None

    def learn(self, step: Floats, change: Floats, is_slow: bool) -> None:
        """Fit the Hessian to the `change` of the gradient over a `step` (BFGS), or drop it."""
        self._age += 1
        if self._hessian is None or (is_slow and self._age * _PARAMETERS_PER_STEP > step.size):
            return self.forget()
        step, change = step.T.ravel(), change.T.ravel()
        expected = self._hessian @ step
        if not 0 < 0.1 * (step @ expected) < step @ change:
            return self.forget()
        factors = np.stack([change / (step @ change), -expected / (step @ expected)])
        self._hessian += factors.T @ np.stack([change, expected])
