"""The types of the estimators' arguments."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import sparray, spmatrix

from hooke.tables._column import Spelling


class Frame(Protocol):
    """A pandas or Polars frame, or any other that Narwhals reads."""

    @property
    def columns(self) -> Any: ...


class CrossValidator(Protocol):
    """A scikit-learn splitter."""

    def split(self, X: Any, y: Any, groups: Any) -> Iterable[tuple[Any, Any]]: ...


Table = (
    ArrayLike | Frame | sparray | spmatrix | Mapping[str, object] | Sequence[Mapping[str, object]]
)
Values = ArrayLike
Strength = Literal["auto"] | float | Sequence[float] | np.ndarray[Any, Any]
Splitter = int | CrossValidator | Iterable[tuple[ArrayLike, ArrayLike]] | None
Rule = Literal["min", "1se"]
Factors = ArrayLike | Mapping[str, float] | None
ColumnTypes = (
    Mapping[str, Literal["number", "category", "exact", "date", "ignored"] | Spelling] | None
)
Seed = int | np.random.RandomState | None
PenaltyName = Literal["auto", "l2", "l1", "elasticnet", "inputs"]
MemberName = Literal["constant", "linear", "additive", "smooth", "sparse", "inputs"]
