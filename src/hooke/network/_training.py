"""The compiled training loop: Adam, with the penalty applied by its proximal step."""

import math
import threading
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hooke._common import Array
from hooke._likelihoods import Loss
from hooke.network._forward import Network
from hooke.network._springs import Spring, layer_penalties, total_value
from hooke.penalties import L2, ElasticNet, Penalty, l1_share

EPSILON = 1e-8
_KEPT_PROGRAMS = 24
_CPU_OPTIONS: dict[str, Any] = {
    "xla_cpu_enable_fast_min_max": True,
    "xla_cpu_multi_thread_eigen": False,
    "xla_cpu_prefer_vector_width": 512,
    # Whole runs already fill the cores.
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
}


class State(NamedTuple):
    """All weights then all biases in one vector, Adam's two moments, and a budget's multiplier.

    One vector means one kernel where each layer would need its own, and compiling the kernels is
    most of the time that a small table takes.
    """

    parameters: Array
    means: Array
    squares: Array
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
    """One for each of the program's `pieces`."""
    batches: Array
    """Row numbers, of shape (steps, batch)."""
    budget: Array | None
    l1_share: Array | None
    """Given for the elastic-net family, so that L1 and L2 need one compilation between them."""


@dataclass(frozen=True)
class TrainingSpec:
    """What is fixed when the loop is compiled. Strength, rate and step count are not."""

    loss: Loss
    activation: str
    penalty: Penalty
    shapes: tuple[tuple[int, int], ...]

    def __hash__(self) -> int:
        return hash((self.loss, self.activation, type(self.penalty), self.shapes))

    def network(self, vector: Array) -> Network:
        arrays = _cut(vector, [*self.shapes, *((units,) for _, units in self.shapes)])
        return Network(arrays[: len(self.shapes)], arrays[len(self.shapes) : -1], self.activation)

    def penalties(self, shared: Array) -> list[Penalty]:
        """For each layer that its penalty needs to see as a matrix, then one for all the rest."""
        layers = layer_penalties(self.penalty, len(self.shapes), shared)
        rest = layers[-1] if l1_share(layers[-1]) is not None else L2()
        while layers and layers[-1] == rest:
            layers.pop()
        return [*layers, rest]

    def pieces(self, vector: Array, count: int) -> list[Array]:
        """The vector cut up for so many `penalties`."""
        return _cut(vector, self.shapes[: count - 1])


def _cut(vector: Array, shapes: Sequence[tuple[int, ...]]) -> list[Array]:
    """An array of each shape, then what is left."""
    ends = list(accumulate(map(math.prod, shapes), initial=0))
    arrays = [
        vector[a:b].reshape(shape) for a, b, shape in zip(ends, ends[1:], shapes, strict=False)
    ]
    return [*arrays, vector[ends[-1] :]]


def _joined(arrays: Sequence[Array]) -> Array:
    return jax.lax.concatenate([array.reshape(-1) for array in arrays], 0)


def _step(
    program: TrainingSpec, data: Data, member: Member, schedule: Array, t: Array, state: State
) -> State:
    rate, mean_gain, square_gain = _entry(schedule, t)
    rows = _entry(member.batches, t)
    inputs, targets, weights = (
        array.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)
        for array in data[:3]
    )
    by_weights, by_biases = program.network(state.parameters).gradients(
        inputs, lambda outputs: program.loss.residuals(outputs, targets) * weights
    )
    gradient = _joined(by_weights + by_biases)
    means = state.means + mean_gain * (gradient - state.means)
    squares = state.squares + square_gain * (gradient * gradient - state.squares)

    share, steps, moved = member.l1_share, [], []
    penalties = program.penalties(data.shared) if share is None else [ElasticNet(share)]
    pieces = (
        program.pieces(vector, len(penalties)) for vector in (state.parameters, means, squares)
    )
    for penalty, w, mean, square in zip(penalties, *pieces, strict=True):
        # A group must share one step size in the gradient step too, or it settles off the minimum.
        steps.append(rate / (jnp.sqrt(penalty.pool(square)) + EPSILON))
        moved.append(w - steps[-1] * mean)

    def penalised(strength: Array) -> list[Array]:
        layers = zip(member.springs, penalties, moved, steps, strict=True)
        return [spring.prox(penalty, w, strength * step) for spring, penalty, w, step in layers]

    if member.budget is None:
        return State(_joined(penalised(1)), means, squares, *state[3:])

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
    return State(_joined(penalised(multiplier)), means, squares, multiplier, average)


def _entry(array: Array, index: Array) -> Array:
    return jax.lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)


def _loop(
    program: TrainingSpec, state: State, member: Member, data: Data, schedule: Array, count: Array
) -> State:
    return jax.lax.fori_loop(0, count, partial(_step, program, data, member, schedule), state)


_programs: OrderedDict[object, list[Any]] = OrderedDict()
_programs_lock = threading.Lock()


def _compiled(
    program: TrainingSpec, is_stacked: bool, device: Any, arguments: tuple[Any, ...]
) -> Any:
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


def forget_programs() -> None:
    """Make the next fit compile afresh, as in a new process."""
    with _programs_lock:
        _programs.clear()


def advance(
    program: TrainingSpec,
    states: Sequence[State],
    members: Sequence[Member],
    data: Data,
    schedule: Array,
    count: int,
) -> list[State]:
    """Take `count` steps in one compiled call. Several networks are stacked under `vmap`."""
    is_stacked = len(states) > 1
    if members[0].l1_share is not None:
        program = replace(program, penalty=L2())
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
