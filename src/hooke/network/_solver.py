"""Networks for the search, and the final ensemble."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Literal, NamedTuple

import numpy as np

from hooke._common import Floats, Indices, lazy
from hooke._likelihoods import Likelihood, TargetScaling
from hooke._strengths import RIGID, Spring
from hooke._threads import map_in_threads
from hooke.model._member import Member, from_user_units, weight_units
from hooke.model._network import Network
from hooke.network import _devices as devices
from hooke.network import _runs as runs
from hooke.network._folds import Fold, Folds
from hooke.network._plan import TrainingPlan
from hooke.network._prior import NetworkPrior
from hooke.network._reweighting import InputSelection, Reweighting, UnitReweighting
from hooke.network._runs import Run
from hooke.network._spec import State, TrainingSpec, shared_inputs
from hooke.penalties import L2, GaussianPrior, InputSparsity, Penalty, UnitSparsity
from hooke.search import Grid, Job, Score, Workers, class_resolution, score_rows

_FIRST_ROWS = 250
"""The fewest validation rows needed before a strength is dropped."""
_BLEND_FIRST_SPLITS = 2
"""The most that a blend spends on every strength: its average forgives a rough choice."""
_TRAIN_ERROR_ROWS = 5000
"""The training error is measured on at most so many evenly spaced rows."""
_FLAT = 1e-3
"""A network whose scaled outputs vary by less is a constant."""
_WIDEST = 1e6
"""How far the automatic range may go from a row's weight, either way."""
_RUNS_PER_SPLIT = 7
"""In a typical search."""


class Validated(NamedTuple):
    """A job's `Score.model`."""

    predictions: Floats
    member: Member | None
    """Kept for the first split only."""


class _Leg(NamedTuple):
    """Some phases of some final networks."""

    seeds: Sequence[int]
    gamma: float
    budget: float | None
    phases: range
    states: Mapping[int, State]


