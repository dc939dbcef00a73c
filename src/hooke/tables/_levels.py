"""Which spellings in a column of text are one level, and reading later cells as those levels."""

import re
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from hooke._common import Floats, Indices
from hooke.tables._cells import Text
from hooke.tables._column import UNSEEN, Column
from hooke.tables._evidence import Signals, explained_share
from hooke.tables._labels import MISSING, fold_label, tidy


class Levels(NamedTuple):
    names: list[str]
    """The commonest spelling of each level, in alphabetical order."""
    of_spelling: Indices
    """Each spelling's level, or −1 if it marks a missing value."""
    merged: tuple[str, str] | None
    """A spelling that joined a level although it differs by more than spacing, and that level."""


def find_levels(text: Text, missing: Collection[str], signals: Signals) -> Levels:
    """Spellings that fold alike are one level, unless their rows differ in the `signals`."""
    if text.is_exact:
        return _ordered([None if s in missing else s for s in text.spellings], None)
    tidied = list(map(tidy, text.spellings))
    alike: dict[str, list[int]] = defaultdict(list)
    for k, spelling in enumerate(tidied):
        alike[fold_label(spelling)].append(k)
    for key in _markers(alike, tidied) | set(map(fold_label, missing)):
        alike.pop(key, None)
    variants = {
        key: members
        for key, members in alike.items()
        if len(members) > 1 and len({tidied[k] for k in members}) > 1
    }
    # If they were all one, the column would say nothing; so they were meant to differ.
    apart = set(variants) if len(alike) == 1 else _shown_to_differ(text, tidied, variants, signals)
    names: list[str | None] = [None] * len(tidied)
    merged = None
    for key, members in alike.items():
        name = tidied[members[0]]
        if key in variants and key not in apart:
            ranked = sorted(members, key=lambda k: (-text.counts[k], tidied[k]))
            name = tidied[ranked[0]]
            merged = merged or (next(tidied[k] for k in ranked if tidied[k] != name), name)
        for k in members:
            names[k] = tidied[k] if key in apart else name
    return _ordered(names, merged)


def _ordered(names: list[str | None], merged: tuple[str, str] | None) -> Levels:
    ordered = sorted({name for name in names if name is not None}, key=lambda n: (n.lower(), n))
    position: dict[str | None, int] = {name: k for k, name in enumerate(ordered)}
    return Levels(ordered, np.array([position.get(name, -1) for name in names], int), merged)


def _markers(keys: Collection[str], spellings: list[str]) -> set[str]:
    """The markers of a missing value, but for those that are levels like the others."""
    markers = {key for key in MISSING if key in keys}
    if "+" in keys:
        markers -= {"-", "--", "–"}
    # Among codes such as EU and AS, with empty cells for missing values, NA is North America.
    codes = (s for s in spellings if s)
    if {"", "na"} <= markers and len(keys) > 3 and all(re.fullmatch("[A-Z]{2}", s) for s in codes):
        markers.remove("na")
    return markers


def _shown_to_differ(
    text: Text,
    tidied: list[str],
    variants: dict[str, list[int]],
    find_signals: Signals,
) -> set[str]:
    if not variants or (signals := find_signals()) is None:
        return set()
    order = np.argsort(text.codes, kind="stable")
    starts = np.searchsorted(text.codes[order], np.arange(len(tidied) + 1))
    variant = Text.of(tidied).codes
    shares = {}
    for key, members in variants.items():
        rows = np.concatenate([order[starts[k] : starts[k + 1]] for k in members])
        groups = np.unique(variant[text.codes[rows]], return_inverse=True)[1]
        if (share := explained_share(groups, signals[rows])) is not None:
            shares[key] = share
    apart = {key for key, share in shares.items() if share > 0}
    # Where case matters for most of them, as with letters of the alphabet, it does for all.
    return set(variants) if len(apart) > max(len(shares) / 2, 1) else apart


def read_levels(text: Text, column: Column) -> Floats:
    """Each row's level; NaN for a missing value and `UNSEEN` for a new level."""
    known = column.level_of
    levels = [known[s] if s in known else _other_level(s, column) for s in text.spellings]
    return np.array([*levels, np.nan])[text.codes]


def _other_level(spelling: str, column: Column) -> float:
    key = fold_label(spelling)
    if key in map(fold_label, column.missing):
        return np.nan
    if (level := column.level_index.find(spelling)) is not None:
        return level
    return np.nan if key in MISSING else UNSEEN
