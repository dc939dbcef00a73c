"""How large a network to train, and for how long, given the size of the data."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

_SMALL = 2000
_NARROW, _WIDE = (32, 32), (64, 64)
_WIDE_SMOOTH_ROWS = 6000
"""From here on a blend's smooth network is wide."""
_WIDE_SPARSE_ROWS = 300
"""From here on a sparse network's first layer may be wide."""
_FULL_RATE_ROWS = 4000
"""Runs on more rows are longer, and with ramps they then end better at a lower rate."""
_BLEND_SEARCH = 0.55
_BLEND_FEWEST_STEPS = 450
_BLEND_EXTRA_STEPS = 900
_LEVELS_PER_BATCH = 600
"""Every step updates all looked-up levels, so past this many the batch grows and the steps fall."""
_FEWEST_STEPS = 300


@dataclass(frozen=True)
class TrainingPlan:
    hidden: tuple[int, ...]
    batch_size: int
    steps: int
    """Of each final network."""
    search_steps: int
    ensemble: int
    rate: float

    def layer_shapes(self, n_inputs: int, n_outputs: int) -> list[tuple[int, int]]:
        return list(pairwise((n_inputs, *self.hidden, n_outputs)))

    def narrowed(self, n_rows: int) -> TrainingPlan:
        """Fewer units do where a blend's other members make up for it."""
        return replace(self, hidden=_NARROW) if n_rows < _WIDE_SMOOTH_ROWS else self

    def for_ramps(self, n_rows: int, may_narrow: bool, needs_variety: bool) -> TrainingPlan:
        """Ramps supply the curves. More first units add only more combinations of columns."""
        first = _WIDE[0] if needs_variety and n_rows >= _WIDE_SPARSE_ROWS else _NARROW[0]
        rate = self.rate * float(np.clip((_FULL_RATE_ROWS / n_rows) ** 0.5, 0.5, 1))
        return replace(self, hidden=(first, _NARROW[1]) if may_narrow else self.hidden, rate=rate)

    def for_blending(self) -> TrainingPlan:
        """Averaging makes up for shorter runs."""
        search = max(
            int(_BLEND_SEARCH * self.search_steps), min(self.search_steps, _BLEND_FEWEST_STEPS)
        )
        steps = min(self.steps, max(search + _BLEND_EXTRA_STEPS, 2 * search))
        return replace(self, steps=steps, search_steps=search)

    def for_noisy_targets(self) -> TrainingPlan:
        """Longer final runs would only fit more of the noise."""
        return replace(self, steps=self.search_steps)

    def for_selecting_inputs(self) -> TrainingPlan:
        """Room to select, and search runs long enough to show the overfitting of a weak γ."""
        return replace(self, steps=self.steps * 3 // 2, search_steps=self.search_steps * 9 // 4)


def plan_training(
    n_rows: int,
    n_levels: int,
    hidden: tuple[int, ...] | None,
    batch_size: int | None,
    steps: int | None,
    ensemble: int | None,
) -> TrainingPlan:
    """Fill in what the user left open."""
    is_small = n_rows < _SMALL
    growth = 1 if batch_size else 1 << min((n_levels // _LEVELS_PER_BATCH).bit_length(), 5)
    hidden = (_NARROW if is_small or growth > 2 else _WIDE) if hidden is None else hidden
    batch = batch_size or (64 if is_small else 128) * growth
    # Short runs rank the strengths; the networks that are kept repay longer ones.
    search = int(np.clip(22 * n_rows**0.5, 600, 20_000))
    search = max(search // growth, _FEWEST_STEPS)
    final = (3 if is_small else 2) * search
    if not hidden:
        # The answer is known exactly, so the batches' noise must not show in it.
        batch = batch_size or (64 if n_rows <= 64 else 256 if n_rows <= 256 else 1024)
        final *= 3
    elif len(hidden) == 1:
        # One layer's steps are cheap, and it needs more of them to fit the same curve.
        search, final = 3 * search, 4 * final
    # Adam moves every weight into a unit by about the rate, so wide layers need a lower one.
    rate = 0.04 * 64 / max(64, *hidden[:-1], sum(hidden[-1:]) / 4)
    members = ensemble or (1 if not hidden else 8 if is_small else 6)
    return TrainingPlan(hidden, batch, steps or final, steps or search, members, rate)
