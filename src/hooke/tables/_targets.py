"""Class labels, and checks of a target against its table."""

from typing import Any

import numpy as np

from hooke._common import Floats, Indices, counted
from hooke.tables._encoding import FrameEncoding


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


def stray_target_note(target: Floats, row_names: Any, noun: str) -> str | None:
    """Names a few target values that stand far apart from all the others."""
    order = np.argsort(np.abs(target - np.median(target)))[::-1]
    distances = np.abs(target[order] - np.median(target))
    few = min(5, len(target) // 10)
    breaks = np.flatnonzero(
        (distances[:few] > 5 * distances[1 : few + 1]) & (distances[1 : few + 1] > 0)
    )
    if not len(breaks):
        return None
    strays = order[: breaks[-1] + 1]
    listed = ", ".join(f"{target[i]:g} in {noun} {row_names[i]}" for i in strays)
    return (
        f"The target has {counted(len(strays), 'value')} far from all others: {listed}. "
        "One such typing error can spoil the whole model; check it."
    )


def leak_notes(
    encoding: FrameEncoding, inputs: Floats, target: Floats, is_classification: bool
) -> list[str]:
    """Names the columns that give the target away."""
    if len(target) < 20 or np.ptp(target) == 0:
        return []
    every = -(-len(target) // 5000)
    inputs, target = inputs[::every][:, : encoding.n_dense], target[::every]
    inputs = inputs.toarray() if hasattr(inputs, "toarray") else inputs
    notes = []
    for j, column in enumerate(encoding.columns):
        if column.is_lookup:
            continue
        own = inputs[:, encoding.sources[: encoding.n_dense] == j][:, : len(column.feature_names)]
        known = ~np.isnan(own[:, 0])
        values = (own.argmax(axis=1) if column.kind == "category" else own[:, 0])[known]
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
