"""`MLPRegressor` and `MLPClassifier`."""

from collections.abc import Sequence
from typing import Literal

from numpy.typing import ArrayLike

from hooke._likelihoods import Likelihood
from hooke._losses import LossName
from hooke.estimators._arguments import (
    ColumnTypes,
    Factors,
    MemberName,
    PenaltyName,
    Rule,
    Seed,
    Splitter,
    Strength,
)
from hooke.estimators._classifier import Classifier
from hooke.estimators._network_estimator import NetworkEstimator
from hooke.estimators._regressor import Regressor
from hooke.penalties import Penalty


class MLPRegressor(NetworkEstimator, Regressor):
    """Networks that minimise ``Σ s·d + γ·R(w)``; by default, a validated blend of several priors.

    Biases are never penalised. On a blend, the attributes that describe one model (``gamma_``,
    ``penalty_``, ``search_``, ``networks_`` and so on) describe its heaviest network.

    Parameters
    ----------
    hidden_layer_sizes : "auto", int or tuple of int
        By default two layers, whose width follows the number of rows. ``()`` means none.
    activation : {"auto", "relu", "tanh", "silu"}
        By default SiLU for regression (tanh with one hidden layer), and ReLU for classes unless
        factors are given.
    penalty : {"auto", "l2", "l1", "elasticnet", "inputs", "sparse"} or Penalty
        "auto" is the blend. It means "l2" if `gamma`, `budget` or `layer_factors` is given, or
        with ``standardize=False`` or no hidden layer.
    members : list of {"constant", "linear", "additive", "smooth", "sparse", "inputs"}, optional
        The priors that the blend may use. At least one must be a network: the last three.
    loss : {"squared_error", "huber", "poisson", "gamma", "tweedie", "quantile"}
        Or `Tweedie`, `Quantile` or `Huber` with a parameter. Poisson, Gamma and Tweedie have a
        log link. Validation uses the same loss.
    gamma : "auto", float or list of float
        The strength. "auto" finds its own range, a list is tried on every fold, and one number
        is fitted with no validation.
    cv : int, splitter or list of (train, validation) indices, optional
        By default shuffled folds, stratified for classes, that keep groups and copies together.
    rule : {"min", "1se"}
        "1se" takes the strongest γ within one standard error of the best.
    budget : float, optional
        A bound on ``R(w)``, in place of `gamma`.
    input_factors : list or mapping of float, optional
        What multiplies γ for each column, by position or by name. 0 leaves a column free.
    standardize : bool
        Whether γ applies to standardised numbers, or to those in the user's units.
    layer_factors : list of float, "increasing" or "auto", optional
        What multiplies γ for each weight layer.
    max_steps, batch_size, ensemble : int, optional
        The steps of each run, the rows of each step, and the final networks of each member. By
        default they follow the number of rows.
    device : {"auto", "cpu", "gpu"}
        "auto" uses a GPU where the search is large enough to repay it.
    column_types : mapping, optional
        By name: "number", "category", "date", "ignored", or a `Spelling`.
    random_state : int, RandomState or None
    n_jobs : int
        The cores to use; −1 is all. The model does not depend on it.
    verbose : bool
        Whether to show a progress bar.

    Attributes
    ----------
    blend_ : list of BlendEntry
        Each member's name, penalty, γ, share and validation error.
    networks_ : list of Network
        In the user's units. ``penalised_networks_`` are in those that γ applies to.
    clipping_ : Clipping or None
        The step before ``networks_``. `network_inputs` applies it.
    zeros_per_layer_ : ndarray of shape (networks, layers)
    layer_factors_ : ndarray of shape (layers,)
    activation_ : str
    n_steps_ : int
    gamma_ : float
    penalty_ : str or Penalty
    search_ : SearchResult or None
        The validation curve. ``searches_`` has one for each candidate.
    verdict_ : str
        How the model validated beside simpler ones.
    path_ : WeightPath
    feature_importances_ : ndarray of shape (columns,)
        The rise in held-out error when each column is shuffled.
    effective_parameters_ : float
    notes_ : list of str
        The warnings about the training table.
    model_ : FittedModel
        All that was learnt, immutable and with no training rows.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> X, y = make_friedman1(400, 5, noise=0.5, random_state=0)
    >>> MLPRegressor().fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.95
    True
    """

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | int | Literal["auto"] = "auto",
        activation: Literal["auto", "relu", "tanh", "silu"] = "auto",
        *,
        penalty: PenaltyName | Literal["sparse"] | Penalty = "auto",
        members: Sequence[MemberName] | None = None,
        loss: LossName | Likelihood = "squared_error",
        gamma: Strength = "auto",
        cv: Splitter = None,
        rule: Rule = "min",
        budget: float | None = None,
        input_factors: Factors = None,
        layer_factors: ArrayLike | Literal["increasing", "auto"] | None = None,
        max_steps: int | None = None,
        batch_size: int | None = None,
        ensemble: int | None = None,
        standardize: bool = True,
        column_types: ColumnTypes = None,
        device: Literal["auto", "cpu", "gpu"] = "auto",
        random_state: Seed = 0,
        n_jobs: int | None = -1,
        verbose: bool | int = False,
    ) -> None:
        self.loss = loss
        super().__init__(
            hidden_layer_sizes, activation, penalty=penalty, members=members, gamma=gamma, cv=cv,
            rule=rule, budget=budget, input_factors=input_factors, layer_factors=layer_factors,
            max_steps=max_steps, batch_size=batch_size, ensemble=ensemble, standardize=standardize,
            column_types=column_types, device=device, random_state=random_state, n_jobs=n_jobs,
            verbose=verbose,
        )  # fmt: skip


