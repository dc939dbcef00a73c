"""The automatic search: a short first look, the bottom of a parabola, and the refit beside it."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from joblib.parallel import LokyBackend, effective_n_jobs
from torch import nn

from hooke.search import Grid, Job, Score, SearchResult, Workers, search
from hooke.search._result import FLAT, summarise
from hooke.torch._engines import STACK
from hooke.torch._solver import ModuleSolver, StrongerJob

Rounds = list[list[Job]]
Refit = Callable[[float, Callable[[], bool]], tuple[nn.Module, float]]
"""``refit(strength, is_cancelled)`` gives the module and its last loss, early if cancelled."""

_PER_DECADE = 2
_REACH = 1e6
"""An automatic search goes no further than this factor from its origin."""
_STRONGEST_IN_STACK = 4
"""In steps of the grid from its origin."""
_LEVEL, _FAR = 0.01, 0.05
"""Shares by which two errors differ."""


class RememberingWorkers(Workers):
    """They keep every score, so that a second search repeats no run of the first."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        is_local = type(self._backend) is LokyBackend
        self.n_local = effective_n_jobs(self._n_jobs) if is_local else 1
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
    solver: ModuleSolver, origin: float, rule: str, workers: RememberingWorkers, refit: Refit
) -> tuple[SearchResult, tuple[nn.Module, float]]:
    """Every strength in the result has been validated, and the refit is at the chosen one."""
    result = _find_valley(solver, origin, rule, workers)
    bottom = parabola_bottom(result) if rule == "min" else None
    choice, n_splits = bottom or result.gamma, int(result.n_splits.max())
    checks = [Job(split, bottom) for split in range(n_splits)] if bottom else []
    zero = [Job(0, 0.0, np.nanmin(result.split_errors[:, 0]))] if result.gammas[0] else []

    def validate(rounds: Rounds) -> None:
        """Run the jobs, and give the choice as many splits as any strength has had."""
        nonlocal result, choice
        for jobs in filter(None, rounds):
            while jobs:
                workers.map(ModuleSolver.scores, solver, [[job] for job in jobs])
                result = summarise(workers.table, rule)
                missing = range(result.n_splits[result.index], n_splits)
                jobs = [Job(split, result.gamma) for split in missing]
            choice = result.gamma

    is_all_rows = np.array_equal(solver.splits[0].train, solver.source.usable)
    if len(checks) == 1 and is_all_rows and not solver.recall(checks[0]):
        # With separate validation data, the refit is the very run that checks the bottom.
        refitted = choice
        with _meanwhile(workers, validate, [zero]):
            run = refit(refitted, lambda: False)
            # Some layers, such as quantisation's observers, learn from rows in any mode.
            buffers = [(buffer, buffer.clone()) for buffer in run[0].buffers()]
            score = solver.score(checks[0], *run)
            for buffer, values in buffers:
                buffer.data = values
        workers.table[refitted] = [score]
        result = summarise(workers.table, rule)
    else:
        # Zero waits its turn if it would take the refit's core.
        rounds = [checks, zero] if len(checks) + 1 == workers.n_local else [checks + zero]
        # These runs seldom change the choice, so the refit does not wait for them.
        with _meanwhile(workers, validate, rounds):
            refitted = choice
            run = refit(refitted, lambda: choice != refitted)
            if choice != refitted:  # start again, while zero may still be running
                refitted = choice
                run = refit(refitted, lambda: choice != refitted)
    return result, run if result.gamma == refitted else refit(result.gamma, lambda: False)


@contextmanager
def _meanwhile(
    workers: RememberingWorkers, validate: Callable[[Rounds], None], rounds: Rounds
) -> Iterator[None]:
    """Let worker processes run the rounds beside the block. Without them, the rounds go first."""
    if workers.n_local == 1 or not any(rounds):
        validate(rounds)
        yield
        return
    workers.is_refitting = True
    with ExitStack() as undo:
        undo.callback(torch.set_num_threads, threads := torch.get_num_threads())
        torch.set_num_threads(max(threads - 1, 1))
        waiter = ThreadPoolExecutor(1)
        undo.callback(waiter.shutdown, wait=False)  # leaving `workers` ends its task
        outcome = waiter.submit(validate, rounds)
        yield
        outcome.result()


def _find_valley(
    solver: ModuleSolver, origin: float, rule: str, workers: RememberingWorkers
) -> SearchResult:
    def look(grid: Grid) -> SearchResult:
        search(replace(solver, where=grid), None, rule, workers)
        return summarise(workers.table, rule)

    # In a stack more strengths are nearly free. Alone, each costs a whole run.
    stack = range(_STRONGEST_IN_STACK + 2 - STACK, _STRONGEST_IN_STACK + 1)
    wide = Grid(origin, _PER_DECADE, stack, origin / _REACH, origin * _REACH, with_zero=True)
    if not solver.engine.is_stacked:
        wide = replace(wide, start=range(0, _PER_DECADE + 1, _PER_DECADE), first_splits=1)
        # A valley near the origin or above it takes the fewest runs to find.
        result = look(replace(wide, start=range(2), lowest=origin / 10, with_zero=False))
    if solver.engine.is_stacked or result.best_index in (0, len(result.gammas) - 1):
        result = look(wide)
    while _may_hide_a_valley(result) and (top := result.gammas[1] / 10) > wide.lowest:
        start = wide.start
        shift = round(_PER_DECADE * math.log10(top / origin)) - start[-1]
        result = look(replace(wide, start=range(start[0] + shift, start.stop + shift, start.step)))
    return result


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
