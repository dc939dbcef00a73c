"""Reading text as dates. Each cell's value depends on that cell and the `Column` alone."""

import datetime
import re
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from hooke._common import Floats, Indices, Mask
from hooke.tables._cells import Dates, Text
from hooke.tables._column import Column
from hooke.tables._months import find_language, month_number
from hooke.tables._numbers import Clues, is_blank
from hooke.tables._shapes import LONGEST_SHAPE, Group
from hooke.tables._zones import MICROSECONDS_A_DAY, MICROSECONDS_A_MINUTE

Span = tuple[int, int]
_FLAGS = re.ASCII | re.IGNORECASE
_TIME = re.compile(
    r"((?<=\d)T|(?<![\d.]))(?P<hour>\d\d?):(?P<minute>\d\d)(:(?P<second>\d\d([.,]\d+)?))?"
    r"(\s*(?P<half>[ap])\.?m\b\.?)?(\s*(?P<utc>z|utc|gmt)\b)?"
    r"(\s*(?P<sign>[+-])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?(?-i:\s[A-Z]{2,3}T\b)?",
    _FLAGS,
)
_YEAR, _ANY_YEAR = r"(?P<year>\d{4})", r"(?P<year>\d{4}|\d\d)"
_MONTH, _DAY, _QUARTER = r"(?P<month>\d\d?)", r"(?P<day>\d\d?)", r"(?P<quarter>\d)"
_IN_DIGITS = [
    re.compile(rf"\s*{pattern}[\s,:]*(г\.?\s*)?", _FLAGS)
    for pattern in (
        rf"{_YEAR}(?P<mark>[-/.]) ?{_MONTH}(?P=mark) ?{_DAY}\.?",
        rf"(?P<swappable>){_DAY}(?P<mark>[-/.]) ?{_MONTH}(?P=mark) ?{_ANY_YEAR}\.?",
        rf"{_YEAR}[年년] ?{_MONTH}[月월] ?({_DAY}[日일])?",
        rf"{_YEAR}([-/]|-?M){_MONTH}",
        rf"{_MONTH}[-/.]{_YEAR}",
        rf"{_ANY_YEAR}[-/ ]?Q{_QUARTER}",
        rf"Q{_QUARTER}[-/' ]+{_ANY_YEAR}",
        rf"{_QUARTER}Q[-' ]?{_ANY_YEAR}",
        rf"{_YEAR}-?W(?P<week>\d\d)",
    )
]
_WORD = re.compile(r"[^\d\s.,/'’:-]+")
_LONGEST_FILLER = 2
"""Letters in a word such as the "th" of 5th or the "de" of 5 de mayo."""
_PLAUSIBLE_YEARS = 1600, 2200
"""For a date with no day, which a fraction or a code can look like."""
_YEARS_WITHOUT_DATES = 25
"""Two-digit years run into the future only if so many unused ones follow them."""


class DateForm(NamedTuple):
    spans: dict[str, Span]
    """Where the year is, and the month, day, quarter or week."""
    words: tuple[str, ...]
    """Those that may name the month."""
    time: re.Match[str] | None


@lru_cache(4096)
def date_form(shape: str) -> DateForm | None:
    if len(shape) > LONGEST_SHAPE:
        return None
    if time := _TIME.search(shape):
        shape = shape[: time.start()] + " " * len(time[0]) + shape[time.end() :]
    for pattern in _IN_DIGITS:
        if found := pattern.fullmatch(shape):
            parts = found.groupdict().items()
            return DateForm({n: found.span(n) for n, part in parts if part is not None}, (), time)
    words = tuple(word for word in _WORD.findall(shape) if len(word) > _LONGEST_FILLER)
    numbers = [found.span() for found in re.finditer("[0-9]+", shape)]
    lengths = [stop - start for start, stop in numbers]
    if len(words) == 1 and lengths in ([2], [4]):
        return DateForm({"year": numbers[0]}, words, time)
    if 1 <= len(words) <= 3 and len(numbers) == 2:  # a weekday may come with the month
        day, year = numbers[::-1] if lengths[0] == 4 else numbers
        if day[1] - day[0] <= 2 and year[1] - year[0] in (2, 4):
            return DateForm({"year": year, "day": day}, words, time)
    return None


