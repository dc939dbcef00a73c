"""Settling, once for a whole table, what its doubtful cells mean: 1,234 and 3/4/2020.

The user's word comes first, then the column's other cells, then the table's other columns, then
the training table. If none of them tells, the user is asked.
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace

from hooke.tables._cells import Text
from hooke.tables._column import Column, Spelling
from hooke.tables._dates import order_clues
from hooke.tables._frames import Frame
from hooke.tables._kinds import guess_column
from hooke.tables._numbers import Clues, decimal_clues

_CHOICE = {"number": "decimal", "date": "date_order"}
_UNLIKELY_MARK = {";": ".", ",": ","}
"""For each separator, the decimal mark that such files seldom have."""
_QUESTIONS = {
    "number": "In column {!r}, {!r} is ambiguous: its mark may separate decimals or thousands. "
    "Say which mark is decimal, with --decimal (in Python, a Spelling).",
    "date": "In column {!r}, the date {!r} is ambiguous: the day or the month may come first. "
    "Say which, with --dates dmy or --dates mdy (in Python, a Spelling).",
}


class Survey:
    """What a table has shown of its spelling so far."""

    def __init__(
        self,
        given: Spelling | None = None,
        separator: str | None = None,
        every_block: Callable[[], Iterable[Frame]] | None = None,
    ) -> None:
        self.given, self.separator = given or Spelling(), separator
        self.may_have_commas = True
        """Whether any cell can hold one. If not, no other column can overturn a decimal point."""
        self.every_block = every_block
        self._is_complete = False
        self._clues: dict[str, dict[str, Clues]] = {kind: {} for kind in _CHOICE}

    def settle(
        self,
        frame: Frame,
        columns: Mapping[str, Column],
        given: Mapping[str, Spelling] | None = None,
        others: Collection[str] = (),
    ) -> dict[str, Column]:
        """Those `columns` of this block, each with the decimal mark or date order to read it by.

        They come with the training table's, if there was one. `given` is the user's word on single
        columns, and `others` are known to hold no numbers or dates.
        """
        asked = {}
        for name, column in columns.items():
            choice, own = _CHOICE[column.kind], (given or {}).get(name, self.given)
            asked[name] = getattr(own, choice) or getattr(self.given, choice)
            if not (column.decimal and self._is_point_certain(column)):
                self._add(name, frame, column)
        if not self._is_complete and any(
            self._is_open(name, column) for name, column in columns.items() if not asked[name]
        ):
            self._complete(frame, columns, others)
        shown = {
            kind: frozenset().union(*(clues.shown for clues in by_name.values()))
            for kind, by_name in self._clues.items()
        }
        return {
            name: replace(
                column,
                **{_CHOICE[column.kind]: asked[name] or self._choose(name, column, shown)},  # type: ignore[arg-type]
            )
            for name, column in columns.items()
        }

    def _own(self, name: str, column: Column) -> Clues:
        return self._clues[column.kind].get(name, Clues())

    def _add(self, name: str, frame: Frame, column: Column) -> None:
        if isinstance(cells := frame[name], Text):
            if column.kind == "number":
                clues = decimal_clues(cells, column, self._is_point_certain(column))
            else:
                clues = order_clues(cells, column)
            self._clues[column.kind][name] = self._own(name, column) | clues

    def _is_point_certain(self, column: Column) -> bool:
        return column.kind == "number" and column.decimal != "," and not self.may_have_commas

    def _is_open(self, name: str, column: Column) -> bool:
        own = self._own(name, column)
        return own.doubtful is not None and not own.shown and not self._is_point_certain(column)

    def _complete(self, frame: Frame, known: Mapping[str, Column], others: Collection[str]) -> None:
        """Look at every column of every block."""
        self._is_complete = True
        for block in self.every_block() if self.every_block else [frame]:
            for name in block.columns:
                if name in others or not block.holds_text(name):
                    continue
                column = known.get(name) or guess_column(name, block[name], None)[0]
                if column.kind in _CHOICE:
                    self._add(name, block, column)

    def _choose(self, name: str, column: Column, shown: dict[str, frozenset[str]]) -> str | None:
        own, trained = self._own(name, column), getattr(column, _CHOICE[column.kind])
        choices = own.shown or shown[column.kind]
        if len(choices) == 1:
            return next(iter(choices))
        if own.doubtful is None:
            return trained
        if not own.shown and (usual := self._usual(column, own.doubtful, is_mixed=bool(choices))):
            return usual
        raise ValueError(_QUESTIONS[column.kind].format(name, own.doubtful))

    def _usual(self, column: Column, doubtful: str, is_mixed: bool) -> str | None:
        """The choice when the table shows none, or shows both in other columns."""
        if column.kind == "date":
            has_dots = re.search(r"\d\. ?\d+\.", doubtful)  # nobody writes the month first so
            return column.date_order or ("dmy" if has_dots else None)
        if column.decimal:
            is_likely = column.decimal != _UNLIKELY_MARK.get(self.separator or "")
            # A comma that is quoted was meant, whatever the separator.
            return (
                column.decimal if is_likely or ("," in doubtful and self.separator == ",") else None
            )
        return None if "," in doubtful or self.separator == ";" or is_mixed else "."
