"""L1 under a loss with a kink is a linear program. On wide data its equations are one for each row.

Weights and residuals are each split into a positive and a negative part, and Mehrotra's
predictor-corrector method follows the central path (Portnoy and Koenker, 1997).
"""

import numpy as np
from scipy.linalg.lapack import dpotrs

from hooke._common import Floats
from hooke.linear._design import Design, without_outliers
from hooke.search import stop_if_interrupted

_MOST_STEPS = 50
_SIGNS = np.array([[1.0], [-1.0]])
_SHORT_OF_THE_EDGE = 0.9995
_GAP, _PROVEN = 1e-12, 1e-9
"""As shares of E: the duality gap that is aimed for, and the largest that is accepted."""
_ROUNDING = 1e-14


def interior_point(
    design: Design, inputs: Floats, thresholds: Floats
) -> tuple[Floats, float, Floats] | None:
    """The minimum of ``½ Σ s·d + Σ thresholds·|w|``, for one output and no free input.

    Returns θ, its data term and the rows' slopes; or None if rounding errors leave it unproven.
    """
    low, high = design.likelihood.kink or (0, 0)
    size = design.null_error / design.total or 1.0
    targets = (design.centered_targets - design.offsets)[:, 0] / size
    costs = np.hstack([[thresholds] * 2, np.outer([-low, high], design.weights)])
    weights, bias, prices = _central_path(inputs, targets, costs, design.fit_intercept)
    theta = np.append(size * weights, design.constant + size * bias)[:, None]
    outputs = inputs @ theta[:-1] + theta[-1] + design.offsets
    errors = design.likelihood.deviance(outputs, design.targets)
    error, penalty = float(design.weights @ errors), 2 * size * thresholds @ np.abs(weights)
    gap = error + penalty - 2 * size * (prices @ targets)
    scale = without_outliers(errors, design.weights) + penalty + design.null_error / 10
    is_proven = gap <= _PROVEN * scale + _ROUNDING * error
    return (theta, error, -(prices / design.weights)[:, None]) if is_proven else None


@np.errstate(all="ignore")
def _central_path(
    inputs: Floats, targets: Floats, costs: Floats, has_bias: bool
) -> tuple[Floats, float, Floats]:
    """The weights, the bias and the dual variables. `costs` has a row for each sign."""
    n_rows, n_inputs = inputs.shape
    goal = np.append(np.zeros(n_inputs), targets)
    parts, slacks = (_SIGNS * goal).clip(0) + costs[:, n_inputs:].mean() / costs, costs.copy()
    prices, bias = np.zeros(n_rows), 0.0

    def step(change: Floats) -> tuple[Floats, Floats, Floats, float]:
        """Newton's step for this `change` of ``parts · slacks``, as far as both stay positive."""
        net = (_SIGNS * (parts + change / slacks)).sum(axis=0)
        move = dpotrs(factor, targets - bias - inputs @ net[:n_inputs] - net[n_inputs:])[0]
        shift = has_bias * move.sum() / for_bias.sum()
        move -= shift * for_bias
        of_slacks = -_SIGNS * np.append(move @ inputs, move)
        of_parts = (change - parts * of_slacks) / slacks
        primal = _SHORT_OF_THE_EDGE / max(-(of_parts / parts).min(), _SHORT_OF_THE_EDGE)
        dual = _SHORT_OF_THE_EDGE / max(-(of_slacks / slacks).min(), _SHORT_OF_THE_EDGE)
        return primal * of_parts, dual * of_slacks, dual * move, primal * shift

    for _ in range(_MOST_STEPS):
        stop_if_interrupted()
        gap, cost = np.vdot(parts, slacks), min(np.vdot(parts, costs), costs[:, n_inputs:].sum())
        if not gap > _GAP * cost:
            break
        ratios = (parts / slacks).sum(axis=0)
        scaled = inputs * np.sqrt(ratios[:n_inputs])
        system = scaled @ scaled.T + np.diag(ratios[n_inputs:])
        system.flat[:: n_rows + 1] *= 1 + _ROUNDING  # or copies of a row would make it singular
        # The bias's own equation makes this constant idle, and it keeps the system regular.
        system += has_bias * system.diagonal().mean()
        try:
            factor = np.linalg.cholesky(system).T
        except np.linalg.LinAlgError:
            break
        for_bias = dpotrs(factor, np.ones(n_rows))[0]
        of_parts, of_slacks, _, _ = step(-parts * slacks)
        aim = (np.vdot(parts + of_parts, slacks + of_slacks) / gap) ** 3 * gap / parts.size
        of_parts, of_slacks, move, shift = step(aim - parts * slacks - of_parts * of_slacks)
        parts, slacks, prices, bias = (
            parts + of_parts,
            slacks + of_slacks,
            prices + move,
            bias + shift,
        )
    # Of each part and its slack, one tends to zero.
    parts *= parts * costs / cost * n_rows > slacks / costs
    return (parts[0] - parts[1])[:n_inputs], bias, prices
