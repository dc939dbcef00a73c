"""An estimator's name, arguments and fitted model as a file, without loading scikit-learn."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from hooke import _storage as storage
from hooke._likelihoods import Likelihood
from hooke._schema import LABELS, NUMBER, TENSOR, TEXT, Kind, list_of, mapping_of, record
from hooke._storage import PathLike, Tensors
from hooke.model._fitted import FittedModel
from hooke.model._network import Network
from hooke.model._schema import LIKELIHOOD, MODEL, NETWORK
from hooke.penalties import NAMED, GaussianPrior, Penalty
from hooke.tables._column import Spelling
from hooke.tables._schema import SPELLING

ESTIMATORS = ("MLPRegressor", "MLPClassifier", "LinearRegressor", "LinearClassifier")
_PENALTIES: dict[str, type[Penalty]] = NAMED | {"gaussian_prior": GaussianPrior}


class Saved(NamedTuple):
    """All of a model file. A prior's mean among the arguments may be another such."""

    estimator: str
    arguments: Mapping[str, Any]
    model: FittedModel


def save(path: PathLike, estimator: Any) -> None:
    tensors: Tensors = {}
    storage.write(path, _FILE.write(_as_saved(estimator), "file", tensors), tensors)


def read(path: PathLike) -> Saved:
    def decode(version: int, description: Any, tensors: Tensors) -> Saved:
        if version == 1:
            from hooke.estimators._format1 import migrate

            return migrate(description, tensors, Saved)
        return _FILE.read(description, tensors)

    saved = storage.read(path, decode)
    if saved.estimator not in ESTIMATORS:
        raise ValueError(f"{path} is not a Hooke model.")
    return saved


def _as_saved(estimator: Any) -> Saved:
    name = next(cls.__name__ for cls in type(estimator).__mro__ if cls.__name__ in ESTIMATORS)
    arguments = estimator.get_params(deep=False)
    # Only a refit would use these, and a file cannot hold them.
    for key in ("cv", "random_state"):
        arguments[key] = arguments[key] if isinstance(arguments.get(key), Integral) else None
    model = estimator._fitted
    if isinstance(penalty := model.record.penalty, Penalty) and not _is_known(penalty):
        model = replace(model, record=replace(model.record, penalty=repr(penalty)))
    return Saved(name, arguments, model)


def _is_known(penalty: Penalty) -> bool:
    return type(penalty) in _PENALTIES.values()


def _write_argument(value: Any, place: str, tensors: Tensors) -> Any:
    """Texts, flags and whole numbers stand as they are; all else is ``{kind: content}``."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, str | int):
        return value
    if isinstance(value, Penalty):
        if not _is_known(value):
            return repr(value)
        name = next(name for name, cls in _PENALTIES.items() if cls is type(value))
        return {"penalty": [name, _ARGUMENTS.write(value.get_params(), place, tensors)]}
    if hasattr(value, "items"):  # a mapping, or a pandas Series
        keys, values = zip(*value.items(), strict=True) if len(value) else ((), ())
        parts = LABELS.write(keys, f"{place}.keys", tensors), _LIST.write(values, place, tensors)
        return {"mapping": parts}
    if hasattr(value, "model_"):
        return {"model": _FILE.write(_as_saved(value), place, tensors)}
    for name, (types, kind) in _KINDS.items():
        if isinstance(value, types):
            return {name: kind.write(value, place, tensors)}
    array = np.asarray(value)
    if array.dtype.kind in "biuf":
        return {"tensor": TENSOR.write(array, place, tensors)}
    if array.ndim:
        return {"list": _LIST.write(array.tolist(), place, tensors)}
    raise TypeError(f"A model file holds no code, so it cannot hold a {type(value).__name__}.")


def _read_argument(node: Any, tensors: Tensors) -> Any:
    match node:
        case {"penalty": [name, parameters]}:
            return _PENALTIES[name](**_ARGUMENTS.read(parameters, tensors))
        case {"mapping": [keys, values]}:
            return dict(zip(LABELS.read(keys, tensors), _LIST.read(values, tensors), strict=True))
        case {"model": saved}:
            return _FILE.read(saved, tensors)
        case {"list": items}:
            return list(_LIST.read(items, tensors))
        case dict():
            [(name, content)] = node.items()
            return _KINDS[name][1].read(content, tensors)
    return node


_ARGUMENT = Kind(_write_argument, _read_argument)
_LIST, _ARGUMENTS = list_of(_ARGUMENT), mapping_of(_ARGUMENT)
_KINDS: dict[str, tuple[Any, Kind]] = {
    "number": (Real, NUMBER),
    "list": (list, _LIST),
    "tuple": (tuple | range, _LIST),
    "loss": (Likelihood, LIKELIHOOD),
    "spelling": (Spelling, SPELLING),
    "network": (Network, NETWORK),
    "tensor": ((), TENSOR),
}
_FILE = record(Saved, estimator=TEXT, arguments=_ARGUMENTS, model=MODEL)
