"""The panels' plots, described as data, on ranges that hold all of it."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from hooke import plots
from hooke._common import Floats
from hooke.experiments import GRID

Words = Mapping[str, str]
Draw = Callable[[Axes], object]
Range = tuple[float, float]

_WIDENING = 0.25  # of the usual range
_CLEARANCE = 0.02  # of the range, between the data and the frame


def holding(usual: Range, *data: ArrayLike) -> Range:
    """The usual range, widened in coarse steps until the data fits, so that it seldom moves."""
    values = np.concatenate([usual, *map(np.ravel, data)])
    step = _WIDENING * (usual[1] - usual[0])
    low = usual[0] - step * np.ceil((usual[0] - np.nanmin(values)) / step)
    high = usual[1] + step * np.ceil((np.nanmax(values) - usual[1]) / step)
    return low - _CLEARANCE * (high - low), high + _CLEARANCE * (high - low)


def holding_decades(usual: Range, *data: ArrayLike) -> Range:
    """As `holding`, for a logarithmic axis."""
    low, high = np.log10(usual).tolist()
    low, high = holding((low, high), *(np.log10(np.asarray(values)) for values in data))
    return 10**low, 10**high


def chart(
    words: Words,
    x: Floats,
    lines: Mapping[str, ArrayLike],
    labels: tuple[str, str],
    usual: Range,
    *,
    points: Mapping[str, tuple[Floats, Floats]] | None = None,
    faint: Floats | None = None,
    room_for: ArrayLike = (),
    **options: Any,
) -> Draw:
    """Curves and points. Their names and the axes' labels are looked up in `words`.

    `room_for` is data that another setting will show, so that the range need not move then.
    """
    points = points or {}
    shown = [*lines.values(), *(t for _, t in points.values()), () if faint is None else faint]
    fitted = holding_decades if "y" in options.get("log", "") else holding
    xlabel, ylabel = (words.get(label, label) for label in labels)
    return partial(
        plots.curves,
        x,
        {words.get(name, name): line for name, line in lines.items()},
        points={words[name]: some for name, some in points.items()},
        faint=faint,
        xlabel=xlabel,
        ylabel=ylabel,
        ylim=fitted(usual, *shown, room_for),
        **options,
    )


def fits(
    words: Words, lines: Mapping[str, ArrayLike], usual: Range = (-2, 2), **options: Any
) -> Draw:
    """Fitted curves over the experiments' grid of x."""
    return chart(words, GRID, lines, ("x", "t"), usual, **options)


def bars(words: Words, values: Floats, labels: tuple[str, str], **options: Any) -> Draw:
    """A bar for each value, numbered from 1. The axes' labels are looked up in `words`."""
    names, (xlabel, ylabel) = range(1, len(values) + 1), (words[label] for label in labels)
    return partial(plots.bars, names, values, xlabel=xlabel, ylabel=ylabel, **options)
