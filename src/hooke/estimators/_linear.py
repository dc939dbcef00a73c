"""`LinearRegressor` and `LinearClassifier`."""

from typing import Any

import numpy as np
from scipy import sparse

from hooke._common import Floats, row_blocks
from hooke._likelihoods import Likelihood
from hooke._losses import LossName
from hooke.estimators._arguments import (
    ColumnTypes,
    Factors,
    PenaltyName,
    Rule,
    Seed,
    Splitter,
    Strength,
    Table,
)
from hooke.estimators._base import Estimator, Grid
from hooke.estimators._classifier import Classifier
from hooke.estimators._importance import hide_from_selectors
from hooke.estimators._linear_fit import fit_linear
from hooke.estimators._regressor import Regressor
from hooke.estimators._task import Outcome, Task
from hooke.model._member import first_layer_inputs
from hooke.penalties import Penalty
from hooke.search import Workers

_NO_POSTERIOR = (
    "Only L2 and Gaussian priors under squared error have this, and not on the largest sparse "
    "data. For the spread of a prediction, predict_interval works on any model."
)


class _Linear(Estimator):
    def __init__(
        self,
        penalty: PenaltyName | Penalty = "l2",
        *,
        gamma: Strength = "auto",
        cv: Splitter = None,
        rule: Rule = "min",
        budget: float | None = None,
        input_factors: Factors = None,
        standardize: bool = True,
        fit_intercept: bool = True,
        column_types: ColumnTypes = None,
        random_state: Seed = 0,
        n_jobs: int | None = -1,
        verbose: bool | int = False,
    ) -> None:
        self.penalty = penalty
        self.gamma = gamma
        self.cv = cv
        self.rule = rule
        self.budget = budget
        self.input_factors = input_factors
        self.standardize = standardize
        self.fit_intercept = fit_intercept
        self.column_types = column_types
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _leaves_out_strays(self, grid: Grid) -> bool:
        return self.penalty in ("l2", "auto") and grid is None and self.budget is None

    def _fit(self, task: Task, grid: Grid, workers: Workers) -> Outcome:
        if self._earlier:
            if not isinstance(self.penalty.mean, _Linear):
                raise ValueError("A linear model's prior needs a linear model as its mean.")
            if self._earlier.likelihood.has_log_link != task.likelihood.has_log_link:
                raise ValueError("A prior's model needs a loss with the same link as this one's.")
        return fit_linear(self, task, grid, workers)

    @property
    def coef_(self) -> Floats:
        """The weights in the user's units, in the order of ``encoding_.feature_names``."""
        hide_from_selectors(self._fitted.encoding)
        weights = self._fitted.lead.networks[0].coefs_[0].T.copy()
        return weights[0] if self._fitted.is_flat else weights

    @property
    def intercept_(self) -> Any:
        """The bias of each output."""
        biases = self._fitted.lead.networks[0].intercepts_[0]
        return float(biases[0]) if self._fitted.is_flat else biases.copy()


