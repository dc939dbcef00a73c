"""Reading text as quantities. Each cell's value depends on that cell and the `Column` alone."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from hooke._common import Floats, Mask
from hooke.tables._cells import Text
from hooke.tables._column import Column
from hooke.tables._labels import NO_VALUE, TRUTH
from hooke.tables._number_forms import (
    MINUSES,
    DurationForm,
    NumberForm,
    accounting_zero,
    duration_form,
    is_currency,
    number_form,
)
from hooke.tables._shapes import Group

HOURS_FIRST, MINUTES_FIRST, ANY_UNIT = "h:mm", "m:ss", "*"
"""Values of `Column.unit`: durations in seconds, by what 12:30 means, and whatever stands there."""
_WORDS = {word: float(value) for word, value in TRUTH.items()}
_WORDS |= {s + word: float(s + word) for s in ("", "+", "-") for word in ("inf", "infinity")}
_MOST_UNITS = 8


class Clues(NamedTuple):
    """What some cells show about a choice of spelling, such as the decimal mark."""

    shown: frozenset[str] = frozenset()
    """The choices that some cell can only be read with."""
    doubtful: str | None = None
    """A cell whose value depends on the choice."""

    def __or__(self, other: Clues) -> Clues:
        examples = [cell for cell in (self.doubtful, other.doubtful) if cell]
        # A comma is the more doubtful mark: it has no default.
        return Clues(self.shown | other.shown, max(examples, key=lambda c: "," in c, default=None))


def is_blank(shape: str) -> bool:
    return " ".join(shape.lower().split()) in NO_VALUE


def _power(form: NumberForm, unit: str | None, any_currency: bool = True) -> int | None:
    """By what power of ten it is multiplied in a column of that unit; None if it does not fit."""

    def fits(own: str) -> bool:
        return own in ("", unit) or (unit is None and any_currency and is_currency(own))

    if form.is_code and unit not in (form.unit, ANY_UNIT):
        return None
    if fits(form.unit) or (unit == ANY_UNIT and form.unit == form.likely_unit):
        return form.power
    if form.magnitude and (fits(form.magnitude[1]) or unit == ANY_UNIT):
        # Among kilometres, "5m" is not five million.
        is_safe = form.unit != form.likely_unit or unit is None or is_currency(unit)
        return form.magnitude[0] if is_safe else None
    return None


def _duration(shape: str, unit: str | None) -> DurationForm | None:
    """A lone "90 min" is one only among other durations; else it is a number with a unit."""
    form = duration_form(shape)
    if form is None or unit in (HOURS_FIRST, MINUTES_FIRST):
        return form
    is_plain = len(form.terms) > 1 or form.half_day is not None
    return form if unit in (None, ANY_UNIT) and is_plain else None


def _read_duration(group: Group, form: DurationForm, unit: str | None) -> Floats:
    amounts = [group.floats(positions) for positions, _ in form.terms]
    if form.half_day is not None:
        amounts[0] = amounts[0] % 12 + 12 * form.half_day
    seconds: Any = sum(amount * size for amount, (_, size) in zip(amounts, form.terms, strict=True))
    if ":" in group.shape:
        seconds = np.where(amounts[-1] < 60, seconds, np.nan)
    seconds = seconds / 60 if form.is_short_clock and unit == MINUTES_FIRST else seconds
    return np.asarray(-seconds if form.is_negative else seconds)


def _read_group(group: Group, column: Column) -> Floats | float | None:
    form = number_form(group.shape)
    if form and (power := _power(form, column.unit)) is not None:
        mark = column.decimal or "."
        values = group.floats(form.digits.get(mark) or next(iter(form.digits.values())))
        values = values * 10**power if power >= 0 else values / 10**-power
        return -values if form.is_negative else values
    if duration := _duration(group.shape, column.unit):
        return _read_duration(group, duration, column.unit)
    word = group.shape.strip().lower()
    if accounting_zero(word) or (column.dash_is_zero and len(word) == 1 and word in MINUSES):
        return 0.0
    return _WORDS.get(word)


def read_numbers(text: Text, column: Column) -> tuple[Floats, Mask]:
    """The values, and which cells are neither a number nor missing."""
    if plain := text.plain:
        values, unreadable = plain.values.copy(), np.zeros(len(text), bool)
        if column.decimal == ",":
            values[plain.doubtful] = np.rint(1000 * values[plain.doubtful])
        if len(plain.other_rows):
            rows = plain.other_rows
            values[rows], unreadable[rows] = read_numbers(plain.others, column)
        return values, unreadable
    values = np.full(len(text.spellings), np.nan)
    unreadable = np.zeros(len(values), bool)
    for group in text.shapes:
        if (found := _read_group(group, column)) is not None:
            values[group.members], unreadable[group.members] = found, np.isnan(found)
        else:
            unreadable[group.members] = not is_blank(group.shape)
    return text.by_row(values, np.nan), text.by_row(unreadable, False)


def decimal_clues(text: Text, column: Column, is_point_certain: bool = False) -> Clues:
    if plain := text.plain:
        has_doubt = not is_point_certain and plain.doubtful.any()
        example = text.show(int(plain.doubtful.argmax())) if has_doubt else None
        own = Clues(frozenset("." * plain.shows_point), example)
        return own | decimal_clues(plain.others, column)
    clues = Clues()
    for group in text.shapes:
        form = number_form(group.shape)
        if form and _power(form, column.unit) is not None:
            if len(form.digits) == 1:
                clues |= Clues(frozenset(form.digits))
            elif form.digits["."] != form.digits[","]:
                clues |= Clues(doubtful=text.spellings[group.members[0]])
    return clues


def find_unit(text: Text, is_forced: bool) -> tuple[str | None, float]:
    """The unit with which most of the filled cells are numbers, and the share that then are.

    In a column that `is_forced` to be numbers, a word before the digits counts as a unit too.
    """
    forms: list[tuple[Group, NumberForm | None, int]] = [
        (group, number_form(group.shape), int(text.counts[group.members].sum()))
        for group in text.shapes
        if not is_blank(group.shape)
    ]
    total = sum(count for *_, count in forms)
    votes = Counter[str | None]()
    for _, form, count in forms:
        if form and (is_forced or not form.is_code):
            votes[form.likely_unit or None] += count

    def count_readable(unit: str | None) -> int:
        def is_readable(shape: str, form: NumberForm | None) -> bool:
            if form and _power(form, unit, any_currency=False) is not None:
                return True
            if unit in (HOURS_FIRST, MINUTES_FIRST):
                return duration_form(shape) is not None
            return shape.strip().lower() in _WORDS or accounting_zero(shape)

        return sum(count for group, form, count in forms if is_readable(group.shape, form))

    # A letter on a few cells, as in 3 and 3A, makes them codes.
    units = [
        unit
        for unit, count in votes.most_common(_MOST_UNITS)
        if not (unit and len(unit) == 1 and unit.isalpha() and count < total / 2)
    ]
    counts = {unit: count_readable(unit) for unit in [*units, None]}
    best = max(counts, key=counts.__getitem__)
    if counts[best] < total:
        clock = _clock_unit([group for group, *_ in forms])
        # "500k" and "1.2m" are not durations, though "5m" and "3h" are.
        if (count := count_readable(clock)) > counts[best]:
            return clock, count / total
    return best, counts[best] / total if total else 1.0


def _clock_unit(groups: list[Group]) -> str:
    """12:30 is hours and minutes, unless some such cell passes 24 or has a fraction."""
    for group in groups:
        if (form := duration_form(group.shape)) and form.is_short_clock:
            first, second = (positions for positions, _ in form.terms)
            if len(second) > 2 or group.floats(first).max() > 24:
                return MINUTES_FIRST
    return HOURS_FIRST


def is_accounts(text: Text) -> bool:
    """Whether it has lone dashes, and brackets or padding that show them to be zeros."""
    shapes = [group.shape for group in text.shapes]
    dashes = [shape for shape in shapes if len(shape.strip()) == 1 and shape.strip() in MINUSES]
    has_brackets = any("(" in shape and number_form(shape) for shape in shapes)
    is_padded = any(dash.startswith(" ") and dash.endswith("  ") for dash in dashes)
    has_own_zero = any(map(accounting_zero, shapes))
    return bool(dashes) and (has_brackets or is_padded) and not has_own_zero


def telling_example(text: Text, column: Column) -> int | None:
    """A row whose value is not simply its digits: it has a magnitude or a unit, or is a time."""
    ranked = []
    for group in text.shapes:
        form = number_form(group.shape)
        if form and (power := _power(form, column.unit)) is not None:
            if form.unit and not is_currency(form.unit):
                ranked.append((-power, group.members[0]))
        elif duration := _duration(group.shape, column.unit):
            ranked.append((-duration.is_short_clock, group.members[0]))
    return int(np.argmax(text.codes == min(ranked)[1])) if ranked else None
