"""From the arguments of `fit` and `predict` to numbers."""

from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_dataframe

from hooke._common import Floats
from hooke._likelihoods import Categorical, Likelihood
from hooke.estimators import _inputs as inputs
from hooke.estimators._task import Task
from hooke.model._fitted import FittedModel
from hooke.search import TrainingData
from hooke.tables import _targets as targets
from hooke.tables._describing import idle_notes
from hooke.tables._encoding import Encoding, FrameEncoding, read_as_array
from hooke.tables._expansion import ArrayEncoding
from hooke.tables._frames import Frame, as_frame, is_records
from hooke.tables._parsing import Finding

_SAMPLE = 5000


def read_task(
    estimator: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    groups: Any,
    likelihood: Likelihood | None,
    earlier: FittedModel | None,
    exposure: Any = None,
) -> Task:
    """With no `likelihood`, y holds classes. An `earlier` model fixes columns and classes."""
    if y is None:
        name = type(estimator).__name__
        raise ValueError(f"{name} requires y to be passed, but the target y is None.")
    is_table = inputs.is_table(X) or bool(estimator.column_types)
    table: Any = as_frame(X) if is_table else inputs.as_numbers(X, estimator)
    if 0 in table.shape:
        raise ValueError(f"The table is empty: {table.shape[0]} rows, {table.shape[1]} columns.")
    weights = inputs.as_amounts("sample_weight", sample_weight, table.shape[0])
    exposures = weights if likelihood and likelihood.has_log_link else None
    if exposure is not None:
        if not likelihood:
            raise ValueError("An exposure is for a rate, and not for classes.")
        exposures = inputs.as_amounts("exposure", exposure, len(weights))
        weights = weights * exposures
    if not weights.any():
        raise ValueError("Every sample_weight or exposure is zero, so there is nothing to fit.")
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
        types, target = estimator.column_types or {}, values[weights > 0]
        encoding = FrameEncoding.fit(used, types, keep_constants, target, classes is not None)
    else:
        encoding = ArrayEncoding.fit(used)
    names = X.columns if is_pandas_dataframe(X) else ()
    has_names = inputs.has_columns(X) and all(isinstance(name, str) for name in names)
    is_read = is_table == isinstance(encoding, FrameEncoding) and not earlier
    if is_read and isinstance(encoding, FrameEncoding):
        cells, findings = encoding.read(table)
    else:
        cells, findings = (table, []) if is_read else read_values(estimator, encoding, X)
    groups = inputs.as_groups(groups, len(weights))
    data = TrainingData(cells, values, weights, classes is not None, groups)
    seed = inputs.as_seed(estimator.random_state)
    task = Task(data, encoding, likelihood, classes, is_flat, has_names, seed, exposures)
    if isinstance(encoding, FrameEncoding):
        _note_table(task, encoding, findings, is_new=not earlier)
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

    if isinstance(encoding, ArrayEncoding) and (isinstance(X, Frame) or is_records(X)):
        frame = as_frame(X)
        check_width(frame.width)
        return read_as_array(frame, frame.columns if X is frame else encoding.column_names), []
    if isinstance(encoding, ArrayEncoding) or not inputs.is_table(X):
        X = inputs.as_numbers(X, estimator)
        check_width(X.shape[1])
        if isinstance(encoding, ArrayEncoding):
            return X, []
        X = X if isinstance(X, np.ndarray) else X.toarray()
    frame = as_frame(X)
    if not inputs.has_columns(X):
        check_width(frame.width)
        frame = frame.renamed(encoding.column_names)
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


def _note_table(task: Task, encoding: FrameEncoding, findings: list[Finding], is_new: bool) -> None:
    data, notes = task.data, list(encoding.notes if is_new else ())
    used = np.flatnonzero(data.weights)
    notes += [finding.message() for finding in findings if finding.rows[used].any()]
    sample = used[:: -(-len(used) // _SAMPLE)]
    for values in data.targets[sample].T:
        notes += targets.leak_notes(encoding, data.inputs[sample], values, data.is_classification)
    for note in notes:
        task.note(note)
    task.notes.extend(idle_notes(encoding.columns) if is_new else ())
