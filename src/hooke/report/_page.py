"""Gathering what the report shows."""

from collections.abc import Callable
from importlib.resources import files
from typing import Any

import numpy as np
from jinja2 import Environment, StrictUndefined

from hooke import __version__, plots, theory
from hooke.analysis import _wording as wording
from hooke.analysis._fitting import Analysis
from hooke.conventions import convert
from hooke.estimators._summary import (
    image_address,
    is_blend,
    member_words,
    penalty_name,
)


def render(analysis: Analysis, source: str, command: str) -> str:
    """The page for an analysis of the file `source`, which `command` repeats."""
    model, table = analysis.model, analysis.table
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    template = environment.from_string((files(__package__) / "page.html").read_text("utf-8"))
    pictures = _pictures(analysis)
    kept = set(model.feature_names_in_[model.get_support()])
    return template.render(
        analysis=analysis,
        table=table,
        model=model,
        words=wording,
        source=source,
        command=command,
        version=__version__,
        pictures=pictures,
        candidates=_candidates(analysis),
        kept=kept,
        nominal=sum(layer.size for layer in model.standardized_weights()[0]),
        prior=_prior(analysis),
        equivalents=_equivalents(analysis),
    )


def _pictures(analysis: Analysis) -> dict[str, str]:
    model, tested = analysis.model, analysis.tested
    draws: dict[str, Callable[[Any], Any]] = {"inputs": lambda ax: plots.inputs_kept(model, ax)}
    if model.search_:
        draws["curve"] = lambda ax: plots.validation_curve(model, ax)
    if tested.classes is None:
        target = analysis.table.roles.target
        draws["test"] = lambda ax: plots.predicted_against_actual(
            tested.actual, tested.predicted, ax, target
        )
    else:
        said = tested.classes[tested.predicted.argmax(axis=1)]
        draws["test"] = lambda ax: plots.confusion_matrix(
            tested.actual.astype(str), said.astype(str), ax
        )
    return {name: image_address(plots.svg(draw)) for name, draw in draws.items()}


def _candidates(analysis: Analysis) -> list[tuple[str, str, str, str, bool]]:
    """Each member that was validated: its γ, its validation error, and its share."""
    measure = analysis.model.model_.likelihood.to_measure
    return [
        (
            member_words(entry.name),
            f"{entry.share:.0%}",
            "" if entry.gamma is None else f"{entry.gamma:.3g}",
            wording.number(measure(entry.validation_error)),
            entry.share > 0,
        )
        for entry in analysis.model.blend_
        if entry.validation_error is not None
    ]


def _prior(analysis: Analysis) -> str:
    model, noise = analysis.model, 1.0
    if model.gamma_ == 0:
        return "γ = 0 is a flat prior: the data alone set the weights."
    if analysis.tested.classes is None:
        noise = analysis.tested.scores()["rmse"].value
        noise /= np.std(analysis.table.data.y) if not hasattr(model, "coef_") else 1
    if penalty_name(model) == "l2":
        width = wording.number(theory.prior_from_gamma(model.gamma_, noise))
        return (
            f"Before seeing the data, expect each standardised weight within about ± {width} of "
            "zero (a Gaussian prior, with the noise estimated on the validation rows)."
        )
    width = wording.number(2 * noise**2 / model.gamma_)
    what = "input's weights" if penalty_name(model) == "inputs" else "standardised weight"
    return (
        f"Before seeing the data, expect each {what} within about {width} of zero, and many at "
        "exactly zero (a Laplace prior, with the noise estimated on the validation rows)."
    )


def _equivalents(analysis: Analysis) -> list[tuple[str, str]]:
    """The same strength in other libraries, on standardised data."""
    model, data, classes = analysis.model, analysis.table.data, analysis.tested.classes
    penalty, is_linear = penalty_name(model), hasattr(model, "coef_")
    if penalty not in ("l2", "l1") or model.gamma_ == 0 or is_blend(model):
        return []
    if classes is None:
        loss, own = "mse", "Lasso" if penalty == "l1" else "Ridge" if is_linear else "MLPRegressor"
    else:
        loss = "binary_cross_entropy" if len(classes) == 2 else "cross_entropy"
        own = "LogisticRegression" if is_linear else "MLPClassifier"
    names = {f"sklearn.{own}": f"scikit-learn {own}: {'C' if own[1] == 'o' else 'alpha'}"}
    names = names if is_linear or penalty == "l2" else {}
    if penalty == "l2":
        names["torch.SGD"] = "PyTorch SGD or Adam: weight_decay"
    names[f"keras.{penalty.upper()}"] = f"Keras: regularizers.{penalty.upper()}"
    names["hooke.torch"] = "hooke.torch.regularize: strength"
    if is_linear:
        names["glmnet"] = "glmnet: lambda"
    facts: dict[str, Any] = {
        "n_samples": len(data),
        "total_weight": data.weights.sum(),
        "target_std": np.std(data.y) if classes is None else None,
    }
    return [
        (label, f"{convert(model.gamma_, 'gamma', name, loss=loss, penalty=penalty, **facts):.3g}")
        for name, label in names.items()
    ]
