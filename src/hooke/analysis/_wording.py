"""An analysis in words, for the terminal and the report alike."""

from typing import Any

from hooke._common import counted
from hooke.analysis._fitting import Analysis
from hooke.analysis._scores import COVERAGE, MEASURES, flatten, number, with_interval
from hooke.estimators._summary import PENALTY_WORDS, describe_model, is_blend, penalty_name
from hooke.tables._column import Column


def score_table(analysis: Analysis) -> dict[str, dict[str, tuple[str, str]]]:
    """The model and its baselines, by measure."""
    rows = {"this model": analysis.tested.scores()}
    rows |= {f"{name} baseline": scores for name, scores in analysis.baselines.items()}
    return {
        name: {MEASURES[measure]: with_interval(measure, e) for measure, e in scores.items()}
        for name, scores in rows.items()
    }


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


def choice(analysis: Analysis) -> str:
    model = analysis.model
    if is_blend(model):
        return describe_model(model)
    penalty = PENALTY_WORDS[penalty_name(model)]
    return f"{describe_model(model)}, with {penalty} at γ = {model.gamma_:.3g}"


def method(analysis: Analysis) -> str:
    """Where the test error comes from."""
    rows = counted(len(analysis.tested.weights), "row")
    if analysis.method == "file":
        return f"Tested on {rows} of the test file, which played no part in the saved model."
    if analysis.method == "nested":
        return (
            f"The table is small, so nested cross-validation tested {rows}, each by a model "
            "chosen without it. The saved model is chosen and fitted on all rows."
        )
    which = f"the latest {rows}" if analysis.table.roles.time else rows
    return (
        f"Tested on {which}, set aside before any choice. Once scored, they went back into the "
        "saved model's fit."
    )


def intervals(analysis: Analysis) -> str | None:
    if analysis.coverage is None:
        return None
    return (
        f"{COVERAGE:.0%} prediction intervals held {analysis.coverage.value:.0%} of the test rows."
    )


def verdict(analysis: Analysis) -> str:
    scores, target = analysis.tested.scores(), analysis.table.roles.target
    constant, linear = (analysis.baselines[name] for name in ("constant", "linear"))
    measure = next(iter(scores))
    if measure == "rmse":
        value, interval = with_interval(measure, scores[measure])
        text = (
            f"On rows that it had not seen, the model predicts {target} to within about {value} "
            f"(RMSE; probably {interval}). Always guessing the average is off by "
            f"{number(constant[measure].value)}"
        )
    else:
        value, interval = with_interval("accuracy", scores["accuracy"])
        text = (
            f"On rows that it had not seen, the model gets {target} right {value} of the time "
            f"(probably {interval}). Always guessing the commonest class gets "
            f"{constant['accuracy'].value:.1%}"
        )
    if analysis.kind == "mlp":
        shown = "accuracy" if measure != "rmse" else measure
        text += f", and a linear model {with_interval(shown, linear[shown])[0]}"
    is_useless = scores[measure].value >= 0.99 * constant[measure].value
    return text + (". So these columns do not predict it." if is_useless else ".")


def _finite(gamma: float | None) -> float | None:
    """JSON has no infinity, which is the strength of an earlier model that was kept."""
    return None if gamma == float("inf") else gamma


def as_json(analysis: Analysis) -> dict[str, Any]:
    table, model = analysis.table, analysis.model
    test = flatten(analysis.tested.scores())
    test |= {"rows": len(analysis.tested.weights), "method": analysis.method}
    if analysis.coverage:
        test["coverage"] = analysis.coverage.value
    return {
        "task": table.roles.task,
        "target": table.roles.target,
        "rows": table.n_rows,
        "rows_used": len(table.data),
        "columns": {name: column.kind for name, column in analysis.columns.items()},
        "model": analysis.kind,
        "penalty": penalty_name(model),
        "gamma": _finite(model.gamma_),
        "blend": [entry._replace(gamma=_finite(entry.gamma))._asdict() for entry in model.blend_],
        "inputs_kept": model.feature_names_in_[model.get_support()].tolist(),
        "test": test,
        "baselines": {name: flatten(scores) for name, scores in analysis.baselines.items()},
        "warnings": analysis.warnings,
    }
