"""Writing CSV in which text stays text when a spreadsheet opens it."""

import polars as pl

_FORMULA = r"^\s*[=@]|^\s*[+-].|^[\t\r]"
_NUMBER = r"^\s*[+-]?[\d.,\s]*\d[.,]?([eE][+-]?\d+)?\s*%?\s*$"


def _as_text(cells: pl.Series) -> pl.Series:
    is_formula = (cells.str.contains(_FORMULA) & ~cells.str.contains(_NUMBER)).fill_null(False)
    return (
        ("'" + cells).zip_with(is_formula, cells).rename(cells.name) if is_formula.any() else cells
    )


def _writable(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_nested() or cells.dtype in (pl.Duration, pl.Binary, pl.Time):
        text = [None if value is None else str(value) for value in cells.to_list()]
        cells = pl.Series(cells.name, text, pl.String)
    if cells.dtype in (pl.String, pl.Categorical, pl.Enum):
        return _as_text(cells.cast(pl.String).replace("", None))
    return cells


def csv_text(frame: pl.DataFrame, with_header: bool) -> str:
    """A cell or a name that could run as a formula gets a leading apostrophe."""
    safe = pl.DataFrame([_writable(cells) for cells in frame])
    safe.columns = _as_text(pl.Series(frame.columns)).to_list()
    return safe.write_csv(include_header=with_header)
