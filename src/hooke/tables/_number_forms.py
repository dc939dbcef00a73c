"""The grammar of a quantity: where the digits are in a shape, and what stands around them."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from hooke.tables._shapes import LONGEST_SHAPE

MINUSES = "-−–—"
_CACHED_SHAPES = 4096

_EXPONENT = r"([eE][+-]?\d+)?"
_WITH_MARK = {
    ".": re.compile(rf"((\d+|[1-9]\d{{0,2}}(,\d{{2,3}})*,\d{{3}})(\.\d*)?|\.\d+){_EXPONENT}"),
    ",": re.compile(rf"((\d+|[1-9]\d{{0,2}}(\.\d{{3}})+)(,\d*)?|,\d+){_EXPONENT}"),
}
_QUANTITY = re.compile(
    rf"(?P<before>\D*?)"
    rf"(?P<digits>((?<![^\W\d])[.,])?\d([\d.,]|[ '’](?=\d{{3}}(?!\d)))*{_EXPONENT})"
    rf"(?P<after>.*)",
    re.ASCII | re.DOTALL,
)
_UNIT = re.compile(r"([^\W\d_]|[°‰/·^'\"′.\s]|(?<=[^\W\d_]|\^)\d|(?<=[^\W\d]/)\d+){1,16}")

_SIGN_OF = {"usd": "$", "us$": "$", "eur": "€", "euro": "€", "gbp": "£", "jpy": "¥", "inr": "₹"}
_SIGN_OF |= {"rub": "₽", "руб": "₽", "rs": "₹"}
_CURRENCY_WORDS = frozenset(
    "aed ars aud bdt brl cad chf clp cny cop czk dkk egp fr hkd huf idr ils kes kr krw ksh kč mxn "  # noqa: SIM905
    "myr ngn nok nzd php pkr pln rm rmb ron rp sar sek sfr sgd thb try twd uah vnd zar zł".split()
)
_UNITS_WRITTEN_FIRST = frozenset(["kg", "km", "cm", "mm", "ml", "mg", "lb", "kw", "kwh", "hp"])
_POWERS = {"k": 3, "m": 6, "b": 9, "t": 12, "mn": 6, "mln": 6, "mio": 6, "bn": 9, "bln": 9}
_POWERS |= {"mrd": 9, "tn": 12, "thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_POWERS |= {"lakh": 5, "lac": 5, "crore": 7, "cr": 7, "тыс": 3, "млн": 6, "млрд": 9, "万": 4}


class NumberForm(NamedTuple):
    digits: dict[str, tuple[int, ...]]
    """For each decimal mark that it can be read with, the positions of the number's characters."""
    is_negative: bool
    power: int
    """Of ten, by which it is always multiplied: −2 for a percentage."""
    unit: str
    """Everything else that stands beside it, such as "$" or "km/h"."""
    magnitude: tuple[int, str] | None
    """The unit read as a power of ten and a remaining unit, as "$M" can be."""
    likely_unit: str
    """Which of the two it has, if the column does not show."""
    is_code: bool
    """Whether a word comes first, as in "Room 12", so that it is probably no quantity."""


def is_currency(word: str) -> bool:
    """A sign, with up to three letters before it as in R$, or one of the usual abbreviations."""
    has_sign = bool(re.fullmatch(r"[a-z]{0,3}.", word)) and _is_currency_sign(word[-1])
    return has_sign or word in _CURRENCY_WORDS


def _is_currency_sign(character: str) -> bool:
    return unicodedata.category(character) == "Sc"


def _unit_word(word: str) -> str:
    word = word.lower().rstrip(".")
    word = word.removesuffix("s") if len(word) > 2 and word[-2].isalpha() else word
    return _SIGN_OF.get(word, word)


@lru_cache(_CACHED_SHAPES)
def number_form(shape: str) -> NumberForm | None:
    found = len(shape) <= LONGEST_SHAPE and _QUANTITY.fullmatch(shape)
    if not found or not (digits := _digit_positions(found["digits"], found.start("digits"))):
        return None
    before, after = found["before"].strip().lstrip("'"), found["after"].strip()
    if found["digits"][-1] in ".,":  # "12,-" is twelve and no cents
        after = after.lstrip(MINUSES)
    before, after, is_negative = _without_sign(before, after)
    power = -2 if "%" in (before, after) else 0
    before, after = (part.strip() if part != "%" else "" for part in (before, after))
    spaced = "".join(f" {c} " if _is_currency_sign(c) else c for c in after)
    if (rest := "".join(c for c in after if not _is_currency_sign(c))) and not _UNIT.fullmatch(
        rest
    ):
        return None
    first, words = _unit_word(before), [_unit_word(word) for word in spaced.split()]
    is_money = is_currency(first) or before == "R"
    is_code = bool(before) and not is_money and first not in _UNITS_WRITTEN_FIRST
    unit = likely_unit = " ".join([first, *words]).strip()
    magnitude = None
    if words and words[0] in _POWERS:
        magnitude = _POWERS[words[0]], " ".join([first, *words[1:]]).strip()
        # A lone "5m" or "300 K" is more often metres or kelvins.
        is_apart = found["after"].startswith(" ")
        if len(after) > 1 or is_money or (after in "kKMB" and not is_apart) or after == "万":
            likely_unit = magnitude[1]
    return NumberForm(digits, is_negative, power, unit, magnitude, likely_unit, is_code)


