"""A user's module for the search."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from torch import nn

from hooke.search import Grid, Job, Score, Split
from hooke.torch._data import Source
from hooke.torch._engines import STACK, Engine, train
from hooke.torch._recipe import Recipe
from hooke.torch._records import Records
from hooke.torch._validation import Validator

_CHECKS = 30
"""How often in a run to ask whether it can still win."""
_TRAINED_PER_CHECKED = 2
"""The fewest rows trained on for each row validated in a check, so that checks stay cheap."""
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
    records: Records | None
    where: Grid | None = None
    """Where an automatic search looks."""

    @property
    def n_splits(self) -> int:
        return len(self.splits)

    @property
    def batching(self) -> Literal["job", "split"]:
        return "split" if self.engine.is_stacked else "job"

    def grid(self) -> Grid:
        assert self.where is not None
        return self.where

    def scores(self, jobs: Sequence[Job]) -> list[Score]:
        found = {job: score for job in jobs if (score := self.recall(job))}
        left = sorted(set(jobs) - set(found))
        for some in (left[k : k + STACK] for k in range(0, len(left), STACK)):
            index = self.splits[some[0].split].train  # `batching` never mixes splits
            # Both γ = N·strength and AdamW's timescale in epochs then stay the same.
            strengths = [job.gamma * len(self.source.usable) / len(index) for job in some]
            watch = _Watch(self, some[0])
            runs = train(self.recipe, self.engine, self.source, index, strengths, is_hopeless=watch)
            found |= {job: self.score(job, *run) for job, run in zip(some, runs, strict=True)}
        return [found[job] for job in jobs]

    def score(self, job: Job, module: nn.Module, train_loss: float) -> Score:
        """Validate a finished run, and keep the score in the checkpoint folder."""
        score = self.validator.score(module, self.splits[job.split].validation, train_loss)
        if self.records:
            self.records.save(job, score)
        return score

    def recall(self, job: Job) -> Score | None:
        return self.records.recall(job) if self.records else None


@dataclass
class _Watch:
    """Says when a run cannot win. Being behind is not enough: strong decay often starts behind."""

    solver: ModuleSolver
    job: Job
    train_losses: list[float] = field(default_factory=list)
    errors: list[float] = field(default_factory=list)

    def __call__(self, module: nn.Module, train_loss: float) -> bool:
        self.train_losses.append(train_loss)
        epochs, bar = self.solver.recipe.epochs, self.job.bar
        trained, rows = self.solver.splits[self.job.split]
        apart = math.ceil(max(epochs / _CHECKS, _TRAINED_PER_CHECKED * len(rows) / len(trained)))
        can_end = bar < np.inf and _TREND * apart < epochs and not self.solver.engine.is_stacked
        if not can_end or len(self.train_losses) % apart:
            return False
        changes = np.diff(self.train_losses[apart - 1 :: apart][-_TREND:])
        is_unmoved = train_loss > _UNMOVED * self.train_losses[0]
        is_pinned = is_unmoved and abs(changes).sum() < _STALLED * train_loss
        may_overfit = not isinstance(self.job, StrongerJob)
        if not (is_pinned or may_overfit):
            return False
        modes = {layer: layer.training for layer in module.modules()}
        self.errors.append(error := self.solver.validator.error(module.eval(), rows))
        for layer, mode in modes.items():
            layer.training = mode
        if len(changes) < _TREND - 1 or error < bar + _BEHIND * abs(bar):
            return False
        is_rising = may_overfit and (np.diff(self.errors[-_TREND:]) > 0).all()
        is_far_behind = error > bar + _FAR_BEHIND * abs(bar)
        return bool((is_rising and (changes < 0).all()) or (is_pinned and is_far_behind))
