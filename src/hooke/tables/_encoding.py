"""From the user's frame to one value per column, by the rules that the training rows fixed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hooke._common import Floats, Mask, lazy
from hooke.tables._cells import Cells, Text, cell_text
from hooke.tables._column import UNSEEN, Column, Spelling, as_spelling
from hooke.tables._describing import describe_table
from hooke.tables._expansion import ArrayEncoding, ColumnExpansion
from hooke.tables._frames import Frame, as_frame
from hooke.tables._labels import find_column
from hooke.tables._levels import read_levels
from hooke.tables._parsing import Finding, parse, parse_table, unreadable_problem, values_of
from hooke.tables._spelling import Survey

NO_VALUES = "no value (its average is used)"
"""A problem of a whole column, where the others are of single cells."""


@dataclass(frozen=True, eq=False)
class FrameEncoding(ColumnExpansion):
    """How each column of a frame is read."""

    notes: tuple[str, ...] = ()
    """On the columns that `fit` left out, and on its guesses that changed values."""

    @classmethod
    def fit(
        cls,
        table: Any,
        types: Mapping[str, str | Spelling],
        keep_constants: bool,
        target: Floats | None = None,
        is_classification: bool = False,
    ) -> FrameEncoding:
        """The `target` shows whether a counter is an input, and whether M differs from m."""
        frame = as_frame(table)
        given = dict.fromkeys(frame.columns, Spelling())
        for name, how in types.items():
            given[find_column(str(name), frame.columns)] = as_spelling(name, how)
        parsed = parse_table(frame, given)
        columns, notes = describe_table(parsed, given, keep_constants, target, is_classification)
        used = [parsed[column.name] for column in columns if column.kind != "ignored"]
        return cls(columns, (*notes, *(note for own in used for note in own.notes)))

    @lazy
    def _usual_ranges(self) -> Floats:
        """Within which a column's values need no second look."""
        ranges = [(0, np.inf) if c.kind == "category" else c.usual_range for c in self.columns]
        return np.array(ranges, float).reshape(-1, 2).T

    def read(self, table: Any, needed: Mask | None = None) -> tuple[Floats, list[Finding]]:
        """A value for each cell, and what is odd about them. Only `needed` columns must be present.

        A value is a number, days since 1970, or a level's position; NaN if it is missing, and
        `UNSEEN` for a new level.
        """
        frame = as_frame(table)
        wanted = [True] * self.n_columns if needed is None else needed.tolist()
        sources = {
            j: column.name if column.name in frame else find_column(column.name, frame.columns)
            for j, column in enumerate(self.columns)
            if column.kind != "ignored" and wanted[j]
        }
        columns = self._as_written(frame, sources)
        matrix = np.zeros((frame.height, self.n_columns), order="F")
        unreadable: dict[int, Mask | None] = {}
        for j, name in sources.items():
            if columns[j].kind == "category":
                matrix[:, j] = read_levels(frame[name].text(), columns[j])
            else:
                typed, unreadable[j] = parse(frame[name], columns[j])
                matrix[:, j] = values_of(typed, columns[j])
        if not frame.height:
            return matrix, []
        low, high = self._usual_ranges
        is_usual = ((matrix.min(axis=0) >= low) & (matrix.max(axis=0) <= high)).tolist()
        return matrix, [
            finding
            for j, name in sources.items()
            if not is_usual[j]
            for finding in _findings(columns[j], frame[name], matrix[:, j], unreadable.get(j))
        ]

    def _as_written(self, frame: Frame, sources: dict[int, str]) -> dict[int, Column]:
        """The columns, with this table's decimal mark, date order and codes for missing values."""
        columns, survey = {j: self.columns[j] for j in sources}, frame.survey
        if survey and survey.given.missing is not None:
            missing = tuple(map(cell_text, survey.given.missing))
            columns = {j: replace(column, missing=missing) for j, column in columns.items()}
        in_text = {
            name: columns[j]
            for j, name in sources.items()
            if columns[j].kind != "category" and isinstance(frame[name], Text)
        }
        if not in_text:
            return columns
        others = {column.name for column in self.columns if column.kind == "category"}
        settled = (survey or Survey()).settle(frame, in_text, others=others)
        return {j: settled.get(name, columns[j]) for j, name in sources.items()}


def _findings(
    column: Column, cells: Cells, values: Floats, unreadable: Mask | None
) -> list[Finding]:
    if column.kind == "category":
        problems = {"an unseen level": values == UNSEEN}
    else:
        if np.isinf(values).any():
            raise ValueError(f"Column {column.name!r} holds an infinite value; mend or empty it.")
        unreadable = np.zeros(len(values), bool) if unreadable is None else unreadable
        problems = {
            unreadable_problem(column): unreadable,
            "a value far outside the training range": column.is_far_off(values),
        }
        if not column.has_missing and np.isnan(values).all():
            problems[NO_VALUES] = ~unreadable
    return [Finding.of(column.name, p, rows, cells) for p, rows in problems.items() if rows.any()]


def read_as_array(frame: Frame, names: Sequence[str]) -> Floats:
    """Those columns, for a model that was fitted on an array and so reads only numbers."""
    widest = float(np.finfo(float).max) / 4  # so that only an infinite value is far off
    columns = [Column(name, "number", has_missing=True, low=-widest, high=widest) for name in names]
    values, findings = FrameEncoding(columns).read(frame)
    if findings:
        name = findings[0].column
        raise ValueError(f"Column {name!r} holds text, and this model reads only numbers.")
    return values


Encoding = ArrayEncoding | FrameEncoding


def columns_of(encoding: Encoding) -> Sequence[Column]:
    """An array's columns are all numbers."""
    if isinstance(encoding, FrameEncoding):
        return encoding.columns
    flagged = set(encoding.missing_columns.tolist())
    names = enumerate(encoding.column_names)
    return [Column(name, "number", has_missing=j in flagged) for j, name in names]
