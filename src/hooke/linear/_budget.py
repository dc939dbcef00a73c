"""The constrained form: the least data error with ``R(w) ≤ budget``."""

import numpy as np

from hooke.linear._design import Fits
from hooke.linear._solver import LinearSolver


def meet_budget(solver: LinearSolver, budget: float) -> tuple[float, Fits]:
    """The constraint's multiplier γ, which is 0 if it is slack, and the fit."""
    from scipy.optimize import brentq

    def fit(log_gamma: float) -> Fits:
        return solver.fit(np.exp([log_gamma]))

    def excess(fits: Fits) -> float:
        terms = solver.penalty.terms(fits.weights[0]).sum(axis=1)
        return float(solver.whole_shrinkage.factors @ terms) - budget

    # R(w) falls as γ rises, so step by decades to a bracket.
    high = start = float(np.log(solver.grid().origin))
    while excess(fit(high)) > 0:
        high += np.log(10)
    while excess(fits := fit(low := high - np.log(10))) <= 0:
        high = low
        if low < start - 12 * np.log(10):
            unpenalised = solver.fit(np.zeros(1))
            return 0.0, unpenalised if excess(unpenalised) <= 0 else fits
    root = brentq(lambda log_gamma: excess(fit(log_gamma)), low, high, xtol=1e-12)
    return float(np.exp(root)), fit(root)
