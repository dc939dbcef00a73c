"""Linear models for the search: which method fits, on which rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import groupby
from operator import add
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse

from hooke._common import Floats, Indices, Mask, lazy, row_blocks
from hooke._likelihoods import Likelihood
from hooke._statistics import CONSTANT, TINY, mean_and_spread, standard_error
from hooke._strengths import column_norms, inverse_norm_factors
from hooke._threads import one_blas_thread
from hooke.linear import _paths as paths
from hooke.linear._design import Design, Fits
from hooke.linear._moments import Moments
from hooke.linear._spectrum import Spectrum, decompose, leave_one_out, left_out_residuals
from hooke.model._features import Features
from hooke.penalties import InputSparsity, Penalty, l1_share
from hooke.search import Grid, Job, Score, Split, TrainingData, Validation, class_resolution

LARGEST_GRAM = 4000
_ROUGH_FROM = 100_000
_FOLD = {"condition": 1e10, "tolerance": 1e-7}
_FINAL = {"condition": 1e6, "tolerance": 1e-17}
"""A validation error needs fewer digits than the model that the user keeps."""


class Coefficients(NamedTuple):
    """A model on the problem's own inputs."""

    means: Floats
    """They stand in for missing values."""
    slopes: Floats
    intercept: Floats

    @classmethod
    def of(cls, design: Design, weights: Floats, biases: Floats) -> "Coefficients":
        slopes = weights / design.scale[:, None]
        return cls(design.mean_and_spread[0], slopes, biases - design.center @ slopes)


def _known_means(inputs: Any, weights: Floats) -> Floats:
    if not sparse.issparse(inputs):
        return mean_and_spread(inputs.__getitem__, weights, inputs.shape[1])[0]
    is_missing = inputs != inputs
    inputs.data = np.nan_to_num(inputs.data)
    return weights @ inputs / np.maximum(weights.sum() - weights @ is_missing, TINY)


@dataclass(eq=False)
class LinearProblem:
    """A data set and its splits. Penalties that are compared share one."""

    validation: Validation
    inputs: Any
    """A dense or sparse matrix with a row for each of the data's."""
    likelihood: Likelihood
    """For training. Validation has its own."""
    offsets: Floats | None
    fit_intercept: bool
    standardized: Mask
    _blocks: dict[int, Moments] = field(default_factory=dict)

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
    def has_missing(self) -> bool:
        inputs = self.inputs
        return bool(
            np.isnan((inputs if len(self.used) == len(self.rows) else inputs[self.used]).sum())
        )

    @property
    def has_closed_form(self) -> bool:
        is_small = min(self.inputs.shape) <= LARGEST_GRAM or not sparse.issparse(self.inputs)
        return self.likelihood.is_quadratic and is_small

    @lazy
    def _targets(self) -> Floats:
        is_shifted = self.offsets is not None and self.likelihood.is_quadratic
        return self.rows.targets - self.offsets if is_shifted else self.rows.targets

    def design(self, split: int | None, units: Floats, use_gram: bool) -> Design:
        """The training rows of a split, or with None all rows."""
        index = self.used if split is None else self.splits[split].train
        inputs, weights = self.inputs, self.rows.weights
        if self.has_missing:
            inputs = Features(_known_means(inputs[index], weights[index])).transform(inputs)
        is_squared = self.likelihood.is_quadratic
        find_moments = None
        if use_gram and self.has_closed_form and len(index) > inputs.shape[1]:
            find_moments = partial(Moments.of, inputs, self._targets, weights, index)
            if self._is_partition and not self.has_missing:
                find_moments = partial(self._sum_of_blocks, split)
        return Design(
            inputs,
            self._targets,
            None if is_squared else self.offsets,
            weights,
            index,
            self.likelihood,
            self.fit_intercept,
            self.standardized,
            units,
            max(CONSTANT, float(np.finfo(self.inputs.dtype).eps)),
            find_moments,
        )

    @lazy
    def _is_partition(self) -> bool:
        """Whether each fold trains on exactly the others, whose Gram matrices fit in memory."""
        sizes = [(len(split.train), len(split.validation)) for split in self.splits]
        if not sizes or len(sizes) * self.inputs.shape[1] > max(len(self.used), 2000):
            return False
        if len(sizes) > 20 or any(sum(pair) != len(self.used) for pair in sizes):
            return False
        held_out = np.sort(np.concatenate([split.validation for split in self.splits]))
        return np.array_equal(held_out, self.used) and all(
            np.bincount(split.train).max() == 1 for split in self.splits
        )

    def _sum_of_blocks(self, left_out: int | None) -> Moments:
        others = [k for k in range(len(self.splits)) if k != left_out]
        for k in others:
            if k not in self._blocks:
                index = self.splits[k].validation
                self._blocks[k] = Moments.of(self.inputs, self._targets, self.rows.weights, index)
        return reduce(add, (self._blocks[k] for k in others))


