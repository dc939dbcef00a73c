"""General plots in Hooke's style, for lessons and for your own experiments."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Literal

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from hooke._common import Floats
from hooke.plots._style import (
    BLUE,
    GREEN,
    GREY,
    PALETTE,
    RED,
    legend,
    logarithmic,
    name_columns,
    prepared,
)

Range = tuple[float, float] | None
_DASHES = ("-", "--", "-.", ":")
_DOTS = (  # all under the lines, whose zorder is 2
    {"marker": "o", "mfc": "black", "ms": 4.5, "zorder": 1.5},
    {"marker": "s", "mfc": "white", "ms": 4.5, "zorder": 1.5},
    {"marker": "D", "mfc": PALETTE[4], "ms": 3, "mew": 0, "zorder": 1},
)
_X_MARGIN = 0.025  # so that a point or a mark at either end is clear of the frame


def curves(
    x: ArrayLike,
    lines: Mapping[str, ArrayLike],
    ax: Axes | None = None,
    *,
    xlabel: str = "",
    ylabel: str = "",
    ylim: Range = None,
    log: Literal["", "x", "y", "xy"] = "",
    points: Mapping[str, tuple[ArrayLike, ArrayLike]] | None = None,
    faint: Floats | None = None,
    mark: float | None = None,
) -> Axes:
    """Plot labelled lines, told apart by dash as well as by colour.

    Parameters
    ----------
    x : array-like of shape (n,)
        Where the lines are evaluated.
    lines : mapping of str to array-like of shape (n,)
        Each line's label and heights.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, a new figure.
    xlabel, ylabel : str, optional
        The axes' labels.
    ylim : (float, float), optional
        The range of y; by default, that of the data.
    log : {"", "x", "y", "xy"}, default ""
        The axes that are logarithmic.
    points : mapping of str to (array-like, array-like), optional
        Labelled sets of dots, each as its x and y values.
    faint : ndarray of shape (n, k), optional
        A column for each grey line in the background.
    mark : float, optional
        A position on x to point out with an upright line.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> from hooke import plots, theory
    >>> gammas = np.logspace(-2, 2)
    >>> ax = plots.curves(gammas, {"kept": theory.shrinkage(1, gammas)}, log="x", mark=1)
    """
    ax, x = prepared(ax, xlabel, ylabel), np.asarray(x)
    for name in log:
        logarithmic(getattr(ax, f"{name}axis"))
    if faint is not None:
        breaks = np.full((1, faint.shape[1]), np.nan)  # one broken line draws faster than many
        ax.plot(
            np.tile(np.append(x, np.nan), faint.shape[1]),
            np.vstack([faint, breaks]).T.ravel(),
            color=GREY,
            linewidth=0.7,
            alpha=0.5,
        )
    drawn: list[Artist] = []
    for (label, y), dash, colour in zip(lines.items(), cycle(_DASHES), cycle(PALETTE)):
        drawn += ax.plot(x, y, dash, color=colour, linewidth=2, label=label)
    for (label, where), style in zip((points or {}).items(), cycle(_DOTS)):
        drawn += ax.plot(*where, linestyle="", mec="black", label=label, **style)  # type: ignore[arg-type]
    if mark is not None:
        ax.axvline(mark, color=GREY, linewidth=1.2)
    ax.set_xmargin(_X_MARGIN)
    if ylim:
        ax.set_ylim(ylim)
    if drawn:
        legend(ax, drawn)
    return ax


def bars(
    names: Sequence[object],
    values: ArrayLike,
    ax: Axes | None = None,
    *,
    xlabel: str = "",
    ylabel: str = "",
    ylim: Range = None,
    log: bool = False,
) -> Axes:
    """Plot a bar for each name, in the order given.

    Parameters
    ----------
    names : sequence
        The bars' labels. Long ones are wrapped or turned upright.
    values : array-like
        The bars' heights.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, a new figure.
    xlabel, ylabel : str, optional
        The axes' labels.
    ylim : (float, float), optional
        The range of y; by default, that of the data.
    log : bool, default False
        Whether y is logarithmic.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> from hooke import plots
    >>> ax = plots.bars(["ridge", "lasso"], [0.52, 0.47], ylabel="error")
    """
    ax = prepared(ax, xlabel, ylabel)
    if log:
        logarithmic(ax.yaxis)
    floor = ylim[0] if log and ylim else 0  # a logarithmic axis has no zero to stand on
    ax.bar(range(len(names)), np.asarray(values) - floor, bottom=floor, color=BLUE, width=0.7)
    name_columns(ax, names)
    if ylim:
        ax.set_ylim(ylim)
    return ax


def error_contours(
    contours: Sequence[Floats],
    boundary: Floats,
    free: Floats,
    path: Floats,
    solution: Floats,
    ax: Axes | None = None,
    labels: Sequence[str] = ("equal error", "equal penalty", "no penalty", "solution"),
) -> Axes:
    """Plot how an error and a penalty meet in the plane of two weights.

    Parameters
    ----------
    contours : sequence of ndarray of shape (points, 2)
        Curves of equal error. The first is drawn bold.
    boundary : ndarray of shape (points, 2)
        A curve of equal penalty.
    free : ndarray of shape (2,)
        The best weights with no penalty.
    path : ndarray of shape (points, 2)
        The solutions as the strength grows.
    solution : ndarray of shape (2,)
        The best weights with the penalty.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, a new figure.
    labels : sequence of four str, optional
        The legend's words for the contours, the boundary, `free` and `solution`.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> from hooke import experiments, plots
    >>> ax = plots.error_contours(*experiments.two_weights("l1", gamma=3.0)[:5])
    """
    ax = prepared(ax, "w₁", "w₂")
    ax.axhline(0, color=GREY, linewidth=0.6)
    ax.axvline(0, color=GREY, linewidth=0.6)
    rings = [ax.plot(*ring.T, color=BLUE, linewidth=1, label=labels[0])[0] for ring in contours]
    rings[0].set_linewidth(2)
    drawn = [rings[0], *ax.fill(*boundary.T, fc=(RED, 0.2), ec=RED, lw=2, label=labels[1])]
    ax.plot(*path.T, ":", color=GREEN)
    drawn += ax.plot(*free, "x", color="black", label=labels[2])
    drawn += ax.plot(*solution, "o", color=GREEN, mec="black", ms=7, label=labels[3])
    legend(ax, drawn)
    ax.set_aspect("equal", anchor="W")
    return ax
