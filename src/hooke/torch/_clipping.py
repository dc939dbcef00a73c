"""Seeing by how much a training loop clips its gradients.

A penalty in the loss is clipped along with the rest of the gradient. A proximal step is not, so it
must be scaled by the same factor. Comparing a gradient before and after cannot give that factor:
`GradScaler` and averaging over batches shrink it too, and must leave the penalty alone. So from the
end of ``backward`` to the optimiser's step, a gradient is a subclass that notes what is done to it.
"""

import math
import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, partial
from numbers import Real
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Variable

Factor = float | Tensor

_SCALING = {"mul": 1, "imul": 1, "rmul": 1, "div": -1, "truediv": -1, "itruediv": -1, "idiv": -1}
"""Operations that scale a gradient, and the power of their argument by which they do."""
_CLAMPING = {"clamp", "clip", "clamp_min", "clamp_max"}
_READING = {"numpy", "array", "tolist", "item"}


@dataclass
class _Clipping:
    """What has happened to one gradient since ``backward``."""

    factor: Factor | None = None
    is_measured: bool = False
    """Whether anything was computed from it. Only then can a scaling depend on its norm."""

    def times(self, factor: Factor) -> Factor:
        return factor if self.factor is None else self.factor * factor


class _Watched:
    """Mixed into a gradient's class. Every operation gives the result that it would have."""

    _clipping: _Clipping

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name = getattr(function, "__name__", "")
        if name == "__get__":
            name = getattr(function.__self__, "__name__", "")
        operation = name.removeprefix("_foreach_").strip("_")
        if operation == "mul" and len(args) == 2 and not _watched_in(args[0]):
            args = args if name.endswith("_") else args[::-1]  # as in `factor * gradient`
        gradients = _watched_in(args[0]) if args else []
        with torch._C.DisableTorchFunctionSubclass():
            if operation in ("repr", "deepcopy", "reduce_ex"):
                return function(args[0].detach(), *args[1:], **(kwargs or {}))
            before = [g.clone() for g in gradients] if operation in _CLAMPING else []
            result = function(*args, **(kwargs or {}))
            results = [result] * len(gradients)
            if gradients and name.startswith("_foreach_") and result is not None:
                pairs = zip(args[0], result, strict=True)
                results = [own for value, own in pairs if isinstance(value, _Watched)]
            _note(operation, gradients, before, args[1:], results)
        return result


def _watched_in(value: Any) -> list[Any]:
    values = value if isinstance(value, list | tuple) else [value]
    return [item for item in values if isinstance(item, _Watched)]


def _note(
    operation: str, gradients: list[Any], before: list[Tensor], others: Any, results: list[Any]
) -> None:
    """Record one operation on `gradients`, which is in place unless it gave new tensors."""
    for k, (gradient, result) in enumerate(zip(gradients, results, strict=True)):
        clipping, factor = gradient._clipping, None
        is_new = isinstance(result, Tensor) and result is not gradient
        if operation in ("data", "detach"):
            _watch(result, clipping)
        elif operation in ("copy", "set") and others and isinstance(others[0], _Watched):
            clipping.factor = others[0]._clipping.factor
        elif operation in _CLAMPING:
            after = result if is_new else gradient
            factor = torch.where(before[k] == after, 1, after / before[k])
        elif operation in _SCALING and others and _is_one_number(others[0]):
            number: Any = others[0] if isinstance(others[0], Tensor) else float(others[0])
            scale = number ** _SCALING[operation]
            factor = scale if clipping.is_measured and not _is_averaging(scale) else None
        elif operation in _READING or (is_new and result.is_floating_point()):
            clipping.is_measured = True
        if factor is not None and is_new:  # it may be about to replace the gradient
            _watch(result, _Clipping(clipping.times(factor), clipping.is_measured))
        elif factor is not None:
            clipping.factor = clipping.times(factor)


def _is_one_number(value: Any) -> bool:
    if isinstance(value, Tensor):
        return value.numel() == 1 and value.is_floating_point() and not _watched_in(value)
    return isinstance(value, Real) and float(value) > 0


def _is_averaging(scale: Factor) -> bool:
    """Division by a count, even if the norm was logged just before."""
    return not isinstance(scale, Tensor) and math.isclose(
        1 / scale, round(1 / scale), rel_tol=1e-12
    )


@cache
def _watched_class(plain: type) -> type:
    return type(plain.__name__, (_Watched, plain), {})


def _watch(gradient: Any, clipping: _Clipping) -> None:
    if not isinstance(gradient, _Watched):
        plain: type = type(gradient)
        gradient.__class__ = _watched_class(plain)
    gradient._clipping = clipping


def watch(tensor: Tensor) -> None:
    """Start noting what is done to the gradient of `tensor`."""
    if tensor.grad is not None:
        _watch(tensor.grad, _Clipping())


def stop_watching(tensor: Tensor) -> Factor | None:
    """Make the gradient plain again. Returns the factor by which it was clipped, if any."""
    gradient: Any = tensor.grad
    if not isinstance(gradient, _Watched):
        return None
    gradient.__class__ = type(gradient).__bases__[1]
    return vars(gradient).pop("_clipping").factor


class AfterBackward:
    """Calls a method at the end of each backward pass that reaches any of some tensors.

    It keeps neither the method's object nor its own hooks alive.
    """

    def __init__(self, method: Callable[[], None], tensors: Iterable[Tensor]) -> None:
        hook = partial(_once_a_pass, weakref.WeakMethod(method), [None])
        handles = [t.register_post_accumulate_grad_hook(hook) for t in tensors if t.requires_grad]
        self.remove = weakref.finalize(self, lambda: [handle.remove() for handle in handles])


def _once_a_pass(method: Callable[[], Any], last_pass: list[int | None], tensor: Tensor) -> None:
    this_pass = torch._C._current_graph_task_id()
    if last_pass[0] != this_pass and (call := method()):
        last_pass[0] = this_pass
        # Queued twice over, so that it runs after DistributedDataParallel has put in its means.
        queue = Variable._execution_engine.queue_callback
        queue(lambda: queue(call))
