"""Plots as SVG text, for pages. No pyplot window is involved."""

import io
import threading
import warnings
from collections.abc import Callable
from typing import NamedTuple

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator
from matplotlib.transforms import ScaledTranslation

from hooke.plots._labels import LINE_HEIGHT, font_size, height_of, width_of
from hooke.plots._style import POINTS_PER_INCH, SHEET_ID

Draw = Callable[[Axes], object]
"""A function that draws on the axes that it is given."""

# Lengths are in points.
_EDGE = 3
_TICK = 7  # a tick mark and the space after it
_GAP = 4
_USUAL_TICK_LABEL = "−0.5"  # room for this is always left, so that the axes seldom move
_LEAST_PLOT_SHARE = 0.5  # of the height asked for; past that, the picture grows

# Black and white trade places. The colours travel as variables, because a selector cannot reach
# from the figure into the copies that markers are drawn with.
_DARK_THEME = f"""<style>@media (prefers-color-scheme: dark) {{
#{SHEET_ID} {{ --hooke-ink: #e8e8e8; --hooke-paper: #121212; fill: var(--hooke-ink) }}
[style*="stroke: #000000"] {{ stroke: var(--hooke-ink, black) !important }}
[style*="fill: #ffffff"] {{ fill: var(--hooke-paper, white) !important }}
}}</style>"""
_one_at_a_time = threading.Lock()


class _Margins(NamedTuple):
    left: float
    right: float
    bottom: float
    top: float


class Sheet:
    """Axes side by side, for drawing the same plots again and again.

    Building axes and their ticks is half of a plot's time, so only their contents are replaced.

    Parameters
    ----------
    count : int
        The number of plots.
    width, height : float
        Each plot's size in inches. The height grows if the labels need it.
    legend_lines : int, default 0
        Lines of legend to leave room for in any case, so that separate sheets line up.

    Examples
    --------
    >>> from hooke import plots
    >>> sheet = plots.Sheet(1)
    >>> frames = [sheet.svg(lambda ax: plots.bars(["a", "b"], [1, k], ax)) for k in (2, 3)]
    >>> frames[0] == frames[1]
    False
    """

    def __init__(
        self, count: int, width: float = 5.2, height: float = 3.5, *, legend_lines: int = 0
    ) -> None:
        self._figure = Figure(figsize=(width * count, height))
        self._figure.set_layout_engine("none")
        self._figure.set_gid(SHEET_ID)
        FigureCanvasAgg(self._figure)  # keeps one renderer for measuring legends
        self._width, self._height = width * POINTS_PER_INCH, height * POINTS_PER_INCH
        self._legend_lines = legend_lines
        self._axes = [self._figure.add_subplot(1, count, k + 1) for k in range(count)]

    def svg(self, *draws: Draw) -> str:
        """Replace the plots.

        Parameters
        ----------
        *draws : callable
            One function of an axes for each plot.

        Returns
        -------
        str
            An SVG document, as from `hooke.plots.svg`.
        """
        text = io.StringIO()
        # Text stays text, so that the browser's fonts can show any script.
        with _one_at_a_time, rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            self._place([self._usual_margins()] * len(self._axes), self._height)
            for ax, draw in zip(self._axes, draws, strict=True):
                _empty(ax)
                draw(ax)
            self._fit_labels()
            self._figure.savefig(text, format="svg", metadata={"Creator": None, "Date": None})
        return text.getvalue().replace("<defs>", f"<defs>{_DARK_THEME}", 1)

    def _usual_margins(self) -> _Margins:
        line = LINE_HEIGHT * font_size()
        return _Margins(
            left=_EDGE + line + _GAP + width_of([_USUAL_TICK_LABEL]) + _TICK,
            right=_EDGE + width_of([_USUAL_TICK_LABEL]) / 2,
            bottom=_EDGE + line + _GAP + line + _TICK,
            top=_EDGE + _GAP + self._legend_lines * line,
        )

    def _fit_labels(self) -> None:
        """A layout engine would draw everything twice, and shift the axes as the data moves."""
        usual, margins, plot_height = self._usual_margins(), [], _LEAST_PLOT_SHARE * self._height
        for ax in self._axes:
            rows, columns = _tick_labels(ax.yaxis), _tick_labels(ax.xaxis)
            is_upright = ax.xaxis.get_major_ticks(1)[0].label1.get_rotation() == 90
            beside = _TICK + width_of([*rows, _USUAL_TICK_LABEL]) + _GAP
            below = _TICK + (width_of(columns) if is_upright else height_of(columns)) + _GAP
            self._move_label(ax.yaxis, (0, 0.5), -beside, 0)
            self._move_label(ax.xaxis, (0.5, 0), 0, -below)
            above = height_of([ax.get_title()]) + _GAP if ax.get_title() else 0
            if legend := ax.get_legend():
                above += legend.get_window_extent().height * POINTS_PER_INCH / self._figure.dpi
            overhang = 0 if is_upright else width_of(columns[-1:]) / 2
            margins.append(
                _Margins(
                    left=_EDGE + height_of([ax.get_ylabel()]) + beside,
                    right=max(usual.right, _EDGE + overhang),
                    bottom=_EDGE + height_of([ax.get_xlabel()]) + below,
                    top=max(usual.top, _EDGE + _GAP + above),
                )
            )
            if isinstance(ax.yaxis.get_major_locator(), FixedLocator):
                plot_height = max(plot_height, len(rows) * (height_of(rows) + 1))
            plot_height = max(plot_height, width_of([ax.get_ylabel()]))
        needed = plot_height + max(margin.top + margin.bottom for margin in margins)
        self._place(margins, max(self._height, needed))

    def _move_label(self, axis: Axis, anchor: tuple[float, float], dx: float, dy: float) -> None:
        inches = dx / POINTS_PER_INCH, dy / POINTS_PER_INCH
        shift = ScaledTranslation(*inches, self._figure.dpi_scale_trans)
        axis.set_label_coords(*anchor, transform=axis.axes.transAxes + shift)

    def _place(self, margins: list[_Margins], height: float) -> None:
        self._figure.set_figheight(height / POINTS_PER_INCH)
        total = self._width * len(self._axes)
        for k, (ax, (left, right, bottom, top)) in enumerate(zip(self._axes, margins, strict=True)):
            x, width = (k * self._width + left) / total, (self._width - left - right) / total
            ax.set_position((x, bottom / height, width, 1 - (bottom + top) / height))


