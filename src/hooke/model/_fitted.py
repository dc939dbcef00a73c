"""The fitted model: immutable, with no training rows and no solver."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from hooke._common import Floats, Mask, lazy, row_blocks, without_lazy
from hooke._likelihoods import Likelihood
from hooke._threads import map_in_threads
from hooke.model._features import Features
from hooke.model._intervals import NO_INTERVALS, FixedWidth, Intervals, check_level
from hooke.model._knots import Knots
from hooke.model._member import Member, first_layer_inputs
from hooke.model._network import Inputs
from hooke.model._noise import disagreement
from hooke.model._record import Origin, Record
from hooke.model._stack import Stack
from hooke.tables._encoding import Encoding

_MANY_ROWS = 20_000
"""From here on networks predict in float32, which is twice as fast. A prediction then differs
from that for the row alone by about a millionth of the target's spread."""
_BLOCK_CELLS = 1 << 19
"""Few enough that a block's layers stay in the cache, yet threads seldom wait for the GIL."""

type ByMember = list[tuple[float, Floats]]
"""Each member's share, and its predictions of shape (networks, rows, outputs)."""


class Bounds(NamedTuple):
    """No network's prediction, for each output, may leave this range."""

    low: Floats
    high: Floats


class Importances(NamedTuple):
    """For each column, the rise in error when it is shuffled."""

    rises: Floats
    is_held_out: bool
    """False if training rows had to serve, for want of a held-out fold."""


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

    def by_member(self, values: Any, is_many: bool = False) -> ByMember:
        """Every network's predictions. Members that share features share the work."""
        inputs = {features: self._inputs(features, values, is_many) for features in self.features}
        return [
            (member.share, self.bounded(member.likelihood.predictions(outputs)))
            for member, outputs in self.member_outputs(inputs, is_many)
        ]

    def _inputs(self, features: Features, values: Any, is_many: bool) -> Inputs:
        has_ramps = self.features[features]
        if not is_many or features.scale is None:  # raw inputs need every digit
            return first_layer_inputs(self.encoding, features, values, float, has_ramps)
        plain = first_layer_inputs(self.encoding, features, values, float, with_ramps=False)
        shares = self._knots[features].shares(plain.dense) if has_ramps else None
        return replace(plain, dense=plain.dense.astype(np.float32), ramps=shares)

    @lazy
    def features(self) -> dict[Features, bool]:
        """Those of the members that have a share, and whether any of them reads the ramps."""
        wide = {m.features for m in self.active if m.reads_ramps(self.encoding)}
        return {member.features: member.features in wide for member in self.active}

    @lazy
    def _stacks(self) -> list[tuple[list[Member], Stack]]:
        alike: dict[tuple[Any, ...], list[Member]] = {}
        for member in self.active:
            first = member.networks[0]
            key = member.features, member.n_inputs, len(first.coefs_), first.activation
            alike.setdefault(key, []).append(member)
        return [(some, Stack.of([n for m in some for n in m.networks])) for some in alike.values()]

    @lazy
    def _knots(self) -> dict[Features, Knots]:
        return {features: Knots.of(features.ramps) for features in self.features if features.ramps}

    @lazy
    def _stacks_for_many_rows(self) -> list[tuple[list[Member], Stack]]:
        def converted(member: Member, stack: Stack) -> Stack:
            has_ramps = member.reads_ramps(self.encoding)
            knots = self._knots[member.features] if has_ramps else None
            return stack if member.features.scale is None else stack.for_many_rows(knots)

        return [(members, converted(members[0], stack)) for members, stack in self._stacks]

    __getstate__ = without_lazy

    def member_outputs(
        self, inputs: Mapping[Features, Inputs], is_many: bool = False
    ) -> Iterator[tuple[Member, Floats]]:
        """Before the inverse link, with shape (networks, rows, outputs)."""
        for members, stack in self._stacks_for_many_rows if is_many else self._stacks:
            found = stack.outputs(inputs[members[0].features])
            outputs, start = found.astype(float, copy=False), 0
            for member in members:
                own = outputs[start : (start := start + len(member.networks))]
                yield member, own * member.scaling.scale + member.scaling.center

    def bounded(self, predictions: Floats) -> Floats:
        return predictions.clip(*self.bounds) if self.bounds else predictions

    def _in_blocks(
        self, finish: Callable[[slice, ByMember], Floats], values: Any, n_jobs: int | None
    ) -> Floats:
        n_rows = values.shape[0]
        width = max(self.encoding.n_dense, 256) if isinstance(values, np.ndarray) else 256
        blocks = row_blocks(n_rows, width, _BLOCK_CELLS, least=64) or [slice(0)]

        def one(rows: slice) -> Floats:
            return finish(rows, self.by_member(values[rows], n_rows > _MANY_ROWS))

        return np.concatenate(map_in_threads(one, blocks, n_jobs))


def blended(found: ByMember) -> Floats:
    """The mean of each member's networks, averaged by the members' shares."""
    return sum(share / len(own) * own.sum(axis=0) for share, own in found)  # type: ignore[return-value]
