"""Fitting a model on the training rows, testing it, and fitting it again on all rows for use."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hooke._common import Floats, HookeWarning, Indices
from hooke._likelihoods import Likelihood
from hooke.analysis import _scores as scores
from hooke.analysis import _splits as splits
from hooke.analysis import _verdict as verdict
from hooke.analysis import _warnings_about as warnings_about
from hooke.analysis._dataset import Dataset, Table
from hooke.analysis._scores import Estimate, Predictions, Scores
from hooke.estimators._inputs import as_class_targets
from hooke.estimators._linear import LinearClassifier, LinearRegressor
from hooke.estimators._mlp import MLPClassifier, MLPRegressor
from hooke.estimators._network_estimator import NETWORK_MEMBERS
from hooke.model._record import Origin
from hooke.search import TrainingData
from hooke.tables._column import Column, Spelling
from hooke.tables._encoding import FrameEncoding
from hooke.tables._targets import class_numbers

MIN_ROWS = 8
_LINEAR = {"regression": LinearRegressor, "classification": LinearClassifier}
_NETWORK = {"regression": MLPRegressor, "classification": MLPClassifier}
_RIDGE = {"penalty": "l2", "gamma": "auto", "rule": "min", "budget": None, "input_factors": None}
"""The arguments with which a linear model is the linear baseline itself."""
_CHANCE_AUC = Estimate(0.5, 0.5, 0.5)


@dataclass(frozen=True)
class Settings:
    model: str
    """One of "auto", "mlp" and "linear"."""
    arguments: dict[str, Any]
    """For the estimator: the penalty and its strength."""
    network: dict[str, Any]
    """Further arguments, if it is a network."""
    running: dict[str, Any]
    """Further arguments that the linear baseline shares, such as the seed."""
    loss: Likelihood | None
    """By default squared error."""
    test_size: float | None


@dataclass(frozen=True, eq=False)
class Analysis:
    table: Table
    model: Any
    """The one to save, fitted on all rows of the table."""
    method: str
    """How it was tested: "split", "nested" or "file"."""
    tested: Predictions
    baselines: dict[str, Scores]
    warnings: list[str]

    @property
    def is_update(self) -> bool:
        """Whether ``--prior`` ties the model to an earlier one."""
        return hasattr(self.model.penalty, "mean")

    @property
    def kind(self) -> str:
        """It is "linear" if straight lines have most of the model's share, else "mlp"."""
        model = self.model.model_
        curved = [m for m in model.members if not m.is_linear or m.reads_ramps(model.encoding)]
        return "mlp" if sum(member.share for member in curved) >= 0.5 else "linear"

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
        elif settings.loss:
            self.data.check_targets(settings.loss, table.row_noun)
        earlier = getattr(settings.arguments["penalty"], "mean", None)
        self.classes = getattr(earlier, "classes_", self.classes)
        self.positive = scores.positive_class(self.data.y, self.data.weights, self.classes)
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
            if settings.loss:
                test.check_targets(settings.loss, self.table.row_noun, " of the test file")
            own = np.arange(len(test)) if test.groups is None else test.groups
            method, rounds = "file", [(everything, test, own)]
        else:
            outer = splits.outer_splits(
                data, self.rows, settings.test_size, settings.running["random_state"]
            )
            method = "split" if len(outer) == 1 else "nested"
            rounds = [(train, data.take(held), clusters[held]) for train, held in outer]
        said: dict[str, list[Predictions]] = {}
        for train, held_out, cluster in rounds:
            model = self._model(train, is_saved=method == "file")
            for name, part in self._test(model, train, held_out, cluster).items():
                said.setdefault(name, []).append(part)
        if method == "nested":
            model = self._model(everything, is_saved=True)
        elif method == "split":
            self._refit(model)
        likelihood = model.model_.likelihood
        tested = scores.join(said.pop("model"), likelihood)
        baselines = {
            name: _baseline(name, scores.join(own, likelihood)) for name, own in said.items()
        }
        notes = verdict.warnings(tested, baselines)
        notes += warnings_about.table(self.table, self.encoding, self.rows)
        if test is not None:
            notes += warnings_about.given_test(model, test, tested)
        model.model_ = replace(model.model_, origin=self._origin(tested))
        return Analysis(self.table, model, method, tested, baselines, notes)

    def _origin(self, tested: Predictions) -> Origin:
        table, roles = self.table, self.table.roles
        return Origin(
            roles.target,
            table.spellings[roles.target],
            roles.weight,
            table.columns,
            {name: estimate.value for name, estimate in tested.scores.items()},
            table.header_rows,
            roles.exposure,
            self.positive,
        )

    def _model(self, index: Indices, is_saved: bool) -> Any:
        settings, asked = self.settings, self.settings.arguments
        if settings.model == "linear":
            return self._fitted(index, _LINEAR, settings.loss, **asked)
        network = dict(settings.network)
        is_one = asked["budget"] is not None or "layer_factors" in network
        if asked["penalty"] == asked["gamma"] == "auto" and not is_one:
            network["members"] = NETWORK_MEMBERS if settings.model == "mlp" else None
            # A blend averages several networks anyway, so more would hardly change its score.
            network["ensemble"] = None if is_saved else 1
        return self._fitted(index, _NETWORK, settings.loss, **asked, **network)

    def _fitted(self, index: Indices, kinds: Any, loss: Likelihood | None, **arguments: Any) -> Any:
        data = self.data.take(index)
        arguments |= {"cv": splits.validation_splits(data), "column_types": self.types}
        arguments |= {"loss": loss} if loss and self.is_regression else {}
        model = kinds[self.table.roles.task](**arguments, **self.settings.running)
        weights = data.weights if data.exposures is None else data.weights / data.exposures
        return model.fit(data.inputs, data.y, weights, data.groups, data.exposures)

    def _refit(self, model: Any) -> None:
        """On all rows, reading the columns as the training rows did."""
        types = self.types | {
            c.name: Spelling(c.kind, c.decimal, c.date_order)
            for c in model.encoding_.columns
            if c.kind != "ignored"
        }
        model.column_types = types
        if hasattr(model, "ensemble"):
            model.ensemble = None
        model._refit(self.data.inputs, self.data.y, self.data.weights)

    def _test(
        self, model: Any, index: Indices, test: Dataset, clusters: Indices
    ) -> dict[str, Predictions]:
        """The model and each baseline on the `test` rows, having learnt from those at `index`."""

        def said_by(one: Any) -> Predictions:
            values = one.encode(test.inputs)[0]
            return scores.predictions_for(
                one.model_, values, test, clusters, self.classes, self.positive
            )

        train, own, likelihood = self.data.take(index), said_by(model), model.model_.likelihood
        others: dict[str, Floats]
        if self.is_regression:
            best = likelihood.best_constant(train.y[:, None], train.weights)
            others = {"constant": np.repeat(likelihood.predictions(best), len(test))}
        else:
            labels = class_numbers(train.y, self.classes)
            counts = np.bincount(labels, train.weights, len(self.classes))
            others = {"constant": np.tile(counts / counts.sum(), (len(test), 1))}
        others["linear"] = own.predicted
        if (self.settings.model, self.settings.arguments) != ("linear", _RIDGE):
            others["linear"] = said_by(self._fitted(index, _LINEAR, likelihood)).predicted
        if self.is_regression and (last := splits.last_values(train, test)) is not None:
            others["last value"] = last
        return {"model": own} | {n: replace(own, predicted=p, ends=None) for n, p in others.items()}


def _baseline(name: str, said: Predictions) -> Scores:
    found = dict(said.scores)
    if name == "constant" and "auc" in found:
        found["auc"] = _CHANCE_AUC  # nested folds' constants differ, which is no ranking
    if said.likelihood.has_log_link and (said.predicted <= 0).any():
        del found[said.likelihood.measure]  # a last value of zero has an infinite deviance
    return found
