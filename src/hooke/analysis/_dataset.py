"""A file's columns in their roles: inputs, target, weights, groups and time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from hooke._common import Floats, Indices, counted
from hooke.tables import _cells as cells
from hooke.tables import _spelling as spelling
from hooke.tables._column import Spelling
from hooke.tables._encoding import Finding, find_column
from hooke.tables._reading import TableFile
from hooke.tables._targets import find_classes

TASKS = ("regression", "classification")
_MOST_CODES = 30


@dataclass(frozen=True)
class Roles:
    """Columns as the user named them."""

    target: str
    task: str | None = None
    group: str | None = None
    time: str | None = None
    weight: str | None = None
    drop: Sequence[str] = ()
    types: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Dataset:
    """The rows that have a target."""

    inputs: pl.DataFrame
    y: Any
    weights: Floats
    groups: Indices | None
    times: Floats | None
    lines: Indices

    def __len__(self) -> int:
        return len(self.y)

    def take(self, index: Indices) -> "Dataset":
        parts = (self.y, self.weights, self.groups, self.times, self.lines)
        return Dataset(self.inputs[index], *(None if p is None else p[index] for p in parts))  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class Table:
    """A file, read for fitting."""

    data: Dataset
    roles: Roles
    """With the columns' exact names, and the task settled."""
    task_reason: str
    spellings: dict[str, Spelling]
    """Of every column, with `kind` None where the training rows may still rule it out."""
    left_out: dict[str, str]
    """Columns that are not inputs, and why."""
    columns: list[str]
    n_rows: int
    row_noun: str
    notes: list[str]


def file_spelling(file: TableFile, frame: pl.DataFrame) -> Spelling:
    """What the options, or else the file's other columns, say about an ambiguous cell."""
    decimal = file.options.decimal or cells.table_decimal(frame)
    return Spelling(None, decimal, file.options.date_order)


def read_table(file: TableFile, asked: Roles) -> Table:
    frame, lines = file.read()
    roles = _resolve(asked, frame.columns)
    notes, default = file.notes, file_spelling(file, frame)
    left_out = dict.fromkeys(roles.drop, "dropped")
    left_out |= {
        name: why
        for name, why in ((roles.group, "the groups"), (roles.weight, "the row weights"))
        if name
    }
    spellings, typed = {}, []
    for name in frame.columns:
        if name in left_out or name == roles.target:
            continue
        how = cells.find_spelling(frame[name], replace(default, kind=roles.types.get(name)))
        _refuse_doubtful_dots(file, frame[name], how)
        typed.append(_typed(frame[name], how, notes))
        is_settled = name in roles.types or name == roles.time
        spellings[name] = how if is_settled else replace(how, kind=None)
    if not typed:
        raise ValueError("No column is left to predict the target from.")

    how = cells.find_spelling(frame[roles.target], replace(default, kind=_target_kind(roles)))
    _refuse_doubtful_dots(file, frame[roles.target], how)
    task, reason = (roles.task, "as asked") if roles.task else _guess_task(frame[roles.target], how)
    roles = replace(roles, task=task)
    spellings[roles.target] = how
    data = labelled_rows(frame, pl.DataFrame(typed), lines, roles, how, file.row_noun, notes)
    return Table(
        data, roles, reason, spellings, left_out, frame.columns, frame.height, file.row_noun, notes
    )


def _resolve(asked: Roles, names: list[str]) -> Roles:
    target = find_column(asked.target, names)
    group, time, weight = (
        n and find_column(n, names) for n in (asked.group, asked.time, asked.weight)
    )
    # "--drop a,b" names two columns, unless one has that very name.
    parts = [part for text in asked.drop for part in ([text] if text in names else text.split(","))]
    drop = [find_column(name, names) for name in parts]
    if target in (group, time, weight, *drop):
        raise ValueError(f"Column {target!r} is the target, so it cannot have another role.")
    types = {find_column(name, names): kind for name, kind in asked.types.items()}
    return Roles(target, asked.task, group, time, weight, drop, types)


def _target_kind(roles: Roles) -> str | None:
    return "number" if roles.task == "regression" else roles.types.get(roles.target)


def _refuse_doubtful_dots(file: TableFile, column: pl.Series, how: Spelling) -> None:
    """Semicolons come from places that write 1.234 for a thousand."""
    is_open = file.separator == ";" and how.kind == "number" and how.decimal is None
    if is_open and (example := spelling.either_mark_example(column)):
        raise ValueError(cells.ambiguous_number(column.name, example))


