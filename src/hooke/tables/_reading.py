"""Reading a table from a file as people save it, in blocks of bounded size."""

import json
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from hooke._common import Indices, Mask, counted
from hooke.tables._column import Spelling
from hooke.tables._delimited import TextFile
from hooke.tables._file_text import file_cells
from hooke.tables._frames import Frame
from hooke.tables._headers import distinct_names
from hooke.tables._layout import COMMENT, SAMPLE_ROWS, Layout, count_footer, find_layout
from hooke.tables._records import MAX_BYTES, Records, check_columns, too_many_cells
from hooke.tables._spelling import Survey

MAX_CELLS = 10**9
_SAMPLE_CELLS = 40_000
_FOOTER_ROWS = 50
_PARQUET_BLOCK = 4_000_000
_PARQUET, _ZIP, _OLD_EXCEL, _GZIP = b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b"


@dataclass(frozen=True)
class ReadOptions:
    """What the user settled; None leaves it to the file."""

    sheet: str | None = None
    separator: str | None = None
    encoding: str | None = None
    header: bool | None = None
    header_rows: tuple[int, int | None] | None = None
    """The header's first line, and its last if that is known."""
    spelling: Spelling = Spelling()  # noqa: RUF009 (it is frozen)


class TableFile:
    """Iterating gives blocks of named columns, with each row's line number.

    `expected` are names that the header is likely to hold. If there is no header, the first of
    `default_names` that is as long as a row names the columns. With `keeps_after`, a header has
    at most so many rows, and no later row that could be data is left out, even an empty one.
    """

    def __init__(
        self,
        path: Path,
        options: ReadOptions,
        expected: Collection[str] = (),
        default_names: Sequence[Sequence[str]] = (),
        keeps_after: int | None = None,
    ) -> None:
        self.path, self.options = path, options
        self._expected, self._default_names = expected, default_names
        self._keeps_after, self._keeps_rows = keeps_after, keeps_after is not None
        self.n_header_rows = 0
        self.row_noun, self._is_sheet = "line", False
        self.index_columns: list[str] = []
        """Those in which pandas stored a frame's index."""
        self._survey = Survey(options.spelling, every_block=self._read_again)
        self._notes: list[str] = []
        self._tallies: dict[str, list[int]] = defaultdict(lambda: [0, 0])

    @property
    def notes(self) -> list[str]:
        """What was left out or assumed so far."""
        return self._notes + [
            f"{what.format(counted(count, self.row_noun))}, first at {self.row_noun} {first}."
            for what, (count, first) in self._tallies.items()
        ]

    def frame(self, block: Records) -> Frame:
        """A block's columns. All blocks share one spelling."""
        cells = block.cells
        return Frame(
            cells.columns, cells.height, lambda j: file_cells(cells.to_series(j)), self._survey
        )

    def as_written(self, block: Records, name: str) -> pl.Series:
        """One of a block's columns, without the zero that `cell_text` adds to a sheet's 1.234."""
        cells = block.cells.get_column(name)
        return cells.str.replace(r"^(-?[1-9]\d{0,2}\.\d{3})0$", "$1") if self._is_sheet else cells

    def read(self) -> tuple[Frame, Indices]:
        """All rows, and their line numbers."""
        blocks = list(self)
        lines = np.concatenate([block.lines for block in blocks])
        whole = self.frame(Records(pl.concat(block.cells for block in blocks), lines))
        self._survey.every_block = lambda: [whole]
        return whole, lines

    def _read_again(self) -> Iterator[Frame]:
        again = TableFile(
            self.path, self.options, self._expected, self._default_names, self._keeps_after
        )
        return map(again.frame, again)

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
        if self.path.exists() and not (self.path.is_file() or self.path.is_dir()):
            raise ValueError(f"{self.path} is not a regular file; save the table to one first.")
        with self.path.open("rb") as file:
            magic = file.read(4)
        if self.path.stat().st_size > MAX_BYTES:
            raise ValueError(f"{self.path.name} is over the limit of {MAX_BYTES // 10**9} GB.")
        options = self.options
        if magic in (_ZIP, _OLD_EXCEL):
            from hooke.tables._sheets import read_sheet

            self.row_noun, self._is_sheet = "row", True
            sheet, self._notes = read_sheet(self.path, options.sheet, self._expected)
            return self._tidy([sheet])
        if options.sheet is not None:
            raise ValueError(f"{self.path.name} is not a workbook, so it has no sheets.")
        if magic == _PARQUET:
            self.row_noun = "row"
            return self._parquet()
        text = TextFile(
            self.path, magic.startswith(_GZIP), options.encoding, options.separator, self._expected
        )
        self._notes, self._survey.separator = text.notes, text.separator
        self._survey.may_have_commas = text.separator != "," or text.has_quotes
        return self._tidy(text)

    def _parquet(self) -> Iterator[Records]:
        table = pl.scan_parquet(self.path.resolve(), glob=False, hive_partitioning=False)
        stored = table.collect_schema().names()
        check_columns(len(stored))
        height = table.select(pl.len()).collect().item()
        if height * len(stored) > MAX_CELLS:
            raise ValueError(f"{self.path.name} unpacks past the limit of {MAX_CELLS:,} cells.")
        names, self._notes = distinct_names(
            [name.replace("\0", "") or f"unnamed{j + 1}" for j, name in enumerate(stored)]
        )
        with self.path.open("rb") as file:
            about = json.loads(pl.read_parquet_metadata(file).get("pandas", "{}"))
        self.index_columns = [name for name in names if name in about.get("index_columns", ())]
        size = max(_PARQUET_BLOCK // max(len(names), 1), 1)
        for start in range(0, height, size):
            cells = table.slice(start, size).collect()
            cells.columns = names
            yield Records(cells, start + 1 + np.arange(cells.height))

    def _tidy(self, raw: Iterable[Records]) -> Iterator[Records]:
        """The first block holds the header, and the last holds the whole footer."""
        least = SAMPLE_ROWS + (self.options.header_rows or [0])[0]
        blocks, layout = iter(raw), None
        block = next(blocks, None)
        while block is not None:
            following = next(blocks, None)
            if following is not None and (
                (layout is None and len(block.lines) < least)
                or len(following.lines) < _FOOTER_ROWS
                or _is_empty_line(following).all()
            ):
                block = block.followed_by(following)
                continue
            if layout is None:
                layout, block = self._find_layout(block)
            if following is None:
                block = self._without_footer(block, layout)
            yield self._name_and_clean(block.widened(max(layout.names) + 1), layout)
            block = following

    def _find_layout(self, block: Records) -> tuple[Layout, Records]:
        """Also returns the records under the header."""
        n_before, given = 0, None
        if rows := self.options.header_rows:
            n_before = int(np.sum((block.lines < rows[0]) & ~_is_empty_line(block)))
            block = block.take(block.lines >= rows[0])
            if not len(block.lines) or _is_empty_line(block)[0]:
                raise ValueError(f"{self.row_noun.capitalize()} {rows[0]} is empty: no header.")
            given = 0, rows[1] and int(np.sum(block.lines <= rows[1]))
        is_empty = _is_empty_line(block)
        # Python's csv module on Windows, misused, ends every line twice.
        self._is_double_spaced = len(is_empty) > 4 and is_empty[1:SAMPLE_ROWS:2].all()
        block = block.take(np.cumsum(~is_empty) > 0)
        n_sample = int(np.clip(_SAMPLE_CELLS // block.cells.width, 20, SAMPLE_ROWS))
        further = block.cells[n_sample:-5].select(_is_filled(pl.all()).any()).row(0)
        used, sample = np.flatnonzero(further).tolist(), block.cells.head(n_sample).rows()
        header = self.options.header
        layout = find_layout(sample, used, header, self._expected, given, self._keeps_after)
        self.n_header_rows = len(layout.header)
        if n_titles := n_before + layout.n_titles:
            self._notes.append(
                f"Left out {counted(n_titles, self.row_noun)} of title"
                + ("." if rows else "; --header-row names the header's line.")
            )
        if len(layout.header) > 1 and not (rows and rows[1]):
            first, last = block.lines[[layout.first_row - len(layout.header), layout.first_row - 1]]
            self._notes.append(
                f"The header runs over {self.row_noun}s {first} to {last}; --header-row "
                f"{first}-{first} takes only the first."
            )
        self._names = list(layout.names.values())
        self._notes += layout.notes
        if not layout.header and self._default_names:
            self._names = self._by_position(len(layout.names))
            self._notes[-1] = "There is no header row, so the columns are matched by position."
        block = block.take(np.arange(len(block.lines)) >= layout.first_row)
        if len(layout.names) > 1:  # an empty line under the header is no row
            block = block.take(np.cumsum(~_is_empty_line(block)) > 0)
        return layout, block

    def _by_position(self, width: int) -> list[str]:
        for names in self._default_names:
            if len(names) == width:
                return list(names)
        raise ValueError(
            f"The file has no header, and its {width} columns do not match the model's "
            f"{len(self._default_names[-1])} inputs. Add a header row."
        )

    def _without_footer(self, block: Records, layout: Layout) -> Records:
        block = _without_last_empty_lines(block)
        footer = count_footer(block.cells.tail(_FOOTER_ROWS).rows(), layout, self._keeps_rows)
        in_footer = np.arange(len(block.lines)) >= len(block.lines) - footer
        block = self._drop(block, in_footer, "Left out {} of footer or totals")
        return _without_last_empty_lines(block) if footer else block

    def _name_and_clean(self, block: Records, layout: Layout) -> Records:
        last = max(layout.names)
        if self._is_double_spaced:
            block = block.take(~_is_empty_line(block))
        is_blank = block.where(~_is_filled(pl.nth(last)), ~pl.any_horizontal(_is_filled(pl.all())))
        if self._keeps_rows:
            self._tally(block.lines[is_blank], "Predicted {} with no values")
        else:
            block = self._drop(block, is_blank, "Left out {} with no values")
        for record in layout.header:
            named = [(j, cell.strip()) for j, cell in enumerate(record) if cell and j <= last]
            if same := [pl.nth(j).str.strip_chars("\ufeff ") == name for j, name in named[:20]]:
                block = self._drop(block, block.where(*same), "Left out {} repeating the header")
        if len(layout.names) > 1:
            is_cautious = self._keeps_rows or len(layout.names) == 2
            words = COMMENT if is_cautious else rf"\p{{L}}|{COMMENT}"
            is_remark = block.where(pl.nth(1).is_null(), pl.nth(0).str.contains(words))
            block = self._drop(block, is_remark, "Left out {} of remarks")
        others = [str(j) for j in range(block.cells.width) if j not in layout.names]
        if others and (stray := block.where(pl.any_horizontal(_is_filled(pl.col(others))))).any():
            raise too_many_cells(self.row_noun, block.lines[stray.argmax()])
        is_short = block.where(pl.nth(last).is_null(), _is_filled(pl.nth(0)))
        self._tally(block.lines[is_short], "Read the absent ends of {} as missing values")
        cells = block.cells[:, list(layout.names)]
        cells.columns = self._names
        return block._replace(cells=cells)

    def _drop(self, block: Records, unwanted: Mask, note: str) -> Records:
        self._tally(block.lines[unwanted], note)
        return block.take(~unwanted)

    def _tally(self, lines: Indices, note: str) -> None:
        if len(lines):
            count, first = self._tallies[note]
            self._tallies[note] = [count + len(lines), first or int(lines[0])]


def _is_filled(cells: pl.Expr) -> pl.Expr:
    return (cells.str.strip_chars(" \t\xa0\x1a") != "").fill_null(False)


def _is_empty_line(block: Records) -> Mask:
    """With not even a separator or a pair of quotes."""
    is_alone = pl.nth(1).is_null() if block.cells.width > 1 else pl.nth(0).ne_missing("")
    return block.where(is_alone, ~_is_filled(pl.nth(0)))


def _without_last_empty_lines(block: Records) -> Records:
    return block.take(np.cumsum(~_is_empty_line(block)[::-1])[::-1] > 0)
