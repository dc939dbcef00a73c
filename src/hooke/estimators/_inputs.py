"""Checking what is passed to `fit` and `predict`."""

from collections.abc import Mapping
from datetime import date
from numbers import Integral, Real
from typing import Any

import numpy as np
from narwhals.dependencies import is_into_dataframe, is_pandas_series
from scipy import sparse
from sklearn.utils import check_array, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from hooke._common import Floats, Indices, check_count
from hooke.tables._encoding import Encoding
from hooke.tables._frames import Frame, is_records
from hooke.tables._labels import find_column

MAX_CLASSES = 1000


def is_table(X: Any) -> bool:
    """Whether X has named columns, or is an array or list that holds text or dates."""
    if has_columns(X):
        return True
    if sparse.issparse(X):
        return False
    array = np.asarray(X)
    has_text = array.dtype.kind == "U" or (
        array.dtype.kind == "O" and any(isinstance(cell, str | date) for cell in array.flat)
    )
    return has_text and array.ndim == 2


def has_columns(X: Any) -> bool:
    if isinstance(X, np.ndarray) and not X.dtype.names:
        return False
    return isinstance(X, Frame) or is_into_dataframe(X) or is_records(X)


def as_numbers(X: Any, estimator: Any) -> Any:
    is_plain = type(X) is np.ndarray and X.dtype == float and X.ndim == 2 and X.size
    if is_plain and not np.isinf(X).any():  # the full check takes longer than a small fit's algebra
        return X
    array = check_array(
        X,
        accept_sparse="csr",
        dtype=[np.float64, np.float32],
        ensure_all_finite="allow-nan",
        estimator=estimator,
        input_name="X",
    )
    if sparse.issparse(array):
        array = sparse.csr_array(array, dtype=float, copy=not array.has_canonical_format)
        array.sum_duplicates()
    return array


def as_seed(random_state: Any) -> int:
    if isinstance(random_state, Integral):
        check_count("random_state", random_state, least=0)
        return int(random_state) % 2**32
    # NumPy's global generator stays untouched.
    source = np.random.RandomState() if random_state is None else check_random_state(random_state)
    return int(source.randint(2**31))


def check_length(name: str, values: Any, n_rows: int) -> None:
    if len(values) != n_rows:
        raise ValueError(
            f"X has {n_rows} rows but {name} has {len(values)}: inconsistent numbers of samples."
        )


def as_amounts(name: str, given: Any, n_rows: int) -> Floats:
    """Weights or exposures. None stands for ones."""
    amounts = np.asarray(1.0 if given is None else given, dtype=float)
    if amounts.ndim > 1:
        raise ValueError(f"{name} must hold one number per row; got shape {amounts.shape}.")
    if not (np.isfinite(amounts) & (amounts >= 0)).all():
        raise ValueError(f"{name} must be finite and not negative, with no NaN.")
    amounts = np.full(n_rows, amounts) if amounts.ndim == 0 else amounts
    check_length(name, amounts, n_rows)
    return amounts


def as_groups(groups: Any, n_rows: int) -> Indices | None:
    if groups is None:
        return None
    values = column_or_1d(np.asarray(groups), input_name="groups")
    check_length("groups", values, n_rows)
    values = values.astype(str) if values.dtype == object else values
    return np.unique(values, return_inverse=True)[1]


def as_regression_targets(y: Any, n_rows: int) -> Floats:
    """With one dimension or two, as given."""
    values = np.asarray(y)
    if values.dtype.kind in "mM" and np.isnat(values).any():
        raise ValueError(f"y is missing (NaT) in row {np.argwhere(np.isnat(values))[0, 0]}.")
    if values.dtype.kind != "f":
        try:
            values = values if values.dtype.kind == "c" else values.astype(float)
        except (ValueError, TypeError) as error:
            raise ValueError(
                f"A regressor needs numbers in y; for classes use a classifier ({error})."
            ) from None
    if values.ndim not in (1, 2) or not np.isfinite(values).all() or values.dtype.kind == "c":
        check_array(values, ensure_2d=False, input_name="y")
    check_length("y", values, n_rows)
    return values.astype(float, copy=False)


def as_class_targets(y: Any, weights: Floats) -> tuple[Any, Floats]:
    """The classes of the rows that have weight, and a column of class numbers."""
    labels = column_or_1d(np.asarray(y), warn=True)
    check_length("y", labels, len(weights))
    if labels.dtype == object and all(isinstance(label, Real | np.bool_) for label in labels):
        labels = np.array(labels.tolist())
    if labels.dtype == object:
        is_text = [isinstance(label, str) for label in labels]
        if any(is_text) and not all(is_text):
            row = is_text.index(False)
            raise ValueError(f"y is missing or is not text in row {row}: {labels[row]!r}.")
    elif labels.dtype.kind == "f":
        check_array(labels, ensure_2d=False, input_name="y")
    if labels.dtype.kind in "fcO" and not isinstance(labels[0], str):
        check_classification_targets(labels)
    classes, numbers = np.unique(labels[weights > 0], return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"y has only one class, {classes.tolist()[0]!r}; there must be two.")
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"y has {len(classes):,} classes and the limit is {MAX_CLASSES:,}. If it is a "
            "quantity, fit a regression."
        )
    if not weights.all():
        kept, numbers = numbers, np.zeros(len(labels), int)
        numbers[weights > 0] = kept
    return classes, numbers[:, None].astype(float)


def as_input_factors(factors: Any, encoding: Encoding) -> Floats:
    """One for each column, from a list by column or a mapping by name."""
    if factors is None:
        return np.ones(encoding.n_columns)
    if isinstance(factors, Mapping) or _is_named_series(factors, encoding.column_names):
        names = encoding.column_names
        named = {find_column(str(name), names): factor for name, factor in factors.items()}
        factors = [named.get(name, 1.0) for name in names]
    return as_factors("input_factors", factors, encoding.n_columns, "column")


def _is_named_series(factors: Any, names: list[str]) -> bool:
    """A pandas Series goes by its index, unless that is the default one and names no column."""
    if not is_pandas_series(factors):
        return False
    labels = factors.index.tolist()
    return labels != list(range(len(labels))) or set(map(str, labels)) <= set(names)


def as_factors(name: str, factors: Any, count: int, each: str) -> Floats:
    values = np.asarray(factors)
    is_numeric = values.dtype.kind in "biuf" and values.shape == (count,)
    if not is_numeric or not np.isfinite(values).all() or (values < 0).any():
        raise ValueError(
            f"{name} must be {count} finite numbers, zero or more, one per {each}; got {factors!r}."
        )
    return values.astype(float)
