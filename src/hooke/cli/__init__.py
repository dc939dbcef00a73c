"""The ``hooke`` command. Each command imports its libraries when it runs, so help is instant."""

import gc
import os
import sys
from typing import Annotated

import typer

from hooke import __version__
from hooke.cli._convert import convert
from hooke.cli._export import export
from hooke.cli._fit import fit
from hooke.cli._lab import lab
from hooke.cli._predict import evaluate, predict
from hooke.cli._startup import tune_memory
from hooke.cli._terminal import printable

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (fit, predict, evaluate, export, convert, lab):
    app.command()(command)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        print(f"hooke {__version__}")
        raise typer.Exit


@app.callback()
def _hooke(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Fit a regularised model to a table, with the strength chosen by validation."""


def run() -> None:
    """The process's entry point."""
    tune_memory()
    try:
        main()
    finally:
        gc.freeze()  # or the interpreter's exit would search every object for garbage


def main() -> None:
    """Run a command. An error is a line or two; with HOOKE_DEBUG=1, a traceback."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="hooke")
    except Exception as error:
        if os.environ.get("HOOKE_DEBUG"):
            raise
        sys.exit(f"Error: {printable(_explain(error))[:600]}")


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, MemoryError):
        return "There is not enough memory for this table."
    if isinstance(error, ValueError | OSError | ImportError):
        return str(error)
    return f"{type(error).__name__}: {error}. Set HOOKE_DEBUG=1 to see where."
