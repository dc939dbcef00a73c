"""`LinearRegressor` and `LinearClassifier`."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from hooke import theory
from hooke._common import Deferred, Floats, row_blocks
from hooke.estimators._base import Classifier, Estimator, Regressor, prior_of
from hooke.estimators._inputs import as_input_factors
from hooke.estimators._predictors import LinearPredictor, Standardization, WeightPath
from hooke.linear._budget import meet_budget
from hooke.linear._design import Fits
from hooke.linear._posterior import Evidence, Posterior
from hooke.linear._prior import Whitening
from hooke.linear._solver import LinearProblem, LinearSolver
from hooke.network import _curvature as curvature
from hooke.network._forward import Network
from hooke.penalties import Penalty, as_penalty, l1_share
from hooke.search import TrainingData, Workers, make_splits

_LARGEST_POSTERIOR = 50_000_000


class _Linear(LinearPredictor, Estimator):
    def __init__(
        self,
        penalty: str | Penalty = "l2",
        *,
        gamma: Any = "auto",
        cv: Any = None,
        rule: str = "min",
        budget: float | None = None,
        input_factors: Any = None,
        standardize: bool = True,
        fit_intercept: bool = True,
        column_types: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = -1,
        verbose: bool | int = False,
    ) -> None:
        self.penalty = penalty
        self.gamma = gamma
        self.cv = cv
        self.rule = rule
        self.budget = budget
        self.input_factors = input_factors
        self.standardize = standardize
        self.fit_intercept = fit_intercept
        self.column_types = column_types
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _fit(self, rows: TrainingData, grid: Any, seed: int, workers: Workers) -> None:
        encoding, prior = self.encoding_, prior_of(self.penalty)
        factors = as_input_factors(self.input_factors, encoding)
        whitening = Whitening.of(prior, encoding.sources, self._loss.n_outputs)
        if whitening.root is not None and self.input_factors is not None:
            raise ValueError("input_factors cannot be combined with a full covariance.")
        problem = LinearProblem(
            rows,
            whitening.transform(rows.inputs),
            self._loss,
            rows.inputs @ whitening.mean if whitening.mean.any() else None,
            bool(self.fit_intercept),
            encoding.is_number & (self.standardize and prior is None),
        )
        if prior and problem.has_missing and (whitening.root is not None or whitening.mean.any()):
            raise ValueError("A prior with a mean or a full covariance needs inputs without gaps.")
        if self._needs_search(grid) and not self._can_leave_one_out(problem):
            problem.splits = make_splits(rows, 5 if self.cv is None else self.cv, seed)

        def make_solver(penalty: Penalty) -> LinearSolver:
            return LinearSolver(problem, penalty, factors * whitening.precisions, encoding.sources)

        solver, self.search_, _ = self._choose(make_solver, grid, workers)
        if self.budget is not None:
            self.gamma_, fits = meet_budget(solver, self.budget)
        else:
            self.gamma_ = self.search_.gamma if self.search_ else grid
            fits = solver.fit(np.array([self.gamma_]))
        self._keep(solver, fits, whitening)

    def _can_leave_one_out(self, problem: LinearProblem) -> bool:
        is_l2 = self.penalty != "auto" and l1_share(as_penalty(self.penalty)) == 0
        is_default = self.cv is None and problem.rows.groups is None
        return is_l2 and is_default and problem.has_closed_form and problem.rows.n_distinct > 2

    def _keep(self, solver: LinearSolver, fits: Fits, whitening: Whitening) -> None:
        design, weights = solver.whole, fits.weights[0]
        slopes = weights / design.scale[:, None]
        self.intercept_ = fits.biases[0] - design.center @ slopes
        if self._loss.n_outputs > 1 and isinstance(self, Classifier):
            self.intercept_ -= self.intercept_.mean()  # a shift of every logit changes nothing
        self.coef_ = whitening.restore(slopes).T + 0.0
        if getattr(self, "_is_flat", False):
            self.coef_, self.intercept_ = self.coef_[0], float(self.intercept_[0])
        self._set_support(np.count_nonzero(np.atleast_2d(self.coef_), axis=0) > 0)
        means = whitening.restore_means(design.mean_and_spread[0])
        is_scaled = self.encoding_.is_number & (whitening.root is None)
        spreads = np.where(is_scaled, design.mean_and_spread[1], 1.0)
        self._standardization = Standardization(
            means, spreads, design.center, design.scale, whitening
        )
        self._evidence: Evidence | None = None
        self._posterior: Deferred[Posterior] | None = None
        count = _counter(solver)
        self._effective_parameters = Deferred(partial(count, weights, fits.biases[0], self.gamma_))
        self._path = None
        if self.search_:
            self._path = Deferred(partial(_path, solver, self.search_.gammas, count), keep=False)
        if solver.is_ridge:
            spectrum = solver.spectrum(self.gamma_)
            self._evidence = Evidence.of(design, spectrum)
            noise = float(self._evidence.noise_variance(np.array([self.gamma_]))[0])
            bias_share = design.fit_intercept / design.total
            if len(weights) * len(spectrum.curvatures) <= _LARGEST_POSTERIOR:
                self._posterior = Deferred(
                    partial(Posterior.of, spectrum, self.gamma_, noise, bias_share)
                )

    def standardized_weights(self) -> list[list[Floats]]:
        spreads = self._standardization.spreads
        return [[np.atleast_2d(self.coef_).T * spreads[:, None]]]


def _counter(solver: LinearSolver) -> Any:
    """A function from weights, biases and γ to the effective parameters."""
    design = solver.whole
    factors = solver.input_factors if solver.share else solver.whole_factors

    def count(weights: Floats, biases: Floats, gamma: float) -> float:
        if solver.is_ridge:
            return float(solver.spectrum(gamma).kept(np.array([gamma])).sum() * weights.shape[1])
        active = np.flatnonzero(weights.any(axis=1))
        if not len(active):
            return 0.0
        if design.find_moments is not None and factors[active].all():
            gram = design.normal_equations[0] / np.sqrt(np.outer(factors, factors) + 1e-300)
            spectra = (np.linalg.eigvalsh(gram[w != 0][:, w != 0]) for w in weights.T)
            return float(sum(theory.effective_parameters(h, gamma) for h in spectra))
        picked, shares = curvature.sample_rows(design.weights, len(active))
        inputs = design.standardize(design.index[picked]).columns(active).dense()
        offsets = None if design.all_offsets is None else design.all_offsets[design.index[picked]]
        network = Network([weights[active]], [biases], "identity")
        stiffness = [factors[active, None]]
        sample = curvature.Sample(
            inputs, shares, len(design.index), design.loss, offsets, design.fit_intercept
        )
        return curvature.effective_parameters(
            network, sample, gamma, stiffness, solver.penalty.sparse
        )

    return count


def _path(solver: LinearSolver, gammas: Floats, count: Any) -> WeightPath:
    weights, biases, _ = (part[::-1] for part in solver.fit(gammas[::-1]))
    sizes = weights[..., 0] if weights.shape[2] == 1 else np.linalg.norm(weights, axis=2)
    counts = np.array(list(map(count, weights, biases, gammas)))
    return WeightPath(gammas, sizes, (weights == 0).mean(axis=(1, 2)), counts)


class LinearRegressor(_Linear, Regressor):
    """A linear model that minimises ``Σ s·‖t − Xw − b‖² + γ·R(w)`` exactly.

    L2 is validated by exact leave-one-out, other penalties on five folds. docs/api.md describes
    the arguments and attributes that all estimators share.

    >>> model = LinearRegressor(gamma=2.0, standardize=False).fit([[-1], [0], [1]], [0, 2, 4])
    >>> model.coef_.round(6), model.intercept_
    (array([1.]), 2.0)
    """

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predictions; with `return_std`, also the standard deviation of a new target.

        That comes from the posterior at ``gamma_``, and includes the noise.
        """
        encoded = self._encode_and_warn(X)
        predictions = self._shaped(self._outputs(encoded))
        if not return_std:
            return predictions
        if self._posterior is None:
            raise ValueError(_NO_POSTERIOR)
        how, posterior = self._standardization, self._posterior.get()
        spread = np.empty((encoded.shape[0], self.n_outputs_))
        for block in row_blocks(*encoded.shape):
            rows = how.whitening.transform(how.fill(encoded[block]))
            rows = rows.toarray() if sparse.issparse(rows) else rows
            spread[block] = posterior.predictive_std((rows - how.center) / how.scale)[:, None]
        return predictions, self._shaped(spread)

    @property
    def noise_std_(self) -> float:
        """The noise σ that maximises the marginal likelihood."""
        return self._most_likely()[0]

    @property
    def prior_std_(self) -> float:
        """The prior width σ_w that maximises it, for the weights that γ applies to."""
        return self._most_likely()[1]

    def _most_likely(self) -> tuple[float, float]:
        if self._evidence is None:
            raise AttributeError(_NO_POSTERIOR)
        return self._evidence.most_likely()


_NO_POSTERIOR = (
    "Only L2 and Gaussian priors have a posterior here, on data small enough for the closed form."
)


class LinearClassifier(_Linear, Classifier):
    """Logistic regression that minimises ``−2 Σ s·log p(t) + γ·R(w)``, validated on five folds.

    Two classes share one row of ``coef_``. docs/api.md describes the arguments and attributes.
    """
