"""The compiled training loop: Adam, with the penalty applied by its proximal step."""

import threading
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hooke._common import Array
from hooke._strengths import Spring
from hooke.model._network import Inputs
from hooke.model._ramps import RampMatrix
from hooke.network._devices import device
from hooke.network._spec import EPSILON, State, TrainingSpec, total_value
from hooke.penalties import ElasticNet

_KEPT_PROGRAMS = 24
_MULTIPLIER_GAIN = 0.005
"""Of the running mean of a budget's multiplier."""
_CPU_OPTIONS: dict[str, Any] = {
    "xla_backend_optimization_level": 1,  # compiles faster, and runs no slower
    "xla_cpu_enable_fast_min_max": True,
    "xla_cpu_multi_thread_eigen": False,
    "xla_cpu_prefer_vector_width": 512,
    # Whole runs already fill the cores.
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
}


class Data(NamedTuple):
    dense: Array
    levels: Array
    targets: Array
    weights: Array
    """Scaled so that their sum over a batch estimates a mean over all rows."""
    shared: Array


class Settings(NamedTuple):
    """What differs between networks that train side by side."""

    springs: list[Spring]
    """One for each of the spec's `pieces`."""
    ramps: RampMatrix | None
    likelihood: dict[str, Array]
    """Its `scaled_parameters`."""
    steepest: Array | None
    """A bound on each row's slope, where one overshoot could otherwise stall Adam for long."""
    budget: Array | None
    l1_share: Array | None
    """Given for the elastic-net family, so that L1 and L2 need one compilation between them."""


class Stretch(NamedTuple):
    """The steps of one compiled call. The arrays have a fixed length, and `count` are used."""

    batches: Array
    """Row numbers, of shape (steps, batch), with a first axis of networks in a stack."""
    schedule: Array
    count: Array


def _joined(arrays: Sequence[Array]) -> Array:
    return jax.lax.concatenate([array.reshape(-1) for array in arrays], 0)


def _entry(array: Array, index: Array) -> Array:
    return jax.lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)


def _step(
    spec: TrainingSpec, data: Data, settings: Settings, stretch: Stretch, t: Array, state: State
) -> State:
    rate, mean_gain, square_gain = _entry(stretch.schedule, t)
    rows = _entry(stretch.batches, t)
    dense, levels, targets, weights = (
        array.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)
        if array.shape[1]
        else np.zeros((len(rows), 0), array.dtype)
        for array in data[:4]
    )
    # Ramps are made batch by batch: stored, they would take many times the table's memory.
    inputs = Inputs(dense, levels, spec.n_levels, settings.ramps and settings.ramps(dense))
    likelihood: Any = spec.likelihood
    likelihood, steepest = replace(likelihood, **settings.likelihood), settings.steepest

    def slope_of(outputs: Array) -> Array:
        slope = likelihood.slope(outputs, targets)
        return weights * (slope if steepest is None else slope.clip(-steepest, steepest))

    by_weights, by_biases = spec.network(state.parameters).gradients(inputs, slope_of)
    gradient = _joined(by_weights + by_biases)
    means = state.means + mean_gain * (gradient - state.means)
    squares = state.squares + square_gain * (gradient * gradient - state.squares)

    share, steps, moved = settings.l1_share, [], []
    penalties = spec.piece_penalties(data.shared) if share is None else [ElasticNet(share)]
    pieces = (spec.pieces(vector, len(penalties)) for vector in (state.parameters, means, squares))
    for penalty, w, mean, square in zip(penalties, *pieces, strict=True):
        # A group must share one step size in the gradient step too, or it settles off the minimum.
        steps.append(rate / (jnp.sqrt(penalty.pool(square)) + EPSILON))
        moved.append(w - steps[-1] * mean)

    def penalised(strength: Array) -> list[Array]:
        layers = zip(settings.springs, penalties, moved, steps, strict=True)
        return [spring.prox(penalty, w, strength * step) for spring, penalty, w, step in layers]

    if settings.budget is None:
        return State(_joined(penalised(1)), means, squares, *state[3:])

    def tighten(_: Array, multiplier: Array) -> Array:
        """A Newton step towards the strength whose proximal step lands on the budget."""
        value, slope = jax.jvp(
            lambda m: total_value(settings.springs, penalties, penalised(m)),
            (multiplier,),
            (jnp.ones_like(multiplier),),
        )
        guess = jnp.where(slope < 0, multiplier - (value - settings.budget) / slope, 0)
        return jnp.where(guess > multiplier / 4, guess, multiplier / 4)

    multiplier = jax.lax.fori_loop(0, 3, tighten, state.multiplier)
    average = state.mean_multiplier + _MULTIPLIER_GAIN * (multiplier - state.mean_multiplier)
    return State(_joined(penalised(multiplier)), means, squares, multiplier, average)


