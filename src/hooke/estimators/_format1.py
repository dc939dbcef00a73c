"""The migration from format 1, which held each object's class name and attributes."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from hooke._likelihoods import Categorical, SquaredError, TargetScaling
from hooke._storage import Tensors
from hooke.model._features import Clipping, Features
from hooke.model._fitted import FittedModel
from hooke.model._intervals import FixedWidth
from hooke.model._member import Member
from hooke.model._network import Network
from hooke.model._posterior import Evidence, Posterior
from hooke.model._record import BlendEntry, Origin, Record, WeightPath
from hooke.penalties import L1, L2, ElasticNet, GaussianPrior, InputSparsity
from hooke.search import SearchResult
from hooke.tables._column import Column, Spelling
from hooke.tables._encoding import FrameEncoding
from hooke.tables._expansion import ArrayEncoding

_SHARED_ARGUMENTS = (
    *("penalty", "gamma", "cv", "rule", "budget", "input_factors", "standardize"),
    *("column_types", "random_state", "n_jobs", "verbose"),
)
_NETWORK_ARGUMENTS = (
    *("hidden_layer_sizes", "activation", "layer_factors", "max_steps", "batch_size"),
    *("ensemble", "device"),
)

_PARTS: dict[str, Callable[..., Any]] = {
    "L1": L1,
    "L2": L2,
    "ElasticNet": ElasticNet,
    "InputSparsity": InputSparsity,
    "GaussianPrior": GaussianPrior,
    "SquaredError": lambda n_outputs: SquaredError(),
    "Deviance": Categorical,
    "SearchResult": lambda row_errors, **fields: SearchResult(**fields),
    "WeightPath": WeightPath,
    "Deferred": lambda value: value,
    "ArrayEncoding": lambda n_columns, gap_columns: ArrayEncoding(n_columns, gap_columns),
    "FrameEncoding": FrameEncoding,
    # Times with a zone were read in UTC.
    "Column": lambda has_gaps, **fields: Column(has_missing=has_gaps, zone="UTC", **fields),
    "Spelling": Spelling,
    "Network": Network,
    "Evidence": Evidence,
    **dict.fromkeys(
        ("Scaler", "Units", "Standardization", "Whitening", "Posterior"), SimpleNamespace
    ),
}


def migrate(tree: Any, tensors: Tensors, saved: Callable[[str, Any, FittedModel], Any]) -> Any:
    """`saved` makes each estimator's stand-in from its name, its arguments and its model."""

    def decode(node: Any) -> Any:
        match node:
            case list():
                return [decode(item) for item in node]
            case {"tuple": items}:
                return tuple(decode(items))
            case {"dict": items}:
                return dict(decode(items))
            case {"float": text}:
                return float(text)
            case {"tensor": name}:
                return tensors[name]
            case {"labels": [dtype, items]}:
                return np.array(decode(items), dtype)
            case {"object": [name, dict(children)]}:
                state = {key: decode(child) for key, child in children.items()}
                if name in _PARTS:
                    return _PARTS[name](**state)
                own = _NETWORK_ARGUMENTS if name.startswith("MLP") else ("fit_intercept",)
                arguments = {key: state[key] for key in (*_SHARED_ARGUMENTS, *own)}
                return saved(name, arguments, _model(SimpleNamespace(**state)))
            case dict():
                raise ValueError("it has an entry of an unknown kind")
        return node

    return decode(tree)


def _model(old: Any) -> FittedModel:
    member, details = _network(old) if hasattr(old, "_networks") else _linear(old)
    penalty, error = getattr(old.penalty_, "name", old.penalty_), old.search_ and old.search_.error
    record = Record(
        penalty,
        old.gamma_,
        old._effective_parameters,
        [BlendEntry(member.name, penalty, old.gamma_, 1.0, error)],
        old.search_,
        old.searches_,
        error,
        path=old._path,
        notes=old.notes_,
        **details,
    )
    card, intervals, origin = getattr(old, "card_", None), None, None
    if card:
        scores = {name: value for name, value in card["test"].items() if isinstance(value, float)}
        spelling = Spelling(**card["target_spelling"])
        origin = Origin(card["target"], spelling, card["weight"], card["file_columns"], scores)
        if (half := card["half_width"]) is not None:
            intervals = FixedWidth(half)
    return FittedModel(
        old.encoding_,
        (member,),
        old._loss,
        record,
        getattr(old, "classes_", None),
        getattr(old, "_is_flat", False),
        hasattr(old, "feature_names_in_"),
        intervals=intervals,
        origin=origin,
    )


def _network(old: Any) -> tuple[Member, dict[str, Any]]:
    scaler = old._units.inputs
    is_clipped = np.isfinite(scaler.low).any()
    clipping = Clipping(scaler.low, scaler.high, scaler.reach) if is_clipped else None
    scaling = TargetScaling(old._units.target_center, old._units.target_scale)
    features = Features(scaler.center, clipping, scaler.scale)
    has_given_mean = isinstance(old.penalty, GaussianPrior) and not hasattr(
        old.penalty.mean, "model"
    )
    return Member(features, old._networks, old._loss, scaling, "network"), {
        "layer_factors": old.layer_factors_,
        "n_steps": old.n_steps_,
        "in_user_units": not old.standardize or has_given_mean,
    }


def _linear(old: Any) -> tuple[Member, dict[str, Any]]:
    how = old._standardization
    network = Network([np.atleast_2d(old.coef_).T], [np.atleast_1d(old.intercept_)], "identity")
    posterior = old._posterior and Posterior(
        **vars(old._posterior), root=how.whitening.root, center=how.center, scale=how.scale
    )
    details = {"spreads": how.spreads, "evidence": old._evidence, "posterior": posterior}
    return Member(Features(how.means), [network], old._loss, name="linear"), details
