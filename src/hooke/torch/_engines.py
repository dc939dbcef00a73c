"""Training a module at several strengths: in turn or stacked, eagerly or in a CUDA graph."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn, optim

from hooke._common import Indices
from hooke.search import stop_if_interrupted
from hooke.torch import _graphs
from hooke.torch._data import Source
from hooke.torch._graphs import Replayed, Update
from hooke.torch._recipe import Recipe, seeded
from hooke.torch._regularize import Regularizer
from hooke.torch._selection import as_groups, select
from hooke.torch._springs import lay_out
from hooke.torch._steps import KNOWN, is_decoupled

STACK = 13
"""The most strengths that train together."""


@dataclass(frozen=True)
class Engine:
    """A way to train. With no flag set it is the plain loop, on the user's untouched optimiser."""

    is_stacked: bool = False
    is_graph: bool = False
    is_fused: bool = False

    def __str__(self) -> str:
        return "+".join(["stacked"] * self.is_stacked + ["graph"] * self.is_graph) or "loop"


LOOP = Engine()


class EngineFailed(Exception):
    """An engine other than the plain loop could not go on. Another may."""


class Run(NamedTuple):
    """A module that is ready to train, at one strength or at several."""

    module: nn.Module
    optimizer: optim.Optimizer
    update: Update
    load: Callable[[int], object] = lambda member: None
    """Puts the weights for one of the strengths into `module`."""
    finish: Callable[[], None] = lambda: None
    """Raises if the steps since the engine's last check cannot be trusted."""


def train(
    recipe: Recipe,
    engine: Engine,
    source: Source,
    index: Indices,
    strengths: Sequence[float],
    *,
    most_steps: int | None = None,
    is_hopeless: Callable[[nn.Module, float], bool] = lambda module, loss: False,
    wrap: Callable[[Run], Update] = lambda run: run.update,
) -> Iterator[tuple[nn.Module, float]]:
    """For each strength, the module and its last epoch's loss. Use it before taking the next.

    Only a stacked engine goes past the first strength.
    """
    stream = _graphs.own_stream() if engine.is_graph else nullcontext()
    try:
        with seeded(recipe.seed, recipe.device), stream:
            run = _start(recipe, engine, strengths)
            for losses in _epochs(recipe, source, index, run.optimizer, wrap(run), most_steps):
                if not np.isfinite(losses).any() or is_hopeless(run.module, losses[0]):
                    break
            run.finish()
            run.optimizer.zero_grad()
    except (RuntimeError, AssertionError, ValueError, TypeError, LookupError) as error:
        if engine == LOOP:
            raise
        raise EngineFailed(f"The {engine} engine failed: {error!r}") from error
    for member, loss in enumerate(losses):
        run.load(member)
        yield run.module.eval(), loss


def _start(recipe: Recipe, engine: Engine, strengths: Sequence[float]) -> Run:
    module = recipe.module().train()
    run = (_stacked if engine.is_stacked else _single)(recipe, module, strengths)
    if engine.is_fused:
        _fuse(run.optimizer, engine)
    if engine.is_graph:
        readers = [module, recipe.loss, recipe.step]
        replayed = Replayed(run.update, run.optimizer, readers, recipe.device)
        run = run._replace(update=replayed, finish=replayed.check)
    return run._replace(update=_with_fixed_decay(run)) if engine.is_stacked else run


def _with_fixed_decay(run: Run) -> Update:
    """A stack applies the decay itself, so it could not follow a scheduler that sets the decay."""
    groups = run.optimizer.param_groups
    decays = [group["weight_decay"] for group in groups]

    def update(batch: Any) -> Tensor:
        # They are all zero, so only identity shows that one was multiplied.
        if any(g["weight_decay"] is not decay for g, decay in zip(groups, decays, strict=True)):
            raise NotImplementedError("The scheduler changes the weight decay.")
        return run.update(batch)

    return update


def _fuse(optimizer: optim.Optimizer, engine: Engine) -> None:
    """Take the same step in one pass, where the user left that open and only rounding differs."""
    # Fused SGD gains little, but is the only form whose rate a graph can change.
    kinds = (optim.Adam, optim.AdamW, *[optim.SGD] * engine.is_graph)
    for group in optimizer.param_groups if type(optimizer) in kinds else ():
        is_open = group["fused"] is None and group["foreach"] is None
        if is_open and all(
            tensor.dtype in (torch.float32, torch.float64) and tensor.is_contiguous()
            for tensor in group["params"]
        ):
            group["fused"] = True


