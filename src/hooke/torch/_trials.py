"""Choosing an engine: it must match the plain loop over a few steps, and the fastest wins."""

import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import torch
from torch import Tensor, nn

from hooke._common import Indices
from hooke.torch import _graphs
from hooke.torch._data import Source
from hooke.torch._engines import LOOP, Engine, EngineFailed, Run, train
from hooke.torch._graphs import Update
from hooke.torch._recipe import Recipe
from hooke.torch._roles import describe_tensors

EngineName = Literal["auto", "stacked", "graph", "loop"]

_STEPS, _STEPS_WITH_GRAPHS = 4, 2 * (_graphs.WARM_UP + 3)
_RATE_CHANGE = 0.25
"""Halfway, which is after a graph's recording, a trial multiplies the learning rate by this."""
_LOSS_TOLERANCE = 0.01
_MOVE_TOLERANCE = 0.02
"""The share by which the weights' moves may differ. Adam magnifies rounding in tiny gradients."""


@dataclass
class Trial:
    """The first few steps of a run."""

    n_steps: int
    losses: list[float] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    module: nn.Module = field(init=False)
    moves: list[Tensor] = field(init=False)
    """How far the weights moved, and how far the buffers did."""

    @classmethod
    def of(
        cls, recipe: Recipe, engine: Engine, source: Source, index: Indices, strengths: list[float]
    ) -> Trial:
        """It describes the first of the strengths."""
        trial = cls(_STEPS_WITH_GRAPHS if _graphs.has_graphs(recipe.device) else _STEPS)
        runs = train(
            recipe, engine, source, index, strengths, most_steps=trial.n_steps, wrap=trial._watched
        )
        trial.module = next(runs)[0]
        trial.moves = [
            end - start for start, end in zip(trial.moves, _numbers(trial.module), strict=True)
        ]
        return trial

    @property
    def step_seconds(self) -> float:
        return statistics.median(self.seconds[len(self.seconds) // 2 :])

    def matches(self, plain: Trial) -> bool:
        losses = torch.tensor([self.losses, plain.losses])
        margin = _LOSS_TOLERANCE * losses[1].abs().nanmean().nan_to_num().item()
        return torch.allclose(losses[0], losses[1], 0, margin, equal_nan=True) and all(
            own.shape == expected.shape
            and (own - expected).abs().sum() <= _MOVE_TOLERANCE * expected.abs().sum()
            for own, expected in zip(self.moves, plain.moves, strict=True)
        )

    def _watched(self, run: Run) -> Update:
        self.moves = _numbers(run.module)

        def update(batch: Any) -> Tensor:
            groups = [group for group in run.optimizer.param_groups if group.get("lr")]
            factor = _RATE_CHANGE if 2 * len(self.losses) >= self.n_steps else 1
            start = time.perf_counter()
            with _graphs.with_rates(groups, [factor * group["lr"] for group in groups]):
                losses = run.update(batch)
            self.losses.append(losses.flatten()[0].item())  # which waits for the device
            self.seconds.append(time.perf_counter() - start)
            return losses

        return update


def _numbers(module: nn.Module) -> list[Tensor]:
    """The weights in one vector, and the buffers in another."""
    # The gradient of a bias before a normalisation is all rounding error, so it goes anywhere.
    weights = [
        info.tensor
        for info in describe_tensors(module)
        if info.role != "frozen" and not (info.role == "bias" and info.norm_after)
    ]
    buffers = [buffer for buffer in module.buffers() if buffer.is_floating_point()]
    return [
        torch.cat([torch.zeros(0), *(t.detach().flatten().cpu() for t in tensors)])
        for tensors in (weights, buffers)
    ]


def ranked_engines(
    recipe: Recipe,
    source: Source,
    index: Indices,
    stack: list[float],
    n_runs: int,
    plain: Trial,
    asked: EngineName,
) -> list[Engine]:
    """The engines that match `plain`, with the best for a search of `n_runs` strengths first."""
    seconds = {}
    for alternatives in _candidates(recipe.device, asked):
        for engine in alternatives:
            try:
                trial = Trial.of(recipe, engine, source, index, stack)
            except EngineFailed:
                continue
            if trial.matches(plain):
                n_rounds = -(-n_runs // len(stack)) if engine.is_stacked else n_runs
                seconds[engine] = trial.step_seconds * n_rounds
                break
    seconds[LOOP] = plain.step_seconds * n_runs
    # On a CPU no choice rests on a timing, so that the same call gives the same result.
    is_timed = asked == "auto" and _graphs.has_graphs(recipe.device)
    return sorted(seconds, key=seconds.__getitem__) if is_timed else list(seconds)


def _candidates(device: torch.device, asked: EngineName) -> Sequence[Sequence[Engine]]:
    """Within each list, a later engine is tried only if the earlier ones fail."""
    has_graphs, can_fuse = _graphs.has_graphs(device), device.type in ("cpu", "cuda")
    stacked = [Engine(True, True, can_fuse)] * has_graphs + [Engine(True, False, can_fuse)]
    single = [Engine(False, True, can_fuse)] * has_graphs + [Engine(False, False, True)] * can_fuse
    return {
        "auto": [stacked, single] if has_graphs else [single],
        "stacked": [stacked, single],
        "graph": [single],
        "loop": [],
    }[asked]
