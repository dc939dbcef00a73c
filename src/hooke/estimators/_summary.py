"""A fitted model in a few lines, for notebooks, the terminal and reports."""

import base64
from collections import Counter
from html import escape
from typing import Any

import numpy as np

from hooke._common import counted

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


def penalty_name(model: Any) -> str:
    return str(getattr(model.penalty_, "name", model.penalty_))


def is_blend(model: Any) -> bool:
    """Whether several priors were validated, however many of them got a share."""
    return len(model.blend_) > 1


def member_words(name: str) -> str:
    """Such as "smooth network (log link)"."""
    kind, space, variant = name.partition(" ")
    return _MEMBER_WORDS.get(kind, kind) + space + variant


def describe_model(model: Any) -> str:
    if is_blend(model):
        shares = Counter[str]()
        for entry in model.blend_:
            shares[entry.name] += entry.share
        parts = [
            f"{share:.0%} {member_words(name)}" for name, share in shares.most_common() if share
        ]
        return f"a blend of priors: {', '.join(parts)}"
    if hasattr(model, "coef_"):
        return "a linear model"
    networks = model.standardized_weights()
    widths = "-".join(map(str, (len(networks[0][0]), *(w.shape[1] for w in networks[0]))))
    return f"{counted(len(networks), 'network')} of {widths} units ({model.activation_})"


def facts(model: Any) -> dict[str, str]:
    name, search = penalty_name(model), model.search_
    weights = np.concatenate([layer.ravel() for layer in model.standardized_weights()[0]])
    found = {"Model": describe_model(model)}
    found["Columns read"] = f"{model.get_support().sum():,} of {model.n_features_in_:,}"
    if (error := model.model_.record.validation_error) is not None:
        found["Validation error"] = f"{error:.4g}. {model.verdict_}"
    if is_blend(model):
        found["Below"] = f"Its main network, the {member_words(model.model_.lead.name)}"
    found |= {
        "Penalty": PENALTY_WORDS.get(name, name),
        "Strength γ": f"{model.gamma_:.4g}",
        "Weights": f"{weights.size:,}, of which {np.sum(weights == 0):,} are exactly zero",
    }
    if search:
        found["Search"] = counted(len(search.gammas), "strength")
    return found


def image_address(svg: str) -> str:
    """As an image, an SVG can run no script and shares no names with the page."""
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"


def summary_html(model: Any) -> str:
    from hooke import plots

    rows = [*facts(model).items(), *(("Note", note) for note in model.notes_)]
    cell = "style='text-align:left'"
    table = "".join(f"<tr><th {cell}>{k}</th><td {cell}>{escape(v)}</td></tr>" for k, v in rows)
    html = f"<b>{type(model).__name__}</b><table>{table}</table>"
    if model.search_:
        curve = image_address(plots.svg(lambda ax: plots.validation_curve(model, ax)))
        html += f"<img alt='Validation curve' src='{curve}'>"
    return f"<div>{html}</div>"
