"""Which rows make up each training batch, under a DataLoader's sampler or a plain shuffle."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice
from typing import Any

import numpy as np
from torch.utils.data import (
    BatchSampler,
    DataLoader,
    RandomSampler,
    SequentialSampler,
    WeightedRandomSampler,
)

from hooke._common import Indices, Mask

_MOST_EMPTY_PASSES = 100
"""After so many passes of a sampler without one usable row, it is taken to have none."""


def in_batches(index: Indices, size: int) -> list[Indices]:
    """A lone last row, which BatchNorm refuses, joins the batch before it."""
    return np.split(index, range(size, len(index) - (size > 1), size))


@dataclass(frozen=True, eq=False)
class Sampling:
    """A sampler knows nothing of folds, so it runs over all rows and held-out ones are skipped."""

    n_rows: int
    batch_size: int
    drop_last: bool = False
    sampler: Any = None
    """None stands for a fresh shuffle in each epoch."""
    gives_batches: bool = False
    dataset: Any = None

    @classmethod
    def of(cls, loader: DataLoader[Any], batch_size: int | None) -> Sampling:
        batches, n_rows = loader.batch_sampler, len(loader.dataset)  # type: ignore[arg-type]
        if batches is None:
            raise ValueError(
                "The DataLoader needs a batch_size or a batch_sampler, or no row can be held out."
            )
        if type(batches) is not BatchSampler:
            if batch_size is not None:
                raise ValueError("The DataLoader's batch_sampler sets the batch size. Give none.")
            own = cls(n_rows, 1, False, batches, True, loader.dataset)
            sizes = [len(batch) for batch in next(own._passes())]
            return cls(n_rows, max(sizes, default=1), False, batches, True, loader.dataset)
        sampler: Any = batches.sampler
        if type(sampler) is RandomSampler and not sampler.replacement and len(sampler) == n_rows:
            sampler = None
        size = batch_size or batches.batch_size
        return cls(n_rows, size, batches.drop_last, sampler, False, loader.dataset)

    def reach(self, epochs: int) -> Mask:
        """The rows that the sampler can draw. It may have been made to keep others out."""
        if self.sampler is None or type(self.sampler) in (SequentialSampler, RandomSampler):
            return np.ones(self.n_rows, bool)
        drawn = np.zeros(self.n_rows, bool)
        if type(self.sampler) is WeightedRandomSampler:
            drawn[: len(self.sampler.weights)] = self.sampler.weights.cpu().numpy() > 0
            return drawn
        for batches in islice(self._passes(), epochs):
            for batch in batches:
                drawn[batch] = True
        return drawn

    def epochs(self, index: Indices, share: float, seed: int) -> Iterator[list[Indices]]:
        """Endless epochs of equally many batches from `index`, which is `share` of all rows."""
        if self.sampler is None:
            random = np.random.default_rng(seed)
            while True:
                yield self._cut(random.permutation(index))
        drawn, length = self._drawn_from(index), self._length(len(index), share)
        while True:
            epoch = list(islice(drawn, length))
            yield epoch if self.gives_batches else self._cut(np.array(epoch))

    def n_batches(self, n_rows: int, share: float) -> int:
        """In one epoch."""
        length = self._length(n_rows, share)
        return length if self.gives_batches else len(self._cut(np.arange(length)))

    def _length(self, n_rows: int, share: float) -> int:
        if self.sampler is None:
            return n_rows
        has_length = hasattr(self.sampler, "__len__")
        whole = len(self.sampler) if has_length else sum(1 for _ in next(self._copies()))
        return whole if self.gives_batches else max(round(whole * share), 1)

    def _cut(self, rows: Indices) -> list[Indices]:
        if self.drop_last and len(rows) > self.batch_size:
            rows = rows[: len(rows) - len(rows) % self.batch_size]
        return in_batches(rows, self.batch_size)

    def _copies(self) -> Iterator[Any]:
        """The sampler for each epoch: a copy, so that every run starts from the same state."""
        sampler = copy.deepcopy(self.sampler, {id(self.dataset): self.dataset})
        for epoch in count():
            if hasattr(sampler, "set_epoch"):
                sampler.set_epoch(epoch)
            yield sampler

    def _passes(self) -> Iterator[list[Indices]]:
        for sampler in self._copies():
            batches = sampler if self.gives_batches else [sampler]
            yield [np.fromiter(map(int, batch), int) for batch in batches]

    def _drawn_from(self, index: Indices) -> Iterator[Any]:
        """Endless rows, or batches if the sampler gives those."""
        is_allowed = np.isin(np.arange(self.n_rows), index)
        passes, n_empty = self._passes(), 0
        while n_empty < _MOST_EMPTY_PASSES:
            n_empty += 1
            for batch in next(passes):
                rows = batch[is_allowed[batch]]
                # BatchNorm would refuse a batch that holding rows out has cut down to one.
                if len(rows) > (self.gives_batches and len(batch) > 1):
                    n_empty = 0
                    yield from [rows] if self.gives_batches else rows
        raise ValueError("The DataLoader's sampler draws no batch from a split's training rows.")
