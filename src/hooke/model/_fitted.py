"""The fitted model: immutable, with no training rows and no solver."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hooke._common import Floats, Mask, lazy, row_blocks
from hooke._likelihoods import Likelihood
from hooke._threads import map_in_threads
from hooke.model._intervals import Intervals
from hooke.model._member import Member, first_layer_inputs
from hooke.model._network import Inputs
from hooke.model._record import Origin, Record
from hooke.tables._encoding import Encoding

_MANY_ROWS = 20_000
"""From here on networks predict in float32. It is twice as fast, but a row's last digits may
then depend on its position."""
_BLOCK_CELLS = 1 << 20
NO_INTERVALS = (
    "This model has no prediction intervals: they are calibrated on held-out rows, and a model "
    "with one given gamma or a budget holds none out. Fit it with gamma='auto', or give the "
    "strength as a list, such as gamma=[1.0], which validates it."
)


class Bounds(NamedTuple):
    """No network's prediction, for each output, may leave this range."""

    low: Floats
    high: Floats


@dataclass(frozen=True, eq=False)
class FittedModel:
    """All that prediction, the model file and export read.

    Attributes
    ----------
    encoding
        How the user's columns are read.
    members
        Their predictions are averaged by their shares.
    likelihood
        What validation scored. A member may have been trained under another.
    record
        How the model was chosen.
    classes : ndarray or None
    is_flat : bool
        Whether the target had one dimension.
    has_names : bool
        Whether the training table named its columns.
    bounds : Bounds or None
    intervals : Intervals or None
    origin : Origin or None
        The file that ``hooke fit`` read.
    importances : ndarray of shape (columns,) or None
    """

    encoding: Encoding
    members: Sequence[Member]
    likelihood: Likelihood
    record: Record
    classes: Any = None
    is_flat: bool = False
    has_names: bool = False
    bounds: Bounds | None = None
    intervals: Intervals | None = None
    origin: Origin | None = None
    importances: Floats | None = None

    def __post_init__(self) -> None:
        for member in self.members:
            for network in member.networks:
                for array in (*network.coefs_, *network.intercepts_):
                    array.setflags(write=False)

    @property
    def lead(self) -> Member:
        """The member that `record` describes: a blend's heaviest network."""
        return self.members[0]

    @lazy
    def active(self) -> list[Member]:
        """The members that have a share."""
        return [member for member in self.members if member.share]

    @lazy
    def support(self) -> Mask:
        """The columns that some weight still reads."""
        is_read = np.zeros(self.encoding.n_columns, bool)
        for member in self.active:
            for network in member.networks:
                is_read[member.sources(self.encoding)[network.coefs_[0].any(axis=1)]] = True
        return is_read

    def predict(self, values: Any, n_jobs: int | None = -1) -> Floats:
        """From one value per column: a column for each output, or each class's probability."""
        n_rows = values.shape[0]
        predict_block = partial(self._predict, values, np.float32 if n_rows > _MANY_ROWS else float)
        width = max(self.encoding.n_dense, 256) if isinstance(values, np.ndarray) else 256
        blocks = row_blocks(n_rows, width, _BLOCK_CELLS, least=64) or [slice(0)]
        return np.concatenate(map_in_threads(predict_block, blocks, n_jobs))

    def predict_interval(self, values: Any, level: float, n_jobs: int | None = -1) -> Floats:
        """Lower and upper ends, of shape (rows, outputs, 2)."""
        return self.predict_with_interval(values, level, n_jobs)[1]

    def predict_with_interval(
        self, values: Any, level: float, n_jobs: int | None = -1
    ) -> tuple[Floats, Floats]:
        """What `predict` and `predict_interval` give, from one pass through the networks."""
        if self.intervals is None:
            raise ValueError(NO_INTERVALS)
        predictions = self.predict(values, n_jobs)
        return predictions, self.intervals.around(predictions, level)

    def outputs(self, values: Any, n_jobs: int | None = -1) -> Floats:
        """Predictions on the link's scale, such as logits."""
        [member, *others] = self.active
        if others or len(member.networks) > 1 or not member.is_linear:
            return self.likelihood.link(self.predict(values, n_jobs))
        return member.outputs(first_layer_inputs(self.encoding, member.features, values, float))[0]

    def by_network(self, values: Any, dtype: type = float) -> list[tuple[float, Floats]]:
        """Every network's share and predictions. Members that share features share the work."""
        inputs: dict[int, Inputs] = {}
        found = []
        # The widest member comes first, so that ramps are made only if some member reads them.
        for member in sorted(self.active, key=lambda member: -member.n_inputs):
            if (key := id(member.features)) not in inputs:
                has_ramps = member.n_inputs > len(self.encoding.sources)
                inputs[key] = first_layer_inputs(
                    self.encoding, member.features, values, dtype, has_ramps
                )
            for predictions in member.predictions(inputs[key]):
                bounded = predictions if self.bounds is None else predictions.clip(*self.bounds)
                found.append((member.share / len(member.networks), bounded))
        return found

    def _predict(self, values: Any, dtype: type, block: slice) -> Floats:
        parts = self.by_network(values[block], dtype)
        return sum(share * predictions for share, predictions in parts)  # type: ignore[return-value]
