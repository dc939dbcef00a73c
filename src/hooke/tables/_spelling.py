"""How numbers, dates and labels are written as text."""

import re
from collections.abc import Iterable

import polars as pl

from hooke._common import Floats

MISSING = [
    *("", "na", "n/a", "n.a.", "nan", "nat", "null", "<na>", "missing", "\\n", "?", ".", ".."),
    *("...", "-", "--", "–", "—", "#n/a", "#na", "#div/0!", "#value!", "#num!", "#ref!", "#null!"),
    *("#name?", "н/д", "нет данных", "#н/д", "#дел/0!", "#знач!"),
]
NO_VALUE = [*MISSING, "none", "nil"]
"""Gaps among numbers and dates. In a category, "none" is a level."""

_EXPONENT = r"(e[+-]?\d+)?"
_NUMBER = {
    ".": rf"^[+-]?((\d+|[1-9]\d{{0,2}}(,\d{{2,3}})*,\d{{3}})(\.\d*)?|\.\d+){_EXPONENT}$",
    ",": rf"^[+-]?((\d+|[1-9]\d{{0,2}}(\.\d{{3}})+)(,\d*)?|,\d+){_EXPONENT}$",
}
_EITHER_MARK = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_WORDS = {"true": "1", "false": "0", "истина": "1", "ложь": "0"}

_NAMED_MONTHS = [
    *("%d %B %Y", "%d-%B-%y", "%d-%B-%Y", "%d %B %y", "%B %d %Y", "%d/%B/%Y", "%d%B%Y"),
    *("%A %B %d %Y", "%A %d %B %Y"),
]
_YEAR_FIRST = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d"]
_TIMES = ["", " %H:%M:%S%.f", " %H:%M", " %I:%M:%S %p", " %I:%M %p", " %H:%M:%S%.f%#z"]
_RUSSIAN_MONTHS = "янв фев мар апр ма[йя] июн июл авг сен окт ноя дек".split()  # noqa: SIM905
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_DATE_SHAPE = r"\d[-/.]\d{1,2}[-/.]\d|^\d{4}-\d\d$|\d\d.*\p{L}{3}|\p{L}{3}.*\d\d"
_MICROSECONDS_A_DAY = 86_400e6


def fold(text: pl.Series) -> pl.Series:
    """Text without the differences of case and spacing that people do not mean."""
    spaced = text.str.normalize("NFKC").str.replace_all(r"\s+", " ")
    return spaced.str.strip_chars().str.to_lowercase()


def fold_name(name: str) -> str:
    return re.sub(r"[\s_]+", "", name).casefold()


def distinct_values(text: pl.Series) -> pl.Series:
    """The folded values, without gaps."""
    values = fold(text.drop_nulls().unique(maintain_order=True))
    return values.filter(~values.is_in(NO_VALUE))


def is_missing(text: pl.Series) -> pl.Series:
    return fold(text).is_in(NO_VALUE).fill_null(True)


def labels(cells: pl.Series) -> pl.Series:
    """Cells as category levels: folded, with 1.0 and 1 alike, and null for a gap."""
    text = cells.cast(pl.String)
    spellings = text.drop_nulls().unique()
    levels = fold(spellings).str.replace(r"^(-?\d+)[.,]0+$", "$1")
    gaps = [gap for gap in MISSING if gap != "-" or "+" not in levels]
    levels = levels.set(levels.is_in(gaps), None)
    return text.replace_strict(spellings, levels, default=None, return_dtype=pl.String)


def _bare_numbers(text: pl.Series) -> pl.Series:
    """Without currency signs and spaces, and with the sign in front."""
    bare = fold(text).str.replace_all(r"\p{Sc}|%$|руб\.?$|^'|\b(usd|eur|gbp|rub|chf)\b", "")
    bare = bare.str.replace_all(r"[ '’](\d{3})\b", "$1").str.replace(r"[−–]", "-")
    bare = bare.str.strip_chars().str.replace(r"^\((.*)\)$|^([\d.,]+)-$", "-$1$2")
    return bare.str.replace(r"^([+-]) +", "$1").str.strip_chars().replace(_WORDS)


