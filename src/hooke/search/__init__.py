"""Choosing a strength, and choosing or blending candidates, by validation. For any solver."""

from hooke.search._comparison import (
    Candidate,
    HeldOut,
    Trial,
    Validation,
    best_trial,
    blend_shares,
    compare,
    is_clearly_lower,
)
from hooke.search._data import TrainingData
from hooke.search._result import SearchResult, verdict
from hooke.search._search import check_gamma, choice_and_weaker, search
from hooke.search._solver import Grid, Job, Score, Solver, class_resolution, score_rows
from hooke.search._splits import Split, default_split_count, hold_out, make_splits
from hooke.search._workers import Workers, stop_if_interrupted

__all__ = [
    "Candidate",
    "Grid",
    "HeldOut",
    "Job",
    "Score",
    "SearchResult",
    "Solver",
    "Split",
    "TrainingData",
    "Trial",
    "Validation",
    "Workers",
    "best_trial",
    "blend_shares",
    "check_gamma",
    "choice_and_weaker",
    "class_resolution",
    "compare",
    "default_split_count",
    "hold_out",
    "is_clearly_lower",
    "make_splits",
    "score_rows",
    "search",
    "stop_if_interrupted",
    "verdict",
]