def _typed(column: pl.Series, how: Spelling, notes: list[str]) -> pl.Series:
    """Numbers and dates are parsed once here, and not again by every fit."""
    if column.dtype != pl.String or how.kind not in ("number", "date"):
        is_text = column.dtype == pl.String and how.kind == "category"
        if is_text and (note := cells.mixed_note(column)):
            notes.append(note)
        return column
    values, unreadable = cells.read_values(column, how)
    if unreadable.any():
        problem = f"text that is no {how.kind} (read as a gap)"
        notes.append(
            Finding(column.name, problem, unreadable, column[int(unreadable.argmax())]).message()
        )
    parsed = pl.Series(column.name, values, nan_to_null=True)
    return (
        parsed
        if how.kind == "number"
        else (parsed * 86_400e6).round().cast(pl.Int64).cast(pl.Datetime("us"))
    )


def _guess_task(target: pl.Series, how: Spelling) -> tuple[str, str]:
    if how.kind == "date":
        raise ValueError(f"The target {target.name!r} holds dates; predict a number or a class.")
    if how.kind != "number":
        return "classification", "the target is text"
    values = cells.read_values(target, how)[0]
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(distinct) == 2:
        return "classification", "the target has two values"
    is_coded = 2 < len(distinct) <= min(_MOST_CODES, len(values) / 4) and distinct[0] in (0, 1)
    is_count = len(distinct) > 10 and counts[-1] < counts.mean() / 10  # it tails off
    if is_coded and not is_count and (np.diff(distinct) == 1).all():
        return "classification", f"the target looks like codes, {distinct[0]:g} to {distinct[-1]:g}"
    return "regression", f"the target is a number with {len(distinct):,} values"


def labelled_rows(
    frame: pl.DataFrame,
    inputs: pl.DataFrame,
    lines: Indices,
    roles: Roles,
    how: Spelling,
    noun: str,
    notes: list[str],
) -> Dataset:
    """Rows that lack a target, a weight or a time are left out, with a note."""
    target = frame[find_column(roles.target, frame.columns)]
    y, is_missing = _read_target(target, how, roles.task == "regression", notes)
    reasons = {"no target": is_missing}
    weights, groups, times = np.ones(len(y)), None, None
    default = Spelling(None, how.decimal, how.date_order)
    if roles.weight:
        column = frame[find_column(roles.weight, frame.columns)]
        weights = cells.read_values(
            column, cells.find_spelling(column, replace(default, kind="number"))
        )[0]
        if (bad := (weights < 0) | np.isinf(weights)).any():
            raise ValueError(f"The weight in {noun} {lines[bad.argmax()]} is negative or infinite.")
        reasons["no weight, or a weight of zero"] = ~(weights > 0)
    if roles.time:
        column = frame[roles.time]
        found = cells.find_spelling(column, default)
        if found.kind == "category":
            raise ValueError(
                f"Column {roles.time!r} holds neither dates nor numbers, so it gives no order."
            )
        times = cells.read_values(column, found)[0]
        reasons["no time"] = np.isnan(times)
    if roles.group:
        levels = spelling.labels(frame[find_column(roles.group, frame.columns)])
        groups = levels.fill_null("").rank("dense").to_numpy()
    unusable = np.zeros(len(y), bool)
    for reason, rows in reasons.items():
        if (rows := rows & ~unusable).any():
            notes.append(
                f"Left out {counted(int(rows.sum()), 'row')} with {reason}, "
                f"first at {noun} {lines[rows.argmax()]}."
            )
        unusable |= rows
    if unusable.all():
        raise ValueError(f"No row is usable: {notes[-1]}")
    return Dataset(inputs, y, weights, groups, times, lines).take(np.flatnonzero(~unusable))


def _read_target(
    target: pl.Series, how: Spelling, is_regression: bool, notes: list[str]
) -> tuple[Any, Any]:
    if how.kind == "number":
        values, unreadable = cells.read_values(target, cells.find_spelling(target, how))
        if np.isinf(values).any():
            raise ValueError(f"The target {target.name!r} holds an infinite value.")
        if unreadable.any():
            example = target.cast(pl.String)[int(unreadable.argmax())]
            if unreadable.mean() > 0.5:
                raise ValueError(
                    f"The target holds text such as {example!r}, where numbers are needed."
                )
            if is_regression:
                notes.append(
                    Finding(target.name, "text that is no number", unreadable, example).message()
                )
        if is_regression:
            return values, np.isnan(values)
        is_words = target.dtype == pl.String and target.str.contains(r"^\s*\p{L}+\s*$").all()
        if not (unreadable.any() or is_words or (values[~np.isnan(values)] % 1).any()):
            return np.nan_to_num(values).astype(int), np.isnan(values)
    is_missing = spelling.labels(target).is_null().to_numpy()
    text = target.cast(pl.String).str.strip_chars().fill_null("").to_numpy().astype(str)
    if not is_missing.all():
        classes, numbers = find_classes(text[~is_missing])
        if merged := int((classes[numbers] != text[~is_missing]).sum()):
            notes.append(f"Merged {counted(merged, 'label')} into a class, by case and spacing.")
        text[~is_missing] = classes[numbers]
    return text, is_missing
