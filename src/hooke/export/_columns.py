"""The graph's inputs, one for each column, and the steps from them to a first layer's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hooke._common import Floats
from hooke.export._graph import Graph, Tensor
from hooke.model._features import Features
from hooke.model._network import Inputs
from hooke.tables._cells import Text
from hooke.tables._column import PERIODS, UNSEEN, Column
from hooke.tables._labels import MISSING, TRUTH, fold
from hooke.tables._levels import read_levels
from hooke.tables._parsing import missing_ranges

_MISSING_LEVEL = -2
_DESCRIPTIONS = {
    "number": "A number; NaN if it is missing.",
    "date": "Days since 1970-01-01, with the time of day as a fraction; NaN if it is missing.",
    "category": 'A level; "" if it is missing.',
}


def read_values(graph: Graph, columns: Sequence[Column], names: Mapping[str, str]) -> Tensor:
    """One value per column, as `FrameEncoding.read` gives them. `names` are those of the inputs."""
    found = {}
    for j, column in enumerate(columns):
        if column.kind != "ignored":
            dtype = object if column.kind == "category" else float
            cells = graph.input(names[column.name], dtype, _DESCRIPTIONS[column.kind])
            found[j] = _levels(cells, column) if dtype is object else _numbers(cells, column)
    unread = next(iter(found.values()))  # nothing reads an ignored column's place
    joined: Any = np.concatenate([found.get(j, unread) for j in range(len(columns))])
    return joined.reshape(len(columns), -1).T


def _numbers(cells: Any, column: Column) -> Any:
    for low, high in missing_ranges(column):
        cells = np.where((cells >= low) & (cells <= high), np.nan, cells)
    return cells


def _levels(cells: Tensor, column: Column) -> Any:
    """Each cell is looked up as it is written, and else without the spaces around it."""
    graph, spellings = cells.graph, _spellings(column)
    # One filled cell is put first, or a batch of empty cells would be split into no pieces.
    padded = graph.add("Concat", np.array(["."], object), cells, like=["", ""], axis=0)
    trimmed = graph.add("StringSplit", padded, like=[[""], [""]], n_outputs=2, maxsplit=0)[1:, 0]
    levels = graph.add(
        "LabelEncoder",
        graph.add("Concat", cells, trimmed, like=["", ""], axis=0),
        like=np.zeros(2, np.int64),
        domain="ai.onnx.ml",
        keys_strings=list(spellings),
        values_int64s=list(spellings.values()),
        default_int64=int(UNSEEN),
    )
    both: Any = levels.astype(float).reshape(2, -1)
    level = np.where((written := both[0]) == UNSEEN, both[1], written)
    return np.where(level == _MISSING_LEVEL, np.nan, level)


def _spellings(column: Column) -> dict[str, int]:
    """The training spellings and their usual variants, each with the level that Hooke reads."""
    texts = [*column.level_of, *column.missing, *sorted(MISSING), *TRUTH, "NaN", "NaT"]
    texts += [*map(fold, texts), *(f"{text}.0" for text in texts if text.lstrip("-").isdigit())]
    cases = (str, str.lower, str.upper, str.title, str.capitalize)
    variants = list(dict.fromkeys(case(text) for text in texts for case in cases))
    levels = np.nan_to_num(read_levels(Text.of(variants), column), nan=_MISSING_LEVEL)
    return {
        text: int(level) for text, level in zip(variants, levels, strict=True) if level != UNSEEN
    }


def expand(values: Any, columns: Sequence[Column]) -> tuple[Any, list[Any]]:
    """The dense inputs, or None if there are none; and the positions of each looked-up column."""
    # For each kind of input: its place among the dense ones, its column, and its parameters.
    plain, indicators, waves = list[Any](), list[Any](), list[Any]()
    lookups, place, first_level = [], 0, 0
    for j, column in enumerate(columns):
        if column.is_lookup:
            level = values[:, j]
            lookups.append(np.where(level >= 0, level + first_level, -1).astype(np.int64))
            first_level += column.n_inputs
            continue
        if column.kind == "category":
            indicators += [(place + level, j, level) for level in range(column.n_inputs)]
        else:
            plain.append((place, j))
            shapes = [(2 * np.pi / PERIODS[c], p) for c in column.cycles for p in (0, np.pi / 2)]
            waves += [(place + k, j, *shape) for k, shape in enumerate(shapes, start=1)]
        place += column.n_inputs
    flags = list(enumerate((j for j, c in enumerate(columns) if c.has_missing), start=place))
    parts, places = [], []
    for listed, compute in (
        (plain, lambda x: x),
        (indicators, lambda x, level: np.where(x >= 0, x == level, np.nan)),
        (waves, lambda x, frequency, phase: np.sin(x * frequency + phase)),
        (flags, lambda x: np.isnan(x).astype(float)),
    ):
        if listed:
            own, sources, *parameters = map(np.array, zip(*listed, strict=True))
            parts.append(compute(values[:, sources], *parameters))
            places.append(own)
    if not parts:
        return None, lookups
    return np.concatenate(parts, axis=1)[:, np.argsort(np.concatenate(places))], lookups


@dataclass(frozen=True, eq=False)
class GraphInputs(Inputs):
    """`levels` is a list of tensors, and `dense` is None where every column is looked up."""

    @classmethod
    def of(cls, dense: Any, lookups: list[Any], n_levels: int, features: Features) -> GraphInputs:
        """The graph's `first_layer_inputs`."""
        if dense is None:
            return cls(lookups[0][:, None].astype(float)[:, :0], lookups, n_levels)
        is_missing = np.isnan(dense)
        dense = np.where(is_missing, features.means, dense)
        if features.scale is not None:
            if clipping := features.clipping:
                dense = clipping.softened(dense, dense.clip(clipping.low, clipping.high))
            dense = np.where(is_missing, 0, (dense - features.means) / features.scale)
        return cls(dense, lookups, n_levels, features.ramps and features.ramps(dense))

    def __matmul__(self, weights: Floats) -> Any:
        n_dense, graph = self.dense.shape[1], self.dense.graph
        by_level, by_ramp = np.split(weights[n_dense:], [self.n_levels])
        parts = [self.dense @ weights[:n_dense]] if n_dense else []
        if self.levels:
            # An unknown level's position is −1, which finds the row of zeros at the end.
            table = np.vstack([by_level, np.zeros(weights.shape[1])])
            positions = np.stack(self.levels)
            like = table[positions.example * 0]  # type: ignore[attr-defined]
            parts.append(graph.add("Gather", table, positions, like=like).sum(axis=0))
        if self.ramps is not None and len(by_ramp):
            parts.append(self.ramps @ by_ramp)
        return sum(parts[1:], parts[0])
