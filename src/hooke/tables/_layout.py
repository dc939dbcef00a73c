"""Finding the table among raw records: its header, and the titles and footers around it."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from hooke.tables._records import NUMBER_LIKE
from hooke.tables._spelling import NO_VALUE, fold_name

Record = Sequence[str | None]
_TOTAL = re.compile(r"(grand )?totals?|sum|average|mean|итого?|всего|summe|gesamt", re.IGNORECASE)
_NO_VALUE = frozenset(NO_VALUE)


@dataclass(frozen=True)
class Layout:
    first_row: int
    """The position of the first record that holds data."""
    n_titles: int
    header: Record | None
    names: dict[int, str]
    """For each position that holds a column."""
    numeric: frozenset[int]
    notes: list[str]


def _filled(record: Record) -> dict[int, str]:
    return {j: cell.strip() for j, cell in enumerate(record) if cell and cell.strip()}


def _length(record: Record) -> int:
    return sum(cell is not None for cell in record)


def _is_number(cell: str) -> bool:
    return bool(NUMBER_LIKE.fullmatch(cell))


def _is_text(cell: str) -> bool:
    return not _is_number(cell) and cell.lower() not in _NO_VALUE


def find_layout(
    records: Sequence[Record],
    used: Collection[int],
    has_header: bool | None,
    expected: Collection[str],
) -> Layout:
    """From the first records. `used` are the positions with any value further down, and
    `expected` are names that the header is likely to hold."""
    filled = [_filled(record) for record in records]
    present = [k for k, cells in enumerate(filled) if cells]
    if not present:
        raise ValueError("The file is empty.")
    body = [filled[k] for k in present[len(present) // 3 :]]
    in_use = Counter(j for cells in body for j in cells)
    numbers = Counter(j for cells in body for j, cell in cells.items() if _is_number(cell))
    words = Counter(j for cells in body for j, cell in cells.items() if _is_text(cell))
    numeric = frozenset(j for j in numbers if numbers[j] >= 3 * words[j])

    n_columns = sum(count >= 0.3 * len(body) for count in in_use.values())
    wide = [
        k for k in present if len(filled[k]) >= max(0.6 * n_columns, min(n_columns, 2))
    ] or present
    top = wide[0]
    for k in wide[1:10]:
        # A title can be wide too; the header is the last of the rows of words, if it is wider.
        if not numeric or any(not _is_text(filled[k].get(j, "x")) for j in numeric):
            break
        top = k if len(filled[k]) > len(filled[top]) else top
    wanted = {fold_name(name) for name in expected}
    matches = [len(wanted & set(map(fold_name, filled[k].values()))) for k in present[:50]]
    if (
        has_header is not False
        and max(matches) > 0
        and matches[present.index(top) % len(matches)] == 0
    ):
        named = present[matches.index(max(matches))]
        top = named if max(matches) > 1 or len(filled[named]) >= n_columns else top
    if has_header is None:
        names_found = wanted & set(map(fold_name, filled[top].values()))
        is_named = any(not _is_number(name) for name in names_found)
        has_header = is_named or _is_header(filled[top], filled[top + 1 :], numeric)
    if not has_header:
        # A first row with many gaps is still data.
        top = next(
            (k for k in present if k < top and len(filled[k]) > 1 and _is_data(filled[k], numeric)),
            top,
        )

    header = records[top] if has_header else None
    below = records[top + has_header :]
    positions = {j for record in below[:-5] or below[:1] for j in _filled(record)} | set(used)
    names, notes = _name_columns(header, below, positions)
    return Layout(top + has_header, present.index(top), header, names, numeric, notes)


def _is_data(cells: dict[int, str], numeric: frozenset[int]) -> bool:
    return not any(_is_text(cell) for j, cell in cells.items() if j in numeric)


def _is_header(cells: dict[int, str], below: list[dict[int, str]], numeric: frozenset[int]) -> bool:
    if not numeric:
        return (
            sum(any(row.get(j) == cell for row in below) for j, cell in cells.items())
            <= len(cells) / 2
        )
    if not _is_data(cells, numeric):
        return True

    def is_series(row: dict[int, str]) -> bool:
        """Years, wavelengths or 0, 1, 2, …: numbers that are names."""
        values = [row.get(j, "") for j in sorted(numeric)]
        if not all(value.isdecimal() for value in values):
            return False
        steps = set(np.diff([int(value[:18]) for value in values]))
        is_years = all(1800 < int(value[:18]) < 2200 for value in values)
        return 0 not in steps and (is_years or (len(values) > 2 and len(steps) == 1))

    return is_series(cells) and not any(map(is_series, below[:5]))


def _name_columns(
    header: Record | None, below: Sequence[Record], positions: set[int]
) -> tuple[dict[int, str], list[str]]:
    if header is None:
        names = {
            j: f"column{k + 1}" for k, j in enumerate(range(min(positions), max(positions) + 1))
        }
        return names, ["There is no header row, so the columns are named column1, column2, …"]
    notes, given = [], {j: " ".join(name.split()) for j, name in _filled(header).items()}
    width = _length(header)
    lengths = {_length(record) for record in below if len(_filled(record)) > 1}
    if lengths == {width + 1} and width in positions:
        given, width = {0: "row name"} | {j + 1: name for j, name in given.items()}, width + 1
        notes.append("The header is one cell short, so the first column is read as row names.")
    names, seen = {}, Counter[str]()
    for j in sorted(set(given) | {j for j in positions if j < width}):
        name = given.get(j, f"unnamed{j + 1}")
        seen[name] += 1
        names[j] = name if seen[name] == 1 else f"{name} ({seen[name]})"
        if seen[name] > 1:
            notes.append(f"Two columns are named {name!r}; the later is now {names[j]!r}.")
    if width > len(names):
        notes.append(f"Left out {width - len(names)} empty column(s) with no name.")
    return names, notes


def count_footer(records: Sequence[Record], layout: Layout) -> int:
    """How many of the last records are remarks or totals, and not data."""
    filled = [_filled(record) for record in records]
    count = 0
    for k in range(len(records) - 1, -1, -1):
        cells = filled[k]
        if not cells:
            continue
        position, first = next(iter(cells.items()))
        is_total = bool(_TOTAL.fullmatch(first.rstrip(": "))) and (
            sum(row.get(position) == first for row in filled) == 1
        )
        is_apart = not all(filled[max(k - 4, 0) : k]) and all(len(row) <= 2 for row in filled[k:])
        is_short = _length(records[k]) <= max(layout.names)
        is_remark = (
            _is_text(first)
            and len(cells) <= max(1, min(len(layout.names) // 2, 3))
            and len(layout.names) > 1
            and (
                position in layout.numeric
                or is_apart
                or (is_short and len(cells) == 1)
                or (len(cells) == 1 and " " in first)
            )
        )
        if not (is_total or is_remark):
            break
        count = len(records) - k
    return count