@dataclass(eq=False)
class NetworkSolver:
    """One penalty, likelihood and architecture on `Folds`."""

    folds: Folds
    likelihood: Likelihood
    """For training. Validation has its own."""
    penalty: Penalty
    plan: TrainingPlan
    activation: str
    column_factors: Floats
    layer_factors: Floats
    seed: int
    device: str
    n_jobs: int | None
    uses_ramps: bool = False
    prior: NetworkPrior | None = None
    in_user_units: bool = False
    """Whether γ applies to the weights and the error in the user's units."""
    least_splits: int | None = None
    is_blended: bool = False
    """Whether its strengths will be averaged, which favours weaker ones and unlike seeds."""
    first_pass: Mapping[int | None, Floats] | None = None
    """For `InputSparsity`: each split's input factors, where they are known beforehand."""
    _gpu_is_full: bool = field(default=False, init=False)

    @property
    def n_splits(self) -> int:
        return len(self.folds.validation.splits)

    @property
    def batching(self) -> Literal["job", "all"]:
        return "all" if self._stack_size > 1 else "job"

    @lazy
    def sources(self) -> Indices:
        """For each input, the user's column that it reads."""
        plain = self.folds.encoding.sources
        return np.append(plain, plain[self.folds.ramp_inputs]) if self.uses_ramps else plain

    @lazy
    def shapes(self) -> list[tuple[int, int]]:
        n_outputs = self.likelihood.n_outputs(self.folds.validation.data.targets)
        return self.plan.layer_shapes(len(self.sources), n_outputs)

    @lazy
    def spec(self) -> TrainingSpec:
        penalty = L2() if isinstance(self.penalty, GaussianPrior) else copy.copy(self.penalty)
        is_grouped = isinstance(penalty, InputSparsity)
        shared = shared_inputs(self.sources if is_grouped else np.arange(len(self.sources)))
        n_levels, shapes = self.folds.encoding.n_levels, tuple(self.shapes)
        return TrainingSpec(self.likelihood, self.activation, penalty, shapes, n_levels, shared)

    @lazy
    def reweighting(self) -> Reweighting:
        if isinstance(self.penalty, UnitSparsity):
            is_ramp = np.arange(len(self.sources)) >= len(self.folds.encoding.sources)
            return UnitReweighting(self.sources, is_ramp)
        selects = isinstance(self.penalty, InputSparsity) and self.first_pass is None
        return InputSelection(self.sources) if selects else Reweighting()

    def _sources_in(self, fold: Fold) -> Indices:
        """A later split may give its ramps to other inputs."""
        plain, ramps = self.folds.encoding.sources, fold.features.ramps
        return np.append(plain, plain[ramps.inputs]) if ramps and self.uses_ramps else plain

    def _reweighting_in(self, fold: Fold) -> Reweighting:
        usual, sources = self.reweighting, self._sources_in(fold)
        if isinstance(usual, UnitReweighting) and not np.array_equal(sources, usual.sources):
            return replace(usual, sources=sources)
        return usual

    @property
    def _batched_rows(self) -> int:
        """Roughly, in all steps of a search and its final networks."""
        plan, n_runs = self.plan, _RUNS_PER_SPLIT * (self.least_splits or self.n_splits)
        return plan.batch_size * (n_runs * plan.search_steps + plan.ensemble * plan.steps)

    @lazy
    def _stack_size(self) -> int:
        """How many networks to train side by side. More than one means on the GPU."""
        plan, n_weights = self.plan, sum(a * b for a, b in self.shapes)
        memory = devices.stacking_memory(self.device, 6.0 * n_weights * self._batched_rows)
        n_units = sum(map(sum, self.shapes))
        data = self.folds.capacity * self.folds.encoding.n_dense
        each = 4 * (12 * n_weights + 4 * plan.batch_size * n_units + data + (1 << 19))
        return max(memory // 2 // each, 2) if memory else 1

    def grid(self) -> Grid:
        validation = self.folds.validation
        weight = origin = validation.data.mean_weight
        if self.in_user_units or self.prior:
            typical = [np.median(factors) for factors in self.stiffness(self.folds[0])]
            origin *= float(10 ** np.rint(-np.log10(np.maximum(typical, 1e-100)).mean()))
        has_classes, splits = self.likelihood.has_classes, validation.splits
        first_splits = -(-_FIRST_ROWS // len(splits[0].validation))
        return Grid(
            origin,
            per_decade=2,
            start=range(-1, 4, 2) if has_classes or self.uses_ramps else range(-4, 3, 2),
            lowest=min(weight, origin) / (_WIDEST**0.5 if self.is_blended else _WIDEST),
            highest=max(weight, origin) * _WIDEST,
            first_splits=min(first_splits, _BLEND_FIRST_SPLITS)
            if self.is_blended
            else first_splits,
            resolution=class_resolution(splits[: self.least_splits]) if has_classes else 0.0,
            least_splits=self.least_splits,
            keeps_weaker=self.is_blended,
        )

    def scaling(self, fold: Fold) -> TargetScaling:
        if self.prior and self.prior.scaling:
            return self.prior.scaling
        if self.likelihood not in fold.cache:
            fold.cache[self.likelihood] = self.likelihood.scaling(fold.targets, fold.weights)
        return fold.cache[self.likelihood]

    def _factors(self, fold: Fold) -> list[Floats]:
        factors = [np.full((1, 1), factor) for factor in self.layer_factors]
        factors[0] = factors[0] * self.column_factors[self._sources_in(fold), None]
        if self.prior:
            factors = [f * p for f, p in zip(factors, self.prior.precisions, strict=True)]
        return factors

    def stiffness(self, fold: Fold) -> list[Floats]:
        """For each layer, what multiplies γ on the trained weights under L2."""
        if not self.in_user_units:
            return self._factors(fold)
        pairs = zip(self._factors(fold), self._units(fold), strict=True)
        return [factor * unit**2 / self._deviance_unit(fold) for factor, unit in pairs]

    def _units(self, fold: Fold) -> list[Floats]:
        units = weight_units(fold.features, self.scaling(fold), self.shapes)
        return [np.where(unit > 0, unit, 1) for unit in units]

    def _deviance_unit(self, fold: Fold) -> float:
        return self.likelihood.deviance_unit(self.scaling(fold)) if self.in_user_units else 1.0

    def _per_gamma(self, fold: Fold) -> float:
        """The loop minimises a mean over scaled rows; this is γ's factor there."""
        return 1 / (2 * fold.weights.sum() * self._deviance_unit(fold))

    def begin(
        self, split: int | None, number: int, gamma: float, budget: float | None = None
    ) -> Run:
        """A run before its first step. Runs of one `number` share their seed."""
        fold, seed, prior = self.folds[split], (self.seed, number), self.prior
        scaling, held = self.scaling(fold), None
        if (key := (self.likelihood, repr(scaling))) not in fold.cache:
            outputs = self.likelihood.best_constant(fold.targets, fold.weights)
            fold.cache[key] = (outputs - scaling.center) / scaling.scale
        network = runs.random_network(self.spec, fold, fold.cache[key], seed)
        rests: Sequence[Floats | None] = [None] * len(self.shapes)
        if prior and prior.means:
            mean = prior.means[number % len(prior.means)]
            mean = mean if prior.scaling else from_user_units(mean, fold.features, scaling)
            rests = mean.coefs_
            # A constant mean gives identical units, which would never come apart.
            if prior.has_biases or any(np.ptp(w) > 0 for w in prior.means[0].coefs_):
                biases = mean.intercepts_ if prior.has_biases else network.intercepts_
                network = Network(mean.coefs_, biases, self.activation)
            if prior.scaling and not budget:
                held = np.concatenate([[], *mean.intercepts_[:-1]])
        strength = 1.0 if budget else gamma * self._per_gamma(fold)
        units = self._units(fold) if self.in_user_units else [None] * len(self.shapes)
        factors = [strength * factor for factor in self._factors(fold)]
        if self.first_pass:
            factors[0] = factors[0] * self.first_pass[split][:, None]
        is_connected = self._reweighting_in(fold).connections(self.shapes[0][1], seed)
        if is_connected is not None:
            factors[0] = np.where(is_connected, factors[0], RIGID)
            network.coefs_[0][:] *= is_connected / np.sqrt(is_connected.mean())
        springs = [
            Spring(*(p if p is None else p.clip(-RIGID, RIGID).astype(np.float32) for p in parts))
            for parts in zip(factors, units, rests, strict=True)
        ]
        if budget:
            network = runs.within_budget(self.spec, network, springs, budget)
        state = runs.initial_state(network, np.isinf(np.asarray(fold.features.scale)))
        return Run(fold, scaling, seed, springs, state, budget, held)

    def train(self, started: list[Run], plan: Floats) -> list[Run]:
        size, done = 1 if self._gpu_is_full else self._stack_size, list[Run]()
        for first in range(0, len(started), size):
            group = started[first : first + size]
            # Round the stack up, so that a search needs few compilations.
            padded = group + group[:1] * (-len(group) % min(size, 8))
            try:
                trained = runs.train(self.spec, padded, plan, self.plan.batch_size, size > 1)
            except Exception as error:
                if size == 1 or not devices.is_out_of_memory(error):
                    raise
                self._gpu_is_full = True
                return done + self.train(started[first:], plan)
            done += trained[: len(group)]
        return done

    def warm_up(self) -> None:
        if self._stack_size == 1:
            split = 0 if self.n_splits else None
            self.train([self.begin(split, 0, 0.0)], runs.schedule(1, 0.0))

    def _before(
        self, phase: int, start: Run, run: Run, gamma: float, deciding: Sequence[State]
    ) -> Run:
        firsts = [self.spec.network(state.parameters).coefs_[0] for state in deciding]
        relative = 1.0 if self.in_user_units else gamma / self.folds.validation.data.mean_weight
        return self._reweighting_in(run.fold).before(phase, start, run, firsts, relative)

    def _seed_of(self, job: Job) -> int:
        """Strengths share a seed, so that their curve is smooth.

        In a blend only the first split does. The others then show what averaging will gain.
        """
        if not (self.is_blended and job.split):
            return 0
        return round(4 * np.log10(job.gamma / self.folds.validation.data.mean_weight)) % 101

    def scores(self, jobs: Sequence[Job]) -> list[Score]:
        started = current = [self.begin(job.split, self._seed_of(job), job.gamma) for job in jobs]
        for phase, plan in enumerate(
            self.reweighting.phases(self.plan.search_steps, self.plan.rate)
        ):
            ready = [
                self._before(phase, start, run, job.gamma, [run.state])
                for job, start, run in zip(jobs, started, current, strict=True)
            ]
            current = self.train(ready, plan)

        def finished(k: int) -> Score:
            return self.score(jobs[k].split, runs.finish(self.spec, current[k], self.plan.rate))

        # More than one job is a stack, which has left the cores idle.
        return map_in_threads(finished, range(len(jobs)), self.n_jobs)

    def member(self, split: int | None, networks: Sequence[Network]) -> Member:
        fold = self.folds[split]
        return Member(fold.features, networks, self.likelihood, self.scaling(fold))

    def score(self, split: int, network: Network) -> Score:
        fold, validation = self.folds[split], self.folds.validation
        member, (index, weights) = self.member(split, [network]), validation.rows(split)
        some = slice(None, None, -(-len(fold) // _TRAIN_ERROR_ROWS))
        with np.errstate(all="ignore"):
            predictions = member.predict(self.folds.encoding, validation.data.inputs, index)
            errors = validation.likelihood.errors(predictions, validation.data.targets[index])
            [outputs] = member.outputs(fold.inputs(some, self.uses_ramps))
            fitted = validation.likelihood.errors(
                self.likelihood.predictions(outputs), fold.targets[some]
            )
            is_constant = bool((outputs.std(axis=0) < _FLAT * member.scaling.scale).all())
        train = float(np.average(fitted, weights=fold.weights[some]))
        kept = Validated(predictions, None if split else member)
        return score_rows(errors, weights, train, kept)._replace(is_constant=is_constant)

    def held_out(self, split: int, gamma: float, score: Score) -> Floats:
        return score.model.predictions

    def refit(
        self,
        gamma: float,
        workers: Workers,
        seeds: range | None = None,
        budget: float | None = None,
    ) -> tuple[Member, float]:
        """The final networks on all rows, and γ, which under a budget is the mean multiplier."""
        seeds = seeds or range(self.plan.ensemble)
        groups = [seeds] if self._stack_size > 1 else [range(seed, seed + 1) for seed in seeds]
        everything = range(len(self.reweighting.phases(self.plan.steps, self.plan.rate)))
        legs = [range(k, k + 1) for k in everything] if self.reweighting.is_joint else [everything]
        states: dict[int, State] = {}
        for phases in legs:
            tasks = [_Leg(group, gamma, budget, phases, states) for group in groups]
            outcomes = list(chain(*workers.map(NetworkSolver._continue, self, tasks)))
            states = {seed: state for seed, (state, _) in zip(seeds, outcomes, strict=True)}
        networks = [network for _, network in outcomes if network]
        if not all(np.isfinite(w).all() for network in networks for w in network.coefs_):
            raise ValueError("Training diverged. Look for extreme values in the data.")
        if budget:
            multiplier = np.mean([state.mean_multiplier for state in states.values()])
            is_slack = max(s.multiplier for s in states.values()) < 1e-30 and multiplier < 1e-6
            gamma = 0.0 if is_slack else float(multiplier / self._per_gamma(self.folds[None]))
        ramps = self.folds[None].features.ramps if self.uses_ramps else None
        return self.member(None, [replace(network, ramps=ramps) for network in networks]), gamma

    def _continue(self, leg: _Leg) -> list[tuple[State, Network | None]]:
        plans = self.reweighting.phases(self.plan.steps, self.plan.rate)
        started = current = [self.begin(None, seed, leg.gamma, leg.budget) for seed in leg.seeds]
        if leg.states:
            done = sum(map(len, plans[: leg.phases[0]]))
            pairs = zip(leg.seeds, started, strict=True)
            current = [replace(run, state=leg.states[seed], steps_done=done) for seed, run in pairs]
        for phase in leg.phases:
            ready = [
                self._before(phase, start, run, leg.gamma, list(leg.states.values()) or [run.state])
                for start, run in zip(started, current, strict=True)
            ]
            current = self.train(ready, plans[phase])
        is_last = leg.phases.stop == len(plans)
        return [
            (run.state, runs.finish(self.spec, run, self.plan.rate) if is_last else None)
            for run in current
        ]
