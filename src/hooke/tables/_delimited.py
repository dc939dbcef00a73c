"""Delimited text, plain or gzipped, as blocks of records."""

import codecs
import gzip
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from importlib.util import find_spec, module_from_spec
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from hooke.tables._labels import fold_name
from hooke.tables._records import (
    MAX_BYTES,
    NUMBER_LIKE,
    Records,
    block_width,
    from_lists,
    outside_long_voids,
)

MAX_PACKING = 200
MAX_LINE = 1 << 24
_ANY_PACKING_BELOW = 10**8
_BLOCK = 1 << 22
_SAMPLE = 1 << 20
_SHOWN_WORDS = 6
SEPARATORS = ("\t", ";", "|", ",", " ")
"""In order of preference. A space stands for any run of spaces and tabs."""
_ENCODINGS = [
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-16-le", "utf-32", "utf-32-be", "utf-32-le"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "koi8-r"),
    *("cp932", "euc_jis_2004", "gb18030", "big5hkscs", "cp949"),
]
"""Those that programs save today. With rarer ones, a lone £ or € is taken for a letter."""
_WORD = r'"(?:[^"]|"")*"|[^ \t]+'


@cache
def _csv() -> Any:
    """A copy of the `csv` module's core, because its limit on a cell's size is global."""
    spec = find_spec("_csv")
    assert spec is not None
    assert spec.loader is not None
    spec.loader.exec_module(module := module_from_spec(spec))
    module.field_size_limit(MAX_LINE)
    return module


