"""Options that several commands share."""

import codecs
import re
from collections.abc import Callable, Iterable
from functools import wraps
from inspect import Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

if TYPE_CHECKING:
    from hooke.tables._reading import ReadOptions

File = Annotated[
    Path, Argument(metavar="FILE", help="CSV, TSV or spaced text, gzip, Parquet or Excel.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]


def reads_a_table(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the options of `_read_options`, and their result as its first argument."""
    own, added = signature(command).parameters, signature(_read_options).parameters

    @wraps(command)
    def with_options(**arguments: Any) -> None:
        command(_read_options(**{name: arguments.pop(name) for name in added}), **arguments)

    parameters = [*own.values(), *added.values()][1:]
    vars(with_options)["__signature__"] = Signature(parameters)
    with_options.__annotations__ = {one.name: one.annotation for one in parameters}
    return with_options


def _read_options(
    sheet: Annotated[
        str | None, Option(metavar="NAME", help="A workbook's sheet, by name or number.")
    ] = None,
    separator: Annotated[
        str | None, Option(metavar="CHAR", help="One character, 'tab' or 'space'.")
    ] = None,
    encoding: Annotated[str | None, Option(metavar="NAME", help="Such as utf-8 or cp1251.")] = None,
    header: Annotated[bool | None, Option(help="Whether a row names the columns.")] = None,
    header_row: Annotated[
        str | None,
        Option(metavar="N", help="The line that names the columns, or its lines, such as 3-4."),
    ] = None,
    decimal: Annotated[
        Literal[".", ","] | None,
        Option(help="The decimal mark, where a number such as 1,234 is ambiguous."),
    ] = None,
    dates: Annotated[
        Literal["dmy", "mdy"] | None,
        Option(help="The order, where a date such as 3/4/2020 is ambiguous."),
    ] = None,
    missing: Annotated[
        list[str] | None,
        Option(
            metavar="VALUE",
            help="A code for a missing value, such as -999, in place of Hooke's guess; 'none' says "
            "that there is none. Repeatable.",
        ),
    ] = None,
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
