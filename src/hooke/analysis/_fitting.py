"""Choosing a model on the training rows, testing it, and refitting it for use."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from hooke._common import DataWarning, Floats, Indices
from hooke.analysis import _scores as scores
from hooke.analysis import _splits as splits
from hooke.analysis import _warnings_about as warnings_about
from hooke.analysis._dataset import Dataset, Table
from hooke.analysis._scores import Estimate, Predictions
from hooke.estimators._inputs import as_class_targets
from hooke.estimators._linear import LinearClassifier, LinearRegressor
from hooke.estimators._mlp import MLPClassifier, MLPRegressor
from hooke.search import Split, TrainingData, class_resolution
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
class Choice:
    """The candidates, fitted on some rows, and the winner."""

    kind: str
    models: dict[str, Any]
    validation_errors: dict[str, float]
    half_width: float | None

    @property
    def model(self) -> Any:
        return self.models[self.kind]


@dataclass(frozen=True, eq=False)
class Analysis:
    table: Table
    choice: Choice
    model: Any
    """The one to save: the choice, on all rows of the table."""
    method: str
    """How it was tested: "split", "nested" or "file"."""
    tested: Predictions
    baselines: dict[str, dict[str, Estimate]]
    coverage: Estimate | None
    warnings: list[str]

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
    raised = [str(w.message) for w in caught if w.category.__name__ == "HookeWarning"]
    return replace(analysis, warnings=list(dict.fromkeys(analysis.warnings + raised)))


class _Analyst:
    def __init__(self, table: Table, settings: Settings) -> None:
        self.table, self.settings, self.data = table, settings, table.data
        self.is_regression = table.roles.task == "regression"
        self.types = {name: table.spellings[name] for name in self.data.inputs.columns}
        self.encoding = FrameEncoding.fit(self.data.inputs, self.types, keep_constants=False)
        if all(column.kind == "ignored" for column in self.encoding.columns):
            reasons = "; ".join(f"{c.name!r}: {c.reason}" for c in self.encoding.columns[:3])
            raise ValueError(f"No column can be used as an input ({reasons}). See --type.")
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
        encoded, _ = self.encoding.encode_frame(self.data.inputs)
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
            choice = self._choose(train)
            for name, predicted in self._predictions(choice, data.take(train), held_out).items():
                said.setdefault(name, []).append(
                    Predictions(held_out.y, predicted, held_out.weights, cluster, self.classes)
                )
            if choice.half_width is not None:
                covered.append(
                    np.abs(said["model"][-1].predicted - held_out.y) <= choice.half_width
                )
        choice = self._choose(everything) if method == "nested" else choice
        model = self._refit(choice) if method == "split" else choice.model
        tested = scores.join(said.pop("model"))
        baselines = {name: scores.join(parts).scores() for name, parts in said.items()}
        coverage = tested.share(np.concatenate(covered)) if covered else None
        notes = warnings_about.table(self.table, self.encoding, self.rows)
        if test is not None:
            notes += warnings_about.given_test(model, test, self.rows)
        notes += warnings_about.result(tested.scores(), baselines)
        return Analysis(self.table, choice, model, method, tested, baselines, coverage, notes)

    def _estimator(self, kind: str, folds: list[Split]) -> Any:
        settings = self.settings
        is_candidate = settings.model in (kind, "auto")
        arguments: dict[str, Any] = {
            "cv": folds,
            "column_types": self.types,
            "random_state": settings.seed,
            "n_jobs": settings.n_jobs,
            "verbose": settings.verbose,
        }
        if is_candidate:
            # A single strength is validated too: the comparison and the intervals need it.
            gamma = (
                settings.gamma if settings.gamma == "auto" else list(np.atleast_1d(settings.gamma))
            )
            arguments |= {
                "penalty": settings.penalty,
                "gamma": gamma,
                "rule": settings.rule,
                "budget": settings.budget,
                "input_factors": settings.input_factors or None,
            }
        if kind == "linear":
            return (LinearRegressor if self.is_regression else LinearClassifier)(**arguments)
        network = MLPRegressor if self.is_regression else MLPClassifier
        return network(**arguments, **(settings.network or {}))

    def _choose(self, index: Indices) -> Choice:
        data = self.data.take(index)
        folds = splits.validation_splits(self.data, self.rows, index, self.settings.seed)
        kinds = ["linear"] if self.settings.model == "linear" else ["linear", "mlp"]
        models = {kind: _fitted(self._estimator(kind, folds), data) for kind in kinds}
        candidates = [kind for kind in kinds if self.settings.model in (kind, "auto")]
        held_out = {
            kind: self._held_out(models[kind], data, folds)
            for kind in candidates
            if not models[kind].search_
        }
        errors = {
            kind: float(np.average(held_out[kind][0], weights=held_out[kind][1]))
            if kind in held_out
            else models[kind].search_.error
            for kind in candidates
        }
        # The simpler model keeps a tie.
        margin = 0.0 if self.is_regression else class_resolution(folds)
        kind = min(errors, key=lambda kind: errors[kind] + margin * (kind == "mlp"))
        half_width = None
        if self.is_regression:
            rows = held_out.get(kind)
            rows = self._held_out(models[kind], data, folds) if rows is None else rows
            half_width = scores.half_width(*rows)
        return Choice(kind, models, errors, half_width)

    def _held_out(self, model: Any, data: Dataset, folds: list[Split]) -> Floats:
        """The error ``d`` and the weight of each validation row, at the model's strength."""
        if model.search_ and model.search_.row_errors is not None:
            return model.search_.row_errors
        parts = []
        for train, validation in folds:
            refitted, held = _fitted(self._fixed(model), data.take(train)), data.take(validation)
            predicted = self._predict(refitted, held)
            if self.is_regression:
                errors = (predicted - held.y) ** 2
            else:
                given = predicted[np.arange(len(held)), class_numbers(held.y, self.classes)]
                errors = -2 * np.log(np.maximum(given, 1e-15))
            parts.append([errors, held.weights])
        return np.concatenate(parts, axis=1)

    def _fixed(self, model: Any) -> Any:
        """An unfitted copy with every choice made."""
        types = {
            c.name: Spelling(c.kind, c.decimal, c.date_order)
            if c.kind != "ignored"
            else self.types[c.name]
            for c in model.encoding_.columns
        }
        fixed = clone(model).set_params(penalty=model.penalty_, column_types=types, cv=None)
        if hasattr(model, "layer_factors_") and model.layer_factors is not None:
            fixed.set_params(layer_factors=model.layer_factors_.tolist())
        return fixed if model.budget else fixed.set_params(gamma=model.gamma_)

    def _refit(self, choice: Choice) -> Any:
        model = _fitted(self._fixed(choice.model), self.data)
        model.search_, model.searches_ = choice.model.search_, choice.model.searches_
        return model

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

    def _predictions(self, choice: Choice, train: Dataset, test: Dataset) -> dict[str, Floats]:
        if self.is_regression:
            constant = np.full(len(test), np.average(train.y, weights=train.weights))
        else:
            counts = np.bincount(
                class_numbers(train.y, self.classes), train.weights, len(self.classes)
            )
            constant = np.tile(counts / counts.sum(), (len(test), 1))
        predictions = {
            "model": self._predict(choice.model, test),
            "constant": constant,
            "linear": self._predict(choice.models["linear"], test),
        }
        if self.is_regression and train.times is not None and test.times is not None:
            times, values = np.append(train.times, test.times), np.append(train.y, test.y)
            order = np.argsort(times, kind="stable")
            before = np.searchsorted(times[order], test.times) - 1
            predictions["last value"] = values[order][before.clip(0)]
        return predictions


def _fitted(model: Any, data: Dataset) -> Any:
    return model.fit(data.inputs, data.y, data.weights)
