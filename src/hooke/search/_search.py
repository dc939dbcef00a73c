"""The search: which strengths to try next, on which splits."""

import math
import warnings
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from hooke._common import HookeWarning, check_choice
from hooke.search._result import FLAT, SearchResult, paired_gap, summarise
from hooke.search._solver import Grid, Job, Score, Solver
from hooke.search._workers import Workers

Table = dict[float, list[Score]]

CONTENDERS = 3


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
) -> tuple[SearchResult, list[Any]]:
    """Try `grid` on every split, or find the range if it is None.

    Returns the result, and for each strength the model that the solver made on the first split.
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
    return result, [table[gamma][0].model for gamma in result.gammas]


def _explore(solver: Solver, table: Table, rule: str, workers: Workers) -> SearchResult:
    scale = solver.grid()
    steps: set[int] = set()
    new = [k for k in scale.start if scale.allows(k)]
    first_splits = range(solver.n_splits)[: scale.first_splits]
    extra, jobs = [0.0] * scale.with_zero, list[Job]()
    while True:
        steps.update(new)
        gammas = [scale.gamma(k) for k in new]
        # In a race, no penalty waits for the second round, when there is a bar to hold it to.
        if table or scale.first_splits is None:
            gammas, extra = gammas + extra, []
        for split in first_splits:
            known = [scores[split].validation for scores in table.values() if len(scores) > split]
            bar = min(filter(math.isfinite, known), default=np.inf)
            jobs += [Job(split, gamma, bar) for gamma in gammas]
        _run(solver, jobs, table, workers)
        result = summarise(table, rule)
        new = _next_steps(scale, sorted(steps), result)
        unfinished = [g for g in _contenders(table, result) if len(table[g]) < solver.n_splits]
        # Find the valley on the first split before spending the others on it.
        jobs = [] if new or extra else [Job(len(table[gamma]), gamma) for gamma in unfinished]
        if not (new or extra or jobs):
            return result


def _next_steps(scale: Grid, steps: list[int], result: SearchResult) -> list[int]:
    """Strengths beyond an end where the curve still falls, or in the gaps beside the best."""
    errors = np.nan_to_num(result.validation_error[-len(steps) :], nan=np.inf)
    best = len(steps) - 1 - int(errors[::-1].argmin())
    stride, k = scale.start.step, steps[best]
    sides = [side for side in (best - 1, best + 1) if 0 <= side < len(steps)]
    between = [(k + steps[side]) // 2 for side in sides if abs(steps[side] - k) > 1]
    beyond = []
    for end, direction in ((0, -1), (len(steps) - 1, 1)):
        if abs(k - steps[end]) > scale.per_decade // 4:
            continue
        decade_in = np.abs(np.array(steps) - (steps[end] - direction * scale.per_decade)).argmin()
        is_flat = errors[decade_in] - errors[end] <= FLAT * abs(errors[end])
        if direction < 0 and result.gammas[0] == 0:
            is_flat |= result.validation_error[0] <= errors[end]
        if direction < 0 and scale.resolution:
            is_flat |= bool(between) or errors[1] - errors[0] < scale.resolution
        if not is_flat:
            reach = range(stride, max(scale.per_decade, stride) + 1, stride)
            beyond += [steps[end] + direction * distance for distance in reach]
    nearby = errors[max(best - 2, 0) : best + 3].clip(max=1e300)
    is_level = np.ptp(nearby) <= FLAT * abs(errors[best])
    return [step for step in beyond if scale.allows(step)] or ([] if is_level else between)


def _contenders(table: Table, result: SearchResult) -> list[float]:
    """The choice, and the next best strengths that the validation rows cannot yet rule out."""
    gammas = result.gammas.tolist()
    best = gammas[result.best_index]
    contenders = {best, result.gamma}
    for index in np.argsort(result.validation_error)[:CONTENDERS]:
        if np.isfinite(result.validation_error[index]):
            gap, noise = paired_gap(table[gammas[index]], table[best])
            if not gap > 2 * noise:
                contenders.add(gammas[index])
    return sorted(contenders)


def _run(solver: Solver, jobs: list[Job], table: Table, workers: Workers) -> None:
    batches: dict[object, list[Job]] = defaultdict(list)
    batching = solver.batching
    for job in jobs:
        batches[job if batching == "job" else job.split if batching == "split" else 0].append(job)
    outcomes = workers.map(type(solver).scores, solver, list(batches.values()))
    for batch, scores in zip(batches.values(), outcomes, strict=True):
        for job, score in zip(batch, scores, strict=True):
            table[job.gamma].append(score)
