"""A user's module for the search."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal

import numpy as np
from torch import nn

from hooke._common import Indices
from hooke.search import Grid, Job, Score, Split
from hooke.torch._data import Source
from hooke.torch._engines import STACK, Engine, train
from hooke.torch._recipe import Recipe
from hooke.torch._records import Records
from hooke.torch._validation import Validator

_PER_DECADE = 2
_REACH = 1e6
"""An automatic search goes no further than this factor from its origin."""
_FIRST_REACH = 10
_STRONGEST_IN_STACK = 4
"""In steps of the grid from its origin."""

_CHECKS = 30
"""How often in a run to ask whether it can still win."""
_TREND = 4
"""So many checks in a row must agree."""
_BEHIND, _FAR_BEHIND = 0.05, 0.5
"""Shares by which a run's error is above the best so far."""
_UNMOVED, _STALLED = 0.9, 0.02
"""A run is pinned if it keeps this share of its first loss, and moves by less than that share."""


class StrongerJob(Job):
    """A job above the best strength so far. If its error rises, that is noise, not overfitting."""


@dataclass(frozen=True, eq=False)
class ModuleSolver:
    """Strengths are those of the refit. A split with fewer rows gets them scaled up."""

    recipe: Recipe
    engine: Engine
    source: Source
    validator: Validator
    splits: Sequence[Split]
    origin: float
    records: Records | None
    is_first_look: bool = False
    """Whether to look only near the origin and above it, where a valley takes the fewest runs."""
    below: float | None = None
    """A strength of the grid. If given, the search starts a decade under it."""

    @property
    def n_splits(self) -> int:
        return len(self.splits)

    @property
    def batching(self) -> Literal["job", "split"]:
        return "split" if self.engine.is_stacked else "job"

    def reaches_below(self, strength: float) -> bool:
        """Whether an automatic search may go a decade under this strength."""
        return strength / 10 > self.origin / _REACH

    def grid(self) -> Grid:
        if self.is_first_look:
            lowest, highest = self.origin / _FIRST_REACH, self.origin * _REACH
            return Grid(self.origin, _PER_DECADE, range(2), lowest, highest, first_splits=1)
        # In a stack more strengths are nearly free. Alone, each costs a whole run.
        if self.engine.is_stacked:
            start = range(_STRONGEST_IN_STACK + 2 - STACK, _STRONGEST_IN_STACK + 1)
        else:
            start = range(0, _PER_DECADE + 1, _PER_DECADE)
        if self.below:
            shift = round(_PER_DECADE * np.log10(self.below / 10 / self.origin)) - start[-1]
            start = range(start.start + shift, start.stop + shift, start.step)
        return Grid(
            self.origin,
            _PER_DECADE,
            start,
            self.origin / _REACH,
            self.origin * _REACH,
            first_splits=None if self.engine.is_stacked else 1,
            with_zero=True,
        )

    def scores(self, jobs: Sequence[Job]) -> list[Score]:
        found = {job: score for job in jobs if self.records and (score := self.records.recall(job))}
        for split, group in groupby(sorted(set(jobs) - set(found)), lambda job: job.split):
            left, (index, validation) = list(group), self.splits[split]
            for some in (left[k : k + STACK] for k in range(0, len(left), STACK)):
                # Both γ = N·strength and AdamW's timescale in epochs then stay the same.
                strengths = [job.gamma * len(self.source.usable) / len(index) for job in some]
                watch = _Watch(self, validation, some[0]) if self.batching == "job" else None
                runs = train(
                    self.recipe, self.engine, self.source, index, strengths, is_hopeless=watch
                )
                for job, (module, loss) in zip(some, runs, strict=True):
                    found[job] = self.validator.score(module, validation, loss)
                    if self.records:
                        self.records.save(job, found[job])
        return [found[job] for job in jobs]


@dataclass
class _Watch:
    """Says when a run cannot win. Being behind is not enough: strong decay often starts behind."""

    solver: ModuleSolver
    rows: Indices
    job: Job
    train_losses: list[float] = field(default_factory=list)
    checks: list[tuple[float, float]] = field(default_factory=list)

    def __call__(self, module: nn.Module, train_loss: float) -> bool:
        self.train_losses.append(train_loss)
        epochs_apart = -(-self.solver.recipe.epochs // _CHECKS)
        bar = self.job.bar
        if bar == np.inf or len(self.train_losses) % epochs_apart:
            return False
        modes = {layer: layer.training for layer in module.modules()}
        error = self.solver.validator.error(module.eval(), self.rows)
        for layer, mode in modes.items():
            layer.training = mode
        self.checks.append((error, train_loss))
        if len(self.checks) < _TREND or error < bar + _BEHIND * abs(bar):
            return False
        errors, losses = np.diff(self.checks[-_TREND:], axis=0).T
        is_overfitting = (errors > 0).all() and (losses < 0).all()
        is_overfitting &= not isinstance(self.job, StrongerJob)
        is_unmoved = train_loss > _UNMOVED * self.train_losses[0]
        is_pinned = is_unmoved and abs(losses).sum() < _STALLED * train_loss
        is_far_behind = error > bar + _FAR_BEHIND * abs(bar)
        return bool(is_overfitting or (is_pinned and is_far_behind))
