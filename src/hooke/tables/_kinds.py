"""Deciding whether a column holds numbers, dates or a category, from a sample of its cells."""

import re
from dataclasses import replace

import numpy as np

from hooke._common import Floats
from hooke.tables import _dates as dates
from hooke.tables import _numbers as numbers
from hooke.tables._cells import Cells, Dates, Numbers, Text
from hooke.tables._column import Column
from hooke.tables._labels import spaced_name
from hooke.tables._zones import days_in

READABLE = 0.9
"""The share of filled cells that must be numbers, or dates, for the column to be one."""
_SAMPLE = 1000
_FEW_VALUES = 10
_POSTAL_NAME = re.compile(
    r"(?i)(^|[\W_])(zip ?_?(code|5)?|post(al)?[\W_]?code|postal|plz|postleitzahl|pin[\W_]?code"
    r"|cep|c[oó]digo[\W_]?postal|postn(r|ummer)|fips|почтовый[\W_]индекс|郵便番号|邮编)$"
)
_DATE_NAME = re.compile(
    r"(?i)(?<!to[ _-])(?<![a-z])(date|dob|timestamp|fecha|дата)(?![a-z])|datum$|日付|日期"
    r"|^(day|week|month|when|created|updated)$|ed[ _](at|on)$"
)
_DATE_DIGITS = re.compile(r"\s*[1-9]\d{4,7}(\.\d*)?\s*")
_LAST_DAY = 47_482
"""1 January 2100, in days since 1970."""
_LEADING_ZERO = re.compile(r"\s*'?0[0-9]+\s*")


def overrule(name: str, kind: str) -> str:
    return f"--type {f'{name}={kind}'!r} (in Python, column_types)"


def guess_column(
    name: str, cells: Cells, kind: str | None, missing: tuple[str, ...] = ()
) -> tuple[Column, list[str]]:
    """The column's kind, unless it is given, with its unit or language, and notes on guesses."""
    if kind in ("category", "exact", "ignored"):
        return Column(name, "ignored" if kind == "ignored" else "category"), []
    if isinstance(cells, Dates):
        return Column(name, kind or "date"), []
    if isinstance(cells, Numbers):
        if kind is None and _is_postal(name) and not (np.nan_to_num(cells.values) % 1).any():
            return _as_codes(name, "postal codes")
        return (
            (Column(name, kind), []) if kind else _as_days_or(Column(name, "number"), cells.values)
        )
    if cells.is_exact and kind is None:
        return Column(name, "category"), []
    sample = _sample(cells)
    if missing:
        sample = sample.take(np.flatnonzero(~sample.is_among(missing)))
    if kind != "number" and (column := _as_dates(name, sample, is_forced=kind == "date")):
        return column, []
    unit, share = numbers.find_unit(sample, is_forced=kind == "number")
    column = Column(name, "number", unit=unit, dash_is_zero=numbers.is_accounts(sample))
    if kind == "number":
        return column if share >= READABLE else replace(column, unit=numbers.ANY_UNIT), []
    if share < READABLE or (share < 1 and _has_word_as_level(sample, column)):
        return Column(name, "category"), _mixed_notes(sample, column)
    shapes = [group.shape for group in sample.shapes if not numbers.is_blank(group.shape)]
    if shapes and _is_postal(name) and all(re.fullmatch(r"\s*\d+(\.0)?\s*", s) for s in shapes):
        return _as_codes(name, "postal codes")
    is_whole = not any("." in shape or "," in shape or "-" in shape for shape in shapes)
    if is_whole and any(map(_LEADING_ZERO.fullmatch, shapes)):
        return _as_codes(name, "codes with leading zeros")
    if all(map(_DATE_DIGITS.fullmatch, shapes)):
        return _as_days_or(column, numbers.read_numbers(sample, column)[0])
    return column, []


def _is_postal(name: str) -> bool:
    return bool(_POSTAL_NAME.search(spaced_name(name)))


def _as_days_or(column: Column, values: Floats) -> tuple[Column, list[str]]:
    """A date, if its name says so and it holds a spreadsheet's 44627, or 202203 or 20220307."""
    name = column.name
    if not _DATE_NAME.search(spaced_name(name)) or np.isnan(values).all():
        return column, []
    values = values[~np.isnan(values)].astype(float)
    days = days_in(None, dates.numbers_as_dates(values))
    if not ((values >= 1e4) & (values < 1e8) & (days < _LAST_DAY)).all():
        return column, []
    first = np.datetime64(int(days[0] // 1), "D")
    return Column(name, "date"), [
        f"Column {name!r} is read as dates, so that {values[0]:.10g} is {first}; "
        f"{overrule(name, 'number')} undoes that."
    ]


def _as_codes(name: str, what: str) -> tuple[Column, list[str]]:
    way_out = overrule(name, "number")
    note = f"Column {name!r} holds {what}, so it is a category; {way_out} undoes that."
    return Column(name, "category"), [note]


def _sample(text: Text) -> Text:
    """Rows from all over the column, and more of them if most are empty."""
    size = _SAMPLE
    while size < len(text):
        sample = text.take(np.sort(np.random.default_rng(0).choice(len(text), size, False)))
        groups = [group for group in sample.shapes if not numbers.is_blank(group.shape)]
        if sum(sample.counts[group.members].sum() for group in groups) >= _SAMPLE / 10:
            return sample
        size *= 10
    return text.take(np.arange(len(text)))


def _as_dates(name: str, sample: Text, is_forced: bool) -> Column | None:
    filled = [group for group in sample.shapes if not numbers.is_blank(group.shape)]
    counts = np.array([sample.counts[group.members].sum() for group in filled])
    is_shaped = np.array([dates.date_form(group.shape) is not None for group in filled], bool)
    if not is_forced and not (filled and counts[is_shaped].sum() >= READABLE * counts.sum()):
        return None
    column = Column(name, "date", language=dates.month_language(sample))
    if is_forced:
        return column
    if dates.read_dates(sample, column, is_sure=False)[1].sum() > (1 - READABLE) * counts.sum():
        return None
    if all(re.fullmatch(r"\s*[1-9]\d?\.\d{4}\s*", group.shape) for group in filled):
        # With no 01.2020 among them, a few such as 1.2020 are numbers.
        return column if len({cell.split(".")[0] for cell in sample.spellings}) > 6 else None
    return column


def _has_word_as_level(sample: Text, column: Column) -> bool:
    """Whether a few numbers share the column with repeated text, as 0, 1 and 2 do with "3+"."""
    if len(sample.spellings) > _FEW_VALUES:
        return False
    unreadable = sample.codes[numbers.read_numbers(sample, column)[1]]
    return bool(np.bincount(unreadable, minlength=1).max() >= max(3, len(sample) / 100))


def _mixed_notes(sample: Text, column: Column) -> list[str]:
    """For a category that is mostly numbers, names the text that kept it from being one."""
    distinct = Text(np.arange(len(sample.spellings)), sample.spellings)
    values, is_text = numbers.read_numbers(distinct, replace(column, unit=column.unit or ""))
    is_number = ~np.isnan(values)
    n_text_rows, n_number_rows = (sample.counts[which].sum() for which in (is_text, is_number))
    is_mostly = is_text.sum() <= is_number.sum() or n_text_rows <= n_number_rows
    if len(distinct) < _FEW_VALUES or not (is_text.any() and is_mostly):
        return []
    return [
        f"Column {column.name!r} is mostly numbers, but text such as "
        f"{distinct.show(int(is_text.argmax()))[:40]!r} keeps it from being read as a number; "
        f"{overrule(column.name, 'number')} overrules that."
    ]
