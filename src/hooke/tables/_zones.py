"""Times are read on the clock of the training rows, because a day's rhythm follows the clock."""

import datetime

import numpy as np

from hooke._common import Floats
from hooke.tables._cells import EPOCH, MICROSECOND, Dates

MICROSECONDS_A_MINUTE = 60e6
MICROSECONDS_A_DAY = 86_400e6
_QUARTER_HOUR = 15 * MICROSECONDS_A_MINUTE
"""Clocks change only at whole quarters of an hour."""


def offsets_in(zone: str, utc: Floats) -> Floats:
    """How far the clocks of a named zone were ahead of UTC at those times, in microseconds."""
    if zone == "UTC" or zone.startswith(("+", "-")):
        return np.full(len(utc), 0.0 if zone == "UTC" else _read_offset(zone))
    from zoneinfo import ZoneInfo

    clocks, start = ZoneInfo(zone), EPOCH.replace(tzinfo=datetime.UTC)
    quarters, rows = np.unique(np.nan_to_num(utc) // _QUARTER_HOUR, return_inverse=True)
    times = (start + MICROSECOND * time for time in (quarters * _QUARTER_HOUR).tolist())
    offsets = [time.astimezone(clocks).utcoffset() or datetime.timedelta() for time in times]
    return np.array([offset / MICROSECOND for offset in offsets])[rows]


def _read_offset(text: str) -> float:
    minutes = 60 * int(text[1:3]) + int(text[-2:])
    return (-minutes if text[0] == "-" else minutes) * MICROSECONDS_A_MINUTE


def find_zone(dates: Dates) -> str | None:
    """The zone's name, or else the offsets in use, the commonest first."""
    if dates.zone or dates.offset is None:
        return dates.zone
    known = dates.offset[~np.isnan(dates.offset)] / MICROSECONDS_A_MINUTE
    offsets, counts = np.unique(known.astype(int), return_counts=True)
    ordered = offsets[np.argsort(-counts, kind="stable")].tolist()
    return " ".join(f"{'+-'[m < 0]}{abs(m) // 60:02}:{abs(m) % 60:02}" for m in ordered) or None


def days_in(zone: str | None, dates: Dates) -> Floats:
    """Days since 1970 on the clock of `zone`. Where either zone is unknown, the clock stands."""
    if zone is None or dates.offset is None or zone == dates.zone:
        return dates.clock / MICROSECONDS_A_DAY
    utc, is_own = dates.clock - dates.offset, np.isnan(dates.offset)
    first, *others = zone.split()
    is_own |= np.isin(dates.offset, [_read_offset(other) for other in others])
    return np.where(is_own, dates.clock, utc + offsets_in(first, utc)) / MICROSECONDS_A_DAY
