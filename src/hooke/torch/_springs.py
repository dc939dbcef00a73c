"""A penalty laid over a module's tensors, and its proximal step on one of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Real
from typing import Any, Literal, get_args

import torch
from torch import Tensor
from torch.nn.modules.conv import _ConvNd

from hooke._common import check_choice, row_blocks
from hooke._strengths import Spring, inverse_norm_factors
from hooke.penalties import (
    L1,
    L2,
    GaussianPrior,
    GroupNorm,
    GroupSum,
    InputSparsity,
    Penalty,
    as_penalty,
)
from hooke.torch._clipping import Factor
from hooke.torch._priors import prior_springs
from hooke.torch._roles import TensorInfo, stores_inputs_first
from hooke.torch._selection import refuse_parametrised
from hooke.torch._steps import Step

PenaltyName = Literal["l2", "l1", "elasticnet", "inputs", "units", "filters"]
GROUPS = ("inputs", "units", "filters")
_CACHED = 1 << 17
"""So many floats stay in a CPU's cache from one operation to the next."""


@dataclass(eq=False)
class Target:
    """One penalised tensor."""

    name: str
    tensor: Tensor
    penalty: Penalty
    spring: Spring
    layer_factor: float
    clipping: Factor | None = field(default=None, init=False)
    """The recent mean of the factor by which its gradient was clipped, if it ever was."""

    @property
    def is_half_precision(self) -> bool:
        return self.tensor.element_size() < 4

    def continuing(self, earlier: Target | None) -> Target:
        """This target, with what an earlier one for the same tensor has learned."""
        if earlier is None:
            return self
        if type(earlier.penalty) is type(self.penalty):
            factor = earlier.spring.factor * self.layer_factor / earlier.layer_factor
            self.spring = earlier.spring._replace(factor=factor)
        self.clipping = earlier.clipping
        return self

    @torch.no_grad()
    def value(self) -> float:
        """Its share of ``R(w)``, summed on the CPU, as Apple's GPUs have no double precision."""
        return float(self._spring_on("cpu").value(self.penalty, self.tensor.cpu().double()))

    def reweight(self) -> None:
        if isinstance(self.penalty, GroupNorm):
            norms = self.penalty.group_sum(self.tensor.float() ** 2).sqrt()
            self.spring = Spring(self.layer_factor * inverse_norm_factors(norms))

    def note_clipping(self, factor: Factor | None, step: Step) -> None:
        """Average the clipping factor over the same steps as the optimiser does the gradient."""
        if factor is None and self.clipping is None:
            return
        latest = self._widened(1.0 if factor is None else factor)
        earlier = latest if self.clipping is None else self._widened(self.clipping)
        self.clipping = latest + step.memory * (earlier - latest)

    def _widened(self, factor: Factor) -> Factor:
        if not isinstance(factor, Tensor):
            return factor
        return factor.to(self.tensor.device, torch.promote_types(self.tensor.dtype, torch.float32))

    def _spring_on(self, device: torch.device | str) -> Spring:
        return Spring(*(p.to(device) if isinstance(p, Tensor) else p for p in self.spring))

    def shrink(self, step: Step, strength: float, seed: int) -> None:
        """Take the proximal step in place."""
        weights = self.tensor.float() if self.is_half_precision else self.tensor
        # The module may have moved to another device since the spring was made.
        self.spring, penalty = self._spring_on(weights.device), self.penalty
        squares = None if step.squares is None else step.squares.to(weights.dtype)
        is_grouped = type(penalty).pool is not Penalty.pool
        if is_grouped and squares is not None:
            # Redo the gradient step with the group's one step size, or it settles off the minimum.
            own, squares = step.sizes(squares), penalty.pool(squares)
            weights += (own - step.sizes(squares)) * step.direction * step.gain
        clipping: Any = 1.0 if self.clipping is None else self.clipping
        if is_grouped and isinstance(clipping, Tensor) and clipping.numel() > 1:
            # Clipping by value gave each weight its own factor, and a group must share one.
            own, clipping = clipping, penalty.pool(clipping)
            sizes = step.rate if squares is None else step.sizes(squares)
            weights += sizes * step.direction * step.gain * (1 - clipping / own)
        is_large = weights.is_cpu and weights.numel() > _CACHED and not is_grouped
        blocks: Any = (
            row_blocks(len(weights), weights[0].numel(), _CACHED, 1) if is_large else [...]
        )
        for block in blocks:
            whole: list[Any] = [clipping, *self.spring]
            scale, factor, unit, rest = (
                p.expand_as(weights)[block] if is_large and isinstance(p, Tensor) and p.ndim else p
                for p in whole
            )
            sizes = step.rate if squares is None else step.sizes(squares[block])
            spring = Spring(factor * (strength * scale), unit, rest)
            weights[block] = spring.prox(penalty, weights[block], sizes)
        if weights is not self.tensor:
            self.tensor.copy_(_rounded_fairly(weights, self.tensor.dtype, seed))


