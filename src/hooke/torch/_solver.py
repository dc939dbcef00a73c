"""A user's module for the search."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import nn

from hooke import _storage as storage
from hooke._common import Indices
from hooke.search import Grid, Job, Score, Split, score_rows
from hooke.torch._data import Source
from hooke.torch._engines import Engine, train
from hooke.torch._recipe import Recipe, seeded

STACK = 13
_CHECKS = 30


@dataclass(frozen=True, eq=False)
class ModuleSolver:
    """Strengths are those of the refit. A split with fewer rows gets them scaled up."""

    recipe: Recipe
    engine: Engine
    source: Source
    held_out: Source
    splits: Sequence[Split]
    metric: Callable[[Any, Any], Any] | None
    maximize: bool
    origin: float
    records: Path | None = None
    """The start of the names of the files that keep finished scores."""

    @property
    def n_splits(self) -> int:
        return len(self.splits)

    @property
    def batching(self) -> Literal["job", "split"]:
        return "split" if self.engine.is_stacked else "job"

    def grid(self) -> Grid:
        # In a stack more strengths are nearly free. Alone, each costs a whole run.
        start = range(4 - STACK + 2, 5) if self.engine.is_stacked else range(0, 3, 2)
        lowest, highest = self.origin * 1e-6, self.origin * 1e6
        return Grid(
            self.origin,
            2,
            start,
            lowest,
            highest,
            first_splits=None if self.engine.is_stacked else 1,
            with_zero=True,
        )

    def scores(self, jobs: Sequence[Job]) -> list[Score]:
        found = {job: score for job in jobs if (score := self._recall(job))}
        for split, group in groupby(sorted(set(jobs) - set(found)), lambda job: job.split):
            left, (index, validation) = list(group), self.splits[split]
            for some in (left[k : k + STACK] for k in range(0, len(left), STACK)):
                # Both γ = N·strength and AdamW's timescale in epochs then stay the same.
                strengths = [job.gamma * len(self.source) / len(index) for job in some]
                watch = _Watch(self, validation, some[0].bar) if self.batching == "job" else None
                trained = train(
                    self.recipe, self.engine, self.source, index, strengths, None, watch
                )
                for job, (module, loss) in zip(some, trained, strict=True):
                    found[job] = self.score(module, validation, loss)
                    if self.records:
                        storage.write(self._record(job), tuple(found[job]), ())
        return [found[job] for job in jobs]

    def score(self, module: nn.Module, index: Indices, train_loss: float) -> Score:
        if not np.isfinite(train_loss):
            return Score(np.nan, np.nan, len(index), np.nan)
        losses, sizes, pairs = [], [], []
        # Enough batches to show how noisy their mean is.
        size = max(min(self.recipe.batch_size, len(index) // 16), 1)
        with seeded(self.recipe.seed, self.recipe.device), torch.no_grad():
            for batch, count in self.held_out.batches(index, size):
                loss, pair = self.recipe.forward(module, batch)
                losses.append(loss)
                sizes.append(count)
                pairs.append(pair if self.metric else None)
        if not self.metric:
            return score_rows(
                np.array(torch.stack(losses).tolist()), np.array(sizes, float), train_loss
            )
        if pairs[0] is None:
            raise ValueError("A metric needs a step= that returns (outputs, targets).")
        outputs, targets = (torch.cat(parts).cpu() for parts in zip(*pairs, strict=True))
        value = float(self.metric(outputs, targets)) if outputs.isfinite().all() else np.nan
        return Score(-value if self.maximize else value, np.nan, len(index), np.nan)

    def _record(self, job: Job) -> Path:
        return Path(f"{self.records}-{job.split}-{job.gamma!r}.score")

    def _recall(self, job: Job) -> Score | None:
        is_known = self.records and self._record(job).exists()
        return Score(*storage.read(self._record(job), {})) if is_known else None


@dataclass
class _Watch:
    """Says when a run cannot win. Being behind is not enough: strong decay often starts behind."""

    solver: ModuleSolver
    rows: Indices
    bar: float
    train: list[float] = field(default_factory=list)
    checks: list[tuple[float, float]] = field(default_factory=list)

    def __call__(self, module: nn.Module, train_loss: float) -> bool:
        self.train.append(train_loss)
        if self.bar == np.inf or len(self.train) % -(-self.solver.recipe.epochs // _CHECKS):
            return False
        modes = {part: part.training for part in module.modules()}
        error = self.solver.score(module.eval(), self.rows, train_loss).validation
        for part, mode in modes.items():
            part.training = mode
        self.checks.append((error, train_loss))
        if len(self.checks) < 4 or error < self.bar + 0.05 * abs(self.bar):
            return False
        errors, losses = np.diff(self.checks[-4:], axis=0).T
        is_overfitting = (errors > 0).all() and (losses < 0).all()
        is_pinned = train_loss > 0.9 * self.train[0] and abs(losses).sum() < 0.02 * train_loss
        return bool(is_overfitting or (is_pinned and error > self.bar + 0.5 * abs(self.bar)))
