"""Proving which of a layer's inputs are constants, whatever the module is given.

A unit that is merely inactive on an example is not dead. So the module runs on NaN, which stands
for "any value" and spreads through every operation, except where it meets a weight of zero.
"""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_CONVOLUTIONS = (
    *(torch.conv1d, torch.conv2d, torch.conv3d),
    *(torch.conv_transpose1d, torch.conv_transpose2d, torch.conv_transpose3d),
)


def constant_inputs(
    layers: Iterable[nn.Module], run_on_unknowns: Callable[[], object]
) -> dict[nn.Module, Tensor]:
    """The input of each layer that is called just once, with NaN wherever it can vary."""
    calls: dict[nn.Module, list[Tensor]] = {layer: [] for layer in layers}
    hooks = [
        layer.register_forward_pre_hook(
            lambda own, args: calls[own].extend(t.clone() for t in args[:1])
        )
        for layer in calls
    ]
    with torch.no_grad(), _ZeroStopsNaN():
        run_on_unknowns()
    for hook in hooks:
        hook.remove()
    return {layer: inputs[0] for layer, inputs in calls.items() if len(inputs) == 1}


class _ZeroStopsNaN(TorchFunctionMode):
    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs, name = kwargs or {}, getattr(function, "__name__", "")
        if function is torch.addmm and not kwargs:  # as GPT-2's layers call it
            function, args = functional.linear, (args[1], args[2].T, args[0])
        if function in (functional.linear, *_CONVOLUTIONS) and len(args) > 2:
            inputs, weights, _, *settings = args
            # Padding makes a pattern of any constant but zero, which depends on the image's size.
            varies = inputs.isnan() if function is functional.linear else inputs != 0
            reach = function(
                varies.to(inputs), (weights != 0).to(weights), None, *settings, **kwargs
            )
            known = function(inputs.nan_to_num(0), *args[1:], **kwargs)
            return known.masked_fill(reach > 0.5, torch.nan)
        result = function(*args, **kwargs)
        if function in (functional.embedding, functional.embedding_bag):
            return torch.full_like(result, torch.nan)
        if function is functional.batch_norm and kwargs.get("weight") is not None:
            shape = (-1, *[1] * (result.ndim - 2))
            offsets = 0.0 if kwargs["bias"] is None else kwargs["bias"].view(shape)
            return torch.where(kwargs["weight"].view(shape) == 0, offsets, result)
        if name in ("mul", "__mul__") and len(args) == 2 and isinstance(args[1], Tensor):  # a gate
            return result.masked_fill((args[0] == 0) | (args[1] == 0), 0)
        return result
