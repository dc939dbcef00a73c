"""What the training rows say about each parsed column: its range or levels, or why it is no use."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from hooke._common import Floats
from hooke.tables._cells import Dates, Numbers, Text
from hooke.tables._column import PERIODS, Column, Spelling
from hooke.tables._dates import last_year_after
from hooke.tables._evidence import Signals, explained_share, target_signals
from hooke.tables._kinds import overrule
from hooke.tables._labels import MISSING
from hooke.tables._levels import find_levels
from hooke.tables._parsing import Parsed, values_of

MAX_LEVELS = 200_000
"""Beyond so many, the rarest levels share one indicator."""
LOOKUP_ABOVE = 32
ID, COUNTER, FREE_TEXT = "an ID", "a row counter", "an ID or free text: few of its values repeat"
_FEWEST_FOR_AN_ID = 20

_ID_NAME = re.compile(
    r"(?i:(^|[\s_.])(id|uid|key|номер)\.?$|[\s_.](no|nr)\.?$|^(unnamed|#|№|id[\s_.]|__index_level)"
    r"|^row([\s_.]?(name|number|num|index)s?)?$|^(index|idx|level_0|)$)|[a-z]I[dD]$"
)
_COUNTER_NAME = re.compile(
    r"(?i)(^|[\s_.])(n|no|nr|num|number|row|line|obs|observation|case|record|sample|serial|seq"
    r"|counter|order)\.?$"
)
_QUANTITY_NAME = re.compile(
    r"(?i)time|date|day|week|month|quarter|year|hour|minute|period|step|trend|dose|^(t|age)$"
)
_COUNTER_BINS = 8
_CLEAR_SHARE = 0.5
"""How much of the target a counter must explain to be kept, if its name says nothing."""


def describe_table(
    parsed: Mapping[str, Parsed],
    given: Mapping[str, Spelling],
    keep_constants: bool,
    target: Floats | None,
    is_classification: bool,
) -> tuple[list[Column], list[str]]:
    """The columns, and notes on those that were left out or changed."""
    columns: dict[str, Column] = {}
    values: dict[str, Floats] = {}
    for name, (column, cells, *_) in parsed.items():
        if column.kind in ("number", "date"):
            assert isinstance(cells, Numbers | Dates)
            values[name] = values_of(cells, column)
            is_forced = given[name].kind is not None
            column = _describe_values(column, values[name], keep_constants, is_forced)
        columns[name] = column

    @cache
    def signals() -> Floats | None:
        numbers = [own for name, own in values.items() if columns[name].kind != "ignored"]
        return None if target is None else target_signals(target, is_classification, numbers)

    notes = []
    for name, column in list(columns.items()):
        if column.kind == "category":
            text = parsed[name].cells.text()
            columns[name], own = _describe_category(column, text, given[name].kind, signals)
            notes += own
    counters = [name for name, column in columns.items() if column.reason == COUNTER]
    # With nothing else to go on, evenly spaced numbers are the input that was meant.
    is_all = all(column.kind == "ignored" for column in columns.values())
    for name in counters:
        if is_all or _predicts(name, values[name], signals):
            columns[name] = _describe_values(parsed[name].column, values[name], True, True)
            if not is_all and not _QUANTITY_NAME.search(name):
                notes.append(
                    f"Column {name!r} looks like a row counter, but it predicts the target, so it "
                    "is kept. If the rows were sorted by the target, drop it."
                )
    return list(columns.values()), _ignored_notes(columns, parsed) + notes


def _ignored(column: Column, reason: str) -> Column:
    return Column(column.name, "ignored", reason)


def _describe_values(
    column: Column, values: Floats, keep_constant: bool, is_forced: bool
) -> Column:
    is_missing = np.isnan(values)
    if is_missing.all():
        return _ignored(column, "empty")
    filled = values[np.isfinite(values)]
    low, high = (float(filled.min()), float(filled.max())) if len(filled) else (0.0, 0.0)
    if low == high and len(filled) == len(values) and not (keep_constant or is_forced):
        return _ignored(column, "constant")
    if column.kind == "number" and not is_forced and (why := _counter(column.name, filled)):
        return _ignored(column, why)
    column = replace(column, has_missing=bool(is_missing.any()), low=low, high=high)
    if column.kind == "number":
        return column
    return replace(column, cycles=_cycles(filled), last_year=last_year_after(low, high))


def _counter(name: str, values: Floats) -> str | None:
    if len(values) < _FEWEST_FOR_AN_ID or (values[:50] % 1).any():
        return None
    if np.ptp(values) < 0.5 * len(values) or (values % 1).any():
        return None
    n_distinct = len(np.unique(values))
    if _ID_NAME.search(name) and n_distinct > 0.9 * len(values):
        is_quantity = _QUANTITY_NAME.search(name) and re.search(r"(?i)(no|nr)\.?$", name)
        if not is_quantity:  # "week no" counts weeks
            return ID
    is_years = values.min() >= 1500 and values.max() <= 2200
    # Measurements this dense would repeat; a counter stays dense after a split or a shuffle.
    is_dense = n_distinct >= 0.98 * len(values) and n_distinct > 0.6 * (np.ptp(values) + 1)
    return COUNTER if is_dense and not is_years else None


def _predicts(name: str, values: Floats, find_signals: Signals) -> bool:
    """Whether a column that counts up is a dose or a time, and not the rows' accidental order."""
    is_quantity = bool(_QUANTITY_NAME.search(name))
    if (_COUNTER_NAME.search(name) and not is_quantity) or (signals := find_signals()) is None:
        return False
    known = np.isfinite(values)
    ranks = np.argsort(np.argsort(values[known]))
    shares = [
        explained_share(ranks * n_bins // len(ranks), signals[known]) or 0.0
        for n_bins in (2, _COUNTER_BINS)
    ]
    return max(shares) > (0 if is_quantity else _CLEAR_SHARE)


def _cycles(days: Floats) -> tuple[str, ...]:
    """The periods that the dates cover twice over, at more than two points of each."""
    distinct = np.unique(days)
    months = distinct.astype(np.int64).astype("datetime64[D]").astype("datetime64[M]")
    is_monthly = len(np.unique(months)) == len(distinct)
    return tuple(
        name
        for name, period in PERIODS.items()
        if np.ptp(days) >= 2 * period
        and len(np.unique(np.floor(distinct / period % 1 * 24))) > 2
        and (name == "year" or not is_monthly)
    )


def _is_free_text(text: Text) -> bool:
    if len(text.spellings) <= 10:
        return False
    counts = text.counts[[spelling.strip().lower() not in MISSING for spelling in text.spellings]]
    return len(counts) > max(10, 0.7 * counts.sum()) and counts.max() < 0.1 * counts.sum()


def _describe_category(
    column: Column, text: Text, kind: str | None, signals: Signals
) -> tuple[Column, list[str]]:
    if kind is None and _is_free_text(text):
        return _ignored(column, FREE_TEXT), []
    names, of_spelling, merged = find_levels(text, column.missing, signals)
    sizes = np.bincount(of_spelling + 1, text.counts, len(names) + 1)[1:]
    has_missing = bool(sizes.sum() < len(text))
    if not names or (len(names) + has_missing < 2 and kind is None):
        return _ignored(column, "constant" if names else "empty"), []
    is_common = np.zeros(len(names), bool)
    is_common[np.argsort(-sizes, kind="stable")[:MAX_LEVELS]] = True
    position = np.where(is_common, np.cumsum(is_common) - 1, is_common.sum()).tolist()
    spelled = zip(text.spellings, of_spelling.tolist(), strict=True)
    aliases = sorted((s, position[k]) for s, k in spelled if k >= 0 and s != names[k])
    column = replace(
        column,
        has_missing=has_missing,
        levels=tuple(names[k] for k in np.flatnonzero(is_common).tolist()),
        rare_levels=tuple(names[k] for k in np.flatnonzero(~is_common).tolist()),
        aliases=tuple(alias for alias, _ in aliases),
        alias_levels=tuple(level for _, level in aliases),
        is_lookup=len(names) > LOOKUP_ABOVE,
    )
    return column, [merge_note(column.name, merged)] if merged else []


def merge_note(name: str, merged: tuple[str, str]) -> str:
    return (
        f"In column {name!r}, spellings such as {merged[0][:40]!r} and {merged[1][:40]!r} are "
        f"taken as one, as nothing shows that they differ; {overrule(name, 'exact')} keeps them "
        "apart."
    )


def _ignored_notes(columns: Mapping[str, Column], parsed: Mapping[str, Parsed]) -> list[str]:
    return [
        f"Column {name!r} is ignored: it looks like {column.reason}. To use it, give its type: "
        f"{overrule(name, parsed[name].column.kind)}."
        for name, column in columns.items()
        if column.reason in (ID, COUNTER, FREE_TEXT)
    ]


def idle_notes(columns: Sequence[Column]) -> list[str]:
    """On the constant and the empty columns. Nothing is lost with them, so these need no alarm."""
    notes = []
    for reason, remedy in (("constant", " Giving a column's type keeps it."), ("empty", "")):
        if names := [repr(column.name) for column in columns if column.reason == reason]:
            notes.append(f"Ignored, being {reason}: {', '.join(names)}.{remedy}")
    return notes
