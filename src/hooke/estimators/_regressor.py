"""What both regressors share."""

from typing import Any

from sklearn.base import RegressorMixin

from hooke._common import Floats
from hooke._likelihoods import Likelihood
from hooke._losses import LossName, as_likelihood
from hooke.estimators._arguments import Table
from hooke.estimators._base import Estimator
from hooke.estimators._task import Outcome, Task
from hooke.model._intervals import Intervals


class Regressor(RegressorMixin, Estimator):
    loss: LossName | Likelihood

    def _likelihood(self) -> Likelihood:
        return as_likelihood(self.loss)

    def _intervals(self, task: Task, outcome: Outcome) -> Intervals | None:
        held_out, predictions = outcome.held_out, outcome.predictions
        if held_out is None or predictions is None:
            return None
        return Intervals.fit(predictions, held_out.targets, held_out.weights)

    def predict(self, X: Table) -> Floats:
        """Predictions in the target's units, of shape (rows,) or (rows, outputs) as y had."""
        return self._shaped(self.predict_encoded(self._encode_and_warn(X)))

    def predict_interval(self, X: Table, level: float = 0.9) -> Floats:
        """Lower and upper ends, of shape (rows, 2), or (rows, outputs, 2) for many outputs."""
        values = self._encode_and_warn(X)
        return self._shaped(self._fitted.predict_interval(values, level, self.n_jobs))

    def _shaped(self, outputs: Floats) -> Floats:
        return outputs[:, 0] if self._fitted.is_flat else outputs

    @property
    def loss_(self) -> Likelihood:
        """The loss that was validated, with any parameter that the data set."""
        return self._fitted.likelihood

    @property
    def n_outputs_(self) -> int:
        """The number of targets in each row."""
        return len(self._fitted.lead.networks[0].intercepts_[-1])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.target_tags.positive_only = self.loss in ("poisson", "gamma", "tweedie") or getattr(
            self.loss, "has_log_link", False
        )
        return tags
