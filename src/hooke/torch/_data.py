"""Tensors, a Dataset or a DataLoader, as batches."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.utils.data import (
    DataLoader,
    Dataset,
    IterableDataset,
    Subset,
    TensorDataset,
    default_collate,
)

from hooke._common import Indices
from hooke.search import TrainingData
from hooke.torch._sampling import Sampling

Data = tuple[Tensor | ArrayLike, ...] | Dataset[Any] | DataLoader[Any] | Sequence[Any]
Collate = Callable[[list[Any]], Any]

_BATCH_SIZE = 64
_MOST_BYTES_MOVED = 1 << 30
"""Smaller tensors go to the device once, and larger ones batch by batch."""
_BYTES_GATHERED = 1 << 22
"""The rows of several batches are gathered at once, up to about this size."""
_ROWS_PER_CLASS = 5
"""Whole-number targets with fewer rows for each value are not stratified."""
_LOADER_SETTINGS = (
    "num_workers",
    "worker_init_fn",
    "multiprocessing_context",
    "prefetch_factor",
    "pin_memory",
    "timeout",
)


class Source:
    """Examples that can be fetched by number."""

    def __init__(
        self,
        data: Any,
        collate: Collate | None,
        batch_size: int | None,
        epochs: int,
        device: torch.device,
    ) -> None:
        self.examples = _examples(data.dataset if isinstance(data, DataLoader) else data)
        self.collate, self.device, self.loader_settings = collate, device, {}
        if not isinstance(data, DataLoader):
            self.sampling = Sampling(len(self.examples), batch_size or _BATCH_SIZE)
        else:
            self.sampling = Sampling.of(data, batch_size)
            self.loader_settings = {name: getattr(data, name) for name in _LOADER_SETTINGS}
            if data.collate_fn is not default_collate:
                self.collate = data.collate_fn
        self.usable = np.flatnonzero(self.sampling.reach(epochs))
        """All rows, unless a DataLoader's sampler leaves some out."""
        if not len(self.usable):
            raise ValueError("The data is empty.")
        self.is_plain = type(self.examples) is TensorDataset and self.collate is None
        """Whether batches are just rows of tensors, so that none of the user's code makes them."""
        if self.is_plain and sum(t.nbytes for t in self.examples.tensors) < _MOST_BYTES_MOVED:
            self.examples = TensorDataset(*(t.detach().to(device) for t in self.examples.tensors))

    @property
    def has_workers(self) -> bool:
        """Whether a DataLoader's processes fetch the rows."""
        return not self.is_plain and bool(self.loader_settings.get("num_workers"))

    def n_batches(self, index: Indices) -> int:
        """In one epoch on these rows."""
        return self.sampling.n_batches(len(index), len(index) / len(self.usable))

    def epochs(self, index: Indices, seed: int) -> Iterator[Iterator[Any]]:
        """Endless epochs of training batches."""
        return map(self.fetch, self.sampling.epochs(index, len(index) / len(self.usable), seed))

    def fetch(self, batches: Sequence[Indices]) -> Iterator[Any]:
        """The batch for each list of rows, on the device."""
        if not self.is_plain:
            rows = [batch.tolist() for batch in batches]
            for batch in DataLoader(
                self.examples, batch_sampler=rows, collate_fn=self.collate, **self.loader_settings
            ):
                yield map_tensors(lambda tensor: tensor.to(self.device), batch)
            return
        tensors = self.examples.tensors
        batch_bytes = len(batches[0]) * sum(tensor[0].nbytes for tensor in tensors)
        together = max(_BYTES_GATHERED // max(batch_bytes, 1), 1)
        for start in range(0, len(batches), together):
            some = batches[start : start + together]
            index = torch.as_tensor(np.concatenate(some), device=tensors[0].device)
            sizes = [len(batch) for batch in some]
            pieces = [t.index_select(0, index).to(self.device).split(sizes) for t in tensors]
            yield from map(list, zip(*pieces, strict=True))

    def rows(self, groups: ArrayLike | None) -> TrainingData:
        """What the splitters need. A Dataset's contents are unknown, so its rows are distinct."""
        n_rows, has_classes = len(self.examples), False
        inputs, targets = np.arange(n_rows)[:, None], np.zeros((n_rows, 1))
        if type(self.examples) is TensorDataset:
            first, last = (
                self.examples.tensors[k].detach().cpu().reshape(n_rows, -1) for k in (0, -1)
            )
            first = torch.view_as_real(first).flatten(1) if first.is_complex() else first
            inputs = (first.float() if first.element_size() < 4 else first).numpy()
            if last.shape[1] == 1 and not last.is_complex():
                labels, numbers = last.double().unique(return_inverse=True)
                most_classes = 2 if last.is_floating_point() else n_rows / _ROWS_PER_CLASS
                has_classes = len(labels) <= most_classes
                targets = (numbers if has_classes else last).double().numpy()
        if groups is not None:
            groups = np.unique(np.asarray(groups), return_inverse=True)[1]
            if len(groups) != n_rows:
                raise ValueError(f"The data has {n_rows} rows but groups has {len(groups)}.")
        weights = np.bincount(self.usable, minlength=n_rows).astype(float)
        return TrainingData(inputs, targets, weights, has_classes, groups)


def _examples(data: Any) -> Any:
    is_few = isinstance(data, tuple | list) and 0 < len(data) < 4
    if is_few and all(hasattr(column, "shape") for column in data):
        if len({len(column) for column in data}) > 1:
            raise ValueError(f"The tensors differ in rows: {[len(column) for column in data]}.")
        return TensorDataset(*map(_as_tensor, data))
    if type(data) is Subset and type(data.dataset) is TensorDataset:
        return TensorDataset(*data.dataset[torch.as_tensor(data.indices, dtype=torch.long)])
    is_indexed = hasattr(data, "__len__") and hasattr(data, "__getitem__")
    if not is_indexed or isinstance(data, IterableDataset | Tensor | Mapping):
        raise ValueError(
            "data must be (X, y) tensors, a Dataset whose rows can be fetched by number, or a "
            f"DataLoader of one; got a {type(data).__name__}."
        )
    return data


def _as_tensor(values: Any) -> Tensor:
    if isinstance(values, Tensor):
        return values
    tensor = torch.tensor(np.asarray(values))
    return tensor.to(torch.get_default_dtype()) if tensor.is_floating_point() else tensor


def map_tensors(function: Callable[[Tensor], Any], batch: Any) -> Any:
    """The same nest of lists, tuples and mappings, with each tensor transformed."""
    if isinstance(batch, Tensor):
        return function(batch)
    if isinstance(batch, Mapping):
        return {key: map_tensors(function, value) for key, value in batch.items()}
    if isinstance(batch, torch.nn.utils.rnn.PackedSequence):
        return batch._replace(data=function(batch.data))
    if isinstance(batch, tuple | list):
        return getattr(batch, "_make", type(batch))([map_tensors(function, item) for item in batch])
    return batch


def tensors_in(batch: Any) -> list[Tensor]:
    found: list[Tensor] = []
    map_tensors(found.append, batch)
    return found
