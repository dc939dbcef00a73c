"""Fitting a linear model: its search, then its final weights."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hooke._common import Floats
from hooke.estimators._base import Grid
from hooke.estimators._inputs import as_input_factors
from hooke.estimators._linear_members import as_member, input_matrix
from hooke.estimators._task import Outcome, Task
from hooke.linear import _summary as summary
from hooke.linear._budget import meet_budget
from hooke.linear._design import Fits
from hooke.linear._prior import Whitening
from hooke.linear._solver import Coefficients, LinearProblem, LinearSolver
from hooke.model._fitted import FittedModel
from hooke.model._member import Member
from hooke.model._record import BlendEntry, Record
from hooke.penalties import GaussianPrior, as_penalty
from hooke.search import Trial, Workers, best_trial, is_clearly_lower, search

AUTO_PENALTIES = ("l2", "l1", "inputs")
_EXTREME_TARGET = 1e140
"""The squares of targets that are larger, or smaller than its inverse, leave a float's range."""


def fit_linear(estimator: Any, task: Task, grid: Grid, workers: Workers) -> Outcome:
    """By the estimator's arguments, which are checked."""
    fit, earlier = _Fit(estimator, task), estimator._earlier
    [(name, solver), *others] = fit.solvers.items()
    if estimator.budget is not None:
        return fit.finished(name, *meet_budget(solver, estimator.budget))
    if isinstance(grid, float) and not others:
        return fit.finished(name, grid, solver.fit(grid))
    outcome = fit.searched(estimator.cv, grid, estimator.rule, workers)
    return _kept_unless_beaten(task, outcome, earlier) if earlier and grid is None else outcome