def _digit_positions(text: str, start: int) -> dict[str, tuple[int, ...]]:
    bare = re.sub("[ '’]", "", text)
    return {
        mark: tuple(start + k for k, c in enumerate(text) if c not in f" '’{thousands}")
        for mark, thousands in (".,", ",.")
        if _WITH_MARK[mark].fullmatch(bare)
    }


def _without_sign(before: str, after: str) -> tuple[str, str, bool]:
    """Accountants write −5 as (5), 5- or 5 CR."""
    if "(" in before and ")" in after:
        return before.replace("(", "").strip(), after.replace(")", "").strip(), True
    is_hyphen = before[:-1].isalpha() and not is_currency(_unit_word(before[:-1]))
    if (unsigned := before.strip(MINUSES)) != before:
        return unsigned.strip(), after, not is_hyphen and len(before) - len(unsigned) == 1
    if after in ("CR", "DR"):
        return before, "", after == "CR"
    if after and after[0] in MINUSES and not after[1:2].isalnum():
        return before, after[1:].strip(), True
    return before.strip("+ "), after, False


def accounting_zero(shape: str) -> bool:
    """Whether it is a dash beside a currency sign, which is how accounts write zero."""
    rest = shape.translate(dict.fromkeys(map(ord, MINUSES))).strip()
    return len(rest) < len(shape.strip()) and is_currency(_unit_word(rest))


_SECONDS = {"d": 86400, "day": 86400, "h": 3600, "hr": 3600, "hour": 3600, "m": 60, "min": 60}
_SECONDS |= {"minute": 60, "s": 1, "sec": 1, "second": 1, "w": 604800, "week": 604800}
_AMOUNT = r"\d+(?:[.,]\d+)?"
_TERM = re.compile(rf"({_AMOUNT})\s*([a-z]+)", re.ASCII | re.IGNORECASE)
_TERMS = re.compile(rf"\s*-?(PT?)?({_AMOUNT}\s*[a-z]+[.,]?\s*)+", re.ASCII | re.IGNORECASE)
_CLOCK = re.compile(
    r"\s*(?:(?P<days>-?\d+) ?(?:days?,?|d) \+?)?(?P<minus>-)?(?P<first>\d+)"
    r"(?::(?P<second>\d\d(?:[.,]\d+)?)(?::(?P<third>\d\d(?:[.,]\d+)?))?)?"
    r"\s*(?P<half>[ap]\.?m\.?)?\s*",
    re.ASCII | re.IGNORECASE,
)


class DurationForm(NamedTuple):
    """A duration or a time of day, as a sum of terms."""

    terms: list[tuple[range, int]]
    """The position of each number, and how many seconds one of it is."""
    is_negative: bool
    is_short_clock: bool = False
    """Whether it is like 12:30, which may be hours and minutes, or minutes and seconds."""
    half_day: int | None = None
    """0 for a.m. and 1 for p.m."""


@lru_cache(_CACHED_SHAPES)
def duration_form(shape: str) -> DurationForm | None:
    if len(shape) > LONGEST_SHAPE:
        return None
    if (clock := _CLOCK.fullmatch(shape)) and (clock["second"] or clock["half"]):
        sizes = {"days": 86400, "first": 3600, "second": 60, "third": 1}
        terms = [(range(*clock.span(name)), size) for name, size in sizes.items() if clock[name]]
        half = "ap".index(clock["half"][0].lower()) if clock["half"] else None
        is_short = not (clock["third"] or clock["half"] or clock["days"])
        return DurationForm(terms, bool(clock["minus"]), is_short, half)
    if not _TERMS.fullmatch(shape):
        return None
    terms = []
    for term in _TERM.finditer(shape):
        word = _unit_word(term[2]).replace("dt", "d")  # ISO 8601 writes P1DT2H
        if word not in _SECONDS:
            return None
        terms.append((range(*term.span(1)), _SECONDS[word]))
    return DurationForm(terms, "-" in shape)
