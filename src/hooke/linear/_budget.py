"""The constrained form: the least data error with ``R(w) ≤ budget``."""

import numpy as np

from hooke.linear._design import Fits
from hooke.linear._solver import LinearSolver

_DECADE = float(np.log(10))
_MOST_DECADES = 12
"""A budget that is not reached so far below the grid's origin is slack."""


def meet_budget(solver: LinearSolver, budget: float) -> tuple[float, Fits]:
    """The constraint's multiplier γ, which is 0 if it is slack, and the fit."""
    from scipy.optimize import brentq

    found: dict[float, Fits] = {}

    def excess(fits: Fits) -> float:
        terms = solver.penalty.terms(fits.weights[0]).sum(axis=1)
        return float(solver.whole_shrinkage.factors @ terms) - budget

    def excess_at(log_gamma: float) -> float:
        if log_gamma not in found:
            found[log_gamma] = solver.fit(float(np.exp(log_gamma)))
        return excess(found[log_gamma])

    # R(w) falls as γ rises, so step by decades to a bracket.
    high = start = float(np.log(solver.grid().origin))
    while excess_at(high) > 0:
        high += _DECADE
    while excess_at(low := high - _DECADE) <= 0:
        high = low
        if low < start - _MOST_DECADES * _DECADE:
            unpenalised = solver.fit(0.0)
            return 0.0, unpenalised if excess(unpenalised) <= 0 else found[low]
    has_jumps = solver.problem.likelihood.kink
    root = brentq(excess_at, low, high, xtol=1e-7 if has_jumps else 1e-12)

    # Under a loss with a kink, R(w) may jump at the root. Every mixture of the fits on its two
    # sides is then a minimum too, and one of them spends the budget exactly.
    over = found[max(key for key in found if excess_at(key) > 0)]
    within = found[min(key for key in found if excess_at(key) <= 0)]

    def mixture(share: float) -> Fits:
        return Fits(*(a * (1 - share) + b * share for a, b in zip(within, over, strict=True)))

    return float(np.exp(root)), mixture(brentq(lambda share: excess(mixture(share)), 0, 1))
