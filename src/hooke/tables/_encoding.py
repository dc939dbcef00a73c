"""From the user's frame to one value per column, by the rules that the training rows fixed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from hooke._common import Floats, Mask, check_choice, counted
from hooke.tables._column import KINDS, UNSEEN, Column, Spelling
from hooke.tables._expansion import ArrayEncoding, ColumnExpansion

if TYPE_CHECKING:
    import polars as pl


class Finding(NamedTuple):
    """Cells of one column that the model cannot take at face value."""

    column: str
    problem: str
    rows: Mask
    example: str

    def message(self, count: int | None = None) -> str:
        count = int(self.rows.sum()) if count is None else count
        return (
            f"Column {self.column!r} has {self.problem} in {counted(count, 'row')}, "
            f"such as {self.example!r}."
        )


class FrameEncoding(ColumnExpansion):
    """How each column of a frame is read."""

    @classmethod
    def fit(
        cls, frame: "pl.DataFrame", types: Mapping[str, str | Spelling], keep_constants: bool
    ) -> "FrameEncoding":
        from hooke.tables import _cells as cells

        given = {
            find_column(str(name), frame.columns): Spelling(how) if isinstance(how, str) else how
            for name, how in types.items()
        }
        for name, how in given.items():
            kind = (how.kind or KINDS[0]) if isinstance(how, Spelling) else how
            check_choice(f"The type of column {name!r}", kind, KINDS)
        decimal = cells.table_decimal(frame)

        def describe(name: str, kind: str | None = None) -> Column:
            how = given.get(name, Spelling())
            how = replace(how, kind=how.kind or kind, decimal=how.decimal or decimal)
            return cells.describe(frame[name], how, keep_constants)

        columns = [describe(name) for name in frame.columns]
        if all(column.kind == "ignored" for column in columns):
            # With nothing else to go on, evenly spaced numbers are the input that was meant.
            columns = [
                describe(c.name, "number") if c.reason == "a row counter" else c for c in columns
            ]
        return cls(columns)

    def read(
        self, frame: "pl.DataFrame", needed: Mask | None = None, written: Spelling | None = None
    ) -> tuple[Floats, list[Finding]]:
        """A value for each cell, and what is odd about them. Only `needed` columns must be present.

        A value is a number, days since 1970, or a level's position; NaN if it is missing, and
        `UNSEEN` for a new level. `written` is how this frame spells numbers and dates, if known.
        """
        from hooke.tables import _cells as cells

        matrix = np.zeros((frame.height, self.n_columns), order="F")
        findings: list[Finding] = []
        written = written or Spelling(decimal=cells.table_decimal(frame))
        present = set(frame.columns)
        for j, column in enumerate(self.columns):
            if column.kind != "ignored" and (needed is None or needed[j]):
                name = column.name
                source = frame[name if name in present else find_column(name, frame.columns)]
                matrix[:, j], problems = _read(source, column, written)
                findings += [
                    Finding(name, problem, rows, str(source[int(rows.argmax())])[:40])
                    for problem, rows in problems.items()
                    if rows.any()
                ]
        return matrix, findings


def _read(source: "pl.Series", column: Column, written: Spelling) -> tuple[Floats, dict[str, Mask]]:
    from hooke.tables import _cells as cells

    if column.kind == "category":
        values, unseen = cells.read_levels(source, column)
        return np.where(unseen, UNSEEN, values), {"an unseen level": unseen}
    trained = Spelling(
        column.kind, written.decimal or column.decimal, written.date_order or column.date_order
    )
    values, unreadable = cells.read_values(source, cells.find_spelling(source, trained))
    if np.isinf(values).any():
        raise ValueError(f"Column {column.name!r} holds an infinite value; mend or empty it.")
    is_missing = np.isnan(values)
    problems = {
        f"text that is no {column.kind} (read as a gap)": unreadable,
        "a value far outside the training range": column.is_far_off(values),
    }
    if not column.has_missing and is_missing.all():
        problems["no value (its average is used)"] = is_missing & ~unreadable
    return values, problems


def find_column(name: str, names: Sequence[str]) -> str:
    """The column called `name`, whatever its case and spacing."""
    from difflib import get_close_matches

    from hooke.tables._spelling import fold_name

    if name in names:
        return name
    matches = [other for other in names if fold_name(other) == fold_name(name)]
    if len(matches) == 1:
        return matches[0]
    folded = {fold_name(other): other for other in names}
    close = matches or [folded[n] for n in get_close_matches(fold_name(name), folded, 3, 0.5)]
    listed = ", ".join(repr(other[:60]) for other in close or names[:12])
    more = ", …" if not close and len(names) > 12 else ""
    hint = f"Nearest: {listed}" if close else f"The columns are {listed}{more}"
    raise ValueError(f"There is no column {name!r}. {hint}.")


Encoding = ArrayEncoding | FrameEncoding
