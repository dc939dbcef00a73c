"""A network's training rows: merged, standardised and batched."""

import threading
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from hooke._common import Floats, Indices, row_blocks
from hooke.model._features import Features, sample_of
from hooke.model._network import Inputs
from hooke.model._ramps import Ramps
from hooke.network import _resolution as resolution
from hooke.search import Validation
from hooke.tables._encoding import Encoding

_KEPT_BYTES = 1 << 27
_SHUFFLED_ROWS = 1 << 16
"""Epochs are shuffled so many rows at a time, or one at a time if they are longer."""
_KEPT_SHUFFLES = 6
_KNOT_ROWS = 20_000
"""The most rows that the number of ramps and their knots are chosen on."""
_MOST_OUTPUTS = 8
"""Of those that are searched for fine structure."""


@dataclass(frozen=True, eq=False)
class Fold:
    """The distinct training rows in a fixed order. Inputs are followed by padding."""

    features: Features
    dense: Floats
    levels: Indices
    n_levels: int
    targets: Floats
    """In the user's units."""
    weights: Floats
    repeats: Indices
    """How often each appears in an epoch: heavy rows come more often, so no batch is lopsided."""
    cache: dict[object, Any] = field(default_factory=dict)
    """What solvers have derived from it."""
    _shuffles: dict[object, Indices] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.weights)

    def inputs(self, rows: Any, with_ramps: bool) -> Inputs:
        dense, ramps = self.dense[: len(self)][rows], self.features.ramps
        levels = self.levels[: len(self)][rows]
        return Inputs(dense, levels, self.n_levels, ramps(dense) if ramps and with_ramps else None)

    def padded(self, columns: Floats) -> Floats:
        padded = _aligned_zeros(len(self.dense), columns.shape[1])
        padded[: len(self)] = columns
        return padded

    def batch_weights(self, batch_size: int) -> Floats:
        """The weights that make a batch estimate the mean over all rows."""
        shares = self.weights / self.weights.sum()
        if batch_size < len(shares):
            shares = shares / self.repeats * (self.repeats.sum() / batch_size)
        return self.padded(shares[:, None])

    def batches(self, size: int, seed: tuple[int, ...], first: int, count: int) -> Indices:
        """The rows of `count` batches from step `first`. Epochs run on, so none is short."""
        if size >= len(self):
            return np.broadcast_to(np.minimum(np.arange(size), len(self)), (count, size))
        length, start = len(self._shuffled(seed, None)), first * size
        numbers = range(start // length, (start + count * size - 1) // length + 1)
        rows = [
            self._shuffled(seed, k)[max(start - k * length, 0) : start + count * size - k * length]
            for k in numbers
        ]
        return np.concatenate([np.empty(0, np.int32), *rows]).reshape(count, size)

    def _shuffled(self, seed: tuple[int, ...], number: int | None) -> Indices:
        """Some whole epochs; in order if `number` is None. All strengths see the same batches."""
        if "epochs" not in self.cache:
            epoch = np.repeat(np.arange(len(self), dtype=np.int32), self.repeats)
            self.cache["epochs"] = np.tile(epoch, (-(-_SHUFFLED_ROWS // len(epoch)), 1))
        if number is None:
            return self.cache["epochs"].ravel()
        if (rows := self._shuffles.get((seed, number))) is None:
            if len(self._shuffles) >= _KEPT_SHUFFLES:
                self._shuffles.clear()
            random = np.random.default_rng((*seed, number))
            rows = self._shuffles[seed, number] = random.permuted(self.cache["epochs"], axis=1)
        return rows.ravel()


@dataclass(eq=False)
class Folds:
    """Each split's training rows, with features fitted to them alone. Candidates share one."""

    validation: Validation
    encoding: Encoding
    clips: bool
    ramp_counts: Indices | None = None
    """For each dense input. Every fold has the same total, so all share a compiled program."""
    given: Features | None = None
    """An earlier model's features, to use in every fold."""
    given_ramps: Ramps | None = None
    """An earlier network's, in the user's units."""
    _folds: dict[int | None, Fold] = field(default_factory=dict, init=False)
    _lock: Any = field(default_factory=threading.Lock, init=False)

    def choose_ramps(self) -> None:
        """Set `ramp_counts` from the first split's training rows."""
        split = 0 if self.validation.splits else None
        fold, n_rows = self._build(split), self.validation.data.n_independent
        self.ramp_counts = self._count_ramps(fold, resolution.budget_for(n_rows))
        self._folds[split] = self._with_ramps(fold, split)

    def _count_ramps(self, fold: Fold, budget: int) -> Indices:
        some = sample_of(len(fold), _KNOT_ROWS)
        inputs, targets = fold.dense[: len(fold)][some], fold.targets[some]
        if self.validation.data.is_classification:
            targets = targets == np.arange(_MOST_OUTPUTS)
        is_number, targets = (
            self.encoding.is_number[: self.encoding.n_dense],
            targets[:, :_MOST_OUTPUTS],
        )
        return resolution.ramp_counts(
            inputs, is_number, targets.astype(float), fold.weights[some], budget
        )

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_folds": {}, "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _lock=threading.Lock())

    @property
    def ramp_inputs(self) -> Indices:
        """The dense input that each ramp reads, in the first split and on all rows."""
        if ramps := self.given.ramps if self.given else self.given_ramps:
            return ramps.inputs
        counts = np.zeros(0, int) if self.ramp_counts is None else self.ramp_counts
        return np.repeat(np.arange(len(counts)), counts)

    @property
    def capacity(self) -> int:
        """Rows in every fold, rounded up so that all folds, and like tables, share a program."""
        n_rows, n_dense = self.validation.data.n_distinct + 1, self.encoding.n_dense
        if n_rows * n_dense < 1 << 20:
            return max(1 << n_rows.bit_length(), min(1 << 14, (1 << 20) // max(n_dense, 1)))
        grain = 1 << max(n_rows.bit_length() - 4, 0)
        return -(-n_rows // grain) * grain

    def __getitem__(self, split: int | None) -> Fold:
        """The training rows of a split, or with None all rows."""
        with self._lock:
            if split not in self._folds:
                size = self.capacity * self.encoding.n_dense * 4
                while self._folds and (len(self._folds) + 1) * size > _KEPT_BYTES:
                    del self._folds[next(iter(self._folds))]
                self._folds[split] = self._with_ramps(self._build(split), split)
            return self._folds[split]

    def _build(self, split: int | None) -> Fold:
        data, encoding = self.validation.data, self.encoding
        rows = (
            np.flatnonzero(data.weights) if split is None else self.validation.splits[split].train
        )
        index, weights = data.merged(rows)

        def take(block: slice) -> Floats:
            return encoding.dense(data.inputs[index[block]])

        is_number = encoding.is_number[: encoding.n_dense]
        features = self.given or Features.fit(take, weights, is_number, self.clips)
        dense = _aligned_zeros(self.capacity, encoding.n_dense)
        levels = np.full((self.capacity, encoding.levels(data.inputs[:0]).shape[1]), -1, np.int32)
        for block in row_blocks(len(index), encoding.n_dense):
            values = data.inputs[index[block]]
            dense[: len(index)][block] = features.transform(encoding.dense(values))
            levels[: len(index)][block] = encoding.levels(values)
        repeats = np.maximum(np.rint(weights / weights.mean()), 1).astype(int)
        targets = data.targets[index]
        return Fold(features, dense, levels, encoding.n_levels, targets, weights, repeats)

    def _with_ramps(self, fold: Fold, split: int | None) -> Fold:
        features, some = fold.features, sample_of(len(fold), _KNOT_ROWS)
        if self.given_ramps:
            assert features.scale is not None
            ramps = self.given_ramps.moved(1 / features.scale, -features.means / features.scale)
        elif (counts := self.ramp_counts) is not None and counts.any():
            # The first split judged which inputs are idle by rows that a later one validates on.
            if split and resolution.IDLE in counts:
                total = int(counts.sum())
                counts = resolution.filled_up(self._count_ramps(fold, total), total)
            ramps = Ramps.fit(fold.dense[: len(fold)][some], fold.weights[some], counts)
        else:
            return fold
        return replace(fold, features=replace(features, ramps=ramps))


def _aligned_zeros(n_rows: int, n_columns: int) -> Floats:
    """JAX shares, and does not copy, memory that starts on a 64-byte boundary."""
    spare = np.zeros(n_rows * n_columns + 16, np.float32)
    start = -spare.ctypes.data % 64 // 4
    return spare[start : start + n_rows * n_columns].reshape(n_rows, n_columns)
