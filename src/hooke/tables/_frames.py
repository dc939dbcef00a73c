"""Any table as named columns of `Cells`.

Nothing here computes in Polars, whose threads do not survive a fork.
"""

import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from hooke._common import Indices
from hooke.tables._cells import (
    LARGEST_EXACT_INTEGER,
    Cells,
    Dates,
    Numbers,
    Text,
    cell_text,
    from_values,
    microseconds,
    zone_name,
)
from hooke.tables._zones import offsets_in

if TYPE_CHECKING:
    from hooke.tables._spelling import Survey


class Frame:
    """Columns by name, each converted when it is first used. Row numbers select rows."""

    def __init__(
        self,
        names: Sequence[str],
        height: int,
        load: Callable[[int], Cells],
        survey: Survey | None = None,
    ) -> None:
        self.columns, self.height, self._load = list(names), height, load
        self.survey = survey
        """What is known about the spelling of the file that it comes from."""
        self._positions = {name: j for j, name in enumerate(names)}
        self._loaded: dict[str, Cells] = {}
        if len(self._positions) < len(names):
            repeated = Counter(names).most_common(1)[0][0]
            raise ValueError(f"More than one column is named {repeated!r}; rename one.")

    @classmethod
    def of(cls, columns: Mapping[str, Cells], survey: Survey | None = None) -> Frame:
        cells = list(columns.values())
        return cls(list(columns), len(cells[0]) if cells else 0, cells.__getitem__, survey)

    @property
    def width(self) -> int:
        return len(self.columns)

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    def __len__(self) -> int:
        return self.height

    def __contains__(self, name: str) -> bool:
        return name in self._positions

    @overload
    def __getitem__(self, key: str) -> Cells: ...
    @overload
    def __getitem__(self, key: Indices) -> Frame: ...
    def __getitem__(self, key: str | Indices) -> Cells | Frame:
        if not isinstance(key, str):
            return Frame(
                self.columns, len(key), lambda j: self[self.columns[j]].take(key), self.survey
            )
        if key not in self._loaded:
            self._loaded[key] = self._load(self._positions[key])
        return self._loaded[key]

    def holds_text(self, name: str) -> bool:
        try:
            return isinstance(self[name], Text)
        except ValueError:  # a column that cannot be read matters only if it is an input
            return False

    def without(self, unwanted: str) -> Frame:
        names = [name for name in self.columns if name != unwanted]
        return Frame(names, self.height, lambda j: self[names[j]], self.survey)

    def renamed(self, names: Sequence[str]) -> Frame:
        return Frame(names, self.height, self._load)


def is_records(table: Any) -> bool:
    """Whether it is a dict, or a list of dicts."""
    rows = table if isinstance(table, list | tuple) else [table]
    return bool(rows) and isinstance(rows[0], Mapping) and not hasattr(rows[0], "toarray")


def as_frame(table: Any) -> Frame:
    """From a frame of any library, a dict, a list of dicts, or a 2-D array with text."""
    if isinstance(table, Frame):
        return table
    if _is_frame_of("pandas", table):
        names = list(map(str, table.columns.tolist()))
        if len(table) == 1:  # pandas takes longer to hand out a column than the whole row
            row = table.to_numpy(object)[0].tolist()
            return Frame(names, 1, lambda j: from_values([row[j]]))
        return Frame(names, len(table), lambda j: _from_pandas(table.iloc[:, j]))
    if _is_frame_of("polars", table):
        return Frame(table.columns, table.height, lambda j: from_polars(table.to_series(j)))
    if is_records(table):
        return _from_dict(table) if isinstance(table, Mapping) else _from_dicts(table)
    import narwhals as nw

    if nw.dependencies.is_into_dataframe(table):
        columns = list(nw.from_native(table, eager_only=True).iter_columns())
        names = [str(column.name) for column in columns]
        return Frame(names, len(columns[0]) if columns else 0, lambda j: _from_other(columns[j]))
    array = np.asarray(table)
    array = array if array.dtype.kind in "biuf" else np.asarray(table, dtype=object)
    if array.ndim != 2:
        raise ValueError(f"Expected a table with rows and columns; got shape {array.shape}.")
    return Frame.of({f"x{j}": _from_array(column) for j, column in enumerate(array.T)})


def _is_frame_of(library: str, table: Any) -> bool:
    return library in sys.modules and isinstance(table, sys.modules[library].DataFrame)


