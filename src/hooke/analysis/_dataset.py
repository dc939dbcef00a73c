"""A file's columns in their roles: inputs, target, weights, groups and time."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

import numpy as np

from hooke._common import Floats, Indices, Mask, counted
from hooke._likelihoods import Likelihood
from hooke.analysis._task_guess import guess_task
from hooke.tables._cells import Dates, Numbers, Text, cell_text
from hooke.tables._column import Spelling, as_spelling
from hooke.tables._describing import merge_note
from hooke.tables._evidence import Signals, input_signals
from hooke.tables._frames import Frame
from hooke.tables._kinds import READABLE, guess_column, overrule
from hooke.tables._labels import MISSING, find_column, find_columns, fold
from hooke.tables._levels import find_levels
from hooke.tables._numbers import find_unit
from hooke.tables._parsing import Finding, Parsed, parse, parse_table
from hooke.tables._reading import TableFile
from hooke.tables._spelling import Survey
from hooke.tables._targets import class_numbers

_MOST_LETTERED_CLASSES = 6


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
    exposure: str | None = None
    group_numbers: dict[str, int] = field(default_factory=dict)
    """The groups met so far, so that a test file's get the same numbers."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """The rows that have a target. With exposures, `y` is a rate and `weights` include them."""

    inputs: Frame
    y: Any
    weights: Floats
    groups: Indices | None
    times: Floats | None
    lines: Indices
    exposures: Floats | None = None

    def __len__(self) -> int:
        return len(self.y)

    @property
    def counts(self) -> Any:
        """The target as the file has it. The rounding undoes that of the division."""
        return self.y if self.exposures is None else (self.y * self.exposures).round(9)

    def check_targets(self, likelihood: Likelihood, noun: str, file: str = "") -> None:
        """`noun` is what the file's rows are called."""
        if (is_refused := ~likelihood.accepts(self.y)).any():
            first = is_refused.argmax()
            raise ValueError(
                f"The {likelihood.name} loss needs a target that is {likelihood.requirement}, but "
                f"{noun} {self.lines[first]}{file} has {self.counts[first]:g} "
                f"({is_refused.sum():,} such in all)."
            )

    def take(self, index: Indices) -> Dataset:
        parts = (self.y, self.weights, self.groups, self.times, self.lines, self.exposures)
        return Dataset(self.inputs[index], *(None if p is None else p[index] for p in parts))  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class Table:
    """A file, read for fitting."""

    data: Dataset
    roles: Roles
    """With the columns' exact names, and the task settled."""
    task_reason: str
    spellings: dict[str, Spelling]
    """Of the inputs and the target, with `kind` None where the training rows may rule it out."""
    left_out: dict[str, str]
    """Columns that are not inputs, and why."""
    columns: list[str]
    n_rows: int
    row_noun: str
    notes: list[str]
    header_rows: int = 1


def read_table(file: TableFile, asked: Roles) -> Table:
    frame, lines = file.read()
    roles, notes = _resolve(asked, frame.columns), file.notes
    target, left_out = roles.target, _left_out(roles, file.index_columns, notes)
    given = {name: as_spelling(name, roles.types.get(name)) for name in frame.columns}
    given = {name: how for name, how in given.items() if name not in left_out}
    if len(given) < 2:
        raise ValueError("No column is left to predict the target from.")
    if roles.time in given and not given[roles.time].kind:
        given[roles.time] = Spelling(_time_kind(frame, roles.time))
    if roles.task == "regression" or (roles.task and given[target].kind != "exact"):
        given[target] = Spelling("number" if roles.task == "regression" else "category")

    parsed = parse_table(frame, given)
    answers = parsed.pop(target)
    for own in parsed.values():
        notes += own.notes + ([own.unreadable.message()] if own.unreadable else [])
    inputs = Frame.of({name: own.cells for name, own in parsed.items()})
    signals = cache(partial(input_signals, [own.cells for own in parsed.values()]))
    task, reason = (roles.task, "as asked") if roles.task else _guess_task(answers, signals)
    roles, column = replace(roles, task=task), answers.column
    notes += answers.notes if task == "regression" or column.missing else []
    how = given[target] = Spelling(column.kind, column.decimal, None, column.missing)  # type: ignore[arg-type]
    if task == "regression":
        y, is_missing = read_quantities(frame, target, how, notes)
    else:
        labels = answers.cells if isinstance(answers.cells, Text) else frame[target].text()
        y, is_missing = _find_labels(target, labels, column.missing, signals, notes)
    data = labelled_rows(frame, inputs, lines, roles, (y, is_missing), file.row_noun, notes)
    about_file = frame.columns, frame.height, file.row_noun, notes, file.n_header_rows
    return Table(data, roles, reason, given, left_out, *about_file)


