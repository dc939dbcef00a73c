"""Fitting networks under one penalty: the textbook path, and the parts that a blend reuses."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from hooke._common import Floats, HookeWarning
from hooke._strengths import INCREASING, depth_factors
from hooke.estimators._inputs import as_factors
from hooke.estimators._linear_members import plain_solver
from hooke.estimators._task import Outcome, Task
from hooke.model._fitted import Bounds
from hooke.model._member import Member
from hooke.model._network import Network
from hooke.model._record import BlendEntry, Record
from hooke.network import _summary as summary
from hooke.network._folds import Folds
from hooke.network._plan import TrainingPlan, plan_training
from hooke.network._prior import NetworkPrior
from hooke.network._solver import NetworkSolver
from hooke.penalties import L2, GaussianPrior, InputSparsity, Penalty, UnitSparsity
from hooke.search import (
    TrainingData,
    Trial,
    Validation,
    Workers,
    best_trial,
    compare,
    default_split_count,
)

_REACH = 0.4
"""How far past the training targets a network may predict, as a share of their range."""
_MANY_OUTPUTS = 10
_FEW_COLUMNS = 24


@dataclass(frozen=True)
class NetworkOptions:
    """The estimator's arguments, checked. None leaves a choice to the data."""

    hidden: tuple[int, ...] | None
    activation: str | None
    grid: float | Sequence[float] | None
    cv: Any
    rule: str
    budget: float | None
    column_factors: Floats
    layer_factors: Any
    max_steps: int | None
    batch_size: int | None
    ensemble: int | None
    standardize: bool
    device: str
    n_jobs: int | None

    @property
    def searches_layers(self) -> bool:
        return isinstance(self.layer_factors, str) and self.layer_factors == "auto"

    @property
    def needs_search(self) -> bool:
        return self.budget is None and (not isinstance(self.grid, float) or self.searches_layers)

    @property
    def strengths(self) -> Sequence[float] | None:
        return [self.grid] if isinstance(self.grid, float) else self.grid

    def plan(self, task: Task) -> TrainingPlan:
        sizes = task.data.n_independent, task.encoding.n_levels
        return plan_training(*sizes, self.hidden, self.batch_size, self.max_steps, self.ensemble)

    def activation_for(self, task: Task) -> str:
        if self.activation:
            return self.activation
        has_factors = self.layer_factors is not None or (self.column_factors != 1).any()
        if not has_factors and task.likelihood.has_classes:
            return "relu"
        # With a lone hidden layer, tanh has the lower test error on most tables.
        is_lone = len(self.hidden or ()) == 1 and not task.likelihood.has_classes
        return "tanh" if is_lone else "silu"


def target_bounds(data: TrainingData) -> Bounds | None:
    """So that one impossible input cell cannot throw a prediction far beyond every target."""
    if data.is_classification:
        return None
    targets = data.targets[data.weights > 0]
    low, high = targets.min(axis=0), targets.max(axis=0)
    reach = _REACH * (high - low)
    return Bounds(np.where(low >= 0, np.maximum(low - reach, 0), low - reach), high + reach)


def make_folds(task: Task, validation: Validation, options: NetworkOptions) -> Folds:
    # With no hidden layer it is the linear model, which must not clip its inputs.
    return Folds(validation, task.encoding, options.standardize and options.hidden != ())


def make_solver(
    task: Task,
    options: NetworkOptions,
    folds: Folds,
    penalty: Penalty,
    mean: Any = None,
    is_blended: bool = False,
) -> NetworkSolver:
    """`mean` replaces a Gaussian prior's own, as one member does for a whole earlier model."""
    plan, activation = options.plan(task), options.activation_for(task)
    has_ramps, n_rows = isinstance(penalty, UnitSparsity), task.data.n_independent
    is_few = task.likelihood.n_outputs(task.data.targets) < _MANY_OUTPUTS
    may_narrow = is_few and options.hidden is None
    if has_ramps:
        needs_variety = task.likelihood.has_classes or task.encoding.n_columns > _FEW_COLUMNS
        plan = plan.for_ramps(n_rows, may_narrow, needs_variety)
    elif is_blended and may_narrow:
        plan = plan.narrowed(n_rows)
    solver = NetworkSolver(
        folds,
        task.likelihood,
        penalty,
        plan,
        activation,
        options.column_factors,
        _layer_factors(options, len(plan.hidden) + 1, activation),
        task.seed,
        options.device,
        options.n_jobs,
        uses_ramps=has_ramps,
        in_user_units=not options.standardize,
        least_splits=default_split_count(n_rows) if options.cv is None and not is_blended else None,
        is_blended=is_blended,
    )
    if isinstance(penalty, GaussianPrior):
        mean = penalty.mean if mean is None else mean
        network = mean.networks[0] if isinstance(mean, Member) else mean
        solver = replace(solver, uses_ramps=bool(getattr(network, "ramps", None)))
        prior = NetworkPrior.of(mean, penalty.covariance, solver.shapes, activation)
        if isinstance(mean, Member):
            return replace(solver, prior=prior, likelihood=mean.likelihood, in_user_units=False)
        return replace(solver, prior=prior, in_user_units=True)
    if isinstance(penalty, InputSparsity) and not plan.hidden:
        # With no hidden layer it is the adaptive lasso, whose first pass has a closed form.
        ones = np.ones(task.encoding.n_columns)
        linear = plain_solver(task, folds.validation, penalty, ones, None, options.standardize)
        return replace(solver, first_pass=linear.factors_by_split())
    if isinstance(penalty, InputSparsity) and not options.max_steps:
        return replace(solver, plan=plan.for_selecting_inputs())
    return solver


