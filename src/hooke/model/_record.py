"""What a fitted model remembers of how it was chosen. All of it is plain, finished data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from hooke._common import Floats
from hooke.model._posterior import Evidence, Posterior
from hooke.search import SearchResult
from hooke.tables._column import Spelling


class BlendEntry(NamedTuple):
    """One row of ``blend_``: a prior at one strength.

    Attributes
    ----------
    name : str
        The member, such as "linear", "additive", "smooth" or "sparse".
    penalty : str or None
        Its penalty's name. The constant has none.
    gamma : float or None
    share : float
        Its part in the prediction. The shares add up to 1.
    validation_error : float or None
        Of this member alone, as the mean row error ``d``.
    """

    name: str
    penalty: str | None
    gamma: float | None
    share: float
    validation_error: float | None


@dataclass(frozen=True, eq=False)
class WeightPath:
    """The model at each strength of a search.

    Attributes
    ----------
    gammas : ndarray of shape (strengths,)
    weights : ndarray of shape (strengths, inputs)
        An input's standardised weight, or the norm of its weights.
    zeros : ndarray of shape (strengths,)
        The share of the weights that are exactly zero.
    effective_parameters : ndarray of shape (strengths,)
    """

    gammas: Floats
    weights: Floats
    zeros: Floats
    effective_parameters: Floats


@dataclass(frozen=True, eq=False)
class Record:
    """Where a field is about one member, that is the model's first."""

    penalty: Any
    """A name, or the user's `Penalty`."""
    gamma: float
    effective_parameters: float
    blend: Sequence[BlendEntry] = ()
    search: SearchResult | None = None
    searches: Mapping[str, SearchResult] = field(default_factory=dict)
    validation_error: float | None = None
    """Of the whole model."""
    baselines: Mapping[str, float] = field(default_factory=dict)
    """The validation errors of simpler models on the same rows."""
    path: WeightPath | None = None
    notes: Sequence[str] = ()
    # For networks:
    layer_factors: Floats | None = None
    n_steps: int | None = None
    in_user_units: bool = False
    """Whether γ applies to the weights in the user's units."""
    # For linear models:
    spreads: Floats | None = None
    """What turns a coefficient into a standardised weight."""
    evidence: Evidence | None = None
    posterior: Posterior | None = None


@dataclass(frozen=True, eq=False)
class Origin:
    """What ``hooke predict`` and ``hooke evaluate`` need to know of the training file."""

    target: str
    target_spelling: Spelling
    weight: str | None
    columns: Sequence[str]
    test: Mapping[str, float]
    """The scores that ``hooke fit`` reported."""
    header_rows: int = 1
    exposure: str | None = None
    """If given, the model predicts the target per unit of this column."""
    positive: int | None = None
    """Of two classes, the one that precision and recall were about."""
