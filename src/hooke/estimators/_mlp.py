"""`MLPRegressor` and `MLPClassifier`."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from hooke._common import Deferred, Floats, HookeWarning, check_choice, check_count
from hooke.estimators import _inputs as inputs
from hooke.estimators._base import (
    Classifier,
    Estimator,
    Regressor,
    Trial,
    best_trial,
    prior_of,
)
from hooke.estimators._predictors import NetworkPredictor, WeightPath
from hooke.linear._solver import LinearProblem, LinearSolver
from hooke.network import _curvature as curvature
from hooke.network._folds import NetworkProblem
from hooke.network._forward import ACTIVATIONS, Network
from hooke.network._plan import TrainingPlan, default_split_count, plan_training
from hooke.network._prior import NetworkPrior
from hooke.network._springs import INCREASING, depth_factors
from hooke.penalties import L2, InputSparsity, Penalty
from hooke.search import TrainingData, Workers, make_splits
from hooke.tables._encoding import Encoding
from hooke.tables._targets import class_numbers

if TYPE_CHECKING:
    from hooke.network._solver import NetworkSolver


class _MLP(NetworkPredictor, Estimator):
    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | int | str = "auto",
        activation: str = "auto",
        *,
        penalty: str | Penalty = "l2",
        gamma: Any = "auto",
        cv: Any = None,
        rule: str = "min",
        budget: float | None = None,
        input_factors: Any = None,
        layer_factors: Any = None,
        max_steps: int | None = None,
        batch_size: int | None = None,
        ensemble: int | None = None,
        standardize: bool = True,
        column_types: Any = None,
        device: str = "auto",
        random_state: Any = 0,
        n_jobs: int | None = -1,
        verbose: bool | int = False,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.penalty = penalty
        self.gamma = gamma
        self.cv = cv
        self.rule = rule
        self.budget = budget
        self.input_factors = input_factors
        self.layer_factors = layer_factors
        self.max_steps = max_steps
        self.batch_size = batch_size
        self.ensemble = ensemble
        self.standardize = standardize
        self.column_types = column_types
        self.device = device
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _check_arguments(self, grid: Any) -> None:
        super()._check_arguments(grid)
        check_choice("activation", self.activation, (*ACTIVATIONS, "auto"))
        check_choice("device", self.device, ("auto", "cpu", "gpu"))
        for name in ("max_steps", "batch_size", "ensemble"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        if isinstance(self.layer_factors, str):
            check_choice("layer_factors", self.layer_factors, ("increasing", "auto"))
        if self._searches_layers and self.budget is not None:
            raise ValueError("layer_factors='auto' needs validation, which a budget does not use.")
        if earlier := self._earlier:
            check_is_fitted(earlier, "gamma_")
            if isinstance(earlier, Classifier) != isinstance(self, Classifier):
                raise ValueError("A prior's mean must be a model of the same kind.")
            if earlier.activation_ != self._activation:
                raise ValueError(f"The prior's model needs activation={earlier.activation_!r}.")

    @property
    def _activation(self) -> str:
        if self.activation != "auto":
            return self.activation
        mean = getattr(self.penalty, "mean", None)
        if inherited := getattr(mean, "activation_", getattr(mean, "activation", None)):
            return str(inherited)
        if isinstance(self, Classifier):
            return "silu" if self._has_factors else "relu"
        # With a lone hidden layer, tanh has the lower test error on most tables.
        return "tanh" if len(self._hidden() or ()) == 1 else "silu"

    @property
    def _has_factors(self) -> bool:
        return self.layer_factors is not None or self.input_factors is not None

    @property
    def _searches_layers(self) -> bool:
        return isinstance(self.layer_factors, str) and self.layer_factors == "auto"

    @property
    def _earlier(self) -> "_MLP | None":
        """The model that a prior ties this one to."""
        mean = getattr(self.penalty, "mean", None)
        return mean if isinstance(mean, _MLP) else None

    def _find_encoding(self, table: Any, is_table: bool) -> Encoding:
        if earlier := self._earlier:
            if not is_table or not hasattr(earlier.encoding_, "columns"):
                earlier._check_width(table.shape[1])
            return earlier.encoding_
        return super()._find_encoding(table, is_table)

    def _needs_search(self, grid: Any) -> bool:
        return super()._needs_search(grid) or self._searches_layers

    def _hidden(self) -> tuple[int, ...] | None:
        sizes: Any = self.hidden_layer_sizes
        if isinstance(sizes, str) and sizes == "auto":
            mean = getattr(self.penalty, "mean", None)
            coefs: Any = (
                self._earlier._networks[0].coefs_
                if self._earlier
                else getattr(mean, "coefs_", mean)
            )
            has_shapes = isinstance(coefs, list | tuple) and all(np.ndim(w) == 2 for w in coefs)
            return tuple(np.shape(w)[1] for w in coefs[:-1]) if has_shapes else None
        sizes = tuple(sizes) if np.iterable(sizes) else (sizes,)
        for size in sizes:
            check_count("Each of hidden_layer_sizes", size)
        return tuple(map(int, sizes))

    def _prepare(self, rows: TrainingData, needs_search: bool, seed: int) -> "NetworkSolver":
        """A solver with everything but its penalty."""
        from hooke.network._solver import NetworkSolver

        if sparse.issparse(rows.inputs):
            rows = replace(rows, inputs=rows.inputs.toarray())
        encoding, earlier, prior = self.encoding_, self._earlier, prior_of(self.penalty)
        effort = plan_training(
            rows.n_distinct, self._hidden(), self.batch_size, self.max_steps, self.ensemble
        )
        splits = []
        if needs_search:
            splits = make_splits(rows, 5 if self.cv is None else self.cv, seed)
            splits = splits[: default_split_count(rows.n_distinct)] if self.cv is None else splits
        # With no hidden layer it is the linear model, which must not bend its inputs.
        robust = bool(self.standardize and effort.hidden)
        units = earlier._units if earlier else None
        problem = NetworkProblem(
            rows, self._loss, encoding.is_number, encoding.sources, robust, units, splits
        )
        layout = None
        if prior:
            shapes = effort.layer_shapes(rows.inputs.shape[1], self._loss.n_outputs)
            mean = earlier._networks if earlier else prior.mean
            layout = NetworkPrior.of(
                mean, prior.covariance, shapes, self._activation, bool(earlier)
            )
        factors = inputs.as_input_factors(self.input_factors, encoding)
        return NetworkSolver(
            problem,
            L2(),
            effort,
            self._activation,
            factors,
            self._layer_factors(effort, factors),
            layout,
            not self.standardize or bool(prior and not earlier),
            seed,
            self.device,
        )

    def _layer_factors(self, effort: TrainingPlan, input_factors: Floats) -> Floats:
        n_layers, asked = len(effort.hidden) + 1, self.layer_factors
        if (
            self._activation == "relu"
            and n_layers > 1
            and (asked is not None or not input_factors.all())
        ):
            warnings.warn(
                "ReLU layers trade scale freely, so layer factors matter only through their "
                "product, and a layer or input with factor 0 lets the rest escape the penalty. "
                "Use activation='tanh' for strengths by layer.",
                HookeWarning,
                stacklevel=5,
            )
        if asked is None or isinstance(asked, str):
            return depth_factors(n_layers, INCREASING if asked == "increasing" else 1.0)
        return inputs.as_factors("layer_factors", asked, n_layers, "weight layer")

    def _fit(self, rows: TrainingData, grid: Any, seed: int, workers: Workers) -> None:
        template = self._prepare(rows, self._needs_search(grid), seed)
        trial = self._choose(partial(self._with_penalty, template), grid, workers)
        if self._searches_layers and len(template.shapes) > 1:
            trial = self._choose_layers(trial, grid, workers)
        solver, self.search_ = trial.solver, trial.result
        gamma = self.search_.gamma if self.search_ else grid or 0.0
        self._networks, self.gamma_ = solver.fit(gamma, self.budget, workers)
        self.layer_factors_ = solver.layer_factors
        self.n_steps_, self.activation_ = solver.effort.steps, solver.activation
        self._keep(trial)

    def _with_penalty(self, template: "NetworkSolver", penalty: Penalty) -> "NetworkSolver":
        if not isinstance(penalty, InputSparsity):
            return replace(template, penalty=penalty)
        if (effort := template.effort).hidden:
            longer = effort if self.max_steps else effort.for_selecting_inputs()
            return replace(template, penalty=penalty, effort=longer)
        # With no hidden layer it is the adaptive lasso, whose first pass has a closed form.
        own = template.problem
        scaled = own.is_number & self.standardize
        problem = LinearProblem(own.rows, own.rows.inputs, own.loss, None, True, scaled, own.splits)
        linear = LinearSolver(problem, penalty, np.ones(len(scaled)), own.sources)
        return replace(template, penalty=penalty, first_pass=linear.factors_by_split())

    def _choose_layers(self, uniform: "Trial[NetworkSolver]", grid: Any, workers: Workers) -> Any:
        """Walk along one family, a constant ratio from layer to layer, while it helps."""
        trials = [uniform]
        for direction in (1, -1):
            last = uniform
            for power in (1, 2, 3):
                factors = depth_factors(
                    len(uniform.solver.shapes), INCREASING ** (direction * power)
                )
                trials.append(
                    self._try(replace(uniform.solver, layer_factors=factors), grid, workers)
                )
                if trials[-1].result.error >= last.result.error:  # type: ignore[union-attr]
                    break
                last = trials[-1]
            if last is not uniform:
                break
        return trials[best_trial(trials)]

    def _keep(self, trial: "Trial[NetworkSolver]") -> None:
        solver = trial.solver
        fold = solver.problem.fold(None)
        self._units = fold.units
        self._set_support(np.any([network.coefs_[0].any(axis=1) for network in self._networks], 0))
        picked, weights = curvature.sample_rows(fold.weights, fold.inputs.shape[1])
        sample = curvature.Sample(fold.inputs[picked], weights, len(fold.weights), self._loss)
        count = partial(
            curvature.effective_parameters,
            sample=sample,
            stiffness=solver.stiffness(fold),
            is_sparse=solver.penalty.sparse,
        )
        self._effective_parameters = Deferred(partial(count, self._networks[0], gamma=self.gamma_))
        self._path = None
        if trial.result:
            recipe = partial(_path, trial.result.gammas, trial.models, count)
            self._path = Deferred(recipe, keep=False)

    def standardized_weights(self) -> list[list[Floats]]:
        return [list(network.astype(float).coefs_) for network in self._networks]

    @property
    def networks_(self) -> list[Network]:
        """The final networks, each with ``coefs_`` and ``intercepts_`` in the user's units."""
        check_is_fitted(self, "gamma_")
        return [self._units.to_user(network) for network in self._networks]

    @property
    def penalised_networks_(self) -> list[Network]:
        """The same networks in the units that γ and a budget apply to."""
        in_user_units = not self.standardize or (prior_of(self.penalty) and not self._earlier)
        return self.networks_ if in_user_units else [n.astype(float) for n in self._networks]

    @property
    def zeros_per_layer_(self) -> Floats:
        """The connections removed exactly, of shape (networks, layers)."""
        return np.array([[(w == 0).sum() for w in network.coefs_] for network in self.networks_])

    def early_stopping(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Any:
        """For comparison: validation error against steps, with no penalty.

        Given the data of `fit`, it uses the same splits and seeds. The model is not changed.
        """
        from sklearn.base import clone

        from hooke.network._stopping import stopping_curve

        plain = clone(self).set_params(
            penalty="l2", layer_factors=None, input_factors=None, budget=None
        )
        plain._check_arguments(None)
        rows = plain._read_rows(X, y, sample_weight, groups)
        with Workers(self.n_jobs) as workers:
            return stopping_curve(
                plain._prepare(rows, True, inputs.as_seed(self.random_state)), workers
            )


def _path(gammas: Floats, networks: list[Network], count: Any) -> WeightPath:
    firsts = np.array([network.coefs_[0] for network in networks], float)
    sizes = firsts[..., 0] if firsts.shape[2] == 1 else np.linalg.norm(firsts, axis=2)
    flat = np.array([np.concatenate([w.ravel() for w in network.coefs_]) for network in networks])
    counts = [
        count(network, gamma=gamma, most_probes=1024) if np.isfinite(weights).all() else np.nan
        for network, gamma, weights in zip(networks, gammas, flat, strict=True)
    ]
    return WeightPath(gammas, sizes, (flat == 0).mean(axis=1), np.array(counts))


class MLPRegressor(_MLP, Regressor):
    """An ensemble of networks, each minimising ``Σ s·‖t − f(x)‖² + γ·R(w)``.

    Biases are never penalised. Sizes, steps and folds left at their defaults follow the size of
    the data. docs/api.md describes the arguments and attributes that all estimators share.
    """


class MLPClassifier(_MLP, Classifier):
    """An ensemble of networks, each minimising ``−2 Σ s·log p(t | x) + γ·R(w)``.

    Their probabilities are averaged. docs/api.md describes the arguments and attributes.
    """

    def _read_targets(self, y: Any, weights: Floats) -> Floats:
        numbers = super()._read_targets(y, weights)
        if isinstance(earlier := self._earlier, Classifier):
            places = class_numbers(self.classes_, earlier.classes_)
            if (places < 0).any():
                unknown = self.classes_[places < 0].tolist()[0]
                raise ValueError(f"The prior's model has no class {unknown!r}.")
            self.classes_, self._loss = earlier.classes_, earlier._loss
            return places[numbers.astype(int)].astype(float)
        return numbers
