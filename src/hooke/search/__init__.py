"""Choosing a strength by validation, for any solver."""

from hooke.search._result import SearchResult, clearly_better
from hooke.search._search import check_gamma, search
from hooke.search._solver import Grid, Job, Score, Solver, class_resolution, score_rows
from hooke.search._splits import Split, TrainingData, hold_out, make_splits, rank_rows
from hooke.search._workers import Workers, one_scipy_thread, stop_if_interrupted

__all__ = [
    "Grid",
    "Job",
    "Score",
    "SearchResult",
    "Solver",
    "Split",
    "TrainingData",
    "Workers",
    "check_gamma",
    "class_resolution",
    "clearly_better",
    "hold_out",
    "make_splits",
    "one_scipy_thread",
    "rank_rows",
    "score_rows",
    "search",
    "stop_if_interrupted",
]
