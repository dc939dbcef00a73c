"""When two pieces of text are the same label, the same column name, or a missing value."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

from hooke._common import lazy

MISSING = frozenset(
    [
        *("", "na", "n/a", "n.a.", "nan", "nat", "null", "<na>", "missing", "\\n", "?", ".", ".."),
        *("...", "-", "--", "–", "—", "#n/a", "#na", "#div/0!", "#value!", "#num!", "#ref!"),
        *("#null!", "#name?", "н/д", "нет данных", "#н/д", "#дел/0!", "#знач!"),
    ]
)
"""The usual markers of a missing value, folded."""
NO_VALUE = MISSING | {"none", "nil"}
"""Missing among numbers and dates. In a category, "none" is a level."""
TRUTH = {"true": "1", "false": "0", "истина": "1", "ложь": "0"}

_ZERO_FRACTION = re.compile(r"(-?\d+)[.,]0+")
_PADDED_NUMBER = re.compile(r"(-?)0*(\d+(?:\.\d*[1-9])?)0*")
_PADDED_DATE = re.compile(r"(\d{4}-\d\d-\d\d)(?:[ t]00:00:00|(.*:\d\d))(?:\.0+)?")


def tidy(text: str) -> str:
    """Without differences that never carry meaning: spacing, Unicode forms, and 7.0 for 7."""
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    whole = text.endswith("0") and _ZERO_FRACTION.fullmatch(text)
    return whole[1] if whole else text


def fold(text: str) -> str:
    """Also without those that seldom do: case, zeros that pad a number, and TRUE for 1."""
    text = tidy(text).lower()
    if text.startswith(("0", "-0")) or text.endswith("0"):
        if number := _PADDED_NUMBER.fullmatch(text):
            return number[1] + number[2]
        if date := _PADDED_DATE.fullmatch(text):
            return date[1] + (date[2] or "")
    return TRUTH.get(text, text)


class LabelIndex:
    """Finds a label as it is written, or else tidied, or else folded if only one label fits."""

    def __init__(self, positions: Mapping[str, int]) -> None:
        self._positions = positions

    @lazy
    def _folded(self) -> dict[str, int | None]:
        folded: dict[str, int | None] = {}
        for text, position in self._positions.items():
            key = fold(text)
            folded[key] = position if folded.get(key, position) == position else None
        return folded

    def find(self, text: str) -> int | None:
        position = self._positions.get(text)
        if position is None:
            position = self._positions.get(tidy(text))
        return self._folded.get(fold(text)) if position is None else position


def fold_name(name: str) -> str:
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name)).casefold()


def match_column(name: str, names: Sequence[str]) -> str | None:
    """The column called `name`, or else the only one that differs by case and spacing alone."""
    if name in names:
        return name
    key = fold_name(name)
    matches = [other for other in names if fold_name(other) == key]
    return matches[0] if len(matches) == 1 else None


def find_column(name: str, names: Sequence[str]) -> str:
    """As `match_column`, with an error that suggests names."""
    if (match := match_column(name, names)) is not None:
        return match
    from difflib import get_close_matches

    keys = get_close_matches(fold_name(name), set(map(fold_name, names)), 3, 0.5)
    close = [other for key in keys for other in names if fold_name(other) == key]
    listed = ", ".join(repr(other[:60]) for other in close or names[:12])
    more = ", …" if not close and len(names) > 12 else ""
    listed = listed or "none"
    hint = f"Nearest: {listed}" if close else f"The columns are {listed}{more}"
    raise ValueError(f"There is no column {name!r}. {hint}.")


def find_columns(texts: Iterable[str], names: Sequence[str]) -> list[str]:
    """Commas separate names, unless a column has the whole text as its name."""
    return [
        find_column(part, names)
        for text in texts
        for part in (text.split(",") if match_column(text, names) is None else [text])
    ]
