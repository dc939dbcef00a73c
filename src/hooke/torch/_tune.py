"""Choosing a module's weight decay, or a penalty's strength, by validation."""

import math
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

import joblib
import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor, nn, optim

from hooke._common import check_choice, check_count
from hooke._storage import PathLike
from hooke.network._plan import default_split_count
from hooke.penalties import Penalty
from hooke.search import SearchResult, Split, Workers, check_gamma, make_splits, search
from hooke.torch._data import Source, tensors_in
from hooke.torch._engines import Engine, train
from hooke.torch._recipe import Recipe, seeded
from hooke.torch._selection import Selection, as_groups, select
from hooke.torch._solver import STACK, ModuleSolver
from hooke.torch._springs import lay_out
from hooke.torch._steps import is_decoupled

_TRIAL_STEPS = 6
_WORKERS_REPAY, _FORKS_REPAY = 20.0, 1.5
"""Seconds of training below which starting worker processes costs more than it saves."""


@dataclass(frozen=True, eq=False, repr=False)
class Tuned:
    """The outcome of `tune`."""

    model: nn.Module
    """Refitted on all of the data, in evaluation mode."""
    search: SearchResult
    """Its ``gammas`` are the strengths. With ``maximize``, its errors are the metric negated."""
    weight_decay: float | None
    """For `param_groups`, when no penalty was given."""
    strength: float | None
    """For `regularize`, when one was."""
    engine: str
    """How the search ran: "loop", "graph", "stacked" or "stacked+graph"."""

    def __repr__(self) -> str:
        name = "weight_decay" if self.strength is None else "strength"
        return (
            f"Tuned({name}={self.search.gamma:.3g}, engine={self.engine!r}). {self.search.verdict}"
        )


def tune(
    make_module: Callable[[], nn.Module],
    data: Any,
    loss: Callable[[Any, Any], Tensor] | None = None,
    optimizer: Callable[[Any], optim.Optimizer] = optim.AdamW,
    epochs: int = 10,
    batch_size: int = 64,
    cv: Any = None,
    *,
    penalty: str | Penalty | None = None,
    strengths: Sequence[float] | str = "auto",
    rule: str = "min",
    validation: Any = None,
    groups: Any = None,
    collate_fn: Callable[[list[Any]], Any] | None = None,
    step: Callable[[nn.Module, Any], Any] | None = None,
    scheduler: Callable[[optim.Optimizer, int], Any] | None = None,
    metric: Callable[[Tensor, Tensor], Any] | None = None,
    maximize: bool = False,
    checkpoint: PathLike | None = None,
    device: str | torch.device = "auto",
    engine: str = "auto",
    random_state: int = 0,
    n_jobs: int | None = -1,
    verbose: bool = True,
    **selection: Unpack[Selection],
) -> Tuned:
    """Search the optimiser's ``weight_decay``, or with `penalty` its strength, then refit.

    docs/pytorch.md describes every argument.

    Parameters
    ----------
    make_module
        Returns a fresh module. Every run calls it under the same seed.
    data, validation
        ``(X, y)`` tensors or a Dataset. `validation` replaces `cv`, and is never trained on.
    loss, step
        ``loss(outputs, targets)`` is a mean. ``step(module, batch)`` returns
        ``(outputs, targets)``, or the loss itself.
    optimizer, scheduler
        ``optimizer(groups)``, and ``scheduler(optimizer, n_steps)``, which steps every batch.
    metric, maximize
        ``metric(outputs, targets)`` on all validation rows decides, in place of the loss.
    checkpoint
        A folder for finished runs' scores. The same call then resumes an interrupted search.
    """
    grid = check_gamma(strengths, rule, "strengths")
    for name, count in (("epochs", epochs), ("batch_size", batch_size)):
        check_count(name, count)
    check_count("random_state", random_state, least=0)
    check_choice("engine", engine, ("auto", "stacked", "graph", "loop"))
    if isinstance(make_module, nn.Module) or isinstance(optimizer, optim.Optimizer):
        raise ValueError("Every run starts afresh, so make_module and optimizer must be functions.")
    if validation is not None and cv is not None:
        raise ValueError("Give cv or validation, not both.")
    if maximize and metric is None:
        raise ValueError("maximize=True needs a metric; the loss is always minimised.")
    place = torch.device(
        ("cuda" if torch.cuda.is_available() else "cpu") if device == "auto" else device
    )
    if place.type != "cuda" and engine == "graph":
        raise ValueError("engine='graph' needs a CUDA device.")
    source = held_out = Source.of(data, collate_fn, place)
    if validation is None:
        splits = make_splits(source.rows(groups), 5 if cv is None else cv, random_state)
        splits = splits[: min(default_split_count(len(source)), 3)] if cv is None else splits
    else:
        held_out = Source.of(validation, collate_fn, place)
        splits = [Split(np.arange(len(source)), np.arange(len(held_out)))]
    recipe = Recipe(
        make_module, _shares_tensors(make_module, place), loss, step, optimizer, scheduler,
        penalty, selection, epochs, batch_size, place, random_state,
    )  # fmt: skip
    origin = _starting_strength(recipe, len(source))
    solver = ModuleSolver(
        recipe, Engine(False, False), source, held_out, splits, metric, maximize, origin
    )
    seconds, fingerprint = _try_out(solver, with_fingerprint=checkpoint is not None)
    solver = replace(solver, engine=_fastest_engine(solver, engine))
    if checkpoint is not None:
        Path(checkpoint).mkdir(parents=True, exist_ok=True)
        solver = replace(solver, records=Path(checkpoint).resolve() / fingerprint)
    after_fork = _one_thread if _can_fork(source, held_out) else None
    least = _FORKS_REPAY if after_fork else _WORKERS_REPAY
    is_serial = place.type != "cpu" or (n_jobs == -1 and seconds * (5 + len(splits)) < least)
    with Workers(
        n_jobs, "Tuning" if verbose else None, "processes", is_serial, after_fork
    ) as workers:
        result, _ = search(solver, [grid] if isinstance(grid, float) else grid, rule, workers)
        [model] = workers.map(_refit, solver, [result.gamma])
    decay, strength = (None, result.gamma) if penalty else (result.gamma, None)
    return Tuned(model, result, decay, strength, str(solver.engine))