class LinearRegressor(_Linear, Regressor):
    """A linear model that minimises ``Σ s·d + γ·R(w)`` exactly, with γ chosen by validation.

    Parameters
    ----------
    penalty : {"l2", "l1", "elasticnet", "inputs", "auto"} or Penalty
        "inputs" is the adaptive lasso; it drops an input for all outputs or for none. "auto" keeps
        L2 unless L1 or "inputs" beats it on the same folds by more than the noise.
        ``GaussianPrior(earlier_model)`` pulls the weights to that linear model's, and the
        automatic search keeps it unchanged, with an infinite ``gamma_``, unless it is beaten.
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
    fit_intercept : bool
    column_types : mapping, optional
        By name: "number", "category", "date", "ignored", or a `Spelling`.
    random_state : int, RandomState or None
    n_jobs : int
        The cores to use; −1 is all. The model does not depend on it.
    verbose : bool
        Whether to show a progress bar.

    Attributes
    ----------
    coef_ : ndarray of shape (inputs,) or (outputs, inputs)
        In the user's units. Under a log link, ``exp(coef_)`` are rate ratios.
    intercept_ : float or ndarray of shape (outputs,)
    noise_std_, prior_std_ : float
        For ridge, from the marginal likelihood.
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
    >>> model = LinearRegressor(gamma=2.0, standardize=False).fit([[-1], [0], [1]], [0, 2, 4])
    >>> model.coef_.round(6), model.intercept_
    (array([1.]), 2.0)
    """

    def __init__(
        self,
        penalty: PenaltyName | Penalty = "l2",
        *,
        loss: LossName | Likelihood = "squared_error",
        gamma: Strength = "auto",
        cv: Splitter = None,
        rule: Rule = "min",
        budget: float | None = None,
        input_factors: Factors = None,
        standardize: bool = True,
        fit_intercept: bool = True,
        column_types: ColumnTypes = None,
        random_state: Seed = 0,
        n_jobs: int | None = -1,
        verbose: bool | int = False,
    ) -> None:
        self.loss = loss
        super().__init__(
            penalty, gamma=gamma, cv=cv, rule=rule, budget=budget, input_factors=input_factors,
            standardize=standardize, fit_intercept=fit_intercept, column_types=column_types,
            random_state=random_state, n_jobs=n_jobs, verbose=verbose,
        )  # fmt: skip

    def predict(self, X: Table, return_std: bool = False) -> Any:
        """Predictions; with `return_std`, also the standard deviation of a new target.

        Parameters
        ----------
        X : array, sparse matrix, or pandas or Polars frame of shape (rows, columns)
        return_std : bool
            For ridge only. It comes from the posterior at ``gamma_``, and includes the noise.

        Returns
        -------
        predictions : ndarray of shape (rows,) or (rows, outputs)
        std : ndarray of the same shape
            Only with `return_std`.

        Examples
        --------
        >>> model = LinearRegressor(gamma=0.0).fit([[0], [0], [1], [1]], [0, 2, 4, 6])
        >>> [part.round(2) for part in model.predict([[0]], return_std=True)]
        [array([1.]), array([1.41])]
        """
        values, model = self._encode_and_warn(X), self._fitted
        predictions = self._shaped(self.predict_encoded(values))
        if not return_std:
            return predictions
        if (posterior := model.record.posterior) is None:
            raise ValueError(_NO_POSTERIOR)
        spread = np.empty((values.shape[0], self.n_outputs_))
        width = model.encoding.n_dense + model.encoding.n_levels * (posterior.level_shares is None)
        for block in row_blocks(values.shape[0], width):
            rows = first_layer_inputs(model.encoding, model.lead.features, values[block], float)
            is_sparse = sparse.issparse(rows.dense)
            spread[block] = posterior.predictive_std(rows.dense if is_sparse else rows.matrix())
        return predictions, self._shaped(spread)

    @property
    def noise_std_(self) -> float:
        """The noise σ that maximises the marginal likelihood."""
        return self._most_likely()[0]

    @property
    def prior_std_(self) -> float:
        """The prior width σ_w that maximises it, for the weights that γ applies to."""
        return self._most_likely()[1]

    def _most_likely(self) -> tuple[float, float]:
        if (evidence := self._fitted.record.evidence) is None:
            raise AttributeError(_NO_POSTERIOR)
        return evidence.most_likely()


class LinearClassifier(_Linear, Classifier):
    """Logistic regression that minimises ``−2 Σ s·log p(t) + γ·R(w)``, with γ validated.

    Parameters
    ----------
    penalty : {"l2", "l1", "elasticnet", "inputs", "auto"} or Penalty
        "inputs" is the adaptive lasso; it drops an input for all outputs or for none. "auto" keeps
        L2 unless L1 or "inputs" beats it on the same folds by more than the noise.
        ``GaussianPrior(earlier_model)`` pulls the weights to that linear model's, and the
        automatic search keeps it unchanged, with an infinite ``gamma_``, unless it is beaten.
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
    fit_intercept : bool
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
    coef_ : ndarray of shape (classes, inputs)
        In the user's units. Two classes share one row, that of the second.
    intercept_ : ndarray of shape (classes,) or (1,)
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
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> LinearClassifier().fit(X, y).predict(X[[0, 60, 140]])
    array([0, 1, 2])
    """
