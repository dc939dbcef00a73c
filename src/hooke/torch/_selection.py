"""Which tensors are penalised, and how strongly."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any, TypedDict, Unpack

from torch import nn

from hooke._common import check_choice, check_number
from hooke.network._springs import INCREASING, depth_factors
from hooke.torch._roles import Part, find_parts

Patterns = str | Sequence[str]


class Selection(TypedDict, total=False):
    """The keyword arguments that `param_groups` describes."""

    embeddings: bool
    include: Patterns
    exclude: Patterns
    layer_factors: Mapping[str, float] | str | None


def param_groups(
    module: nn.Module, weight_decay: float, **selection: Unpack[Selection]
) -> list[dict[str, Any]]:
    """Parameter groups for any optimiser: weights decay, biases and norms do not.

    >>> groups = param_groups(nn.Linear(3, 2), 0.01)
    >>> [(len(group["params"]), group["weight_decay"]) for group in groups]
    [(1, 0.01), (1, 0.0)]

    Parameters
    ----------
    embeddings
        Whether embedding tables, learned positions and tokens decay. False by default.
    include, exclude
        Names of tensors or submodules, in which ``*`` stands for anything. `exclude` wins.
    layer_factors
        Multipliers of the decay by pattern, where the last match counts; or ``"increasing"``,
        from the first layer to ten times that on the last, with geometric mean 1.
    """
    check_number("weight_decay", weight_decay)
    return as_groups(select(module, **selection), weight_decay)


def as_groups(parts: Sequence[Part], weight_decay: float) -> list[dict[str, Any]]:
    by_factor = defaultdict(list)
    for part in parts:
        if part.role != "frozen":
            by_factor[part.factor].append(part.tensor)
    factors = sorted(by_factor, key=lambda factor: factor == 0)
    return [{"params": by_factor[f], "weight_decay": weight_decay * f} for f in factors]


def select(
    module: nn.Module,
    embeddings: bool = False,
    include: Patterns = (),
    exclude: Patterns = (),
    layer_factors: Mapping[str, float] | str | None = None,
) -> list[Part]:
    """Every tensor, with its factor."""
    roles = ("weight", "embedding") if embeddings else ("weight",)
    parts = [replace(part, factor=float(part.role in roles)) for part in find_parts(module)]
    for word, patterns, factor in (("included", include, 1.0), ("excluded", exclude, 0.0)):
        for pattern in [patterns] if isinstance(patterns, str) else patterns:
            for k in matching(parts, pattern):
                if parts[k].role != "frozen":
                    parts[k] = replace(parts[k], factor=factor, reason=f"{word} by {pattern!r}")
    scales: dict[int, float] = {}
    if isinstance(layer_factors, Mapping):
        for pattern, factor in layer_factors.items():
            check_number(f"The factor for {pattern!r}", factor)
            scales |= dict.fromkeys(matching(parts, pattern), factor)
    elif layer_factors is not None:
        check_choice(
            "layer_factors, unless it maps patterns to factors,", layer_factors, ["increasing"]
        )
        penalised = [k for k, part in enumerate(parts) if part.factor]
        scales = dict(
            zip(penalised, depth_factors(len(penalised), INCREASING).tolist(), strict=False)
        )
    return [replace(part, factor=part.factor * scales.get(k, 1)) for k, part in enumerate(parts)]


def matching(parts: Sequence[Part], pattern: str) -> list[int]:
    """Where the pattern matches whole dotted pieces of a name."""
    found = [
        k
        for k, part in enumerate(parts)
        if any(fnmatchcase(f"{name}.", f"{pattern}.*") for name in part.names)
    ] or [
        k
        for k, part in enumerate(parts)
        if any(fnmatchcase(f"{name}.", f"*.{pattern}.*") for name in part.names)
    ]
    if not found:
        names = [name for part in parts for name in part.names]
        listed = ", ".join(names[:40]) + (", …" if len(names) > 40 else "")
        raise ValueError(f"The pattern {pattern!r} matches no tensor. The names are: {listed}.")
    return found
