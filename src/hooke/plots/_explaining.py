"""What drives a model: each column's importance, its effect curve, and signed coefficients."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from hooke._common import check_count
from hooke._diagnostics import measure_name
from hooke.model._effects import Effect, date_texts, effect_of, main_coefficients
from hooke.model._fitted import FittedModel
from hooke.plots._errors import row_weights
from hooke.plots._labels import natural_order
from hooke.plots._model import Model
from hooke.plots._style import BLUE, GREY, RED, label_x, name_rows, prepared
from hooke.tables._labels import find_column

if TYPE_CHECKING:
    from hooke import LinearClassifier, LinearRegressor
    from hooke.estimators._arguments import Table


def importances(model: Model, ax: Axes | None = None, most: int = 12) -> Axes:
    """Plot ``feature_importances_``: the rise in held-out error when a column is shuffled.

    Parameters
    ----------
    model : estimator
        A fitted Hooke estimator.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, a new figure.
    most : int, default 12
        The most columns to show.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from hooke import LinearRegressor, plots
    >>> model = LinearRegressor().fit(*load_diabetes(return_X_y=True, as_frame=True))
    >>> ax = plots.importances(model, most=5)
    """
    check_count("most", most)
    rises, fitted = model.feature_importances_, model.model_
    shown = np.lexsort((~fitted.support, -rises))[: min(most, max(fitted.support.sum(), 1))]
    ax = prepared(ax, "", "")
    ax.barh(range(len(shown)), rises[shown], color=BLUE, height=0.7)
    taken = name_rows(ax, [fitted.encoding.column_names[j] for j in shown])
    rise = f"rise in {measure_name(fitted.likelihood)} when shuffled"
    label_x(ax, rise if fitted.importances else "size of weights", taken)
    ax.set_xlim(0, 1.05 * rises.max() or 1)
    return ax


def effect_curve(
    model: Model,
    X: "Table",
    column: str | int,
    ax: Axes | None = None,
    *,
    output: int | None = None,
    sample_weight: ArrayLike | None = None,
) -> Axes:
    """Plot the mean prediction as one column varies and the others keep their values.

    This is the column's partial dependence, averaged over a sample of the rows. A number with
    many values runs over the middle 95% of them, and a category shows its 12 commonest levels.

    Parameters
    ----------
    model : estimator
        A fitted Hooke estimator.
    X : array, sparse matrix or frame of shape (rows, columns)
        Typical rows, such as the training rows.
    column : str or int
        The column's name or position.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, a new figure.
    output : int, optional
        The position of the output or class. By default the second of two classes, and otherwise
        the one that the column moves most.
    sample_weight : array-like of shape (rows,), optional
        A weight of 2 counts as a repeated row.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from hooke import LinearRegressor, plots
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> ax = plots.effect_curve(LinearRegressor().fit(X, y), X, "bmi")
    """
    values, fitted = model.encode(X)[0], model.model_
    names = fitted.encoding.column_names
    j = names.index(find_column(column, names)) if isinstance(column, str) else column
    if not fitted.support[j]:
        raise ValueError(f"The model does not read column {names[j]!r}, so it has no effect.")
    effect = effect_of(fitted, values, row_weights(sample_weight, values.shape[0]), j, output)
    return draw_effect(effect, output_label(fitted, effect.output), ax)


def output_label(model: FittedModel, output: int) -> str:
    if model.classes is not None:
        return f"probability of '{model.classes[output]}'"
    has_several = len(model.lead.networks[0].intercepts_[-1]) > 1
    return f"mean prediction of output {output}" if has_several else "mean prediction"


def draw_effect(effect: Effect, label: str, ax: Axes | None = None) -> Axes:
    """`label` names what is predicted."""
    column, grid, means = effect.column, effect.grid, effect.means
    if column.kind == "category":
        labels, ax = effect.labels, prepared(ax, "", column.name)
        order = sorted(range(len(labels)), key=lambda k: natural_order(labels[k]))
        ax.plot(means[order], range(len(order)), "o", color=BLUE)
        ax.grid(axis="y", color=GREY, alpha=0.25)
        ax.set_xmargin(0.12)
        label_x(ax, label, name_rows(ax, [labels[k] for k in order]))
        return ax
    ax = prepared(ax, column.name, label)
    ax.plot(grid, means, "o-", color=BLUE, markersize=3)
    ax.locator_params("x", nbins=4, integer=bool((grid % 1 == 0).all()))
    if column.kind == "date":
        ticks = np.linspace(grid[0], grid[-1], 3)
        ax.set_xticks(ticks, date_texts(ticks))
    return ax


def coefficients(
    model: "LinearRegressor | LinearClassifier", ax: Axes | None = None, most: int = 12
) -> Axes:
    """Plot a linear model's signed coefficients, for its most important columns.

    A number's is per standard deviation, and a level's is its difference from the commonest level.

    Parameters
    ----------
    model : LinearRegressor or LinearClassifier
        A fitted one.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, a new figure.
    most : int, default 12
        The most coefficients to show.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from hooke import LinearRegressor, plots
    >>> model = LinearRegressor().fit(*load_diabetes(return_X_y=True, as_frame=True))
    >>> ax = plots.coefficients(model)
    """
    check_count("most", most)
    rises, fitted = model.feature_importances_, model.model_
    if not hasattr(model, "coef_"):
        raise ValueError("Only a linear model has coefficients. For a network, use effect_curve.")
    shown = main_coefficients(fitted, rises, most)
    sizes, n_outputs = [own.standardized for own in shown], len(np.atleast_1d(model.intercept_))
    outputs = range(n_outputs) if fitted.classes is None else fitted.classes
    names = [own.name + f" → {outputs[own.output]}" * (n_outputs > 1) for own in shown]
    ax = prepared(ax, "", "")
    ax.barh(range(len(shown)), sizes, color=[BLUE if s > 0 else RED for s in sizes], height=0.7)
    ax.axvline(0, color=GREY, linewidth=0.7)
    ax.use_sticky_edges = False  # so that the line at zero is clear of the frame
    label_x(ax, "standardised coefficient", name_rows(ax, names or ["(all are zero)"]))
    return ax
