"""What `fit` was given, read and checked; and what any method of fitting gives back."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from hooke._common import DataWarning, Floats, HookeWarning
from hooke._likelihoods import Likelihood
from hooke.model._fitted import Bounds
from hooke.model._member import Member
from hooke.model._record import Record
from hooke.search import HeldOut, Split, TrainingData, Validation, make_splits
from hooke.tables._encoding import Encoding

FOLDS = 5
_IN_ORDER = 0.95
"""The share of steps from row to row that must go the same way."""


class Outcome(NamedTuple):
    members: Sequence[Member]
    record: Record
    held_out: HeldOut | None = None
    predictions: Floats | None = None
    """For `held_out`, by the models that were fitted without those rows."""
    bounds: Bounds | None = None
    first_fold: Sequence[Member] = ()
    """The same members, fitted without the first split's validation rows. Not for leave-one-out."""
    by_member: Sequence[tuple[float, Floats]] = ()
    """A blend's shares, each with the held-out predictions that `predictions` averages."""


@dataclass(frozen=True, eq=False)
class Task:
    """The training rows as numbers, and how they came from the user's table."""

    data: TrainingData
    encoding: Encoding
    likelihood: Likelihood
    classes: Any
    is_flat: bool
    has_names: bool
    seed: int
    exposures: Floats | None = None
    """If the target may be a rate: the part of each row's weight that the rate is over."""
    notes: list[str] = field(default_factory=list)

    def note(self, message: str, category: type[Warning] = DataWarning) -> None:
        if message not in self.notes:
            self.notes.append(message)
            warnings.warn(message, category, stacklevel=5)

    def validation(self, cv: Any) -> Validation:
        """On the user's splits, or five shuffled folds."""
        splits = make_splits(self.data, FOLDS if cv is None else cv, self.seed)
        if self.classes is not None:
            self._note_untrained_classes(splits)
        if cv is None or isinstance(cv, Integral):
            self._note_date_order()
        return Validation(self.data, self.likelihood, splits)

    def leaving_one_out(self) -> Validation:
        self._note_date_order()
        return self.without_validation()

    def without_validation(self) -> Validation:
        return Validation(self.data, self.likelihood, [])

    def _note_untrained_classes(self, splits: Sequence[Split]) -> None:
        labels = self.data.targets[:, 0].astype(int)
        for number, (train, validation) in enumerate(splits, start=1):
            is_trained = np.bincount(labels[train], minlength=len(self.classes)) > 0
            if len(unknown := labels[validation][~is_trained[labels[validation]]]):
                return self.note(
                    f"Fold {number} validates the class {self.classes.tolist()[unknown[0]]!r} but "
                    "never trains on it, which favours too strong a penalty. Use folds that "
                    "spread each class, such as the default ones or StratifiedKFold.",
                    HookeWarning,
                )

    def _note_date_order(self) -> None:
        if self.data.groups is not None:
            return
        for j, column in enumerate(getattr(self.encoding, "columns", ())):
            if column.kind == "date" and is_in_order(self.data.inputs[:, j]):
                return self.note(
                    f"The rows are in order of {column.name!r}, and shuffled folds flatter a "
                    "model of the future. To validate on later rows, pass cv=TimeSeriesSplit()."
                )


def is_in_order(days: Floats) -> bool:
    steps = np.diff(days[~np.isnan(days)])
    steps = steps[steps != 0]
    return len(steps) > 2 and bool(max((steps > 0).mean(), (steps < 0).mean()) > _IN_ORDER)
