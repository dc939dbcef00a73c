"""Fitting a linear model: its search, then its final weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hooke._common import Floats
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
from hooke.penalties import GaussianPrior, Penalty, as_penalty
from hooke.search import Trial, Validation, Workers, best_trial, is_clearly_lower, search

AUTO_PENALTIES = ("l2", "l1", "inputs")
_EXTREME_TARGET = 1e140
"""The squares of targets that are larger, or smaller than its inverse, leave a float's range."""


@dataclass(frozen=True)
class LinearOptions:
    """The estimator's arguments, checked."""

    penalty: str | Penalty
    grid: float | Sequence[float] | None
    cv: Any
    rule: str
    budget: float | None
    column_factors: Floats
    standardize: bool
    fit_intercept: bool
    earlier: FittedModel | None = None
    """The model whose weights are the prior's mean."""


def fit_linear(task: Task, options: LinearOptions, workers: Workers) -> Outcome:
    fit, grid = _Fit(task, options), options.grid
    if options.budget is not None:
        [(name, solver)] = fit.solvers.items()
        return fit.finished(name, *meet_budget(solver, options.budget))
    if isinstance(grid, float) and len(fit.solvers) == 1:
        [(name, solver)] = fit.solvers.items()
        return fit.finished(name, grid, solver.fit(np.array([grid])))
    outcome = fit.searched(workers)
    if options.earlier and grid is None:
        return _kept_unless_beaten(task, outcome, options.earlier)
    return outcome


class _Fit:
    """One problem, and a solver for each penalty that was asked for."""

    def __init__(self, task: Task, options: LinearOptions) -> None:
        self.task, self.options, encoding, data = task, options, task.encoding, task.data
        size = np.abs(data.targets if data.weights.all() else data.targets[data.weights > 0]).max()
        if size > _EXTREME_TARGET or 0 < size < 1 / _EXTREME_TARGET:
            raise ValueError(f"Targets of size {size:.0e} are too extreme to square. Rescale them.")
        prior = options.penalty if isinstance(options.penalty, GaussianPrior) else None
        n_outputs = task.likelihood.n_outputs(data.targets)
        self.whitening = whitening = Whitening.of(prior, len(encoding.sources), n_outputs)
        factors = options.column_factors[encoding.sources]
        if whitening.root is not None and (factors != 1).any():
            raise ValueError("input_factors cannot be combined with a full covariance.")
        inputs = input_matrix(encoding, data.inputs)
        self.means: Floats | None = None
        """What stands in for missing values, where the prior needs that settled beforehand."""
        if options.earlier:
            self.means = np.append(options.earlier.lead.features.means, np.zeros(encoding.n_levels))
        elif whitening.mixes_inputs:
            used = np.flatnonzero(data.weights)
            self.means = inputs.mean_and_spread(used, data.weights[used])[0]
        inputs, offsets = whitening.transform(
            inputs if self.means is None else inputs.filled(self.means)
        )
        is_scaled = encoding.is_number & (options.standardize and prior is None)
        self.problem = LinearProblem(
            task.without_validation(),
            inputs,
            task.likelihood,
            offsets,
            options.fit_intercept,
            is_scaled,
        )
        asked: Sequence[Any] = AUTO_PENALTIES if options.penalty == "auto" else [options.penalty]
        self.asked = {as_penalty(penalty).name: penalty for penalty in asked}
        factors = factors * whitening.precisions
        self.solvers = {
            name: LinearSolver(self.problem, as_penalty(penalty), factors, encoding.sources)
            for name, penalty in self.asked.items()
        }

    def _validation(self) -> Validation:
        data, cv = self.task.data, self.options.cv
        is_ridge = all(solver.is_ridge for solver in self.solvers.values())
        if is_ridge and cv is None and data.groups is None and data.n_independent > 2:
            return self.task.leaving_one_out()
        return self.task.validation(cv)

    def searched(self, workers: Workers) -> Outcome:
        grid, rule = self.options.grid, self.options.rule
        self.problem.validation = validation = self._validation()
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
        outcome = self.finished(trial.name, gamma, trial.solver.fit(np.array([gamma])), trial)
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
        return Outcome([self._member(Coefficients.of(design, weights, fits.biases[0]))], record)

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
