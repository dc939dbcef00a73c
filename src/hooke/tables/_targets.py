"""Class labels, and checks of a target against its table."""

from typing import Any

import numpy as np

from hooke._common import Floats, Indices, counted
from hooke.tables._encoding import FrameEncoding
from hooke.tables._labels import LabelIndex

_MOST_STRAYS = 5
_STRAY_RATIO = 5
"""A stray value is so many times as far from the median as any that is not."""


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
    notes = []
    for j, column in enumerate(encoding.columns):
        known = ~np.isnan(inputs[:, j])
        values = inputs[known, j]
        if known.mean() < 0.5 or np.ptp(values) == 0 or np.ptp(target[known]) == 0:
            continue
        if is_classification or column.kind == "category":
            _, level = np.unique(values, return_inverse=True)
            means = np.bincount(level, target[known]) / np.bincount(level)
            is_copy = len(means) < len(values) / 4 and np.allclose(means[level], target[known])
        else:
            is_copy = abs(np.corrcoef(values, target[known])[0, 1]) > 0.99999
        if is_copy:
            notes.append(
                f"Column {column.name!r} gives the target away: it looks like a copy of it. "
                "Drop it unless it will be known when you predict."
            )
    return notes
