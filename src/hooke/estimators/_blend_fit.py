"""The default: a few priors validated on the same folds, and averaged by held-out predictions."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from hooke._common import Floats
from hooke.estimators import _blend_rows as rows
from hooke.estimators._blend_members import Priors
from hooke.estimators._blend_shares import Option, averaged, choose_shares, options_of
from hooke.estimators._exact_members import AdditiveSolver, constant_member
from hooke.estimators._linear_members import as_member
from hooke.estimators._network_fit import (
    NetworkOptions,
    describe,
    refit_and_describe,
    target_bounds,
)
from hooke.estimators._task import Outcome, Task
from hooke.linear._solver import Coefficients, LinearSolver
from hooke.model._fitted import FittedModel
from hooke.model._member import Member
from hooke.model._record import BlendEntry
from hooke.network._solver import NetworkSolver
from hooke.search import Trial, Workers

FINAL_NETWORKS = {False: 12, True: 8}
"""In all, if networks have the whole share: for a precise target, and for a noisy one."""
_NOISY = 0.5
"""A target is noisy if the blend leaves more than this share of the constant's error."""


def fit_blend(
    task: Task, options: NetworkOptions, names: Collection[str], workers: Workers
) -> Outcome:
    task, sizes = rows.balanced(task)
    validation = task.validation(options.cv)
    if options.cv is None:
        validation.splits = validation.splits[: rows.split_count(validation)]
    priors, bounds = Priors(task, options, validation, workers), target_bounds(task.data)
    trials, held_out = priors.trials(names), validation.held_out(len(validation.splits))
    linear = next(trial for trial in trials if trial.name == "linear")
    trials = [trial for trial in trials if trial.name.split()[0] in names]

    constant = Option("constant", None, None, validation.constant_predictions(held_out))
    offered = [constant] * ("constant" in names)
    offered += [option for trial in trials for option in options_of(trial, bounds)]
    errors = [validation.error(option.predictions, held_out) for option in offered]
    shares = choose_shares(offered, validation, held_out)
    predictions = averaged(offered, shares)

    # The attributes describe the heaviest network, or the best one if no network has a share.
    networks = [k for k, option in enumerate(offered) if option.is_network]
    lead = max(networks, key=lambda k: (shares[k], -errors[k]))
    order = [lead, *(k for k in np.argsort(-shares, kind="stable") if shares[k] and k != lead)]
    baseline = validation.error(constant.predictions, held_out)
    named = {t.name: t.with_baselines(baseline, None if t is linear else linear) for t in trials}
    name, gamma = offered[lead].name, offered[lead].gamma
    error = validation.error(predictions, held_out)
    refit = partial(
        _refit, priors, [offered[k] for k in order], shares[order], error / (baseline or 1), workers
    )
    members, record = refit_and_describe(refit, named[name], float(gamma or 0), workers)
    record = replace(
        record,
        blend=_entries(offered, shares, errors),
        searches={name: trial.result for name, trial in named.items()},
        validation_error=error,
        baselines={"constant": baseline, "linear": linear.result.error},
    )
    shared = [(float(shares[k]), offered[k]) for k in np.flatnonzero(shares)]
    first_fold = [
        replace(_fold_member(priors, named, option), share=share) for share, option in shared
    ]
    by_member = [(share, option.predictions) for share, option in shared]
    outcome = Outcome(members, record, held_out, predictions, bounds, first_fold, by_member)
    return rows.unbalanced(outcome, sizes)


def _fold_member(priors: Priors, trials: Mapping[str, Trial[Any]], option: Option) -> Member:
    encoding = priors.task.encoding
    if option.gamma is None:
        return constant_member(priors.folds.validation, encoding)
    model = trials[option.name].table[option.gamma][0].model
    if isinstance(model, Coefficients):
        return as_member(model, option.solver.problem.likelihood, encoding.n_dense)
    return model if isinstance(model, Member) else model.member


def refit_blend(
    task: Task, options: NetworkOptions, before: FittedModel, workers: Workers
) -> Outcome:
    """The same members at the same strengths and shares, on other rows."""
    task, sizes = rows.balanced(task)
    chosen, ramps, counts = before.members, before.lead.features.ramps, None
    if ramps and ramps.n_inputs == task.encoding.n_dense:
        counts = np.bincount(ramps.inputs, minlength=ramps.n_inputs)  # so nothing compiles again
    priors = Priors(task, options, task.without_validation(), workers, counts)
    unexplained = (before.record.validation_error or 0) / (before.record.baselines["constant"] or 1)
    # A classifier's likelihood is the task's, whose rows may hold more classes.
    solvers = {
        m.name: priors.solver(m.name, None if task.classes is not None else m.likelihood)
        for m in chosen
    }
    again = [Option(member.name, solvers[member.name], member.gamma) for member in chosen]
    members = _refit(
        priors, again, np.array([member.share for member in chosen]), unexplained, workers
    )
    record = describe(again[0].solver, members[0], float(again[0].gamma or 0))
    return rows.unbalanced(Outcome(members, record, bounds=target_bounds(task.data)), sizes)


def _refit(
    priors: Priors, chosen: Sequence[Option], shares: Floats, unexplained: float, workers: Workers
) -> list[Member]:
    """On all rows. A heavier member gets more networks, and no two networks share a seed.

    `unexplained` is the blend's validation error over the constant's.
    """
    task, is_noisy = priors.task, bool(unexplained > _NOISY)
    for option in chosen:
        if option.is_network and is_noisy:
            option.solver.plan = option.solver.plan.for_noisy_targets()
    total = FINAL_NETWORKS[is_noisy]
    counts = [priors.options.ensemble or max(round(total * share), 1) for share in shares]
    firsts = np.cumsum([0, *counts]).tolist()

    def refit(k: int) -> Member:
        solver, gamma = chosen[k].solver, chosen[k].gamma
        if gamma is None:
            member = constant_member(priors.folds.validation, task.encoding)
        elif isinstance(solver, NetworkSolver):
            member, _ = solver.refit(gamma, workers, range(firsts[k], firsts[k + 1]))
        elif isinstance(solver, AdditiveSolver):
            [member] = workers.map(AdditiveSolver.refit, solver, [gamma])
        else:
            [coefficients] = workers.map(LinearSolver.coefficients, solver, [gamma])
            member = as_member(coefficients, solver.problem.likelihood, task.encoding.n_dense)
        return replace(member, name=chosen[k].name, share=float(shares[k]), gamma=gamma)

    members = workers.side_by_side(refit, range(len(chosen)))
    # Workers on a cluster return copies, and members that share features must share the object.
    shared = members[0].features
    return [m if m.features.scale is None else replace(m, features=shared) for m in members]


def _entries(
    offered: Sequence[Option], shares: Floats, errors: Sequence[float]
) -> list[BlendEntry]:
    """Heaviest first. A member with no share is listed once, at its chosen strength."""
    entries: list[BlendEntry] = []
    for k in np.argsort(-shares, kind="stable"):
        option = offered[k]
        if shares[k] or all(entry.name != option.name for entry in entries):
            penalty, share = option.solver and option.solver.penalty.name, float(shares[k])
            entries.append(BlendEntry(option.name, penalty, option.gamma, share, errors[k]))
    return entries
