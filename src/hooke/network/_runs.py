"""One network's training run: where it starts, how it proceeds, how it ends."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hooke._common import Floats, row_blocks
from hooke._likelihoods import TargetScaling
from hooke._strengths import RIGID, Spring
from hooke.model._network import Network
from hooke.network import _training as training
from hooke.network._folds import Fold
from hooke.network._spec import EPSILON, State, TrainingSpec, total_value
from hooke.network._training import Data, Settings, Stretch
from hooke.penalties import l1_share
from hooke.search import stop_if_interrupted

_BETAS = 0.94, 0.98
_WARM_UP = 0.1
_FLOPS_PER_CALL = 1.2e10
"""Python cannot interrupt a compiled call, so a run that is longer than this is cut up."""
_ROWS_PER_CALL = {False: 1 << 16, True: 1 << 17}
"""Alone, and in a stack."""
_FLOPS_PER_UPDATE = 200
"""What Adam's step on one weight costs, in the time of a product's operations."""
_LEAST_WEIGHT = 1e-12
"""Products of smaller weights would be subnormal, which makes prediction slow."""
_STEEPEST = 5
"""Times the largest scaled target."""
RAMP_START = 0.3
"""The size of the ramps' starting weights, beside the other inputs'."""


@dataclass(frozen=True, eq=False)
class Run:
    fold: Fold
    scaling: TargetScaling
    seed: tuple[int, int]
    springs: list[Spring]
    """For the objective ``E / 2Σs`` on scaled targets; under a budget, for ``R``."""
    state: State
    budget: float | None = None
    held_biases: Floats | None = None
    """Hidden biases that training must leave as they are."""
    steps_done: int = 0


def random_network(
    spec: TrainingSpec, fold: Fold, constant: Floats, seed: tuple[int, int]
) -> Network:
    random, n_dense = np.random.default_rng(seed), fold.dense.shape[1]
    n_ramps, units = spec.shapes[0][0] - n_dense - fold.n_levels, spec.shapes[0][1]
    drawn = [(n_dense + n_ramps, units), *spec.shapes[1:]]
    coefs = [random.normal(size=shape) / np.sqrt(max(shape[0], 1)) for shape in drawn]
    # Units that bend at many places from the start, under an output near the best constant.
    first = coefs[0] * 2 * np.sqrt((n_dense + n_ramps) / max(n_dense, 1))
    # A level starts with no effect, which is also what one that never occurs should have.
    levels = np.zeros((fold.n_levels, units))
    coefs[0] = np.vstack([first[:n_dense], levels, RAMP_START * first[n_dense:]])
    coefs[-1] *= 0.3 if len(coefs) > 1 else 0
    biases = [random.normal(size=units) for _, units in spec.shapes[:-1]]
    return Network(coefs, [*biases, constant], spec.activation)


def initial_state(network: Network, is_constant: Floats) -> State:
    network = network.astype(np.float32)
    # No gradient would ever remove a weight from an input that is constant in training.
    network.coefs_[0][: len(is_constant)][is_constant] = 0
    vector = np.concatenate([*network.coefs_, *network.intercepts_], axis=None)
    zeros = np.zeros_like(vector)
    return State(vector, zeros, zeros, np.float32(0), np.float32(0))


def schedule(steps: int, rate: float) -> Floats:
    """For each step: the rate, and the gains of Adam's two averages."""
    t = np.arange(1, steps + 1)
    rates = rate * np.minimum(t / (_WARM_UP * steps), 1) * (1 - (t - 1) / steps)
    # These gains make the averages unbiased from the first step.
    gains = [(1 - beta) / (1 - beta ** np.minimum(t, 5000)) for beta in _BETAS]
    return np.stack([rates, *gains], axis=1).astype(np.float32)


def has_ramps(spec: TrainingSpec, fold: Fold) -> bool:
    return spec.shapes[0][0] > fold.dense.shape[1] + fold.n_levels


def _piece_springs(spec: TrainingSpec, run: Run) -> list[Spring]:
    """The springs of the layers past the first pieces become one, which leaves biases free."""
    count, n_biases = len(spec.piece_penalties()), sum(units for _, units in spec.shapes)
    layers: Any = list(zip(run.springs, spec.shapes, strict=True))[count - 1 :]
    on_biases = Spring(*(np.full(n_biases, value, np.float32) for value in (0, 1, 0)))
    if (held := run.held_biases) is not None:
        on_biases.factor[: len(held)], on_biases.rest[: len(held)] = RIGID, held  # type: ignore[index]

    def joined(field: int) -> Floats | None:
        if run.springs[-1][field] is None:
            return None
        parts = [np.broadcast_to(spring[field], shape) for spring, shape in layers]
        return np.concatenate([*parts, np.asarray(on_biases[field])], axis=None)

    return [*run.springs[: count - 1], Spring(*map(joined, range(3)))]


def _steepest(spec: TrainingSpec, run: Run) -> np.float32:
    """A log link's slope grows exponentially with an overshoot. A good fit stays far below this."""
    if (key := ("steepest", repr(run.scaling))) not in run.fold.cache:
        largest = spec.likelihood.scaled_targets(run.fold.targets.max(axis=0), run.scaling).max()
        run.fold.cache[key] = np.float32(_STEEPEST * max(largest, 1))
    return run.fold.cache[key]


def _settings(spec: TrainingSpec, run: Run) -> Settings:
    ramps, share = run.fold.features.ramps, l1_share(spec.penalty)
    parameters = spec.likelihood.scaled_parameters(run.scaling)
    return Settings(
        _piece_springs(spec, run),
        ramps.single_matrix if ramps and has_ramps(spec, run.fold) else None,
        {name: np.float32(value) for name, value in parameters.items()},
        _steepest(spec, run) if spec.likelihood.has_log_link else None,
        None if run.budget is None else np.float32(run.budget),
        None if share is None else np.float32(share),
    )


