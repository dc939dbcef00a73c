"""The look that all plots share."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from hooke._common import Floats

PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
"""Okabe and Ito's colours, which readers with any common colour blindness can tell apart."""
BLUE, RED, GREEN, PURPLE = PALETTE[:4]
GREY = "#777777"
_SUPERSCRIPT = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def prepared(ax: Axes | None, xlabel: str, ylabel: str) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_xlabel(literal(xlabel, 70))
    ax.set_ylabel(literal(ylabel, 70))
    ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    return ax


def literal(text: object, longest: int = 24) -> str:
    """Users' text, short enough to fit and never read as mathematics."""
    text = re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", str(text))
    text = text if len(text) <= longest else text[: longest - 1] + "…"
    return text.replace("$", r"\$")


def logarithmic(axis: Axis) -> None:
    """With plain labels: typesetting powers as mathematics is most of the time a plot takes."""
    if axis.get_scale() != "log":
        getattr(axis.axes, f"set_{axis.axis_name}scale")("log")  # type: ignore[attr-defined]
    axis.set_major_locator(LogLocator(numticks=7))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(lambda value, _: power_of_ten(value))


def power_of_ten(value: float) -> str:
    if 1e-3 <= value < 1e4 or value <= 0:
        return f"{value:g}"
    mantissa, exponent = f"{value:.0e}".split("e")
    return f"{mantissa}·" * (mantissa != "1") + f"10{str(int(exponent)).translate(_SUPERSCRIPT)}"


def strength_axis(ax: Axes, gammas: Floats) -> Floats:
    """Make x logarithmic, and return where the strengths lie on it; zero goes to the far left."""
    logarithmic(ax.xaxis)
    positive = gammas[gammas > 0]
    if len(positive) == len(gammas):
        if gammas[-1] < 20 * gammas[0]:
            ax.set_xticks(gammas[:: -(-len(gammas) // 6)], minor=False)
            ax.xaxis.set_major_formatter("{x:.3g}")
        return gammas
    weakest, strongest = (positive[0], positive[-1]) if len(positive) else (10.0, 1.0)
    powers = np.arange(np.ceil(np.log10(weakest) - 0.3), np.log10(strongest) + 0.01)
    ticks = 10 ** powers[:: len(powers) // 7 + 1]
    ax.set_xticks([weakest / 10, *ticks], ["0", *map(power_of_ten, ticks)])
    return np.append(weakest / 10, positive)


def legend(ax: Axes, handles: Iterable[Any], **options: Any) -> None:
    # Passed explicitly, because Matplotlib hides labels that start with an underscore.
    handles = list(handles)
    labels = [handle.get_label() for handle in handles]
    ax.legend(handles, labels, fontsize="small", framealpha=0.85, edgecolor="none", **options)
