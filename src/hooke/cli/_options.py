"""Options that several commands share."""

import codecs
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

if TYPE_CHECKING:
    from hooke.tables._reading import ReadOptions

File = Annotated[
    Path, typer.Argument(metavar="FILE", help="CSV, TSV or spaced text, gzip, Parquet or Excel.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Sheet = Annotated[
    str | None, typer.Option(metavar="NAME", help="A workbook's sheet, by name or number.")
]
Separator = Annotated[
    str | None, typer.Option(metavar="CHAR", help="One character, 'tab' or 'space'.")
]
Encoding = Annotated[str | None, typer.Option(metavar="NAME", help="Such as utf-8 or cp1251.")]
Header = Annotated[
    bool | None, typer.Option("--header/--no-header", help="Whether a row names the columns.")
]
HeaderRow = Annotated[
    str | None,
    typer.Option(metavar="N", help="The line that names the columns, or its lines, such as 3-4."),
]
Missing = Annotated[
    list[str] | None,
    typer.Option(
        metavar="VALUE",
        help="A code for a missing value, such as -999, in place of Hooke's guess; 'none' says "
        "that there is none. Repeatable.",
    ),
]
Decimal = Annotated[
    Literal[".", ","] | None,
    typer.Option(help="The decimal mark, where a number such as 1,234 is ambiguous."),
]
Dates = Annotated[
    Literal["dmy", "mdy"] | None,
    typer.Option(help="The order, where a date such as 3/4/2020 is ambiguous."),
]


def read_options(
    sheet: str | None,
    separator: str | None,
    encoding: str | None,
    header: bool | None,
    header_row: str | None,
    decimal: Literal[".", ","] | None,
    dates: Literal["dmy", "mdy"] | None,
    missing: list[str] | None,
) -> "ReadOptions":
    from hooke.tables._column import Spelling
    from hooke.tables._reading import ReadOptions

    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(separator or "", separator)
    if separator is not None and len(separator) != 1:
        raise ValueError(f"--separator must be one character, 'tab' or 'space'; got {separator!r}.")
    try:
        codecs.lookup(encoding or "utf-8")
    except LookupError:
        raise ValueError(f"There is no encoding {encoding!r}; try utf-8 or cp1252.") from None
    if header_row is not None and header is False:
        raise ValueError("--header-row cannot go with --no-header.")
    codes = tuple(code for code in missing if code.lower() not in ("none", "")) if missing else None
    lines = None if header_row is None else _header_lines(header_row)
    return ReadOptions(
        sheet, separator, encoding, header, lines, Spelling(None, decimal, dates, codes)
    )


def _header_lines(text: str) -> tuple[int, int | None]:
    found = re.fullmatch(r"([1-9]\d*)(?:-(\d+))?", text)
    if not found or int(found[2] or found[1]) < int(found[1]):
        raise ValueError(
            f"--header-row takes a line from 1 on, or lines such as 3-4; got {text!r}."
        )
    return int(found[1]), int(found[2]) if found[2] else None


def refuse_overwriting(outputs: Iterable[Path], inputs: Iterable[Path | None]) -> None:
    sources = [path for path in inputs if path and path.exists()]
    for output in outputs:
        if output.is_dir():
            raise ValueError(f"{output} is a folder, so it cannot be written as a file.")
        if output.exists() and any(map(output.samefile, sources)):
            raise ValueError(f"Writing {output} would overwrite an input. Choose another --out.")
