"""A fitted model in a few lines, for notebooks and reports."""

import base64
from html import escape
from typing import Any

import numpy as np

from hooke._common import counted

PENALTY_WORDS = {
    "l2": "L2 (weight decay)",
    "l1": "L1 (removes weights)",
    "elasticnet": "elastic net",
    "inputs": "input selection",
    "GaussianPrior": "a Gaussian prior",
}


def penalty_name(model: Any) -> str:
    return str(getattr(model.penalty_, "name", model.penalty_))


def describe_model(model: Any) -> str:
    networks = model.standardized_weights()
    if hasattr(model, "coef_"):
        return "a linear model"
    widths = "-".join(
        str(size) for size in (len(networks[0][0]), *(w.shape[1] for w in networks[0]))
    )
    return f"{counted(len(networks), 'network')} of {widths} units ({model.activation_})"


def facts(model: Any) -> dict[str, str]:
    """Nothing here is costly to compute."""
    name, search = penalty_name(model), model.search_
    weights = np.concatenate([layer.ravel() for layer in model.standardized_weights()[0]])
    found = {
        "Model": describe_model(model),
        "Penalty": PENALTY_WORDS.get(name, name),
        "Strength γ": f"{model.gamma_:.4g}",
        "Weights": f"{weights.size:,}, of which {np.sum(weights == 0):,} are exactly zero",
        "Columns read": f"{model.get_support().sum():,} of {model.n_features_in_:,}",
    }
    if search:
        spread = search.standard_error[search.index]
        found["Validation error"] = f"{search.error:.4g} ± {spread:.2g}"
        found["Search"] = f"{counted(len(search.gammas), 'strength')}. {search.verdict}"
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