@dataclass(eq=False)
class LinearSolver:
    """One penalty on a `LinearProblem`. With no splits, ridge is scored by leave-one-out."""

    problem: LinearProblem
    penalty: Penalty
    input_factors: Floats
    sources: Indices
    least_splits: int | None = None
    """If given, only so many of the problem's splits are used."""
    _starts: dict[int | None, tuple[float, Floats]] = field(default_factory=dict, init=False)
    _spectrum: tuple[float, Spectrum] | None = field(default=None, init=False)

    @property
    def share(self) -> float | None:
        return 1.0 if type(self.penalty) is InputSparsity else l1_share(self.penalty)

    @property
    def is_ridge(self) -> bool:
        return self.share == 0 and self.problem.has_closed_form

    @property
    def n_splits(self) -> int:
        return len(self.problem.splits[: self.least_splits]) or 1

    @property
    def batching(self) -> Literal["split", "all"]:
        # Small problems spend their time in Python, and Gram matrices use every core anyway.
        is_small = self.problem.inputs.size * len(self.whole.constant) < 100_000
        return "all" if is_small or self.whole.find_moments is not None else "split"

    def _design(self, split: int | None) -> Design:
        units = np.ones(len(self.input_factors))
        if self.share == 0:
            units = np.sqrt(np.where(self.input_factors > 0, self.input_factors, 1))
        use_gram = self.share == 0 or (self.share is not None and len(units) <= 1500)
        design = self.problem.design(split, units, use_gram)
        is_large = self.problem.inputs.size > _ROUGH_FROM
        design.is_rough = (
            split is not None and is_large and self.share is not None and not self.is_ridge
        )
        return design

    @lazy
    def whole(self) -> Design:
        return self._design(None)

    @lazy
    def whole_factors(self) -> Floats:
        return self._factors(self.whole)

    def factors_by_split(self) -> dict[int | None, Floats]:
        """The multiplier of γ on each input: for each split, and under None for all rows."""
        splits = [*range(len(self.problem.splits)), None]
        return {split: self._factors(self._design(split)) for split in splits}

    def _factors(self, design: Design) -> Floats:
        """The multiplier of γ on each standardised input."""
        if self.share == 0:
            return (self.input_factors > 0).astype(float)
        if type(self.penalty) is not InputSparsity:
            return self.input_factors
        norms = column_norms(self._first_pass(design), self.sources)
        return self.input_factors * inverse_norm_factors(norms)

    def _first_pass(self, design: Design) -> Floats:
        """Ridge weights from the training rows alone, at the strength that GCV prefers."""
        origin = self._origin(design)
        if not self.problem.has_closed_form:
            ones, start = np.ones(design.shape[1]), paths.null_model(design)
            return paths.smooth_path(design, ones, np.array([origin]), start, 1e-6).weights[0]
        gammas = origin * np.logspace(-3, 4, 22)
        spectrum = decompose(design, np.zeros(design.shape[1], bool), gammas[0], 1e12)
        used = (spectrum.kept(gammas).sum(axis=0) + 1) / design.shape[0]
        cost = spectrum.train_error(design, gammas) / np.maximum(1 - used, 1e-3) ** 2
        return spectrum.fits(design, gammas[[cost.argmin()]]).weights[0]

    def _origin(self, design: Design) -> float:
        """The curvature that one row gives a typical input."""
        squares = design.mean_squares[design.mean_squares > 0]
        typical = np.exp(np.log(squares).mean()) if len(squares) else 1.0
        return self.problem.rows.mean_weight * float(f"{typical:.6g}")

    def grid(self) -> Grid:
        design, n_rows = self.whole, self.problem.rows.n_distinct
        is_squared = design.likelihood.is_quadratic
        resolution = (
            0.0 if is_squared or not self.problem.splits else class_resolution(self.problem.splits)
        )
        if not self.share:
            origin, weight = self._origin(design), self.problem.rows.mean_weight
            squares = weight * design.mean_squares[design.mean_squares > 0]
            lowest = 1e-6 * squares.min(initial=origin)
            highest = max(1e6, 1e4 * n_rows) * squares.max(initial=origin)
            if self.is_ridge:
                return Grid(origin, 5, range(-15, int(5 * np.log10(100 * n_rows))), lowest, highest)
            start = range(-1, int(3 * np.log10(10 * n_rows)))
            return Grid(origin, 3, start, lowest, highest, resolution=resolution)
        top = self.zeroing_gamma()
        per_decade = 16 if is_squared else 5
        decades = 3 if is_squared and design.shape[0] > design.shape[1] else 2
        return Grid(
            top, per_decade, range(-decades * per_decade, 1), 1e-8 * top, top, resolution=resolution
        )

    def zeroing_gamma(self) -> float:
        """The weakest strength at which every penalised weight is zero."""
        design, factors = self.whole, self.whole_factors
        if factors.all() and self.problem.offsets is None:
            pulls = design.pull_at_zero()
        else:
            fits = self._path(design, factors, np.array([1e150]), paths.null_model(design), _FINAL)
            outputs = design.matrix @ fits.weights[0] + fits.biases[0] + design.offsets
            residuals = design.likelihood.slope(outputs, design.targets) * design.weights[:, None]
            pulls = np.abs(design.matrix.transposed_times(residuals))
        entries = 2 * pulls.max(axis=1)[factors > 0] / (factors[factors > 0] * (self.share or 1))
        return float(entries.max(initial=0)) or 1.0

    def spectrum(self, gamma: float, condition: float = _FINAL["condition"]) -> Spectrum:
        """Of all rows, accurate from `gamma` up."""
        if self._spectrum is not None:
            found = self._spectrum[1]
            is_full = len(found.curvatures) >= min(
                np.isfinite(self.whole.scale).sum(),
                len(self.whole.index) - self.whole.fit_intercept,
            )
            lowest = found.curvatures.min(initial=np.inf) if is_full else 0
            if (lowest + gamma) * condition >= found.curvatures.max(initial=0):
                return found
        self._spectrum = gamma, decompose(self.whole, self.input_factors == 0, gamma, condition)
        return self._spectrum[1]

    def fit(self, gammas: Floats) -> Fits:
        """On all rows, at descending strengths."""
        if self.is_ridge:
            return self.spectrum(gammas[-1]).fits(self.whole, gammas)
        lead_in = np.empty(0)
        if self.share and gammas[-1] > 0 and paths.is_screened(self.whole):
            # A cold start far down the path would make most inputs candidates at once.
            above = self._starts[None][0] if None in self._starts else self.zeroing_gamma()
            lead_in = above * 0.6 ** np.arange(1, 40)
            lead_in = lead_in[lead_in > gammas[0]]
        if len(lead_in):
            self._warm_path(None, self.whole, self.whole_factors, lead_in, _FOLD)
        return self._warm_path(None, self.whole, self.whole_factors, gammas, _FINAL)

    def _warm_path(
        self,
        split: int | None,
        design: Design,
        factors: Floats,
        gammas: Floats,
        accuracy: dict[str, float],
    ) -> Fits:
        above, start = self._starts.get(split, (0.0, None))
        if start is None or above < gammas[0] / 3 or gammas[0] == 0:
            start = paths.null_model(design)
        fits = self._path(design, factors, gammas, start, accuracy)
        if gammas[-1] > 0:
            self._starts[split] = gammas[-1], np.vstack([fits.weights[-1], fits.biases[-1]])
        return fits

    def _path(
        self,
        design: Design,
        factors: Floats,
        gammas: Floats,
        start: Floats,
        accuracy: dict[str, float],
    ) -> Fits:
        share, tolerance = self.share, accuracy["tolerance"]
        if share is None:
            return paths.proximal_path(design, factors, self.penalty, gammas, start, tolerance)
        if share and gammas[0] > 0 and gammas[-1] == 0:
            parts = (
                self._path(design, factors, g, start, accuracy) for g in np.split(gammas, [-1])
            )
            return Fits(*map(np.concatenate, zip(*parts, strict=True)))
        if share and gammas[0] > 0:
            with one_blas_thread(only_scipy=True):
                return paths.sparse_path(design, factors, share, gammas, start, tolerance)
        if self.problem.has_closed_form:
            is_free = (factors == 0) & (share == 0)
            return decompose(design, is_free, gammas[-1], accuracy["condition"]).fits(
                design, gammas
            )
        return paths.smooth_path(design, np.sign(factors), gammas, start, tolerance)

    def scores(self, jobs: Sequence[Job]) -> list[Score]:
        found: dict[Job, Score] = {}
        for split, group in groupby(sorted(jobs), lambda job: job.split):
            ordered = list(group)[::-1]
            gammas = np.array([job.gamma for job in ordered])
            scores = (
                self._validate(split, gammas)
                if self.problem.splits
                else self._leave_one_out(gammas)
            )
            found.update(zip(ordered, scores, strict=True))
        return [found[job] for job in jobs]

    def _leave_one_out(self, gammas: Floats) -> list[Score]:
        design, spectrum = self.whole, self.spectrum(gammas[-1], _FOLD["condition"])
        errors, spreads = leave_one_out(design, spectrum, gammas, self._copies)
        train = spectrum.train_error(design, gammas)
        totals = [design.total] * len(gammas)
        return list(map(Score, errors.tolist(), train.tolist(), totals, spreads.tolist()))

    def warm_up(self) -> None:
        pass

    def held_out(self, split: int, gamma: float, score: Score) -> Floats:
        problem = self.problem
        index, _ = problem.validation.rows(split)
        if not problem.splits:
            spectrum = self.spectrum(gamma, _FOLD["condition"])
            blocks = left_out_residuals(self.whole, spectrum, np.array([gamma]), self._copies)
            return problem.rows.targets[index] - np.concatenate([r[..., 0] for _, r in blocks])
        means, slopes, intercept = score.model
        outputs = Features(means).transform(problem.inputs[index]) @ slopes + intercept
        offsets = 0 if problem.offsets is None else problem.offsets[index]
        return problem.likelihood.predictions(outputs + offsets)

    @lazy
    def _copies(self) -> Floats:
        """The weight of each row and its copies, over its own."""
        groups = self.problem.rows.duplicate_groups[self.whole.index]
        return np.bincount(groups, self.whole.weights)[groups] / self.whole.weights

    def _validate(self, split: int, gammas: Floats) -> list[Score]:
        design, index = self._design(split), self.problem.splits[split].validation
        fits = self._warm_path(split, design, self._factors(design), gammas, _FOLD)
        stacked = fits.weights.swapaxes(0, 1).reshape(design.shape[1], -1)
        sums = np.zeros((2, len(gammas)))
        scored, trained = self.problem.validation.likelihood, design.likelihood
        for rows in (index[block] for block in row_blocks(len(index), max(stacked.shape))):
            outputs = (design.standardize(rows) @ stacked).reshape(len(rows), *fits.biases.shape)
            outputs += fits.biases
            if design.all_offsets is not None:
                outputs += design.all_offsets[rows, None]
            if scored != trained:
                outputs = scored.link(trained.predictions(outputs))
            errors = scored.deviance(outputs, design.all_targets[rows, None])
            sums += design.all_weights[rows] @ errors, design.all_weights[rows] @ errors**2
        total = float(design.all_weights[index].sum())
        mean, square = sums / total
        spreads = standard_error(square - mean**2, len(index))
        models = map(partial(Coefficients.of, design), fits.weights, fits.biases)
        columns = zip(
            mean.tolist(), fits.train_error.tolist(), spreads.tolist(), models, strict=True
        )
        return [
            Score(error, train, total, spread, None, own) for error, train, spread, own in columns
        ]
