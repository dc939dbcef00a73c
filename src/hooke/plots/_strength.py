"""How a model changes with the strength of its penalty."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from hooke.plots._style import (
    BLUE,
    GREEN,
    GREY,
    PALETTE,
    RED,
    legend,
    literal,
    logarithmic,
    prepared,
    strength_axis,
)
from hooke.search import SearchResult

_STRENGTH = "strength γ"


def _search_of(model: Any) -> SearchResult:
    search = getattr(model, "search_", getattr(model, "search", model))
    if not isinstance(search, SearchResult):
        raise ValueError("There is no search to plot: fit with gamma='auto' or a list of them.")
    return search


def validation_curve(model: Any, ax: Axes | None = None) -> Axes:
    """Validation error with its standard error, training error, and both rules' choices.

    `model` is a fitted estimator, a result of `hooke.torch.tune`, or a `SearchResult`. Hollow
    points were dropped before the last split.
    """
    search = _search_of(model)
    ax = prepared(ax, _STRENGTH, "mean error")
    at, errors = strength_axis(ax, search.gammas), search.validation_error
    spread = np.nan_to_num(search.standard_error)
    ax.fill_between(at, errors - spread, errors + spread, color=BLUE, alpha=0.18, linewidth=0)
    lines = ax.plot(at, errors, color=BLUE, label="validation ± standard error")
    if np.isfinite(search.train_error).any():
        lines += ax.plot(at, search.train_error, "--", color=RED, label="training")
    if len(at) < 30:
        is_whole = search.n_splits == search.n_splits.max()
        ax.plot(at[is_whole], errors[is_whole], "o", color=BLUE, markersize=4)
        ax.plot(at[~is_whole], errors[~is_whole], "o", color=BLUE, markersize=4, mfc="white")
    choices = (search.best_index, "lowest", "-"), (search.one_se_index, "one standard error", ":")
    for index, rule, style in choices:
        label = f"{rule}: {search.gammas[index]:.3g}"
        lines.append(ax.axvline(at[index], color=GREEN, linestyle=style, label=label))
    best = errors[search.best_index]
    if np.nanmax(errors) > 4 * best > 0:
        ax.set_ylim(0, 4 * best)  # or the hopeless strengths would flatten the valley
    legend(ax, lines)
    return ax


def _mark_choice(ax: Axes, model: Any) -> Any:
    search = _search_of(model)
    at = strength_axis(ax, search.gammas)
    ax.axvline(at[search.index], color=GREY, linestyle=":", linewidth=1)
    return at


def weight_paths(model: Any, ax: Axes | None = None) -> Axes:
    """Each input's standardised weight, or the norm of its weights, against γ."""
    _search_of(model)
    weights = model.path_.weights
    ax = prepared(ax, _STRENGTH, "standardised weight")
    at, names = _mark_choice(ax, model), model.encoding_.feature_names
    sizes = np.nan_to_num(np.abs(weights))
    order = np.lexsort((-sizes.sum(axis=0), -sizes[model.search_.index]))
    named, others = order[: len(PALETTE) - 1], order[len(PALETTE) - 1 : 300]
    if len(others):
        ax.plot(at, weights[:, others], color=GREY, linewidth=0.7, alpha=0.6)
    lines = [
        ax.plot(at, weights[:, j], color=colour, label=literal(names[j]))[0]
        for j, colour in zip(named, PALETTE, strict=False)
    ]
    legend(ax, lines, loc="upper right")
    return ax


def effective_parameters(model: Any, ax: Axes | None = None) -> Axes:
    """The effective number of parameters against γ, under the nominal number."""
    ax = prepared(ax, _STRENGTH, "parameters")
    at = _mark_choice(ax, model)
    nominal = sum(weights.size for weights in model.standardized_weights()[0])
    lines = ax.plot(at, model.path_.effective_parameters, color=BLUE, label="effective")
    lines.append(ax.axhline(nominal, color=RED, linestyle="--", label=f"nominal: {nominal:,}"))
    ax.set_ylim(0, 1.08 * nominal)
    legend(ax, lines)
    return ax


def zeros(model: Any, ax: Axes | None = None) -> Axes:
    """The share of the weights that are exactly zero, against γ."""
    ax = prepared(ax, _STRENGTH, "weights that are exactly zero, %")
    ax.plot(_mark_choice(ax, model), 100 * model.path_.zeros, color=BLUE)
    ax.set_ylim(-3, 103)
    return ax


def early_stopping(curve: Any, model: Any = None, ax: Axes | None = None) -> Axes:
    """The curve from ``model.early_stopping(X, y)``, beside the best that the penalty reached."""
    ax = prepared(ax, "steps with no penalty", "mean error")
    logarithmic(ax.xaxis)
    lines = ax.plot(curve.steps, curve.validation_error, color=BLUE, label="validation")
    lines += ax.plot(curve.steps, curve.train_error, "--", color=RED, label="training")
    stop = f"best stop: step {curve.best_step:,}"
    lines.append(ax.axvline(curve.best_step, color=GREY, linestyle=":", label=stop))
    if model is not None:
        search = _search_of(model)
        label = f"validation at γ = {search.gamma:.3g}"
        lines.append(ax.axhline(search.error, color=GREEN, label=label))
    ax.set_ylim(0, min(ax.get_ylim()[1], 4 * np.nanmin(curve.validation_error)) or None)
    legend(ax, lines)
    return ax
