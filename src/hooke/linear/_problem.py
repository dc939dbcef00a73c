"""A data set and its splits, as the linear solvers read them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np

from hooke._common import Floats, Indices, Mask, lazy
from hooke._likelihoods import Likelihood
from hooke.linear._design import Design
from hooke.linear._matrix import Matrix
from hooke.linear._moments import Moments
from hooke.search import Split, TrainingData, Validation

_LARGEST_GRAM = 4000
"""The most sparse inputs for which ridge is solved in closed form."""
_MOST_GRAM_LEVELS = 800
"""The same for the levels of categories, on which conjugate gradients are fast."""
_MOST_SHARED_FOLDS = 20
_EXTREME = 1e60
"""Inputs larger than this, or smaller than its inverse, are rescaled before they are squared."""


@dataclass(eq=False)
class LinearProblem:
    """Penalties that are compared share one."""

    validation: Validation
    inputs: Any
    """An array, a CSR matrix, `Inputs` or a `Matrix`, with a row for each of the data's."""
    likelihood: Likelihood
    """For training. Validation has its own."""
    offsets: Floats | None
    fit_intercept: bool
    standardized: Mask
    _blocks: dict[int, Moments] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.inputs, Matrix):
            self.inputs = Matrix.of(self.inputs)

    @property
    def rows(self) -> TrainingData:
        return self.validation.data

    @property
    def splits(self) -> Sequence[Split]:
        return self.validation.splits

    @lazy
    def used(self) -> Indices:
        return np.flatnonzero(self.rows.weights > 0)

    @lazy
    def _used_inputs(self) -> Matrix:
        return self.inputs if len(self.used) == len(self.rows) else self.inputs.rows(self.used)

    @lazy
    def _squares(self) -> Floats:
        return self._used_inputs.sums_of_squares()

    @lazy
    def has_missing(self) -> bool:
        return bool(np.isnan(self._squares).any())

    @lazy
    def _rescaled(self) -> tuple[Matrix, Floats]:
        """The inputs at sizes whose squares a float can hold, and what they were divided by."""
        magnitudes = np.ones(self.inputs.shape[1])
        is_suspect = ~((self._squares > _EXTREME**-2) & (self._squares < _EXTREME**2))
        if not is_suspect.any():
            return self.inputs, magnitudes
        sizes = self._used_inputs.largest(is_suspect)
        is_extreme = (sizes > _EXTREME) | ((sizes > 0) & (sizes < 1 / _EXTREME))
        raw = sizes[is_extreme & ~self.standardized]
        if len(raw) and (raw.max() > _EXTREME**2 or sizes.max() < _EXTREME**-2 * is_suspect.all()):
            raise ValueError(
                f"Inputs of size {raw.max():.0e} are too extreme for a penalty in their own units. "
                "Rescale them, or use standardize=True and no prior."
            )
        if not (is_extreme := is_extreme & self.standardized).any():
            return self.inputs, magnitudes
        magnitudes[is_extreme] = np.ldexp(0.5, np.frexp(sizes[is_extreme])[1])
        return self.inputs.divided(magnitudes), magnitudes

    @property
    def has_closed_form(self) -> bool:
        most = _MOST_GRAM_LEVELS if self.inputs.has_levels else _LARGEST_GRAM
        return self.likelihood.is_quadratic and min(len(self.used), self.inputs.n_sparse) <= most

    @lazy
    def _targets(self) -> Floats:
        is_shifted = self.offsets is not None and self.likelihood.is_quadratic
        return self.rows.targets - self.offsets if is_shifted else self.rows.targets

    def design(self, split: int | None, factor_roots: Floats, use_gram: bool) -> Design:
        """The training rows of a split, or with None all rows."""
        index = self.used if split is None else self.splits[split].train
        (inputs, magnitudes), weights = self._rescaled, self.rows.weights
        if self.has_missing:
            inputs = inputs.filled(inputs.mean_and_spread(index, weights[index])[0])
        find_moments = None
        if use_gram and self.likelihood.is_quadratic and len(index) > inputs.shape[1]:
            find_moments = partial(Moments.of, inputs, self._targets, weights, index)
            if self._is_partition and not self.has_missing:
                find_moments = partial(self._sum_of_blocks, split)
        return Design(
            inputs,
            magnitudes,
            self._targets,
            None if self.likelihood.is_quadratic else self.offsets,
            weights,
            index,
            self.likelihood,
            self.fit_intercept,
            self.standardized,
            factor_roots,
            find_moments,
        )

    @lazy
    def _is_partition(self) -> bool:
        """Whether each fold trains on exactly the others, whose Gram matrices fit in memory."""
        sizes = [(len(split.train), len(split.validation)) for split in self.splits]
        if not sizes or len(sizes) * self.inputs.shape[1] > max(len(self.used), 2000):
            return False
        if len(sizes) > _MOST_SHARED_FOLDS or any(sum(pair) != len(self.used) for pair in sizes):
            return False
        held_out = np.sort(np.concatenate([split.validation for split in self.splits]))
        return np.array_equal(held_out, self.used) and all(
            np.bincount(split.train).max() == 1 for split in self.splits
        )

    def _sum_of_blocks(self, left_out: int | None) -> Moments:
        others = [k for k in range(len(self.splits)) if k != left_out]
        for k in others:
            if k not in self._blocks:
                index, inputs = self.splits[k].validation, self._rescaled[0]
                self._blocks[k] = Moments.of(inputs, self._targets, self.rows.weights, index)
        return reduce(add, (self._blocks[k] for k in others))
