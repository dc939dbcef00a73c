"""Which tensors are penalised, and how strongly."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any, Literal, TypedDict, Unpack

from torch import nn

from hooke._common import check_choice, check_number
from hooke._strengths import INCREASING, depth_factors
from hooke.torch._roles import TensorInfo, describe_tensors

Patterns = str | Sequence[str]
_MOST_NAMES = 40
"""How many tensors an error message lists."""


class Selection(TypedDict, total=False):
    """The keyword arguments that `param_groups` describes."""

    embeddings: bool
    include: Patterns
    exclude: Patterns
    layer_factors: Mapping[str, float] | Literal["increasing"] | None


def param_groups(
    module: nn.Module, weight_decay: float, **selection: Unpack[Selection]
) -> list[dict[str, Any]]:
    """Parameter groups for any optimiser: weights decay, biases and norms do not.

    Parameters
    ----------
    module : torch.nn.Module
        The module to train. Its frozen tensors are left out.
    weight_decay : float
        The optimiser's ``weight_decay`` for the weights.
    **selection
        Which tensors decay, and how strongly:

        - ``embeddings`` (bool, default False): whether embedding tables, learned positions and
          tokens decay.
        - ``include``, ``exclude`` (str or list of str): names of tensors or submodules, in which
          ``*`` stands for anything. ``exclude`` wins.
        - ``layer_factors`` (dict or ``"increasing"``): multipliers of the decay by pattern, where
          the last match counts; or tenfold from the first layer to the last, with geometric mean 1.

    Returns
    -------
    list of dict
        The first argument for a PyTorch optimiser.

    Examples
    --------
    >>> groups = param_groups(nn.Linear(3, 2), 0.01)
    >>> [(len(group["params"]), group["weight_decay"]) for group in groups]
    [(1, 0.01), (1, 0.0)]
    """
    check_number("weight_decay", weight_decay)
    infos = select(module, **selection)
    if weight_decay:
        refuse_parametrised(infos)
    return as_groups(infos, weight_decay)


def refuse_parametrised(infos: Sequence[TensorInfo]) -> None:
    if names := [info.name for info in infos if info.factor and info.form == "parametrised"]:
        raise ValueError(
            f"The weights that the layer uses are computed from {names[0]} by a parametrisation, "
            "so a penalty on it would not be a penalty on them. Leave the layer out with "
            "exclude=, or name the tensor in include= to penalise it as it is stored."
        )


def as_groups(infos: Sequence[TensorInfo], weight_decay: float) -> list[dict[str, Any]]:
    by_factor = defaultdict(list)
    for info in infos:
        if info.role != "frozen":
            by_factor[info.factor].append(info.tensor)
    factors = sorted(by_factor, key=lambda factor: factor == 0)
    return [{"params": by_factor[f], "weight_decay": weight_decay * f} for f in factors]


def select(
    module: nn.Module,
    embeddings: bool = False,
    include: Patterns = (),
    exclude: Patterns = (),
    layer_factors: Mapping[str, float] | Literal["increasing"] | None = None,
) -> list[TensorInfo]:
    """Every tensor, with its factor."""
    roles = ("weight", "embedding") if embeddings else ("weight",)
    infos = [replace(info, factor=float(info.role in roles)) for info in describe_tensors(module)]
    for word, patterns, factor in (("included", include, 1.0), ("excluded", exclude, 0.0)):
        for pattern in [patterns] if isinstance(patterns, str) else patterns:
            for k in matching(infos, pattern):
                if infos[k].role != "frozen":
                    # Naming a parametrised tensor is asking for a penalty on it as it is stored.
                    form = None if factor and infos[k].form == "parametrised" else infos[k].form
                    reason = f"{word} by {pattern!r}"
                    infos[k] = replace(infos[k], factor=factor, reason=reason, form=form)
    # Shrinking weight_norm's direction leaves the effective weights as they are.
    infos = [replace(info, factor=0.0) if info.form == "direction" else info for info in infos]
    scales: dict[int, float] = {}
    if isinstance(layer_factors, Mapping):
        for pattern, factor in layer_factors.items():
            check_number(f"The factor for {pattern!r}", factor)
            scales |= dict.fromkeys(matching(infos, pattern), factor)
    elif layer_factors is not None:
        check_choice(
            "layer_factors, unless it maps patterns to factors,", layer_factors, ["increasing"]
        )
        penalised = [k for k, info in enumerate(infos) if info.factor]
        factors = depth_factors(len(penalised), INCREASING).tolist()
        scales = dict(zip(penalised, factors, strict=False))
    return [replace(info, factor=info.factor * scales.get(k, 1)) for k, info in enumerate(infos)]


def matching(infos: Sequence[TensorInfo], pattern: str) -> list[int]:
    """Where the pattern matches whole dotted pieces of a name."""
    for whole in (f"{pattern}.*", f"*.{pattern}.*"):
        hits = [any(fnmatchcase(f"{name}.", whole) for name in info.names) for info in infos]
        if any(hits):
            return [k for k, is_hit in enumerate(hits) if is_hit]
    names = listed([name for info in infos for name in info.names], _MOST_NAMES)
    raise ValueError(f"The pattern {pattern!r} matches no tensor. The names are: {names}.")


def listed(names: Sequence[str], most: int) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")
