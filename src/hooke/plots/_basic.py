"""General plots in Hooke's style, for lessons and for your own experiments."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from hooke._common import Floats
from hooke.plots._style import (
    BLUE,
    GREEN,
    GREY,
    PALETTE,
    RED,
    legend,
    literal,
    logarithmic,
    prepared,
)

Range = tuple[float, float] | None
_DASHES = ("-", "--", "-.", ":")


def curves(
    x: Floats,
    lines: Mapping[str, Floats],
    ax: Axes | None = None,
    *,
    xlabel: str = "",
    ylabel: str = "",
    ylim: Range = None,
    log: str = "",
    points: Mapping[str, tuple[Any, Any]] | None = None,
    faint: Floats | None = None,
    mark: float | None = None,
    corner: str = "upper right",
) -> Axes:
    """Labelled `lines` over `x`, told apart by dash as well as by colour.

    `log` names the logarithmic axes ("x", "y" or "xy"), `points` are labelled sets of dots,
    `faint` has a column for each background line, and `mark` is a position on x to point out.
    """
    ax = prepared(ax, xlabel, ylabel)
    for name in log:
        logarithmic(getattr(ax, f"{name}axis"))
    if faint is not None:
        gaps = np.full((1, faint.shape[1]), np.nan)  # one broken line draws faster than many
        ax.plot(
            np.tile(np.append(x, np.nan), faint.shape[1]),
            np.vstack([faint, gaps]).T.ravel(),
            color=GREY,
            linewidth=0.7,
            alpha=0.5,
        )
    drawn = []
    for k, (label, y) in enumerate(lines.items()):
        drawn += ax.plot(x, y, _DASHES[k % 4], color=PALETTE[k % 7], lw=2, label=literal(label, 60))
    for k, (label, where) in enumerate((points or {}).items()):
        style = ("black", "white", PALETTE[4])[k % 3], "osD"[k % 3]
        drawn += ax.plot(
            *where, style[1], mfc=style[0], mec="black", ms=5, label=literal(label, 60)
        )
    if mark is not None:
        ax.axvline(mark, color=GREY, linewidth=1.2)
    margin = 0.02 * (x[-1] - x[0]) if points and "x" not in log else 0
    ax.set(xlim=(x[0] - margin, x[-1] + margin), ylim=ylim)
    if drawn:
        legend(ax, drawn, loc=corner)
    return ax


def bars(
    names: Sequence[Any],
    values: Floats,
    ax: Axes | None = None,
    *,
    xlabel: str = "",
    ylabel: str = "",
    ylim: Range = None,
    log: bool = False,
) -> Axes:
    """A bar for each name."""
    ax = prepared(ax, xlabel, ylabel)
    if log:
        logarithmic(ax.yaxis)
    ax.bar(range(len(names)), values, color=BLUE, width=0.7)
    ax.set_xticks(range(len(names)), [literal(name) for name in names])
    ax.set(xlim=(-0.6, len(names) - 0.4), ylim=ylim)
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
    """Two weights: `contours` of the error around `free`, a penalty's `boundary`, and the
    `solution` on its `path`. Curves have shape (points, 2)."""
    ax = prepared(ax, "w₁", "w₂")
    ax.axhline(0, color=GREY, linewidth=0.6)
    ax.axvline(0, color=GREY, linewidth=0.6)
    rings = [ax.plot(*ring.T, color=BLUE, linewidth=1, label=labels[0])[0] for ring in contours]
    rings[0].set_linewidth(2)
    drawn = [rings[0], *ax.fill(*boundary.T, fc=RED + "33", ec=RED, lw=2, label=labels[1])]
    ax.plot(*path.T, ":", color=GREEN)
    drawn += ax.plot(*free, "x", color="black", label=labels[2])
    drawn += ax.plot(*solution, "o", color=GREEN, mec="black", ms=8, label=labels[3])
    ax.set_aspect("equal")
    legend(ax, drawn, loc="lower left")
    return ax
