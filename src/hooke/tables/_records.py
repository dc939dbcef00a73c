"""A text file or a sheet as blocks of raw records, before anyone knows where the table is."""

import csv
import datetime
import gzip
import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, zip_longest
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import polars as pl

from hooke._common import Indices

MAX_BYTES = 8 * 10**9
MAX_SHEET_BYTES = 10**9
MAX_PACKING = 200
MAX_COLUMNS = 20_000
MAX_LINE = 1 << 24
_BLOCK = 1 << 22
SEPARATORS = ("\t", ";", "|", ",", " ")
"""In order of preference. A space stands for any run of spaces and tabs."""
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "cp1251", "koi8_r"]
_ENCODINGS += ["cp866", "cp1250", "mac_roman", "shift_jis", "gb18030"]
_WORD = r'"(?:[^"]|"")*"|[^ \t]+'
NUMBER_LIKE = re.compile(
    r"[-+(−]?[$€£]? ?(\d{1,3}(\s\d{3})+|\d|[.,]\d)[\d.,'’:/-]*([eE][-+]?\d+)?\s?[%€₽$)]?"
)


class Records(NamedTuple):
    cells: pl.DataFrame
    """Text, with null past the end of a record."""
    lines: Indices
    """Where each record starts, from 1."""


def check_columns(count: int) -> None:
    if count > MAX_COLUMNS:
        raise ValueError(f"The table has {count:,} columns; the limit is {MAX_COLUMNS:,}.")


def _from_lists(rows: Sequence[Sequence[str]], lines: Any) -> Records:
    check_columns(max(map(len, rows)))
    columns = list(zip_longest(*rows)) or [(None,) * len(rows)]
    cells = {str(j): pl.Series(column, dtype=pl.String) for j, column in enumerate(columns)}
    return Records(pl.DataFrame(cells), np.asarray(lines))


class TextFile:
    """Delimited text, plain or gzipped."""

    def __init__(
        self, path: Path, is_packed: bool, encoding: str | None, separator: str | None
    ) -> None:
        self._path, self._is_packed = path, is_packed
        sample = self._survey()
        self.encoding = encoding or _detect_encoding(sample)
        with self._text() as text:
            head = text.read(1 << 20).lstrip("\ufeff")
        if "\0" in head:
            raise ValueError(f"{path.name} holds NUL bytes: it is not text, Parquet or a workbook.")
        lines = head.split("\n")
        declared = re.fullmatch(r'"?sep=(.)"?', lines[0])
        self.separator = separator or (declared[1] if declared else _detect_separator(lines))

    def _bytes(self) -> Any:
        return gzip.open(self._path) if self._is_packed else open(self._path, "rb")

    def _text(self) -> IO[str]:
        return io.TextIOWrapper(self._bytes(), self.encoding)

    def _survey(self) -> bytes:
        """Check the unpacked size, and return bytes that show the encoding."""
        most = min(MAX_BYTES, max(MAX_PACKING * self._path.stat().st_size, 10**8))
        sample, size = b"", 0
        with self._bytes() as file:
            while block := file.read(1 << 20) + file.readline(1 << 20):
                size += len(block)
                if size > most:
                    raise ValueError(
                        f"{self._path.name} unpacks past the limit of {MAX_BYTES // 10**9} GB or "
                        f"{MAX_PACKING} times its size."
                    )
                if not sample or (sample.isascii() and not block.isascii()):
                    is_cut_short = b"\0" in block and len(block) % 2  # in a UTF-16 line end
                    sample = block[:-1] if is_cut_short else block
        return sample

    def __iter__(self) -> Iterator[Records]:
        done = 0
        with self._text() as text:
            while block := text.read(_BLOCK):
                block += (rest := text.readline(MAX_LINE))
                if len(rest) == MAX_LINE:
                    raise ValueError(f"A line is longer than the limit of {MAX_LINE:,} characters.")
                lines = block.removesuffix("\n").removeprefix("\ufeff").split("\n")
                if '"' in block and self.separator != " ":
                    records, n_lines = self._split_quoted(lines, text, done)
                else:
                    records, n_lines = self._split_plain(lines, done), len(lines)
                done += n_lines
                yield records

    def _split_plain(self, lines: list[str], done: int) -> Records:
        text = pl.Series(lines, dtype=pl.String)
        if self.separator == " ":
            unquoted = pl.element().str.replace(r'^"(.*)"$', "$1").str.replace_all('""', '"')
            fields = text.str.extract_all(_WORD).list.eval(unquoted)
        else:
            fields = text.str.split(self.separator)
        check_columns(width := max(int(fields.list.len().to_numpy().max()), 1))
        cells = fields.to_frame("f").select(
            pl.col("f").list.get(j, null_on_oob=True).alias(str(j)) for j in range(width)
        )
        return Records(cells, done + 1 + np.arange(len(lines)))

    def _split_quoted(self, lines: list[str], rest: IO[str], done: int) -> tuple[Records, int]:
        """A quoted cell may hold line ends, and so run on past this block."""
        source = chain((line + "\n" for line in lines), rest)
        reader = csv.reader(source, delimiter=self.separator, skipinitialspace=True, strict=True)
        rows, starts = [], []
        try:
            while reader.line_num < len(lines):
                starts.append(done + reader.line_num + 1)
                rows.append(next(reader))
        except csv.Error as error:
            raise ValueError(f"The quotes in line {starts[-1]} do not pair up: {error}.") from None
        return _from_lists(rows, starts), reader.line_num


