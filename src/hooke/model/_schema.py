"""Format 2 of the model file: every key of a fitted model. docs/model-file.md explains them.

The keys are the format. Renaming an attribute needs only a `Held` here; changing a key's meaning
needs a new format version and a migration.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from hooke._likelihoods import Categorical, SquaredError, TargetScaling
from hooke._losses import Huber, Quantile, Tweedie
from hooke._schema import (
    FLAG,
    INTEGER,
    LABELS,
    NUMBER,
    NUMBERS,
    TENSOR,
    TEXT,
    Held,
    Kind,
    list_of,
    mapping_of,
    one_of,
    record,
)
from hooke._storage import Tensors
from hooke.model._features import Clipping, Features
from hooke.model._fitted import Bounds, FittedModel, Importances
from hooke.model._intervals import FixedWidth, Intervals
from hooke.model._member import Member
from hooke.model._network import Network
from hooke.model._noise import ColumnTerms, Noise, PredictionTerms
from hooke.model._posterior import Evidence, Posterior
from hooke.model._ramps import Ramps
from hooke.model._record import BlendEntry, Origin, Record, WeightPath
from hooke.search import SearchResult
from hooke.tables._schema import ENCODING, SPELLING

LIKELIHOOD = one_of(
    {
        "squared_error": (SquaredError, record(SquaredError)),
        "classes": (Categorical, record(Categorical, n_classes=INTEGER)),
        "tweedie": (Tweedie, record(Tweedie, power=NUMBER)),
        "huber": (Huber, record(Huber, delta=NUMBER)),
        "quantile": (Quantile, record(Quantile, level=NUMBER)),
    }
)
RAMPS = record(
    Ramps, n_inputs=INTEGER, inputs=TENSOR, start=TENSOR, stop=TENSOR, mean=TENSOR, gain=TENSOR
)
FEATURES = record(
    Features,
    clipping=record(Clipping, low=TENSOR, high=TENSOR, reach=TENSOR),
    means=TENSOR,
    scale=TENSOR,
    ramps=RAMPS,
)
_LAYERS: dict[str, Any] = {
    "weights": Held("coefs_", list_of(TENSOR)),
    "biases": Held("intercepts_", list_of(TENSOR)),
    "activation": TEXT,
}
NETWORK = record(Network, **_LAYERS, ramps=RAMPS)
MEMBER = record(
    Member,
    name=TEXT,
    share=NUMBER,
    gamma=NUMBER,
    features=INTEGER,
    networks=list_of(record(Network, **_LAYERS)),
    likelihood=LIKELIHOOD,
    scaling=record(TargetScaling, center=NUMBERS, scale=NUMBERS),
)
SEARCH = record(
    SearchResult,
    gammas=TENSOR,
    validation_error=TENSOR,
    train_error=TENSOR,
    standard_error=TENSOR,
    split_errors=TENSOR,
    split_weights=TENSOR,
    n_splits=TENSOR,
    rule=TEXT,
    best_index=INTEGER,
    one_se_index=INTEGER,
    has_benefit=FLAG,
    baselines=mapping_of(NUMBER),
)
EVIDENCE = record(
    Evidence,
    curvatures=TENSOR,
    explained=TENSOR,
    unexplained=NUMBERS,
    freedom=NUMBER,
    n_outputs=INTEGER,
    counts=TENSOR,
)
POSTERIOR = record(
    Posterior,
    noise_variance=NUMBERS,
    bias_share=NUMBER,
    gamma=NUMBER,
    directions=TENSOR,
    stiffness=TENSOR,
    is_penalised=TENSOR,
    coupling=TENSOR,
    root=TENSOR,
    center=TENSOR,
    scale=TENSOR,
    level_shares=TENSOR,
)
RECORD = record(
    Record,
    penalty=Kind(lambda value, *_: getattr(value, "name", value), lambda node, _: str(node)),
    gamma=NUMBER,
    effective_parameters=NUMBER,
    blend=list_of(
        record(
            BlendEntry, name=TEXT, penalty=TEXT, gamma=NUMBER, share=NUMBER, validation_error=NUMBER
        )
    ),
    search=SEARCH,
    searches=mapping_of(SEARCH),
    validation_error=NUMBER,
    baselines=mapping_of(NUMBER),
    path=record(
        WeightPath, gammas=TENSOR, weights=TENSOR, zeros=TENSOR, effective_parameters=TENSOR
    ),
    notes=LABELS,
    layer_factors=TENSOR,
    n_steps=INTEGER,
    in_user_units=FLAG,
    spreads=TENSOR,
    evidence=EVIDENCE,
    posterior=POSTERIOR,
)
NOISE = record(
    Noise,
    prediction_terms=record(PredictionTerms, knots=TENSOR, floor=TENSOR, offsets=TENSOR),
    column_terms=record(
        ColumnTerms,
        ramp_columns=TENSOR,
        start=TENSOR,
        stop=TENSOR,
        fill=TENSOR,
        level_columns=TENSOR,
        levels=TENSOR,
    ),
    weights=TENSOR,
    bias=TENSOR,
)
_CALIBRATED: dict[str, Any] = {"noise": NOISE, "quantiles": TENSOR, "low": TENSOR, "high": TENSOR}
INTERVALS = one_of(
    {
        "calibrated": (
            Intervals,
            record(Intervals, **_CALIBRATED, for_totals=record(Intervals, **_CALIBRATED)),
        ),
        "fixed": (FixedWidth, record(FixedWidth, half_width=NUMBER)),
    }
)
ORIGIN = record(
    Origin,
    target=TEXT,
    target_spelling=SPELLING,
    weight=TEXT,
    columns=LABELS,
    test=mapping_of(NUMBER),
    exposure=TEXT,
    positive=INTEGER,
    header_rows=INTEGER,
)


def _write_classes(classes: Any, place: str, tensors: Tensors) -> dict[str, Any]:
    plain = classes.astype(str) if classes.dtype.kind in "SM" else classes
    plain = plain.astype(np.int64) if classes.dtype.kind == "m" else plain
    return {"dtype": classes.dtype.str, "labels": LABELS.write(plain, place, tensors)}


CLASSES = Kind(
    _write_classes, lambda node, t: np.array(LABELS.read(node["labels"], t), node["dtype"])
)
_MODEL = record(
    dict,
    encoding=ENCODING,
    has_names=FLAG,
    members=list_of(MEMBER),
    likelihood=LIKELIHOOD,
    classes=CLASSES,
    is_flat=FLAG,
    bounds=record(Bounds, low=TENSOR, high=TENSOR),
    intervals=INTERVALS,
    record=RECORD,
    origin=ORIGIN,
    importances=record(Importances, rises=TENSOR, is_held_out=FLAG),
)


def _write_model(model: FittedModel, place: str, tensors: Tensors) -> dict[str, Any]:
    """Features are listed once, and each member gives the position of its own."""
    features = list(dict.fromkeys(member.features for member in model.members))
    members = [replace(m, features=features.index(m.features)) for m in model.members]  # type: ignore[arg-type]
    listed = list_of(FEATURES).write(features, f"{place}.features", tensors)
    return {"features": listed} | _MODEL.write(replace(model, members=members), place, tensors)


def _read_model(node: Any, tensors: Tensors) -> FittedModel:
    features, fields = list_of(FEATURES).read(node["features"], tensors), _MODEL.read(node, tensors)

    def joined(member: Any) -> Member:
        own = features[member.features]
        ramps = own.ramps if member.reads_ramps(fields["encoding"]) else None
        return replace(
            member, features=own, networks=[replace(n, ramps=ramps) for n in member.networks]
        )

    return FittedModel(**fields | {"members": tuple(map(joined, fields["members"]))})


MODEL = Kind(_write_model, _read_model)
