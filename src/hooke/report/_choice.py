"""How the model was chosen: its members, its validation curve, and what its strength means."""

from functools import partial
from typing import Any

import numpy as np

from hooke import theory
from hooke._diagnostics import measure_name
from hooke.analysis._fitting import Analysis
from hooke.analysis._scores import number
from hooke.conventions import CONVENTIONS, convert
from hooke.estimators._summary import (
    PENALTY_WORDS,
    draw_validation,
    is_blend,
    is_kept,
    member_summaries,
    member_words,
    penalty_name,
)
from hooke.report._parts import Figure, Grid, Part, figure

_ASSUMPTIONS = {
    "constant": "no column matters",
    "linear": "each column adds a straight line",
    "additive": "each column adds a curve of its own",
    "smooth": "all columns act together, smoothly",
    "sparse": "a few columns at a time act together, with steps",
    "inputs": "only some columns matter",
}
_VARIANTS = {
    "(lasso)": "; most add nothing",
    "(log link)": "; effects multiply",
    "(robust)": "; outliers count less",
}
_PRIORS = {
    "l2": "Gaussian prior: every weight is expected to be small",
    "l1": "Laplace prior: most weights are expected to be small, and many end at exactly zero",
    "elasticnet": "prior between Gaussian and Laplace: weights shrink, and some end at zero",
    "inputs": "prior that few columns matter: all of a column's weights go to zero together",
    "sparse": "prior that each unit of the first layer reads only a few columns",
}
_LINEAR_IN_SKLEARN = {
    ("squared_error", "l2"): "Ridge",
    ("squared_error", "l1"): "Lasso",
    ("log_loss", "l2"): "LogisticRegression",
    ("log_loss", "l1"): "LogisticRegression",
    ("poisson", "l2"): "PoissonRegressor",
    ("gamma", "l2"): "GammaRegressor",
    ("tweedie", "l2"): "TweedieRegressor",
    ("quantile", "l1"): "QuantileRegressor",
}


def parts(analysis: Analysis) -> list[Part]:
    found = _members(analysis), _curve(analysis), _penalties(analysis), _equivalents(analysis)
    return list(filter(None, found))


def _members(analysis: Analysis) -> Grid | None:
    model = analysis.model
    if not is_blend(model) or is_kept(model):
        return None
    measure = measure_name(analysis.tested.likelihood)
    rows: list[list[str | tuple[str, str]]] = [["prior", "share", "γ", f"validation {measure}"]]
    for own in member_summaries(model):
        ends = dict.fromkeys(f"{gamma:.3g}" for gamma in own.gammas[:1] + own.gammas[-1:])
        kind, _, variant = own.name.partition(" ")
        name = member_words(own.name), _ASSUMPTIONS.get(kind, "") + _VARIANTS.get(variant, "")
        error = "–" if own.error is None else number(own.error)
        rows.append([name, f"{own.share:.0%}", " to ".join(ends) or "–", error])
    return Grid(
        rows,
        "What each member assumes, and its error alone. An average can beat all of its members. "
        "Each has a strength of its own, so no single γ describes the model.",
    )


def _penalties(analysis: Analysis) -> Grid | None:
    model, likelihood = analysis.model, analysis.tested.likelihood
    if is_blend(model) or len(model.searches_) < 2:
        return None
    rows = [
        [PENALTY_WORDS[name], f"{own.gamma:.3g}", number(likelihood.to_measure(own.error))]
        for name, own in model.searches_.items()
    ]
    heading = ["penalty", "γ", f"validation {measure_name(likelihood)}"]
    return Grid([heading, *rows], "All on the same folds.")


def _curve(analysis: Analysis) -> Figure | None:
    model, search, whose = analysis.model, analysis.model.search_, ""
    if is_blend(model):
        winners = (own.name for own in member_summaries(model) if own.share)
        name = next((name for name in winners if name in model.searches_), "")
        search, whose = model.searches_.get(name), f" For the {member_words(name)} alone."
    if not search or len(search.gammas) < 2:
        return None
    towards = "the earlier model's" if analysis.is_update else "zero"
    return figure(
        partial(draw_validation, search, analysis.tested.likelihood),
        "Training and validation error against the strength",
        f"A larger γ pulls the weights harder towards {towards}. The band is one standard error "
        f"wide on each side.{whose}",
    )


