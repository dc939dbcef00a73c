"""What the four estimators share: inputs, the choice of penalty and strength, and outputs."""

import warnings
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from hooke._common import DataWarning, Deferred, Floats, Mask, check_choice, check_number
from hooke._likelihoods import Deviance, SquaredError
from hooke._storage import PathLike
from hooke.estimators import _inputs as inputs
from hooke.estimators._predictors import Predictor, WeightPath
from hooke.penalties import NAMED, GaussianPrior, Penalty, as_penalty, l1_share
from hooke.search import (
    SearchResult,
    Solver,
    TrainingData,
    Workers,
    check_gamma,
    clearly_better,
    search,
)
from hooke.tables import _targets as targets
from hooke.tables._encoding import ArrayEncoding, Encoding, Finding, FrameEncoding

AUTO_PENALTIES = ("l2", "l1", "inputs")
S = TypeVar("S", bound=Solver)


class Trial(NamedTuple, Generic[S]):
    """A solver, with its search if it needed one."""

    solver: S
    result: SearchResult | None
    models: list[Any]


class Estimator(Predictor, BaseEstimator):
    """A model whose penalty's strength is chosen by validation."""

    penalty: Any
    gamma: Any
    cv: Any
    rule: str
    budget: float | None
    input_factors: Any
    standardize: bool
    column_types: Any
    random_state: Any
    verbose: bool | int

    gamma_: float
    penalty_: Any
    search_: SearchResult | None
    _effective_parameters: Deferred[float]
    _path: Deferred[WeightPath] | None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose the strength on held-out rows, then fit all rows.

        Parameters
        ----------
        X
            An array, a sparse matrix, or a pandas or Polars frame. Text and gaps are allowed.
        y
            The targets.
        sample_weight
            A weight of 2 counts as a repeated row, and 0 as a dropped one.
        groups
            Rows of one group are never on both sides of a split.
        """
        grid = check_gamma(self.gamma, self.rule)
        self._check_arguments(grid)
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        before = dict(self.__dict__)
        for name in [name for name in before if name.endswith("_") and not name.startswith("_")]:
            delattr(self, name)
        try:
            rows = self._read_rows(X, y, sample_weight, groups)
            label = f"Fitting {type(self).__name__}" if self.verbose else None
            with Workers(self.n_jobs, label) as workers:
                self._fit(rows, grid, inputs.as_seed(self.random_state), workers)
        except BaseException:
            self.__dict__ = before  # never half of one model and half of another
            raise
        return self

    @abstractmethod
    def _fit(self, rows: TrainingData, grid: Any, seed: int, workers: Workers) -> None: ...

    @abstractmethod
    def _read_targets(self, y: Any, weights: Floats) -> Floats: ...

    def _check_arguments(self, grid: Any) -> None:
        if not isinstance(self.penalty, Penalty):
            check_choice("penalty", self.penalty, (*NAMED, "auto"))
        for name in ("standardize", "fit_intercept"):
            if not isinstance(flag := getattr(self, name, True), bool | np.bool_):
                raise ValueError(f"{name} must be True or False; got {flag!r}.")
        if self.budget is not None:
            check_number("budget", self.budget, positive=True)
            if grid is not None:
                raise ValueError("A budget sets gamma, so give one of them and not both.")
            if self.penalty == "auto" or l1_share(as_penalty(self.penalty)) is None:
                raise ValueError("A budget needs penalty 'l2', 'l1', 'elasticnet' or a prior.")

    def _read_rows(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> TrainingData:
        is_table = inputs.is_table(X) or bool(self.column_types)
        table = inputs.as_frame(X) if is_table else inputs.as_numbers(X, self)
        if 0 in table.shape:
            raise ValueError(
                f"The table is empty: {table.shape[0]} rows, {table.shape[1]} columns."
            )
        weights = inputs.as_weights(sample_weight, table.shape[0])
        target_values = self._read_targets(y, weights)
        used = table if weights.all() else table[np.flatnonzero(weights)]
        self.encoding_ = self._find_encoding(used, is_table)
        self.n_features_in_ = self.encoding_.n_columns
        if is_table and all(isinstance(name, str) for name in getattr(X, "columns", [0])):
            self.feature_names_in_ = np.array(self.encoding_.column_names, dtype=object)
        self.notes_: list[str] = []
        if isinstance(self.encoding_, FrameEncoding):
            encoded, findings = self.encoding_.encode_frame(inputs.as_frame(table))
            self._note_table(self.encoding_, encoded, target_values, weights, findings)
        else:
            encoded = self.encoding_.expand(inputs.as_numbers(X, self) if is_table else table)
        is_classification = isinstance(self._loss, Deviance)
        groups = inputs.as_groups(groups, len(weights))
        return TrainingData(encoded, target_values, weights, is_classification, groups)

    def _find_encoding(self, table: Any, is_table: bool) -> Encoding:
        if not is_table:
            return ArrayEncoding.fit(table)
        keep_constants = not getattr(self, "fit_intercept", True)
        return FrameEncoding.fit(table, self.column_types or {}, keep_constants)

    def _note_table(
        self,
        encoding: FrameEncoding,
        encoded: Floats,
        target: Floats,
        weights: Floats,
        findings: list[Finding],
    ) -> None:
        used = np.flatnonzero(weights)
        self.notes_ = [
            f"Column {column.name!r} is ignored: it looks like {column.reason}. To use it, give "
            "its type."
            for column in encoding.columns
            if column.reason.startswith(("a ", "an "))
        ]
        self.notes_ += [finding.message() for finding in findings if finding.rows[used].any()]
        is_classification, sample = isinstance(self._loss, Deviance), used[:: -(-len(used) // 5000)]
        for values in target.T:
            self.notes_ += targets.leak_notes(
                encoding, encoded[sample], values[sample], is_classification
            )
            if not is_classification and (
                note := targets.stray_target_note(values[used], used, "row")
            ):
                self.notes_.append(note)
        for note in self.notes_:
            warnings.warn(note, DataWarning, stacklevel=4)

    def _choose(self, make_solver: Callable[[Penalty], S], grid: Any, workers: Workers) -> Trial[S]:
        """Search each candidate penalty on the same splits. A tie goes to the earlier one."""
        candidates = AUTO_PENALTIES if self.penalty == "auto" else (self.penalty,)
        self.searches_: dict[str, SearchResult] = {}
        if not self._needs_search(grid):
            self.penalty_ = self.penalty
            return Trial(make_solver(as_penalty(self.penalty)), None, [])
        solvers = [make_solver(as_penalty(candidate)) for candidate in candidates]
        attempt = partial(self._try, grid=grid, workers=workers)
        is_compiled = solvers[0].batching == "job"
        trials = (
            workers.side_by_side(attempt, solvers) if is_compiled else list(map(attempt, solvers))
        )
        for candidate, (_, result, _) in zip(candidates, trials, strict=True):
            assert result is not None
            self.searches_[as_penalty(candidate).name] = result
        winner = best_trial(trials)
        self.penalty_ = candidates[winner]
        return trials[winner]

    def _needs_search(self, grid: Any) -> bool:
        return self.budget is None and (not isinstance(grid, float) or self.penalty == "auto")

    def _try(self, solver: S, grid: Any, workers: Workers) -> Trial[S]:
        grid = [grid] if isinstance(grid, float) else grid
        return Trial(solver, *search(solver, grid, self.rule, workers))

    def encode(self, X: Any) -> tuple[Any, list[Finding]]:
        """X as the model reads it, before scaling, and the cells that deserve a second look."""
        check_is_fitted(self, "gamma_")
        encoding = self.encoding_
        if isinstance(encoding, ArrayEncoding) or not inputs.is_table(X):
            X = inputs.as_numbers(X, self)
            self._check_width(X.shape[1])
            if isinstance(encoding, ArrayEncoding):
                return encoding.expand(X), []
            X = X if isinstance(X, np.ndarray) else X.toarray()
        frame = inputs.as_frame(X)
        if not hasattr(X, "columns"):
            self._check_width(frame.width)
            frame.columns = encoding.column_names
        return encoding.encode_frame(frame, self._support)

    def input_strengths(self) -> Floats:
        """For each column, the norm of the standardised weights that read it."""
        check_is_fitted(self, "gamma_")
        squares = np.mean(
            [(layers[0] ** 2).sum(axis=1) for layers in self.standardized_weights()], 0
        )
        return np.sqrt(np.bincount(self.encoding_.sources, squares))

    @abstractmethod
    def standardized_weights(self) -> list[list[Floats]]:
        """For each final model, each layer's weights on standardised inputs."""

    def _check_width(self, n_columns: int) -> None:
        if n_columns != self.n_features_in_:
            raise ValueError(
                f"X has {n_columns} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )

    def _encode_and_warn(self, X: Any) -> Any:
        encoded, findings = self.encode(X)
        for finding in findings:
            warnings.warn(finding.message(), DataWarning, stacklevel=3)
        return encoded

    def _set_support(self, is_read: Mask) -> None:
        sources = self.encoding_.sources
        self._support = np.bincount(sources, is_read, self.encoding_.n_columns) > 0

    def get_support(self, indices: bool = False) -> Any:
        """A mask of the columns that the model still reads, or their `indices`."""
        check_is_fitted(self, "gamma_")
        return np.flatnonzero(self._support) if indices else self._support.copy()

    @property
    def effective_parameters_(self) -> float:
        """``tr[H (H + γI)⁻¹]`` over the nonzero weights, H being the Gauss-Newton matrix."""
        check_is_fitted(self, "gamma_")
        return self._effective_parameters.get()

    @property
    def path_(self) -> WeightPath:
        """The weights at each strength of the search. Saved only if it was asked for before."""
        check_is_fitted(self, "gamma_")
        path = self._path and self._path.get()
        if not path:
            raise AttributeError(
                "There is no path: gamma was not searched, or the model was saved before its "
                "path_ was first used."
            )
        return path

    def save(self, path: PathLike) -> None:
        """Write a versioned file that holds no code and no training rows. See `hooke.load`."""
        from hooke.estimators._files import save

        check_is_fitted(self, "gamma_")
        save(self, path)

    def _repr_html_inner(self) -> str:
        from hooke.estimators._summary import summary_html

        return summary_html(self) if hasattr(self, "gamma_") else str(self._html_repr())

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        bundle: dict[str, str] = super()._repr_mimebundle_(**kwargs)
        return bundle | ({"text/html": self._repr_html_inner()} if "text/html" in bundle else {})

    def __dir__(self) -> list[str]:
        # scikit-learn's version evaluates every property, and these two are costly.
        return list(object.__dir__(self))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


def best_trial(trials: Sequence[Trial[Any]]) -> int:
    """The first, unless others beat it by more than the noise; then the best of those."""
    results = [trial.result for trial in trials if trial.result]
    resolution = trials[0].solver.grid().resolution if len(trials) > 1 else 0.0
    better = [k for k, r in enumerate(results) if k and clearly_better(r, results[0], resolution)]
    return min(better, key=lambda k: results[k].error, default=0)


def prior_of(penalty: Any) -> GaussianPrior | None:
    return penalty if isinstance(penalty, GaussianPrior) else None


class Regressor(RegressorMixin, Estimator):
    def _read_targets(self, y: Any, weights: Floats) -> Floats:
        values = inputs.as_regression_targets(y, len(weights))
        self._is_flat = values.ndim == 1
        values = values.reshape(len(values), -1)
        self._loss, self.n_outputs_ = SquaredError(values.shape[1]), values.shape[1]
        return values

    def predict(self, X: Any) -> Floats:
        """Predictions in the target's units."""
        return self._shaped(self._outputs(self._encode_and_warn(X)))

    def _shaped(self, outputs: Floats) -> Floats:
        return outputs[:, 0] if self._is_flat else outputs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class Classifier(ClassifierMixin, Estimator):
    _loss: Deviance

    def _read_targets(self, y: Any, weights: Floats) -> Floats:
        self.classes_, numbers = inputs.as_class_targets(y, weights)
        self._loss = Deviance(len(self.classes_))
        return numbers

    def decision_function(self, X: Any) -> Floats:
        """Logits: one per class, or for two classes that of the second."""
        outputs = self._outputs(self._encode_and_warn(X))
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each class, in the order of ``classes_``."""
        return self.predict_encoded(self._encode_and_warn(X))

    def predict(self, X: Any) -> Any:
        """The most probable class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]
