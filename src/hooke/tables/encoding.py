"""From the user's columns to a matrix of inputs, with NaN where a value is unknown."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import sparse

from hooke._common import Floats, Indices, Mask, check_choice, counted, lazy
from hooke.tables.column import KINDS, Column, Spelling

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


@dataclass(frozen=True, eq=False)
class ArrayEncoding:
    """Numbers as they are, then a flag for each column that had gaps."""

    n_columns: int
    gap_columns: Indices

    @classmethod
    def fit(cls, inputs: Any) -> "ArrayEncoding":
        return cls(inputs.shape[1], _gap_columns(inputs))

    @property
    def column_names(self) -> list[str]:
        return [f"x{j}" for j in range(self.n_columns)]

    @property
    def feature_names(self) -> list[str]:
        return self.column_names + [f"x{j} is missing" for j in self.gap_columns]

    @property
    def sources(self) -> Indices:
        """For each input, the user's column that it comes from."""
        return np.append(np.arange(self.n_columns), self.gap_columns)

    @property
    def is_number(self) -> Mask:
        """The inputs to standardise. Indicators keep their scale, or rare ones would dominate."""
        return np.arange(self.n_columns + len(self.gap_columns)) < self.n_columns

    def encode(self, inputs: Any) -> Any:
        if not len(self.gap_columns):
            return inputs
        inputs = inputs.toarray() if sparse.issparse(inputs) else inputs
        return np.hstack([inputs, np.isnan(inputs[:, self.gap_columns])])


def _gap_columns(inputs: Any) -> Indices:
    with np.errstate(invalid="ignore", over="ignore"):
        return np.flatnonzero(np.isnan(np.ones(inputs.shape[0], inputs.dtype) @ inputs))


@dataclass(frozen=True, eq=False)
class FrameEncoding:
    """Each column's inputs in turn, then a flag for each column that had gaps."""

    columns: Sequence[Column]

    @classmethod
    def fit(
        cls, frame: "pl.DataFrame", types: Mapping[str, str | Spelling], keep_constants: bool
    ) -> "FrameEncoding":
        from hooke.tables import cells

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

    @property
    def n_columns(self) -> int:
        return len(self.columns)

    @property
    def column_names(self) -> list[str]:
        return [column.name for column in self.columns]

    @lazy
    def feature_names(self) -> list[str]:
        flags = [f"{column.name} is missing" for column in self.columns if column.has_gaps]
        return [name for column in self.columns for name in column.feature_names] + flags

    @lazy
    def sources(self) -> Indices:
        widths = [len(column.feature_names) for column in self.columns]
        flagged = np.flatnonzero([column.has_gaps for column in self.columns])
        return np.append(np.repeat(np.arange(self.n_columns), widths), flagged)

    @property
    def is_number(self) -> Mask:
        is_first = np.zeros(len(self.sources), bool)
        is_first[np.unique(self.sources, return_index=True)[1]] = True
        return is_first & np.array([c.kind != "category" for c in self.columns])[self.sources]

    def encode_frame(
        self, frame: "pl.DataFrame", needed: Mask | None = None, written: Spelling | None = None
    ) -> tuple[Floats, list[Finding]]:
        """The inputs, and what is odd about them. Only `needed` columns must be present.

        `written` is how this frame spells numbers and dates, where that is known.
        """
        from hooke.tables import cells

        matrix = np.zeros((frame.height, len(self.sources)), order="F")
        findings: list[Finding] = []
        written = written or Spelling(decimal=cells.table_decimal(frame))
        present = set(frame.columns)
        start, flag = 0, len(self.sources) - sum(column.has_gaps for column in self.columns)
        for j, column in enumerate(self.columns):
            stop = start + len(column.feature_names)
            if column.kind != "ignored" and (needed is None or needed[j]):
                name = column.name
                source = frame[name if name in present else find_column(name, frame.columns)]
                values, is_gap, problems = _read(source, column, written)
                column.expand(values, matrix[:, start:stop])
                if column.has_gaps:
                    matrix[:, flag] = is_gap
                findings += [
                    Finding(name, problem, rows, str(source[int(rows.argmax())])[:40])
                    for problem, rows in problems.items()
                    if rows.any()
                ]
            start, flag = stop, flag + column.has_gaps
        return matrix, findings


def _read(
    source: "pl.Series", column: Column, written: Spelling
) -> tuple[Floats, Mask, dict[str, Mask]]:
    from hooke.tables import cells

    if column.kind == "category":
        values, unseen = cells.read_levels(source, column)
        return values, np.isnan(values) & ~unseen, {"an unseen level": unseen}
    trained = Spelling(
        column.kind, written.decimal or column.decimal, written.date_order or column.date_order
    )
    values, unreadable = cells.read_values(source, cells.find_spelling(source, trained))
    if np.isinf(values).any():
        raise ValueError(f"Column {column.name!r} holds an infinite value; mend or empty it.")
    is_gap = np.isnan(values)
    problems = {
        f"text that is no {column.kind} (read as a gap)": unreadable,
        "a value far outside the training range": column.is_far_off(values),
    }
    if not column.has_gaps and is_gap.all():
        problems["no value (its average is used)"] = is_gap & ~unreadable
    return values, is_gap, problems


def find_column(name: str, names: Sequence[str]) -> str:
    """The column called `name`, whatever its case and spacing."""
    from difflib import get_close_matches

    from hooke.tables.spelling import fold_name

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