def decimal_marks(text: pl.Series) -> set[str]:
    """The decimal marks that some cell can only be read with."""
    text = text.drop_nulls()
    if text.str.contains(r"^-?\d*\.(\d{1,2}|\d{4,})$").any() and not text.str.contains(",").any():
        return {"."}
    bare = _bare_numbers(text.filter(text.str.contains(r"\d[.,]|[.,]\d")))
    point, comma = (bare.str.contains(_NUMBER[mark]) for mark in ".,")
    found = {".": (point & ~comma).any(), ",": (comma & ~point).any()}
    return {mark for mark, is_used in found.items() if is_used}


def either_mark_example(text: pl.Series) -> str | None:
    """A cell such as 1,234 whose value depends on the decimal mark."""
    text = text.filter(text.str.contains(r"\d[.,]\d{3}"))
    return next(iter(text.filter(_bare_numbers(text).str.contains(_EITHER_MARK))), None)


def read_numbers(text: pl.Series, decimal: str) -> Floats:
    """NaN where a cell is no number. `decimal` settles the cells that can be read both ways."""
    plain = text.cast(pl.Float64, strict=False)
    odd = plain.is_null() if decimal == "." else plain.is_null() | text.str.contains(r"\.")
    odd = (odd & text.is_not_null()).arg_true()
    if len(odd):
        bare = _bare_numbers(text[odd])
        values = pl.Series([None] * len(odd), dtype=pl.Float64)
        for mark in (decimal, ",."[decimal == ","]):
            digits = bare.str.replace_all(",."[mark == ","], "", literal=True).str.replace(",", ".")
            usable = values.is_null() & bare.str.contains(_NUMBER[mark])
            values = digits.cast(pl.Float64, strict=False).zip_with(usable, values)
        percent = text[odd].str.contains(r"%\s*$")
        plain = plain.scatter(odd, (values / 100).zip_with(percent, values))
    return plain.to_numpy()


def days(dates: pl.Series) -> Floats:
    """Days since 1970."""
    return (dates.cast(pl.Datetime("us")).dt.epoch("us") / _MICROSECONDS_A_DAY).to_numpy()


def read_dates(text: pl.Series, order: str) -> Floats:
    """Days since 1970, NaN where a cell is no date. `order` is "dmy" or "mdy"."""
    spellings = text.drop_nulls().unique()
    spellings = spellings.filter(spellings.str.contains(_DATE_SHAPE))
    bare = fold(spellings).str.replace_all(r",|\s?г\.?$| utc$", " ")
    for russian, month in zip(_RUSSIAN_MONTHS, _MONTHS, strict=True):
        bare = bare.str.replace(rf"{russian}[а-я]*\.?", month)
    bare = bare.str.replace(r"(\d)t(\d)", "$1 $2").str.replace(r"(\d)(st|nd|rd|th)\b", "$1")
    bare = fold(bare.str.replace(r"^(\d{4}-\d\d)$", "$1-01").str.replace(r"(\d)z$", "$1"))
    bare = bare.str.replace(r"^([a-z]{3,9})[ -](\d{4})$", "1 $1 $2")
    found = pl.Series([None] * len(bare), dtype=pl.Datetime("us"))
    for pattern in _date_patterns(order, has_time=bool(bare.str.contains(":").any())):
        if not len(left := found.is_null().arg_true()):
            break
        parsed = bare[left].str.to_datetime(pattern, time_unit="us", strict=False)
        parsed = parsed.dt.replace_time_zone(None)
        # %Y also matches a year of two digits, which a later pattern reads properly.
        is_real = (parsed.dt.year() >= 1000).fill_null(False)
        found = found.scatter(left.filter(is_real), parsed.filter(is_real))
    values = pl.Series(days(found), dtype=pl.Float64)
    return text.replace_strict(spellings, values, default=None, return_dtype=pl.Float64).to_numpy()


def _date_patterns(order: str, has_time: bool) -> Iterable[str]:
    first, second = ("%d", "%m") if order == "dmy" else ("%m", "%d")
    year_last = [mark.join((first, second, year)) for mark in "/.-" for year in ("%Y", "%y")]
    for date in (*_YEAR_FIRST, *year_last, *_NAMED_MONTHS):
        yield from (date + time for time in (_TIMES if has_time else _TIMES[:1]))
