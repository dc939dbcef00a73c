"""What is penalised in a module, what is not, and what is wrong."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Unpack

import torch
from torch import nn, optim

from hooke._common import counted
from hooke.torch._regularize import regularizer_of
from hooke.torch._roles import TensorInfo
from hooke.torch._selection import Selection, listed, select
from hooke.torch._steps import is_decoupled, unwrapped


class Entry(NamedTuple):
    """One tensor of an `Audit`."""

    name: str
    shape: tuple[int, ...]
    penalised: bool
    reason: str


@dataclass(frozen=True, repr=False)
class Audit:
    """What `audit` found. Print it for a table.

    Attributes
    ----------
    tensors : list of tuple
        Each tensor's ``name`` and ``shape``, whether it is ``penalised``, and the ``reason``.
    faults : list of str
        What is wrong, with the tensors concerned.
    notes : list of str
        What is worth knowing, and may be meant.

    Examples
    --------
    >>> [entry.name for entry in audit(nn.Linear(3, 2)).tensors if entry.penalised]
    ['weight']
    """

    tensors: list[Entry]
    faults: list[str]
    notes: list[str]

    def __repr__(self) -> str:
        rows = [("tensor", "shape", "penalised", "why")]
        for name, shape, penalised, reason in self.tensors:
            rows.append(
                (name, "×".join(map(str, shape)) or "1", "yes" if penalised else "no", reason)
            )
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]
        remarks = [f"Fault: {fault}" for fault in self.faults] or ["No faults found."]
        return "\n".join([*lines, "", *remarks, *(f"Note: {note}" for note in self.notes)])


def audit(
    module: nn.Module, optimizer: optim.Optimizer | None = None, **selection: Unpack[Selection]
) -> Audit:
    """List which tensors are penalised and why, and look for faults in the set-up.

    Parameters
    ----------
    module : torch.nn.Module
        The module to examine.
    optimizer : torch.optim.Optimizer, optional
        With it, the audit shows what is really penalised; without, what `param_groups` would.
    **selection
        ``embeddings``, ``include``, ``exclude`` and ``layer_factors``, as for `param_groups`.

    Returns
    -------
    Audit
        Print it for a table.

    Examples
    --------
    >>> model = nn.Linear(3, 2)
    >>> audit(model, optim.AdamW(model.parameters())).faults
    ['Decay on biases, norms or other exempt tensors: bias. Use param_groups.']
    """
    infos, entries = select(module, **selection), []
    found: dict[str, list[str]] = defaultdict(list)
    optimizer = optimizer and unwrapped(optimizer)
    groups = defaultdict(list)
    for group in optimizer.param_groups if optimizer else ():
        for tensor in group["params"]:
            groups[id(tensor)].append(group)
    handle = optimizer and regularizer_of(optimizer)
    hooked = {id(target.tensor) for target in handle.targets} if handle else set()
    for info in infos:
        is_penalised, reasons = info.factor > 0, [info.reason]
        if len(info.names) > 1:
            reasons.append(f"tied to {', '.join(info.names[1:])}")
        own = groups.pop(id(info.tensor), [])
        if optimizer and info.role != "frozen":
            means = [f"weight_decay {g['weight_decay']:g}" for g in own if g.get("weight_decay")]
            means += ["regularize"] * (id(info.tensor) in hooked)
            is_penalised = bool(means)
            reasons += means or ["no decay in the optimiser"] * (info.factor > 0)
            for fault in _faults(info, optimizer, own, len(means)):
                found[fault].append(info.name)
        is_undone = info.form in ("direction", "parametrised") and info.role == "weight"
        if is_penalised and is_undone:
            found[_PARAMETRISED].append(info.name)
        if is_penalised and info.norm_after:
            found[_SCALE_FREE].append(info.name)
        entries.append(Entry(info.name, tuple(info.tensor.shape), is_penalised, "; ".join(reasons)))
    said = {text: text.format(listed(names, _MOST_NAMES)) for text, names in found.items()}
    notes = [said.pop(_SCALE_FREE)] if _SCALE_FREE in said else []
    faults = list(said.values())
    if groups:
        faults.append(
            f"The optimiser holds {counted(len(groups), 'tensor')} that the module lacks, "
            "perhaps flattened or older copies."
        )
    return Audit(entries, faults, notes)


_MOST_NAMES = 8
"""How many tensors a fault lists."""
_PARAMETRISED = (
    "Decay on a tensor under a parametrisation does not penalise the effective weights: {}. Use "
    "param_groups for weight_norm, and exclude= or include= for others."
)
_SCALE_FREE = (
    "Weights before BatchNorm or another normalisation shrink without changing the function, so "
    "their decay acts as a higher learning rate: {}."
)


def _faults(
    info: TensorInfo, optimizer: optim.Optimizer, groups: list[dict[str, Any]], n_penalties: int
) -> Iterator[str]:
    if not groups:
        yield "Missing from the optimiser, so never trained: {}."
    if n_penalties > 1:
        yield "Double decay, penalised twice: {}."
    for group in groups:
        if not (decay := group.get("weight_decay")):
            continue
        if info.is_sparse and not is_decoupled(optimizer, group):
            yield "Decay on sparse gradients, which PyTorch cannot add: {}. Use regularize."
        if not info.factor and info.role != "embedding" and info.form != "direction":
            yield "Decay on biases, norms or other exempt tensors: {}. Use param_groups."
        # Coupled decay joins the gradient first, which float32 resolves well enough.
        is_exposed = is_decoupled(optimizer, group) or info.tensor.element_size() < 4
        rate = float(group.get("initial_lr", group["lr"]) or 0)
        if is_exposed and 0 < rate * decay < torch.finfo(info.tensor.dtype).eps / 4:
            kind = str(info.tensor.dtype).removeprefix("torch.")
            yield f"Decay is lost to rounding, as lr × weight_decay is too small for {kind}: {{}}."
