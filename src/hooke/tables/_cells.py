"""Deciding what a column holds, and reading its cells as that."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from hooke._common import Floats, Mask
from hooke.tables import _spelling as spelling
from hooke.tables._column import PERIODS, Column, Spelling

MAX_LEVELS = 200_000
LOOKUP_ABOVE = 32
READABLE = 0.9
"""The share of filled cells that must be numbers, or dates, for the column to be one."""
_SAMPLE = 1000
_ID_NAME = re.compile(
    r"(?i:(^|[\s_.])(id|uid|index|idx|row|no|nr|key|номер)\.?$|^(unnamed|#|№|id[\s_.]))|[a-z]I[dD]$"
)


def to_polars(table: Any) -> pl.DataFrame:
    """Any frame, or a 2-D array with text, as numbers, dates and text."""
    if isinstance(table, np.ndarray):
        return pl.DataFrame({f"x{j}": as_text(column) for j, column in enumerate(table.T)})
    names = [str(name) for name in getattr(table, "column_names", table.columns)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"More than one column is named {repeated[0]!r}; rename one.")
    columns = table if isinstance(table, pl.DataFrame) else None
    if columns is None:
        foreign = nw.from_native(table, eager_only=True).iter_columns()
        columns = pl.DataFrame(dict(zip(names, map(_import_column, foreign), strict=True)))
    return pl.DataFrame({cells.name: _simplified(cells) for cells in columns})


def as_text(values: Iterable[Any]) -> pl.Series:
    return pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)


def _import_column(column: Any) -> pl.Series:
    dtype = column.dtype
    if dtype.is_integer() and not column.null_count():
        return pl.Series(column.to_numpy())
    if dtype.is_numeric() or dtype == nw.Boolean:
        return pl.Series(np.asarray(column.cast(nw.Float64).to_numpy(), float))
    if dtype == nw.Datetime:
        naive = column.dt.convert_time_zone("UTC") if dtype.time_zone else column
        return pl.Series(naive.dt.replace_time_zone(None).to_numpy().astype("datetime64[us]"))
    if dtype == nw.Duration:
        return pl.Series(column.to_numpy() / np.timedelta64(1, "s"))
    text = as_text(column.to_list())
    return text.cast(pl.Categorical) if dtype in (nw.Categorical, nw.Enum) else text


def _simplified(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.Duration:
        return cells.dt.total_microseconds() / 1e6
    if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary):
        return as_text(cells.to_list())
    if cells.dtype in (pl.Boolean, pl.Decimal):
        return cells.cast(pl.Float64)
    return cells.cast(pl.String) if cells.dtype in (pl.Null, pl.Time) else cells


def is_dated(cells: pl.Series) -> bool:
    return cells.dtype in (pl.Date, pl.Datetime)


def table_decimal(frame: pl.DataFrame) -> str | None:
    """The decimal mark, if the columns of numbers show one and only one."""
    marks: set[str] = set()
    for cells in frame.head(_SAMPLE).select(pl.col(pl.String)):
        found = spelling.decimal_marks(cells)
        if found - marks and _is_readable(
            spelling.read_numbers(spelling.distinct_values(cells), ".")
        ):
            marks |= found
    return marks.pop() if len(marks) == 1 else None


def _is_readable(values: Floats) -> bool:
    return bool(len(values) and np.mean(~np.isnan(values)) >= READABLE)


def find_spelling(cells: pl.Series, given: Spelling) -> Spelling:
    """Complete `given` from the cells. Its decimal mark and date order settle only what they
    leave open."""
    kind = given.kind
    if kind is None and cells.dtype != pl.String:
        kind = "number" if cells.dtype.is_numeric() else "date" if is_dated(cells) else "category"
    if cells.dtype != pl.String or kind in ("category", "ignored"):
        return replace(given, kind=kind)
    if kind is None:
        filled = cells.drop_nulls()
        filled = filled.sample(min(len(filled), 20 * _SAMPLE), seed=0, shuffle=True)
        sample = filled.head(_SAMPLE).filter(~spelling.is_missing(filled.head(_SAMPLE)))
        if len(sample) < _SAMPLE / 10 < len(filled) / 10:
            sample = filled.filter(~spelling.is_missing(filled))
        if not len(sample) or _is_readable(spelling.read_numbers(sample, ".")):
            kind = "number"
        elif any(_is_readable(spelling.read_dates(sample, order)) for order in ("dmy", "mdy")):
            kind = "date"
        else:
            return replace(given, kind="category")
    if kind == "number":
        return replace(given, kind=kind, decimal=_decimal(cells, given.decimal))
    return replace(given, kind=kind, date_order=_date_order(cells, given.date_order))


def _decimal(cells: pl.Series, default: str | None) -> str | None:
    if default == "." and cells.cast(pl.Float64, strict=False).null_count() == cells.null_count():
        return default
    marks = spelling.decimal_marks(cells)
    if len(marks) == 1:
        return marks.pop()
    example = None if default else spelling.either_mark_example(cells)
    if example and ("," in example or marks):
        raise ValueError(ambiguous_number(cells.name, example))
    return default


def ambiguous_number(column: str, example: str) -> str:
    return (
        f"In column {column!r}, {example!r} is ambiguous: its mark may separate decimals or "
        "thousands. Say which mark is decimal, with --decimal (in Python, a Spelling)."
    )


def mixed_note(cells: pl.Series) -> str | None:
    """For a category that is mostly numbers, names the text that kept it from being one."""
    values = spelling.distinct_values(cells.head(_SAMPLE))
    is_text = np.isnan(spelling.read_numbers(values, "."))
    if len(values) < 10 or not 0 < is_text.mean() < 0.5:
        return None
    return (
        f"Column {cells.name!r} is mostly numbers, but text such as "
        f"{values[int(is_text.argmax())]!r} keeps it from being read as a number; "
        "--type overrules that."
    )


def _date_order(cells: pl.Series, default: str | None) -> str | None:
    text = spelling.distinct_values(cells)
    text = text.filter(text.str.contains(r"^\d\d?[-/.]\d\d?[-/.]\d"))
    if not len(text):
        return default
    day_first, month_first = (spelling.read_dates(text, order) for order in ("dmy", "mdy"))
    only_day = (~np.isnan(day_first) & np.isnan(month_first)).any()
    only_month = (np.isnan(day_first) & ~np.isnan(month_first)).any()
    if only_day != only_month:
        return "dmy" if only_day else "mdy"
    differs = np.flatnonzero(np.abs(day_first - month_first) > 0)
    if default or not (len(differs) or only_day):
        return default
    if not only_day and text.str.contains(r"^\d+\.").all():
        return "dmy"  # nobody writes the month first with dots
    raise ValueError(
        f"In column {cells.name!r}, the date {text[int(np.append(differs, 0)[0])]!r} is ambiguous: "
        "the day or the month may come first. Say which, with --dates dmy or --dates mdy (in "
        "Python, a Spelling)."
    )


def read_values(cells: pl.Series, how: Spelling) -> tuple[Floats, Mask]:
    """Numbers or days, and which cells are neither that nor a gap."""
    unreadable = np.zeros(len(cells), bool)
    if is_dated(cells) and how.kind == "date":
        return spelling.days(cells), unreadable
    if cells.dtype.is_numeric() and how.kind == "number":
        return cells.cast(pl.Float64).to_numpy(), unreadable
    text = cells.cast(pl.String)
    if how.kind == "number":
        values = spelling.read_numbers(text, how.decimal or ".")
    else:
        compact = text.str.replace(r"^(\d{4})(\d\d)(\d\d)(\.0)?$", "$1-$2-$3")
        values = spelling.read_dates(compact, how.date_order or "dmy")
    if len(missing := np.flatnonzero(np.isnan(values))):
        unreadable[missing] = ~spelling.is_missing(text[missing]).to_numpy()
    return values, unreadable


def describe(cells: pl.Series, given: Spelling, keep_constant: bool) -> Column:
    """How to encode a column. One whose kind is given is ignored only if it tells nothing."""
    how = find_spelling(cells, given)
    ignored = Column(cells.name, "ignored")
    if how.kind == "ignored":
        return replace(ignored, reason="as asked")
    if how.kind == "category":
        return _describe_category(cells, is_forced=given.kind is not None)
    values, _ = read_values(cells, how)
    filled = values[np.isfinite(values)]
    has_missing = bool(np.isnan(values).any())
    if np.isnan(values).all():
        return replace(ignored, reason="empty")
    low, high = (float(filled.min()), float(filled.max())) if len(filled) else (0.0, 0.0)
    if low == high and len(filled) == len(values) and not keep_constant:
        return replace(ignored, reason="constant")
    if how.kind == "number" and given.kind is None and (why := _counter(cells.name, filled)):
        return replace(ignored, reason=why)
    cycles = _cycles(filled) if how.kind == "date" else ()
    return Column(
        cells.name,
        str(how.kind),
        "",
        how.decimal,
        how.date_order,
        has_missing,
        low,
        high,
        cycles=cycles,
    )


def _counter(name: str, values: Floats) -> str | None:
    if len(values) < 20 or (values[:50] % 1).any() or (values % 1).any():
        return None
    n_distinct = len(np.unique(values))
    if _ID_NAME.search(name) and n_distinct > 0.9 * len(values):
        return "an ID"
    is_years = values.min() >= 1500 and values.max() <= 2200
    # Measurements this dense would repeat; a counter stays dense after a split or a shuffle.
    is_dense = n_distinct >= 0.98 * len(values) and n_distinct > 0.6 * (np.ptp(values) + 1)
    return "a row counter" if is_dense and not is_years else None


def _cycles(days: Floats) -> tuple[str, ...]:
    """The periods that the dates cover twice over, at more than two points of each."""
    return tuple(
        name
        for name, period in PERIODS.items()
        if np.ptp(days) >= 2 * period and len(np.unique(np.floor(days / period % 1 * 24))) > 2
    )


def _describe_category(cells: pl.Series, is_forced: bool) -> Column:
    levels = spelling.labels(cells).rename("level")
    counts = levels.drop_nulls().value_counts().sort("count", "level", descending=[True, False])
    names, sizes = counts["level"].to_list(), counts["count"].to_numpy()
    has_missing = levels.null_count() > 0
    ignored = Column(cells.name, "ignored")
    if len(names) + has_missing < 2:
        return replace(ignored, reason="constant" if names else "empty")
    is_unique = len(names) > 10 and len(names) > 0.7 * sizes.sum() and sizes[0] < 0.1 * sizes.sum()
    if is_unique and not is_forced:
        return replace(ignored, reason="an ID or free text: few of its values repeat")
    return Column(
        cells.name,
        "category",
        has_missing=has_missing,
        levels=tuple(sorted(names[:MAX_LEVELS])),
        rare_levels=tuple(sorted(names[MAX_LEVELS:])),
        is_lookup=len(names) > LOOKUP_ABOVE,
    )


def read_levels(cells: pl.Series, column: Column) -> tuple[Floats, Mask]:
    """Level numbers, with NaN for gaps and unseen levels, and which cells are unseen."""
    levels = spelling.labels(cells)
    known = (*column.levels, *column.rare_levels)
    numbers = np.minimum(np.arange(len(known)), len(column.levels)).astype(float)
    codes = levels.replace_strict(known, numbers, default=None, return_dtype=pl.Float64)
    return codes.to_numpy(), (codes.is_null() & levels.is_not_null()).to_numpy()
