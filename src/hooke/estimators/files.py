"""Saving and loading estimators."""

import copy
from dataclasses import replace
from numbers import Integral
from typing import Any

from hooke import objective, penalties, storage
from hooke._common import Deferred
from hooke.estimators.base import Estimator, WeightPath
from hooke.estimators.linear import LinearClassifier, LinearRegressor, Standardization
from hooke.estimators.mlp import MLPClassifier, MLPRegressor
from hooke.linear.posterior import Evidence, Posterior
from hooke.linear.prior import Whitening
from hooke.network.forward import Network, Units
from hooke.search import SearchResult
from hooke.tables.column import Column, Spelling
from hooke.tables.encoding import ArrayEncoding, FrameEncoding
from hooke.tables.scaling import Scaler

# The names of these classes and of their fields are the file format.
_MODELS = (MLPRegressor, MLPClassifier, LinearRegressor, LinearClassifier)
_PENALTIES = (*penalties.NAMED.values(), penalties.GaussianPrior)
_CLASSES = (
    *_MODELS,
    *_PENALTIES,
    *(objective.SquaredError, objective.Deviance, SearchResult, WeightPath, Deferred),
    *(ArrayEncoding, FrameEncoding, Column, Spelling, Scaler),
    *(Network, Units, Standardization, Whitening, Evidence, Posterior),
)


def save(model: Estimator, path: storage.PathLike) -> None:
    storage.write(path, _without_code(model), _CLASSES)


def load(path: storage.PathLike) -> Any:
    """Open a model written by ``save``. No code from the file is run."""
    model = storage.read(path, _CLASSES)
    if not isinstance(model, Estimator):
        raise ValueError(f"{path} is not a Hooke model.")
    return model


def _without_code(model: Estimator) -> Estimator:
    """A copy without what only a refit would use and a file cannot hold."""
    plain: Any = object.__new__(next(cls for cls in _MODELS if isinstance(model, cls)))
    plain.__dict__.update(model.__dict__)
    for name in ("cv", "random_state"):
        if not isinstance(getattr(model, name), Integral):
            setattr(plain, name, None)
    for name in ("penalty", "penalty_"):
        penalty = getattr(model, name)
        if not isinstance(penalty, str) and type(penalty) not in _PENALTIES:
            setattr(plain, name, repr(penalty))
        elif isinstance(getattr(penalty, "mean", None), Estimator):
            setattr(plain, name, copy.copy(penalty).set_params(mean=_without_code(penalty.mean)))
    plain.search_ = model.search_ and replace(model.search_, row_errors=None)
    plain.searches_ = {name: replace(r, row_errors=None) for name, r in model.searches_.items()}
    return plain
