"""What drives the model: importances, effect curves with a sentence each, and coefficients."""

from collections import defaultdict
from functools import partial

import numpy as np

from hooke import plots
from hooke._common import Floats
from hooke._diagnostics import measure_name
from hooke._losses import Quantile
from hooke.analysis import _wording as wording
from hooke.analysis._fitting import Analysis
from hooke.analysis._scores import number
from hooke.analysis._verdict import listed, predicted_quantity
from hooke.model._effects import Effect, date_texts, effect_of, main_coefficients
from hooke.plots._explaining import draw_effect, output_label
from hooke.report._parts import Figure, Grid, Part, figure, new_sheet

_MOST_BARS, _NAMED = 12, 3
_MOST_CURVES, _MOST_LINES = 5, 3  # a linear model's coefficients say most of it
_MOST_ROWS = 5000
"""From which a curve's range and a category's commonest levels are taken."""
_FLAT = 0.1
"""A curve is flat if its height is below this share of the predictions' standard deviation."""
_WIGGLE = 0.15
"""A turn smaller than this share of a curve's height is not worth a word."""


def introduction(analysis: Analysis) -> str:
    model = analysis.model
    main = [model.encoding_.column_names[j] for j in wording.main_columns(analysis, _NAMED)]
    if not main:
        return "No column stands out: shuffling any one of them hardly raises the error."
    return (
        f"The model relies most on {listed(main)}. This shows what it uses, and not what causes "
        f"{analysis.table.roles.target}. Columns that overlap share their importance."
    )


def parts(analysis: Analysis) -> list[Part]:
    model = analysis.model
    most = _MOST_LINES if hasattr(model, "coef_") else _MOST_CURVES
    if not (main := wording.main_columns(analysis, most)):
        return []
    rows = (
        "validation rows, which the model was not fitted to"
        if model.model_.importances.is_held_out
        else "training rows, less what fitting noise would explain, for want of held-out rows"
    )
    bars = figure(
        partial(plots.importances, model, most=_MOST_BARS),
        "Each column's importance",
        f"How much {measure_name(analysis.tested.likelihood)} rises when one column's values are "
        f"shuffled among the rows. Measured on {rows}.",
        min(model.get_support().sum(), _MOST_BARS),
    )
    return [bars, *_curves(analysis, main), *_coefficients(analysis)]


def _curves(analysis: Analysis, columns: list[int]) -> list[Figure]:
    data, model, tested = analysis.table.data, analysis.model, analysis.tested
    if len(data) > _MOST_ROWS:
        data = data.take(np.random.default_rng(0).choice(len(data), _MOST_ROWS, replace=False))
    values, roles, curves = model.encode(data.inputs)[0], analysis.table.roles, []
    sheets: dict[str, plots.Sheet] = defaultdict(new_sheet)
    for j in columns:
        effect = effect_of(model.model_, values, data.weights, j, tested.positive)
        if tested.classes is not None:
            label = output_label(model.model_, effect.output)
            subject = (
                f"the mean probability that {roles.target} is '{model.classes_[effect.output]}'"
            )
        else:
            label = "mean predicted rate" if roles.exposure else "mean prediction"
            mean = "prediction of" if isinstance(tested.likelihood, Quantile) else "predicted"
            subject = f"the mean {mean} {predicted_quantity(roles, tested.likelihood)}"
        sentence = describe_effect(effect, subject, is_probability=tested.classes is not None)
        draw, name = partial(draw_effect, effect, label), effect.column.name
        sheet = sheets[effect.column.kind]
        curves.append(figure(draw, f"The effect of {name}", sentence, sheet=sheet))
    return curves


