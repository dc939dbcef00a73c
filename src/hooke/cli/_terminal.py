"""Printing users' text so that it stays text."""

import re
import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """With no character that could move the cursor, change colours or reverse the line."""
    return _CONTROL.sub(lambda found: " " if found[0] in "\n\t" else ascii(found[0])[1:-1], text)


def say(label: str, text: str, wrap: bool = True, indent: int = 10) -> None:
    """A labelled paragraph."""
    width = min(shutil.get_terminal_size((120, 24)).columns, 120) if wrap else sys.maxsize
    lines = textwrap.wrap(printable(text), max(width - indent, 20), break_on_hyphens=False)
    print(label.ljust(indent) + f"\n{' ' * indent}".join(lines))


def some(names: Sequence[str], most: int = 14) -> str:
    """The first few, and how many more there are."""
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def warn(notes: Iterable[str]) -> None:
    for note in notes:
        print(f"Note: {printable(note)}", file=sys.stderr)
