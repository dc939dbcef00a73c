"""What both regressors share."""

from typing import Any

from sklearn.base import RegressorMixin

from hooke._common import Floats
from hooke._likelihoods import Likelihood
from hooke._losses import LossName, as_likelihood
from hooke._storage import PathLike
from hooke.estimators._arguments import Table, Values
from hooke.estimators._base import Estimator
from hooke.estimators._inputs import as_amounts
from hooke.model._intervals import DEFAULT_LEVEL


class Regressor(RegressorMixin, Estimator):
    loss: LossName | Likelihood

    def _likelihood(self) -> Likelihood:
        return as_likelihood(self.loss)

    def predict(self, X: Table) -> Floats:
        """Predictions in the target's units, of shape (rows,) or (rows, outputs) as y had."""
        return self._shaped(self.predict_encoded(self._encode_and_warn(X)))

    def predict_interval(
        self, X: Table, level: float = DEFAULT_LEVEL, exposure: Values | None = None
    ) -> Floats:
        """For each row, the range in which its target should fall.

        The intervals are calibrated on the fit's held-out predictions. They are wider where the
        data is noisier or a blend's members disagree, and stay within the target's natural bounds.

        Parameters
        ----------
        X : array, sparse matrix, frame, dict or list of dicts
        level : float, default=0.9
            The share of targets that should fall inside. The rest fall equally on both sides.
        exposure : array-like of shape (rows,), optional
            For a model of a rate, fitted with exposures: gives intervals for the totals
            ``predict(X) * exposure``.

        Returns
        -------
        ndarray of shape (rows, 2), or (rows, outputs, 2) if y had two dimensions
            The lower and the upper ends.

        Raises
        ------
        ValueError
            If the fit held no rows out, as with one given `gamma`.

        Examples
        --------
        >>> import numpy as np
        >>> from hooke import LinearRegressor
        >>> random = np.random.default_rng(0)
        >>> X = random.uniform(1, 10, size=(2000, 1))
        >>> y = X[:, 0] * random.uniform(9, 11, size=2000)
        >>> LinearRegressor().fit(X, y).predict_interval([[2], [9]]).round()
        array([[18., 22.],
               [82., 98.]])
        """
        values = self._encode_and_warn(X)
        exposures = None if exposure is None else as_amounts("exposure", exposure, values.shape[0])
        return self._shaped(self._fitted.predict_interval(values, level, self.n_jobs, exposures))

    def to_onnx(
        self, path: PathLike, level: float | None = None, exposure: str | None = None
    ) -> None:
        """Write an ONNX graph that predicts without Python. It needs the ``onnx`` extra.

        The graph has one 1-D input for each column, named after it, and the outputs "prediction",
        "lower" and "upper". Numbers are doubles with NaN for missing, categories are strings with
        "" for missing, and dates are days since 1970.

        Parameters
        ----------
        path : str or path
        level : float, optional
            Of the prediction intervals. By default 0.9, or no intervals if the model has none.
        exposure : str, optional
            For a model of a rate: the name of one more input, which turns the outputs into totals.

        Examples
        --------
        >>> import tempfile
        >>> from hooke import LinearRegressor
        >>> model = LinearRegressor().fit({"dose": [1, 2, 5, 9]}, [3, 1, 6, 7])
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     model.to_onnx(f"{folder}/model.onnx", level=0.5)
        """
        from hooke.export._onnx import write_onnx

        write_onnx(self._fitted, path, level, exposure)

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