def _empty(ax: Axes) -> None:
    for artist in (*ax.lines, *ax.patches, *ax.collections, *ax.texts, *ax.images):
        artist.remove()
    ax.legend_, ax.containers = None, []
    if ax.get_yscale() == "asinh":  # chosen for the last data; other scales belong to the plot
        ax.set_yscale("linear")
    ax.relim()
    ax.set_autoscale_on(True)


def _tick_labels(axis: Axis) -> list[str]:
    """Of the ticks that are in view."""
    ticks, (low, high) = list(axis.get_majorticklocs()), sorted(axis.get_view_interval())
    labels = axis.get_major_formatter().format_ticks(ticks)
    return [label for tick, label in zip(ticks, labels, strict=True) if low <= tick <= high]


def svg(*draws: Draw, width: float = 5.2, height: float = 3.5) -> str:
    """Draw plots side by side, without a window.

    The picture turns light on dark where the page that shows it does. Its text is 10 points high
    unless Matplotlib is set otherwise, so a `width` of 4.2 or less stays legible on a phone.

    Parameters
    ----------
    *draws : callable
        One function of an axes for each plot.
    width, height : float
        Each plot's size in inches. The height grows if the labels need it.

    Returns
    -------
    str
        An SVG document whose text is text, which a browser can show in any script.

    Examples
    --------
    >>> from hooke import plots
    >>> "東京" in plots.svg(lambda ax: plots.bars(["東京", "Oslo"], [3, 1], ax))
    True
    """
    return Sheet(len(draws), width, height).svg(*draws)
