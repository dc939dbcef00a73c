"""The two things that sections are made of, besides sentences."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from hooke import plots
from hooke.estimators._summary import image_address

_WIDTH = 4.2
"""In inches. On a phone, the text of a wider plot would fall under 11 pixels."""
_HEIGHT = 2.8
_BAR_HEIGHT, _BAR_MARGINS = 0.21, 0.7


class Figure(NamedTuple):
    address: str
    description: str
    """For those who cannot see it."""
    caption: str


class Grid(NamedTuple):
    """A table whose first row is its heading. A cell is a text, or a text with a note under it."""

    rows: Sequence[Sequence[str | tuple[str, str]]]
    caption: str = ""


Part = Figure | Grid


def figure(
    draw: Callable[[Any], object],
    description: str,
    caption: str,
    n_bars: int | None = None,
    sheet: plots.Sheet | None = None,
) -> Figure:
    """Plots of one kind can share a `sheet`, which saves half of their time."""
    return Figure(image_address((sheet or new_sheet(n_bars)).svg(draw)), description, caption)


def new_sheet(n_bars: int | None = None) -> plots.Sheet:
    height = _HEIGHT if n_bars is None else _BAR_MARGINS + _BAR_HEIGHT * max(n_bars, 3)
    return plots.Sheet(1, _WIDTH, height)
