"""A saved model on a new file: predictions, or scores where the file has the target."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from hooke._common import Floats, Indices, counted
from hooke._threads import one_ahead
from hooke.analysis._dataset import (
    Dataset,
    Roles,
    Table,
    labelled_rows,
    read_labels,
    read_numbers,
    read_quantities,
)
from hooke.analysis._scores import Predictions, positive_class, predict_with_ends, predictions_for
from hooke.analysis._verdict import own_warnings
from hooke.estimators import _files as files
from hooke.tables._column import Spelling
from hooke.tables._encoding import NO_VALUES, FrameEncoding, read_as_array
from hooke.tables._frames import Frame
from hooke.tables._labels import find_column, find_columns, match_column
from hooke.tables._parsing import Finding
from hooke.tables._reading import ReadOptions, TableFile
from hooke.tables._records import Records


def read_test_file(path: Path, options: ReadOptions, table: Table) -> Dataset:
    """With its columns in the roles that they have in the training `table`."""
    roles, target = table.roles, table.roles.target
    options = replace(options, sheet=None)
    file = TableFile(path, options, list(table.spellings), [table.columns])
    frame, lines = file.read()
    classes = None if roles.task == "regression" else np.unique(table.data.y)
    notes = file.notes
    data = _scored_rows(frame, lines, roles, table.spellings[target], classes, file.row_noun, notes)
    table.notes.extend(f"In the test file: {note}" for note in notes)
    return data


def _scored_rows(
    frame: Frame,
    lines: Indices,
    roles: Roles,
    how: Spelling,
    classes: Any,
    noun: str,
    notes: list[str],
) -> Dataset:
    """The rows of a later file that have a target. It need not have the other roles' columns."""
    target = find_column(roles.target, frame.columns)
    group, time, weight = (
        name and match_column(name, frame.columns)
        for name in (roles.group, roles.time, roles.weight)
    )
    types = (
        {time: roles.types[roles.time]} if time and roles.time and roles.time in roles.types else {}
    )
    exposure = roles.exposure and _exposure_column(roles.exposure, frame)
    roles = replace(roles, group=group, time=time, weight=weight, types=types, exposure=exposure)
    if classes is None:
        answers = read_quantities(frame, target, how, notes)
    else:
        answers = read_labels(frame, target, how, classes)
    return labelled_rows(frame, frame, lines, roles, answers, noun, notes)


def _exposure_column(name: str, frame: Frame) -> str:
    if not (found := match_column(name, frame.columns)):
        raise ValueError(
            f"The model predicts counts from each row's exposure, and there is no column {name!r}. "
            "Add it; an exposure of 1 gives the rate."
        )
    return found


class _Block(NamedTuple):
    values: Floats
    exposures: Floats | None
    flags: pl.Series
    copied: dict[str, pl.Series]


