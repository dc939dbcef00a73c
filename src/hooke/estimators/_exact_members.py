"""The members of a blend that are solved exactly: constant, linear and additive."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Literal

import numpy as np

from hooke._common import Floats, Indices
from hooke._likelihoods import Likelihood
from hooke.linear._solver import Coefficients, LinearProblem, LinearSolver
from hooke.model._features import Features
from hooke.model._member import Member, first_layer_inputs
from hooke.model._network import Network
from hooke.network._folds import Folds
from hooke.penalties import L2
from hooke.search import Grid, Job, Score, Split, TrainingData, Validation
from hooke.tables._encoding import Encoding

_MOST_CELLS = 1 << 23
"""Of an additive model's dense inputs. Its few hundred weights gain little from more rows."""
_WIDEST = 1e7
"""How far the range of strengths may go from a row's curvature, either way."""


def constant_member(validation: Validation, encoding: Encoding) -> Member:
    data, likelihood = validation.data, validation.likelihood
    outputs = likelihood.best_constant(data.targets, data.weights)
    network = Network([np.zeros((len(encoding.sources), len(outputs)))], [outputs], "identity")
    return Member(Features(np.zeros(encoding.n_dense)), [network], likelihood, name="constant")


@dataclass(eq=False)
class AdditiveSolver:
    """Ridge on each fold's own inputs and ramps, by the linear solver.

    Given an `earlier` linear member, it fits the change to that one's weights, on its features.
    """

    folds: Folds
    likelihood: Likelihood
    column_factors: Floats
    earlier: Member | None = None
    _first: LinearSolver | None = field(default=None, init=False)
    """The first split's, which the search returns to."""
    penalty = L2()

    @property
    def n_splits(self) -> int:
        return len(self.folds.validation.splits)

    @property
    def batching(self) -> Literal["split"]:
        return "split"

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"_first": None}

    def warm_up(self) -> None:
        pass

    def grid(self) -> Grid:
        data = self.folds.validation.data
        constant = self.likelihood.best_constant(data.targets, data.weights)
        outputs = np.broadcast_to(constant, (len(data), len(constant)))
        curvature = self.likelihood.curvature(outputs, data.targets)[0].mean(axis=1)
        origin = data.mean_weight * float(f"{np.average(curvature, weights=data.weights):.1g}")
        origin = origin or data.mean_weight
        top = int(2 * np.log10(data.n_independent)) + 1
        start = range(-4 if self.likelihood.is_quadratic else top - 4, top + 1)
        return Grid(origin, 2, start, origin / _WIDEST, origin * _WIDEST, first_splits=1)

    def _features(self, split: int | None) -> Features:
        if not self.earlier:
            return self.folds[split].features
        has_ramps = self.earlier.reads_ramps(self.folds.encoding)
        return self.earlier.features if has_ramps else replace(self.earlier.features, ramps=None)

    def _solver(self, split: int | None) -> LinearSolver:
        validation, encoding = self.folds.validation, self.folds.encoding
        data, features = validation.data, self._features(split)
        rows = np.flatnonzero(data.weights) if split is None else validation.splits[split].train
        index, weights = data.merged(rows)
        width = encoding.n_dense + len(features.ramps or ())
        most = max(_MOST_CELLS // width, 4 * encoding.n_levels)
        if len(index) > most:
            some = np.sort(np.random.default_rng(0).choice(len(index), most, replace=False))
            index, weights = index[some], weights[some] * (weights.sum() / weights[some].sum())
        splits = []
        if split is not None:
            held, held_weights = (part[:most] for part in validation.rows(split))
            splits = [Split(np.arange(len(index)), len(index) + np.arange(len(held)))]
            index, weights = np.append(index, held), np.append(weights, held_weights)
        inputs = first_layer_inputs(encoding, features, data.inputs[index], float)
        own = TrainingData(
            np.arange(len(index))[:, None], data.targets[index], weights, data.is_classification
        )
        sources = self._sources(features)
        is_raw = np.zeros(len(sources), bool)
        is_raw[: len(encoding.sources)] = encoding.is_number & (features.scale is None)
        offsets = self.earlier.outputs(inputs)[0] if self.earlier else None
        problem = LinearProblem(
            Validation(own, validation.likelihood, splits),
            inputs,
            self.likelihood,
            offsets,
            True,
            is_raw,
        )
        return LinearSolver(problem, L2(), self.column_factors[sources], sources, is_rough=True)

    def _sources(self, features: Features) -> Indices:
        plain = self.folds.encoding.sources
        return np.append(plain, plain[features.ramps.inputs]) if features.ramps else plain

    def scores(self, jobs: Sequence[Job]) -> list[Score]:
        found: dict[Job, Score] = {}
        for split, group in groupby(sorted(jobs), lambda job: job.split):
            solver = self._first if split == 0 and self._first else self._solver(split)
            self._first = solver if split == 0 else None
            own = list(group)
            for job, score in zip(
                own, solver.scores([Job(0, job.gamma) for job in own]), strict=True
            ):
                found[job] = score._replace(model=self._member(split, score.model))
        return [found[job] for job in jobs]

    def held_out(self, split: int, gamma: float, score: Score) -> Floats:
        validation, self._first = self.folds.validation, None  # the search is over
        return score.model.predict(
            self.folds.encoding, validation.data.inputs, validation.rows(split)[0]
        )

    def refit(self, gamma: float) -> Member:
        self._first = None
        return self._member(None, self._solver(None).coefficients(gamma))

    def _member(self, split: int | None, coefficients: Coefficients) -> Member:
        _, slopes, intercept = coefficients
        if self.earlier:
            [network], (center, scale) = self.earlier.networks, self.earlier.scaling
            slopes = slopes + network.coefs_[0] * scale
            intercept = intercept + network.intercepts_[0] * scale + center
        features = self._features(split)
        network = Network([slopes], [intercept], "identity", features.ramps)
        return Member(features, [network], self.likelihood)
