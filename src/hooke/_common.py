"""Type names, warning classes and argument checks that every layer shares."""

import math
from collections.abc import Callable, Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

type Array = Any
"""An array of NumPy, JAX or PyTorch."""
type Floats = np.ndarray[Any, np.dtype[Any]]
type Indices = np.ndarray[Any, np.dtype[Any]]
type Mask = np.ndarray[Any, np.dtype[Any]]


class HookeWarning(UserWarning):
    """A result that deserves a second look.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", HookeWarning)  # in here, any such result raises
    """


class DataWarning(HookeWarning):
    """Something in the table that deserves a second look. A model keeps these in ``notes_``.

    Examples
    --------
    >>> issubclass(DataWarning, HookeWarning)
    True
    """


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_count(name: str, value: object, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number, {least} or more; got {value!r}.")


def check_number(name: str, value: Any, *, positive: bool = False) -> None:
    is_number = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    if not is_number or value < 0 or (positive and value == 0):
        bound = "above zero" if positive else "zero or more"
        raise ValueError(f"{name} must be a finite number, {bound}; got {value!r}.")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def row_blocks(n_rows: int, n_columns: int, cells: int = 1 << 18, least: int = 16) -> list[slice]:
    """Slices of rows small enough that their temporaries stay in the cache."""
    size = max(cells // max(n_columns, 1), least)
    return [slice(start, start + size) for start in range(0, n_rows, size)]


def without_lazy(instance: object) -> dict[str, Any]:
    """A ``__getstate__`` that leaves out what `lazy` can compute again."""
    kind = type(instance)
    return {k: v for k, v in vars(instance).items() if not isinstance(getattr(kind, k, 0), lazy)}


class lazy[T]:
    """`functools.cached_property` without the lock that, in Python 3.11, all instances share."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value = instance.__dict__[self._compute.__name__] = self._compute(instance)
        return value
