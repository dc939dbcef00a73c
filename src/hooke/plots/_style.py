"""The look that all plots share: colours, axes, names on ticks, and legends."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import Formatter, LogLocator, MaxNLocator, NullLocator
from matplotlib.transforms import ScaledTranslation

from hooke._common import Floats
from hooke.plots._labels import font_size, height_of, number, width_of, wrapped

PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
"""Okabe and Ito's colours, which readers with any common colour blindness can tell apart."""
BLUE, RED, GREEN = PALETTE[:3]
GREY = "#777777"
POINTS_PER_INCH = 72
SHEET_ID = "hooke-plot"
"""Marks the figure of a `Sheet`, which makes room for labels and legends by itself."""

_NAME_SHARE = 0.5  # of a plot's width, the most that a name beside an axis may take
_GAP = 4  # points between neighbouring labels
_HANDLE, _HANDLE_GAP, _COLUMN_GAP = 1.6, 0.4, 0.9  # a legend's spacing, in font sizes
_LEAST_TICK_GAP = 0.09  # as a share of the axis
_VALLEY = 4  # an error axis is compressed if it reaches this many times the lowest error


class _Numbers(Formatter):
    """Whole values on every tick, with no offset in a corner."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        assert self.axis is not None
        is_rounding_error = abs(x) < 1e-9 * min(abs(end) for end in self.axis.get_view_interval())
        return number(0 if is_rounding_error else x, digits=12)


def size_of(ax: Axes) -> tuple[float, float]:
    """The plotting area's width and height in points."""
    points_per_pixel = POINTS_PER_INCH / ax.figure.dpi
    return ax.bbox.width * points_per_pixel, ax.bbox.height * points_per_pixel


def _is_on_sheet(ax: Axes) -> bool:
    return ax.figure.get_gid() == SHEET_ID


def prepared(ax: Axes | None, xlabel: str, ylabel: str) -> Axes:
    """The given axes or new ones, labelled and in Hooke's style."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    for axis, label, room in zip((ax.xaxis, ax.yaxis), (xlabel, ylabel), size_of(ax), strict=True):
        axis.set_label_text(wrapped([label], room)[0])
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(_Numbers())
    return ax


def logarithmic(axis: Axis) -> None:
    """With plain labels: typesetting powers as mathematics is most of the time a plot takes."""
    if axis.get_scale() != "log":
        getattr(axis.axes, f"set_{axis.axis_name}scale")("log")  # type: ignore[attr-defined]
    axis.set_major_locator(LogLocator(numticks=6))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(_Numbers())


def strength_axis(ax: Axes, gammas: Floats) -> Floats:
    """Make x logarithmic, and return where the strengths lie on it; zero goes to the far left."""
    logarithmic(ax.xaxis)
    positive = gammas[gammas > 0]
    if len(positive) == len(gammas):
        if gammas[-1] < 20 * gammas[0]:  # too few powers of ten to label the axis
            ticks = np.geomspace(gammas[0], gammas[-1], 4)
            ax.set_xticks(ticks, [number(tick) for tick in ticks])
        return gammas
    weakest, strongest = (positive[0], positive[-1]) if len(positive) else (10.0, 1.0)
    powers = np.arange(np.ceil(np.log10(weakest) - 0.3), np.log10(strongest) + 0.01)
    stride = len(powers) // 5 + 1
    ticks, zero = 10 ** powers[::stride], weakest / 10**stride
    ax.set_xticks([zero, *ticks], ["0", *map(number, ticks)])
    return np.append(zero, positive)


def keep_valley_visible(ax: Axes, lowest: float) -> None:
    """Compress the top of an error axis where large errors would flatten the part that matters."""
    limits = [other.dataLim for other in ax.get_shared_y_axes().get_siblings(ax)]
    top = max(box.y1 for box in limits)
    if top > _VALLEY * lowest > 0:
        linear = 1.5 * lowest  # the axis is nearly linear below this, and logarithmic above
        ax.set_yscale("asinh", linear_width=linear)
        evenly = linear * np.sinh(np.linspace(0, np.arcsinh(top / linear), 6))
        rounded = np.unique([float(f"{tick:.1g}") for tick in evenly])
        # Rounding can bring two ticks together, such as 0.9 and 1; the higher one stays.
        gaps = np.diff(np.arcsinh(rounded / linear), append=np.inf)
        ticks = rounded[gaps > _LEAST_TICK_GAP * np.arcsinh(top / linear)].tolist()
        ax.set_yticks(ticks, [number(tick) for tick in ticks])
        ax.yaxis.set_minor_locator(NullLocator())
        ax.set_ylim(min(0, *(box.y0 for box in limits)), 1.15 * max(top, ticks[-1]))


def name_rows(ax: Axes, names: Sequence[object]) -> float:
    """Label positions 0, 1, … of the y axis, from the top. Returns the labels' width in points."""
    width, height = size_of(ax)
    labels = wrapped(names, _NAME_SHARE * width)
    shrink = 1 if _is_on_sheet(ax) else min(1, height / len(labels) / height_of(labels))
    ax.set_yticks(range(len(labels)), labels, fontsize=shrink * font_size())
    ax.set_ylim(len(labels) - 0.5, -0.5)
    return shrink * width_of(labels)


