"""One fitted model: its weights, and its predictions beside the truth."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from hooke._common import Floats
from hooke.plots._style import BLUE, GREY, literal, prepared

_MOST_POINTS = 1500
_MOST_CLASSES = 20


def weights_by_layer(model: Any, ax: Axes | None = None) -> Axes:
    """The spread of each layer's nonzero standardised weights, and its share of exact zeros."""
    ax = prepared(ax, "", "standardised weight")
    layers = [np.ravel(same) for same in zip(*model.standardized_weights(), strict=True)]
    random = np.random.default_rng(0)
    for k, weights in enumerate(layers):
        shown = random.permutation(weights[weights != 0])[:_MOST_POINTS]
        ax.plot(k + random.uniform(-0.3, 0.3, len(shown)), shown, ".", color=BLUE, alpha=0.3, ms=3)
    labels = [f"layer {k + 1}\n{np.mean(w == 0):.0%} zero" for k, w in enumerate(layers)]
    ax.set_xticks(range(len(layers)), labels)
    ax.axhline(0, color=GREY, linewidth=0.7)
    return ax


def inputs_kept(model: Any, ax: Axes | None = None, most: int = 15) -> Axes:
    """The `most` columns with the largest standardised weights; dropped ones are grey."""
    sizes, is_kept = model.input_strengths(), model.get_support()
    ax = prepared(ax, f"size of weights ({is_kept.sum():,} of {len(sizes):,} kept)", "")
    shown = np.argsort(-sizes, kind="stable")[:most]
    ax.barh(range(len(shown)), sizes[shown], color=BLUE, height=0.7)
    ax.set_yticks(range(len(shown)), [literal(model.encoding_.column_names[j]) for j in shown])
    for place in np.flatnonzero(~is_kept[shown]).tolist():
        ax.get_yticklabels()[place].set_color(GREY)
        ax.text(0, place, " not used", color=GREY, va="center", fontsize="small")
    ax.set_xlim(0, 1.05 * sizes.max() or 1)
    ax.invert_yaxis()
    return ax


def predicted_against_actual(
    actual: Floats, predicted: Floats, ax: Axes | None = None, name: str = "target"
) -> Axes:
    """A point for each row, or for a sample of many; a perfect model is on the diagonal."""
    ax = prepared(ax, f"actual {name}"[:50], "predicted")
    actual, predicted = np.ravel(actual), np.ravel(predicted)
    shown = np.random.default_rng(0).permutation(len(actual))[:_MOST_POINTS]
    opacity = 0.7 if len(shown) < 400 else 0.3
    ax.plot(actual[shown], predicted[shown], "o", color=BLUE, alpha=opacity, ms=3.5, mew=0)
    ends = [actual[shown].min(), actual[shown].max()]
    ax.plot(ends, ends, color=GREY, linewidth=1)
    return ax


def confusion_matrix(
    actual: Sequence[Any], predicted: Sequence[Any], ax: Axes | None = None
) -> Axes:
    """Rows by actual and predicted class. Past 20 classes, the rarest are shown as one."""
    ax = prepared(ax, "predicted", "actual")
    classes, codes, sizes = np.unique(
        [*actual, *predicted], return_inverse=True, return_counts=True
    )
    shown = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_CLASSES])
    places = np.full(len(classes), len(shown))
    places[shown] = np.arange(len(shown))
    names = [literal(label, 14) for label in classes[shown]] + ["others"] * (
        len(classes) > len(shown)
    )
    counts = np.zeros((len(names), len(names)), int)
    np.add.at(counts, tuple(places[codes].reshape(2, -1)), 1)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    size = min(10, 120 / len(names))
    across = [name[: max(44 // len(names), 1)].rstrip("\\") for name in names]
    ax.set_xticks(range(len(names)), across, fontsize=size)
    ax.set_yticks(range(len(names)), names, fontsize=size)
    for row, column in zip(*np.nonzero(counts), strict=True):
        colour = "white" if shares[row, column] > 0.6 else "black"
        count = str(counts[row, column])
        ax.text(column, row, count, ha="center", va="center", color=colour, fontsize=size)
    return ax
