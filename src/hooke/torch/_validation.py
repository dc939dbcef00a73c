"""The user's loss or metric over all validation rows."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from hooke._common import Floats, Indices
from hooke.search import Score, score_rows
from hooke.torch._data import Source, map_tensors, tensors_in
from hooke.torch._recipe import Recipe, seeded
from hooke.torch._sampling import in_batches

Metric = Callable[[Tensor, Tensor], float | Tensor]

_PASS_BYTES = 1 << 26
"""One pass takes as many rows as keep its largest tensor under this size."""
_KEPT_BYTES = 1 << 30
"""The most outputs that are kept, to be joined and given to the loss at once."""
_BLOCKS = 16
"""The standard error comes from the losses on so many blocks of the rows."""


class Validator:
    """Gives the loss all rows at once, since only it knows how it weighs and reduces them.

    If they are too many for one pass, their outputs are joined. Where that cannot be done either,
    the passes' losses are added if the loss is a sum, and else averaged by their counts of labels.
    """

    def __init__(
        self, recipe: Recipe, source: Source, metric: Metric | None, sign: int, module: nn.Module
    ) -> None:
        self.recipe, self.source, self.metric, self.sign = recipe, source, metric, sign
        # One batch shows how much memory a row takes, and whether the loss is a sum.
        size = source.sampling.batch_size
        rows = source.usable[:: max(len(source.usable) // size, 1)][:size]
        with seeded(recipe.seed, recipe.device), torch.no_grad():
            once, twice = source.fetch([rows, np.tile(rows, 2)])
            with _Observer() as seen:
                single = recipe.forward(module, once)[0].item()
            double = recipe.forward(module, twice)[0].item()
        self.rows_per_pass = max(len(rows) * _PASS_BYTES // seen.most_bytes, size)
        self.is_sum = abs(double - 2 * single) < abs(double - single)

    def error(self, module: nn.Module, index: Indices) -> float:
        """The loss, or the metric with the sign that makes lower better."""
        with seeded(self.recipe.seed, self.recipe.device), torch.no_grad():
            return self._measure(module, index)[0]

    def score(self, module: nn.Module, index: Indices, train_loss: float) -> Score:
        """The error with its standard error. Both are NaN if training diverged."""
        if not math.isfinite(train_loss):
            return Score(np.nan, np.nan, len(index), np.nan)
        with seeded(self.recipe.seed, self.recipe.device), torch.no_grad():
            error, pair = self._measure(module, index)
            if self.metric or not math.isfinite(error):
                return Score(error, np.nan, len(index), np.nan)
            size = min(max(len(index) // _BLOCKS, 1), self.rows_per_pass)
            blocks = in_batches(index, size)
            losses = self._block_losses(module, blocks, pair)
        sizes = np.array([len(block) for block in blocks])
        losses = losses * len(index) / sizes if self.is_sum else losses
        is_defined = np.isfinite(losses)  # a block may hold only ignored labels
        if not is_defined.any():
            return Score(error, train_loss, len(index), np.nan)
        # The blocks give the spread. Their mean is moved to the exact error.
        losses = np.where(is_defined, losses, losses[is_defined].mean())
        losses += error - np.average(losses, weights=sizes)
        return score_rows(losses, sizes.astype(float), train_loss)._replace(validation=error)

    def _measure(self, module: nn.Module, index: Indices) -> tuple[float, Any]:
        """The error, and the outputs and targets of all rows if they could be joined."""
        passes = in_batches(index, self.rows_per_pass)
        if len(passes) == 1 and not self.metric:
            loss, pair = self.recipe.forward(module, next(self.source.fetch(passes)))
            return loss.item(), pair
        losses, counts, pairs, kept_bytes = [], [], [], 0
        for rows, batch in zip(passes, self.source.fetch(passes), strict=True):
            with _Observer() as seen:
                loss, pair = self.recipe.forward(module, batch)
            losses.append(loss.item())
            counts.append(len(rows) if seen.labels is None else seen.labels)
            kept_bytes += sum(tensor.nbytes for tensor in tensors_in(pair))
            pairs.append(pair if self.metric or kept_bytes < _KEPT_BYTES else None)
        pair = _joined(pairs)
        if self.metric:
            return self._metric_error(self.metric, pair), pair
        if pair is not None:
            return self.recipe.loss_of(*pair).item(), pair
        if self.is_sum:
            return sum(losses), None
        total = sum(loss * count for loss, count in zip(losses, counts, strict=True) if count)
        return total / sum(counts) if any(counts) else np.nan, None

    def _metric_error(self, metric: Metric, pair: Any) -> float:
        if pair is None:
            raise ValueError(
                "A metric needs (outputs, targets) from each batch, with shapes that differ only "
                "in the first axis. Give a step= that returns them, flattened if need be."
            )
        outputs, targets = map_tensors(Tensor.cpu, pair)
        if not all(tensor.isfinite().all() for tensor in tensors_in(outputs)):
            return np.nan
        return self.sign * float(metric(outputs, targets))

    def _block_losses(self, module: nn.Module, blocks: Sequence[Indices], pair: Any) -> Floats:
        sizes = [len(block) for block in blocks]
        if pair and all(isinstance(t, Tensor) and t.shape[:1] == (sum(sizes),) for t in pair):
            losses = list(
                map(self.recipe.loss_of, *(tensor.split(sizes) for tensor in pair), strict=True)
            )
        else:
            losses = [self.recipe.forward(module, batch)[0] for batch in self.source.fetch(blocks)]
        return np.array(torch.stack(losses).tolist())


def _joined(pairs: Sequence[Any]) -> Any:
    """The passes' tensors end to end, in the same nest. None if they do not fit together."""
    shapes = [map_tensors(lambda t: t.shape[1:] if t.ndim else object(), pair) for pair in pairs]
    if pairs[0] is None or any(shape != shapes[0] for shape in shapes[1:]):
        return None
    if len(pairs) == 1:
        return pairs[0]
    columns = zip(*map(tensors_in, pairs), strict=True)
    return map_tensors(lambda _: torch.cat(next(columns)), pairs[0])


class _Observer(TorchFunctionMode):
    """Notes the largest tensor of a pass, and the total weight of the labels in its loss."""

    most_bytes = 1
    labels: float | None = None

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        result = function(*args, **kwargs)
        for tensor in tensors_in(result):
            # A view of a weight does not grow with the rows.
            if not tensor.is_sparse and not isinstance(tensor._base, nn.Parameter):
                self.most_bytes = max(self.most_bytes, tensor.nbytes)
        is_by_label = function in (functional.cross_entropy, functional.nll_loss)
        if is_by_label and not args[1].is_floating_point() and kwargs["reduction"] == "mean":
            labels, weights = args[1][args[1] != kwargs["ignore_index"]], kwargs["weight"]
            self.labels = len(labels) if weights is None else weights[labels].sum().item()
        return result