def _day_number(year: Indices, month: Any, day: Any) -> Floats:
    """Days since 1970, and NaN if there is no such day."""
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    ends = months, months + np.timedelta64(1, "M")
    first, following = (end.astype("datetime64[D]").view(np.int64) for end in ends)
    is_real = (year >= 1000) & (month >= 1) & (month <= 12) & (day >= 1)
    return np.where(is_real & (day <= following - first), first + day - 1, np.nan)


def _read_days(group: Group, form: DateForm, column: Column, is_sure: bool) -> dict[str, Floats]:
    """The days for each order in which the date can be read."""
    names = {"year", "month", "day", "quarter", "week"} & set(form.spans)
    parts = {name: group.integers(form.spans[name]) for name in names}
    year, day = parts["year"], parts.get("day", 1)
    if np.ptp(form.spans["year"]) == 2:
        year = column.last_year - (column.last_year - year) % 100
    if "day" not in parts:
        year = np.where((year >= _PLAUSIBLE_YEARS[0]) & (year <= _PLAUSIBLE_YEARS[1]), year, 0)
    if "week" in parts:
        fourth = _day_number(year, 1, 4)  # the first week is the one with 4 January
        monday = fourth - (fourth + 3) % 7 + 7 * (parts["week"] - 1)
        return {"dmy": np.where((parts["week"] >= 1) & (parts["week"] <= 53), monday, np.nan)}
    month: Any = 3 * parts["quarter"] - 2 if "quarter" in parts else parts.get("month")
    if form.words:
        # From the end, because "mar" is also Tuesday. The column's own language goes first.
        searches = [(word, wide) for wide in {False, is_sure} for word in form.words[::-1]]
        found = (month_number(word, column.language, wide) for word, wide in searches)
        month = next(filter(None, found), 0)
    days = {"dmy": _day_number(year, month, day)}
    return days | {"mdy": _day_number(year, day, month)} if "swappable" in form.spans else days


def _read_time(group: Group, time: re.Match[str]) -> tuple[Floats, Floats | float]:
    """Microseconds since midnight, and by how many the clock is ahead of UTC."""
    hour, minute, zone_hour, zone_minute = (
        group.integers(time.span(name)) if time[name] else 0
        for name in ("hour", "minute", "zone_hour", "zone_minute")
    )
    second = group.floats(range(*time.span("second"))) if time["second"] else 0.0
    is_real = (hour <= 24) & (minute < 60) & (second < 61)
    if time["half"]:
        hour = hour % 12 + 12 * (time["half"] in "pP")
    # The small addition keeps rounding error from taking a whole microsecond off.
    clock = (60 * hour + minute) * MICROSECONDS_A_MINUTE + np.floor(second * 1e6 + 1e-4)
    sign = -1 if time["sign"] == "-" else 1 if time["sign"] or time["utc"] else np.nan
    offset = sign * (60 * zone_hour + zone_minute) * MICROSECONDS_A_MINUTE
    return np.where(is_real, clock, np.nan), offset


def read_dates(text: Text, column: Column, is_sure: bool = True) -> tuple[Dates, Mask]:
    """The dates, and which cells are neither a date nor missing.

    If it `is_sure` that they are dates, then numbers and other languages are read too.
    """
    clock, offset = np.full((2, len(text.spellings)), np.nan)
    is_filled = np.ones(len(clock), bool)
    for group in text.shapes:
        rows = group.members
        if form := date_form(group.shape):
            days = _read_days(group, form, column, is_sure)
            chosen = days.pop(column.date_order or "dmy", None)
            chosen = days.pop("dmy") if chosen is None else chosen
            for other in days.values():
                chosen = np.where(np.isnan(chosen), other, chosen)
            clock[rows] = chosen * MICROSECONDS_A_DAY
            if form.time:
                since_midnight, offset[rows] = _read_time(group, form.time)
                clock[rows] += since_midnight
        elif is_sure and (number := re.fullmatch(r"\s*([0-9]+(\.[0-9]*)?)\s*", group.shape)):
            clock[rows] = numbers_as_dates(group.floats(range(*number.span(1)))).clock
        else:
            is_filled[rows] = not is_blank(group.shape)
    offsets = None if np.isnan(offset).all() else text.by_row(offset, np.nan)
    unreadable = text.by_row(is_filled & np.isnan(clock), False)
    return Dates(text.by_row(clock, np.nan), offsets), unreadable


