"""What both network estimators share: their arguments, the way to fit, and their attributes."""

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from hooke._common import Floats, check_choice, check_count
from hooke.estimators._arguments import (
    ColumnTypes,
    Factors,
    MemberName,
    PenaltyName,
    Rule,
    Seed,
    Splitter,
    Strength,
    Table,
    Values,
)
from hooke.estimators._base import Estimator, Grid
from hooke.estimators._inputs import as_input_factors
from hooke.estimators._linear_members import with_complete_likelihood
from hooke.estimators._reading import read_task
from hooke.estimators._task import Outcome, Task
from hooke.model._features import Clipping
from hooke.model._network import Network
from hooke.penalties import L2, Penalty, UnitSparsity, as_penalty
from hooke.search import Workers

if TYPE_CHECKING:
    from hooke.estimators._network_fit import NetworkOptions
    from hooke.network._stopping import StoppingCurve

MEMBERS: tuple[str, ...] = get_args(MemberName)
NETWORK_MEMBERS = ("smooth", "sparse", "inputs")


class NetworkEstimator(Estimator):
    _penalty_names = (*Estimator._penalty_names, "sparse")

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | int | Literal["auto"] = "auto",
        activation: Literal["auto", "relu", "tanh", "silu"] = "auto",
        *,
        penalty: PenaltyName | Literal["sparse"] | Penalty = "auto",
        members: Sequence[MemberName] | None = None,
        gamma: Strength = "auto",
        cv: Splitter = None,
        rule: Rule = "min",
        budget: float | None = None,
        input_factors: Factors = None,
        layer_factors: ArrayLike | Literal["increasing", "auto"] | None = None,
        max_steps: int | None = None,
        batch_size: int | None = None,
        ensemble: int | None = None,
        standardize: bool = True,
        column_types: ColumnTypes = None,
        device: Literal["auto", "cpu", "gpu"] = "auto",
        random_state: Seed = 0,
        n_jobs: int | None = -1,
        verbose: bool | int = False,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.penalty = penalty
        self.members = members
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

    def _check_arguments(self, grid: Grid) -> None:
        super()._check_arguments(grid)
        self._hidden()
        check_choice("activation", self.activation, ("relu", "tanh", "silu", "auto"))
        check_choice("device", self.device, ("auto", "cpu", "gpu"))
        for name in ("max_steps", "batch_size", "ensemble"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        if isinstance(self.layer_factors, str):
            check_choice("layer_factors", self.layer_factors, ("increasing", "auto"))
            if self.layer_factors == "auto" and self.budget is not None:
                raise ValueError(
                    "layer_factors='auto' needs validation, which a budget does not use."
                )
        if self.members is not None:
            for name in [self.members] if isinstance(self.members, str) else self.members:
                check_choice("Each of members", name, MEMBERS)
            if not any(name in self.members for name in NETWORK_MEMBERS):
                raise ValueError(f"members needs one of the networks {NETWORK_MEMBERS}.")
            if not self._is_blend(grid):
                raise ValueError(
                    "members narrows the blend, and these arguments ask for one network."
                )
        if self._earlier and not self._earlier.lead.is_linear:
            inherited = self._earlier.lead.networks[0].activation
            if self.activation not in ("auto", inherited):
                raise ValueError(f"The prior's model needs activation={inherited!r}.")

    def _is_blend(self, grid: Grid) -> bool:
        """Whatever speaks of one γ, or of the units it applies in, asks for one L2 network."""
        is_one = grid is not None or self.budget is not None or self.layer_factors is not None
        return self.penalty == "auto" and not is_one and self.standardize and self._hidden() != ()

    def _leaves_out_strays(self, grid: Grid) -> bool:
        return self._is_blend(grid)

    def _hidden(self) -> tuple[int, ...] | None:
        sizes: Any = self.hidden_layer_sizes
        if isinstance(sizes, Penalty) or (isinstance(sizes, str) and sizes != "auto"):
            raise ValueError(
                f"hidden_layer_sizes must be 'auto' or numbers of units; got {sizes!r}. It is the "
                "first argument, so give a penalty as penalty=."
            )
        if isinstance(sizes, str):
            mean = getattr(self.penalty, "mean", None)
            coefs: Any = getattr(mean, "coefs_", mean)
            has_shapes = isinstance(coefs, list | tuple) and all(np.ndim(w) == 2 for w in coefs)
            return tuple(np.shape(w)[1] for w in coefs[:-1]) if has_shapes else None
        sizes = tuple(sizes) if np.iterable(sizes) else (sizes,)
        for size in sizes:
            check_count("Each of hidden_layer_sizes", size)
        return tuple(map(int, sizes))

    def _options(self, task: Task, grid: Grid) -> NetworkOptions:
        from hooke.estimators._network_fit import NetworkOptions

        mean = getattr(self.penalty, "mean", None)
        inherited = mean.activation if isinstance(mean, Network) else None
        return NetworkOptions(
            self._hidden(),
            inherited if self.activation == "auto" else self.activation,
            grid,
            self.cv,
            self.rule,
            self.budget,
            as_input_factors(self.input_factors, task.encoding),
            self.layer_factors,
            self.max_steps,
            self.batch_size,
            self.ensemble,
            bool(self.standardize),
            self.device,
            self.n_jobs,
        )

    def _fit(self, task: Task, grid: Grid, workers: Workers) -> Outcome:
        # These load JAX, which predicting does without.
        from hooke.estimators._blend_fit import fit_blend
        from hooke.estimators._network_fit import fit_network
        from hooke.estimators._tied_fit import fit_tied

        options = self._options(task, grid)
        if self._earlier:
            return fit_tied(task, options, self.penalty, self._earlier, workers)
        if self._is_blend(grid):
            return fit_blend(task, options, self.members or MEMBERS, workers)
        named = (
            {"auto": L2, "sparse": UnitSparsity}.get(self.penalty)
            if isinstance(self.penalty, str)
            else None
        )
        return fit_network(task, options, named() if named else as_penalty(self.penalty), workers)

    def _fit_as_chosen(self, task: Task, workers: Workers) -> Outcome:
        from hooke.estimators._blend_fit import refit_blend
        from hooke.estimators._tied_fit import refit_tied

        chosen, options = self._fitted.members, self._options(task, None)
        if self._earlier:
            gammas = [member.gamma for member in chosen]
            return refit_tied(task, options, self.penalty, self._earlier, gammas, workers)
        if chosen[0].gamma is not None:
            return refit_blend(task, options, self._fitted, workers)
        factors = None if self.layer_factors is None else self.layer_factors_
        fixed = copy.copy(self).set_params(layer_factors=factors)
        return Estimator._fit_as_chosen(fixed, task, workers)

    @property
    def networks_(self) -> list[Network]:
        """The final networks, in the user's units. They read inputs after ``clipping_``."""
        return self._fitted.lead.in_user_units()

    @property
    def clipping_(self) -> Clipping | None:
        """The soft clipping that comes before ``networks_``, to be called on their inputs."""
        return self._fitted.lead.features.clipping

    def network_inputs(self, X: Table) -> Any:
        """X as ``networks_`` read it: encoded, clipped, and with missing values filled.

        The mean of ``network.outputs(model.network_inputs(X))`` is a single prior's prediction.
        """
        model, values = self._fitted, self._encode_and_warn(X)
        inputs, features = model.encoding.expand(values), model.lead.features
        inputs = np.array(inputs if isinstance(inputs, np.ndarray) else inputs.toarray(), float)
        dense = inputs[:, : model.encoding.n_dense]
        clipped = features.clipping(dense) if features.clipping else dense
        dense[:] = np.where(np.isnan(clipped), features.means, clipped)
        return inputs

    @property
    def penalised_networks_(self) -> list[Network]:
        """The same networks in the units that γ and a budget apply to."""
        if self._fitted.record.in_user_units:
            return self.networks_
        return [network.astype(float) for network in self._fitted.lead.networks]

    @property
    def zeros_per_layer_(self) -> Floats:
        """The connections removed exactly, of shape (networks, layers)."""
        return np.array([[(w == 0).sum() for w in network.coefs_] for network in self.networks_])

    @property
    def layer_factors_(self) -> Floats:
        """What multiplied γ on each weight layer."""
        return np.array(self._fitted.record.layer_factors)

    @property
    def activation_(self) -> str:
        """That of ``networks_``."""
        return self._fitted.lead.networks[0].activation

    @property
    def n_steps_(self) -> int | None:
        """The training steps of each final network."""
        return self._fitted.record.n_steps

    def early_stopping(
        self, X: Table, y: Values, sample_weight: Values | None = None, groups: Values | None = None
    ) -> "StoppingCurve":
        """For comparison: validation error against steps, with no penalty.

        Given the arguments of `fit`, it uses the same splits and seeds. The model is not changed.

        Returns
        -------
        StoppingCurve
            With ``steps``, ``validation_error``, ``train_error`` and ``best_step``.
        """
        from hooke.estimators._network_fit import make_folds, make_solver
        from hooke.network._stopping import stopping_curve

        unset = dict.fromkeys(("members", "layer_factors", "input_factors", "budget"))
        plain = clone(self).set_params(penalty="l2", **unset)
        plain._check_arguments(None)
        task = read_task(plain, X, y, sample_weight, groups, self._likelihood(), None)
        with Workers(self.n_jobs) as workers:
            task = with_complete_likelihood(task, workers)
            options = plain._options(task, None)
            folds = make_folds(task, task.validation(self.cv), options)
            workers.share(folds)
            return stopping_curve(make_solver(task, options, folds, L2()), workers)