def _from_dict(table: Mapping[Any, Any]) -> Frame:
    """One row of values, or whole columns."""
    columns = list(table.values())
    sizes = {_size(column) for column in columns}
    if sizes <= {None}:
        return _from_dicts([table])
    if len(sizes) > 1:
        raise ValueError(
            "A dict must hold one value for every column, or a list of the same length for each."
        )
    return Frame(list(map(str, table)), len(columns[0]), lambda j: as_cells(columns[j]))


def _size(column: Any) -> int | None:
    is_single = isinstance(column, str | bytes) or getattr(column, "ndim", 1) == 0
    return None if is_single or not hasattr(column, "__len__") else len(column)


def _from_dicts(rows: Sequence[Any]) -> Frame:
    """A key that a row lacks is a missing value."""
    if not all(isinstance(row, Mapping) for row in rows):
        raise ValueError("If one row is a dict, every row must be.")
    keys = list(dict.fromkeys(key for row in rows for key in row))
    return Frame(
        list(map(str, keys)), len(rows), lambda j: from_values([row.get(keys[j]) for row in rows])
    )


def as_cells(column: Any) -> Cells:
    """From a Series of pandas or Polars, an array or a list."""
    library = type(column).__module__.partition(".")[0]
    if library == "pandas":
        return _from_pandas(sys.modules["pandas"].Series(column))
    if library == "polars":
        return from_polars(column)
    return _from_array(column) if isinstance(column, np.ndarray) else from_values(list(column))


def _from_array(array: Any) -> Cells:
    if array.dtype.kind in "biuf":
        return Numbers(array)
    if array.dtype.kind == "M":
        return Dates(microseconds(array))
    if array.dtype.kind == "m":
        return Numbers(array / np.timedelta64(1, "s"))
    return from_values(array.tolist())


def _from_nullable(column: Any, array: Any, is_integer: bool) -> Cells:
    """Missing values turn integers into floats, which would round a long label."""
    if is_integer and array.dtype.kind == "f" and (np.abs(array) >= LARGEST_EXACT_INTEGER).any():
        return from_values(column.to_list())
    return _from_array(array)


def _from_pandas(column: Any) -> Cells:
    pd, dtype = sys.modules["pandas"], column.dtype
    if isinstance(dtype, np.dtype):
        return _from_array(column.to_numpy())
    if isinstance(dtype, pd.CategoricalDtype):
        levels = [str(level) for level in dtype.categories]
        if len(set(levels)) < len(levels):  # such as 1 beside "1"
            return Text.of([None if pd.isna(v) else str(v) for v in column], is_exact=True)
        codes = column.cat.codes.to_numpy().astype(np.intp)
        return Text(codes, levels, is_exact=True).take(np.arange(len(codes)))
    if isinstance(dtype, pd.DatetimeTZDtype):
        clock = microseconds(column.dt.tz_localize(None).to_numpy())
        utc = microseconds(column.dt.tz_convert(None).to_numpy())
        return Dates(clock, clock - utc, zone_name(dtype.tz))
    if dtype.kind in "biuf":
        return _from_nullable(column, column.to_numpy(float, na_value=np.nan), dtype.kind in "iu")
    if dtype.type is str:
        codes, distinct = column.factorize()
        return Text(codes, distinct.tolist())
    return from_values(column.tolist())


def from_polars(column: Any) -> Cells:
    pl, dtype = sys.modules["polars"], column.dtype
    if dtype == pl.String or dtype in (pl.Categorical, pl.Enum):
        return Text.of(column.to_list(), is_exact=dtype != pl.String)
    if dtype == pl.Array:
        raise ValueError(
            f"Column {column.name!r} holds arrays. Give each of their elements a column of its "
            "own, or drop it."
        )
    if dtype == pl.Datetime and dtype.time_zone:
        utc = microseconds(column.to_numpy())
        offset = offsets_in(dtype.time_zone, utc)
        return Dates(utc + offset, offset, dtype.time_zone)
    is_long = dtype.is_integer() and "128" in str(dtype)  # NumPy has no such integers
    if is_long or dtype.is_nested() or dtype in (pl.Decimal, pl.Time, pl.Null):
        return from_values(column.to_list())
    return _from_nullable(column, column.to_numpy(), dtype.is_integer())


def _from_other(column: Any) -> Cells:
    import narwhals as nw

    if column.dtype in (nw.Categorical, nw.Enum):
        levels = [None if level is None else cell_text(level) for level in column.to_list()]
        return Text.of(levels, is_exact=True)
    is_naive = column.dtype == nw.Datetime and not column.dtype.time_zone
    if column.dtype.is_integer() or column.dtype.is_float() or is_naive:
        return _from_nullable(column, column.to_numpy(), column.dtype.is_integer())
    return from_values(column.to_list())
