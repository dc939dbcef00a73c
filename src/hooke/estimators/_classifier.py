"""What both classifiers share."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import column_or_1d

from hooke._common import Floats
from hooke._storage import PathLike
from hooke.estimators._arguments import Table, Values
from hooke.estimators._base import Estimator
from hooke.tables._targets import class_numbers


class Classifier(ClassifierMixin, Estimator):
    def _likelihood(self) -> None:
        return None

    @property
    def classes_(self) -> Any:
        """The labels, in the order of `predict_proba`'s columns."""
        return self._fitted.classes

    def decision_function(self, X: Table) -> Floats:
        """Logits: one per class, or for two classes that of the second."""
        outputs = self._fitted.outputs(self._encode_and_warn(X), self.n_jobs)
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs

    def predict_proba(self, X: Table) -> Floats:
        """The probability of each class, in the order of ``classes_``."""
        return self.predict_encoded(self._encode_and_warn(X))

    def predict(self, X: Table) -> Any:
        """The most probable class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def score(self, X: Table, y: Values, sample_weight: Values | None = None) -> float:
        """The share of rows classed rightly. A label in y counts in any dtype: 1, True or "1"."""
        truth = class_numbers(column_or_1d(np.asarray(y)), self.classes_)
        likeliest = self.predict_proba(X).argmax(axis=1)
        weights = None if sample_weight is None else np.asarray(sample_weight, float)
        return float(np.average(truth == likeliest, weights=weights))

    def to_onnx(self, path: PathLike) -> None:
        """Write an ONNX graph that predicts without Python. It needs the ``onnx`` extra.

        The graph has one 1-D input for each column, named after it, and the outputs "prediction"
        and "probabilities". Numbers are doubles with NaN for missing, categories are strings with
        "" for missing, and dates are days since 1970.

        Parameters
        ----------
        path : str or path

        Examples
        --------
        >>> import tempfile
        >>> from hooke import LinearClassifier
        >>> model = LinearClassifier(gamma=1.0).fit({"dose": [1, 2, 5, 9]}, ["a", "a", "b", "b"])
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     model.to_onnx(f"{folder}/model.onnx")
        """
        from hooke.export._onnx import write_onnx

        write_onnx(self._fitted, path)
