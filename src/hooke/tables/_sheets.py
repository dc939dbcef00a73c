"""The sheet of a workbook that holds the table, as records."""

import io
import re
import zipfile
from collections.abc import Collection
from pathlib import Path
from typing import IO, Any

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from hooke._common import Indices, counted
from hooke.tables._cells import cell_text
from hooke.tables._labels import fold_name
from hooke.tables._layout import SAMPLE_ROWS, find_layout
from hooke.tables._records import Records, from_lists

MAX_SHEET_BYTES = 10**9
_FAR_ROWS, _FAR_COLUMNS = 1000, 100
"""A few cells past so many empty rows or columns are strays, and no part of the table."""
_MOST_STRAYS = 100
_MOST_EMPTY_CELLS = 10**7
_LONG_TABLE = 20
_DIMENSION = re.compile(rb'<(?:\w+:)?dimension ref="(?:\w+:)?([A-Z]+)(\d+)"')
_CELL = re.compile(rb'<(\w+:|)c\b[^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>.*?</\1c>', re.DOTALL)


def read_sheet(
    path: Path, sheet: str | None, expected: Collection[str]
) -> tuple[Records, list[str]]:
    """The named or numbered sheet, or else the first visible one with a table, and notes."""
    try:
        with path.open("rb") as file:
            content, notes = _without_strays(file, path.name)
            book = CalamineWorkbook.from_filelike(content)
        if sheet is not None:
            name = _find_sheet(sheet, book.sheet_names)
            rows = _rows(book, name)
        else:
            name, rows = _choose_sheet(book, expected)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path.name} is not a readable spreadsheet: {error}.") from None
    if not rows:
        raise ValueError(f"{path.name} is empty.")
    if sheet is None and (count := len(book.sheet_names)) > 1:
        notes.append(f"Read sheet {name!r}, one of {count}; --sheet picks another.")
    return from_lists(rows, np.arange(len(rows)) + 1), notes


def _find_sheet(sheet: str, names: list[str]) -> str:
    alike = [name for name in names if fold_name(name) == fold_name(sheet)]
    if alike:
        return sheet if sheet in names else alike[0]
    if sheet.isdecimal() and 1 <= int(sheet) <= len(names):
        return names[int(sheet) - 1]
    raise ValueError(f"There is no sheet {sheet!r}. The sheets are {names}.")


def _choose_sheet(book: Any, expected: Collection[str]) -> tuple[str, list[list[str]]]:
    """A cover or a list of variables has fewer of the `expected` names, or no table of numbers."""
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    shown = [sheet for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible] or sheets
    wanted = set(map(fold_name, expected))
    best: tuple[str, list[list[str]]] = "", []
    highest = -1, False
    for sheet in shown:
        if not any(rows := _rows(book, sheet.name)):
            continue
        start = next(k for k, row in enumerate(rows) if row)
        layout = find_layout(rows[start : start + SAMPLE_ROWS], (), None, expected)
        is_table = bool(layout.numeric) or sum(map(bool, rows)) > _LONG_TABLE
        merit = len(wanted & set(map(fold_name, layout.names.values()))), is_table
        if merit > highest:
            best, highest = (sheet.name, rows), merit
        if merit == (len(wanted), True):
            break
    return best


def _rows(book: Any, name: str) -> list[list[str]]:
    """As text, with an empty list for an empty row."""
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except CalamineError:  # OpenDocument's merged cells cannot be read
        sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, right) in merged:
        if top >= len(rows) or left >= len(rows[top]):
            continue
        value = rows[top][left]
        # Across a row of data it fills every cell. A title or a heading stays in its first.
        beside = rows[top][:left] + rows[top][right + 1 :]
        stop = right + 1 if any(isinstance(cell, float | int) for cell in beside) else left + 1
        for row in rows[top : bottom + 1]:
            row[left:stop] = [value] * len(row[left:stop])
    text = ([cell if type(cell) is str else cell_text(cell) for cell in row] for row in rows)
    return [row if "".join(row).strip() else [] for row in text]


def _without_strays(file: IO[bytes], name: str) -> tuple[IO[bytes], list[str]]:
    """The reader allocates every cell up to the last one, so strays must go before it sees them."""
    is_zip = zipfile.is_zipfile(file)
    file.seek(0)
    if not is_zip:
        return file, []
    with zipfile.ZipFile(file) as archive:
        entries = archive.infolist()
        if sum(entry.file_size for entry in entries) > MAX_SHEET_BYTES:
            raise ValueError(f"{name} unpacks past the limit of 1 GB for a workbook.")
        cleaned, strays = {}, list[str]()
        for entry in entries:
            is_sheet = re.fullmatch(r"xl/worksheets/[^/]+\.xml", entry.filename)
            if is_sheet and _is_sparse(archive, entry):
                cleaned[entry], own = _cut_strays(archive.read(entry), name)
                strays += own
        if not strays:
            file.seek(0)
            return file, []
        with zipfile.ZipFile(copy := io.BytesIO(), "w") as rewritten:
            for entry in entries:
                rewritten.writestr(entry.filename, cleaned.get(entry) or archive.read(entry))
    copy.seek(0)
    return copy, [f"Left out {counted(len(strays), 'cell')} far from the table, first {strays[0]}."]


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**k for k, letter in enumerate(reversed(letters)))


def _is_sparse(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bool:
    """Whether a sheet may span more cells than it holds. A cell takes over ten bytes."""
    with archive.open(entry) as content:
        span = _DIMENSION.search(content.read(4096))
    area = _column_number(span[1]) * int(span[2]) if span else 1
    return area == 1 or area > entry.file_size / 10


def _cut_strays(content: bytes, name: str) -> tuple[bytes, list[str]]:
    cells = [(cell[2], int(cell[3]), *cell.span()) for cell in _CELL.finditer(content)]
    if not cells:
        return content, []
    letters, rows, starts, stops = zip(*cells, strict=True)
    numbers = {text: _column_number(text) for text in set(letters)}
    places = np.array([rows, [numbers[text] for text in letters]])
    is_stray = _is_far(places[0], _FAR_ROWS) | _is_far(places[1], _FAR_COLUMNS)
    kept = places[:, ~is_stray]
    if kept.max(axis=1, initial=0).prod() > _MOST_EMPTY_CELLS + 10 * len(cells):
        raise ValueError(
            f"A sheet of {name} is almost empty, but spans more than the limit of "
            f"{_MOST_EMPTY_CELLS:,} empty cells. Save the table alone, as CSV."
        )
    strays = np.flatnonzero(is_stray).tolist()
    edges = [0, *(edge for k in strays for edge in (starts[k], stops[k])), len(content)]
    pieces = [content[start:stop] for start, stop in zip(edges[::2], edges[1::2], strict=True)]
    return b"".join(pieces), [f"{letters[k].decode()}{rows[k]}" for k in strays]


def _is_far(places: Indices, distance: int) -> Any:
    """Which cells lie past the first long jump that has only a few cells after it."""
    ordered = np.sort(places)
    jumps = np.flatnonzero(np.diff(ordered) > distance)
    jumps = jumps[len(places) - 1 - jumps <= min(_MOST_STRAYS, len(places) / 4)]
    return places > ordered[jumps[0] if len(jumps) else -1]
