"""Which priors a blend tries on a table. Each round's results decide what the next one adds."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hooke._common import Floats, Indices
from hooke._likelihoods import Likelihood
from hooke._losses import Huber, Tweedie
from hooke._statistics import TINY
from hooke.estimators._exact_members import AdditiveSolver
from hooke.estimators._linear_members import plain_solver
from hooke.estimators._network_fit import NetworkOptions, make_folds, make_solver
from hooke.estimators._task import Task
from hooke.linear._solver import LinearSolver
from hooke.network._solver import NetworkSolver
from hooke.penalties import L1, L2, InputSparsity, UnitSparsity
from hooke.search import Trial, Validation, Workers, compare

_NETWORKS = {"smooth": L2, "sparse": UnitSparsity, "inputs": InputSparsity}
_MOST_ADDITIVE_WEIGHTS = 1200
"""Among dense inputs. Past this, an exact solve for many classes costs more than the networks."""
_MANY_COLUMNS = 12
"""With fewer, idle columns cost a network little."""
_FEW_ROWS_PER_INPUT = 20
"""With no more rows than this, the lasso is tried beside ridge."""
_SKEWED = 1.0
"""The skewness from which a log link is tried for a target that is never negative."""
_LARGE_GAIN = 0.8
"""Over the linear model's error. With less to find, selecting inputs does not repay its time."""
_CONCENTRATED = 0.97
"""Columns look idle if a quarter of them hold this share of a first layer's squared weights."""
_OUTLIER = 3
"""In Huber thresholds, so about four robust standard deviations."""
_OUTLIERS_DOMINATE = 0.6
"""The share of the squared error in outliers from which a robust member is tried."""
_LEAST_SIDE = 0.2
"""Of the outliers, on either side. With fewer, a robust fit would miss the mean."""