def _rounded_fairly(exact: Tensor, dtype: torch.dtype, seed: int) -> Tensor:
    """Up or down at random and right on average, so that a small decay is not lost."""
    near = exact.to(dtype)
    error = exact - near
    other = torch.nextafter(near, torch.where(error > 0, torch.inf, -torch.inf).to(dtype))
    generator = torch.Generator(exact.device).manual_seed(seed)
    draws = torch.rand(exact.shape, generator=generator, device=exact.device)
    return torch.where(draws * (other - near).abs() < error.abs(), other, near)


def lay_out(infos: Sequence[TensorInfo], penalty: str | Penalty) -> list[Target]:
    """A target for each penalised tensor."""
    if not isinstance(penalty, Penalty):
        check_choice("penalty", penalty, get_args(PenaltyName))
    kind = "inputs" if isinstance(penalty, InputSparsity) else penalty
    refuse_parametrised(infos)
    chosen = [info for info in infos if info.factor]
    if not chosen:
        raise ValueError(
            "No tensor is penalised. audit(module) says why, and include= overrules it."
        )
    penalties = _grouped(chosen, str(kind)) if kind in GROUPS else [as_penalty(kind)] * len(chosen)
    if kind in ("units", "filters"):
        grouped = [info for info, own in zip(chosen, penalties, strict=True) if own.sparse]
        gains = _gains_after(grouped, infos)
        chosen, penalties = chosen + gains, penalties + [L1()] * len(gains)
    springs = [Spring(info.factor) for info in chosen]
    if isinstance(penalty, GaussianPrior):
        springs = prior_springs(chosen, penalty)
    targets = []
    for info, own, spring in zip(chosen, penalties, springs, strict=True):
        if info.form == "magnitude" and not _is_exact_on_magnitudes(info, own, kind):
            raise ValueError(
                f"{info.name} is under weight_norm, where only L2 and groups along its dim reach "
                "the effective weights. Remove the parametrisation, or exclude= the layer."
            )
        targets.append(Target(info.name, info.tensor, own, spring, info.factor))
    return targets


def _is_exact_on_magnitudes(info: TensorInfo, penalty: Penalty, kind: str | Penalty) -> bool:
    """Under weight_norm a slice has the norm ``|g|``, so a penalty on those norms is one on g."""
    if isinstance(penalty, GaussianPrior):
        return isinstance(penalty.mean, Real) and not penalty.mean
    if kind in GROUPS and penalty.sparse:
        axis, norms = _group_axis(info, str(kind)), info.tensor
        is_whole_slices = axis == 0 or getattr(info.owner, "groups", 1) == 1
        is_by_slice = norms.ndim > 1 and norms.numel() == norms.shape[axis] == info.shape[axis]
        return is_whole_slices and is_by_slice
    return type(penalty) is L2


def _grouped(infos: Sequence[TensorInfo], kind: str) -> list[Penalty]:
    """Groups on the layers that `kind` is about, and L2 on the rest, or they would just grow."""
    layers = [info for info in infos if len(info.shape) > 1]
    if kind == "filters":
        layers = [info for info in layers if len(info.shape) > 2]
    else:
        layers = layers[:1] if kind == "inputs" else layers[:-1] or layers
    if not layers:
        raise ValueError(f"The module has no penalised layer with {kind}.")
    return [GroupNorm(_group_sum(info, kind)) if info in layers else L2() for info in infos]


def _gains_after(layers: Sequence[TensorInfo], infos: Sequence[TensorInfo]) -> list[TensorInfo]:
    """BatchNorm undoes any shrinking of a unit, so a unit can only go once its gain has."""
    factors = {layer.norm_after: layer.factor for layer in layers}
    return [
        replace(info, factor=factors[info.owner])
        for info in infos
        if info.owner in factors and hasattr(info.owner, "num_features")
        if info.role == "norm" and not info.factor and info.name.endswith("weight")
    ]


def _group_axis(info: TensorInfo, kind: str) -> int:
    is_inputs_first = stores_inputs_first(info.owner) or info.role == "embedding"
    return int((kind == "inputs") != is_inputs_first)


def _group_sum(info: TensorInfo, kind: str) -> GroupSum:
    kept, n_axes = _group_axis(info, kind), info.tensor.ndim
    # Counted from the end, so that they also fit a stack of such tensors.
    axes = [axis - n_axes for axis in range(n_axes) if axis != kept]
    if kept == 1 and isinstance(info.owner, _ConvNd) and info.owner.groups > 1:
        return partial(_sum_within_blocks, axes=axes, n_blocks=info.owner.groups)
    return partial(torch.sum, dim=axes, keepdim=True)


def _sum_within_blocks(values: Tensor, axes: list[int], n_blocks: int) -> Tensor:
    """A grouped convolution's second axis means other channels in each block of its first."""
    first = axes[0]
    blocks = values.unflatten(first, (n_blocks, -1))
    sums = blocks.sum(axes, keepdim=True)
    return sums.repeat_interleave(blocks.shape[first], first).flatten(first - 1, first)
