"""How a model changes with the strength of its penalty."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from hooke._common import Floats
from hooke.plots._labels import number
from hooke.plots._model import Model
from hooke.plots._style import (
    BLUE,
    GREEN,
    GREY,
    PALETTE,
    RED,
    keep_valley_visible,
    legend,
    logarithmic,
    prepared,
    strength_axis,
)
from hooke.search import SearchResult

if TYPE_CHECKING:
    from hooke.network._stopping import StoppingCurve
    from hooke.torch import Tuned

_STRENGTH = "strength γ"
_MOST_DOTS = 30  # a finer grid is drawn as a plain line
_MOST_PATHS = 300


def _search_of(model: object) -> SearchResult:
    search = getattr(model, "search_", getattr(model, "search", model))
    if not isinstance(search, SearchResult):
        raise ValueError("There is no search to plot: fit with gamma='auto' or a list of them.")
    return search


def validation_curve(
    model: "Model | Tuned | SearchResult",
    ax: Axes | None = None,
    *,
    root: bool = False,
    ylabel: str | None = None,
) -> Axes:
    """Plot validation and training error against γ, with both rules' choices.

    The band is one standard error wide on each side. Hollow points were dropped before the last
    split. If some errors are far above the lowest, the top of the axis is compressed.

    Parameters
    ----------
    model : estimator, Tuned or SearchResult
        A Hooke estimator fitted with ``gamma="auto"`` or a list of strengths, a result of
        `hooke.torch.tune`, or the search of either.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, a new figure.
    root : bool, default False
        Whether to plot square roots, which turns squared errors into the target's units.
    ylabel : str, optional
        The name of the error.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from hooke import LinearRegressor, plots
    >>> model = LinearRegressor("l2").fit(*load_diabetes(return_X_y=True))
    >>> ax = plots.validation_curve(model, root=True, ylabel="RMSE")
    """
    search = _search_of(model)
    ax = prepared(ax, _STRENGTH, ylabel or ("root mean error" if root else "mean error"))
    at, spread = strength_axis(ax, search.gammas), np.nan_to_num(search.standard_error)
    heights = np.vstack(
        [search.validation_error + np.outer([0, -1, 1], spread), search.train_error]
    )
    errors, low, high, training = np.sqrt(heights.clip(0)) if root else heights
    ax.fill_between(at, low, high, color=BLUE, alpha=0.18, linewidth=0)
    lines = ax.plot(at, errors, color=BLUE, label="validation")
    if np.isfinite(training).any():
        lines += ax.plot(at, training, "--", color=RED, label="training")
    if len(at) < _MOST_DOTS:
        is_whole = search.n_splits == search.n_splits.max()
        ax.plot(at[is_whole], errors[is_whole], "o", color=BLUE, markersize=4)
        ax.plot(at[~is_whole], errors[~is_whole], "o", color=BLUE, markersize=4, mfc="white")
    choices = (search.best_index, "lowest", "-"), (search.one_se_index, "one standard error", ":")
    for index, rule, style in choices:
        label = f"{rule}: {number(search.gammas[index])}"
        lines.append(ax.axvline(at[index], color=GREEN, linestyle=style, label=label))
    keep_valley_visible(ax, errors[search.best_index])
    legend(ax, lines)
    return ax


def _mark_choice(ax: Axes, model: Model) -> Floats:
    search = _search_of(model)
    at = strength_axis(ax, search.gammas)
    ax.axvline(at[search.index], color=GREY, linestyle=":", linewidth=1)
    return at


def weight_paths(model: Model, ax: Axes | None = None) -> Axes:
    """Plot each input's standardised weight, or the norm of its weights, against γ.

    The inputs that weigh most at the chosen strength, a dotted line, are named.

    Parameters
    ----------
    model : estimator
        A Hooke estimator, fitted with ``gamma="auto"`` or a list of strengths.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from hooke import LinearRegressor, plots
    >>> model = LinearRegressor("l1").fit(*load_diabetes(return_X_y=True))
    >>> ax = plots.weight_paths(model)
    """
    chosen, weights = _search_of(model).index, model.path_.weights
    ax = prepared(ax, _STRENGTH, "standardised weight")
    at, names = _mark_choice(ax, model), model.encoding_.feature_names
    sizes = np.nan_to_num(np.abs(weights))
    order = np.lexsort((-sizes.sum(axis=0), -sizes[chosen]))
    named, others = order[: len(PALETTE) - 1], order[len(PALETTE) - 1 : _MOST_PATHS]
    if len(others):
        ax.plot(at, weights[:, others], color=GREY, linewidth=0.7, alpha=0.6)
    lines = [
        ax.plot(at, weights[:, j], color=colour, label=names[j])[0]
        for j, colour in zip(named, PALETTE, strict=False)
    ]
    legend(ax, lines)
    return ax


def effective_parameters(model: Model, ax: Axes | None = None) -> Axes:
    """Plot the effective number of parameters against γ, under the nominal number.

    Parameters
    ----------
    model : estimator
        A Hooke estimator, fitted with ``gamma="auto"`` or a list of strengths.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from hooke import LinearRegressor, plots
    >>> model = LinearRegressor("l2").fit(*load_diabetes(return_X_y=True))
    >>> ax = plots.effective_parameters(model)
    """
    ax = prepared(ax, _STRENGTH, "parameters")
    at = _mark_choice(ax, model)
    nominal = sum(weights.size for weights in model.standardized_weights()[0])
    lines = ax.plot(at, model.path_.effective_parameters, color=BLUE, label="effective")
    label = f"nominal: {number(nominal)}"
    lines.append(ax.axhline(nominal, color=RED, linestyle="--", label=label))
    ax.set_ylim(0, 1.08 * nominal)
    legend(ax, lines)
    return ax


def zeros(model: Model, ax: Axes | None = None) -> Axes:
    """Plot the share of the weights that are exactly zero, against γ.

    Parameters
    ----------
    model : estimator
        A Hooke estimator, fitted with ``gamma="auto"`` or a list of strengths.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from hooke import LinearRegressor, plots
    >>> model = LinearRegressor("l1").fit(*load_diabetes(return_X_y=True))
    >>> ax = plots.zeros(model)
    """
    ax = prepared(ax, _STRENGTH, "weights that are exactly zero, %")
    ax.plot(_mark_choice(ax, model), 100 * model.path_.zeros, color=BLUE)
    ax.set_ylim(-3, 103)
    return ax


def early_stopping(
    curve: "StoppingCurve", model: "Model | None" = None, ax: Axes | None = None
) -> Axes:
    """Plot the errors of training with no penalty, beside the best that the penalty reached.

    Parameters
    ----------
    curve : StoppingCurve
        The result of a network's ``early_stopping(X, y)``.
    model : estimator, optional
        A model fitted with a search, whose validation error is drawn as a level line.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> from hooke import MLPRegressor, experiments, plots
    >>> x, t = experiments.sample(n_points=40)
    >>> model = MLPRegressor((8,), penalty="l2", max_steps=200)
    >>> ax = plots.early_stopping(model.early_stopping(x[:, None], t))
    """
    ax = prepared(ax, "steps with no penalty", "mean error")
    logarithmic(ax.xaxis)
    lines = ax.plot(curve.steps, curve.validation_error, color=BLUE, label="validation")
    lines += ax.plot(curve.steps, curve.train_error, "--", color=RED, label="training")
    stop = f"best stop: step {number(curve.best_step)}"
    lines.append(ax.axvline(curve.best_step, color=GREY, linestyle=":", label=stop))
    if model is not None:
        search = _search_of(model)
        label = f"validation at γ = {number(search.gamma)}"
        lines.append(ax.axhline(search.error, color=GREEN, label=label))
    keep_valley_visible(ax, np.nanmin(curve.validation_error))
    legend(ax, lines)
    return ax