class TextFile:
    def __init__(
        self,
        path: Path,
        is_packed: bool,
        encoding: str | None,
        separator: str | None,
        expected: Collection[str],
    ) -> None:
        self._path, self._is_packed = path, is_packed
        self.notes: list[str] = []
        sample, self.has_quotes = self._scan()
        self.encoding = encoding or self._detect_encoding(sample)
        with self._text() as text:
            lines = text.read(_SAMPLE).lstrip("\ufeff").replace("\0", "").split("\n")
        declared = re.fullmatch(r'"?sep=(.)"?', lines[0])
        self.separator = separator or (
            declared[1] if declared else _detect_separator(lines, expected)
        )

    def _bytes(self) -> Any:
        return gzip.open(self._path) if self._is_packed else open(self._path, "rb")

    def _text(self) -> IO[str]:
        return io.TextIOWrapper(self._bytes(), self.encoding)

    def _scan(self) -> tuple[bytes, bool]:
        """Check the unpacked size. Returns bytes that show the encoding, and if any is a quote."""
        most = min(MAX_BYTES, max(MAX_PACKING * self._path.stat().st_size, _ANY_PACKING_BELOW))
        sample, size, has_quotes = b"", 0, False
        with self._bytes() as file:
            while block := file.read(_SAMPLE) + file.readline(_SAMPLE):
                if not size and block.count(0) > len(block) / 100:  # as in UTF-16
                    sample = block[: _SAMPLE // 16]
                elif not sample and not block.isascii():
                    # Digits and repeats tell nothing about an encoding, and mislead the detector.
                    cells = dict.fromkeys(re.split(rb'[\r\n,;\t\d."\0\x1a\x1b]+', block))
                    sample = b" ".join(cell for cell in cells if not cell.isascii()) + b"\n"
                has_quotes = has_quotes or b'"' in block
                if (size := size + len(block)) > most:
                    raise ValueError(
                        f"{self._path.name} unpacks past the limit of {MAX_BYTES // 10**9} GB or "
                        f"{MAX_PACKING} times its size."
                    )
        return sample, has_quotes

    def _detect_encoding(self, sample: bytes) -> str:
        if not sample:
            return "utf-8"
        import chardet

        encoding = chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"]
        if encoding is None:
            raise ValueError(
                f"{self._path.name} is not text, Parquet or a workbook. If it is text, name its "
                "encoding with --encoding."
            )
        if not codecs.lookup(encoding).name.startswith("utf-8"):
            words = re.findall(r"[^\s,;|\"\ufeff]+", sample.decode(encoding, "replace"))
            # One word for each foreign letter: two code pages may differ in just one of them.
            firsts = {c: word for word in words[::-1] for c in word if not c.isascii()}.values()
            shown = [
                word[:30] for word in sorted({*firsts}, key=words.index)[:_SHOWN_WORDS] or words[:1]
            ]
            self.notes.append(
                f"The file is not UTF-8. It was read as {encoding}, which gives "
                f"{', '.join(map(repr, shown))}; if that is wrong, name it with --encoding."
            )
        return str(encoding)

    def __iter__(self) -> Iterator[Records]:
        done = 0
        with self._text() as text:
            while block := text.read(_BLOCK):
                block += (rest := text.readline(MAX_LINE))
                if len(rest) == MAX_LINE:
                    raise ValueError(f"A line is longer than the limit of {MAX_LINE:,} characters.")
                block = block.replace("\0", "")  # fixed-width exports pad with it
                block = block.removesuffix("\n").removeprefix("\ufeff")
                if '"' in block and self.separator != " ":
                    records, n_lines = self._split_quoted(block, text, done)
                else:
                    records, n_lines = self._split_plain(block, done)
                done += n_lines
                yield records

    def _split_plain(self, block: str, done: int) -> tuple[Records, int]:
        text = pl.Series([block]).str.split("\n")[0]
        numbers = done + 1 + np.arange(len(text))
        if self.separator == " ":
            unquoted = pl.element().str.replace(r'^"(.*)"$', "$1").str.replace_all('""', '"')
            fields = text.str.extract_all(_WORD).list.eval(unquoted)
            n_trailing: Any = 0
        else:
            fields = text.replace("", None).str.split(self.separator)
            trailing = (
                text.str.len_bytes() - text.str.strip_chars_end(self.separator).str.len_bytes()
            )
            n_trailing = trailing.to_numpy() // len(self.separator.encode())
        lengths = fields.list.len().fill_null(0).to_numpy().astype(int)
        filled_lengths = lengths - n_trailing
        if not (kept := outside_long_voids(lengths)).all():
            fields, numbers = fields.filter(kept), numbers[kept]
        width = block_width(lengths, filled_lengths[kept], numbers)
        cells = fields.to_frame("f").select(
            pl.col("f").list.get(j, null_on_oob=True).alias(str(j)) for j in range(width)
        )
        return Records(cells, numbers), len(text)

    def _split_quoted(self, block: str, rest: IO[str], done: int) -> tuple[Records, int]:
        """A quoted cell may hold line ends, and so run on past this block."""
        lines, is_padded = block.split("\n"), f'{self.separator} "' in block
        source = chain((line + "\n" for line in lines), (line.replace("\0", "") for line in rest))
        reader = _csv().reader(
            source, delimiter=self.separator, skipinitialspace=is_padded, strict=True
        )
        rows, starts = [], []
        try:
            while reader.line_num < len(lines):
                starts.append(done + reader.line_num + 1)
                rows.append(next(reader))
        except _csv().Error as error:
            raise ValueError(
                f"The quotes in line {starts[-1]} do not pair up within the limit of "
                f"{MAX_LINE:,} characters for a cell: {error}."
            ) from None
        return from_lists(rows, starts), reader.line_num


def _detect_separator(lines: list[str], expected: Iterable[str]) -> str:
    """The one that cuts the most lines into the same number of cells, and into numbers."""
    lines = [line[:100_000] for line in lines[:200] if line.strip()]
    lines = lines[: max(10, 200_000 // max(map(len, lines), default=1))]

    def merit(separator: str) -> float:
        if separator == " ":
            rows = [re.findall(_WORD, line) for line in lines]
        else:
            rows = [next(_csv().reader([line], delimiter=separator)) for line in lines]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        if not widths:
            return 0.0
        cells = [cell.strip() for row in rows for cell in row if cell.strip()]
        numbers = sum(bool(NUMBER_LIKE.fullmatch(cell)) for cell in cells) / max(len(cells), 1)
        regular = (max(widths.values()) + widths.total()) / 2 / len(rows)
        return regular + numbers / 2 * (regular > 0.3) - 0.1 * (separator == " ")

    best = max(SEPARATORS, key=merit)
    # Under the name of a lone column, a space or a decimal comma is part of the value.
    if lines and fold_name(lines[0].strip('"')) in map(fold_name, expected):
        is_value = all(NUMBER_LIKE.fullmatch(line) for line in lines[1:] if "," in line)
        if (best == " " and not lines[-1].startswith('"')) or (best == "," and is_value):
            return SEPARATORS[0]
    return best
