"""What the four estimators share: each checks its arguments, and holds one `FittedModel`."""

import copy
import warnings
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from hooke._common import DataWarning, Floats, check_choice, check_number
from hooke._likelihoods import Likelihood
from hooke._storage import PathLike
from hooke.estimators import _files as files
from hooke.estimators._arguments import (
    ColumnTypes,
    Factors,
    Rule,
    Seed,
    Splitter,
    Strength,
    Table,
    Values,
)
from hooke.estimators._calibration import after_refit, calibrate
from hooke.estimators._importance import importances_from_weights, measure_importances
from hooke.estimators._linear_members import with_complete_likelihood
from hooke.estimators._reading import read_task, read_values
from hooke.estimators._strays import checked_for_strays
from hooke.estimators._summary import summary_html
from hooke.estimators._task import Outcome, Task
from hooke.model._fitted import FittedModel
from hooke.model._record import BlendEntry, WeightPath
from hooke.penalties import Penalty, as_penalty, l1_share
from hooke.search import SearchResult, Workers, check_gamma, verdict
from hooke.tables._encoding import Encoding
from hooke.tables._parsing import Finding

Grid = float | Sequence[float] | None


class Estimator(BaseEstimator):
    """A model whose penalty's strength is chosen by validation."""

    penalty: Any
    gamma: Strength
    cv: Splitter
    rule: Rule
    budget: float | None
    input_factors: Factors
    standardize: bool
    column_types: ColumnTypes
    random_state: Seed
    n_jobs: int | None
    verbose: bool | int

    model_: FittedModel

    def fit(
        self,
        X: Table,
        y: Values,
        sample_weight: Values | None = None,
        groups: Values | None = None,
        exposure: Values | None = None,
    ) -> Self:
        """Choose the strength on held-out rows, then fit all rows.

        Parameters
        ----------
        X : array, sparse matrix, or pandas or Polars frame of shape (rows, columns)
            Text, dates and missing values are allowed.
        y : array-like of shape (rows,), or for a regressor (rows, outputs)
        sample_weight : array-like of shape (rows,), optional
            A weight of 2 counts as a repeated row, and 0 as a dropped one.
        groups : array-like of shape (rows,), optional
            Rows of one group are never on both sides of a split.
        exposure : array-like of shape (rows,), optional
            For a regressor whose y is a rate: the time or size that each rate is over. It
            multiplies `sample_weight`. Where rows have no other weight, either will do.

        Returns
        -------
        self
            If the fit fails or is interrupted, the estimator keeps the model that it had.
        """
        grid = check_gamma(self.gamma, self.rule)
        self._check_arguments(grid)
        task = read_task(
            self, X, y, sample_weight, groups, self._likelihood(), self._earlier, exposure
        )
        task = checked_for_strays(task, self._leaves_out_strays(grid))
        label = f"Fitting {type(self).__name__}" if self.verbose else None
        with Workers(self.n_jobs, label) as workers:
            task = with_complete_likelihood(task, workers)
            outcome = self._fit(task, grid, workers)
            model = self._assemble(task, outcome)
        model = replace(model, intervals=calibrate(model, task, outcome, self._earlier))
        self.model_ = replace(model, importances=measure_importances(model, outcome, task.data))
        return self

    def _refit(self, X: Table, y: Values, sample_weight: Values) -> None:
        """Fit other rows with every choice as it is. The record of validation stays."""
        before = self._fitted
        if before.record.gamma == np.inf:  # an earlier model was kept
            return
        likelihood = None if before.classes is not None else before.likelihood
        task = read_task(self, X, y, sample_weight, None, likelihood, self._earlier)
        task = checked_for_strays(task, self._leaves_out_strays(check_gamma(self.gamma, self.rule)))
        with Workers(self.n_jobs) as workers:
            after = self._assemble(task, self._fit_as_chosen(task, workers))
        chosen = ("blend", "search", "searches", "validation_error", "baselines")
        record = replace(after.record, **{name: getattr(before.record, name) for name in chosen})
        kept = before.importances
        kept = kept and kept._replace(rises=kept.rises * after.support)
        intervals = after_refit(before, after, task.data)
        self.model_ = replace(after, record=record, intervals=intervals, importances=kept)

    def _fit_as_chosen(self, task: Task, workers: Workers) -> Outcome:
        fixed = copy.copy(self).set_params(penalty=self.penalty_)
        return fixed._fit(task, None if self.budget else self.gamma_, workers)

    @abstractmethod
    def _fit(self, task: Task, grid: Grid, workers: Workers) -> Outcome: ...

    @abstractmethod
    def _leaves_out_strays(self, grid: Grid) -> bool:
        """The default does. Whoever chooses a penalty or a strength gets the exact fit."""

    @abstractmethod
    def _likelihood(self) -> Likelihood | None:
        """None for classes, whose number the targets decide."""

    def _assemble(self, task: Task, outcome: Outcome) -> FittedModel:
        record = outcome.record
        penalty = self.penalty if isinstance(self.penalty, Penalty) else record.penalty
        return FittedModel(
            task.encoding,
            tuple(outcome.members),
            task.likelihood,
            replace(record, penalty=penalty, notes=tuple(task.notes)),
            task.classes,
            task.is_flat,
            task.has_names,
            outcome.bounds,
        )

    def _check_arguments(self, grid: Grid) -> None:
        for name in ("standardize", "fit_intercept"):
            if not isinstance(flag := getattr(self, name, True), bool | np.bool_):
                raise ValueError(f"{name} must be True or False; got {flag!r}.")
        if not isinstance(self.penalty, Penalty):
            check_choice("penalty", self.penalty, self._penalty_names)
        if self.budget is not None:
            check_number("budget", self.budget, positive=True)
            if grid is not None:
                raise ValueError("A budget sets gamma, so give one of them and not both.")
            if self.penalty == "sparse" or (
                self.penalty != "auto" and l1_share(as_penalty(self.penalty)) is None
            ):
                raise ValueError("A budget needs penalty 'l2', 'l1', 'elasticnet' or a prior.")
        earlier = self._earlier
        if earlier and (earlier.classes is None) != bool(self._likelihood()):
            raise ValueError("A prior's mean must be a model of the same kind.")

    _penalty_names: tuple[str, ...] = ("l2", "l1", "elasticnet", "inputs", "auto")

    @property
    def _earlier(self) -> FittedModel | None:
        """The model that a prior ties this one to."""
        mean = getattr(self.penalty, "mean", None)
        return mean._fitted if isinstance(mean, Estimator) else None

    @property
    def _fitted(self) -> FittedModel:
        if "model_" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self.model_

    def encode(self, X: Table) -> tuple[Any, list[Finding]]:
        """The first half of `predict`: read X as the training table was read.

        Returns
        -------
        values : ndarray or sparse matrix of shape (rows, columns)
            A number, days since 1970 or a level's position for each cell.
            ``encoding_.expand(values)`` gives the inputs that ``encoding_.feature_names`` names.
        findings : list
            The cells that deserve a second look, each with a ``message()``.
        """
        return read_values(self, self._fitted.encoding, X, self._fitted.support)

    def predict_encoded(self, encoded: Any) -> Floats:
        """From the values that `encode` gave: a column for each output or class's probability."""
        return self._fitted.predict(encoded, self.n_jobs)

    def _encode_and_warn(self, X: Table) -> Any:
        encoded, findings = self.encode(X)
        for finding in findings:
            warnings.warn(finding.message(), DataWarning, stacklevel=3)
        return encoded

    def standardized_weights(self) -> list[list[Floats]]:
        """For each final network, each layer's weights on standardised inputs."""
        model = self._fitted
        networks = [list(network.astype(float).coefs_) for network in model.lead.networks]
        if (spreads := model.record.spreads) is not None:
            networks[0][0] *= spreads[:, None]
        return networks

    def input_strengths(self) -> Floats:
        """For each column, the norm of the standardised weights that read it."""
        model = self._fitted
        squares = [(layers[0] ** 2).sum(axis=1) for layers in self.standardized_weights()]
        return np.sqrt(np.bincount(model.lead.sources(model.encoding), np.mean(squares, axis=0)))

    def get_support(self, indices: bool = False) -> Any:
        """A mask of the columns that the model reads, or with `indices` their positions."""
        return np.flatnonzero(self._fitted.support) if indices else self._fitted.support.copy()

    def save(self, path: PathLike) -> None:
        """Write a versioned file that holds no code and no training rows. See `hooke.load`."""
        files.save(path, self)

    @property
    def feature_importances_(self) -> Floats:
        """For each column, the rise in held-out error when it is shuffled; never below zero.

        It is in the unit of the loss's usual measure, such as RMSE or log-loss. With no held-out
        fold it is measured on training rows, less what fitting noise would explain. A file of
        format 1 gives the standard deviation of each column's part in the first layer instead.
        """
        if (measured := self._fitted.importances) is not None:
            return measured.rises.copy()
        first_layers = [layers[0] for layers in self.standardized_weights()]
        return importances_from_weights(self._fitted, first_layers)

    @property
    def gamma_(self) -> float:
        """The chosen strength."""
        return self._fitted.record.gamma

    @property
    def penalty_(self) -> str | Penalty:
        """The chosen penalty."""
        return self._fitted.record.penalty

    @property
    def blend_(self) -> list[BlendEntry]:
        """Each member's name, penalty, γ, share and validation error, heaviest first."""
        return list(self._fitted.record.blend)

    @property
    def search_(self) -> SearchResult | None:
        """The validation curve of the chosen penalty, or None if γ was not searched."""
        return self._fitted.record.search

    @property
    def searches_(self) -> Mapping[str, SearchResult]:
        """A validation curve for each penalty tried, or for each member of a blend."""
        return dict(self._fitted.record.searches)

    @property
    def verdict_(self) -> str:
        """How the whole model validated beside a constant and a linear model, in a sentence."""
        record = self._fitted.record
        if record.validation_error is None or not record.baselines:
            return record.search.verdict if record.search else "The model was not validated."
        kept = "The update is no clear gain, so the earlier model is kept. " * (
            record.gamma == np.inf
        )
        return kept + verdict(record.validation_error, record.baselines)

    @property
    def effective_parameters_(self) -> float:
        """``tr[H (H + γI)⁻¹]`` over the nonzero weights, H being the Gauss-Newton matrix."""
        return self._fitted.record.effective_parameters

    @property
    def path_(self) -> WeightPath:
        """The weights at each strength of the search."""
        if (path := self._fitted.record.path) is None:
            raise AttributeError(
                "There is no path: gamma was not searched, or the file holds none."
            )
        return path

    @property
    def encoding_(self) -> Encoding:
        """How columns become inputs. Its ``feature_names`` are in the order of the weights."""
        return self._fitted.encoding

    @property
    def notes_(self) -> list[str]:
        """The warnings about the training table."""
        return list(self._fitted.record.notes)

    @property
    def n_features_in_(self) -> int:
        """The number of columns in the training table."""
        return self._fitted.encoding.n_columns

    @property
    def feature_names_in_(self) -> Any:
        """Their names, if it had any."""
        if not self._fitted.has_names:
            raise AttributeError("The training table had no column names.")
        return np.array(self._fitted.encoding.column_names, dtype=object)

    def _repr_html_inner(self) -> str:
        return summary_html(self) if hasattr(self, "model_") else str(self._html_repr())

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        bundle: dict[str, str] = super()._repr_mimebundle_(**kwargs)
        return bundle | ({"text/html": self._repr_html_inner()} if "text/html" in bundle else {})

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
