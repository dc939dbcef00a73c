"""Class labels, and checks of a target against its table."""

from itertools import compress
from typing import Any

import numpy as np

from hooke._common import Floats, Indices, counted, row_blocks
from hooke._statistics import TINY
from hooke.tables._encoding import FrameEncoding
from hooke.tables._labels import LabelIndex

_MOST_STRAYS = 5
_STRAY_RATIO = 5
"""A stray value is so many times as far from the median as any that is not."""
_COPY = 0.99999
"""The correlation from which a number gives the target away."""


def class_numbers(labels: Any, classes: Any) -> Indices:
    """Each label's position in `classes`, or −1. True, 1, 1.0 and "TRUE" are one label."""
    known, asked = classes.tolist(), np.asarray(labels).tolist()
    position = {label: k for k, label in enumerate(known)}
    index = LabelIndex({str(label): k for label, k in position.items()})
    for label in set(asked) - set(position):
        found = index.find(str(label))
        position[label] = -1 if found is None else found
    return np.fromiter(map(position.__getitem__, asked), int, len(asked))


def stray_targets(target: Floats) -> Indices:
    """The rows of a few target values that stand far apart from all the others."""
    distances, few = np.abs(target - np.median(target)), min(_MOST_STRAYS, len(target) // 10)
    order = np.argpartition(-distances, few)[: few + 1]
    order = order[np.argsort(-distances[order])]
    farther, nearer = distances[order[:-1]], distances[order[1:]]
    breaks = np.flatnonzero((farther > _STRAY_RATIO * nearer) & (nearer > 0))
    return order[: breaks.max(initial=-1) + 1]


def stray_target_note(target: Floats, row_names: Any, noun: str) -> str | None:
    """Names the `stray_targets`."""
    if not len(strays := stray_targets(target)):
        return None
    listed = ", ".join(f"{target[i]:g} in {noun} {row_names[i]}" for i in strays)
    return (
        f"The target has {counted(len(strays), 'value')} far from all others: {listed}. "
        "Check it: a default model leaves out a likely typing error, but a chosen penalty fits it."
    )


def leak_notes(
    encoding: FrameEncoding, inputs: Floats, target: Floats, is_classification: bool
) -> list[str]:
    """Names the columns that give the target away. `inputs` has one value for each column."""
    if len(target) < 20 or np.ptp(target) == 0:
        return []
    every = -(-len(target) // 5000)
    inputs, target = inputs[::every], target[::every]
    is_filled = np.isnan(inputs).mean(axis=0) <= 0.5
    has_levels = np.array([is_classification or c.kind == "category" for c in encoding.columns])
    is_copy, numbers = np.zeros_like(is_filled), np.flatnonzero(is_filled & ~has_levels)
    for block in row_blocks(len(numbers), len(target)):
        is_copy[numbers[block]] = _correlations(inputs[:, numbers[block]], target) > _COPY
    for j in np.flatnonzero(is_filled & has_levels):
        is_copy[j] = _determines(inputs[:, j], target)
    return [
        f"Column {column.name!r} gives the target away: it looks like a copy of it. "
        "Drop it unless it will be known when you predict."
        for column in compress(encoding.columns, is_copy)
    ]


def _correlations(columns: Floats, target: Floats) -> Floats:
    """Their sizes, each over the rows that its column fills; zero where either side is constant."""
    is_known = ~np.isnan(columns)

    def normalised(values: Floats) -> Floats:
        values = np.where(is_known, values, np.nan)
        values -= np.nanmin(values, axis=0)  # a constant becomes exactly zero
        values /= np.nanmax(values, axis=0) + TINY
        values = np.nan_to_num(values - np.nanmean(values, axis=0))
        return values / (np.linalg.norm(values, axis=0) + TINY)

    return np.abs((normalised(columns) * normalised(target[:, None])).sum(axis=0))


def _determines(values: Floats, target: Floats) -> bool:
    """Whether it has few levels, and each goes with one value of a target that varies."""
    values, target = values[~np.isnan(values)], target[~np.isnan(values)]
    _, level = np.unique(values, return_inverse=True)
    if not 1 < level.max() + 1 < len(values) / 4 or np.ptp(target) == 0:
        return False
    return np.allclose((np.bincount(level, target) / np.bincount(level))[level], target)
