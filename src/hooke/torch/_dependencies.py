"""Removing a layer's dead units from every layer that they pass through.

Torch-Pruning traces which layers those are, and at which positions.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch_pruning
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _NormBase
from torch.nn.modules.conv import _ConvNd
from torch.overrides import TorchFunctionMode

from hooke.torch import _layers as layers
from hooke.torch._layers import INPUTS, UNITS

_MOST_CROSSINGS = 32
"""How often the tracing of one layer's units may follow the same link."""


class _Untraceable(Exception):
    """Torch-Pruning is going round in circles, as it does for ever on rotary attention."""


class _HidesOtherJoins(TorchFunctionMode):
    """Torch-Pruning fails on a concatenation that is not of layers' channels, such as a cache's."""

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        if function in (torch.cat, torch.concat) and args and result.requires_grad:
            pieces, axis = args[0], (*args[1:], (kwargs or {}).get("dim", 0))[0] % result.ndim
            is_channels = axis == 1 or (axis, result.ndim) == (2, 3)
            if not is_channels or not all(piece.requires_grad for piece in pieces):
                return result.detach() + 0 * sum(piece.sum() for piece in pieces)
        return result


class _Cutter(torch_pruning.BasePruningFunc):
    """Teaches Torch-Pruning a layer that it does not know."""

    def prune_out_channels(self, layer: nn.Module, idxs: list[int]) -> nn.Module:
        return layers.cut(layer, UNITS, idxs)

    def prune_in_channels(self, layer: nn.Module, idxs: list[int]) -> nn.Module:
        return layers.cut(layer, INPUTS, idxs)

    def get_out_channels(self, layer: nn.Module) -> int:
        return layers.weights_of(layer).shape[UNITS]

    def get_in_channels(self, layer: nn.Module) -> int:
        return layers.weights_of(layer).shape[INPUTS]


@dataclass(frozen=True)
class _Reader:
    """A layer that takes the units in. After a flattening, one unit is many of its inputs."""

    layer: nn.Module
    columns: Tensor
    units: Tensor
    """The unit behind each of the columns."""
    values: Tensor
    """Each column's constant value: zero if the layer ignores it, and NaN if it varies."""


class Dependencies:
    """One module's graph, and what is constant in it. Removing anything puts it out of date."""

    def __init__(
        self, module: nn.Module, run: Callable[[], list[Tensor]], inputs: dict[nn.Module, Tensor]
    ) -> None:
        unknown = {type(m) for m in inputs if not isinstance(m, nn.Linear | _ConvNd)}

        def traced(*_: object) -> list[Tensor]:
            with _HidesOtherJoins():
                return [output * 1 for output in run() if output.requires_grad]

        with torch.enable_grad():
            self._graph = torch_pruning.DependencyGraph().build_dependency(
                module,
                None,
                forward_fn=traced,
                customized_pruners={kind: _Cutter() for kind in unknown},
                verbose=False,
            )
        self._inputs, self._crossings = inputs, Counter[int]()
        self._widest = max(size for tensor in module.parameters() for size in (1, *tensor.shape))
        for node in self._graph.module2node.values():
            for link in node.dependencies:
                link.index_mapping.append(partial(self._counted, id(link)))
        self._tied = layers.with_tied_tensors(module)

    def plan(self, layer: nn.Module) -> Callable[[], None] | None:
        """The function that removes the layer's dead units, if it has any that can go."""
        if layer not in self._graph.module2node:
            return None
        n_units = len(layers.weights_of(layer))
        try:
            readers = self._readers(self._group(layer, list(range(n_units))))
        except _Untraceable:
            return None
        if not readers:
            return None
        is_dead = torch.ones(n_units, dtype=torch.bool, device=readers[0].units.device)
        for reader in readers:
            is_dead[reader.units[reader.values.isnan()]] = False
        # Where no bias can stand for the constants, the largest one stays and stands for them all.
        carriers = {}
        for reader in readers:
            sizes = torch.where(is_dead[reader.units], reader.values.abs(), 0)
            if sizes.any() and not layers.takes_constants_as_bias(reader.layer):
                carriers[reader.layer] = int(sizes.argmax())
        for reader in readers:
            if reader.layer in carriers:
                is_dead[reader.units[carriers[reader.layer]]] = False
        is_dead[0] &= not is_dead.all()  # a layer cannot be empty
        if not is_dead.any():
            return None

        def remove() -> None:
            for reader in readers:
                goes, carrier = is_dead[reader.units], carriers.get(reader.layer)
                columns, values = reader.columns[goes], reader.values[goes]
                if carrier is not None:
                    ratios = values / reader.values[carrier]
                    layers.fold_into_input(
                        reader.layer, columns, ratios, int(reader.columns[carrier])
                    )
                elif values.any():
                    layers.fold_into_bias(reader.layer, columns, values)
            self._group(layer, is_dead.nonzero()[:, 0].tolist()).prune()

        return remove

    def _group(self, layer: nn.Module, units: list[int]) -> Any:
        self._crossings.clear()
        pruner = self._graph.get_pruner_of_module(layer)
        return self._graph.get_pruning_group(layer, pruner.prune_out_channels, units)

    def _counted(self, link: int, positions: list[Any]) -> list[Any]:
        self._crossings[link] += 1
        is_too_wide = len(positions) > _MOST_CROSSINGS * self._widest
        if is_too_wide or self._crossings[link] > _MOST_CROSSINGS:
            raise _Untraceable
        return positions

    def _readers(self, group: Any) -> list[_Reader]:
        """Empty if the units pass through anything that must keep its width."""
        readers = []
        for item in group:
            member = item.dep.target.module
            side = UNITS if self._graph.is_out_channel_pruning_fn(item.dep.handler) else INPUTS
            if not self._can_cut(member, side):
                return []
            if layers.is_layer(member) and side == INPUTS:
                is_used = layers.is_used(member, INPUTS)
                is_traced = None not in item.root_idxs and max(item.idxs) < len(is_used)
                if member not in self._inputs or not is_traced:
                    return []
                columns, units = torch.tensor([item.idxs, item.root_idxs], device=is_used.device)
                rows = self._inputs[member].movedim(layers.channel_axis(member), -1)
                rows = rows.reshape(-1, len(is_used))
                values = torch.where((rows == rows[0]).all(dim=0), rows[0], torch.nan)
                readers.append(
                    _Reader(member, columns, units, torch.where(is_used, values, 0)[columns])
                )
        return readers

    def _can_cut(self, member: Any, side: int) -> bool:
        if isinstance(member, nn.Parameter):
            return False
        if member in self._tied or layers.is_adapted(member, side):
            return False
        is_depthwise = isinstance(member, _ConvNd) and (
            member.groups == member.in_channels == member.out_channels
        )
        is_by_channel = is_depthwise or isinstance(member, _NormBase | nn.PReLU)
        is_operation = type(member).__module__.startswith("torch_pruning")
        return layers.is_layer(member) or is_by_channel or is_operation
