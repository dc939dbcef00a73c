"""What `fit` was given, read and checked; and what any method of fitting gives back."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from hooke._common import DataWarning, Floats, HookeWarning
from hooke._likelihoods import Categorical, Likelihood
from hooke.estimators import _inputs as inputs
from hooke.model._fitted import Bounds, FittedModel
from hooke.model._member import Member
from hooke.model._record import Record
from hooke.search import HeldOut, Split, TrainingData, Validation, make_splits
from hooke.tables import _targets as targets
from hooke.tables._encoding import Encoding, Finding, FrameEncoding
from hooke.tables._expansion import ArrayEncoding

FOLDS = 5
_SAMPLE = 5000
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
    return len(steps) > 2 and max((steps > 0).mean(), (steps < 0).mean()) > _IN_ORDER


def read_task(
    estimator: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    groups: Any,
    likelihood: Likelihood | None,
    earlier: FittedModel | None,
) -> Task:
    """With no `likelihood`, y holds classes. An `earlier` model fixes columns and classes."""
    if y is None:
        name = type(estimator).__name__
        raise ValueError(f"{name} requires y to be passed, but the target y is None.")
    is_table = inputs.is_table(X) or bool(estimator.column_types)
    table = inputs.as_frame(X) if is_table else inputs.as_numbers(X, estimator)
    if 0 in table.shape:
        raise ValueError(f"The table is empty: {table.shape[0]} rows, {table.shape[1]} columns.")
    weights = inputs.as_weights(sample_weight, table.shape[0])
    if likelihood:
        classes, values = None, inputs.as_regression_targets(y, len(weights))
        is_flat, values = values.ndim == 1, values.reshape(len(values), -1)
        _check_targets(likelihood, values, weights)
    else:
        classes, values = _class_targets(y, weights, earlier)
        is_flat, likelihood = False, Categorical(len(classes))
    encoding: Encoding
    used = table if weights.all() else table[np.flatnonzero(weights)]
    if earlier:
        encoding = earlier.encoding
    elif is_table:
        keep_constants = not getattr(estimator, "fit_intercept", True)
        encoding = FrameEncoding.fit(used, estimator.column_types or {}, keep_constants)
    else:
        encoding = ArrayEncoding.fit(used)
    has_names = is_table and all(isinstance(name, str) for name in getattr(X, "columns", [0]))
    is_read = is_table == isinstance(encoding, FrameEncoding) and not earlier
    if is_read and isinstance(encoding, FrameEncoding):
        cells, findings = encoding.read(table)
    else:
        cells, findings = (table, []) if is_read else read_values(estimator, encoding, X)
    groups = inputs.as_groups(groups, len(weights))
    data = TrainingData(cells, values, weights, classes is not None, groups)
    seed = inputs.as_seed(estimator.random_state)
    task = Task(data, encoding, likelihood, classes, is_flat, has_names, seed)
    for note in _table_notes(task, findings):
        task.note(note)
    return task


def read_values(
    estimator: Any, encoding: Encoding, X: Any, needed: Any = None
) -> tuple[Any, list[Finding]]:
    """X as one value per column, by rules that are already fixed, and what is odd about it."""

    def check_width(n_columns: int) -> None:
        if n_columns != encoding.n_columns:
            raise ValueError(
                f"X has {n_columns} features, but {type(estimator).__name__} is expecting "
                f"{encoding.n_columns} features as input."
            )

    if isinstance(encoding, ArrayEncoding) or not inputs.is_table(X):
        X = inputs.as_numbers(X, estimator)
        check_width(X.shape[1])
        if isinstance(encoding, ArrayEncoding):
            return X, []
        X = X if isinstance(X, np.ndarray) else X.toarray()
    frame = inputs.as_frame(X)
    if not hasattr(X, "columns"):
        check_width(frame.width)
        frame.columns = encoding.column_names
    return encoding.read(frame, needed)


def _check_targets(likelihood: Likelihood, values: Floats, weights: Floats) -> None:
    is_refused = ~likelihood.accepts(values) & (weights > 0)[:, None]
    if is_refused.any():
        row, output = np.argwhere(is_refused)[0]
        raise ValueError(
            f"The {likelihood.name} loss needs targets that are {likelihood.requirement}, but row "
            f"{row} has {values[row, output]:g} ({is_refused.any(axis=1).sum():,} such in all)."
        )


def _class_targets(y: Any, weights: Floats, earlier: FittedModel | None) -> tuple[Any, Floats]:
    classes, numbers = inputs.as_class_targets(y, weights)
    if not earlier:
        return classes, numbers
    places = targets.class_numbers(classes, earlier.classes)
    if (places < 0).any():
        raise ValueError(f"The prior's model has no class {classes[places < 0].tolist()[0]!r}.")
    return earlier.classes, places[numbers.astype(int)].astype(float)


def _table_notes(task: Task, findings: list[Finding]) -> list[str]:
    data, encoding, notes = task.data, task.encoding, list[str]()
    used = np.flatnonzero(data.weights)
    if isinstance(encoding, FrameEncoding):
        notes += [
            f"Column {column.name!r} is ignored: it looks like {column.reason}. To use it, give "
            "its type."
            for column in encoding.columns
            if column.reason.startswith(("a ", "an "))
        ]
        notes += [finding.message() for finding in findings if finding.rows[used].any()]
        sample = used[:: -(-len(used) // _SAMPLE)]
        for values in data.targets[sample].T:
            notes += targets.leak_notes(
                encoding, data.inputs[sample], values, data.is_classification
            )
    for values in () if data.is_classification else data.targets.T:
        notes += filter(None, [targets.stray_target_note(values[used], used, "row")])
    return notes