def describe_effect(effect: Effect, subject: str, is_probability: bool = False) -> str:
    """`subject` names what the curve's height is."""
    column, means = effect.column, effect.means
    if np.ptp(means) <= _FLAT * effect.spread:
        return (
            f"On average {column.name} hardly moves {subject}. Similar columns may stand in for it "
            "in the saved model, or it may matter only together with others."
        )
    height = [f"{mean:.1%}" for mean in means] if is_probability else _distinct_texts(means)
    top, bottom = int(means.argmax()), int(means.argmin())
    if column.kind == "category":
        labels = effect.labels
        among = f"Among its {len(labels)} commonest levels, " * (len(labels) < column.n_inputs)
        text = (
            f"{among}{subject} is highest where {column.name} is '{labels[top]}' ({height[top]}), "
            f"and lowest where it is '{labels[bottom]}' ({height[bottom]})."
        )
        return text[0].upper() + text[1:]
    at = date_texts(effect.grid) if column.kind == "date" else _distinct_texts(effect.grid)
    opening = f"As {column.name} goes from {at[0]} to {at[-1]}, {subject}"
    slack = _WIGGLE * np.ptp(means)
    for verb, sign in (("rises", 1), ("falls", -1)):
        if _only_rises(sign * means, slack):
            return f"{opening} {verb} from {height[0]} to {height[-1]}."
    for first, then, sign, turn in (("rises", "falls", 1, top), ("falls", "rises", -1, bottom)):
        if _only_rises(sign * means[: turn + 1], slack) and _only_rises(
            -sign * means[turn:], slack
        ):
            return (
                f"{opening} {first} from {height[0]} to {height[turn]} at {at[turn]}, and then "
                f"{then} to {height[-1]}."
            )
    return f"{opening} moves up and down between {height[bottom]} and {height[top]}."


def _only_rises(values: Floats, slack: float) -> bool:
    return bool((np.maximum.accumulate(values) - values).max() <= slack)


def _distinct_texts(values: Floats) -> list[str]:
    """With digits enough to show their range, even if it is small beside their size."""
    if not (values % 1).any() and np.abs(values).max() < 1e4:  # such as years and counts
        return [f"{value:.0f}" for value in values]
    digits = max(int(np.log10(np.abs(values).max() / np.ptp(values))) + 2, 3)
    return [number(value, digits) for value in values]


def _coefficients(analysis: Analysis) -> list[Part]:
    model, tested = analysis.model, analysis.tested
    if not hasattr(model, "coef_"):
        return []
    shown = main_coefficients(model.model_, model.feature_importances_, _MOST_BARS)
    has_references = any(own.reference is not None for own in shown)
    has_many = tested.classes is not None and len(model.classes_) > 2
    quantity = predicted_quantity(analysis.table.roles, tested.likelihood)
    ratio_name = "rate ratio" if wording.has_rate_ratios(model) else None
    if has_many:
        quantity = "the odds of the class named"
    elif tested.classes is not None:
        quantity = f"the odds that {analysis.table.roles.target} is '{model.classes_[1]}'"
        ratio_name = "odds ratio"
    bars = figure(
        partial(plots.coefficients, model, most=_MOST_BARS),
        "Signed coefficients",
        f"Bars to the right raise {quantity}. A number's bar is for one standard deviation more."
        + " A level's is its difference from the level that the table names." * has_references,
        len(shown),
    )
    rows: list[list[str | tuple[str, str]]] = [
        ["input", "coefficient", *filter(None, [ratio_name])]
    ]
    for own in shown:
        name = own.name + (f" → {model.classes_[own.output]}" if has_many else "")
        against = f"against {own.reference}" if own.reference is not None else ""
        ratios = [f"×{number(wording.ratio(own.value), 4)}"] if ratio_name else []
        rows.append([(name, against), "+" * bool(own.value > 0) + number(own.value), *ratios])
    has_dates = any(model.encoding_.columns[own.column].kind == "date" for own in shown)
    day = " (of a date, one day)" * has_dates
    meaning = f" The {ratio_name} multiplies {quantity}." if ratio_name else ""
    caption = f"For one unit more{day}, with the other inputs unchanged.{meaning}"
    return [bars, Grid(rows, caption)]
