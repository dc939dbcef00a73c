"""A Gaussian prior's mean and variances, matched to a module's tensors."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import torch
from torch import Tensor, nn

from hooke._strengths import Spring
from hooke.penalties import GaussianPrior
from hooke.torch._roles import TensorInfo
from hooke.torch._selection import matching


def prior_springs(infos: Sequence[TensorInfo], prior: GaussianPrior) -> list[Spring]:
    covariance: Any = prior.covariance
    variances: list[Any] = [1.0] * len(infos)
    by_pattern = covariance if isinstance(covariance, Mapping) else {"*": covariance}
    for pattern, variance in by_pattern.items():
        for k in matching(infos, pattern):
            is_number = isinstance(variance, Real)
            variances[k] = float(variance) if is_number else _like(infos[k], variance)
            if not torch.all(torch.as_tensor(variances[k]) > 0):
                raise ValueError("The prior's covariance must hold variances above zero.")
    parts = zip(infos, variances, _means(infos, prior.mean), strict=True)
    return [Spring(info.factor / variance, None, mean) for info, variance, mean in parts]


def _means(infos: Sequence[TensorInfo], mean: Any) -> list[Any]:
    """Tensors that the earlier model lacks, such as a fresh head's, are pulled to zero."""
    earlier = mean.state_dict() if isinstance(mean, nn.Module) else mean
    if not isinstance(earlier, Mapping):
        return [_like(info, mean) if torch.as_tensor(mean).any() else None for info in infos]

    def found(prefixes: tuple[str, str]) -> list[Any]:
        own, other = prefixes
        matches = []
        for info in infos:
            keys = [other + name.removeprefix(own) for name in info.names if name.startswith(own)]
            values = [earlier[key] for key in keys if key in earlier]
            matches.append(next((v for v in values if v.shape == info.tensor.shape), None))
        return matches

    # Either model may sit inside a wrapper, whose name then starts all of its own.
    candidates = [
        ("", ""),
        *((p, "") for p in _prefixes([p.name for p in infos])),
        *(("", p) for p in _prefixes(earlier)),
    ]
    values = max(map(found, candidates), key=lambda values: sum(v is not None for v in values))
    if all(value is None for value in values):
        raise ValueError(
            f"The prior's mean shares no tensor with the module: it has {list(earlier)[:3]}, "
            f"and the module has {[info.name for info in infos[:3]]}."
        )
    return [None if v is None else _like(info, v) for info, v in zip(infos, values, strict=True)]


def _prefixes(names: Any) -> list[str]:
    pieces = [name.split(".") for name in names]
    return sorted({".".join(p[:n]) + "." for p in pieces for n in (1, 2) if len(p) > n})


def _like(info: TensorInfo, values: Any) -> Tensor:
    dtype = torch.promote_types(info.tensor.dtype, torch.float32)
    copy = torch.as_tensor(values, dtype=dtype).detach().to(info.tensor.device, copy=True)
    try:
        copy.expand_as(info.tensor)
    except RuntimeError:
        raise ValueError(
            f"The prior has shape {tuple(copy.shape)} for {info.name}, whose shape is "
            f"{tuple(info.tensor.shape)}."
        ) from None
    return copy
