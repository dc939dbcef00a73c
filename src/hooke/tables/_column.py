"""What a fitted model remembers about one column of a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from hooke._common import Floats, Mask, check_choice, lazy
from hooke.tables._labels import LabelIndex

KINDS = ("number", "category", "date", "ignored")
PERIODS = {"year": 365.2425, "week": 7.0, "day": 1.0}
UNSEEN = -1.0
"""The value of a level that the training rows did not have."""


@dataclass(frozen=True)
class Spelling:
    """A column's type and how its cells are written, for an estimator's ``column_types``.

    Whatever is left as None is found from the table.

    Parameters
    ----------
    kind : {"number", "category", "exact", "date", "ignored"}, optional
        "exact" is a category whose levels are taken as written: ``M`` and ``m`` stay apart, and
        ``NA`` is a level.
    decimal : {".", ","}, optional
        The decimal mark, for numbers such as ``1,234`` that can be read both ways.
    date_order : {"dmy", "mdy"}, optional
        Whether the day or the month comes first in a date such as ``3/4/2020``.
    missing : sequence of str or float, optional
        Values that stand for a missing value, besides empty cells, ``NA`` and the like. By
        default, a repeated code such as -999 that lies far from all other values is one.
        ``()`` says that there is none.

    Examples
    --------
    >>> from hooke import LinearRegressor, Spelling
    >>> rows = {"grams": ["1,250", "2,500", "3,750", "5,000"]}
    >>> types = {"grams": Spelling("number", decimal=".")}
    >>> model = LinearRegressor(gamma=0.0, column_types=types).fit(rows, [1, 2, 3, 4])
    >>> model.predict({"grams": 3125}).round(2)
    array([2.5])
    """

    kind: Literal["number", "category", "exact", "date", "ignored"] | None = None
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    missing: Sequence[str | float] | None = None


def as_spelling(name: str, how: object) -> Spelling:
    """One checked entry of ``column_types``."""
    given = how if isinstance(how, Spelling) else Spelling(how)  # type: ignore[arg-type]
    for what, value, choices in (
        ("type", given.kind, (*KINDS, "exact")),
        ("decimal mark", given.decimal, (".", ",")),
        ("date order", given.date_order, ("dmy", "mdy")),
    ):
        if value is not None:
            check_choice(f"The {what} of column {name!r}", value, choices)
    if isinstance(given.missing, str | int | float):
        raise ValueError(f"The missing values of column {name!r} must be given as a list.")
    return given


@dataclass(frozen=True)
class Column:
    """A column's type and encoding, fixed by the training rows."""

    name: str
    kind: str
    reason: str = ""
    """Why it is ignored."""
    decimal: str | None = None
    date_order: str | None = None
    has_missing: bool = False
    low: float = 0.0
    high: float = 0.0
    levels: tuple[str, ...] = ()
    rare_levels: tuple[str, ...] = ()
    """These share one indicator."""
    cycles: tuple[str, ...] = ()
    """The periods on which a date is placed, besides its trend."""
    is_lookup: bool = False
    """Whether it has so many levels that they are kept sparse. An unknown one is all zeros."""
    aliases: tuple[str, ...] = ()
    """The other spellings that levels have in the training rows."""
    alias_levels: tuple[int, ...] = ()
    """For each of those, its level's position."""
    missing: tuple[str, ...] = ()
    """Values that stand for a missing one, besides the usual markers."""
    unit: str | None = None
    """What is written beside its numbers; `_numbers` has those that stand for durations."""
    dash_is_zero: bool = False
    """Whether a lone dash is zero, as in accounts."""
    language: str | None = None
    """Of its month names."""
    last_year: int = 2069
    """The latest year that two digits can stand for."""
    zone: str | None = None
    """Whose clock its times are read on: a time zone's name, or offsets such as "-05:00 -04:00"."""

    @lazy
    def level_of(self) -> dict[str, int]:
        """Each spelling in the training rows, with its level's position."""
        own = {level: k for k, level in enumerate(self.levels)}
        rare = dict.fromkeys(self.rare_levels, len(self.levels))
        return own | rare | dict(zip(self.aliases, self.alias_levels, strict=True))

    @lazy
    def level_index(self) -> LabelIndex:
        return LabelIndex(self.level_of)

    @property
    def feature_names(self) -> list[str]:
        """The inputs that it becomes, apart from the flag for missing values."""
        if self.kind == "category":
            rare = ["(rare)"] if self.rare_levels else []
            return [f"{self.name}={level}" for level in (*self.levels, *rare)]
        waves = [f"{self.name} ({w} of {cycle})" for cycle in self.cycles for w in ("sin", "cos")]
        return [self.name, *waves]

    @property
    def n_inputs(self) -> int:
        if self.kind == "category":
            return len(self.levels) + bool(self.rare_levels)
        return 1 + 2 * len(self.cycles)

    @property
    def usual_range(self) -> tuple[float, float]:
        """No value within these limits is far off."""
        margin = (self.high - self.low) / 2
        low = self.low - margin
        # Smaller units put a positive quantity near zero, which can be inside the margin.
        if self.kind == "number" and self.low > margin / 100:
            low = max(low, self.low / 10)
        return low, self.high + margin

    def is_far_off(self, values: Floats) -> Mask:
        """Which values lie far outside the training range."""
        low, high = self.usual_range
        is_zero_near = abs(self.low) <= (self.high - self.low) / 2
        return ((values < low) & ~((values == 0) & is_zero_near)) | (values > high)
