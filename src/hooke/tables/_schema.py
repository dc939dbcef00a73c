"""How the model file holds a table's columns."""

from hooke._schema import FLAG, INTEGER, LABELS, NUMBER, TENSOR, TEXT, list_of, one_of, record
from hooke.tables._column import Column, Spelling
from hooke.tables._encoding import FrameEncoding
from hooke.tables._expansion import ArrayEncoding

SPELLING = record(Spelling, kind=TEXT, decimal=TEXT, date_order=TEXT, missing=LABELS)
COLUMN = record(
    Column,
    name=TEXT,
    kind=TEXT,
    reason=TEXT,
    decimal=TEXT,
    date_order=TEXT,
    has_missing=FLAG,
    low=NUMBER,
    high=NUMBER,
    levels=LABELS,
    rare_levels=LABELS,
    cycles=LABELS,
    is_lookup=FLAG,
    aliases=LABELS,
    alias_levels=LABELS,
    missing=LABELS,
    unit=TEXT,
    dash_is_zero=FLAG,
    language=TEXT,
    last_year=INTEGER,
    zone=TEXT,
)
ENCODING = one_of(
    {
        "array": (ArrayEncoding, record(ArrayEncoding, n_columns=INTEGER, missing_columns=TENSOR)),
        "frame": (FrameEncoding, record(FrameEncoding, columns=list_of(COLUMN))),
    }
)
