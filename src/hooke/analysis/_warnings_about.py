"""What a reader should know before trusting a result."""

from typing import Any

import numpy as np

from hooke._common import counted
from hooke.analysis._dataset import Dataset, Table
from hooke.analysis._scores import Predictions
from hooke.analysis._splits import mixes_series
from hooke.estimators._task import is_in_order
from hooke.search import TrainingData
from hooke.tables import _targets as targets
from hooke.tables._describing import idle_notes
from hooke.tables._encoding import FrameEncoding


def table(table: Table, encoding: FrameEncoding, rows: TrainingData) -> list[str]:
    data, target = table.data, rows.targets[:, 0]
    notes = targets.leak_notes(encoding, rows.inputs, target, rows.is_classification)
    if not rows.is_classification:
        notes += filter(None, [targets.stray_target_note(data.counts, data.lines, table.row_noun)])
    elif (sizes := np.bincount(target.astype(int))).min() < 5:
        notes.append(
            f"{int((sizes < 5).sum())} of the classes have under 5 rows: too few to learn or test."
        )
    if data.times is None:
        notes += _order_notes(encoding, rows)
    elif mixes_series(data) and not rows.is_classification:
        notes.append(
            "Several rows share each time, so there is no last-value baseline. If they are series "
            "of shops, places or the like, name that column with --group."
        )
    if repeats := len(rows) - len(np.unique(rows.duplicate_groups)):
        notes.append(
            f"The table repeats {counted(repeats, 'row')}; copies stay on one side of every split."
        )
    return [*table.notes, *encoding.notes, *notes, *idle_notes(encoding.columns)]


def _order_notes(encoding: FrameEncoding, rows: TrainingData) -> list[str]:
    for j, column in enumerate(encoding.columns):
        if column.kind == "date":
            is_sorted = is_in_order(rows.inputs[:, j])
            state = "The rows are in order of" if is_sorted else "There are dates in"
            return [
                f"{state} {column.name!r}. A random test split flatters a model of the future; "
                f"to test on the latest rows, add --time {column.name!r}."
            ]
    return []


def given_test(model: Any, test: Dataset, tested: Predictions) -> list[str]:
    notes = [f"In the test file: {finding.message()}" for finding in model.encode(test.inputs)[1]]
    if tested.classes is not None and (unknown := int((tested.truth < 0).sum())):
        notes.append(f"The test file has {counted(unknown, 'row')} of a class never seen.")
    return notes
