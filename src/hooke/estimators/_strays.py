"""Targets that are no measurements: typing errors, and codes for a missing value."""

from dataclasses import replace
from typing import Any

import numpy as np

from hooke._common import Floats, Indices, counted
from hooke.estimators._task import Task
from hooke.tables._missing_codes import _is_usual, find_missing_codes
from hooke.tables._targets import stray_targets

_TAIL_ROWS = 20
"""The values from which the heaviness of a target's tail is estimated."""
_USUAL_GAP, _WIDE_GAP = 0.5, 2.0
"""They stand in for those that a small table lacks, and that a table of rare claims lacks."""
_CHANCE = 0.002
"""A gap that the tail would leave less often than this marks an error."""
_MOST_NAMED = 5


def checked_for_strays(task: Task, may_leave_out: bool) -> Task:
    """Name the targets far from all others. If allowed, likely errors get no weight."""
    data = task.data
    if data.is_classification:
        return task
    used, weights = np.flatnonzero(data.weights), data.weights.copy()
    for column in data.targets.T:
        rest = used
        for code in find_missing_codes(column[used]):
            rows, rest = used[column[used] == code], rest[column[rest] != code]
            is_error = may_leave_out and _is_usual(code)
            weights[rows] *= not is_error
            task.note(_note(column, rows, "a code for a missing value", is_error))
        if len(rows := rest[stray_targets(column[rest])]):
            is_error = may_leave_out and _are_errors(task, column, rest, rows)
            weights[rows] *= not is_error
            task.note(_note(column, rows, "a typing error", is_error))
    if not weights.any():
        raise ValueError("Every row has a target that looks like a code for a missing value.")
    return task if weights[used].all() else replace(task, data=replace(data, weights=weights))


def _are_errors(task: Task, column: Floats, among: Indices, rows: Indices) -> bool:
    totals = column if task.exposures is None else column * task.exposures
    if not np.isin(rows, among[stray_targets(totals[among])]).all():
        return False  # one event in a short exposure is a high rate, and true
    is_tail = _is_a_heavy_tail(column[among], len(rows))
    return not is_tail and not _have_their_own_value(task.data.inputs, rows)


def _is_a_heavy_tail(values: Floats, count: int) -> bool:
    """Whether the next largest values make the gap before the `count` largest plausible.

    In a Pareto tail, as costs have, rank × log(ratio of neighbours) has one exponential law.
    """
    distances = np.sort(np.abs(values - np.median(values)))[::-1]
    distances = distances[: count + 1 + min(_TAIL_ROWS, len(values) // 4)]
    gaps = -np.diff(np.log(distances[distances > 0]))
    gaps *= np.arange(1, len(gaps) + 1)
    stand_in = _USUAL_GAP if distances.all() else _WIDE_GAP
    others = gaps[count:].sum() + stand_in * (_TAIL_ROWS - len(gaps[count:]))
    return bool((others / (others + gaps[count - 1])) ** _TAIL_ROWS > _CHANCE)


def _have_their_own_value(values: Any, rows: Indices) -> bool:
    """Whether a level or a flag marks just these rows, so that they are a real, rare kind."""
    if len(rows) < 2 or not isinstance(values, np.ndarray):
        return False
    matches = values == values[rows[0]]
    return bool((matches[rows].all(axis=0) & (matches.sum(axis=0) == len(rows))).any())


def _note(column: Floats, rows: Indices, cause: str, is_left_out: bool) -> str:
    listed = ", ".join(f"{column[row]:g} in row {row}" for row in rows[:_MOST_NAMED])
    advice = (
        f"That is taken for {cause}, and left out. To fit every row, pass penalty=hooke.L2()."
        if is_left_out
        else f"That is fitted as it is. If it is {cause}, leave it out."
    )
    listed += " and others" * (len(rows) > _MOST_NAMED)
    return f"The target has {counted(len(rows), 'value')} far from all others: {listed}. {advice}"
