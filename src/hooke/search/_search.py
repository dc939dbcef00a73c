"""The search: which strengths to try next, on which splits."""

import math
import warnings
from collections import defaultdict
from collections.abc import Sequence
from statistics import NormalDist
from typing import Any

import numpy as np

from hooke._common import Floats, HookeWarning, check_choice
from hooke.search._result import FLAT, SearchResult, paired_gap, summarise
from hooke.search._solver import Grid, Job, Score, Solver
from hooke.search._workers import Workers

Table = dict[float, list[Score]]

CONTENDERS = 3
_MUCH_WEAKER = 20
_FINEST_STEP = 0.25
"""Of the grid's own step, beside the strength at which a network collapses to a constant."""
_REGRET = 0.004
"""More splits are spent while the expected loss from a wrong choice exceeds this share."""
_BARELY = 0.01
"""A share of the constant's error that is too small a gain to end the search for a valley."""


def check_gamma(gamma: Any, rule: str, name: str = "gamma") -> float | list[float] | None:
    """One strength, a sorted grid, or None for ``"auto"``."""
    check_choice("rule", rule, ("min", "1se"))
    if isinstance(gamma, str) and gamma == "auto":
        return None
    values = np.asarray(gamma)
    is_numeric = values.dtype.kind in "iuf" and values.ndim <= 1 and values.size > 0
    if not is_numeric or not np.isfinite(values).all() or (values < 0).any():
        raise ValueError(
            f"{name} must be 'auto', a finite number that is zero or more, or a list of such "
            f"numbers; got {gamma!r}."
        )
    return np.unique(values.astype(float)).tolist() if values.ndim else float(values)


def search(
    solver: Solver, grid: Sequence[float] | None, rule: str, workers: Workers
) -> tuple[SearchResult, Table]:
    """Try `grid` on every split, or find the range if it is None.

    Returns the result, and each strength's scores.
    """
    table: Table = defaultdict(list)
    if grid is None:
        result = _explore(solver, table, rule, workers)
    else:
        _run(solver, [Job(k, g) for k in range(solver.n_splits) for g in grid], table, workers)
        result = summarise(table, rule)
        if result.at_edge:
            side = "weakest" if result.best_index == 0 else "strongest"
            warnings.warn(
                f"The best strength, {result.gammas[result.best_index]:.3g}, is the {side} in "
                "your grid, at its edge. Widen the grid, or leave the range to 'auto'.",
                HookeWarning,
                stacklevel=2,
            )
    return result, dict(table)


def _explore(solver: Solver, table: Table, rule: str, workers: Workers) -> SearchResult:
    grid = solver.grid()
    steps: set[float] = set()
    new: list[float] = [k for k in grid.start if grid.allows(k)]
    first_splits = range(solver.n_splits)[: grid.first_splits]
    n_splits = max(len(range(solver.n_splits)[: grid.least_splits]), len(first_splits))
    zero, jobs = [0.0] * grid.with_zero, list[Job]()
    while True:
        steps.update(new)
        gammas = [grid.gamma(k) for k in new]
        # Try γ = 0 in the second round, so that it can be stopped early against the best score.
        if table or grid.first_splits is None:
            gammas, zero = gammas + zero, []
        for split in first_splits:
            known = [scores[split].validation for scores in table.values() if len(scores) > split]
            bar = min(filter(math.isfinite, known), default=np.inf)
            jobs += [Job(split, gamma, bar) for gamma in gammas]
        _run(solver, jobs, table, workers)
        result, ordered = summarise(table, rule), sorted(steps)
        new = _next_steps(grid, ordered, result) or _steps_near_collapse(
            grid, ordered, table, result
        )
        if new or zero:  # find the valley on the first splits before spending the others on it
            jobs = []
            continue
        contenders = choice_and_weaker(result) if grid.keeps_weaker else _contenders(table, result)
        is_even = all(len(table[gamma]) >= n_splits for gamma in contenders)
        if is_even and n_splits < solver.n_splits and _is_unsettled(table, result, contenders):
            n_splits += 1
        jobs = [Job(len(table[g]), g) for g in contenders if len(table[g]) < n_splits]
        if not jobs:
            return result


def _errors_and_best(steps: list[float], result: SearchResult) -> tuple[Floats, int]:
    errors = np.nan_to_num(result.validation_error[-len(steps) :], nan=np.inf)
    return errors, len(steps) - 1 - int(errors[::-1].argmin())


