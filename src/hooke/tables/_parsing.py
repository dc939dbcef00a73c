"""A table's columns as numbers, dates and text: at training, and later by the same rules."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hooke._common import Floats, Mask, counted
from hooke.tables import _dates as dates
from hooke.tables import _numbers as numbers
from hooke.tables._cells import Cells, Dates, Numbers, Text, cell_text
from hooke.tables._column import Column, Spelling
from hooke.tables._frames import Frame
from hooke.tables._kinds import guess_column, overrule
from hooke.tables._missing_codes import find_missing_codes
from hooke.tables._spelling import Survey
from hooke.tables._zones import days_in, find_zone

_FLOAT32_ROUNDING = 1e-7


class Finding(NamedTuple):
    """Cells of one column that the model cannot take at face value."""

    column: str
    problem: str
    rows: Mask
    example: str

    @classmethod
    def of(cls, column: str, problem: str, rows: Mask, cells: Cells) -> Finding:
        return cls(column, problem, rows, cells.show(int(rows.argmax()))[:40])

    def message(self, count: int | None = None) -> str:
        count = int(self.rows.sum()) if count is None else count
        return (
            f"Column {self.column!r} has {self.problem} in {counted(count, 'row')}, "
            f"such as {self.example!r}."
        )


def unreadable_problem(column: Column) -> str:
    return f"text that is no {column.kind} (read as missing)"


def parse(cells: Cells, column: Column) -> tuple[Numbers | Dates, Mask | None]:
    """As the numbers or dates of `column`, and which cells are unreadable, if any can be."""
    if column.kind == "number" and isinstance(cells, Numbers) and not column.missing:
        return cells, None
    parsed: Numbers | Dates
    unreadable = None
    if column.kind == "date":
        if isinstance(cells, Text):
            parsed, unreadable = dates.read_dates(cells, column)
        elif isinstance(cells, Numbers):
            parsed = dates.numbers_as_dates(cells.values.astype(float))
            unreadable = np.isnan(parsed.clock) & ~np.isnan(cells.values)
        else:
            parsed = cells
        if column.missing:
            is_code = cells.text().is_among(column.missing)
            parsed = replace(parsed, clock=np.where(is_code, np.nan, parsed.clock))
            unreadable = None if unreadable is None else unreadable & ~is_code
        return parsed, unreadable
    if isinstance(cells, Text):
        values, unreadable = numbers.read_numbers(cells, column)
        if column.missing and len(rows := np.flatnonzero(unreadable)):
            unreadable[rows] = ~cells.take(rows).is_among(column.missing)
    else:
        values = cells.values.astype(float) if isinstance(cells, Numbers) else days_in(None, cells)
    for low, high in missing_ranges(column):
        values[(values >= low) & (values <= high)] = np.nan
    return Numbers(values), unreadable


def missing_ranges(column: Column) -> list[tuple[float, float]]:
    """The values of a column of numbers that stand for a missing one."""
    if not column.missing or column.kind != "number":
        return []
    codes = numbers.read_numbers(Text.of(column.missing), Column("", "number"))[0]
    # A code such as −999.9 is not quite that once it has been a float32.
    slack = [abs(c) * _FLOAT32_ROUNDING * (c % 1 != 0) if np.isfinite(c) else 0 for c in codes]
    return list(zip(codes - slack, codes + slack, strict=True))


def values_of(cells: Numbers | Dates, column: Column) -> Floats:
    """Numbers, or days since 1970."""
    return cells.values if isinstance(cells, Numbers) else days_in(column.zone, cells)


class Parsed(NamedTuple):
    """A column of a training table."""

    column: Column
    """With its kind and how it is written, but not yet what it holds."""
    cells: Cells
    notes: list[str]
    """On the guesses that changed values."""
    unreadable: Finding | None = None


def parse_table(frame: Frame, given: Mapping[str, Spelling]) -> dict[str, Parsed]:
    """Find how the columns named in `given` are written, and read them."""
    survey, parsed = frame.survey or Survey(), {}
    for name, how in given.items():
        if how.kind == "ignored":
            parsed[name] = Parsed(Column(name, "ignored", "as asked"), Numbers(np.empty(0)), [])
            continue
        cells = frame[name]
        is_exact = isinstance(cells, Text) and cells.is_exact
        if cells.origin and how.kind in (None, "exact" if is_exact else None, cells.origin.kind):
            parsed[name] = Parsed(cells.origin, cells, [])
            continue
        codes = survey.given.missing if how.missing is None else how.missing
        missing = tuple(cell_text(code) for code in codes or ())
        column, notes = guess_column(name, cells, how.kind, missing)
        is_made_exact = how.kind == "exact" and not is_exact
        column = replace(column, missing=(*missing, "") if is_made_exact else missing)
        if column.kind == "category":
            text = cells.text()
            cells = Text(text.codes, text.spellings, is_exact or is_made_exact, column)
        parsed[name] = Parsed(column, cells, notes)
    unread = {
        name: column
        for name, (column, cells, *_) in parsed.items()
        if column.kind in ("number", "date") and column is not cells.origin
    }
    for name, column in survey.settle(frame, unread, given, set(parsed) - set(unread)).items():
        finds_codes = given[name].missing is None and survey.given.missing is None
        own = _parse_new(frame[name], column, finds_codes, given[name].kind is not None)
        parsed[name] = own._replace(notes=parsed[name].notes + own.notes)
    return parsed


def _parse_new(cells: Cells, column: Column, finds_codes: bool, is_forced: bool) -> Parsed:
    name, notes = column.name, []
    if isinstance(cells, Text) and column.kind == "date" and (years := dates.short_years(cells)):
        column = replace(column, last_year=dates.last_year_of(years))
        full = [column.last_year - (column.last_year - year) % 100 for year in years]
        notes.append(
            f"The two-digit years of column {name!r} are read as {min(full)} to {max(full)}. If "
            "that is wrong, write them with four digits."
        )
    typed, unreadable = parse(cells, column)
    finding = None
    if unreadable is not None and unreadable.any():
        finding = Finding.of(name, unreadable_problem(column), unreadable, cells)
        if is_forced and np.isnan(values_of(typed, column)).all():
            needed = f"where {column.kind}s are needed"
            raise ValueError(f"Column {name!r} holds text such as {finding.example!r}, {needed}.")
    if isinstance(typed, Dates):
        column = replace(column, zone=find_zone(typed))
        return Parsed(column, replace(typed, origin=column), notes, finding)
    if isinstance(cells, Text):
        notes += _unit_notes(cells, column, typed.values)
    values = typed.values.astype(float, copy=False)
    if finds_codes and (codes := find_missing_codes(values)):
        is_code = np.isin(values, codes)
        values = np.where(is_code, np.nan, values)
        column = replace(column, missing=tuple(f"{code:.10g}" for code in codes))
        notes.append(
            f"Column {name!r} has {' or '.join(column.missing)} in "
            f"{counted(int(is_code.sum()), 'row')}, far from all its other values. That is taken "
            "as a code for a missing value; --missing none (in Python, a Spelling with "
            "missing=()) keeps it as a number."
        )
    return Parsed(column, Numbers(values, column), notes, finding)


def _unit_notes(text: Text, column: Column, values: Floats) -> list[str]:
    name, notes = column.name, []
    if column.dash_is_zero:
        notes.append(
            f"In column {name!r} a dash is read as zero, as in accounts; --missing=- (in Python, "
            "a Spelling) makes it a missing value."
        )
    if plain := text.plain:
        text, values = plain.others, values[plain.other_rows]
    if (row := numbers.telling_example(text, column)) is not None:
        seconds = " seconds" * (column.unit in (numbers.HOURS_FIRST, numbers.MINUTES_FIRST))
        notes.append(
            f"Column {name!r} is read as numbers, so that {text.show(row).strip()!r} is "
            f"{values[row]:.10g}{seconds}; {overrule(name, 'category')} undoes that."
        )
    return notes