class Priors:
    """Makes each member's solver, all on the same folds."""

    def __init__(
        self,
        task: Task,
        options: NetworkOptions,
        validation: Validation,
        workers: Workers,
        ramp_counts: Indices | None = None,
    ) -> None:
        self.task, self.options, self._workers = task, options, workers
        self.folds = replace(make_folds(task, validation, options), ramp_counts=ramp_counts)
        if ramp_counts is None:
            self.folds.choose_ramps()
        self._linear = plain_solver(task, validation, L2(), options.column_factors)
        workers.share(self.folds, validation, self._linear.problem, self._linear.problem.inputs)

    def solver(self, name: str, likelihood: Likelihood | None = None) -> Any:
        """A name is a kind of member, then perhaps a variant in brackets."""
        kind, likelihood = name.split()[0], likelihood or self.task.likelihood
        if kind == "constant":
            return None
        if kind == "additive":
            return AdditiveSolver(self.folds, likelihood, self.options.column_factors)
        if kind == "linear":
            problem = self._linear.problem
            if likelihood != problem.likelihood:
                problem = replace(problem, likelihood=likelihood)
            return replace(self._linear, problem=problem, penalty=L1() if "lasso" in name else L2())
        solver = make_solver(
            self.task, self.options, self.folds, _NETWORKS[kind](), is_blended=True
        )
        plan = (
            solver.plan
            if self.options.max_steps or kind == "inputs"
            else solver.plan.for_blending()
        )
        return replace(solver, plan=plan, likelihood=likelihood)

    def trials(self, allowed: Collection[str]) -> list[Trial[Any]]:
        """The simplest first. The linear model is among them even if it is only a baseline."""
        trials = self._run(self._linear_links()) if self._may_have_log_link() else []
        trials += self._run(self._main_round(allowed, trials))[::-1]
        return trials + self._run(self._last_round(allowed, trials))

    def _run(self, likelihoods: dict[str, Likelihood | None]) -> list[Trial[Any]]:
        solvers = {name: self.solver(name, likelihood) for name, likelihood in likelihoods.items()}
        return compare(solvers, {}, self.options.rule, self._workers)

    def _may_have_log_link(self) -> bool:
        data = self.task.data
        if not self.task.likelihood.is_quadratic or data.targets[data.weights > 0].min() < 0:
            return False
        centred = data.targets - np.average(data.targets, 0, data.weights)
        centred /= np.abs(centred).max(axis=0) + TINY
        second, third = (np.average(centred**power, 0, data.weights) for power in (2, 3))
        return bool((third > _SKEWED * second**1.5).all())

    def _linear_links(self) -> dict[str, Likelihood | None]:
        return {"linear": None, "linear (log link)": Tweedie(1.0)}

    def _main_round(
        self, allowed: Collection[str], earlier: Sequence[Trial[Any]]
    ) -> dict[str, Likelihood | None]:
        """The networks come first, so that they compile while the exact members solve."""
        task, n_ramps, n_dense = self.task, len(self.folds.ramp_inputs), self.task.encoding.n_dense
        names = [name for name in ("sparse", "smooth") if name in allowed] or ["inputs"]
        n_weights = (n_dense + n_ramps) * task.likelihood.n_outputs(task.data.targets)
        is_affordable = n_weights <= _MOST_ADDITIVE_WEIGHTS or task.likelihood.is_quadratic
        names += ["additive"] * ("additive" in allowed and n_ramps > 0 and is_affordable)
        is_wide = task.data.n_independent <= _FEW_ROWS_PER_INPUT * n_dense and is_affordable
        names += ["linear (lasso)"] * ("linear" in allowed and is_wide and self._has_many_columns)
        found: dict[str, Likelihood | None] = dict.fromkeys(names + ["linear"] * (not earlier))
        if earlier and earlier[1].result.error < earlier[0].result.error and "smooth" in found:
            del found["smooth"]  # the log link suits the linear model, so one network takes it
            found = {"smooth (log link)": Tweedie(1.0)} | found
        return found

    @property
    def _has_many_columns(self) -> bool:
        return self.task.encoding.n_columns >= _MANY_COLUMNS

    def _last_round(
        self, allowed: Collection[str], trials: Sequence[Trial[Any]]
    ) -> dict[str, Likelihood | None]:
        found: dict[str, Likelihood | None] = {}
        best = min(trials, key=lambda trial: trial.result.error)
        is_new = "inputs" in allowed and all(trial.name != "inputs" for trial in trials)
        if is_new and self._has_many_columns and self._has_idle_columns(trials, best):
            found["inputs"] = None
        is_skewed = any("log link" in trial.name for trial in trials)
        if (
            self.task.likelihood.is_quadratic
            and not is_skewed
            and (huber := self._huber_for_outliers(best))
        ):
            kinds = dict.fromkeys((best.name.split()[0], "linear"))
            found |= {f"{kind} (robust)": huber for kind in kinds if kind in allowed}
        return found

    def _has_idle_columns(self, trials: Sequence[Trial[Any]], best: Trial[Any]) -> bool:
        """Whether the best member leans on few columns, and gains much from doing so."""
        errors = {trial.name: trial.result.error for trial in trials}
        if best.result.error > _LARGE_GAIN * errors["linear"]:
            return False
        if isinstance(best.solver, LinearSolver):
            return best.solver.penalty.sparse
        model = best.scores[0].model
        member = model.member if isinstance(best.solver, NetworkSolver) else model
        weights = np.square(member.networks[0].coefs_[0], dtype=float).sum(axis=1)
        squares = np.sort(np.bincount(member.sources(self.task.encoding), weights))
        return bool(squares[-len(squares) // 4 :].sum() > _CONCENTRATED * squares.sum())

    def _huber_for_outliers(self, best: Trial[Any]) -> Huber | None:
        validation = self.folds.validation
        held_out = validation.held_out(len(validation.splits))
        residuals: Floats = held_out.targets - best.predictions()
        huber, weights = Huber().completed(residuals, held_out.weights), held_out.weights[:, None]
        above, below = (side * residuals > _OUTLIER * huber.delta for side in (1, -1))
        squares, counts = weights * residuals**2, (above.sum(), below.sum())
        dominate = squares[above | below].sum() > _OUTLIERS_DOMINATE * squares.sum()
        return huber if dominate and min(counts) >= _LEAST_SIDE * sum(counts) else None
