"""Linear models for the search: which method fits, on which rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Literal, NamedTuple

import numpy as np

from hooke._common import Floats, Indices, lazy, row_blocks, without_lazy
from hooke._statistics import standard_error
from hooke._strengths import column_norms, inverse_norm_factors
from hooke._threads import one_blas_thread
from hooke.linear import _grids as grids
from hooke.linear import _paths as paths
from hooke.linear import _tridiagonal as tridiagonal
from hooke.linear._design import Design, Fits
from hooke.linear._leave_one_out import leave_one_out, left_out_residuals
from hooke.linear._problem import LinearProblem
from hooke.linear._shrinkage import Shrinkage
from hooke.linear._spectrum import Spectrum, decompose
from hooke.penalties import GroupNorm, InputSparsity, Penalty, l1_share
from hooke.search import Grid, Job, Score

__all__ = ["Coefficients", "LinearProblem", "LinearSolver"]

_SMALL = 100_000
"""With fewer stored cells, the time goes to Python and not to arithmetic."""
_MOST_GRAM_INPUTS = 1500
"""Under a sparse penalty. With more, screening is faster than a whole Gram matrix."""
_ENOUGH_TO_JUDGE = 500
"""The fewest validation rows that can show a strength to be hopeless."""
_RIGID = 1e150
"""A strength that zeroes every penalised weight."""


class Accuracy(NamedTuple):
    condition: float
    """The worst condition number at which a Gram matrix is trusted."""
    tolerance: float
    """The share of E that an iterative method may leave."""


# A validation error needs fewer digits than the model that the user keeps.
_FOLD, _FINAL = Accuracy(1e10, 1e-7), Accuracy(1e6, 1e-17)
_LEAD_IN = Accuracy(1e10, 1e-5)


class Coefficients(NamedTuple):
    """A model on the problem's own inputs."""

    means: Floats
    """They stand in for missing values."""
    slopes: Floats
    intercept: Floats

    @classmethod
    def along(cls, design: Design, fits: Fits) -> list[Coefficients]:
        """For each strength of a path."""
        means, sizes = design.mean_and_spread[0] * design.magnitudes, design.magnitudes
        slopes = fits.weights / (design.scale * sizes)[:, None]
        intercepts = fits.biases - (design.center * sizes) @ slopes
        return [cls(means, *pair) for pair in zip(slopes, intercepts, strict=True)]


