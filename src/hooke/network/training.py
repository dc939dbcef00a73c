"""The compiled training loop: Adam, with the penalty applied by its proximal step."""

import threading
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hooke._common import Array
from hooke.network.forward import Network
from hooke.network.springs import Spring, layer_penalties, total_value
from hooke.objective import Loss
from hooke.penalties import Penalty

EPSILON = 1e-8
_KEPT_PROGRAMS = 24
_CPU_OPTIONS = {
    "xla_cpu_enable_fast_min_max": True,
    "xla_cpu_multi_thread_eigen": False,
}


class State(NamedTuple):
    """Weights then biases, Adam's two moments of each, and a budget's multiplier."""

    parameters: list[Array]
    means: list[Array]
    squares: list[Array]
    multiplier: Array
    mean_multiplier: Array


class Data(NamedTuple):
    inputs: Array
    targets: Array
    weights: Array
    """Scaled so that their sum over a batch estimates a mean over all rows."""
    shared: Array


class Member(NamedTuple):
    """What differs between networks that train side by side."""

    springs: list[Spring]
    batches: Array
    """Row numbers, of shape (steps, batch)."""
    budget: Array | None


@dataclass(frozen=True)
class Program:
    """What is fixed when the loop is compiled. Strength, rate and step count are not."""

    loss: Loss
    activation: str
    penalty: Penalty

    def __hash__(self) -> int:
        return hash((self.loss, self.activation, type(self.penalty)))


def _step(
    program: Program, data: Data, member: Member, schedule: Array, t: Array, state: State
) -> State:
    rate, mean_gain, square_gain, ramp = (_entry(schedule, t)[k] for k in range(4))
    rows = _entry(member.batches, t)
    inputs, targets, weights = (
        array.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)
        for array in data[:3]
    )
    n_layers = len(member.springs)
    network = Network(state.parameters[:n_layers], state.parameters[n_layers:], program.activation)
    by_weights, by_biases = network.gradients(
        inputs, lambda outputs: program.loss.residuals(outputs, targets) * weights
    )
    gradients = by_weights + by_biases
    means = [m + mean_gain * (g - m) for m, g in zip(state.means, gradients, strict=True)]
    squares = [v + square_gain * (g * g - v) for v, g in zip(state.squares, gradients, strict=True)]

    penalties = layer_penalties(program.penalty, n_layers, data.shared)
    # A group must share one step size in the gradient step too, or it settles off the minimum.
    pooled = [p.pool(v) for p, v in zip(penalties, squares, strict=False)] + squares[n_layers:]
    steps = [rate / (jnp.sqrt(v) + EPSILON) for v in pooled]
    moved = [w - step * m for w, step, m in zip(state.parameters, steps, means, strict=True)]

    def penalised(strength: Array) -> list[Array]:
        layers = zip(member.springs, penalties, moved, steps, strict=False)
        return [spring.prox(penalty, w, strength * step) for spring, penalty, w, step in layers]

    if member.budget is None:
        return State(penalised(ramp) + moved[n_layers:], means, squares, *state[3:])

    def tighten(_: Array, multiplier: Array) -> Array:
        """A Newton step towards the strength whose proximal step lands on the budget."""
        value, slope = jax.jvp(
            lambda m: total_value(member.springs, penalties, penalised(m)),
            (multiplier,),
            (jnp.ones_like(multiplier),),
        )
        guess = jnp.where(slope < 0, multiplier - (value - member.budget) / slope, 0)
        return jnp.where(guess > multiplier / 4, guess, multiplier / 4)

    multiplier = jax.lax.fori_loop(0, 3, tighten, state.multiplier)
    average = state.mean_multiplier + 0.005 * (multiplier - state.mean_multiplier)
    return State(penalised(multiplier) + moved[n_layers:], means, squares, multiplier, average)


def _entry(array: Array, index: Array) -> Array:
    return jax.lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)


def _loop(
    program: Program, state: State, member: Member, data: Data, schedule: Array, count: Array
) -> State:
    return jax.lax.fori_loop(0, count, partial(_step, program, data, member, schedule), state)


_programs: OrderedDict[object, list[Any]] = OrderedDict()
_programs_lock = threading.Lock()


def _compiled(program: Program, is_stacked: bool, device: Any, arguments: tuple[Any, ...]) -> Any:
    """Compile once however many threads ask, and forget old programs so that memory is bounded."""
    leaves, structure = jax.tree.flatten(arguments)
    shapes = tuple(np.shape(leaf) for leaf in leaves)
    key = program, repr(program.penalty), is_stacked, device, structure, shapes
    with _programs_lock:
        entry = _programs.setdefault(key, [threading.Lock(), None])
        _programs.move_to_end(key)
        if len(_programs) > _KEPT_PROGRAMS:
            _programs.popitem(last=False)
    with entry[0]:
        if entry[1] is None:
            loop: Any = partial(_loop, program)
            if is_stacked:
                loop = jax.vmap(loop, in_axes=(0, 0, None, None, None))
            with jax.default_matmul_precision("float32"):
                lowered = jax.jit(loop).lower(*arguments)
            entry[1] = lowered.compile(_CPU_OPTIONS if device.platform == "cpu" else None)
    return entry[1]


def advance(
    program: Program,
    states: Sequence[State],
    members: Sequence[Member],
    data: Data,
    schedule: Array,
    count: int,
) -> list[State]:
    """Take `count` steps in one compiled call. Several networks are stacked under `vmap`."""
    is_stacked = len(states) > 1
    pairs = list(zip(states, members, strict=True))
    both = jax.tree.map(lambda *parts: np.stack(parts), *pairs) if is_stacked else pairs[0]
    arguments = (*both, data, schedule, np.int32(count))
    [device] = data.inputs.devices()
    result = jax.tree.map(np.asarray, _compiled(program, is_stacked, device, arguments)(*arguments))
    if not is_stacked:
        return [result]
    return [jax.tree.map(lambda leaf, k=k: leaf[k], result) for k in range(len(states))]


def place(data: Data, on_gpu: bool) -> Data:
    return jax.device_put(data, jax.devices("gpu" if on_gpu else "cpu")[0])


def gpu_memory() -> int:
    """The bytes that JAX may use on its first GPU, or 0 if it has none."""
    if jax.default_backend() != "gpu":
        return 0
    return int((jax.devices()[0].memory_stats() or {}).get("bytes_limit", 1 << 31))
