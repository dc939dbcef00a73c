"""Plots as SVG text, for pages. No pyplot window is involved."""

import io
import threading
import warnings
from collections.abc import Callable

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

Draw = Callable[[Axes], object]
_one_at_a_time = threading.Lock()


class Sheet:
    """Axes side by side, each `width` inches, for drawing the same plots again and again.

    Building axes and their ticks is half of a plot's time, so only their contents are replaced.
    """

    def __init__(self, count: int, width: float = 5.2, height: float = 3.5) -> None:
        self._figure, self._width = Figure(figsize=(width * count, height)), width
        self._axes = [self._figure.add_subplot(1, count, k + 1) for k in range(count)]

    def svg(self, *draws: Draw) -> str:
        text = io.StringIO()
        # Text stays text, so that the browser's fonts can show any script.
        with _one_at_a_time, rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            for k, (ax, draw) in enumerate(zip(self._axes, draws, strict=True)):
                for artist in (*ax.lines, *ax.patches, *ax.collections, *ax.texts, *ax.images):
                    artist.remove()
                ax.legend_, ax.containers = None, []
                ax.relim()
                draw(ax)
                self._place(ax, k)
            self._figure.savefig(text, format="svg", metadata={"Creator": None, "Date": None})
        return text.getvalue()

    def _place(self, ax: Axes, k: int) -> None:
        """A layout engine would draw everything twice, and shift the axes as the data moves."""
        labels = ax.yaxis.get_major_formatter().format_ticks(list(ax.get_yticks()))
        inches = np.clip(0.3 + 0.082 * max(map(len, labels), default=0), 0.8, self._width / 2)
        left, count = inches / self._width, len(self._axes)
        ax.set_position(((k + left) / count, 0.15, (0.96 - left) / count, 0.8))
        if ax.get_aspect() == "auto":
            ax.xaxis.set_label_coords(0.5, -0.11)
            ax.yaxis.set_label_coords((0.25 / self._width - left) / (0.96 - left), 0.5)


def svg(*draws: Draw, width: float = 5.2, height: float = 3.5) -> str:
    """Functions of an axes, drawn side by side."""
    return Sheet(len(draws), width, height).svg(*draws)
