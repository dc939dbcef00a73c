"""Tensors or a Dataset, as batches."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import IterableDataset, TensorDataset, default_collate

from hooke._common import Indices
from hooke.search import TrainingData


@dataclass(frozen=True, eq=False)
class Source:
    """Examples that can be fetched by number."""

    examples: Any
    collate: Callable[[list[Any]], Any] | None
    device: torch.device

    @classmethod
    def of(
        cls, data: Any, collate: Callable[[list[Any]], Any] | None, device: torch.device
    ) -> "Source":
        if (
            isinstance(data, tuple | list)
            and 0 < len(data) < 4
            and all(hasattr(part, "shape") for part in data)
        ):
            if len({len(part) for part in data}) > 1:
                raise ValueError(f"The tensors differ in rows: {[len(part) for part in data]}.")
            data = TensorDataset(*(_as_tensor(part) for part in data))
        is_indexed = hasattr(data, "__len__") and hasattr(data, "__getitem__")
        if not is_indexed or isinstance(data, IterableDataset | Tensor | Mapping):
            raise ValueError(
                f"data must be (X, y) tensors or a Dataset with a length; got a "
                f"{type(data).__name__}. For a DataLoader, pass its dataset."
            )
        if not len(data):
            raise ValueError("The data is empty.")
        if type(data) is TensorDataset and sum(t.nbytes for t in data.tensors) < 1 << 30:
            data = TensorDataset(*(tensor.detach().to(device) for tensor in data.tensors))
        return cls(data, collate, device)

    def __len__(self) -> int:
        return len(self.examples)

    @property
    def is_plain(self) -> bool:
        """Whether batches are just rows of tensors, so that none of the user's code makes them."""
        return type(self.examples) is TensorDataset and self.collate is None

    def batches(self, index: Indices, size: int) -> Iterator[tuple[Any, int]]:
        """Each batch with its size. A lone last row, which BatchNorm refuses, joins the others."""
        cuts = list(range(size, len(index) - (size > 1), size))
        if self.is_plain:
            tensors = self.examples.tensors
            for rows in torch.as_tensor(index, device=tensors[0].device).tensor_split(cuts):
                yield (
                    [tensor.index_select(0, rows).to(self.device) for tensor in tensors],
                    len(rows),
                )
            return
        for numbers in np.split(index, cuts):
            batch = (self.collate or default_collate)([self.examples[k] for k in numbers.tolist()])
            yield map_tensors(lambda tensor: tensor.to(self.device), batch), len(numbers)

    def rows(self, groups: Any) -> TrainingData:
        """What the splitters need. A Dataset's contents are unknown, so its rows are distinct."""
        inputs, targets, has_classes = (
            np.arange(len(self))[:, None],
            np.zeros((len(self), 1)),
            False,
        )
        if type(self.examples) is TensorDataset:
            first, last = (self.examples.tensors[k].cpu().reshape(len(self), -1) for k in (0, -1))
            inputs = (first.float() if first.element_size() < 4 else first).numpy()
            if last.shape[1] == 1:
                labels, numbers = last.double().unique(return_inverse=True)
                has_classes = len(labels) <= (2 if last.is_floating_point() else len(self) / 5)
                targets = (numbers if has_classes else last).double().numpy()
        if groups is not None and len(groups) != len(self):
            raise ValueError(f"The data has {len(self)} rows but groups has {len(groups)}.")
        groups = None if groups is None else np.unique(np.asarray(groups), return_inverse=True)[1]
        return TrainingData(inputs, targets, np.ones(len(self)), has_classes, groups)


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
