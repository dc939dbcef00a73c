"""Text on plots: one style of number, and users' names kept whole and distinct."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from matplotlib import rcParams
from matplotlib.font_manager import findfont, get_font

LINE_HEIGHT = 1.25
"""In units of the font's size."""
_LONGEST_NAME = 120
_UNKNOWN_GLYPH_WIDTH = 1.15  # Matplotlib's stand-in for a glyph; a Japanese character is 1
_PLAIN_NUMBERS = 1e-3, 1e6
_SUPERSCRIPT = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def number(value: float, digits: int = 3) -> str:
    """With `digits` significant digits, and a power of ten if it is very small or large.

    >>> [number(value) for value in (-0.25, 1 / 3, 34657, 3e-6, 1e7)]
    ['−0.25', '0.333', '34657', '3×10⁻⁶', '10⁷']
    """
    if not math.isfinite(value):
        return str(value)
    size = float(f"{abs(value):.{digits}g}")
    if size == 0 or _PLAIN_NUMBERS[0] <= size < _PLAIN_NUMBERS[1]:
        text = f"{abs(value):.0f}" if size >= 10**digits else f"{size:.15g}"
    else:
        mantissa, exponent = f"{size:.{digits - 1}e}".split("e")
        power = f"10{str(int(exponent)).translate(_SUPERSCRIPT)}"
        text = power if float(mantissa) == 1 else f"{float(mantissa):.15g}×{power}"
    return f"−{text}" if value < 0 else text


def natural_order(name: object) -> tuple[float, list[str | int]]:
    """A sort key: numbers by value, then text, in which "Store 2" precedes "Store 10"."""
    parts = re.split(r"(\d+)", str(name).casefold())
    is_number = re.fullmatch(r"[-+]?\d*\.?\d+(e[-+]?\d+)?", str(name), re.IGNORECASE)
    value = float(str(name)) if is_number else math.inf
    return value, [int(part) if k % 2 else part for k, part in enumerate(parts)]


def font_size() -> float:
    """In points."""
    return float(rcParams["font.size"])


@lru_cache(maxsize=4096)
def _character_width(character: str) -> float:
    font = get_font(findfont("DejaVu Sans"))
    if not font.get_char_index(ord(character)):
        return _UNKNOWN_GLYPH_WIDTH
    font.set_size(100, 72)
    return font.load_char(ord(character)).linearHoriAdvance / 2**16 / 100


def width_of(texts: Iterable[str]) -> float:
    """The longest line's width in points. Asking a renderer is many times slower."""
    lines = (line for text in texts for line in text.split("\n"))
    return font_size() * max((sum(map(_character_width, line)) for line in lines), default=0)


def height_of(texts: Iterable[str]) -> float:
    """The tallest text's height in points."""
    return font_size() * LINE_HEIGHT * max((text.count("\n") + 1 for text in texts), default=0)


def wrapped(names: Iterable[object], room: float) -> list[str]:
    """Users' names in lines of at most `room` points, never read as mathematics.

    Only a name as long as a paragraph loses its middle. Different names that would then look
    the same are numbered.
    """
    originals = [str(name) for name in names]
    shown, seen = dict[str, str](), Counter[str]()
    for name in dict.fromkeys(originals):
        text = re.sub(r"[\x00-\x20\x7f-\x9f]+", " ", name).strip()
        if len(text) > _LONGEST_NAME:
            text = f"{text[: _LONGEST_NAME // 2]}…{text[-_LONGEST_NAME // 2 :]}"
        seen[text] += 1
        text += f" ({seen[text]})" if seen[text] > 1 else ""
        shown[name] = _wrap(text, room).replace("$", r"\$")
    return [shown[name] for name in originals]


def _wrap(text: str, room: float) -> str:
    """By width, not by counting characters, and after an underscore as readily as at a space."""
    lines = [""]
    for word in re.split(r"(?<=[ _/-])", text):
        for piece in [word] if width_of([word.rstrip()]) <= room else word:
            if lines[-1] and width_of([(lines[-1] + piece).rstrip()]) > room:
                lines.append("")
            lines[-1] += piece
    return "\n".join(line.rstrip(" ") for line in lines)
