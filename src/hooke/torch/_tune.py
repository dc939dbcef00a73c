"""Choosing a module's weight decay, or a penalty's strength, by validation."""

import math
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Unpack

import torch
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits
from torch import Tensor, nn, optim
from torch.utils.data import DataLoader

from hooke._common import check_choice, check_count
from hooke._storage import PathLike
from hooke.penalties import Penalty
from hooke.search import (
    SearchResult,
    Split,
    check_gamma,
    default_split_count,
    make_splits,
    search,
)
from hooke.torch import _graphs
from hooke.torch._data import Collate, Data, Source
from hooke.torch._engines import LOOP, STACK, Engine, EngineFailed, train
from hooke.torch._recipe import Recipe, seeded
from hooke.torch._records import Records, search_name
from hooke.torch._refine import RememberingWorkers, search_and_refit
from hooke.torch._selection import Selection, as_groups, select
from hooke.torch._solver import ModuleSolver
from hooke.torch._springs import PenaltyName, lay_out
from hooke.torch._steps import is_decoupled
from hooke.torch._trials import EngineName, Trial, ranked_engines
from hooke.torch._validation import Metric, Validator

if TYPE_CHECKING:
    from sklearn.model_selection import BaseCrossValidator

_FOLDS, _MOST_DEFAULT_SPLITS = 5, 3
_USUAL_RUNS = 6
"""How many strengths an automatic search tends to try, when it trains them one by one."""
_WORKERS_REPAY, _FORKS_REPAY = 20.0, 1.5
"""Seconds of training below which starting worker processes costs more than it saves."""
_TIMESCALES = 3
"""The first decoupled decay tried lets the weights forget their start so many times in a run."""
_FIRST_GAMMA = 5
"""Any other first strength is this over the number of rows."""


@dataclass(frozen=True, eq=False, repr=False)
class Tuned:
    """The outcome of `tune`.

    Attributes
    ----------
    model : torch.nn.Module
        Refitted on all of the data, in evaluation mode.
    search : SearchResult
        Its ``gammas`` are the strengths. With ``maximize``, its errors are the metric negated.
    weight_decay : float or None
        The number for `param_groups`, when no penalty was given.
    strength : float or None
        The number for `regularize`, when a penalty was given.
    engine : {"loop", "graph", "stacked", "stacked+graph"}
        How the search ran.

    Examples
    --------
    >>> X, y = torch.eye(20), torch.arange(20.0)
    >>> tuned = tune(lambda: nn.Linear(20, 1), (X, y), nn.MSELoss(), epochs=1, strengths=0.1)
    >>> tuned.weight_decay, tuned.model(X.to(tuned.model.weight.device)).shape
    (0.1, torch.Size([20, 1]))
    """

    model: nn.Module
    search: SearchResult
    weight_decay: float | None
    strength: float | None
    engine: str

    def __repr__(self) -> str:
        name = "weight_decay" if self.strength is None else "strength"
        return (
            f"Tuned({name}={self.search.gamma:.3g}, engine={self.engine!r}). {self.search.verdict}"
        )