class _Fit:
    """One problem, and a solver for each penalty that was asked for."""

    def __init__(self, estimator: Any, task: Task) -> None:
        self.task, encoding, data, earlier = task, task.encoding, task.data, estimator._earlier
        penalty = estimator.penalty
        if earlier:
            penalty = copy.copy(penalty).set_params(mean=penalty.mean.coef_)
        size = np.abs(data.targets if data.weights.all() else data.targets[data.weights > 0]).max()
        if size > _EXTREME_TARGET or 0 < size < 1 / _EXTREME_TARGET:
            raise ValueError(f"Targets of size {size:.0e} are too extreme to square. Rescale them.")
        prior = penalty if isinstance(penalty, GaussianPrior) else None
        n_outputs = task.likelihood.n_outputs(data.targets)
        self.whitening = whitening = Whitening.of(prior, len(encoding.sources), n_outputs)
        factors = as_input_factors(estimator.input_factors, encoding)[encoding.sources]
        if whitening.root is not None and (factors != 1).any():
            raise ValueError("input_factors cannot be combined with a full covariance.")
        inputs = input_matrix(encoding, data.inputs)
        self.means: Floats | None = None
        """What stands in for missing values, where the prior needs that settled beforehand."""
        if earlier:
            self.means = np.append(earlier.lead.features.means, np.zeros(encoding.n_levels))
        elif whitening.mixes_inputs:
            used = np.flatnonzero(data.weights)
            self.means = inputs.mean_and_spread(used, data.weights[used])[0]
        inputs, offsets = whitening.transform(
            inputs if self.means is None else inputs.filled(self.means)
        )
        is_scaled = encoding.is_number & (bool(estimator.standardize) and prior is None)
        rows, has_bias = task.without_validation(), bool(estimator.fit_intercept)
        self.problem = LinearProblem(rows, inputs, task.likelihood, offsets, has_bias, is_scaled)
        automatic = AUTO_PENALTIES if estimator.budget is None else ["l2"]
        asked: Sequence[Any] = automatic if penalty == "auto" else [penalty]
        self.asked = {as_penalty(penalty).name: penalty for penalty in asked}
        factors = factors * whitening.precisions
        self.solvers = {
            name: LinearSolver(self.problem, as_penalty(penalty), factors, encoding.sources)
            for name, penalty in self.asked.items()
        }

    def searched(self, cv: Any, grid: Grid, rule: str, workers: Workers) -> Outcome:
        task, is_ridge = self.task, all(solver.is_ridge for solver in self.solvers.values())
        is_exact = is_ridge and cv is None and task.data.groups is None
        is_exact = is_exact and task.data.n_independent > 2
        validation = task.leaving_one_out() if is_exact else task.validation(cv)
        self.problem.validation = validation
        workers.share(self.problem)
        gammas = [grid] if isinstance(grid, float) else grid
        trials = [Trial(n, s, *search(s, gammas, rule, workers)) for n, s in self.solvers.items()]
        trial = best_trial(trials)
        held_out, gamma = validation.held_out(len(trial.scores)), trial.result.gamma
        constant = validation.error(validation.constant_predictions(held_out), held_out)
        result = trial.with_baselines(constant, None).result
        models = [score.model for score in trial.scores] if validation.splits else []
        if models and not trial.solver.is_ridge:
            trial.solver.start_from(gamma, models)
        outcome = self.finished(trial.name, gamma, trial.solver.fit(gamma), trial)
        record = outcome.record
        record = replace(
            record,
            blend=[record.blend[0]._replace(validation_error=result.error)],
            search=result,
            searches={t.name: t.result for t in trials} | {trial.name: result},
            validation_error=result.error,
            baselines=result.baselines,
        )
        first_fold = [self._member(model) for model in models[:1]]
        return outcome._replace(
            record=record, held_out=held_out, predictions=trial.predictions(), first_fold=first_fold
        )

    def finished(
        self, name: str, gamma: float, fits: Fits, trial: Trial[LinearSolver] | None = None
    ) -> Outcome:
        solver, root, path = self.solvers[name], self.whitening.root, None
        design, weights = solver.whole, fits.weights[0]
        count, curvatures = summary.count(solver, fits, gamma)
        evidence, posterior = summary.bayesian_reading(solver, fits, gamma, root, curvatures)
        if trial and curvatures:
            path = summary.path_from_folds(solver, trial.table, gamma, weights, curvatures)
        elif trial:
            path = summary.ridge_path(solver, trial.result.gammas)
        is_scaled = self.task.encoding.is_number & (root is None)
        record = Record(
            self.asked[name],
            gamma,
            count,
            [BlendEntry("linear", name, gamma, 1.0, None)],
            path=path,
            spreads=np.where(is_scaled, design.mean_and_spread[1] * design.magnitudes, 1.0),
            evidence=evidence,
            posterior=posterior,
        )
        return Outcome([self._member(Coefficients.along(design, fits)[0])], record)

    def _member(self, found: Coefficients) -> Member:
        means = found.means if self.means is None else self.means
        restored = Coefficients(means, self.whitening.restore(found.slopes), found.intercept)
        return as_member(restored, self.task.likelihood, self.task.encoding.n_dense)


def _kept_unless_beaten(task: Task, outcome: Outcome, earlier: FittedModel) -> Outcome:
    """No strength holds the intercept, so the earlier model competes as it is, with γ = ∞."""
    held_out, updated = outcome.held_out, outcome.predictions
    assert held_out is not None
    assert updated is not None
    kept, shares = earlier.predict(task.data.inputs[held_out.rows]), held_out.weights
    new_errors, old_errors = (task.likelihood.errors(p, held_out.targets) for p in (updated, kept))
    error = float(np.average(old_errors, weights=shares))
    record = replace(outcome.record, baselines={**outcome.record.baselines, "earlier": error})
    if is_clearly_lower(new_errors, old_errors, shares):
        return outcome._replace(record=record)
    record = replace(
        record,
        gamma=np.inf,
        effective_parameters=0.0,
        blend=[record.blend[0]._replace(gamma=np.inf, validation_error=error)],
        validation_error=error,
        spreads=earlier.record.spreads,
        evidence=earlier.record.evidence,
        posterior=earlier.record.posterior,
    )
    return Outcome(earlier.members, record, held_out, kept, first_fold=earlier.members)
