"""Candidates on the same splits: their held-out predictions, the best of them, or a blend."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol, Self

import numpy as np

from hooke._common import Floats, Indices
from hooke._likelihoods import Likelihood
from hooke._statistics import mean_and_standard_error
from hooke.search._data import TrainingData
from hooke.search._result import WORTH_A_CHANGE, SearchResult, paired_gap
from hooke.search._search import Table, search
from hooke.search._solver import Score, Solver
from hooke.search._splits import Split
from hooke.search._workers import Workers

ROUNDS = 20
"""Of greedy selection, so that a blend's shares are multiples of about 1 / this."""


class HeldOut(NamedTuple):
    """Validation rows, split after split. Identical rows of a split are one, with their weight."""

    rows: Indices
    weights: Floats
    targets: Floats
    splits: Indices
    """The split that each row validates."""


@dataclass(eq=False)
class Validation:
    """The rows and the likelihood that all candidates are scored on.

    With no splits, each row is left out in turn, and that counts as one split.
    """

    data: TrainingData
    likelihood: Likelihood
    splits: Sequence[Split]
    _rows: dict[int, tuple[Indices, Floats]] = field(default_factory=dict, init=False)

    def rows(self, split: int) -> tuple[Indices, Floats]:
        """The validation rows of one split, and their weights."""
        if not self.splits:
            used = np.flatnonzero(self.data.weights)
            return used, self.data.weights[used]
        if split not in self._rows:
            self._rows[split] = self.data.merged(self.splits[split].validation)
        return self._rows[split]

    def held_out(self, n_splits: int) -> HeldOut:
        """The rows of the first few splits."""
        parts = [self.rows(split) for split in range(n_splits)]
        index, weights = (np.concatenate(side) for side in zip(*parts, strict=True))
        splits = np.repeat(np.arange(n_splits), [len(rows) for rows, _ in parts])
        return HeldOut(index, weights, self.data.targets[index], splits)

    def constant_predictions(self, held_out: HeldOut) -> Floats:
        """What each split's training rows predict without reading any input."""
        targets, weights = self.data.targets, self.data.weights
        trains = [split.train for split in self.splits[: held_out.splits[-1] + 1]] or [
            held_out.rows
        ]
        outputs = [self.likelihood.best_constant(targets[rows], weights[rows]) for rows in trains]
        return self.likelihood.predictions(np.array(outputs))[held_out.splits]

    def error(self, predictions: Floats, held_out: HeldOut) -> float:
        errors = self.likelihood.errors(predictions, held_out.targets)
        return float(errors @ held_out.weights / held_out.weights.sum())


class Candidate(Solver, Protocol):
    """A solver whose held-out predictions can be compared with another's."""

    def warm_up(self) -> None:
        """Do what would otherwise keep several workers waiting, such as compiling."""

    def held_out(self, split: int, gamma: float, score: Score) -> Floats:
        """The predictions for `Validation.rows` of the model that `score` belongs to."""


@dataclass(frozen=True, eq=False)
class Trial[C: Candidate]:
    """A candidate and its finished search."""

    name: str
    solver: C
    result: SearchResult
    table: Table

    @property
    def scores(self) -> list[Score]:
        """At the chosen strength, split by split."""
        return self.table[self.result.gamma]

    def predictions(self, gamma: float | None = None) -> Floats:
        """For the held-out rows of the splits that this strength, or the chosen one, reached."""
        gamma = self.result.gamma if gamma is None else gamma
        scores = enumerate(self.table[gamma])
        return np.concatenate([self.solver.held_out(k, gamma, score) for k, score in scores])

    def with_baselines(self, constant: float, linear: Trial[Candidate] | None) -> Self:
        """So that its verdict names them. The linear model may have had fewer splits."""
        baselines = {"constant": constant}
        if linear:
            baselines["linear"] = self.result.error + paired_gap(linear.scores, self.scores)[0]
        return replace(self, result=replace(self.result, baselines=baselines))


def compare[C: Candidate](
    solvers: Mapping[str, C],
    grids: Mapping[str, Sequence[float] | None],
    rule: str,
    workers: Workers,
) -> list[Trial[C]]:
    """Search each candidate's strength. One that has no grid gets an automatic range."""

    def attempt(name: str) -> Trial[C]:
        if workers.are_threads:
            solvers[name].warm_up()
        return Trial(name, solvers[name], *search(solvers[name], grids.get(name), rule, workers))

    return workers.side_by_side(attempt, list(solvers))


def best_trial[C: Candidate](trials: Sequence[Trial[C]]) -> Trial[C]:
    """The first, unless others beat it by more than the noise; then the best of those."""
    holder, *challengers = trials
    least = WORTH_A_CHANGE * abs(holder.result.error)
    least = max(least, holder.solver.grid().resolution) if challengers else least
    gaps = [paired_gap(holder.scores, trial.scores) for trial in challengers]
    gains = [gap * (gap > max(noise, least)) for gap, noise in gaps]
    return challengers[int(np.argmax(gains))] if any(gain > 0 for gain in gains) else holder


def is_clearly_lower(errors: Floats, others: Floats, weights: Floats, margin: float = 2) -> bool:
    """Whether these row errors beat the `others` by `margin` standard errors of the difference."""
    gap, noise = mean_and_standard_error(others - errors, weights)
    return bool(gap > margin * noise)


def blend_shares(predictions: Floats, errors: Callable[[Floats], Floats]) -> Floats:
    """The shares in which to average candidates, by greedy selection with replacement.

    Each round adds the candidate that helps the average most (Caruana et al., 2004).
    `predictions` holds each candidate's held-out predictions along its first axis, and `errors`
    takes an array like it to one mean error for each.
    """
    counts, total = np.zeros(len(predictions)), np.zeros_like(predictions[0])
    best, lowest = counts, np.inf
    for size in range(1, ROUNDS + 1):
        found = np.nan_to_num(errors((total + predictions) / size), nan=np.inf)
        chosen = int(found.argmin())
        counts, total = counts + (np.arange(len(counts)) == chosen), total + predictions[chosen]
        if found[chosen] < lowest or size == 1:
            best, lowest = counts, found[chosen]
    return best / best.sum()
