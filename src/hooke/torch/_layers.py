"""Linear layers and convolutions under one view, so that their inputs and units can be cut."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.conv import _ConvNd

from hooke.torch._roles import stores_inputs_first

_SIZES = (("out_features", "out_channels", "nf"), ("in_features", "in_channels", "nx"))
"""What layers call their numbers of units and of inputs."""
UNITS, INPUTS = 0, 1


def is_layer(module: nn.Module) -> bool:
    """Whether each of its units reads all of its inputs, through one stored tensor."""
    is_affine = isinstance(module, nn.Linear | _ConvNd) or type(module).__name__ == "Conv1D"
    is_stored = isinstance(getattr(module, "weight", None), nn.Parameter)
    return is_affine and is_stored and getattr(module, "groups", 1) == 1


def with_tied_tensors(module: nn.Module) -> set[nn.Module]:
    """The submodules that share a tensor with another. Cutting one would untie them."""
    own = {layer: list(map(id, layer.parameters(recurse=False))) for layer in module.modules()}
    uses = Counter(key for keys in own.values() for key in keys)
    return {layer for layer, keys in own.items() if any(uses[key] > 1 for key in keys)}


def weights_of(layer: Any) -> Tensor:
    """A view of shape (units, inputs, …)."""
    weights = layer.weight.detach()
    return weights.transpose(0, 1) if stores_inputs_first(layer) else weights


def channel_axis(layer: Any) -> int:
    """Of its input and its output, counted from the end."""
    return -1 - len(getattr(layer, "kernel_size", ()))


def is_used(layer: nn.Module, side: int) -> Tensor:
    """For each unit or each input, whether it has a weight that is not zero."""
    return weights_of(layer).movedim(side, 0).flatten(1).any(dim=1)


def cut(layer: Any, side: int, removed: Sequence[int]) -> nn.Module:
    """Take some units or inputs out of the layer."""
    kept = sorted(set(range(weights_of(layer).shape[side])) - set(removed))
    index = torch.tensor(kept, device=layer.weight.device)
    axis = int(side != stores_inputs_first(layer))
    layer.weight = nn.Parameter(layer.weight.detach().index_select(axis, index))
    if side == UNITS and layer.bias is not None:
        layer.bias = nn.Parameter(layer.bias.detach()[index])
    for name in set(_SIZES[side]) & set(vars(layer)):
        setattr(layer, name, len(kept))
    return layer


def takes_constants_as_bias(layer: Any) -> bool:
    """With zero padding or transposition, a constant image adds less at some places."""
    if not isinstance(layer, _ConvNd):
        return True
    is_padded = layer.padding_mode == "zeros" and any(layer._reversed_padding_repeated_twice)
    return not (is_padded or layer.transposed)


def fold_into_bias(layer: Any, columns: Tensor, values: Tensor) -> None:
    """Let the bias do what these constant inputs did."""
    weights = weights_of(layer)[:, columns]
    shift = weights.reshape(*weights.shape[:2], -1).sum(dim=2) @ values
    if shift.any():
        layer.bias = nn.Parameter(shift if layer.bias is None else layer.bias.detach() + shift)


def fold_into_input(layer: Any, columns: Tensor, ratios: Tensor, carrier: int) -> None:
    """Let one constant input also do what others did, which are `ratios` times its value."""
    weights = weights_of(layer)
    weights[:, carrier] += torch.einsum("ui...,i->u...", weights[:, columns], ratios)


def is_adapted(layer: nn.Module, side: int) -> bool:
    return hasattr(layer, ("kept_units", "kept_inputs")[side])


def adapt(layer: Any, side: int) -> None:
    """Cut the inputs or units that have no weights, and keep the layer's outer shapes by a hook."""
    used = is_used(layer, side)
    used[0] |= not used.any()  # a convolution cannot be empty
    kept, removed = used.nonzero()[:, 0], (~used).nonzero()[:, 0].tolist()
    if side == INPUTS:
        layer.register_buffer("kept_inputs", kept)
        layer.register_forward_pre_hook(_select_inputs)
    else:
        biases = layer.weight.new_zeros(len(used)) if layer.bias is None else layer.bias.detach()
        layer.register_buffer("kept_units", kept)
        layer.register_buffer(
            "constant_units", biases.reshape(-1, *[1] * (-1 - channel_axis(layer)))
        )
        layer.register_forward_hook(_restore_units, prepend=True)
    cut(layer, side, removed)


def _select_inputs(layer: Any, args: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return args[0].index_select(channel_axis(layer), layer.kept_inputs), *args[1:]


def _restore_units(layer: Any, args: tuple[Tensor, ...], outputs: Tensor) -> Tensor:
    axis, shape = channel_axis(layer), list(outputs.shape)
    shape[axis] = len(layer.constant_units)
    constants = layer.constant_units.to(outputs.dtype).expand(shape)
    return constants.index_copy(axis, layer.kept_units, outputs)
