"""Penalties ``R(w)``. The same lines serve NumPy, JAX and PyTorch arrays."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from numbers import Real
from typing import Any, ClassVar, Self

from array_api_compat import array_namespace

from hooke._common import Array, check_choice

GroupSum = Callable[[Array], Array]
"""Sums an array over each group of weights; the result broadcasts against the array."""
_LEAST_SQUARE = 1e-36
"""Keeps a group's norm above zero in float32, where its gradient would be NaN."""


class Penalty(ABC):
    """A penalty on weights. A new one is a dataclass with `terms` and `prox`.

    Written with operators and methods that NumPy, JAX and PyTorch share, it works in linear
    models, networks and `hooke.torch` alike.

    Attributes
    ----------
    sparse : bool
        Whether it sets weights to exactly zero.

    Examples
    --------
    >>> @dataclass
    ... class NonnegativeLasso(Penalty):
    ...     sparse = True
    ...     def terms(self, w):
    ...         return abs(w)
    ...     def prox(self, w, step):
    ...         return (w - step).clip(0)
    >>> import numpy as np
    >>> NonnegativeLasso().prox(np.array([-1.0, 3.0]), 0.5)
    array([0. , 2.5])
    """

    sparse: ClassVar[bool] = False

    @abstractmethod
    def terms(self, w: Array) -> Array:
        """Each weight's share of ``R(w)``."""

    @abstractmethod
    def prox(self, w: Array, step: Array) -> Array:
        """The ``v`` that minimises ``Σ (v − w)² / (2·step) + R(v)``; `step` may vary by weight."""

    def value(self, w: Array) -> Array:
        """``R(w)``."""
        return self.terms(w).sum()

    def pool(self, per_weight: Array) -> Array:
        """Average over each group of weights that must share one step size."""
        return per_weight

    def on_layer(self, index: int, sum_by_input: GroupSum) -> Penalty:
        """The penalty on one weight layer of a network."""
        return self

    def check(self) -> None:  # noqa: B027 - most penalties have nothing to check
        """Raise ValueError for a bad parameter."""

    @property
    def name(self) -> str:
        """The name to pass as ``penalty=``, or the class's."""
        return next((n for n, cls in NAMED.items() if cls is type(self)), type(self).__name__)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters, for scikit-learn."""
        return {f.name: getattr(self, f.name) for f in fields(self)} if is_dataclass(self) else {}

    def set_params(self, **params: Any) -> Self:
        """Change parameters, for scikit-learn."""
        for name, value in params.items():
            check_choice(f"A parameter of {type(self).__name__}", name, self.get_params())
            setattr(self, name, value)
        return self

    def __sklearn_clone__(self) -> Self:
        # A deep clone would unfit the model that a prior is centred on.
        return copy.copy(self)


@dataclass
class L2(Penalty):
    """Weight decay: ``R(w) = Σ w²``, with no ½.

    Examples
    --------
    >>> import numpy as np
    >>> float(L2().value(np.array([3.0, -4.0])))
    25.0
    """

    def terms(self, w: Array) -> Array:
        return w * w

    def prox(self, w: Array, step: Array) -> Array:
        return w / (1 + 2 * step)


@dataclass
class L1(Penalty):
    """The lasso: ``R(w) = Σ |w|``. It sets small weights to exactly zero.

    Examples
    --------
    >>> import numpy as np
    >>> L1().prox(np.array([0.2, -4.0]), 1.0)
    array([ 0., -3.])
    """

    sparse = True

    def terms(self, w: Array) -> Array:
        return abs(w)

    def prox(self, w: Array, step: Array) -> Array:
        return w - w.clip(-step, step)


@dataclass
class ElasticNet(Penalty):
    """``R(w) = ρ Σ |w| + (1 − ρ) Σ w²``, where ρ is `l1_ratio`.

    Parameters
    ----------
    l1_ratio : float
        From 0, which is L2, to 1, which is L1.

    Examples
    --------
    >>> import numpy as np
    >>> float(ElasticNet(0.5).value(np.array([3.0, -4.0])))
    16.0
    """

    l1_ratio: float = 0.5
    sparse = True

    def terms(self, w: Array) -> Array:
        return self.l1_ratio * L1().terms(w) + (1 - self.l1_ratio) * L2().terms(w)

    def prox(self, w: Array, step: Array) -> Array:
        return L2().prox(L1().prox(w, self.l1_ratio * step), (1 - self.l1_ratio) * step)

    def check(self) -> None:
        if not isinstance(self.l1_ratio, Real) or not 0 <= self.l1_ratio <= 1:
            raise ValueError(f"l1_ratio must be a number from 0 to 1; got {self.l1_ratio!r}.")


def _sum_by_row(w: Array) -> Array:
    return w.sum(-1)[..., None]


@dataclass
class GroupNorm(Penalty):
    """The group lasso: ``R(w) = Σ_g ‖w_g‖``. By default a group is a row."""

    group_sum: GroupSum = _sum_by_row
    sparse = True

    def terms(self, w: Array) -> Array:
        return w * w / self._norms(w)

    def prox(self, w: Array, step: Array) -> Array:
        return w * (1 - step / self._norms(w)).clip(0)

    def pool(self, per_weight: Array) -> Array:
        sizes = self.group_sum(array_namespace(per_weight).ones_like(per_weight))
        return self.group_sum(per_weight) / sizes

    def _norms(self, w: Array) -> Array:
        return array_namespace(w).sqrt(self.group_sum(w * w) + _LEAST_SQUARE)


@dataclass
class InputSparsity(Penalty):
    """Drops whole inputs: ``R(w) = Σ_j c_j ‖weights leaving input j‖``, plus L2 on later layers.

    A first pass on the same training rows sets each ``c_j`` to the inverse of that input's
    relative norm. For a linear model this is the adaptive lasso (Zou, 2006).

    Examples
    --------
    >>> from hooke import LinearRegressor
    >>> X = [[0, 1], [1, 0], [2, 0], [3, 1]]
    >>> LinearRegressor(InputSparsity(), gamma=0.1).fit(X, [0, 2, 4, 6]).get_support()
    array([ True, False])
    """

    sparse = True

    def terms(self, w: Array) -> Array:
        return GroupNorm().terms(w)

    def prox(self, w: Array, step: Array) -> Array:
        return GroupNorm().prox(w, step)

    def on_layer(self, index: int, sum_by_input: GroupSum) -> Penalty:
        return GroupNorm(sum_by_input) if index == 0 else L2()


@dataclass
class UnitSparsity(L2):
    """A group penalty on each first-layer unit's weights from one column, and L2 on later layers.

    Each unit then reads few columns, as a tree's branch does. It is minimised as an L2 whose
    factors are reset to the groups' inverse norms, so `terms` and `prox` are L2's.
    """

    @property
    def name(self) -> str:
        return "sparse"


@dataclass(eq=False)
class GaussianPrior(L2):
    """``R(w) = (w − mean)ᵀ covariance⁻¹ (w − mean)``, so that γ is the noise variance.

    Solvers hand `terms` and `prox` the weights after removing the mean and the covariance.

    Parameters
    ----------
    mean : float, array, list of arrays, or fitted model
        A number, or weights in the user's units: shaped like ``coef_`` for a linear model, like
        ``coefs_`` for a network. Or an earlier fitted model, or one of its ``networks_``. A
        PyTorch module takes a module or a state dict.
    covariance : float, array or list
        A variance, or one per weight. A linear model also takes a full matrix, a network a list
        with one entry per layer.

    Examples
    --------
    >>> from hooke import LinearRegressor
    >>> model = LinearRegressor(GaussianPrior(mean=4.0), gamma=2.0)
    >>> model.fit([[-1], [0], [1]], [-2, 0, 2]).coef_.round(6)  # half way from the data's 2
    array([3.])
    """

    mean: Any = 0.0
    covariance: Any = 1.0


NAMED: dict[str, type[Penalty]] = {
    "l2": L2,
    "l1": L1,
    "elasticnet": ElasticNet,
    "inputs": InputSparsity,
}


def as_penalty(penalty: str | Penalty) -> Penalty:
    """The checked penalty that a name or an object stands for."""
    if isinstance(penalty, Penalty):
        penalty.check()
        return penalty
    check_choice("penalty, unless it is a Penalty object,", penalty, NAMED)
    return NAMED[penalty]()


def l1_share(penalty: Penalty) -> float | None:
    """ρ for a penalty of the elastic-net family, which solvers have fast paths for; else None."""
    if type(penalty) is ElasticNet:
        return float(penalty.l1_ratio)
    shares: dict[type, float] = {L2: 0.0, GaussianPrior: 0.0, UnitSparsity: 0.0, L1: 1.0}
    return shares.get(type(penalty))
