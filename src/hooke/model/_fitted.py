"""The fitted model: immutable, with no training rows and no solver."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from hooke._common import Floats, Mask, lazy, row_blocks
from hooke._likelihoods import Likelihood
from hooke._threads import map_in_threads
from hooke.model._intervals import NO_INTERVALS, FixedWidth, Intervals, check_level
from hooke.model._member import Member, first_layer_inputs
from hooke.model._network import Inputs
from hooke.model._noise import disagreement
from hooke.model._record import Origin, Record
from hooke.tables._encoding import Encoding

_MANY_ROWS = 20_000
"""From here on networks predict in float32. It is twice as fast, but a row's last digits may
then depend on its position."""
_BLOCK_CELLS = 1 << 20

ByMember: TypeAlias = list[tuple[float, Floats]]
"""Each member's share, and its predictions of shape (networks, rows, outputs)."""


class Bounds(NamedTuple):
    """No network's prediction, for each output, may leave this range."""

    low: Floats
    high: Floats


class Importances(NamedTuple):
    """For each column, the rise in error when it is shuffled."""

    rises: Floats
    is_held_out: bool
    """False if no fold was held out, so that training rows had to serve."""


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
    intervals : Intervals, FixedWidth or None
    origin : Origin or None
        The file that ``hooke fit`` read.
    importances : Importances or None
    """

    encoding: Encoding
    members: Sequence[Member]
    likelihood: Likelihood
    record: Record
    classes: Any = None
    is_flat: bool = False
    has_names: bool = False
    bounds: Bounds | None = None
    intervals: Intervals | FixedWidth | None = None
    origin: Origin | None = None
    importances: Importances | None = None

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
        return self._in_blocks(lambda rows, found: blended(found), values, n_jobs)

    def predict_interval(
        self, values: Any, level: float, n_jobs: int | None = -1, exposure: Floats | None = None
    ) -> Floats:
        """Lower and upper ends, of shape (rows, outputs, 2)."""
        return self.predict_with_interval(values, level, n_jobs, exposure)[1]

    def predict_with_interval(
        self, values: Any, level: float, n_jobs: int | None = -1, exposure: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """Predictions and their intervals from one pass. With an `exposure`, both are totals."""

        def both(rows: slice, found: ByMember) -> Floats:
            amounts = None if exposure is None else exposure[rows]
            predictions = blended(found) if amounts is None else blended(found) * amounts[:, None]
            return np.dstack([predictions, self.interval_of(values[rows], found, level, amounts)])

        joined = self._in_blocks(both, values, n_jobs)
        return joined[..., 0], joined[..., 1:]

    def interval_of(self, values: Any, found: ByMember, level: float, exposure: Any) -> Floats:
        """From what `by_member` found for those values."""
        check_level(level)
        if self.intervals is None:
            raise ValueError(NO_INTERVALS)
        predictions = blended(found)
        # One network for each member, as when the intervals were calibrated.
        spread = disagreement([(share, networks[0]) for share, networks in found])
        if exposure is None:
            return self.intervals.around(values, predictions, spread, level)
        amounts = exposure[:, None]
        if totals := self.intervals.for_totals:
            ends = totals.around(values, predictions * amounts, spread * amounts, level)
            return ends * (amounts[..., None] > 0)
        return self.intervals.around(values, predictions, spread, level) * amounts[..., None]

    def outputs(self, values: Any, n_jobs: int | None = -1) -> Floats:
        """Predictions on the link's scale, such as logits."""
        [member, *others] = self.active
        if others or len(member.networks) > 1 or not member.is_linear:
            return self.likelihood.link(self.predict(values, n_jobs))
        return member.outputs(first_layer_inputs(self.encoding, member.features, values, float))[0]

    def by_member(self, values: Any, dtype: type = float) -> ByMember:
        """Members that share features share the work."""
        inputs: dict[int, Inputs] = {}
        found = []
        # The widest member comes first, so that ramps are made only if some member reads them.
        for member in sorted(self.active, key=lambda member: -member.n_inputs):
            if (key := id(member.features)) not in inputs:
                has_ramps = member.n_inputs > len(self.encoding.sources)
                inputs[key] = first_layer_inputs(
                    self.encoding, member.features, values, dtype, has_ramps
                )
            networks = np.array(member.predictions(inputs[key]))
            found.append((member.share, self.bounded(networks)))
        return found

    def bounded(self, predictions: Floats) -> Floats:
        return predictions.clip(*self.bounds) if self.bounds else predictions

    def _in_blocks(
        self, finish: Callable[[slice, ByMember], Floats], values: Any, n_jobs: int | None
    ) -> Floats:
        n_rows = values.shape[0]
        dtype = np.float32 if n_rows > _MANY_ROWS else float
        width = max(self.encoding.n_dense, 256) if isinstance(values, np.ndarray) else 256
        blocks = row_blocks(n_rows, width, _BLOCK_CELLS, least=64) or [slice(0)]

        def one(rows: slice) -> Floats:
            return finish(rows, self.by_member(values[rows], dtype))

        return np.concatenate(map_in_threads(one, blocks, n_jobs))


def blended(found: ByMember) -> Floats:
    """The mean of each member's networks, averaged by the members' shares."""
    return sum(share / len(own) * own.sum(axis=0) for share, own in found)  # type: ignore[return-value]
