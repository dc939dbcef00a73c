"""How many ramps each input gets: a few for most, and many where the target has fine structure.

House prices change from one street to the next, so latitude repays a hundred knots, while income
needs a dozen. Fine structure shows in the residuals of a coarse additive fit: rows that are
neighbours in the input then err in the same direction.
"""

from typing import NamedTuple

import numpy as np

from hooke._common import Floats, Indices, Mask
from hooke._statistics import TINY
from hooke.model._ramps import Ramps, knot_places

USUAL_PER_INPUT = 20
MOST_PER_INPUT = 256
MOST_IN_ALL = 400
ROWS_PER_RAMP = 4
IDLE = 1
"""The ramps of an input that shows no effect. Every other input has none, or at least two."""
_MANY_INPUTS = 12
"""With fewer that have ramps, idle ones cost a network little."""
_EFFECT_BINS = 8
_SIGNIFICANT = 3
"""In standard deviations of what finer bins explain by chance."""
_LEAST_GAIN = 3e-5
"""The share of the residuals' variance that each added ramp must explain."""
_TAIL = 0.005
"""The share of targets that is clipped on each side: a wild one would bend the fit around it."""


class _Refinement(NamedTuple):
    gain_per_ramp: float
    input: int
    n_ramps: int


class _AdditiveFit(NamedTuple):
    """Lightly penalised, on the inputs and their ramps."""

    features: Floats
    owners: Indices
    """The input of each feature."""
    solution: Floats
    shares: Floats
    """Each row's weight over the mean weight, as a column."""
    residuals: Floats
    """Times `shares`."""

    @classmethod
    def of(cls, counts: Indices, inputs: Floats, targets: Floats, weights: Floats) -> _AdditiveFit:
        shares = (weights / weights.mean())[:, None]
        ramps = Ramps.fit(inputs, weights, counts)
        features = np.hstack([inputs, ramps(inputs), np.ones_like(inputs[:, :1])])
        weighted = features * np.sqrt(shares, dtype=np.float32)
        gram = (weighted.T @ weighted).astype(float)
        gram[np.diag_indices_from(gram)] += 1 + 1e-5 * gram.diagonal()  # above float32's rounding
        targets = targets.clip(*np.quantile(targets, [_TAIL, 1 - _TAIL], axis=0))
        targets = (targets - targets.mean(axis=0)) / (np.abs(targets).max() + TINY)
        solution = np.linalg.solve(gram, features.T @ (shares * targets).astype(np.float32))
        solution = solution.astype(np.float32)
        owners = np.concatenate([np.arange(len(counts)), ramps.inputs, [-1]])
        return cls(features, owners, solution, shares, shares * (targets - features @ solution))

    def without(self, j: int) -> Floats:
        """The residuals if one input's curve is taken out."""
        is_own = self.owners == j
        return self.residuals + self.shares * (self.features[:, is_own] @ self.solution[is_own])


def budget_for(n_rows: int) -> int:
    """The most ramps in all."""
    return min(MOST_IN_ALL, n_rows // ROWS_PER_RAMP)


def ramp_counts(
    inputs: Floats, is_number: Mask, targets: Floats, weights: Floats, budget: int
) -> Indices:
    """For a sample of standardised `inputs`."""
    ordered = np.sort(inputs, axis=0)
    room = (ordered[1:] > ordered[:-1]).sum(axis=0) * is_number
    counts = _even_counts(room, budget)
    has_many = np.count_nonzero(counts) >= _MANY_INPUTS
    if not (has_many or _can_refine(counts, budget)):
        return counts
    fit = _AdditiveFit.of(counts, inputs, targets, weights)
    if has_many:
        is_idle = (counts > 0) & ~_shows_effect(counts, inputs, fit)
        # A few may only act together with others, or be weak. Many crowd the rest out.
        if 2 * is_idle.sum() >= np.count_nonzero(counts) > is_idle.sum():
            counts = _even_counts(room * ~is_idle, budget - is_idle.sum()) + IDLE * is_idle
            fit = _AdditiveFit.of(counts, inputs, targets, weights)
    if not _can_refine(counts, budget):
        return counts
    return _refined(counts, inputs, room, _standardised(fit.residuals), budget)


def filled_up(counts: Indices, total: int) -> Indices:
    """With what they lack of `total` shared among the inputs that have the most."""
    takers = np.resize(np.flatnonzero(counts == counts.max()), total - counts.sum())
    return counts + np.bincount(takers, minlength=len(counts))


def _even_counts(room: Indices, budget: int) -> Indices:
    """The same for every input, as far as it has distinct values. One with two needs none."""
    for most in range(USUAL_PER_INPUT, 1, -1):
        counts = np.where(room > 1, np.minimum(room, most), 0)
        if counts.sum() <= budget:
            return counts
    return 0 * room


def _shows_effect(counts: Indices, inputs: Floats, fit: _AdditiveFit) -> Mask:
    """Whether an input explains more than chance of what the others' curves leave."""
    found = np.zeros(len(counts), bool)
    for j in np.flatnonzero(counts).tolist():
        [squares] = _explained(inputs[:, j], _standardised(fit.without(j)), [_EFFECT_BINS])
        found[j] = squares > _SIGNIFICANT * (2 * _EFFECT_BINS) ** 0.5
    return found


def _refined(
    counts: Indices, inputs: Floats, room: Indices, residuals: Floats, budget: int
) -> Indices:
    """Spend the rest of the budget where it explains most."""
    counts = counts.copy()
    explained = {
        j: _explained_by_count(inputs[:, j], residuals, int(counts[j]), int(room[j]))
        for j in np.flatnonzero(counts == counts.max()).tolist()
    }
    while True:
        offers = []
        for j, by_count in explained.items():
            for count, squares in by_count.items():
                added, gain = count - counts[j], squares - by_count[counts[j]]
                if added <= 0 or counts.sum() + added > budget:
                    continue
                if gain > max(_SIGNIFICANT * (2 * added) ** 0.5, _LEAST_GAIN * added * len(inputs)):
                    offers.append(_Refinement(gain / added, j, count))
        if not offers:
            return counts
        counts[max(offers).input] = max(offers).n_ramps


def _can_refine(counts: Indices, budget: int) -> bool:
    return bool(counts.any() and counts.sum() + counts.max() <= budget)


def _standardised(residuals: Floats) -> Floats:
    """With a mean square of 1 for each row."""
    reach = 4 * residuals.std()  # so that a few wild rows do not pass for structure
    residuals = residuals.clip(-reach, reach)
    residuals -= residuals.mean(axis=0)
    return residuals / (np.sqrt(np.square(residuals).sum() / len(residuals)) + TINY)


def _explained_by_count(
    values: Floats, residuals: Floats, count: int, room: int
) -> dict[int, float]:
    """For this many bins, and ever more."""
    most = min(room, MOST_PER_INPUT)
    counts = list({count, *(min(count << doublings, most) for doublings in range(1, 5))})
    return dict(zip(counts, _explained(values, residuals, counts), strict=True))


def _explained(values: Floats, residuals: Floats, bin_counts: list[int]) -> list[float]:
    """The residuals' squares that the means of so many bins explain beyond chance."""
    order = np.argsort(values)
    _, firsts, sizes = np.unique(values[order], return_index=True, return_counts=True)
    ordered, found = residuals[order], []
    for n_bins in bin_counts:
        starts = np.unique(firsts[knot_places(sizes, n_bins)])
        sums, squares = (np.add.reduceat(part, starts) for part in (ordered, ordered**2))
        found.append(float((sums**2 - squares).sum(axis=1) @ (1 / np.diff([*starts, len(order)]))))
    return found
