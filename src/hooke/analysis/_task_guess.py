"""Guessing whether a target holds quantities or classes."""

import re

import numpy as np

from hooke._common import Floats, Indices
from hooke.tables._evidence import Signals, explained_share
from hooke.tables._labels import spaced_name

_MOST_CODES = 30
_MOST_SCATTERED_CODES = 12
_SCATTERED = 3
"""Scattered codes use under one in so many of the steps between the lowest and the highest."""
_ORDERED = 0.6
"""The share of the inputs' differences between its values that a quantity's trend explains."""
_CLASS_NAME = re.compile(
    r"(?i)(?<![a-z])(class|label|type|category|kind|species|variety|cultivar|code|status|cluster"
    r"|group|segment|digit|genre|region|diagnosis|id)(e?s)?$"
)
_QUANTITY_NAME = re.compile(
    r"(?i)(?<![a-z])(age|count|grade|rating|score|star|quality|rank|number|num|n|total|day|month"
    r"|year|hour|price|cost|amount|size|dose|level|stay|visit)s?(?![a-z])"
)


def guess_task(name: str, values: Floats, inputs: Signals) -> tuple[str, str]:
    """For a target of numbers, with NaN for missing ones: the task, and the reason in words."""
    known = ~np.isnan(values)
    distinct, codes, counts = np.unique(values[known], return_inverse=True, return_counts=True)
    if len(distinct) == 2:
        return "classification", "the target has two values"
    quantity = "regression", f"the target is a number with {len(distinct):,} values"
    if not 2 < len(distinct) <= min(_MOST_CODES, known.sum() / 4) or (distinct % 1).any():
        return quantity
    classes = "classification", f"the target looks like codes, {distinct[0]:g} to {distinct[-1]:g}"
    words = spaced_name(name)
    if _CLASS_NAME.search(words):
        return classes
    if _QUANTITY_NAME.search(words) or _is_count(distinct, counts):
        return quantity
    if _is_scattered(distinct):
        return classes
    # A few classes of like size are numbered from zero; grades and ratings start at one.
    if distinct.tolist() == [0, 1, 2] and counts.min() > counts.max() / 2:
        return classes
    signals = inputs()
    return classes if signals is not None and _is_unordered(codes, signals[known]) else quantity


def _is_count(distinct: Floats, counts: Indices) -> bool:
    """It starts at zero or one, and tails off."""
    is_tail = counts[-1] < counts.max() / 10 and counts[-1] <= 2 * counts[-2] + 5
    is_run = distinct[0] in (0, 1) and distinct[2] == distinct[0] + 2
    after_peak = counts[counts.argmax() :]
    return bool(is_run and is_tail and (np.diff(after_peak) <= 3 * np.sqrt(after_peak[1:])).all())


def _is_scattered(distinct: Floats) -> bool:
    steps = np.diff(distinct).astype(np.int64)
    n_steps = steps.sum() / np.gcd.reduce(steps)
    return len(distinct) <= _MOST_SCATTERED_CODES and bool(n_steps > _SCATTERED * len(distinct))


def _is_unordered(codes: Indices, inputs: Floats) -> bool:
    """Whether the inputs tell the values apart, but not along any trend in their order."""
    if not explained_share(codes, inputs):
        return False
    inputs = inputs[:, inputs.std(axis=0) > 0]
    inputs = (inputs - inputs.mean(axis=0)) / inputs.std(axis=0)
    sizes, rank = np.bincount(codes), (codes - codes.mean()) / codes.std()
    between = np.array([np.sum(np.bincount(codes, column) ** 2 / sizes) for column in inputs.T])
    trend = (rank @ inputs) ** 2 / len(codes)
    # Chance alone adds one for each degree of freedom, so only inputs well above that count.
    telling = between > 3 * (len(sizes) + 2)
    return bool(trend[telling].sum() < _ORDERED * (between[telling] - (len(sizes) - 2)).sum())
