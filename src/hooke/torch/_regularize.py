"""A penalty on an unchanged training loop, applied after each optimiser step."""

from collections import OrderedDict
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Self, Unpack

import torch
from torch import nn, optim

from hooke._common import check_number
from hooke._strengths import Spring
from hooke.penalties import Penalty
from hooke.torch._clipping import AfterBackward, Factor, stop_watching, watch
from hooke.torch._selection import Selection, select
from hooke.torch._springs import PenaltyName, Target, lay_out
from hooke.torch._steps import KNOWN, last_step, unwrapped

_KEY = "hooke"
_HOOKS = {
    "step_pre": "_before_step",
    # The penalty follows the step: before it, a closure would erase it and a GradScaler scale it.
    "step_post": "_after_step",
    "state_dict_post": "_on_save",
    "load_state_dict_pre": "_on_load",
}
"""The optimiser's kinds of hook, and the method of `Regularizer` that serves each."""


def regularize(
    module: nn.Module,
    optimizer: optim.Optimizer,
    penalty: PenaltyName | Penalty,
    strength: float,
    **selection: Unpack[Selection],
) -> Regularizer:
    """Make `optimizer` minimise ``loss + strength · R(w)``, with no change to the training loop.

    Zeros are exact. Schedulers, closures, gradient clipping, accumulation and `GradScaler` need no
    further call, and layers that the optimiser starts to train later are penalised too.

    Parameters
    ----------
    module : torch.nn.Module
        The module whose weights are penalised.
    optimizer : torch.optim.Optimizer
        SGD, Adam, AdamW or RMSprop, with ``weight_decay=0``.
    penalty : {"l2", "l1", "elasticnet", "inputs", "units", "filters"} or Penalty
        The last three remove whole groups: the inputs of the first layer, the units of all layers
        but the last, or the filters of convolutions. Layers without groups then get L2.
    strength : float
        The factor of ``R(w)``. `hooke.convert` relates it to γ.
    **selection
        ``embeddings``, ``include``, ``exclude`` and ``layer_factors``, as for `param_groups`.

    Returns
    -------
    Regularizer
        A handle to inspect, change or remove the penalty.

    Examples
    --------
    >>> model = nn.Linear(3, 1)
    >>> optimizer = optim.SGD(model.parameters(), lr=0.1)
    >>> handle = regularize(model, optimizer, "l1", 100.0)
    >>> model(torch.ones(3)).sum().backward(); optimizer.step()
    >>> handle.zeros()
    {'weight': 3}
    """
    return Regularizer(optimizer, partial(_targets_of, module, penalty, selection), strength)


def _targets_of(module: nn.Module, penalty: str | Penalty, selection: Selection) -> list[Target]:
    return lay_out(select(module, **selection), penalty)


def regularizer_of(optimizer: optim.Optimizer) -> Regularizer | None:
    hooks = optimizer._optimizer_step_post_hooks.values()
    owners = (getattr(hook, "__self__", None) for hook in hooks)
    return next((owner for owner in owners if isinstance(owner, Regularizer)), None)


