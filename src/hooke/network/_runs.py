"""One network's training run: where it starts, how it proceeds, how it ends."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hooke._common import Floats
from hooke.network import _training as training
from hooke.network._folds import Fold
from hooke.network._forward import Network
from hooke.network._springs import Spring, layer_penalties, total_value
from hooke.network._training import Data, Member, State, TrainingSpec
from hooke.penalties import l1_share
from hooke.search import stop_if_interrupted

_BETAS = 0.94, 0.98
_WARM_UP = 0.1
_FLOPS_PER_CALL = 1.2e10
"""Python cannot interrupt a compiled call, so a run that is longer than this is cut up."""


@dataclass(frozen=True, eq=False)
class Run:
    fold: Fold
    seed: tuple[int, int]
    springs: list[Spring]
    """For the objective ``E / 2Σs`` on standardised targets; under a budget, for ``R``."""
    state: State
    budget: float | None = None


def random_network(
    shapes: Sequence[tuple[int, int]], activation: str, constant: Floats, seed: tuple[int, int]
) -> Network:
    random = np.random.default_rng(seed)
    coefs = [random.normal(size=shape) / np.sqrt(shape[0]) for shape in shapes]
    # Units that bend at many places from the start, under an output near the best constant.
    coefs[0] *= 2
    coefs[-1] *= 0.3 if len(shapes) > 1 else 0
    biases = [random.normal(size=units) for _, units in shapes[:-1]]
    return Network(coefs, [*biases, constant], activation)


def initial_state(network: Network, fold: Fold) -> State:
    network = network.astype(np.float32)
    # No gradient would ever remove a weight from an input that is constant in training.
    network.coefs_[0][np.isinf(fold.units.inputs.scale)] = 0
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


def _by_piece(program: TrainingSpec, run: Run, count: int) -> list[Spring]:
    """The springs of the layers past the first pieces become one, which leaves biases free."""
    size = len(program.pieces(run.state.parameters, count)[-1])

    def joined(field: int, on_biases: float) -> Floats | None:
        pairs: Any = list(zip(run.springs, program.shapes, strict=True))[count - 1 :]
        if run.springs[-1][field] is None:
            return None
        parts = [np.broadcast_to(spring[field], shape) for spring, shape in pairs]
        filler = np.full(size - sum(part.size for part in parts), on_biases, np.float32)
        return np.concatenate([*parts, filler], axis=None)

    return [*run.springs[: count - 1], Spring(joined(0, 0), joined(1, 1), joined(2, 0))]


def train(
    program: TrainingSpec,
    runs: Sequence[Run],
    plan: Floats,
    batch_size: int,
    shared: Floats,
    on_gpu: bool,
) -> list[Run]:
    """Take the steps in `plan`. More than one run are trained side by side."""
    folds = list(dict.fromkeys(run.fold for run in runs))
    data = _place(folds, batch_size, shared, on_gpu)
    n_weights, n_pieces = len(runs[0].state.parameters), len(program.penalties(shared))
    springs = [_by_piece(program, run, n_pieces) for run in runs]
    affordable = _FLOPS_PER_CALL / (n_weights * (6 * batch_size + 200))
    length = int(np.clip(affordable, 1, (1 << 18) // batch_size + 1))
    share = None if (ratio := l1_share(program.penalty)) is None else np.float32(ratio)
    states = [run.state for run in runs]
    for start in range(0, len(plan), length):
        stop_if_interrupted()
        count = min(length, len(plan) - start)
        members = []
        for run, own in zip(runs, springs, strict=True):
            batches = run.fold.deal((length, batch_size), count, (*run.seed, start, len(plan)))
            if len(folds) > 1:
                batches = batches + np.int32(folds.index(run.fold) * len(run.fold.inputs))
            budget = None if run.budget is None else np.float32(run.budget)
            members.append(Member(own, batches, budget, share))
        padded = np.zeros((length, plan.shape[1]), np.float32)
        padded[:count] = plan[start : start + count]
        states = training.advance(program, states, members, data, padded, count)
    return [replace(run, state=state) for run, state in zip(runs, states, strict=True)]


def _place(folds: list[Fold], batch_size: int, shared: Floats, on_gpu: bool) -> Data:
    key = tuple(map(id, folds)), batch_size, on_gpu
    if len(folds) > 1 or key not in folds[0].placed:
        parts = [(fold.inputs, fold.targets, fold.batch_weights(batch_size)) for fold in folds]
        arrays = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
        data = training.place(Data(*arrays, shared), on_gpu)  # type: ignore[call-arg]
        if len(folds) > 1:
            return data
        folds[0].placed[key] = data
    return folds[0].placed[key]


def finish(program: TrainingSpec, run: Run, rate: float, shared: Floats) -> Network:
    """The trained network, with the zeros that batch noise hid and within its budget."""
    network = program.network(run.state.parameters).astype(np.float32)
    penalties = layer_penalties(program.penalty, len(run.springs), shared)
    if program.penalty.sparse and np.isfinite(network.coefs_[0]).all():
        strength = 1.0 if run.budget is None else float(run.state.mean_multiplier)
        gradients = _full_gradients(program, network, run.fold)
        layers = zip(
            run.springs,
            penalties,
            network.coefs_,
            gradients,
            program.network(run.state.squares).coefs_,
            strict=True,
        )
        for spring, penalty, weights, gradient, square in layers:
            # Zero the weights that one step on all rows would; leave the others.
            step = rate / (np.sqrt(penalty.pool(square)) + training.EPSILON)
            weights[spring.prox(penalty, weights - step * gradient, strength * step) == 0] = 0
    for weights in network.coefs_:
        # Products of such weights would be subnormal, which makes prediction slow.
        tiny = (weights != 0) & (np.abs(weights) < 1e-12)
        weights[tiny] = 0 if program.penalty.sparse else np.copysign(1e-12, weights[tiny])
    return (
        network
        if run.budget is None
        else within_budget(program, network, run.springs, run.budget, shared)
    )


def within_budget(
    program: TrainingSpec, network: Network, springs: list[Spring], budget: float, shared: Floats
) -> Network:
    penalties = layer_penalties(program.penalty, len(springs), shared)
    while (value := total_value(springs, penalties, network.astype(float).coefs_)) > budget:
        share = np.float32(min(np.sqrt(budget / value), 1 - 1e-6))
        coefs = []
        for spring, weights in zip(springs, network.coefs_, strict=True):
            rest = 0 if spring.rest is None else spring.rest
            coefs.append(np.where(spring.factor > 0, rest + share * (weights - rest), weights))
        network = replace(network, coefs_=coefs)
    return network


def _full_gradients(program: TrainingSpec, network: Network, fold: Fold) -> list[Floats]:
    sums = [np.zeros_like(weights) for weights in network.coefs_]
    total = fold.weights.sum()
    for inputs, targets, weights in fold.blocks():
        shares = (weights / total).astype(np.float32)[:, None]
        gradients, _ = network.gradients(
            inputs,
            lambda out, t=targets, s=shares: program.loss.residuals(out, t) * s,  # type: ignore[misc]
        )
        for running, gradient in zip(sums, gradients, strict=True):
            running += gradient
    return sums
