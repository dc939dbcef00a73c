"""One fitted model: its weights, and its predictions beside the truth."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from numpy.typing import ArrayLike

from hooke._common import Floats, check_count
from hooke._statistics import TINY
from hooke.plots._errors import paired_rows
from hooke.plots._labels import font_size, natural_order, number, width_of
from hooke.plots._style import BLUE, GREY, name_columns, name_rows, prepared

if TYPE_CHECKING:
    from hooke import LinearClassifier, LinearRegressor, MLPClassifier, MLPRegressor

type Model = LinearRegressor | LinearClassifier | MLPRegressor | MLPClassifier

_MOST_POINTS = 1500
_FEW_POINTS = 400  # more than this overlap, so they are drawn fainter
_DARKEST_CELL = 0.6  # an opacity on which text stays legible, in a light or a dark theme


def _dots(ax: Axes, x: Floats, y: Floats) -> None:
    ax.plot(x, y, "o", color=BLUE, alpha=0.7 if len(x) < _FEW_POINTS else 0.3, ms=3.5, mew=0)


def weights_by_layer(model: Model, ax: Axes | None = None) -> Axes:
    """Plot the spread of each layer's nonzero standardised weights, and its share of zeros.

    Parameters
    ----------
    model : estimator
        A fitted Hooke estimator.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from hooke import LinearRegressor, plots
    >>> model = LinearRegressor("l1", gamma=1000.0).fit(*load_diabetes(return_X_y=True))
    >>> ax = plots.weights_by_layer(model)
    """
    ax = prepared(ax, "", "standardised weight")
    layers = [np.ravel(same) for same in zip(*model.standardized_weights(), strict=True)]
    random = np.random.default_rng(0)
    for k, weights in enumerate(layers):
        shown = random.permutation(weights[weights != 0])[:_MOST_POINTS]
        _dots(ax, k + random.uniform(-0.3, 0.3, len(shown)), shown)
    zeros = [f"{np.mean(weights == 0):.0%}\N{NO-BREAK SPACE}zero" for weights in layers]
    name_columns(ax, [f"layer {k}, {share}" for k, share in enumerate(zeros, 1)])
    ax.axhline(0, color=GREY, linewidth=0.7)
    return ax


def inputs_kept(model: Model, ax: Axes | None = None, most: int = 15) -> Axes:
    """Plot the columns with the largest standardised weights, and mark those that were dropped.

    Parameters
    ----------
    model : estimator
        A fitted Hooke estimator.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, a new figure.
    most : int, default 15
        The most columns to show.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from hooke import LinearRegressor, plots
    >>> model = LinearRegressor("l1", gamma=1000.0).fit(*load_diabetes(return_X_y=True))
    >>> ax = plots.inputs_kept(model, most=5)
    """
    check_count("most", most)
    sizes, is_kept = model.input_strengths(), model.get_support()
    ax = prepared(ax, "", "")
    shown = np.argsort(-sizes, kind="stable")[:most]
    ax.barh(range(len(shown)), sizes[shown], color=BLUE, height=0.7)
    name_rows(ax, [model.encoding_.column_names[j] for j in shown])
    for place in np.flatnonzero(~is_kept[shown]).tolist():
        ax.text(0, place, " not used", color=GREY, va="center")
    ax.set_xlabel(f"size of weights\n({is_kept.sum():,} of {len(sizes):,} kept)")
    ax.set_xlim(0, 1.05 * sizes.max() or 1)
    ax.locator_params("x", nbins=3)
    return ax


def predicted_against_actual(
    actual: ArrayLike, predicted: ArrayLike, ax: Axes | None = None, name: str = "target"
) -> Axes:
    """Plot a point for each row, or for a sample of many. A perfect model is on the diagonal.

    Parameters
    ----------
    actual, predicted : array-like of shape (n_samples,)
        The true and the predicted targets.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, a new figure.
    name : str, default "target"
        The target's name, for the x axis.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> from hooke import plots
    >>> ax = plots.predicted_against_actual([1, 2, 3], [1.1, 1.8, 3.2], name="price")
    """
    ax = prepared(ax, f"actual {name}", "predicted")
    actual, predicted = np.ravel(actual), np.ravel(predicted)
    shown = np.random.default_rng(0).permutation(len(actual))[:_MOST_POINTS]
    _dots(ax, actual[shown], predicted[shown])
    ends = [actual[shown].min(), actual[shown].max()]
    ax.plot(ends, ends, color=GREY, linewidth=1)
    ax.locator_params("x", nbins=4)  # targets such as prices have long labels
    return ax


def confusion_matrix(
    actual: ArrayLike,
    predicted: ArrayLike,
    ax: Axes | None = None,
    most: int = 20,
    *,
    sample_weight: ArrayLike | None = None,
) -> Axes:
    """Plot the number of rows for each actual and predicted class.

    The diagonal holds the correct predictions and nothing else.

    Parameters
    ----------
    actual, predicted : array-like of shape (n_samples,)
        The true and the predicted classes.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, a new figure.
    most : int, default 20
        The most classes to name. Rarer ones share the row "others", and predictions of them are
        split between the columns "others, right" and "others, wrong".
    sample_weight : array-like of shape (n_samples,), optional
        A weight of 2 counts as a repeated row.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> from hooke import plots
    >>> ax = plots.confusion_matrix(["9", "10", "10"], ["9", "9", "10"])
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['9', '10']
    """
    check_count("most", most)
    counts, rows, columns = _count_pairs(*paired_rows(actual, predicted, sample_weight), most)
    ax = prepared(ax, "predicted", "actual")
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), TINY)
    colours = np.tile(to_rgba(BLUE), (*counts.shape, 1))
    colours[..., 3] = _DARKEST_CELL * shares
    ax.imshow(colours, aspect="auto", interpolation="none")
    room = name_columns(ax, columns, taken=name_rows(ax, rows))
    cells = np.argwhere(counts).tolist()
    texts = [number(counts[row, column]) for row, column in cells]
    size = font_size() * min(1, 0.9 * room / width_of([*texts, "0"]))
    for (row, column), text in zip(cells, texts, strict=True):
        ax.text(column, row, text, ha="center", va="center", fontsize=size)
    return ax


def _count_pairs(
    actual: np.ndarray, predicted: np.ndarray, weights: Floats, most: int
) -> tuple[np.ndarray, list[object], list[object]]:
    """The confusion matrix, and the names of its rows and columns."""
    classes, codes, sizes = np.unique(
        [*actual, *predicted], return_inverse=True, return_counts=True
    )
    commonest = np.argsort(-sizes, kind="stable")[:most]
    named = sorted(commonest, key=lambda code: natural_order(classes[code]))
    rows, columns, others = list(classes[named]), list(classes[named]), len(named)
    if len(classes) > others:
        rows, columns = [*rows, "others"], [*columns, "others, right", "others, wrong"]
    places = np.full(len(classes), others)
    places[named] = np.arange(others)
    truth, said = codes.reshape(2, -1)
    is_wrong_other = (places[said] == others) & (said != truth)
    counts = np.zeros((len(rows), len(columns)))
    np.add.at(counts, (places[truth], places[said] + is_wrong_other), weights)
    return counts, rows, columns
