"""A penalty on an unchanged training loop, applied after each optimiser step."""

from collections.abc import Mapping
from typing import Any, Self, Unpack

import torch
from torch import nn, optim

from hooke._common import check_number
from hooke.network._springs import Spring
from hooke.penalties import GroupNorm, Penalty
from hooke.torch._selection import Selection, select
from hooke.torch._springs import Target, lay_out
from hooke.torch._steps import KNOWN, last_step, unwrapped

_KEY = "hooke"


def regularize(
    module: nn.Module,
    optimizer: optim.Optimizer,
    penalty: str | Penalty,
    strength: float,
    **selection: Unpack[Selection],
) -> "Regularizer":
    """Make `optimizer` minimise ``loss + strength · R(w)``. For a mean loss, strength is γ/N.

    `penalty` is "l2", "l1", "elasticnet", a `Penalty`, or groups that vanish together:
    "inputs" of the first layer, "units" of all layers but the last, or convolutions' "filters".
    Layers without groups then get L2. `selection` is as for `param_groups`.

    >>> model = nn.Linear(3, 1)
    >>> optimizer = optim.SGD(model.parameters(), lr=0.1)
    >>> handle = regularize(model, optimizer, "l1", 100.0)
    >>> model(torch.ones(3)).sum().backward(); optimizer.step()
    >>> handle.zeros()
    {'weight': 3}
    """
    return Regularizer(optimizer, lay_out(select(module, **selection), penalty), strength)


def regularizer_of(optimizer: optim.Optimizer) -> "Regularizer | None":
    hooks = optimizer._optimizer_step_post_hooks.values()
    owners = (getattr(hook, "__self__", None) for hook in hooks)
    return next((owner for owner in owners if isinstance(owner, Regularizer)), None)


class Regularizer:
    """The handle of `regularize`. Its state is saved and loaded with the optimiser's."""

    def __init__(self, optimizer: optim.Optimizer, targets: list[Target], strength: float) -> None:
        self.strength, self.targets = strength, targets
        self._optimizer, self._count = unwrapped(optimizer), 0
        self._plain_factors = [target.spring.factor for target in targets]
        kind = type(self._optimizer)
        if kind not in KNOWN:
            raise ValueError(
                f"regularize has no step rule for {kind.__name__}, so the penalty would be "
                f"wrong. Use {', '.join(known.__name__ for known in KNOWN)}."
            )
        if regularizer_of(self._optimizer):
            raise ValueError("The optimiser already has a penalty. Call its handle's remove().")
        self._groups()
        # After the step: a hook before it is erased by a closure and scaled by a GradScaler.
        self._hooks = [
            self._optimizer.register_step_post_hook(self._after_step),
            self._optimizer.register_state_dict_post_hook(self._on_save),
            self._optimizer.register_load_state_dict_pre_hook(self._on_load),
        ]

    @property
    def strength(self) -> float:
        """It may be changed at any time."""
        return self._strength

    @strength.setter
    def strength(self, value: float) -> None:
        check_number("strength", value)
        self._strength = float(value)

    @torch.no_grad()
    def value(self) -> float:
        """``strength · R(w)``: what the penalty adds to the loss."""
        values = (t.spring.value(t.penalty, t.tensor.double()) for t in self.targets)
        return self.strength * float(sum(values))

    def zeros(self) -> dict[str, int]:
        """How many entries of each penalised tensor are exactly zero."""
        return {target.name: int((target.tensor == 0).sum()) for target in self.targets}

    @torch.no_grad()
    def reweight(self) -> None:
        """Start a second pass: penalise each group by the inverse of its relative norm so far.

        Without one, a strength that removes the useless groups also shrinks the useful ones.
        """
        for target, factor in zip(self.targets, self._plain_factors, strict=True):
            if isinstance(target.penalty, GroupNorm):
                norms = target.penalty.group_sum(target.tensor.float() ** 2).sqrt() + 1e-30
                target.spring = Spring(factor * (norms.max() / norms).clamp(max=1e6))

    def remove(self) -> None:
        """Take the penalty off the optimiser."""
        for hook in self._hooks:
            hook.remove()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.remove()

    def __repr__(self) -> str:
        zeros, sizes = self.zeros(), (target.tensor.numel() for target in self.targets)
        lines = [
            f"  {name}: {n:,} of {size:,} zero"
            for (name, n), size in zip(zeros.items(), sizes, strict=True)
        ]
        return "\n".join([f"Penalty {self.value():.4g} at strength {self.strength:g}", *lines])

    def state_dict(self) -> dict[str, Any]:
        """The strength, and each tensor's factors and prior mean."""
        springs = {target.name: list(target.spring) for target in self.targets}
        return {"strength": self.strength, "count": self._count, "springs": springs}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Continue from `state_dict`."""
        if list(state["springs"]) != [target.name for target in self.targets]:
            raise ValueError("The checkpoint's penalty was on other tensors than this one is.")
        self.strength, self._count = state["strength"], state["count"]
        for target in self.targets:
            target.spring = Spring(*state["springs"][target.name])

    def _on_save(self, optimizer: optim.Optimizer, state: dict[str, Any]) -> None:
        state[_KEY] = self.state_dict()

    def _on_load(self, optimizer: optim.Optimizer, state: dict[str, Any]) -> None:
        if _KEY in state:
            self.load_state_dict(state[_KEY])

    def _groups(self) -> list[dict[str, Any]]:
        """Each target's parameter group. Loading a checkpoint replaces them, so look each time."""
        groups = {id(p): group for group in self._optimizer.param_groups for p in group["params"]}
        for target in self.targets:
            if id(target.tensor) not in groups:
                raise ValueError(
                    f"The optimiser lacks {target.name}; it may hold a flattened or older copy. "
                    "Build it from this module's parameters, or exclude= the tensor."
                )
            if decay := groups[id(target.tensor)]["weight_decay"]:
                raise ValueError(
                    f"The optimiser already decays {target.name} (weight_decay={decay:g}), so "
                    "it would be penalised twice. Build the optimiser with weight_decay=0."
                )
        return [groups[id(target.tensor)] for target in self.targets]

    @torch.no_grad()
    def _after_step(self, optimizer: optim.Optimizer, *arguments: Any) -> None:
        # Under a fused optimiser, a step that GradScaler skips still runs the hooks.
        if getattr(optimizer, "found_inf", None):
            return
        for target, group in zip(self.targets, self._groups(), strict=True):
            if target.tensor.grad is not None:
                self._count += 1
                target.shrink(
                    last_step(optimizer, group, target.tensor), self.strength, self._count
                )