def tune(
    make_module: Callable[[], nn.Module],
    data: Data,
    loss: Callable[[Any, Any], Tensor] | None = None,
    optimizer: Callable[[list[dict[str, Any]]], optim.Optimizer] = optim.AdamW,
    epochs: int = 10,
    batch_size: int | None = None,
    cv: "int | BaseCrossValidator | Iterable[tuple[ArrayLike, ArrayLike]] | None" = None,
    *,
    penalty: PenaltyName | Penalty | None = None,
    strengths: Sequence[float] | float | Literal["auto"] = "auto",
    rule: Literal["min", "1se"] = "min",
    validation: Data | None = None,
    groups: ArrayLike | None = None,
    collate_fn: Collate | None = None,
    step: Callable[[nn.Module, Any], Tensor | tuple[Any, Any]] | None = None,
    scheduler: Callable[[optim.Optimizer, int], optim.lr_scheduler.LRScheduler] | None = None,
    metric: Metric | None = None,
    maximize: bool = False,
    checkpoint: PathLike | None = None,
    device: str | torch.device = "auto",
    engine: EngineName = "auto",
    random_state: int = 0,
    n_jobs: int | None = -1,
    verbose: bool = True,
    **selection: Unpack[Selection],
) -> Tuned:
    """Search the optimiser's ``weight_decay``, or with `penalty` its strength, then refit.

    Parameters
    ----------
    make_module : callable
        Returns a fresh module. Every run calls it under the same seed.
    data : tuple of tensors, Dataset or DataLoader
        The rows to train and validate on. A DataLoader's batch size, collate function, sampler
        and workers are kept.
    loss : callable, optional
        ``loss(outputs, targets)``. The validation error is its value over all validation rows.
    optimizer : callable, default=torch.optim.AdamW
        ``optimizer(groups)`` makes an optimiser from parameter groups.
    epochs : int, default=10
        Passes over the training rows in each run.
    batch_size : int, optional
        By default the DataLoader's, or else 64.
    cv : int, splitter or list of (train, validation) indices, optional
        By default up to three of five folds, and fewer for more rows.
    penalty : {"l2", "l1", "elasticnet", "inputs", "units", "filters"} or Penalty, optional
        A penalty as for `regularize`, to tune in place of the optimiser's own decay.
    strengths : "auto" or list of float, default="auto"
        ``"auto"`` finds the range, includes zero, and refines between the points that it tried.
    rule : {"min", "1se"}, default="min"
        Choose the lowest error, or the strongest penalty within one standard error of it.
    validation : tuple of tensors, Dataset or DataLoader, optional
        Rows to validate on, in place of `cv`. They are never trained on.
    groups : array-like of shape (n_samples,), optional
        Rows of one group stay on the same side of every split.
    collate_fn : callable, optional
        Makes a batch from a list of a Dataset's examples.
    step : callable, optional
        ``step(module, batch)`` returns ``(outputs, targets)``, or the loss itself. It is needed
        for batches that are not ``(inputs, targets)``.
    scheduler : callable, optional
        ``scheduler(optimizer, n_steps)`` makes a scheduler, which steps after every batch.
    metric : callable, optional
        ``metric(outputs, targets)`` over all validation rows decides, in place of the loss.
    maximize : bool, default=False
        Whether a higher `metric` is better.
    checkpoint : path, optional
        A folder for finished runs' scores. The same call then resumes an interrupted search.
    device : str or torch.device, default="auto"
        By default a CUDA device if there is one, or else the CPU.
    engine : {"auto", "stacked", "graph", "loop"}, default="auto"
        How to train. An engine that does not match the plain loop gives way to one that does.
    random_state : int, default=0
        The seed of the splits and of every run.
    n_jobs : int, default=-1
        Worker processes on a CPU. -1 uses every core once the runs are long enough to gain.
    verbose : bool, default=True
        Whether to show a progress bar.
    **selection
        ``embeddings``, ``include``, ``exclude`` and ``layer_factors``, as for `param_groups`.

    Returns
    -------
    Tuned
        The refitted model, the chosen strength and the validation curve.

    Examples
    --------
    >>> X = torch.linspace(-1, 1, 100)[:, None]
    >>> tuned = tune(
    ...     lambda: nn.Linear(1, 1),
    ...     (X, 3 * X),
    ...     nn.MSELoss(),
    ...     lambda groups: optim.SGD(groups, lr=0.3),
    ...     strengths=[0, 0.1, 1],
    ... )
    >>> tuned.weight_decay  # these targets have no noise to guard against
    0.0
    """
    grid = check_gamma(strengths, rule, "strengths")
    grid = [grid] if isinstance(grid, float) else grid
    check_count("epochs", epochs)
    if batch_size is not None:
        check_count("batch_size", batch_size)
    check_count("random_state", random_state, least=0)
    check_choice("engine", engine, ("auto", "stacked", "graph", "loop"))
    if isinstance(make_module, nn.Module) or isinstance(optimizer, optim.Optimizer):
        raise ValueError("Every run starts afresh, so make_module and optimizer must be functions.")
    if validation is not None and cv is not None:
        raise ValueError("Give cv or validation, not both.")
    if maximize and metric is None:
        raise ValueError("maximize=True needs a metric; the loss is always minimised.")
    place = _device(device)
    if engine == "graph" and not _graphs.has_graphs(place):
        raise ValueError("engine='graph' needs a CUDA device.")
    with seeded(random_state, place):  # a sampler may draw
        source = held_out = Source(data, collate_fn, batch_size, epochs, place)
        if isinstance(validation, DataLoader):
            held_out = Source(validation, collate_fn, None, 1, place)
        elif validation is not None:
            size = source.sampling.batch_size
            held_out = Source(validation, source.collate, size, 1, place)
    if validation is None:
        splits = make_splits(source.rows(groups), _FOLDS if cv is None else cv, random_state)
        if cv is None:
            splits = splits[: min(default_split_count(len(source.usable)), _MOST_DEFAULT_SPLITS)]
    else:
        splits = [Split(source.usable, held_out.usable)]
    recipe = Recipe(
        make_module, loss, step, optimizer, scheduler, penalty, selection, epochs, place,
        random_state,
    )  # fmt: skip
    recipe, origin = _examined(recipe, source)

    # A few steps of the plain loop show mistakes at once, and are what other engines must match.
    rows, n_runs = splits[0].train, len(grid) if grid else _USUAL_RUNS
    plain = Trial.of(recipe, LOOP, source, rows, [origin])
    validator = Validator(recipe, held_out, metric, -1 if maximize else 1, plain.module)
    records = None
    if checkpoint is not None:
        Path(checkpoint).mkdir(parents=True, exist_ok=True)
        records = Records(
            Path(checkpoint).resolve(),
            search_name(recipe, source, held_out, splits, is_automatic=grid is None),
            [*plain.losses, validator.error(plain.module, splits[0].validation)],
        )
    stack = [origin] * min(len(grid) if grid else STACK, STACK)
    engines = ranked_engines(recipe, source, rows, stack, n_runs, plain, engine)
    seconds = plain.step_seconds * epochs * source.n_batches(rows) * (n_runs + len(splits) - 1)
    del plain  # its module may hold much of a GPU's memory

    # On a CPU the model that the user keeps comes from the plain loop.
    alone = [LOOP] if place.type == "cpu" else [e for e in engines if not e.is_stacked]

    def refit(strength: float, is_cancelled: Callable[[], bool]) -> tuple[nn.Module, float]:
        def run(engine: Engine) -> tuple[nn.Module, float]:
            arguments = recipe, engine, source, source.usable, [strength]
            return next(train(*arguments, is_hopeless=lambda *_: is_cancelled()))

        return _first_to_finish(alone, run)

    def attempt(engine: Engine) -> Tuned:
        solver = ModuleSolver(recipe, engine, source, validator, splits, records)
        with _workers(solver, n_jobs, seconds, verbose) as workers:
            if grid is None:
                result, (model, last_loss) = search_and_refit(solver, origin, rule, workers, refit)
            else:
                result = search(solver, grid, rule, workers)[0]
                model, last_loss = refit(result.gamma, lambda: False)
        if not math.isfinite(last_loss) or any(t.isnan().any() for t in model.parameters()):
            raise ValueError("The refit diverged. Lower the learning rate.")
        decay, strength = (None, result.gamma) if penalty else (result.gamma, None)
        return Tuned(model, result, decay, strength, str(engine))

    return _first_to_finish(engines, attempt)