def _detect_encoding(sample: bytes) -> str:
    from charset_normalizer import from_bytes

    # The detector weighs how natural the text looks, and can prefer a code page to valid UTF-8.
    if b"\0" not in sample and sample.decode(errors="ignore").encode() == sample:
        return "utf_8"
    match = from_bytes(sample, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()
    if match is None:
        raise ValueError("The file is not text in a usual encoding; name it with --encoding.")
    return match.encoding


def _detect_separator(lines: list[str]) -> str:
    """The one that cuts the most lines into the same number of cells, and into numbers."""
    lines = [line[:100_000] for line in lines[:200] if line.strip()]
    lines = lines[: max(10, 200_000 // max(map(len, lines), default=1))]

    def merit(separator: str) -> float:
        if separator == " ":
            rows = [re.findall(_WORD, line) for line in lines]
        else:
            rows = [next(csv.reader([line], delimiter=separator)) for line in lines]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        if not widths:
            return 0.0
        cells = [cell.strip() for row in rows for cell in row if cell.strip()]
        numbers = sum(bool(NUMBER_LIKE.fullmatch(cell)) for cell in cells) / max(len(cells), 1)
        regular = (max(widths.values()) + widths.total()) / 2 / len(rows)
        return regular + numbers / 2 * (regular > 0.3) - 0.1 * (separator == " ")

    return max(SEPARATORS, key=merit)


def read_sheet(path: Path, sheet: str | None) -> tuple[Records, list[str]]:
    """The named or numbered sheet of a workbook, or its first that is not empty, and notes."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > MAX_SHEET_BYTES:
                    raise ValueError(f"{path.name} unpacks past the limit of 1 GB for a workbook.")
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        names = book.sheet_names
        if sheet is not None and sheet not in names:
            if not (sheet.isdigit() and 1 <= int(sheet) <= len(names)):
                raise ValueError(f"There is no sheet {sheet!r}. The sheets are {names}.")
            sheet = names[int(sheet) - 1]
        for name in [sheet] if sheet else names:
            cells = book.get_sheet_by_name(name, load_merged_cells=False)
            if rows := cells.to_python(skip_empty_area=False):
                break
        else:
            raise ValueError(f"{path.name} is empty.")
    except (CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path.name} is not a readable spreadsheet: {error}.") from None
    is_guess = sheet is None and len(names) > 1
    notes = [f"Read sheet {name!r}, one of {len(names)}; --sheet picks another."] * is_guess
    text = [[_sheet_text(cell) for cell in row] for row in rows]
    return _from_lists(text, np.arange(len(rows)) + 1), notes


def _sheet_text(cell: Any) -> str:
    if isinstance(cell, datetime.timedelta):
        cell = cell.total_seconds()
    if not isinstance(cell, float):
        return str(cell)
    # A fourth decimal keeps 1.234 from ever being read as a thousand.
    text = repr(cell).removesuffix(".0")
    return text + "0" if re.fullmatch(r"-?\d+\.\d{3}", text) else text
