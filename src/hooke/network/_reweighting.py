"""Runs in phases, between which the first layer's penalty is reweighted from the weights so far."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy import sparse

from hooke import _strengths as strengths
from hooke._common import Floats, Indices, Mask, lazy
from hooke.network._resolution import IDLE
from hooke.network._runs import Run, schedule


class Reweighting:
    """One phase, under a penalty that stays as it is."""

    is_joint: ClassVar[bool] = False
    """Whether the final networks decide together, and so must wait for each other."""

    def phases(self, steps: int, rate: float) -> list[Floats]:
        """Each phase's schedule."""
        return [schedule(steps, rate)]

    def connections(self, n_units: int, seed: tuple[int, int]) -> Mask | None:
        """Which inputs each first-layer unit may read, if not all."""
        return None

    def before(
        self, phase: int, start: Run, current: Run, firsts: Sequence[Floats], relative_gamma: float
    ) -> Run:
        """The run that enters a phase, given the first layers of the networks that decide."""
        return current

    def stiffness(self, first: Floats) -> Floats | float:
        """Roughly what it multiplied γ by, for each input of a finished first layer."""
        return 1.0


def _with_factors(run: Run, start: Run, factors: Floats) -> Run:
    first, *later = start.springs
    factor = np.minimum(first.factor * factors, strengths.RIGID).astype(np.float32)
    return replace(run, springs=[first._replace(factor=factor), *later])


@dataclass(eq=False)
class InputSelection(Reweighting):
    """For `InputSparsity`: a short run selects the inputs, and a fresh one fits them."""

    sources: Indices
    is_joint = True
    SHARE: ClassVar[float] = 1 / 3
    """Of all steps, those that select."""
    REWEIGHT_AT: ClassVar[tuple[float, ...]] = (0.3, 0.6)
    """The shares of the selecting run at which a new phase begins."""

    def phases(self, steps: int, rate: float) -> list[Floats]:
        selecting = int(self.SHARE * steps)
        cuts = [int(share * selecting) for share in self.REWEIGHT_AT]
        return [*np.split(schedule(selecting, rate), cuts), schedule(steps - selecting, rate)]

    def before(
        self, phase: int, start: Run, current: Run, firsts: Sequence[Floats], relative_gamma: float
    ) -> Run:
        norms = strengths.column_norms(np.hstack(firsts), self.sources)[:, None]
        factors = strengths.inverse_norm_factors(norms) if phase else np.ones_like(norms)
        if phase <= len(self.REWEIGHT_AT):
            return _with_factors(
                current, start, factors * strengths.selection_boost(relative_gamma)
            )
        # Begin again, as if the table had only the inputs that are left.
        is_kept, parameters = norms > 0, start.state.parameters.copy()
        weights = parameters[: firsts[0].size].reshape(firsts[0].shape)
        weights *= is_kept * np.sqrt(len(is_kept) / max(int(is_kept.sum()), 1))
        fresh = _with_factors(current, start, factors)
        first, *later = fresh.springs
        first = first._replace(factor=np.where(is_kept, first.factor, np.float32(strengths.RIGID)))
        state = start.state._replace(parameters=parameters)
        return replace(fresh, springs=[first, *later], state=state)


@dataclass(eq=False)
class UnitReweighting(Reweighting):
    """For `UnitSparsity`: L2 whose factors follow each (group, unit) pair's inverse norm."""

    sources: Indices
    is_ramp: Mask
    N_PHASES: ClassVar[int] = 5
    FEWEST_COLUMNS: ClassVar[float] = 1.5
    MOST_COLUMNS: ClassVar[float] = 0.8
    """As a share of all columns."""
    IDLE_CHANCE: ClassVar[float] = 0.1
    """Of being read, beside another column's."""

    @lazy
    def groups(self) -> Indices:
        """For each input. A column's ramps are one group, and its other inputs another."""
        return 2 * self.sources + self.is_ramp

    def connections(self, n_units: int, seed: tuple[int, int]) -> Mask:
        """A random few columns for each unit, as in a random forest, so that networks differ."""
        random, n_columns = np.random.default_rng((*seed, 0, 1)), self.sources.max() + 1
        is_idle = np.bincount(self.sources, self.is_ramp) == IDLE
        chances = np.where(is_idle, self.IDLE_CHANCE, 1.0)
        most = max(self.MOST_COLUMNS * n_columns, 2)
        counts = np.rint(np.geomspace(self.FEWEST_COLUMNS, most, n_units))
        # A unit reads the first columns of a shuffled queue, in which idle ones fall back.
        waits = (random.random((n_columns, n_units)).argsort(axis=0) + 0.5) / chances[:, None]
        return (waits.argsort(axis=0).argsort(axis=0) < counts)[self.sources]

    @lazy
    def _members(self) -> sparse.csr_array:
        count = len(self.groups)
        return sparse.csr_array((np.ones(count), (self.groups, np.arange(count))))

    def phases(self, steps: int, rate: float) -> list[Floats]:
        return np.array_split(schedule(steps, rate), self.N_PHASES)

    def before(
        self, phase: int, start: Run, current: Run, firsts: Sequence[Floats], relative_gamma: float
    ) -> Run:
        return _with_factors(current, start, self._factors(firsts[0])) if phase else current

    def stiffness(self, first: Floats) -> Floats:
        return 1 / (1 / self._factors(first)).mean(axis=1, keepdims=True)

    def _factors(self, first: Floats) -> Floats:
        return strengths.unit_factors(self._members @ np.square(first, dtype=float))[self.groups]
