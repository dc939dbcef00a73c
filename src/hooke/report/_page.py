"""The report's sections, in the order of a reader's questions."""

import shlex
from collections import defaultdict
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from hooke import __version__
from hooke.analysis import _method as method
from hooke.analysis import _wording as wording
from hooke.analysis._fitting import Analysis
from hooke.analysis._scores import COVERAGE
from hooke.analysis._verdict import glossary
from hooke.report import _choice as choice
from hooke.report import _drivers as drivers
from hooke.report import _errors as errors
from hooke.report._parts import Grid

_MOST_COLUMN_ROWS = 40
"""With more columns than this, those that were treated alike share a row."""


def render(analysis: Analysis, source: str, command: str, model_file: Path) -> str:
    """The page for an analysis of the file `source`, which `command` repeats."""
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    page, style = (
        (files(__package__) / name).read_text("utf-8") for name in ("page.html", "page.css")
    )
    return environment.from_string(page).render(
        analysis=analysis,
        table=analysis.table,
        source=source,
        command=command,
        model_file=str(model_file),
        quoted_model_file=shlex.quote(str(model_file)),
        version=__version__,
        style=style,
        summary=wording.summary(analysis),
        scores=_scores(analysis),
        glossary=glossary(analysis.tested, analysis.table.roles),
        output=_output(analysis),
        columns=_columns(analysis),
        method=method,
        drivers=drivers,
        errors=errors,
        choice=choice,
    )


def _scores(analysis: Analysis) -> Grid:
    """A row for each measure, which fits a phone."""
    scores = wording.score_table(analysis)
    rows: list[list[str | tuple[str, str]]] = [
        [measure, *(own[measure] for own in scores.values())] for measure in scores["this model"]
    ]
    return Grid([["", *scores], *rows], "On the test rows, with 95% confidence intervals.")


def _output(analysis: Analysis) -> str:
    """What ``hooke predict`` writes for this model."""
    tested, roles = analysis.tested, analysis.table.roles
    if tested.classes is not None:
        return "Each row gets its likeliest class, and each class's probability."
    interval = f" with a {COVERAGE:.0%} interval" * (tested.ends is not None)
    if roles.exposure:
        return (
            f"Each row gets the value of {roles.target} that is expected over its own "
            f"{roles.exposure}{interval}, and its rate."
        )
    return f"Each row gets a prediction{interval}."


def _columns(analysis: Analysis) -> Grid:
    model, roles = analysis.model, analysis.table.roles
    is_read = dict(zip(model.encoding_.column_names, model.get_support(), strict=True))
    has_many, alike = len(analysis.columns) > _MOST_COLUMN_ROWS, defaultdict(list)
    for name, column in analysis.columns.items():
        reading, part = wording.column_reading(column), "input"
        if name == roles.target:
            part = "target"
        elif column.kind == "ignored":
            reading, part = "–", f"not an input: {column.reason}"
        elif not is_read[name]:
            part = f"not used: {wording.why_unread(model)}"
        alike[reading, part, None if has_many else name].append(name)
    rows: list[list[str | tuple[str, str]]]
    if has_many:
        rows = [[(part, reading), ", ".join(names)] for (reading, part, _), names in alike.items()]
        return Grid([["role, and read as", "columns"], *rows])
    rows = [[names[0], reading, part] for (reading, part, _), names in alike.items()]
    return Grid([["column", "read as", "role"], *rows])