@dataclass(eq=False)
class LinearSolver:
    """One penalty on a `LinearProblem`. With no splits, ridge is scored by leave-one-out."""

    problem: LinearProblem
    penalty: Penalty
    input_factors: Floats
    sources: Indices
    least_splits: int | None = None
    """If given, only so many of the problem's splits are used."""
    is_rough: bool = False
    """Whether the fit on all rows needs no more digits than a fold's, as in a blend."""
    _starts: dict[int | None, tuple[float, Floats]] = field(default_factory=dict, init=False)
    _spectrum: Spectrum | None = field(default=None, init=False)

    __getstate__ = without_lazy

    @lazy
    def is_l2(self) -> bool:
        return l1_share(self.penalty) == 0

    @lazy
    def is_ridge(self) -> bool:
        """Whether one decomposition gives every strength."""
        return self.is_l2 and self.problem.has_closed_form

    @property
    def n_splits(self) -> int:
        return len(self.problem.splits[: self.least_splits]) or 1

    @property
    def batching(self) -> Literal["split", "all"]:
        # Small problems spend their time in Python, and Gram matrices use every core anyway.
        is_small = self.problem.inputs.size * len(self.whole.constant) < _SMALL
        return "all" if is_small or self.whole.find_moments is not None else "split"

    def _design(self, split: int | None) -> Design:
        roots, problem = np.ones(len(self.input_factors)), self.problem
        if self.is_l2:
            roots = np.sqrt(np.where(self.input_factors > 0, self.input_factors, 1))
        use_gram = self.is_ridge if self.is_l2 else len(roots) <= _MOST_GRAM_INPUTS
        design = problem.design(split, roots, use_gram)
        is_exact = problem.likelihood.kink or (self.is_l2 and problem.likelihood.is_quadratic)
        is_large = problem.inputs.size * problem.likelihood.n_outputs(problem.rows.targets) > _SMALL
        design.is_rough = (self.is_rough or split is not None) and is_large and not is_exact
        design.is_read_by_column = not self.is_l2
        return design

    @lazy
    def whole(self) -> Design:
        return self._design(None)

    @lazy
    def whole_shrinkage(self) -> Shrinkage:
        return self._shrinkage(self.whole)

    def factors_by_split(self) -> dict[int | None, Floats]:
        """The multiplier of γ on each input: for each split, and under None for all rows."""
        splits = [*range(len(self.problem.splits)), None]
        return {split: self._shrinkage(self._design(split)).factors for split in splits}

    def _shrinkage(self, design: Design) -> Shrinkage:
        """The penalty on the design's standardised inputs."""
        if self.is_l2:
            return Shrinkage((self.input_factors > 0).astype(float))
        if type(self.penalty) is InputSparsity:
            norms = column_norms(self._first_pass(design), self.sources)
            factors = self.input_factors * inverse_norm_factors(norms)
            has_groups = len(design.constant) > 1
            return Shrinkage(factors, 1.0, GroupNorm()) if has_groups else Shrinkage(factors, 1.0)
        if share := l1_share(self.penalty):
            return Shrinkage(self.input_factors, share)
        return Shrinkage(self.input_factors, 1.0, self.penalty)

    def _first_pass(self, design: Design) -> Floats:
        """L2 weights from the training rows alone; for ridge, at the strength that GCV prefers."""
        origin = grids.row_curvature(self.problem, design)
        if not self.problem.has_closed_form:
            ones, start = np.ones(design.shape[1]), paths.null_model(design)
            return paths.smooth_path(design, ones, np.array([origin]), start, 1e-9).weights[0]
        gammas = origin * np.logspace(-3, 4, 22)
        spectrum = decompose(design, np.zeros(design.shape[1], bool), gammas[0], 1e12)
        # Copies count once, so that they act as a weight does.
        n_rows = np.count_nonzero(np.bincount(self.problem.rows.duplicate_groups[design.index]))
        used = (spectrum.kept(gammas).sum(axis=0) + 1) / n_rows
        cost = spectrum.train_error(design, gammas) / np.maximum(1 - used, 1e-3) ** 2
        return spectrum.fits(design, gammas[[cost.argmin()]]).weights[0]

    def grid(self) -> Grid:
        if self.is_l2 or not self.whole_shrinkage.is_norm:
            return grids.smooth_grid(self.problem, self.whole, self.is_ridge)
        return grids.sparse_grid(self.problem, self._entry_strengths)

    @lazy
    def _entry_strengths(self) -> Floats:
        """For each input, the strength at which it would enter the model that has none."""
        design, shrinkage = self.whole, self.whole_shrinkage
        if shrinkage.factors.all() and design.all_offsets is None:
            pulls = design.pulls_at_zero()
        else:
            fits = self._path(
                design, shrinkage, np.array([_RIGID]), paths.null_model(design), _FINAL
            )
            pulls = design.pulls(design.matrix @ fits.weights[0] + fits.biases[0] + design.offsets)
        return shrinkage.entry_strengths(pulls)

    def spectrum(self, gamma: float, is_rough: bool = False) -> Spectrum:
        """Of all rows, accurate from `gamma` up."""
        design, found, worst = self.whole, self._spectrum, (_FOLD if is_rough else _FINAL).condition
        if found is None or not found.is_accurate(design, gamma, worst):
            found = decompose(design, self.input_factors == 0, gamma, worst)
        self._spectrum = found
        return found

    def coefficients(self, gamma: float) -> Coefficients:
        """The model on all rows at one strength."""
        return Coefficients.along(self.whole, self.fit(gamma))[0]

    def fit(self, gamma: float) -> Fits:
        """On all rows."""
        if self.is_ridge:
            return self.spectrum(gamma, self.is_rough).fits(self.whole, np.array([gamma]))
        design, shrinkage, above = (
            self.whole,
            self.whole_shrinkage,
            self._starts.get(None, [0.0])[0],
        )
        is_cold = not gamma / 3 <= above <= 30 * gamma
        if shrinkage.share and gamma > 0 and is_cold and paths.is_screened(design, shrinkage):
            # A cold start far down the path would make most inputs candidates at once.
            lead_in = grids.zeroing_gamma(self._entry_strengths) * 0.6 ** np.arange(1, 40)
            if len(lead_in := lead_in[lead_in > gamma]):
                self._warm_path(None, design, lead_in, _LEAD_IN)
        return self._warm_path(None, design, np.array([gamma]), _FOLD if self.is_rough else _FINAL)

    def start_from(self, gamma: float, models: Sequence[Coefficients]) -> None:
        """Let `fit` begin at the mean of the folds' models, which is close to its answer."""
        design = self.whole
        slopes = np.array([model.slopes for model in models])
        slopes = slopes.mean(axis=0) * ((slopes != 0).mean(axis=0) > 0.5 * (not self.is_l2))
        center, scale = design.center * design.magnitudes, design.scale * design.magnitudes
        biases = np.mean([m.intercept + center @ m.slopes for m in models], axis=0)
        weights = slopes * np.where(np.isfinite(scale), scale, 0)[:, None]
        if design.likelihood.is_quadratic or not design.fit_intercept:
            biases = design.constant
        self._starts[None] = gamma, np.vstack([weights, biases])

    def _warm_path(
        self, split: int | None, design: Design, gammas: Floats, accuracy: Accuracy
    ) -> Fits:
        shrinkage = self.whole_shrinkage if split is None else self._shrinkage(design)
        above, start = self._starts.get(split, (0.0, None))
        if start is None or above < gammas[0] / 3 or gammas[0] == 0:
            start = paths.null_model(design)
        fits = self._path(design, shrinkage, gammas, start, accuracy)
        if gammas[-1] > 0:
            self._starts[split] = gammas[-1], np.vstack([fits.weights[-1], fits.biases[-1]])
        return fits

    def _path(
        self,
        design: Design,
        shrinkage: Shrinkage,
        gammas: Floats,
        start: Floats,
        accuracy: Accuracy,
    ) -> Fits:
        if shrinkage.share and gammas[0] > 0 and gammas[-1] == 0:
            parts = (
                self._path(design, shrinkage, g, start, accuracy) for g in np.split(gammas, [-1])
            )
            return Fits(*map(np.concatenate, zip(*parts, strict=True)))
        if shrinkage.share and gammas[0] > 0:
            with one_blas_thread(only_scipy=True):
                return paths.sparse_path(design, shrinkage, gammas, start, accuracy.tolerance)
        if self.problem.has_closed_form:
            is_free = (shrinkage.factors == 0) & self.is_l2
            if not is_free.any() and tridiagonal.suits(design, gammas[-1], accuracy.condition):
                return tridiagonal.ridge_path(design, gammas)
            return decompose(design, is_free, gammas[-1], accuracy.condition).fits(design, gammas)
        factors = np.sign(shrinkage.factors)
        return paths.smooth_path(design, factors, gammas, start, accuracy.tolerance)

    def scores(self, jobs: Sequence[Job]) -> list[Score]:
        found: dict[Job, Score] = {}
        for split, group in groupby(sorted(jobs), lambda job: job.split):
            ordered = list(group)[::-1]
            gammas = np.array([job.gamma for job in ordered])
            if self.problem.splits:
                scores = self._validate(split, gammas)
            else:
                spectrum = self.spectrum(gammas[-1], is_rough=True)
                scores = leave_one_out(self.whole, spectrum, gammas, self._copies)
            found.update(zip(ordered, scores, strict=True))
        return [found[job] for job in jobs]

    def warm_up(self) -> None:
        pass

    def held_out(self, split: int, gamma: float, score: Score) -> Floats:
        problem = self.problem
        index, _ = problem.validation.rows(split)
        if not problem.splits:
            if score.model is not None:
                residuals, size = score.model
                return problem.rows.targets[index] - size * residuals.T.astype(float)
            spectrum = self.spectrum(gamma, is_rough=True)
            blocks = left_out_residuals(self.whole, spectrum, np.array([gamma]), self._copies)
            return problem.rows.targets[index] - np.hstack([part[0] for _, part in blocks]).T
        means, slopes, intercept = score.model
        outputs = np.empty((len(index), len(intercept)))
        for block in row_blocks(len(index), problem.inputs.dense.shape[1]):
            rows = problem.inputs.rows(index[block])
            rows = replace(rows, dense=rows.dense.astype(float, copy=False))
            outputs[block] = (rows.filled(means) if problem.has_missing else rows) @ slopes
        offsets = 0 if problem.offsets is None else problem.offsets[index]
        return problem.likelihood.predictions(outputs + intercept + offsets)

    @lazy
    def _copies(self) -> Floats:
        """The weight of each row and its copies, over its own."""
        groups = self.problem.rows.duplicate_groups[self.whole.index]
        return np.bincount(groups, self.whole.weights)[groups] / self.whole.weights

    def _validate(self, split: int, gammas: Floats) -> list[Score]:
        design, index = self._design(split), self.problem.splits[split].validation
        scored, trained = self.problem.validation.likelihood, design.likelihood
        if len(index) >= _ENOUGH_TO_JUDGE and scored == trained:
            design.validation = index
        fits = self._warm_path(split, design, gammas, _FOLD)
        stacked = np.ascontiguousarray(fits.weights.swapaxes(0, 1).reshape(design.shape[1], -1))
        # Errors are summed relative to a constant's, so that their squares stay in range.
        sums, size = np.zeros((2, len(gammas))), design.null_error / design.total or 1.0
        width = max(design.all_inputs.dense.shape[1], stacked.shape[1])
        for rows in (index[block] for block in row_blocks(len(index), width)):
            outputs = (design.standardize(rows) @ stacked).reshape(len(rows), *fits.biases.shape)
            outputs += fits.biases
            if design.all_offsets is not None:
                outputs += design.all_offsets[rows, None]
            targets = design.all_targets[rows, None]
            if scored != trained:
                if trained.is_quadratic and self.problem.offsets is not None:
                    outputs += self.problem.offsets[rows, None]
                outputs = scored.link(trained.predictions(outputs))
                targets = self.problem.rows.targets[rows, None]
            with np.errstate(over="ignore", invalid="ignore"):
                errors = scored.deviance(outputs, targets) / size
                sums += design.all_weights[rows] @ errors, design.all_weights[rows] @ errors**2
        total = float(design.all_weights[index].sum())
        mean, square = sums / total
        with np.errstate(over="ignore", invalid="ignore"):
            spreads = standard_error(square - mean**2, len(index)) * size
        models = Coefficients.along(design, fits)
        columns = (mean * size).tolist(), fits.train_error.tolist(), spreads.tolist(), models
        return [
            Score(error, train, total, spread, None, own)
            for error, train, spread, own in zip(*columns, strict=True)
        ]