def _layer_factors(options: NetworkOptions, n_layers: int, activation: str) -> Floats:
    asked = options.layer_factors
    has_factors = asked is not None or not options.column_factors.all()
    if activation == "relu" and n_layers > 1 and has_factors:
        warnings.warn(
            "ReLU layers trade scale freely, so layer factors matter only through their product, "
            "and a layer or input with factor 0 lets the rest escape the penalty. Use "
            "activation='tanh' for strengths by layer.",
            HookeWarning,
            stacklevel=6,
        )
    if asked is None or isinstance(asked, str):
        return depth_factors(n_layers, INCREASING if asked == "increasing" else 1.0)
    return as_factors("layer_factors", asked, n_layers, "weight layer")


def fit_network(task: Task, options: NetworkOptions, penalty: Penalty, workers: Workers) -> Outcome:
    """Search γ beside the linear model, which the verdict needs, and refit on all rows."""
    validation = task.validation(options.cv) if options.needs_search else task.without_validation()
    folds = make_folds(task, validation, options)
    if isinstance(penalty, UnitSparsity):
        folds.choose_ramps()
    if isinstance(mean := getattr(penalty, "mean", None), Network):
        folds.given_ramps = mean.ramps
    solver = make_solver(task, options, folds, penalty)
    bounds = target_bounds(task.data) if folds.clips else None
    if not options.needs_search:
        workers.share(folds)
        gamma = options.grid if isinstance(options.grid, float) else 0.0
        member, gamma = solver.refit(gamma, workers, budget=options.budget)
        member = replace(member, name="network")
        entry = BlendEntry(member.name, penalty.name, gamma, 1.0, None)
        return Outcome(
            [member], replace(describe(solver, member, gamma), blend=[entry]), bounds=bounds
        )

    linear = plain_solver(task, validation, L2(), options.column_factors)
    linear.least_splits = solver.least_splits
    workers.share(folds, linear.problem)
    solvers: dict[str, Any] = {"network": solver, "linear": linear}
    trial, baseline = compare(solvers, {"network": options.strengths}, options.rule, workers)
    if options.searches_layers and len(solver.shapes) > 1:
        trial = _with_best_layer_factors(trial, options, workers)
    held_out = validation.held_out(len(trial.scores))
    constant = validation.error(validation.constant_predictions(held_out), held_out)
    trial = trial.with_baselines(constant, baseline)
    result = trial.result

    def refit() -> list[Member]:
        return [replace(trial.solver.refit(result.gamma, workers)[0], name="network")]

    [member], record = refit_and_describe(refit, trial, result.gamma, workers)
    record = replace(
        record,
        blend=[BlendEntry(member.name, penalty.name, result.gamma, 1.0, result.error)],
        searches={penalty.name: result},
        validation_error=result.error,
        baselines=result.baselines,
    )
    return Outcome(
        [member], record, held_out, trial.predictions(), bounds, [trial.scores[0].model.member]
    )


def refit_and_describe(
    refit: Callable[[], list[Member]], trial: Trial[NetworkSolver], gamma: float, workers: Workers
) -> tuple[list[Member], Record]:
    """The first member is the trial's. Its path is traced while the final networks train."""
    steps: list[Callable[[], Any]] = [refit, partial(summary.weight_path, trial)]
    members, path = workers.side_by_side(lambda step: step(), steps)
    return members, replace(
        describe(trial.solver, members[0], gamma), search=trial.result, path=path
    )


def describe(solver: NetworkSolver, member: Member, gamma: float) -> Record:
    """The part of a record that is about one network."""
    return Record(
        solver.penalty.name,
        gamma,
        summary.effective_parameters(solver, member.networks[0], gamma),
        layer_factors=solver.layer_factors,
        n_steps=solver.plan.steps,
        in_user_units=solver.in_user_units,
    )


def _with_best_layer_factors(
    uniform: Trial[NetworkSolver], options: NetworkOptions, workers: Workers
) -> Trial[NetworkSolver]:
    """Walk along one family, a constant ratio from layer to layer, while it helps."""
    trials, grids = [uniform], {uniform.name: options.strengths}
    for direction in (1, -1):
        last = uniform
        for power in (1, 2, 3):
            factors = depth_factors(len(uniform.solver.shapes), INCREASING ** (direction * power))
            solver = replace(uniform.solver, layer_factors=factors)
            trials += compare({uniform.name: solver}, grids, options.rule, workers)
            if trials[-1].result.error >= last.result.error:
                break
            last = trials[-1]
        if last is not uniform:
            break
    return best_trial(trials)
