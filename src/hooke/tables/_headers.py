"""The columns' names, from a header of one row or several."""

from collections import Counter
from collections.abc import Iterator, Sequence

from hooke.tables._labels import fold_name

Record = Sequence[str | None]
Row = dict[int, str]
"""A record's filled cells, by position."""


def filled_cells(record: Record) -> Row:
    return {j: cell.strip() for j, cell in enumerate(record) if cell and cell.strip()}


def length(record: Record) -> int:
    return sum(cell is not None for cell in record)


def column_names(
    header: Sequence[Record], below: Sequence[Record], positions: set[int], wanted: set[str]
) -> tuple[Row, list[str]]:
    """For the `positions` that hold values, and any other with a name. Also returns notes.

    Of the ways to read several rows, the one with the most `wanted` names wins.
    """
    rows = [{j: " ".join(name.split()) for j, name in filled_cells(r).items()} for r in header]
    given = max(_readings(rows), key=lambda row: len(wanted & set(map(fold_name, row.values()))))
    notes, width = [], max(map(length, header))
    lengths = {length(record) for record in below if len(filled_cells(record)) > 1}
    if lengths == {width + 1} and width in positions:
        given, width = {0: "row name"} | {j + 1: name for j, name in given.items()}, width + 1
        notes.append("The header is one cell short, so the first column is read as row names.")
    used = sorted(set(given) | {j for j in positions if j < width})
    names, repeats = distinct_names([given.get(j, f"unnamed{j + 1}") for j in used])
    if width > len(names):
        notes.append("Left out empty columns with no name.")
    return dict(zip(used, names, strict=True)), notes + repeats


def distinct_names(given: Sequence[str]) -> tuple[list[str], list[str]]:
    """With a number after each repeat, and notes on those."""
    names, notes, seen, taken = [], [], Counter[str](), set(given)
    for name in given:
        seen[name] += 1
        while seen[name] > 1 and f"{name} ({seen[name]})" in taken:
            seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
        if seen[name] > 1:
            notes.append(f"Two columns are named {name!r}; the later is now {names[-1]!r}.")
    return names, notes


def _readings(rows: list[Row]) -> Iterator[Row]:
    """Each row as the names, helped out by the others and then alone; the likeliest first."""
    for k in sorted(range(len(rows)), key=lambda k: -len(set(rows[k].values()))):
        if len(rows) > 1:
            yield _completed(rows, k)
        yield rows[k]


def _completed(rows: list[Row], chosen: int) -> Row:
    """Where the chosen row's name is blank, repeated or over a group, all rows' names joined."""
    own, counts = rows[chosen], Counter(rows[chosen].values())
    lower = {j for row in rows[chosen + 1 :] for j in row}
    names, groups = {}, [""] * len(rows)
    for j in sorted({j for row in rows for j in row}):
        for k, row in enumerate(rows):
            # A name reaches over the blanks to its right, as a merged cell does.
            has_member = any(j in other for other in rows[k + 1 :])
            groups[k] = row.get(j, groups[k] if has_member else "")
        is_group = j + 1 in lower and j + 1 not in own
        is_enough = j in own and counts[own[j]] == 1 and not is_group
        names[j] = own[j] if is_enough else " ".join(dict.fromkeys(filter(None, groups)))
    return names
