"""Which priors a blend tries on a table."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from hooke._likelihoods import Likelihood
from hooke.estimators._exact_members import AdditiveSolver
from hooke.estimators._linear_members import plain_solver
from hooke.estimators._network_fit import NetworkOptions, make_folds, make_solver
from hooke.estimators._task import Task
from hooke.penalties import L2, InputSparsity, UnitSparsity
from hooke.search import HeldOut, Trial, Validation, Workers

_NETWORKS = {"smooth": L2, "sparse": UnitSparsity, "inputs": InputSparsity}
_MOST_ADDITIVE_WEIGHTS = 1200
"""Among dense inputs. Past this, an exact solve for many classes costs more than the networks."""


class Priors:
    """Makes each member's solver, all on the same folds."""

    def __init__(
        self, task: Task, options: NetworkOptions, validation: Validation, workers: Workers
    ):
        self.task, self.options = task, options
        self.folds = make_folds(task, validation, options, has_ramps=True)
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
            if likelihood == self.task.likelihood:
                return self._linear
            return replace(
                self._linear, problem=replace(self._linear.problem, likelihood=likelihood)
            )
        solver = make_solver(self.task, self.options, self.folds, _NETWORKS[kind]())
        return replace(solver, likelihood=likelihood, least_splits=None)

    def first_round(self, allowed: Collection[str]) -> dict[str, Any]:
        """The networks come first, so that they compile while the exact members solve."""
        task, n_ramps = self.task, len(self.folds.ramp_inputs)
        names = [name for name in ("sparse", "smooth") if name in allowed] or ["inputs"]
        n_weights = (task.encoding.n_dense + n_ramps) * task.likelihood.n_outputs(task.data.targets)
        is_affordable = n_weights <= _MOST_ADDITIVE_WEIGHTS or task.likelihood.is_quadratic
        names += ["additive"] * ("additive" in allowed and n_ramps > 0 and is_affordable)
        # The linear model is a baseline even where it is no member.
        return {name: self.solver(name) for name in (*names, "linear")}

    def second_round(
        self, allowed: Collection[str], trials: Sequence[Trial[Any]], held_out: HeldOut
    ) -> dict[str, Any]:
        return {}