class Applier:
    """Reads a file in blocks as the model's inputs, and remembers what was odd."""

    def __init__(
        self, model_file: Path, path: Path, options: ReadOptions, keeps_rows: bool = False
    ) -> None:
        self.model = model = files.read(model_file).model
        self.origin, inputs = model.origin, model.encoding.column_names
        # Without a header, columns can only be matched by position.
        orders = [inputs]
        if origin := self.origin:
            unlabelled = [name for name in origin.columns if name != origin.target]
            orders = [list(origin.columns), unlabelled, inputs]
        # An odd first row is more of the header only if the training file's header had more.
        keeps_after = (max(origin.header_rows, 1) if origin else 1) if keeps_rows else None
        self.file = TableFile(path, options, inputs, orders, keeps_after)
        self._findings: dict[tuple[str, str], tuple[Finding, int]] = {}
        self._n_rows = self._n_unexposed = 0

    @property
    def notes(self) -> list[str]:
        notes = self.file.notes + [
            found.message(count)
            for found, count in self._findings.values()
            if found.problem != NO_VALUES or count == self._n_rows
        ]
        if self._n_unexposed:
            rows = counted(self._n_unexposed, "row")
            notes.append(f"The exposure is missing or negative in {rows}, which get a rate only.")
        return notes

    def _encode(self, frame: Frame) -> tuple[Floats, list[Finding]]:
        encoding = self.model.encoding
        if not isinstance(encoding, FrameEncoding):
            return self._as_array(frame), []
        values, findings = encoding.read(frame, self.model.support)
        self._n_rows += len(frame)
        for finding in findings:
            first, count = self._findings.get(finding[:2], (finding, 0))
            self._findings[finding[:2]] = first, count + int(finding.rows.sum())
        return values, findings

    def _as_array(self, frame: Frame) -> Floats:
        """For a model that was fitted on an array, and so knows no names."""
        names = self.model.encoding.column_names
        if not all(name in frame for name in names):
            if frame.width != len(names):
                raise ValueError(
                    f"The model reads {len(names)} columns; the file has {frame.width}."
                )
            names = frame.columns
        return read_as_array(frame, names)

    def predictions(self, keep: Sequence[str]) -> Iterator[pl.DataFrame]:
        """One row for each row of the file, in order."""
        # Reading, predicting and the caller's writing each work on a block at the same time.
        blocks = one_ahead(self._read_block(block, keep) for block in self.file)
        return one_ahead(map(self._predict_block, blocks))

    def _read_block(self, block: Records, keep: Sequence[str]) -> _Block:
        frame = self.file.frame(block)
        (values, findings), exposures = self._encode(frame), self._exposures(frame)
        problems = {
            f"{f.problem} in {f.column}": f.rows for f in findings if f.problem != NO_VALUES
        }
        if exposures is not None:
            problems = {"no usable exposure": np.isnan(exposures)} | problems
        flags = pl.repeat("", len(values), eager=True)
        for problem, rows in problems.items():
            flags = (flags + f"; {problem}").zip_with(pl.Series(rows), flags)
        names = find_columns(keep, block.cells.columns)
        copied = {name: self.file.as_written(block, name) for name in names}
        return _Block(values, exposures, flags.str.strip_prefix("; "), copied)

    def _predict_block(self, block: _Block) -> pl.DataFrame:
        columns = self._prediction_columns(block.values, block.exposures) | {"flags": block.flags}
        copied = {f"{n} (input)" if n in columns else n: own for n, own in block.copied.items()}
        return pl.DataFrame(copied | columns)

    def _exposures(self, frame: Frame) -> Floats | None:
        """NaN where a row has none that makes sense."""
        if not (self.origin and self.origin.exposure):
            return None
        values = read_numbers(frame, _exposure_column(self.origin.exposure, frame))
        is_usable = (values >= 0) & np.isfinite(values)
        self._n_unexposed += int((~is_usable).sum())
        return np.where(is_usable, values, np.nan)

    def _prediction_columns(self, values: Floats, exposures: Floats | None) -> dict[str, Any]:
        predicted, ends = predict_with_ends(self.model, values, exposures)
        if (classes := self.model.classes) is not None:
            labels = pl.Series(classes.tolist())[predicted.argmax(axis=1)]
            return {"prediction": labels} | {
                f"probability_{c}": p for c, p in zip(classes, predicted.T, strict=True)
            }
        if predicted.shape[1] > 1:
            return {f"prediction_{k + 1}": values for k, values in enumerate(predicted.T)}
        columns = {"prediction": predicted[:, 0] * (1 if exposures is None else exposures)}
        if ends is not None:
            columns |= {"lower_90": ends[:, 0], "upper_90": ends[:, 1]}
        if exposures is None:
            return columns
        columns["rate"] = predicted[:, 0]
        return {name: pl.Series(own, nan_to_null=True) for name, own in columns.items()}

    def evaluate(self, target: str | None) -> tuple[Predictions, list[str]]:
        """The rows that have a target, beside their predictions; and notes."""
        origin, classes = self.origin, self.model.classes
        if not (target := target or (origin.target if origin else None)):
            raise ValueError("This model does not know its target's name; give it with --target.")
        frame, lines = self.file.read()
        roles = Roles(find_column(target, frame.columns))
        if origin:
            roles = replace(roles, weight=origin.weight, exposure=origin.exposure)
        how = origin.target_spelling if origin else Spelling()
        notes: list[str] = []
        data = _scored_rows(frame, lines, roles, how, classes, self.file.row_noun, notes)
        values = self._encode(data.inputs.without(roles.target))[0]
        positive = origin.positive if origin else None
        if positive is None:
            positive = positive_class(data.y, data.weights, classes)
        tested = predictions_for(self.model, values, data, np.arange(len(data)), classes, positive)
        if classes is None:
            data.check_targets(self.model.likelihood, self.file.row_noun)
        elif unknown := int((tested.truth < 0).sum()):
            notes.append(
                f"{counted(unknown, 'row')} of a class never seen in training count as wrong."
            )
        return tested, self.notes + notes + own_warnings(tested)
