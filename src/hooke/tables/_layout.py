"""Finding the table among raw records: its header, and the titles and footers around it."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from hooke.tables._headers import Record, Row, column_names, filled_cells, length
from hooke.tables._labels import NO_VALUE, fold_name
from hooke.tables._records import NUMBER_LIKE

SAMPLE_ROWS = 200
_MOST_HEADER_ROWS = 6
_TOTAL = re.compile(r"(grand )?totals?|sum|итого?|всего|summe|gesamt", re.IGNORECASE)
_AVERAGE = re.compile("average|mean", re.IGNORECASE)
_STARTS_AS_VALUE = re.compile(r"\W{0,3}\d|(unknown|tbd|true|false|-?inf)$", re.IGNORECASE)
COMMENT = "^(#|```)"


@dataclass(frozen=True)
class Layout:
    first_row: int
    """The position of the first record that holds data."""
    n_titles: int
    header: Sequence[Record]
    """Its rows, if there are any."""
    names: dict[int, str]
    """For each position that holds a column."""
    numeric: frozenset[int]
    notes: list[str]


def _is_number(cell: str) -> bool:
    return bool(NUMBER_LIKE.fullmatch(cell))


def _is_text(cell: str) -> bool:
    return not _is_number(cell) and cell.lower() not in NO_VALUE


def _is_data(row: Row, numeric: Collection[int]) -> bool:
    return not any(_is_text(cell) for j, cell in row.items() if j in numeric)


def find_layout(
    records: Sequence[Record],
    used: Collection[int],
    has_header: bool | None,
    expected: Collection[str],
    given_header: tuple[int, int | None] | None = None,
    most_rows: int | None = None,
) -> Layout:
    """From the first records.

    `used` are the positions with any value further down, and `expected` are names that the header
    is likely to hold. `given_header` is its first record and, if known, the one after its last;
    else it has `most_rows` at most.
    """
    rows = [filled_cells(record) for record in records]
    present = [k for k, row in enumerate(rows) if row]
    if not present:
        raise ValueError("The file is empty.")
    body = [rows[k] for k in present[len(present) // 3 :]]
    numbers = Counter(j for row in body for j, cell in row.items() if _is_number(cell))
    words = Counter(j for row in body for j, cell in row.items() if _is_text(cell))
    numeric = frozenset(j for j in numbers if numbers[j] >= 3 * words[j])
    wanted = set(map(fold_name, expected))

    stop: int | None = None
    if given_header:
        (top, stop), has_header = given_header, True
    else:
        top, has_header = _find_top(rows, body, numeric, has_header, wanted)
    if stop is None:
        stop = top + has_header
        while (
            has_header
            and stop - top < (most_rows or _MOST_HEADER_ROWS)
            and _is_more_header(rows[stop:], numeric)
        ):
            stop += 1
    if has_header and not given_header:
        while top and _is_group_row(rows[top - 1], rows[top], wanted):
            top -= 1

    header, below = records[top:stop], records[stop:]
    positions = {j for record in below[:-5] or below[:1] for j in filled_cells(record)} | set(used)
    if not header:
        span = range(min(positions), max(positions) + 1)
        names = {j: f"column{k + 1}" for k, j in enumerate(span)}
        notes = ["There is no header row, so the columns are named column1, column2, …"]
    else:
        names, notes = column_names(header, below, positions, wanted)
    return Layout(stop, sum(k < top for k in present), header, names, numeric, notes)


def _find_top(
    rows: list[Row],
    body: list[Row],
    numeric: frozenset[int],
    has_header: bool | None,
    wanted: set[str],
) -> tuple[int, bool]:
    """The table's first row, and whether that is a header."""
    present = [k for k, row in enumerate(rows) if row]
    in_use = Counter(j for row in body for j in row)
    n_columns = sum(count >= 0.3 * len(body) for count in in_use.values())
    wide = [k for k in present if len(rows[k]) >= max(0.6 * n_columns, min(n_columns, 2))]
    top, *later = wide or present
    for k in later[:9]:
        # A title can be wide too; the header is the last of the rows of words, if it is wider.
        if not numeric or any(not _is_text(rows[k].get(j, "x")) for j in numeric):
            break
        top = k if len(rows[k]) > len(rows[top]) else top

    def names_in(k: int) -> set[str]:
        return wanted & set(map(fold_name, rows[k].values()))

    named = max(present[:50], key=lambda k: len(names_in(k)))
    is_likelier = len(names_in(named)) > 1 or (names_in(named) and len(rows[named]) >= n_columns)
    if has_header is not False and is_likelier and not names_in(top):
        top = named
    is_header = any(not _is_number(name) for name in names_in(top))
    is_header = is_header or _is_header(rows[top], rows[top + 1 :], numeric)
    if has_header is not False and not is_header and top and len(above := rows[top - 1]) > 1:
        # A header with blanks, as under merged cells, is too narrow to have been found so far.
        has_blanks = max(above) - min(above) >= len(above)
        if all(map(_is_text, above.values())) and (has_blanks or has_header or names_in(top - 1)):
            return top - 1, True
    if is_header if has_header is None else has_header:
        return top, True
    # A first row with many missing values is still data.
    early = (k for k in present if k < top and len(rows[k]) > 1 and _is_data(rows[k], numeric))
    return next(early, top), False


