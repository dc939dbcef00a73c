"""Where a model goes wrong: its calibration, and its commonest mistakes."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from hooke._common import Floats, check_count
from hooke._diagnostics import calibration_bins, mistakes
from hooke.plots._style import BLUE, GREY, label_x, name_rows, prepared


def row_weights(sample_weight: ArrayLike | None, n_rows: int) -> Floats:
    weights = np.ones(n_rows) if sample_weight is None else np.ravel(sample_weight).astype(float)
    if len(weights) != n_rows or not (weights >= 0).all() or not 0 < weights.sum() < np.inf:
        raise ValueError(
            f"sample_weight must hold {n_rows:,} finite numbers, none negative and not all zero."
        )
    return weights


def paired_rows(
    actual: ArrayLike, predicted: ArrayLike, sample_weight: ArrayLike | None
) -> tuple[Any, Any, Floats]:
    """All three as flat arrays of one length."""
    actual, predicted = np.ravel(actual), np.ravel(predicted)
    if len(actual) != len(predicted) or not len(actual):
        raise ValueError(
            "actual and predicted must have one entry for each row; "
            f"got {len(actual):,} and {len(predicted):,}."
        )
    return actual, predicted, row_weights(sample_weight, len(actual))


def calibration(
    actual: ArrayLike,
    predicted: ArrayLike,
    ax: Axes | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    xlabel: str = "predicted probability",
    ylabel: str = "share that came true",
) -> Axes:
    """Plot the mean outcome against the mean prediction, in up to ten bins of equal weight.

    A well calibrated model lies on the diagonal.

    Parameters
    ----------
    actual : array-like of shape (n_samples,)
        Whether each row was of the class; or for a regressor, its target.
    predicted : array-like of shape (n_samples,)
        The probability given to that class; or the prediction.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, a new figure.
    sample_weight : array-like of shape (n_samples,), optional
        A weight of 2 counts as a repeated row.
    xlabel, ylabel : str, optional
        The axes' labels.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> from hooke import plots
    >>> ax = plots.calibration([False, False, True, True], [0.1, 0.4, 0.35, 0.8])
    """
    actual, predicted, weights = paired_rows(actual, predicted, sample_weight)
    if actual.dtype.kind not in "biuf":
        raise ValueError("actual must be true or false for each row, such as y == 'yes'.")
    points = np.array([own[:2] for own in calibration_bins(actual * 1.0, predicted, weights)])
    ax, ends = prepared(ax, xlabel, ylabel), [min(points.min(), 0), points.max()]
    ax.plot(*points.T, "o-", color=BLUE, markersize=5, zorder=3)
    ax.plot(ends, ends, color=GREY, linewidth=1)
    ax.locator_params("x", nbins=5)
    return ax


def commonest_mistakes(
    actual: ArrayLike,
    predicted: ArrayLike,
    ax: Axes | None = None,
    most: int = 10,
    *,
    sample_weight: ArrayLike | None = None,
) -> Axes:
    """Plot the pairs of classes that are confused most often. It suits any number of classes.

    Parameters
    ----------
    actual, predicted : array-like of shape (n_samples,)
        The true and the predicted classes.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, a new figure.
    most : int, default 10
        The most pairs to show.
    sample_weight : array-like of shape (n_samples,), optional
        A weight of 2 counts as a repeated row.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> from hooke import plots
    >>> ax = plots.commonest_mistakes(list("QQOD"), list("OOOO"))
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['Q taken for O', 'D taken for O']
    """
    check_count("most", most)
    found = mistakes(*paired_rows(actual, predicted, sample_weight))[:most]
    ax = prepared(ax, "", "")
    ax.barh(range(len(found)), [own.weight for own in found], color=BLUE, height=0.7)
    names = [f"{own.actual} taken for {own.predicted}" for own in found]
    label_x(ax, "rows", name_rows(ax, names or ["(no mistakes)"]))
    ax.locator_params("x", integer=sample_weight is None)
    return ax