def meaning(analysis: Analysis) -> list[str]:
    """What one model's penalty assumes, and how much freedom it leaves."""
    model = analysis.model
    if is_blend(model) or is_kept(model):
        return []
    n_weights = sum(layer.size for layer in model.standardized_weights()[0])
    each = " in each network" * (not hasattr(model, "coef_"))
    return [
        "Hooke minimises the error summed over the rows, plus γ times the penalty on the weights. "
        f"Biases are free. {_prior(analysis)}",
        f"The model has {n_weights:,} weights{each}, and about "
        f"{number(model.effective_parameters_, 2)} effective parameters: the directions that the "
        "data decides, and not the penalty.",
    ]


def _prior(analysis: Analysis) -> str:
    model, likelihood = analysis.model, analysis.tested.likelihood
    name = penalty_name(model)
    if model.gamma_ == 0:
        return "γ = 0 is a flat prior: the data alone sets the weights."
    if analysis.is_update:
        return "The penalty stands for a Gaussian prior centred on the earlier model's weights."
    text = f"The penalty stands for a {_PRIORS[name]}."
    error, noise = model.model_.record.validation_error, 1.0
    if name != "l2" or not _has_one_strength(analysis):
        return text
    if likelihood.is_quadratic and error:
        noise = error**0.5 / float(np.mean(model.model_.lead.scaling.scale))
    elif not likelihood.has_classes:
        return text
    width = number(float(theory.prior_from_gamma(model.gamma_, noise)))
    return f"{text[:-1]}, within about ±{width} of zero on standardised inputs."


def _has_one_strength(analysis: Analysis) -> bool:
    """Whether the same γ applies to every weight."""
    factors = [*(analysis.model.input_factors or {}).values()]
    if (by_layer := analysis.model.model_.record.layer_factors) is not None:
        factors += list(by_layer)
    return not is_blend(analysis.model) and all(factor == 1 for factor in factors)


def _equivalents(analysis: Analysis) -> Grid | None:
    """The same strength in other libraries, where one number gives the same objective."""
    model, data, likelihood = analysis.model, analysis.table.data, analysis.tested.likelihood
    penalty: Any = penalty_name(model)
    is_linear = hasattr(model, "coef_")
    if penalty not in ("l2", "l1") or not 0 < model.gamma_ < np.inf:
        return None
    is_usual = likelihood.is_quadratic or likelihood.has_classes
    if not _has_one_strength(analysis) or not (is_linear or is_usual):
        return None
    loss: Any = likelihood
    if likelihood.has_classes:
        loss = "binary_cross_entropy" if len(model.classes_) == 2 else "cross_entropy"
    own = _LINEAR_IN_SKLEARN.get((likelihood.name, penalty))
    if not is_linear:
        own = ("MLPClassifier" if likelihood.has_classes else "MLPRegressor") * (penalty == "l2")
    offered = {
        f"sklearn.{own}": (f"scikit-learn {own}", own),
        "glmnet": ("glmnet", is_linear and (is_usual or likelihood.has_log_link)),
        "torch.SGD": ("PyTorch SGD or Adam", is_usual and penalty == "l2"),
        f"keras.{penalty.upper()}": (f"Keras regularizers.{penalty.upper()}", is_usual),
        "hooke.torch": ("hooke.torch", is_usual),
    }
    facts: dict[str, Any] = {"n_samples": len(data), "total_weight": data.weights.sum()}
    if not likelihood.has_classes:
        facts["target_std"] = float(np.sqrt(np.cov(data.y, aweights=data.weights, ddof=0)))
    rows = []
    for name, (label, applies) in offered.items():
        if applies:
            value = convert(model.gamma_, "gamma", name, loss=loss, penalty=penalty, **facts)
            rows.append([label, f"{CONVENTIONS[name].setting} = {value:.3g}"])
    scaled = "numbers" if is_linear or likelihood.has_classes else "numbers and the target"
    caption = f"The same strength for these rows, with {scaled} standardised and biases exempt."
    return Grid([["in other libraries", "setting"], *rows], caption) if rows else None
