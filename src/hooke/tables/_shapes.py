"""Grouping text by its shape, so that a column is parsed with a few array operations.

A cell's shape is its text with the digits masked: ``$1,234.50`` and ``$8,120.75`` both have the
shape ``$9,999.99``. A column has few shapes. Each is matched against a grammar once, and that
tells where the digits of all its cells are.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from hooke._common import Floats, Indices

LONGEST_SHAPE = 100
"""Longer text is no number and no date."""
_END = "\0"
_ZERO, _NINE, _COMMA, _POINT = b"09,."


class Group(NamedTuple):
    """The texts that have one shape."""

    shape: str
    members: Indices
    characters: Any
    starts: Indices
    """Where each member starts in `characters`."""

    def _at(self, positions: Sequence[int]) -> Any:
        return self.characters[self.starts[:, None] + np.array(positions)].astype(np.uint8)

    def integers(self, span: tuple[int, int]) -> Indices:
        digits = self._at(range(*span)) - _ZERO
        return digits @ 10 ** np.arange(digits.shape[1])[::-1]

    def floats(self, positions: Sequence[int]) -> Floats:
        """The number that the characters at `positions` spell, with either decimal mark."""
        text = self._at(positions)
        text[text == _COMMA] = _POINT
        return text.view(f"S{len(positions)}")[:, 0].astype(float)


class Shapes:
    """Iterating gives a `Group` for each shape."""

    def __init__(self, texts: Sequence[str]) -> None:
        joined = _END.join([*texts, ""])
        if joined.count(_END) != len(texts):
            joined = _END.join([*(text.replace(_END, "") for text in texts), ""])
        joined = unicodedata.normalize("NFKC", joined)
        codec, dtype = ("ascii", np.uint8) if joined.isascii() else ("utf-32-le", np.uint32)
        self._characters = characters = np.frombuffer(joined.encode(codec, "replace"), dtype)
        before = np.concatenate([characters[-1:], characters[:-1]])
        # A leading zero and the 2 of "m2" mean something, so they stay.
        is_kept = _is_letter(before) | ((characters == _ZERO) & ~_is_digit(before))
        masked = np.where(_is_digit(characters) & ~is_kept, dtype(_NINE), characters)
        shapes = masked.tobytes().decode(codec).split(_END)[:-1]
        positions = {shape: k for k, shape in enumerate(dict.fromkeys(shapes))}
        self._shapes = list(positions)
        small = np.min_scalar_type(len(positions))  # small integers sort much faster
        codes = np.fromiter(map(positions.__getitem__, shapes), small, len(shapes))
        self._order = np.argsort(codes, kind="stable")
        self._edges = [0, *np.cumsum(np.bincount(codes)).tolist()]
        self._starts = np.append(0, np.flatnonzero(characters == 0) + 1)[self._order]

    def __iter__(self) -> Iterator[Group]:
        for shape, start, stop in zip(self._shapes, self._edges, self._edges[1:], strict=False):
            yield Group(shape, self._order[start:stop], self._characters, self._starts[start:stop])


def _is_digit(characters: Any) -> Any:
    return (characters >= _ZERO) & (characters <= _NINE)


def _is_letter(characters: Any) -> Any:
    lower_case = characters | 0x20
    return (lower_case >= ord("a")) & (lower_case <= ord("z"))
