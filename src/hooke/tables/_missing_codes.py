"""Finding a logger's code for "no reading", such as −200 or −999, among real values."""

import re

import numpy as np

from hooke._common import Floats

_LEAST_REPEATS = 3
_USUAL_CODE = re.compile(
    r"-?(9{2,}(\.9+)?|9{2,}[78]|999\.25|8{3,}|7{3,}|32767|32768|65535|2147483647|2147483648)"
    r"|-200|-9|-9\.9+"
)
_FAR = 5.0
"""A code lies so many times the range of the other values away from them."""
_FAR_IF_NEGATIVE = 0.5
"""The same for a usual code that is negative, which no cap on a value can be confused with."""
_MANY_VALUES = 10
_MOST_CODES = 3


def find_missing_codes(values: Floats) -> list[float]:
    """Extreme values that repeat, look like codes, and lie far from all the others."""
    if not len(values):
        return []
    extremes = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
    if not any(_is_candidate(v) and (values == v).sum() >= _LEAST_REPEATS for v in extremes):
        return []
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)

    def run_of_codes(order: slice) -> int:
        outermost = zip(distinct[order][:_MOST_CODES], counts[order], strict=False)
        is_code = [_is_candidate(value) and count >= _LEAST_REPEATS for value, count in outermost]
        return [*is_code, False].index(False)

    # Two codes, such as −999 and −99, hide each other unless they are taken off together.
    for n_low in range(run_of_codes(slice(None)), -1, -1):
        for n_high in range(run_of_codes(slice(None, None, -1)), -1, -1):
            rest = distinct[n_low : len(distinct) - n_high]
            codes = [*distinct[:n_low], *distinct[len(distinct) - n_high :]]
            if codes and len(rest) > 2 and all(_is_far(code, rest) for code in codes):
                return [float(code) for code in codes]
    return []


def _is_usual(value: float) -> bool:
    return bool(_USUAL_CODE.fullmatch(f"{value:.10g}") or _USUAL_CODE.fullmatch(f"{value:.6g}"))


def _is_candidate(value: float) -> bool:
    return bool(np.isfinite(value)) and (value < 0 or _is_usual(value))


def _is_far(code: float, rest: Floats) -> bool:
    distance, spread = max(rest[0] - code, code - rest[-1]), rest[-1] - rest[0]
    if not _is_usual(code):
        return bool(len(rest) >= _MANY_VALUES and distance > _FAR * spread)
    if code > 0:
        return bool(distance > _FAR * spread)
    is_only_negative = rest[0] >= 0 and code <= -99 and len(rest) >= _MANY_VALUES
    return bool(is_only_negative or distance > _FAR_IF_NEGATIVE * spread)
