"""Blocks of raw records, before anyone knows where the table is, and the limits on them."""

import re
from collections.abc import Sequence
from itertools import compress, zip_longest
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from hooke._common import Indices, Mask

MAX_BYTES = 8 * 10**9
MAX_COLUMNS = 20_000
NUMBER_LIKE = re.compile(
    r"[-+(−]?[$€£]? ?(\d{1,3}(\s\d{3})+|\d|[.,]\d)[\d.,'’:/-]*([eE][-+]?\d+)?\s?[%€₽$)]?"
)
_SMALL_BLOCK = 1 << 22
"""Cells. In a larger block, padding short records may not add more than `_MOST_PADDING` times."""
_MOST_PADDING = 10
_MOST_EMPTY_LINES = 1000


class Records(NamedTuple):
    cells: pl.DataFrame
    """Text, with null past the end of a record. An empty line is all null."""
    lines: Indices
    """Where each record starts, from 1."""

    def take(self, kept: Mask) -> Records:
        if kept.all():
            return self
        return Records(self.cells.filter(pl.Series(kept, dtype=pl.Boolean)), self.lines[kept])

    def where(self, first: pl.Expr, *others: pl.Expr) -> Mask:
        """Which records meet all conditions. Only those that meet the first are tested further."""
        found = self.cells.select(first.fill_null(False)).to_series().to_numpy(writable=True)
        if others and found.any():
            found[found] = self.take(found).where(*others)
        return found

    def widened(self, width: int) -> Records:
        """Columns are only ever cut off after an empty one, so more of that one restores them."""
        if width <= self.cells.width:
            return self
        is_cut = self.cells.select(pl.nth(self.cells.width - 1).drop_nulls().eq("").all()).item()
        last = self.cells.to_series(self.cells.width - 1)
        padding = last if is_cut else pl.repeat(None, len(last), dtype=pl.String, eager=True)
        added = [padding.alias(str(j)) for j in range(self.cells.width, width)]
        return self._replace(cells=self.cells.hstack(added))

    def followed_by(self, other: Records) -> Records:
        width = max(self.cells.width, other.cells.width)
        cells = pl.concat([self.widened(width).cells, other.widened(width).cells])
        return Records(cells, np.append(self.lines, other.lines))


def check_columns(count: int) -> None:
    if count > MAX_COLUMNS:
        raise ValueError(f"The table has {count:,} columns; the limit is {MAX_COLUMNS:,}.")


def too_many_cells(noun: str, line: int) -> ValueError:
    return ValueError(
        f"{noun.capitalize()} {line} has more cells than the table has columns. Quote any cell "
        "that holds the separator, or name the separator with --separator."
    )


def block_width(lengths: Indices, filled_lengths: Indices, lines: Indices) -> int:
    """Enough for every filled cell and one more, so that trailing separators cost nothing."""
    check_columns(widest := int(filled_lengths.max()))
    if widest * len(lines) > max(_SMALL_BLOCK, _MOST_PADDING * int(lengths.sum())):
        raise too_many_cells("line", lines[filled_lengths.argmax()])
    return max(min(widest + 1, int(lengths.max())), 1)


def outside_long_voids(lengths: Indices) -> Mask:
    """All lines but the empty ones deep in a run, which would take room in every column."""
    if lengths.max() == 1:  # in a lone column, an empty line is a missing value
        return np.ones(len(lengths), bool)
    places = np.arange(len(lengths))
    return places - np.maximum.accumulate(np.where(lengths > 0, places, 0)) <= _MOST_EMPTY_LINES


def filled_length(row: Sequence[str]) -> int:
    length = len(row)
    while length and not row[length - 1]:
        length -= 1
    return length


def from_lists(rows: Sequence[Sequence[str]], lines: Any) -> Records:
    lengths = np.fromiter(map(len, rows), int, len(rows))
    if not (is_kept := outside_long_voids(lengths)).all():
        return from_lists(list(compress(rows, is_kept)), np.asarray(lines)[is_kept])
    filled, longest = lengths, int(lengths.max())
    if not any(row[-1] for row in rows if len(row) == longest > 0):
        filled = np.fromiter(map(filled_length, rows), int, len(rows))
    width = block_width(lengths, filled, lines)
    columns = zip_longest(*(rows if longest <= width else (row[:width] for row in rows)))
    texts = [pl.Series(column, dtype=pl.String) for column in columns]
    texts = texts or [pl.Series([None] * len(rows), dtype=pl.String)]
    return Records(pl.DataFrame({str(j): text for j, text in enumerate(texts)}), np.asarray(lines))
