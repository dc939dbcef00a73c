"""A physically smaller module that gives the same outputs."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize, prune
from torch.nn.utils.spectral_norm import SpectralNorm
from torch.nn.utils.weight_norm import WeightNorm

from hooke.torch import _layers as layers
from hooke.torch._constants import constant_inputs
from hooke.torch._data import map_tensors, tensors_in
from hooke.torch._layers import INPUTS, UNITS
from hooke.torch._roles import copied

Example = Tensor | tuple[Any, ...] | Mapping[str, Any]

_TOLERANCE = 1e-4
"""Of the largest output. Folding constants changes the order of some sums."""
_GPU_TOLERANCE = 3e-3
"""A GPU's convolutions round to about three digits."""
_WORTH_A_COPY = 0.2
"""The share of a layer's units that must be dead to repay copying the rest into place."""
_COMPUTE_WEIGHTS = (WeightNorm, SpectralNorm, prune.BasePruningMethod)
_READ_WEIGHTS_DIRECTLY = (nn.MultiheadAttention, nn.TransformerEncoderLayer)


def shrink(module: nn.Module, example_input: Example) -> nn.Module:
    """Remove the units, filters and inputs that a penalty has switched off.

    What a dead unit's bias still adds is folded into the next layer, so the outputs in evaluation
    mode stay the same up to rounding. Each removal is checked on `example_input` and on a noisy
    copy of it, and undone if it changes them.

    Parameters
    ----------
    module : torch.nn.Module
        Usually trained under `regularize` with ``"units"``, ``"filters"`` or ``"inputs"``. It is
        left as it is.
    example_input : Tensor, tuple or dict
        A small batch: the module's one argument, its positional arguments or its keyword arguments.

    Returns
    -------
    torch.nn.Module
        A smaller copy, which takes the same inputs.

    Examples
    --------
    >>> model = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 1))
    >>> _ = nn.init.zeros_(model[0].weight[2:])
    >>> shrink(model, torch.ones(1, 3))[0]
    Linear(in_features=3, out_features=2, bias=True)
    """
    if not isinstance(module, nn.Module):
        raise TypeError(f"Expected a torch.nn.Module; got a {type(module).__name__}.")
    with torch.inference_mode(False):
        small = _plain_copy(module)
        checker = _Checker(small, example_input)
        small = _adapt_layers(_remove_units(small, checker), checker)
    modes = {name: layer.training for name, layer in module.named_modules()}
    for name, layer in small.named_modules():
        layer.training = modes[name]
        own = dict(module.get_submodule(name).named_parameters())
        for key, tensor in layer.named_parameters(recurse=False):
            tensor.requires_grad_(own.get(key, next(iter(own.values()))).requires_grad)
    return small


def _plain_copy(module: nn.Module) -> nn.Module:
    """In evaluation mode, traceable by autograd, and with each parametrisation worked out."""
    plain = copied(module).eval()
    layer: Any
    for layer in filter(parametrize.is_parametrized, list(plain.modules())):
        # remove_parametrizations would edit the class, which the original shares.
        values = {name: getattr(layer, name).detach() for name in layer.parametrizations}
        layer.__class__ = parametrize.type_before_parametrizations(layer)
        del layer.parametrizations
        for name, value in values.items():
            setattr(layer, name, nn.Parameter(value))
    for layer in plain.modules():
        for key, hook in list(layer._forward_pre_hooks.items()):
            if isinstance(hook, _COMPUTE_WEIGHTS):
                hook.remove(layer)
                del layer._forward_pre_hooks[key]
    for tensor in plain.parameters():
        tensor.requires_grad_(tensor.is_floating_point())
    return plain


def _outputs(module: nn.Module, example: Any) -> list[Tensor]:
    example = map_tensors(torch.clone, example)  # the module may work in place
    if isinstance(example, Mapping):
        return tensors_in(module(**example))
    is_spread = type(example) in (tuple, list)
    return tensors_in(module(*example) if is_spread else module(example))


