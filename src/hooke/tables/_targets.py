"""Class labels, and checks of a target against its table."""

from typing import Any

import numpy as np

from hooke._common import Floats, Indices, counted
from hooke.tables._encoding import FrameEncoding

_MOST_STRAYS = 5
_STRAY_RATIO = 5
"""A stray value is so many times as far from the median as any that is not."""


def _label_keys(spellings: list[str]) -> list[str]:
    keys = [" ".join(text.split()) for text in spellings]
    is_alphabet = len(keys) > 10 and all(len(key) == 1 for key in keys)
    return keys if is_alphabet else [key.casefold() for key in keys]


def find_classes(labels: Any) -> tuple[Any, Indices]:
    """The classes, and each row's class number.

    Text that differs only in case or spacing is one class, under its commonest spelling.
    """
    classes, codes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    if not isinstance(classes[0], str):
        return classes, codes
    keys = _label_keys(classes.tolist())
    commonest = {keys[k]: k for k in np.argsort(-counts, kind="stable")[::-1]}
    kept, merged = np.unique([commonest[key] for key in keys], return_inverse=True)
    return classes[kept], merged[codes]


def class_numbers(labels: Any, classes: Any) -> Indices:
    """Each label's position in `classes`, or −1."""
    spellings, codes = np.unique(labels, return_inverse=True)
    known, asked = classes.tolist(), spellings.tolist()
    if isinstance(known[0], str):
        keys = _label_keys([*known, *map(str, asked)])
        # Fold the case only if the classes themselves were folded.
        if len(set(keys[: len(known)])) == len(known):
            known, asked = keys[: len(known)], keys[len(known) :]
    position = {label: k for k, label in enumerate(known)}
    return np.array([position.get(label, -1) for label in asked])[codes]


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
        "It may be a typing error, so the default blend leaves such a row out; check it."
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