class Regularizer:
    """The handle that `regularize` returns. As a context manager, it removes the penalty on exit.

    Its state is saved, loaded and copied with the optimiser's.

    Attributes
    ----------
    strength : float
        The factor of ``R(w)``. It may be changed at any time.

    Examples
    --------
    >>> model = nn.Linear(3, 1)
    >>> _ = nn.init.ones_(model.weight)
    >>> with regularize(model, optim.SGD(model.parameters()), "l2", 0.5) as handle:
    ...     handle.value()
    1.5
    """

    def __init__(
        self, optimizer: optim.Optimizer, find_targets: Callable[[], list[Target]], strength: float
    ) -> None:
        self.strength, self._find_targets = strength, find_targets
        self._optimizer = optimizer = unwrapped(optimizer)
        if type(optimizer) not in KNOWN:
            raise ValueError(
                f"regularize has no step rule for {type(optimizer).__name__}, so the penalty would "
                f"be wrong. Use {', '.join(known.__name__ for known in KNOWN)}."
            )
        if regularizer_of(optimizer):
            raise ValueError("The optimiser already has a penalty. Call its handle's remove().")
        self._targets, self._trained = find_targets(), self._trained_now()
        self._roundings = 0
        self._clip_factors: dict[str, Factor] = {}
        self._groups()
        self._watch_gradients()
        for kind, method in _HOOKS.items():
            getattr(optimizer, f"register_{kind}_hook")(getattr(self, method))
        # Distributed checkpoints restore only the keys that the live group has.
        optimizer.param_groups[0][_KEY] = None
        vars(optimizer)["__getstate__"] = self._optimizer_with_hooks

    @property
    def strength(self) -> float:
        """The factor of ``R(w)``. It may be changed at any time."""
        return self._strength

    @strength.setter
    def strength(self, value: float) -> None:
        check_number("strength", value)
        self._strength = float(value)

    @property
    def targets(self) -> list[Target]:
        """The penalised tensors, with any that the optimiser has begun to train since the start."""
        if (trained := self._trained_now()) - self._trained:
            earlier = {id(target.tensor): target for target in self._targets}
            found = [t for t in self._find_targets() if id(t.tensor) in trained]
            found = [target.continuing(earlier.pop(id(target.tensor), None)) for target in found]
            frozen = [target for target in earlier.values() if not target.tensor.requires_grad]
            self._targets = found + frozen
            self._trained |= trained
            self._watch_gradients()
        return self._targets

    def value(self) -> float:
        """What the penalty adds to the loss.

        Returns
        -------
        float
            ``strength · R(w)``.
        """
        return self.strength * sum(target.value() for target in self.targets)

    def zeros(self) -> dict[str, int]:
        """Count the weights that are exactly zero.

        Returns
        -------
        dict of str to int
            The count for each penalised tensor, by name.
        """
        return {target.name: int((target.tensor == 0).sum()) for target in self.targets}

    @torch.no_grad()
    def reweight(self) -> None:
        """Start a second pass: penalise each group by the inverse of its relative norm so far.

        Without one, a strength that removes the useless groups also shrinks the useful ones.
        """
        for target in self.targets:
            target.reweight()

    def remove(self) -> None:
        """Take the penalty off the optimiser."""
        if regularizer_of(self._optimizer) is not self:
            return
        for name, hooks in self._own_hooks().items():
            for key in hooks:
                del getattr(self._optimizer, name)[key]
        del vars(self._optimizer)["__getstate__"]
        self._optimizer.param_groups[0].pop(_KEY, None)
        self._backward.remove()
        self._note_clipping()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.remove()

    def __repr__(self) -> str:
        zeros = self.zeros()
        lines = [
            f"  {t.name}: {zeros[t.name]:,} of {t.tensor.numel():,} zero" for t in self.targets
        ]
        return "\n".join([f"Penalty {self.value():.4g} at strength {self.strength:g}", *lines])

    def state_dict(self) -> dict[str, Any]:
        """The penalty's state. The optimiser's ``state_dict`` already includes it.

        Returns
        -------
        dict
            The strength, and each tensor's factors and prior mean.
        """
        return {
            "strength": self.strength,
            "count": self._roundings,
            "springs": {target.name: tuple(target.spring) for target in self.targets},
            "clipping": tuple(target.clipping for target in self.targets),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Continue from a saved state.

        Parameters
        ----------
        state : dict
            What `state_dict` returned.
        """
        targets = {target.name: target for target in self.targets}
        if set(state["springs"]) != set(targets):
            raise ValueError("The checkpoint's penalty was on other tensors than this one is.")
        self.strength, self._roundings = state["strength"], state["count"]
        clippings = state.get("clipping", [None] * len(targets))
        for (name, spring), clipping in zip(state["springs"].items(), clippings, strict=True):
            targets[name].spring, targets[name].clipping = Spring(*spring), clipping

    def _on_save(self, optimizer: optim.Optimizer, state: dict[str, Any]) -> None:
        state[_KEY] = self.state_dict()
        # Distributed checkpoints drop the key above but keep the groups, and store a tuple whole.
        state["param_groups"][0][_KEY] = (state[_KEY],)

    def _on_load(self, optimizer: optim.Optimizer, state: dict[str, Any]) -> None:
        first, *others = state["param_groups"]
        [saved] = first.get(_KEY) or [state.get(_KEY)]
        if saved:
            self.load_state_dict(saved)
        state["param_groups"] = [{**first, _KEY: None}, *others]

    def _own_hooks(self) -> dict[str, OrderedDict[int, Any]]:
        """This penalty's entries in each of the optimiser's tables of hooks."""
        names = [f"_optimizer_{kind}_hooks" for kind in _HOOKS]
        return {
            name: OrderedDict(
                (key, hook)
                for key, hook in getattr(self._optimizer, name).items()
                if getattr(hook, "__self__", None) is self
            )
            for name in names
        }

    def _optimizer_with_hooks(self) -> dict[str, Any]:
        """What a copy or a pickle of the optimiser gets. PyTorch would leave out every hook."""
        state = type(self._optimizer).__getstate__(self._optimizer)
        return state | self._own_hooks() | {"__getstate__": self._optimizer_with_hooks}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_backward": None, "_trained": set()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._watch_gradients()

    def _trained_now(self) -> set[int]:
        groups = self._optimizer.param_groups
        return {
            id(tensor) for group in groups for tensor in group["params"] if tensor.requires_grad
        }

    def _groups(self) -> list[dict[str, Any]]:
        """Each target's parameter group. Loading a checkpoint replaces them, so look each time."""
        groups = {id(p): group for group in self._optimizer.param_groups for p in group["params"]}
        for target in self._targets:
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
        return [groups[id(target.tensor)] for target in self._targets]

    def _watch_gradients(self) -> None:
        self._backward = AfterBackward(self._after_backward, [t.tensor for t in self._targets])

    def _after_backward(self) -> None:
        for target in self.targets:
            watch(target.tensor)

    def _note_clipping(self) -> None:
        for target in self._targets:
            if (factor := stop_watching(target.tensor)) is not None:
                self._clip_factors[target.name] = factor

    def _before_step(self, optimizer: optim.Optimizer, *arguments: Any) -> None:
        _ = self.targets  # a prior on the module itself must see new layers before they move
        if next(reversed(optimizer._optimizer_step_pre_hooks.values())) == self._before_step:
            self._note_clipping()  # no later hook can clip, so the step may have plain gradients

    @torch.no_grad()
    def _after_step(self, optimizer: optim.Optimizer, *arguments: Any) -> None:
        self._note_clipping()  # a closure, as in Lightning, clips during the step
        clip_factors, self._clip_factors = self._clip_factors, {}
        # Under a fused optimiser, a step that GradScaler skips still runs the hooks.
        if getattr(optimizer, "found_inf", None):
            return
        for target, group in zip(self._targets, self._groups(), strict=True):
            if target.tensor.grad is not None:
                self._roundings += target.is_half_precision
                step = last_step(optimizer, group, target.tensor)
                target.note_clipping(clip_factors.get(target.name), step)
                target.shrink(step, self.strength, self._roundings)