def _resolve(asked: Roles, names: list[str]) -> Roles:
    target = find_column(asked.target, names)
    group, time, weight, exposure = (
        n and find_column(n, names) for n in (asked.group, asked.time, asked.weight, asked.exposure)
    )
    types = {find_column(name, names): kind for name, kind in asked.types.items()}
    drop = find_columns(asked.drop, names)
    if target in (group, time, weight, exposure, *drop) or types.get(target) == "ignored":
        raise ValueError(f"Column {target!r} is the target, so it cannot have another role.")
    if exposure and exposure == weight:
        raise ValueError(f"The exposure {exposure!r} is a weight already; leave out --weight.")
    return Roles(target, asked.task, group, time, weight, drop, types, exposure)


def _left_out(roles: Roles, index_columns: list[str], notes: list[str]) -> dict[str, str]:
    left_out = {name: "as asked" for name, kind in roles.types.items() if kind == "ignored"}
    left_out |= dict.fromkeys(roles.drop, "dropped with --drop")
    # In a panel the same groups come again, so their names are worth knowing.
    if roles.group and not roles.time and roles.group not in roles.types:
        left_out[roles.group] = "the groups"
    if roles.weight and roles.weight not in roles.types:
        left_out[roles.weight] = "the row weights"
    if roles.exposure and roles.exposure not in roles.types:
        left_out[roles.exposure] = "the exposure"
    for name in index_columns:
        if name not in (roles.target, roles.time, roles.group, *roles.types, *left_out):
            left_out[name] = "the index that pandas stored"
            notes.append(
                f"Column {name!r} is ignored: it is the index that pandas stored. To use it, give "
                "its type with --type."
            )
    return left_out


def _time_kind(frame: Frame, name: str, asked: str | None = None) -> Any:
    if asked in ("number", "date"):
        return asked
    kind = guess_column(name, frame[name], None)[0].kind
    if kind == "category" and find_unit(frame[name].text(), is_forced=True)[1] < READABLE:
        raise ValueError(f"Column {name!r} holds neither dates nor numbers, so it gives no order.")
    return "number" if kind == "category" else kind


def _guess_task(target: Parsed, inputs: Signals) -> tuple[str, str]:
    name = target.column.name
    if isinstance(target.cells, Dates):
        raise ValueError(f"The target {name!r} holds dates; predict a number or a class.")
    unit = target.column.unit or ""
    is_lettered = len(unit) == 1 and unit.isalpha()  # as the classes 1a, 2a and 3a are
    if isinstance(target.cells, Text) or (
        is_lettered and len(np.unique(target.cells.values)) <= _MOST_LETTERED_CLASSES
    ):
        return "classification", "the target is text"
    return guess_task(name, target.cells.values, inputs)


def _read_as(frame: Frame, name: str, how: Spelling) -> tuple[Floats, Mask]:
    """Numbers, or instants, and which cells are unreadable. `how` is how the model learnt them."""
    survey = frame.survey or Survey()
    codes = how.missing if survey.given.missing is None else survey.given.missing
    missing = tuple(map(cell_text, codes or ()))
    column = guess_column(name, frame[name], how.kind, missing)[0]
    column = replace(column, decimal=how.decimal, missing=missing)
    typed, unreadable = parse(frame[name], survey.settle(frame, {name: column})[name])
    unreadable = np.zeros(len(frame), bool) if unreadable is None else unreadable
    return typed.values.astype(float) if isinstance(typed, Numbers) else typed.instants, unreadable


