"""Writing CSV in which text stays text when a spreadsheet opens it."""

import polars as pl

_FORMULA = r"^\s*[=@]|^\s*[+-].|^[\t\r]"
_NUMBER = r"^\s*[+-]?[\d.,\s]*\d[.,]?([eE][+-]?\d+)?\s*%?\s*$"


def _as_text(cells: pl.Series) -> pl.Series:
    is_formula = (cells.str.contains(_FORMULA) & ~cells.str.contains(_NUMBER)).fill_null(False)
    return (
        ("'" + cells).zip_with(is_formula, cells).rename(cells.name) if is_formula.any() else cells
    )


def csv_text(frame: pl.DataFrame, with_header: bool) -> str:
    """A cell or a name that could run as a formula gets a leading apostrophe."""
    textual = (pl.String, pl.Categorical, pl.Enum)
    safe = pl.DataFrame([_as_text(c.cast(pl.String)) if c.dtype in textual else c for c in frame])
    safe.columns = _as_text(pl.Series(frame.columns)).to_list()
    return safe.write_csv(include_header=with_header)