class _Checker:
    """Knows the original's outputs, and keeps only the changes that leave them alone."""

    def __init__(self, module: nn.Module, example: Any) -> None:
        generator = torch.Generator().manual_seed(0)
        self.example = example
        self.unknowns = self._with_floats(lambda t: torch.full_like(t, torch.nan))
        noisy = self._with_floats(lambda t: t + torch.randn(t.shape, generator=generator).to(t))
        # PyTorch's transformer layers take another path when no gradient is wanted.
        self._cases = [(example, False), (noisy, False), (example, True)]
        self._expected = self._all_outputs(module)
        if not self._expected:
            raise ValueError("The module must return tensors, or lists, tuples or dicts of them.")

    def _with_floats(self, change: Callable[[Tensor], Tensor]) -> Any:
        return map_tensors(lambda t: change(t) if t.is_floating_point() else t, self.example)

    def _all_outputs(self, module: nn.Module) -> list[Tensor]:
        found = []
        for example, with_gradients in self._cases:
            with torch.set_grad_enabled(with_gradients):
                found += [output.detach() for output in _outputs(module, example)]
        return found

    def after(self, module: nn.Module, change: Callable[[], None]) -> nn.Module:
        """The module after `change`, or a copy from before it if the outputs differ."""
        before = copied(module)
        try:
            change()
            is_same = all(map(_is_close, self._all_outputs(module), self._expected, strict=True))
        except RuntimeError, ValueError, IndexError, AssertionError:
            is_same = False  # the module's own code relies on a width
        return module if is_same else before


def _is_close(actual: Tensor, expected: Tensor) -> bool:
    if not expected.is_floating_point() or actual.shape != expected.shape or not actual.numel():
        return torch.equal(actual, expected)
    share = max(
        _GPU_TOLERANCE if expected.is_cuda else _TOLERANCE, 4 * torch.finfo(expected.dtype).eps
    )
    largest = expected.nan_to_num(0, 0, 0).abs().max().item()
    return torch.allclose(actual, expected, 0, share * largest, equal_nan=True)


def _layer_names(module: nn.Module) -> list[str]:
    return [name for name, layer in module.named_modules() if layers.is_layer(layer)]


def _remove_units(module: nn.Module, checker: _Checker) -> nn.Module:
    """Later layers go first, as removing their units can leave more of their inputs unused."""
    from hooke.torch._dependencies import Dependencies  # Torch-Pruning may load timm, slowly

    dependencies = None
    for name in reversed(names := _layer_names(module)):
        if dependencies is None:
            run = partial(_outputs, module)
            inputs = constant_inputs(
                map(module.get_submodule, names), partial(run, checker.unknowns)
            )
            try:
                dependencies = Dependencies(module, partial(run, checker.example), inputs)
            except TypeError, RecursionError, ZeroDivisionError:
                return module  # it cannot be traced, so each layer will shrink on its own
        if remove := dependencies.plan(module.get_submodule(name)):
            module, dependencies = checker.after(module, remove), None
    return module


def _adapt_layers(module: nn.Module, checker: _Checker) -> nn.Module:
    """For dead inputs and units whose place is fixed: by the caller, or by a residual sum."""
    owners = [layer for layer in module.modules() if isinstance(layer, _READ_WEIGHTS_DIRECTLY)]
    fixed = {layer for owner in owners for layer in owner.modules()}
    fixed |= layers.with_tied_tensors(module)
    names = [name for name in _layer_names(module) if module.get_submodule(name) not in fixed]
    for name in names:
        for side in (INPUTS, UNITS):
            layer = module.get_submodule(name)
            is_dead = ~layers.is_used(layer, side)
            # One dead unit may have been kept to stand for all the others.
            least = 1 if side == INPUTS else max(2, _WORTH_A_COPY * len(is_dead))
            if is_dead.sum() >= least and len(is_dead) > 1 and not layers.is_adapted(layer, side):
                module = checker.after(module, partial(layers.adapt, layer, side))
    return module
