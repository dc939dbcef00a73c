"""A penalty laid over a module's tensors, and its proximal step on one of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import torch
from torch import Tensor, nn

from hooke._common import check_choice
from hooke.network._springs import Spring
from hooke.penalties import (
    L1,
    L2,
    NAMED,
    GaussianPrior,
    GroupNorm,
    InputSparsity,
    Penalty,
    as_penalty,
)
from hooke.torch._roles import Part
from hooke.torch._selection import matching
from hooke.torch._steps import Step

GROUPS = ("inputs", "units", "filters")
_CACHED = 1 << 17
"""So many floats stay in a CPU's cache from one operation to the next."""


@dataclass(eq=False)
class Target:
    name: str
    tensor: Tensor
    penalty: Penalty
    spring: Spring

    def shrink(self, step: Step, strength: float, seed: int) -> None:
        """Take the proximal step in place."""
        weights, penalty = self.tensor, self.penalty
        if weights.element_size() < 4:
            weights = weights.float()
        # The module may have moved to another device since the spring was made.
        self.spring = Spring(
            *(p.to(weights.device) if isinstance(p, Tensor) else p for p in self.spring)
        )
        squares = None if step.squares is None else step.squares.to(weights.dtype)
        is_grouped = type(penalty).pool is not Penalty.pool
        if is_grouped and squares is not None and step.direction is not None:
            # Redo the gradient step with the group's one step size, or it settles off the minimum.
            own, squares = step.sizes(squares), penalty.pool(squares)
            weights += (own - step.sizes(squares)) * step.direction * step.gain
        is_large = weights.is_cpu and weights.numel() > _CACHED and not is_grouped
        rows = max(_CACHED * len(weights) // weights.numel(), 1) if is_large else 0
        blocks: Any = [slice(k, k + rows) for k in range(0, len(weights), rows)] if rows else [...]
        for block in blocks:
            spring = Spring(
                *(
                    p.expand_as(weights)[block] if rows and isinstance(p, Tensor) else p
                    for p in self.spring
                )
            )
            sizes = step.rate if squares is None else step.sizes(squares[block])
            spring = spring._replace(factor=spring.factor * strength)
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


def lay_out(parts: Sequence[Part], penalty: str | Penalty) -> list[Target]:
    """A target for each penalised tensor."""
    if not isinstance(penalty, Penalty):
        check_choice("penalty", penalty, list(dict.fromkeys([*NAMED, *GROUPS])))
    kind = "inputs" if isinstance(penalty, InputSparsity) else penalty
    chosen = [part for part in parts if part.factor]
    if not chosen:
        raise ValueError(
            "No tensor is penalised. audit(module) says why, and include= overrules it."
        )
    penalties = _grouped(chosen, str(kind)) if kind in GROUPS else [as_penalty(kind)] * len(chosen)
    if kind in ("units", "filters"):
        gains = _gains_after(
            [p for p, own in zip(chosen, penalties, strict=True) if own.sparse], parts
        )
        chosen, penalties = chosen + gains, penalties + [L1()] * len(gains)
    springs = [Spring(part.factor) for part in chosen]
    if isinstance(penalty, GaussianPrior):
        pairs = zip(
            _precisions(chosen, penalty.covariance), _means(chosen, penalty.mean), strict=True
        )
        springs = [
            Spring(s.factor * p, None, mean) for s, (p, mean) in zip(springs, pairs, strict=True)
        ]
    laid = zip(chosen, penalties, springs, strict=True)
    return [Target(part.name, part.tensor, own, spring) for part, own, spring in laid]


def _grouped(parts: Sequence[Part], kind: str) -> list[Penalty]:
    """Groups on the layers that `kind` is about, and L2 on the rest, or they would just grow."""
    layers = [part for part in parts if part.tensor.ndim > 1]
    if kind == "filters":
        layers = [part for part in layers if part.tensor.ndim > 2]
    else:
        layers = layers[:1] if kind == "inputs" else layers[:-1] or layers
    if not layers:
        raise ValueError(f"The module has no penalised layer with {kind}.")
    return [GroupNorm(_group_sum(part, kind)) if part in layers else L2() for part in parts]


def _gains_after(layers: Sequence[Part], parts: Sequence[Part]) -> list[Part]:
    """BatchNorm undoes any shrinking of a unit, so a unit can only go once its gain has."""
    factors = {layer.norm_after: layer.factor for layer in layers}
    return [
        replace(part, factor=factors[part.owner])
        for part in parts
        if part.owner in factors and hasattr(part.owner, "num_features")
        if part.role == "norm" and not part.factor and part.name.endswith("weight")
    ]


def _group_sum(part: Part, kind: str) -> Any:
    owner, n_axes = part.owner, part.tensor.ndim
    # Most layers store (outputs, inputs, …); these store the inputs first.
    is_transposed = (
        getattr(owner, "transposed", False)
        or part.role == "embedding"
        or type(owner).__name__ == "Conv1D"
    )
    kept = int((kind == "inputs") != is_transposed)
    # Counted from the end, so that they also fit a stack of such tensors.
    axes = [axis - n_axes for axis in range(n_axes) if axis != kept]
    return partial(torch.sum, dim=axes, keepdim=True)


def _precisions(parts: Sequence[Part], covariance: Any) -> list[Any]:
    variances: list[Any] = [1.0] * len(parts)
    by_pattern = covariance if isinstance(covariance, Mapping) else {"*": covariance}
    for pattern, variance in by_pattern.items():
        for k in matching(parts, pattern):
            variances[k] = (
                float(variance) if isinstance(variance, Real) else _like(parts[k], variance)
            )
            if not torch.all(torch.as_tensor(variances[k]) > 0):
                raise ValueError("The prior's covariance must hold variances above zero.")
    return [1 / variance for variance in variances]


def _means(parts: Sequence[Part], mean: Any) -> list[Any]:
    """Tensors that the earlier model lacks, such as a fresh head's, are pulled to zero."""
    earlier = mean.state_dict() if isinstance(mean, nn.Module) else mean
    if not isinstance(earlier, Mapping):
        return [_like(part, mean) if torch.as_tensor(mean).any() else None for part in parts]

    def found(prefixes: tuple[str, str]) -> list[Any]:
        own, other = prefixes
        matches = []
        for part in parts:
            keys = [other + name.removeprefix(own) for name in part.names if name.startswith(own)]
            values = [earlier[key] for key in keys if key in earlier]
            matches.append(next((v for v in values if v.shape == part.tensor.shape), None))
        return matches

    # Either model may sit inside a wrapper, whose name then starts all of its own.
    candidates = [
        ("", ""),
        *((p, "") for p in _prefixes([p.name for p in parts])),
        *(("", p) for p in _prefixes(earlier)),
    ]
    values = max(map(found, candidates), key=lambda values: sum(v is not None for v in values))
    if all(value is None for value in values):
        raise ValueError(
            f"The prior's mean shares no tensor with the module: it has {list(earlier)[:3]}, "
            f"and the module has {[part.name for part in parts[:3]]}."
        )
    return [None if v is None else _like(part, v) for part, v in zip(parts, values, strict=True)]


def _prefixes(names: Any) -> list[str]:
    pieces = [name.split(".") for name in names]
    return sorted({".".join(p[:n]) + "." for p in pieces for n in (1, 2) if len(p) > n})


def _like(part: Part, values: Any) -> Tensor:
    dtype = torch.promote_types(part.tensor.dtype, torch.float32)
    copy = torch.as_tensor(values, dtype=dtype).detach().to(part.tensor.device, copy=True)
    try:
        copy.expand_as(part.tensor)
    except RuntimeError:
        raise ValueError(
            f"The prior has shape {tuple(copy.shape)} for {part.name}, whose shape is "
            f"{tuple(part.tensor.shape)}."
        ) from None
    return copy
