"""Month names, in the languages that Babel knows."""

import unicodedata
from collections.abc import Collection, Iterator
from functools import cache

_ENGLISH = "january february march april may june july august september october november december"
_COMMON = ("en", "de", "fr", "es", "it", "pt", "nl", "ru")
_SHORTEST = 3
"""Letters in an abbreviation."""
_ENOUGH_NAMES = 3
"""With fewer distinct words, a column is not worth a search of every language."""
_MOST_NAMES = 48


def _plain(word: str) -> str:
    letters = unicodedata.normalize("NFD", word.casefold().replace("ı", "i"))
    return "".join(c for c in letters if not unicodedata.combining(c) and c != ".")


def _names(language: str) -> list[tuple[int, str]]:
    if language == "en":
        return list(enumerate(_ENGLISH.split(), 1))
    from babel import Locale

    names = [
        (month, name.split()[-1].split("’")[-1])  # Catalan has "de gener" and "d’abril"
        for widths in Locale.parse(language).months.values()
        for width in ("wide", "abbreviated")
        for month, name in widths[width].items()
    ]
    return names + [(3, "Mrz")] * (language == "de")  # as Windows writes it


@cache
def _months(language: str) -> dict[str, int]:
    """Every name, and every beginning of a name that fits only one month."""
    names = [(month, _plain(name)) for month, name in _names(language)]
    fitting: dict[str, set[int]] = {}
    for month, name in names:
        for length in range(_SHORTEST, len(name)):
            fitting.setdefault(name[:length], set()).add(month)
    starts = {start: months.pop() for start, months in fitting.items() if len(months) == 1}
    return starts | {name: month for month, name in names}


def month_number(word: str, language: str | None, or_common: bool) -> int | None:
    """In `language`; with `or_common`, failing that in the first common language that has it."""
    languages = [language or "en", *(_COMMON if or_common else ())]
    return next(filter(None, (_months(own).get(_plain(word)) for own in languages)), None)


def _languages(is_thorough: bool) -> Iterator[str]:
    yield from _COMMON
    if is_thorough:
        from babel.core import get_global
        from babel.localedata import exists

        territories = get_global("territory_languages").values()
        official = {n for used in territories for n, use in used.items() if use["official_status"]}
        yield from filter(exists, sorted(official, key=lambda name: (len(name), name)))


def find_language(cells: Collection[tuple[str, ...]]) -> str | None:
    """The first language with a month's name in most `cells`, each of which is a few words."""
    n_words = len({word.lower() for words in cells for word in words if len(word) >= _SHORTEST})
    best, most = None, 0
    for language in _languages(is_thorough=_ENOUGH_NAMES <= n_words <= _MOST_NAMES):
        count = sum(any(month_number(w, language, False) for w in words) for words in cells)
        if count > most:
            best, most = language, count
        if count == len(cells):
            break
    return best
