"""A file's columns as `Cells`. Polars does the first steps on text, because it is faster."""

import re

import numpy as np
import polars as pl

from hooke._common import Indices, Mask, lazy
from hooke.tables._cells import Cells, Text
from hooke.tables._frames import from_polars

_DOUBTFUL = r"^[+-]?[1-9]\d{0,2}\.\d{3}$"
_GLANCE = 100
_NO_TEXT = Text.of([])


def file_cells(column: pl.Series) -> Cells:
    if column.dtype in (pl.String, pl.Boolean):
        return _FileText(column.cast(pl.String))
    return from_polars(column)


def _factorized(column: pl.Series) -> Text:
    distinct = column.drop_nulls().unique(maintain_order=True)
    if len(distinct) == len(column):
        return Text(np.arange(len(column)), distinct.to_list())
    codes = column.cast(pl.Enum(distinct)).to_physical().cast(pl.Int64).fill_null(-1)
    return Text(codes.to_numpy(), distinct.to_list())


class PlainNumbers:
    """The cells of a text column that a fast parser has read already, and the others."""

    def __init__(self, column: pl.Series) -> None:
        self._column = column
        self.values = column.cast(pl.Float64, strict=False).to_numpy()
        self.other_rows = rows = np.flatnonzero(np.isnan(self.values))
        self.others = _factorized(column.gather(rows)) if len(rows) else _NO_TEXT

    def _matching(self, pattern: str) -> Mask:
        if len(self.other_rows) == len(self.values):
            return np.zeros(len(self.values), bool)
        found = self._column.str.contains(pattern)
        return (found.fill_null(False) if found.has_nulls() else found).to_numpy()

    @lazy
    def doubtful(self) -> Mask:
        """Cells such as 1.234, which are a thousand times larger if commas mark decimals."""
        return self._matching(_DOUBTFUL)

    @lazy
    def shows_point(self) -> bool:
        """Whether some cell can only be read with a decimal point."""
        first = zip(self._column.head(_GLANCE).to_list(), np.isfinite(self.values), strict=False)
        if any(is_plain and "." in c[:-1] and not re.match(_DOUBTFUL, c) for c, is_plain in first):
            return True
        has_point = self._matching(r"\.\d") & np.isfinite(self.values)
        return bool(has_point.any() and (has_point & ~self.doubtful).any())


class _FileText(Text):
    """It lists its spellings only when asked, which a column of plain numbers never is."""

    def __init__(self, column: pl.Series) -> None:
        self._column, self.is_exact, self.origin = column, False, None

    def __len__(self) -> int:
        return len(self._column)

    @lazy
    def _text(self) -> Text:
        return _factorized(self._column)

    @lazy
    def codes(self) -> Indices:
        return self._text.codes

    @lazy
    def spellings(self) -> list[str]:
        return self._text.spellings

    @lazy
    def plain(self) -> PlainNumbers:
        return PlainNumbers(self._column)

    def take(self, rows: Indices) -> Text:
        if "_text" in self.__dict__:
            return self._text.take(rows)
        return Text.of(self._column.gather(rows).to_list())

    def show(self, row: int) -> str:
        return self._column[row] or ""
