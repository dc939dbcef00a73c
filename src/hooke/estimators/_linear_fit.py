"""Fitting a linear model: its search, its final weights, and what is recorded about it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hooke import theory
from hooke._common import Floats
from hooke._likelihoods import Likelihood, SquaredError
from hooke._statistics import TINY, quantiles
from hooke.estimators._task import FOLDS, Outcome, Task
from hooke.linear._budget import meet_budget
from hooke.linear._design import Design, Fits
from hooke.linear._prior import Whitening
from hooke.linear._solver import Coefficients, LinearProblem, LinearSolver
from hooke.linear._spectrum import Spectrum
from hooke.model._features import Features
from hooke.model._member import Member
from hooke.model._network import Network
from hooke.model._posterior import Evidence, Posterior
from hooke.model._record import BlendEntry, Record, WeightPath
from hooke.network import _curvature as curvature
from hooke.penalties import L2, GaussianPrior, Penalty, as_penalty, l1_share
from hooke.search import Validation, Workers, best_trial, compare, make_splits

AUTO_PENALTIES = ("l2", "l1", "inputs")
_LARGEST_POSTERIOR = 50_000_000
_TAIL = 0.02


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


def plain_solver(
    task: Task,
    validation: Validation,
    penalty: Penalty,
    column_factors: Floats,
    likelihood: Likelihood | None = None,
    standardize: bool = True,
) -> LinearSolver:
    """The linear model with an intercept, as a member of a blend or as a baseline."""
    encoding = task.encoding
    inputs, scaled = encoding.expand(validation.data.inputs), encoding.is_number & standardize
    problem = LinearProblem(validation, inputs, likelihood or task.likelihood, None, True, scaled)
    return LinearSolver(problem, penalty, column_factors[encoding.sources], encoding.sources)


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


def fit_linear(task: Task, options: LinearOptions, workers: Workers) -> Outcome:
    encoding, grid = task.encoding, options.grid
    prior = options.penalty if isinstance(options.penalty, GaussianPrior) else None
    n_outputs = task.likelihood.n_outputs(task.data.targets)
    whitening = Whitening.of(prior, len(encoding.sources), n_outputs)
    factors = options.column_factors[encoding.sources]
    if whitening.root is not None and (factors != 1).any():
        raise ValueError("input_factors cannot be combined with a full covariance.")
    inputs = encoding.expand(task.data.inputs)
    if prior and np.isnan(inputs.sum()) and (whitening.root is not None or whitening.mean.any()):
        raise ValueError(
            "A prior with a mean or a full covariance needs inputs with no missing values."
        )
    problem = LinearProblem(
        task.without_validation(),
        whitening.transform(inputs),
        task.likelihood,
        inputs @ whitening.mean if whitening.mean.any() else None,
        options.fit_intercept,
        encoding.is_number & (options.standardize and prior is None),
    )
    asked: Sequence[Any] = AUTO_PENALTIES if options.penalty == "auto" else [options.penalty]
    penalties = {as_penalty(penalty).name: penalty for penalty in asked}
    solvers = {
        name: LinearSolver(
            problem, as_penalty(penalty), factors * whitening.precisions, encoding.sources
        )
        for name, penalty in penalties.items()
    }
    if options.budget is not None or (isinstance(grid, float) and len(solvers) == 1):
        [solver] = solvers.values()
        if options.budget is None:
            gamma, fits = grid, solver.fit(np.array([grid]))
        else:
            gamma, fits = meet_budget(solver, options.budget)
        return _finished(task, solver, whitening, options.penalty, float(gamma), fits)  # type: ignore[arg-type]

    is_ridge = len(solvers) == 1 and l1_share(as_penalty(asked[0])) == 0 and problem.has_closed_form
    is_default = options.cv is None and task.data.groups is None and task.data.n_independent > 2
    validation = task.leaving_one_out() if is_ridge and is_default else task.validation(options.cv)
    problem.validation = validation
    workers.share(problem)
    grids = dict.fromkeys(solvers, [grid] if isinstance(grid, float) else grid)
    trials = [compare({name: solvers[name]}, grids, options.rule, workers)[0] for name in solvers]
    trial = best_trial(trials)
    held_out, solver, gamma = (
        validation.held_out(len(trial.scores)),
        trial.solver,
        trial.result.gamma,
    )
    constant = validation.error(validation.constant_predictions(held_out), held_out)
    result = trial.with_baselines(constant, None).result
    fits = solver.fit(np.array([gamma]))
    members, record, *_ = _finished(task, solver, whitening, penalties[trial.name], gamma, fits)
    record = replace(
        record,
        blend=[record.blend[0]._replace(validation_error=result.error)],
        search=result,
        searches={t.name: t.result for t in trials} | {trial.name: result},
        validation_error=result.error,
        baselines=result.baselines,
        path=_path(solver, result.gammas),
    )
    first_fold = [_restored(task, trial.scores[0].model, whitening)] if validation.splits else []
    return Outcome(members, record, held_out, trial.predictions(), first_fold=first_fold)


def _restored(task: Task, coefficients: Coefficients, whitening: Whitening) -> Member:
    means, slopes, intercept = coefficients
    restored = Coefficients(whitening.restore_means(means), whitening.restore(slopes), intercept)
    return as_member(restored, task.likelihood, task.encoding.n_dense)


def _finished(
    task: Task, solver: LinearSolver, whitening: Whitening, penalty: Any, gamma: float, fits: Fits
) -> Outcome:
    design, weights, biases = solver.whole, fits.weights[0], fits.biases[0]
    is_scaled = task.encoding.is_number & (whitening.root is None)
    record = Record(
        penalty,
        gamma,
        _count(solver, weights, biases, gamma),
        [BlendEntry("linear", solver.penalty.name, gamma, 1.0, None)],
        spreads=np.where(is_scaled, design.mean_and_spread[1], 1.0),
    )
    if solver.is_ridge:
        spectrum = solver.spectrum(gamma)
        record = replace(record, evidence=(evidence := _evidence(design, spectrum)))
        if len(weights) * len(spectrum.curvatures) <= _LARGEST_POSTERIOR:
            posterior = Posterior(
                float(evidence.noise_variance(np.array([gamma]))[0]),
                design.fit_intercept / design.total,
                gamma,
                spectrum.combine(np.eye(len(spectrum.curvatures))),
                spectrum.curvatures + gamma * spectrum.is_penalised,
                spectrum.is_penalised,
                spectrum.coupling,
                whitening.root,
                design.center,
                design.scale,
            )
            record = replace(record, posterior=posterior)
    return Outcome([_restored(task, Coefficients.of(design, weights, biases), whitening)], record)


def _evidence(design: Design, spectrum: Spectrum) -> Evidence:
    penalised, n_outputs = spectrum.is_penalised, spectrum.projections.shape[1]
    # A weight is a count of rows, unless the weights are too small to be counts.
    n_rows = max(design.total, design.shape[0])
    freedom = max(n_rows - design.fit_intercept - int((~penalised).sum()), 1) * n_outputs
    explained = (spectrum.projections[penalised] ** 2).sum(axis=1)
    unexplained = spectrum.unexplained(design)
    return Evidence(spectrum.curvatures[penalised], explained, unexplained, freedom, n_outputs)


def _count(solver: LinearSolver, weights: Floats, biases: Floats, gamma: float) -> float:
    """The effective parameters."""
    design = solver.whole
    factors = solver.input_factors if solver.share else solver.whole_factors
    if solver.is_ridge:
        return float(solver.spectrum(gamma).kept(np.array([gamma])).sum() * weights.shape[1])
    active = np.flatnonzero(weights.any(axis=1))
    if not len(active):
        return 0.0
    if design.find_moments is not None and factors[active].all():
        gram = design.normal_equations[0] / np.sqrt(np.outer(factors, factors) + TINY)
        spectra = (np.linalg.eigvalsh(gram[w != 0][:, w != 0]) for w in weights.T)
        return float(sum(theory.effective_parameters(h, gamma) for h in spectra))
    picked, shares = curvature.sample_rows(design.weights, weights[active].size)
    rows = design.index[picked]
    sample = curvature.Sample(
        design.standardize(rows).columns(active).dense(),
        design.all_targets[rows],
        shares,
        len(design.index),
        design.likelihood,
        None if design.all_offsets is None else design.all_offsets[rows],
        design.fit_intercept,
    )
    network, stiffness = Network([weights[active]], [biases], "identity"), [factors[active, None]]
    return curvature.effective_parameters(network, sample, gamma, stiffness, solver.penalty.sparse)


def _path(solver: LinearSolver, gammas: Floats) -> WeightPath:
    weights, biases, _ = (part[::-1] for part in solver.fit(gammas[::-1]))
    sizes = weights[..., 0] if weights.shape[2] == 1 else np.linalg.norm(weights, axis=2)
    counts = [_count(solver, *point) for point in zip(weights, biases, gammas, strict=True)]
    return WeightPath(gammas, sizes, (weights == 0).mean(axis=(1, 2)), np.array(counts))
