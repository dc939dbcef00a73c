"""How large a network to train, and for how long, given the size of the data."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np


@dataclass(frozen=True)
class Effort:
    hidden: tuple[int, ...]
    batch_size: int
    steps: int
    """Of each final network."""
    search_steps: int
    ensemble: int
    rate: float

    def layer_shapes(self, n_inputs: int, n_outputs: int) -> list[tuple[int, int]]:
        return list(pairwise((n_inputs, *self.hidden, n_outputs)))


def default_split_count(n_rows: int) -> int:
    """How many of five folds to use: enough for about 1,000 validation rows."""
    return int(np.clip(round(5000 / n_rows), 1, 5))


def plan_effort(
    n_rows: int,
    n_inputs: int,
    hidden: tuple[int, ...] | None,
    batch_size: int | None,
    steps: int | None,
    ensemble: int | None,
) -> Effort:
    """Fill in what the user left open."""
    if hidden is None:
        hidden = (32, 32) if n_rows < 2000 else (64, 64)
    batch = batch_size or (64 if n_rows < 2000 else 128)
    final = steps or int(np.clip(40 * n_rows**0.5, 600, 40_000))
    return Effort(hidden, batch, final, final, ensemble or 4, 0.02)
