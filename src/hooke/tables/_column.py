"""What a fitted model remembers about one column of a table."""

from dataclasses import dataclass

from hooke._common import Floats

KINDS = ("number", "category", "date", "ignored")
PERIODS = {"year": 365.2425, "week": 7.0, "day": 1.0}
UNSEEN = -1.0
"""The value of a level that the training rows did not have."""


@dataclass(frozen=True)
class Spelling:
    """A column's type, and how its text is read.

    `decimal` is "." or ","; `date_order` is "dmy" or "mdy". None leaves them to the cells.
    """

    kind: str | None = None
    decimal: str | None = None
    date_order: str | None = None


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

    @property
    def feature_names(self) -> list[str]:
        """The inputs that it becomes, apart from the gap flag."""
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

    def is_far_off(self, values: Floats) -> Floats:
        """Which values lie far outside the training range."""
        margin = (self.high - self.low) / 2
        far = (values < self.low - margin) | (values > self.high + margin)
        # Smaller units put a positive quantity near zero, which can be inside the margin.
        if self.kind == "number" and self.low > margin / 100:
            far |= (values < self.low / 10) & (values != 0)
        return far
