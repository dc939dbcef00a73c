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
_TRAILING_MARK = re.compile(r"(?<=[^\W\d_])[.,;。]$")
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


def fold_label(text: str) -> str:
    """Also without a full stop, comma or semicolon that was typed after a word."""
    text = fold(text)
    return text if text in MISSING else _TRAILING_MARK.sub("", text)


class LabelIndex:
    """Finds a label as it is written, or else tidied, or else folded if only one label fits."""

    def __init__(self, positions: Mapping[str, int]) -> None:
        self._positions = positions

    @lazy
    def _folded(self) -> dict[str, set[int]]:
        folded: dict[str, set[int]] = {}
        for text, position in self._positions.items():
            folded.setdefault(fold(text), set()).add(position)
        # "east" finds a label "east." too, unless it has one of its own.
        return {fold_label(key): found for key, found in folded.items()} | folded

    def find(self, text: str) -> int | None:
        position = self._positions.get(text, self._positions.get(tidy(text)))
        if position is not None:
            return position
        found = self._folded.get(fold(text)) or self._folded.get(fold_label(text)) or set()
        return min(found) if len(found) == 1 else None


def fold_name(name: str) -> str:
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name)).casefold()


def spaced_name(name: str) -> str:
    """With "orderDate" as "order Date", so that its words can be searched."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name.strip())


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
