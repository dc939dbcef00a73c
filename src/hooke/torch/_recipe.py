"""The user's description of a training run."""

import copy
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn, optim

from hooke.penalties import Penalty
from hooke.torch._selection import Selection
from hooke.torch._steps import KNOWN

_one_run = threading.RLock()
"""Modules draw from one global generator, so runs in one process take turns."""


@dataclass(frozen=True, eq=False)
class Recipe:
    make_module: Callable[[], nn.Module]
    shares_tensors: bool
    """Whether `make_module` hands out the same tensors each time, such as a loaded backbone's."""
    loss: Callable[[Any, Any], Tensor] | None
    step: Callable[[nn.Module, Any], Any] | None
    make_optimizer: Callable[[Any], optim.Optimizer]
    make_scheduler: Callable[[optim.Optimizer, int], Any] | None
    penalty: str | Penalty | None
    selection: Selection
    epochs: int
    batch_size: int
    device: torch.device
    seed: int

    def module(self) -> nn.Module:
        module = self.make_module()
        return (copy.deepcopy(module) if self.shares_tensors else module).to(self.device)

    def optimizer(
        self, module: nn.Module, groups: list[dict[str, Any]], for_graph: bool = False
    ) -> optim.Optimizer:
        decays = [group["weight_decay"] for group in groups]
        optimizer = self.make_optimizer(groups)
        if not isinstance(optimizer, optim.Optimizer):
            raise ValueError("optimizer must be a callable from parameter groups to an optimiser.")
        if [group.get("weight_decay") for group in optimizer.param_groups] != decays:
            raise ValueError("optimizer must pass the parameter groups on as they are.")
        is_dense = not any(getattr(part, "sparse", False) for part in module.modules())
        for group in optimizer.param_groups if type(optimizer) in KNOWN else ():
            is_open = group.get("fused", False) is None and group["foreach"] is None
            if is_open and self.device.type in ("cpu", "cuda") and is_dense:
                group["fused"] = True  # the same step in one pass
            if for_graph:
                group.update(
                    lr=torch.tensor(float(group["lr"]), device=self.device), capturable=True
                )
        return optimizer

    def forward(self, module: nn.Module, batch: Any) -> tuple[Tensor, Any]:
        """The batch's mean loss, and its outputs and targets if the step gives them."""
        if self.step:
            result = self.step(module, batch)
        elif isinstance(batch, tuple | list) and len(batch) > 1:
            result = module(*batch[:-1]), batch[-1]
        else:
            raise ValueError("A batch that is not (inputs, targets) needs step=.")
        if isinstance(result, Tensor):
            return result.mean(), None
        if not isinstance(result, tuple) or len(result) != 2 or self.loss is None:
            raise ValueError("Give loss= for (outputs, targets), or a step= that returns the loss.")
        outputs, targets = result
        is_values = isinstance(targets, Tensor) and targets.is_floating_point()
        if (
            is_values
            and isinstance(outputs, Tensor)
            and outputs.squeeze().shape == targets.squeeze().shape
        ):
            # A column against a vector would broadcast to a square, and train on nonsense.
            targets = targets.reshape(outputs.shape)
        return self.loss(outputs, targets).mean(), (outputs, targets)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """A run's own random numbers and fast tiny floats; PyTorch's settings return afterwards."""
    on_gpu = device.type == "cuda"
    with _one_run, torch.random.fork_rng([device] * on_gpu), torch.enable_grad():
        torch.default_generator.manual_seed(seed)
        if on_gpu:
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed)
        # Decay drives unused weights to subnormal floats, on which a CPU is many times slower.
        was_flushing = not torch.tensor(1e-40, dtype=torch.float32).mul(0.5).item()
        torch.set_flush_denormal(True)
        try:
            yield
        finally:
            torch.set_flush_denormal(was_flushing)
