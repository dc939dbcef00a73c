"""The rows that a blend learns from: with outputs balanced, in enough folds."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hooke._common import Floats
from hooke._statistics import TINY, mean_and_spread
from hooke.estimators._task import Outcome, Task
from hooke.model._fitted import Bounds
from hooke.model._member import Member
from hooke.search import Validation, default_split_count

VALIDATION_ROWS = 1100
"""For Gaussian noise. Rare classes and heavy tails get up to `_MOST_GROWTH` times as many."""
_MOST_GROWTH = 3


def balanced(task: Task) -> tuple[Task, Floats | None]:
    """With all outputs equally spread, so that each is learnt; and what they were divided by."""
    targets = task.data.targets
    if targets.shape[1] == 1:
        return task, None
    spreads = mean_and_spread(targets.__getitem__, task.data.weights, targets.shape[1])[1]
    sizes = np.where(spreads > 0, spreads / (np.sqrt(np.mean(spreads**2)) + TINY), 1)
    return replace(task, data=replace(task.data, targets=targets / sizes)), sizes


def unbalanced(outcome: Outcome, sizes: Floats | None) -> Outcome:
    """Back in the targets' own units. Validation errors stay those of the balanced targets."""
    members, record, held_out, predictions, bounds, first_fold, by_member = outcome
    if sizes is None:
        return outcome

    def stretched(some: Sequence[Member]) -> list[Member]:
        return [replace(m, scaling=m.likelihood.stretched(m.scaling, sizes)) for m in some]

    return Outcome(
        stretched(members),
        record,
        held_out and held_out._replace(targets=held_out.targets * sizes),
        None if predictions is None else predictions * sizes,
        bounds and Bounds(bounds.low * sizes, bounds.high * sizes),
        stretched(first_fold),
        [(share, own * sizes) for share, own in by_member],
    )


def split_count(validation: Validation) -> int:
    """More folds where a few rows carry most of the error."""
    data, likelihood = validation.data, validation.likelihood
    constant = likelihood.best_constant(data.targets, data.weights)
    used = np.flatnonzero(data.weights)
    errors = likelihood.deviance(np.tile(constant, (len(used), 1)), data.targets[used])
    [mean], [spread] = mean_and_spread(errors[:, None].__getitem__, data.weights[used], 1)
    noise = (spread / (mean + TINY)) ** 2 / 2  # 1 for Gaussian noise
    return default_split_count(
        data.n_independent, VALIDATION_ROWS * float(np.clip(noise**0.5, 1, _MOST_GROWTH))
    )
