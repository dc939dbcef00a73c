"""Fitting a model on the training rows, testing it, and fitting it again on all rows for use."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hooke._common import DataWarning, Floats, HookeWarning, Indices
from hooke.analysis import _scores as scores
from hooke.analysis import _splits as splits
from hooke.analysis import _warnings_about as warnings_about
from hooke.analysis._dataset import Dataset, Table
from hooke.analysis._scores import Estimate, Predictions
from hooke.estimators._inputs import as_class_targets
from hooke.estimators._linear import LinearClassifier, LinearRegressor
from hooke.estimators._mlp import NETWORK_MEMBERS, MLPClassifier, MLPRegressor
from hooke.model._record import Origin
from hooke.penalties import NAMED
from hooke.search import TrainingData
from hooke.tables._column import Column, Spelling
from hooke.tables._encoding import FrameEncoding
from hooke.tables._targets import class_numbers

MODELS = ("auto", "mlp", "linear")
MIN_ROWS = 8


@dataclass(frozen=True)
class Settings:
    model: str = "auto"
    penalty: Any = "auto"
    gamma: Any = "auto"
    rule: str = "min"
    seed: int = 0
    test_size: float | None = None
    network: dict[str, Any] | None = None
    """Further arguments for the network."""
    budget: float | None = None
    input_factors: dict[str, float] | None = None
    n_jobs: int = -1
    verbose: bool = False


@dataclass(frozen=True, eq=False)
class Analysis:
    table: Table
    model: Any
    """The one to save, fitted on all rows of the table."""
    method: str
    """How it was tested: "split", "nested" or "file"."""
    tested: Predictions
    baselines: dict[str, dict[str, Estimate]]
    coverage: Estimate | None
    warnings: list[str]

    @property
    def kind(self) -> str:
        """It is "mlp" if networks have most of the model's share, else "linear"."""
        members = self.model.model_.members
        return "mlp" if sum(m.share for m in members if not m.is_linear) >= 0.5 else "linear"

    @property
    def columns(self) -> dict[str, Column]:
        """Every column of the file, in its order."""
        table = self.table
        known = {column.name: column for column in self.model.encoding_.columns}
        known |= {name: Column(name, "ignored", why) for name, why in table.left_out.items()}
        kind = "number" if table.roles.task == "regression" else "category"
        return {name: known.get(name, Column(name, kind)) for name in table.columns}


def analyse(table: Table, settings: Settings, test: Dataset | None = None) -> Analysis:
    """`test` is scored and plays no other part. Without it, test rows are split off first."""
    if len(table.data) < MIN_ROWS:
        raise ValueError(f"Only {len(table.data)} rows are usable; at least {MIN_ROWS} are needed.")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        analysis = _Analyst(table, settings).run(test)
    # The table's own checks run once, on all rows and with line numbers.
    raised = [str(w.message) for w in caught if w.category is HookeWarning]
    return replace(analysis, warnings=list(dict.fromkeys(analysis.warnings + raised)))


