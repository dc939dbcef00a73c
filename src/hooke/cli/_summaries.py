"""What ``hooke fit`` and ``hooke evaluate`` print, in the report's words."""

import shlex
import sys
import textwrap
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from hooke.analysis import _breakdown as breakdown
from hooke.analysis._scores import Predictions, number, score_name, score_text, with_interval
from hooke.cli._terminal import say, some

if TYPE_CHECKING:  # fitting loads scikit-learn, which evaluating does without
    from hooke.analysis._fitting import Analysis

_MOST_WARNINGS, _MAIN_COLUMNS, _MOST_RATIOS, _MOST_MISTAKES = 8, 5, 8, 5
_LONGEST_WARNING, _EVALUATE_INDENT = 400, 18


def show_fit(analysis: Analysis, model_path: Path, report_path: Path) -> None:
    from hooke.analysis import _method as method
    from hooke.analysis import _wording as wording

    table, roles = analysis.table, analysis.table.roles
    say("Rows", f"{len(table.data):,} of {table.n_rows:,} used")
    say("Target", f"{roles.target}: {roles.task}, {table.task_reason} (see --task)")
    readings = defaultdict(list)
    for name, column in analysis.columns.items():
        if name != roles.target:
            readings[wording.column_reading(column) if column.reason else column.kind].append(name)
    for k, (reading, names) in enumerate(readings.items()):
        say("" if k else "Columns", f"{reading}: {some(names)}")
    say("Result", wording.summary(analysis))
    scores = wording.score_table(analysis)
    cells = [["", *scores["this model"]]]
    for name, row in scores.items():
        (value, interval), *others = row.values()
        cells.append([name, f"{value} ({interval})", *(value for value, _ in others)])
    _say_table("Test", cells)
    say("", f"{method.test(analysis)} {method.intervals(analysis) or ''}")
    _say_drivers(analysis)
    say("Choice", method.choice(analysis))
    sentences = [*method.selection(analysis), method.validation(analysis), *method.rows(analysis)]
    say("", " ".join(filter(None, sentences)))
    for warning in analysis.warnings[:_MOST_WARNINGS]:
        say("Warning", textwrap.shorten(warning, _LONGEST_WARNING), wrap=sys.stdout.isatty())
    if (more := len(analysis.warnings) - _MOST_WARNINGS) > 0:
        say("", f"… and {more} more, in the report.")
    say("Report", str(report_path), wrap=False)
    command = f"hooke predict {shlex.quote(str(model_path))} NEW_FILE --out predictions.csv"
    say("Next", command, wrap=False)


def _say_drivers(analysis: Analysis) -> None:
    from hooke.analysis import _wording as wording
    from hooke.model._effects import main_coefficients

    model, names = analysis.model, analysis.model.encoding_.column_names
    main = [names[j] for j in wording.main_columns(analysis, _MAIN_COLUMNS)]
    say("Drivers", some(main) or "no column stands out")
    if wording.has_rate_ratios(model):
        ratios = [
            f"{own.name} ×{number(wording.ratio(own.value), 4)}"
            + f" against {own.reference}" * (own.reference is not None)
            for own in main_coefficients(model.model_, model.feature_importances_, _MOST_RATIOS)
        ]
        say("", f"Rate ratios, for one unit more: {', '.join(ratios) or 'all are 1'}")
    inputs = zip(model.encoding_.columns, model.get_support(), strict=True)
    if dropped := [column.name for column, is_read in inputs if not (is_read or column.reason)]:
        say("", f"Not used, because {wording.why_unread(model)}: {some(dropped)}")


def show_evaluation(tested: Predictions, when_fitted: Mapping[str, float]) -> None:
    def line(label: str, text: str) -> None:
        say(label, text, indent=_EVALUATE_INDENT)

    line("rows", f"{len(tested.weights):,}")
    if tested.positive is not None:
        line("positive class", str(tested.classes[tested.positive]))
    for measure, estimate in (tested.scores | {"coverage": tested.coverage}).items():
        if estimate:
            value, interval = with_interval(measure, estimate)
            then = when_fitted.get(measure)
            before = "" if then is None else f"; {score_text(measure, then)} when fitted"
            line(score_name(measure, tested.likelihood), f"{value} ({interval}){before}")
    if tested.exposures is not None:
        actual, predicted = map(number, breakdown.totals(tested))
        line("total", f"{actual} in the file, and {predicted} predicted")
    if tested.classes is None:
        return
    _say_table("thresholds", breakdown.threshold_table(tested), _EVALUATE_INDENT)
    bins = breakdown.calibration(tested)
    means = [
        [side, *(f"{getattr(own, side):.0%}" for own in bins)] for side in ("predicted", "actual")
    ]
    _say_table("calibration", means, _EVALUATE_INDENT)
    if tested.positive is None:
        for k, own in enumerate(breakdown.commonest_mistakes(tested)[:_MOST_MISTAKES]):
            text = f"{own.actual} taken for {own.predicted}: {own.share:.0%} of its rows"
            line("" if k else "mistakes", text)


def _say_table(label: str, rows: Sequence[Sequence[str]], indent: int = 10) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for k, row in enumerate(rows):
        text = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        say("" if k else label, text, wrap=False, indent=indent)
