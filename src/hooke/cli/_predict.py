"""``hooke predict`` and ``hooke evaluate``."""

import json
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from hooke.cli import _options as options
from hooke.cli._terminal import printable, warn

if TYPE_CHECKING:
    from hooke.tables._reading import ReadOptions

Model = Annotated[
    Path, Argument(metavar="MODEL", help="A model file, or the folder that fit wrote.")
]


def model_file(path: Path) -> Path:
    return path / "model.hooke" if path.is_dir() else path


@options.reads_a_table
def predict(
    reading: "ReadOptions",
    model: Model,
    file: options.File,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write here, and not to the terminal.")
    ] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Copy a column to the output. Repeatable.")
    ] = None,
) -> None:
    """Write CSV with a prediction for each row of a file, in order."""
    options.refuse_overwriting([out] if out else [], [model_file(model), file])

    from hooke._storage import replacing
    from hooke.analysis._applying import Applier
    from hooke.tables._writing import csv_text

    applier = Applier(model_file(model), file, reading, keeps_rows=True)
    with replacing(out) if out else nullcontext(sys.stdout.buffer) as output:
        for k, block in enumerate(applier.predictions(keep or ())):
            text = csv_text(block, with_header=k == 0)
            if output.isatty():
                text = "\n".join(map(printable, text.split("\n")))
            output.write(text.encode())
    warn(applier.notes)


@options.reads_a_table
def evaluate(
    reading: "ReadOptions",
    model: Model,
    file: options.File,
    target: Annotated[
        str | None, Option(metavar="COLUMN", help="By default, the one it was fitted to.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Score a saved model on a file that has the target."""
    from hooke.analysis import _breakdown as breakdown
    from hooke.analysis._applying import Applier
    from hooke.cli._summaries import show_evaluation

    applier = Applier(model_file(model), file, reading)
    tested, notes = applier.evaluate(target)
    if as_json:
        said = {"loss": tested.likelihood.name, **breakdown.as_json(tested), "warnings": notes}
        print(json.dumps(said, indent=2))
        return
    show_evaluation(tested, applier.origin.test if applier.origin else {})
    warn(notes)
