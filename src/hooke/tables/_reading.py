"""Reading a table from a file as people save it, in blocks of bounded size."""

import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from hooke._common import Indices, Mask, counted
from hooke.tables import _records as records
from hooke.tables._cells import to_polars
from hooke.tables._layout import Layout, count_footer, find_layout
from hooke.tables._records import Records

MAX_CELLS = 10**9
_SAMPLE_CELLS = 40_000


@dataclass(frozen=True)
class ReadOptions:
    """What the user settled; None leaves it to the file."""

    sheet: str | None = None
    separator: str | None = None
    encoding: str | None = None
    header: bool | None = None
    decimal: str | None = None
    date_order: str | None = None


class TableFile:
    """Iterating gives blocks of named columns, with each row's line number."""

    def __init__(self, path: Path, options: ReadOptions, expected: Collection[str] = ()) -> None:
        self.path, self.options, self._expected = path, options, expected
        self.separator: str | None = None
        self.has_header = True
        self.row_noun = "line"
        self._notes: list[str] = []
        self._tallies: dict[str, list[int]] = defaultdict(lambda: [0, 0])

    @property
    def notes(self) -> list[str]:
        """What was left out or assumed so far."""
        return self._notes + [
            f"{what.format(counted(count, self.row_noun))}, first at {self.row_noun} {first}."
            for what, (count, first) in self._tallies.items()
        ]

    def read(self) -> Records:
        blocks = list(self)
        frame = pl.concat(block.cells for block in blocks)
        return Records(frame, np.concatenate([block.lines for block in blocks]))

    def __iter__(self) -> Iterator[Records]:
        name, n_rows = self.path.name, 0
        try:
            for block in self._blocks():
                if len(block.lines):
                    n_rows += len(block.lines)
                    yield block
        except UnicodeError:
            raise ValueError(
                f"{name} is not all in one encoding; name it with --encoding."
            ) from None
        except (EOFError, zlib.error, pl.exceptions.PolarsError) as error:
            raise ValueError(f"{name} is damaged: {str(error).splitlines()[0]}.") from None
        if not n_rows:
            raise ValueError(f"{name} is empty: it has no rows of data.")

    def _blocks(self) -> Iterator[Records]:
        with self.path.open("rb") as file:
            magic = file.read(4)
        if not self.path.is_file():
            raise ValueError(f"{self.path} is not a regular file; save the table to one first.")
        if self.path.stat().st_size > records.MAX_BYTES:
            raise ValueError(
                f"{self.path.name} is over the limit of {records.MAX_BYTES // 10**9} GB."
            )
        if magic == b"PAR1":
            self.row_noun = "row"
            return self._parquet()
        if magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
            self.row_noun = "row"
            sheet, self._notes = records.read_sheet(self.path, self.options.sheet)
            return self._tidy([sheet])
        if self.options.sheet is not None:
            raise ValueError(f"{self.path.name} is not a workbook, so it has no sheets.")
        options = self.options
        text = records.TextFile(
            self.path, magic[:2] == b"\x1f\x8b", options.encoding, options.separator
        )
        self.separator = text.separator
        return self._tidy(text)

    def _parquet(self) -> Iterator[Records]:
        table = pl.scan_parquet(self.path.resolve(), glob=False, hive_partitioning=False)
        records.check_columns(width := len(table.collect_schema()))
        height = table.select(pl.len()).collect().item()
        if height * width > MAX_CELLS:
            raise ValueError(f"{self.path.name} unpacks past the limit of {MAX_CELLS:,} cells.")
        size = max(4_000_000 // max(width, 1), 1)
        for start in range(0, height, size):
            frame = to_polars(table.slice(start, size).collect())
            yield Records(frame, start + 1 + np.arange(frame.height))

    def _tidy(self, raw: Iterable[Records]) -> Iterator[Records]:
        blocks, layout = iter(raw), None
        block = next(blocks, None)
        while block is not None:
            following = next(blocks, None)
            if layout is None:
                layout = self._find_layout(block)
                block = _rows(block, np.arange(len(block.lines)) >= layout.first_row)
            if following is None:
                footer = count_footer(block.cells.tail(50).rows(), layout)
                in_footer = np.arange(len(block.lines)) >= len(block.lines) - footer
                block = self._drop(block, in_footer, "Left out {} of footer or totals")
            yield self._name_and_clean(block, layout)
            block = following

    def _find_layout(self, block: Records) -> Layout:
        n_sample = int(np.clip(_SAMPLE_CELLS // block.cells.width, 20, 200))
        further = block.cells[n_sample:-5].select(_is_filled(pl.all()).any()).row(0)
        sample = block.cells.head(n_sample).rows()
        layout = find_layout(
            sample, np.flatnonzero(further).tolist(), self.options.header, self._expected
        )
        self.has_header = layout.header is not None
        if layout.n_titles:
            self._notes.append(f"Left out {counted(layout.n_titles, self.row_noun)} of title.")
        self._notes += layout.notes
        return layout

    def _name_and_clean(self, block: Records, layout: Layout) -> Records:
        last = max(layout.names)
        absent = {str(j): pl.lit(None, pl.String) for j in range(block.cells.width, last + 1)}
        block = block._replace(cells=block.cells.with_columns(**absent))
        is_blank = _where(block, ~_is_filled(pl.nth(last))).copy()
        is_blank[is_blank] = _where(
            _rows(block, is_blank), ~pl.any_horizontal(_is_filled(pl.all()))
        )
        block = self._drop(block, is_blank, "Left out {} with nothing in them")
        if layout.header:
            named = [(j, cell) for j, cell in enumerate(layout.header) if cell and j <= last]
            same = (pl.nth(j).str.strip_chars("\ufeff ") == cell.strip() for j, cell in named[:20])
            block = self._drop(
                block, _where(block, pl.all_horizontal(same)), "Left out {} repeating the header"
            )
        if len(layout.names) > 2:
            is_remark = pl.nth(1).is_null() & pl.nth(0).str.contains(r"\p{L}|^#")
            block = self._drop(block, _where(block, is_remark), "Left out {} of remarks")
        others = [str(j) for j in range(block.cells.width) if j not in layout.names]
        if others and (stray := _where(block, pl.any_horizontal(_is_filled(pl.col(others))))).any():
            raise ValueError(
                f"{self.row_noun.capitalize()} {block.lines[stray.argmax()]} has more cells than "
                "the table has columns. Quote any cell that holds the separator, or name the "
                "separator with --separator."
            )
        self._tally(
            block.lines[_where(block, pl.nth(last).is_null())],
            "Read the missing ends of {} as gaps",
        )
        columns = (pl.nth(j).alias(f"c{j}") for j in layout.names)
        frame = block.cells.select(columns)
        frame.columns = list(layout.names.values())
        return block._replace(cells=frame)

    def _drop(self, block: Records, unwanted: Mask, note: str) -> Records:
        self._tally(block.lines[unwanted], note)
        return _rows(block, ~unwanted) if unwanted.any() else block

    def _tally(self, lines: Indices, note: str) -> None:
        if len(lines):
            count, first = self._tallies[note]
            self._tallies[note] = [count + len(lines), first or int(lines[0])]


def _is_filled(cells: pl.Expr) -> pl.Expr:
    return (cells.str.strip_chars(" \t\xa0\x1a") != "").fill_null(False)


def _where(block: Records, condition: pl.Expr) -> Mask:
    return block.cells.select(condition.fill_null(False)).to_series().to_numpy()


def _rows(block: Records, kept: Mask) -> Records:
    return Records(block.cells.filter(pl.Series(kept, dtype=pl.Boolean)), block.lines[kept])