_SPREADSHEET_EPOCH = 25569
"""1 January 1970, as spreadsheets count days."""


def numbers_as_dates(values: Floats) -> Dates:
    """By their size: 2020, a spreadsheet's 43831, 202001, 20200131, or Unix seconds or millis."""
    whole = np.where((values % 1 == 0) & (np.abs(values) < 1e8), values, 0).astype(np.int64)
    readings = {
        (1e3, 3e3): _day_number(whole, 1, 1),
        (1e4, 1e5): values - _SPREADSHEET_EPOCH,
        (1e5, 3e5): _day_number(whole // 100, whole % 100, 1),
        (1e7, 1e8): _day_number(whole // 10_000, whole // 100 % 100, whole % 100),
        (1e8, 1e10): values * 1e6 / MICROSECONDS_A_DAY,
        (1e11, 1e13): values * 1e3 / MICROSECONDS_A_DAY,
    }
    is_within = [(values >= low) & (values < high) for low, high in readings]
    days = np.select(is_within, list(readings.values()), np.nan)
    return Dates(np.rint(days * MICROSECONDS_A_DAY))


def order_clues(text: Text, column: Column) -> Clues:
    clues = Clues()
    for group in text.shapes:
        if (form := date_form(group.shape)) and "swappable" in form.spans:
            days = _read_days(group, form, column, is_sure=False)
            day_first, month_first = (~np.isnan(days[order]) for order in ("dmy", "mdy"))
            alone = {"dmy": day_first & ~month_first, "mdy": month_first & ~day_first}
            doubtful = group.members[np.abs(days["dmy"] - days["mdy"]) > 0]
            example = text.spellings[doubtful[0]] if len(doubtful) else None
            clues |= Clues(frozenset(order for order in alone if alone[order].any()), example)
    return clues


def month_language(text: Text) -> str | None:
    forms = [form for group in text.shapes if (form := date_form(group.shape)) and form.words]
    cells = {form.words for form in forms}
    if len(cells) == 1 and not any("day" in form.spans for form in forms):
        return None  # "Set 12" and "Gen 14" are codes, though Italian has such months
    return find_language(cells) if cells else None


def short_years(text: Text) -> set[int]:
    """The years that are written with two digits."""
    return {
        year
        for group in text.shapes
        if (form := date_form(group.shape)) and np.ptp(form.spans["year"]) == 2
        for year in np.unique(group.integers(form.spans["year"])).tolist()
    }


def last_year_of(years: set[int]) -> int:
    """Two-digit years are in the past, unless they run on from this year, as due dates do."""
    last = this_year = datetime.date.today().year
    ahead = sorted((year - this_year) % 100 for year in years)
    for years_ahead in ahead:
        if this_year + years_ahead > last + 2:
            is_apart = this_year + years_ahead > last + _YEARS_WITHOUT_DATES
            return last if is_apart else this_year
        last = max(last, this_year + years_ahead)
    return last if last < this_year + _YEARS_WITHOUT_DATES else this_year


def last_year_after(low: float, high: float) -> int:
    """For later files: halfway from the last training day to a century after the first."""
    first, last = (1970 + int(day // 365.2425) for day in (low, high))
    halfway = max((last + first + 100) // 2, datetime.date.today().year)
    return max(min(halfway, first + 99), last)
