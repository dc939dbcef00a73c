"""Updating an earlier model: each member is pulled to its earlier self, or all stay as they are."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hooke.estimators._exact_members import AdditiveSolver
from hooke.estimators._network_fit import NetworkOptions, describe, make_solver, target_bounds
from hooke.estimators._task import Outcome, Task
from hooke.model._fitted import Bounds, FittedModel
from hooke.model._member import Member
from hooke.model._record import BlendEntry, Record
from hooke.network import _summary as summary
from hooke.network._folds import Folds
from hooke.network._solver import NetworkSolver
from hooke.penalties import GaussianPrior
from hooke.search import Validation, Workers, compare, is_clearly_lower

Solvers = dict[str, AdditiveSolver | NetworkSolver]
"""By the member's position. A constant has none, and stays as it is."""


def fit_tied(
    task: Task,
    options: NetworkOptions,
    prior: GaussianPrior,
    earlier: FittedModel,
    workers: Workers,
) -> Outcome:
    if not options.needs_search:
        gammas: Any = [options.grid or 0.0] * len(earlier.members)
        return refit_tied(task, options, prior, earlier, gammas, workers)
    validation = task.validation(options.cv)
    solvers = _solvers(task, options, prior, earlier, validation, workers)
    grids = dict.fromkeys(solvers, options.strengths)
    trials = {int(trial.name): trial for trial in compare(solvers, grids, options.rule, workers)}
    held_out = validation.held_out(min(len(trial.scores) for trial in trials.values()))
    values, bounds = task.data.inputs[held_out.rows], _widened(earlier.bounds, task)
    kept = earlier.predict(values)
    updated = np.zeros_like(kept)
    for k, member in enumerate(earlier.members):
        own = (
            trials[k].predictions()[: len(kept)]
            if k in trials
            else member.predict(task.encoding, values)
        )
        updated += member.share * (own if bounds is None else own.clip(*bounds))
    new_errors, old_errors = (task.likelihood.errors(p, held_out.targets) for p in (updated, kept))
    if options.grid is None and not is_clearly_lower(new_errors, old_errors, held_out.weights):
        outcome = Outcome(earlier.members, _unchanged(earlier), held_out, kept, earlier.bounds)
    else:
        gammas = [
            trials[k].result.gamma if k in trials else None for k in range(len(earlier.members))
        ]
        members, record = _updated(solvers, options, earlier, gammas, workers)
        errors = {k: trial.result.error for k, trial in trials.items()}
        entries = [
            entry._replace(validation_error=errors.get(k)) for k, entry in enumerate(record.blend)
        ]
        outcome = Outcome(members, replace(record, blend=entries), held_out, updated, bounds)
    lead: Any = trials[0]
    constant = validation.error(validation.constant_predictions(held_out), held_out)
    record = replace(
        outcome.record,
        search=lead.with_baselines(constant, None).result,
        searches={earlier.members[k].name: trial.result for k, trial in reversed(trials.items())},
        validation_error=validation.error(outcome.predictions, held_out),  # type: ignore[arg-type]
        baselines={"constant": constant, "earlier": validation.error(kept, held_out)},
        path=None if earlier.lead.is_linear else summary.weight_path(lead),
    )
    return outcome._replace(record=record)


def refit_tied(
    task: Task,
    options: NetworkOptions,
    prior: GaussianPrior,
    earlier: FittedModel,
    gammas: Sequence[float | None],
    workers: Workers,
) -> Outcome:
    """With a strength given for each member."""
    if options.budget is not None and (len(earlier.members) > 1 or earlier.lead.is_linear):
        raise ValueError("A budget needs a prior whose model is one network, and not a blend.")
    solvers = _solvers(task, options, prior, earlier, task.without_validation(), workers)
    members, record = _updated(solvers, options, earlier, gammas, workers)
    return Outcome(members, record, bounds=_widened(earlier.bounds, task))


def _solvers(
    task: Task,
    options: NetworkOptions,
    prior: GaussianPrior,
    earlier: FittedModel,
    validation: Validation,
    workers: Workers,
) -> Solvers:
    folds = {
        m.features: Folds(validation, task.encoding, False, given=m.features)
        for m in earlier.members
    }
    workers.share(*folds.values())

    def solver(member: Member) -> AdditiveSolver | NetworkSolver:
        own, network = folds[member.features], member.networks[0]
        if member.is_linear:
            variance: Any = prior.covariance if np.isscalar(prior.covariance) else 1.0
            return AdditiveSolver(own, member.likelihood, options.column_factors / variance, member)
        hidden = options.hidden or tuple(weights.shape[1] for weights in network.coefs_[:-1])
        shaped = replace(options, hidden=hidden, activation=network.activation)
        return make_solver(task, shaped, own, prior, member)

    return {str(k): solver(m) for k, m in enumerate(earlier.members) if m.name != "constant"}


def _updated(
    solvers: Solvers,
    options: NetworkOptions,
    earlier: FittedModel,
    gammas: Sequence[Any],
    workers: Workers,
) -> tuple[list[Member], Record]:
    def refit(k: int) -> Member:
        before, solver, gamma = earlier.members[k], solvers.get(str(k)), gammas[k]
        if solver is None:
            return before
        if isinstance(solver, AdditiveSolver):
            member = solver.refit(gamma)
        else:
            seeds = range(options.ensemble or len(before.networks))
            member, gamma = solver.refit(gamma, workers, seeds, options.budget)
        return replace(
            member, features=before.features, name=before.name, share=before.share, gamma=gamma
        )

    members = workers.side_by_side(refit, range(len(earlier.members)))
    solver, gamma = solvers["0"], float(members[0].gamma or 0)
    is_network = isinstance(solver, NetworkSolver)
    record = describe(solver, members[0], gamma) if is_network else _unchanged(earlier)  # type: ignore[arg-type]
    return members, replace(record, gamma=gamma, blend=[_entry(member) for member in members])


def _entry(member: Member) -> BlendEntry:
    penalty = None if member.gamma is None else "GaussianPrior"
    return BlendEntry(member.name, penalty, member.gamma, member.share, None)


def _unchanged(earlier: FittedModel) -> Record:
    """An infinite strength holds every weight where it was."""
    entries = [_entry(replace(member, gamma=np.inf)) for member in earlier.members]
    factors, spreads = np.ones(len(earlier.lead.networks[0].coefs_)), earlier.record.spreads
    return Record(None, np.inf, 0.0, entries, layer_factors=factors, n_steps=0, spreads=spreads)


def _widened(bounds: Bounds | None, task: Task) -> Bounds | None:
    """The new rows may be few, and yet show that every target has moved."""
    if bounds is None or (new := target_bounds(task.data)) is None:
        return None
    shift = np.minimum(new.low - bounds.low, 0), np.maximum(new.high - bounds.high, 0)
    low = bounds.low + 2 * shift[0]
    is_positive = np.minimum(new.low, bounds.low) >= 0
    return Bounds(np.where(is_positive, low.clip(0), low), bounds.high + 2 * shift[1])
