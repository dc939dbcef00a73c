"""What each tensor of a module is for."""

import copy
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal, NamedTuple, get_args

from torch import Size, Tensor, nn
from torch.nn.utils.parametrize import is_parametrized

_NORMS = (nn.modules.batchnorm._NormBase, nn.GroupNorm, nn.LayerNorm, nn.RMSNorm)
_LAYERS = (
    *(nn.Linear, nn.Bilinear, nn.modules.conv._ConvNd),
    *(nn.RNNBase, nn.RNNCellBase, nn.MultiheadAttention),
)
_LOOKUP_NAME = re.compile(r"(^|_)(pos|pe|position\w*|emb|embed\w*|tokens?|cls)($|_)", re.IGNORECASE)
_GAIN_NAME = re.compile(r"gamma|beta|gain|scale")

Role = Literal["frozen", "declared", "norm", "bias", "embedding", "gain", "weight"]
"""A tensor that is tied into several places gets the one of its roles that is listed first."""
Form = Literal["magnitude", "direction", "parametrised"]
"""A tensor's part in computing the effective weights: weight_norm's g or v, or any other."""
_FORMS = {
    "magnitude": ": their norms under weight_norm",
    "direction": ": only their direction under weight_norm",
    "parametrised": ", before a parametrisation",
}


@dataclass(frozen=True, eq=False)
class TensorInfo:
    """One tensor, however many names it has."""

    names: tuple[str, ...]
    tensor: nn.Parameter
    owner: nn.Module
    shape: Size
    """That of the effective weights, which under weight_norm is not the tensor's."""
    form: Form | None
    role: Role
    reason: str
    norm_after: nn.Module | None
    """The normalisation that undoes any scaling of these weights."""
    factor: float = 0.0
    """Multiplies the strength; 0 where the tensor is exempt."""

    @property
    def is_sparse(self) -> bool:
        """Whether its gradient is a sparse tensor."""
        gradient = self.tensor.grad
        is_lookup = isinstance(self.owner, nn.Embedding | nn.EmbeddingBag) and self.owner.sparse
        return is_lookup or (gradient is not None and gradient.is_sparse)

    @property
    def name(self) -> str:
        return self.names[0]


def describe_tensors(module: nn.Module) -> list[TensorInfo]:
    """In the order of definition."""
    if not isinstance(module, nn.Module):
        raise TypeError(f"Expected a torch.nn.Module; got a {type(module).__name__}.")
    declared, infos = _declared_exempt(module), dict[int, TensorInfo]()
    norms = _norms_after(module)
    for name, tensor, place in _places(module, ""):
        if nn.parameter.is_lazy(tensor):
            raise ValueError(f"{name} has no shape yet. Run the module on one batch first.")
        if _is_flattened(place.owner, name.rpartition(".")[2], tensor) and not place.form:
            raise ValueError(
                f"{name} is flattened, which hides whether it holds weights or biases. Use "
                "the module before it is wrapped or flattened."
            )
        role, reason = _role(place.owner, place.name, place.like)
        if place.form and role in ("weight", "embedding"):
            reason += _FORMS[place.form]
        if not tensor.requires_grad:
            role, reason = "frozen", "frozen"
        elif getattr(tensor, "_no_weight_decay", False) or any(
            f"{name}.".startswith(f"{exempt}.") for exempt in declared
        ):
            role, reason = "declared", "the module declares no weight decay for it"
        owner = place.owner
        info = TensorInfo(
            (name,), tensor, owner, place.like.shape, place.form, role, reason, norms.get(owner)
        )
        if earlier := infos.get(id(tensor)):
            ruling = min(earlier, info, key=lambda one: get_args(Role).index(one.role))
            info = replace(ruling, names=(*earlier.names, name))
        infos[id(tensor)] = info
    return list(infos.values())


def copied(module: nn.Module) -> nn.Module:
    """A deep copy, also of a module in which a hook such as weight_norm's computed the weights."""
    values = (value for layer in module.modules() for value in vars(layer).values())
    computed = [value for value in values if isinstance(value, Tensor) and not value.is_leaf]
    return copy.deepcopy(module, {id(tensor): tensor.detach().clone() for tensor in computed})


def stores_inputs_first(layer: nn.Module) -> bool:
    """Most layers store (outputs, inputs, …). Transposed convolutions and GPT-2's do not."""
    return getattr(layer, "transposed", False) or type(layer).__name__ == "Conv1D"


class _Place(NamedTuple):
    """The attribute of a layer that a tensor is, or from which that attribute is computed."""

    owner: nn.Module
    name: str
    like: nn.Parameter
    """A tensor with the attribute's shape."""
    form: Form | None = None


def _places(owner: nn.Module, prefix: str) -> Iterator[tuple[str, nn.Parameter, _Place]]:
    """Every tensor with its full name. Both of PyTorch's ways to parametrise are seen through."""
    own = dict(owner.named_parameters(recurse=False, remove_duplicate=False))
    places = {name: _Place(owner, name, tensor) for name, tensor in own.items()}
    for hook in owner._forward_pre_hooks.values():
        if type(hook).__name__ == "WeightNorm":
            name, direction = hook.name, own[f"{hook.name}_v"]  # type: ignore[attr-defined]
            places[f"{name}_g"] = _Place(owner, name, direction, "magnitude")
            places[f"{name}_v"] = _Place(owner, name, direction, "direction")
        elif type(hook).__name__ == "SpectralNorm":
            name = hook.name  # type: ignore[attr-defined]
            places[f"{name}_orig"] = _Place(owner, name, own[f"{name}_orig"], "parametrised")
    yield from ((prefix + name, tensor, places[name]) for name, tensor in own.items())
    for child_name, child in owner._modules.items():
        if child_name == "parametrizations" and is_parametrized(owner):
            for name, steps in child.items():  # type: ignore[union-attr, operator]
                is_weight_norm = [type(step).__name__ for step in steps] == ["_WeightNorm"]
                forms: dict[str, Form] = {"original0": "magnitude", "original1": "direction"}
                like = steps.original1 if is_weight_norm else getattr(steps, "original", None)
                for inner, tensor in steps.named_parameters():
                    form = forms[inner] if is_weight_norm else "parametrised"
                    place = _Place(owner, name, tensor if like is None else like, form)
                    yield f"{prefix}{child_name}.{name}.{inner}", tensor, place
        elif child is not None:
            yield from _places(child, f"{prefix}{child_name}.")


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


def _role(owner: nn.Module, name: str, tensor: nn.Parameter) -> tuple[Role, str]:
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
    if isinstance(owner, _LAYERS) and tensor.ndim > 1:
        return "weight", f"weights of {kind}"
    if tensor.ndim > 1 and (
        _LOOKUP_NAME.search(name) or (tensor.ndim == 3 and len(tensor) == 1 and not is_vector)
    ):
        return "embedding", "a learned position or token"
    if is_vector and (tensor.ndim != 2 or _GAIN_NAME.search(name)):
        return "gain", "a lone vector or number, so an offset or a gain"
    return "weight", f"a matrix of {kind}"
