"""Networks for the search, and the final ensemble."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Literal

import numpy as np

from hooke._common import Floats, lazy
from hooke.network import _runs as runs
from hooke.network import _selection as selection
from hooke.network import _training as training
from hooke.network._folds import Fold, NetworkProblem
from hooke.network._forward import Network
from hooke.network._plan import TrainingPlan
from hooke.network._prior import NetworkPrior
from hooke.network._runs import Run
from hooke.network._springs import Spring, shared_inputs
from hooke.network._training import State
from hooke.penalties import L2, GaussianPrior, InputSparsity, Penalty
from hooke.search import Grid, Job, Score, Workers, class_resolution, score_rows

_FIRST_ROWS = 250
"""No strength is dropped on the word of fewer validation rows."""
_GPU_REPAYS = 3e11
"""Below this many operations in a search, compiling for a GPU takes longer than the CPU."""


def stacking_memory(device: str, work: float) -> int:
    """The GPU memory to stack networks in, or 0 to train them one by one on the CPU."""
    if device == "cpu" or (device == "auto" and work < _GPU_REPAYS):
        return 0
    memory = training.gpu_memory()
    if device == "gpu" and not memory:
        raise ValueError("device='gpu', but JAX sees no GPU. Install Hooke with its 'gpu' extra.")
    return memory


@dataclass(eq=False)
class NetworkSolver:
    """One penalty and architecture on a `NetworkProblem`."""

    problem: NetworkProblem
    penalty: Penalty
    effort: TrainingPlan
    activation: str
    input_factors: Floats
    layer_factors: Floats
    prior: NetworkPrior | None
    in_user_units: bool
    """Whether γ applies to the weights and the error in the user's units."""
    seed: int
    device: str
    first_pass: Mapping[int | None, Floats] | None = None
    """For `InputSparsity`: each split's input factors, where they are known beforehand."""

    @property
    def n_splits(self) -> int:
        return len(self.problem.splits)

    @property
    def batching(self) -> Literal["job", "all"]:
        return "all" if self._stack_size > 1 else "job"

    @lazy
    def shapes(self) -> list[tuple[int, int]]:
        return self.effort.layer_shapes(len(self.input_factors), self.problem.loss.n_outputs)

    @lazy
    def program(self) -> training.TrainingSpec:
        penalty = L2() if isinstance(self.penalty, GaussianPrior) else copy.copy(self.penalty)
        return training.TrainingSpec(
            self.problem.loss, self.activation, penalty, tuple(self.shapes)
        )

    @lazy
    def _shared(self) -> Floats:
        is_grouped = isinstance(self.penalty, InputSparsity)
        return shared_inputs(
            self.problem.sources if is_grouped else np.arange(len(self.input_factors))
        )

    @lazy
    def _stack_size(self) -> int:
        """How many networks to train side by side. More than one means on the GPU."""
        effort, n_weights = self.effort, sum(a * b for a, b in self.shapes)
        n_runs = 7 * self.n_splits + effort.ensemble
        memory = stacking_memory(
            self.device, 6.0 * n_weights * effort.batch_size * effort.steps * n_runs
        )
        n_units = sum(a + b for a, b in self.shapes)
        data = self.problem.capacity * len(self.input_factors)
        each = 4 * (12 * n_weights + 4 * effort.batch_size * n_units + data + (1 << 19))
        return max(memory // 2 // each, 2) if memory else 1

    def grid(self) -> Grid:
        weight = origin = self.problem.rows.mean_weight
        if self.in_user_units or self.prior:
            fold = self.problem.fold(0)
            typical = [np.median(factors) for factors in self.stiffness(fold)]
            origin *= float(10 ** np.rint(-np.log10(np.maximum(typical, 1e-100)).mean()))
        lowest, highest = 1e-6 * min(weight, origin), 1e6 * max(weight, origin)
        splits = self.problem.splits
        first_splits = -(-_FIRST_ROWS // len(splits[0].validation))
        if self.problem.rows.is_classification:
            return Grid(
                origin,
                2,
                range(-1, 4, 2),
                lowest,
                highest,
                first_splits,
                resolution=class_resolution(splits),
            )
        return Grid(origin, 2, range(-4, 3, 2), lowest, highest, first_splits)

    def _factors(self, fold: Fold) -> list[Floats]:
        factors = [np.full((1, 1), factor) for factor in self.layer_factors]
        factors[0] = factors[0] * self.input_factors[:, None]
        if self.prior:
            factors = [f * p for f, p in zip(factors, self.prior.precisions, strict=True)]
        return factors

    def stiffness(self, fold: Fold) -> list[Floats]:
        """For each layer, what multiplies γ on the trained weights under L2."""
        factors = self._factors(fold)
        if not self.in_user_units:
            return factors
        pairs = zip(factors, self._units(fold), strict=True)
        return [factor * (unit / fold.units.target_scale) ** 2 for factor, unit in pairs]

    def _units(self, fold: Fold) -> list[Floats]:
        return [np.where(unit > 0, unit, 1) for unit in fold.units.of_weights(len(self.shapes))]

    def _per_gamma(self, fold: Fold) -> float:
        """The loop minimises a mean over standardised rows; this is γ's factor there."""
        return 1 / (
            2 * fold.weights.sum() * (fold.units.target_scale**2 if self.in_user_units else 1)
        )

    def begin(
        self, split: int | None, member: int, gamma: float, budget: float | None = None
    ) -> Run:
        fold, seed, prior = self.problem.fold(split), (self.seed, member), self.prior
        n_rows = len(fold.weights)
        constant = self.problem.loss.best_constant(fold.targets[:n_rows], fold.weights)
        network = runs.random_network(self.shapes, self.activation, constant, seed)
        rests: Sequence[Floats | None] = [None] * len(self.shapes)
        if prior and prior.means:
            mean = prior.means[member % len(prior.means)]
            mean = mean if prior.is_standardized else fold.units.from_user(mean)
            rests = mean.coefs_
            # A constant mean gives identical units, which would never come apart.
            if prior.has_biases or any(np.ptp(w) > 0 for w in prior.means[0].coefs_):
                biases = mean.intercepts_ if prior.has_biases else network.intercepts_
                network = Network(mean.coefs_, biases, self.activation)
        strength = 1.0 if budget else gamma * self._per_gamma(fold)
        units = self._units(fold) if self.in_user_units else [None] * len(self.shapes)
        factors = [strength * factor for factor in self._factors(fold)]
        if self.first_pass:
            factors[0] = factors[0] * self.first_pass[split][:, None]
        springs = [
            Spring(
                *(
                    None if part is None else part.clip(-1e25, 1e25).astype(np.float32)
                    for part in parts
                )
            )
            for parts in zip(factors, units, rests, strict=True)
        ]
        if budget:
            network = runs.within_budget(self.program, network, springs, budget, self._shared)
        return Run(fold, seed, springs, runs.initial_state(network, fold), budget)

    def train(self, started: list[Run], plan: Floats) -> list[Run]:
        size, done = self._stack_size, []
        for first in range(0, len(started), size):
            group = started[first : first + size]
            # Round the stack up, so that a search needs few compilations.
            spare = -len(group) % min(size, 8)
            trained = runs.train(
                self.program,
                group + group[:1] * spare,
                plan,
                self.effort.batch_size,
                self._shared,
                size > 1,
            )
            done += trained[: len(group)]
        return done

    @property
    def _is_adaptive(self) -> bool:
        return isinstance(self.penalty, InputSparsity) and self.first_pass is None

    def _phases(self, steps: int) -> list[Floats]:
        if not self._is_adaptive:
            return [runs.schedule(steps, self.effort.rate)]
        selecting = int(selection.SHARE * steps)
        cuts = [int(share * selecting) for share in selection.REWEIGHT_AT]
        first, second = (runs.schedule(n, self.effort.rate) for n in (selecting, steps - selecting))
        return [*np.split(first, cuts), second]

    def _in_phase(
        self, start: Run, gamma: float, own: State, everyone: Sequence[State], phase: int
    ) -> Run:
        """A run that goes on from its `own` state, its inputs weighted by `everyone`'s so far."""
        if not self._is_adaptive:
            return start
        first, *later = start.springs
        firsts = [self.program.network(state.parameters).coefs_[0] for state in everyone]
        sources = self.problem.sources
        norms = selection.input_norms(firsts, sources) if phase else np.ones((len(sources), 1))
        if phase <= len(selection.REWEIGHT_AT):
            relative = 1 if self.in_user_units else gamma / self.problem.rows.mean_weight
            factor = first.factor * selection.factors(norms, selection.boost(relative))
        else:
            # Begin again, as if the table had only the inputs that are left.
            is_kept, own = norms > 0, start.state._replace(parameters=start.state.parameters.copy())
            weights = self.program.network(own.parameters).coefs_[0]
            weights *= is_kept * np.sqrt(len(is_kept) / max(is_kept.sum(), 1))
            factor = np.where(is_kept, first.factor * selection.factors(norms, 1), 1e25)
        first = first._replace(factor=factor.astype(np.float32))
        return replace(start, springs=[first, *later], state=own)

    def scores(self, jobs: Sequence[Job]) -> list[Score]:
        started = current = [self.begin(job.split, 0, job.gamma) for job in jobs]
        for phase, plan in enumerate(self._phases(self.effort.search_steps)):
            ready = [
                self._in_phase(start, job.gamma, run.state, [run.state], phase)
                for job, start, run in zip(jobs, started, current, strict=True)
            ]
            current = self.train(ready, plan)
        scores = []
        for job, run in zip(jobs, current, strict=True):
            network = self._finish(run)
            errors, weights, train = self.problem.errors(job.split, network)
            scores.append(score_rows(errors, weights, train, network if job.split == 0 else None))
        return scores

    def _finish(self, run: Run) -> Network:
        return runs.finish(self.program, run, self.effort.rate, self._shared)

    def fit(
        self, gamma: float, budget: float | None, workers: Workers
    ) -> tuple[list[Network], float]:
        """The final networks on all rows, and γ, which under a budget is the mean multiplier."""
        members = range(self.effort.ensemble)
        groups = [list(members)] if self._stack_size > 1 else [[member] for member in members]
        states: list[State] = []
        for phase in range(len(self._phases(self.effort.steps))):
            tasks = [(group, gamma, budget, states, phase) for group in groups]
            outcomes = list(chain(*workers.map(NetworkSolver._continue, self, tasks)))
            states = [state for state, _ in outcomes]
        networks = [network for _, network in outcomes if network]
        if not all(np.isfinite(w).all() for network in networks for w in network.coefs_):
            raise ValueError("Training diverged. Look for extreme values in the data.")
        if budget:
            multiplier = np.mean([state.mean_multiplier for state, _ in outcomes])
            is_slack = max(state.multiplier for state, _ in outcomes) < 1e-30 and multiplier < 1e-6
            gamma = (
                0.0 if is_slack else float(multiplier / self._per_gamma(self.problem.fold(None)))
            )
        return networks, gamma

    def _continue(
        self, task: tuple[list[int], float, float | None, list[State], int]
    ) -> list[tuple[State, Network | None]]:
        """One phase for some final networks. They share their inputs' factors, so keep the same."""
        members, gamma, budget, states, phase = task
        ready = []
        for member in members:
            start = self.begin(None, member, gamma, budget)
            own = states[member] if states else start.state
            ready.append(self._in_phase(start, gamma, own, states, phase))
        plans = self._phases(self.effort.steps)
        is_last = phase == len(plans) - 1
        return [
            (run.state, self._finish(run) if is_last else None)
            for run in self.train(ready, plans[phase])
        ]