def _first_to_finish[T](engines: Sequence[Engine], work: Callable[[Engine], T]) -> T:
    """The plain loop is always among the engines, and its errors are the user's to see."""
    for engine in engines[: engines.index(LOOP)]:
        with suppress(EngineFailed):
            return work(engine)
    return work(LOOP)


def _device(asked: str | torch.device) -> torch.device:
    device = torch.device(
        ("cuda" if torch.cuda.is_available() else "cpu") if asked == "auto" else asked
    )
    if device.type == "cuda" and not torch.cuda.is_available():
        raise ValueError(f"device is {str(asked)!r}, but PyTorch sees no CUDA device.")
    return device


def _workers(
    solver: ModuleSolver, n_jobs: int | None, seconds: float, verbose: bool
) -> RememberingWorkers:
    """Worker processes, if they are safe and `seconds` of training would repay starting them."""
    sources = solver.source, solver.validator.source
    # Threads and devices do not survive a fork, and a Dataset's own code may rely on either.
    is_alone = "jax" not in sys.modules and not torch.accelerator.is_available()
    can_fork = sys.platform == "linux" and is_alone and all(data.is_plain for data in sources)
    is_short = n_jobs == -1 and seconds < (_FORKS_REPAY if can_fork else _WORKERS_REPAY)
    is_busy = solver.recipe.device.type != "cpu" or any(data.has_workers for data in sources)
    label, after_fork = "Tuning" if verbose else None, _one_thread if can_fork else None
    return RememberingWorkers(n_jobs, label, "processes", is_short or is_busy, after_fork)


def _one_thread() -> None:
    """OpenMP would wait for ever on the threads that it had before the fork."""
    torch.set_num_threads(1)
    threadpool_limits(1)


def _addresses(module: nn.Module) -> set[int]:
    tensors = (*module.parameters(), *module.buffers())
    return {tensor.data_ptr() for tensor in tensors if not nn.parameter.is_lazy(tensor)} - {0}


def _examined(recipe: Recipe, source: Source) -> tuple[Recipe, float]:
    """The recipe, which now knows whether its modules share tensors, and the first strength."""
    with seeded(recipe.seed, recipe.device):
        first, second = recipe.make_module(), recipe.make_module()
        if not isinstance(first, nn.Module):
            raise ValueError(f"make_module must return a module; got a {type(first).__name__}.")
        recipe = replace(recipe, shares_tensors=bool(_addresses(first) & _addresses(second)))
        infos = select(recipe.prepared(first), **recipe.selection)
        lay_out(infos, recipe.penalty or "l2")  # it refuses a module with nothing to penalise
        optimizer = recipe.optimizer(as_groups(infos, 0.0))
    if "weight_decay" not in optimizer.defaults:
        raise ValueError(f"{type(optimizer).__name__} has no weight_decay to tune.")
    rate = float(optimizer.param_groups[0].get("lr") or 0)
    if rate and not recipe.penalty and is_decoupled(optimizer, optimizer.defaults):
        guess = _TIMESCALES / (recipe.epochs * source.n_batches(source.usable) * rate)
    else:
        guess = _FIRST_GAMMA / len(source.usable)
    return recipe, float(10 ** round(math.log10(guess)))
