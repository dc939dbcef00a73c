"""What the search asks of a solver."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from hooke._common import Floats
from hooke._statistics import mean_and_standard_error
from hooke.search._splits import Split


class Job(NamedTuple):
    """Train at one strength on one split."""

    split: int
    gamma: float
    bar: float = np.inf
    """The best error on this split so far. A run that cannot reach it may end early."""


class Score(NamedTuple):
    """The outcome of a job. Errors are weighted means without the penalty."""

    validation: float
    train: float
    weight: float
    """The total weight of the validation rows."""
    standard_error: float
    rows: Floats | None = None
    """Shape (2, validation rows): each row's error and weight. Needed to compare row by row."""
    model: Any = None
    """Whatever the solver needs for its held-out predictions."""
    is_constant: bool = False
    """Whether the penalty has flattened the model altogether."""


@dataclass(frozen=True)
class Grid:
    """Where to look: strengths ``origin · 10^(k / per_decade)``, first for each k in `start`."""

    origin: float
    per_decade: int
    start: range
    lowest: float
    highest: float
    first_splits: int | None = None
    """Where jobs are costly: splits past these go only to strengths that may still win."""
    with_zero: bool = False
    resolution: float = 0.0
    """A smaller fall in error than this is no reason to look at weaker strengths."""
    least_splits: int | None = None
    """Splits past these are used only while the choice is within the noise. None means all."""
    keeps_weaker: bool = False
    """Whether the later splits go to strengths that a blend can use, not to the best's rivals."""

    def gamma(self, k: float) -> float:
        return self.origin * 10.0 ** (k / self.per_decade)

    def allows(self, k: float) -> bool:
        return self.lowest * (1 - 1e-9) <= self.gamma(k) <= self.highest * (1 + 1e-9)


class Solver(Protocol):
    """Trains one kind of model on the splits of one data set."""

    @property
    def n_splits(self) -> int: ...

    @property
    def batching(self) -> Literal["job", "split", "all"]:
        """How much work one call of `scores` should be given."""

    def grid(self) -> Grid:
        """Where an automatic search starts."""

    def scores(self, jobs: Sequence[Job]) -> list[Score]:
        """One score for each job."""


def class_resolution(splits: Sequence[Split]) -> float:
    """What one confident mistake adds to the mean deviance.

    While the validation rows happen to hold no mistake, ever weaker strengths gain a little each,
    and the first new row that is wrong costs more than all of it.
    """
    return 4 / sum(len(split.validation) for split in splits)


def score_rows(errors: Floats, weights: Floats, train: float, model: Any = None) -> Score:
    """The score of a model with these errors on the validation rows."""
    with np.errstate(invalid="ignore", over="ignore"):
        mean, spread = mean_and_standard_error(errors, weights)
    rows = np.stack([errors, weights])
    return Score(float(mean), train, float(weights.sum()), float(spread), rows, model)
