"""An analysis as tables of text and as JSON, for the terminal and the report alike."""

from dataclasses import asdict
from typing import Any

import numpy as np

from hooke._common import counted
from hooke.analysis import _breakdown as breakdown
from hooke.analysis._fitting import Analysis
from hooke.analysis._scores import flatten, score_name, with_interval
from hooke.analysis._verdict import finds_nothing, headline
from hooke.estimators._summary import is_blend, is_kept, penalty_name
from hooke.model._effects import coefficients_of
from hooke.tables._column import Column

_MINOR = 0.02
"""A column with less than this share of the leader's importance is not among the main ones."""
_CHANCE = 0.05
"""If the test found nothing, a rise below this share of the error is taken for chance."""
_LARGEST_LOG = 700


def summary(analysis: Analysis) -> str:
    return headline(analysis.tested, analysis.baselines, analysis.table.roles)


def score_table(analysis: Analysis) -> dict[str, dict[str, tuple[str, str]]]:
    """The model and its baselines, by measure."""
    own, likelihood = analysis.tested.scores, analysis.tested.likelihood
    rows = {"this model": own} | {f"{n} baseline": s for n, s in analysis.baselines.items()}
    return {
        name: {score_name(m, likelihood): with_interval(m, scores.get(m)) for m in own}
        for name, scores in rows.items()
    }


def main_columns(analysis: Analysis, most: int) -> list[int]:
    """Their positions, the most important first."""
    rises, tested = analysis.model.feature_importances_, analysis.tested
    least = _MINOR * rises.max()
    if finds_nothing(tested, analysis.baselines):
        least = max(least, _CHANCE * tested.scores[tested.likelihood.measure].value)
    order = np.argsort(-rises, kind="stable")[:most]
    return order[rises[order] > least].tolist()


def column_reading(column: Column) -> str:
    """How a column was read, or why it was ignored."""
    if column.kind == "ignored":
        return f"ignored ({column.reason})"
    details = []
    if column.levels:
        details.append(counted(len(column.levels) + len(column.rare_levels), "level"))
    if column.rare_levels:
        details.append(f"{len(column.rare_levels):,} rare ones pooled")
    if column.has_missing:
        details.append("with missing values")
    return column.kind + (f" ({', '.join(details)})" if details else "")


def why_unread(model: Any) -> str:
    """Why a model does without a column that it was offered."""
    if is_kept(model):
        return "the earlier model does not read it"
    if is_blend(model):
        return "no member with a share reads it"
    return "the penalty set its weights to zero"


def has_rate_ratios(model: Any) -> bool:
    return hasattr(model, "coef_") and model.model_.likelihood.has_log_link


def ratio(coefficient: float) -> float:
    return float(np.exp(min(coefficient, _LARGEST_LOG)))


def _finite(gamma: float | None) -> float | None:
    """JSON has no infinity, which is the strength of an earlier model that was kept."""
    return None if gamma == float("inf") else gamma


def as_json(analysis: Analysis) -> dict[str, Any]:
    table, model, likelihood = analysis.table, analysis.model, analysis.tested.likelihood
    names = model.encoding_.column_names
    found = {
        "task": table.roles.task,
        "target": table.roles.target,
        "exposure": table.roles.exposure,
        "loss": likelihood.name,
        "loss_parameters": {} if likelihood.has_classes else asdict(likelihood),  # type: ignore[call-overload]
        "summary": summary(analysis),
        "rows": table.n_rows,
        "rows_used": len(table.data),
        "columns": {name: column.kind for name, column in analysis.columns.items()},
        "model": analysis.kind,
        "penalty": penalty_name(model),
        "gamma": _finite(model.gamma_),
        "blend": [entry._replace(gamma=_finite(entry.gamma))._asdict() for entry in model.blend_],
        "inputs_kept": [names[j] for j in model.get_support(indices=True)],
        "importances": dict(zip(names, model.feature_importances_.tolist(), strict=True)),
        "test": breakdown.as_json(analysis.tested) | {"method": analysis.method},
        "baselines": {name: flatten(scores) for name, scores in analysis.baselines.items()},
        "warnings": analysis.warnings,
    }
    if has_rate_ratios(model):
        found["rate_ratios"] = {own.name: ratio(own.value) for own in coefficients_of(model.model_)}
    return found
