"""Early stopping, as a comparison with a penalty."""

from dataclasses import dataclass

import numpy as np

from hooke._common import Floats, Indices
from hooke.network import _runs as runs
from hooke.network._solver import NetworkSolver
from hooke.search import Workers


@dataclass(frozen=True, eq=False)
class StoppingCurve:
    """The errors of an unpenalised network during one run, averaged over the splits.

    Attributes
    ----------
    steps, validation_error, train_error : ndarray of shape (checkpoints,)
    """

    steps: Indices
    validation_error: Floats
    train_error: Floats

    @property
    def best_step(self) -> int:
        """Where the validation error is lowest."""
        return int(self.steps[np.nanargmin(self.validation_error)])


def stopping_curve(solver: NetworkSolver, workers: Workers) -> StoppingCurve:
    splits = range(solver.n_splits)[: solver.least_splits]
    validation, train, weights = np.array(workers.map(_watch, solver, splits)).transpose(2, 1, 0)
    shares = weights[0] / weights[0].sum()
    return StoppingCurve(_checkpoints(solver), validation @ shares, train @ shares)


def _checkpoints(solver: NetworkSolver) -> Indices:
    steps = solver.plan.search_steps
    return np.unique(np.geomspace(min(3, steps), steps, 30).round().astype(int))


def _watch(solver: NetworkSolver, split: int) -> list[tuple[float, float, float]]:
    run, seen = solver.begin(split, 0, 0.0), []
    plan = runs.schedule(solver.plan.search_steps, solver.plan.rate)
    for part in np.split(plan, _checkpoints(solver)[:-1]):
        [run] = solver.train([run], part)
        score = solver.score(split, solver.spec.network(run.state.parameters))
        seen.append((score.validation, score.train, score.weight))
    return seen
