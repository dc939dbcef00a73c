"""The automatic search: a short first look, the bottom of a parabola, and the refit beside it."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import joblib
import numpy as np
import torch
from torch import nn

from hooke.search import Job, Score, SearchResult, Workers, search
from hooke.search._result import FLAT, summarise
from hooke.torch._solver import ModuleSolver, StrongerJob

_LEVEL, _FAR = 0.01, 0.05
"""Shares by which two errors differ."""


class RememberingWorkers(Workers):
    """They keep every score, so that a second search repeats no run of the first."""

    def __init__(self, n_jobs: int | None, *arguments: Any, is_local: bool) -> None:
        super().__init__(n_jobs, *arguments)
        self.are_local_processes = is_local and joblib.effective_n_jobs(n_jobs) > 1
        self.is_refitting = False
        self.table: dict[float, list[Score]] = defaultdict(list)

    def map(self, function: Any, shared: Any, items: Sequence[Any]) -> list[Any]:
        def is_new(job: Job) -> bool:
            return len(self.table.get(job.gamma, ())) <= job.split

        errors = {gamma: scores[0].validation for gamma, scores in self.table.items()}
        finite = [gamma for gamma, error in errors.items() if math.isfinite(error)]
        best = min(finite, key=errors.__getitem__, default=math.inf)
        marked = [[StrongerJob(*job) if job.gamma > best else job for job in b] for b in items]
        batches = [new for batch in marked if (new := list(filter(is_new, batch)))]
        if self.is_refitting and len(batches) == 1:
            batches.append([])  # a lone task would stay in this process, and wait for the refit
        outcomes = super().map(function, shared, batches) if batches else []
        for batch, scores in zip(batches, outcomes, strict=True):
            for job, score in zip(batch, scores, strict=True):
                self.table[job.gamma].append(score)
        return [[self.table[job.gamma][job.split] for job in batch] for batch in items]


def search_and_refit(
    solver: ModuleSolver,
    grid: Sequence[float] | None,
    rule: str,
    workers: RememberingWorkers,
    refit: Callable[[float, Callable[[], bool]], nn.Module],
) -> tuple[SearchResult, nn.Module]:
    """Every strength in the result has been validated, and the refit is at the chosen one.

    ``refit(strength, is_cancelled)`` may return early once ``is_cancelled()`` is true.
    """
    if grid is not None:
        result = search(solver, grid, rule, workers)[0]
        return result, refit(result.gamma, lambda: False)
    if not solver.engine.is_stacked:
        result = search(replace(solver, is_first_look=True), None, rule, workers)[0]
    if solver.engine.is_stacked or result.best_index in (0, len(result.gammas) - 1):
        search(solver, None, rule, workers)
    result = summarise(workers.table, rule)
    while _may_hide_a_valley(result) and solver.reaches_below(result.gammas[1]):
        search(replace(solver, below=result.gammas[1]), None, rule, workers)
        result = summarise(workers.table, rule)
    bottom = parabola_bottom(result) if rule == "min" else None
    if not workers.are_local_processes or not _last_jobs(result, bottom):
        result = _finish(solver, workers, result, bottom)
        return result, refit(result.gamma, lambda: False)
    # The last runs seldom change the choice, so the refit starts at once on the spare cores.
    expected, workers.is_refitting = bottom or result.gamma, True
    with ExitStack() as undo:
        undo.callback(torch.set_num_threads, threads := torch.get_num_threads())
        torch.set_num_threads(max(threads - 1, 1))
        waiter = ThreadPoolExecutor(1)
        undo.callback(waiter.shutdown, wait=False)  # leaving `workers` ends its task
        last = waiter.submit(_finish, solver, workers, result, bottom)
        model = refit(expected, lambda: last.done() and last.result().gamma != expected)
        result = last.result()
    return result, model if result.gamma == expected else refit(result.gamma, lambda: False)


def _may_hide_a_valley(result: SearchResult) -> bool:
    """Whether the curve is lowest at its weak end, and yet far from its value at zero there.

    Strengths that all flatten the model look level, and the best may lie between them and zero.
    """
    if result.gammas[0] or not np.isfinite(result.validation_error[:2]).all():
        return False
    at_zero, weakest, *stronger = result.validation_error
    is_lowest = weakest - np.nanmin([weakest, *stronger]) <= _LEVEL * abs(weakest)
    return bool(is_lowest and abs(weakest - at_zero) > _FAR * abs(weakest))


def parabola_bottom(result: SearchResult) -> float | None:
    """The best strength by a parabola in log strength through the lowest point and its neighbours.

    None if there is no such valley, or if it promises no gain worth a run.
    """
    around = slice(max(result.best_index - 1, 0), result.best_index + 2)
    strengths, errors = result.gammas[around], result.validation_error[around]
    if len(strengths) < 3 or not strengths.all() or not np.isfinite(errors).all():
        return None
    curvature, slope, lowest = np.polyfit(np.log(strengths / strengths[1]), errors, 2)
    if curvature <= 0 or slope**2 / (4 * curvature) <= FLAT * abs(lowest):
        return None
    # Three digits, so that rounding in the errors does not change what a checkpoint is asked for.
    return float(f"{strengths[1] * math.exp(-slope / (2 * curvature)):.3g}")


def _last_jobs(result: SearchResult, bottom: float | None) -> list[Job]:
    jobs = [Job(split, bottom) for split in range(result.n_splits.max())] if bottom else []
    zero = Job(0, 0.0, np.nanmin(result.split_errors[:, 0]))
    return jobs if result.gammas[0] == 0 else [*jobs, zero]


def _finish(
    solver: ModuleSolver, workers: RememberingWorkers, result: SearchResult, bottom: float | None
) -> SearchResult:
    """Validate `bottom` and zero, and give the choice as many splits as any strength has had."""
    n_splits, jobs = int(result.n_splits.max()), _last_jobs(result, bottom)
    while jobs:
        workers.map(ModuleSolver.scores, solver, [[job] for job in jobs])
        result = summarise(workers.table, result.rule)
        jobs = [Job(k, result.gamma) for k in range(result.n_splits[result.index], n_splits)]
    return result