class MLPClassifier(NetworkEstimator, Classifier):
    """Networks that minimise ``−2 Σ s·log p(t | x) + γ·R(w)``; by default, a blend of priors.

    Probabilities are averaged. On a blend, the attributes that describe one model (``gamma_``,
    ``penalty_``, ``search_``, ``networks_`` and so on) describe its heaviest network.

    Parameters
    ----------
    hidden_layer_sizes : "auto", int or tuple of int
        By default two layers, whose width follows the number of rows. ``()`` means none.
    activation : {"auto", "relu", "tanh", "silu"}
        By default SiLU for regression (tanh with one hidden layer), and ReLU for classes unless
        factors are given.
    penalty : {"auto", "l2", "l1", "elasticnet", "inputs", "sparse"} or Penalty
        "auto" is the blend. It means "l2" if `gamma`, `budget` or `layer_factors` is given, or
        with ``standardize=False`` or no hidden layer.
    members : list of {"constant", "linear", "additive", "smooth", "sparse", "inputs"}, optional
        The priors that the blend may use. At least one must be a network: the last three.
    gamma : "auto", float or list of float
        The strength. "auto" finds its own range, a list is tried on every fold, and one number
        is fitted with no validation.
    cv : int, splitter or list of (train, validation) indices, optional
        By default shuffled folds, stratified for classes, that keep groups and copies together.
    rule : {"min", "1se"}
        "1se" takes the strongest γ within one standard error of the best.
    budget : float, optional
        A bound on ``R(w)``, in place of `gamma`.
    input_factors : list or mapping of float, optional
        What multiplies γ for each column, by position or by name. 0 leaves a column free.
    standardize : bool
        Whether γ applies to standardised numbers, or to those in the user's units.
    layer_factors : list of float, "increasing" or "auto", optional
        What multiplies γ for each weight layer.
    max_steps, batch_size, ensemble : int, optional
        The steps of each run, the rows of each step, and the final networks of each member. By
        default they follow the number of rows.
    device : {"auto", "cpu", "gpu"}
        "auto" uses a GPU where the search is large enough to repay it.
    column_types : mapping, optional
        By name: "number", "category", "date", "ignored", or a `Spelling`.
    random_state : int, RandomState or None
    n_jobs : int
        The cores to use; −1 is all. The model does not depend on it.
    verbose : bool
        Whether to show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
    blend_ : list of BlendEntry
        Each member's name, penalty, γ, share and validation error.
    networks_ : list of Network
        In the user's units. ``penalised_networks_`` are in those that γ applies to.
    clipping_ : Clipping or None
        The step before ``networks_``. `network_inputs` applies it.
    zeros_per_layer_ : ndarray of shape (networks, layers)
    layer_factors_ : ndarray of shape (layers,)
    activation_ : str
    n_steps_ : int
    gamma_ : float
    penalty_ : str or Penalty
    search_ : SearchResult or None
        The validation curve. ``searches_`` has one for each candidate.
    verdict_ : str
        How the model validated beside simpler ones.
    path_ : WeightPath
    feature_importances_ : ndarray of shape (columns,)
        The rise in held-out error when each column is shuffled.
    effective_parameters_ : float
    notes_ : list of str
        The warnings about the training table.
    model_ : FittedModel
        All that was learnt, immutable and with no training rows.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> X, y = make_moons(400, noise=0.15, random_state=0)
    >>> MLPClassifier().fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.95
    True
    """