def _epochs(
    recipe: Recipe,
    source: Source,
    index: Indices,
    optimizer: optim.Optimizer,
    update: Update,
    most_steps: int | None,
) -> Iterator[list[float]]:
    """Train, and after each epoch give the mean loss at each strength."""
    steps_left = recipe.epochs * source.n_batches(index)
    scheduler = recipe.scheduler(optimizer, steps_left)
    steps_left = min(steps_left, most_steps or steps_left)
    epochs = source.epochs(index, recipe.seed)
    while steps_left:
        losses = []
        for batch in islice(next(epochs), steps_left):
            stop_if_interrupted()
            losses.append(update(batch))
            if scheduler:
                scheduler.step()
        steps_left -= len(losses)
        # A batch whose labels are all ignored has a loss of NaN, and does no harm.
        yield torch.stack(losses).float().nanmean(dim=0).reshape(-1).tolist()


def _single(recipe: Recipe, module: nn.Module, strengths: Sequence[float]) -> Run:
    infos, penalty = select(module, **recipe.selection), recipe.penalty
    optimizer = recipe.optimizer(as_groups(infos, 0.0 if penalty else strengths[0]))
    if penalty:
        Regularizer(optimizer, lambda: lay_out(infos, penalty), strengths[0])
    tensors = list(module.parameters())
    is_coupled = not penalty and not is_decoupled(optimizer, optimizer.defaults)
    decayed = [info for info in infos if info.factor and is_coupled]

    def update(batch: Any) -> Tensor:
        for tensor in tensors:
            tensor.grad = None
        loss = recipe.forward(module, batch)[0]
        loss.backward()
        if sparse := [info.name for info in decayed if info.is_sparse]:
            raise ValueError(
                f"{sparse[0]} has sparse gradients, to which PyTorch cannot add weight decay. "
                "Pass penalty='l2', or exclude= the tensor."
            )
        optimizer.step()
        return loss.detach()

    return Run(module, optimizer, update)


class _WithLoss(nn.Module):
    def __init__(self, recipe: Recipe, module: nn.Module) -> None:
        super().__init__()
        self.recipe, self.module = recipe, module

    def forward(self, batch: Any) -> Tensor:
        return self.recipe.forward(self.module, batch)[0]


def _stacked(recipe: Recipe, module: nn.Module, strengths: Sequence[float]) -> Run:
    """Every tensor gains a first axis of strengths. One optimiser serves all, entry by entry."""
    whole = _WithLoss(recipe, module)
    own = dict((*whole.named_parameters(), *whole.named_buffers()))
    stacks: dict[int, Any] = {
        id(t): torch.stack([t.detach()] * len(strengths)).requires_grad_(t.requires_grad)
        for t in own.values()
    }
    state = {name: stacks[id(tensor)] for name, tensor in own.items()}
    infos = select(module, **recipe.selection)
    groups = as_groups([replace(info, tensor=stacks[id(info.tensor)]) for info in infos], 0.0)
    optimizer = recipe.optimizer(groups)
    hooks = optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks
    if type(optimizer) not in KNOWN or hooks:
        raise NotImplementedError("The optimiser or its hooks may mix the strengths' entries.")
    targets = lay_out(infos, recipe.penalty or "l2")
    for target in targets:
        target.tensor = stacks[id(target.tensor)]
        column = target.tensor.new_tensor(strengths).reshape(-1, *[1] * (target.tensor.ndim - 1))
        target.spring = target.spring._replace(factor=target.spring.factor * column)
    if recipe.penalty:
        Regularizer(optimizer, lambda: targets, 1.0)
    group_of = {id(tensor): group for group in optimizer.param_groups for tensor in group["params"]}
    # The same dropout masks for all, as if each had run alone from the same seed.
    losses_of = torch.vmap(
        lambda tensors, batch: torch.func.functional_call(whole, tensors, (batch,)),
        (0, None),
        randomness="same",
    )

    def update(batch: Any) -> Tensor:
        optimizer.zero_grad()
        with warnings.catch_warnings():
            # An operation without a batched form is only slower, and engines are timed.
            warnings.filterwarnings("ignore", "There is a performance drop")
            losses = losses_of(state, batch)
        losses.sum().backward()
        with torch.no_grad():
            for target in () if recipe.penalty else targets:
                tensor, decay = target.tensor, target.spring.factor
                group = group_of[id(tensor)]
                if tensor.grad is not None and is_decoupled(optimizer, group):
                    tensor.addcmul_(tensor, group["lr"] * decay, value=-1)
                elif tensor.grad is not None:
                    tensor.grad.addcmul_(tensor, decay, value=-1 if group["maximize"] else 1)
        optimizer.step()
        return losses.detach()

    @torch.no_grad()
    def load(member: int) -> None:
        for name, tensor in own.items():
            tensor.copy_(state[name][member])

    return Run(module, optimizer, update, load)
