"""A penalty as the linear solvers see it."""

from typing import NamedTuple

import numpy as np

from hooke._common import Floats, Indices
from hooke.penalties import L1, GroupNorm, Penalty


def is_norm(penalty: Penalty) -> bool:
    """Whether it is L1, or the norm of each input's weights."""
    return type(penalty) is L1 or (type(penalty) is GroupNorm and penalty == GroupNorm())


class Shrinkage(NamedTuple):
    """``R(w) = Σ factor · (share · terms(w) + (1 − share) · w²)``, with a factor for each input."""

    factors: Floats
    share: float = 0.0
    penalty: Penalty = L1()

    @property
    def is_l1(self) -> bool:
        """Whether it is of the elastic-net family."""
        return type(self.penalty) is L1

    @property
    def is_norm(self) -> bool:
        """Whether `entry_strengths` is exact."""
        return is_norm(self.penalty)

    def of(self, inputs: Indices) -> Shrinkage:
        return self._replace(factors=self.factors[inputs])

    def entry_strengths(self, pulls: Floats) -> Floats:
        """For each input, the γ below which its zero weights would move; infinite if it is free.

        `pulls` is half the data term's gradient, with inputs and outputs as its last two axes.
        """
        sizes = np.abs(pulls).max(axis=-1) if self.is_l1 else np.linalg.norm(pulls, axis=-1)
        limits = (self.share or 1) / 2 * self.factors
        return np.divide(sizes, limits, out=np.full_like(sizes, np.inf), where=limits > 0)