def read_quantities(frame: Frame, name: str, how: Spelling, notes: list[str]) -> tuple[Any, Mask]:
    """A regression's target, and where it is missing."""
    values, unreadable = _read_as(frame, name, replace(how, kind="number"))
    if np.isinf(values).any():
        raise ValueError(f"The target {name!r} holds an infinite value.")
    if unreadable.any():
        finding = Finding.of(name, "text that is no number", unreadable, frame[name])
        if unreadable.mean() > 0.5:
            raise ValueError(
                f"The target holds text such as {finding.example!r}, where numbers are needed."
            )
        notes.append(finding.message())
    return values, np.isnan(values)


def _find_labels(
    name: str, text: Text, missing: Sequence[str], inputs: Signals, notes: list[str]
) -> tuple[Any, Mask]:
    """A training table's classes: integers if they all are, and else text."""
    names, of_spelling, merged = find_levels(text, missing, inputs)
    if merged:
        notes.append(merge_note(name, merged))
    markers = (text.spellings[k].strip() for k in np.flatnonzero(of_spelling < 0))
    if marker := next((own for own in markers if own and own not in missing), None):
        notes.append(
            f"In the target, {marker!r} is taken as a missing value; {overrule(name, 'exact')} "
            "makes it a class."
        )
    is_whole = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", label) for label in names)
    numbers = text.by_row(of_spelling, -1)
    return np.array([*names, "0"]).astype(int if is_whole else str)[numbers], numbers < 0


def read_labels(frame: Frame, name: str, how: Spelling, classes: Any) -> tuple[Any, Mask]:
    """A later table's labels, as text; `class_numbers` matches them to the `classes`."""
    text = frame[name].text()
    is_known = class_numbers(text.spellings, classes) >= 0
    markers = MISSING | {fold(cell_text(code)) for code in how.missing or ()}
    is_missing = np.array([fold(label) in markers for label in text.spellings], bool) & ~is_known
    return text.by_row(np.array(text.spellings, str), ""), text.by_row(is_missing, True)


def read_numbers(frame: Frame, name: str) -> Floats:
    return _read_as(frame, name, Spelling("number"))[0]


def read_amounts(frame: Frame, name: str, what: str, lines: Indices, noun: str) -> Floats:
    """Weights or exposures, which may be missing but not negative."""
    values = read_numbers(frame, name)
    if (bad := (values < 0) | np.isinf(values)).any():
        raise ValueError(f"The {what} in {noun} {lines[bad.argmax()]} is negative or infinite.")
    return values


def labelled_rows(
    frame: Frame,
    inputs: Frame,
    lines: Indices,
    roles: Roles,
    target: tuple[Any, Mask],
    noun: str,
    notes: list[str],
) -> Dataset:
    """Rows that lack a target, a weight, an exposure or a time are left out, with a note."""
    y, is_missing = target
    reasons = {"no target": is_missing}
    weights, groups, times, exposures = np.ones(len(y)), None, None, None
    if roles.weight:
        weights = read_amounts(frame, roles.weight, "weight", lines, noun)
        reasons["no weight, or a weight of zero"] = ~(weights > 0)
    if roles.exposure:
        exposures = read_amounts(frame, roles.exposure, "exposure", lines, noun)
        reasons["no exposure, or an exposure of zero"] = ~(exposures > 0)
        y, weights = y / np.where(exposures > 0, exposures, 1), weights * exposures
    if roles.time:
        cells = inputs[roles.time] if roles.time in inputs else frame[roles.time]
        if isinstance(cells, Text) or not cells.origin:
            kind = _time_kind(frame, roles.time, roles.types.get(roles.time))
            times = _read_as(frame, roles.time, Spelling(kind))[0]
        else:
            times = cells.values if isinstance(cells, Numbers) else cells.instants
        reasons["no time"] = np.isnan(times)
    if roles.group:
        groups = _group_numbers(frame[roles.group].text(), roles.group_numbers)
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
    data = Dataset(inputs, y, weights, groups, times, lines, exposures)
    return data.take(np.flatnonzero(~unusable)) if unusable.any() else data


def _group_numbers(text: Text, known: dict[str, int]) -> Indices:
    """New groups are added to those `known`. Rows with none are one group."""
    keys = [fold(label) for label in [*text.spellings, ""]]
    for key in sorted(set(keys) - set(known)):
        known[key] = len(known)
    return np.array([known[key] for key in keys])[text.codes]
