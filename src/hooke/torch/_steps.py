"""How far each optimiser moves a weight per unit of gradient: the size of its proximal step."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor, optim

KNOWN = (optim.SGD, optim.Adam, optim.AdamW, optim.RMSprop)
"""The optimisers whose step rule is written here. Each treats every weight on its own."""
_DECOUPLED_NAMES = ("AdamW", "Adafactor", "Muon", "Lion")


@dataclass(frozen=True)
class Step:
    """``rate / (√squares + epsilon)`` for each weight; with no `squares`, just `rate`."""

    rate: Any
    squares: Tensor | None = None
    epsilon: Any = 0.0
    direction: Any = None
    """The optimiser moved the weights by ``−gain · direction`` times that size."""
    gain: Any = 1.0
    memory: float = 0.0
    """The share of earlier gradients in the running mean that the step followed."""

    def sizes(self, squares: Tensor) -> Tensor:
        # A weight that has had no gradient yet would get rate / epsilon, and be erased.
        return squares.sign().mul_(self.rate).div_(squares.sqrt().add_(self.epsilon))


def unwrapped(optimizer: Any) -> optim.Optimizer:
    """The optimiser inside Lightning's or Accelerate's wrapper."""
    while hasattr(optimizer, "optimizer"):
        optimizer = optimizer.optimizer
    if not isinstance(optimizer, optim.Optimizer):
        raise TypeError(f"Expected a torch optimiser; got a {type(optimizer).__name__}.")
    return optimizer


def is_decoupled(optimizer: optim.Optimizer, group: Mapping[str, Any]) -> bool:
    """Whether decay shrinks the weights directly, and does not join their gradient."""
    names = " ".join(kind.__name__ for kind in type(optimizer).__mro__)
    by_name = any(name in names for name in _DECOUPLED_NAMES)
    return bool(group.get("decoupled_weight_decay", by_name))


def last_step(optimizer: optim.Optimizer, group: Mapping[str, Any], tensor: Tensor) -> Step:
    rate, state = group["lr"], optimizer.state.get(tensor, {})
    sign = -1 if group["maximize"] else 1
    if isinstance(optimizer, optim.Adam):
        # Reading the count from a device would wait for it, and a graph would freeze it.
        is_on_device = group["capturable"] or not state["step"].is_cpu
        count = state["step"] if is_on_device else state["step"].item()
        first, second = (1 - beta**count for beta in group["betas"])
        squares = state["max_exp_avg_sq" if group["amsgrad"] else "exp_avg_sq"]
        root = second**0.5
        memory = 1 - (1 - group["betas"][0]) / first
        return Step(rate * root, squares, group["eps"] * root, state["exp_avg"], 1 / first, memory)
    # Momentum multiplies a steady gradient's step by 1 / (1 − μ); the penalty must keep up.
    momentum = group["momentum"]
    if momentum >= 1:
        raise ValueError(f"A penalty needs a momentum below 1; got {momentum}.")
    if isinstance(optimizer, optim.SGD) and not momentum:
        return Step(rate, direction=tensor.grad, gain=sign)
    if isinstance(optimizer, optim.SGD):
        gain = (1 - momentum) / (1 - group["dampening"])
        return Step(rate / gain, None, 0.0, state["momentum_buffer"], gain, momentum)
    squares = state["square_avg"]
    if group["centered"]:
        squares = (squares - state["grad_avg"] ** 2).clamp(min=0)
    if not momentum:
        return Step(rate, squares, group["eps"], tensor.grad, sign)
    smoothed = state["momentum_buffer"] * (squares.sqrt() + group["eps"])
    return Step(rate / (1 - momentum), squares, group["eps"], smoothed, 1 - momentum, momentum)