def train(
    spec: TrainingSpec, runs: Sequence[Run], plan: Floats, batch_size: int, on_gpu: bool
) -> list[Run]:
    """Take the steps in `plan`. More than one run are trained side by side."""
    scalings = {run.fold: run.scaling for run in runs}
    folds, is_stacked = list(scalings), len(runs) > 1
    n_weights = len(runs[0].state.parameters)
    n_dense = n_weights - spec.n_levels * spec.shapes[0][1]
    flops = 6 * batch_size * n_dense + _FLOPS_PER_UPDATE * n_weights
    length = int(np.clip(_FLOPS_PER_CALL / flops, 1, _ROWS_PER_CALL[is_stacked] // batch_size + 1))

    def stretches() -> Iterator[Stretch]:
        for start in range(0, max(len(plan), 1), length):
            stop_if_interrupted()
            count = min(length, len(plan) - start)
            batches = np.zeros((len(runs), length, batch_size), np.int32)
            for own, run in zip(batches, runs, strict=True):
                own[:count] = run.fold.batches(batch_size, run.seed, run.steps_done + start, count)
                own[:count] += folds.index(run.fold) * len(run.fold.dense)
            padded = np.zeros((length, plan.shape[1]), np.float32)
            padded[:count] = plan[start : start + count]
            yield Stretch(batches if is_stacked else batches[0], padded, np.int32(count))

    states = training.advance(
        spec,
        [run.state for run in runs],
        [_settings(spec, run) for run in runs],
        _placed(spec, scalings, batch_size, on_gpu),
        stretches(),
    )
    done = runs[0].steps_done + len(plan)
    return [replace(run, state=s, steps_done=done) for run, s in zip(runs, states, strict=True)]


def _placed(
    spec: TrainingSpec, scalings: dict[Fold, TargetScaling], batch_size: int, on_gpu: bool
) -> Data:
    def arrays(fold: Fold) -> tuple[Floats, ...]:
        targets = fold.padded(spec.likelihood.scaled_targets(fold.targets, scalings[fold]))
        return fold.dense, fold.levels, targets, fold.batch_weights(batch_size)

    first, *others = scalings
    if others:
        joined = map(np.concatenate, zip(*map(arrays, scalings), strict=True))
        return training.place(Data(*joined, spec.shared), on_gpu)  # type: ignore[call-arg]
    key = spec.key, repr(scalings[first]), batch_size, on_gpu
    if key not in first.cache:
        first.cache[key] = training.place(Data(*arrays(first), spec.shared), on_gpu)  # type: ignore[call-arg]
    return first.cache[key]


def finish(spec: TrainingSpec, run: Run, rate: float) -> Network:
    """The trained network, with the zeros that batch noise hid and within its budget."""
    network = spec.network(run.state.parameters).astype(np.float32)
    if spec.penalty.sparse and np.isfinite(network.coefs_[0]).all():
        strength = 1.0 if run.budget is None else float(run.state.mean_multiplier)
        layers = zip(
            run.springs,
            spec.layer_penalties(),
            network.coefs_,
            _full_gradients(spec, network, run),
            spec.network(run.state.squares).coefs_,
            strict=True,
        )
        for spring, penalty, weights, gradient, square in layers:
            # Zero the weights that one step on all rows would; leave the others.
            step = rate / (np.sqrt(penalty.pool(square)) + EPSILON)
            weights[spring.prox(penalty, weights - step * gradient, strength * step) == 0] = 0
    for weights in network.coefs_:
        tiny = (weights != 0) & (np.abs(weights) < _LEAST_WEIGHT)
        weights[tiny] = 0 if spec.penalty.sparse else np.copysign(_LEAST_WEIGHT, weights[tiny])
    if has_ramps(spec, run.fold):
        network = replace(network, ramps=run.fold.features.ramps)
    return network if run.budget is None else within_budget(spec, network, run.springs, run.budget)


def within_budget(
    spec: TrainingSpec, network: Network, springs: list[Spring], budget: float
) -> Network:
    penalties = spec.layer_penalties()
    while (value := total_value(springs, penalties, network.astype(float).coefs_)) > budget:
        share = np.float32(min(np.sqrt(budget / value), 1 - 1e-6))
        coefs = []
        for spring, weights in zip(springs, network.coefs_, strict=True):
            rest = 0 if spring.rest is None else spring.rest
            coefs.append(np.where(spring.factor > 0, rest + share * (weights - rest), weights))
        network = replace(network, coefs_=coefs)
    return network


def _full_gradients(spec: TrainingSpec, network: Network, run: Run) -> list[Floats]:
    fold, likelihood = run.fold, spec.likelihood.scaled(run.scaling)
    sums = [np.zeros_like(weights) for weights in network.coefs_]
    targets = spec.likelihood.scaled_targets(fold.targets, run.scaling).astype(np.float32)
    shares = (fold.weights / fold.weights.sum()).astype(np.float32)[:, None]
    for block in row_blocks(len(fold), max(fold.dense.shape[1], 128), least=fold.n_levels + 16):
        gradients, _ = network.gradients(
            fold.inputs(block, has_ramps(spec, fold)),
            lambda outputs, b=block: likelihood.slope(outputs, targets[b]) * shares[b],  # type: ignore[misc]
        )
        for running, gradient in zip(sums, gradients, strict=True):
            running += gradient
    return sums
