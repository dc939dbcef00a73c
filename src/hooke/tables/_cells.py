"""The cells of one column, in the three forms that every container is brought to."""

import datetime
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from hooke._common import Floats, Indices, Mask, lazy
from hooke.tables._column import Column
from hooke.tables._labels import fold
from hooke.tables._shapes import Shapes

if TYPE_CHECKING:
    from hooke.tables._file_text import PlainNumbers

LARGEST_EXACT_INTEGER = 2**53
MICROSECOND = datetime.timedelta(microseconds=1)
EPOCH = datetime.datetime(1970, 1, 1)
_THREE_DECIMALS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
_NULL_TYPES = ("NoneType", "NAType", "NaTType")
_DURATIONS = (datetime.timedelta, np.timedelta64)


class Text:
    """Distinct spellings, and for each row its spelling's position, or −1 for an empty cell."""

    def __init__(
        self,
        codes: Indices,
        spellings: list[str],
        is_exact: bool = False,
        origin: Column | None = None,
    ) -> None:
        self.codes, self.spellings = codes, spellings
        self.origin = origin
        """How they were read, if Hooke has read them already."""
        self.is_exact = is_exact
        """Whether the user made it a categorical, so that its levels are meant as they are."""

    @classmethod
    def of(cls, cells: Sequence[str | None], is_exact: bool = False) -> Text:
        spellings = [cell for cell in dict.fromkeys(cells) if cell is not None]
        positions: dict[str | None, int] = dict(zip(spellings, range(len(spellings)), strict=True))
        positions[None] = -1
        codes = np.fromiter(map(positions.__getitem__, cells), np.intp, len(cells))
        return cls(codes, spellings, is_exact)

    def __len__(self) -> int:
        return len(self.codes)

    @lazy
    def plain(self) -> PlainNumbers | None:
        return None

    @lazy
    def shapes(self) -> Shapes:
        return Shapes(self.spellings)

    @lazy
    def counts(self) -> Indices:
        """How many rows have each spelling."""
        return np.bincount(self.codes + 1, minlength=len(self.spellings) + 1)[1:]

    def by_row(self, values: Any, empty: Any) -> Any:
        """From one value for each spelling to one for each row."""
        return np.append(values, empty)[self.codes]

    def take(self, rows: Indices) -> Text:
        """Those rows, with only the spellings that they use."""
        taken = Text(self.codes[rows], self.spellings)
        is_used = taken.counts > 0
        spellings = [self.spellings[k] for k in np.flatnonzero(is_used).tolist()]
        codes = taken.by_row(np.cumsum(is_used) - 1, -1)
        return Text(codes, spellings, self.is_exact, self.origin)

    def is_among(self, spellings: Sequence[str]) -> Mask:
        """Which rows are spelled like one of those."""
        keys = set(map(fold, spellings))
        return self.by_row(np.array([fold(s) in keys for s in self.spellings], bool), False)

    def text(self) -> Text:
        return self

    def show(self, row: int) -> str:
        return self.spellings[self.codes[row]] if self.codes[row] >= 0 else ""


@dataclass(frozen=True, eq=False)
class Numbers:
    values: Any
    """Of any numeric dtype, with NaN for a missing value."""
    origin: Column | None = None
    """How they were read, if Hooke has read them already."""

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Indices) -> Numbers:
        return Numbers(self.values[rows], self.origin)

    def text(self) -> Text:
        distinct, codes = np.unique(self.values, return_inverse=True)
        spellings = [_number_text(value) for value in distinct.tolist() if value == value]
        return Text(np.where(codes < len(spellings), codes, -1), spellings)

    def show(self, row: int) -> str:
        return _number_text(self.values[row].item())


@dataclass(frozen=True, eq=False)
class Dates:
    clock: Floats
    """What a clock on the wall showed, in microseconds since 1970; NaN for a missing value."""
    offset: Floats | None = None
    """How far that clock was ahead of UTC, in microseconds; NaN where it is not known."""
    zone: str | None = None
    origin: Column | None = None
    """How they were read, if Hooke has read them already."""

    def __len__(self) -> int:
        return len(self.clock)

    @property
    def instants(self) -> Floats:
        """In UTC where the offset is known, so that they sort in the order that they happened."""
        return self.clock if self.offset is None else self.clock - np.nan_to_num(self.offset)

    def take(self, rows: Indices) -> Dates:
        offset = None if self.offset is None else self.offset[rows]
        return replace(self, clock=self.clock[rows], offset=offset)

    def text(self) -> Text:
        times = Numbers(self.clock).text()
        return Text(times.codes, [_date_text(float(time)) for time in times.spellings])

    def show(self, row: int) -> str:
        return "" if np.isnan(self.clock[row]) else _date_text(self.clock[row])


Cells = Text | Numbers | Dates


def _number_text(value: float) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) <= LARGEST_EXACT_INTEGER:
        return str(int(value))
    return str(value)


def _date_text(microseconds: float) -> str:
    text = str(np.datetime64(int(microseconds), "us")).replace("T", " ")
    return text.removesuffix(".000000").removesuffix(" 00:00:00")


def cell_text(value: Any) -> str:
    """A typed value as text that reads back as that value, whatever the decimal mark."""
    if isinstance(value, _DURATIONS):
        value = float(value / np.timedelta64(1, "s"))
    if not isinstance(value, float | np.floating | Decimal):
        return str(value)
    text = str(value) if isinstance(value, Decimal) else _number_text(float(value))
    return text + "0" if _THREE_DECIMALS.fullmatch(text) else text  # 1.2340 is not a thousand


def microseconds(times: Any) -> Floats:
    """From NumPy's dates or durations."""
    unit = "datetime64[us]" if times.dtype.kind == "M" else "timedelta64[us]"
    return np.where(np.isnat(times), np.nan, times.astype(unit).view(np.int64))


def zone_name(zone: Any) -> str | None:
    """Of a `tzinfo` that has one."""
    return getattr(zone, "key", None) or getattr(zone, "zone", None)


def from_values(values: Sequence[Any]) -> Cells:
    """From Python objects of any types."""
    types = set(map(type, values))
    if types == {float}:
        return Numbers(np.array(values))
    if types <= {str, type(None)}:
        return Text.of(values)
    nulls = {kind for kind in types if kind.__name__ in _NULL_TYPES}
    values = [
        None if type(value) in nulls or (isinstance(value, float) and value != value) else value
        for value in values
    ]
    types = set(map(type, values)) - {type(None)}
    if all(issubclass(t, Real | np.bool_) and not issubclass(t, _DURATIONS) for t in types):
        # An integer too long for a float may be a label, of which every digit counts.
        if not any(isinstance(v, int) and abs(v) > LARGEST_EXACT_INTEGER for v in values):
            return Numbers(np.array(values, float))
    elif all(issubclass(kind, datetime.datetime) for kind in types):
        return _from_datetimes(values)
    return Text.of([None if value is None else cell_text(value) for value in values])


def _from_datetimes(values: Sequence[Any]) -> Dates:
    clock = [v and (v.replace(tzinfo=None) - EPOCH) // MICROSECOND for v in values]
    zones = {zone_name(value.tzinfo) for value in values if value and value.tzinfo}
    if not zones:
        return Dates(np.array(clock, float))
    offset = [v.utcoffset() / MICROSECOND if v and v.tzinfo else None for v in values]
    zone = zones.pop() if len(zones) == 1 else None
    return Dates(np.array(clock, float), np.array(offset, float), zone)
