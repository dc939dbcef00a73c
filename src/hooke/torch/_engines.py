"""Training a module at several strengths: in turn or stacked, eagerly or in a CUDA graph."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn, optim

from hooke._common import Indices
from hooke.search import stop_if_interrupted
from hooke.torch._data import Source, map_tensors, tensors_in
from hooke.torch._recipe import Recipe, seeded
from hooke.torch._regularize import Regularizer
from hooke.torch._selection import as_groups, select
from hooke.torch._springs import lay_out
from hooke.torch._steps import KNOWN, is_decoupled

Update = Callable[[Any], Tensor]
"""Takes one optimiser step on a batch, and returns each member's loss."""


@dataclass(frozen=True)
class Engine:
    is_stacked: bool
    is_graph: bool

    def __str__(self) -> str:
        return "+".join(["stacked"] * self.is_stacked + ["graph"] * self.is_graph) or "loop"


def train(
    recipe: Recipe,
    engine: Engine,
    source: Source,
    index: Indices,
    strengths: Sequence[float],
    most_steps: int | None = None,
    is_hopeless: Callable[[nn.Module, float], bool] | None = None,
) -> Iterator[tuple[nn.Module, float]]:
    """For each strength, the module and its last epoch's loss. Use it before taking the next."""
    for together in [strengths] if engine.is_stacked else [[strength] for strength in strengths]:
        with seeded(recipe.seed, recipe.device):
            module = recipe.module().train()
            build = _stacked if engine.is_stacked else _single
            optimizer, update, load = build(recipe, module, together, engine.is_graph)
            update = _Replayed(update, optimizer) if engine.is_graph else update
            for losses in _epochs(recipe, source, index, optimizer, update, most_steps):
                if not np.isfinite(losses).any() or (
                    is_hopeless and is_hopeless(module, losses[0])
                ):
                    break
            optimizer.zero_grad()
        for member, loss in enumerate(losses):
            load(member)
            yield module.eval(), loss


def _epochs(
    recipe: Recipe,
    source: Source,
    index: Indices,
    optimizer: optim.Optimizer,
    update: Update,
    most_steps: int | None,
) -> Iterator[list[float]]:
    """Train, and after each epoch give each member's mean loss."""
    size = recipe.batch_size
    n_steps = recipe.epochs * max(-(-(len(index) - (size > 1)) // size), 1)
    scheduler = recipe.make_scheduler and recipe.make_scheduler(optimizer, n_steps)
    if isinstance(scheduler, optim.lr_scheduler.ReduceLROnPlateau):
        raise ValueError("ReduceLROnPlateau needs validation rows, and the refit has none.")
    random = np.random.default_rng(recipe.seed)
    batches = (
        b for _ in range(recipe.epochs) for b in source.batches(random.permutation(index), size)
    )
    per_epoch, losses = n_steps // recipe.epochs, []
    for count, (batch, _) in enumerate(islice(batches, most_steps), start=1):
        stop_if_interrupted()
        losses.append(update(batch))
        if scheduler:
            scheduler.step()
        if count % per_epoch == 0 or count == most_steps:
            yield torch.stack(losses).float().mean(dim=0).reshape(-1).tolist()
            losses = []


def _single(
    recipe: Recipe, module: nn.Module, strengths: Sequence[float], for_graph: bool
) -> tuple[optim.Optimizer, Update, Callable[[int], object]]:
    parts = select(module, **recipe.selection)
    optimizer = recipe.optimizer(
        module, as_groups(parts, 0.0 if recipe.penalty else strengths[0]), for_graph
    )
    if recipe.penalty:
        Regularizer(optimizer, lambda: lay_out(parts, recipe.penalty), strengths[0])
    tensors = list(module.parameters())

    def update(batch: Any) -> Tensor:
        for tensor in tensors:
            tensor.grad = None
        loss = recipe.forward(module, batch)[0]
        loss.backward()
        optimizer.step()
        return loss.detach()

    return optimizer, update, lambda member: None


class _WithLoss(nn.Module):
    def __init__(self, recipe: Recipe, module: nn.Module) -> None:
        super().__init__()
        self.recipe, self.module = recipe, module

    def forward(self, batch: Any) -> Tensor:
        return self.recipe.forward(self.module, batch)[0]


def _stacked(
    recipe: Recipe, module: nn.Module, strengths: Sequence[float], for_graph: bool
) -> tuple[optim.Optimizer, Update, Callable[[int], object]]:
    """Every tensor gains a first axis of members. One optimiser serves all, entry by entry."""
    whole = _WithLoss(recipe, module)
    own = dict((*whole.named_parameters(), *whole.named_buffers()))
    stacks = {
        id(t): torch.stack([t.detach()] * len(strengths)).requires_grad_(t.requires_grad)
        for t in own.values()
    }
    state = {name: stacks[id(tensor)] for name, tensor in own.items()}
    parts = select(module, **recipe.selection)
    groups = as_groups([replace(part, tensor=stacks[id(part.tensor)]) for part in parts], 0.0)  # type: ignore[arg-type]
    optimizer = recipe.optimizer(module, groups, for_graph)
    if type(optimizer) not in KNOWN:
        raise NotImplementedError(f"{type(optimizer).__name__} may mix the members' entries.")
    targets = lay_out(parts, recipe.penalty or "l2")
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
        losses = losses_of(state, batch)
        losses.sum().backward()
        with torch.no_grad():
            for target in () if recipe.penalty else targets:
                tensor, decay, group = (
                    target.tensor,
                    target.spring.factor,
                    group_of[id(target.tensor)],
                )
                if tensor.grad is not None and is_decoupled(optimizer, group):
                    tensor.mul_(1 - group["lr"] * decay)
                elif tensor.grad is not None:
                    tensor.grad.addcmul_(tensor, decay, value=-1 if group["maximize"] else 1)
        optimizer.step()
        return losses.detach()

    @torch.no_grad()
    def load(member: int) -> None:
        for name, tensor in own.items():
            tensor.copy_(state[name][member])

    return optimizer, update, load


class _Replayed:
    """An update that is recorded once as a CUDA graph, and replayed for every like batch."""

    _WARM_UP = 3

    def __init__(self, update: Update, optimizer: optim.Optimizer) -> None:
        self._update, self._optimizer, self._count = update, optimizer, 0
        self._recorded: Any = None

    def __call__(self, batch: Any) -> Tensor:
        self._count += 1
        if self._count <= self._WARM_UP:
            # Recording needs the optimiser's state and the libraries' workspaces to exist.
            side = torch.cuda.Stream()
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                losses = self._update(batch)
            torch.cuda.current_stream().wait_stream(side)
            return losses
        if self._recorded is None:
            self._recorded, self._batch = self._constants(batch), map_tensors(torch.clone, batch)
            self._graph = torch.cuda.CUDAGraph()
            self._optimizer.zero_grad()
            with torch.cuda.graph(self._graph):
                self._losses = self._update(self._batch)
        if self._constants(batch) != self._recorded:
            return self._update(batch)
        for fixed, tensor in zip(tensors_in(self._batch), tensors_in(batch), strict=True):
            fixed.copy_(tensor)
        self._graph.replay()
        return self._losses.clone()

    def _constants(self, batch: Any) -> Any:
        """What a graph freezes: shapes, plain values in the batch, and the momentum."""
        momenta = [(g.get("betas"), g.get("momentum")) for g in self._optimizer.param_groups]
        return map_tensors(lambda tensor: tensor.shape, batch), momenta
