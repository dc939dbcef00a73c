"""Where the model goes wrong on the test rows."""

from functools import partial

import numpy as np

from hooke import plots
from hooke._diagnostics import measure_name
from hooke.analysis import _breakdown as breakdown
from hooke.analysis._fitting import Analysis
from hooke.analysis._scores import COVERAGE, number
from hooke.report._parts import Figure, Grid, Part, figure

_MOST_IN_MATRIX = 8
"""More classes than this would not be legible on a phone."""
_BANDS, _MOST_MISSES = 5, 5
_CLEAR_GAP, _STANDARD_ERRORS = 0.05, 3
"""A probability is off if it misses by both this much and so many standard errors."""


def parts(analysis: Analysis) -> list[Part]:
    if analysis.tested.classes is None:
        return [_against_actual(analysis), _bands(analysis), _largest_misses(analysis)]
    has_two = analysis.tested.positive is not None
    is_few = len(analysis.tested.classes) <= _MOST_IN_MATRIX
    found = [_matrix(analysis) if is_few else None, None if has_two else _mistakes(analysis)]
    return [*filter(None, found), _calibration(analysis), _thresholds(analysis)]


def _against_actual(analysis: Analysis) -> Figure:
    tested, target = analysis.tested, analysis.table.roles.target
    description = "Predictions beside the truth"
    if tested.exposures is None:
        draw = partial(plots.predicted_against_actual, tested.actual, tested.predicted, name=target)
        return figure(
            draw, description, "Each dot is a test row. Those on the line are exactly right."
        )
    draw = partial(plots.calibration, tested.actual, tested.predicted, sample_weight=tested.weights)
    actual, predicted = map(number, breakdown.totals(tested))
    return figure(
        partial(draw, xlabel="predicted rate", ylabel="actual rate"),
        description,
        f"Each dot is a group of test rows with similar predictions. Over all of them {target} "
        f"adds up to {actual}, and the model predicted {predicted}.",
    )


def _bands(analysis: Analysis) -> Grid:
    tested, likelihood = analysis.tested, analysis.tested.likelihood
    errors, has_intervals = tested.row_errors(likelihood), tested.ends is not None
    rows = [["mean predicted", "mean actual", measure_name(likelihood)]]
    rows[0] += [f"in the {COVERAGE:.0%} interval"] * has_intervals
    for band in breakdown.calibration(tested, _BANDS):
        error = np.average(errors[band.rows], weights=tested.weights[band.rows])
        rows.append([*map(number, (band.predicted, band.actual, likelihood.to_measure(error)))])
        if has_intervals:
            held = np.average(
                tested.is_covered[band.rows], weights=tested.counts.weights[band.rows]
            )
            rows[-1].append(f"{held:.0%}")
    what = "predictions" if tested.exposures is None else "predicted rates"
    return Grid(rows, f"The test rows in groups of about equal size, from low {what} to high.")


def _largest_misses(analysis: Analysis) -> Grid:
    tested, noun = analysis.tested, analysis.table.row_noun
    costs, counts = tested.weights * tested.row_errors(tested.likelihood), tested.counts
    rows = [
        [f"{tested.lines[i]:,}", f"{counts.actual[i]:,.7g}", number(counts.predicted[i])]
        for i in np.argsort(-costs, kind="stable")[:_MOST_MISSES]
    ]
    file = "the test file" if analysis.method == "file" else "the file"
    caption = f"The rows that add most to the error, by their {noun} in {file}."
    return Grid([[noun, "actual", "predicted"], *rows], caption)


def _by_weight(analysis: Analysis) -> str:
    weight = analysis.table.roles.weight
    return f", each counted by its {weight}" if weight else ""


def _matrix(analysis: Analysis) -> Figure:
    tested = analysis.tested
    draw = partial(plots.confusion_matrix, *breakdown.labels(tested), most=_MOST_IN_MATRIX)
    return figure(
        partial(draw, sample_weight=tested.weights),
        "The confusion matrix",
        f"The test rows by actual and predicted class{_by_weight(analysis)}. The diagonal holds "
        f"the {tested.scores['accuracy'].value:.1%} that are right.",
    )


def _mistakes(analysis: Analysis) -> Grid | None:
    rows = [
        [
            f"{own.actual} taken for {own.predicted}",
            number(own.weight) if own.weight % 1 else f"{own.weight:,.0f}",
            f"{own.share:.0%}",
        ]
        for own in breakdown.commonest_mistakes(analysis.tested)
    ]
    caption = f"The commonest mistakes among the test rows{_by_weight(analysis)}."
    return Grid([["mistake", "rows", "share of the true class"], *rows], caption) if rows else None


def _calibration(analysis: Analysis) -> Figure:
    tested = analysis.tested
    label = (
        "its likeliest class" if tested.positive is None else f"'{tested.classes[tested.positive]}'"
    )
    # All rows together can show a lean that is within the noise in each group.
    bins = breakdown.calibration(tested) + breakdown.calibration(tested, 1)
    gaps = [abs(own.actual - own.predicted) for own in bins]
    # Among rows that all came out alike, the observed spread alone would be too small.
    errors = [
        max(own.standard_error, (own.predicted * max(1 - own.predicted, 0) / len(own.rows)) ** 0.5)
        for own in bins
    ]
    off = [k for k, gap in enumerate(gaps) if gap > max(_CLEAR_GAP, _STANDARD_ERRORS * errors[k])]
    finding = "No group is clearly off it."
    if off:
        worst = bins[max(off, key=gaps.__getitem__)]
        where = "Overall" if worst is bins[-1] else "In one group"
        finding = (
            f"{where} it said {worst.predicted:.0%}, and the true share was {worst.actual:.0%}."
        )
    return figure(
        partial(plots.calibration, *breakdown.outcomes(tested), sample_weight=tested.weights),
        "Calibration",
        f"Calibration: test rows grouped by the probability that the model gave {label}. On the "
        f"line, a probability can be taken at its word. {finding}",
    )


def _thresholds(analysis: Analysis) -> Grid:
    tested = analysis.tested
    caption = "If you use a prediction only where its probability is at least this high."
    if tested.positive is not None:
        caption = (
            f"If you flag a row wherever the probability of '{tested.classes[tested.positive]}' "
            "reaches the threshold. The predicted class uses 0.5; a lower one finds more, with "
            "more false alarms."
        )
    return Grid(breakdown.threshold_table(tested), caption)