def label_x(ax: Axes, label: str, taken: float) -> None:
    """Label the x axis of a plot whose row names take so many points of its width."""
    room = max(size_of(ax)[0] - taken, _NAME_SHARE * size_of(ax)[0])
    ax.set_xlabel(wrapped([label], room)[0])
    ax.locator_params("x", nbins=3)


def name_columns(ax: Axes, names: Sequence[object], taken: float = 0) -> float:
    """Label positions 0, 1, … of the x axis, upright if they do not fit side by side.

    `taken` is the width that row names need. Returns each column's width. Both are in points.
    """
    width = size_of(ax)[0]
    room = (width - taken) / max(len(names), 1)
    words = [word for name in names for word in str(name).split(" ")]
    labels, rotation = wrapped(names, room - _GAP), 0
    if width_of(words) > room - _GAP or height_of(labels) > height_of(["\n\n"]):
        labels, rotation = wrapped(names, _NAME_SHARE * width), 90
        if height_of(labels) > room:
            labels = wrapped(names, math.inf)
    size = min(font_size(), room)
    ax.set_xticks(range(len(labels)), labels, rotation=rotation, fontsize=size)
    ax.set_xlim(-0.5, max(len(labels), 1) - 0.5)
    return room


def legend(ax: Axes, handles: Iterable[Artist]) -> None:
    """Above the axes, where it can cover nothing, in as many columns as fit."""
    handles, width = list(handles), size_of(ax)[0]
    handle, gap = (_HANDLE + _HANDLE_GAP) * font_size(), _COLUMN_GAP * font_size()
    # Labels are passed explicitly, because Matplotlib hides those that start with an underscore.
    labels = wrapped([artist.get_label() for artist in handles], width - handle)

    def fits(count: int) -> bool:
        columns = np.array_split(np.array(labels, object), count)
        return sum(handle + width_of(column) + gap for column in columns) - gap <= width

    box = ax.legend(
        handles,
        labels,
        ncols=next(filter(fits, range(len(labels), 1, -1)), 1),
        loc="lower left",
        bbox_to_anchor=(0, 1),
        frameon=False,
        borderpad=0,
        borderaxespad=0.4,
        labelspacing=0.25,
        handlelength=_HANDLE,
        handletextpad=_HANDLE_GAP,
        columnspacing=_COLUMN_GAP,
    )
    if not _is_on_sheet(ax):
        _make_room_above(ax, box.get_window_extent().height / ax.figure.dpi + 0.08)


def _make_room_above(ax: Axes, inches: float) -> None:
    """On a user's figure, keep the legend inside the figure and under any title."""
    figure = ax.figure
    corner = figure.dpi_scale_trans + ScaledTranslation(0, 1, ax.transAxes)  # type: ignore[arg-type]
    ax.inset_axes((0, 0, 0.1, inches), transform=corner).set_axis_off()  # titles avoid insets
    if figure.figure.get_layout_engine() is None:
        left, bottom, width, height = ax.get_position(original=True).bounds
        lost = min(inches * figure.dpi / figure.bbox.height, height / 2)
        ax.set_position((left, bottom, width, height - lost))
        ax.set_in_layout(True)  # set_position turns this off, which would defeat tight_layout
