"""One network's training run: where it starts, how it proceeds, how it ends."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hooke._common import Floats
from hooke.network import training
from hooke.network.folds import Fold
from hooke.network.forward import Network
from hooke.network.springs import Spring, layer_penalties, total_value
from hooke.network.training import Data, Member, Program, State
from hooke.search import stop_if_interrupted

T = dict(b1=0.9, b2=0.97, warm=0.05, ramp=0.0, init=1.0, bias=0.0, decay="cos", first=1.0)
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

    def network(self, activation: str) -> Network:
        n_layers = len(self.springs)
        return Network(
            self.state.parameters[:n_layers], self.state.parameters[n_layers:], activation
        )


def random_network(
    shapes: Sequence[tuple[int, int]], activation: str, constant: Floats, seed: tuple[int, int]
) -> Network:
    random = np.random.default_rng(seed)
    coefs = [T["init"] * random.normal(size=shape) / np.sqrt(shape[0]) for shape in shapes]
    coefs[0] *= T["first"]
    coefs[-1] *= 0.3 if len(shapes) > 1 else 0
    biases = [T["bias"] * random.normal(size=units) for _, units in shapes[:-1]]
    return Network(coefs, [*biases, constant], activation)


def initial_state(network: Network, fold: Fold) -> State:
    network = network.astype(np.float32)
    # No gradient would ever remove a weight from an input that is constant in training.
    network.coefs_[0][np.isinf(fold.units.inputs.scale)] = 0
    parameters = [*network.coefs_, *network.intercepts_]
    zeros = [np.zeros_like(array) for array in parameters]
    return State(parameters, zeros, zeros, np.float32(0), np.float32(0))


def schedule(steps: int, rate: float) -> Floats:
    """For each step: the rate, the gains of Adam's two averages, and the share of the penalty."""
    t = np.arange(1, steps + 1)
    warm_up = np.minimum(t / max(T["warm"] * steps, 1), 1)
    decay = (
        (1 + np.cos(np.pi * (t - 1) / steps)) / 2 if T["decay"] == "cos" else 1 - (t - 1) / steps
    )
    # These gains make the averages unbiased from the first step.
    gains = [(1 - beta) / (1 - beta ** np.minimum(t, 5000)) for beta in (T["b1"], T["b2"])]
    ramp = np.minimum(t / max(T["ramp"] * steps, 1), 1)
    return np.stack([rate * warm_up * decay, *gains, ramp], axis=1).astype(np.float32)


def train(
    program: Program,
    runs: Sequence[Run],
    plan: Floats,
    batch_size: int,
    shared: Floats,
    on_gpu: bool,
) -> list[Run]:
    """Take the steps in `plan`. More than one run are trained side by side."""
    folds = list(dict.fromkeys(run.fold for run in runs))
    data = _place(folds, batch_size, shared, on_gpu)
    n_weights = sum(array.size for array in runs[0].state.parameters)
    length = int(
        np.clip(
            _FLOPS_PER_CALL / (n_weights * (6 * batch_size + 200)), 1, (1 << 19) // batch_size + 1
        )
    )
    states = [run.state for run in runs]
    for start in range(0, len(plan), length):
        stop_if_interrupted()
        count = min(length, len(plan) - start)
        members = []
        for run in runs:
            batches = np.zeros((length, batch_size), np.int32)
            run.fold.deal(batches, count, np.random.default_rng([*run.seed, start, len(plan)]))
            batches[:count] += folds.index(run.fold) * len(run.fold.inputs)
            budget = None if run.budget is None else np.float32(run.budget)
            members.append(Member(run.springs, batches, budget))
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


def finish(program: Program, run: Run, rate: float, shared: Floats) -> Network:
    """The trained network, with the zeros that batch noise hid and within its budget."""
    network = run.network(program.activation).astype(np.float32)
    penalties = layer_penalties(program.penalty, len(run.springs), shared)
    if program.penalty.sparse and np.isfinite(network.coefs_[0]).all():
        strength = 1.0 if run.budget is None else float(run.state.mean_multiplier)
        gradients = _full_gradients(program, network, run.fold)
        layers = zip(
            run.springs, penalties, network.coefs_, gradients, run.state.squares, strict=False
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
    program: Program, network: Network, springs: list[Spring], budget: float, shared: Floats
) -> Network:
    penalties = layer_penalties(program.penalty, len(springs), shared)
    while (value := total_value(springs, penalties, network.coefs_)) > budget:
        share = np.float32(min(np.sqrt(budget / value), 1 - 1e-6))
        coefs = []
        for spring, weights in zip(springs, network.coefs_, strict=True):
            rest = 0 if spring.rest is None else spring.rest
            coefs.append(np.where(spring.factor > 0, rest + share * (weights - rest), weights))
        network = replace(network, coefs_=coefs)
    return network


def _full_gradients(program: Program, network: Network, fold: Fold) -> list[Floats]:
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
