"""A network's training rows: merged, standardised, and dealt into batches."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hooke._common import Floats, Indices, Mask, row_blocks
from hooke._likelihoods import Loss
from hooke.network._forward import Network, Units
from hooke.search import Split, TrainingData
from hooke.tables._scaling import Scaler

_KEPT_BYTES = 1 << 27


@dataclass(frozen=True, eq=False)
class Fold:
    """The distinct training rows in a fixed order, followed by padding of zero weight."""

    units: Units
    inputs: Floats
    targets: Floats
    weights: Floats
    """Of the real rows only."""
    repeats: Indices
    """How often each appears in an epoch: heavy rows come more often, so no batch is lopsided."""
    placed: dict[object, Any] = field(default_factory=dict)
    last_dealt: list[Any] = field(default_factory=lambda: [(None, None)])

    def batch_weights(self, batch_size: int) -> Floats:
        """The weights that make a batch estimate the mean over all rows."""
        scaled = np.zeros((len(self.inputs), 1), np.float32)
        shares = self.weights / self.weights.sum()
        if batch_size < len(shares):
            shares = shares / self.repeats * (self.repeats.sum() / batch_size)
        scaled[: len(shares), 0] = shares
        return scaled

    def deal(self, shape: tuple[int, int], count: int, seed: tuple[int, ...]) -> Indices:
        """Rows for the first `count` batches. Shuffled epochs run on, so none is short."""
        key, dealt = self.last_dealt[0]
        if key == (shape, count, seed):  # all strengths on a split see the same batches
            return dealt
        batches, n_rows, needed = np.zeros(shape, np.int32), len(self.weights), count * shape[1]
        epoch, random = np.repeat(np.arange(n_rows), self.repeats), np.random.default_rng(seed)
        if shape[1] >= n_rows:
            batches[:count] = np.minimum(np.arange(shape[1]), n_rows)
        elif needed < len(epoch):
            batches.ravel()[:needed] = random.choice(epoch, needed, replace=False)
        else:
            epochs = np.tile(epoch, (-(-needed // len(epoch)), 1))
            batches.ravel()[:needed] = random.permuted(epochs, axis=1).ravel()[:needed]
        self.last_dealt[0] = (shape, count, seed), batches
        return batches

    def blocks(self) -> list[tuple[Floats, Floats, Floats]]:
        n_rows = len(self.weights)
        inputs, targets = self.inputs[:n_rows], self.targets[:n_rows]
        slices = row_blocks(n_rows, max(inputs.shape[1], 128))
        return [(inputs[block], targets[block], self.weights[block]) for block in slices]


@dataclass(eq=False)
class NetworkProblem:
    """A data set and its splits. Penalties that are compared share one."""

    rows: TrainingData
    loss: Loss
    is_number: Mask
    sources: Indices
    robust: bool
    fixed_units: Units | None
    splits: Sequence[Split]
    _folds: dict[int | None, Fold] = field(default_factory=dict)
    _lock: Any = field(default_factory=threading.Lock)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_folds": {}, "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _lock=threading.Lock())

    @property
    def capacity(self) -> int:
        """Rows in every fold, rounded up so that all folds, and like tables, share a program."""
        n_rows = self.rows.n_distinct + 1
        if n_rows * self.rows.inputs.shape[1] < 1 << 20:
            return max(1 << n_rows.bit_length(), 4096 if self.rows.inputs.shape[1] < 256 else 0)
        grain = 1 << max(n_rows.bit_length() - 4, 0)
        return -(-n_rows // grain) * grain

    def fold(self, split: int | None) -> Fold:
        """The training rows of a split, or with None all rows."""
        with self._lock:
            if split not in self._folds:
                size = self.capacity * self.rows.inputs.shape[1] * 4
                while self._folds and (len(self._folds) + 1) * size > _KEPT_BYTES:
                    del self._folds[next(iter(self._folds))]
                self._folds[split] = self._build(split)
            return self._folds[split]

    def _build(self, split: int | None) -> Fold:
        rows = self.rows
        everything = np.flatnonzero(rows.weights)
        index, weights = rows.merged(everything if split is None else self.splits[split].train)
        units = self.fixed_units or self._find_units(index, weights)
        inputs, targets = (
            _aligned_zeros(self.capacity, a.shape[1]) for a in (rows.inputs, rows.targets)
        )
        for block in row_blocks(len(index), inputs.shape[1]):
            inputs[: len(index)][block] = units.inputs.transform(rows.inputs[index[block]])
        targets[: len(index)] = (rows.targets[index] - units.target_center) / units.target_scale
        repeats = np.maximum(np.rint(weights / weights.mean()), 1).astype(int)
        return Fold(units, inputs, targets, weights, repeats)

    def _find_units(self, index: Indices, weights: Floats) -> Units:
        scaler = Scaler.fit(self.rows.inputs, index, weights, self.is_number, self.robust)
        if self.rows.is_classification:
            return Units(scaler, np.zeros(1), 1.0)
        targets = self.rows.targets[index]
        center = self.loss.best_constant(targets, weights)
        spread = np.sqrt(np.average((targets - center) ** 2, axis=0, weights=weights).mean())
        return Units(scaler, center, float(spread) or 1e-12 * float(np.abs(center).max()) or 1e-12)

    def errors(self, split: int, network: Network) -> tuple[Floats, Floats, float]:
        """Each validation row's error and weight, and the training error, in the user's units."""
        fold, rows = self.fold(split), self.rows
        index, weights = rows.merged(self.splits[split].validation)
        units, errors = fold.units, np.empty(len(index))
        with np.errstate(all="ignore"):
            for block in row_blocks(len(index), max(rows.inputs.shape[1], 128)):
                inputs = units.inputs.transform(rows.inputs[index[block]]).astype(np.float32)
                outputs = network.outputs(inputs).astype(float) * units.target_scale
                errors[block] = self.loss.rows(
                    outputs + units.target_center, rows.targets[index[block]]
                )
            train = sum(s @ self.loss.rows(network.outputs(x), t) for x, t, s in fold.blocks())
        return errors, weights, float(train / fold.weights.sum() * units.target_scale**2)


def _aligned_zeros(n_rows: int, n_columns: int) -> Floats:
    """JAX shares, and does not copy, memory that starts on a 64-byte boundary."""
    spare = np.zeros(n_rows * n_columns + 16, np.float32)
    start = -spare.ctypes.data % 64 // 4
    return spare[start : start + n_rows * n_columns].reshape(n_rows, n_columns)
