"""A rough minimum of a quadratic plus L1, where only products with its matrix are affordable."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hooke._common import Floats, Mask
from hooke.penalties import L1
from hooke.search import stop_if_interrupted

_MOST_PRODUCTS = 250
_ENOUGH = 3e-3
"""The share of the squared gradient that may remain."""
_SETTLED = 5
_MOST_CROSSINGS = 3
"""With the signs fixed there may be no minimum: classes can shift together at no cost."""


@dataclass(frozen=True, eq=False)
class Quadratic:
    """``gradientᵀs + ½ sᵀHs + Σ thresholds·|theta + s|``, as a function of the step ``s``."""

    times: Callable[[Floats], Floats]
    """The product with ``H``."""
    inverse: Floats
    """Of its diagonal; zero for an entry that must not move."""
    gradient: Floats
    thresholds: Floats
    theta: Floats

    def step(self) -> Floats:
        """Proximal steps find the signs, then conjugate gradients the sizes."""
        if not self.thresholds.any():
            return self._conjugate_gradients(-self.gradient, self.inverse)
        step, image = self._proximal_steps()
        signs = np.sign(self.theta + step) * (self.thresholds > 0)

        def passing(further: Floats) -> Mask:
            return (self.theta + step + further) * signs < 0

        further = self._conjugate_gradients(
            -(self.gradient + image + self.thresholds * signs),
            self.inverse * ((signs != 0) | (self.thresholds == 0)),
            lambda further: passing(further).any(),
        )
        to_beat = self._value(step, image)
        for length in (1, 0.3, 0.1, 0.01):
            trial = np.where(passing(length * further), -self.theta, step + length * further)
            if self._value(trial, self.times(trial)) < to_beat:
                return trial
        return step

    def _value(self, step: Floats, image: Floats) -> float:
        shift = self.thresholds * (np.abs(self.theta + step) - np.abs(self.theta))
        return float(np.vdot(self.gradient + image / 2, step) + shift.sum())

    def _proximal_steps(self) -> tuple[Floats, Floats]:
        """Accelerated, until the signs stay the same. Returns the step and its product."""
        step = image = ahead = ahead_image = np.zeros_like(self.theta)
        rate, run, settled = 1.0, 0, 0
        diagonal = 1 / np.where(self.inverse > 0, self.inverse, np.inf)
        for _ in range(_MOST_PRODUCTS):
            stop_if_interrupted()
            sizes = rate * self.inverse
            moved = self.theta + ahead - sizes * (self.gradient + ahead_image)
            new = L1().prox(moved, sizes * self.thresholds) - self.theta
            move = new - ahead
            change = self.times(move)
            if rate * np.vdot(move, change) > np.vdot(move, diagonal * move):
                rate /= 2
                continue
            is_same = np.array_equal(np.sign(self.theta + new), np.sign(self.theta + step))
            settled = (settled + 1) * is_same
            run = 0 if np.vdot(diagonal * move, new - step) < 0 else run + 1
            momentum, new_image = run / (run + 3), ahead_image + change
            ahead, step = new + momentum * (new - step), new
            ahead_image, image = new_image + momentum * (new_image - image), new_image
            if settled == _SETTLED:
                break
        return step, image

    def _conjugate_gradients(
        self, goal: Floats, inverse: Floats, changes_sign: Callable[[Floats], object] | None = None
    ) -> Floats:
        """Solve ``Hx = goal`` for the entries where `inverse` is not zero."""
        solution, residual, direction = np.zeros_like(goal), goal.copy(), inverse * goal
        size = np.vdot(residual, direction)
        enough, crossings = _ENOUGH * size, 0
        for _ in range(_MOST_PRODUCTS):
            stop_if_interrupted()
            if size <= enough or crossings > _MOST_CROSSINGS:
                break
            image = self.times(direction)
            if (curvature := np.vdot(direction, image)) <= 0:
                break
            solution += size / curvature * direction
            residual -= size / curvature * image
            scaled = inverse * residual
            size, previous = np.vdot(residual, scaled), size
            direction = scaled + size / previous * direction
            crossings += bool(changes_sign and changes_sign(solution))
        return solution