def _next_steps(grid: Grid, steps: list[float], result: SearchResult) -> list[float]:
    """Strengths beyond an end where the curve still falls, or closer to the best."""
    errors, best = _errors_and_best(steps, result)
    stride, k = grid.start.step, steps[best]
    sides = [side for side in (best - 1, best + 1) if 0 <= side < len(steps)]
    between = [(k + steps[side]) // 2 for side in sides if abs(steps[side] - k) >= 2]
    beyond = []
    for end, direction in ((0, -1), (len(steps) - 1, 1)):
        if abs(k - steps[end]) > grid.per_decade // 4:
            continue
        decade_in = np.abs(np.array(steps) - (steps[end] - direction * grid.per_decade)).argmin()
        is_flat = errors[decade_in] - errors[end] <= FLAT * abs(errors[end])
        if direction < 0 and result.gammas[0] == 0:
            is_flat |= result.validation_error[0] <= errors[end]
        if direction < 0 and grid.resolution:
            is_flat |= bool(between) or errors[1] - errors[0] < grid.resolution
        if not is_flat:
            reach = range(stride, max(grid.per_decade, stride) + 1, stride)
            beyond += [steps[end] + direction * distance for distance in reach]
    nearby = errors[max(best - 2, 0) : best + 3].clip(max=1e300)
    is_level = np.ptp(nearby) <= FLAT * abs(errors[best])
    return [step for step in beyond if grid.allows(step)] or ([] if is_level else between)


def _steps_near_collapse(
    grid: Grid, steps: list[float], table: Table, result: SearchResult
) -> list[float]:
    """Zero is a local minimum of a deep network, which can jump from overfitted to constant.

    If the best strength so far is one side of that jump, a valley may hide inside it.
    """
    is_constant = [table[grid.gamma(k)][0].is_constant for k in steps]
    if not any(is_constant):
        return []
    first, (errors, best) = is_constant.index(True), _errors_and_best(steps, result)
    if first == 0:
        return [step for step in [steps[0] - grid.start.step] if grid.allows(step)]
    is_barely_better = errors[best] > (1 - _BARELY) * errors[first]
    is_wide = steps[first] - steps[first - 1] > _FINEST_STEP * (1 if is_barely_better else 2)
    is_beside = best >= first - 1
    return [(steps[first] + steps[first - 1]) / 2] if is_beside and is_wide else []


def _contenders(table: Table, result: SearchResult) -> list[float]:
    """The choice, and the next best strengths that the validation rows cannot yet rule out."""
    gammas = result.gammas.tolist()
    best = gammas[result.best_index]
    contenders = {best, result.gamma}
    ranked = [gammas[k] for k in np.argsort(result.validation_error)]
    ranked = ranked[: np.isfinite(result.validation_error).sum()]
    # Constant models are all alike, so one stands for them.
    spare = [gamma for gamma in ranked if table[gamma][0].is_constant][1:]
    for gamma in [gamma for gamma in ranked if gamma not in spare][:CONTENDERS]:
        gap, noise = paired_gap(table[gamma], table[best])
        if not gap > 2 * noise:
            contenders.add(gamma)
    return sorted(contenders)


def choice_and_weaker(result: SearchResult) -> list[float]:
    """The choice and two weaker strengths, whose networks overfit alone but not on average."""
    best = result.gammas[result.best_index]
    weaker = result.gammas[(result.gammas < best) & np.isfinite(result.validation_error)]
    far = weaker[: max(np.sum(weaker < best / _MUCH_WEAKER), 1)]
    return np.unique([best, result.gamma, *weaker[-1:], *far[-1:]]).tolist()


def _is_unsettled(table: Table, result: SearchResult, contenders: list[float]) -> bool:
    best = float(result.gammas[result.best_index])
    pairs = [paired_gap(table[gamma], table[best]) for gamma in contenders if gamma != best]
    # Where the model explains little, even a small share of the error is most of its gain.
    errors = [table[gamma][0].validation for gamma in table if table[gamma][0].is_constant]
    gain = max(min(errors) - table[best][0].validation, 0) if errors else np.inf
    matters = min(_REGRET * abs(result.error), gain / 10)
    return any(_expected_regret(gap, noise) > matters for gap, noise in pairs if noise > 0)


def _expected_regret(gap: float, noise: float) -> float:
    """The mean amount by which a rival is truly better, if its `gap` is Gaussian."""
    normal = NormalDist()
    return noise * normal.pdf(gap / noise) - gap * normal.cdf(-gap / noise)


def _run(solver: Solver, jobs: list[Job], table: Table, workers: Workers) -> None:
    batches: dict[object, list[Job]] = defaultdict(list)
    batching = solver.batching
    for job in jobs:
        batches[job if batching == "job" else job.split if batching == "split" else 0].append(job)
    outcomes = workers.map(type(solver).scores, solver, list(batches.values()))
    for batch, scores in zip(batches.values(), outcomes, strict=True):
        for job, score in zip(batch, scores, strict=True):
            table[job.gamma].append(score)
