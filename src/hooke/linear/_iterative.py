"""The minimum of a quadratic plus a penalty, from products with the quadratic's matrix."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hooke._common import Floats, HookeWarning, Mask
from hooke._statistics import TINY
from hooke.linear._shrinkage import is_norm
from hooke.penalties import L1, Penalty
from hooke.search import stop_if_interrupted

Operator = Callable[[Floats], Floats]

MOST_PRODUCTS = 250
"""For one step of Newton's method, which need not be exact."""
ROUGHLY = 3e-3
"""The share of the squared gradient that may remain after such a step."""
_SETTLED = 5
"""After so many proximal steps with the same signs, conjugate gradients take over."""
_MOST_CROSSINGS = 3
"""With the signs fixed there may be no minimum: classes can shift together at no cost."""


def warn_of_limit() -> None:
    warnings.warn(
        "The linear solver reached its limit of steps, short of the minimum. A stronger gamma, "
        "or standardize=True, makes the problem easier.",
        HookeWarning,
        stacklevel=3,
    )


def conjugate_gradients(
    times: Operator,
    precondition: Operator,
    goal: Floats,
    enough: float | None = None,
    most: int = MOST_PRODUCTS,
    gives_up: Callable[[Floats], bool] | None = None,
    share: float = ROUGHLY,
) -> tuple[Floats, bool]:
    """Solve ``Hx = goal``, and say whether that took fewer than `most` products.

    It stops once the residual's preconditioned square is at most `enough`, or else that `share`.
    """
    solution, residual, direction = np.zeros_like(goal), goal.copy(), precondition(goal)
    size = np.vdot(residual, direction)
    enough = share * size if enough is None else enough
    for _ in range(most):
        stop_if_interrupted()
        if size <= enough or (gives_up and gives_up(solution)):
            return solution, True
        image = times(direction)
        if (curvature := np.vdot(direction, image)) <= 0:
            return solution, True
        solution += size / curvature * direction
        residual -= size / curvature * image
        scaled = precondition(residual)
        size, previous = np.vdot(residual, scaled), size
        direction = scaled + size / previous * direction
    return solution, False


@dataclass(frozen=True, eq=False)
class Quadratic:
    """``gradientᵀs + ½ sᵀHs + Σ thresholds · terms(theta + s)``, as a function of the step ``s``.

    The penalty covers the rows that `thresholds` has, so a last row of biases is free.
    """

    times: Operator
    """The product with ``H``."""
    inverse: Floats
    """Of its diagonal; zero for an entry that must not move."""
    gradient: Floats
    thresholds: Floats
    theta: Floats
    penalty: Penalty

    def rough_step(self) -> Floats:
        """Under a norm, proximal steps find the zeros, and then conjugate gradients the rest."""
        step, image, _ = self.proximal_steps(until_settled=is_norm(self.penalty))
        if not is_norm(self.penalty):
            return step
        is_l1, point, limits = type(self.penalty) is L1, self.theta + step, np.zeros_like(step)
        limits[: len(self.thresholds)], crossings = self.thresholds, 0

        def by_group(values: Floats) -> Floats:
            return values if is_l1 else np.einsum("ik->i", values)[:, None]

        norms = np.sqrt(by_group(point**2))
        outward = point / (norms + TINY) * (limits > 0)
        # Away from zero a norm is smooth. It bends only across its own direction.
        bend = 0.0 if is_l1 else limits / np.where(norms > 0, norms, np.inf)

        def times(direction: Floats) -> Floats:
            across = 0 if is_l1 else bend * (direction - outward * by_group(outward * direction))
            return self.times(direction) + across

        def passing(further: Floats) -> Mask:
            return by_group((point + further) * outward) < 0

        def gives_up(further: Floats) -> bool:
            nonlocal crossings
            crossings += bool(passing(further).any())
            return crossings > _MOST_CROSSINGS

        def value(step: Floats, image: Floats) -> float:
            growth = self.penalty.terms(self.theta + step) - self.penalty.terms(self.theta)
            return float(np.vdot(self.gradient + image / 2, step) + np.vdot(limits, growth))

        inverse = self.inverse * ((norms > 0) | (limits == 0))
        inverse /= 1 + inverse * bend * (1 - outward**2)
        goal = -(self.gradient + image + limits * outward)
        further, _ = conjugate_gradients(times, inverse.__mul__, goal, gives_up=gives_up)
        to_beat = value(step, image)
        for length in (1, 0.3, 0.1, 0.01):
            trial = np.where(passing(length * further), -self.theta, step + length * further)
            if value(trial, self.times(trial)) < to_beat:
                return trial
        return step

    def proximal_steps(
        self, enough: float | None = None, most: int = MOST_PRODUCTS, until_settled: bool = False
    ) -> tuple[Floats, Floats, bool]:
        """FISTA with restarts, until a move's square is at most `enough`, or by default roughly.

        With `until_settled`, it goes on until the zeros, and under L1 the signs, stay the same.
        Returns the step, its product with ``H``, and whether `most` products sufficed.
        """
        step = image = ahead = ahead_image = np.zeros_like(self.theta)
        rate, run, settled, n_penalised = 1.0, 0, 0, len(self.thresholds)
        inverse, is_l1 = self.inverse, type(self.penalty) is L1
        if not is_l1:
            inverse = self._pooled_inverse()
        diagonal = 1 / np.where(inverse > 0, inverse, np.inf)
        pattern_of: Operator = np.sign if is_l1 else np.logical_not
        pattern = pattern_of(self.theta)
        for _ in range(most):
            stop_if_interrupted()
            sizes = rate * inverse
            new = self.theta + ahead - sizes * (self.gradient + ahead_image)
            reach = sizes[:n_penalised] * self.thresholds
            new[:n_penalised] = self.penalty.prox(new[:n_penalised], reach)
            new -= self.theta
            move = new - ahead
            change, pushed = self.times(move), diagonal * move
            if rate * np.vdot(move, change) > (1 + 1e-9) * (size := np.vdot(move, pushed)):
                rate /= 2
                continue
            if until_settled:
                last_pattern, pattern = pattern, pattern_of(self.theta + new)
                settled = (settled + 1) * np.array_equal(pattern, last_pattern)
            run = 0 if np.vdot(pushed, new - step) < 0 else run + 1
            momentum, new_image = run / (run + 3), ahead_image + change
            ahead, step = new + momentum * (new - step), new
            ahead_image, image = new_image + momentum * (new_image - image), new_image
            enough = ROUGHLY * size / rate**2 if enough is None else enough
            if settled == _SETTLED or (not until_settled and size / rate**2 <= enough):
                return step, image, True
        return step, image, False

    def _pooled_inverse(self) -> Floats:
        """A group's proximal step needs one step size for all its weights."""
        inverse, n_penalised = self.inverse.copy(), len(self.thresholds)
        by_input = inverse[:n_penalised].min(axis=1, keepdims=True) + 0 * inverse[:n_penalised]
        pooled = self.penalty.pool(1 / np.where(by_input > 0, by_input, np.inf))
        inverse[:n_penalised] = 1 / np.where(pooled > 0, pooled, np.inf)
        return inverse
