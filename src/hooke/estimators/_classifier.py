"""What both classifiers share."""

from typing import Any

from sklearn.base import ClassifierMixin

from hooke._common import Floats
from hooke.estimators._arguments import Table
from hooke.estimators._base import Estimator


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
