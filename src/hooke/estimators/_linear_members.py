"""The linear model as a part of another fit: a member of a blend, a baseline or a first pass."""

from dataclasses import replace
from typing import Any

import numpy as np

from hooke._common import Floats
from hooke._likelihoods import Likelihood, SquaredError
from hooke._statistics import quantiles
from hooke.estimators._task import FOLDS, Task
from hooke.linear._matrix import Matrix
from hooke.linear._solver import Coefficients, LinearProblem, LinearSolver
from hooke.model._features import Features
from hooke.model._member import Member
from hooke.model._network import Inputs, Network
from hooke.penalties import L2, Penalty
from hooke.search import Validation, Workers, compare, make_splits
from hooke.tables._encoding import Encoding

_TAIL = 0.02
"""The share of targets on each side that is clipped, so that outliers cannot bend a first fit."""


def input_matrix(encoding: Encoding, values: Any) -> Matrix:
    """From one value per column, with missing values left in."""
    if not encoding.n_levels:
        return Matrix.of(encoding.expand(values))
    return Matrix.of(Inputs(encoding.dense(values), encoding.levels(values), encoding.n_levels))


def plain_solver(
    task: Task,
    validation: Validation,
    penalty: Penalty,
    column_factors: Floats,
    likelihood: Likelihood | None = None,
    standardize: bool = True,
) -> LinearSolver:
    """The linear model with an intercept."""
    encoding = task.encoding
    inputs, scaled = (
        input_matrix(encoding, validation.data.inputs),
        encoding.is_number & standardize,
    )
    problem = LinearProblem(validation, inputs, likelihood or task.likelihood, None, True, scaled)
    factors = column_factors[encoding.sources]
    return LinearSolver(problem, penalty, factors, encoding.sources, is_rough=True)


def with_complete_likelihood(task: Task, workers: Workers) -> Task:
    """Set what the user left open in the loss, such as Huber's delta, from a first ridge fit."""
    data = task.data
    if task.likelihood.is_complete:
        return task
    residuals, weights = data.targets, data.weights
    if data.n_independent > 2:
        ends = quantiles(data.targets, [_TAIL, 1 - _TAIL], data.weights)
        tamed = replace(data, targets=data.targets.clip(*ends))
        validation = Validation(tamed, SquaredError(), make_splits(tamed, FOLDS, task.seed))
        solver = plain_solver(
            task, validation, L2(), np.ones(task.encoding.n_columns), SquaredError()
        )
        [trial] = compare({"linear": solver}, {}, "min", workers)
        held_out = validation.held_out(len(trial.scores))
        residuals, weights = data.targets[held_out.rows] - trial.predictions(), held_out.weights
    return replace(task, likelihood=task.likelihood.completed(residuals, weights))


def as_member(coefficients: Coefficients, likelihood: Likelihood, n_dense: int) -> Member:
    means, slopes, intercept = coefficients
    if likelihood.has_classes and len(intercept) > 1:
        intercept = intercept - intercept.mean()  # a shift of every logit changes nothing
    network = Network([slopes + 0.0], [intercept], "identity")
    return Member(Features(means[:n_dense].copy()), [network], likelihood, name="linear")
