"""What each tensor of a module is for."""

import re
from dataclasses import dataclass, replace
from itertools import pairwise

from torch import nn

_NORMS = (nn.modules.batchnorm._NormBase, nn.GroupNorm, nn.LayerNorm, nn.RMSNorm)
_LAYERS = (
    *(nn.Linear, nn.Bilinear, nn.modules.conv._ConvNd),
    *(nn.RNNBase, nn.RNNCellBase, nn.MultiheadAttention),
)
_LOOKUP_NAME = re.compile(r"(^|_)(pos|pe|position\w*|emb|embed\w*|tokens?|cls)($|_)", re.IGNORECASE)
_GAIN_NAME = re.compile(r"gamma|beta|gain|scale|weight_g|original0")
_FIRST_COUNTS = ("frozen", "declared", "norm", "bias", "embedding", "gain", "weight")
"""For a tensor that is tied into several places."""


@dataclass(frozen=True, eq=False)
class Part:
    """One tensor, however many names it has."""

    names: tuple[str, ...]
    tensor: nn.Parameter
    owner: nn.Module
    role: str
    reason: str
    norm_after: nn.Module | None
    """The normalisation that undoes any scaling of these weights."""
    factor: float = 0.0
    """Multiplies the strength; 0 where the tensor is exempt."""

    @property
    def name(self) -> str:
        return self.names[0]


def find_parts(module: nn.Module) -> list[Part]:
    """In the order of definition."""
    if not isinstance(module, nn.Module):
        raise TypeError(f"Expected a torch.nn.Module; got a {type(module).__name__}.")
    declared, parts = _declared_exempt(module), dict[int, Part]()
    norms = _norms_after(module)
    for prefix, owner in module.named_modules(remove_duplicate=False):
        for own_name, tensor in owner.named_parameters(recurse=False, remove_duplicate=False):
            name = f"{prefix}.{own_name}".lstrip(".")
            if nn.parameter.is_lazy(tensor):
                raise ValueError(f"{name} has no shape yet. Run the module on one batch first.")
            role, reason = _role(owner, own_name, tensor)
            if _is_flattened(owner, own_name, tensor):
                raise ValueError(
                    f"{name} is flattened, which hides whether it holds weights or biases. Use "
                    "the module before it is wrapped or flattened."
                )
            if not tensor.requires_grad:
                role, reason = "frozen", "frozen"
            elif getattr(tensor, "_no_weight_decay", False) or any(
                f"{name}.".startswith(f"{exempt}.") for exempt in declared
            ):
                role, reason = "declared", "the module declares no weight decay for it"
            part = Part((name,), tensor, owner, role, reason, norms.get(owner))
            if earlier := parts.get(id(tensor)):
                ruling = min(earlier, part, key=lambda p: _FIRST_COUNTS.index(p.role))
                part = replace(ruling, names=(*earlier.names, name))
            parts[id(tensor)] = part
    return list(parts.values())


def _declared_exempt(module: nn.Module) -> set[str]:
    found = set()
    for prefix, owner in module.named_modules():
        for attribute in ("no_weight_decay", "_no_weight_decay"):
            names = getattr(owner, attribute, None) or ()
            names = names() if callable(names) else names
            if names is True:
                names = [name for name, _ in owner.named_parameters()]
            found |= {f"{prefix}.{name}".lstrip(".") for name in names}
    return found


def _norms_after(module: nn.Module) -> dict[nn.Module, nn.Module]:
    """The layers that a normalisation follows, by the order of definition."""
    found: dict[nn.Module, nn.Module] = {}
    for parent in module.modules():
        for layer, norm in pairwise(parent.children()):
            width = getattr(layer, "out_channels", getattr(layer, "out_features", -1))
            is_next = getattr(norm, "num_features", 0) == width or isinstance(parent, nn.Sequential)
            if isinstance(norm, _NORMS) and width > 0 and is_next:
                found[layer] = norm
    return found


def _is_flattened(owner: nn.Module, name: str, tensor: nn.Parameter) -> bool:
    is_shard = isinstance(owner, _LAYERS) and name == "weight" and tensor.ndim == 1
    return is_shard or "flat_param" in name or type(tensor).__name__ == "FlatParameter"


def _role(owner: nn.Module, name: str, tensor: nn.Parameter) -> tuple[str, str]:
    kind = type(owner).__name__
    is_vector = sum(size > 1 for size in tensor.shape) <= 1
    if isinstance(owner, _NORMS) or (
        kind.lower().rstrip("123d").endswith("norm") and not isinstance(owner, _LAYERS)
    ):
        return "norm", f"part of a normalisation ({kind})"
    if isinstance(owner, nn.Embedding | nn.EmbeddingBag):
        return "embedding", "an embedding table"
    if "bias" in name.split("_"):
        return "bias", "a bias"
    if isinstance(owner, _LAYERS) and name != "weight_g" and tensor.ndim > 1:
        return "weight", f"weights of {kind}"
    if tensor.ndim > 1 and (
        _LOOKUP_NAME.search(name) or (tensor.ndim == 3 and len(tensor) == 1 and not is_vector)
    ):
        return "embedding", "a learned position or token"
    if is_vector and (tensor.ndim != 2 or _GAIN_NAME.search(name)):
        return "gain", "a lone vector or number, so an offset or a gain"
    return "weight", f"a matrix of {kind}"
