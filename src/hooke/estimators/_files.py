"""Saving and loading estimators."""

import copy
from dataclasses import replace
from numbers import Integral
from typing import Any

from hooke import _likelihoods as objective
from hooke import _storage as storage
from hooke import penalties
from hooke._common import Deferred
from hooke.estimators._predictors import (
    LinearPredictor,
    NetworkPredictor,
    Predictor,
    Standardization,
    WeightPath,
)
from hooke.linear._posterior import Evidence, Posterior
from hooke.linear._prior import Whitening
from hooke.network._forward import Network, Units
from hooke.search import SearchResult
from hooke.tables._column import Column, Spelling
from hooke.tables._encoding import ArrayEncoding, FrameEncoding
from hooke.tables._scaling import Scaler

# The names of the models and of these classes, and their fields, are the file format.
_MODELS: dict[str, type] = {
    "MLPRegressor": NetworkPredictor,
    "MLPClassifier": NetworkPredictor,
    "LinearRegressor": LinearPredictor,
    "LinearClassifier": LinearPredictor,
}
_PENALTIES = (*penalties.NAMED.values(), penalties.GaussianPrior)
_CLASSES: tuple[Any, ...] = (
    *_PENALTIES,
    *(objective.SquaredError, objective.Deviance, SearchResult, WeightPath, Deferred),
    *(ArrayEncoding, FrameEncoding, Column, Spelling, Scaler),
    *(Network, Units, Standardization, Whitening, Evidence, Posterior),
)
_PARTS = {cls.__name__: cls for cls in _CLASSES}


def _estimators() -> dict[str, type]:
    from hooke.estimators import _linear as linear
    from hooke.estimators import _mlp as mlp

    return {name: getattr(mlp if name.startswith("MLP") else linear, name) for name in _MODELS}


def save(model: Predictor, path: storage.PathLike) -> None:
    storage.write(path, _without_code(model), (_estimators() | _PARTS).values())


def load(path: storage.PathLike) -> Any:
    """Open a model written by ``save``. No code from the file is run."""
    return _read(path, _estimators())


def load_predictor(path: storage.PathLike) -> Any:
    """Only what predicts, without importing scikit-learn."""
    return _read(path, _MODELS)


def _read(path: storage.PathLike, models: dict[str, type]) -> Predictor:
    model = storage.read(path, models | _PARTS)
    if not isinstance(model, Predictor):
        raise ValueError(f"{path} is not a Hooke model.")
    return model


def _without_code(model: Any) -> Any:
    """A copy without what only a refit would use and a file cannot hold."""
    plain: Any = object.__new__(
        next(cls for cls in _estimators().values() if isinstance(model, cls))
    )
    plain.__dict__.update(model.__dict__)
    for name in ("cv", "random_state"):
        if not isinstance(getattr(model, name), Integral):
            setattr(plain, name, None)
    for name in ("penalty", "penalty_"):
        penalty = getattr(model, name)
        if not isinstance(penalty, str) and type(penalty) not in _PENALTIES:
            setattr(plain, name, repr(penalty))
        elif isinstance(getattr(penalty, "mean", None), Predictor):
            setattr(plain, name, copy.copy(penalty).set_params(mean=_without_code(penalty.mean)))
    plain.search_ = model.search_ and replace(model.search_, row_errors=None)
    plain.searches_ = {name: replace(r, row_errors=None) for name, r in model.searches_.items()}
    return plain