def _loop(
    spec: TrainingSpec, state: State, settings: Settings, data: Data, stretch: Stretch
) -> State:
    """JAX keeps a trace of its own functions for every shape, for good. So this calls none of
    them: not `fori_loop`, and no jitted form of jnp's."""

    def step(carry: tuple[Array, State]) -> tuple[Array, State]:
        with jax.disable_jit():
            return carry[0] + 1, _step(spec, data, settings, stretch, *carry)

    def goes_on(carry: tuple[Array, State]) -> Array:
        return jax.lax.lt(carry[0], stretch.count)

    return jax.lax.while_loop(goes_on, step, (np.int32(0), state))[1]


_programs: OrderedDict[object, list[Any]] = OrderedDict()
_programs_lock = threading.Lock()


def _compiled(spec: TrainingSpec, is_stacked: bool, place: Any, arguments: tuple[Any, ...]) -> Any:
    """Compile once however many threads ask, and forget old programs so that memory is bounded."""
    leaves, structure = jax.tree.flatten(arguments)
    key = spec.key, is_stacked, place, structure, tuple(np.shape(leaf) for leaf in leaves)
    with _programs_lock:
        entry = _programs.setdefault(key, [threading.Lock(), None])
        _programs.move_to_end(key)
        if len(_programs) > _KEPT_PROGRAMS:
            _programs.popitem(last=False)
    with entry[0]:
        if entry[1] is None:
            loop: Any = partial(_loop, spec)
            if is_stacked:
                loop = jax.vmap(loop, in_axes=(0, 0, None, Stretch(0, None, None)))
            # A GPU would round to fewer bits. A CPU never does, and asking it picks slow kernels.
            is_cpu = place.platform == "cpu"
            with jax.default_matmul_precision("default" if is_cpu else "float32"):
                lowered = jax.jit(loop).lower(*arguments)
            entry[1] = lowered.compile(_CPU_OPTIONS if is_cpu else None)
    return entry[1]


def forget_programs() -> None:
    """Make the next fit compile afresh, as in a new process."""
    with _programs_lock:
        _programs.clear()


def advance(
    spec: TrainingSpec,
    states: Sequence[State],
    settings: Sequence[Settings],
    data: Data,
    stretches: Iterable[Stretch],
) -> list[State]:
    """Take the steps, one compiled call a stretch. Several networks are stacked under `vmap`."""
    pairs, is_stacked = list(zip(states, settings, strict=True)), len(states) > 1
    [place] = data.targets.devices()
    state, own = pairs[0]
    if is_stacked:
        state, own = jax.device_put(jax.tree.map(lambda *parts: np.stack(parts), *pairs), place)
    program = None
    for stretch in stretches:
        program = program or _compiled(spec, is_stacked, place, (state, own, data, stretch))
        # Waiting only here lets the next batches be drawn while a call runs.
        state = program(jax.block_until_ready(state), own, data, stretch)
    result = State(*map(np.asarray, state))
    return [State(*parts) for parts in zip(*result, strict=True)] if is_stacked else [result]


def place(data: Data, on_gpu: bool) -> Data:
    return jax.device_put(data, device(on_gpu))