class _Analyst:
    def __init__(self, table: Table, settings: Settings) -> None:
        self.table, self.settings, self.data = table, settings, table.data
        self.is_regression = table.roles.task == "regression"
        self.types = {name: table.spellings[name] for name in self.data.inputs.columns}
        self.classes: Any = None
        targets = self.data.y[:, None]
        if not self.is_regression:
            self.classes, targets = as_class_targets(self.data.y, self.data.weights)
            if len(self.classes) > max(len(self.data) / 2, 10):
                raise ValueError(
                    f"The target has {len(self.classes):,} classes in {len(self.data):,} rows. "
                    "If it is a quantity, use --task regression."
                )
        elif np.ptp(targets) == 0:
            raise ValueError(f"The target is constant: {targets[0, 0]:g} in every row.")
        self.encoding = FrameEncoding.fit(
            self.data.inputs, self.types, False, targets, not self.is_regression
        )
        if all(column.kind == "ignored" for column in self.encoding.columns):
            reasons = "; ".join(f"{c.name!r}: {c.reason}" for c in self.encoding.columns[:3])
            raise ValueError(f"No column can be used as an input ({reasons}). See --type.")
        encoded, _ = self.encoding.read(self.data.inputs)
        self.rows = TrainingData(
            encoded, targets, self.data.weights, not self.is_regression, self.data.groups
        )

    def run(self, test: Dataset | None) -> Analysis:
        data, settings, everything = self.data, self.settings, np.arange(len(self.data))
        clusters = self.rows.duplicate_groups if data.groups is None else data.groups
        if test is not None:
            own = np.arange(len(test)) if test.groups is None else test.groups
            method, rounds = "file", [(everything, test, own)]
        else:
            outer = splits.outer_splits(data, self.rows, settings.test_size, settings.seed)
            method = "split" if len(outer) == 1 else "nested"
            rounds = [(train, data.take(held), clusters[held]) for train, held in outer]
        said: dict[str, list[Predictions]] = {}
        covered = []
        for train, held_out, cluster in rounds:
            trained = data.take(train)
            model = self._model(train)
            for name, predicted in self._predictions(model, train, trained, held_out).items():
                said.setdefault(name, []).append(
                    Predictions(held_out.y, predicted, held_out.weights, cluster, self.classes)
                )
            if model.model_.intervals:
                values, _ = model.encode(held_out.inputs)
                low, high = model.model_.predict_interval(values, scores.COVERAGE)[:, 0].T
                covered.append((low <= held_out.y) & (held_out.y <= high))
        if method == "nested":
            model = self._model(everything)
        elif method == "split":
            self._refit(model)
        tested = scores.join(said.pop("model"))
        baselines = {name: scores.join(parts).scores() for name, parts in said.items()}
        coverage = tested.share(np.concatenate(covered)) if covered else None
        notes = warnings_about.table(self.table, self.encoding, self.rows)
        if test is not None:
            notes += warnings_about.given_test(model, test, self.rows)
        notes += warnings_about.result(tested.scores(), baselines)
        table = self.table
        target = table.roles.target
        test_scores = {name: estimate.value for name, estimate in tested.scores().items()}
        origin = Origin(
            target, table.spellings[target], table.roles.weight, table.columns, test_scores
        )
        origin = replace(origin, header_rows=table.header_rows)
        model.model_ = replace(model.model_, origin=origin)
        return Analysis(table, model, method, tested, baselines, coverage, notes)

    def _model(self, index: Indices) -> Any:
        settings = self.settings
        # A single strength is validated too, for the intervals' sake.
        gamma = settings.gamma if settings.gamma == "auto" else list(np.atleast_1d(settings.gamma))
        arguments: dict[str, Any] = {
            "penalty": settings.penalty,
            "gamma": gamma,
            "rule": settings.rule,
            "budget": settings.budget,
            "input_factors": settings.input_factors or None,
        }
        if settings.model == "linear":
            return self._fitted(index, "linear", **arguments)
        network = dict(settings.network or {})
        is_blend = settings.penalty == gamma == "auto" and "layer_factors" not in network
        if settings.model == "mlp" and is_blend and settings.budget is None:
            network["members"] = NETWORK_MEMBERS
        model = self._fitted(index, "mlp", **arguments, **network)
        may_be_linear = settings.model == gamma == "auto" and settings.penalty in tuple(NAMED)
        if may_be_linear and model.search_ and not model.search_.beats("linear"):
            return self._fitted(index, "linear", **arguments)
        return model

    def _fitted(self, index: Indices, kind: str, **arguments: Any) -> Any:
        data, settings = self.data.take(index), self.settings
        if kind == "mlp":
            estimator: Any = MLPRegressor if self.is_regression else MLPClassifier
        else:
            estimator = LinearRegressor if self.is_regression else LinearClassifier
        model = estimator(
            cv=splits.validation_splits(data),
            column_types=self.types,
            random_state=settings.seed,
            n_jobs=settings.n_jobs,
            verbose=settings.verbose,
            **arguments,
        )
        return model.fit(data.inputs, data.y, data.weights, data.groups)

    def _refit(self, model: Any) -> None:
        """On all rows, reading the columns as the training rows did."""
        types = self.types | {
            c.name: Spelling(c.kind, c.decimal, c.date_order)
            for c in model.encoding_.columns
            if c.kind != "ignored"
        }
        model.set_params(column_types=types)._refit(
            self.data.inputs, self.data.y, self.data.weights
        )

    def _predict(self, model: Any, data: Dataset) -> Floats:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DataWarning)
            if self.is_regression:
                return model.predict(data.inputs)
            probabilities = np.zeros((len(data), len(self.classes)))
            probabilities[:, class_numbers(model.classes_, self.classes)] = model.predict_proba(
                data.inputs
            )
        return probabilities

    def _predictions(
        self, model: Any, index: Indices, train: Dataset, test: Dataset
    ) -> dict[str, Floats]:
        if self.is_regression:
            constant = np.full(len(test), np.average(train.y, weights=train.weights))
        else:
            counts = np.bincount(
                class_numbers(train.y, self.classes), train.weights, len(self.classes)
            )
            constant = np.tile(counts / counts.sum(), (len(test), 1))
        predictions = {
            "model": self._predict(model, test),
            "constant": constant,
            "linear": self._predict(self._fitted(index, "linear"), test),
        }
        if self.is_regression and (last := splits.last_values(train, test)) is not None:
            predictions["last value"] = last
        return predictions
