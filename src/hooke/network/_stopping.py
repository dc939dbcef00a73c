"""Early stopping, as a comparison with a penalty."""

from dataclasses import dataclass

import numpy as np

from hooke._common import Floats, Indices
from hooke.network import _runs as runs
from hooke.network._solver import NetworkSolver
from hooke.search import Workers


@dataclass(frozen=True, eq=False)
class StoppingCurve:
    """The errors of an unpenalised network during one run, averaged over the splits."""

    steps: Indices
    validation_error: Floats
    train_error: Floats

    @property
    def best_step(self) -> int:
        return int(self.steps[np.nanargmin(self.validation_error)])


def stopping_curve(solver: NetworkSolver, workers: Workers) -> StoppingCurve:
    splits = range(solver.n_splits)
    validation, train, weights = np.array(workers.map(_watch, solver, splits)).transpose(2, 1, 0)
    shares = weights[0] / weights[0].sum()
    return StoppingCurve(_checkpoints(solver), validation @ shares, train @ shares)


def _checkpoints(solver: NetworkSolver) -> Indices:
    steps = solver.effort.search_steps
    return np.unique(np.geomspace(min(3, steps), steps, 30).round().astype(int))


def _watch(solver: NetworkSolver, split: int) -> list[tuple[float, float, float]]:
    run, seen = solver.begin(split, 0, 0.0), []
    plan = runs.schedule(solver.effort.search_steps, solver.effort.rate)
    for part in np.split(plan, _checkpoints(solver)[:-1]):
        [run] = solver.train([run], part)
        errors, weights, train = solver.problem.errors(
            split, solver.program.network(run.state.parameters)
        )
        seen.append((float(np.average(errors, weights=weights)), train, weights.sum()))
    return seen
