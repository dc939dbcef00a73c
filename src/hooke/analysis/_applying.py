"""A saved model on a new file: predictions, or scores where the file has the target."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hooke._common import Floats, counted
from hooke.analysis._dataset import Dataset, Roles, file_spelling, labelled_rows
from hooke.analysis._scores import COVERAGE, Estimate, Predictions
from hooke.estimators import _files as files
from hooke.tables import _cells as cells
from hooke.tables._column import Spelling
from hooke.tables._encoding import Finding, FrameEncoding, find_column
from hooke.tables._reading import ReadOptions, TableFile
from hooke.tables._targets import class_numbers


def read_test_file(
    path: Path, options: ReadOptions, roles: Roles, spellings: dict[str, Spelling], notes: list[str]
) -> Dataset:
    file = TableFile(path, replace(options, sheet=None), list(spellings))
    frame, lines = file.read()
    group, time, weight = (
        n if n in frame.columns else None for n in (roles.group, roles.time, roles.weight)
    )
    roles = replace(roles, group=group, time=time, weight=weight)
    own = file.notes
    data = labelled_rows(frame, frame, lines, roles, spellings[roles.target], file.row_noun, own)
    notes += [f"In the test file: {note}" for note in own]
    return data


class Applier:
    """Reads a file in blocks as the model's inputs, and remembers what was odd."""

    def __init__(self, model_file: Path, path: Path, options: ReadOptions) -> None:
        self.model = model = files.read(model_file).model
        self.origin = model.origin
        self.file = TableFile(path, options, model.encoding.column_names)
        self._findings: dict[tuple[str, str], tuple[Finding, int]] = {}
        self._spelling: Spelling | None = None

    @property
    def notes(self) -> list[str]:
        return self.file.notes + [found.message(count) for found, count in self._findings.values()]

    def _named(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Without a header, columns can only be matched by position."""
        if self.file.has_header:
            return frame
        everything = list(self.origin.columns) if self.origin else []
        unlabelled = [name for name in everything if self.origin and name != self.origin.target]
        inputs = self.model.encoding.column_names
        for names in (everything, unlabelled, inputs):
            if len(names) == frame.width:
                return frame.rename(dict(zip(frame.columns, names, strict=True)))
        raise ValueError(
            f"The file has no header, and its {frame.width} columns do not match the model's "
            f"{len(inputs)} inputs. Add a header row."
        )

    def _encode(self, frame: pl.DataFrame) -> tuple[Floats, list[Finding]]:
        if self._spelling is None or self._spelling.decimal is None:
            self._spelling = file_spelling(self.file, frame)
        encoding = self.model.encoding
        if not isinstance(encoding, FrameEncoding):
            return self._as_array(frame, self._spelling), []
        encoded, findings = encoding.read(frame, self.model.support, self._spelling)
        for finding in findings:
            first, count = self._findings.get(finding[:2], (finding, 0))
            self._findings[finding[:2]] = first, count + int(finding.rows.sum())
        return encoded, findings

    def _as_array(self, frame: pl.DataFrame, default: Spelling) -> Floats:
        """For a model that was fitted on an array, and so knows no names."""
        names = self.model.encoding.column_names
        if frame.width != len(names) and not set(names) <= set(frame.columns):
            raise ValueError(f"The model reads {len(names)} columns; the file has {frame.width}.")
        columns = []
        for column in frame.select(names) if set(names) <= set(frame.columns) else frame:
            values, unreadable = cells.read_values(
                column, cells.find_spelling(column, replace(default, kind="number"))
            )
            if unreadable.any():
                raise ValueError(
                    f"Column {column.name!r} holds text, and this model reads only numbers."
                )
            columns.append(values)
        if np.isinf(columns).any():
            raise ValueError("The file holds an infinite value; mend or empty it.")
        return np.column_stack(columns)

    def predictions(self, keep: Sequence[str]) -> Iterator[pl.DataFrame]:
        """One row for each row of the file, in order."""
        for frame, _ in self.file:
            frame = self._named(frame)
            encoded, findings = self._encode(frame)
            columns = self._prediction_columns(*self._predict(encoded))
            flags = np.full(frame.height, "", object)
            for finding in findings:
                flags[finding.rows] += f"; {finding.problem} in {finding.column}"
            columns["flags"] = (
                pl.Series(flags, dtype=pl.String).str.strip_prefix("; ").replace("", None)
            )
            parts = [
                part
                for text in keep
                for part in ([text] if text in frame.columns else text.split(","))
            ]
            kept = [find_column(name, frame.columns) for name in parts]
            copied = {f"{name} (input)" if name in columns else name: frame[name] for name in kept}
            yield pl.DataFrame(copied | columns)

    def _predict(self, encoded: Floats) -> tuple[Floats, Floats | None]:
        """Predictions, and their intervals if the model has any."""
        if self.model.intervals:
            return self.model.predict_with_interval(encoded, COVERAGE)
        return self.model.predict(encoded), None

    def _prediction_columns(self, predicted: Floats, ends: Floats | None) -> dict[str, Any]:
        if (classes := self.model.classes) is not None:
            labels = pl.Series(classes.tolist())[predicted.argmax(axis=1)]
            return {"prediction": labels} | {
                f"probability_{c}": p for c, p in zip(classes, predicted.T, strict=True)
            }
        if predicted.shape[1] > 1:
            return {f"prediction_{k + 1}": values for k, values in enumerate(predicted.T)}
        columns = {"prediction": predicted[:, 0]}
        if ends is not None:
            low, high = ends[:, 0].T
            columns |= {"lower_90": low, "upper_90": high}
        return columns

    def evaluate(self, target: str | None) -> tuple[dict[str, Estimate], int, list[str]]:
        """The scores, the number of rows scored, and notes."""
        if not (target := target or (self.origin.target if self.origin else None)):
            raise ValueError("This model does not know its target's name; give it with --target.")
        frame, lines = self.file.read()
        frame, classes = self._named(frame), self.model.classes
        is_numeric = classes is None or classes.dtype.kind in "biuf"
        how = Spelling("number" if is_numeric else "category")
        how = self.origin.target_spelling if self.origin else how
        how = replace(how, decimal=file_spelling(self.file, frame).decimal or how.decimal)
        weight = self.origin.weight if self.origin and self.origin.weight in frame.columns else None
        target = find_column(target, frame.columns)
        roles = Roles(target, "regression" if classes is None else "classification", weight=weight)
        notes: list[str] = []
        inputs = frame[[name for name in frame.columns if name != target]]
        data = labelled_rows(frame, inputs, lines, roles, how, self.file.row_noun, notes)
        predicted, ends = self._predict(self._encode(data.inputs)[0])
        if classes is None and predicted.shape[1] > 1:
            raise ValueError("This model has several outputs; score it from Python.")
        predicted = predicted[:, 0] if classes is None else predicted
        tested = Predictions(data.y, predicted, data.weights, np.arange(len(data)), classes)
        scores = tested.scores()
        if classes is not None and (unknown := int((class_numbers(data.y, classes) < 0).sum())):
            notes.append(
                f"{counted(unknown, 'row')} of a class never seen in training count as wrong."
            )
        if ends is not None:
            low, high = ends[:, 0].T
            scores["coverage"] = tested.share((low <= data.y) & (data.y <= high))
        return scores, len(data), self.notes + notes
