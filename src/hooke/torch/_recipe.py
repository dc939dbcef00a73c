"""The user's description of a training run."""

import random
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn, optim

from hooke.penalties import Penalty
from hooke.torch._roles import copied
from hooke.torch._selection import Selection

_SUBNORMAL = 1e-40
_one_run = threading.RLock()
"""Modules draw from one global generator, so runs in one process take turns."""


@dataclass(frozen=True, eq=False)
class Recipe:
    """Everything about a run but its rows and its strength."""

    make_module: Callable[[], nn.Module]
    loss: Callable[[Any, Any], Tensor] | None
    step: Callable[[nn.Module, Any], Any] | None
    make_optimizer: Callable[[Any], optim.Optimizer]
    make_scheduler: Callable[[optim.Optimizer, int], Any] | None
    penalty: str | Penalty | None
    selection: Selection
    epochs: int
    device: torch.device
    seed: int
    shares_tensors: bool = False
    """Whether `make_module` hands out the same tensors each time, such as a loaded backbone's."""

    def module(self) -> nn.Module:
        return self.prepared(self.make_module())

    def prepared(self, module: nn.Module) -> nn.Module:
        return (copied(module) if self.shares_tensors else module).to(self.device)

    def optimizer(self, groups: list[dict[str, Any]]) -> optim.Optimizer:
        decays = [group["weight_decay"] for group in groups]
        optimizer = self.make_optimizer(groups)
        if not isinstance(optimizer, optim.Optimizer):
            raise ValueError("optimizer must be a callable from parameter groups to an optimiser.")
        if [group.get("weight_decay") for group in optimizer.param_groups] != decays:
            raise ValueError("optimizer must pass the parameter groups on as they are.")
        return optimizer

    def scheduler(self, optimizer: optim.Optimizer, n_steps: int) -> Any:
        scheduler = self.make_scheduler and self.make_scheduler(optimizer, n_steps)
        if isinstance(scheduler, optim.lr_scheduler.ReduceLROnPlateau):
            raise ValueError("ReduceLROnPlateau needs validation rows, and the refit has none.")
        return scheduler

    def forward(self, module: nn.Module, batch: Any) -> tuple[Tensor, Any]:
        """The batch's loss, and its outputs and targets if the step gives them."""
        if self.step:
            result = self.step(module, batch)
        elif isinstance(batch, tuple | list) and len(batch) > 1:
            result = module(*batch[:-1]), batch[-1]
        else:
            raise ValueError("A batch that is not (inputs, targets) needs step=.")
        if isinstance(result, Tensor):
            return _one_number(result), None
        if not isinstance(result, tuple) or len(result) != 2 or self.loss is None:
            raise ValueError("Give loss= for (outputs, targets), or a step= that returns the loss.")
        outputs, targets = result
        is_values = isinstance(targets, Tensor) and targets.is_floating_point()
        is_comparable = is_values and isinstance(outputs, Tensor)
        if is_comparable and outputs.squeeze().shape == targets.squeeze().shape:
            # A column against a vector would broadcast to a square, and train on nonsense.
            targets = targets.reshape(outputs.shape)
        return self.loss_of(outputs, targets), (outputs, targets)

    def loss_of(self, outputs: Any, targets: Any) -> Tensor:
        assert self.loss is not None
        return _one_number(self.loss(outputs, targets))


def _one_number(loss: Tensor) -> Tensor:
    return loss.mean() if loss.ndim else loss


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """A run's own device, random numbers and fast tiny floats. All is put back afterwards."""
    with _one_run, torch.enable_grad(), ExitStack() as undo:
        undo.callback(torch.set_rng_state, torch.get_rng_state())
        torch.default_generator.manual_seed(seed)
        if device.type != "cpu":
            backend = torch.get_device_module(device)
            if hasattr(backend, "device"):  # Apple's has only one device to choose from
                undo.enter_context(backend.device(device))
            undo.callback(backend.set_rng_state, backend.get_rng_state(device), device)
            backend.manual_seed(seed)
        # A Dataset's augmentations often draw from these two.
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        random.seed(int(seed))
        np.random.seed(seed % 2**32)
        # Decay drives unused weights to subnormal floats, on which a CPU is many times slower.
        was_flushing = not torch.tensor(_SUBNORMAL, dtype=torch.float32, device="cpu").mul(0.5)
        undo.callback(torch.set_flush_denormal, was_flushing)
        torch.set_flush_denormal(True)
        yield