def _is_header(row: Row, below: list[Row], numeric: frozenset[int]) -> bool:
    if not numeric:
        repeated = sum(any(other.get(j) == cell for other in below) for j, cell in row.items())
        return repeated <= len(row) / 2
    return not _is_data(row, numeric) or _has_numbers_as_names(row, below, numeric)


def _has_numbers_as_names(row: Row, below: list[Row], numeric: frozenset[int]) -> bool:
    """Years, wavelengths or 0, 1, 2, …"""

    def is_series(row: Row) -> bool:
        cells = [row.get(j, "") for j in sorted(numeric)]
        if not all(cell.isdecimal() for cell in cells):
            return False
        values = [int(cell[:18]) for cell in cells]
        steps = set(np.diff(values))
        is_years = all(1800 < value < 2200 for value in values)
        return 0 not in steps and (is_years or (len(values) > 2 and len(steps) == 1))

    return is_series(row) and not any(map(is_series, below[:5]))


def _is_more_header(rows: list[Row], numeric: frozenset[int]) -> bool:
    """Whether the first of the rows under a header holds units, questions or further names."""
    if len(rows) < 2 or not rows[0]:
        return False
    row, *below = rows
    is_years = all(re.fullmatch(r"(19|20)\d\d", row.get(j, "")) for j in numeric)
    if len(numeric) > 1 and is_years and len(below) > 5:
        return not any(re.fullmatch(r"(19|20)\d\d", r.get(max(numeric), "")) for r in below[:5])
    # Words among numbers count for 2, in brackets for 4, and a new word among few levels for 1.
    evidence = 0
    for j, cell in row.items():
        if cell.lower() in NO_VALUE:
            continue
        values = [other[j] for other in below if j in other]
        if cell in values or (j in numeric and _STARTS_AS_VALUE.match(cell)):
            return False
        if j in numeric:
            evidence += 4 if cell[0] + cell[-1] in ("()", "[]") else 2
        elif len(set(values)) <= len(values) / 5 > 0:
            evidence += 1
    return evidence > 2


def _is_group_row(row: Row, header: Row, wanted: set[str]) -> bool:
    """Whether a row over the header names groups of its columns, and is no title."""
    if len(row) < 2 or not header or max(row) > max(header) + 1:
        return False
    is_spread = max(row) - min(row) >= len(row) or min(row) > 0
    is_lacking = len(set(header.values())) < len(header) or not set(row) <= set(header)
    sought = wanted - set(map(fold_name, header.values()))
    # A name that is sought may be one of the row's, or begin with one.
    starts = tuple(map(fold_name, row.values()))
    return is_spread and (is_lacking or any(name.startswith(starts) for name in sought))


def count_footer(records: Sequence[Record], layout: Layout, is_cautious: bool) -> int:
    """How many of the last records are remarks or totals, and not data.

    If it `is_cautious`, only remarks that an empty line sets apart count.
    """
    rows = [filled_cells(record) for record in records]
    count = 0
    for k in range(len(records) - 1, -1, -1):
        if not (row := rows[k]):
            continue
        position, first = next(iter(row.items()))
        before = records[max(k - 4, 0) : k]
        is_apart = not all(map(length if is_cautious else filled_cells, before))
        is_apart = is_apart and all(len(other) <= 2 for other in rows[k:])
        is_alone = length(records[k]) <= max(layout.names) and len(row) == 1
        is_narrow = len(row) <= max(1, min(len(layout.names) // 2, 3)) and len(layout.names) > 1
        if is_cautious:
            is_prose = len(row) == 1 and (first.count(" ") > 2 or ": " in first)
            is_remark = is_apart and (is_alone or is_prose)
        else:
            is_remark = position in layout.numeric or is_apart or is_alone
            is_remark = is_remark or (len(row) == 1 and " " in first)
        is_total = not is_cautious and _is_total(row, rows, layout)
        if not (is_total or (is_remark and is_narrow and _is_text(first))):
            break
        count = len(records) - k
    return count


def _is_total(row: Row, rows: list[Row], layout: Layout) -> bool:
    position, label = next(iter(row.items()))
    labels = [other.get(position) for other in rows]
    if labels.count(label) > 1:
        return False
    if _AVERAGE.fullmatch(label.rstrip(": ")):  # it can be a level, like Good and Poor
        is_among_names = len(set(labels)) > max(0.9 * len(labels), 10)
        return is_among_names or position in layout.numeric or len(row) < len(layout.names)
    return bool(_TOTAL.fullmatch(label.rstrip(": ")))
