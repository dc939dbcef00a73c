"""A fitted model in a few lines, for notebooks, the terminal and reports."""

import base64
from collections.abc import Callable
from dataclasses import replace
from html import escape
from typing import Any, NamedTuple

import numpy as np

from hooke._common import counted
from hooke._diagnostics import measure_name
from hooke._likelihoods import Likelihood

PENALTY_WORDS = {
    "l2": "L2 (weight decay)",
    "l1": "L1 (removes weights)",
    "elasticnet": "elastic net",
    "inputs": "input selection",
    "sparse": "a sparse prior on each unit",
    "GaussianPrior": "a Gaussian prior",
}
_MEMBER_WORDS = {
    "linear": "linear model",
    "additive": "additive model",
    "smooth": "smooth network",
    "sparse": "sparse network",
    "inputs": "input-selecting network",
}


class MemberSummary(NamedTuple):
    """One prior of a blend, with all the strengths at which it has a share."""

    name: str
    share: float
    gammas: list[float]
    error: float | None
    """The lowest validation error among those strengths, as the loss's usual measure."""


def penalty_name(model: Any) -> str:
    return str(getattr(model.penalty_, "name", model.penalty_))


def is_blend(model: Any) -> bool:
    """Whether several priors were validated, however many of them got a share."""
    return len(model.blend_) > 1


def is_kept(model: Any) -> bool:
    """Whether it is an update that left the earlier model as it was."""
    return bool(model.gamma_ == np.inf)


def member_words(name: str) -> str:
    """Such as "smooth network (log link)"."""
    kind, space, variant = name.partition(" ")
    return _MEMBER_WORDS.get(kind, kind) + space + variant


def member_summaries(model: Any) -> list[MemberSummary]:
    """The heaviest first."""
    found, to_measure = [], model.model_.likelihood.to_measure
    for name in dict.fromkeys(entry.name for entry in model.blend_):
        own = [entry for entry in model.blend_ if entry.name == name]
        errors = [to_measure(e.validation_error) for e in own if e.validation_error is not None]
        gammas = sorted(entry.gamma for entry in own if entry.gamma is not None)
        share = sum(entry.share for entry in own)
        found.append(MemberSummary(name, share, gammas, min(errors, default=None)))
    return sorted(found, key=lambda member: -round(member.share, 9))


def describe_model(model: Any) -> str:
    if is_blend(model):
        winners = [member for member in member_summaries(model) if member.share]
        parts = [f"{member.share:.0%} {member_words(member.name)}" for member in winners]
        return f"a blend of priors: {', '.join(parts)}"
    if hasattr(model, "coef_"):
        return "a linear model"
    networks = model.standardized_weights()
    widths = "-".join(map(str, (len(networks[0][0]), *(w.shape[1] for w in networks[0]))))
    return f"{counted(len(networks), 'network')} of {widths} units ({model.activation_})"


def validation_text(model: Any, number: Callable[[float], str] = "{:.4g}".format) -> str | None:
    """Such as "RMSE 5.11, where a constant has 16.7"."""
    record, likelihood = model.model_.record, model.model_.likelihood
    if record.validation_error is None:
        return None
    others = [
        f"{'a constant' if name == 'constant' else f'the {name} model'} has "
        + number(likelihood.to_measure(error))
        for name, error in record.baselines.items()
    ]
    own = f"{measure_name(likelihood)} {number(likelihood.to_measure(record.validation_error))}"
    return f"{own}, where {' and '.join(others)}" if others else own


def facts(model: Any) -> dict[str, str]:
    name, search, rises = penalty_name(model), model.search_, model.feature_importances_
    found = {"Model": "the earlier one, kept: " * is_kept(model) + describe_model(model)}
    found["Columns read"] = f"{model.get_support().sum():,} of {model.n_features_in_:,}"
    if main := [j for j in np.argsort(-rises, kind="stable")[:5] if rises[j]]:
        found["Main columns"] = ", ".join(model.encoding_.column_names[j] for j in main)
    if validation := validation_text(model):
        found["Validation error"] = validation
    if is_kept(model):
        return found
    if is_blend(model):
        found["The rest is about"] = f"the {member_words(model.model_.lead.name)} alone"
    weights = np.concatenate([layer.ravel() for layer in model.standardized_weights()[0]])
    found |= {
        "Penalty": PENALTY_WORDS.get(name, name),
        "Strength γ": f"{model.gamma_:.4g}",
        "Weights": f"{weights.size:,}, of which {np.sum(weights == 0):,} are exactly zero",
    }
    if search:
        found["Search"] = counted(len(search.gammas), "strength")
    return found


def draw_validation(search: Any, likelihood: Likelihood, ax: Any) -> Any:
    """A validation curve in the loss's usual measure, which the tables beside it are in."""
    from hooke import plots

    is_root = likelihood.measure == "rmse"
    factor = 1 if is_root else likelihood.to_measure(1.0)
    errors = ("validation_error", "train_error", "standard_error")
    scaled = replace(search, **{name: factor * getattr(search, name) for name in errors})
    return plots.validation_curve(scaled, ax, root=is_root, ylabel=measure_name(likelihood))


def image_address(svg: str) -> str:
    """As an image, an SVG can run no script and shares no names with the page."""
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"


def summary_html(model: Any) -> str:
    from hooke import plots

    rows = [*facts(model).items(), *(("Note", note) for note in model.notes_)]
    cell = "style='text-align:left'"
    table = "".join(f"<tr><th {cell}>{k}</th><td {cell}>{escape(v)}</td></tr>" for k, v in rows)
    html = f"<b>{type(model).__name__}</b><table>{table}</table>"
    if search := model.search_:
        curve = plots.svg(lambda ax: draw_validation(search, model.model_.likelihood, ax))
        html += f"<img alt='Validation curve' src='{image_address(curve)}'>"
    return f"<div>{html}</div>"