def _can_fork(*sources: Source) -> bool:
    """Threads and devices do not survive a fork, and a Dataset's own code may rely on either."""
    is_alone = "jax" not in sys.modules and torch.accelerator.current_accelerator() is None
    return sys.platform == "linux" and is_alone and all(source.is_plain for source in sources)


def _one_thread() -> None:
    """OpenMP would wait for ever on the threads that it had before the fork."""
    torch.set_num_threads(1)
    threadpool_limits(1)


def _refit(solver: ModuleSolver, strength: float) -> nn.Module:
    engine, everything = Engine(False, solver.engine.is_graph), np.arange(len(solver.source))
    [(module, loss)] = train(solver.recipe, engine, solver.source, everything, [strength])
    if not math.isfinite(loss):
        raise ValueError("The refit diverged. Lower the learning rate.")
    return module


def _shares_tensors(make_module: Callable[[], nn.Module], device: torch.device) -> bool:
    with seeded(0, device):
        first, second = make_module(), make_module()
    if not isinstance(first, nn.Module):
        raise ValueError(f"make_module must return a module; got a {type(first).__name__}.")
    places = [
        {t.data_ptr() for t in (*m.parameters(), *m.buffers())} - {0} for m in (first, second)
    ]
    return bool(places[0] & places[1])


def _starting_strength(recipe: Recipe, n_rows: int) -> float:
    with seeded(recipe.seed, recipe.device):
        module = recipe.module()
    parts = select(module, **recipe.selection)
    lay_out(parts, recipe.penalty or "l2")  # it refuses a module with nothing to penalise
    optimizer = recipe.optimizer(module, as_groups(parts, 0.0))
    if "weight_decay" not in optimizer.defaults:
        raise ValueError(f"{type(optimizer).__name__} has no weight_decay to tune.")
    if not recipe.penalty and is_decoupled(optimizer, optimizer.defaults):
        # The decay at which the weights forget their start a few times in a run.
        guess = 3 * recipe.batch_size / (n_rows * recipe.epochs * float(optimizer.defaults["lr"]))
    else:
        guess = 5 / n_rows
    return float(10 ** round(math.log10(guess)))


def _try_out(solver: ModuleSolver, with_fingerprint: bool) -> tuple[float, str]:
    """A few steps, so that mistakes show at once: a run's seconds, and a name for this search."""
    recipe, (index, validation) = solver.recipe, solver.splits[0]
    times = []
    for steps in (1, 1, _TRIAL_STEPS):
        start = time.perf_counter()
        [(module, loss)] = train(
            recipe, solver.engine, solver.source, index, [solver.origin], steps
        )
        times.append(time.perf_counter() - start)
    seconds = (
        (times[2] - times[1]) / (_TRIAL_STEPS - 1) * recipe.epochs * len(index) / recipe.batch_size
    )
    if not with_fingerprint:
        return seconds, ""
    # Functions have no stable name, but what they compute does.
    outcome = f"{loss:.4g} {solver.score(module, validation, loss).validation:.4g}"
    contents = [
        [tensor.double().sum().item() for tensor in tensors_in(batch)]
        for source in dict.fromkeys([solver.source, solver.held_out])
        for batch in getattr(source.examples, "tensors", ())
    ]
    groups = as_groups(select(module, **recipe.selection), 1.0)
    settings = (
        repr(module),
        repr(recipe.optimizer(module, groups)),
        recipe.epochs,
        recipe.batch_size,
        recipe.seed,
    )
    penalty = getattr(recipe.penalty, "name", recipe.penalty)
    return seconds, joblib.hash((outcome, contents, settings, penalty, solver.splits))[:16]


def _fastest_engine(solver: ModuleSolver, asked: str) -> Engine:
    """The first that survives a few steps. `vmap` fails on LSTMs, a graph on ``.item()``."""
    on_gpu = solver.recipe.device.type == "cuda"
    candidates = {
        "auto": [Engine(True, True), Engine(False, True)] * on_gpu,
        "stacked": [Engine(True, on_gpu), *[Engine(False, True)] * on_gpu],
        "graph": [Engine(False, True)],
        "loop": [],
    }[asked]
    for engine in candidates:
        strengths = [solver.origin] * (STACK if engine.is_stacked else 1)
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("error", "There is a performance drop")
                next(
                    train(
                        solver.recipe,
                        engine,
                        solver.source,
                        solver.splits[0].train,
                        strengths,
                        _TRIAL_STEPS,
                    )
                )
        except (RuntimeError, AssertionError, ValueError, TypeError, UserWarning):
            continue  # the plain loop has just run, so the fault is the engine's
        return engine
    return solver.engine
